"""`check`: everything that is wrong with the working tree, for every profile."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from localsalt.core.errors import SourceError
from localsalt.fileserver.manifest import Layout
from localsalt.fileserver.repo import pillar_layers, state_layers, state_roots
from localsalt.tools.review.compiling import compile_for
from localsalt.tools.review.findings import Dependence, Finding, Severity, in_reading_order, merged
from localsalt.tools.review.repository import Repository, Version
from localsalt.tools.review.reviewer import Reviewer


class Checked(NamedTuple):
    states: dict[str, int]  # how many each host gets
    findings: list[Finding]
    dependences: list[Dependence]
    has_profiles: bool
    unchecked: list[str]  # SLS files that no profile gets

    def of(self, severity: Severity) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == severity]

    def passes(self, strict: bool = False) -> bool:
        return not (self.of("error") or (strict and self.of("unverified")))

    def as_data(self, strict: bool = False) -> dict[str, Any]:
        return {
            "ok": self.passes(strict),
            "hosts": [{"id": host, "states": count} for host, count in self.states.items()],
            "errors": [finding.as_data() for finding in self.of("error")],
            "unverified": [finding.as_data() for finding in self.of("unverified")],
            "warnings": [finding.as_data() for finding in self.of("warning")],
            "depends_on_host": [dependence._asdict() for dependence in self.dependences],
            "unchecked": self.unchecked,
        }


def check(reviewer: Reviewer, folder: str) -> Checked:
    opened = reviewer.open(Repository.around(folder).on_disk())
    profiles = list(opened.profiles.values()) if opened.has_profiles else [reviewer.this_machine()]
    counts, findings, dependences = {}, list(opened.findings), []
    unchecked = set(_own_sls_files(opened.version, opened.manifest.layout))
    for profile in profiles:
        compiled = compile_for(reviewer, opened, profile)
        counts[profile.id] = len(compiled.states)
        findings += compiled.findings
        dependences += compiled.dependences
        unchecked -= compiled.opened
    opened.version.require_sound()
    findings = in_reading_order(findings)
    return Checked(counts, findings, merged(dependences), opened.has_profiles, sorted(unchecked))


def _own_sls_files(version: Version, layout: Layout) -> Iterator[str]:
    """Not those of formulas, of which a host seldom wants all."""
    with contextlib.suppress(SourceError):  # a compile reports it, if it matters to a host
        own = len(state_roots(version, "top.sls", layout))
        states = state_layers(version, "top.sls", layout)[:own]
        for tree in (*states, *pillar_layers(version, layout)):
            for entry in tree.walk(""):
                is_sls = entry.kind == "file" and entry.path.endswith(".sls")
                file = tree.find(entry.path) if is_sls else None
                if file and not file.origin.startswith("formulas/"):
                    yield file.origin
