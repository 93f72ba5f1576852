"""Salt's arguments for a network, as keywords of the library's `create_network`."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping
from typing import Any

from localsalt.core.data import as_list, as_mapping
from localsalt.core.errors import UsageError
from localsalt.modules.docker import _values as values
from localsalt.modules.docker._settings import Reading, by_full_name, converted

REFUSED = {"ipam": "use 'ipam_driver', 'ipam_opts' and 'ipam_pools'"}
REPORTED_AS = {
    "attachable": "Attachable",
    "driver": "Driver",
    "enable_ipv6": "EnableIPv6",
    "ingress": "Ingress",
    "internal": "Internal",
    "labels": "Labels",
    "options": "Options",
    "scope": "Scope",
    "ipam": "IPAM",
}
_PLAIN: dict[str, values.Convert] = {
    "attachable": values.flag,
    "check_duplicate": values.flag,
    "driver": values.text,
    "enable_ipv6": values.flag,
    "ingress": values.flag,
    "internal": values.flag,
    "labels": values.labels,
    "options": values.pairs,
    "scope": values.text,
}
_POOL = {
    "subnet": "Subnet",
    "iprange": "IPRange",
    "gateway": "Gateway",
    "aux_addresses": "AuxiliaryAddresses",
}
_POOL_ALIASES = {"ip_range": "iprange", "aux_address": "aux_addresses"}
_ALIASES = {"driver_opt": "options", "driver_opts": "options", "ipv6": "enable_ipv6"}


def keywords_of(options: Mapping[str, Any], reading: Reading) -> dict[str, Any]:
    known = [*_PLAIN, *_POOL, "ipam_driver", "ipam_opts", "ipam_pools"]
    given = by_full_name(options, _ALIASES | _POOL_ALIASES, known, reading)
    keywords = {key: converted(key, _PLAIN[key], given[key]) for key in given if key in _PLAIN}

    pools = as_list(given.get("ipam_pools"))
    if lone := {key: value for key, value in given.items() if key in _POOL}:
        if pools:
            raise UsageError(f"give either 'ipam_pools' or {next(iter(lone))!r}")
        pools = [lone]
    if pools or "ipam_driver" in given or "ipam_opts" in given:
        keywords["ipam"] = {
            "Driver": converted("ipam_driver", values.text, given.get("ipam_driver", "default")),
            "Options": converted("ipam_opts", values.pairs, given.get("ipam_opts")),
            "Config": [_pool(as_mapping(pool), reading) for pool in pools],
        }
    return {"check_duplicate": True} | keywords


def _pool(options: Mapping[str, Any], reading: Reading) -> dict[str, Any]:
    given = by_full_name(options, _POOL_ALIASES, _POOL, reading)
    if "subnet" not in given:
        raise UsageError("a range, gateway or further address needs a 'subnet'")
    pool = {}
    for key, value in given.items():
        setting = converted(key, values.pairs if key == "aux_addresses" else values.text, value)
        if reading.validate_ip_addrs:
            check = ipaddress.ip_network if key in ("subnet", "iprange") else ipaddress.ip_address
            for address in setting.values() if key == "aux_addresses" else [setting]:
                converted(key, check, address)
        pool[_POOL[key]] = setting
    return pool


def as_keywords(network: dict[str, Any]) -> dict[str, Any]:
    """What the engine says of a network, as the keywords that would make it again."""
    return {keyword: network.get(key) for keyword, key in REPORTED_AS.items()}
