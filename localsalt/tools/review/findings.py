"""What a review has to say: problems, and what only the host itself could answer."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Literal, NamedTuple, TypeVar

from localsalt.core.errors import Location

# `unverified` would be an error, but that it may come only of an answer which the review made up.
Severity = Literal["error", "unverified", "warning"]
# The first four keep a host from running any state. The others concern one state, or one of the
# jobs, beacons and reactions in the pillar; `needs` is what shows with no compile.
Stage = Literal[
    "profile", "manifest", "pillar", "compile", "template", "state", "argument", "agent", "needs"
]
STOPS_THE_RUN = ("profile", "manifest", "pillar", "compile")


class Finding(NamedTuple):
    severity: Severity
    stage: Stage
    location: Location
    message: str
    doubt: str = ""  # why it is unverified
    hosts: tuple[str, ...] = ()  # none if it is the repository's as a whole

    def as_data(self) -> dict[str, Any]:
        return {
            "severity": self.severity,
            "stage": self.stage,
            "file": self.location.file,
            "line": self.location.line,
            "message": self.message,
            "doubt": self.doubt or None,
            "hosts": self.hosts,
        }


class Need(NamedTuple):
    """Something that the tree uses and localsalt lacks."""

    kind: Literal[
        "import",
        "state",
        "function",
        "renderer",
        "ext_pillar",
        "returner",
        "beacon",
        "option",
        "folder",
    ]
    name: str
    location: Location
    message: str
    severity: Severity = "warning"

    def as_data(self) -> dict[str, Any]:
        file, line = self.location.file, self.location.line
        return {"kind": self.kind, "name": self.name, "file": file, "line": line}


class Dependence(NamedTuple):
    """An SLS that got neutral answers to `asks`."""

    sls: str
    file: str
    asks: tuple[str, ...]
    hosts: tuple[str, ...] = ()


Shared = TypeVar("Shared", Finding, Dependence)


def merged(items: Iterable[Shared]) -> list[Shared]:
    """Each once, with all the hosts that have it."""
    hosts: dict[Shared, dict[str, None]] = {}
    for item in items:
        hosts.setdefault(item._replace(hosts=()), {}).update(dict.fromkeys(item.hosts))
    return [item._replace(hosts=tuple(names)) for item, names in hosts.items()]


def in_reading_order(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(merged(findings), key=lambda it: (it.location.file, it.location.line or 0))
