"""Names and addresses in /etc/hosts, or in the file that the option `hosts.file` names.

Arguments:
    name: The host name.
    ip: The address, or a list of them.
"""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.outcome import Changes, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import Content, InImage, Makes, Managed, Undo
from localsalt.modules import _lines, hosts


def _hosts_file(ctx: Context) -> list[Managed]:
    """The hosts file."""
    return [Content(hosts.file_path(ctx))]


@state(manages=_hosts_file, undo=Undo.FILES, in_image=InImage.RUNS)
def present(
    ctx: Context, name: str, ip: Any, comment: str | None = "", clean: bool = False
) -> Outcome:
    """Have `name` on the line of an address, or of each in a list.

    Arguments:
        comment: A comment for the end of the line.
        clean: Take the name from every other address. Otherwise those get a warning.
    """
    addresses = list(dict.fromkeys(map(hosts.checked_address, as_list(ip))))
    comment = _lines.one_line("a comment", comment or "")
    names, entries = set(hosts.checked_names(name)), hosts.entries(ctx)
    holders = [address for address, entry in entries.items() if names <= set(entry["aliases"])]
    others = [address for address in holders if names and address not in addresses]
    if others and not clean:
        ctx.warn(f"{name} is also a name of {', '.join(others)}: add that to ip, or set clean")
    added = [address for address in addresses if address not in holders]
    noted = [
        each for each in addresses if comment and entries.get(each, {}).get("comment") != comment
    ]
    steps = [
        ("added", hosts.add_host, added, name),
        ("comment_added", hosts.set_comment, noted, comment),
        ("removed", hosts.rm_host, others if clean else [], name),
    ]
    changes = {key: {each: [text] for each in where} for key, _, where, text in steps if where}
    if not changes:
        return Converged(f"{name} is a name of {', '.join(addresses)}")

    def apply() -> None:
        for _, change, where, text in steps:
            for address in where:
                change(ctx, address, text)

    return Pending(changes, apply, f"make {name} a name of {', '.join(addresses)}")


@state(manages=_hosts_file, undo=Undo.FILES, in_image=InImage.RUNS, makes=Makes.NOTHING)
def absent(ctx: Context, name: str, ip: Any) -> Outcome:
    """Take `name` from an address, or from each in a list."""
    holders = [str(address) for address in as_list(ip) if hosts.has_pair(ctx, str(address), name)]
    if not holders:
        return Converged(f"{name} is not a name of {', '.join(map(str, as_list(ip)))}")

    def apply() -> Changes:
        for address in holders:
            hosts.rm_host(ctx, address, name)
        return {"host": name}

    return Pending({}, apply, f"take {name} from {', '.join(holders)}")


@state(manages=_hosts_file, undo=Undo.FILES, in_image=InImage.RUNS)
def only(ctx: Context, name: str, hostnames: Any) -> Outcome:
    """Give the address `name` just these `hostnames`, in this order; with none, remove it.

    Arguments:
        name: The address.
        hostnames: A name, or a list of names.
    """
    old = " ".join(hosts.get_alias(ctx, hosts.checked_address(name)))
    new = " ".join(hosts.checked_names(hostnames))
    if old == new:
        return Converged(f"The names of {name} are {new!r}")

    def apply() -> Changes:
        hosts.set_host(ctx, name, new)
        return {name: {"old": old, "new": new}}

    return Pending({}, apply, f"change the names of {name} from {old!r} to {new!r}")
