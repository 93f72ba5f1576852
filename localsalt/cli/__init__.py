"""The command lines."""

from __future__ import annotations

import sys

from localsalt.core.gc_tuning import collect_rarely


def main() -> None:
    """`localsalt`."""
    collect_rarely()
    match sys.argv[1:]:  # as a service starts it: typer would stay in memory, for 4 MB
        case ["agent"]:
            sys.exit(run_agent(None))
        case ["-c" | "--config-dir", folder, "agent"]:
            sys.exit(run_agent(folder))
    from localsalt.cli.app import app

    app(prog_name="localsalt")


def run_agent(config_dir: str | None, **overrides: str) -> int:
    """`localsalt agent`. Returns its exit status."""
    from localsalt.agent import daemon
    from localsalt.cli.session import Session

    return Session().guard(lambda: daemon.run(config_dir, **overrides))


def salt_minion() -> None:
    """`salt-minion`, which runs the agent."""
    collect_rarely()
    from localsalt.cli import minion

    flags = minion.parse_flags(sys.argv[1:])
    if flags.versions_report:
        from localsalt.cli.call import run

        config = ["--config-dir", flags.config_dir] if flags.config_dir else []
        sys.exit(run([*config, "--local", "--versions-report"]))
    sys.exit(run_agent(flags.config_dir, **minion.overrides_of(flags)))


def salt_call() -> None:
    """`salt-call`, which starts without loading typer."""
    collect_rarely(one_job=True)
    from localsalt.cli.call import run

    sys.exit(run(sys.argv[1:]))


def salt_call_program() -> None:
    """`salt_call` as a whole process, which does not free its objects one by one as it ends."""
    from localsalt.core.quick_exit import exiting_quickly

    with exiting_quickly(unless_imported="localsalt.engine.compat.extensions"):
        salt_call()
