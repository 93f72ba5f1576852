"""`salt.utils.decorators`."""

from __future__ import annotations

import inspect
import shlex
import sys
import time
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any, NamedTuple

from localsalt.core.context import log
from localsalt.core.errors import HostError
from localsalt.engine.compat.salt_api.exceptions import SaltInvocationError
from localsalt.host import commands

Run = Callable[..., Any]
_DEMANDS = "__localsalt_depends__"  # in the globals of a module that uses `depends`
_CANNOT_START = -1


class _Demand(NamedTuple):
    """One use of `depends`."""

    function: str
    needs: tuple[Any, ...]
    options: Mapping[str, Any]


def depends(*needs: Any, **options: Any) -> Callable[[Run], Run]:
    """Offer a function only if each need is met, and else its `fallback_function` or nothing.

    A need is `True`, or the name of something that the module has imported, in at least `version`.
    With `retcode` or `nonzero_retcode` it is a command, which must end so.
    """

    def note(run: Run) -> Run:
        # Needs are judged once the whole file has run, and the file itself can always call `run`.
        namespace = sys._getframe(1).f_globals
        namespace.setdefault(_DEMANDS, []).append(_Demand(run.__name__, needs, options))
        return run

    return note


def replacements(namespace: Mapping[str, Any]) -> dict[str, Run | None]:
    """For each function of a module whose needs are not met, its fallback or None."""
    return {
        demand.function: demand.options.get("fallback_function")
        for demand in namespace.get(_DEMANDS, ())
        if not all(_is_met(need, demand.options, namespace) for need in demand.needs)
    }


def _is_met(need: Any, options: Mapping[str, Any], namespace: Mapping[str, Any]) -> bool:
    if "retcode" in options:
        return bool(_status_of(need) == options["retcode"])
    if "nonzero_retcode" in options:
        return bool(_status_of(need)) == bool(options["nonzero_retcode"])
    if not isinstance(need, str):
        return need is True
    found = namespace.get(need)
    if found and "version" in options:
        from localsalt.engine.compat.salt_api.helpers import version_cmp

        return version_cmp(getattr(found, "__version__", ""), options["version"]) >= 0
    return bool(found)


def _status_of(command: str) -> int:
    try:
        return commands.run(shlex.split(command)).retcode
    except (HostError, OSError):
        return _CANNOT_START


def memoize(run: Run) -> Run:
    """Remember what a function returns. Arguments are compared as text, so lists may be given."""
    remembered: dict[str, Any] = {}

    @wraps(run)
    def remembering(*args: Any, **kwargs: Any) -> Any:
        key = repr([[str(arg) for arg in args], sorted((k, str(v)) for k, v in kwargs.items())])
        if key not in remembered:
            remembered[key] = run(*args, **kwargs)
        return remembered[key]

    return remembering


def timing(run: Run) -> Run:
    """Log how long each call takes."""

    @wraps(run)
    def timed(*args: Any, **kwargs: Any) -> Any:
        start = time.monotonic()
        value = run(*args, **kwargs)
        log.debug("%s took %.3f s", run.__name__, time.monotonic() - start)
        return value

    return timed


def ignores_kwargs(*names: str) -> Callable[[Run], Run]:
    """Drop these keywords before the function is called."""

    def decorate(run: Run) -> Run:
        @wraps(run)
        def without(*args: Any, **kwargs: Any) -> Any:
            return run(*args, **{key: kwargs[key] for key in kwargs if key not in names})

        return without

    return decorate


def require_one_of(*names: str) -> Callable[[Run], Run]:
    """Refuse a call unless exactly one of these arguments has a true value."""
    return _counting(names, least=1)


def allow_one_of(*names: str) -> Callable[[Run], Run]:
    """Refuse a call if more than one of these arguments has a true value."""
    return _counting(names, least=0)


def _counting(names: tuple[str, ...], least: int) -> Callable[[Run], Run]:
    def decorate(run: Run) -> Run:
        @wraps(run)
        def checked(*args: Any, **kwargs: Any) -> Any:
            given = dict(zip(inspect.signature(run).parameters, args, strict=False)) | kwargs
            if not least <= sum(bool(given.get(name)) for name in names) <= 1:
                amount = "exactly" if least else "at most"
                raise SaltInvocationError(f"give {amount} one of {', '.join(names)}")
            return run(*args, **kwargs)

        return checked

    return decorate


def ensure_unicode_args(run: Run) -> Run:
    """Changes nothing, as in Salt: it is left from Python 2."""
    return run


def for_jinja(name: str | None = None) -> Callable[[Run], Run]:
    """Stands for `jinja_filter` and its like, so that the module loads. Templates get nothing."""
    return lambda run: run
