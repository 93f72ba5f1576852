"""The files of ifupdown. Devices are made with `ip`, so no helper package is needed."""

from __future__ import annotations

import glob
import os
import re
from fnmatch import fnmatch

from localsalt.host import files
from localsalt.modules.ip.model import HEADER, Bond, Bridge, Link, Links, Vlan

_MAIN = "/etc/network/interfaces"
_OURS = f"{_MAIN}.d/localsalt-"
_STARTS_STANZA = r"iface|mapping|auto|allow-.*|source.*|rename|no-auto-down|no-scripts"
_SET_ASIDE = "# Replaced by localsalt: "


def paths(name: str) -> list[str]:
    return [_OURS + name.replace(".", "_")]  # `source-directory` passes over a name with a dot


def render(link: Link, links: Links) -> dict[str, str]:
    lines = [HEADER]
    if link.enabled:
        lines += [] if link.may_be_absent else [f"auto {link.name}"]
        lines += [] if link.device else [f"allow-hotplug {link.name}"]
    stanzas = _stanzas(link)
    stanzas[0] += _preparing(link) + _resolving(link)
    # The state itself checks routes. One that fails at boot must not keep the link down.
    stanzas[-1] += [f"up ip route replace {it} dev {link.name} || true" for it in link.routes]
    stanzas[-1] += [f"{phase} {command}" for phase, command in link.hooks]
    for method, *options in stanzas:
        lines += [f"iface {link.name} {method}", *(f"    {option}" for option in options)]
    return {paths(link.name)[0]: "\n".join(lines) + "\n"}


def _stanzas(link: Link) -> list[list[str]]:
    """Each is a family and method, and then options. A stanza holds one address."""
    metric = [] if link.metric is None else [f"metric {link.metric}"]
    stanzas = []
    gateways = {gateway.version: gateway for gateway in link.gateways}
    for own in link.addresses:
        stanza = ["inet static" if own.version == 4 else "inet6 static", f"address {own}"]
        if gateway := gateways.pop(own.version, None):
            stanza += [f"gateway {gateway}", *metric]
        if own.version == 6:
            stanza.append("dad-attempts 0")  # with no cable, the wait would fail the whole link
            stanza += [] if link.ipv6 == "static" else ["accept_ra 2", "autoconf 1"]
        stanzas.append(stanza)
    if link.dhcp4:
        stanzas.append(["inet dhcp", *metric])
    if link.ipv6 == "dhcp":
        stanzas.append(["inet6 dhcp"])
    return stanzas or [["inet manual"]]


def _preparing(link: Link) -> list[str]:
    name, device = link.name, link.device
    make = f"test -e /sys/class/net/{name} || ip link add name {name}"
    steps = []
    if isinstance(device, Bridge):
        steps.append(f"{make} type bridge")
        steps.append(f"ip link set dev {name} {' '.join(device.words)}")
    elif isinstance(device, Bond):
        words = " ".join(f"{key} {value}" for key, value in device.options.items())
        steps.append(f"{make} type bond {words}")
    elif isinstance(device, Vlan) and "." not in name:  # ifupdown makes the others itself
        steps.append(f"test -e /sys/class/net/{device.parent} || ifup {device.parent}")
        steps.append(f"ip link set dev {device.parent} up")
        steps.append(f"{make} link {device.parent} type vlan id {device.id}")
    if link.mac:
        steps.append(f"ip link set dev {name} address {link.mac}")
    # At boot either side may come first, and a dead port must not keep the others down.
    steps += [_joining(port, name) for port in link.ports]
    steps += [_joining(name, link.master)] if link.master else []
    steps += [f"ip link set dev {name} mtu {link.mtu}"] if link.mtu else []
    options = [f"pre-up {step}" for step in steps]
    settings = f"/proc/sys/net/ipv6/conf/{name}"
    if link.ipv6 == "off":
        options.append(f"pre-up test ! -e {settings} || echo 1 >{settings}/disable_ipv6")
    elif link.ipv6 == "static":
        options.append(f"pre-up test ! -e {settings} || echo 0 >{settings}/accept_ra")
    return options


def _joining(port: str, master: str) -> str:
    set_ = f"ip link set dev {port}"
    has_joined = f"test -e /sys/class/net/{master}/lower_{port}"
    return f"{has_joined} || {{ {set_} down; {set_} master {master}; }}; {set_} up || true"


def _resolving(link: Link) -> list[str]:
    lists = {"dns-nameservers": link.dns, "dns-search": link.search}
    return [f"{key} {' '.join(map(str, items))}" for key, items in lists.items() if items]


def make_way(link: Link, edited: dict[str, str]) -> None:
    """Comment other stanzas for the link out, and see to it that our file is read."""
    texts: dict[str, str] = {}
    patterns = _read(_MAIN, texts, edited)
    for path, text in texts.items():
        if (new := _without(link.name, text)) != text:
            edited[path] = new
    if not any(fnmatch(paths(link.name)[0], it) for it in patterns):
        edited[_MAIN] = f"{edited.get(_MAIN, texts[_MAIN])}\nsource {_OURS}*\n"


def _read(path: str, texts: dict[str, str], edited: dict[str, str]) -> list[str]:
    """Put a file and all that it includes in `texts`. Returns the patterns that include files."""
    texts[path] = edited.get(path) or files.read_text(path) or ""
    patterns = []
    for keyword, rest in re.findall(r"^[ \t]*(source\S*)[ \t]+(.+)", texts[path], re.MULTILINE):
        for word in rest.split():
            pattern = os.path.normpath(os.path.join(os.path.dirname(path), word))
            pattern += "" if keyword == "source" else "/*"
            patterns.append(pattern)
            for other in sorted(glob.glob(pattern)):
                if os.path.isfile(other) and other not in texts and not other.startswith(_OURS):
                    patterns += _read(other, texts, edited)
    return patterns


def _without(name: str, text: str) -> str:
    kept = []
    in_its_stanza = False
    for line in text.splitlines(keepends=True):
        keyword, *names = line.split() or ["#"]
        if re.fullmatch(_STARTS_STANZA, keyword):
            in_its_stanza = keyword in ("iface", "mapping") and names[:1] == [name]
        if in_its_stanza and not keyword.startswith("#"):
            kept.append(_SET_ASIDE + line)
        elif re.fullmatch("auto|allow-.*", keyword) and name in names:
            others = [other for other in names if other != name]
            kept.append(f"{keyword} {' '.join(others)}\n" if others else _SET_ASIDE + line)
        else:
            kept.append(line)
    return "".join(kept)
