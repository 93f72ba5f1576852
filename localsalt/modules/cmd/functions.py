"""The `cmd` functions. They share their options; `cmd.run` describes them."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list, as_mapping
from localsalt.core.errors import CommandError
from localsalt.core.registry import function
from localsalt.core.traits import COMMAND_STUB, Stub
from localsalt.host import commands, files
from localsalt.modules.cmd import scripts
from localsalt.modules.cmd.execute import REFUSES, Options, execute, split_words


@function(refuses=REFUSES, lenient=True, returns_output=True)
def run(
    ctx: Context,
    cmd: Any,
    options: Options,
    *,
    redirect_stderr: bool = True,
    raise_err: bool = False,
    stateful: bool = False,  # only the state reads it, but schedules often carry it
) -> str:
    """Run a command and return its output.

    From a template or a module the command is split into words, unless `python_shell=True`; from
    the command line it gets a shell. `runas` brings that user's login environment. `env` adds
    variables, and `clean_env` drops the inherited ones. `timeout` kills the command and all that
    it started. `success_retcodes`, `success_stdout` and `success_stderr` widen what counts as
    success. `template` renders the command first. `use_vt` logs the output at the info level.

    Of more than 8 MiB on a stream, a result keeps the start and the end, and says so. A template or
    a module gets up to 64 MiB whole, and an error past that.
    """
    done = execute(ctx, cmd, options, redirect_stderr, returns=["stdout"])
    if raise_err and done["retcode"] and not options.ignore_retcode:
        raise CommandError(f"the command failed with status {done['retcode']}: {done['stdout']}")
    return str(done["stdout"])


@function(refuses=REFUSES, lenient=True, returns_output=True)
def shell(ctx: Context, cmd: Any, options: Options) -> str:
    """Run a command through a shell and return its output."""
    return run(ctx, cmd, options=options._replace(python_shell=options.python_shell is not False))


@function(refuses=REFUSES, lenient=True, returns_output=True)
def run_stdout(ctx: Context, cmd: Any, options: Options) -> str:
    """Run a command and return its standard output alone."""
    return str(execute(ctx, cmd, options, returns=["stdout"])["stdout"])


@function(refuses=REFUSES, lenient=True, returns_output=True)
def run_stderr(ctx: Context, cmd: Any, options: Options) -> str:
    """Run a command and return its standard error alone."""
    return str(execute(ctx, cmd, options, returns=["stderr"])["stderr"])


@function(refuses=REFUSES, stub=COMMAND_STUB, lenient=True, returns_output=True)
def run_all(
    ctx: Context, cmd: Any, options: Options, *, redirect_stderr: bool = False
) -> dict[str, Any]:
    """Run a command and return its `pid`, `retcode`, `stdout` and `stderr`."""
    return execute(ctx, cmd, options, redirect_stderr)


@function(refuses=REFUSES, stub=Stub(0, 1), lenient=True)
def retcode(ctx: Context, cmd: Any, options: Options) -> Any:
    """Run a command and return its exit status."""
    return execute(ctx, cmd, options, returns=[])["retcode"]


@function(refuses=REFUSES, lenient=True)
def run_bg(ctx: Context, cmd: Any, options: Options) -> dict[str, int]:
    """Start a command, leave it running and return its `pid`."""
    return {"pid": execute(ctx, cmd, options._replace(bg=True))["pid"]}


@function(
    refuses=REFUSES | {"binds": "mount them with mount.mounted"},
    stub=COMMAND_STUB,
    lenient=True,
    returns_output=True,
)
def run_chroot(ctx: Context, root: str, cmd: Any, options: Options) -> dict[str, Any]:
    """Run a command inside `root`, with /dev, /proc and /sys mounted for it alone."""
    import shlex

    text = shlex.join(map(str, cmd)) if isinstance(cmd, list) else str(cmd)
    mounts = 'for d in dev proc sys; do [ ! -d "$0/$d" ] || mount --rbind "/$d" "$0/$d"; done'
    inside = [options.shell or "/bin/sh", "-c", f'cd "$0" && {text}', options.cwd or "/"]
    user = options.runas or ctx.runas
    chroot = ["chroot", *([f"--userspec={user}:{options.group or ''}"] if user else []), "--", root]
    argv = ["unshare", "--mount", "sh", "-ec", f'{mounts}; exec "$@"', root, *chroot, *inside]
    return execute(
        ctx._replace(runas=None), argv, options._replace(runas=None, group=None, cwd="/")
    )


@function(refuses=REFUSES, stub=COMMAND_STUB, lenient=True, returns_output=True)
def script(
    ctx: Context,
    source: Any,
    args: Any = None,
    *,
    context: Any = None,
    defaults: Any = None,
    options: Options,
) -> dict[str, Any]:
    """Fetch a script, run it with `args` and return what `cmd.run_all` does.

    With `template`, the script is rendered with `defaults` and `context` as variables.
    """
    return scripts.run_source(
        ctx, source, args, options, as_mapping(defaults) | as_mapping(context)
    )


@function(refuses=REFUSES, stub=Stub(0, 1), lenient=True)
def script_retcode(ctx: Context, source: Any, args: Any = None, *, options: Options) -> Any:
    """Fetch a script, run it and return its exit status."""
    return scripts.run_source(ctx._replace(only_shows=True), source, args, options)["retcode"]


@function(refuses=REFUSES, stub=COMMAND_STUB, lenient=True, returns_output=True)
def exec_code_all(
    ctx: Context, lang: str, code: str, *, args: Any = None, options: Options
) -> dict[str, Any]:
    """Run `code` with the interpreter `lang`, and return what `cmd.run_all` does."""
    return scripts.run_text(ctx, code.encode(), split_words(lang), as_list(args), options)


@function(refuses=REFUSES, lenient=True, returns_output=True)
def exec_code(ctx: Context, lang: str, code: str, *, args: Any = None, options: Options) -> str:
    """Run `code` with the interpreter `lang`, and return its output."""
    return str(exec_code_all(ctx, lang, code, args=args, options=options)["stdout"])


@function(stub=Stub(None, "/1"), lenient=True)
def which(ctx: Context, cmd: str) -> str | None:
    """The path of a program, or None."""
    return commands.which(cmd)


@function(stub=Stub(None, "/1"), lenient=True)
def which_bin(ctx: Context, cmds: Any) -> str | None:
    """The path of the first of these programs that exists."""
    return next(filter(None, (commands.which(str(name)) for name in as_list(cmds))), None)


@function(lenient=True)
def has_exec(ctx: Context, cmd: str) -> bool:
    """Whether a program exists."""
    return commands.which(cmd) is not None


@function(lenient=True)
def shells(ctx: Context) -> list[str]:
    """The login shells in /etc/shells."""
    lines = map(str.strip, (files.read_text("/etc/shells") or "").splitlines())
    return [line for line in lines if line and not line.startswith("#")]
