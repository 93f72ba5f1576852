"""`localsalt ssh`."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

from localsalt.cli.commands.common import app, finish


def _text(metavar: str, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text)


@app.command()
def ssh(
    ctx: typer.Context,
    target: Annotated[str, Argument(metavar="TARGET", help="A glob of ids in the roster.")],
    words: Annotated[
        list[str] | None, Argument(metavar="[FUNCTION [ARGUMENT]...]", help="As for salt-call.")
    ] = None,
    pcre: Annotated[bool, Option("--pcre", "-E", help="TARGET is a regular expression.")] = False,
    listed: Annotated[bool, Option("--list", "-L", help="TARGET is ids, with commas.")] = False,
    raw: Annotated[
        bool, Option("--raw", "-r", help="Run a shell command; needs no Python.")
    ] = False,
    roster_file: Annotated[str | None, _text("FILE", "Default: the config's roster.")] = None,
    repo: Annotated[
        str | None, _text("URL|DIR", "States and pillar. Default: the config's.")
    ] = None,
    ref: Annotated[str | None, _text("REF", "A branch, tag or commit.")] = None,
    tarball: Annotated[str | None, _text("FILE", "Ship this build of localsalt.")] = None,
    ssh_config: Annotated[str | None, _text("FILE", "In place of ~/.ssh/config.")] = None,
    max_procs: Annotated[int, Option(min=1, metavar="N", help="Hosts at a time.")] = 25,
    timeout: Annotated[str | None, _text("TIME", "For each host. Default: run_timeout.")] = None,
    out: Annotated[str | None, _text("NAME", "Such as json or yaml.", "--out", "--output")] = None,
    state_output: Annotated[str | None, _text("MODE", "Such as terse or changes.")] = None,
    show_secrets: Annotated[bool, Option("--show-secrets", help="Do not mask secrets.")] = False,
    enroll: Annotated[str | None, _text("URL", "Install localsalt, and follow this.")] = None,
    identity: Annotated[str | None, _text("FILE", "With --enroll: the hosts' key.")] = None,
    allowed_signers: Annotated[str | None, _text("FILE", "With --enroll: whom to trust.")] = None,
    status_repo: Annotated[str | None, _text("URL", "With --enroll: where to report.")] = None,
    id: Annotated[str | None, _text("ID", "With --enroll. Default: the roster's.", "--id")] = None,
    grain: Annotated[list[str] | None, _text("KEY=VALUE", "With --enroll: set a grain.")] = None,
    no_start: Annotated[bool, Option("--no-start", help="With --enroll: only enable it.")] = False,
    user: Annotated[str | None, _text("NAME", "Log in so, unless the host's entry says.")] = None,
    priv: Annotated[str | None, _text("FILE", "The key, unless the host's entry says.")] = None,
    sudo: Annotated[bool, Option("--sudo", help="Use sudo, unless the host's entry says.")] = False,
    accept_host_key: Annotated[
        bool, Option("--accept-host-key", help="Store an unknown host key; never a changed one.")
    ] = False,
) -> None:
    """Run a function on hosts that have nothing installed, or enroll them.

    Exits with 1 if a host gave no return, else with 2 if a function or state failed, else with 0.
    """
    from localsalt.cli.terminal.ssh import Options, run

    options = Options(**{**ctx.params, "words": list(words or ())})
    finish(ctx, lambda config, secrets: run(config, secrets, options))
