"""Looks at each compiled state as far as that can be done without a host."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list, split_commas
from localsalt.core.errors import LocalsaltError, UsageError, describe
from localsalt.core.registry import Function
from localsalt.engine import arguments, returners, slots
from localsalt.engine.chunks import Chunk
from localsalt.engine.graph import Graph
from localsalt.engine.state import context_for, functions_called
from localsalt.modules.file.diffs import Content
from localsalt.tools.review import window_guards
from localsalt.tools.review.contents import Body, Reader
from localsalt.tools.review.findings import Finding, Severity
from localsalt.tools.review.requisites import Linker, Links
from localsalt.tools.review.trace import Trace

_READS_OTHERS = re.compile(r"\{%[-+]?\s*(include|extends|.*with context)|show_full_context|^#!py")
_TAKE_A_RETURNER = ("module.run", "module.wait", "schedule.present")
_NAMES_FILES = (
    "name",
    "source",
    "sources",
    "contents_pillar",
    "dataset_pillar",
    "template",
    "mode",
)


class State(NamedTuple):
    """One call of a state function."""

    id: str
    function: str
    sls: str
    arguments: dict[str, Any]
    files: dict[str, Body]
    one_of_names: bool = False
    links: Links = Links()
    contents: Mapping[str, str | Content] = {}  # what `files` stand for
    problem: Finding | None = None  # why it lacks a file

    @property
    def key(self) -> tuple[str, str, str]:
        """What makes it the same state at another commit."""
        name = str(self.arguments["name"]) if self.one_of_names else ""
        return self.id, self.function.partition(".")[0], name


class Inspector:
    """`pinned` holds how the origins of files in pinned formulas start."""

    def __init__(
        self, survey: Trace, graph: Graph, pinned: tuple[str, ...], allows_strays: bool = False
    ) -> None:
        self._trace = survey
        self._graph = graph
        self._pinned = pinned
        self._allows_strays = allows_strays
        self._linker = Linker(graph)

    def inspect(self, ctx: Context, chunk: Chunk) -> State:
        ctx, links = context_for(ctx, chunk), Links()
        files: dict[str, Body] = {}
        contents: dict[str, str | Content] = {}
        known = len(self._trace.findings)
        with self._trace.templates_of(chunk.declaration.sls):
            self._check_references(ctx, chunk)
            if function := self._known(ctx, chunk, "states", chunk.function):
                files, contents = self._files(ctx, chunk, function)
            links = self._linker.links_of(ctx, chunk, function)
        problem = next(
            (it for it in self._trace.findings[known:] if it.severity != "warning"), None
        )
        written = {"name": chunk.name} | chunk.arguments
        if not chunk.declaration.was_given("order"):
            written.pop("order", None)
        state = State(chunk.id, chunk.function, chunk.declaration.sls, written, files)
        return state._replace(
            one_of_names=bool(chunk.position), links=links, contents=contents, problem=problem
        )

    def _complain(self, chunk: Chunk, cause: str, *argument: Any) -> None:
        self._trace.report("state", chunk.declaration.error(cause, *argument))

    def _known(
        self, ctx: Context, chunk: Chunk, kind: Any, name: str, key: str | None = None
    ) -> Function | None:
        function = ctx.catalog.find(ctx, kind, name)
        if function is None:
            self._complain(chunk, ctx.catalog.explain_missing(ctx, kind, name), key)
        return function

    def _check_references(self, ctx: Context, chunk: Chunk) -> None:
        """Those that a run follows only when the state's turn comes."""
        for key in ("listen", "listen_in"):
            for index, target in enumerate(as_list(chunk.arguments.get(key))):
                if target and self._graph.find(target) is None:
                    cause = f"{key}: {self._graph.explain_missing(target)}"
                    # A `listen_in` that names nothing fails only once this state has changed.
                    severity: Severity = "error" if key == "listen" else "warning"
                    dangling = chunk.declaration.error(cause, key, index)
                    self._trace.report("state", dangling, severity)
        for key, value in ({"name": chunk.name} | chunk.arguments).items():
            try:
                for name in slots.functions_in(value):
                    self._trace.ask(f"the slot {name}")
                    self._known(ctx, chunk, "modules", name, key)
            except UsageError as error:
                self._complain(chunk, error.cause, key)
        for key, name in _functions_called(ctx, chunk):
            self._known(ctx, chunk, "modules", name, key)
        if chunk.function in _TAKE_A_RETURNER:
            for cause in returners.objections(ctx, split_commas(chunk.arguments.get("returner"))):
                self._complain(chunk, cause, "returner")
        for key, cause in window_guards.mistakes(ctx, chunk):
            self._complain(chunk, cause, key)

    def _files(
        self, ctx: Context, chunk: Chunk, function: Function
    ) -> tuple[dict[str, Body], dict[str, str | Content]]:
        written = arguments.own_arguments(ctx, chunk, function)
        given = self._bound(chunk, function, written)
        reader, files, contents = Reader(ctx, self._trace, given or {}), {}, {}
        waits_for_slot = any("__slot__:" in str(written.get(key)) for key in _NAMES_FILES)
        try:
            if given is not None and not waits_for_slot:
                for path, content in reader.files(function, written):
                    files[path], contents[path] = Body.of(content), content
        except (LocalsaltError, TypeError, ValueError, AttributeError, LookupError) as error:
            self._trace.report("template", _placed(chunk, error))
        self._check_strays(chunk, function, reader)
        return files, contents

    def _bound(
        self, chunk: Chunk, function: Function, written: dict[str, Any]
    ) -> dict[str, Any] | None:
        for key, cause in arguments.refusals(chunk, function):
            self._complain(chunk, cause, key)
        for key, reason in function.refuses.items():
            if written.get(key) is not None:
                self._complain(chunk, f"{key!r} is not supported by {function.name}: {reason}", key)
        try:
            return function.signature.bind((), written)[1]
        except TypeError as error:
            self._complain(chunk, f"{function.name} {error}", _argument_in(chunk, str(error)))
            return None

    def _check_strays(self, chunk: Chunk, function: Function, reader: Reader) -> None:
        for key in arguments.strays(chunk, function):
            if arguments.feeds_template(chunk, function) and _may_read(
                chunk, function, reader, key
            ):
                continue
            error = arguments.stray_error(chunk, function, key)
            in_formula = error.location and error.location.file.startswith(self._pinned)
            severity: Severity = "warning" if in_formula or self._allows_strays else "error"
            self._trace.report("argument", error, severity)


def _may_read(chunk: Chunk, function: Function, reader: Reader, key: str) -> bool:
    """Whether a template may use the argument `key` as a variable."""
    texts = [found.file.read().decode(errors="replace") for found in reader.templates]
    if any(re.search(rf"\b{re.escape(key)}\b", text) for text in texts):
        return True
    unseen = any(map(_READS_OTHERS.search, texts)) or (not texts and "source" in chunk.arguments)
    return unseen and not arguments.spelling_hint(function, key)


def _functions_called(ctx: Context, chunk: Chunk) -> Iterator[tuple[str, str]]:
    """The execution functions that a state names, each with the argument that does."""
    for key in ("onlyif", "unless"):
        for test in as_list(chunk.arguments.get(key)):
            if isinstance(test, dict) and "fun" in test:
                yield key, str(test["fun"])
    yield from functions_called(ctx, chunk).items()


def _argument_in(chunk: Chunk, cause: str) -> str | None:
    return next((key for key in chunk.arguments if repr(key) in cause), None)


def _placed(chunk: Chunk, error: Exception) -> Exception:
    """An error with no line of its own gets that of the argument which led to it."""
    where = error.location if isinstance(error, LocalsaltError) else None
    if where and where.line and not where.file.startswith("the contents of "):
        return error
    cause = describe(error)
    keys = ["mode"] if "is not a mode" in cause else []
    keys += [key for key in chunk.arguments if key.startswith(("source", "contents", "dataset"))]
    placed = chunk.declaration.error(cause, *keys[:1])
    return type(error)(placed.cause, placed.location) if where else placed
