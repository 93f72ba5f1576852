"""The `localsalt` command."""

from dataclasses import dataclass
from typing import Annotated

import typer

from localsalt import __version__
from localsalt.cli.session import Session

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@dataclass
class _Common:
    config_dir: str | None
    overrides: dict[str, str]


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"localsalt {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    ctx: typer.Context,
    config_dir: Annotated[
        str | None, typer.Option("--config-dir", "-c", metavar="DIR", help="Default: /etc/salt.")
    ] = None,
    log_level: Annotated[
        str | None,
        typer.Option("--log-level", "-l", metavar="LEVEL", help="Such as info or debug."),
    ] = None,
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Converge this host from Git, with Salt's states and pillar."""
    ctx.obj = _Common(config_dir, {"log_level": log_level} if log_level else {})


@app.command()
def apply(
    ctx: typer.Context,
    repo: Annotated[
        str | None,
        typer.Argument(metavar="[URL or DIR]", help="Default: the sources in the config."),
    ] = None,
    ref: Annotated[str | None, typer.Option(help="A branch, tag or commit.")] = None,
    test: Annotated[bool, typer.Option("--test", help="Only show what would change.")] = False,
    json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    queue: Annotated[bool, typer.Option("--queue", help="Wait for a run under way.")] = False,
    show_secrets: Annotated[
        bool, typer.Option("--show-secrets", help="Do not mask secrets in the output.")
    ] = False,
) -> None:
    """Fetch, and converge this host once.

    Exits with 0 if it converged, 1 if nothing was applied, 2 if a state failed, and 3 if it
    converged from the cache because a remote could not be read.
    """
    from localsalt.cli.apply import Options, run

    session, options = Session(), Options(repo, ref, test, json, queue, show_secrets)
    common: _Common = ctx.obj
    raise typer.Exit(
        session.guard(
            lambda: run(
                session.configure(common.config_dir, **common.overrides), session.secrets, options
            )
        )
    )


@app.command()
def agent(ctx: typer.Context) -> None:
    """Converge on a schedule, in the foreground. SIGHUP reloads the config."""
    from localsalt.agent import daemon

    common: _Common = ctx.obj
    raise typer.Exit(Session().guard(lambda: daemon.run(common.config_dir, **common.overrides)))


@app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def call(ctx: typer.Context) -> None:
    """Run one execution function; the same as salt-call."""
    from localsalt.cli.call import run

    common: _Common = ctx.obj
    flags = {"--config-dir": common.config_dir, "--log-level": common.overrides.get("log_level")}
    raise typer.Exit(run([f"{flag}={value}" for flag, value in flags.items() if value] + ctx.args))
