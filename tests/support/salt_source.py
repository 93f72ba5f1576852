"""Reads names from the source of an installed Salt, without running any of it."""

import re
from pathlib import Path

from tests.support.master import salt_venv

_HOOKS = ("mod_", "_")


def salt_folder():
    return next(Path(salt_venv()).glob("lib/*/site-packages/salt"))


def functions_in(folder):
    """The public functions of each module in `folder`, under the names by which users call them."""
    found = {}
    for file in sorted(folder.glob("[a-z]*.py")):
        text = file.read_text()
        virtual = re.search(r'^__virtualname__ = "(\w+)"', text, re.M)
        aliases = re.search(r"^__func_alias__ = \{(.*?)\}", text, re.M | re.S)
        renamed = dict(re.findall(r'"(\w+)": "(\w+)"', aliases[1] if aliases else ""))
        names = re.findall(r"^def (\w+)\(", text, re.M)
        names += re.findall(r"^(\w+) = salt\.utils\.functools\.alias_function", text, re.M)
        is_state = folder.name == "states"
        public = {renamed.get(n, n) for n in names if not n.startswith(_HOOKS if is_state else "_")}
        found.setdefault(virtual[1] if virtual else _name_of(file, text), set()).update(public)
    return found


def _name_of(file, text):
    """The name of a module that has no `__virtualname__`."""
    hook = re.search(r"^def __virtual__\(\):\n(.*?)^\S", text, re.M | re.S)
    given = re.search(r'return "(\w+)"$', hook[1], re.M) if hook else None
    return given[1] if given else file.stem
