"""States that put text into a file: append, prepend and blockreplace.

Arguments:
    text: A piece of text, or a list of pieces. Give this, `source` or `sources`.
"""

from __future__ import annotations

import os
import re
from itertools import zip_longest
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Changes, Converged, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Text, Undo, named_file
from localsalt.host import files
from localsalt.modules import _sources
from localsalt.modules._sources import Fetching, Sourced
from localsalt.modules.file import diffs
from localsalt.modules.file.arguments import absolute
from localsalt.modules.file.editing import Edit, edited, open_text
from localsalt.modules.file.patterns import found_either_way
from localsalt.modules.file.text import (
    MARKER_END,
    MARKER_START,
    Block,
    Markers,
    ended,
    has_lines,
    plain,
)
from localsalt.states.file.common import (
    Templating,
    accumulators,
    as_lines,
    ensure_parent,
    target_path,
    text_pieces,
)
from localsalt.states.file.edits import plan_edit


class TextSources(NamedTuple):
    """Files that hold the text.

    Arguments:
        source: The URL or path of a file that holds the text.
        source_hash: The checksum of `source`. Without it, a download is not verified.
        sources: A list of such files, all of which are used.
        source_hashes: The checksums of `sources`, in the same order.
        template: The engine that renders those files. With `null`, they are used as they are.
        defaults: A mapping of variables for the template.
        context: A mapping of variables for the template. They win over `defaults`.
    """

    source: Any = None
    source_hash: str | None = None
    sources: Any = None
    source_hashes: Any = None
    template: str | None = "jinja"
    defaults: Any = None
    context: Any = None

    def parts(self, ctx: Context, path: str = "") -> list[Sourced[Text]]:
        """Each file's text, as a piece of the file `path`."""
        if (self.source and self.sources) or (self.source_hash and self.source_hashes):
            raise UsageError("give source and source_hash, or sources and source_hashes")
        urls = [self.source] if self.source else as_list(self.sources)
        hashes = as_list(self.source_hash or self.source_hashes)[: len(urls)]
        variables = Templating(self.template, self.context, self.defaults).variables()
        parts = []
        for url, checksum in zip_longest(urls, hashes):
            fetching = Fetching(source_hash=checksum, skip_verify=not checksum)
            parts.append(
                _sources.text_from(ctx, url, fetching, self.template, variables, part_of=path)
            )
        return parts

    def texts(self, ctx: Context) -> list[str]:
        return _read(ctx, self.parts(ctx))


class _Collected(NamedTuple):
    """The texts of one accumulator."""

    path: str
    texts: list[Any]

    @property
    def content(self) -> str:
        return "".join(f"{text}\n" for text in self.texts)


def _source_texts(ctx: Context, name: str, sources: TextSources) -> list[Sourced[Text]]:
    return sources.parts(ctx, target_path(name))


def _block_parts(ctx: Context, name: str, sources: TextSources) -> list[_Collected | Sourced[Text]]:
    """What follows `content`: the accumulators that name this state, or else all; then sources."""
    path = target_path(name)
    every = accumulators(ctx, path)
    own = {key: entry for key, entry in every.items() if ctx.state_id in entry.dependants} or every
    collected = [_Collected(f"{path} (from {key})", entry.texts) for key, entry in own.items()]
    return [*collected, *sources.parts(ctx, path)]


def _read(ctx: Context, parts: list[Sourced[Text]]) -> list[str]:
    return [plain(_sources.decoded(part.get(ctx))) for part in parts]


def _pieces(ctx: Context, path: str, text: Any, parts: list[Sourced[Text]]) -> list[str]:
    if texts := _read(ctx, parts):
        return texts
    if text is None:
        raise UsageError("give text, source or sources")
    return [plain(piece) for piece in text_pieces(ctx, path, text)]


def _plan_addition(ctx: Context, edit: Edit, diff: str, makedirs: bool) -> Outcome:
    exists = os.path.exists(edit.path)
    if exists and not edit.changed:
        return Converged(f"File {edit.path} is in the correct state")

    def apply() -> Changes:
        if exists:
            edit.save(ctx)
        else:
            ensure_parent(edit.path, makedirs)
            files.write(edit.path, edit.new)
        return {"diff": diff} if edit.changed else {"new": edit.path}

    return Pending({"diff": diff} if exists else {"new": edit.path}, apply, f"add to {edit.path}")


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS, content=_source_texts)
def append(
    ctx: Context,
    name: str,
    text: Any = None,
    *,
    sources: TextSources,
    makedirs: bool = False,
    ignore_whitespace: bool = True,
    show_changes: bool = True,
) -> Outcome:
    """Add each piece of `text` that a file lacks at its end; the file is made if need be.

    Arguments:
        ignore_whitespace: A piece counts as present if it makes up whole lines, white space aside.
            With False, it counts if it occurs anywhere, as text or as a regular expression.

    Example:
        /etc/bash.bashrc:
          file.append:
            - text:
              - export HISTSIZE=5000
              - export EDITOR=vi
    """
    edit = open_text(absolute(name), missing_ok=True)
    old = edit.plain

    def is_there(piece: str) -> bool:
        if ignore_whitespace:
            return has_lines(old, piece)
        return found_either_way(piece, old, re.MULTILINE)

    pieces = _pieces(ctx, edit.path, text, _source_texts(ctx, edit.path, sources))
    addition = as_lines([piece for piece in pieces if not is_there(piece)])
    if not addition:
        return _plan_addition(ctx, edit, "", makedirs)
    edit = edit.to(ended(old) + addition)
    diff = diffs.lines_diff(ctx, edit.old.splitlines(), edit.new.splitlines(), joiner="\n")
    return _plan_addition(ctx, edit, diff if show_changes else diffs.HIDDEN, makedirs)


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS, content=_source_texts)
def prepend(
    ctx: Context,
    name: str,
    text: Any = None,
    *,
    sources: TextSources,
    makedirs: bool = False,
    header: bool | None = None,
    show_changes: bool = True,
) -> Outcome:
    """Add each piece of `text` that a file lacks at its start; the file is made if need be.

    Arguments:
        header: Add all of the text, unless the file starts with exactly those lines.
    """
    edit = open_text(absolute(name), missing_ok=True)
    pieces = _pieces(ctx, edit.path, text, _source_texts(ctx, edit.path, sources))
    old = edit.plain
    addition = as_lines([piece for piece in pieces if header or not has_lines(old, piece)])
    if not as_lines([old]).startswith(addition):
        edit = edit.to(addition + old)
    return _plan_addition(ctx, edit, edit.diff(ctx) if show_changes else diffs.HIDDEN, makedirs)


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS, content=_block_parts)
def blockreplace(
    ctx: Context,
    name: str,
    marker_start: str = MARKER_START,
    marker_end: str = MARKER_END,
    content: str | None = "",
    *,
    block: Block,
    sources: TextSources,
    append_newline: bool | None = None,
    backup: Any = ".bak",
    show_changes: bool = True,
) -> Outcome:
    """Keep `content` between the lines that hold the two markers.

    The texts of its accumulators and sources follow `content`. A file without the markers fails the
    state, unless an argument says where the block goes.

    Arguments:
        marker_start: The text in the line before the block.
        marker_end: The text in the line after the block.
        content: The text of the block.
        append_newline: True always adds a newline to the content, and False never does. By default
            it gets one if it ends without.
    """
    path = absolute(name)
    edit = open_text(path)
    parts = _block_parts(ctx, path, sources)
    lines = [content] if content else []
    lines += [text for part in parts if isinstance(part, _Collected) for text in part.texts]
    sourced = [part for part in parts if isinstance(part, Sourced)]
    body = "\n".join(map(str, lines)) + "".join(_read(ctx, sourced))
    markers = Markers(marker_start, marker_end)
    edit = edited(edit, lambda old: block.apply(old, markers, body, append_newline))
    return plan_edit(ctx, edit, backup, show_changes)
