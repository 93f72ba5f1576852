"""Decides when something is due for renewal, on a host whose clock may be wrong.

A clock that is behind makes a good certificate look as if it came from the future, and so does a
right clock after one that was ahead. Only a clock that is synchronised can tell the two apart.
"""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from typing import Any

from cryptography import x509

from localsalt.core.context import Context
from localsalt.core.errors import CommandError, HostError
from localsalt.core.outcome import Changes
from localsalt.modules.x509 import values

_SLACK = timedelta(hours=1)  # by which two sound clocks may differ
_EARLIEST = datetime(2024, 1, 1, tzinfo=UTC)  # before this program was written
_SHARE_LEFT = 3  # of a short lifetime, a third is left at its renewal


def clock_is_synchronised() -> bool:
    from localsalt.host import commands

    try:
        asked = commands.run(["timedatectl", "show", "--property=NTPSynchronized", "--value"])
    except CommandError:
        return False
    return asked.stdout.strip() == "yes"


def _by_the_clock() -> str:
    # With no time of day, or each run would be news.
    return f"by this host's clock, which says {values.now():%Y-%m-%d}"


def _is_ahead(time: datetime) -> bool:
    return time > values.now() + _SLACK


def expiry_changes(
    ctx: Context, end: datetime | None, lifetime: timedelta, days_remaining: Any, usual_days: int
) -> Changes:
    """Whether what runs out at `end` is to be renewed. A new one would last for `lifetime`."""
    if days_remaining is None:
        margin = timedelta(days=usual_days)
        if margin >= lifetime:
            margin = lifetime / _SHARE_LEFT
    else:
        margin = values.days("days_remaining", days_remaining)
        if margin >= lifetime:
            ctx.warn("x509: days_remaining is not less than days_valid, so every run renews")
    return {"expiration": True} if end is None or end - values.now() < margin else {}


def start_changes(ctx: Context, path: str, start: datetime) -> Changes:
    """Whether the file was made while the clock was ahead, and so is of no use yet."""
    if not _is_ahead(start):
        return {}
    if clock_is_synchronised():
        return {"not_yet_valid": True}
    ctx.warn(f"{path} is not valid yet {_by_the_clock()}; it stays until the clock is synchronised")
    return {}


def require_sound_clock(issuer: x509.Certificate | None, old_start: datetime | None) -> None:
    """Raise if what would be signed now is likely to be useless. The old file then stays."""
    now = values.now()
    if now < _EARLIEST:
        raise HostError(f"nothing is signed {_by_the_clock()}; it is behind")
    if issuer and _is_ahead(issuer.not_valid_before_utc):
        raise HostError(f"signing_cert is not valid yet {_by_the_clock()}; is it behind?")
    if issuer and issuer.not_valid_after_utc < now:
        raise HostError(f"signing_cert has expired {_by_the_clock()}")
    if old_start and _is_ahead(old_start) and not clock_is_synchronised():
        raise HostError(
            f"the file is not valid yet {_by_the_clock()}; "
            "synchronise the clock, or remove the file if the clock is right"
        )
