"""`salt.modules.X` and `salt.states.X`: the built-in functions, under the names of Salt's files.

They are never a user's override, so an override can call the function that it replaces.
"""

from __future__ import annotations

import keyword
from collections.abc import Callable
from typing import Any, cast

from localsalt.core import registry
from localsalt.core.registry import Function, Kind
from localsalt.engine.compat import dunders
from localsalt.engine.compat.places import SALT_FILES

# Salt's private functions that users call all the same, most of all in grains.
_QUIET = {"_run_quiet": "run", "_run_all_quiet": "run_all", "_retcode_quiet": "retcode"}
_PYTHONS_OWN = ("list", "set", "id", "type", "filter", "zip", "hash", "reload", "time", "help")


def contents(name: str) -> dict[str, Any] | None:
    """What a module such as `salt.modules.file` holds; None for a name of any other form."""
    _, kind, file = [*name.split(".", 2), "", ""][:3]
    if kind not in ("modules", "states"):
        return None
    if not file:
        return {}
    functions = registry.functions_of(cast(Kind, kind), SALT_FILES.get(file, file))
    if not functions:
        return None
    found = {short: _offered(kind, short, function) for short, function in functions.items()}
    for short in functions:
        if keyword.iskeyword(short) or short in _PYTHONS_OWN:
            found[f"{short}_"] = found[short]
    if name == "salt.modules.cmdmod":
        found |= {private: found[public] for private, public in _QUIET.items()}
    return {**dunders.DUNDERS, **found}


def _offered(kind: str, short: str, function: Function) -> Callable[..., Any]:
    call = dunders.call_state if kind == "states" else dunders.call_function

    def run(*args: Any, **kwargs: Any) -> Any:
        return call(function, args, kwargs)

    run.__name__, run.__doc__ = short, function.run.__doc__
    return run
