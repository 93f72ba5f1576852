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
    """Keep a certificate for `name` and `aliases` in /etc/letsencrypt/live/`certname`.

    `certname` is `name` by default. The authority is Let's Encrypt, its staging service with
    `test_cert`, or the directory at the URL `server`. Its terms of service are agreed to.

    A new certificate is asked for when the names, the authority or `keysize` (which chooses RSA)
    change, and `renew` days before it expires. That is by default when a third of its life is
    left, and never in the first third. `renew: force` renews one that is two days old.

    The challenge is answered from the folder `webroot` (True leaves it to certbot's cli.ini), by
    certbot's `dns_plugin` with the file `dns_plugin_credentials`, by the command
    `manual_auth_hook`, or else by certbot's own server on `http_01_port`.

    `owner`, `group` and `mode` are the private key's. A mode that lets others in is refused.
    """
    if not ctx.live:  # a user's state has called this one; every clone would share the key
        return Deferred("A certificate is asked for at the first boot")
    return Issuing(ctx, request).plan()
