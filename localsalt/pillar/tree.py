"""One pillar tree: its top files, and the SLS files that they give this host."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from localsalt.core.context import Context, Key, Lazy
from localsalt.core.errors import Location, PillarError
from localsalt.core.limits import MAX_INCLUDE_DEPTH
from localsalt.core.tuples import NamedTuple
from localsalt.fileserver.snapshot import Snapshot
from localsalt.pillar.merging import merged
from localsalt.render import topfile
from localsalt.render.caches import PILLAR_FILES
from localsalt.render.pipeline import Document, render_sls
from localsalt.secrets import LEFT_FOR_LATER


class Layer(NamedTuple):
    """The data that one file gives to the pillar."""

    document: Document
    data: Mapping[Any, Any]
    under: tuple[str, ...] = ()  # the `key` of the includes that led to it

    @property
    def placed(self) -> Mapping[Any, Any]:
        """`data`, from the top of the pillar."""
        placed = self.data
        for key in reversed(self.under):
            placed = {key: placed}
        return placed


# A run that has this list is told of each layer, in the order in which they are merged.
LAYERS = Key[list[Layer]]("the pillar's layers")


def render_tree(
    ctx: Context, tree: Snapshot, pillarenv: str | None, documents: list[Document]
) -> Iterator[Mapping[Any, Any]]:
    """The data of each SLS that the top files match. What is rendered joins `documents`."""
    ctx = ctx._replace(lazy_files=Lazy(lambda: tree))
    for saltenv, wanted in _matches(ctx, pillarenv).items():
        reader = _Reader(ctx._replace(saltenv=saltenv), documents)
        for pattern, (rule, index) in wanted.items():
            for sls in topfile.expand(reader.ctx, pattern):
                with ctx.attempt(sls):
                    if tree.find_sls(sls, saltenv):
                        layers: list[Layer] = []
                        yield reader.read(sls, {}, 0, layers)
                        if (told := ctx.run.cache.get(LAYERS)) is not None:
                            told += layers
                    elif not rule.option("ignore_missing"):
                        raise _missing(sls, saltenv, rule.locate(index))


def _matches(ctx: Context, pillarenv: str | None) -> dict[str, dict[str, tuple[topfile.Rule, int]]]:
    if pillarenv:
        saltenvs = [pillarenv]
    elif ctx.config["pillar_source_merging_strategy"] == "none":
        saltenvs = [ctx.saltenv]
    else:
        saltenvs = sorted(ctx.files.saltenvs, key=lambda name: name != "base")
    rules: dict[str, dict[Any, topfile.Rule]] = {}
    for rule in (rule for saltenv in saltenvs for rule in topfile.read_top(ctx, saltenv)):
        if pillarenv in (None, rule.saltenv):
            rules.setdefault(rule.saltenv, {})[rule.target] = rule

    matches: dict[str, dict[str, tuple[topfile.Rule, int]]] = {}
    first = [saltenv for saltenv in ctx.config["env_order"] if saltenv in rules]
    for saltenv in dict.fromkeys([*first, *rules]):
        for rule in sorted(rules[saltenv].values(), key=_order):
            if rule.matches(ctx):
                for index, item in enumerate(rule.items):
                    if isinstance(item, str):
                        matches.setdefault(saltenv, {}).setdefault(item, (rule, index))
    return matches


def _order(rule: topfile.Rule) -> int:
    try:
        return int(rule.option("order", 0))
    except (TypeError, ValueError):
        raise PillarError("`order` must be a whole number", rule.locate()) from None


def _missing(sls: str, saltenv: str, location: Location) -> PillarError:
    return PillarError(f"there is no pillar SLS {sls!r} in the environment {saltenv!r}", location)


class _Reader:
    def __init__(self, ctx: Context, documents: list[Document]) -> None:
        self.ctx = ctx
        self._documents = documents
        self._own: dict[str, Layer] = {}

    def read(
        self, sls: str, defaults: Mapping[str, Any], depth: int, layers: list[Layer] | None = None
    ) -> Mapping[Any, Any]:
        """The data of an SLS with its includes. What that is merged from joins `layers`."""
        found = self.ctx.files.find_sls(sls, self.ctx.saltenv)
        assert found, "callers check, since only they know where the name was written"
        path, source = found
        self.ctx.once(PILLAR_FILES, list).append(source)
        later = (
            self.ctx.once(LEFT_FOR_LATER, set) if self.ctx.run.modes.decrypt_on_demand else set()
        )
        later.add(source.origin)
        with self.ctx.secrets.following_short() as follow:
            document = render_sls(self.ctx, source, path, sls, defaults)
            follow(document.data)
        later.discard(source.origin)
        self._documents.append(document)
        if not isinstance(document.data or {}, dict):
            raise PillarError("a pillar file must hold `key: value` lines", document.locate())
        own = dict(document.data or {})
        self._own[sls] = Layer(document, own)
        includes = own.pop("include", None) or []
        if not isinstance(includes, list):
            raise PillarError("`include` must be a list", document.locate("include"))
        if includes and depth >= MAX_INCLUDE_DEPTH:
            cause = f"includes are nested more than {MAX_INCLUDE_DEPTH} deep"
            raise PillarError(cause, document.locate("include"))

        package = path.split("/")[:-1]
        below: list[Layer] = []
        included = [
            layer
            for index in range(len(includes))
            for layer in self._include(document, index, package, defaults, depth, below)
        ]
        own_last = not self.ctx.config["pillar_includes_override_sls"]
        if layers is not None:
            layers += [*below, self._own[sls]] if own_last else [self._own[sls], *below]
        return merged(self.ctx.config, [*included, own] if own_last else [own, *included])

    def _include(
        self,
        document: Document,
        index: int,
        package: list[str],
        defaults: Mapping[str, Any],
        depth: int,
        layers: list[Layer],
    ) -> Iterator[Mapping[Any, Any]]:
        entry = document.data["include"][index]
        name, options = (
            next(iter(entry.items())) if isinstance(entry, dict) and entry else (entry, {})
        )
        options = options or {}
        if not isinstance(name, str) or not isinstance(options, dict):
            cause = "an include is an SLS name, or one with `defaults` and `key` under it"
            raise PillarError(cause, document.locate("include", index))
        names = self._existing(name, package)
        if not names:
            raise _missing(name, self.ctx.saltenv, document.locate("include", index))
        for sls in names:
            # An SLS that was read before gives its own keys alone, which also ends a cycle.
            its_layers = [self._own[sls]] if sls in self._own else []
            if its_layers:
                layer = its_layers[0].data
            else:
                layer = self.read(sls, options.get("defaults") or defaults, depth + 1, its_layers)
            under = str(options["key"]).split(":") if layer and options.get("key") else []
            for key in reversed(under):
                layer = {key: layer}
            layers += [it._replace(under=(*under, *it.under)) for it in its_layers if it.data]
            yield layer

    def _existing(self, name: str, package: list[str]) -> list[str]:
        patterns = [name.lstrip(".").replace("/", ".")]
        if name.startswith("."):  # Salt takes `.name` from the top as well as from this folder
            dots = len(name) - len(name.lstrip("."))
            patterns.append(".".join([*package[: max(len(package) + 1 - dots, 0)], patterns[0]]))
        names = (sls for pattern in patterns for sls in topfile.expand(self.ctx, pattern))
        return [
            sls for sls in dict.fromkeys(names) if self.ctx.files.find_sls(sls, self.ctx.saltenv)
        ]
