"""Writes a large file so that the disk works meanwhile, and a sync has little left to wait for."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import BinaryIO

STEP = 16 << 20  # bytes


def write_all(stream: BinaryIO, chunks: Iterable[bytes]) -> None:
    """Write the chunks. A large file does not stay in memory, where it would push others out."""
    waiting = 0
    for chunk in chunks:
        waiting += stream.write(chunk)
        if waiting >= STEP:
            start_writing_out(stream, 0)
            waiting = 0
    stream.flush()


def start_writing_out(stream: BinaryIO, offset: int) -> None:
    """From `offset` on, start to write what waits in memory, and free what is on the disk."""
    os.posix_fadvise(stream.fileno(), offset, 0, os.POSIX_FADV_DONTNEED)
