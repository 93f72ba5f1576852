"""In an image: which states wait for the first boot, beyond those that say so themselves."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack

from localsalt.core.config.liveness import is_bake
from localsalt.core.context import Context
from localsalt.core.registry import traits_by_name
from localsalt.core.traits import InImage
from localsalt.engine.chunks import Chunk
from localsalt.engine.drift.fingerprint import CONTENT
from localsalt.engine.drift.footprints import footprint
from localsalt.engine.graph import Graph, Step
from localsalt.engine.requisites import Result
from localsalt.engine.state import deferred_result, functions_called, run_chunk
from localsalt.host import build_overrides
from localsalt.secrets.dependants import SecretNeeded, unknowns_of
from localsalt.secrets.placeholders import find_tokens

_SECRET = "it needs a secret"
_AFTER_A_START = ("retry", "check_cmd")
_DATABASE_FUNCTIONS = ("mysql.", "postgres.")


class DatabaseNeeded(BaseException):
    """No server answers. Not an `Exception`, or a function would go on with an empty answer."""


class Deferrals:
    """Holds back the states of one run that need a secret or a running system."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._unknowns = unknowns_of(ctx)
        self._lack_only_secrets: set[str] = set()  # the tags of those that wait for nothing else

    def hold(self, step: Step, results: Mapping[str, Result], is_due: bool = True) -> Result | None:
        """The result of a state that is deferred without being looked at; None if it may run.

        A state `is_due` if its requisites would otherwise have it run.
        """
        chunk, awaited = step.chunk, list(self._awaited(step, results))
        follows_only_secrets = all(it.tag in self._lack_only_secrets for it in awaited)
        if reason := self._own_reason(chunk):
            if reason == _SECRET and follows_only_secrets:
                self._lack_only_secrets.add(chunk.tag)
            return _held(chunk, reason)
        if not awaited:
            return None
        held = _held(chunk, f"it follows {awaited[0].function} {awaited[0].id}, which is deferred")
        if follows_only_secrets:
            self._lack_only_secrets.add(chunk.tag)
            if is_due and not step.is_probe and _enables_a_service(chunk):
                return self._with_service_enabled(chunk, held)
        return held

    def _with_service_enabled(self, chunk: Chunk, held: Result) -> Result:
        """A secret may reach a clone by other ways, and then its service must start at boot."""
        arguments = {key: it for key, it in chunk.arguments.items() if key not in _AFTER_A_START}
        once = Chunk(chunk.declaration, chunk.name, arguments)
        result = self.run(self._ctx, once, lambda ctx: run_chunk(ctx, once))
        if not result["result"] or not result["changes"]:
            return held  # its unit may be what is deferred
        comment = f"{chunk.name} is enabled\n{held['comment']}"
        return held | {"changes": result["changes"], "comment": comment}

    def _own_reason(self, chunk: Chunk) -> str | None:
        if self._unknowns and (
            chunk.tag not in self._unknowns.alike or find_tokens(chunk.as_data())
        ):
            return _SECRET
        if self._in_image(chunk) is InImage.NEEDS_LIVE:
            return "it needs a running system"
        for name in functions_called(self._ctx, chunk).values():
            if traits_by_name("modules", name).needs_live and not _asks_first(name):
                return f"{name} needs a running system"
        return None

    def _awaited(self, step: Step, results: Mapping[str, Result]) -> Iterator[Chunk]:
        """The deferred states that hold this one back."""
        for earlier, kinds in step.needs.items():
            result = results.get(earlier.chunk.tag, {})
            is_needed = not all(kind.startswith("onfail") for kind in kinds)
            if not (is_needed and result.get("deferred")):
                continue
            if self._holds_back(earlier.chunk, result, step.chunk):
                yield earlier.chunk

    def _holds_back(self, deferred: Chunk, result: Result, dependant: Chunk) -> bool:
        if result.get("__state_ran__") is False:
            return True
        in_image = self._in_image(deferred)
        if in_image in (InImage.AT_BOOT, InImage.STARTS_AT_BOOT):
            # Files, packages and users can be put in place before it takes effect.
            return self._in_image(dependant) is InImage.COMMAND
        return in_image is not InImage.NOTIFIES

    def _in_image(self, chunk: Chunk) -> InImage:
        return self._ctx.catalog.traits_of(self._ctx, "states", chunk.function).in_image

    def run(self, ctx: Context, chunk: Chunk, work: Callable[[Context], Result]) -> Result:
        """Do the work of one state, which is deferred if it turns out to read a secret."""
        if self._unknowns:
            ctx = ctx._replace(lazy_pillar=self._unknowns.guarded)
        modes = ctx.run.modes
        modes.may_lack_database = any(map(_asks_first, functions_called(ctx, chunk).values()))
        try:
            with ExitStack() as stack:
                for path in _files_written(ctx, chunk):
                    stack.enter_context(build_overrides.suspended(path))
                return work(ctx)
        except SecretNeeded:
            self._lack_only_secrets.add(chunk.tag)
            return _held(chunk, _SECRET)
        except DatabaseNeeded as cause:
            return _held(chunk, f"the database server does not answer ({cause})")
        finally:
            modes.may_lack_database = False


def _enables_a_service(chunk: Chunk) -> bool:
    if chunk.function == "service.running":
        return chunk.arguments.get("enable") is not None
    return chunk.function == "service.enabled"


def _asks_first(function: str) -> bool:
    """Whether a function is tried before it is deferred: a build may have started its server."""
    return function.startswith(_DATABASE_FUNCTIONS) and not is_bake()


def unheard_changes(graph: Graph, results: Mapping[str, Result]) -> Iterator[str]:
    """The tags of changed states to which a deferred one would have reacted."""
    for step in graph.steps:
        result = results.get(step.chunk.tag, {})
        if not result.get("deferred"):
            continue
        if traits_by_name("states", step.chunk.function).in_image is InImage.STARTS_AT_BOOT:
            continue
        for earlier, kinds in step.needs.items():
            is_heard = any(kind.startswith(("onchanges", "watch")) for kind in kinds)
            if is_heard and results.get(earlier.chunk.tag, {}).get("changes"):
                yield earlier.chunk.tag


def _held(chunk: Chunk, reason: str) -> Result:
    return deferred_result(chunk.name, reason) | {"__state_ran__": False}


def _files_written(ctx: Context, chunk: Chunk) -> set[str]:
    """The files that a state may read and write, and so must find as the image has them."""
    managed = {path for path, depth in footprint(ctx, chunk).items() if depth == CONTENT}
    return managed | {str(chunk.name)}
