"""Runs one of the master's jobs, in a child of the agent."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from typing import Any

from localsalt.agent.children import leave_answer, receive_payload
from localsalt.agent.jobs import Exit
from localsalt.agent.logs import log, start_logs
from localsalt.agent.master import allow
from localsalt.agent.master.publication import Call, Publication, Result, failure
from localsalt.core.config import Config
from localsalt.core.data import split_commas
from localsalt.core.errors import LocalsaltError, UnknownFunctionError, describe
from localsalt.core.redact import Secrets
from localsalt.core.trigger import Returning, Trigger
from localsalt.engine.job import Call as ParsedCall
from localsalt.engine.job import parse_published
from localsalt.gitops.runner import JobRunner, Stage
from localsalt.host import agent_pipe
from localsalt.modules._jobs import was_signalled

_TERMINATED = 128 + signal.SIGTERM  # no `Exit`, so the agent kills what the job has started


def _returning(config: Config, job: Publication) -> Returning:
    """The returners that the master asks for."""
    fields = {key: job.load[key] for key in ("ret_config", "ret_kwargs") if job.load.get(key)}
    if config.settings.master_allow is not None and fields.pop("ret_kwargs", None):
        # They could name any file to write to.
        log.warning("%s: master_allow is set, so its return_kwargs are not obeyed", job)
    return Returning(split_commas(job.load.get("ret") or None), fields)


def _items(call: Call) -> list[Any]:
    """A call's arguments. A piece of a file becomes bytes, or base64's `=` could make a keyword."""
    items = list(call.items)
    if call.function == "cp.recv_chunked" and len(items) > 1 and isinstance(items[1], str):
        items[1] = items[1].encode()
    return items


class JobWorker:
    """Makes the calls of one publication, as far as `master_allow` lets it."""

    def __init__(self, config: Config, job: Publication, behind_poll: bool = False) -> None:
        self._config = config
        self._job = job
        self._behind_poll = behind_poll
        self._secrets = Secrets()
        origin = {"user": job.user, "jid": job.jid}
        self._runner = JobRunner(
            config, self._secrets, Trigger.MASTER, origin=origin, returning=_returning(config, job)
        )
        self._function = ""

    def answers(self) -> Iterator[dict[str, Any]]:
        """The answer so far, after each call, so that a crash loses no earlier result."""
        with self._runner.obeying_sigterm(self._leave):
            start_logs(self._config, self._secrets)
            if was_signalled(self._config, self._job.jid):  # just as it left the queue
                raise SystemExit(_TERMINATED)
            results = []
            for call in self._job.calls:
                self._function = call.function
                results.append(self._result_of(call))
                arguments = self._secrets.mask_data(self._job.load.get("arg"))
                yield {"results": results, "arg": arguments}
                if self._runner.stopping:
                    return

    def _result_of(self, call: Call) -> Result:
        try:
            return self._call(call)
        except UnknownFunctionError as error:
            text = f"{call.function!r} is not available: {error}"
        except Exception as error:
            log.debug("%s: traceback", self._job, exc_info=True)
            if isinstance(error, LocalsaltError | OSError):
                text = f"ERROR: {describe(error)}"
            else:
                text = f"ERROR: {call.function} raised {describe(error)}"
        return failure(self._secrets.mask(text))

    def _call(self, call: Call) -> Result:
        rules = self._config.settings.master_allow
        if reason := allow.refusal_of_function(rules, call.function):
            return failure(reason, refused=True)
        ctx = self._runner.context()
        function = ctx.lookup("modules", call.function)
        args, kwargs = parse_published(_items(call))
        if reason := allow.refusal_of_arguments(rules, function, args, kwargs):
            return failure(reason, refused=True)
        parsed = ParsedCall(call.function, args, kwargs)
        if function.outputter != "highstate":
            return Result(*self._runner.run(parsed, ctx))
        try:
            return Result(*self._runner.run(parsed, queue=self._behind_poll))
        finally:
            agent_pipe.ring(self._config, agent_pipe.RAN)

    def _leave(self, stage: Stage) -> None:
        """End on SIGTERM. If only the agent is stopping, a function such as an upgrade finishes."""
        if was_signalled(self._config, self._job.jid):
            raise SystemExit(_TERMINATED)
        if self._function.startswith(("state.", "test.")):
            raise SystemExit(Exit.FAILED)


if __name__ == "__main__":
    for answer in JobWorker(*receive_payload()).answers():
        leave_answer(answer)
