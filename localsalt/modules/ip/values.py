"""Checks single values. Whatever passes is safe in a manager's file and on a command line."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Sequence
from typing import Any

from localsalt.core.errors import UsageError
from localsalt.modules.ip.model import Address


def words(value: Any) -> list[str]:
    """A list, or text that is divided by spaces or commas."""
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    return [] if value is None else str(value).replace(",", " ").split()


def matching(key: str, value: Any, pattern: str, what: str) -> str:
    if isinstance(value, bool) or not re.fullmatch(pattern, str(value), re.ASCII):
        raise UsageError(f"{key} must be {what}, not {value!r}")
    return str(value)


def link_name(key: str, value: Any) -> str:
    return matching(key, value, r"\w[\w.-]{0,14}", "a link's name, of up to 15 characters")


def domains(key: str, value: Any) -> tuple[str, ...]:
    return tuple(matching(key, word, r"\w[\w.-]*", "a domain") for word in words(value))


def choice(key: str, value: Any, choices: Sequence[str]) -> str:
    if str(value) not in choices:
        raise UsageError(f"{key} must be one of {', '.join(choices)}, not {value!r}")
    return str(value)


def flag(key: str, value: Any, default: bool) -> bool:
    if value is None:
        return default
    said = matching(key, str(value).lower(), "true|yes|on|1|false|no|off|0", "true or false")
    return said in ("true", "yes", "on", "1")


def number(key: str, value: Any, least: int = 0, most: int = 2**31 - 1) -> int | None:
    if value is None:
        return None
    if not (re.fullmatch(r"[0-9]+", str(value)) and least <= int(value) <= most):
        raise UsageError(f"{key} must be a number from {least} to {most}, not {value!r}")
    return int(value)


def address(key: str, value: Any, version: int | None = None) -> Address:
    what = f"an IPv{version} address" if version else "an IP address"
    try:
        found = ipaddress.ip_address(matching(key, value, "[0-9a-fA-F.:]+", what))
    except ValueError:
        found = None
    if not found or version not in (None, found.version):
        raise UsageError(f"{key} must be {what}, not {value!r}")
    return found


def with_prefix(
    key: str, value: Any, netmask: Any, version: int | None = None
) -> ipaddress.IPv4Interface | ipaddress.IPv6Interface:
    """An address with its own prefix, or else with `netmask`."""
    bare, _, prefix = str(value).partition("/")
    host = address(key, bare, version)
    mask = prefix or netmask
    if mask is None:
        raise UsageError(f"{key} {value} needs a netmask, or a prefix as in {value}/24")
    try:
        found = ipaddress.ip_interface(f"{host}/{mask}")
    except ValueError:
        raise UsageError(f"{mask!r} is not a netmask for {key} {host}") from None
    if "." in str(mask) and str(found.netmask) != mask:  # Python takes 0.0.0.255 for a /24
        raise UsageError(f"{mask!r} is not a netmask for {key} {host}")
    return found
