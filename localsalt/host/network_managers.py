"""Finds the programs that configure the host's links, and has them act on their files again.

After files have changed, call `reload`, and then `reapply` for the links that should follow them.
"""

from __future__ import annotations

import contextlib
import enum
import glob
import os
import re
import signal
from collections.abc import Iterator, Sequence

from localsalt.core.errors import CommandError
from localsalt.host import commands, files

PATIENCE = 120  # seconds for one command, which may wait for a DHCP lease


class Manager(enum.Enum):
    IFUPDOWN = "ifupdown"
    NETPLAN = "netplan"  # it only writes the files of one of the next two
    NETWORKD = "systemd-networkd"
    NETWORK_MANAGER = "NetworkManager"


def running(live: bool = True) -> list[Manager]:
    """The managers that run this host. In an image, they are those that its boot will start."""
    found = []
    is_switched_off = _has_unit("networking") and not _is_enabled("networking")
    if commands.which("ifquery") and not is_switched_off:
        found.append(Manager.IFUPDOWN)
    if commands.which("netplan") and netplan_files():
        found.append(Manager.NETPLAN)
    for daemon in (Manager.NETWORKD, Manager.NETWORK_MANAGER):
        if _is_active(daemon.value) if live else _is_enabled(daemon.value):
            found.append(daemon)
    return found


def _has_unit(name: str) -> bool:
    return os.path.exists(f"/lib/systemd/system/{name}.service") and _has_systemctl()


def _has_systemctl() -> bool:
    return commands.which("systemctl") is not None


def _is_enabled(name: str) -> bool:
    return bool(glob.glob(f"/etc/systemd/system/*.wants/{name}.service"))


def _is_active(name: str) -> bool:
    return _has_systemctl() and _succeeds("systemctl", "is-active", "--quiet", name)


def netplan_files() -> list[str]:
    """Every file that netplan reads."""
    return [
        path
        for top in ("lib", "etc", "run")
        for path in sorted(glob.glob(f"/{top}/netplan/*.yaml"))
    ]


def ifupdown_knows(link: str) -> bool:
    """Whether ifupdown's files have a stanza for a link."""
    return _succeeds("ifquery", "--", link)


def networkd_file(link: str) -> str | None:
    """The .network file by which systemd-networkd configures a link."""
    index = files.read_text(f"/sys/class/net/{link}/ifindex")
    status = files.read_text(f"/run/systemd/netif/links/{index.strip()}") if index else None
    found = re.search(r"^NETWORK_FILE=(.+)", status or "", re.MULTILINE)
    return found[1] if found else None


def reload(managers: Sequence[Manager]) -> None:
    """Have the managers read their files again.

    systemd-networkd acts at once on the links whose files have changed. The others wait.
    """
    if Manager.NETPLAN in managers:
        with _keeping_unchanged("/run/systemd/network"):
            _check("netplan", "generate")
    if Manager.NETWORKD in managers:
        _check("networkctl", "reload")
        # It answers a reload before it acts on it, and this question only afterwards.
        _succeeds("networkctl", "status", "--lines=0", "lo")
    if Manager.NETWORK_MANAGER in managers:
        _check("nmcli", "connection", "reload")


@contextlib.contextmanager
def _keeping_unchanged(folder: str) -> Iterator[None]:
    """Give each file that the block writes again as it was its old inode and time back.

    Otherwise systemd-networkd takes them all for changed, and sets every link up afresh.
    """
    paths = glob.glob(f"{folder}/*netplan*.net*[kv]")  # .network and .netdev
    kept = {path: f"{folder}/.{os.path.basename(path)}.kept" for path in paths}
    for path, twin in kept.items():
        with contextlib.suppress(FileNotFoundError):
            os.unlink(twin)
        os.link(path, twin)
    try:
        yield
    finally:
        for path, twin in kept.items():
            if files.read_text(path) == files.read_text(twin):
                os.replace(twin, path)
            with contextlib.suppress(FileNotFoundError):
                os.unlink(twin)


def reapply(managers: Sequence[Manager], links: Sequence[str]) -> None:
    """Set each link up afresh, in this order, by whichever manager has a file for it.

    A link that none has is left alone. All are tried before a `CommandError` names the failures.
    systemd-networkd may still be at work when this returns.
    """
    failures = []
    for link in links:
        try:
            _reapply(managers, link)
        except CommandError as error:
            failures.append(str(error))
    if failures:
        raise CommandError("; ".join(failures))


def _reapply(managers: Sequence[Manager], link: str) -> None:
    if Manager.IFUPDOWN in managers and ifupdown_knows(link):
        # Its VLANs and aliases, such as eth0.10 and eth0:1, go down with it.
        are_up = commands.run(["ifquery", "--state"], timeout=PATIENCE).stdout
        riders = re.findall(rf"^({re.escape(link)}[.:]\w+)=", are_up, re.MULTILINE)
        for name in (*riders, link):
            _ifdown(name)
        for name in (link, *filter(ifupdown_knows, riders)):
            _ifup(name)
    elif Manager.NETWORKD in managers and networkd_file(link):
        _check("networkctl", "reconfigure", "--", link)
    elif Manager.NETWORK_MANAGER in managers and (profile := _best_profile(link)):
        _check("nmcli", "connection", "up", "uuid", profile)


def take_down(managers: Sequence[Manager], link: str) -> None:
    """Take a link down in such a way that its manager does not bring it up again."""
    if Manager.IFUPDOWN in managers:
        _ifdown(link)
    if Manager.NETWORK_MANAGER in managers:
        _succeeds("nmcli", "device", "disconnect", link)  # it fails for one that is not active
    # NetworkManager deletes a device that it has made, and may do so at this very moment.
    if not _succeeds("ip", "link", "set", "dev", link, "down") and _exists(link):
        _check("ip", "link", "set", "dev", link, "down")


def _ifdown(link: str) -> None:
    """The files may no longer say how the link came up, so `ifdown` alone would leave things."""
    for client in ("dhclient", "dhclient6"):
        _stop_dhclient(f"/run/{client}.{link}.pid")
    if commands.which("dhcpcd"):
        _succeeds("dhcpcd", "--exit", link)
    _succeeds("ifdown", "--force", "--ignore-errors", "--", link)
    if _exists(link):
        _check("ip", "address", "flush", "dev", link, "scope", "global")
        _check("ip", "-4", "route", "flush", "dev", link)


def _stop_dhclient(pid_file: str) -> None:
    pid = (files.read_text(pid_file) or "").strip()
    with contextlib.suppress(OSError):
        if pid.isdecimal() and files.read_text(f"/proc/{pid}/comm") == "dhclient\n":
            os.kill(int(pid), signal.SIGTERM)


def _ifup(link: str) -> None:
    # In our own cgroup, the DHCP client would die with the agent, and the lease would run out.
    scope = ["systemd-run", "--quiet", "--scope"] if os.path.isdir("/run/systemd/system") else []
    _check(*scope, "ifup", "--force", "--", link)


def _best_profile(link: str) -> str | None:
    """The UUID of the profile that NetworkManager would choose for a link at boot."""
    field = "CONNECTIONS.AVAILABLE-CONNECTIONS"
    available = commands.run(["nmcli", "-g", field, "device", "show", link], timeout=PATIENCE)
    fields = "UUID,AUTOCONNECT,AUTOCONNECT-PRIORITY,TIMESTAMP"
    ranked = []
    for line in _check("nmcli", "-g", fields, "connection", "show").splitlines():
        uuid, automatic, priority, last_used = line.split(":")
        if automatic == "yes" and uuid in available.stdout:
            ranked.append((int(priority), int(last_used), uuid))
    return max(ranked)[-1] if ranked else None


def _exists(link: str) -> bool:
    return os.path.exists(f"/sys/class/net/{link}")


def _check(*argv: str) -> str:
    return commands.check(argv, timeout=PATIENCE)


def _succeeds(*argv: str) -> bool:
    return commands.run(argv, timeout=PATIENCE).retcode == 0
