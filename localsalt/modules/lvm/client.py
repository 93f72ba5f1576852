"""Runs `lvm`, and reads its JSON reports."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import split_commas
from localsalt.core.errors import HostError, UsageError
from localsalt.host import commands
from localsalt.modules import _switches

Row = dict[str, str]
_FIELDS = {
    "pv": "pv_name,vg_name",
    "vg": "vg_name",
    "lv": "lv_name,vg_name,lv_size,vg_extent_size,data_stripes",
}
_TAKE_NO_VALUE = ("norestorefile", "nosync", "noudevsync", "ignoremonitoring", "thin")


def ask(*words: str) -> str:
    """With no terminal and no `--yes`, lvm answers each of its own questions with no."""
    if not commands.which("lvm"):
        raise HostError("there is no program lvm; install lvm2")
    return commands.check(["lvm", *words], env={"LVM_SUPPRESS_FD_WARNINGS": "1"})


def change(ctx: Context, *words: str) -> str:
    try:
        return ask(*words).strip()
    finally:
        ctx.forget_facts()


def _report(ctx: Context, kind: str) -> list[Row]:
    def read() -> list[Row]:
        said = ask(
            f"{kind}s", "--reportformat=json", "--units=b", "--nosuffix", "-o", _FIELDS[kind]
        )
        return [row for part in json.loads(said)["report"] for row in part[kind]]

    return ctx.fact(("lvm", kind), read)


def physical_volume(ctx: Context, device: str) -> Row | None:
    real = os.path.realpath(device)
    return next((it for it in _report(ctx, "pv") if os.path.realpath(it["pv_name"]) == real), None)


def group(ctx: Context, name: str) -> Row | None:
    return next((it for it in _report(ctx, "vg") if it["vg_name"] == name), None)


def volumes_of(ctx: Context, group_name: str) -> dict[str, Row]:
    """By name. There is a row for each segment, and the last is the one that grows."""
    return {it["lv_name"]: it for it in _report(ctx, "lv") if it["vg_name"] == group_name}


def logical_volume(ctx: Context, path: str) -> Row | None:
    """`path` is /dev/GROUP/NAME."""
    group_name, name = path.split("/")[-2:]
    return volumes_of(ctx, group_name).get(name)


def checked_name(name: Any) -> str:
    if not re.fullmatch(r"[\w+.][\w+.-]*", str(name or ""), re.ASCII):
        raise UsageError(f"{name!r} is not a valid name in LVM")
    return str(name)


def devices_in(given: Any) -> list[str]:
    """From a list, or from text with commas."""
    devices = split_commas(given)
    if not devices or not all(map(os.path.isabs, devices)):
        raise UsageError(f"devices are whole paths such as /dev/sdb, not {given!r}")
    return devices


def is_forced(force: Any) -> bool:
    """The text `False`, as a template may give it, is no leave to destroy anything."""
    return bool(_switches.switch("force", force))


def flags(options: Mapping[str, Any]) -> list[str]:
    words = []
    for key, value in options.items():
        if key in _TAKE_NO_VALUE:
            words += [f"--{key}"] if _switches.switch(key, value) else []
        elif isinstance(value, bool):
            words.append(f"--{key}={'y' if value else 'n'}")
        elif value is not None:
            words.append(f"--{key}={value}")
    return words
