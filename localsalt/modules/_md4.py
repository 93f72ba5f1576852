"""MD4 (RFC 1320), which Samba's password hashes need and OpenSSL 3 no longer offers."""

from __future__ import annotations

import struct

_WORD = 0xFFFFFFFF
# For each round: its constant, its rotations, and the order in which it reads a block.
_ROUNDS = (
    (0, (3, 7, 11, 19), tuple(range(16))),
    (0x5A827999, (3, 5, 9, 13), (0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15)),
    (0x6ED9EBA1, (3, 9, 11, 15), (0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15)),
)


def md4(data: bytes) -> bytes:
    padded = data + b"\x80" + bytes((55 - len(data)) % 64) + struct.pack("<Q", len(data) * 8)
    state = [0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476]
    for block in struct.iter_unpack("<16I", padded):
        a, b, c, d = state
        for number, (constant, rotations, order) in enumerate(_ROUNDS):
            for step, index in enumerate(order):
                mixed = (b & c | ~b & d, b & c | b & d | c & d, b ^ c ^ d)[number]
                total, shift = (a + mixed + block[index] + constant) & _WORD, rotations[step % 4]
                a, b, c, d = d, (total << shift | total >> (32 - shift)) & _WORD, b, c
        state = [(old + new) & _WORD for old, new in zip(state, (a, b, c, d), strict=True)]
    return struct.pack("<4I", *state)
