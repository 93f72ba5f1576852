"""OpenPGP public keys in a keyring.

Arguments:
    name: The key's fingerprint, or its ID of 16 digits.
    keys: A list of those, in place of `name`.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from localsalt.core.api import (
    Content,
    Context,
    Converged,
    Failed,
    InImage,
    Makes,
    Managed,
    Outcome,
    Pending,
    Undo,
    UsageError,
    state,
)
from localsalt.core.data import as_list
from localsalt.core.errors import SourceError
from localsalt.core.outcome import Applied, Changes
from localsalt.core.redact import without_credentials
from localsalt.host import commands, files
from localsalt.modules import _sources
from localsalt.modules.gpg import keychain, keyservers
from localsalt.modules.gpg.keychain import Copy, Place
from localsalt.modules.gpg.keys import Key, find, identifier, require_trust_level
from localsalt.states._postponing import lacks_user, postponed


class Origin(NamedTuple):
    """Where keys come from.

    Arguments:
        text: The key itself. With it, nothing else is tried.
        source: The URL or path of a file that holds the key, or a list of them.
        keyserver: The server to ask before `source`. Without it, keys.openpgp.org is asked after
            `source`.
        skip_keyserver: Ask no key server.
        subkey_maxage: For how many days after a subkey has expired a server is asked for a newer
            copy.
    """

    text: str | None = None
    source: Any = None
    keyserver: str | None = None
    skip_keyserver: bool = False
    subkey_maxage: Any = 100

    def urls(self, wanted: str) -> list[str]:
        """In the order in which they are tried."""
        sources = [str(url) for url in as_list(self.source or None)]
        server = [] if self.skip_keyserver else [keyservers.url_of(self.keyserver, wanted)]
        return server + sources if self.keyserver else sources + server

    def is_stale(self, key: Key) -> bool:
        """Whether it is worth asking a server for a newer copy."""
        if key.validity == "r":
            return False
        since = time.time() - float(self.subkey_maxage or 0) * 24 * 3600
        lapsed = (it for it in key.subkeys if it.is_expired and (it.expires or 0) > since)
        return key.is_expired or any(lapsed)


def _keyring(ctx: Context, place: Place) -> list[Managed]:
    """The file that holds the public keys."""
    return [] if lacks_user(place.account) else [Content(place.keys_file(ctx))]


def _wanted(name: str, keys: Any) -> list[str]:
    return [identifier(key) for key in as_list(keys or name)]


@state(manages=_keyring, undo=Undo.FILES, in_image=InImage.RUNS, makes=Makes.NOTHING)
def present(
    ctx: Context,
    name: str,
    keys: Any = None,
    *,
    trust: str | None = None,
    place: Place,
    origin: Origin,
) -> Outcome:
    """Keep public keys in a keyring, and fail if one has expired.

    Only the keys that are named are imported. A revocation or a new subkey in `text`, or in a
    `salt://` or local source, is taken up at once. A server is asked only while a key is missing or
    expired, or after a subkey has expired.

    Arguments:
        trust: `unknown`, `not_trusted`, `marginally`, `fully`, `ultimately` or `expired`.
    """
    wanted = _wanted(name, keys)
    if trust:
        require_trust_level(trust)
    if origin.skip_keyserver and not (origin.text or origin.source):
        raise UsageError("skip_keyserver needs a source or text")
    if not str(origin.subkey_maxage or 0).isdigit():
        raise UsageError(f"subkey_maxage must be a number of days, not {origin.subkey_maxage!r}")

    def plan() -> Outcome:
        changes: Changes = {}
        problems = []
        with keychain.copy_of(ctx, place) as gpg:
            for key in wanted:
                change, problem = _bring(ctx, gpg, key, origin, trust)
                changes |= {key: change} if change else {}
                problems += [problem] if problem else []
            edited = gpg.result()
        if not changes and not problems:
            return Converged(f"{place.keys_file(ctx)} has {', '.join(wanted)}")
        action = f"add or update {', '.join(changes)} in {place.keys_file(ctx)}"
        return _outcome(changes, problems, lambda: edited.save(ctx), action)

    paths = [str(url).removeprefix("file://") for url in as_list(origin.source)]
    awaits_source = any(path.startswith("/") and not os.path.exists(path) for path in paths)
    if lacks_user(place.account) or not commands.which("gpg") or awaits_source:
        added = {key: {"added": True} for key in wanted}
        return postponed(plan, f"add {', '.join(wanted)} if need be", added)
    return plan()


def _outcome(
    changes: Changes, problems: list[str], save: Callable[[], None], action: str
) -> Outcome:
    """One key's problem fails the state, but does not hold back the others."""
    if not problems:
        return Pending(changes, save, action)
    failed = Failed("\n".join(problems), changes)

    def apply() -> Applied:
        save()
        return failed

    return Pending(changes, apply, action, predict=lambda: failed) if changes else failed


def _bring(
    ctx: Context, gpg: Copy, wanted: str, origin: Origin, trust: str | None
) -> tuple[Changes, str | None]:
    """Put one key in the copy. Gives what has changed, and why the key is still not usable."""
    change: Changes = {}
    misses: list[str] = []
    key = old = find(gpg.listed(), wanted)
    for data in _offers(ctx, wanted, origin, old is None or origin.is_stale(old), misses):
        if any(gpg.add(data).values()):
            change["refresh" if old else "added"] = True
            key = find(gpg.listed(), wanted)
        if key and not origin.is_stale(key):
            break
    if key is None:
        return {}, f"the key {wanted} was not found: {'; '.join(misses)}"
    if trust and not key.has_trust(trust):
        gpg.trust(key, trust)
        change["trust"] = trust
    if key.is_expired and key.validity != "r":
        return change, "; ".join([f"the key {wanted} has expired", *misses])
    return change, None


def _offers(
    ctx: Context, wanted: str, origin: Origin, may_download: bool, misses: list[str]
) -> Iterator[bytes]:
    """The key, from each place that has it. `misses` is told of the others."""
    if origin.text:
        if data := keychain.only(origin.text.encode(), wanted):
            yield data
        else:
            misses.append("text does not hold it")
        return
    for url in origin.urls(wanted):
        if _sources.is_remote(url) and not may_download:
            continue
        try:
            data = keychain.only(_sources.open_source(ctx, url, skip_verify=True).read(), wanted)
        except SourceError as error:
            misses.append(str(error))
            continue
        if data:
            yield data
        else:
            misses.append(f"{without_credentials(url)} does not hold it")


@state(manages=_keyring, undo=Undo.FILES, in_image=InImage.RUNS, makes=Makes.NOTHING)
def absent(
    ctx: Context,
    name: str,
    keys: Any = None,
    *,
    place: Place,
    keyring_absent_if_empty: bool = False,
) -> Outcome:
    """Delete the public key `name`, or all of `keys`. One whose secret half is here is kept.

    Arguments:
        keyring_absent_if_empty: Remove the file `keyring` once it holds no key.
    """
    wanted = _wanted(name, keys)
    if lacks_user(place.account) or not os.path.exists(path := place.keys_file(ctx)):
        return Converged("There is no keyring")
    deleted, problems = [], []
    with keychain.copy_of(ctx, place) as gpg:
        for one in wanted:
            key = find(gpg.listed(), one)
            if key and gpg.has_secret(key):
                problems.append(f"the secret half of {one} is here, so it is kept")
            elif key:
                gpg.delete(key)
                deleted.append(one)
        edited, is_empty = gpg.result(), not gpg.listed()
    changes: Changes = {"deleted": deleted} if deleted else {}
    if is_empty and place.keyring and keyring_absent_if_empty:
        return Pending(changes | {"removed": path}, lambda: files.remove(path), f"remove {path}")
    if not changes and not problems:
        return Converged(f"{path} lacks {', '.join(wanted)}")
    action = f"delete {', '.join(deleted)} from {path}"
    return _outcome(changes, problems, lambda: edited.save(ctx), action)
