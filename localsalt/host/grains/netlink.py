"""Interfaces, addresses and routes, straight from the kernel: no `ip` program is needed."""

from __future__ import annotations

import os
import socket
import struct
from collections.abc import Iterator
from typing import Any

from localsalt.core.errors import HostError

# From linux/netlink.h, rtnetlink.h, if_link.h and if_addr.h.
_HEADER = struct.Struct("=IHHII")
LINK = struct.Struct("=BxHiII")
ADDRESS = struct.Struct("=BBBBI")
_GET_LINKS, _GET_ADDRESSES, _DUMP_REQUEST, _ERROR, _DONE = 18, 22, 0x301, 2, 3
_ANSWERED_REQUEST = 5
_LINK_HARDWARE, _LINK_NAME, _LINK_PARENT, _LINK_NAMESPACE = 1, 3, 5, 37
_PEER, _LOCAL, _LABEL, _BROADCAST = 1, 2, 3, 4
_KIND_BITS = 0x3FFF  # the others are flags
_UP = _SECONDARY = 1
_SCOPES = {0: "global", 200: "site", 253: "link", 254: "host"}


def interfaces() -> dict[str, dict[str, Any]]:
    """In the shape of Salt's `network.interfaces`."""
    by_index = {index: (flags, attributes) for (_, _, index, flags, _), attributes in links()}
    names = {index: _text(attributes[_LINK_NAME]) for index, (_, attributes) in by_index.items()}
    found: dict[str, dict[str, Any]] = {}
    for index, (flags, attributes) in by_index.items():
        entry = found[names[index]] = {"up": bool(flags & _UP)}
        if _LINK_PARENT in attributes:
            (parent,) = struct.unpack("=i", attributes[_LINK_PARENT])
            here = None if _LINK_NAMESPACE in attributes else names.get(parent)
            entry["parent"] = here or (f"if{parent}" if parent else "NONE")
        if hardware := attributes.get(_LINK_HARDWARE):
            entry["hwaddr"] = _hardware_address(hardware)
    for (family, prefix, flags, scope, index), attributes in addresses():
        if index in names and family == socket.AF_INET:
            address = _ipv4(prefix, attributes, names[index])
            kind, extra = ("secondary", {"type": "inet"}) if flags & _SECONDARY else ("inet", {})
            found[names[index]].setdefault(kind, []).append(extra | address)
        elif index in names and family == socket.AF_INET6:
            text = socket.inet_ntop(family, attributes.get(_LOCAL) or attributes[_PEER])
            address = {"address": text, "prefixlen": str(prefix), "scope": _SCOPES.get(scope)}
            found[names[index]].setdefault("inet6", []).append(address)
    return found


def links() -> list[tuple[tuple[int, ...], dict[int, bytes]]]:
    return dump(_GET_LINKS, LINK)


def addresses() -> list[tuple[tuple[int, ...], dict[int, bytes]]]:
    return dump(_GET_ADDRESSES, ADDRESS)


def addresses_of(interface: dict[str, Any], version: int) -> list[dict[str, Any]]:
    kinds = ("inet", "secondary") if version == 4 else ("inet6",)
    return [address for kind in kinds for address in interface.get(kind, [])]


def _ipv4(prefix: int, attributes: dict[int, bytes], name: str) -> dict[str, Any]:
    broadcast = attributes.get(_BROADCAST)
    return {
        "address": socket.inet_ntoa(attributes.get(_LOCAL) or attributes[_PEER]),
        "netmask": socket.inet_ntoa((2**32 - 2 ** (32 - prefix)).to_bytes(4)),
        "broadcast": socket.inet_ntoa(broadcast) if broadcast else None,
        "label": _text(attributes.get(_LABEL, b"")) or name,
    }


def _hardware_address(raw: bytes) -> str:
    family = {4: socket.AF_INET, 16: socket.AF_INET6}.get(len(raw))  # a tunnel's is an IP address
    return socket.inet_ntop(family, raw) if family else raw.hex(":")


def _text(raw: bytes) -> str:
    return raw.rstrip(b"\0").decode(errors="replace")


def dump(request: int, layout: struct.Struct) -> list[tuple[tuple[int, ...], dict[int, bytes]]]:
    """Each object of one kind: its fixed fields and its attributes."""
    header = _HEADER.pack(_HEADER.size + layout.size, request, _DUMP_REQUEST, 1, 0)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
            kernel.settimeout(10)
            kernel.send(header + bytes(layout.size))
            return [
                (layout.unpack_from(body), attributes_in(body[layout.size :]))
                for body in _messages(kernel)
            ]
    except OSError as error:
        raise HostError(f"cannot list the network interfaces: {error.strerror or error}") from None


def change(request: int, flags: int, body: bytes) -> None:
    """Ask the kernel for one change. Raises its refusal as an `OSError`."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, socket.NETLINK_ROUTE) as kernel:
        kernel.settimeout(10)
        flags |= _ANSWERED_REQUEST
        kernel.send(_HEADER.pack(_HEADER.size + len(body), request, flags, 1, 0) + body)
        (error,) = struct.unpack_from("=i", kernel.recv(1 << 16), _HEADER.size)
    if error:
        raise OSError(-error, os.strerror(-error))


def _messages(kernel: socket.socket) -> Iterator[bytes]:
    while packet := kernel.recv(1 << 16):
        while packet:
            length, kind, *_ = _HEADER.unpack_from(packet)
            if kind == _DONE:
                return
            if kind == _ERROR:
                raise OSError("the kernel refused the request")
            yield packet[_HEADER.size : length]
            packet = packet[_aligned(length) :]


def attributes_in(raw: bytes) -> dict[int, bytes]:
    found = {}
    while raw:
        length, kind = struct.unpack_from("=HH", raw)
        found[kind & _KIND_BITS] = raw[4:length]
        raw = raw[_aligned(length) :]
    return found


def packed(attributes: dict[int, bytes]) -> bytes:
    """The reverse of `attributes_in`."""
    parts = (struct.pack("=HH", 4 + len(value), kind) + value for kind, value in attributes.items())
    return b"".join(part.ljust(_aligned(len(part)), b"\0") for part in parts)


def _aligned(length: int) -> int:
    return (length + 3) & ~3
