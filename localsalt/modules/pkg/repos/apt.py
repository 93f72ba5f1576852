"""Repositories for apt."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list, split_commas
from localsalt.core.errors import HostError, UsageError
from localsalt.core.redact import without_credentials
from localsalt.modules._switches import switch
from localsalt.modules.pkg.repos import aptkeys, sourcelists
from localsalt.modules.pkg.repos.provider import Definition, Plan, differences, files_in, write
from localsalt.modules.pkg.repos.sourcelists import Block, Place, Source

_UBUNTUS = ("Ubuntu", "Mint", "neon", "Pop", "elementary")


class _Match(NamedTuple):
    path: str
    block: Block
    source: Source
    place: Place


class _Sources:
    """Every sources file, and the edits made to them so far."""

    def __init__(self) -> None:
        self.blocks = sourcelists.read_all()
        self._edited: set[str] = set()

    def matching(self, wanted: Source) -> list[_Match]:
        """Those for the same place that share a component; enabled ones first."""
        found = [
            _Match(path, block, source, place)
            for path, blocks in self.blocks.items()
            for block in blocks
            if (source := block.source)
            and (not wanted.comps or not source.comps or set(wanted.comps) & set(source.comps))
            for place in wanted.places()
            if place in source.places()
        ]
        return sorted(found, key=lambda match: match.source.disabled)

    def replace(self, match: _Match, places: list[Place], added: list[Source]) -> None:
        rest = [match.source]
        for place in places:
            rest = [part for source in rest for part in source.without(place)]
        new = [Block(source.text(match.path), source) for source in rest + added]
        self.blocks[match.path] = [
            each
            for block in self.blocks[match.path]
            for each in (new if block is match.block else [block])
        ]
        self._edited.add(match.path)

    def append(self, path: str, source: Source, alone: bool) -> None:
        before = [] if alone else self.blocks.get(path, sourcelists.read(path))
        self.blocks[path] = [*before, Block(source.text(path), source)]
        self._edited.add(path)

    def edits(self) -> dict[str, str | None]:
        """A file of sources.list.d goes with its last source."""
        return {
            path: sourcelists.joined(path, self.blocks[path])
            if path == sourcelists.MAIN or any(block.source for block in self.blocks[path])
            else None
            for path in sorted(self._edited)
        }


class AptRepositories:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def listing(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for path, blocks in sourcelists.read_all().items():
            for source in (block.source for block in blocks if block.source):
                for place in source.places():
                    entry = _entry(path, source, place)
                    found.setdefault(entry["uri"], []).append(entry)
        return found

    def find(self, name: str, definition: Definition) -> dict[str, Any]:
        for match in _Sources().matching(self._wanted(name, definition)):
            return _entry(match.path, match.source, match.place)
        return {}

    def file_of(self, name: str, definition: Definition) -> str:
        """The file that is named, or else the one that holds the source, or else sources.list."""
        if file := _checked_file(definition):
            return file
        matches = _Sources().matching(self._wanted(name, definition))
        return matches[0].path if matches else sourcelists.MAIN

    def plan(self, name: str, definition: Definition, settings: Mapping[str, Any]) -> Plan:
        if definition.consolidate:
            raise UsageError("consolidate is not supported: it would rewrite every sources file")
        for key in settings.keys() - {"human_name"}:
            self._ctx.warn(f"the pkgrepo argument {key!r} means nothing to apt, and has no effect")
        ppa = _ppa(name, definition)
        wanted = self._wanted(name, definition)
        sources = _Sources()
        file = _checked_file(definition)
        if ppa and (existing := sources.matching(wanted)):  # as add-apt-repository wrote it
            found = existing[0]
            wanted = found.source.at(found.place)._replace(disabled=wanted.disabled)
        elif ppa and not file:
            file = f"{sourcelists.FOLDER}/{ppa[0]}-{ppa[1]}-{wanted.suites[0]}.list"
        changes = _put(sources, wanted, file, definition)
        if "repo" in changes:
            changes["repo"] = "ppa:{}/{}".format(*ppa) if ppa else name
        keyring = next((each for each in wanted.option("signed-by") if each[0] == "/"), None)
        if ppa and not definition.keyserver:
            definition = definition._replace(keyserver="hkps://keyserver.ubuntu.com")
        if aptkeys.Wanted(self._ctx, definition, keyring).missing() and not changes:
            changes = {"key": keyring or "trusted"}

        def apply() -> None:
            keyed = definition
            if ppa and "repo" in changes and not (keyed.keyid or keyed.key_url or keyed.key_text):
                keyed = keyed._replace(keyid=aptkeys.ppa_key_id(self._ctx, *ppa))
            # The key comes first: a source without one would break every later refresh.
            write(aptkeys.Wanted(self._ctx, keyed, keyring).edits())
            write(sources.edits())

        return Plan(changes, apply)

    def plan_removal(self, name: str, definition: Definition, with_ppa_key: bool) -> Plan:
        ppa = _ppa(name, definition)
        if with_ppa_key and not ppa:
            raise UsageError("keyid_ppa needs a PPA")
        sources = _Sources()
        # A name that is no source line is a label, for a state that only removes a key.
        if ppa or sourcelists.parse_name(name):
            wanted = self._wanted(name, definition)
            _take_out(sources, wanted._replace(types=["deb", "deb-src"]) if ppa else wanted)
        elif not definition.keyid:
            self._ctx.warn(f"{name!r} is not a line for sources.list, so no repository matches it")
        edits = sources.edits()
        changes = {"repo": "ppa:{}/{}".format(*ppa) if ppa else name} if edits else {}
        ids = aptkeys.key_ids(definition.keyid)
        keyrings = [*aptkeys.trusted_keyrings(), *files_in(aptkeys.KEYRINGS, "")]
        if ids and aptkeys.removing(ids, keyrings):
            changes["keyid"] = definition.keyid

        def apply() -> None:
            if ppa and with_ppa_key:
                ids.append(aptkeys.ppa_key_id(self._ctx, *ppa))
                changes["keyid"] = ids[-1][-8:]
            write({**edits, **aptkeys.removing(ids, keyrings)})

        return Plan(changes, apply)

    def _wanted(self, name: str, definition: Definition) -> Source:
        ppa = _ppa(name, definition)
        line = self._ppa_line(*ppa, definition.ppa_auth) if ppa else name
        source = sourcelists.parse_name(line)
        if source is None:
            shown = without_credentials(name)
            raise UsageError(
                f"{shown!r} is not a source: write 'deb [OPTIONS] URI SUITE COMPONENT'"
            )
        return _amended(source, definition)

    def _ppa_line(self, owner: str, archive: str, auth: str | None) -> str:
        grains = self._ctx.grains
        if grains.get("os") not in _UBUNTUS:
            raise HostError(f"PPAs are for Ubuntu, and this host's os is {grains.get('os')!r}")
        host = f"https://{auth}@private-ppa.launchpad.net" if auth else "http://ppa.launchpad.net"
        return f"deb {host}/{owner}/{archive}/ubuntu {grains['oscodename']} main"


def _ppa(name: str, definition: Definition) -> tuple[str, str] | None:
    if not (definition.ppa or name.startswith("ppa:")):
        return None
    found = re.fullmatch(r"(?:ppa:)?(\w[\w.+-]*)/(\w[\w.+-]*)", definition.ppa or name)
    if not found:
        raise UsageError(f"a PPA is OWNER/NAME, not {definition.ppa or name!r}")
    return found[1], found[2]


def _checked_file(definition: Definition) -> str | None:
    file = definition.file
    if file and not (os.path.isabs(file) and file.endswith((".list", ".sources"))):
        raise UsageError(f"apt would not read {file}: give a full path in .list or .sources")
    if definition.clean_file and not file:
        raise UsageError("clean_file needs file")
    return os.path.normpath(file) if file else None


def _amended(source: Source, definition: Definition) -> Source:
    """Arguments win over what the line says."""

    def words(given: Any) -> list[str]:
        found = [word for item in split_commas(given or None) for word in item.split()]
        for word in found:
            if re.search(r"[#\[\]]", word):
                raise UsageError(f"{word!r} cannot be part of a source")
        return found

    trusted, enabled = switch("trusted", definition.trusted), definition.is_enabled
    options = {
        "arch": ",".join(words(definition.architectures)),
        "signed-by": ",".join(words(definition.signedby)),
        "trusted": {None: "", True: "yes", False: "no"}[trusted],
    }
    comment = " ".join(map(str, as_list(definition.comments))).strip().replace("\n", " ")
    amended = Source(
        words(definition.types) or source.types,
        words(definition.uris) or source.uris,
        words(definition.suites) or words(definition.dist) or source.suites,
        words(definition.comps) or source.comps,
        source.options | {key: value for key, value in options.items() if value},
        source.disabled if enabled is None else not enabled,
        comment or source.comment,
    )
    # apt refuses to do anything at all while one of its sources is malformed.
    if any(suite.endswith("/") == bool(amended.comps) for suite in amended.suites):
        raise UsageError("a source needs either components, or a suite that ends in /")
    if not set(amended.types) <= {"deb", "deb-src"}:
        raise UsageError(f"types are deb and deb-src, not {definition.types!r}")
    return amended


def _agrees(have: Source, wanted: Source) -> bool:
    def options(source: Source) -> dict[str, set[str]]:
        return {key: set(source.option(key)) for key in source.options if key[:2] != "x-"}

    return (
        (set(have.comps), have.disabled) == (set(wanted.comps), wanted.disabled)
        and options(have) == options(wanted)
        and wanted.comment.strip() in ("", have.comment.strip())
    )


def _put(
    sources: _Sources, wanted: Source, file: str | None, definition: Definition
) -> dict[str, Any]:
    """Edit `sources` to hold `wanted`, and say what changed. A source that is right stays put."""
    matches = sources.matching(wanted)
    right = [match for match in matches if _agrees(match.source, wanted)]
    if wanted.disabled and not all(match.source.disabled for match in matches):
        right = []  # a commented twin does not switch off the line that is live
    stray = definition.clean_file and any(
        block.source and not block.source.disabled and all(block is not m.block for m in right)
        for block in sources.blocks.get(str(file), ())
    )
    complete = {match.place for match in right} == set(wanted.places())
    if complete and not stray:
        return {}
    if not matches:
        sources.append(file or sourcelists.MAIN, wanted, definition.clean_file)
        return {"repo": None}
    old = min(right or matches, key=lambda match: (match.source.disabled, match.path != file))
    new = wanted._replace(comment=wanted.comment or old.source.comment)
    path = file or old.path
    in_place = path == old.path and not definition.clean_file
    if not sourcelists.is_deb822(path):
        new = new._replace(comment=new.comment.replace("\n", " "))
    sources.replace(old, wanted.places(), [new] if in_place else [])
    for other in {id(match.block): match for match in matches}.values():
        if other.block is not old.block and other.place != old.place:
            sources.replace(other, wanted.places(), [])
    if not in_place:
        sources.append(path, new, definition.clean_file)
    changes = differences(
        _described(old.path, old.source, old.place), _described(path, new, old.place)
    )
    return changes or {"file": path}


def _take_out(sources: _Sources, doomed: Source) -> None:
    """Other components of the same source stay, as do sources for other architectures."""
    while matches := [
        match
        for match in sources.matching(doomed)
        if set(match.source.option("arch")) == set(doomed.option("arch"))
    ]:
        match = matches[0]
        comps = [comp for comp in match.source.comps if comp not in doomed.comps]
        rest = (
            [match.source.at(match.place)._replace(comps=comps)] if comps and doomed.comps else []
        )
        sources.replace(match, [match.place], rest)


def _entry(path: str, source: Source, place: Place) -> dict[str, Any]:
    return {"file": path, "enabled": not source.disabled} | _described(path, source, place)


def _described(path: str, source: Source, place: Place) -> dict[str, Any]:
    one = source.at(place)
    if sourcelists.is_deb822(path):
        one = one._replace(comment="", options=dict(sorted(one.options.items())))
    return {
        "comps": source.comps,
        "disabled": source.disabled,
        "dist": one.suites[0],
        "suites": source.suites,
        "type": one.types[0],
        "types": source.types,
        "uri": one.uris[0],
        "uris": source.uris,
        "line": next(one.lines()),
        "architectures": source.option("arch"),
        "signedby": source.options.get("signed-by", ""),
    }
