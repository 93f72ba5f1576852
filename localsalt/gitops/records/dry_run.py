"""What the last dry run found, on a host that is held to dry runs."""

from __future__ import annotations

import time
from typing import Any, NamedTuple

from localsalt.core.config import Config
from localsalt.core.data import shortened
from localsalt.core.redact import Secrets
from localsalt.core.state_tag import function_of
from localsalt.gitops.fleet.report import LONGEST_TEXT, MOST_OUT_OF_LINE, StateNote, states_of
from localsalt.gitops.report import Report
from localsalt.gitops.revisions.ledger import Pins, pins_of
from localsalt.host.records import read_note, write_note

_NAME = "dry-run.json"
_LONGEST_NAME, _LONGEST_SUMMARY = 200, 160


class DryRun(NamedTuple):
    """How the host differs from a revision."""

    revision: Pins
    at: float
    states: tuple[StateNote, ...]  # that would change or fail, in their order
    total: int  # of those, of which `states` may name fewer
    error: str  # why no state was looked at


def note_dry_run(config: Config, secrets: Secrets, report: Report) -> None:
    """Keep the gist of a dry run, masked. No diff is kept: it would show the host's files."""
    out_of_line = [
        (tag, result)
        for tag, result in report.results.items()
        if not result["result"] or result["changes"]
    ]
    states = [_note(tag, result, secrets) for tag, result in out_of_line[:MOST_OUT_OF_LINE]]
    fields = {
        "revision": report.revision or report.wanted,
        "at": round(time.time()),
        "states": [state._asdict() for state in states],
        "total": len(out_of_line),
        "error": shortened(secrets.mask(report.error or ""), LONGEST_TEXT),
    }
    write_note(config.run_dir, _NAME, fields)


def _note(tag: str, result: dict[str, Any], secrets: Secrets) -> StateNote:
    def masked(key: str) -> str:
        return secrets.mask(str(secrets.mask_data(result.get(key) or "")))

    return StateNote(
        masked("__id__")[:_LONGEST_NAME],
        function_of(tag),
        masked("__sls__")[:_LONGEST_NAME],
        shortened(" ".join(masked("comment").split()), _LONGEST_SUMMARY),
        failed=result["result"] is False,
    )


def read_dry_run(config: Config) -> DryRun | None:
    return read_note(config.run_dir, _NAME, _parse)


def _parse(fields: dict[str, Any]) -> DryRun:
    return DryRun(
        pins_of(fields["revision"]),
        float(fields["at"]),
        states_of(fields["states"], MOST_OUT_OF_LINE),
        int(fields["total"]),
        str(fields["error"]),
    )
