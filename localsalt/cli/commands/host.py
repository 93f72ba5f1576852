"""The commands that converge this host, and look after it."""

import os
from typing import Annotated

import typer
from typer import Argument, Option

from localsalt.cli import run_agent
from localsalt.cli.commands.common import Common, Json, SlsNames, SlsOption, app, finish, sls_names


@app.command()
def apply(
    ctx: typer.Context,
    repo: Annotated[
        str | None,
        Argument(metavar="[URL, DIR or FILE]", help="FILE is a bundle. Default: as configured."),
    ] = None,
    names: SlsNames = None,
    ref: Annotated[str | None, Option(help="A branch, tag or commit.")] = None,
    test: Annotated[bool, Option("--test", help="Only show what would change.")] = False,
    json: Json = False,
    queue: Annotated[bool, Option("--queue", help="Wait for a run under way.")] = False,
    retry: Annotated[bool, Option("--retry", help="Try a quarantined revision again.")] = False,
    now: Annotated[
        bool, Option("--now", help="Do not wait for this host's wave, window or gate.")
    ] = False,
    show_secrets: Annotated[bool, Option("--show-secrets", help="Do not mask secrets.")] = False,
    accept_rewrite: Annotated[
        bool, Option("--accept-rewrite", help="Take a bundle whose history was rewritten.")
    ] = False,
    reboot: Annotated[
        bool, Option("--reboot", help="Reboot if localsalt.yaml has one due, as the agent would.")
    ] = False,
    sls: SlsOption = None,
    no_reuse: Annotated[bool, Option("--no-reuse", help="Render every file afresh.")] = False,
) -> None:
    """Fetch, and converge this host once.

    Exits with 0 if it converged, 1 if nothing was applied, 2 if a state or health check failed,
    and 3 if it converged on an older revision: offline, refused, rolled back or held.
    """
    from localsalt.cli.terminal.apply import Options, run

    if no_reuse:
        ctx.obj.overrides["reuse_rendering"] = False
    options = Options(
        repo, ref, test, json, queue, retry, show_secrets, now, accept_rewrite, reboot
    )._replace(sls=sls_names(names, sls))
    finish(ctx, lambda config, secrets: run(config, secrets, options))


@app.command()
def agent(
    ctx: typer.Context,
    rehearse: Annotated[bool, Option("--rehearse", hidden=True)] = False,
) -> None:
    """Converge on a schedule, in the foreground. SIGHUP reloads the config."""
    common: Common = ctx.obj
    if rehearse:  # a copy of the service's unit adds the flag, to confirm a new revision
        from localsalt.agent import rehearsal

        raise typer.Exit(rehearsal.main(common.config_dir or os.environ.get("SALT_CONFIG_DIR")))
    raise typer.Exit(run_agent(common.config_dir, **common.overrides))


@app.command()
def status(
    ctx: typer.Context,
    json: Json = False,
    prometheus: Annotated[bool, Option("--prometheus", help="Print metrics.")] = False,
) -> None:
    """Show how this host is doing.

    Exits as a monitoring check does: 0 ok, 1 warning, 2 critical, 3 unknown.
    """
    from localsalt.cli.terminal import host

    finish(ctx, lambda config, _: host.status(config, json, prometheus), on_error=3)


@app.command()
def history(
    ctx: typer.Context,
    run: Annotated[int | None, Argument(help="Show this run in full.")] = None,
    limit: Annotated[int, Option("--limit", "-n", min=1, help="How many runs to list.")] = 20,
    json: Json = False,
) -> None:
    """List the last runs, newest first."""
    from localsalt.cli.terminal import host

    finish(ctx, lambda config, _: host.history(config, run, limit, json))


@app.command()
def orphans(ctx: typer.Context, json: Json = False) -> None:
    """List what states have made and no longer manage, and why it is still there."""
    from localsalt.cli.terminal.orphans import run

    finish(ctx, lambda config, secrets: run(config, secrets, json))


@app.command()
def pause(
    ctx: typer.Context,
    reason: Annotated[str, Option(help="Shown to whoever looks at this host next.")],
    duration: Annotated[
        str | None, Option("--for", metavar="2h", help="Default: until resumed.")
    ] = None,
) -> None:
    """Stop every automatic run, also across restarts."""
    from localsalt.cli.terminal import host

    finish(ctx, lambda config, secrets: host.pause(config, secrets, reason, duration))


@app.command()
def resume(ctx: typer.Context) -> None:
    """End a pause, and the hold of a rollback."""
    from localsalt.cli.terminal import host

    finish(ctx, lambda config, secrets: host.resume(config, secrets))


@app.command()
def rollback(
    ctx: typer.Context,
    revision: Annotated[
        str | None, Argument(help="A commit. Default: the healthy one before.")
    ] = None,
) -> None:
    """Apply an earlier revision, and hold it until `resume`."""
    from localsalt.cli.terminal import host

    finish(ctx, lambda config, secrets: host.rollback(config, secrets, revision))


@app.command()
def accept_rewrite(
    ctx: typer.Context,
    commits: Annotated[list[str] | None, Argument(help="Accept only these new tips.")] = None,
) -> None:
    """Trust a branch whose history was rewritten. Signatures are still checked."""
    from localsalt.cli.terminal import host

    finish(ctx, lambda config, secrets: host.accept_rewrite(config, secrets, commits or []))


@app.command(
    add_help_option=False,
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
)
def call(ctx: typer.Context) -> None:
    """Run one execution function; the same as salt-call."""
    from localsalt.cli.call import run

    common: Common = ctx.obj
    flags = {"--config-dir": common.config_dir, "--log-level": common.overrides.get("log_level")}
    raise typer.Exit(run([f"{flag}={value}" for flag, value in flags.items() if value] + ctx.args))
