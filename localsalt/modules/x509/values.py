"""Reads and shows the simple values of X.509: times, serial numbers, digests and choices."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ed448, ed25519

from localsalt.core.context import Context
from localsalt.core.errors import UsageError, suggestion

_TIME = "%Y-%m-%d %H:%M:%S"
_DIGESTS = (
    *("sha224", "sha256", "sha384", "sha512", "sha512_224", "sha512_256"),
    *("sha3_224", "sha3_256", "sha3_384", "sha3_512"),
)


def now() -> datetime:
    return datetime.now(UTC)


def days(argument: str, count: Any) -> timedelta:
    try:
        return timedelta(days=float(count))
    except (TypeError, ValueError, OverflowError):
        raise UsageError(f"{argument} must be a number of days, not {count!r}") from None


def parse_time(argument: str, text: Any) -> datetime:
    try:
        return datetime.strptime(str(text), _TIME).replace(tzinfo=UTC)
    except ValueError:
        raise UsageError(
            f"{argument} must be a time in UTC such as '2031-01-31 23:59:00', not {text!r}"
        ) from None


def time_text(time: datetime) -> str:
    return time.strftime(_TIME)


def parse_serial(serial: Any) -> int:
    """A number stands for itself, and text is hexadecimal."""
    if isinstance(serial, int):
        return serial
    if isinstance(serial, bytes):
        return int.from_bytes(serial)
    try:
        return int(str(serial).replace(":", ""), 16)
    except ValueError:
        raise UsageError(f"serial_number must be a number or hex, not {serial!r}") from None


def hex_pairs(value: int | bytes) -> str:
    """As openssl shows it: `0A:1B`."""
    if isinstance(value, int):
        value = abs(value).to_bytes((value.bit_length() + 7) // 8 or 1)
    return value.hex(":").upper()


def parse_oid(text: Any) -> x509.ObjectIdentifier:
    if not re.fullmatch(r"[012](\.[0-9]+)+", str(text)):
        raise UsageError(f"{text!r} is neither a known name nor an OID such as 1.3.6.1")
    return x509.ObjectIdentifier(str(text))


def oid_name(oid: x509.ObjectIdentifier) -> str:
    name = oid._name  # `cryptography` has no public name for it
    return oid.dotted_string if name == "Unknown OID" else name


def one_of(argument: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{argument} must be one of {', '.join(choices)}, not {value!r}")
    return value


def digest_for(signing_key: object, digest: str) -> Any:
    """The hash that a key signs with. None for a kind of key that brings its own."""
    name = one_of("digest", str(digest).lower(), _DIGESTS)
    if isinstance(signing_key, ed25519.Ed25519PrivateKey | ed448.Ed448PrivateKey):
        return None
    return getattr(hashes, name.upper())()


def pass_over(ctx: Context, given: dict[str, Any], *arguments: str) -> None:
    """Take arguments out of `given` that Salt still accepts, and that do nothing there either."""
    for argument in arguments:
        if argument in given:
            del given[argument]
            ctx.warn(f"x509: the argument {argument!r} has no effect; remove it")


def refuse_unknown(given: Iterable[Any], known: Collection[str], what: str = "argument") -> None:
    for name in given:
        if name not in known:
            raise UsageError(f"there is no {what} {name!r}{suggestion(str(name), known)}")


@contextmanager
def blaming(argument: str) -> Iterator[None]:
    """Turn a complaint about a value, also one of `cryptography`, into an error that names it."""
    try:
        yield
    except (UsageError, ValueError, TypeError, OverflowError, UnsupportedAlgorithm) as error:
        raise UsageError(f"{argument}: {error}") from None
