"""Decides from the results of a state's requisites whether it runs. No I/O."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

Result = dict[str, Any]


class Verdict(Enum):
    """The value is the comment of a state that does not run."""

    RUN = ""
    RUN_AND_REACT = "something that it watches has changed"
    BLOCKED = "Not run, because a requisite failed"
    NO_PREREQ_CHANGES = "Not run: no prereq state would change"
    NO_FAILURE = "Not run: its onfail states did not fail"
    NO_CHANGES = "Not run: no onchanges state changed"


def judge(results: Mapping[str, Sequence[Result]]) -> Verdict:
    """`results` maps each kind of requisite to the results of the states that it names."""

    def of(*kinds: str) -> list[Result]:
        return [result for kind in kinds for result in results.get(kind, ())]

    if any(map(_failed, of("require", "watch", "prereq"))) or any(
        _none_succeeded(of(kind)) for kind in ("require_any", "watch_any")
    ):
        return Verdict.BLOCKED

    would_change = [
        result["result"] is None and not result.get("skip_req") for result in of("prereq")
    ]
    if not all(would_change):
        return Verdict.RUN if any(would_change) else Verdict.NO_PREREQ_CHANGES

    no_failure = any(map(_succeeded, of("onfail_all"))) or any(
        _none_failed(of(kind)) for kind in ("onfail", "onfail_any")
    )
    triggers = of("onchanges", "onchanges_any")
    if not any(map(changed, triggers)):
        if no_failure:
            return Verdict.NO_FAILURE
        if triggers:
            return Verdict.NO_CHANGES
    if any(map(changed, of("watch", "watch_any"))):
        return Verdict.RUN_AND_REACT
    return Verdict.NO_FAILURE if no_failure else Verdict.RUN


def changed(result: Result) -> bool:
    return bool(result["changes"]) and not _failed(result) and not result.get("skip_req")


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
