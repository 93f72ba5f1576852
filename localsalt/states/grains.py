"""Keep grains of your own in the `grains` file. A name may be nested, as in `app:port`.

Arguments:
    name: The grain.
    delimiter: What separates the levels of a nested name.
    value: A value, or a list of them.
"""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context, Key
from localsalt.core.data import MISSING, as_list, clone
from localsalt.core.outcome import Applied, Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import grains

_PROMISED = Key[list[Any]]("what a dry run would have added to a grain")


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def exists(ctx: Context, name: str, delimiter: str = ":") -> Outcome:
    """Fail unless the grain exists."""
    if grains.get(ctx, name, MISSING, delimiter) is MISSING:
        return Failed(f"There is no grain {name}")
    return Converged(f"The grain {name} exists")


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def present(
    ctx: Context, name: str, value: Any, delimiter: str = ":", force: bool = False
) -> Outcome:
    """Give a grain a value.

    Arguments:
        value: The value.
        force: Allow a list or mapping to be replaced, or to take the place of a plain value.
    """
    old = grains.get(ctx, name, MISSING, delimiter)
    if old == value:
        return Converged(f"The grain {name} has that value")

    def apply() -> Changes:
        return grains.setvals(ctx, grains.plan_set(ctx, name, value, force, False, delimiter))

    path = name.replace(delimiter, ":")
    changes = {"new": path} if old is MISSING else {"changed": {path: value}}
    return Pending(changes, apply, f"set the grain {name}")


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def absent(
    ctx: Context, name: str, destructive: bool = False, delimiter: str = ":", force: bool = False
) -> Outcome:
    """Set a grain to None, or delete it.

    Arguments:
        destructive: Delete the grain, rather than set it to None.
        force: Allow that for a list or mapping.
    """
    old = grains.get(ctx, name, MISSING, delimiter)
    if old is MISSING or (old is None and not destructive):
        return Converged(f"The grain {name} is not set")

    def apply() -> None:
        planned = grains.plan_set(ctx, name, None, force, destructive, delimiter)
        grains.setvals(ctx, planned, destructive)

    path = name.replace(delimiter, ":")
    changes: Changes = {"deleted": path} if destructive else {"grain": path, "value": None}
    return Pending(changes, apply, f"{'delete' if destructive else 'clear'} the grain {name}")


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def list_present(ctx: Context, name: str, value: Any, delimiter: str = ":") -> Outcome:
    """Have a value, or each of a list, in a list grain, which is made if need be."""
    old = grains.get(ctx, name, "", delimiter)
    if old and not isinstance(old, list):
        return _not_a_list(name)
    missing = _except(_each(value), old or [])
    if not missing:
        return Converged(f"The grain {name} holds {value}")

    def apply() -> Changes:
        return {"new": grains.save_list(ctx, name, [*(old or []), *missing], delimiter)}

    def predict() -> Applied:
        promised = ctx.once(_PROMISED, list, name)
        fresh = _except(missing, promised)
        promised += fresh
        return None if fresh else Converged(f"An earlier state would add {value} to {name}")

    return Pending({"new": clone(old)}, apply, f"add {value} to the grain {name}", predict)


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def list_absent(ctx: Context, name: str, value: Any, delimiter: str = ":") -> Outcome:
    """Keep a value, or each of a list, out of a list grain."""
    old = grains.get(ctx, name, None, delimiter) or []
    if not isinstance(old, list):
        return _not_a_list(name)
    unwanted = [each for each in _each(value) if each in old]
    if not unwanted:
        return Converged(f"The grain {name} does not hold {value}")

    def apply() -> None:
        grains.save_list(ctx, name, [each for each in old if each not in unwanted], delimiter)

    return Pending({"deleted": unwanted}, apply, f"take {value} out of the grain {name}")


@state(manages=nothing, undo=Undo.FILES, in_image=InImage.RUNS)
def append(
    ctx: Context, name: str, value: Any, convert: bool = False, delimiter: str = ":"
) -> Outcome:
    """Add a value to a list grain that exists.

    Arguments:
        convert: If the grain is not a list, make a list of it.
    """
    old = grains.get(ctx, name, MISSING, delimiter)
    if old is MISSING:
        return Failed(f"There is no grain {name}")
    if not isinstance(old, list) and not convert:
        return _not_a_list(name)
    missing = _except(_each(value), as_list(old))
    if isinstance(old, list) and (value in old or not missing):
        return Converged(f"The grain {name} holds {value}")

    def apply() -> None:
        grains.save_list(ctx, name, as_list(old) + missing, delimiter)

    return Pending({"added": value}, apply, f"add {value} to the grain {name}")


def _each(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _except(values: list[Any], known: list[Any]) -> list[Any]:
    """Those of `values` that are not `known`, each once. They need not be hashable."""
    return [each for at, each in enumerate(values) if each not in known + values[:at]]


def _not_a_list(name: str) -> Failed:
    return Failed(f"The grain {name} is not a list")
