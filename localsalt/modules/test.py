"""Functions for trying things out."""

from __future__ import annotations

import sys
import time
from typing import Any

from localsalt import SALT_VERSION, __version__
from localsalt.core.context import Context
from localsalt.core.errors import LocalsaltError, UsageError
from localsalt.core.registry import function


@function(aliases=("true",), pure=True, harmless=True)
def ping(ctx: Context) -> bool:
    """Return True."""
    return True


@function(pure=True, harmless=True)
def false(ctx: Context) -> bool:
    """Return False."""
    return False


@function(aliases=("outputter",), pure=True, harmless=True)
def echo(ctx: Context, text: Any) -> Any:
    """Return the argument."""
    return text


@function(aliases=("arg_clean",), pure=True, harmless=True)
def arg(ctx: Context, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """Return the arguments as they were understood."""
    return {"args": list(args), "kwargs": kwargs}


@function(pure=True, harmless=True)
def kwarg(ctx: Context, **kwargs: Any) -> dict[str, Any]:
    """Return the named arguments."""
    return kwargs


@function(pure=True, harmless=True)
def arg_type(ctx: Context, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """Return the type of each argument."""
    types = {key: str(type(value)) for key, value in kwargs.items()}
    return {"args": [str(type(value)) for value in args], "kwargs": types}


@function(pure=True, harmless=True)
def arg_repr(ctx: Context, *args: Any, **kwargs: Any) -> dict[str, str]:
    """Return the arguments as Python writes them."""
    return {"args": repr(args), "kwargs": repr(kwargs)}


@function(harmless=True)
def cross_test(ctx: Context, func: str, args: Any = None) -> Any:
    """Call another function with a list of arguments."""
    return ctx.call(func, *(args or ()))


@function(pure=True, harmless=True)
def version(ctx: Context) -> str:
    """The Salt release whose behaviour this follows."""
    return ".".join(map(str, SALT_VERSION))


@function(harmless=True)
def versions_information(ctx: Context) -> dict[str, dict[str, str | None]]:
    """The versions of localsalt, Python and the libraries in use."""
    from importlib import metadata

    libraries: dict[str, str | None] = {}
    for name in ("croniter", "cryptography", "Jinja2", "msgpack", "pygit2", "pyrage", "PyYAML"):
        libraries[name] = next((found.version for found in metadata.distributions(name=name)), None)
    return {
        "Salt Version": {"localsalt": __version__, "Salt": version(ctx)},
        "Python Version": {"Python": sys.version},
        "Dependency Versions": libraries,
    }


@function(aliases=("versions",), harmless=True)
def versions_report(ctx: Context) -> str:
    """`test.versions_information` as text."""
    return "\n\n".join(
        "\n".join([f"{title}:", *(f"{name:>15}: {number}" for name, number in section.items())])
        for title, section in versions_information(ctx).items()
    )


@function(harmless=True)
def get_opts(ctx: Context) -> dict[str, Any]:
    """The configuration in force, as `config.items` gives it."""
    return dict(ctx.call("config.items"))


@function(pure=True, harmless=True)
def conf_test(ctx: Context) -> Any:
    """The option `test.foo`, from the config, the grains or the pillar."""
    return ctx.call("config.option", "test.foo")


@function(harmless=True)
def provider(ctx: Context, module: str) -> str:
    """The name that Salt gives the code behind a module, such as `aptpkg` for `pkg`."""
    if not ctx.catalog.functions_of(ctx, "modules", module):
        return ""
    if module == "pkg":
        return {"Debian": "aptpkg", "RedHat": "yumpkg"}.get(ctx.grains["os_family"], "")
    names = {"service": "systemd_service", "user": "useradd", "group": "groupadd", "cmd": "cmdmod"}
    return names.get(module, module)


@function(harmless=True)
def sleep(ctx: Context, length: Any) -> bool:
    """Wait for `length` seconds."""
    time.sleep(float(length))
    return True


@function(harmless=True)
def rand_sleep(ctx: Context, max: int = 60) -> bool:
    """Wait for up to `max` seconds."""
    import random

    return sleep(ctx, random.randint(0, max))


@function(aliases=("rand_str",), harmless=True)
def random_hash(ctx: Context, size: int = 9999999999, hash_type: str | None = None) -> str:
    """The hash of a random number up to `size`."""
    import hashlib
    import secrets

    number = str(secrets.randbelow(size + 1)).encode()
    return hashlib.new(hash_type or ctx.config["hash_type"], number).hexdigest()


@function(harmless=True)
def fib(ctx: Context, num: int) -> tuple[int, float]:
    """The `num`th Fibonacci number, and the seconds that it took."""
    if not isinstance(num, int) or num < 0:
        raise UsageError("test.fib needs a whole number that is not negative")
    started, current, following = time.monotonic(), 0, 1
    for _ in range(num):
        current, following = following, current + following
    return current, time.monotonic() - started


@function(harmless=True)
def collatz(ctx: Context, start: int) -> tuple[list[int], float]:
    """The Collatz sequence from `start` to just before 1, and the seconds that it took."""
    if not isinstance(start, int) or start < 1:
        raise UsageError("test.collatz needs a whole number above 0")
    started, number, sequence = time.monotonic(), start, []
    while number != 1:
        sequence.append(number)
        number = 3 * number + 1 if number % 2 else number // 2
    return sequence, time.monotonic() - started


@function(harmless=True)
def retcode(ctx: Context, code: int = 42) -> bool:
    """Set the job's retcode."""
    ctx.run.retcode = int(code)
    return True


@function(pure=True, harmless=True)
def exception(ctx: Context, message: str = "Test Exception") -> None:
    """Fail with `message`."""
    raise LocalsaltError(message)


@function(harmless=True)
def raise_exception(ctx: Context, name: str, *args: Any, **kwargs: Any) -> bool:
    """Raise one of Python's exceptions, or `salt.exceptions.NAME`. False if there is none such."""
    import builtins

    from localsalt.engine.compat.salt_api import exceptions

    short = name.removeprefix("salt.exceptions.")
    kind = (vars(builtins) if short == name else exceptions.CLASSES).get(short)
    if isinstance(kind, type) and issubclass(kind, Exception):
        raise kind(*args, **kwargs)
    ctx.warn(f"there is no exception {name!r} that a function could raise")
    return False


@function(harmless=True)
def deprecation_warning(ctx: Context) -> bool:
    """Log a warning such as a deprecated function gives, and return True."""
    ctx.warn("DeprecationWarning: this is a test of how warnings reach you")
    return True


@function(pure=True, harmless=True)
def assertion(ctx: Context, assertion: Any) -> None:
    """Fail unless the argument is true."""
    if not assertion:
        raise LocalsaltError("the assertion is false")
