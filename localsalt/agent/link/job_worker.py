"""Runs one of the master's jobs, in a child of the agent."""

from localsalt.agent.children import leave_answer, receive_order
from localsalt.errors import describe
from localsalt.gitops.calls import run_recorded
from localsalt.minion import new_context
from localsalt.redact import Secrets

if __name__ == "__main__":
    config, job = receive_order()
    secrets = Secrets()
    args = [arg for arg in job["arg"] if not (isinstance(arg, dict) and arg.get("__kwarg__"))]
    kwargs = {k: v for a in job["arg"] if a not in args for k, v in a.items() if k != "__kwarg__"}
    try:
        value, code, out = run_recorded(
            new_context(config, secrets), "master", job["fun"], args, kwargs
        )
    except Exception as error:
        value, code, out = describe(error), 1, "nested"
    value = secrets.mask_data(secrets.mask_pillar(job["fun"], args, value))
    fields = {"jid": job["jid"], "fun": job["fun"], "fun_args": job["arg"], "return": value}
    leave_answer(fields | {"retcode": code, "success": not code} | ({"out": out} if out else {}))
