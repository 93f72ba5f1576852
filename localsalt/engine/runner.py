"""Takes the steps of a graph in order, and gathers their results."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING

from localsalt.bus import standard_events
from localsalt.core.context import Context, Lazy
from localsalt.core.data import as_list
from localsalt.core.redact import MASK
from localsalt.core.state_tag import make_tag
from localsalt.core.traits import InImage
from localsalt.engine.chunks import Chunk
from localsalt.engine.graph import Graph, Step, split_target
from localsalt.engine.keywords import GUARDS
from localsalt.engine.requisites import Readiness, Result, changed, judge, sets_off
from localsalt.engine.state import new_result, run_chunk

if TYPE_CHECKING:
    from localsalt.engine.deferral import Deferrals
    from localsalt.engine.parallel import Background

_LONGEST_SUFFIX = 900  # a name may be a whole script, and a tag is bounded
log = logging.getLogger("localsalt")


class Runner:
    """Runs the steps of a graph, or some of them, as their requisites allow."""

    def __init__(self, ctx: Context, graph: Graph, steps: list[Step] | None = None) -> None:
        self._graph = graph
        self._steps = graph.steps if steps is None else steps
        self._total = sum(1 for step in self._steps if not step.is_probe)
        self._results: dict[str, Result] = {}
        all_low = Lazy(lambda: [step.chunk.as_data() for step in graph.steps if not step.is_probe])
        self._ctx = ctx._replace(all_low=all_low, results=self._results)
        self._probes: dict[str, Result] = {}
        self._background: dict[str, tuple[Chunk, Background]] = {}
        self._postponed: list[Step] = []  # parallel steps whose requisites are still running
        self._has_failed_hard = False
        self._jid = standard_events.jid_of(ctx)  # settled before any state forks
        self._deferrals: Deferrals | None = None
        if not ctx.live:
            from localsalt.engine import deferral

            self._deferrals = deferral.Deferrals(ctx)

    def run(self) -> dict[str, Result]:
        """Run the steps and the listeners. Returns the results by tag, in the order of the run."""
        for step in self._steps:
            self._ctx.run.planned.setdefault(step.chunk.module, []).append(str(step.chunk.name))
        for step in self._steps:
            if step.chunk.tag in self._results:  # settled at its probe
                continue
            if (self._background or self._postponed) and self._is_postponed(step):
                continue
            if self._has_failed_hard:
                break
            self._take_unless_stopped(step)
        while self._postponed:
            self._take_postponed(wait=True)
        self._wait_for(list(self._background))
        self._run_listeners()
        return self._results

    def _take_unless_stopped(self, step: Step) -> None:
        if self._ctx.run.stop_requested:
            self._pass_over(step.chunk, False, "Not run: the run was told to stop")
            return
        self._take(step)
        if self._fails_hard(step.chunk):
            self._has_failed_hard = True
            self._postponed.clear()

    def _is_postponed(self, step: Step) -> bool:
        """Put off a parallel step whose requisites still run, so that later steps can go on.

        Any other step waits here, and postponed ones start meanwhile as their turns come.
        """
        if self._postponed:
            self._take_postponed(wait=False)
        is_parallel = step.chunk.arguments.get("parallel") and not step.is_probe
        if is_parallel and not self._has_failed_hard and self._must_wait(step):
            self._postponed.append(step)
            return True
        while self._postponed and self._must_wait(step):
            self._take_postponed(wait=True)
        return False

    def _must_wait(self, step: Step) -> bool:
        return any(
            earlier in self._postponed or earlier.chunk.tag in self._background
            for earlier in step.needs
        )

    def _take_postponed(self, wait: bool) -> None:
        """Take the postponed steps whose requisites have ended; with `wait`, once a state ends."""
        from localsalt.engine.parallel import ended, first_to_end

        running = {tag: process for tag, (_, process) in self._background.items()}
        self._wait_for([first_to_end(running)] if wait and running else ended(running))
        # Taking one step may end another's requisite, so each search starts afresh.
        while step := next((it for it in self._postponed if not self._must_wait(it)), None):
            self._postponed.remove(step)
            self._take_unless_stopped(step)

    def succeeded(self) -> bool:
        """Whether no state has failed.

        A failure is forgiven if an `onfail` state with `onfail_stop: False` has mended it.
        """
        forgiven = {
            failed.chunk.tag
            for step in self._steps
            if step.chunk.arguments.get("onfail_stop") is False
            and self._results.get(step.chunk.tag, {}).get("result") is True
            for failed, kinds in step.needs.items()
            if "onfail" in kinds
        }
        return all(r["result"] is not False or tag in forgiven for tag, r in self._results.items())

    def _take(self, step: Step) -> None:
        chunk = step.chunk
        readiness = judge(self._requisite_results(step)) if step.needs else Readiness.RUN
        is_due = readiness in (Readiness.RUN, Readiness.RUN_AND_REACT)
        if readiness is Readiness.BLOCKED:
            self._block(step)
        elif self._deferrals and (held := self._deferrals.hold(step, self._results, is_due)):
            self._record(chunk, self._ended(chunk, held | timing(time.time())))
        elif not is_due:
            self._pass_over(chunk, True, readiness.value)
        elif self._has_finished_earlier(step):
            self._pass_over(chunk, True, "Not run again: it ran before the run was interrupted")
        elif step.is_probe:
            self._probes[chunk.tag] = self._run(self._context_for(step)._replace(test=True), chunk)
        else:
            self._note_reaction(chunk, self._causes_of(step))
            self._start(self._context_for(step), chunk, self._changed_watches(step))
            self._note_if_finished(chunk)

    def _has_finished_earlier(self, step: Step) -> bool:
        """Whether it is a command that an interrupted run saw to its end, and nothing sets off."""
        replay = self._ctx.run.replay
        return bool(replay and replay.has_finished(step.chunk.tag) and not self._causes_of(step))

    def _note_if_finished(self, chunk: Chunk) -> None:
        """Tell the replay that a command has run to its end.

        Only a command with no guard is noted: any other state can tell if it is still needed.
        """
        replay, result = self._ctx.run.replay, self._results[chunk.tag]
        if not (replay and result["result"] and result.get("changes")):
            return
        is_guarded = any(chunk.arguments.get(guard) for guard in GUARDS)
        traits = self._ctx.lookup("states", chunk.function).traits
        if traits.in_image is InImage.COMMAND and not is_guarded:
            replay.note_finished(chunk.tag)

    def _causes_of(self, step: Step) -> list[Chunk]:
        """The states that set this one off, by a change or a failure. Only a replay asks."""
        if self._ctx.run.replay is None:
            return []
        return [
            earlier.chunk
            for earlier, kinds in step.needs.items()
            if any(sets_off(kind, self._heard_by(step, kind, earlier)) for kind in kinds)
        ]

    def _note_reaction(self, chunk: Chunk, causes: list[Chunk]) -> None:
        if causes and self._ctx.run.replay:
            self._ctx.run.replay.note_reaction(chunk.tag, [cause.tag for cause in causes])

    def _has_reacted(self, chunk: Chunk, cause: Chunk) -> bool:
        replay = self._ctx.run.replay
        return replay is not None and replay.has_reacted(chunk.tag, cause.tag)

    def _heard_by(self, step: Step, kind: str, earlier: Step) -> Result:
        """The result of a requisite, less any news that set `step` off in an interrupted run."""
        result = self._result_of(earlier)
        if self._has_reacted(step.chunk, earlier.chunk) and sets_off(kind, result):
            return result | {"result": True, "changes": {}}
        return result

    def _run(
        self, ctx: Context, chunk: Chunk, react: bool = False, only_react: bool = False
    ) -> Result:
        if not self._deferrals:
            return run_chunk(ctx, chunk, react, only_react)
        return self._deferrals.run(ctx, chunk, lambda ctx: run_chunk(ctx, chunk, react, only_react))

    def _context_for(self, step: Step) -> Context:
        required = [
            each.chunk.as_data() for each, kinds in step.needs.items() if "require" in kinds
        ]
        return self._ctx._replace(required=tuple(required)) if required else self._ctx

    def _result_of(self, step: Step) -> Result:
        tag = step.chunk.tag
        if step.is_probe:
            return self._probes.get(tag) or self._results[tag]
        return self._results[tag]

    def _requisite_results(self, step: Step) -> dict[str, list[Result]]:
        self._wait_for(earlier.chunk.tag for earlier in step.needs)
        results: dict[str, list[Result]] = {}
        for earlier, kinds in step.needs.items():
            for kind in kinds:
                results.setdefault(kind, []).append(self._heard_by(step, kind, earlier))
        return results

    def _changed_watches(self, step: Step) -> list[tuple[str, Chunk]]:
        return [
            (kind, earlier.chunk)
            for earlier, kinds in step.needs.items()
            for kind in kinds
            if kind in ("watch", "watch_any") and changed(self._heard_by(step, kind, earlier))
        ]

    def _block(self, step: Step) -> None:
        failed = [each.chunk for each in step.needs if self._result_of(each)["result"] is False]
        names = dict.fromkeys(f"{chunk.declaration.sls}.{chunk.id}" for chunk in failed)
        # As in Salt, a state whose prereq failed keeps the result of its probe.
        result = self._probes.get(step.chunk.tag, {"result": False})["result"]
        self._pass_over(step.chunk, result, f"{Readiness.BLOCKED.value}: {', '.join(names)}")

    def _pass_over(self, chunk: Chunk, result: bool | None, comment: str) -> None:
        skipped = new_result(chunk.name, result, comment) | {"__state_ran__": False}
        self._record(chunk, self._ended(chunk, skipped | timing(time.time())))

    def _start(
        self,
        ctx: Context,
        chunk: Chunk,
        triggers: list[tuple[str, Chunk]],
        only_react: bool = False,
    ) -> None:
        watched = tuple((kind, f"{other.module}: {other.id}") for kind, other in triggers)
        if watched:
            ctx = ctx._replace(changed_watches=watched)

        def work() -> Result:
            started = time.time()
            result = self._run(ctx, chunk, bool(triggers), only_react)
            return self._ended(chunk, result | timing(started))

        if ctx.run.on_progress:
            ctx.run.on_progress(len(self._results), self._total, chunk.tag, None)
        if chunk.arguments.get("parallel") and not only_react:
            from localsalt.engine.parallel import Background, first_to_end

            if 0 < ctx.config["state_max_parallel"] <= len(self._background):
                self._wait_for([first_to_end({tag: it[1] for tag, it in self._background.items()})])
            self._background[chunk.tag] = (chunk, Background(work))
            self._results[chunk.tag] = {"result": None, "__run_num__": len(self._results)}
        else:
            self._record(chunk, work())

    def _wait_for(self, tags: Iterable[str]) -> None:
        if not self._background:
            return
        for tag in tags:
            if tag in self._background:
                chunk, process = self._background.pop(tag)
                lost = new_result(chunk.name, False, "Its process ended without a result")
                self._record(
                    chunk, process.wait() or self._ended(chunk, lost | timing(time.time()))
                )
                self._ctx.forget_facts()

    def _ended(self, chunk: Chunk, result: Result) -> Result:
        """Complete a result and publish it. A parallel state does so in its own process."""
        ctx, arguments = self._ctx, chunk.arguments
        number = self._results.get(chunk.tag, {}).get("__run_num__", len(self._results))
        sls = chunk.declaration.sls or None  # a state that was given as data has none
        result |= {"__sls__": sls, "__run_num__": number, "__id__": chunk.id}
        if chunk.tag in ctx.run.changed_earlier and result["result"] and not result["changes"]:
            result["changes"] = {"resumed": "changed by the run that was interrupted"}
        if arguments.get("no_log"):
            changes = dict.fromkeys(result["changes"], MASK)
            result |= {"name": MASK, "comment": MASK, "changes": changes}
        if tag := self._fired_tag(chunk, result):
            standard_events.announce_state(ctx, tag, result)
        elif ctx.config.get("state_events"):
            tag = f"salt/job/{self._jid}/prog/{ctx.config.id}/{number}"
            standard_events.announce_state(ctx, tag, result, len=self._total)
        return result

    def _fired_tag(self, chunk: Chunk, result: Result) -> str | None:
        asked = chunk.arguments.get("fire_event")
        if not asked:
            return None
        suffix = str(self._ctx.secrets.mask_data(result["name"] if asked is True else asked))
        return f"salt/state_result/{self._jid}/{self._ctx.config.id}/{suffix[:_LONGEST_SUFFIX]}"

    def _record(self, chunk: Chunk, result: Result) -> None:
        ctx, arguments = self._ctx, chunk.arguments
        self._results[chunk.tag] = result
        log.info("%s %r: %s", chunk.function, chunk.id, result["comment"])
        if tag := self._fired_tag(chunk, result):
            ctx.run.events.append((tag, {"ret": result}))
        if arguments.get("reload_grains"):
            ctx.lazy_grains.reset()
        if arguments.get("reload_pillar"):
            ctx.lazy_pillar.reset()
        wants_reload = arguments.get("reload_modules") or chunk.module in ("pkg", "pip")
        if arguments.get("force_reload_modules") or (wants_reload and result["changes"]):
            ctx.catalog.reload()
        if ctx.run.on_progress:
            ctx.run.on_progress(len(self._results), self._total, chunk.tag, result)

    def _fails_hard(self, chunk: Chunk) -> bool:
        if self._ctx.test or self._results.get(chunk.tag, {}).get("result") is not False:
            return False
        return bool(chunk.arguments.get("failhard", self._ctx.config["failhard"]))

    def _run_listeners(self) -> None:
        """Run the hook of each state that listens to one that changed.

        `listen` is `watch` without the ordering: hooks run once, after every state.
        """
        triggers: dict[Chunk, list[tuple[str, Chunk]]] = {}
        missing: list[tuple[Chunk, str, object]] = []
        for listener, heard in self._listening(missing):
            if self._has_reacted(listener.as_listener(), heard):
                continue
            if self._has_changes(heard) and not self._results.get(listener.tag, {}).get("deferred"):
                triggers.setdefault(listener, []).append(("listen", heard))
        self._total += len(triggers)
        for chunk, heard_from in triggers.items():
            if not self._ctx.run.stop_requested:
                listener = chunk.as_listener()
                self._note_reaction(listener, [heard for _, heard in heard_from])
                self._start(self._ctx, listener, heard_from, only_react=True)
        for chunk, key, target in missing:
            kind, name = split_target(target)
            stand_in = chunk.as_listener()
            stand_in.tag = make_tag(
                "Listen_Error", f"listen_{name}", f"listen_{kind}", "Listen_Error"
            )
            error = chunk.declaration.error(f"{key}: {self._graph.explain_missing(target)}", key)
            self._pass_over(stand_in, False, str(error))

    def _listening(self, missing: list[tuple[Chunk, str, object]]) -> Iterator[tuple[Chunk, Chunk]]:
        chunks = [step.chunk for step in self._steps if not step.is_probe]
        for chunk in chunks:
            for key in ("listen", "listen_in"):
                for target in as_list(chunk.arguments.get(key)):
                    found = self._graph.find(target)
                    if found is None and (key == "listen" or self._has_changes(chunk)):
                        missing.append((chunk, key, target))
                    for other in found or ():
                        yield (chunk, other.chunk) if key == "listen" else (other.chunk, chunk)

    def _has_changes(self, chunk: Chunk) -> bool:
        return bool(self._results.get(chunk.tag, {}).get("changes"))


@lru_cache(1)
def _clock(second: int) -> str:
    """The local time of day of a second, cached.

    Each call reads the time zone's file, and many states start in one second.
    """
    return time.strftime("%H:%M:%S", time.localtime(second))


def timing(started: float) -> Result:
    """The keys of a result that say when its state began, and how long it took."""
    return {
        "start_time": f"{_clock(int(started))}.{int(started % 1 * 1e6):06d}",
        "duration": round(max(time.time() - started, 0) * 1000, 3),
    }
