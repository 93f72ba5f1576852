"""The options that every `localsalt` command takes, and how a command ends."""

from collections.abc import Callable
from typing import Annotated, NamedTuple, NoReturn

import typer
from typer import Argument, Option

from localsalt import __version__
from localsalt.cli.session import Session
from localsalt.core.config import Config
from localsalt.core.redact import Secrets

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
SlsNames = Annotated[
    list[str] | None,
    Argument(metavar="[SLS]...", help="Use these in place of what the top file gives."),
]
SlsOption = Annotated[
    list[str] | None,
    Option("--sls", metavar="A,B", help="Use these in place of what the top file gives."),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
Folder = Annotated[str, Option("--dir", "-C", metavar="DIR", help="A folder in the repository.")]


class Common(NamedTuple):
    config_dir: str | None
    overrides: dict[str, str]


def sls_names(*given: list[str] | None) -> tuple[str, ...]:
    """Every name in the arguments, each of which may hold several with commas between."""
    words = (word for listed in given for word in listed or ())
    return tuple(name.strip() for word in words for name in word.split(",") if name.strip())


def finish(
    ctx: typer.Context, command: Callable[[Config, Secrets], int], on_error: int = 1
) -> NoReturn:
    session, (folder, overrides) = Session(), ctx.obj
    raise typer.Exit(
        session.guard(
            lambda: command(session.configure(folder, **overrides), session.secrets), on_error
        )
    )


def finish_without_config(
    ctx: typer.Context, command: Callable[[Config, Secrets], int], config: Config
) -> NoReturn:
    session = Session(show_tracebacks=ctx.obj.overrides.get("log_level") == "debug")
    raise typer.Exit(session.guard(lambda: command(config, session.secrets)))


def finish_on_laptop(ctx: typer.Context, command: Callable[[Config, Secrets], int]) -> NoReturn:
    """This machine's own config may be for root's eyes only, so it counts only with `-c`."""
    if ctx.obj.config_dir:
        finish(ctx, command)
    finish_without_config(ctx, command, Config())


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"localsalt {__version__}")
        raise typer.Exit


@app.callback()
def _common(
    ctx: typer.Context,
    config_dir: Annotated[
        str | None,
        Option("--config-dir", "-c", metavar="DIR", help="The config folder. Default: /etc/salt."),
    ] = None,
    log_level: Annotated[
        str | None,
        Option(
            "--log-level", "-l", metavar="LEVEL", help="How much to log, such as info or debug."
        ),
    ] = None,
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Converge this host from Git, with Salt's states and pillar."""
    ctx.obj = Common(config_dir, {"log_level": log_level} if log_level else {})
