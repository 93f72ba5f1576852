"""Sends a file of this host to the master's cache."""

from __future__ import annotations

import os

from localsalt.bus.master.errors import MasterError
from localsalt.bus.master.failover import Masters

_PIECE = 256 << 10  # bytes; a slow line must carry one within `fetch_timeout`


def upload(masters: Masters, path: str, name: str) -> None:
    """Send the file at `path`, which the master stores as `name` below this host's folder."""
    place = {"path": [part for part in name.split("/") if part], "size": os.path.getsize(path)}
    with open(path, "rb") as stream:
        _send(masters, path, {**place, "loc": 0, "data": stream.read(_PIECE)})
        receiver = masters.in_use
        while piece := stream.read(_PIECE):
            _send(masters, path, {**place, "loc": stream.tell() - len(piece), "data": piece})
            if masters.in_use != receiver:
                raise MasterError(f"another master took over, so none has the whole of {path}")


def _send(masters: Masters, path: str, fields: dict[str, object]) -> None:
    if masters.ask("_file_recv", **fields) is not True:
        raise MasterError(
            f"the master did not take all of {path}; "
            "it needs `file_recv: True`, and a `file_recv_max_size` that is large enough"
        )
