"""The switches of SELinux's policy."""

from __future__ import annotations

import re
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.host import commands, selinux
from localsalt.modules import _lines, _switches
from localsalt.modules.selinux import semanage

_LISTED = re.compile(r"(\S+)\s+\(\s*(\w+)\s*,\s*(\w+)\s*\)\s*(.*)")


def on_or_off(name: str, value: Any) -> str:
    if (is_on := _switches.meaning(value)) is None:
        raise UsageError(f"the boolean {name} is on or off, not {value!r}")
    return "on" if is_on else "off"


@function(needs_live=True)
def list_sebool(ctx: Context) -> dict[str, dict[str, str]]:
    """Each boolean's `State` now, its `Default` after a reboot, and its `Description`."""
    selinux.require_on()
    rows = filter(None, map(_LISTED.match, semanage.listed(ctx, "boolean")))
    return {it[1]: {"State": it[2], "Default": it[3], "Description": it[4]} for it in rows}


@function(needs_live=True)
def getsebool(ctx: Context, boolean: str) -> dict[str, str]:
    """One entry of `selinux.list_sebool`; empty if there is no such boolean."""
    return list_sebool(ctx).get(boolean, {})


@function(needs_live=True)
def setsebool(ctx: Context, boolean: str, value: Any, persist: bool = False) -> bool:
    """Turn a boolean on or off. With `persist`, that outlasts a reboot."""
    return setsebools(ctx, {boolean: value}, persist)


@function(needs_live=True)
def setsebools(ctx: Context, pairs: dict[str, Any], persist: bool = False) -> bool:
    """Set several booleans in one step."""
    if not isinstance(pairs, dict) or not pairs:
        raise UsageError("pairs maps the names of booleans to on or off")
    words = [f"{_lines.word('boolean', it, '=')}={on_or_off(it, pairs[it])}" for it in pairs]
    selinux.require_on()
    commands.check(["setsebool", *(["-P"] if _switches.switch("persist", persist) else []), *words])
    ctx.forget_facts()
    return True
