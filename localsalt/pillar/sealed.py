"""A pillar whose encrypted values are decrypted as their top-level keys are read."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from yaml.representer import SafeRepresenter


class Sealed(dict[Any, Any]):
    """Whatever asks for more than one key's value opens them all, so no ciphertext gets out."""

    def __init__(self, closed: dict[Any, Any], opened: Callable[[dict[Any, Any]], Any]) -> None:
        super().__init__(closed)
        self._closed = set(closed)
        self._opened = opened

    def _open(self, key: Any) -> None:
        if key in self._closed:
            dict.update(self, self._opened({key: dict.__getitem__(self, key)}))
            self._closed.remove(key)

    def _open_all(self) -> None:
        for key in [key for key in self if key in self._closed]:
            self._open(key)

    def __iter__(self) -> Any:
        return super().__iter__()  # once it is overridden, `dict(x)` and `**x` ask for each key

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (dict(self),)


def _opening(name: str, one_key: bool) -> Callable[..., Any]:
    def method(self: Sealed, *args: Any, **kwargs: Any) -> Any:
        self._open(args[0]) if one_key else self._open_all()
        return getattr(dict, name)(self, *args, **kwargs)

    return method


for _name in ("__getitem__", "__setitem__", "__delitem__", "get", "pop", "setdefault"):
    setattr(Sealed, _name, _opening(_name, one_key=True))
for _name in (
    *("items", "values", "copy", "popitem", "update", "clear"),
    *("__eq__", "__ne__", "__repr__", "__or__", "__ror__", "__ior__"),
):
    setattr(Sealed, _name, _opening(_name, one_key=False))
SafeRepresenter.add_representer(Sealed, lambda dumper, pillar: dumper.represent_dict(pillar))
