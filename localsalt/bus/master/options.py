"""Which masters the config names, and how to reach them."""

from __future__ import annotations

import os
import re
import zlib
from typing import Any, NamedTuple

from localsalt.core.config import Config
from localsalt.core.config.settings import files_are_remote as files_are_remote
from localsalt.core.config.settings import is_attached as is_attached
from localsalt.core.data import as_list

_PORT = 4506
_LARGEST_NUMBER = 2_000_000  # as milliseconds, it still fits a socket option
_ALGORITHMS = {
    "encryption_algorithm": ("OAEP-SHA1", "OAEP-SHA224"),
    "signing_algorithm": ("PKCS1v15-SHA1", "PKCS1v15-SHA224"),
}
_MASTER_TYPES = ("str", "failover", "distributed", "disable")
_UNSUPPORTED = {
    "source_address": "the routing table chooses the address",
    "source_interface_name": "the routing table chooses the address",
    "source_ret_port": "the kernel chooses the port",
    "source_publish_port": "the kernel chooses the port",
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
    sign_key: str | None = None  # the file of a key that vouches for the masters' own
    sign_messages: bool = False


class Tuning(NamedTuple):
    """For the agent's link, by Salt's names. Times are in seconds, and `recon_*` in ms."""

    acceptance_wait_time: float = 10
    acceptance_wait_time_max: float = 0
    auth_timeout: float = 30
    request_channel_timeout: float = 60
    recon_default: float = 1000
    recon_max: float = 60_000
    master_alive_interval: float = 30
    master_failback: bool = False
    master_failback_interval: float = 60
    random_master: bool = False
    tcp_keepalive: bool = True
    tcp_keepalive_idle: float = 300
    tcp_keepalive_cnt: float = -1
    tcp_keepalive_intvl: float = -1
    zmq_filtering: bool = False
    ipv6: bool = False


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
    check_supported(config)
    if config.get("master_type") == "distributed" and masters:
        first = zlib.crc32(config.id.encode()) % len(masters)
        masters = masters[first:] + masters[:first]
    options = Options(config.id, tuple(masters), pki_dir(config), pin, chosen[0], chosen[1])
    if config.get("verify_master_pubkey_sign") or config.get("always_verify_signature"):
        name = config.get("master_sign_key_name") or "master_sign"
        options = options._replace(sign_key=os.path.join(options.pki_dir, f"{name}.pub"))
    return options._replace(sign_messages=bool(config.get("minion_sign_messages")))


def check_supported(config: Config) -> None:
    """Raise for a kind of link to a master that we lack."""
    if (config.get("master_type") or "str") not in _MASTER_TYPES:
        raise config.error(f"master_type must be one of {', '.join(_MASTER_TYPES)}", "master_type")
    if (config.get("transport") or "zeromq") != "zeromq":
        raise config.error("transport must be zeromq: no other is supported", "transport")
    for key, instead in _UNSUPPORTED.items():
        if config.get(key):
            raise config.error(f"{key} is not supported: {instead}", key)


def read_tuning(config: Config) -> Tuning:
    """A number that is 0 or less stands for the default."""
    values: dict[str, Any] = {}
    for key, default in Tuning._field_defaults.items():
        if (value := config.get(key)) is None:
            continue
        if isinstance(default, bool):
            if value not in (True, False):
                raise config.error(f"{key} must be True or False", key)
            values[key] = bool(value)
        elif not isinstance(value, int | float) or not value < _LARGEST_NUMBER:
            raise config.error(f"{key} must be a number below {_LARGEST_NUMBER}", key)
        elif value > 0:
            values[key] = value
    values["random_master"] = bool(values.get("random_master") or config.get("master_shuffle"))
    return Tuning(**values)


def pki_dir(config: Config) -> str:
    """As Salt has it, so that an existing minion's keys are found."""
    given = config.get("pki_dir")
    if given and str(given).startswith(os.path.join(config["root_dir"], "")):
        return str(given)
    return config.under_root(str(given or "/etc/salt/pki/minion"))


def spool_dir(config: Config) -> str:
    return os.path.join(config.state_dir, "master", "spool")
