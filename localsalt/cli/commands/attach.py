"""`localsalt attach` and `detach`."""

from typing import Annotated

import typer
from typer import Argument, Option

from localsalt.cli.commands.common import app, finish


@app.command()
def attach(
    ctx: typer.Context,
    masters: Annotated[
        list[str], Argument(metavar="MASTER...", help="HOST or HOST:PORT. Several fail over.")
    ],
    finger: Annotated[
        str | None, Option(metavar="F", help="The master's fingerprint, from `salt-key -F`.")
    ] = None,
) -> None:
    """Take jobs from a Salt master, and go on converging from Git.

    Exits with 1 if the master rejects this host's key, or its own key is not the expected one.
    A master that is down, or has yet to accept the key, is no error: the agent keeps trying.
    """
    from localsalt.cli.terminal.attach import attach

    finish(ctx, lambda config, _: attach(config, masters, finger))


@app.command()
def detach(ctx: typer.Context) -> None:
    """Stop dialling the master."""
    from localsalt.cli.terminal.attach import detach

    finish(ctx, lambda config, _: detach(config))
