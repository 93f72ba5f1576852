"""Salt's arguments for a container, as settings under the names that the engine's API has."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from localsalt.core.errors import UsageError, suggestion
from localsalt.core.tuples import NamedTuple
from localsalt.modules.docker import _values as values

Settings = dict[str, Any]
NETWORKS = "Networks"  # in neither section of the API

CONFIG: dict[str, tuple[str, values.Convert]] = {
    "command": ("Cmd", values.command),
    "domainname": ("Domainname", values.text),
    "entrypoint": ("Entrypoint", values.entrypoint),
    "environment": ("Env", values.environment),
    "healthcheck": ("Healthcheck", values.healthcheck),
    "hostname": ("Hostname", values.text),
    "labels": ("Labels", values.labels),
    "mac_address": ("MacAddress", values.text),
    "network_disabled": ("NetworkDisabled", values.flag),
    "ports": ("ExposedPorts", values.exposed_ports),
    "stdin_open": ("OpenStdin", values.flag),
    "stop_signal": ("StopSignal", values.text),
    "stop_timeout": ("StopTimeout", values.number),
    "tty": ("Tty", values.flag),
    "user": ("User", values.text),
    "volumes": ("Volumes", values.volumes),
    "working_dir": ("WorkingDir", values.absolute),
}
HOST_CONFIG: dict[str, tuple[str, values.Convert]] = {
    "auto_remove": ("AutoRemove", values.flag),
    "binds": ("Binds", values.binds),
    "blkio_weight": ("BlkioWeight", values.number),
    "blkio_weight_device": ("BlkioWeightDevice", values.by_device("Weight", values.number)),
    "cap_add": ("CapAdd", values.words),
    "cap_drop": ("CapDrop", values.words),
    "cgroup_parent": ("CgroupParent", values.text),
    "cgroupns": ("CgroupnsMode", values.text),
    "cpu_period": ("CpuPeriod", values.number),
    "cpu_quota": ("CpuQuota", values.number),
    "cpu_shares": ("CpuShares", values.number),
    "cpuset_cpus": ("CpusetCpus", values.text),
    "cpuset_mems": ("CpusetMems", values.text),
    "device_cgroup_rules": ("DeviceCgroupRules", values.words),
    "device_read_bps": ("BlkioDeviceReadBps", values.by_device("Rate", values.size)),
    "device_read_iops": ("BlkioDeviceReadIOps", values.by_device("Rate", values.number)),
    "device_write_bps": ("BlkioDeviceWriteBps", values.by_device("Rate", values.size)),
    "device_write_iops": ("BlkioDeviceWriteIOps", values.by_device("Rate", values.number)),
    "devices": ("Devices", values.devices),
    "dns": ("Dns", values.words),
    "dns_opt": ("DnsOptions", values.words),
    "dns_search": ("DnsSearch", values.words),
    "extra_hosts": ("ExtraHosts", values.joined_by_colons),
    "group_add": ("GroupAdd", values.words),
    "init": ("Init", values.flag),
    "ipc_mode": ("IpcMode", values.text),
    "links": ("Links", values.links),
    "log_config": ("LogConfig", values.log_config),
    "mem_limit": ("Memory", values.size),
    "mem_reservation": ("MemoryReservation", values.size),
    "mem_swappiness": ("MemorySwappiness", values.number),
    "memswap_limit": ("MemorySwap", values.size),
    "nano_cpus": ("NanoCpus", values.number),
    "network_mode": ("NetworkMode", values.text),
    "oom_kill_disable": ("OomKillDisable", values.flag),
    "oom_score_adj": ("OomScoreAdj", values.number),
    "pid_mode": ("PidMode", values.text),
    "pids_limit": ("PidsLimit", values.number),
    "port_bindings": ("PortBindings", values.port_bindings),
    "privileged": ("Privileged", values.flag),
    "publish_all_ports": ("PublishAllPorts", values.flag),
    "read_only": ("ReadonlyRootfs", values.flag),
    "restart_policy": ("RestartPolicy", values.restart_policy),
    "runtime": ("Runtime", values.text),
    "security_opt": ("SecurityOpt", values.words),
    "shm_size": ("ShmSize", values.size),
    "storage_opt": ("StorageOpt", values.pairs),
    "sysctls": ("Sysctls", values.pairs),
    "tmpfs": ("Tmpfs", values.tmpfs),
    "ulimits": ("Ulimits", values.ulimits),
    "userns_mode": ("UsernsMode", values.text),
    "uts_mode": ("UTSMode", values.text),
    "volume_driver": ("VolumeDriver", values.text),
    "volumes_from": ("VolumesFrom", values.words),
}
SECTIONS = {key: "Config" for key, _ in CONFIG.values()} | {
    key: "HostConfig" for key, _ in HOST_CONFIG.values()
}
_ALL = CONFIG | HOST_CONFIG | {"networks": (NETWORKS, values.networks)}
_ALIASES = {
    "cmd": "command",
    "cpuset": "cpuset_cpus",
    "dns_option": "dns_opt",
    "env": "environment",
    "expose": "ports",
    "interactive": "stdin_open",
    "ipc": "ipc_mode",
    "label": "labels",
    "memory": "mem_limit",
    "memory_swap": "memswap_limit",
    "publish": "port_bindings",
    "publish_all": "publish_all_ports",
    "restart": "restart_policy",
    "rm": "auto_remove",
    "security_opts": "security_opt",
    "sysctl": "sysctls",
    "ulimit": "ulimits",
    "user_ns_mode": "userns_mode",
    "volume": "volumes",
    "workdir": "working_dir",
}
REFUSED = {
    "cpu_group": "the engine has no such setting",
    "host_config": "give its settings as arguments",
    "isolation": "it is for Windows",
    "lxc_conf": "the engine no longer has it",
    "mounts": "use 'binds' or 'tmpfs'",
    "networking_config": "use 'networks'",
}
_ZERO_COUNTS = ("StopTimeout", "MemorySwappiness")


class Reading(NamedTuple):
    """How the other arguments are read.

    Arguments:
        skip_translate: Refused if true: write the arguments in Salt's forms.
        ignore_collisions: If a setting is given under both its names, use the full name's value and
            do not fail.
        validate_ip_addrs: Check that what should be an IP address is one.
    """

    skip_translate: Any = None
    ignore_collisions: bool = False
    validate_ip_addrs: bool = True


def by_full_name(
    given: Mapping[str, Any], aliases: Mapping[str, str], known: Iterable[str], reading: Reading
) -> dict[str, Any]:
    """The arguments that have a value, with no alias among them. Raises for any not `known`."""
    if reading.skip_translate and reading.skip_translate != "None":  # as templates write None
        raise UsageError("'skip_translate' is not supported: write the arguments in Salt's forms")
    names = [*known, *aliases]
    found: dict[str, Any] = {}
    for key, value in given.items():
        if key not in names:
            raise UsageError(f"the argument {key!r} is not supported{suggestion(key, names)}")
        full = aliases.get(key, key)
        if full != key and given.get(full) is not None:
            if value is not None and not reading.ignore_collisions:
                raise UsageError(f"{key!r} is another name for {full!r}; give only one")
        elif value is not None:
            found[full] = value
    return found


def converted(argument: str, convert: Callable[[Any], Any], value: Any) -> Any:
    try:
        return convert(value)
    except (ValueError, TypeError, KeyError) as error:
        raise UsageError(f"{argument!r} is not valid: {error}") from None


def settings_of(options: Mapping[str, Any], reading: Reading) -> Settings:
    """What `options` ask for. One that is empty or false asks for nothing."""
    known = [*_ALL, "log_driver", "log_opt", "detach"]
    given = by_full_name(options, _ALIASES, known, reading)
    given.pop("detach", None)  # it only tells a terminal whether to wait
    if "log_driver" in given or "log_opt" in given:
        if "log_config" in given:
            raise UsageError("give either 'log_config', or 'log_driver' and 'log_opt'")
        driver, log_options = given.pop("log_driver", ""), given.pop("log_opt", None)
        given["log_config"] = {"Type": driver, "Config": log_options}

    settings = {}
    for argument, value in given.items():
        key, convert = _ALL[argument]
        setting = converted(argument, convert, value)
        if setting or key in _ZERO_COUNTS:
            settings[key] = setting
    if published := settings.get("PortBindings"):
        settings["ExposedPorts"] = settings.get("ExposedPorts", {}) | {key: {} for key in published}
    if reading.validate_ip_addrs:
        for address in settings.get("Dns", ()):
            converted("dns", values.check_address, address)
        for entry in settings.get("ExtraHosts", ()):
            converted("extra_hosts", values.check_address, entry.partition(":")[2])
    return settings
