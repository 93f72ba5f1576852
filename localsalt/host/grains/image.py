"""Grains of an image. What only the machine that boots it can know is left neutral."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Callable
from typing import Any

from localsalt.host.grains import distribution, system
from localsalt.host.grains.probe import Probe

_MACHINES = {3: "i686", 21: "ppc64le", 22: "s390x", 40: "armv7l", 62: "x86_64", 183: "aarch64"}
_MACHINES |= {243: "riscv64", 258: "loongarch64"}
_ON_DEBIAN = {"i686": "i386", "ppc64le": "ppc64el", "armv7l": "armhf", "x86_64": "amd64"}
_ON_DEBIAN |= {"aarch64": "arm64", "loongarch64": "loong64"}


def machine_of(program: str) -> str | None:
    """The processor that an ELF file is for, as `uname -m` says it."""
    try:
        with open(program, "rb") as stream:
            header = stream.read(20)
    except OSError:
        return None
    if not header.startswith(b"\x7fELF"):
        return None
    is_big_endian = header[5:6] == b"\2"
    machine = _MACHINES.get(int.from_bytes(header[18:], "big" if is_big_endian else "little"))
    return "ppc64" if machine == "ppc64le" and is_big_endian else machine


def _kernel(probe: Probe) -> dict[str, Any]:
    releases = probe.names_in("/lib/modules")
    newest = max(releases, key=_in_natural_order, default="")
    name = probe.config.id.partition(".")[0]
    return system.kernel(probe) | {
        "nodename": name,
        "localhost": name,
        "kernelrelease": newest,
        "kernelversion": "",
        "cpuarch": machine_of(f"{probe.root}/bin/sh") or os.uname().machine,
    }


def _architecture(probe: Probe) -> dict[str, Any]:
    """The package manager of an image for another processor may not run here."""
    machine = probe.grain("cpuarch")
    if machine == os.uname().machine:
        return distribution.architecture(probe)
    if probe.grain("os_family") == "Debian":
        packages = probe.read("/var/lib/dpkg/status")
        of_dpkg = re.search(r"(?m)^Package: dpkg\n(?:.+\n)*?Architecture: (\S+)", packages)
        return {"osarch": of_dpkg[1] if of_dpkg else _ON_DEBIAN.get(machine, machine)}
    return {"osarch": probe.output("rpm", "--eval", "%{_host_cpu}") or machine}


def _systemd(probe: Probe) -> dict[str, Any]:
    """If systemctl cannot run here, the name of systemd's own library has the version."""
    found = system.systemd(probe)
    if found and found["systemd"]["version"] == "UNDEFINED":
        for folder in ("/usr/lib*/systemd", "/usr/lib/*/systemd"):
            for path in glob.glob(f"{probe.root}{folder}/libsystemd-shared-*.so"):
                found["systemd"]["version"] = re.split(r"[-.]", os.path.basename(path))[2]
    return found


def _in_natural_order(release: str) -> list[int]:
    return [int(part) for part in "".join(c if c.isdecimal() else " " for c in release).split()]


def _init(probe: Probe) -> dict[str, Any]:
    has_systemd = probe.exists("/lib/systemd/systemd") or probe.exists("/usr/lib/systemd/systemd")
    return {"init": "systemd" if has_systemd else "unknown"}


def _names(probe: Probe) -> dict[str, Any]:
    host, _, domain = probe.config.id.partition(".")
    return {"fqdn": probe.config.id, "host": host, "domain": domain}


def _addresses(probe: Probe) -> dict[str, Any]:
    return {
        "ipv4": ["127.0.0.1"],
        "ipv6": ["::1"],
        "ip_interfaces": {"lo": ["127.0.0.1", "::1"]},
        "ip4_interfaces": {"lo": ["127.0.0.1"]},
        "ip6_interfaces": {"lo": ["::1"]},
        "hwaddr_interfaces": {"lo": "00:00:00:00:00:00"},
    }


def _dns(probe: Probe) -> dict[str, Any]:
    lists = ("nameservers", "ip4_nameservers", "ip6_nameservers", "sortlist", "search", "options")
    return {"dns": {name: [] for name in lists} | {"domain": ""}}


def _product(probe: Probe) -> dict[str, Any]:
    names = "biosversion biosvendor biosreleasedate boardname productname manufacturer serialnumber"
    return dict.fromkeys([*names.split(), "uuid"], "")


# In place of the detectors of these names.
DETECTORS: dict[str, Callable[[Probe], dict[str, Any]]] = {
    "distribution.architecture": _architecture,
    "system.kernel": _kernel,
    "system.systemd": _systemd,
    "system.kernel_parameters": lambda _: {"kernelparams": []},
    "system.machine_id": lambda _: {"machine_id": ""},
    "system.init": _init,
    "system.selinux": lambda _: {},
    "virtual.virtual": lambda _: {"virtual": "chroot"},
    "hardware.cpu": lambda _: {"num_cpus": 1, "cpu_model": "", "cpu_flags": []},
    "hardware.memory": lambda _: {"mem_total": 1024, "swap_total": 0},
    "hardware.storage": lambda _: {"disks": [], "ssds": []},
    "hardware.gpus": lambda _: {"gpus": [], "num_gpus": 0},
    "hardware.efi": lambda _: {"efi": False, "efi-secure-boot": False},
    "hardware.product": _product,
    "network.addresses": _addresses,
    "network.gateways": lambda _: {"ip_gw": False, "ip4_gw": False, "ip6_gw": False},
    "network.dns": _dns,
    "network.names": _names,
    "network.fqdn_addresses": lambda _: {"fqdn_ip4": [], "fqdn_ip6": []},
    "network.reverse_names": lambda _: {"fqdns": []},
}
