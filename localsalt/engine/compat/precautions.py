"""Keeps extensions from changing things in a dry run, and from showing or losing secrets."""

from __future__ import annotations

import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import wraps
from types import CodeType, FunctionType
from typing import Any

from localsalt.core.data import traverse
from localsalt.core.secret_pieces import keyed_leaves
from localsalt.engine.compat.dunders import current
from localsalt.engine.compat.functions import UserFunction
from localsalt.engine.compat.salt_api.exceptions import CommandExecutionError, SaltException

# What returns secrets, as `kind:function`, and the keys that they are under. `*` is any key.
_GIVES_SECRETS = {
    "pillar:vault.ext_pillar": "*",
    "sdb:vault.get": "*",
    "modules:vault.read_secret": "*",
    "modules:vault_approle.get_secret_id": "*",
    "modules:vault_gpg.export_private_key": "*",
    "modules:vault*": "password private_key client_token secret_id token",
}
# Code that names none of these cannot know that a run is dry.
_SIGNS_OF_A_DRY_RUN = {"test", "__opts__", "__states__", "state.single"}
_TAKEN = "_localsalt_precautions"


def take(kind: str, entry: UserFunction) -> None:
    """Wrap the code of `entry`, once, if it needs that."""
    if hasattr(entry.run, _TAKEN):
        return
    if kind == "states":
        entry.run = _held_back_if_blind(entry.name, entry.run)
        if entry.on_watch:
            entry.on_watch.run = _held_back_if_blind(entry.name, entry.on_watch.run)
    if (kind, entry.name) == ("pillar", "vault.ext_pillar"):
        entry.run = _failing_closed(entry.run)
    for pattern, keys in _GIVES_SECRETS.items():
        if fnmatchcase(f"{kind}:{entry.name}", pattern):
            entry.run = _masking(entry.run, keys.split())
            break


def _failing_closed(run: Callable[..., Any]) -> Callable[..., Any]:
    """Vault's pillar source only warns of a read that failed, as with a sealed server.

    States would then run without their secrets, so raise what it has caught.
    """

    @wraps(run)
    def strict(*args: Any, **kwargs: Any) -> Any:
        logger = logging.getLogger(run.__module__)
        level = logger.level
        logger.setLevel(min(logger.getEffectiveLevel(), logging.WARNING))
        logger.addFilter(_raise_if_caught)
        try:
            return run(*args, **kwargs)
        finally:
            logger.removeFilter(_raise_if_caught)
            logger.setLevel(level)

    return strict


def _raise_if_caught(record: logging.LogRecord) -> bool:
    caught = sys.exception()
    if record.levelno >= logging.WARNING and isinstance(caught, SaltException):
        raise CommandExecutionError(f"{record.getMessage()}: {caught}")
    return True


def _masking(run: Callable[..., Any], keys: list[str]) -> Callable[..., Any]:
    @wraps(run)
    def masked(*args: Any, **kwargs: Any) -> Any:
        returned = run(*args, **kwargs)
        for key, value in _secrets_in(returned, keys):
            current().ctx.secrets.add_value(key, value)
        return returned

    setattr(masked, _TAKEN, True)
    return masked


def _secrets_in(returned: Any, keys: list[str]) -> list[tuple[Any, Any]]:
    """The secret values in an answer, each after its key."""
    for part in (returned, traverse(returned, "data")):
        # A versioned secret comes with dates and numbers, which are no secret.
        if traverse(part, "metadata:created_time") and "data" in part:
            return list(keyed_leaves(part["data"]))
    return [(key, value) for key, value in keyed_leaves(returned) if "*" in keys or key in keys]


def _held_back_if_blind(name: str, run: Callable[..., Any]) -> Callable[..., Any]:
    """Salt runs a state that never looks at `test` for real. Here a dry run passes over it."""

    @wraps(run)
    def careful(*args: Any, **kwargs: Any) -> Any:
        if current().options["test"] and _SIGNS_OF_A_DRY_RUN.isdisjoint(_words(run, set())):
            comment = f"{name} has no dry run, so it was not run and may or may not change things"
            return {"name": kwargs.get("name"), "result": None, "changes": {}, "comment": comment}
        return run(*args, **kwargs)

    setattr(careful, _TAKEN, True)
    return careful


def _words(run: Any, seen: set[Any]) -> Iterator[str]:
    """The names and texts in a function, and in the functions that it calls by name."""
    run = inspect.unwrap(getattr(run, "func", run))
    if not isinstance(run, FunctionType) or run in seen:
        return
    seen.add(run)
    for word in _words_in(run.__code__):
        yield word
        if isinstance(called := run.__globals__.get(word), FunctionType):
            yield from _words(called, seen)


def _words_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _words_in(constant)
        elif isinstance(constant, str):
            yield constant
