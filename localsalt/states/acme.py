"""Certificates from an ACME authority, such as Let's Encrypt, through certbot."""

from __future__ import annotations

import os

from localsalt.core.api import (
    Attributes,
    Context,
    Deferred,
    InImage,
    Makes,
    Managed,
    Outcome,
    Undo,
    state,
)
from localsalt.modules.acme import stored
from localsalt.modules.acme.issuing import Issuing
from localsalt.modules.acme.request import REFUSED, Request


def _private_key(ctx: Context, request: Request) -> list[Managed]:
    """The private key's mode, owner and presence."""
    return [Attributes(os.path.realpath(stored.path_of(request.stored_as, "privkey")))]


# Neither a rollback nor pruning takes a certificate away: a server may be using it, and the
# authority gives only a few.
@state(
    refuses=REFUSED,
    manages=_private_key,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.NEEDS_LIVE,
    makes=Makes.NOTHING,
)
def cert(ctx: Context, *, request: Request) -> Outcome:
    """Keep a certificate in /etc/letsencrypt/live, and renew it in time.

    The authority is Let's Encrypt, unless `server` names another. Its terms of service are agreed
    to. A new certificate is asked for when the names, the authority or `keysize` change.

    If certbot's own timer has renewed the certificate, the next run reports that as a change.

    Give one of `webroot`, `dns_plugin` and `manual_auth_hook`. With none, certbot answers the
    challenge with a web server of its own.

    After a refusal, the state fails without asking for 20 minutes, doubling up to a day. It also
    asks for no more than four alike certificates in a week. A change to what it asks for is tried
    at once. A certificate that only has a name too many does not fail the state while it cannot be
    replaced.
    """
    if not ctx.live:  # a user's state has called this one; every clone would share the key
        return Deferred("A certificate is asked for at the first boot")
    return Issuing(ctx, request).plan()
