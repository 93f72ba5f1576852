"""Applies states."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from localsalt.core.context import Context
from localsalt.core.data import split_commas
from localsalt.core.errors import CompileError, Location, UsageError
from localsalt.core.meanwhile import expect_states
from localsalt.core.registry import Function, function
from localsalt.core.tuples import NamedTuple
from localsalt.engine import highstate as engine
from localsalt.engine import policy
from localsalt.engine.collect import Collector, High
from localsalt.host.locks import exclusive_run
from localsalt.modules.state.runs import (
    RunOptions,
    asks_for_a_dry_run,
    compile_graph,
    named_states,
    reporting,
    top_states,
)
from localsalt.render.caches import templates_folder

if TYPE_CHECKING:
    from localsalt.engine.graph import Graph, Step

_REFUSES = {
    "cache": "every run compiles afresh",
    "cache_name": "every run compiles afresh",
    "force": "no state runs on a broken pillar",
    "localconfig": "use --config-dir",
    "orchestration_jid": "there is no master",
}
_state_function = function(
    refuses=_REFUSES, outputter="highstate", is_risky=asks_for_a_dry_run, takes_run_lock=True
)
# The options of a run that `state.single` takes from among the state's arguments.
_OF_THE_RUN = frozenset(RunOptions._fields) - {"exclude"}
_OF_LOW_DATA = ("state", "fun", "__id__", "__sls__", "__sls_included_from__")


class _Arguments(NamedTuple):
    """Stands in for a file, for states that were given as arguments."""

    function: str

    def locate(self, *path: Any) -> Location:
        return Location(self.function)


def _running(
    ctx: Context,
    options: RunOptions,
    gather: Callable[[Context], High],
    choose: Callable[[Graph], list[Step]] | None = None,
    names: Sequence[str] = (),
) -> Any:
    return reporting(ctx, options, lambda ctx: _run(ctx, options, gather, choose, names))


def _run(
    ctx: Context,
    options: RunOptions,
    gather: Callable[[Context], High],
    choose: Callable[[Graph], list[Step]] | None = None,
    names: Sequence[str] = (),
) -> Any:
    """Compile and run, unless `state.disable` has switched off one of `names`."""
    queue = ctx.config["state_queue"] if options.queue is None else options.queue
    lock = nullcontext() if options.concurrent else exclusive_run(ctx.config, "states", bool(queue))
    expect_states(with_templates=os.path.isdir(templates_folder(ctx.config)))
    with lock:
        if names:
            policy.refuse_disabled_run(ctx, names)
        ctx = options.minding_a_hold(ctx)
        graph = compile_graph(ctx, gather(ctx), options)
        if options.mock:  # dry too, so that the engine records nothing
            ctx = ctx._replace(test=True, mock=True)
        results = engine.execute(ctx, graph, choose(graph) if choose else None)
    notable = {tag: r for tag, r in results.items() if r["changes"] or not r["result"]}
    return notable if options.terse else results


def run_highstate(ctx: Context, *, whitelist: Any = None, options: RunOptions) -> Any:
    """`state.highstate` for a cycle, which wants errors raised rather than put in Salt's shapes."""
    gather = partial(top_states, whitelist=whitelist)
    return _run(options.applied_to(ctx), options, gather, names=["highstate"])


def _given(ctx: Context, data: Any, function_name: str) -> High:
    _ = ctx.pillar
    return Collector(ctx).add_data(ctx, data, _Arguments(function_name), "")


@_state_function
def apply(ctx: Context, mods: Any = None, *, whitelist: Any = None, options: RunOptions) -> Any:
    """Apply the named SLS files (`a,b`) or, with none, all that the top file gives this host.

    `test=True` only reports, and so does `test: True` in the pillar or a grain, unless `test=False`
    is given. `mock=True` walks the states and calls none. `pillar='{...}'` goes over the pillar.
    `queue=True` waits for a run that is under way. `exclude` takes SLS names, or a list such as
    `[{id: name}]`.
    """
    if mods:
        return sls(ctx, mods, options=options)
    return highstate(ctx, whitelist=whitelist, options=options)


@_state_function
def test(ctx: Context, mods: Any = None, *, options: RunOptions) -> Any:
    """`state.apply` with `test=True`."""
    return apply(ctx, mods, options=options._replace(test=True))


@_state_function
def highstate(ctx: Context, *, whitelist: Any = None, options: RunOptions) -> Any:
    """Apply all that the top file gives this host, or those of its SLS files in `whitelist`."""
    return _running(ctx, options, partial(top_states, whitelist=whitelist), names=["highstate"])


@_state_function
def top(ctx: Context, topfn: str, *, options: RunOptions) -> Any:
    """`state.highstate` with another top file."""
    return highstate(ctx._replace(config=ctx.config.overridden(state_top=topfn)), options=options)


@_state_function
def sls(ctx: Context, mods: Any, *, options: RunOptions) -> Any:
    """Apply the named SLS files."""
    return _running(ctx, options, partial(named_states, mods=mods), names=split_commas(mods))


@function(aliases=("orch",), refuses=_REFUSES, outputter="highstate", is_risky=asks_for_a_dry_run)
def orchestrate(ctx: Context, mods: Any, *, options: RunOptions) -> Any:
    """Run the named SLS files as an orchestration of this host, with the `salt.*` states.

    It holds the run lock for one step at a time, so other runs go on while it waits for an event.
    """
    from localsalt.modules._orchestration import orchestrating

    with orchestrating(ctx):
        return sls(ctx, mods, options=options._replace(concurrent=True))


@_state_function
def sls_id(ctx: Context, id_: str, mods: Any, *, options: RunOptions) -> Any:
    """Apply one ID of the named SLS files, and what it needs."""

    def choose(graph: Graph) -> list[Step]:
        if steps := graph.leading_to(lambda chunk: chunk.id == id_):
            return steps
        raise CompileError(f"there is no ID {id_!r} in {mods}")

    return _running(ctx, options, lambda ctx: named_states(ctx, mods), choose)


@function(outputter="highstate", takes_run_lock=True)
def single(
    ctx: Context,
    /,
    fun: str,
    name: str,
    test: bool | None = None,
    queue: bool | None = None,
    **arguments: Any,
) -> Any:
    """Apply one state function: `state.single pkg.installed vim`.

    Every other argument goes to the state. Those of `state.apply`, such as `pillar` and `saltenv`,
    count for the run too.
    """
    is_from_python = isinstance(arguments.get("options"), RunOptions)
    options = arguments.pop("options") if is_from_python else RunOptions(test, queue)
    return _one_state(ctx, options, fun, name, arguments)


def _one_state(
    ctx: Context, options: RunOptions, fun: str, state_id: str, arguments: dict[str, Any]
) -> Any:
    options = options._replace(**{key: arguments[key] for key in _OF_THE_RUN & arguments.keys()})

    def gather(ctx: Context) -> High:
        _ = ctx.files
        state = ctx.catalog.find(ctx, "states", fun)
        if state is None:
            raise CompileError(ctx.catalog.explain_missing(ctx, "states", fun))
        items = [{key: value} for key, value in arguments.items() if _is_the_states(state, key)]
        return _given(ctx, {state_id: {fun: items}}, fun)

    return _running(ctx, options, gather)


def _is_the_states(state: Function, key: str) -> bool:
    """Whether an argument of `state.single` goes to the state. A misspelt `test` is refused."""
    if key in state.signature.parameters:
        return True
    if key in _OF_THE_RUN:
        return key not in ("test", "queue") and not state.unknown([key])
    if state.signature.any_keywords:  # `text` or `dest` may well be meant for it
        is_risky = sorted(key.lower()) == sorted("test") or key.lower() in ("tests", "tes", "tst")
    else:
        is_risky = asks_for_a_dry_run(key)
    if is_risky:
        raise UsageError(f"state.single has no argument {key!r}; did you mean 'test'?")
    return True


@_state_function
def high(ctx: Context, data: Any, *, options: RunOptions) -> Any:
    """Apply states given as data, in the shape of an SLS."""
    return _running(ctx, options, lambda ctx: _given(ctx, data, "state.high"))


@_state_function
def low(ctx: Context, data: Any, *, options: RunOptions) -> Any:
    """Apply one state given as `{state: pkg, fun: installed, name: vim}`."""
    if not isinstance(data, dict) or not data.keys() >= {"state", "fun", "name"}:
        raise UsageError("state.low needs a mapping with state, fun and name")
    arguments = {str(key): value for key, value in data.items() if key not in _OF_LOW_DATA}
    arguments["name"] = str(data["name"])
    state_id = str(data.get("__id__", data["name"]))
    if options.test:  # the data must not turn a dry run into a real one
        arguments.pop("test", None)
    return _one_state(ctx, options, f"{data['state']}.{data['fun']}", state_id, arguments)


@_state_function
def template(ctx: Context, tem: str, *, options: RunOptions) -> Any:
    """Apply an SLS file from a path on this host."""
    from localsalt.fileserver.roots import disk_file
    from localsalt.render.pipeline import render_sls

    def gather(ctx: Context) -> High:
        source = disk_file(tem) or disk_file(f"{tem}.sls")
        if source is None:
            raise CompileError("there is no such file", Location(tem))
        _ = ctx.pillar
        document = render_sls(ctx, source, tem.rpartition("/")[2], "")
        return Collector(ctx).add_data(ctx, document.data, document, tem)

    return _running(ctx, options, gather)


@_state_function
def template_str(ctx: Context, tem: str, *, options: RunOptions) -> Any:
    """Apply an SLS given as text."""

    def gather(ctx: Context) -> High:
        return _given(ctx, ctx.call("slsutil.renderer", string=tem), "state.template_str")

    return _running(ctx, options, gather)
