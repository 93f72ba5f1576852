"""The command lines."""

from __future__ import annotations

import sys


def main() -> None:
    """`localsalt`."""
    from localsalt.cli.app import app

    app(prog_name="localsalt")


def salt_call() -> None:
    """`salt-call`, which starts without loading typer."""
    from localsalt.cli.call import run

    sys.exit(run(sys.argv[1:]))
