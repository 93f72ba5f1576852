"""Decides from the results of a state's requisites whether it runs. No I/O."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any

from localsalt.core import old_names

Result = dict[str, Any]


class Readiness(Enum):
    """Whether its requisites let a state run.

    The value is the comment of a state that does not run.
    """

    RUN = ""
    RUN_AND_REACT = "something that it watches has changed"
    BLOCKED = "Not run, because a requisite failed"
    NO_PREREQ_CHANGES = "Not run: no prereq state would change"
    NO_FAILURE = "Not run: its onfail states did not fail"
    NO_CHANGES = "Not run: no onchanges state changed"


def judge(results: Mapping[str, Sequence[Result]]) -> Readiness:
    """Decide whether a state runs.

    `results` maps each kind of requisite to the results of the states that it names.
    """

    if results.keys() == {"require"}:  # by far the most common
        return Readiness.BLOCKED if any(map(_failed, results["require"])) else Readiness.RUN

    def of(*kinds: str) -> list[Result]:
        return [result for kind in kinds for result in results.get(kind, ())]

    if any(map(_failed, of("require", "watch", "prereq"))) or any(
        _none_succeeded(of(kind)) for kind in ("require_any", "watch_any")
    ):
        return Readiness.BLOCKED

    would_change = [
        result["result"] is None and not result.get("skip_req") for result in of("prereq")
    ]
    if not all(would_change):
        return Readiness.RUN if any(would_change) else Readiness.NO_PREREQ_CHANGES

    no_failure = any(map(_succeeded, of("onfail_all"))) or any(
        _none_failed(of(kind)) for kind in ("onfail", "onfail_any")
    )
    triggers = of("onchanges", "onchanges_any")
    if not any(map(changed, triggers)):
        if no_failure:
            return Readiness.NO_FAILURE
        if triggers:
            return Readiness.NO_CHANGES
    if any(map(changed, of("watch", "watch_any"))):
        return Readiness.RUN_AND_REACT
    return Readiness.NO_FAILURE if no_failure else Readiness.RUN


def changed(result: Result) -> bool:
    """Whether a result has changes that set off `watch` and `onchanges`."""
    return bool(result["changes"]) and not _failed(result) and not result.get("skip_req")


def sets_off(kind: str, result: Result) -> bool:
    """Whether a state reacts to `result`, which is that of a requisite of this kind."""
    if kind.startswith("onfail"):
        return _failed(result)
    return kind.startswith(("watch", "onchanges")) and changed(result)


def _failed(result: Result) -> bool:
    return result["result"] is False


def _succeeded(result: Result) -> bool:
    return result["result"] is True


def _ran(result: Result) -> bool:
    return bool(result.get("__state_ran__", True))


# In both of these, a state that was itself passed over cannot be the one that counts.
def _none_succeeded(results: list[Result]) -> bool:
    return any(map(_failed, results)) and not any(_ran(r) and not _failed(r) for r in results)


def _none_failed(results: list[Result]) -> bool:
    return any(map(_succeeded, results)) and not any(_ran(r) and not _succeeded(r) for r in results)


if not TYPE_CHECKING:  # with it, mypy would let any name pass
    __getattr__ = old_names.fallback_for(__name__)
