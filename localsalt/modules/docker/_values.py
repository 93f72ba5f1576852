"""Turns the values that SLS files hold into those of the engine's API.

Each function raises a `ValueError` that says what it expected, and never quotes a value that may
be a secret.
"""

from __future__ import annotations

import ipaddress
import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any

from localsalt.core.data import as_list

Convert = Callable[[Any], Any]
_NANOSECONDS = {"ms": 10**6, "s": 10**9, "m": 60 * 10**9, "h": 3600 * 10**9}
_HEALTH_TIMES = ("Interval", "Timeout", "StartPeriod", "StartInterval")
_RESTART_POLICIES = ("no", "always", "unless-stopped", "on-failure")


def text(value: Any) -> str:
    if isinstance(value, list | Mapping):
        raise ValueError("expected text, not a list or mapping")
    return str(value)


def flag(value: Any) -> bool:
    if str(value).lower() not in ("true", "false", "1", "0"):
        raise ValueError("expected True or False")
    return str(value).lower() in ("true", "1")


def number(value: Any) -> int:
    if not re.fullmatch(r"-?\d+", str(value)):
        raise ValueError(f"expected a whole number, not {value!r}")
    return int(value)


def size(value: Any) -> int:
    """Bytes, from a number or from text such as `512m`."""
    import docker.errors
    import docker.utils

    try:
        return -1 if str(value) == "-1" else int(docker.utils.parse_bytes(text(value).lower()))
    except docker.errors.DockerException:
        raise ValueError(f"expected a size such as 512m, not {value!r}") from None


def absolute(value: Any) -> str:
    if not text(value).startswith("/"):
        raise ValueError(f"{value!r} is not an absolute path")
    return str(value)


def _items(value: Any) -> list[Any]:
    """A list, also from text with commas."""
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return as_list(value)


def words(value: Any) -> list[str]:
    return [text(item) for item in _items(value)]


def command(value: Any) -> list[str]:
    return [text(word) for word in value] if isinstance(value, list) else shlex.split(text(value))


def entrypoint(value: Any) -> list[str]:
    return command(value) or [""]  # the API's way to clear that of the image


def pairs(value: Any, between: str = "=", bare: bool = False) -> dict[str, str]:
    """A mapping, also from a list of mappings or of `key=value`. With `bare`, `key` will do."""
    found: dict[str, Any] = {}
    for position, item in enumerate(_items(value), 1):
        if isinstance(item, Mapping):
            found |= {str(key): "" if each is None else text(each) for key, each in item.items()}
            continue
        key, separator, rest = text(item).partition(between)
        if not key or not (separator or bare):
            raise ValueError(f"item {position} is not of the form name{between}value")
        found[key] = rest
    return found


def labels(value: Any) -> dict[str, str]:
    return pairs(value, bare=True)


def environment(value: Any) -> list[str]:
    return [f"{key}={each}" for key, each in pairs(value).items()]


def joined_by_colons(value: Any) -> list[str]:
    return [f"{key}:{each}" for key, each in pairs(value, ":").items()]


def links(value: Any) -> list[str]:
    return [f"{name}:{alias or name}" for name, alias in pairs(value, ":", bare=True).items()]


def tmpfs(value: Any) -> dict[str, str]:
    given = pairs(as_list(value), ":", bare=True)  # its options have commas
    return {absolute(path): options for path, options in given.items()}


def check_address(value: str) -> None:
    if value != "host-gateway":
        ipaddress.ip_address(value.strip("[]"))


def binds(value: Any) -> list[str]:
    import docker.utils

    if isinstance(value, Mapping):
        return list(docker.utils.convert_volume_binds(dict(value)))
    # A comma parts two binds, unless it is among the options of one, as in `/a:/b:ro,z`.
    found = re.split(r",\s*(?=[^,]*:)", value) if isinstance(value, str) else words(value)
    return [bind for bind in found if bind]


def volumes(value: Any) -> dict[str, Any]:
    paths = [absolute(path) for path in words(value)]
    if any(":" in path for path in paths):
        raise ValueError("these are paths in the container; SOURCE:PATH belongs in 'binds'")
    return {path: {} for path in paths}


def exposed_ports(value: Any) -> dict[str, Any]:
    found = port_bindings(words(value))
    if any(binding["HostPort"] for bindings in found.values() for binding in bindings):
        raise ValueError("these are ports of the container; HOST:PORT belongs in 'port_bindings'")
    return {port: {} for port in found}


def port_bindings(value: Any) -> dict[str, Any]:
    import docker.utils
    from docker.utils.ports import build_port_bindings

    for port in as_list(value):
        if isinstance(port, int) and port > 65535:  # YAML counts in base 60
            raise ValueError(f"{port} is no port; put '{port // 60}:{port % 60:02}' in quotes")
    given = dict(value) if isinstance(value, Mapping) else build_port_bindings(words(value))
    return dict(docker.utils.convert_port_bindings(given))


def devices(value: Any) -> list[Any]:
    import docker.utils

    return list(docker.utils.parse_devices(words(value)))


def by_device(key: str, convert: Convert) -> Convert:
    """For lists of `/dev/sda:AMOUNT`."""
    return lambda value: [
        {"Path": absolute(path), key: convert(amount)} for path, amount in pairs(value, ":").items()
    ]


def ulimits(value: Any) -> list[dict[str, Any]]:
    found = []
    for name, limits in pairs(value).items():
        soft, _, hard = limits.partition(":")
        found.append({"Name": name, "Soft": number(soft), "Hard": number(hard or soft)})
    return found


def restart_policy(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        value = f"{value.get('Name')}:{value.get('MaximumRetryCount', 0)}"
    name, _, retries = ("no" if value is False else text(value)).partition(":")  # YAML's `no`
    if name not in _RESTART_POLICIES:
        raise ValueError(f"expected one of {', '.join(_RESTART_POLICIES)}, not {name!r}")
    return {} if name == "no" else {"Name": name, "MaximumRetryCount": number(retries or 0)}


def log_config(value: Any) -> dict[str, Any]:
    given = _spelt_as(value, ("Type", "Config"))
    return {"Type": text(given.get("Type") or ""), "Config": pairs(given.get("Config"))}


def healthcheck(value: Any) -> dict[str, Any]:
    given = _spelt_as(value, ("Test", "Retries", *_HEALTH_TIMES))
    found: dict[str, Any] = {key: _duration(given[key]) for key in _HEALTH_TIMES if key in given}
    if "Retries" in given:
        found["Retries"] = number(given["Retries"])
    if test := given.get("Test"):
        found["Test"] = command(test) if isinstance(test, list) else ["CMD-SHELL", text(test)]
    return found


def _duration(value: Any) -> int:
    if match := re.fullmatch(r"(\d+)(ms|s|m|h)", str(value)):
        return int(match[1]) * _NANOSECONDS[match[2]]
    if not str(value).isdigit() or 0 < int(value) < _NANOSECONDS["ms"]:
        raise ValueError(f"expected a time such as 30s, or nanoseconds, not {value!r}")
    return int(value)


def _spelt_as(value: Any, keys: tuple[str, ...]) -> dict[str, Any]:
    """A mapping under the API's `keys`: `start_period` becomes `StartPeriod`."""
    spellings = {key.lower(): key for key in keys}
    found: dict[str, Any] = {}
    for item in as_list(value):
        if not isinstance(item, Mapping):
            raise ValueError(f"expected a mapping with {', '.join(keys)}")
        for key, each in item.items():
            plain = str(key).lower().replace("_", "")
            if plain not in spellings:
                raise ValueError(f"{key!r} is none of {', '.join(keys)}")
            found[spellings[plain]] = each
    return found


def endpoint(value: Any) -> dict[str, Any]:
    """How a container joins one network, as keywords of the library's calls."""
    converters: dict[str, Convert] = {
        "aliases": words,
        "links": lambda given: pairs(given, ":", bare=True),
        "ipv4_address": lambda given: str(ipaddress.IPv4Address(text(given))),
        "ipv6_address": lambda given: str(ipaddress.IPv6Address(text(given))),
        "link_local_ips": words,
    }
    found: dict[str, Any] = {}
    for item in as_list(value):
        if not isinstance(item, Mapping) or not item.keys() <= converters.keys():
            raise ValueError(f"a network's options are {', '.join(converters)}")
        found |= {key: converters[key](each) for key, each in item.items() if each}
    return found


def networks(value: Any) -> dict[str, dict[str, Any]]:
    found: dict[str, Any] = {}
    for item in _items(value):
        named = item if isinstance(item, Mapping) else {item: None}
        found |= {text(name): endpoint(options) for name, options in named.items()}
    return found
