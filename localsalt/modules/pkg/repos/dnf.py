"""Repositories for dnf: sections of the files in /etc/yum.repos.d."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.modules._switches import meaning
from localsalt.modules.pkg.repos.provider import (
    Definition,
    Plan,
    as_saved,
    differences,
    files_in,
    read_plain,
    write,
)

_FOLDER = "/etc/yum.repos.d"
_LOCATIONS = ("baseurl", "mirrorlist", "metalink")
_HEADING_OF_THE_NEXT = re.compile(r"(?<=\n\n)(?:[#;].*\n)+\Z")
# A setting, with its further lines and any comments between them.
_SETTING = re.compile(r"(?m)^(\w[^=\n]*)=.*(?:(?:\n[ \t]*(?:[#;].*)?)*\n[ \t]+[^\s#;].*)*\n")
_APT_ONLY = Definition._fields[Definition._fields.index("file") :]


class _Section(NamedTuple):
    name: str
    path: str
    before: str = ""
    after: str = ""
    values: Mapping[str, Any] = {}  # its comments are a list, under `comments`
    text: str = ""


class DnfRepositories:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def listing(self) -> dict[str, Any]:
        return {each.name: {**each.values, "file": each.path} for each in _sections()}

    def find(self, name: str, definition: Definition) -> dict[str, Any]:
        return next((dict(each.values) for each in _sections() if each.name == name), {})

    def file_of(self, name: str, definition: Definition) -> str:
        """The file that holds the repository, or that would get it."""
        paths = (each.path for each in _sections() if each.name == name)
        return next(paths, f"{_FOLDER}/{name}.repo")

    def plan(self, name: str, definition: Definition, settings: Mapping[str, Any]) -> Plan:
        if not re.fullmatch(r"\w[\w.:-]*", name, re.ASCII):
            raise UsageError(f"{name!r} is not the ID of a dnf repository")
        for key in _APT_ONLY:
            if getattr(definition, key) not in (None, Definition._field_defaults[key]):
                self._ctx.warn(
                    f"the pkgrepo argument {key!r} means nothing to dnf, and is left out"
                )
        old = next((each for each in _sections() if each.name == name), None)
        if old is None:
            path = self.file_of(name, definition)
            others = read_plain(path)
            old = _Section(name, path, f"{others.rstrip()}\n\n" if others else "")
        values = _updated(old.values, _wanted(name, old.values, definition, settings))
        if not any(key in values for key in _LOCATIONS):
            raise UsageError(f"the repository {name} needs one of {', '.join(_LOCATIONS)}")
        changes = differences(old.values, values) if old.values else {"repo": name}
        is_in_place = old.text and "comments" not in changes
        text = old.before + (_edited(old, values) if is_in_place else _text(name, values))
        return Plan(changes, lambda: write({old.path: as_saved(old.path, text + old.after)}))

    def plan_removal(self, name: str, definition: Definition, with_ppa_key: bool) -> Plan:
        if definition.keyid or definition.ppa or with_ppa_key:
            raise UsageError("keyid, ppa and keyid_ppa are for apt")
        edits = {}
        for section in (each for each in _sections() if each.name == name):
            rest = section.before + section.after
            edits[section.path] = (
                as_saved(section.path, rest) if re.search(r"(?m)^\[", rest) else None
            )
        return Plan({"repo": name} if edits else {}, lambda: write(edits))


def _sections() -> Iterator[_Section]:
    for path in files_in(_FOLDER, ".repo"):
        text = read_plain(path)
        for found in re.finditer(r"(?m)^\[(.+?)\].*\n?((?:(?!\[).*\n?)*)", text):
            end = found.end()
            if end < len(text) and (heading := _HEADING_OF_THE_NEXT.search(found[0])):
                end = found.start() + heading.start()
            body = text[found.start(2) : end]
            values: dict[str, Any] = {
                key.strip().lower(): "\n".join(map(str.strip, value.strip().splitlines()))
                for key, value in re.findall(
                    r"(?m)^(\w[^=\n]*)=(.*(?:\n[ \t]+\S.*)*)",
                    re.sub(r"(?m)^\s*[#;].*\n?", "", body),
                )
            }
            if comments := re.findall(r"(?m)^[ \t]*[#;][ \t]*(.*?)\r?$", body):
                values["comments"] = comments
            yield _Section(
                found[1], path, text[: found.start()], text[end:], values, text[found.start() : end]
            )


def _wanted(
    name: str, old: Mapping[str, Any], definition: Definition, settings: Mapping[str, Any]
) -> dict[str, Any]:
    """None stands for a key to remove."""
    wanted = {key.lower(): value for key, value in settings.items()}
    for key in wanted:
        if not re.fullmatch(r"\w[\w.-]*", key):
            raise UsageError(f"{key!r} cannot be a setting of a repository")
    given = [key for key in _LOCATIONS if wanted.get(key)]
    if len(given) > 1:
        raise UsageError(f"give only one of {', '.join(_LOCATIONS)}")
    if given and wanted[given[0]] != old.get(given[0]):
        wanted |= {key: None for key in _LOCATIONS if key not in given}
    wanted["name"] = definition.humanname or wanted.get("name") or old.get("name") or name
    # A section with no such key is enabled.
    if not old or definition.is_enabled is False or (definition.is_enabled and "enabled" in old):
        wanted["enabled"] = definition.is_enabled is not False
    if definition.comments is not None:
        lines = [line for each in as_list(definition.comments) for line in str(each).splitlines()]
        wanted["comments"] = [line.lstrip("#").strip() for line in lines]
    return wanted


def _updated(old: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    values = dict(old)
    for key, value in wanted.items():
        if value in (None, "", []):
            values.pop(key, None)
        elif key == "comments":
            values[key] = value
        elif not isinstance(value, bool):
            lines = (line.strip() for each in as_list(value) for line in str(each).splitlines())
            values[key] = "\n".join(filter(None, lines))
        elif meaning(old.get(key)) != value:
            values[key] = str(int(value))
    return values


def _edited(old: _Section, values: Mapping[str, Any]) -> str:
    """The section's own text with these settings. Comments and right settings stay as they are."""

    def line(key: str) -> str:
        return f"{key}={values[key]}".replace("\n", "\n ") + "\n" if key in values else ""

    def rewritten(found: re.Match[str]) -> str:
        key = found[1].strip().lower()
        if values.get(key) == old.values.get(key):
            return found[0]
        return "".join(re.findall(r"(?m)^[ \t]*([#;].*\n)", found[0])) + line(key)

    filled = old.text.rstrip("\n") + "\n"
    added = "".join(line(key) for key in values if key not in old.values)
    return _SETTING.sub(rewritten, filled) + added + old.text[len(filled) :]


def _text(name: str, values: Mapping[str, Any]) -> str:
    settings = [f"{key}={value}" for key, value in values.items() if key != "comments"]
    comments = [f"# {line}" for line in values.get("comments", ())]
    lines = [f"[{name}]", *(setting.replace("\n", "\n ") for setting in settings), *comments]
    return "\n".join(lines) + "\n\n"
