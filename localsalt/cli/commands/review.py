"""The commands that look at a repository before a merge."""

from typing import Annotated

import typer
from typer import Argument, Option

from localsalt.cli.commands.common import Common, Json, SlsNames, SlsOption, app, finish, sls_names

Folder = Annotated[str, Option("-C", metavar="DIR", help="The repository.")]
Host = Annotated[str, Argument(help="The id of a profile in hosts/.")]
UseThisMachine = Annotated[
    bool,
    Option(
        "--use-this-machine",
        help="Let templates run commands and read this machine, and run the tree's own Python. "
        "Only for a tree that you trust.",
    ),
]
SaltConfigs = Annotated[
    list[str] | None,
    Option(
        "--salt-config",
        metavar="PATH",
        help="Compile with the options of a minion's or master's config, or of a folder such as "
        "/etc/salt. May be repeated.",
    ),
]


@app.command()
def check(
    ctx: typer.Context,
    folder: Annotated[str, Argument(metavar="[DIR]", help="The repository.")] = ".",
    names: SlsNames = None,
    json: Json = False,
    strict: Annotated[bool, Option("--strict", help="Fail on unverified errors too.")] = False,
    use_this_machine: UseThisMachine = False,
    sls: SlsOption = None,
    allow_stray_arguments: Annotated[
        bool,
        Option("--allow-stray-arguments", help="Only warn of an argument that its state lacks."),
    ] = False,
    salt_config: SaltConfigs = None,
) -> None:
    """Compile the working tree for each profile in hosts/, and report all that is wrong.

    It also names what the tree needs and localsalt lacks, so run it before moving from Salt.
    Exits with 1 if there is an error or a stray argument. Applies nothing, and needs no key.
    """
    from localsalt.cli.terminal import review

    common: Common = ctx.obj
    options = review.Options(
        folder, *common, json, use_this_machine, sls_names(names, sls), salt_config or ()
    )
    raise typer.Exit(review.check(options, strict, allow_stray_arguments))


@app.command()
def plan(
    ctx: typer.Context,
    base: Annotated[str, Argument(help="A branch, tag or commit; or A..B or A...B.")],
    head: Annotated[str | None, Argument(help="Another. Default: the working tree.")] = None,
    names: SlsNames = None,
    folder: Folder = ".",
    markdown: Annotated[bool, Option("--markdown", help="For a pull request.")] = False,
    json: Json = False,
    use_this_machine: UseThisMachine = False,
    identity: Annotated[
        str | None,
        Option(
            "--identity",
            metavar="FILE",
            help="A private key, to tell whether secrets that were encrypted anew are the same.",
        ),
    ] = None,
    sls: SlsOption = None,
    salt_config: SaltConfigs = None,
) -> None:
    """Show what going from BASE to HEAD changes for each profile in hosts/.

    Exits with 0 if it could plan, changes or none. Applies nothing, and needs no key.
    """
    from localsalt.cli.terminal import review

    common: Common = ctx.obj
    if ".." in base and head:  # the span names both commits, so this is an SLS
        names = [head, *(names or ())]
        head = None
    options = review.Options(
        folder, *common, json, use_this_machine, sls_names(names, sls), salt_config or ()
    )
    raise typer.Exit(review.plan(options, base, head, markdown, identity))


@app.command()
def explain(
    ctx: typer.Context,
    host: Host,
    key: Annotated[str, Argument(help="A pillar key, such as db:port.")],
    folder: Folder = ".",
    json: Json = False,
    use_this_machine: UseThisMachine = False,
    salt_config: SaltConfigs = None,
) -> None:
    """Say which file and line a profile's pillar value comes from, and what it overrode.

    Reads the working tree. Needs no key, and shows no secret.
    """
    from localsalt.cli.terminal import review

    common: Common = ctx.obj
    options = review.Options(folder, *common, json, use_this_machine, (), salt_config or ())
    raise typer.Exit(review.explain(options, host, key))


@app.command()
def render(
    ctx: typer.Context,
    host: Host,
    path: Annotated[str, Argument(help="The file's path on the host.")],
    folder: Folder = ".",
    use_this_machine: UseThisMachine = False,
    sls: SlsOption = None,
    salt_config: SaltConfigs = None,
) -> None:
    """Print a file as a profile would get it, with its secrets masked.

    Reads the working tree. Applies nothing, and needs no key.
    """
    from localsalt.cli.terminal import review

    common: Common = ctx.obj
    options = review.Options(
        folder, *common, False, use_this_machine, sls_names(sls), salt_config or ()
    )
    raise typer.Exit(review.render(options, host, path))


@app.command()
def profile(
    ctx: typer.Context,
    addresses: Annotated[
        bool, Option("--addresses", help="Include IP addresses and name servers.")
    ] = False,
) -> None:
    """Print this host's profile, for a file in the repository's hosts/ folder."""
    from localsalt.cli.terminal import review

    finish(ctx, lambda config, secrets: review.profile(config, secrets, addresses))
