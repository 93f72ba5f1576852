"""file.managed, and the accumulators that feed its templates."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import MISSING, as_list, traverse
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Applied, Converged, Failed, Outcome, Pending
from localsalt.core.redact import without_credentials
from localsalt.core.registry import state
from localsalt.core.traits import Attributes, Content, InImage, Makes, Managed, Undo
from localsalt.core.tuples import NamedTuple
from localsalt.fileserver.roots import DiskFile
from localsalt.fileserver.snapshot import SourceFile
from localsalt.host import files
from localsalt.modules import _sources
from localsalt.modules._sources import Fetching, Found, Sourced
from localsalt.modules.file import diffs
from localsalt.modules.file.arguments import Owner, absolute, mode_text
from localsalt.render import reuse
from localsalt.states.file.common import (
    WINDOWS,
    Accumulator,
    Templating,
    accumulator_variables,
    accumulators,
    as_lines,
    target_path,
    text_pieces,
)
from localsalt.states.file.writing import Encoding, Wanted, Writing, plan_file

REFUSED = WINDOWS


class Contents(NamedTuple):
    """Content that stands in the state, the pillar or the grains.

    Arguments:
        contents: The content itself, as text or as a list of lines.
        contents_pillar: The pillar key that holds the content, such as `shop:motd`, or a list of
            such keys.
        contents_grains: The grain that holds the content, or a list of grains.
        contents_newline: End such content with a newline. False takes any final newline off.
        contents_delimiter: What separates the levels of a key in `contents_pillar` and
            `contents_grains`.
        allow_empty: With False, the state fails if such content is empty.
    """

    contents: Any = None
    contents_pillar: Any = None
    contents_grains: Any = None
    contents_newline: bool = True
    contents_delimiter: str = ":"
    allow_empty: bool = True


class Ignoring(NamedTuple):
    """Differences that are written, but that set off no `watch` or `onchanges`.

    Arguments:
        ignore_ordering: If only the order of lines changes, write the file but set off no `watch`
            or `onchanges`.
        ignore_whitespace: As `ignore_ordering`, and also overlook empty lines and white space at
            the ends of lines.
        ignore_comment_characters: As `ignore_ordering`, and also overlook comments that start with
            this text, or with one in this list.
    """

    ignore_ordering: bool = False
    ignore_whitespace: bool = False
    ignore_comment_characters: Any = None

    def essence(self, content: bytes) -> list[str]:
        lines = content.decode(errors="surrogateescape").splitlines()
        for mark in as_list(self.ignore_comment_characters or None):
            lines = [
                line.partition(str(mark))[0] for line in lines if not line.startswith(str(mark))
            ]
        if self.ignore_whitespace:
            lines = [line.strip() for line in lines if line.strip()]
        return sorted(lines)  # Salt overlooks the order under any of the three


def _managed_file(
    ctx: Context, name: str, source: Any, replace: bool, contents: Contents
) -> list[Managed]:
    """The file's mode, owner and presence, and its content if it is given one to `replace`."""
    has_content = source is not None or _inline_count(contents) > 0
    return [Content(name) if has_content and replace else Attributes(name)]


def _content(
    ctx: Context,
    name: str,
    source: Any,
    mode: Any,
    *,
    owner: Owner,
    contents: Contents,
    templating: Templating,
    encoding: Encoding,
    fetching: Fetching,
    writing: Writing,
    **variables: Any,
) -> Wanted | Sourced[Wanted]:
    """The file as it should be."""
    _require_one_origin(source, contents, mode)
    fetching.check_signing(source)
    wanted = without_content(target_path(name), owner, mode, writing)
    if _inline_count(contents):
        return with_contents(ctx, wanted, contents, templating, encoding)
    if not source:
        return wanted

    def make(found: Found) -> Wanted:
        return with_source(ctx, wanted, found, templating, variables, is_keep(mode))

    return Sourced(source, make, fetching, templating.template, wanted.path)


@state(
    refuses=REFUSED,
    manages=_managed_file,
    undo=Undo.FILES,
    in_image=InImage.RUNS,
    content=_content,
    owns_file=True,
)
def managed(
    ctx: Context,
    name: str,
    source: Any = None,
    *,
    mode: Any = None,
    replace: bool = True,
    create: bool = True,
    keep_source: bool | None = None,
    selinux: Any = None,
    owner: Owner,
    contents: Contents,
    templating: Templating,
    encoding: Encoding,
    fetching: Fetching,
    writing: Writing,
    ignoring: Ignoring,
    **variables: Any,
) -> Outcome:
    """Give a file its content, owner and mode.

    Give the content in one of `source`, `contents`, `contents_pillar` and `contents_grains`. With
    none of them, a file that exists keeps its content, and a new one is empty.

    A template sees `context`, `defaults` and `accumulator`. One that comes from `source` also sees
    `name`, `source`, `user`, `group` and `mode`.

    Arguments:
        source: A `salt://`, `file://`, `http://`, `https://` or `ftp://` URL, or an absolute path.
            Of a list, the first that exists is used.
        mode: The mode of the file. `keep` copies the mode of a source that is not a download.
        replace: With False, a file that exists keeps its content, and gets only its owner and mode.
        keep_source: A download stays in the cache unless this is False. True keeps a `salt://`
            source there too.
        selinux: A mapping of any of `seuser`, `serole`, `setype` and `serange` to that part of the
            file's SELinux label.
        ...: Any other argument is a variable for a template that comes from `source`.

    Example:
        /etc/shop/shop.conf:
          file.managed:
            - source: salt://shop/shop.conf.jinja
            - template: jinja
            - context:
                port: 8080
            - user: root
            - mode: '0644'
            - makedirs: true

        /etc/motd:
          file.managed:
            - contents: This host is managed from Git.
    """
    path = absolute(name)
    _require_one_origin(source, contents, mode)
    if not create and not os.path.isfile(path):
        return Converged(f"File {path} does not exist, and create is off")
    if not replace and os.path.exists(path):
        outcome = plan_file(ctx, without_content(path, owner, mode, writing))
        return _labelled(ctx, outcome, path, selinux)
    content = _content(
        ctx,
        path,
        source,
        mode,
        owner=owner,
        contents=contents,
        templating=templating,
        encoding=encoding,
        fetching=fetching,
        writing=writing,
        **variables,
    )
    if isinstance(content, Sourced):
        target = None if content.template else path
        found = _sources.find_source(ctx, source, fetching, target, reuse=keep_source is not False)
        wanted = content.make(found)
        outcome = plan_file(ctx, wanted)
        if content.template and isinstance(outcome, Pending) and _is_at(found.file, path):
            raise UsageError(f"{path} is its own source, so rendering would destroy the template")
        if keep_source:
            _sources.cache(ctx, found)
        elif keep_source is False:
            outcome = _dropping_source(ctx, outcome, found.url)
    else:
        wanted = content
        outcome = plan_file(ctx, wanted)
    outcome = _ignoring(outcome, wanted, ignoring) if any(ignoring) else outcome
    return _labelled(ctx, outcome, path, selinux)


def _labelled(ctx: Context, outcome: Outcome, path: str, selinux: Any) -> Outcome:
    if selinux is None:
        return outcome
    from localsalt.states.file.labelling import with_label

    return with_label(ctx, outcome, path, selinux)


def _is_at(file: SourceFile, path: str) -> bool:
    return isinstance(file, DiskFile) and os.path.realpath(file.origin) == os.path.realpath(path)


def _inline_count(contents: Contents) -> int:
    """How many of `contents`, `contents_pillar` and `contents_grains` are given."""
    return sum(value is not None for value in contents[:3])


def _require_one_origin(source: Any, contents: Contents, mode: Any) -> None:
    inline = _inline_count(contents)
    if inline + bool(source) > 1:
        raise UsageError("give only one of source, contents, contents_pillar and contents_grains")
    if inline and is_keep(mode):
        raise UsageError("mode: keep needs a source to take the mode from")


def without_content(path: str, owner: Owner, mode: Any, writing: Writing) -> Wanted:
    """A file with its owner and mode. `mode: keep` is settled once its source is found."""
    return Wanted(path, None, owner.with_mode(None if is_keep(mode) else mode), writing)


def is_keep(mode: Any) -> bool:
    return isinstance(mode, str) and mode.lower() == "keep"


def with_source(
    ctx: Context,
    wanted: Wanted,
    found: Found,
    templating: Templating,
    variables: Mapping[str, Any],
    keep_mode: bool,
) -> Wanted:
    path, _, permissions, how, _, _ = wanted
    content: diffs.Content = found.file
    if templating.template and (raw := _template_of(found.file)) is not None:
        user, group, mode = permissions
        known = {
            "name": path,
            "source": without_credentials(found.url),
            "user": user,
            "group": group,
            "attrs": how.attrs,
        }
        known["mode"] = None if mode is None else mode_text(mode)
        context = {
            **variables,
            **known,
            **templating.variables(),
            **accumulator_variables(ctx, path),
        }
        content = _rendered(ctx, path, found, templating.template, context, raw)
    if keep_mode and not _sources.is_remote(found.url):
        permissions = permissions._replace(mode=found.file.mode)
    return Wanted(path, content, permissions, how, from_source=True)


def _rendered(
    ctx: Context, path: str, found: Found, engine: str, context: dict[str, Any], raw: bytes
) -> bytes:
    """The content that the template `raw` gives the file `path`."""

    def render(ctx: Context) -> bytes:
        return Encoding().encode(_sources.render(ctx, found, engine, context, raw))

    if engine != "jinja" or not found.url.startswith("salt://"):
        return render(ctx)
    return reuse.render_content(ctx, path, found.url, raw, context, render)


def _template_of(file: SourceFile) -> bytes | None:
    """None for binary data: an image in a folder of templates is copied as it is."""
    if file.size > files.CHUNK and diffs.is_binary(file):
        return None
    content = file.read()
    try:
        content.decode()
    except UnicodeDecodeError:
        return None if diffs.is_binary(content, 2048) else content
    return content


def with_contents(
    ctx: Context, wanted: Wanted, contents: Contents, templating: Templating, encoding: Encoding
) -> Wanted:
    value = _value_of(ctx, contents)
    if not value and not contents.allow_empty:
        raise UsageError(f"the contents of {wanted.path} are empty, and allow_empty is off")
    if isinstance(value, bytes):
        try:
            value = value.decode(encoding.encoding or "utf-8")
        except UnicodeDecodeError:
            if templating.template:
                raise UsageError("binary contents cannot be a template") from None
            return wanted._replace(content=value)
    if value is None:
        return wanted
    if value == []:
        raise UsageError(f"the contents of {wanted.path} are an empty list")
    text = as_lines(text_pieces(ctx, wanted.path, value))
    if not contents.contents_newline:
        text = text.rstrip("\n")
    if templating.template:
        from localsalt.render.pipeline import render_template

        context = templating.variables() | accumulator_variables(ctx, wanted.path)
        origin = f"the contents of {wanted.path}"
        text = render_template(ctx, text, templating.template, origin=origin, context=context)
    secret = bool(encoding.encoding) and ctx.secrets.found_in(text)
    return wanted._replace(content=encoding.encode(text), secret=secret)


def _value_of(ctx: Context, contents: Contents) -> Any:
    if contents.contents is not None:
        return contents.contents
    from_pillar = contents.contents_pillar is not None
    keys = contents.contents_pillar if from_pillar else contents.contents_grains
    data = ctx.pillar if from_pillar else ctx.grains
    values = []
    for key in as_list(keys):
        values.append(traverse(data, str(key), MISSING, contents.contents_delimiter))
        if values[-1] is MISSING:
            raise UsageError(f"there is no {'pillar' if from_pillar else 'grain'} {key!r}")
    return "\n".join(map(str, values)) if isinstance(keys, list) else values[0]


def _dropping_source(ctx: Context, outcome: Outcome, url: str) -> Outcome:
    if not isinstance(outcome, Pending):
        _sources.drop_cached(ctx, url)
        return outcome

    def apply() -> Applied:
        try:
            return outcome.apply()
        finally:
            _sources.drop_cached(ctx, url)

    return outcome._replace(apply=apply)


def _ignoring(outcome: Outcome, wanted: Wanted, ignoring: Ignoring) -> Outcome:
    if not isinstance(outcome, Pending) or outcome.changes.keys() != {"diff"}:
        return outcome
    if wanted.content is None or not os.path.isfile(wanted.path):
        return outcome
    with open(wanted.path, "rb") as stream:
        same = ignoring.essence(stream.read()) == ignoring.essence(diffs.bytes_of(wanted.content))
    return outcome._replace(triggers=not same)


def _collect(ctx: Context, name: str, filename: str, text: Any) -> None:
    """Add to the accumulator. The text becomes content in the state that uses it."""
    if text is None or not ctx.dependants:
        return
    entry = accumulators(ctx, target_path(filename)).setdefault(name, Accumulator([], set()))
    entry.dependants.update(ctx.dependants)
    for item in as_list(text):
        if item not in entry.texts:
            entry.texts.append(item)


def _fed_file(ctx: Context, filename: str) -> list[Managed]:
    """The file `filename`."""
    return [Content(filename)]


@state(
    manages=_fed_file, undo=Undo.FILES, in_image=InImage.RUNS, content=_collect, makes=Makes.NOTHING
)
def accumulated(ctx: Context, name: str, filename: str, text: Any) -> Outcome:
    """Collect `text` for the file `filename`, whose state this one names in `require_in`.

    A template of file.managed reads it as the list `accumulator[name]`; file.blockreplace adds it
    to its block.

    Arguments:
        name: The name of the accumulator. Several states may add to one.
        filename: The path of the file that the text is for.
        text: A piece of text, or a list of pieces.
    """
    if text is None:
        return Failed(f"the accumulator {name} has no text")
    if not ctx.dependants:
        return Failed(f"nothing uses the accumulator {name}: name a file state in require_in")
    _collect(ctx, name, absolute(filename), text)
    return Converged(f"The accumulator {name} of {filename} has the text")
