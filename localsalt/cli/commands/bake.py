"""`localsalt bake`, and what a baked image runs when it boots."""

from typing import Annotated

import typer
from typer import Argument, Option

from localsalt.cli.commands.common import Json, app, finish
from localsalt.cli.session import Session
from localsalt.core.config import Config
from localsalt.core.redact import Secrets


@app.command()
def bake(
    ctx: typer.Context,
    root: Annotated[str, Argument(metavar="ROOT", help="A folder, or a raw or qcow2 disk.")],
    repo: Annotated[
        str | None, Argument(metavar="[URL|DIR]", help="Default: the sources in the config.")
    ] = None,
    ref: Annotated[str | None, Option(help="A branch, tag or commit.")] = None,
    host_id: Annotated[
        str | None, Option("--id", metavar="ID", help="What top files match. Default: image.")
    ] = None,
    grain: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="Set a grain; may be repeated.")
    ] = None,
    profile: Annotated[
        str | None, Option(metavar="FILE", help="An id and grains, such as hosts/web.yaml.")
    ] = None,
    test: Annotated[bool, Option("--test", help="Show what would change.")] = False,
    json: Json = False,
    enroll: Annotated[
        bool, Option("--enroll", help="Install localsalt, so that clones follow the repository.")
    ] = False,
    allowed_signers: Annotated[
        str | None, Option(metavar="FILE", help="Take only commits that these SSH keys signed.")
    ] = None,
    status_repo: Annotated[
        str | None, Option(metavar="URL", help="The repository that clones report to.")
    ] = None,
    with_secrets: Annotated[
        bool, Option("--with-secrets", help="Decrypt secrets, and write them into the image.")
    ] = False,
    identity: Annotated[
        str | None, Option(metavar="FILE", help="The same, with this key. The key stays out.")
    ] = None,
    keep_identity: Annotated[
        bool | None,
        Option("--keep-identity/--reset-identity", help="For a root that has been a host."),
    ] = None,
    master: Annotated[
        list[str] | None,
        Option(metavar="HOST", help="Have clones attach to this Salt master; may be repeated."),
    ] = None,
    master_finger: Annotated[
        str | None, Option(metavar="F", help="The master's fingerprint, from `salt-key -F`.")
    ] = None,
    output: Annotated[
        str | None, Option(metavar="FILE", help="The baked disk. Default: NAME.baked.SUFFIX.")
    ] = None,
    in_place: Annotated[
        bool, Option("--in-place", help="Replace the disk, once the bake has succeeded.")
    ] = False,
    grow: Annotated[
        list[str] | None,
        Option(metavar="[FOLDER=]SIZE", help="Add room to a partition: 2G, or /boot=500M."),
    ] = None,
    root_partition: Annotated[
        int | None, Option(metavar="N", min=1, help="For a disk that has several roots.")
    ] = None,
) -> None:
    """Converge a disk or a root file system that is not running.

    What needs a running system or a secret is deferred to the first boot, and listed.
    Exits with 0 if every state is converged or deferred, 1 if no state ran, and 2 if one failed.
    """
    from localsalt.cli.terminal.bake import run
    from localsalt.tools.bake.options import Options

    options = Options(root, repo, ref, host_id, grain or (), profile, test, enroll, allowed_signers)
    options = options._replace(status_repo=status_repo, identity=identity)
    options = options._replace(with_secrets=with_secrets, keep_identity=keep_identity)
    options = options._replace(masters=master or (), master_finger=master_finger)
    options = options._replace(output=output, in_place=in_place)
    options = options._replace(grow=grow or (), root_partition=root_partition)
    if ctx.obj.config_dir or repo is None:
        finish(ctx, lambda config, secrets: run(config, secrets, options, json))
    # This machine's own config describes this machine, so it counts only when asked for.
    session, config = Session(), Config(ctx.obj.overrides)
    raise typer.Exit(session.guard(lambda: run(config, session.secrets, options, json)))


@app.command(hidden=True)
def first_boot(ctx: typer.Context) -> None:
    """Give a clone of a baked image its own id and key."""
    from localsalt.tools.enroll.firstboot import first_boot

    def command(config: Config, secrets: Secrets) -> int:
        for line in first_boot(config):
            print(line)
        return 0

    finish(ctx, command)
