"""Says of a removed state whether its work stays on the host or is pruned."""

from __future__ import annotations

import contextlib
import os
from typing import NamedTuple

from localsalt.core.data import as_list
from localsalt.core.errors import CompileError
from localsalt.core.registry import traits_by_name
from localsalt.core.traits import Makes
from localsalt.fileserver.manifest import Manifest
from localsalt.gitops.pruning.policy import NO_STATES, Policy, policy_of
from localsalt.tools.review.diffs import without_tokens
from localsalt.tools.review.states import State

_CONDITIONS = {
    Makes.FILES: "where localsalt made it and nobody has changed it",
    Makes.SERVICES: "where localsalt enabled it",
    Makes.PACKAGES: "where localsalt installed it and nothing else needs it",
    Makes.CONTAINERS: "where localsalt created it; its volumes and images stay",
    Makes.USERS: "where localsalt added the user and nothing else needs it; their files stay",
}


class Work(NamedTuple):
    """What becomes of a removed state's work. Only a host knows what it made, so `why` hedges."""

    fate: str  # `stays` or `goes`
    why: str

    def __str__(self) -> str:
        return f"its work {self.fate}{',' if self.fate == 'goes' else ':'} {self.why}"


def work_of(
    removed: list[State], kept: list[State], remaining: list[State], manifest: Manifest
) -> dict[tuple[str, str, str], Work]:
    """By each removed state's key, what becomes of its work under the head's `manifest`.

    One of the `kept`, given as it was, is among them if it lets go of something that is pruned.
    """
    policy = Policy()
    with contextlib.suppress(CompileError):  # it is among the plan's findings
        policy = policy_of(manifest)
    managers = {subject: state for state in remaining for subject in _subjects(state)}
    reasons = {state.key: _why_it_stays(state, managers, policy) for state in removed}
    narrowed = [state for state in kept if _why_it_stays(state, managers, policy) is None]
    gone = len(narrowed) + sum(reason is None for reason in reasons.values())
    stopped = policy.why_too_many(gone, len(remaining)) if remaining else NO_STATES
    works = {}
    for state in removed:
        reason = reasons[state.key] or stopped
        works[state.key] = (
            Work("stays", reason) if reason else Work("goes", _CONDITIONS[_made_by(state)])
        )
    for state in () if stopped else narrowed:
        dropped = [subject[1] for subject in _subjects(state) if subject not in managers]
        why = f"as to {without_tokens(', '.join(dropped))}, {_CONDITIONS[_made_by(state)]}"
        works[state.key] = Work("goes", why)
    return works


def _made_by(state: State) -> Makes:
    return traits_by_name("states", state.function).made


def _why_it_stays(
    state: State, managers: dict[tuple[str, str], State], policy: Policy
) -> str | None:
    kind, subjects = _made_by(state), _subjects(state)
    if subjects and all(subject in managers for subject in subjects):
        return f"{without_tokens(managers[subjects[0]].id)} still manages it"
    if kind is Makes.NOTHING:
        return f"what {state.function} does is never pruned"
    return None if kind in policy.kinds else f"`prune` does not name {kind.value}"


def _subjects(state: State) -> list[tuple[str, str]]:
    """What a state is about, as far as its arguments tell: a path, or names in its module."""
    name, module = str(state.arguments["name"]), state.function.partition(".")[0]
    if os.path.isabs(name):
        return [("path", os.path.normpath("/" + name.lstrip("/")))]
    listed = as_list(state.arguments.get("pkgs") or state.arguments.get("sources")) or [name]
    names = (each for item in listed for each in (item if isinstance(item, dict) else [item]))
    return [(module, str(each).removesuffix(".service")) for each in names]
