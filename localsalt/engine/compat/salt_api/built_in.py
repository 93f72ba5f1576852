"""`salt.modules.X` and `salt.states.X`: the built-in functions, under the names of Salt's files.

They are never a user's override, so an override can call the function that it replaces.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, cast

from localsalt.core import registry
from localsalt.core.registry import Function, Kind
from localsalt.engine.compat import dunders
from localsalt.engine.compat.places import SALT_FILES

# Salt's private functions that users call all the same, most of all in grains.
_QUIET = {"_run_quiet": "run", "_run_all_quiet": "run_all", "_retcode_quiet": "retcode"}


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
    found: dict[str, Any] = {
        short: _offered(kind, short, function) for short, function in functions.items()
    }
    # In Salt's files, a name that could clash with Python's has an underscore: `list_`, `true_`.
    found |= {f"{short}_": run for short, run in found.items()}
    if name == "salt.modules.cmdmod":
        found |= {private: found[public] for private, public in _QUIET.items()}
        found["DEFAULT_SHELL"] = os.environ.get("SHELL", "/bin/sh")
    return {**dunders.DUNDERS, **found}


def _offered(kind: str, short: str, function: Function) -> Callable[..., Any]:
    call = dunders.call_state if kind == "states" else dunders.call_function

    def run(*args: Any, **kwargs: Any) -> Any:
        return call(function, args, kwargs)

    run.__name__, run.__doc__ = short, function.run.__doc__
    return run
