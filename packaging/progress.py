"""Says what the build is doing, since some of its steps take minutes."""

from __future__ import annotations

import time

_STARTED = time.monotonic()


def step(text: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _STARTED), 60)
    print(f"[{minutes}:{seconds:02}] {text}", flush=True)
