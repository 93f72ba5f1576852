"""Checks the signature of a source, or of its list of checksums. Only a signed source loads it."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import LocalsaltError, SourceError, UsageError
from localsalt.core.redact import without_credentials
from localsalt.fileserver.roots import DiskFile
from localsalt.fileserver.snapshot import SourceFile
from localsalt.host import records
from localsalt.modules import _sources
from localsalt.modules._checksums import digest_of
from localsalt.modules._sources import Fetching, Found
from localsalt.modules.gpg import keychain, verifying


class SignatureError(LocalsaltError):
    """A signature is missing or not valid. Unlike a `SourceError`, it is never passed over."""


def require_sense(source: Any, how: Fetching) -> None:
    """Refuse arguments that look like a check, but would check nothing."""
    if not (how.signature or how.source_hash_sig):
        raise UsageError(
            "signed_by_any, signed_by_all, keyring and gnupghome need signature or source_hash_sig"
        )
    if not source:
        raise UsageError("only a source can have a signature")
    if how.source_hash_sig and how.skip_verify:
        raise UsageError("give only one of source_hash_sig and skip_verify")
    for _, own_hash in _sources.candidates_of(source):
        if how.source_hash_sig and not _sources.names_a_file(own_hash or how.source_hash):
            raise UsageError("source_hash_sig needs a source_hash that names a file of checksums")


def signed_source(
    ctx: Context, url: str, how: Fetching, fetch: Callable[[], SourceFile | None]
) -> SourceFile | None:
    """What `fetch` gives, if the signatures that `how` asks for are valid.

    A download that is refused leaves the cache. It is kept aside, so that while the signature is
    being mended, each run does not pay for the whole file again.
    """
    cached = _sources.cache_path(ctx, url) if _sources.is_remote(url) else None
    can_tell_version = how.use_etag or (how.source_hash and not how.skip_verify)
    if cached and can_tell_version and not os.path.exists(cached):
        with contextlib.suppress(FileNotFoundError):
            os.replace(f"{cached}.refused", cached)
    try:
        file = fetch()  # which checks `source_hash_sig`
        if file and how.signature:
            _Check(ctx, Found(url, file), how, how.signature).require()
    except LocalsaltError:
        if cached and os.path.exists(cached):
            os.replace(cached, f"{cached}.refused")
        raise
    if cached:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(f"{cached}.refused")
    return file


def signed_listing(ctx: Context, url: str, how: Fetching) -> str:
    """The text of a file of checksums, as far as `source_hash_sig` covers it."""
    asking = Fetching(verify_ssl=how.verify_ssl, use_etag=True)
    found = _sources.find_source(ctx, url, asking)
    try:
        covered = _Check(ctx, found, how, how.source_hash_sig, wants_text=True).require()
    except SignatureError:
        _sources.drop_cached(ctx, url)
        raise
    return covered or found.file.read().decode(errors="replace")


class _Check:
    """The signatures of one file. `signature` is True for an inline one, or else their URLs."""

    def __init__(
        self, ctx: Context, found: Found, how: Fetching, signature: Any, wants_text: bool = False
    ) -> None:
        self._ctx, self._found, self._how, self._wants_text = ctx, found, how, wants_text
        self._urls = [] if signature is True else [str(url) for url in as_list(signature)]
        self._backend = how.sig_backend or "gpg"
        self._place = keychain.Place(None, how.gnupghome, how.keyring)

    def require(self) -> str:
        """Raise unless it is signed. Gives the text inside an inline signature, if it is wanted."""
        subject = digest_of([repr((self._ctx.state_id, self._label)).encode()])
        note = f"signed/{subject[:32]}.json"
        facts = self._facts()
        passed = records.read_note(self._ctx.config.cache_dir, note, dict) or {}
        if facts and passed.get("facts") == facts:
            return str(passed.get("text", ""))
        was_cached = any(map(self._is_downloaded, self._urls))
        verdict = self._verdict()
        if verdict.problem and was_cached:  # that may have been the last version's signature
            verdict = self._verdict()
        if verdict.problem:
            raise SignatureError(
                f"{self._label}: its signature could not be verified: {verdict.problem}"
            )
        text = verdict.text.decode(errors="replace")
        if self._wants_text and self._backend == "gpg" and not self._urls and not text:
            raise SignatureError(f"{self._label}: the part that is signed is empty")
        if facts:
            records.write_note(self._ctx.config.cache_dir, note, {"facts": facts, "text": text})
        return text

    @property
    def _label(self) -> str:
        return without_credentials(self._found.url)

    def _is_downloaded(self, url: str) -> bool:
        return _sources.is_remote(url) and os.path.exists(_sources.cache_path(self._ctx, url))

    def _facts(self) -> str | None:
        """A digest of all that gpg's verdict rests on, but for the date.

        So a revocation counts at once, but a file that is in place does not begin to fail on the
        day that its key expires. None for another backend, whose keys may be anywhere.
        """
        if self._backend != "gpg":
            return None
        ctx, place = self._ctx, self._place
        try:
            nearby = [url for url in self._urls if not _sources.is_remote(url)]
            contents = [_sources.open_source(ctx, url).read() for url in nearby]
        except SourceError:
            return None
        contents += map(keychain.content_of, (place.keys_file(ctx), place.trust_file(ctx)))
        digests = [digest_of(self._found.file.chunks()), *(digest_of([it]) for it in contents)]
        signers = (self._how.signed_by_any, self._how.signed_by_all)
        return digest_of([repr((digests, self._urls, signers, self._wants_text)).encode()])

    def _verdict(self) -> verifying.Verdict:
        """Signatures that do not pass are dropped from the cache."""
        try:
            detached = [self._signature(url) for url in self._urls]
        except SourceError as error:
            verdict = verifying.Verdict(str(error))
        else:
            verdict = self._ask_backend(self._on_disk(self._found), detached)
        if verdict.problem:
            for url in self._urls:
                _sources.drop_cached(self._ctx, url)
        return verdict

    def _signature(self, url: str) -> str:
        if self._backend != "gpg" and "://" not in url:
            return url  # a path, or the signature itself
        asking = Fetching(skip_verify=True, verify_ssl=self._how.verify_ssl)
        return self._on_disk(_sources.find_source(self._ctx, url, asking, reuse=True))

    def _on_disk(self, found: Found) -> str:
        is_there = isinstance(found.file, DiskFile)
        return found.file.origin if is_there else _sources.cache(self._ctx, found)

    def _ask_backend(self, path: str, detached: list[str]) -> verifying.Verdict:
        how = self._how
        signers = verifying.Signers(how.signed_by_any, how.signed_by_all)
        if self._backend == "gpg":
            wants_text = self._wants_text and not detached
            return verifying.verify(self._ctx, self._place, path, detached, signers, wants_text)
        given = {
            "signature": detached[0] if len(detached) == 1 else detached,
            "keyring": how.keyring,
            "gnupghome": how.gnupghome,
            **signers._asdict(),
        }
        arguments = {key: value for key, value in given.items() if value}
        answer = self._ctx.call(f"{self._backend}.verify", filename=path, **arguments)
        if isinstance(answer, dict) and answer.get("res") is True:
            return verifying.Verdict(None)
        message = answer.get("message") if isinstance(answer, dict) else None
        return verifying.Verdict(str(message or f"{self._backend}.verify did not accept it"))
