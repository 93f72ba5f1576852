"""`check`: everything that is wrong with the working tree, for every profile."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from localsalt.core.errors import SourceError
from localsalt.tools.review import needs, top_files
from localsalt.tools.review.compiling import compile_for, sealed_context
from localsalt.tools.review.findings import (
    Dependence,
    Finding,
    Need,
    Severity,
    in_reading_order,
    merged,
)
from localsalt.tools.review.repository import Repository
from localsalt.tools.review.reviewer import Opened, Reviewer
from localsalt.tools.review.salt_configs import SaltConfig, code_folders


class Checked(NamedTuple):
    states: dict[str, int]  # how many each host gets
    findings: list[Finding]
    dependences: list[Dependence]
    has_profiles: bool
    unchecked: list[str]  # SLS files that no profile gets
    lacks: Sequence[Need] = ()  # each is among the findings too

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
            "lacks": [need.as_data() for need in self.lacks],
        }


def check(reviewer: Reviewer, folder: str, configs: Sequence[SaltConfig] = ()) -> Checked:
    """`configs` are Salt's, to be judged along with those that the repository holds."""
    opened = reviewer.open(Repository.around(folder).on_disk())
    profiles = list(opened.profiles.values()) if opened.has_profiles else [reviewer.this_machine()]
    counts, findings, dependences = {}, list(opened.findings), []
    read_by_hosts: set[str] = set()
    for profile in profiles:
        compiled = compile_for(reviewer, opened, profile)
        counts[profile.id] = len(compiled.states)
        findings += compiled.findings
        dependences += compiled.dependences
        read_by_hosts |= compiled.opened
    lacks: list[Need] = []
    with contextlib.suppress(SourceError):  # a compile reports it, if it matters to a host
        configs = [*configs, *needs.configs_held(opened)]
        lacks = _survey(reviewer, opened, configs, read_by_hosts)
        findings += _of_layout(opened, configs)
    listed = {need.name for need in lacks}
    met = needs.once_each(it for it in needs.met_in_compiles(findings) if it.name not in listed)
    findings += [_as_finding(need) for need in lacks if not _is_reported(need, findings)]
    unchecked = sorted(set(_own_sls_files(opened)) - read_by_hosts)
    opened.version.require_sound()
    return Checked(
        counts,
        in_reading_order(findings),
        merged(dependences),
        opened.has_profiles,
        unchecked,
        sorted([*lacks, *met], key=lambda need: (need.kind, need.name)),
    )


def _survey(
    reviewer: Reviewer, opened: Opened, configs: Sequence[SaltConfig], read_by_hosts: set[str]
) -> list[Need]:
    opened = opened._replace(code_folders=code_folders(configs, opened.version))
    survey = needs.Survey(sealed_context(reviewer, opened), opened, configs)
    return needs.once_each(survey.needs(read_by_hosts))


def _of_layout(opened: Opened, configs: Sequence[SaltConfig]) -> Iterator[Finding]:
    version, layout = opened.version, opened.manifest.layout
    if not opened.has_lost_its_pillar:
        yield from top_files.further_pillar(version, layout)
    for config in configs:
        yield from top_files.roots_left_out(version, layout, config)


def _as_finding(need: Need) -> Finding:
    doubt = "a package that `python:` names may have it" if need.severity == "unverified" else ""
    return Finding(need.severity, "needs", need.location, need.message, doubt)


def _is_reported(need: Need, findings: Sequence[Finding]) -> bool:
    """Whether a host has run into it, which says more than that the tree names it."""
    if need.kind not in ("state", "function", "renderer"):
        return False
    return any(repr(need.name) in it.message and it.stage != "needs" for it in findings)


def _own_sls_files(opened: Opened) -> Iterator[str]:
    """Not those of formulas, of which a host seldom wants all."""
    states, pillar = opened.own_layers()
    for path, file in needs.files_in([*states, *pillar]):
        if path.endswith(".sls") and not file.origin.startswith("formulas/"):
            yield file.origin
