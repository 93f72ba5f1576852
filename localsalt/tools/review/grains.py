"""The grains of a review. A profile has its own and what follows from them, and none from here."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any

from localsalt.core import data
from localsalt.core.config import Config
from localsalt.core.data import DictLike
from localsalt.host.grains import distribution, runtime
from localsalt.host.grains.groups import DETECTOR_OF
from localsalt.host.grains.probe import Probe

# For each `os`: the NAME and ID of its os-release, and the code names of its releases.
_SYSTEMS: dict[str, tuple[str, str, dict[str, str]]] = {
    "Debian": ("Debian GNU/Linux", "debian", {"11": "bullseye", "12": "bookworm", "13": "trixie"}),
    "Ubuntu": ("Ubuntu", "ubuntu", {"20.04": "focal", "22.04": "jammy", "24.04": "noble"}),
    "RedHat": ("Red Hat Enterprise Linux", "rhel", {}),
    "Rocky": ("Rocky Linux", "rocky", {}),
    "AlmaLinux": ("AlmaLinux", "almalinux", {}),
    "CentOS": ("CentOS Linux", "centos", {}),
    "CentOS Stream": ("CentOS Stream", "centos", {}),
    "Fedora": ("Fedora Linux", "fedora", {}),
    "Amazon": ("Amazon Linux", "amzn", {}),
    "OEL": ("Oracle Linux Server", "ol", {}),
    "SUSE": ("SLES", "sles", {}),
}
_DEBIAN_NAMES = {"x86_64": "amd64", "aarch64": "arm64"}
_OF_ANY_HOST = {"kernel": "Linux", "ps": "ps -efHww", "uid": 0, "gid": 0}
_OF_ANY_HOST |= {"username": "root", "groupname": "root"}
_NO_ADDRESSES = "ipv4 ipv6 fqdn_ip4 fqdn_ip6 fqdns disks ssds gpus cpu_flags kernelparams"
_NO_INTERFACES = "ip_interfaces ip4_interfaces ip6_interfaces hwaddr_interfaces"
_NO_TEXT = """os os_family osfullname oscodename osfinger osarch cpuarch kernelrelease kernelversion
    machine_id cpu_model init virtual path shell cwd pythonexecutable saltpath"""
# For the grains that every host has, so that the rest of a template can still be checked.
_NEUTRAL: dict[str, Any] = {
    **{name: [] for name in _NO_ADDRESSES.split()},
    **{name: {} for name in _NO_INTERFACES.split()},
    **dict.fromkeys(_NO_TEXT.split(), ""),
    **dict.fromkeys(("mem_total", "swap_total", "num_gpus", "osmajorrelease", "pid"), 0),
    **dict.fromkeys(("ip_gw", "ip4_gw", "ip6_gw", "efi", "transactional"), False),
    "num_cpus": 1,
    "osrelease": "0",
    "osrelease_info": (0,),
    "pythonversion": [3, 0, 0, "final", 0],
}
_OPPOSITES: dict[Any, Any] = {str: "1", int: 1 << 20, bool: True}


class ProfileGrains(DictLike):
    """`lacks` is told of each grain that is asked for and that the profile does not have."""

    def __init__(
        self, known: Mapping[str, Any], lacks: Callable[[str], None], opposite: bool
    ) -> None:
        self._known = dict(known)
        self._lacks = lacks
        self._opposite = opposite

    def __getitem__(self, key: str) -> Any:
        if key in self._known:
            return self._known[key]
        self._lacks(key)
        value = data.clone(_NEUTRAL[key])
        return _OPPOSITES.get(type(value), value) if self._opposite else value

    def __setitem__(self, key: str, value: Any) -> None:
        self._known[key] = value

    def __delitem__(self, key: str) -> None:
        del self._known[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._known)

    def __len__(self) -> int:
        return len(self._known)


class MachineGrains(DictLike):
    """This machine's grains. `lacks` is told of each that is asked for in vain."""

    def __init__(self, real: MutableMapping[str, Any], lacks: Callable[[str], None]) -> None:
        self._real = real
        self._lacks = lacks

    def __getitem__(self, key: str) -> Any:
        if key not in self._real:
            self._lacks(key)
        return self._real[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._real[key] = value

    def __delitem__(self, key: str) -> None:
        del self._real[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._real)

    def __len__(self) -> int:
        return len(self._real)

    def __bool__(self) -> bool:
        return True  # without detecting everything to count it


def is_detected(grain: str) -> bool:
    """Whether a host may have it without anybody having set it."""
    return grain in DETECTOR_OF


def completed(config: Config, given: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, over what follows from it and from the id."""
    probe = _Described(config, given)
    versions = runtime.versions(probe)
    fqdn = str(given.get("fqdn", config.id))
    host, _, domain = fqdn.partition(".")
    grains: dict[str, Any] = _OF_ANY_HOST | runtime.identity(probe)
    grains |= {key: versions[key] for key in ("saltversion", "saltversioninfo", "localsaltversion")}
    grains |= {"fqdn": fqdn, "host": host, "domain": domain, "nodename": host, "localhost": host}
    if given.get("os"):
        grains |= {key: value for key, value in distribution.release(probe).items() if value != ""}
    if str(given.get("os")) in _SYSTEMS:
        grains["init"] = "systemd"
    grains |= _architecture(given, given.get("os_family", grains.get("os_family")))
    grains |= data.clone(dict(given))
    if isinstance(grains.get("osrelease"), int | float):  # YAML's doing: a host has it as text
        grains["osrelease"] = _release(given)
    if isinstance(grains.get("osrelease_info"), list):
        grains["osrelease_info"] = tuple(grains["osrelease_info"])
    return grains


class _Described(Probe):
    """A machine whose only file is the os-release that the given grains imply."""

    def __init__(self, config: Config, given: Mapping[str, Any]) -> None:
        super().__init__(config, given.get)
        self._given = given

    def read(self, path: str) -> str:
        os, release = str(self._given.get("os")), _release(self._given)
        name, short, codenames = _SYSTEMS.get(os, (os, os.lower(), {}))
        codename = self._given.get("oscodename") or codenames.get(release, "")
        release = release or next((key for key in codenames if codenames[key] == codename), "")
        fields = {"NAME": name, "ID": short, "VERSION_ID": release, "VERSION_CODENAME": codename}
        lines = (f'{key}="{value}"' for key, value in fields.items() if value)
        return "\n".join(lines) if path == "/etc/os-release" else ""


def _release(given: Mapping[str, Any]) -> str:
    release = given.get("osrelease") or given.get("osmajorrelease") or ""
    is_month = isinstance(release, float) and given.get("os") == "Ubuntu"
    return f"{release:.2f}" if is_month else str(release)


def _architecture(given: Mapping[str, Any], family: Any) -> dict[str, Any]:
    names = _DEBIAN_NAMES if family == "Debian" else {}
    if cpu := given.get("cpuarch"):
        return {"osarch": names.get(str(cpu), cpu)}
    if packages := given.get("osarch"):
        return {"cpuarch": next((cpu for cpu in names if names[cpu] == packages), packages)}
    return {}


def may_choose_data(grain: str) -> bool:
    """Whether a map file may look its settings up by it, so that no neutral value will do."""
    return grain not in _NEUTRAL or grain.startswith("os") or isinstance(_NEUTRAL[grain], str)
