"""The acme functions. A `name` is the one under which certbot keeps a certificate."""

from __future__ import annotations

import os
from datetime import UTC, datetime
from typing import Any

from localsalt.core.api import Context, Converged, Failed, HostError, Pending, function
from localsalt.modules.acme import stored
from localsalt.modules.acme.issuing import Issuing
from localsalt.modules.acme.request import REFUSED, Request, days_of, is_forced


def _existing(name: str) -> stored.Certificate:
    found = stored.read(name)
    if found is None:
        raise HostError(f"there is no certificate in {stored.path_of(name, 'cert')}")
    return found


@function(refuses=REFUSED, needs_live=True)
def cert(ctx: Context, request: Request) -> dict[str, Any]:
    """Do what the state `acme.cert` does. Here `renew=force` asks at once, and never waits.

    Returns `result`, `comment`, `changes` and `not_after`.
    """
    outcome = Issuing(ctx, request).plan(at_once=is_forced(request.renew))
    applied = outcome.apply() if isinstance(outcome, Pending) else outcome
    if isinstance(applied, Failed):
        return {"result": False, "comment": applied.comment}
    answer = {"not_after": expires(ctx, request.stored_as)}
    if isinstance(applied, Converged):
        return {"result": True, "comment": applied.comment, "changes": {}, **answer}
    assert isinstance(outcome, Pending)
    changes = applied or outcome.changes
    return {"result": True, "comment": f"Done: {outcome.action}", "changes": changes, **answer}


@function
def certs(ctx: Context) -> list[str]:
    """The names of this host's certificates."""
    names = os.listdir(stored.LIVE) if os.path.isdir(stored.LIVE) else []
    return sorted(name for name in names if os.path.isfile(f"{stored.LIVE}/{name}/cert.pem"))


@function
def has(ctx: Context, name: str) -> bool:
    """Whether certbot has a certificate of this name."""
    return os.path.isfile(stored.path_of(name, "cert"))


@function
def info(ctx: Context, name: str) -> dict[str, Any]:
    """A certificate's names, issuer, serial number and dates; empty if there is none."""
    found = stored.read(name)
    return found.summary() if found else {}


@function
def expires(ctx: Context, name: str) -> str:
    """When a certificate expires, in ISO format."""
    return _existing(name).not_after.isoformat()


@function
def renew_by(ctx: Context, name: str, window: Any = None) -> str:
    """When a certificate is due, in ISO format. `window` is as the state's `renew`."""
    return _existing(name).renewal_date(days_of(window)).isoformat()


@function
def needs_renewal(ctx: Context, name: str, window: Any = None) -> bool:
    """Whether the date that `acme.renew_by` gives has come; always, if `window` is `force`."""
    return is_forced(window) or datetime.now(UTC) >= _existing(name).renewal_date(days_of(window))
