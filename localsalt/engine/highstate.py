"""The stages in one line: names -> high data -> graph -> results."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

from localsalt.core.context import Context, Key
from localsalt.core.data import as_list
from localsalt.core.errors import CompileError
from localsalt.engine.chunks import Chunk, chunks_of
from localsalt.engine.collect import Collector, High, Wanted
from localsalt.engine.graph import Graph, Step
from localsalt.engine.requisites import Result
from localsalt.engine.resolve import resolve
from localsalt.engine.runner import Runner
from localsalt.engine.top import top_matches
from localsalt.fileserver.snapshot import SourceFile, parse_url
from localsalt.host.run_marker import running_states
from localsalt.render import reuse
from localsalt.render.caches import Expected, expecting
from localsalt.render.topfile import top_path

STATE_FAILED = 2
_TOP = Key[list[Wanted]]("wanted by the top file")
GRAPHS_RUN = Key[list[Graph]]("the graphs that were run, the outermost first")


class NoStatesError(CompileError):
    """The top file gives this host nothing, which is more often a mistake than a wish."""


def collect(ctx: Context, wanted: list[Wanted]) -> High:
    """Render the wanted SLS files, and their includes, into high data."""
    _ = ctx.pillar  # fail closed, even if no template reads it
    with expecting(ctx, Expected(lambda: _sls_files(ctx, wanted), are_sls=True)):
        high = Collector(ctx).add_all(wanted)
    high.is_from_tree = True
    high.is_whole = wanted == ctx.run.cache.get(_TOP)
    return high


def _sls_files(ctx: Context, wanted: list[Wanted]) -> Iterator[tuple[str, SourceFile]]:
    for entry in wanted:
        if found := ctx.files.find_sls(entry.pattern, entry.saltenv):
            yield found


def wanted_by_top(ctx: Context) -> list[Wanted]:
    """The SLS files that the top file gives this host. Raises `NoStatesError` for none."""
    _ = ctx.pillar
    if wanted := top_matches(ctx):
        ctx.run.cache.put(_TOP, wanted)
        return wanted
    top = ctx.files.find(top_path(ctx), ctx.saltenv)
    if top is None:
        raise NoStatesError(f"there is no {top_path(ctx)} in the environment {ctx.saltenv!r}")
    if _is_watched(ctx) and (ctx.run.in_cycle or not ctx.sources.revision):
        from localsalt.engine.drift.recorder import forget

        forget(ctx)
    raise NoStatesError(f"no target in {top.origin} matches this host ({ctx.config.id})")


def link(ctx: Context, high: High, as_written: bool = False) -> Graph:
    """Turn high data into a graph of chunks, in the order in which they run.

    `as_written` leaves `extend`, `exclude`, `use` and the `_in` forms unapplied.
    """
    states = high if as_written else resolve(ctx, high)
    chunks: list[Chunk] = []
    for state in states:
        with ctx.attempt():
            chunks.extend(chunks_of(ctx, state))
    disabled = as_list(ctx.config["disabled_requisites"])
    graph = Graph(chunks, high.sls_names, disabled, ctx.attempt)
    graph.high = high
    return graph


def execute(ctx: Context, graph: Graph, steps: list[Step] | None = None) -> dict[str, Result]:
    """Run the graph, or some of its steps, and set the run's retcode."""
    runner = Runner(ctx, graph, steps)
    ctx.once(GRAPHS_RUN, list).append(graph)
    templates = Expected(lambda: _templates(ctx, steps or graph.steps), are_sls=False)
    with running_states(ctx.config), _in_an_image(ctx), expecting(ctx, templates):
        if _is_watched(ctx):
            from localsalt.engine.drift.recorder import recording

            results = recording(ctx, graph, steps, runner.run)
        else:
            results = runner.run()
    reuse.save(ctx)
    ctx.run.retcode = 0 if runner.succeeded() else STATE_FAILED
    return results


def _templates(ctx: Context, steps: list[Step]) -> Iterator[tuple[str, SourceFile]]:
    """The files of the tree that these states name as their Jinja `source`."""
    for chunk in (step.chunk for step in steps):
        source = chunk.arguments.get("source")
        if chunk.arguments.get("template") == "jinja" and str(source).startswith("salt://"):
            path, saltenv = parse_url(str(source), chunk.declaration.saltenv)
            if file := ctx.files.find(path, saltenv):
                yield path, file


def _in_an_image(ctx: Context) -> AbstractContextManager[None]:
    if ctx.live or ctx.test:
        return nullcontext()
    from localsalt.host.build_overrides import starting_no_daemons

    return starting_no_daemons()


def _is_watched(ctx: Context) -> bool:
    return ctx.config.settings.watch and ctx.live and not ctx.test
