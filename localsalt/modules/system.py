"""The clock, the host's name, asking for a reboot, and turning the host off."""

from __future__ import annotations

import re
from datetime import datetime, timedelta, timezone
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import HostError, UsageError
from localsalt.core.registry import function
from localsalt.host import commands, reboot_causes
from localsalt.modules import _lines
from localsalt.modules._proc import operand
from localsalt.modules.network import names

_MACHINE_INFO = "/etc/machine-info"
_DESCRIPTION = re.compile(r"""^[ \t]*PRETTY_HOSTNAME=(["']?)(.*?)\1[ \t]*$\n?""", re.MULTILINE)


def _control(ctx: Context, *argv: str) -> str:
    if not ctx.live:
        raise HostError(f"`{argv[0]}` needs a running system, and this is an image")
    return commands.check(argv, merge_stderr=True).strip()


@function(needs_live=True)
def reboot(ctx: Context, at_time: str | None = None) -> str:
    """Restart the host now, in `at_time` minutes, or at a time such as `'23:30'`.

    In a state of a repository that has `reboot`, and without `at_time`, it only asks for one.
    """
    is_in_a_state = ctx.state_id is not None and ctx.lazy_sources.loaded
    if at_time is None and is_in_a_state and ctx.sources.manifest.reboot is not None:
        set_reboot_required_witnessed(ctx)
        return "The reboot is left to `reboot` in localsalt.yaml"
    return _control(ctx, "shutdown", "-r", operand(at_time or "now"))


@function(needs_live=True)
def set_reboot_required_witnessed(ctx: Context) -> bool:
    """Ask for a reboot, which `status` shows and `reboot` in localsalt.yaml carries out."""
    asker = "a call" if ctx.state_id is None else f"the state {ctx.state_id}"
    reboot_causes.request(ctx.config, ctx.secrets.mask(asker))
    return True


@function
def get_reboot_required_witnessed(ctx: Context) -> bool:
    """Whether a state or a call has asked for a reboot since the last boot."""
    return bool(reboot_causes.requests(ctx.config))


@function(needs_live=True)
def shutdown(ctx: Context, at_time: str | None = None) -> str:
    """Shut the host down now, in `at_time` minutes, or at a time such as `'23:30'`."""
    return _control(ctx, "shutdown", "-h", operand(at_time or "now"))


@function(needs_live=True)
def poweroff(ctx: Context) -> str:
    """Turn the host off now."""
    return _control(ctx, "poweroff")


@function(needs_live=True)
def halt(ctx: Context) -> str:
    """Stop the host now, leaving its power on."""
    return _control(ctx, "halt")


@function
def init(ctx: Context, runlevel: str) -> str:
    """Change to a runlevel."""
    return _control(ctx, "init", operand(runlevel))


def _now(utc_offset: Any) -> datetime:
    if utc_offset is None:
        return datetime.now()
    parts = re.fullmatch(r"([-+]?)([01]\d|2[0-3])([0-5]\d)", str(utc_offset))
    if not parts:
        raise UsageError(f"utc_offset must be text such as '+0530', not {utc_offset!r}")
    offset = timedelta(hours=int(parts[2]), minutes=int(parts[3]))
    return datetime.now(timezone(-offset if parts[1] == "-" else offset))


@function
def get_system_time(ctx: Context, utc_offset: Any = None) -> str:
    """The time, as `03:04:05 PM`: local, or at an offset such as `'+0530'`."""
    return _now(utc_offset).strftime("%I:%M:%S %p")


@function
def get_system_date(ctx: Context, utc_offset: Any = None) -> str:
    """The date, as `Tue 12/31/2030`: local, or at an offset such as `'+0530'`."""
    return _now(utc_offset).strftime("%a %m/%d/%Y")


@function
def get_system_date_time(ctx: Context, utc_offset: Any = None) -> str:
    """The date and time, as `2030-12-31 15:04:05`: local, or at an offset such as `'+0530'`."""
    return _now(utc_offset).strftime("%Y-%m-%d %H:%M:%S")


@function
def get_computer_name(ctx: Context) -> str:
    """The host's name."""
    return names.get_hostname(ctx)


@function
def set_computer_name(ctx: Context, hostname: str) -> bool:
    """Rename the host; see `network.mod_hostname`."""
    return names.mod_hostname(ctx, hostname)


@function
def get_computer_desc(ctx: Context) -> str:
    """The host's description, which systemd calls its pretty name."""
    found = _DESCRIPTION.findall(_lines.join(_lines.read(_MACHINE_INFO)))
    controls = {"n": "\n", "t": "\t"}
    text = found[-1][1] if found else ""
    return re.sub(r"\\(.)", lambda escape: controls.get(escape[1], escape[1]), text)


@function
def set_computer_desc(ctx: Context, desc: str) -> bool:
    """Set the host's description."""
    # The file is also read by shells.
    quoted = re.sub(r'["\\$`]', r"\\\g<0>", desc).replace("\n", r"\n").replace("\t", r"\t")
    lines = _lines.read(_MACHINE_INFO)
    old = [index for index, line in enumerate(lines) if _DESCRIPTION.match(line)]
    _lines.write(ctx, _MACHINE_INFO, _lines.replaced(lines, old, [f'PRETTY_HOSTNAME="{quoted}"']))
    return True
