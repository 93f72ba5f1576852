"""An INI file that keeps its comments, its order and its repeated keys through an edit."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from localsalt.core.errors import HostError, UsageError
from localsalt.host import files
from localsalt.modules import _lines

_HEADER = re.compile(r"\s*\[(?:([^]]+)\](\s*[#;].*)|(.+)\]\s*)")
# One space before a bare `#` is not enough: a colour or a password may hold that.
_COMMENTED_VALUE = re.compile(
    r"""(?:"[^"\n]*"|'[^'\n]*'|[^"'\n])*?(?:\t|  | (?=[#;]+\s))([#;].*)"""
)
_BOM = "\ufeff"


class Style(NamedTuple):
    """How an INI file is written.

    Arguments:
        separator: What stands between an option and its value.
        encoding: The file's encoding.
        no_spaces: Write no spaces around the separator.
    """

    separator: str = "="
    encoding: str | None = None
    no_spaces: bool = False


class Line(NamedTuple):
    key: str | None = None  # None for a comment, a blank or anything else that is no option
    value: str = ""
    verbatim: str | None = None


class Section(NamedTuple):
    name: str | None  # None for what stands before the first header
    lines: list[Line]
    comment: str = ""  # what follows the header on its line


def _indent(text: str) -> int:
    return len(text[: len(text) - len(text.lstrip())].replace("\t", "    "))


def _last_paragraph(lines: list[Line]) -> list[Line]:
    """The comments that end a section after a blank line: they speak of the next section."""
    comments: list[Line] = []
    for line in reversed(lines):
        text = (line.verbatim or "").strip()
        if line.key or not text.startswith(("#", ";")):
            return [] if line.key or text else comments
        comments.insert(0, line)
    return []


class Document:
    """Edits return what they changed; nothing is written before `save`."""

    def __init__(self, path: str, style: Style) -> None:
        self.path = path
        self._encoding = style.encoding or "utf-8"
        self._sign = style.separator.strip()
        if self._sign:
            self._joint = self._sign if style.no_spaces else f" {self._sign} "
        else:
            self._joint = "\t" if "\t" in style.separator else " "
        self._saved = self._read()
        bodies: list[tuple[str | None, list[str], str]] = [(None, [], "")]
        for line in _lines.split(self._saved.removeprefix(_BOM)):
            if header := _HEADER.fullmatch(line):
                bodies.append((header[1] or header[3], [], header[2] or ""))
            else:
                bodies[-1][1].append(line)
        self._sections = [Section(name, self._parse(body), rest) for name, body, rest in bodies]

    def _read(self) -> str:
        raw = (files.read_text(self.path) or "").encode(errors="surrogateescape")
        if self._encoding != "utf-8" or not raw[:4].isascii():
            from localsalt.modules.file.text import exact_encoding

            given = None if self._encoding == "utf-8" else self._encoding
            self._encoding = exact_encoding(raw, given) or "utf-8"
        try:
            "".encode(self._encoding)
            return raw.decode(self._encoding, "surrogateescape")
        except (LookupError, UnicodeError) as error:
            raise HostError(f"cannot read {self.path} as {self._encoding}: {error}") from None

    def _split(self, text: str) -> tuple[str, str] | None:
        parts = text.split(self._sign or None, 1)
        if len(parts) < 2 or not parts[0].strip():
            return None
        return parts[0].strip(), parts[1].lstrip()

    def _parse(self, body: list[str]) -> list[Line]:
        filled = [index for index, text in enumerate(body) if text.strip()]
        lines: list[Line] = []
        margin = depth = 0  # the indents of the last option that is laid out anew, and of the last
        for text in body[filled[0] : filled[-1] + 1] if filled else []:
            option = self._split(text)
            if not text.strip() or text.lstrip().startswith(("#", ";")):
                lines.append(Line(verbatim=text))
            elif lines and lines[-1].key and _indent(text) > depth:
                key, value, verbatim = lines.pop()
                lines.append(Line(key, f"{value}\n{text}", verbatim and f"{verbatim}\n{text}"))
            elif option is None:
                lines.append(Line(verbatim=text))
            elif lines and _indent(text) > margin:
                depth = _indent(text)
                lines.append(Line(*option, verbatim=text))
            else:
                margin = depth = _indent(text)
                lines.append(Line(*option))
        return lines

    def _named(self, name: str | None) -> list[Section]:
        return [section for section in self._sections if section.name == name]

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _, _ in self._sections if name is not None))

    def options(self, section: str | None) -> dict[str, str]:
        """Of a repeated key, the last value."""
        lines = (line for part in self._named(section) for line in part.lines)
        return {line.key: line.value.rstrip() for line in lines if line.key}

    def update(self, sections: dict[Any, Any]) -> dict[str, Any]:
        """A mapping is a section, and any other value an option outside all sections."""
        loose = {key: value for key, value in sections.items() if not isinstance(value, dict)}
        changes = self._set_all(None, loose)
        for key, options in sections.items():
            if key in loose:
                continue
            name = _lines.one_line("a section's name", key)
            if not name:
                raise UsageError("a section needs a name")
            if not self._named(name):
                self._sections.append(Section(name, []))
                self._set_all(name, options)
                changes[name] = {"before": None, "after": self.options(name)}
            elif changed := self._set_all(name, options):
                changes[name] = changed
        return changes

    def _set_all(self, section: str | None, options: dict[Any, Any]) -> dict[str, Any]:
        current = self.options(section)
        changes = {}
        for key, value in (self._checked(*pair) for pair in options.items()):
            if current.get(key) != value.lstrip(" \t"):
                self._set(section, key, value)
                changes[key] = {"before": current.get(key), "after": value}
        return changes

    def _checked(self, key: Any, value: Any) -> tuple[str, str]:
        """Refuses what would be read back as something else."""
        name, text = _lines.one_line("an option's name", key), str(value).rstrip()
        if self._split(f"{name}{self._joint}x") != (name, "x") or name.startswith(("#", ";")):
            raise UsageError(f"{self.path}: {name!r} cannot be the name of an option")
        if isinstance(value, dict):
            raise UsageError(f"{self.path}: sections do not nest, so {name} cannot be a mapping")
        if "\r" in text or not all(line.strip() and _indent(line) for line in text.split("\n")[1:]):
            raise UsageError(f"{self.path}: the value of {name} must indent its further lines")
        return name, text

    def _set(self, section: str | None, key: str, value: str) -> None:
        """In place of the option, or else where it is commented out, or else at the end."""
        parts = self._named(section)
        places = [(part.lines, index) for part in parts for index in range(len(part.lines))]
        found = [(lines, at) for lines, at in places if lines[at].key == key]
        found = found or [(lines, at) for lines, at in places if self._hides(lines[at], key)]
        if not found:
            parts[-1].lines.append(Line(key, value))
            return
        lines, at = found[0]
        new = Line(key, value, self._indented(key, value, lines[at : at + 2]))
        # `#key = value` is an option that is switched off, and `# key = value` an example.
        # A comment also keeps an indented option apart from the one above.
        is_example = (lines[at].verbatim or "").lstrip("#")[:1].isspace()
        if not lines[at].key and (new.verbatim or is_example):
            lines.insert(at + 1, new)
        else:
            lines[at : at + 1] = [*self._comment_after(lines[at], value), new]
        for part in parts:
            part.lines[:] = [line for line in part.lines if line.key != key or line is new]

    def _comment_after(self, old: Line, value: str) -> list[Line]:
        """A comment that follows the old value, as a line of its own.

        After the new value, many programs would read it as part of that.
        """
        found = _COMMENTED_VALUE.fullmatch(old.value)
        if found is None or found[1].strip() in value:
            return []
        # Where `;` starts no comment, a line that starts with one would be a mistake.
        is_ini = self.names() or re.search(r"(?m)^\s*;", self._saved)
        return [Line(verbatim=found[1].rstrip())] if is_ini or found[1][0] == "#" else []

    def _indented(self, key: str, value: str, neighbours: list[Line]) -> str | None:
        """An option less indented than the next would take that for a part of its value."""
        width = max(_indent(line.verbatim or "") if line.key else 0 for line in neighbours)
        return f"{' ' * width}{key}{self._joint}{value}" if width else None

    def _hides(self, line: Line, key: str) -> bool:
        """Whether the line is `#key = word`. More words than one may be a sentence."""
        text = line.verbatim or ""
        option = self._split(text.lstrip("#")) if text.startswith("#") else None
        return option is not None and option[0] == key and len(option[1].split()) < 2

    def remove_option(self, section: str | None, key: str) -> str | None:
        old = self.options(section).get(key)
        for part in self._named(section):
            part.lines[:] = [line for line in part.lines if line.key != key]
        return old

    def remove_section(self, name: str) -> dict[str, str] | None:
        old = self.options(name) if self._named(name) else None
        kept: list[Section] = []
        for section in self._sections:
            if section.name != name:
                kept.append(section)
            elif section is not self._sections[-1] and (heading := _last_paragraph(section.lines)):
                kept[-1].lines.extend([Line(verbatim=""), *heading] if kept[-1].lines else heading)
        self._sections = kept
        return old

    def save(self) -> None:
        paragraphs = []
        for name, lines, comment in self._sections:
            header = [] if name is None else [f"[{name}]{comment}"]
            paragraphs.append(_lines.join([*header, *map(self._text, lines)]))
        text = _lines.saved_like(self._saved, _lines.split("\n".join(filter(None, paragraphs))))
        try:
            content = text.encode(self._encoding, "surrogateescape")
        except UnicodeError as error:
            raise HostError(f"cannot write {self.path} as {self._encoding}: {error}") from None
        files.write(self.path, content)

    def _text(self, line: Line) -> str:
        return f"{line.key}{self._joint}{line.value}" if line.verbatim is None else line.verbatim
