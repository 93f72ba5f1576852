"""The few `salt.*` modules that users' Python commonly imports, made from our own parts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import Any

from localsalt.engine.compat.salt_api.exceptions import NotProvidedError


class MissingModuleError(NotProvidedError, ModuleNotFoundError):
    """A user's code imports a part of `salt` that localsalt lacks."""


class _MissingNameError(NotProvidedError, AttributeError):
    pass


class _Module(ModuleType):
    """A `salt.*` module whose submodules are found as attributes.

    In Salt every submodule is already loaded, so users often do not import the one they use.
    """

    def __getattr__(self, name: str) -> Any:
        found = None if name.startswith("__") else _module(f"{self.__name__}.{name}")
        if found is None:
            raise _MissingNameError(f"{self.__name__}.{name}")
        return found


def import_module(name: str, fromlist: Sequence[str]) -> ModuleType:
    """Import a `salt.*` module as `__import__` would: without `fromlist`, the top package."""
    module = _module(name)
    if module is None:
        raise MissingModuleError(name)
    for wanted in fromlist:
        if wanted != "*" and not hasattr(module, wanted):
            raise MissingModuleError(f"{name}.{wanted}")
    return module if fromlist else import_module("salt", ["*"])


@cache
def _module(name: str) -> ModuleType | None:
    from localsalt.engine.compat.salt_api import built_in
    from localsalt.engine.compat.salt_api.contents import MODULES

    if (ours := built_in.contents(name)) is not None:
        module = _Module(name)
        vars(module).update(ours)
        return module
    if not any(f"salt.{known}.".startswith(f"{name}.") for known in MODULES):
        return None
    module = _Module(name)
    vars(module).update(MODULES.get(name.removeprefix("salt."), {}))
    return module
