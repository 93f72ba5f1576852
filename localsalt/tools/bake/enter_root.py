"""Takes this running Python into the image, which needs none of its own.

Modules are imported as they are needed, so their folders are bound inside, read-only. Shared
libraries are loaded beforehand: those of the image may be missing, or of another version.
"""

from __future__ import annotations

import contextlib
import ctypes
import glob
import importlib
import os
import re
import socket
import sys
from collections.abc import Iterable

import localsalt
from localsalt.core.config.liveness import BAKE_VARIABLE
from localsalt.host import files
from localsalt.tools.bake import kernel
from localsalt.tools.bake.root import STAGE, resolve

_WITH_LIBRARIES = (
    "pygit2 pyrage cryptography.hazmat.bindings._rust yaml markupsafe msgpack zmq psutil"
)
_UNUSED_EXTENSIONS = re.compile(r"_?(test|xx|tkinter|curses|readline|g?dbm|nis|ctypes_test)")
_PASSED_ON = re.compile(r"(?i)(https?|ftp|all|no)_proxy|TERM|NO_COLOR|COLUMNS|SOURCE_DATE_EPOCH")
_ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}
_ENVIRONMENT |= {"HOME": "/root", "USER": "root", "LOGNAME": "root", "LANG": "C.UTF-8"}
_ENVIRONMENT |= {"LOCALSALT_LIVE": "0", BAKE_VARIABLE: "1", "SYSTEMD_OFFLINE": "1"}


def inside(path: str) -> str:
    """Where a folder of this machine is seen in the image, once it is shown there."""
    return f"{STAGE}/builder{os.path.abspath(path)}"


def as_outside(message: str) -> str:
    return message.replace(inside("/"), "/")


def enter(root: str, shown: Iterable[str], hostname: str) -> None:
    """From now on this process sees only the image and the folders `shown`."""
    load_libraries()
    sys.path[:] = [path for path in sys.path if os.path.isdir(path)]
    code = {*sys.path, os.path.dirname(localsalt.__file__)}
    folders = sorted({os.path.abspath(path) for path in (*code, *shown) if os.path.isdir(path)})
    for folder in folders:
        os.makedirs(resolve(root, inside(folder)), exist_ok=True)
        kernel.bind_read_only(folder, resolve(root, inside(folder)))
    _move_imports()
    with contextlib.suppress(OSError):  # not every id is a host name
        socket.sethostname("localhost")
        socket.sethostname(hostname)
    kernel.look_names_up_in_files()
    kernel.pivot_root(root)
    kernel.drop_capabilities()
    passed = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    os.environ.clear()
    os.environ.update(_ENVIRONMENT | passed)
    if tempfile := sys.modules.get("tempfile"):
        vars(tempfile)["tempdir"] = None


def load_libraries() -> None:
    for name in _WITH_LIBRARIES.split():
        importlib.import_module(name)
    for folder in (path for path in sys.path if path.endswith("lib-dynload")):
        for path in glob.glob(f"{glob.escape(folder)}/*.so"):
            if not _UNUSED_EXTENSIONS.match(os.path.basename(path)):
                with contextlib.suppress(OSError):
                    ctypes.CDLL(path)


def _move_imports() -> None:
    sys.path[:] = map(inside, sys.path)
    sys.path_importer_cache.clear()
    sys.dont_write_bytecode = True
    for module in {id(module): module for module in sys.modules.values()}.values():
        names = getattr(module, "__dict__", {})
        if isinstance(names.get("__path__"), list):
            names["__path__"][:] = map(inside, names["__path__"])
        if isinstance(names.get("__file__"), str):
            names["__file__"] = inside(names["__file__"])


def name_service() -> dict[str, str]:
    """By file, the lines that let the image find the servers that this machine finds."""
    own = {socket.gethostname(), socket.gethostname().partition(".")[0], "localhost"}
    hosts = [line.partition("#")[0].split() for line in _lines("/etc/hosts")]
    others = [
        " ".join(words)
        for words in hosts
        if words[1:] and not own.intersection(words) and not words[1].startswith("ip6-")
    ]
    resolver = [line for line in _lines("/etc/resolv.conf") if line[:1].isalpha()]
    lent = {"/etc/hosts": others, "/etc/resolv.conf": resolver}
    return {path: "".join(f"{line}\n" for line in lines) for path, lines in lent.items() if lines}


def _lines(path: str) -> list[str]:
    return (files.read_text(path) or "").splitlines()
