"""`__salt__`, `__pillar__` and the rest: views of whichever context is calling a user's code."""

from __future__ import annotations

import copy
import os
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, NamedTuple

from localsalt.core.context import Context, Key
from localsalt.core.errors import (
    ConfigError,
    LocalsaltError,
    Location,
    PillarError,
    UsageError,
    describe,
)
from localsalt.core.registry import Function
from localsalt.engine.compat.salt_api import exceptions
from localsalt.render.variables import Functions, Options, call_for_user

# In the globals of every user's module, so that a traceback can tell its frames from ours.
MARKER = "__localsalt_user__"
SHARED_CONTEXT = Key[dict[str, Any]]("__context__")


class UserCodeError(LocalsaltError):
    """A user's Python raised an exception."""


class Call(NamedTuple):
    """The context and the `__opts__` of one call into a user's code."""

    ctx: Context
    options: Options


_calls: list[Call] = []


def current() -> Call:
    """The innermost call into a user's code."""
    return _calls[-1]


class _Masked:
    """A standard stream that masks secrets in what a user's code prints."""

    def __init__(self, ctx: Context, stream: Any) -> None:
        self._secrets = ctx.secrets
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(self._secrets.mask(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def flush(self) -> None:
        self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def running(ctx: Context, origin: str) -> Iterator[None]:
    """Run a user's code for `ctx`. What it raises becomes one message with its file and line."""
    _calls.append(Call(ctx, Options(ctx)))
    try:
        with redirect_stdout(_Masked(ctx, sys.stdout)), redirect_stderr(_Masked(ctx, sys.stderr)):
            yield
    except (PillarError, ConfigError):
        raise
    except (Exception, SystemExit) as error:
        raise _explained(error, origin) from error
    finally:
        _calls.pop()


def _explained(error: BaseException, origin: str) -> UserCodeError:
    if isinstance(error, SyntaxError) and error.filename == origin:
        return UserCodeError(f"invalid Python: {error.msg}", Location(origin, error.lineno))
    where = Location(origin)
    for frame, line in traceback.walk_tb(error.__traceback__):
        if MARKER in frame.f_globals:
            where = Location(frame.f_code.co_filename, line)
    is_message = isinstance(error, exceptions.SaltException | exceptions.NotProvidedError)
    return UserCodeError(str(error) if is_message else describe(error), where)


@contextmanager
def raising_as_salt() -> Iterator[None]:
    """Turn our errors into those that users' code expects to catch."""
    try:
        yield
    except (PillarError, ConfigError):
        raise
    except UsageError as error:
        if isinstance(error, KeyError):  # such as `pillar.get` raises, if told to
            raise
        raise exceptions.SaltInvocationError(str(error)) from error
    except LocalsaltError as error:
        if isinstance(error, UserCodeError) and isinstance(error.__cause__, Exception):
            raise error.__cause__ from None  # one user's module may catch another's
        raise exceptions.CommandExecutionError(str(error)) from error


def _with_paths_as_text(
    function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> tuple[Sequence[Any], Mapping[str, Any]]:
    """The arguments, with text for each `pathlib.Path` unless `function` is a user's own."""

    def as_text(value: Any) -> Any:
        if isinstance(value, list | tuple) and any(isinstance(it, os.PathLike) for it in value):
            return [as_text(item) for item in value]
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    if type(function) is not Function:
        return args, kwargs
    return [as_text(arg) for arg in args], {key: as_text(kwargs[key]) for key in kwargs}


def call_function(function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call an execution function for a user's code."""
    args, kwargs = _with_paths_as_text(function, args, kwargs)
    with raising_as_salt():
        return call_for_user(current().ctx, function, tuple(args), dict(kwargs))


def call_state(
    function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """Call a state for a user's code, and return a result in Salt's shape."""
    from localsalt.engine.state import new_result, run_alone

    # Users set `__opts__["test"]` for a while to ask what a state would do.
    ctx = current().ctx._replace(test=bool(current().options["test"]))
    args, kwargs = _with_paths_as_text(function, args, kwargs)
    positional = function.signature.positional
    if len(args) > len(positional):
        raise TypeError(f"{function.name} takes at most {len(positional)} unnamed arguments")
    arguments = dict(zip(positional, args, strict=False)) | dict(kwargs)
    try:
        return run_alone(ctx, function, arguments)
    except (LocalsaltError, OSError) as error:
        return new_result(arguments.get("name"), False, describe(error))


class _UsersFunctions(Functions):
    """`__salt__`: the execution functions."""

    def __getitem__(self, name: str) -> Callable[..., Any]:
        super().__getitem__(name)  # raises if there is none
        function = self._ctx.lookup("modules", name)
        return lambda *args, **kwargs: call_function(function, args, kwargs)


class _States(Functions):
    """`__states__`: the state functions."""

    _kind = "states"

    def __getitem__(self, name: str) -> Callable[..., Any]:
        super().__getitem__(name)  # raises if there is none
        function = self._ctx.lookup("states", name)
        return lambda *args, **kwargs: call_state(function, args, kwargs)


class _Runners:
    """A runner's `__salt__`, which holds runners. `salt.cmd` calls an execution function."""

    def __getitem__(self, name: str) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with raising_as_salt():
                return current().ctx.call("saltutil.runner", name, list(args), kwargs)

        return call

    def __contains__(self, name: str) -> bool:
        ctx = current().ctx
        return name in ctx.call("sys.list_runner_functions", name)


class View(MutableMapping[str, Any]):
    """Stands for a mapping that depends on the caller, and is loaded only if it is read."""

    def __init__(self, find: Callable[[], Any]) -> None:
        self.value = find

    def __getitem__(self, key: str) -> Any:
        return self.value()[key]

    def __setitem__(self, key: str, item: Any) -> None:
        self.value()[key] = item

    def __delitem__(self, key: str) -> None:
        del self.value()[key]

    def __contains__(self, key: object) -> bool:
        return key in self.value()

    def __iter__(self) -> Iterator[str]:
        yield from self.value()

    def __len__(self) -> int:
        return len(self.value())

    def __bool__(self) -> bool:
        return bool(self.value())

    def __getattr__(self, name: str) -> Any:
        return getattr(self.value(), name)

    def __repr__(self) -> str:
        return repr(self.value())

    def __copy__(self) -> dict[str, Any]:
        return dict(self)

    def __deepcopy__(self, memo: Any) -> Any:
        return copy.deepcopy(self.value(), memo)


def shared_context(ctx: Context) -> dict[str, Any]:
    """The run's `__context__`."""
    return ctx.once(SHARED_CONTEXT, dict)


def without_views(data: Any) -> Any:
    """What a user's function returned, with real mappings in place of the dunders."""
    if isinstance(data, View):
        return dict(data)
    if type(data) is dict and any(isinstance(item, View) for item in data.values()):
        return {key: without_views(item) for key, item in data.items()}
    return data


DUNDERS: Mapping[str, Any] = {
    "__salt__": View(lambda: _UsersFunctions(current().ctx)),
    "__states__": View(lambda: _States(current().ctx)),
    "__opts__": View(lambda: current().options),
    "__grains__": View(lambda: current().ctx.grains),
    "__pillar__": View(lambda: current().ctx.pillar),
    "__context__": View(lambda: shared_context(current().ctx)),
    "__proxy__": {},
    "__salt_system_encoding__": "utf-8",
}
RUNNERS = View(_Runners)
