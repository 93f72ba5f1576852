"""Salt extensions: the packages on Python's path that have a `salt.loader` entry point."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import metadata
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import describe
from localsalt.core.registry import Function
from localsalt.engine.compat import functions, precautions
from localsalt.engine.compat.extensions import Extensions
from localsalt.engine.compat.package_importer import PackageImporter
from localsalt.engine.compat.places import OPTIONS
from localsalt.fileserver.roots import disk_file
from localsalt.fileserver.snapshot import SourceFile

_GIVES_A_NAME = re.compile(r"""(?m)(?:__virtualname__ *=|\breturn) *\(?["'](\w+)["']""")


class Installed(Extensions):
    """The modules of every extension that is on Python's path at this moment."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._points = list(metadata.entry_points(group="salt.loader"))
        self.files = cache(self._files_of)
        super().__init__(self.files)
        self._importer = self._packages = PackageImporter(self.files, self._top_folders())

    def _top_folders(self) -> dict[str, str]:
        """The folder of each extension's package, by its dotted name."""
        found: dict[str, str] = {}
        for point in self._points:
            package = point.module
            if point.attr and "." in package:  # a function, in a module of the package
                package = package.rpartition(".")[0]
            if folder := _folder_of(point, package):
                found.setdefault(package, folder)
        return found

    def _files_of(self, kind: str) -> dict[str, SourceFile]:
        found: dict[str, SourceFile] = {}
        for point in self._points:
            try:
                folders = list(self._folders(point, kind))
            except Exception as error:
                self._ctx.warn(f"the Salt extension {point.value} is left out: {describe(error)}")
                continue
            for folder in filter(os.path.isdir, folders):
                for name in sorted(os.listdir(folder)):
                    path = os.path.join(folder, name)
                    if not name.endswith(".py"):
                        path = os.path.join(path, "__init__.py")
                    if source := disk_file(path):
                        found.setdefault(name.removesuffix(".py"), source)
        return found

    def _folders(self, point: metadata.EntryPoint, kind: str) -> Iterator[str]:
        """Where one entry point says that the files of a kind are."""
        if not point.attr:
            if point.module not in self._packages.folders:
                raise ModuleNotFoundError("its package is not there")
            yield os.path.join(self._packages.folders[point.module], kind)
            return
        # The older form names a function. If it is called `states_dirs`, it serves that kind only.
        is_for_one_kind = point.name.endswith("_dirs")
        if is_for_one_kind and point.name != OPTIONS.get(kind, f"{kind}_dirs"):
            return
        answer: Any = getattr(self._packages.import_module(point.module), point.attr)()
        if isinstance(answer, Mapping):
            yield from map(str, answer.get(kind, ()))
        else:
            yield from (str(top) if is_for_one_kind else os.path.join(top, kind) for top in answer)

    def _claiming(self, ctx: Context, kind: str, name: str, thorough: bool) -> Iterator[Any]:
        # A thorough search would import each extension's libraries for the sake of any one name.
        return super()._claiming(ctx, kind, name, thorough=False)

    def _possible_names(self, kind: str, stem: str) -> set[str]:
        if (kind, stem) not in self._quoted:
            self._quoted[kind, stem] = set(_GIVES_A_NAME.findall(self._text(kind, stem)))
        return self._quoted[kind, stem]

    def functions_of(
        self, ctx: Context, kind: str, name: str, built_in: Mapping[str, Function]
    ) -> Mapping[str, Function]:
        """The functions of one module: the built-in ones over the extension's."""
        theirs = super().functions_of(ctx, kind, name, {})
        for entry in theirs.values():
            assert isinstance(entry, functions.UserFunction)
            precautions.take(kind, entry)
        return {**theirs, **built_in}

    def why_missing(self, ctx: Context, kind: str, name: str) -> str | None:
        """A state often says only that its execution module is missing, so add why that is."""
        reason = super().why_missing(ctx, kind, name)
        if reason and kind != "modules":
            for module in dict.fromkeys([name, name.partition("_")[0]]):
                if cause := super().why_missing(ctx, "modules", module):
                    return f"{reason}; {cause}"
        return reason


def _folder_of(point: metadata.EntryPoint, package: str) -> str | None:
    """Where a package is, found without running it."""
    import importlib.util

    folder = str(point.dist.locate_file(package.replace(".", "/"))) if point.dist else ""
    if os.path.isdir(folder):
        return folder
    try:
        spec = importlib.util.find_spec(package)  # an editable install is elsewhere
    except ImportError:
        return None
    return next(iter(spec.submodule_search_locations or ()), None) if spec else None
