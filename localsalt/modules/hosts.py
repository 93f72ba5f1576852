"""Names and addresses in /etc/hosts, or in the file that the option `hosts.file` names."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.modules import _lines


def file_path(ctx: Context) -> str:
    """The hosts file: /etc/hosts, unless the option `hosts.file` names another."""
    return str(ctx.call("config.option", "hosts.file") or "/etc/hosts")


def _fields(line: str) -> tuple[str, list[str], str]:
    """The address (empty if the line has none), the names and the comment."""
    entry, _, comment = line.partition("#")
    address, *names = entry.split() or [""]
    return address, names, comment.strip()


def _line(address: str, names: list[str], comment: str | None) -> str:
    return f"{address}\t\t{' '.join(names)}" + (f"\t\t# {comment}" if comment else "")


def _comments_of(ip: str, lines: list[str]) -> list[str]:
    fields = (_fields(line) for line in lines if "#" in line)
    return [comment for address, _, comment in fields if address == ip and comment]


def checked_address(ip: Any) -> str:
    import ipaddress

    try:
        ipaddress.ip_address(_lines.word("IP address", ip, forbidden="#"))
    except ValueError:
        raise UsageError(f"{ip!r} is not a valid IP address") from None
    return str(ip).strip()


def checked_names(names: Any) -> list[str]:
    """From a list, or from text with spaces between the names."""
    words = [word for name in as_list(names) for word in _lines.one_line("a host", name).split()]
    return [_lines.word("host name", word, forbidden="#") for word in words]


@function
def list_hosts(ctx: Context) -> dict[str, Any]:
    """The `aliases` and `comment` of each address; comment lines are under `comment-N`."""
    hosts: dict[str, Any] = {}
    comments = 0
    for line in filter(None, map(str.strip, _lines.read(file_path(ctx)))):
        address, names, comment = _fields(line)
        if address:
            entry = hosts.setdefault(address, {"aliases": []})
            entry["aliases"] += names
            entry.update({"comment": comment} if comment else {})
        else:
            hosts[f"comment-{comments}"] = [line]
            comments += 1
    return hosts


def entries(ctx: Context) -> dict[str, dict[str, Any]]:
    return {key: entry for key, entry in list_hosts(ctx).items() if isinstance(entry, dict)}


def _rewrite(ctx: Context, hosts: dict[str, Any]) -> None:
    """Write one line for each address. Comments of the lines that it joins go above it."""
    old = _lines.read(file_path(ctx))
    lines = []
    for key, entry in hosts.items():
        if isinstance(entry, list):
            lines += entry
        else:
            lines += [f"# {comment}" for comment in _comments_of(key, old)[:-1]]
            lines.append(_line(key, entry["aliases"], entry.get("comment")))
    _lines.write(ctx, file_path(ctx), map(str.strip, lines))


@function
def get_ip(ctx: Context, host: str) -> str:
    """The first address of a name; empty if it has none."""
    return next((ip for ip, entry in entries(ctx).items() if host in entry["aliases"]), "")


@function
def get_alias(ctx: Context, ip: str) -> list[str]:
    """The names of an address."""
    return list(entries(ctx).get(ip, {}).get("aliases", []))


@function
def has_pair(ctx: Context, ip: str, alias: Any) -> bool:
    """Whether an address has this name, or all of a list of names."""
    return set(checked_names(alias)) <= set(get_alias(ctx, ip))


@function
def add_host(ctx: Context, ip: str, alias: str) -> bool:
    """Give an address one more name. The file is laid out anew, with one line for each address."""
    hosts = list_hosts(ctx)
    names = hosts.setdefault(checked_address(ip), {"aliases": []})["aliases"]
    if missing := [name for name in checked_names(alias) if name not in names]:
        names += missing
        _rewrite(ctx, hosts)
    return True


@function
def set_comment(ctx: Context, ip: str, comment: str) -> bool:
    """Set the comment on the line of an address. False if there is no such line."""
    hosts, comment = list_hosts(ctx), _lines.one_line("a comment", comment)
    if not isinstance(hosts.get(ip), dict):
        return False
    if hosts[ip].get("comment") != comment:
        hosts[ip]["comment"] = comment
        _rewrite(ctx, hosts)
    return True


@function
def set_host(ctx: Context, ip: str, alias: Any, comment: str | None = None) -> bool:
    """Give an address just these names; with none, remove it. Its comment stays by default."""
    ip, names, lines = checked_address(ip), checked_names(alias), _lines.read(file_path(ctx))
    *above, last = _comments_of(ip, lines) or [""]
    last = last if comment is None else _lines.one_line("a comment", comment)
    new = [*(f"# {each}" for each in above), _line(ip, names, last)] if names else []
    found = [at for at, line in enumerate(lines) if _fields(line)[0] == ip]
    _lines.write(ctx, file_path(ctx), _lines.replaced(lines, found, new))
    return True


@function
def rm_host(ctx: Context, ip: str, alias: str) -> bool:
    """Take a name from an address. A line that has no name left goes."""
    unwanted = checked_names(alias)
    if not set(unwanted) & set(get_alias(ctx, ip)):
        return True
    lines = []
    for line in _lines.read(file_path(ctx)):
        address, names, comment = _fields(line)
        if address != ip:
            lines.append(line)
        elif kept := "".join(f"{name} " for name in names if name not in unwanted):
            lines.append(f"{ip}\t\t{kept}" + (f"# {comment}" if comment else ""))
    _lines.write(ctx, file_path(ctx), lines)
    return True
