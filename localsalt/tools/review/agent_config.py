"""Checks the jobs, beacons and reactions that the pillar gives the agent."""

from __future__ import annotations

import copy
from collections.abc import Iterator

from localsalt.bus import beacons
from localsalt.core.config import PILLAR
from localsalt.core.context import Context
from localsalt.core.errors import ConfigError, Location, suggestion
from localsalt.engine import returners
from localsalt.engine.reactor.files import find_reactions
from localsalt.engine.reactor.rules import read_rules
from localsalt.engine.schedule.reading import any_phrase, usable_jobs
from localsalt.render.pipeline import check_syntax
from localsalt.tools.review import usercode
from localsalt.tools.review.trace import Part, Trace


def check(ctx: Context, survey: Trace) -> None:
    for key, kind, problems_of in (
        ("schedule", dict, _of_jobs),
        ("beacons", dict, _of_beacons),
        ("reactor", list, _of_reactor),
    ):
        if not (block := ctx.pillar.get(key)):
            continue
        with survey.within(Part(f"pillar {key}", None), "agent"):
            wrong_kind = [f"{key} must be a {'list' if kind is list else 'mapping'}"]
            for problem in problems_of(ctx, survey) if isinstance(block, kind) else wrong_kind:
                cause = problem.removeprefix(f"{PILLAR}: ")
                survey.report("agent", ConfigError(cause, Location(PILLAR)))


def _of_jobs(ctx: Context, trace: Trace) -> list[str]:
    config = ctx.config.overridden(schedule={})
    config = config.with_entries("schedule", ctx.pillar["schedule"], PILLAR)
    problems: list[str] = []
    for job in usable_jobs(config, any_phrase, problems, phrases_pending=False):
        causes = returners.objections(ctx, job.returning.names)
        problems += (f"{job.name}: {cause}" for cause in causes)
    return problems


def _of_beacons(ctx: Context, trace: Trace) -> Iterator[str]:
    files = usercode.python_files(ctx.files, ctx.saltenv, "beacons")
    known = [*beacons.BUILT_IN, *(path.split("/")[0].removesuffix(".py") for path, _ in files)]
    for name, options in ctx.pillar["beacons"].items():
        if name == "enabled" or options is None:
            continue
        try:
            module = beacons.check(str(name), copy.deepcopy(options)).module
        except beacons.BeaconError as error:
            yield f"beacons: {name}: {error}"
        else:
            if module not in known:
                yield f"beacons: there is no beacon {module!r}{suggestion(module, known)}"


def _of_reactor(ctx: Context, trace: Trace) -> list[str]:
    """What a reaction says depends on its event, so only its syntax can be checked."""
    config = ctx.config.overridden(reactor=[]).with_items("reactor", ctx.pillar["reactor"], PILLAR)
    rules, problems = read_rules(config)
    references = dict.fromkeys(file for rule in rules for file in rule.files)
    for reference in (it for it in references if it.startswith("salt://")):
        with trace.within(Part(reference, None), "agent"):
            for name, _, path, file in find_reactions(ctx, reference):
                with trace.within(Part(name, file), "agent"):
                    trace.reads(file)
                    check_syntax(ctx, file, path)
    return problems
