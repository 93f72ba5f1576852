"""Puts name servers in /etc/resolv.conf, on a host where no program would."""

from __future__ import annotations

import os
from collections.abc import Iterable

from localsalt.host import files
from localsalt.modules.ip.model import HEADER, Link

PATH = "/etc/resolv.conf"
DHCLIENT_HOOK = "/etc/dhcp/dhclient-enter-hooks.d/zz-localsalt"


def render(links: Iterable[Link]) -> dict[str, str | None]:
    """The files, for links whose manager leaves resolv.conf alone. None stands for no file."""
    enabled = [link for link in links if link.enabled]
    servers = list(dict.fromkeys(str(server) for link in enabled for server in link.dns))
    search = list(dict.fromkeys(domain for link in enabled for domain in link.search))
    if os.path.islink(PATH):  # systemd-resolved or resolvconf keeps it, and the manager tells them
        servers, search = [], []
    texts: dict[str, str | None] = {}
    if servers or search:
        texts[PATH] = _edited(files.read_text(PATH) or "", servers, search)
    if os.path.isdir(os.path.dirname(DHCLIENT_HOOK)):
        texts[DHCLIENT_HOOK] = _hook(enabled, servers, search)
    return texts


def _edited(text: str, servers: list[str], search: list[str]) -> str:
    if servers:
        text = _with_lines(text, ("nameserver",), [f"nameserver {it}" for it in servers])
    if search:
        text = _with_lines(text, ("search", "domain"), [f"search {' '.join(search)}"])
    return text


def _with_lines(text: str, keywords: tuple[str, ...], wanted: list[str]) -> str:
    lines = text.splitlines()
    if [line for line in lines if line.startswith(keywords)] == wanted:
        return text
    others = [line for line in lines if not line.startswith(keywords)]
    return "\n".join([*others, *wanted]) + "\n"


def _hook(links: list[Link], servers: list[str], search: list[str]) -> str | None:
    """Keeps dhclient from writing over them each time that it renews a lease."""
    keep_out = "make_resolv_conf() { :; }"
    deaf = [link.name for link in links if not link.peer_dns]
    lines = []
    if servers:
        lines.append(keep_out)
    elif deaf:
        lines.append(f'case "$interface" in {"|".join(deaf)}) {keep_out} ;; esac')
    if search:
        lines.append(f"new_domain_name='' new_domain_search='{' '.join(search)}'")
    return "\n".join([HEADER, *lines]) + "\n" if lines else None
