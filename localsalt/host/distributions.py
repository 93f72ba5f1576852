"""The Python packages that localsalt needs, and so brings along."""

from __future__ import annotations

import re
import tomllib
from functools import cache
from importlib import metadata
from pathlib import Path

from localsalt.core.errors import HostError

_PACKAGE = Path(__file__).parent.parent


def shipped() -> dict[str, metadata.Distribution]:
    """Ours, and all that it requires. One that only some platforms need counts if it is here."""
    found: dict[str, metadata.Distribution] = {}
    wanted = ["localsalt", *_requirements_of_checkout()]
    while wanted:
        requirement, _, marker = wanted.pop().partition(";")
        name = re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement)[0]).lower()
        if name in found or "extra" in marker:
            continue
        try:
            found[name] = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            if not marker:
                raise HostError(f"{name} is not installed, so it cannot be copied") from None
        else:
            wanted += found[name].requires or []
    return found


def _requirements_of_checkout() -> list[str]:
    """An editable install knows only those of the day that it was made."""
    try:
        project = tomllib.loads(_PACKAGE.with_name("pyproject.toml").read_text())["project"]
        return list(project["dependencies"]) if project["name"] == "localsalt" else []
    except (OSError, ValueError, KeyError):
        return []


@cache
def shipped_modules() -> set[str]:
    """The top-level names by which those packages are imported."""
    paths = (file for it in shipped().values() for file in it.files or ())
    return {"localsalt", *(path.parts[0].partition(".")[0] for path in paths)}
