"""All that a tree uses and localsalt lacks, found by reading it: no host has to get there."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from localsalt.bus import beacons
from localsalt.core.context import Context
from localsalt.core.data import as_list, as_mapping, split_commas
from localsalt.core.errors import LocalsaltError, Location
from localsalt.core.registry import Kind, why_lacking
from localsalt.engine import returners
from localsalt.fileserver.snapshot import SourceFile, Tree
from localsalt.pillar.external import is_built_in
from localsalt.render.pipeline import objection_to
from localsalt.tools.review import mentions, salt_configs, usercode
from localsalt.tools.review.findings import Finding, Need
from localsalt.tools.review.imports import Imports
from localsalt.tools.review.mentions import Mention
from localsalt.tools.review.reviewer import Opened
from localsalt.tools.review.salt_configs import SaltConfig

# Salt would load Python from these folders too, less the underscore.
_NOT_LOADED = """auth cache clouds engines executors fileserver log_handlers matchers output proxy
    queues roster serializers thorium tokens tops wheel wrapper"""
_NO_TEMPLATES = (".md", ".rst", ".py", ".whl", ".deb", ".rpm", ".gz", ".zip", ".png", ".jpg")
_UNSUPPORTED = re.compile(
    r"(the renderer |the template engine )?'([\w.]+)' is not supported(?! by)"
)


class Survey:
    """`ctx` is of a sealed review that has read the tree's own Python."""

    def __init__(self, ctx: Context, opened: Opened, configs: Sequence[SaltConfig]) -> None:
        self._ctx = ctx
        self._opened = opened
        self._configs = configs
        self._code = [
            (kind, path, file)
            for kind in usercode.KINDS
            for path, file in usercode.own_files(ctx, opened.version, kind)
        ]
        own = {path.partition("/")[0].removesuffix(".py") for _, path, _ in self._code}
        self._imports = Imports(own, opened.offered.give_import)

    def needs(self, read_by_hosts: Collection[str]) -> Iterator[Need]:
        """Of a formula, only files that are `read_by_hosts` count, and its Python only warns."""
        states, pillar = self._opened.own_layers()
        for _, _, file in self._code:
            for need in self._of_python(file.read(), file.origin):
                is_own = not file.origin.startswith(("formulas/", *self._opened.pinned))
                yield need if is_own else need._replace(severity="warning")
        for trees, are_states in ((states, True), (pillar, False)):
            for path, file in files_in(trees):
                if not file.origin.startswith("formulas/") or file.origin in read_by_hosts:
                    yield from self._of_file(path, file, are_states)
        for config in self._configs:
            yield from salt_configs.lacking_options(config)
            yield from self._named_by(config)

    def _of_python(self, text: bytes, origin: str) -> Iterator[Need]:
        with contextlib.suppress(LocalsaltError):  # a compile reports its syntax
            module = usercode.parse(text, origin)
            yield from self._imports.lacking_in(module, origin)
            yield from self._lacking(mentions.in_python(module), origin)

    def _of_file(self, path: str, file: SourceFile, is_state: bool) -> Iterator[Need]:
        folder = path.partition("/")[0]
        if folder.startswith("_") and folder[1:] in _NOT_LOADED.split() and path.endswith(".py"):
            cause = f"{folder} is not supported: its Python is never loaded"
            yield Need("folder", folder, Location(file.origin), cause)
        try:
            content = b"" if path.endswith(_NO_TEMPLATES) else file.read()
        except LocalsaltError:  # whoever needs it is told
            return
        text = content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
        found = list(mentions.in_template(text)) if "salt" in text else []
        if path.endswith(".sls"):
            renderers = list(mentions.renderers_of(text))
            found += renderers
            if renderers and renderers[0].name == "py":
                yield from self._of_python(content, file.origin)
            elif is_state:
                found += mentions.states_in(text)
        yield from self._lacking(found, file.origin)

    def _lacking(self, found: Iterable[Mention], origin: str) -> Iterator[Need]:
        for mention in found:
            if cause := self._why_missing(mention):
                yield Need(mention.kind, mention.name, Location(origin, mention.line), cause)

    def _why_missing(self, mention: Mention) -> str | None:
        ctx, name = self._ctx, mention.name
        if mention.kind == "renderer":
            return objection_to(ctx, name)
        kind: Kind = "states" if mention.kind == "state" else "modules"
        if ctx.catalog.find(ctx, kind, name) or not (mention.is_sure or why_lacking(kind, name)):
            return None
        return ctx.catalog.explain_missing(ctx, kind, name)

    def _named_by(self, config: SaltConfig) -> Iterator[Need]:
        """The pillar sources, renderers, returners and beacons in a config."""
        options, places = config.options, config.places
        entries = (entry for entry in as_list(options.get("ext_pillar")) if isinstance(entry, dict))
        for name in (str(key) for entry in entries for key in entry):
            if not (is_built_in(name) or self._has_code("pillar", name)):
                cause = f"ext_pillar: the source {name!r} is not supported"
                yield Need("ext_pillar", name, places["ext_pillar"], cause, config.severity)
        for mention in mentions.renderers_of(f"#!{options.get('renderer', 'yaml')}"):
            if objection := self._why_missing(mention):
                yield Need("renderer", mention.name, places["renderer"], objection, config.severity)
        named = [(key, options.get(key)) for key in ("return", "schedule_returner")]
        jobs = map(as_mapping, as_mapping(options.get("schedule")).values())
        for key, names in [*named, *(("schedule", job.get("returner")) for job in jobs)]:
            for name in split_commas(names):
                for cause in returners.objections(self._ctx, [name]):
                    yield Need("returner", name, places[key], f"{key}: {cause}")
        for name in options["beacons"] if isinstance(options.get("beacons"), dict) else ():
            is_renamed = "beacon_module" in str(options["beacons"][name]) or name == "enabled"
            if not (name in beacons.BUILT_IN or is_renamed or self._has_code("beacons", name)):
                cause = f"beacons: the beacon {name!r} is not supported"
                yield Need("beacon", name, places["beacons"], cause)

    def _has_code(self, kind: str, name: str) -> bool:
        """Whether the tree or an extension has a module of that kind and name."""
        offered = self._opened.offered
        outlines = list(offered.outlines(self._ctx, kind))
        for its_kind, path, file in self._code:
            if its_kind == kind:
                outlines.append(usercode.outline_of(usercode.stem_of(path), file.read()))
        return any(name in outline.names for outline in outlines) or offered.give_module(name)


def configs_held(opened: Opened) -> list[SaltConfig]:
    """The configs of Salt's daemons that the repository holds, but for those of formulas."""
    version = opened.version
    found: list[tuple[str, SourceFile]] = []
    for name in version.names_in(""):
        if name not in ("formulas", "node_modules", ".venv", "venv") and not version.lacks(name):
            found += files_in([version.tree()], name, salt_configs.may_be_a_config)
    return list(salt_configs.held_configs(found))


def files_in(
    trees: Iterable[Tree], start: str = "", wanted: Callable[[str], bool] = bool
) -> Iterator[tuple[str, SourceFile]]:
    """The files at or below `start`. What cannot be read is for a compile to report."""
    for tree in trees:
        paths = [start]
        with contextlib.suppress(LocalsaltError):
            paths += (entry.path for entry in tree.walk(start) if entry.kind == "file")
        for path in filter(wanted, paths):
            with contextlib.suppress(LocalsaltError):
                if file := tree.find(path):
                    yield path, file


def once_each(needs: Iterable[Need]) -> list[Need]:
    """Each name at its gravest place, with a count of the other files that have it."""
    by_name: dict[tuple[str, str], list[Need]] = {}
    for need in needs:
        by_name.setdefault((need.kind, need.name), []).append(need)
    chosen = []
    for same in by_name.values():
        first = min(same, key=lambda it: ("error", "unverified", "warning").index(it.severity))
        if others := len({it.location.file for it in same}) - 1:
            more = f" (also in {others} other file{'s' * (others > 1)})"
            first = first._replace(message=first.message + more)
        chosen.append(first)
    return chosen


def met_in_compiles(findings: Iterable[Finding]) -> Iterator[Need]:
    """The needs that hosts have run into, among them those whose name a template makes."""
    for finding in findings:
        if found := _UNSUPPORTED.search(finding.message):
            name, where = found[2], finding.location
            if found[1]:
                yield Need("renderer", name, where, finding.message)
            elif "." in name:
                is_state = finding.stage == "state" and why_lacking("states", name)
                yield Need("state" if is_state else "function", name, where, finding.message)
