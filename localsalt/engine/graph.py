"""Links chunks by their requisites, and puts them in the order in which Salt would run them."""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable, Container, Iterable, Iterator
from fnmatch import fnmatchcase
from typing import Any

from localsalt.core.context import Attempt, fail_at_once
from localsalt.core.errors import CompileError, suggestion
from localsalt.engine.chunks import Chunk
from localsalt.engine.collect import High, dotted
from localsalt.engine.keywords import REQUISITES
from localsalt.engine.resolve import described
from localsalt.render.topfile import is_glob

_WEIGHTS = {
    kind: weight
    for weight, kind in enumerate(
        (
            *("onfail", "onfail_any", "onfail_all", "require", "require_any"),
            *("onchanges", "onchanges_any", "watch", "watch_any", "prereq"),
        )
    )
}
_FAR = 1_000_000


class Step:
    """A chunk's turn. The target of a `prereq` has two: first a *probe*, which is a dry run."""

    __slots__ = ("chunk", "followers", "is_probe", "needs", "order", "probe")

    def __init__(self, chunk: Chunk, is_probe: bool = False) -> None:
        self.chunk = chunk
        self.is_probe = is_probe
        self.probe: Step | None = None
        self.order: float = 0
        self.needs: dict[Step, list[str]] = {}  # with the requisites that name each
        self.followers: dict[Step, list[str]] = {}

    def follow(self, earlier: Step, kind: str) -> None:
        """Make this step wait for `earlier`, by the requisite `kind`."""
        kinds = earlier.followers[self] = self.needs.setdefault(earlier, [])
        if kind not in kinds:
            kinds.append(kind)


class Graph:
    """Chunks linked by their requisites. `steps` has them in the order in which they run."""

    def __init__(
        self,
        chunks: Iterable[Chunk],
        sls_names: Iterable[str] = (),
        disabled: Container[str] = (),
        attempt: Attempt = fail_at_once,
    ) -> None:
        self.high: High | None = None  # what it was linked from
        self._attempt = attempt
        self._requisites = [kind for kind in REQUISITES if kind not in disabled]
        self._steps = [Step(chunk) for chunk in chunks]
        self._index: dict[str, dict[str, dict[Step, None]]] = {
            "sls": {name: {} for name in sls_names}
        }
        for step in self._steps:
            chunk, state = step.chunk, step.chunk.declaration
            keys = [
                (kind, name) for kind in (chunk.module, "id") for name in (chunk.id, chunk.name)
            ]
            keys += [("sls", dotted(sls)) for sls in (state.sls, *state.included_from)]
            for kind, name in keys:
                self._index.setdefault(kind, {}).setdefault(str(name), {})[step] = None
        for step in list(self._steps):
            self._link(step)
        self.steps = _in_order(self._steps, attempt)

    def find(self, target: Any) -> list[Step] | None:
        """The steps that a requisite's entry names; None if it names nothing known."""
        kind, name = split_target(target)
        if name is None:
            return []
        name = dotted(name) if kind == "sls" else name
        known = self._index.get(kind, {})
        if not is_glob(name):
            return list(known[name]) if name in known else None
        names = [each for each in known if each == name or fnmatchcase(each, name)]
        found = list({step: None for each in names for step in known[each]})
        return found if found or kind == "sls" else None

    def leading_to(self, wanted: Callable[[Chunk], bool]) -> list[Step]:
        """The steps of the wanted chunks and of all that they need, in order."""
        chosen = {step for step in self.steps if wanted(step.chunk)}
        for step in reversed(self.steps):
            if step in chosen:
                chosen.update(step.needs)
        return [step for step in self.steps if step in chosen]

    def explain_missing(self, target: Any) -> str:
        """The message for a requisite's entry that names nothing known."""
        kind, name = split_target(target)
        hint = suggestion(str(name), self._index.get(kind, {}))
        return f"there is no {described(kind, name)}{hint}"

    def _link(self, step: Step) -> None:
        chunk = step.chunk
        for kind in self._requisites:
            for index, target in enumerate(chunk.arguments.get(kind) or ()):
                found = self.find(target)
                if found is None:
                    cause = f"{kind}: {self.explain_missing(target)}"
                    with self._attempt(None):
                        raise chunk.declaration.error(cause, kind, index)
                for other in found or ():
                    if kind == "prereq":
                        earlier = self._probe_of(other)
                        other.follow(step, "require")
                    else:
                        earlier = other
                    for follower in filter(None, (step.probe, step)):
                        follower.follow(earlier, kind)

    def _probe_of(self, step: Step) -> Step:
        if step.probe is None:
            step.probe = Step(step.chunk, is_probe=True)
            self._steps.append(step.probe)
            for earlier, kinds in step.needs.items():
                for kind in kinds:
                    if kind != "prereq":
                        step.probe.follow(earlier, kind)
        return step.probe


def split_target(target: Any) -> tuple[str, Any]:
    """The kind and the name in a requisite's entry. A bare name is of the kind `id`."""
    return next(iter(target.items())) if isinstance(target, dict) else ("id", target)


def _in_order(steps: list[Step], attempt: Attempt) -> list[Step]:
    """Sort the steps into the order in which they run.

    Of the steps whose needs are met, the lowest order goes next; it borrows its followers'.
    """
    ceiling = _ceiling(steps)
    waiting = {step: len(step.needs) for step in steps}
    ready = [_ranked(step, ceiling) for step in steps if not step.needs]
    heapq.heapify(ready)
    ordered: list[Step] = []
    while len(ordered) < len(steps):
        if not ready:
            cycle = _cycle({step for step, count in waiting.items() if count > 0}, steps)
            with attempt(None):
                raise _cycle_error(cycle)
            waiting[cycle[0]] = 0  # broken here, to find any other
            ready.append(_ranked(cycle[0], ceiling))
        step = heapq.heappop(ready)[-1]
        ordered.append(step)
        for follower in step.followers:
            waiting[follower] -= 1
            if not waiting[follower]:
                heapq.heappush(ready, _ranked(follower, ceiling))
    return ordered


def _ceiling(steps: list[Step]) -> int:
    """The order of a state that has none: above every number given."""
    ceiling = 1
    for step in steps:
        order = step.chunk.arguments.get("order")
        if isinstance(order, int) and order >= ceiling:
            ceiling = order + 100
    return ceiling


def _written_order(chunk: Chunk, ceiling: int) -> float:
    order = chunk.arguments.get("order")
    if isinstance(order, int | float):
        return order
    if order == "first":
        return 0
    if order == "last":
        return ceiling + _FAR
    return ceiling


def _ranked(step: Step, ceiling: int) -> tuple[float, float, str, str, bool, int, Step]:
    chunk = step.chunk
    order = _written_order(chunk, ceiling)
    if chunk.position:
        order += chunk.position / 10000
    if order < 0:  # counted back from `last`
        order = order + ceiling + _FAR
    step.order = order
    borrowed = min(_borrowed_orders(step, ceiling), default=math.inf)
    label = f"{chunk.module}{chunk.name}{chunk.fun}"
    return min(step.order, borrowed), step.order, label, chunk.tag, step.is_probe, id(step), step


def _borrowed_orders(step: Step, ceiling: int) -> Iterator[float]:
    # As in Salt, a follower counts unless an earlier one was linked by a weightier requisite.
    heaviest = -1
    for follower, kinds in step.followers.items():
        for kind in kinds:
            if _WEIGHTS[kind] >= heaviest:
                heaviest = _WEIGHTS[kind]
                if "order" in follower.chunk.arguments:
                    yield _written_order(follower.chunk, ceiling)


def _cycle(stuck: set[Step], steps: list[Step]) -> list[Step]:
    trail: dict[Step, None] = {}
    step = next(step for step in steps if step in stuck)
    while step not in trail:
        trail[step] = None
        step = next(earlier for earlier in step.needs if earlier in stuck)
    visited = list(trail)
    return [*visited[visited.index(step) :], step]


def _cycle_error(cycle: list[Step]) -> CompileError:
    step = cycle[0]
    names = [f"{each.chunk.module}: {each.chunk.id}" for each in cycle]
    shown = names if len(names) <= 12 else [*names[:6], "...", *names[-5:]]
    cause = f"its requisites form a cycle: {' -> '.join(shown)}"
    return step.chunk.declaration.error(cause, step.needs[cycle[1]][0])
