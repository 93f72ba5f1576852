"""The commands that start a repository and enroll a host."""

import os
from typing import Annotated

import typer
from typer import Argument, Option

from localsalt.cli.commands.common import (
    Common,
    Folder,
    app,
    finish,
    finish_on_laptop,
    finish_without_config,
)
from localsalt.core.config import Config
from localsalt.core.redact import Secrets

formula = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, help="Maintain the repository's formulas."
)
app.add_typer(formula, name="formula")


@app.command()
def init(
    ctx: typer.Context,
    folder: Annotated[str, Argument(metavar="DIR", help="The folder to make it in.")],
) -> None:
    """Make a repository of states and pillar. No file is overwritten."""
    from localsalt.cli.terminal import enroll as terminal

    finish_without_config(ctx, lambda *_: terminal.init(folder), Config())


@app.command()
def enroll(
    ctx: typer.Context,
    url: Annotated[str, Argument(metavar="URL", help="The repository to follow.")],
    ref: Annotated[str | None, Option(help="A branch, tag or commit.")] = None,
    identity: Annotated[
        str | None, Option(metavar="FILE", help="An age or SSH key that is already a recipient.")
    ] = None,
    allowed_signers: Annotated[
        str | None, Option(metavar="FILE", help="Take only commits that these SSH keys signed.")
    ] = None,
    status_repo: Annotated[
        str | None, Option(metavar="URL", help="The repository to report to.")
    ] = None,
    host_id: Annotated[
        str | None, Option("--id", metavar="ID", help="Default: the host's full name.")
    ] = None,
    grain: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Set a grain; may be repeated.")
    ] = None,
    no_start: Annotated[
        bool, Option("--no-start", help="Enable the service, but do not start it now.")
    ] = False,
) -> None:
    """Make this host follow a repository.

    Checks that it can fetch, writes the config, makes a key and starts the service. It is safe to
    run again, and keeps existing settings.
    """
    from localsalt.cli.terminal import enroll as terminal
    from localsalt.tools.enroll.enroll import Options

    options = Options(url, ref, identity, allowed_signers, status_repo, host_id, not no_start)
    options = options._replace(grains=grain or ())

    def command(config: Config, secrets: Secrets) -> int:
        return terminal.enroll(config, secrets, options)

    common: Common = ctx.obj
    folder = common.config_dir or os.environ.get("SALT_CONFIG_DIR")
    if folder and not os.path.lexists(folder):
        finish_without_config(ctx, command, Config(folder=os.path.abspath(folder)))
    finish(ctx, command)


@formula.command()
def add(
    ctx: typer.Context,
    url: Annotated[str, Argument(metavar="NAME|URL", help="A formula's name, or a Git URL.")],
    name: Annotated[str | None, Option(help="Default: from the URL.")] = None,
    ref: Annotated[
        str | None, Option(help="The branch, tag or commit to follow. Default: the remote's HEAD.")
    ] = None,
    path: Annotated[
        str, Option(help="Its folder in that repository. Default: formulas/NAME, or the root.")
    ] = "",
    folder: Folder = ".",
    more: Annotated[
        list[str] | None, Argument(metavar="[NAME]...", help="More formulas to copy.")
    ] = None,
) -> None:
    """Copy formulas that come with localsalt, or pin the one at a URL."""
    from localsalt.cli.terminal.enroll import add_formula

    finish_on_laptop(
        ctx,
        lambda config, secrets: add_formula(
            config, secrets, folder, url, name, ref, path, more or ()
        ),
    )


@formula.command()
def update(
    ctx: typer.Context,
    names: Annotated[list[str] | None, Argument(metavar="[NAME]...", help="Default: all.")] = None,
    ref: Annotated[
        str | None, Option(help="Follow this from now on; '' is the remote's HEAD.")
    ] = None,
    folder: Folder = ".",
) -> None:
    """Renew copies that nobody has edited, and move pins to the newest commits."""
    from localsalt.cli.terminal.enroll import update_formulas

    finish_on_laptop(
        ctx, lambda config, secrets: update_formulas(config, secrets, folder, names or [], ref)
    )


@formula.command("list")
def list_pins(ctx: typer.Context, folder: Folder = ".") -> None:
    """Show the copies, the pins and what can be added. Nothing is fetched."""
    from localsalt.cli.terminal.enroll import list_formulas

    finish_on_laptop(ctx, lambda config, secrets: list_formulas(config, secrets, folder))


@formula.command()
def remove(
    ctx: typer.Context,
    names: Annotated[list[str], Argument(metavar="NAME...", help="The formulas to take out.")],
    folder: Folder = ".",
) -> None:
    """Take out pins, and copies that nobody has edited."""
    from localsalt.cli.terminal.enroll import remove_formulas

    finish_on_laptop(ctx, lambda config, secrets: remove_formulas(config, secrets, folder, names))
