"""The host's pillar. In output, values that arrived encrypted are masked unless `unmask=True`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from localsalt.core import data
from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.core.tuples import NamedTuple


class MissingKeyError(UsageError, KeyError):
    """Under `pillar_raise_on_missing`. Users' Python catches it as a `KeyError`."""


class Choice(NamedTuple):
    """Which pillar to read, where not the run's own."""

    pillar: Any = None
    pillar_enc: str | None = None
    pillarenv: str | None = None
    saltenv: str | None = None
    unmask: bool | None = None  # obeyed where output is written; code always gets real values

    def applied_to(self, ctx: Context) -> Context:
        if self.pillar is None and self.pillarenv is None and self.saltenv is None:
            return ctx
        from localsalt.pillar.compile import with_pillar

        options = {"pillarenv": self.pillarenv, "saltenv": self.saltenv}
        given = {key: value for key, value in options.items() if value is not None}
        return with_pillar(ctx, self._override(ctx), **given)

    def _override(self, ctx: Context) -> Mapping[str, Any] | None:
        override = self.pillar
        if self.pillar_enc and isinstance(override, str):
            from localsalt.core import saltyaml
            from localsalt.secrets import SCHEMES, decrypt

            if self.pillar_enc not in SCHEMES:
                raise UsageError(f"pillar_enc must be one of {', '.join(SCHEMES)}")
            plain = decrypt(ctx, override.replace("\\n", "\n"), self.pillar_enc, "pillar=")
            override = saltyaml.load(plain, "pillar=")
            for leaf in data.leaves(override):
                ctx.secrets.add(leaf if isinstance(leaf, str) else str(leaf))
        if not isinstance(override, Mapping | None):
            raise UsageError("""`pillar` must be a mapping, such as pillar='{"key": "value"}'""")
        return override


@function(aliases=("fetch",), pure=True)
def get(
    ctx: Context,
    key: Any,
    default: Any = data.MISSING,
    merge: bool = False,
    merge_nested_lists: bool | None = None,
    delimiter: str = ":",
    *,
    choice: Choice,
) -> Any:
    """The value at `a:b:c`, or `default`. With `merge`, the value is merged over `default`."""
    value = data.traverse(choice.applied_to(ctx).pillar, key, data.MISSING, delimiter)
    if value is data.MISSING:
        if default is data.MISSING and ctx.config["pillar_raise_on_missing"]:
            raise MissingKeyError(f"the pillar has no key {key!r}")
        return "" if default is data.MISSING else data.clone(default) if merge else default
    value = data.clone(value)  # templates change what they are given
    if merge and isinstance(default, dict) and isinstance(value, dict):
        lists = (
            ctx.config["pillar_merge_lists"] if merge_nested_lists is None else merge_nested_lists
        )
        return data.update(data.clone(default), value, lists)
    if merge and isinstance(default, list) and isinstance(value, list):
        return data.clone(default) + [item for item in value if item not in default]
    return value


@function(aliases=("data",), pure=True)
def items(ctx: Context, *keys: Any, choice: Choice) -> dict[str, Any]:
    """The whole pillar, or just these keys."""
    if keys:
        return item(ctx, *keys, choice=choice)
    return dict(data.clone(choice.applied_to(ctx).pillar))


@function(pure=True)
def item(
    ctx: Context, *keys: Any, default: Any = "", delimiter: str = ":", choice: Choice
) -> dict[str, Any]:
    """These keys, with their values."""
    pillar = choice.applied_to(ctx).pillar
    return {key: data.clone(data.traverse(pillar, key, default, delimiter)) for key in keys}


@function(pure=True)
def raw(ctx: Context, key: Any = None, *, choice: Choice) -> Any:
    """The whole pillar, or what is under one top-level key."""
    pillar = items(ctx, choice=choice)
    return pillar.get(key, {}) if key else pillar


@function(pure=True)
def ls(ctx: Context, *keys: Any, choice: Choice) -> list[str]:
    """The top-level keys."""
    return list(items(ctx, *keys, choice=choice))


@function(name="keys", pure=True)
def keys_below(ctx: Context, key: Any, delimiter: str = ":", *, choice: Choice) -> list[Any]:
    """The keys of the mapping at `a:b:c`."""
    value = data.traverse(choice.applied_to(ctx).pillar, key, None, delimiter)
    if not isinstance(value, Mapping):
        raise UsageError(f"the pillar has no mapping at {key!r}")
    return list(value)


@function(pure=True)
def file_exists(ctx: Context, path: str, saltenv: str | None = None) -> bool:
    """Whether `pillar_roots` has the file in this environment, or with none named, in any."""
    tree = ctx.sources.pillar_roots
    return any(tree.find(path, name) for name in ([saltenv] if saltenv else tree.saltenvs))


@function(pure=True)
def obfuscate(ctx: Context, *keys: Any, choice: Choice) -> Any:
    """The pillar's shape, with the type of each value in its place."""
    return _shape(items(ctx, *keys, choice=choice))


def _shape(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shape(entry) for key, entry in value.items()}
    return list(map(_shape, value)) if isinstance(value, list) else f"<{type(value).__name__}>"


@function(pure=True)
def filter_by(
    ctx: Context,
    lookup_dict: Any,
    pillar: str,
    merge: Any = None,
    default: Any = "default",
    base: Any = None,
) -> Any:
    """As `grains.filter_by`, choosing by the value of a pillar key."""
    from localsalt.modules.grains import choose

    return choose(lookup_dict, data.traverse(ctx.pillar, pillar, []), merge, default, base)
