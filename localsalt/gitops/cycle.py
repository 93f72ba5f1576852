"""One converge cycle: fetch, compile, run, record."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from localsalt.config import Config
from localsalt.context import Context
from localsalt.errors import LocalsaltError, describe
from localsalt.gitops import records
from localsalt.gitops.report import Report
from localsalt.host.locks import exclusive_run
from localsalt.minion import new_context
from localsalt.redact import Secrets

_LONGEST_BACK_OFF = 3600


class Request(NamedTuple):
    trigger: str = "apply"  # or poll, interval, schedule, startup
    test: bool = False
    arguments: Mapping[str, Any] = {}  # for `state.highstate`
    on_context: Callable[[Context], None] | None = None
    queue: bool = True


def converge(config: Config, secrets: Secrets, request: Request) -> Report:
    ctx = new_context(config, secrets)
    if request.on_context:
        request.on_context(ctx)
    started = time.monotonic()
    report = Report([], {}, ctx.run.warnings, ctx.run.events, 0, _is_dry(config, request))
    try:
        with exclusive_run(ctx.config, f"a highstate ({request.trigger})", request.queue):
            report = report._replace(revision=ctx.sources.revision)
            polled = _identity(report)  # before the top file can name more environments
            last = records.last_run(config)
            if request.trigger == "poll" and not _is_due(config, last, polled):
                return report._replace(skipped=True)
            report = _run(ctx, request, report)
            if not report.test and not ctx.run.stop_requested:
                records.save_last_run(config, _recorded(last, polled, report))
    except (LocalsaltError, OSError) as error:
        report = report._replace(error=describe(error))
    return report._replace(seconds=time.monotonic() - started)


def _is_dry(config: Config, request: Request) -> bool:
    given = request.arguments.get("test")
    return bool(request.test or (config["test"] if given is None else given))


def _run(ctx: Context, request: Request, report: Report) -> Report:
    returned = ctx.call("state.highstate", **{**request.arguments, "test": report.test})
    if isinstance(returned, list):
        return report._replace(error="; ".join(returned))
    if nothing := returned.get("no_|-states_|-states_|-None"):
        return report._replace(error=nothing["comment"])
    return report._replace(results=returned, succeeded=not ctx.run.retcode)


def _identity(report: Report) -> list[list[str]]:
    return [[pin.url, pin.ref, pin.commit] for pin in report.revision]


def _is_due(config: Config, last: records.LastRun, revision: list[list[str]]) -> bool:
    """A poll runs what has not been run, and tries a failed revision again ever more rarely."""
    if not last.finished or revision != last.revision:
        return True
    back_off = min(config.settings.poll * (2 ** min(last.failures - 1, 30) - 1), _LONGEST_BACK_OFF)
    return last.failures > 0 and not 0 <= time.time() - last.finished < back_off


def _recorded(last: records.LastRun, revision: list[list[str]], report: Report) -> records.LastRun:
    if report.succeeded and not report.error:
        return records.LastRun(revision, time.time(), 0, True)
    earlier = last.failures if revision == last.revision else 0
    return records.LastRun(revision, time.time(), earlier + 1, last.has_converged)
