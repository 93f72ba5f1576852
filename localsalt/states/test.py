"""States with a chosen outcome, for trying out requisites.

Arguments:
    name: Only a label.
    comment: The comment of the result.
"""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list, traverse
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Applied, Changed, Converged, Failed, Outcome, Pending, Reported
from localsalt.core.registry import on_watch, state
from localsalt.core.traits import InImage, Undo, nothing

_PRETEND = "pretend to change something"


def _pretended() -> dict[str, Any]:
    return {"testing": {"old": "Unchanged", "new": "Something pretended to change"}}


@state(manages=nothing, undo=Undo.NEEDLESS, in_image=InImage.RUNS, harmless=True)
def nop(ctx: Context, name: str, **ignored: Any) -> Outcome:
    """Do nothing, whatever the arguments.

    Arguments:
        ...: Passed over, whatever they are.
    """
    return Converged("Success!")


@state(manages=nothing, undo=Undo.NEEDLESS, in_image=InImage.RUNS, harmless=True)
def succeed_without_changes(ctx: Context, name: str, comment: str = "Success!") -> Outcome:
    """Succeed and change nothing."""
    return Converged(comment)


@state(manages=nothing, undo=Undo.NEEDLESS, in_image=InImage.RUNS, harmless=True)
def fail_without_changes(ctx: Context, name: str, comment: str = "Failure!") -> Outcome:
    """Fail and change nothing."""
    return Failed(comment)


@state(manages=nothing, undo=Undo.NEEDLESS, in_image=InImage.RUNS, harmless=True)
def succeed_with_changes(ctx: Context, name: str, comment: str = "Success!") -> Outcome:
    """Succeed and report a change."""
    return Pending(_pretended(), lambda: Changed(comment, _pretended()), _PRETEND)


@state(manages=nothing, undo=Undo.NEEDLESS, in_image=InImage.RUNS, harmless=True)
def fail_with_changes(ctx: Context, name: str, comment: str = "Failure!") -> Outcome:
    """Fail and report a change."""
    return Pending(_pretended(), lambda: Failed(comment, _pretended()), _PRETEND)


@state(manages=nothing, undo=Undo.NEEDLESS, in_image=InImage.RUNS, harmless=True)
def show_notification(ctx: Context, name: str, text: str) -> Outcome:
    """Show `text` as the comment.

    Arguments:
        text: The text to show.

    Example:
        reminder:
          test.show_notification:
            - text: The printer must be paired by hand.
    """
    return Converged(text)


@state(manages=nothing, undo=Undo.NEEDLESS, in_image=InImage.RUNS, harmless=True)
def configurable_test_state(
    ctx: Context,
    name: str,
    changes: Any = True,
    result: Any = True,
    comment: str = "",
    warnings: Any = None,
    allow_test_mode_failure: bool = False,
) -> Outcome:
    """Have the outcome that the arguments ask for.

    Arguments:
        changes: Whether it reports a change: True, False or `random`.
        result: Whether it succeeds: True, False or `random`.
        warnings: A warning to give, or a list of them.
        allow_test_mode_failure: With `result: False`, fail in a dry run too.
    """
    made = _pretended() if _chosen("changes", changes) else {}
    applied = Changed(comment, made) if _chosen("result", result) else Failed(comment, made)
    for warning in as_list(warnings):
        ctx.warn(str(warning))

    def predict() -> Applied:
        if allow_test_mode_failure and result is False:
            return applied
        return Converged(comment) if changes is False else Changed(comment, made)

    return Pending(made, lambda: applied, _PRETEND, predict)


def _chosen(argument: str, value: Any) -> bool:
    if isinstance(value, bool):
        return value
    if str(value).lower() != "random":
        raise UsageError(f"{argument} must be True, False or random, not {value!r}")
    import random

    return random.choice((True, False))


@state(manages=nothing, undo=Undo.NEEDLESS, in_image=InImage.RUNS, harmless=True)
def check_pillar(
    ctx: Context,
    name: str,
    present: Any = None,
    boolean: Any = None,
    integer: Any = None,
    string: Any = None,
    listing: Any = None,
    dictionary: Any = None,
    verbose: bool = False,
) -> Outcome:
    """Fail unless the pillar has these keys, with values of these types.

    Arguments:
        present: Keys that may have any value but null.
        boolean: Keys whose value must be True or False.
        integer: Keys whose value must be a whole number.
        string: Keys whose value must be text.
        listing: Keys whose value must be a list.
        dictionary: Keys whose value must be a mapping.
        verbose: List the keys in the comment.
    """
    wanted = {object: present, bool: boolean, int: integer, str: string, list: listing}
    checks = [
        (key, kind) for kind, keys in (wanted | {dict: dictionary}).items() for key in as_list(keys)
    ]
    if not checks:
        raise UsageError("test.check_pillar needs at least one key to check")
    faults = []
    for key, kind in checks:
        value = traverse(ctx.pillar, key)
        if value is None or not isinstance(value, kind):
            problem = "is missing" if value is None else f"is not of type {kind.__name__}"
            faults.append(f"The pillar key {key!r} {problem}")
    if faults:
        return Failed("\n".join(faults))
    return Converged(f"Checked: {', '.join(str(key) for key, _ in checks)}" if verbose else "")


@on_watch(
    nop,
    succeed_without_changes,
    fail_without_changes,
    succeed_with_changes,
    fail_with_changes,
    show_notification,
    configurable_test_state,
    check_pillar,
)
def _report_watches(ctx: Context, name: str, result: Any = True, changes: Any = None) -> Outcome:
    if changes is None:
        watched = [label for requisite, label in ctx.changed_watches if requisite == "watch"]
        changes = {"Requisites with changes": watched}
    comment = "Something that it watches has changed"
    # There is nothing to apply, so a dry run says the same.
    return Reported(result is not False, comment, changes if isinstance(changes, dict) else {})
