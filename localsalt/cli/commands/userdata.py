"""The command that writes cloud-init's user-data."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from localsalt.cli.commands.common import app, finish_without_config
from localsalt.core.config import Config


def _file(text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = Option(metavar="FILE", help=text)
    return option


@app.command()
def user_data(
    ctx: typer.Context,
    url: Annotated[str, Argument(metavar="URL", help="The repository to follow.")],
    package: Annotated[
        str | None, Option(metavar="URL", help="Install this .deb or .rpm; needs --sha256.")
    ] = None,
    sha256: Annotated[str | None, Option(metavar="HASH", help="That of the package.")] = None,
    repository: Annotated[
        str | None, Option(metavar="URL", help="Install from this signed package repository.")
    ] = None,
    repository_key: Annotated[str | None, _file("That repository's localsalt.asc.")] = None,
    ref: Annotated[str | None, Option(help="A branch, tag or commit.")] = None,
    grain: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Set a grain; may be repeated.")
    ] = None,
    allowed_signers: Annotated[str | None, _file("The SSH keys that may sign commits.")] = None,
    status_repo: Annotated[
        str | None, Option(metavar="URL", help="The repository to report to.")
    ] = None,
    host_id: Annotated[
        str | None, Option("--id", metavar="ID", help="Default: each machine's full name.")
    ] = None,
    identity: Annotated[str | None, _file("An age or SSH key that is already a recipient.")] = None,
    deploy_key: Annotated[str | None, _file("A private key, for Git over SSH.")] = None,
    known_hosts: Annotated[str | None, _file("The Git server's SSH host keys.")] = None,
) -> None:
    """Print cloud-init that installs localsalt on a new machine, and enrolls it."""
    from localsalt.tools.enroll.enroll import Options
    from localsalt.tools.userdata.document import Request, UserData

    enroll = Options(url, ref, identity, allowed_signers, status_repo, host_id, grains=grain or ())
    request = Request(enroll, package, sha256, repository, repository_key, deploy_key, known_hosts)

    def command(*_: object) -> int:
        made = UserData(request)
        for warning in made.warnings:
            print(f"warning: {warning}", file=sys.stderr)
        print(made.text, end="")
        return 0

    finish_without_config(ctx, command, Config())
