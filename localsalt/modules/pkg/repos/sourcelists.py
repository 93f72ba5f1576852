"""apt's sources, in one-line and deb822 form. What is not edited stays byte for byte."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from localsalt.modules._switches import meaning
from localsalt.modules.pkg.repos.provider import as_saved, files_in, read_plain

MAIN = "/etc/apt/sources.list"
FOLDER = "/etc/apt/sources.list.d"

_LINE = re.compile(
    r"\s*(?P<off>#\s*)?(?P<type>deb|deb-src)\s+(?:\[(?P<options>[^\]]*)\]\s*)?"
    r"(?P<uri>cdrom:\[.*\]\S*|[\w+.-]+:[^\s#]+)\s+(?P<dist>[^\s#]+)(?P<comps>[^#]*)"
    r"(?:#(?P<comment>.*))?"
)
# The deb822 field of each option, where it is not the option's name in title case.
_FIELDS = {"arch": "Architectures", "lang": "Languages", "target": "Targets"}
_FIELDS |= {
    f"{option}{sign}": f"{field}-{word}"
    for option, field in _FIELDS.items()
    for sign, word in (("+", "Add"), ("-", "Remove"))
}
_OPTIONS = {field.lower(): option for option, field in _FIELDS.items()}

Place = tuple[str, str, str]  # a type, a URI and a suite


class Source(NamedTuple):
    """A line, or a stanza: every combination of its types, URIs and suites."""

    types: list[str]
    uris: list[str]
    suites: list[str]
    comps: list[str]
    options: dict[str, str]  # as on a line, such as {"arch": "amd64,i386"}
    disabled: bool = False
    comment: str = ""

    def places(self) -> list[Place]:
        return list(product(self.types, map(_plain, self.uris), self.suites))

    def option(self, name: str) -> list[str]:
        return [word for word in self.options.get(name, "").split(",") if word]

    def at(self, place: Place) -> Source:
        kind, uri, suite = place
        spelled = [each for each in self.uris if _plain(each) == uri]
        return self._replace(types=[kind], uris=spelled[:1], suites=[suite])

    def without(self, place: Place) -> list[Source]:
        """The sources that together make every other combination."""
        if place not in self.places():
            return [self]
        one = self.at(place)
        parts = [
            self._replace(types=[each for each in self.types if each not in one.types]),
            one._replace(uris=[u for u in self.uris if u not in one.uris], suites=self.suites),
            one._replace(suites=[each for each in self.suites if each not in one.suites]),
        ]
        return [part for part in parts if part.places()]

    def lines(self) -> Iterator[str]:
        options = " ".join(f"{key}={value}" for key, value in self.options.items())
        for kind, uri, suite in product(self.types, self.uris, self.suites):
            words = ["#" * self.disabled, kind, options and f"[{options}]", uri, suite, *self.comps]
            yield " ".join(filter(None, [*words, self.comment and f"#{self.comment}"]))

    def stanza(self) -> Iterator[str]:
        yield from (f"#{line}" for line in self.comment.splitlines())
        lists = {"Types": self.types, "URIs": self.uris, "Suites": self.suites}
        fields = {name: " ".join(words) for name, words in lists.items()}
        fields |= {"Components": " ".join(self.comps), "Trusted": "", "Signed-By": ""}
        for key, value in self.options.items():
            fields[_FIELDS.get(key, key.title())] = (
                value.replace(",", " ") if key in _FIELDS else value
            )
        fields["Enabled"] = "no" if self.disabled else ""
        yield from (f"{name}: {value}" for name, value in fields.items() if value)

    def text(self, path: str) -> str:
        return "".join(f"{line}\n" for line in (self.stanza() if is_deb822(path) else self.lines()))


class Block(NamedTuple):
    """A piece of a file: a source, or the comments and blank lines between sources."""

    text: str
    source: Source | None = None


def is_deb822(path: str) -> bool:
    return path.endswith(".sources")


def parse_line(line: str) -> Source | None:
    found = _LINE.fullmatch(line.strip())
    if not found or "\n" in line.strip():
        return None
    options = dict(word.partition("=")[::2] for word in (found["options"] or "").split())
    places = [found["type"]], [found["uri"]], [found["dist"]]
    return Source(
        *places, found["comps"].split(), options, bool(found["off"]), found["comment"] or ""
    )


def parse_name(name: str) -> Source | None:
    """The source in a state's name, which may go on over several lines; None if there are two."""
    lines = [line.strip().removesuffix("\\") for line in name.strip().splitlines()]
    # Joined, a second source would become components, and a comment would swallow what follows.
    if any(map(parse_line, lines[1:])) or any("#" in line[1:] for line in lines[:-1]):
        return None
    return parse_line(" ".join(lines))


def read_all() -> dict[str, list[Block]]:
    return {path: read(path) for path in [MAIN, *files_in(FOLDER, ".list", ".sources")]}


def read(path: str) -> list[Block]:
    text = read_plain(path)
    if is_deb822(path):
        pieces = re.findall(r"(?:[^\S\n]*\S.*(?:\n|\Z))+|[^\S\n]*\n|[^\S\n]+", text)
        return [Block(piece, _parse_stanza(piece)) for piece in pieces]
    return [Block(line, parse_line(line)) for line in text.splitlines(keepends=True)]


def joined(path: str, blocks: list[Block]) -> str:
    text = ""
    for block in blocks:
        if text and not text.endswith("\n"):
            text += "\n"
        if block.source and is_deb822(path) and text.strip() and not re.search(r"\n\s*\n\Z", text):
            text += "\n"
        text += block.text
    return as_saved(path, text)


def _plain(uri: str) -> str:
    """Launchpad's archive has had two names."""
    return uri.rstrip("/").replace("https://ppa.launchpadcontent.net/", "http://ppa.launchpad.net/")


def _parse_stanza(text: str) -> Source | None:
    comment = "\n".join(re.findall(r"(?m)^#(.*?)\r?$", text))
    body = re.sub(r"(?m)^#.*\n?", "", text)
    pairs = re.findall(r"(?m)^([\w-]+):[ \t]*(.*(?:\n[ \t].*)*)", body)
    fields = {name.lower(): value.rstrip() for name, value in pairs}
    types, uris, suites, comps = (
        fields.pop(name, "").split() for name in ("types", "uris", "suites", "components")
    )
    if not (types and uris and suites):
        return None
    disabled = meaning(fields.pop("enabled", "yes")) is False
    options = {
        _OPTIONS.get(name, name): ",".join(value.split()) if name in _OPTIONS else value
        for name, value in fields.items()
    }
    return Source(types, uris, suites, comps, options, disabled, comment)
