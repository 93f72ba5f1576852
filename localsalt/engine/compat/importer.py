"""Executes users' files from their bytes, and answers their imports.

Each module gets an `__import__` of its own, so the rest of the process never sees a `salt`
package, nor a module of another revision.
"""

from __future__ import annotations

import builtins
import importlib.util
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from types import ModuleType
from typing import Any

from localsalt.engine.compat import salt_api, salt_logger
from localsalt.engine.compat.dunders import DUNDERS, MARKER, RUNNERS, View
from localsalt.fileserver.snapshot import SourceFile
from localsalt.host import memory

_ROOT = "localsalt_user"


class Importer:
    """Loads the user's modules of one tree, and serves their `import` statements."""

    def __init__(self, files: Callable[[str], Mapping[str, SourceFile]]) -> None:
        self.files = files  # for a kind such as "modules", its files by dotted name
        self._modules: dict[str, ModuleType] = {}
        salt_logger.offer_to_new_loggers()
        # Finds a function in `_utils` under the names that `__virtual__` and aliases give it.
        self.find_utility: Callable[[str], Any] = lambda name: None

    def load(self, kind: str, name: str) -> ModuleType:
        """The user's module of that dotted name, executed once."""
        full_name = f"{_ROOT}.{kind}.{name}"
        if full_name in self._modules:
            return self._modules[full_name]
        parent, _, child = name.rpartition(".")
        package = self.load(kind, parent) if parent else None
        if full_name not in self._modules:  # its package may have imported it
            try:
                self._execute(kind, name, full_name)
            except BaseException:
                self._modules.pop(full_name, None)
                raise
        if package:
            setattr(package, child, self._modules[full_name])
        return self._modules[full_name]

    def new_module(self, kind: str, name: str, origin: str) -> ModuleType:
        """An empty module with Salt's dunders and our `__import__`."""
        module = ModuleType(f"{_ROOT}.{kind}.{name}")
        own_builtins = vars(builtins) | {"__import__": partial(self._import, kind)}
        vars(module).update(DUNDERS, __builtins__=own_builtins, __file__=origin, **{MARKER: True})
        vars(module)["__utils__"] = View(self._utilities)
        if kind == "runners":
            vars(module)["__salt__"] = RUNNERS
        is_package = origin.endswith("/__init__.py")
        module.__package__ = module.__name__ if is_package else module.__name__.rpartition(".")[0]
        sys.modules[module.__name__] = module  # dataclasses and pickle look there
        return module

    def _execute(self, kind: str, name: str, full_name: str) -> None:
        source = self.files(kind).get(name)
        if source is None and not self._has(kind, name):
            raise ModuleNotFoundError(f"there is no {name!r} in _{kind}", name=name)
        module = self.new_module(kind, name, source.origin if source else f"{name}/__init__.py")
        self._modules[full_name] = module
        if source:
            execute(module, source.read())

    def _has(self, kind: str, name: str) -> bool:
        return any(f"{known}.".startswith(f"{name}.") for known in self.files(kind))

    def _import(
        self,
        kind: str,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Mapping[str, Any] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level:
            package = (globals or {})["__package__"]
            absolute = importlib.util.resolve_name("." * level + name, package)
            return self._import_own(kind, ".".join(absolute.split(".")[2:]), fromlist)
        if top == "salt":
            return salt_api.import_module(name, fromlist or ())
        if top == "importlib" and (name == top or not fromlist):
            builtins.__import__(name)
            return self._importlib(kind)
        # Beside the importing file or in _utils, unless Python has a module of that name.
        for folder in (kind, "utils"):
            if self._has(folder, top) and top not in sys.modules and not _is_installed(top):
                return self._import_own(folder, name, fromlist)
        return builtins.__import__(name, globals, locals, fromlist or (), 0)

    def _importlib(self, kind: str) -> ModuleType:
        """Python's `importlib`, but its `import_module` finds what the `import` statement would."""

        def import_module(name: str, package: str | None = None) -> ModuleType:
            absolute = importlib.util.resolve_name(name, package)
            if absolute.startswith(f"{_ROOT}.{kind}."):
                return self.load(kind, absolute.split(".", 2)[2])
            return self._import(kind, absolute, fromlist=["__name__"])

        module = ModuleType("importlib")
        vars(module).update(import_module=import_module, __getattr__=partial(getattr, importlib))
        return module

    def _import_own(self, kind: str, name: str, fromlist: Sequence[str] | None) -> ModuleType:
        module = self.load(kind, name) if name else ModuleType(f"_{kind}")
        for child in fromlist or ():
            full = f"{name}.{child}".lstrip(".")
            if not hasattr(module, child) and self._has(kind, full):
                setattr(module, child, self.load(kind, full))
        return module if fromlist else self.load(kind, name.partition(".")[0])

    def _utilities(self) -> _Utilities:
        return _Utilities(self)


class _Utilities:
    """`__utils__["module.function"]`: from `_utils`, or else from `salt.utils`."""

    def __init__(self, importer: Importer) -> None:
        self._importer = importer

    def __getitem__(self, key: str) -> Any:
        name, _, function = key.partition(".")
        if found := self._importer.find_utility(key):
            return found
        try:
            if name in self._importer.files("utils"):
                return getattr(self._importer.load("utils", name), function)
            return getattr(salt_api.import_module(f"salt.utils.{name}", [function]), function)
        except (AttributeError, salt_api.MissingModuleError):
            raise KeyError(f"__utils__ has no {key}") from None

    def __contains__(self, key: str) -> bool:
        try:
            return self[key] is not None
        except KeyError:
            return False


def execute(module: ModuleType, code: str | bytes) -> None:
    """Run `code` as the body of `module`."""
    memory.spare_users_programs()
    exec(compile(code, str(module.__file__), "exec", dont_inherit=True), vars(module))


def _is_installed(name: str) -> bool:
    return importlib.util.find_spec(name) is not None
