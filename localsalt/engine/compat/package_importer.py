"""Imports the packages of Salt extensions, whose modules get Salt's dunders and our `salt.*`.

They import one another by their real names, so they are ordinary modules in `sys.modules`.
"""

from __future__ import annotations

import builtins
import importlib
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from localsalt.engine.compat import salt_api
from localsalt.engine.compat.dunders import DUNDERS, MARKER, View
from localsalt.engine.compat.importer import Importer
from localsalt.fileserver.snapshot import SourceFile
from localsalt.host import memory


class PackageImporter(Importer):
    """Loads the files of extensions. `folders` says where each package is, by its dotted name."""

    def __init__(
        self, files: Callable[[str], Mapping[str, SourceFile]], folders: Mapping[str, str]
    ) -> None:
        super().__init__(files)
        self.folders = folders

    def load(self, kind: str, name: str) -> ModuleType:
        source = self.files(kind).get(name)
        for package, folder in self.folders.items():
            if source and source.origin.startswith(f"{folder}/"):
                below = source.origin[len(folder) : -len(".py")].removesuffix("/__init__")
                full_name = package + below.replace("/", ".")
                if kind != "utils":
                    # Run it afresh: a state may have installed its library since the last time.
                    sys.modules.pop(full_name, None)
                return self.import_module(full_name)
        return super().load(kind, name)  # a loose file, as in a tree

    def import_module(self, name: str) -> ModuleType:
        _FINDER.serve(self)
        return importlib.import_module(name)

    def prepare(self, module: ModuleType) -> None:
        """Give a module what it expects of Salt, before it runs."""
        own_builtins = vars(builtins) | {"__import__": _import}
        vars(module).update(DUNDERS, __builtins__=own_builtins, **{MARKER: True})
        vars(module)["__utils__"] = View(self._utilities)


def _import(
    name: str,
    globals: Mapping[str, Any] | None = None,
    locals: Mapping[str, Any] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    if not level and name.partition(".")[0] == "salt":
        return salt_api.import_module(name, fromlist or ())
    return builtins.__import__(name, globals, locals, fromlist or (), level)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        assert _FINDER.importer
        _FINDER.importer.prepare(module)
        memory.spare_users_programs()
        super().exec_module(module)


class _Finder:
    """An entry of `sys.meta_path` that answers for the packages of one importer."""

    def __init__(self) -> None:
        self.importer: PackageImporter | None = None

    def serve(self, importer: PackageImporter) -> None:
        """Answer for `importer`, and forget the packages that it has elsewhere or not at all.

        The others must stay, since objects of their classes live on in `__context__`.
        """
        if self.importer is None:
            sys.meta_path.insert(0, self)
        else:
            for package, _ in self.importer.folders.items() - importer.folders.items():
                for name in [name for name in sys.modules if f"{name}.".startswith(f"{package}.")]:
                    del sys.modules[name]
        self.importer = importer

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        folders = self.importer.folders if self.importer else {}
        if name in folders:
            # Some extensions ship a `saltext/__init__.py`, which hides those in other folders.
            path = [os.path.dirname(folders[name])]
        elif not any(name.startswith(f"{package}.") for package in folders):
            return None
        spec = PathFinder.find_spec(name, path)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


_FINDER = _Finder()
