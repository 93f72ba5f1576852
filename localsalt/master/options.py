"""Which masters the config names, and how to reach them."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from localsalt.config import Config
from localsalt.config.settings import files_are_remote as files_are_remote
from localsalt.config.settings import is_attached as is_attached
from localsalt.data import as_list

_PORT = 4506
_ALGORITHMS = {
    "encryption_algorithm": ("OAEP-SHA1", "OAEP-SHA224"),
    "signing_algorithm": ("PKCS1v15-SHA1", "PKCS1v15-SHA224"),
}


class Address(NamedTuple):
    host: str
    port: int = _PORT

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{host}:{self.port}"


class Options(NamedTuple):
    id: str
    masters: tuple[Address, ...]
    pki_dir: str
    finger: str | None
    encryption_algorithm: str
    signing_algorithm: str


def parse_address(text: str, port: int = _PORT) -> Address:
    """`host`, `host:port`, `[v6]:port` or a bare IPv6 address."""
    found = re.fullmatch(r"(?:\[([\w:.%]+)\]|([\w.-]+))(?::(\d{1,5}))?|([\da-fA-F:.]+)", text)
    if not found or not 0 < int(found[3] or port) < 65536:
        raise ValueError(f"{text!r} is not a host, or a host and a port")
    return Address(found[1] or found[2] or found[4], int(found[3] or port))


def read_options(config: Config) -> Options:
    try:
        port = int(config.get("master_port") or _PORT)
        masters = [parse_address(str(text), port) for text in as_list(config.get("master"))]
    except (TypeError, ValueError) as error:
        raise config.error(f"master: {error}", "master") from None
    chosen = [config.get(key) or known[0] for key, known in _ALGORITHMS.items()]
    for (key, known), name in zip(_ALGORITHMS.items(), chosen, strict=True):
        if name not in known:
            raise config.error(f"{key} must be {' or '.join(known)}", key)
    finger = config.get("master_finger")
    pin = str(finger).strip().lower() if finger else None
    return Options(config.id, tuple(masters), pki_dir(config), pin, *chosen)


def pki_dir(config: Config) -> str:
    """As Salt has it, so that an existing minion's keys are found."""
    given = config.get("pki_dir")
    if given and str(given).startswith(os.path.join(config["root_dir"], "")):
        return str(given)
    return config.under_root(str(given or "/etc/salt/pki/minion"))
