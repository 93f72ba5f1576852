"""What a `source:` argument names: a file in the state tree, on this host or on a server.

A source is a `salt://` URL, a `file://` URL, an absolute path, an `http://`, `https://` or
`ftp://` URL, or a list of these, of which the first that exists is used. An item of a list may be
`{url: checksum}`. Each function here takes the fields of `Fetching` as keywords.
"""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from localsalt.core.context import Context, Key
from localsalt.core.data import as_list
from localsalt.core.errors import SourceError, UsageError
from localsalt.core.redact import without_credentials
from localsalt.core.traits import Text
from localsalt.fileserver.roots import DiskFile, disk_file
from localsalt.fileserver.snapshot import SourceFile, normalise, parse_url
from localsalt.host import files
from localsalt.modules import _checksums
from localsalt.modules._checksums import Checksum

if TYPE_CHECKING:
    from localsalt.host.kept_parts import KeptPart

T = TypeVar("T")
_REMOTE = ("http://", "https://", "ftp://")
_FETCHED = Key[bool]("this run has downloaded the URL")


class Fetching(NamedTuple):
    """How a download is verified. It needs `source_hash`, `skip_verify` or `use_etag`.

    Without a checksum it is fetched once in each run; with one, only if the cache lacks it.

    Arguments:
        source_hash: The source's checksum, such as `sha256=...`, or the URL or path of a file that
            lists checksums. A download needs this, `skip_verify` or `use_etag`.
        source_hash_name: The file name to look for in that list of checksums.
        skip_verify: Accept the source without checking a checksum.
        verify_ssl: Check the certificate of an HTTPS server.
        use_etag: Accept a download without a checksum, and fetch it again only when the server's
            ETag has changed.
        signature: The URL of the source's detached signature, a list of such URLs, or True for an
            inline signature.
        source_hash_sig: As `signature`, but for the list of checksums that `source_hash` names.
        signed_by_any: Fingerprints of keys, at least one of which must have signed.
        signed_by_all: Fingerprints of keys, all of which must have signed.
        keyring: The file that holds the signers' public keys.
        gnupghome: The GnuPG folder that holds the signers' public keys.
        sig_backend: The module whose function `verify` checks the signature, such as `gpg` or
            `asymmetric`.
    """

    source_hash: str | None = None  # a checksum, or the source of a file that lists checksums
    source_hash_name: str | None = None  # the name to look for in that file
    skip_verify: bool = False
    verify_ssl: bool = True
    use_etag: bool = False
    signature: Any = None  # True for an inline signature, or the sources of detached ones
    source_hash_sig: Any = None  # the same, for the file that `source_hash` names
    signed_by_any: Any = None
    signed_by_all: Any = None
    keyring: str | None = None
    gnupghome: str | None = None
    sig_backend: str | None = "gpg"  # the module whose `verify` is called

    def check_signing(self, source: Any) -> None:
        """Raise a `UsageError` if the arguments about signatures do not fit together."""
        signers = self.signed_by_any or self.signed_by_all or self.keyring or self.gnupghome
        if self.signature or self.source_hash_sig or signers:
            from localsalt.modules import _signatures

            _signatures.require_sense(source, self)


class Found(NamedTuple):
    url: str  # the item of a list that was chosen
    file: SourceFile


class Sourced(NamedTuple, Generic[T]):
    """Content that is to be made from a source, which has not been looked for yet.

    A run looks wherever the source leads. A review looks only in the tree, and calls the same
    `make`, so a plan shows what a run would write.
    """

    source: Any
    make: Callable[[Found], T]
    fetching: Fetching = Fetching()
    template: str | None = None  # the engine with which `make` renders it
    path: str = ""  # the file that gets it, if one does

    def find(self, ctx: Context) -> Found:
        return find_source(ctx, self.source, self.fetching)

    def get(self, ctx: Context) -> T:
        return self.make(self.find(ctx))


def text_from(
    ctx: Context,
    source: Any,
    fetching: Fetching,
    template: str | None = None,
    context: Mapping[str, Any] | None = None,
    *,
    part_of: str = "",
) -> Sourced[Text]:
    """A source as it is, or rendered if `template` names an engine.

    A plan shows it by its URL, and as a piece of the file `part_of` if there is one.
    """

    def make(found: Found) -> Text:
        label = f"{part_of} (from {found.url})" if part_of else found.url
        return Text(label, render(ctx, found, template, context or {}) if template else found.file)

    return Sourced(source, make, fetching, template, part_of)


def decoded(text: Text) -> str:
    """The content as a string, from which `surrogateescape` gives the bytes back."""
    if isinstance(text.content, str):
        return text.content
    raw = text.content if isinstance(text.content, bytes) else text.content.read()
    return raw.decode(errors="surrogateescape")


def is_remote(url: str) -> bool:
    return url.startswith(_REMOTE)


def is_cacheable(url: str) -> bool:
    return url.startswith(("salt://", *_REMOTE))


def in_saltenv(ctx: Context, saltenv: str | None) -> Context:
    return ctx._replace(saltenv=saltenv) if saltenv else ctx


def open_source(ctx: Context, source: Any, **fetching: Any) -> SourceFile:
    """Raises `SourceError` if it is missing, cannot be fetched or has the wrong checksum."""
    return find_source(ctx, source, Fetching(**fetching)).file


def local_path(ctx: Context, source: Any, **fetching: Any) -> str:
    """A file on disk with the source's content and base name. Only read it: it may be shared."""
    found = find_source(ctx, source, Fetching(**fetching))
    return found.file.origin if isinstance(found.file, DiskFile) else cache(ctx, found)


def source_text(
    ctx: Context,
    source: Any,
    template: str | None = None,
    context: Mapping[str, Any] | None = None,
    **fetching: Any,
) -> str:
    """The source as text, rendered if `template` names an engine."""
    return decoded(text_from(ctx, source, Fetching(**fetching), template, context).get(ctx))


def render(
    ctx: Context,
    found: Found,
    template: str,
    context: Mapping[str, Any],
    content: bytes | None = None,
) -> str:
    """`content` is the source's, if it has been read already."""
    from localsalt.render.pipeline import render_template

    in_tree = found.url.startswith("salt://")
    path = normalise(parse_url(found.url, ctx.saltenv)[0]) if in_tree else None
    origin = without_credentials(found.url) if is_remote(found.url) else found.file.origin
    content = found.file.read() if content is None else content
    return render_template(ctx, content, template, origin=origin, path=path, context=context)


def find_source(
    ctx: Context, source: Any, fetching: Fetching, target: str | None = None, reuse: bool = False
) -> Found:
    """The first of the sources that exists.

    `target` is the file that will get the content: if that has the checksum already, it stands in
    for the download. With `reuse`, an unverified download from an earlier run will do.
    """
    fetching.check_signing(source)
    misses: list[str] = []
    for url, own_hash in _likeliest_first(ctx, source):
        how = fetching._replace(source_hash=own_hash) if own_hash else fetching
        if is_remote(url):
            fetch = partial(_remote, ctx, url, how, target, reuse, misses)
        else:
            fetch = partial(_nearby, ctx, url, how, target, misses)
        if how.signature or how.source_hash_sig:
            from localsalt.modules import _signatures

            file = _signatures.signed_source(ctx, url, how, fetch)
        else:
            file = fetch()
        if file is not None:
            return Found(url, file)
    if len(misses) == 1:
        raise SourceError(misses[0])
    raise SourceError(f"none of the sources exists: {'; '.join(misses) or 'the list is empty'}")


def _likeliest_first(ctx: Context, source: Any) -> Iterable[tuple[str, Any]]:
    """A formula lists many sources that do not exist, and a master would be asked for each."""
    if not (ctx.lazy_sources.loaded and ctx.sources.master and len(as_list(source)) > 1):
        return candidates_of(source)
    candidates = list(candidates_of(source))
    if all(url.startswith("salt://") for url, _ in candidates):
        places = {url: parse_url(url, ctx.saltenv) for url, _ in candidates}
        listed = {url: ctx.files.lists(normalise(path), env) for url, (path, env) in places.items()}
        candidates.sort(key=lambda candidate: not listed[candidate[0]])
    return candidates


def candidates_of(source: Any) -> Iterator[tuple[str, Any]]:
    """Each URL, with its own checksum or None."""
    for item in as_list(source):
        pair = isinstance(item, Mapping) and len(item) == 1
        url, checksum = next(iter(item.items())) if pair else (item, None)
        if not isinstance(url, str):
            raise UsageError(f"a source must be a URL or a path, not {item!r}")
        yield url, checksum


def _nearby(
    ctx: Context, url: str, how: Fetching, target: str | None, misses: list[str]
) -> SourceFile | None:
    in_tree = url.startswith("salt://")
    if in_tree:
        path, saltenv = parse_url(url, ctx.saltenv)
        file = ctx.files.find(path, saltenv)
        miss = f"{url} is not a file in the environment {saltenv!r}"
    elif (path := url.removeprefix("file://")).startswith("/"):
        file, miss = disk_file(path), f"{path} is not a file on this host"
    else:
        file = None
        miss = f"{url!r} is not an absolute path or a salt, file, http, https or ftp URL"
    if file is None:
        misses.append(without_credentials(miss))
    elif how.source_hash and not how.skip_verify:
        _verify_nearby(ctx, url, file, how, target)
    return file


def _verify_nearby(
    ctx: Context, url: str, file: SourceFile, how: Fetching, target: str | None
) -> None:
    try:
        expected = expected_checksum(ctx, url, how, target)
        _require_checksum(url, _checksums.digest_of(file.chunks(), expected.kind), expected)
    except (SourceError, UsageError) as error:
        if how.source_hash_sig or not url.startswith("salt://"):
            raise
        ctx.warn(str(error))  # Salt trusts its own tree, so trees carry stale checksums


def names_a_file(source_hash: Any) -> bool:
    """Whether a `source_hash` is the source of a file of checksums, rather than a checksum."""
    return "://" in str(source_hash) or str(source_hash).strip().startswith("/")


def expected_checksum(ctx: Context, url: str, how: Fetching, target: str | None = None) -> Checksum:
    """What `source_hash` says of `url`, fetching the file of checksums if it names one."""
    given = str(how.source_hash).strip()
    if not names_a_file(given):
        return _checksums.parse(given)
    if how.source_hash_sig:
        from localsalt.modules import _signatures

        listing = _signatures.signed_listing(ctx, given, how)
    else:
        listing = source_text(ctx, given, skip_verify=True, verify_ssl=how.verify_ssl)
    names = (how.source_hash_name, target, url.partition("?")[0])
    checksum = _checksums.find_in_listing(listing, names)
    if checksum is None:
        raise SourceError(f"{without_credentials(given)} holds no checksum")
    return checksum


class _MismatchError(SourceError):
    """A source does not have the checksum that `source_hash` gives."""


def _require_checksum(url: str, digest: str, expected: Checksum) -> None:
    if digest != expected.digest:
        raise _MismatchError(
            f"{without_credentials(url)} has the {expected.kind} checksum {digest}, "
            f"but source_hash says {expected.digest}"
        )


def require_verification(url: str, how: Fetching) -> None:
    if is_remote(url) and not (how.source_hash or how.skip_verify or how.use_etag):
        raise SourceError(
            f"{without_credentials(url)} cannot be verified: "
            "give source_hash, or set skip_verify or use_etag"
        )


def _remote(
    ctx: Context, url: str, how: Fetching, target: str | None, reuse: bool, misses: list[str]
) -> SourceFile | None:
    require_verification(url, how)
    path = cache_path(ctx, url)
    cached = disk_file(path)
    try:
        expected = None
        if how.source_hash and not how.skip_verify:
            expected = expected_checksum(ctx, url, how, target)
            for held in (target and disk_file(target), cached):
                if held and expected.matches(held.chunks()):
                    return held
        elif cached and ((reuse and not how.use_etag) or ctx.run.cache.get(_FETCHED, url)):
            return cached
    except SourceError as error:
        misses.append(str(error))
        return None
    return _download(ctx, url, how, expected, misses)


def _download(
    ctx: Context, url: str, how: Fetching, expected: Checksum | None, misses: list[str]
) -> SourceFile | None:
    """None if the server does not offer the file; once it does, any failure is an error."""
    from localsalt.host.kept_parts import kept_part

    path = cache_path(ctx, url)
    note = f"{os.path.dirname(path)}.etag"
    etag = files.read_text(note) if how.use_etag and not expected and os.path.exists(path) else None
    headers = {"If-None-Match": etag} if etag else {}
    with kept_part(ctx.config, url, expected.digest if expected else "") as part:
        try:
            if expected:
                new_etag: str | None = _receive_verified(ctx, url, part, how, expected)
            else:
                new_etag = _receive(ctx, url, part, headers, how)
        except SourceError as error:
            if part.was_offered or isinstance(error, _MismatchError):
                raise
            misses.append(str(error))
            return None
        if new_etag is not None:
            _make_room(ctx, path)
            part.move_to(path)
            files.write(note, new_etag)
    ctx.run.cache.put(_FETCHED, True, url)
    return disk_file(path)


def _receive(
    ctx: Context, url: str, part: KeptPart, headers: dict[str, str], how: Fetching
) -> str | None:
    """Complete `part`. Returns its ETag, or None if the cached copy is current."""
    from localsalt.host import downloads, resuming

    with resuming.download(ctx.config, url, part, headers, verify_ssl=how.verify_ssl) as got:
        if got.status in (304, 404, 410):
            part.discard()
        if headers and got.status == 304:
            return None
        downloads.require_success(url, got)
    return got.headers.get("etag", "")


def _receive_verified(
    ctx: Context, url: str, part: KeptPart, how: Fetching, expected: Checksum
) -> str:
    """Complete and verify `part`, unless the file is known to be wrong. Returns its ETag."""
    from localsalt.host import downloads, resuming
    from localsalt.host.wrong_downloads import WrongDownload

    wrong = WrongDownload(ctx.config, url, expected.digest)
    if reason := wrong.reason_to_skip(how.verify_ssl):
        raise _MismatchError(reason)
    part.hash_with(expected.kind)
    may_start_again = True
    while True:
        with resuming.download(
            ctx.config, url, part, {}, expected.matches, verify_ssl=how.verify_ssl
        ) as got:
            downloads.require_success(url, got)
        try:
            _require_checksum(url, part.digest(), expected)
        except _MismatchError as error:
            size, was_joined = part.size, part.is_joined
            part.restart()
            if was_joined and may_start_again:  # the pieces may be of two versions
                may_start_again = False
                continue
            wrong.note(str(error), got.headers, size)
            raise
        wrong.forget()
        return got.headers.get("etag", "")


def cache_path(ctx: Context, url: str) -> str:
    """Where the copy of a salt:// or remote source is kept. No credential is part of it."""
    if not is_remote(url):
        path, saltenv = parse_url(url, ctx.saltenv)
        return os.path.join(ctx.config.cache_dir, "files", normalise(saltenv), normalise(path))
    scheme, _, rest = url.partition("://")
    host, _, path = rest.partition("/")
    key = _checksums.digest_of([f"{scheme}://{host.rpartition('@')[2]}/{path}".encode()])[:32]
    name = path.partition("?")[0].partition("#")[0].rpartition("/")[2][-100:]
    return os.path.join(ctx.config.cache_dir, "downloads", key, name.lstrip(".") or "index")


def cache(ctx: Context, found: Found) -> str:
    """The path of a copy that is on this host for good, not in the tree."""
    if not found.url.startswith("salt://"):
        return found.file.origin
    path = cache_path(ctx, found.url)
    if not holds(path, found.file):
        store(ctx, path, found.file.chunks())
    return path


def drop_cached(ctx: Context, url: str) -> None:
    if is_cacheable(url):
        files.remove(cache_path(ctx, url))


def store(ctx: Context, path: str, content: str | Iterator[bytes]) -> str:
    """Write a file in the cache, which only its owner can enter."""
    _make_room(ctx, path)
    files.write(path, content)
    return path


def store_rendered(ctx: Context, label: str, text: str, advice: str) -> str:
    """The path of a rendered template in the cache. One that holds a secret is refused."""
    if ctx.secrets.found_in(text):
        raise SourceError(f"{label} renders to a secret, which is never cached: {advice}")
    name = _checksums.digest_of([text.encode(errors="surrogateescape")])
    return store(ctx, os.path.join(ctx.config.cache_dir, "rendered", name), text)


def _make_room(ctx: Context, path: str) -> None:
    folder = os.path.dirname(path)
    blocker = folder
    while not os.path.lexists(blocker):
        blocker = os.path.dirname(blocker)
    # A file of an earlier revision may stand where a folder now goes, or the other way round.
    if blocker.startswith(f"{ctx.config.cache_dir}/") and not os.path.isdir(blocker):
        files.remove(blocker)
    if os.path.isdir(path):
        files.remove(path)
    files.make_folders(os.path.dirname(ctx.config.cache_dir))
    files.make_folders(folder, files.Attributes(mode=0o700))


def holds(path: str, content: bytes | SourceFile, status: os.stat_result | None = None) -> bool:
    """Whether the file at `path` has just this content. Memory use is flat."""
    status = status or files.status(path)
    if status and status.st_size > files.CHUNK and stat.S_ISREG(status.st_mode):
        from localsalt.fileserver.git.tree import GitFile

        if isinstance(content, GitFile):
            return content.is_same_as(path)
    size = len(content) if isinstance(content, bytes) else content.size
    if status is None or status.st_size != size or not stat.S_ISREG(status.st_mode):
        return False
    if isinstance(content, bytes) or size <= files.CHUNK:
        with open(path, "rb", buffering=0) as whole:
            return whole.read() == (content if isinstance(content, bytes) else content.read())
    with open(path, "rb") as stream:
        return all(stream.read(len(chunk)) == chunk for chunk in content.chunks())
