"""Reuses what a file rendered to, while everything that the rendering read is the same.

A file is first rendered in isolation (`isolation.py`), which notes each thing that it reads
(`reads.py`). The result is kept with a digest of those things (`store.py`). A later run reads
them again, and takes the result if the digest is the same. A file that needs more than isolation
offers, such as a command or the clock, is rendered in the ordinary way every time.

Of an SLS the data is kept, but only if it comes out the same with every secret taken away
(`blanking.py`). Of a managed file's template only a digest is kept, which shows whether the file on
the host holds that text already.
"""

from __future__ import annotations

import contextlib
import logging
import os
import stat
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from localsalt.core.context import Context, Key, Lazy, log
from localsalt.core.errors import LocalsaltError, Location
from localsalt.core.redact import without_credentials
from localsalt.fileserver.snapshot import SourceFile
from localsalt.render import pipeline
from localsalt.render.pipeline import Document
from localsalt.render.reuse import reads
from localsalt.render.reuse.reads import NotReusable, Question, give_up
from localsalt.render.reuse.store import Entry, Store, open_store, packed, unpacked
from localsalt.render.runaways import RunawayError

if TYPE_CHECKING:
    from localsalt.render.reuse.isolation import Isolation

T = TypeVar("T")
_STORE = Key[Store | None]("the renderings of earlier runs")


def render_sls(ctx: Context, file: SourceFile, path: str, sls: str) -> Document:
    """As `pipeline.render_sls`, for a file of the state tree."""
    store = _store_of(ctx)
    if store is not None and not reads.is_too_large(file):
        place, given = ("sls", ctx.saltenv, sls), (path, reads.identity_of(file))
        if found := _reused(ctx, store, place, given, _Sls(ctx, file, path, sls)):
            return found
    return _ordinarily(ctx, lambda ctx: pipeline.render_sls(ctx, file, path, sls))


def render_content(
    ctx: Context,
    target: str,
    url: str,
    template: bytes,
    variables: Any,
    render: Callable[[Context], bytes],
) -> bytes:
    """What `render` gives as the content of the file `target`.

    Besides its context, it may use only the `template` from `url`, and its `variables`.
    """
    store = _store_of(ctx)
    if store is None:
        return render(ctx)
    content = _Content(store, target, url, template, render)
    found = _reused(ctx, store, ("file", target), (url, template, variables), content)
    return _ordinarily(ctx, render) if found is None else found


def save(ctx: Context) -> None:
    """Leave what this run has rendered for the next one."""
    if store := ctx.run.cache.get(_STORE):
        store.save()


class _Rendering(Protocol[T]):
    """One kind of thing that can be rendered, kept, and restored by a later run."""

    def render(self, ctx: Context) -> T:
        """Render it afresh."""

    def keep(self, result: T, isolation: Isolation) -> bytes | None:
        """What to store of the result; None if nothing may be stored."""

    def restore(self, kept: bytes, read: dict[Question, bytes]) -> T | None:
        """The result, from what was stored; None if it must be rendered after all."""

    def own_text(self) -> str:
        """Its name and its template, which are no secret."""


class _Sls:
    """An SLS file, of which the data is kept."""

    def __init__(self, ctx: Context, file: SourceFile, path: str, sls: str) -> None:
        self._ctx, self._file, self._path, self._sls = ctx, file, path, sls

    def render(self, ctx: Context) -> Document:
        # `tplpath` names the commit, so a file that reads it could not outlast one.
        variables = {"tplpath": Lazy(give_up)}
        return pipeline.render_sls(ctx, self._file, self._path, self._sls, variables)

    def keep(self, result: Document, isolation: Isolation) -> bytes | None:
        text = result.text
        if text is None or self._ctx.secrets.found_in(text) or without_credentials(text) != text:
            return None
        if isolation.has_read_secrets:  # as a map file does, which serves templates too
            without = _isolated(self._ctx, blanks=True).run(self.render)
            if without.text != text:
                return None
        return packed(result.data)

    def restore(self, kept: bytes, read: dict[Question, bytes]) -> Document:
        def again() -> Document | None:
            return _alone(reads.as_it_was(self._ctx, read), self.render)

        return _Reused(unpacked(kept), self._file.origin, again)

    def own_text(self) -> str:
        return f"{self._path} {self._file.read().decode(errors='replace')}"


class _Content:
    """The content of a managed file, of which only a digest is kept."""

    def __init__(
        self,
        store: Store,
        target: str,
        url: str,
        template: bytes,
        render: Callable[[Context], bytes],
    ) -> None:
        self._store, self._target, self._url, self._template = store, target, url, template
        self._render = render

    def render(self, ctx: Context) -> bytes:
        return self._render(ctx)

    def keep(self, result: bytes, isolation: Isolation) -> bytes:
        return self._store.digest(result)

    def restore(self, kept: bytes, read: dict[Question, bytes]) -> bytes | None:
        held = _content_of(self._target)
        return held if held is not None and self._store.digest(held) == kept else None

    def own_text(self) -> str:
        return f"{self._url} {self._template.decode(errors='replace')}"


def _reused(
    ctx: Context, store: Store, place: tuple[str, ...], given: Any, rendering: _Rendering[T]
) -> T | None:
    """The kept result, or else one that is rendered in isolation and kept. None if it cannot be."""
    try:
        start = packed((place, given, reads.setting_of(ctx)))
        entry = store.get(place)
        read = reads.answers(ctx, entry.questions) if entry else {}
        if entry and entry.inputs == store.digest(start, *read.values()):
            if entry.result is None:
                return None
            if (restored := rendering.restore(entry.result, read)) is not None:
                return restored
    except (NotReusable, Exception):  # the ordinary rendering reports a fault, if it meets it
        return None

    isolation, result = _isolated(ctx), None
    try:
        result = isolation.run(rendering.render)
        kept = rendering.keep(result, isolation)
    except (NotReusable, Exception) as error:
        if result is None and isinstance(error, RunawayError):
            raise  # it would only take as long again
        kept = None  # noted too, so that the next run does not try in vain
    with contextlib.suppress(OSError, LocalsaltError):  # a state may have removed a pillar file
        if isolation.may_store_questions(rendering.own_text):
            inputs = store.digest(start, *isolation.read.values())
            store.put(place, Entry(tuple(isolation.read), inputs, kept))
    return result


def _isolated(ctx: Context, blanks: bool = False) -> Isolation:
    from localsalt.render.reuse.isolation import Isolation

    return Isolation(ctx, blanks)


def _ordinarily(ctx: Context, render: Callable[[Context], T]) -> T:
    try:
        return render(ctx)
    finally:
        reads.forget_files(ctx)  # the template may have written to the tree


def _alone(ctx: Context, render: Callable[[Context], Document]) -> Document | None:
    """A kept SLS, rendered again with no effect on the run; None if that is no longer possible."""
    try:
        return _isolated(ctx).run(render)
    except (NotReusable, Exception):
        return None


class _Reused(Document):
    """A document whose text is rendered only if a message needs a line's number."""

    def __init__(self, data: Any, origin: str, render: Callable[[], Document | None]) -> None:
        super().__init__(data, origin)
        self._rendered = Lazy(render)

    def locate(self, *path: Any) -> Location:
        document = self._rendered.get()
        return document.locate(*path) if document else Location(self.origin)


def _content_of(path: str) -> bytes | None:
    """What a file on the host holds; None unless it is a regular one of a moderate size."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode) or status.st_size > reads.LARGEST_FILE:
            return None
        with open(path, "rb", buffering=0) as stream:
            return stream.read()
    except OSError:
        return None


def _store_of(ctx: Context) -> Store | None:
    """The store, if this is an ordinary run of this host's own tree."""
    modes = ctx.run.modes
    if modes.placeholders or modes.unknowns or modes.untrusted or modes.decrypt_on_demand:
        return None
    if not (ctx.live and ctx.catalog.is_of_this_host and ctx.config["reuse_rendering"]):
        return None
    if ctx.sources.master or ctx.files is not ctx.sources.states:
        return None
    if log.isEnabledFor(logging.DEBUG):  # what templates give to `log.debug` is wanted
        return None
    return ctx.once(_STORE, lambda: open_store(ctx.config, ctx.secrets))
