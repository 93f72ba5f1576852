"""PEM text: finding its entries, and laying them out as other programs expect."""

from __future__ import annotations

import glob
import os
import re
from typing import Any

from localsalt.core.context import Context
from localsalt.core.registry import function
from localsalt.modules.x509 import loading, output, values

_ENTRY = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END \1-----", re.DOTALL)
# What stands before a key that is encrypted in openssl's old way.
_HEADERS = re.compile(
    r"(Proc-Type: 4,ENCRYPTED)\s*(DEK-Info: (?:DES[A-Z0-9-]*,\w{16}|[A-Z0-9-]+,\w{32}))"
)
_WIDTH = 64


def entries(data: bytes, pem_type: str | None = None) -> list[bytes]:
    """The entries whose label matches `pem_type`, with their line breaks mended."""
    text = data.decode(errors="replace").replace("\\n", "\n")
    with values.blaming("pem_type"):
        try:
            wanted = re.compile(pem_type or ".*")
        except re.error as error:
            raise ValueError(error) from None
    return [_laid_out(*entry) for entry in _ENTRY.findall(text) if wanted.fullmatch(entry[0])]


def _laid_out(label: str, body: str) -> bytes:
    lines = [f"-----BEGIN {label}-----"]
    if headers := _HEADERS.search(body):
        lines += [*headers.groups(), ""]
        body = body[headers.end() :]
    body = "".join(body.split())
    lines += [body[start : start + _WIDTH] for start in range(0, len(body), _WIDTH)]
    return "\n".join([*lines, f"-----END {label}-----\n"]).encode()


def required_entries(text: Any, pem_type: str | None = None) -> list[bytes]:
    """`entries` of a file or a text, which must have one."""
    found = entries(loading.data_of(text, "text"), pem_type)
    if not found:
        where = text if loading.is_path(text) else "the text"
        kind = f" of the type {pem_type}" if pem_type else ""
        raise loading.UnreadableError(f"{where} has no PEM entry{kind}")
    return found


def matching_files(glob_path: str) -> list[str]:
    return [path for path in sorted(glob.glob(glob_path)) if os.path.isfile(path)]


def _shown(ctx: Context, entry: bytes) -> bytes:
    if output.holds_private_key(entry):
        output.conceal(ctx, entry)
    return entry


@function
def get_pem_entry(ctx: Context, text: Any, pem_type: str | None = None) -> bytes:
    """The first PEM entry of a file or a text, or the first of a type such as `CERTIFICATE`."""
    return _shown(ctx, required_entries(text, pem_type)[0])


@function
def get_pem_entries(ctx: Context, glob_path: str) -> dict[str, bytes]:
    """The first PEM entry of each file that matches and has one, by path."""
    found = {path: entries(loading.data_of(path, path)) for path in matching_files(glob_path)}
    return {path: _shown(ctx, held[0]) for path, held in found.items() if held}


@function
def write_pem(
    ctx: Context, text: Any, path: str, overwrite: bool = True, pem_type: str | None = None
) -> str:
    """Write the first PEM entry of `text` to `path`. Only its owner can read a new file.

    With `pem_type: CERTIFICATE` and `overwrite: False`, the file keeps its private key and its
    Diffie-Hellman parameters.
    """
    data = required_entries(text, pem_type)[0]
    if pem_type == "CERTIFICATE" and not overwrite and os.path.isfile(path):
        old = loading.data_of(path, "path")
        data = b"".join([*entries(old, ".*PRIVATE KEY"), data, *entries(old, "DH PARAMETERS")])
    return output.save(ctx, path, data, "PEM", is_secret=output.holds_private_key(data))
