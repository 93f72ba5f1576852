"""What the clients of the database servers share."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from localsalt.core.context import Context
from localsalt.core.errors import CommandError, UsageError
from localsalt.host import commands, tempfiles

T = TypeVar("T")


class UnreachableError(CommandError):
    """There is no client, or it cannot connect. An earlier state may be about to mend that."""


class DeniedError(UnreachableError):
    """The server is there, and turns the connection down."""


def no_answer(ctx: Context, cause: str) -> BaseException:
    """What to raise when there is no client, or no server for it to talk to."""
    if ctx.run.modes.may_lack_database:
        from localsalt.engine.deferral import DatabaseNeeded

        return DatabaseNeeded(cause)
    return UnreachableError(cause)


def or_else(ctx: Context, ask: Callable[[], T], nothing: T) -> T:
    """An answer from a server, or a warning: templates ask before a state has started it."""
    try:
        return ask()
    except UnreachableError as error:
        ctx.warn(str(error))
        return nothing


def sql_text(value: Any) -> str:
    """A client would take a NUL for the end of the line, and so lose a closing quote."""
    if "\0" in (text := str(value)):
        raise UsageError("a name or value in SQL cannot hold a NUL character")
    return text


@contextmanager
def file_in_memory(text: str, owner: int = -1) -> Iterator[tuple[str, int]]:
    """The path and descriptor of a private file, for a program that reads a password from one."""
    with open(tempfiles.in_memory("credentials"), "wb") as stream:
        os.fchmod(stream.fileno(), 0o400)
        os.fchown(stream.fileno(), owner, -1)
        stream.write(text.encode(errors=commands.ERRORS))
        stream.flush()
        yield f"/proc/self/fd/{stream.fileno()}", stream.fileno()
