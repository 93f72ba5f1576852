"""The modules from which SELinux's policy is built."""

from __future__ import annotations

import os
import shutil
import tempfile
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.host import commands
from localsalt.modules import _lines, _sources, _switches


def is_enabled(word: Any) -> bool:
    meant = {"enabled": True, "disabled": False}.get(str(word).lower(), _switches.meaning(word))
    if meant is None:
        raise UsageError(f"a module is enabled or disabled, not {word!r}")
    return meant


def _semodule(ctx: Context, argument: str) -> bool:
    commands.check(["semodule", argument])
    ctx.forget_facts()
    return True


@function(needs_live=True)
def list_semod(ctx: Context) -> dict[str, dict[str, Any]]:
    """Whether each module is `Enabled`. Its `Version` is None, since semodule keeps none."""
    argv = ("semodule", "--list-modules=full")
    rows = (line.split() for line in ctx.fact(argv, lambda: commands.check(argv)).splitlines())
    return {
        row[1]: {"Enabled": "disabled" not in row[3:], "Version": None}
        for row in rows
        if row and row[0].isdecimal()
    }


@function(needs_live=True)
def getsemod(ctx: Context, module: str) -> dict[str, Any]:
    """One entry of `selinux.list_semod`; empty if there is no such module."""
    return list_semod(ctx).get(module, {})


@function(needs_live=True)
def setsemod(ctx: Context, module: str, state: Any) -> bool:
    """Have a module `enabled` or `disabled`."""
    action = "enable" if is_enabled(state) else "disable"
    return _semodule(ctx, f"--{action}={_lines.word('module', module)}")


@function(needs_live=True)
def install_semod(ctx: Context, module_path: str) -> bool:
    """Install a .pp or .cil file, from a path or a salt:// URL."""
    source = _sources.local_path(ctx, module_path)
    # semodule is confined, and may not map a file of a state tree. Those in its store it may.
    with tempfile.TemporaryDirectory(prefix=".localsalt-", dir="/var/lib/selinux") as folder:
        # The file's name becomes the module's.
        copy = shutil.copyfile(source, os.path.join(folder, os.path.basename(source)))
        return _semodule(ctx, f"--install={copy}")


@function(needs_live=True)
def remove_semod(ctx: Context, module: str) -> bool:
    """Remove a module that was installed."""
    return _semodule(ctx, f"--remove={_lines.word('module', module)}")
