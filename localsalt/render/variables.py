"""What a template, or a user's Python, can see: `salt`, `opts`, `tpldir` and the rest."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

from localsalt.core.context import Context, Lazy
from localsalt.core.errors import UnknownFunctionError, suggestion
from localsalt.core.registry import Function, Kind
from localsalt.render.untrusted import untrusted_in

# Salt's defaults for options that trees read, though they steer nothing here.
_SALT_DEFAULTS = {
    "master": "salt",
    "master_port": 4506,
    "master_type": "str",
    "transport": "zeromq",
    "interface": "0.0.0.0",
    "ipv6": None,
    "local": True,
    "mine_interval": 60,
    "pillar_opts": False,
}
_SALT_FOLDERS = {
    "pki_dir": "etc/salt/pki/minion",
    "sock_dir": "var/run/salt/minion",
    "extension_modules": "var/cache/salt/minion/extmods",
}


class MissingFunctionError(UnknownFunctionError, KeyError, AttributeError):
    """Also what Jinja and users' Python expect from a failed `salt[...]` or `salt.x.y`."""


class Functions(Mapping[str, Callable[..., Any]]):
    """`salt['pkg.version']`, `salt.pkg.version` and `'pkg.version' in salt`."""

    _kind: Kind = "modules"

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def __getitem__(self, name: str) -> Callable[..., Any]:
        ctx = self._ctx
        found = ctx.catalog.find(ctx, self._kind, str(name))
        if found is None:
            raise MissingFunctionError(ctx.catalog.explain_missing(ctx, self._kind, str(name)))
        # A closure, where a partial would show the context to the template.
        return lambda *args, **kwargs: call_for_user(ctx, found, args, kwargs)

    def __contains__(self, name: object) -> bool:
        return self._ctx.catalog.find(self._ctx, self._kind, str(name)) is not None

    def __getattr__(self, module: str) -> ModuleFunctions:
        if module.startswith("_"):
            raise AttributeError(module)
        ctx = self._ctx
        if not ctx.catalog.functions_of(ctx, self._kind, module):
            raise MissingFunctionError(ctx.catalog.explain_missing(ctx, self._kind, module))
        return ModuleFunctions(self, module)

    def __iter__(self) -> Iterator[str]:
        ctx = self._ctx
        for module in ctx.catalog.module_names(ctx, self._kind):
            for short in ctx.catalog.functions_of(ctx, self._kind, module):
                yield f"{module}.{short}"

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return True


def call_for_user(
    ctx: Context, function: Function, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Call a function for a template or a user's Python."""
    if untrusted := untrusted_in(ctx):  # the text of a `set` block may hold tokens
        args = tuple(untrusted.as_text(arg) if isinstance(arg, str) else arg for arg in args)
        kwargs = {k: untrusted.as_text(v) if isinstance(v, str) else v for k, v in kwargs.items()}
    if not kwargs or not function.traits.lenient:
        return function(ctx, *args, **kwargs)
    for key in function.unknown(kwargs):
        if not key.startswith("__"):
            hint = suggestion(key, function.signature.parameters)
            ctx.warn(f"{function.name} has no argument {key!r}{hint}")
    return function.call_ignoring_unknown(ctx, args, kwargs)


class ModuleFunctions:
    """The `salt.pkg` of `salt.pkg.version`."""

    def __init__(self, functions: Mapping[str, Callable[..., Any]], module: str) -> None:
        self._functions = functions
        self._module = module

    def __getattr__(self, short: str) -> Callable[..., Any]:
        if short.startswith("_"):
            raise AttributeError(short)
        return self[short]

    def __getitem__(self, short: str) -> Callable[..., Any]:
        return self._functions[f"{self._module}.{short}"]


class Options(MutableMapping[str, Any]):
    """`opts`: the configuration and what Salt adds to it. Changes stay in this object."""

    def __init__(self, ctx: Context) -> None:
        self._config = ctx.config
        folders = {key: ctx.config.under_root(path) for key, path in _SALT_FOLDERS.items()}
        defaults = _SALT_DEFAULTS | folders | {"user": Lazy(_user)}
        self._own: dict[str, Any] = {
            **{key: value for key, value in defaults.items() if key not in ctx.config.given},
            "__cli": "salt-call",
            "saltenv": ctx.config["saltenv"] or (None if ctx.sls is None else ctx.saltenv),
            "__role": "minion",
            "test": bool(ctx.test or ctx.config["test"]),
            "grains": ctx.lazy_grains,
            "pillar": ctx.lazy_pillar,
            "config_dir": ctx.config.folder,
            "cachedir": ctx.config.get("cachedir") or ctx.config.cache_dir,
        }

    def __getitem__(self, key: str) -> Any:
        return loaded(self._own[key]) if key in self._own else self._config[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._own[key] = value

    def __delitem__(self, key: str) -> None:
        self._own.pop(key, None)

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._config, *self._own]))

    def __len__(self) -> int:
        return len({*self._config, *self._own})

    def copy(self) -> dict[str, Any]:
        return dict(self)

    def __deepcopy__(self, memo: Any) -> dict[str, Any]:
        from copy import deepcopy

        return deepcopy({**self, "grains": dict(self["grains"])}, memo)


def _user() -> str:
    from localsalt.host import accounts

    return str(accounts.user_name(os.geteuid()))


def loaded(value: Any) -> Any:
    """Variables that cost something are `Lazy` until a template names them."""
    return value.get() if type(value) is Lazy else value


def common_variables(ctx: Context) -> dict[str, Any]:
    return {
        "salt": Functions(ctx),
        "grains": ctx.lazy_grains,
        "pillar": ctx.lazy_pillar,
        "opts": Lazy(lambda: Options(ctx)),
        "saltenv": ctx.saltenv,
    }


def file_variables(path: str) -> dict[str, Any]:
    folder = posixpath.dirname(path)
    return {"tplfile": path, "tpldir": folder or ".", "tpldot": folder.replace("/", ".")}


def sls_variables(sls: str, path: str, origin: str) -> dict[str, Any]:
    path = path if sls else posixpath.basename(path)
    folder = posixpath.dirname(path)
    return file_variables(path) | {
        "sls": sls,
        "tplpath": origin,
        "slspath": folder,
        "sls_path": folder.replace("/", "_"),
        "slsdotpath": folder.replace("/", "."),
        "slscolonpath": folder.replace("/", ":"),
        "proxy": {},
    }
