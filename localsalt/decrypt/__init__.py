"""Encrypted values: OpenPGP and age. What is decrypted is noted as a secret, and never stored."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from localsalt.context import Context
from localsalt.errors import Location, PillarError

_LABELS = {"gpg": "PGP MESSAGE", "age": "AGE ENCRYPTED FILE"}
SCHEMES = tuple(_LABELS)


class DecryptionError(PillarError):
    def __init__(self, cause: str, origin: str, path: tuple[Any, ...], value: str) -> None:
        subject = f"the value of {':'.join(map(str, path))}" if path else "a value"
        super().__init__(f"cannot decrypt {subject}: {cause}", Location(origin))
        self.path = path
        self.value = value


def decrypt(ctx: Context, data: Any, scheme: str, origin: str) -> Any:
    """`data`, text or nested, with each armoured block replaced by what it says."""

    def visit(value: Any, path: tuple[Any, ...]) -> Any:
        if isinstance(value, dict):
            return type(value)((key, visit(item, (*path, key))) for key, item in value.items())
        if isinstance(value, list):
            return [visit(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, str) and f"{_LABELS[scheme]}-----" in value:
            try:
                return _decrypt_text(ctx, value, scheme)
            except PillarError as error:
                raise DecryptionError(error.cause, origin, path, value) from None
        return value

    return visit(data, ())


def _decrypt_text(ctx: Context, text: str, scheme: str) -> str | bytes:
    label = _LABELS[scheme]
    pieces = re.split(f"(-----BEGIN {label}-----.*?-----END {label}-----)", text, flags=re.DOTALL)
    outside, blocks = pieces[::2], pieces[1::2]
    if any(f"{label}-----" in piece for piece in outside) or any(
        block.count("-----BEGIN ") > 1 for block in blocks
    ):
        raise PillarError(f"its BEGIN or END {label} line is missing")
    pieces[1::2] = [_decrypt_block(ctx, block, scheme) for block in blocks]
    plain = "".join(pieces).rstrip("\n")
    ctx.secrets.mask_whole(plain)
    try:
        plain.encode()
    except UnicodeEncodeError:
        return plain.encode(errors="surrogateescape")
    return plain


def _decrypt_block(ctx: Context, block: str, scheme: str) -> str:
    # A block may be indented, or written on one line with `\n` escapes.
    lines = block.replace("\\n", "\n").splitlines()
    armour = "".join(f"{line.strip()}\n" for line in lines)
    plain = ctx.once(("decrypted", armour), lambda: _decrypter(scheme)(ctx, armour))
    ctx.secrets.add(plain)
    return plain


def _decrypter(scheme: str) -> Callable[[Context, str], str]:
    if scheme == "gpg":
        from localsalt.decrypt.gpg import decrypt_message

        return decrypt_message
    from localsalt.decrypt.age import decrypt_file

    return decrypt_file
