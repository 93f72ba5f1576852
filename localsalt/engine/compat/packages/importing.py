"""Lets this process import one revision's packages at a time.

Their folder goes last on `sys.path`, so Python's modules and those that we ship always win.
"""

from __future__ import annotations

import sys
from importlib.machinery import ModuleSpec, PathFinder


class _PinnedFirst:
    """Has a pinned package win over another version that merely lies on this host."""

    folder = ""

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if path is not None or name in sys.stdlib_module_names:
            return None
        pinned = PathFinder.find_spec(name, [self.folder])
        if pinned is None or pinned.origin is None:  # the parts of a namespace are joined anyway
            return None
        usual = PathFinder.find_spec(name)
        if usual is None or usual.origin == pinned.origin:
            return None
        from localsalt.host.distributions import shipped_modules

        return None if name in shipped_modules() else pinned


_finder = _PinnedFirst()


def import_from(folder: str) -> None:
    """Serve imports from `folder`, or from none if it is empty, and forget the one before."""
    earlier = _finder.folder
    if folder == earlier:
        return
    if earlier:
        for name in [name for name, it in dict(sys.modules).items() if _is_from(earlier, it)]:
            del sys.modules[name]
        sys.path[:] = [path for path in sys.path if path != earlier]
        sys.meta_path.remove(_finder)
    _finder.folder = folder
    if folder:
        sys.path_importer_cache.pop(folder, None)
        sys.path.append(folder)
        sys.meta_path.insert(0, _finder)


def _is_from(folder: str, module: object) -> bool:
    spec = getattr(module, "__spec__", None)
    if not isinstance(spec, ModuleSpec):
        return False
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
    return any(place.startswith(f"{folder}/") for place in places)
