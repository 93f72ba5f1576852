"""Reads the docstring of a built-in state, for `sys.state_doc` and the reference.

After its prose, a docstring may have two sections, each with an indented body. `Arguments:` has a
line `name: text` for each argument, or `first, second: text` for a few that belong together, and
`...: text` for whatever `**keywords` takes. `Example:` is the text of an SLS file.

A line stands where its argument is declared: on the state, or on its group. One that several states
of a module share may stand on the module. The state's own line wins, and then the group's.

A line starts with "Refused" if giving the argument is an error, and with "Passed over" if it has no
effect. Those for the `refuses` of a declaration are made from it.
"""

from __future__ import annotations

import inspect
import re
import sys
import textwrap
from collections.abc import Iterator
from typing import NamedTuple

from localsalt.core.registry import FOR_OTHER_SYSTEMS, Function

ANY_OTHER = "..."
_HEADING = re.compile(r"\n\n(Arguments|Example):\n")


class Docstring(NamedTuple):
    """The parts of one docstring."""

    prose: str
    lines: dict[str, str]  # by argument
    example: str


class Line(NamedTuple):
    """What the manual says of one argument. The text is empty if nothing describes it."""

    argument: str
    text: str

    @property
    def has_effect(self) -> bool:
        return not self.text.startswith(("Refused", "Passed over"))


def docstring_of(owner: object) -> Docstring:
    """Parse the docstring of a function, a group or a module."""
    prose, *rest = _HEADING.split(inspect.cleandoc(owner.__doc__ or ""))
    sections = dict(zip(rest[::2], map(textwrap.dedent, rest[1::2]), strict=True))
    lines: dict[str, str] = {}
    for entry in filter(None, re.split(r"\n(?=\S)", sections.get("Arguments", ""))):
        names, _, text = " ".join(entry.split()).partition(": ")
        lines |= dict.fromkeys(names.split(", "), text)
    return Docstring(prose, lines, sections.get("Example", ""))


def owners_of(state: Function, argument: str) -> Iterator[object]:
    """Whatever may hold the line for an argument, the nearest first."""
    yield state.run
    group, _ = state.signature.parameters.get(argument, (None, ""))
    if group:
        yield state.signature.groups[group]
    yield sys.modules[state.run.__module__]
    yield sys.modules[f"localsalt.states.{state.name.partition('.')[0]}"]


def lines_of(state: Function) -> list[Line]:
    """A line for each argument of a built-in state. Those that have no effect come last."""
    own = docstring_of(state.run).lines
    arguments = dict.fromkeys([*state.signature.parameters, *own])
    if state.signature.any_keywords:
        arguments[ANY_OTHER] = None

    lines = []
    for argument in arguments:
        texts = (docstring_of(owner).lines.get(argument) for owner in owners_of(state, argument))
        lines.append(Line(argument, next(filter(None, texts), "")))
    lines += [Line(key, f"Passed over: {FOR_OTHER_SYSTEMS}.") for key in state.passes_over]
    lines += [Line(key, f"Refused: {reason}.") for key, reason in state.refuses.items()]
    return sorted(lines, key=lambda line: not line.has_effect)


def grouped(lines: list[Line]) -> dict[str, list[str]]:
    """Each text once, with the arguments that it describes."""
    arguments: dict[str, list[str]] = {}
    for line in lines:
        arguments.setdefault(line.text, []).append(line.argument)
    return arguments


def as_text(state: Function) -> str:
    """The manual of a built-in state, for a terminal."""
    docstring = docstring_of(state.run)
    parts = [docstring.prose, "", "Arguments:"]
    for text, arguments in grouped(lines_of(state)).items():
        entry = f"{', '.join(arguments)}: {text}"
        parts += textwrap.wrap(entry, 92, initial_indent=" " * 4, subsequent_indent=" " * 8)
    if docstring.example:
        parts += ["", "Example:", textwrap.indent(docstring.example, " " * 4)]
    return "\n".join(parts)
