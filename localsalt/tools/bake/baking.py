"""One bake, in its worker: fetch outside the image, move in, converge, and leave no identity."""

from __future__ import annotations

import contextlib
import os
import shutil
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from localsalt.core import data
from localsalt.core.config import Config
from localsalt.core.context import Context
from localsalt.core.errors import SourceError, UsageError
from localsalt.core.redact import Secrets
from localsalt.core.registry import traits_by_name
from localsalt.core.state_tag import function_of
from localsalt.core.trigger import Trigger
from localsalt.engine import deferral, highstate, policy
from localsalt.engine.graph import Graph
from localsalt.fileserver.configured import configured_sources
from localsalt.fileserver.git.store import Store
from localsalt.fileserver.sources import Pin, Sources
from localsalt.gitops import baked
from localsalt.gitops.pruning import images
from localsalt.gitops.report import Report
from localsalt.gitops.revisions.candidate import open_candidate
from localsalt.gitops.revisions.ledger import pins_of
from localsalt.gitops.revisions.trust import TrustCheck
from localsalt.gitops.runner import JobRunner
from localsalt.host import build_overrides, files
from localsalt.secrets.age import parse_identities
from localsalt.secrets.dependants import note_unknowns
from localsalt.secrets.editing.keys import default_identity_file
from localsalt.secrets.placeholders import placeholders, use_placeholders
from localsalt.tools.bake import attaching, boot_menu, enter_root, identity
from localsalt.tools.bake.enrolling import TRUST_FILES, Enrolling
from localsalt.tools.bake.options import ROOTS, Options
from localsalt.tools.bake.root import STAGE, resolve

_OWN = f"{STAGE}/own"


class Baked(NamedTuple):
    report: Report
    steps: list[str]  # what was done besides the states


def bake(
    config: Config, secrets: Secrets, options: Options, on_context: Callable[[Context], None]
) -> Baked:
    """`options.root` is checked, and has its mounts. This process does not come back out."""
    started, root = time.monotonic(), options.root
    os.umask(0o022)
    os.mkdir(resolve(root, _OWN), 0o700)
    identity.check(root, options.keep_identity)
    outside = _with_files_staged(config, options)
    verified = _fetch(outside, secrets)
    keys = filter(None, (options.identity, config.settings.age_identity, default_identity_file()))
    enrolling = Enrolling(options, [*keys, *options.disk_files]) if options.enroll else None
    config, shown = _as_seen_inside(outside, secrets)
    lent = enter_root.name_service()
    enter_root.enter(root, [*shown, *(enrolling.folders if enrolling else ())], config.id)
    with _lending(lent):
        sources = _open(config, secrets, verified)
        runner = JobRunner(config.overridden(test=options.test), secrets, Trigger.BAKE)
        ctx = _context(runner, sources, options)
        graph = _compile(ctx)  # first, so that a mistake leaves the image as it was
        if not options.test and (place := policy.held_by(ctx)):
            raise UsageError(
                f"nothing is baked: {policy.hold_in_words(place)}; give --test for a dry run"
            )
        _find_unknowns(runner, ctx, graph, options)
        steps = list(enrolling.install(ctx)) if enrolling and not options.test else []
        if options.masters and not options.test:
            steps += attaching.install(options)
        kernels = boot_menu.kernels()
        on_context(ctx)
        with runner.obeying_sigterm():
            results = highstate.execute(runner.adopt(ctx), graph)
    if enrolling and not options.test:
        baked.note_changes(Config(), deferral.unheard_changes(graph, results))
    if not options.test and not options.keep_identity:
        steps += identity.remove(spared=_paths_managed(results))
    if enrolling and not options.test:
        images.hand_on(ctx, graph, Config())
    if not options.test:
        steps += boot_menu.settle(kernels)
    report = Report(pins_of(sources.revision), results=results, warnings=ctx.run.warnings)
    seconds = time.monotonic() - started
    report = report._replace(succeeded=not ctx.run.retcode, test=options.test, seconds=seconds)
    return Baked(report, steps)


def _with_files_staged(config: Config, options: Options) -> Config:
    """Keys are copied to memory, where both sides reach them. A pipe can be read only once."""
    own, block = resolve(options.root, _OWN), dict(config["localsalt"])
    key = options.identity or block.pop("age_identity", None)
    if key is None and os.path.exists(default_identity_file()):
        key = default_identity_file()
    named = {name: block.get(name) for name in TRUST_FILES}
    for name, path in (named | {"age_identity": options.decrypts and key}).items():
        if path and os.path.isdir(path) and name == "keyring":
            block[name] = _copy_keyring(path, f"{own}/{name}")
        elif path:
            with open(path, "rb") as stream:
                content = stream.read()
            if name == "age_identity":
                parse_identities(content, path)
            block[name] = f"{own}/{name}"
            files.write(block[name], content, files.Attributes(mode=0o600))
    if options.decrypts and os.path.isdir(config["gpg_keydir"]):
        _copy_keyring(config["gpg_keydir"], f"{own}/gpgkeys")
    return config.overridden(localsalt=block, root_dir=own, gpg_keydir=f"{_OWN}/gpgkeys")


def _copy_keyring(source: str, target: str) -> str:
    return shutil.copytree(source, target, ignore=shutil.ignore_patterns("S.*"))  # its sockets


def _as_seen_inside(config: Config, secrets: Secrets) -> tuple[Config, list[str]]:
    """The config, and the folders of this machine that it reads."""
    shown: list[str] = []

    def moved(folder: str) -> str:
        shown.append(folder)
        return enter_root.inside(folder)

    block = dict(config["localsalt"])
    block |= {name: f"{_OWN}/{name}" for name in (*TRUST_FILES, "age_identity") if block.get(name)}
    if folder := configured_sources(config, secrets).folder:
        block["repo"] = moved(folder)
    roots = {
        key: {name: [moved(it) for it in data.as_list(each)] for name, each in config[key].items()}
        for key in ROOTS
    }
    return config.overridden(localsalt=block, root_dir=_OWN, **roots), shown


def _fetch(config: Config, secrets: Secrets) -> list[Pin]:
    """Fetch the tips and install their Python packages, while this machine's pip is at hand."""
    sources = _open(config, secrets, None)
    if sources.states.packages:
        from localsalt.engine.compat.packages.using import installed

        installed(config, secrets, sources.states.packages)
    return sources.revision


def _open(config: Config, secrets: Secrets, verified: list[Pin] | None) -> Sources:
    """Fetch the tips, or open them again once `verified`: the image may have no ssh-keygen."""
    trust, configured = TrustCheck(config), configured_sources(config, secrets)

    def choose(pin: Pin, store: Store, asked: str | None) -> Pin:
        return pin if pin in (verified or ()) else trust(pin, store, asked)

    candidate = open_candidate(
        config, secrets, configured, verified is None, trust, choose, patient=True
    )
    if candidate.fetch_problem:
        raise SourceError(candidate.fetch_problem.removesuffix("; there is no cached copy"))
    return candidate.usable_sources()


@contextlib.contextmanager
def _lending(lent: dict[str, str]) -> Iterator[None]:
    """The warden takes it all back too, if this process is killed."""
    with contextlib.ExitStack() as stack:
        if os.access("/etc", os.W_OK):  # not in every dry run
            stack.enter_context(build_overrides.starting_no_daemons())
            for path, lines in lent.items():
                stack.callback(build_overrides.take_back, path)
                build_overrides.lend(path, lines)
        yield


def _context(
    runner: JobRunner, sources: Sources, options: Options, is_twin: bool = False
) -> Context:
    ctx = runner.context(sources)
    if not options.decrypts:
        use_placeholders(ctx, other=is_twin)
    return ctx._replace(test=options.test)


def _compile(ctx: Context) -> Graph:
    return highstate.link(ctx, highstate.collect(ctx, highstate.wanted_by_top(ctx)))


def _find_unknowns(runner: JobRunner, ctx: Context, graph: Graph, options: Options) -> None:
    if not placeholders(ctx):
        return
    twin = _context(runner, ctx.sources, options, is_twin=True)
    twin.run.warnings = ctx.run.warnings  # so that none is given twice
    theirs = _arguments(_compile(twin))
    alike = (tag for tag, arguments in _arguments(graph).items() if theirs.get(tag) == arguments)
    note_unknowns(ctx, twin, frozenset(alike))


def _arguments(graph: Graph) -> dict[str, dict[str, Any]]:
    """By tag. The order is left out: one state more or less shifts it for all that follow."""
    return {step.chunk.tag: step.chunk.as_data() | {"order": None} for step in graph.steps}


def _paths_managed(results: dict[str, dict[str, Any]]) -> set[str]:
    """Files whose content a state gives on purpose."""
    return {
        str(result["name"])
        for tag, result in results.items()
        if traits_by_name("states", function_of(tag)).owns_file
        and result["result"]
        and not result.get("deferred")
    }
