"""Runs a user's command with Salt's options, environment and result."""

from __future__ import annotations

import contextlib
import logging
import os
import shlex
from collections.abc import Sequence
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_mapping, split_commas
from localsalt.core.errors import CommandError, UsageError
from localsalt.core.logs import LEVELS
from localsalt.core.registry import FOR_OTHER_SYSTEMS
from localsalt.core.tuples import NamedTuple
from localsalt.host import accounts, commands

log = logging.getLogger("localsalt")

REFUSES = {
    "password": FOR_OTHER_SYSTEMS,
    "encoded_cmd": FOR_OTHER_SYSTEMS,
    "windows_codepage": FOR_OTHER_SYSTEMS,
    "log_callback": "secrets are masked in every log",
}
_CATEGORIES = "CTYPE NUMERIC TIME COLLATE MONETARY MESSAGES PAPER NAME ADDRESS TELEPHONE"
_C_LOCALE = {f"LC_{name}": "C" for name in f"{_CATEGORIES} MEASUREMENT IDENTIFICATION".split()}
_STREAMS = ("stdout", "stderr")
_ENV_MARK = "\0localsalt environment\0"


class Options(NamedTuple):
    r"""How a command is run, and how its result is read.

    Arguments:
        cwd: The folder in which it runs. By default it is the user's home.
        stdin: Text for its standard input.
        runas: The user who runs it, with the environment of that user's login.
        group: The group with which it runs.
        shell: The shell that runs the command line. By default it is `$SHELL`, or else `/bin/sh`.
        python_shell: Whether a shell runs the command line. With False, it is only split into
            words.
        env: Variables for its environment, as a mapping or a list of mappings.
        stdin_raw_newlines: Leave `\n` in `stdin` as two characters, and do not make it a newline.
        clean_env: Do not pass on the environment of localsalt itself.
        prepend_path: Folders to put at the start of its `PATH`.
        reset_system_locale: Run it in the C locale, so that its messages are not translated.
        umask: Its umask, such as `'027'`.
        timeout: The most seconds that it may take. After that it is ended, and has failed.
        bg: Start it, and do not wait for it.
        template: The engine, such as `jinja`, that first renders the command and `cwd`.
        saltenv: The environment in which `salt://` files are looked for.
        rstrip: Take white space off the end of its output.
        output_encoding: The encoding of its output. The default is UTF-8.
        output_loglevel: The level at which the command and its output are logged. `quiet` logs
            neither.
        hide_output: Leave its output out of the result.
        use_vt: Log its output at the level `info`. It gets no terminal.
        ignore_retcode: Keep its exit status from becoming that of `salt-call`. A state still fails:
            see `success_retcodes`.
        success_retcodes: Exit statuses, besides 0, that count as success.
        success_stdout: Texts that mean success if its standard output holds one, whatever its
            status.
        success_stderr: Texts that mean success if its standard error holds one, whatever its
            status.
    """

    cwd: str | None = None
    stdin: str | None = None
    runas: str | None = None
    group: str | None = None
    shell: str | None = None
    python_shell: bool | None = None
    env: Any = None
    stdin_raw_newlines: bool = False
    clean_env: bool = False
    prepend_path: str | None = None
    reset_system_locale: bool = True
    umask: str | None = None
    timeout: float | None = None
    bg: bool = False
    template: str | None = None
    saltenv: str | None = None
    rstrip: bool = True
    output_encoding: str | None = None
    output_loglevel: str | None = "debug"
    hide_output: bool = False
    use_vt: bool = False
    ignore_retcode: bool = False
    success_retcodes: Any = None
    success_stdout: Any = None
    success_stderr: Any = None


def execute(
    ctx: Context,
    command: Any,
    options: Options,
    merge_stderr: bool = False,
    fds: Sequence[int] = (),
    returns: Sequence[str] = _STREAMS,
) -> dict[str, Any]:
    """`pid`, `retcode`, `stdout` and `stderr`.

    The streams that the caller `returns` are data, unless `ctx.only_shows`. Others may be cut.
    """
    options = options._replace(runas=options.runas or ctx.runas)
    if options.template:
        command, options = _rendered(ctx, command, options)
    if not isinstance(options.timeout, int | float | None):
        raise UsageError(f"timeout must be a number of seconds, not {options.timeout!r}")
    argv = _argv(command, options)
    as_data = () if ctx.only_shows or options.hide_output else returns
    out, err = (
        commands.Output("the command") if name in as_data else _shown(ctx, options, sought)
        for name, sought in (("stdout", options.success_stdout), ("stderr", options.success_stderr))
    )
    done = commands.run(
        argv,
        stdin=_stdin(options),
        env=_environment(ctx, options),
        inherit_env=False,
        cwd=_working_folder(options),
        runas=options.runas,
        group=options.group,
        umask=_umask(options.umask),
        timeout=options.timeout,
        merge_stderr=merge_stderr,
        background=options.bg,
        pass_fds=fds,
        dies_with_us=True,
        outputs=(out, err),
    )
    ctx.forget_facts()
    result = _result(done, out, err, options)
    _log(command, result, options)
    ctx.run.retcode = 0 if options.ignore_retcode else result["retcode"] or 0
    return result | {"stdout": "", "stderr": ""} if options.hide_output else result


def _rendered(ctx: Context, command: Any, options: Options) -> tuple[str, Options]:
    from localsalt.render.pipeline import render_template

    ctx = ctx._replace(saltenv=options.saltenv or ctx.saltenv, only_shows=False)
    command, cwd = (
        render_template(ctx, str(text or ""), str(options.template), origin="the command")
        for text in (command, options.cwd)
    )
    return command, options._replace(cwd=cwd)


def default_shell() -> str:
    shell = os.environ.get("SHELL", "")
    return shell if os.access(shell, os.X_OK) else "/bin/sh"


def _argv(command: Any, options: Options) -> list[str]:
    if isinstance(command, list | tuple):
        words = [str(word) for word in command]
    elif options.python_shell:
        words = [options.shell or default_shell(), "-c", _as_command(command)]
    else:
        words = split_words(_as_command(command))
    if not words:
        raise UsageError("the command is empty")
    return words


def _as_command(value: Any) -> str:
    """YAML reads the commands `true` and `false` as booleans."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def split_words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise UsageError(f"cannot split {text!r} into words: {error}") from None


def _stdin(options: Options) -> str | None:
    if options.stdin is None or options.stdin_raw_newlines:
        return options.stdin
    return options.stdin.replace("\\n", "\n")


def _working_folder(options: Options) -> str:
    if options.cwd:
        if not os.path.isabs(options.cwd) or not os.path.isdir(options.cwd):
            raise CommandError(f"cwd must be a folder's absolute path, and {options.cwd} is not")
        return options.cwd
    home = os.path.expanduser(f"~{options.runas or ''}")
    return home if os.path.isdir(home) and os.access(home, os.R_OK) else "/"


def _umask(text: str | None) -> int | None:
    try:
        return None if text is None else int(text, 8)
    except (TypeError, ValueError):
        raise UsageError(f"umask must be octal, not {text!r}") from None


def _environment(ctx: Context, options: Options) -> dict[str, str]:
    env = {} if options.clean_env else dict(os.environ)
    if options.runas:
        env.update(ctx.fact(("login", options.runas), lambda: _login_env(str(options.runas))))
    if options.reset_system_locale:
        env.update(_C_LOCALE, LANGUAGE="C")
    for key, value in as_mapping(options.env).items():
        env[str(key)] = "" if value is None else str(value)
    if options.prepend_path:
        env["PATH"] = f"{options.prepend_path}:{env.get('PATH', os.defpath)}"
    return env


def _login_env(name: str) -> dict[str, str]:
    """What the user's profile sets, such as the PATH of a language version manager."""
    user = accounts.user(name)
    env = {}
    if os.geteuid() == 0 and commands.which("su"):
        script = "printf '%s\\0' '' 'localsalt environment'; env -0"
        argv = ["su", "-s", default_shell(), "-l", "-c", script, "--", user.pw_name]
        listing = commands.run(argv, timeout=10).stdout.partition(_ENV_MARK)[2]
        env = dict(entry.split("=", 1) for entry in listing.split("\0") if "=" in entry)
    return env | {"HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}


def _shown(ctx: Context, options: Options, sought: Any) -> commands.ShownOutput:
    encoding, needles = options.output_encoding or "utf-8", []
    for text in split_commas(sought):
        with contextlib.suppress(LookupError, UnicodeError):  # then the output cannot hold it
            needles.append(text.encode(encoding).removeprefix("".encode(encoding)))  # no BOM
    return commands.ShownOutput(ctx.secrets, needles)


def _result(
    done: commands.Completed, out: commands.Output, err: commands.Output, options: Options
) -> dict[str, Any]:
    if options.bg:
        return {"pid": done.pid, "retcode": None, "stdout": "", "stderr": ""}
    if done.timed_out:
        said = f"Timed out after {options.timeout:g} seconds"
        return {"pid": done.pid, "retcode": 1, "stdout": said, "stderr": ""}
    stdout, stderr = _decoded(out, options), _decoded(err, options)
    succeeded = (
        str(done.retcode) in split_commas(options.success_retcodes)
        or _holds(out, stdout, options.success_stdout)
        or _holds(err, stderr, options.success_stderr)
    )
    retcode = 0 if succeeded else done.retcode
    return {"pid": done.pid, "retcode": retcode, "stdout": stdout, "stderr": stderr}


def _holds(output: commands.Output, text: str, sought: Any) -> bool:
    if isinstance(output, commands.ShownOutput) and output.is_cut:
        return output.has_found
    return any(needle in text for needle in split_commas(sought))


def _decoded(output: commands.Output, options: Options) -> str:
    try:
        text = output.text(options.output_encoding or "utf-8", "replace")
    except LookupError:
        raise UsageError(f"there is no encoding {options.output_encoding!r}") from None
    return text.rstrip() if options.rstrip else text


def _log(command: Any, result: dict[str, Any], options: Options) -> None:
    level = "info" if options.use_vt else str(options.output_loglevel or "debug").lower()
    if level != "quiet":
        said = "\n".join(filter(None, (result["stdout"], result["stderr"])))
        log.log(
            LEVELS.get(level, logging.DEBUG), "`%s` gave %s\n%s", command, result["retcode"], said
        )
