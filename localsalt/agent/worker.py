"""Runs one job, in a child of the agent."""

from __future__ import annotations

import json
import logging
import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NoReturn

from localsalt.agent.children import leave_answer, receive_payload
from localsalt.agent.jobs import Exit, Job
from localsalt.agent.logs import log, start_logs
from localsalt.bus import standard_events
from localsalt.bus.event import new_jid
from localsalt.core.config import Config
from localsalt.core.errors import describe
from localsalt.core.gc_tuning import collect_rarely
from localsalt.core.redact import Secrets
from localsalt.core.trigger import Trigger
from localsalt.engine.job import Call
from localsalt.engine.schedule.reading import PREFIX
from localsalt.gitops.runner import JobRunner, leave_while_preparing

if TYPE_CHECKING:
    from localsalt.gitops.revisions.candidate import Candidate

_LONGEST_RETURN = 500  # characters in the log


class Worker:
    """Runs one job of the schedule, and logs what became of it."""

    def __init__(
        self,
        config: Config,
        job: Job,
        fetch: bool,
        may_dial: bool = True,
        offers_lull: bool = False,
    ) -> None:
        self._secrets = Secrets()
        self._runner = JobRunner(
            config, self._secrets, job.task.trigger, fetch=fetch, returning=job.returning
        )
        self._config = self._runner.config
        self._job = job
        self._may_dial = may_dial
        self._offers_lull = offers_lull  # an earlier agent would take one for an event
        self.was_idle = False  # it found nothing to run

    def run(self) -> Exit:
        task = self._job.task
        with self._runner.obeying_sigterm(leave_while_preparing(Exit.FAILED)):
            try:
                start_logs(self._config, self._secrets)
                return self._highstate() if task.is_highstate else self._call()
            except Exception as error:
                log.debug("%s: traceback", self._job.name, exc_info=True)
                self._say(logging.ERROR, f"{task.function} failed: {describe(error)}")
                self._leave_event(describe(error), 1)
                return Exit.NOT_FETCHED if task.is_highstate else Exit.FAILED

    def _highstate(self) -> Exit:
        from localsalt.gitops.cycle import Request
        from localsalt.gitops.report import FAILED, NOT_APPLIED

        task = self._job.task
        idle_at: list[Candidate] = []
        request = Request(arguments=task.kwargs, may_dial=self._may_dial, on_idle=idle_at.append)
        report = self._runner.converge(request)
        if self._offers_lull and report.skipped and idle_at:
            self._leave_lull(idle_at[0])
        self.was_idle = report.skipped
        if not report.skipped:
            failures = _shortened(_failures(self._secrets.mask_data(report.results)))
            for line in report.explanation():
                self._say(logging.WARNING, line)
            level = logging.ERROR if report.exit_status in (NOT_APPLIED, FAILED) else logging.INFO
            self._say(level, report.summary() + failures)
            if report.error:
                self._leave_event([report.error], 1)
            else:
                self._leave_event(dict(report.results), 0 if report.succeeded else 2)
        if report.fetch_problem:
            return Exit.NOT_FETCHED
        return Exit.FAILED if report.exit_status else Exit.DONE

    def _leave_lull(self, candidate: Candidate) -> None:
        from localsalt.agent.lull_offer import lull_after

        try:
            if lull := lull_after(self._config, candidate):
                leave_answer(lull)
        except Exception as error:  # the poll itself has gone well
            self._say(logging.DEBUG, f"the next one is a full one too: {describe(error)}")

    def _call(self) -> Exit:
        task = self._job.task
        returned = self._runner.run(Call(task.function, task.args, task.kwargs))
        text = _shortened(_one_line(returned.value))
        self._leave_event(returned.value, returned.retcode)
        if returned.retcode:
            self._say(logging.ERROR, f"{task.function} failed: {text}")
            return Exit.FAILED
        self._say(logging.INFO, f"{task.function}: {text}")
        return Exit.DONE

    def _leave_event(self, value: Any, retcode: int) -> None:
        """Leave a scheduled job's return event for the agent to publish.

        That way its reactor hears it with the bus off too.
        """
        job, task = self._job, self._job.task
        if task.trigger != Trigger.SCHEDULE:
            return
        more = {"schedule": job.name.removeprefix(PREFIX)}
        if job.metadata is not None:
            more["metadata"] = job.metadata
        if _is_state_run(value):
            more["out"] = "highstate"
        ctx = self._runner.latest
        jid = standard_events.jid_of(ctx) if ctx else new_jid()
        returned = standard_events.JobReturn(
            jid, task.function, task.args, task.kwargs, value, retcode
        )
        event = standard_events.return_event(self._config, self._secrets, returned, **more)
        leave_answer([event.tag, event.data, job.return_job])

    def _say(self, level: int, text: str) -> None:
        note = f" ({self._job.note})" if self._job.note else ""
        log.log(level, "%s%s: %s", self._job.name, note, text)


def _shortened(masked: str) -> str:
    """The text, cut to a length that is fit for the log.

    Only for text that is masked already: half of a secret would not be recognised.
    """
    return masked if len(masked) <= _LONGEST_RETURN else f"{masked[:_LONGEST_RETURN]}..."


def _one_line(returned: Any) -> str:
    if not _is_state_run(returned):
        return json.dumps(returned, default=str, ensure_ascii=False, skipkeys=True)
    changed = sum(1 for result in returned.values() if result.get("changes"))
    return f"{changed} of {len(returned)} states changed{_failures(returned)}"


def _failures(results: Mapping[str, dict[str, Any]]) -> str:
    return "".join(
        f"; {result.get('__id__', tag)} failed: {' '.join(str(result.get('comment')).split())}"
        for tag, result in results.items()
        if result.get("result") is False
    )


def _is_state_run(returned: Any) -> bool:
    results = returned.values() if isinstance(returned, dict) else ()
    return bool(results) and all(isinstance(one, dict) and "__run_num__" in one for one in results)


def main() -> NoReturn:
    collect_rarely(one_job=True)
    worker = Worker(*receive_payload())
    status = worker.run()
    if worker.was_idle:  # nothing is open, and taking Python apart is a large part of such a poll
        logging.shutdown()
        sys.stdout.flush()
        os._exit(status)
    raise SystemExit(status)


if __name__ == "__main__":
    main()
