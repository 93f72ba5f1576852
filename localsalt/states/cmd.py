"""Commands and scripts as states. They run every time, unless a guard or a requisite says not.

Arguments:
    func: The Python function.
    args: A list of its positional arguments.
    kws: A mapping of its keyword arguments.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from localsalt.core.context import Context
from localsalt.core.data import as_list, as_mapping
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Applied, Changed, Converged, Failed, Outcome, Pending
from localsalt.core.registry import on_watch, state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.core.tuples import NamedTuple
from localsalt.modules.cmd import functions, scripts
from localsalt.modules.cmd.execute import REFUSES, Options, execute, split_words

if TYPE_CHECKING:
    from localsalt.core.traits import Text
    from localsalt.modules._sources import Sourced

_WAITING = Converged("Waiting for a change")


class Judging(NamedTuple):
    """How a command's result becomes the state's.

    Arguments:
        stateful: The command says whether it has changed anything: its last line is like
            `changed=yes comment='...'`, or all its output is JSON. `[test_name: COMMAND]` also
            names a command for dry runs.
        ignore_timeout: Succeed even if the command runs into its `timeout`.
        user: Passed over, with a warning: use `runas`.
    """

    stateful: Any = False
    ignore_timeout: bool = False
    user: str | None = None  # what Salt once called `runas`


class Command(NamedTuple):
    """Where a command runs, and where its errors go.

    Arguments:
        root: Run it in a chroot of this folder.
        redirect_stderr: Merge its standard error into its standard output.
    """

    root: str | None = None
    redirect_stderr: bool = False


class Script(NamedTuple):
    """Where a script comes from, and what it is given.

    Arguments:
        source: The URL or path of the script. By default it is the first word of `name`.
        args: The script's arguments. By default they are the words of `name` after the first.
        context: A mapping of variables for the template. They win over `defaults`.
        defaults: A mapping of variables for the template.
    """

    source: Any = None
    args: Any = None
    context: Any = None
    defaults: Any = None


@state(refuses=REFUSES, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.COMMAND)
def run(
    ctx: Context, name: str, *, command: Command, judging: Judging, options: Options
) -> Outcome:
    """Run a command through a shell.

    It runs, and reports a change, in every run. To prevent that, give it `creates`, `unless`,
    `onlyif` or `onchanges`.

    Arguments:
        name: The command line.

    Example:
        make-token:
          cmd.run:
            - name: head -c 32 /dev/urandom | base64 > /etc/shop-token
            - umask: '077'
            - creates: /etc/shop-token
    """
    options = options._replace(python_shell=options.python_shell is not False)
    ctx = ctx._replace(only_shows=not judging.stateful)

    def start(text: str) -> dict[str, Any]:
        if not command.root:
            return execute(ctx, text, options, command.redirect_stderr)
        text = f"exec 2>&1; {text}" if command.redirect_stderr else text
        return functions.run_chroot(ctx, command.root, text, options=options)

    return _pending(ctx, name, {} if judging.stateful else {"cmd": name}, start, judging)


def _script(ctx: Context, name: str, script: Script, options: Options) -> Sourced[Text]:
    variables = as_mapping(script.defaults) | as_mapping(script.context)
    return scripts.script_from(ctx, script.source or name.partition(" ")[0], options, variables)


@state(
    refuses=REFUSES,
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.COMMAND,
    content=_script,
)
def script(
    ctx: Context, name: str, *, script: Script, judging: Judging, options: Options
) -> Outcome:
    """Fetch a script and run it.

    Arguments:
        name: The script's source and then its arguments. With `source`, its first word is only a
            label.
        template: The engine, such as `jinja`, that first renders the script.
        shell: The shell for a script that has no `#!` line.
        python_shell: Passed over: no shell reads the script's arguments.

    Example:
        first-setup:
          cmd.script:
            - source: salt://shop/setup.sh
            - args: /var/lib/shop-is-set-up
            - creates: /var/lib/shop-is-set-up
    """
    ctx = ctx._replace(only_shows=not judging.stateful)

    def start(command: str) -> dict[str, Any]:
        args = script.args or command.partition(" ")[2]
        return scripts.run_script(ctx, _script(ctx, command, script, options), args, options)

    return _pending(ctx, name, {}, start, judging)


@state(
    aliases=("watch",),
    refuses=REFUSES,
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.COMMAND,
    only_reacts=True,
)
def wait(
    ctx: Context, name: str, *, command: Command, judging: Judging, options: Options
) -> Outcome:
    """As `cmd.run`, but only when something that it watches has changed.

    Arguments:
        name: The command line.
    """
    return _WAITING


@state(
    refuses=REFUSES,
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.COMMAND,
    content=_script,
    only_reacts=True,
)
def wait_script(
    ctx: Context, name: str, *, script: Script, judging: Judging, options: Options
) -> Outcome:
    """As `cmd.script`, but only when something that it watches has changed.

    Arguments:
        name: The script's source and then its arguments. With `source`, its first word is only a
            label.
        template: The engine, such as `jinja`, that first renders the script.
        shell: The shell for a script that has no `#!` line.
        python_shell: Passed over: no shell reads the script's arguments.
    """
    return _WAITING


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.COMMAND)
def call(ctx: Context, name: str, func: Any, args: Any = None, kws: Any = None) -> Outcome:
    """Call a Python function, from an SLS written in Python.

    Arguments:
        name: Only a label.
    """
    if not callable(func):
        raise UsageError("cmd.call needs a Python function as `func`")

    def apply() -> Applied:
        value = func(*as_list(args), **as_mapping(kws))
        if not isinstance(value, dict):
            said = value if isinstance(value, str) else ""
            value = {
                "result": value is None or value,
                "comment": said,
                "changes": {"retval": value},
            }
        kind = Changed if value.get("result") else Failed
        return kind(value.get("comment", ""), value.get("changes", {}))

    return Pending({}, apply, f"call {name}")


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.COMMAND, only_reacts=True)
def wait_call(ctx: Context, name: str, func: Any, args: Any = None, kws: Any = None) -> Outcome:
    """As `cmd.call`, but only when something that it watches has changed.

    Arguments:
        name: Only a label.
    """
    return _WAITING


on_watch(run, wait)(run)
on_watch(script, wait_script)(script)
on_watch(call, wait_call)(call)


def _pending(
    ctx: Context,
    name: str,
    predicted: dict[str, Any],
    start: Callable[[str], dict[str, Any]],
    judging: Judging,
) -> Pending:
    if judging.user and judging.user != ctx.runas:
        ctx.warn(
            f"state {ctx.state_id!r}: `user` has no effect on a command; did you mean `runas`?"
        )
    rehearsal = (
        as_mapping(judging.stateful).get("test_name")
        if isinstance(judging.stateful, list)
        else None
    )
    predict = (lambda: _judged(start(rehearsal), judging)) if rehearsal else None
    return Pending(predicted, lambda: _judged(start(name), judging), f"run `{name}`", predict)


def _judged(done: dict[str, Any], judging: Judging) -> Applied:
    if judging.ignore_timeout and done["stdout"].startswith("Timed out after"):
        done["retcode"] = 0
    comment = (
        f"The command failed with status {done['retcode']}"
        if done["retcode"]
        else "The command ran"
    )
    changes = done
    if judging.stateful:
        try:
            comment, changes = _self_report(done)
        except (ValueError, UsageError):
            return Failed("A stateful command must end with name=value pairs, or print JSON", done)
    if done["retcode"]:
        return Failed(comment, changes)
    return Changed(comment, changes) if changes else Converged(comment)


def _self_report(done: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if not done["stdout"]:
        return done["stderr"], {}
    try:
        report, output = json.loads(done["stdout"]), ""
    except ValueError:
        output, _, last_line = done["stdout"].rpartition("\n")
        report = dict(word.split("=", 1) for word in split_words(last_line))
    answer = str(report.get("changed", "no")).lower() if isinstance(report, dict) else None
    if answer not in ("yes", "true", "1", "no", "false", "0"):
        raise ValueError(answer)
    comment = str(report.pop("comment", ""))
    return comment, done | report | {"stdout": output} if answer in ("yes", "true", "1") else {}
