"""Those of `salt.utils` that have no counterpart elsewhere in localsalt."""

from __future__ import annotations

import fcntl
import io
import ipaddress
import os
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import total_ordering, wraps
from typing import IO, Any

from localsalt.core import data, saltyaml
from localsalt.core.errors import RenderError
from localsalt.engine.compat.dunders import current
from localsalt.engine.compat.salt_api.decorators import depends as depends  # a released name
from localsalt.engine.compat.salt_api.exceptions import CLASSES, SaltInvocationError
from localsalt.host import commands, files
from localsalt.render.serialize import to_json, to_yaml


def fopen(path: Any, mode: str = "r", *args: Any, **options: Any) -> IO[Any]:
    """`open`, with text as UTF-8 and line ends left alone."""
    if "b" not in mode:
        options = {"encoding": "utf-8", "newline": "", **options}
    return open(path, mode, *args, **options)


@contextmanager
def flopen(path: Any, mode: str = "r", **options: Any) -> Iterator[IO[Any]]:
    """`fopen` under a lock: exclusive for writing, shared for reading."""
    with fopen(path, mode, **options) as stream:
        fcntl.flock(stream, fcntl.LOCK_EX if set(mode) & set("wa+") else fcntl.LOCK_SH)
        yield stream


@contextmanager
def atomic_open(filename: str, mode: str = "w") -> Iterator[IO[Any]]:
    """A buffer that replaces the file in one step when the block ends."""
    buffer: Any = io.BytesIO() if "b" in mode else io.StringIO()
    yield buffer
    files.write(filename, buffer.getvalue())


def mkstemp(*args: Any, close_fd: bool = True, **options: Any) -> Any:
    descriptor, path = tempfile.mkstemp(*args, **options)
    if not close_fd:
        return descriptor, path
    os.close(descriptor)
    return path


def remove_file(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


@contextmanager
def set_umask(mask: int) -> Iterator[None]:
    previous = os.umask(mask)
    try:
        yield
    finally:
        os.umask(previous)


def which_bin(programs: Any) -> str | None:
    """The path of the first of `programs` that is installed."""
    return next(filter(None, (commands.which(str(name)) for name in data.as_list(programs))), None)


def check_or_die(command: str) -> None:
    """Raise unless the program is installed."""
    if not which_bin(command):
        raise CLASSES["CommandNotFoundError"](f"{command} is not installed")


def ipv4_addr(addr: str) -> bool:
    """Whether it is an IPv4 address, with or without a prefix length."""
    return _ip_version(addr) == 4


def ipv6_addr(addr: str) -> bool:
    """Whether it is an IPv6 address, with or without a prefix length."""
    return _ip_version(addr) == 6


def _ip_version(addr: str) -> int | None:
    try:
        return ipaddress.ip_interface(str(addr)).version
    except ValueError:
        return None


def to_str(value: Any, encoding: str | None = None, errors: str = "strict") -> str:
    return value if isinstance(value, str) else str(value, encoding or "utf-8", errors)


def decode(value: Any, encoding: str | None = None, errors: str = "strict", **_: Any) -> Any:
    """`value` with the bytes in it, at any depth, turned into text."""
    if isinstance(value, Mapping):
        return dict(decode(list(value.items()), encoding, errors))
    if isinstance(value, list | tuple):
        return [decode(item, encoding, errors) for item in value]
    return to_str(value, encoding, errors) if isinstance(value, bytes) else value


def is_true(value: Any = None) -> bool:
    """Salt's reading of a truth value: a number above 0, or the text `true`."""
    with suppress(ValueError, TypeError):
        return float(value) > 0
    return value.lower() == "true" if isinstance(value, str) else bool(value)


def repack_dictlist(items: Any) -> dict[Any, Any]:
    """One mapping from a list of mappings. Any other item becomes a key for None."""
    pairs = (item if isinstance(item, Mapping) else {item: None} for item in data.as_list(items))
    return {key: value for pair in pairs for key, value in pair.items()}


def update(dest: Any, upd: Any, recursive_update: bool = True, merge_lists: bool = False) -> Any:
    return current().ctx.call("slsutil.update", dest, upd, recursive_update, merge_lists)


def clean_kwargs(**kwargs: Any) -> dict[str, Any]:
    """The keywords, less those that start with `__`."""
    return {key: value for key, value in kwargs.items() if not key.startswith("__")}


def invalid_kwargs(invalid: Any, raise_exc: bool = True) -> str:
    """Raise, or return, the message for unknown arguments."""
    message = f"unknown arguments: {', '.join(invalid)}"
    if raise_exc:
        raise SaltInvocationError(message)
    return message


def load_yaml(source: Any) -> Any:
    import yaml

    try:
        return saltyaml.load(to_str(source.read() if hasattr(source, "read") else source))
    except RenderError as error:
        raise yaml.YAMLError(str(error)) from None


def get_dumper(name: str) -> None:
    """Nothing: `dump_yaml` has one dumper, which is safe and keeps order."""


def dump_yaml(value: Any, stream: IO[str] | None = None, **options: Any) -> str | None:
    options.pop("Dumper", None)
    text = to_yaml(value, keep_order=True, **options)
    if stream is None:
        return text
    stream.write(text)
    return None


def dump_json(value: Any, stream: IO[str], **options: Any) -> None:
    stream.write(to_json(value, **options))


def query(url: str, method: str = "GET", opts: Any = None, **options: Any) -> Any:
    """Call `http.query`.

    The host's own options always apply, so `opts` is not needed.
    """
    return current().ctx.call("http.query", url, method=method, **options)


def mac2eui64(mac: str, prefix: str | None = None) -> str | None:
    """The EUI-64 identifier of a MAC address, or its IPv6 address within `prefix`."""
    octets = bytes.fromhex(re.sub(r"[.:-]", "", mac))
    identifier = bytes([octets[0] | 2, *octets[1:3], 0xFF, 0xFE, *octets[3:]])
    if prefix is None:
        return identifier.hex(":", 2)
    try:
        network = ipaddress.ip_network(prefix, strict=False)
        return f"{network[int.from_bytes(identifier)]}/{network.prefixlen}"
    except (ValueError, IndexError):
        return None


def matchers(opts: Mapping[str, Any], **_: Any) -> dict[str, Callable[..., bool]]:
    """`salt.loader.matchers`: each matches this host, or the `id` in `opts`."""
    from localsalt.core import targeting

    def matcher(kind: str) -> Callable[..., bool]:
        def match(tgt: Any, *_: Any, delimiter: str = ":", **given: Any) -> bool:
            minion_id = given.get("minion_id") or (given.get("opts") or opts).get("id")
            return targeting.matches(current().ctx, tgt, kind, delimiter, minion_id)

        return match

    kinds = "glob list pcre grain grain_pcre pillar pillar_pcre ipcidr nodegroup compound"
    return {f"{kind}_match.match": matcher(kind) for kind in kinds.split()}


def needs_program(*programs: Any) -> Callable[[Any], Any]:
    """A decorator for a function that needs one of `programs`."""
    wanted = [name for entry in programs for name in data.as_list(entry)]

    def decorate(run: Any) -> Any:
        @wraps(run)
        def checked(*args: Any, **kwargs: Any) -> Any:
            if not which_bin(wanted):
                raise CLASSES["CommandNotFoundError"](f"{' or '.join(wanted)} is not installed")
            return run(*args, **kwargs)

        return checked

    return decorate


@total_ordering
class LooseVersion:
    """Compares the numbers and words of a version in turn; a word comes before a number."""

    def __init__(self, vstring: Any) -> None:
        self.vstring = str(vstring)
        parts = re.findall(r"\d+|[a-zA-Z]+", self.vstring)
        self.version = [int(part) if part.isdigit() else part for part in parts]

    def _key(self) -> list[tuple[bool, Any]]:
        return [(isinstance(part, int), part) for part in self.version]

    def __eq__(self, other: object) -> bool:
        return self._key() == LooseVersion(other)._key()

    def __lt__(self, other: object) -> bool:
        return self._key() < LooseVersion(other)._key()

    def __hash__(self) -> int:
        return hash(tuple(self.version))

    def __str__(self) -> str:
        return self.vstring


def version_cmp(pkg1: Any, pkg2: Any) -> int:
    """-1, 0 or 1, as the first version is older than, the same as or newer than the second."""
    first, second = LooseVersion(pkg1), LooseVersion(pkg2)
    if first == second:
        return 0
    return -1 if first < second else 1


def compare_versions(ver1: Any = "", oper: str = "==", ver2: Any = "") -> bool:
    """Whether `ver1 oper ver2` holds, for an operator such as `>=`."""
    order = version_cmp(ver1, ver2)
    if oper == "!=":
        return order != 0
    symbol = {-1: "<", 0: "=", 1: ">"}[order]
    return symbol in oper


def render_jinja_tmpl(tmplstr: str, context: Mapping[str, Any], tmplpath: str | None = None) -> str:
    from localsalt.render.pipeline import render_template

    return render_template(current().ctx, tmplstr, origin=tmplpath or "<string>", context=context)
