"""Execution functions as states.

Arguments:
    name: The function to call, if no argument names one.
    ...: Each argument with a dot in its name is a function to call, with a list of that function's
        arguments. In the older form, they are the arguments of the function `name`.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list, as_mapping, split_commas
from localsalt.core.errors import UsageError, suggestion
from localsalt.core.outcome import Applied, Changed, Converged, Failed, Outcome, Pending
from localsalt.core.registry import Function, on_watch, state
from localsalt.core.traits import InImage, Undo, nothing

# The state itself takes these, so the old syntax gives them to the function as `m_name` and so on.
_RESERVED = ("name", "names", "fun", "state", "saltenv")


def _listed(arguments: Mapping[str, Any]) -> dict[str, str]:
    """The function that each argument names; none if they are in the old syntax."""
    keys = [key for key in arguments if key != "returner"]
    if not all("." in key for key in keys):
        return {}
    return {key: key.partition(":")[0] for key in keys}


def _called(ctx: Context, name: str, **arguments: Any) -> dict[str, str]:
    return _listed(arguments) or {"name": name}


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.COMMAND, calls=_called)
def run(ctx: Context, name: str, **arguments: Any) -> Outcome:
    """Call execution functions, every time.

    In the older form, where `name` is the function, write `m_name` for the function's own `name`,
    and put further keywords under `kwargs`.

    Arguments:
        returner: A returner that is sent what each function returns.

    Example:
        /etc/systemd/system/shop.service:
          file.managed:
            - source: salt://shop/shop.service

        load-units:
          module.run:
            - service.systemctl_reload: []
            - onchanges:
              - file: /etc/systemd/system/shop.service
    """
    returner = arguments.pop("returner", None)
    if names := _listed(arguments):
        listed = {key: ctx.lookup("modules", called) for key, called in names.items()}
        return Pending(
            {}, lambda: _call_listed(ctx, listed, arguments, returner), f"call {', '.join(listed)}"
        )
    function = ctx.lookup("modules", name)
    args, kwargs = _old_syntax(ctx, function, arguments)

    def apply() -> Applied:
        value = function.shown(ctx, *args, **kwargs)
        _tell(ctx, returner, function, [*args, *kwargs.values()], value)
        if _says_failed(value):
            return Failed(f"{name} reported a failure", {"ret": value})
        return {"ret": value}

    return Pending({}, apply, f"call {name}")


@state(
    aliases=("watch",),
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.COMMAND,
    calls=_called,
    only_reacts=True,
)
def wait(ctx: Context, name: str, **arguments: Any) -> Outcome:
    """As `module.run`, but only when something that it watches has changed.

    Arguments:
        returner: A returner that is sent what each function returns.
    """
    return Converged("Waiting for a change")


on_watch(run, wait)(run)


def _call_listed(
    ctx: Context, listed: dict[str, Function], arguments: dict[str, Any], returner: Any
) -> Applied:
    changes, failures = {}, []
    for key, function in listed.items():
        args, kwargs = [], {}
        for item in as_list(arguments[key]):
            if isinstance(item, dict):
                kwargs.update(item)
            else:
                args.append(item)
        try:
            value = function.shown(ctx, *args, **kwargs)
        except UsageError as error:
            failures.append(str(error))
            continue
        _tell(ctx, returner, function, [*args, *kwargs.values()], value)
        if _says_failed(value):
            failures.append(f"{key} reported a failure: {value}")
        else:
            changes[key] = value
    if failures:
        return Failed("; ".join(failures), changes)
    return Changed(f"Called {', '.join(listed)}", changes)


def _tell(ctx: Context, returner: Any, function: Function, given: list[Any], value: Any) -> None:
    if not returner:
        return
    from localsalt.bus.event import new_jid
    from localsalt.engine import returners

    value = ctx.secrets.mask_pillar(function.name, given, value)
    fields = {"id": ctx.config.id, "jid": new_jid(), "fun": function.name, "ret": value}
    returners.send(ctx, split_commas(returner), fields)


def _old_syntax(
    ctx: Context, function: Function, arguments: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    signature = function.signature
    kwargs = {
        key[2:] if key[2:] in _RESERVED and key[:2] == "m_" else key: value
        for key, value in arguments.items()
    }
    if "kwargs" not in signature.parameters:
        kwargs |= as_mapping(kwargs.pop("kwargs", None))
    args: list[Any] = []
    # A list under a name that the function lacks is its `*args`.
    spare = [
        key for key in kwargs if key not in signature.parameters and isinstance(kwargs[key], list)
    ]
    if signature.any_positional and spare:
        named = [kwargs.pop(key, signature.defaults.get(key)) for key in signature.positional]
        args = named + kwargs.pop(spare[0])
    for key in function.unknown(list(kwargs)):
        if function.is_risky and function.is_risky(key):
            continue  # the function refuses it
        hint = suggestion(key, signature.parameters)
        ctx.warn(f"state {ctx.state_id!r}: {function.name} has no argument {key!r}{hint}")
        del kwargs[key]
    return args, kwargs


def _says_failed(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return value is False
    nested = (item for item in value.values() if isinstance(item, Mapping))
    return (
        value.get("result") is False or bool(value.get("retcode")) or any(map(_says_failed, nested))
    )
