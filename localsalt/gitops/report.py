"""What one converge cycle did."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from localsalt.fileserver.sources import Pin

CONVERGED, NOT_APPLIED, FAILED, BEHIND = range(4)


class Report(NamedTuple):
    """Not masked: whoever prints it does that."""

    revision: list[Pin]
    results: dict[str, dict[str, Any]]
    warnings: list[str]
    events: list[tuple[str, dict[str, Any]]]
    seconds: float
    test: bool = False
    error: str | None = None  # why no state ran
    succeeded: bool = True
    skipped: bool = False  # a poll that found nothing to do

    @property
    def exit_status(self) -> int:
        if self.error:
            return NOT_APPLIED
        if not self.succeeded:
            return FAILED
        return BEHIND if any(pin.stale for pin in self.revision) else CONVERGED

    @property
    def counts(self) -> dict[str, int]:
        results = self.results.values()
        failed = sum(result["result"] is False for result in results)
        changed = sum(
            result["result"] is None or bool(result["result"] and result["changes"])
            for result in results
        )
        return {"changed": changed, "failed": failed, "unchanged": len(results) - changed - failed}

    def summary(self) -> str:
        """One line that names the revision."""
        names = [f"{pin.commit[:10]} ({pin.ref} of {pin.url})" for pin in self.revision]
        revision = ", ".join(dict.fromkeys(names)) or "local files"
        if any(pin.stale for pin in self.revision):
            revision += ", from the cache"
        if self.error:
            return f"Nothing was applied{f' at {revision}' if names else ''}: {self.error}"
        if self.skipped:
            return f"Nothing new at {revision}"
        counts = self.counts
        verdict = "Dry run" if self.test else "Converged" if self.succeeded else "Not converged"
        changed = f"{counts['changed']} {'would change' if self.test else 'changed'}"
        totals = f"{changed}, {counts['failed']} failed, {counts['unchanged']} unchanged"
        return f"{verdict} at {revision}: {totals}, in {self.seconds:.1f} s"

    def as_data(self) -> dict[str, Any]:
        return {
            "exit_status": self.exit_status,
            "summary": self.summary(),
            "test": self.test,
            "revision": [
                {"url": pin.url, "ref": pin.ref, "commit": pin.commit, "stale": pin.stale}
                for pin in self.revision
            ],
            "error": self.error,
            "counts": self.counts,
            "seconds": round(self.seconds, 3),
            "warnings": self.warnings,
            "events": [{"tag": tag, "data": data} for tag, data in self.events],
            "states": self.results,
        }
