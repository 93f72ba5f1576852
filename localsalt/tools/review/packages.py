"""Checks the requirements file that `python:` names. Nothing is downloaded or installed."""

from __future__ import annotations

from collections.abc import Iterator

from localsalt.core.errors import LocalsaltError
from localsalt.core.redact import Secrets
from localsalt.engine.compat.packages import wheels
from localsalt.engine.compat.packages.requirements import Requirements
from localsalt.fileserver.snapshot import PackageList
from localsalt.tools.review.findings import Finding


def findings_in(listed: PackageList, secrets: Secrets) -> Iterator[Finding]:
    """The first mistake that any host would stop at, and the pins that no host would follow."""
    try:
        requirements = Requirements(listed, secrets)
        for remark in wheels.overruled(requirements):
            yield Finding("warning", "manifest", remark.location or listed.named_at, remark.cause)
        wheels.needed_here(requirements)
        _check_committed_wheels(requirements)
    except LocalsaltError as error:
        yield Finding("error", "manifest", error.location or listed.named_at, error.cause)


def _check_committed_wheels(requirements: Requirements) -> None:
    for path, file in requirements.committed_wheels().items():
        for package in requirements.packages:
            if wheels.is_named_for(package, path) and not wheels.is_pinned(package, file.chunks()):
                raise wheels.wrong_hash(package, path)
    if all(option == "--no-index" for option in requirements.options) and requirements.options:
        for package in wheels.not_committed(requirements):
            if not package.url:
                cause = f"{package.pin} has no wheel in the repository, and --no-index is given"
                raise LocalsaltError(cause, package.where)


def pins_in(listed: PackageList | None) -> list[str]:
    """Each package as a plan shows it; none if the file cannot be read, which is a finding."""
    try:
        packages = Requirements(listed, Secrets()).packages if listed else []
    except LocalsaltError:
        return []
    return sorted(package.pin for package in packages)
