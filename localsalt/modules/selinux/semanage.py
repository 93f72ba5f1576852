"""Runs semanage, which lists and edits the policy's rules."""

from __future__ import annotations

from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import HostError
from localsalt.host import commands
from localsalt.modules import _lines


def _program() -> str:
    if not commands.which("semanage"):
        raise HostError("there is no semanage; install policycoreutils-python-utils")
    return "semanage"


def listed(ctx: Context, kind: str, only_local: bool = False) -> list[str]:
    """The lines that list the rules of a kind. The local ones are those added to the policy."""
    argv = (_program(), kind, "--list", "--noheading", *(["--locallist"] if only_local else []))
    return ctx.fact(argv, lambda: commands.check(argv).splitlines())


def edit(ctx: Context, kind: str, action: str, subject: str, **options: Any) -> dict[str, Any]:
    """Add, modify or delete a rule. Returns what `cmd.run_all` would, or raises."""
    given = {key: value for key, value in options.items() if value is not None}
    flags = [f"--{key}={_lines.word(key, value)}" for key, value in given.items()]
    said = commands.check([_program(), kind, f"--{action}", *flags, "--", subject])
    ctx.forget_facts()
    return {"retcode": 0, "stdout": said.strip(), "stderr": ""}
