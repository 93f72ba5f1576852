"""Applies states, and shows what would be applied."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from localsalt.context import Context
from localsalt.data import split_commas
from localsalt.engine import highstate as engine
from localsalt.engine import policy
from localsalt.engine.collect import Collector, High, Wanted
from localsalt.engine.top import top_matches
from localsalt.errors import (
    CompileError,
    LocalsaltError,
    Location,
    LockedError,
    PillarError,
    UsageError,
)
from localsalt.host.locks import exclusive_run
from localsalt.modules.pillar import Choice
from localsalt.registry import function

if TYPE_CHECKING:
    from localsalt.engine.graph import Graph, Step

_NOT_RUN, _NO_PILLAR = 1, 5
_REFUSES = {
    "cache": "every run compiles afresh",
    "cache_name": "every run compiles afresh",
    "force": "no state runs on a broken pillar",
    "mock": "use test=True",
    "localconfig": "use --config-dir",
    "orchestration_jid": "there is no master",
}
_state_function = function(refuses=_REFUSES, outputter="highstate")


class RunOptions(NamedTuple):
    test: bool | None = None
    queue: bool | None = None
    concurrent: bool = False
    saltenv: str | None = None
    pillarenv: str | None = None
    pillar: Any = None
    pillar_enc: str | None = None
    exclude: Any = None
    failhard: bool | None = None
    terse: bool = False
    sync_mods: Any = None  # users' modules are always current
    state_events: bool | None = None

    def applied_to(self, ctx: Context) -> Context:
        if not isinstance(self.test, bool | None):  # `test=Flase` must not make a real run
            raise UsageError(f"test must be True or False, not {self.test!r}")
        if ctx.config["lock_saltenv"] and self.saltenv not in (None, ctx.config["saltenv"]):
            raise UsageError(f"saltenv={self.saltenv} is refused, since lock_saltenv is set")
        ctx = Choice(self.pillar, self.pillar_enc, self.pillarenv, self.saltenv).applied_to(ctx)
        test = (ctx.test or ctx.config["test"]) if self.test is None else self.test
        failhard = ctx.config["failhard"] if self.failhard is None else self.failhard
        config = ctx.config.overridden(test=test, failhard=failhard)
        if self.state_events is not None:
            config = config.overridden(state_events=self.state_events)
        return ctx._replace(test=test, config=config)


class _Arguments(NamedTuple):
    """Stands in for a file, for states that were given as arguments."""

    function: str

    def locate(self, *path: Any) -> Location:
        return Location(self.function)


def _reporting(ctx: Context, options: RunOptions, work: Callable[[Context], Any]) -> Any:
    """What `work` returns or, as in Salt, a list that holds why nothing could be done."""
    try:
        value = work(options.applied_to(ctx))
    except UsageError:
        raise
    except engine.NoStatesError as error:
        ctx.run.retcode = engine.STATE_FAILED
        failure = {"result": False, "comment": str(error), "name": "No States", "changes": {}}
        return {"no_|-states_|-states_|-None": failure | {"__run_num__": 0}}
    except LocalsaltError as error:
        ctx.run.retcode = _NO_PILLAR if isinstance(error, PillarError) else _NOT_RUN
        hint = "; add queue=True to wait for it" if isinstance(error, LockedError) else ""
        return [f"{error}{hint}"]
    return value


def _showing(ctx: Context, options: RunOptions, work: Callable[[Context], Any]) -> Any:
    def show(ctx: Context) -> Any:
        value = work(ctx)
        ctx.run.retcode = 0  # a command that failed inside a template is no error of ours
        return value

    return _reporting(ctx, options, show)


def _running(
    ctx: Context,
    options: RunOptions,
    gather: Callable[[Context], High],
    choose: Callable[[Graph], list[Step]] | None = None,
) -> Any:
    def run(ctx: Context) -> Any:
        queue = ctx.config["state_queue"] if options.queue is None else options.queue
        lock = (
            nullcontext()
            if options.concurrent
            else exclusive_run(ctx.config, "states", bool(queue))
        )
        with lock:
            graph = _compile_graph(ctx, gather(ctx), options)
            results = engine.execute(ctx, graph, choose(graph) if choose else None)
        notable = {tag: r for tag, r in results.items() if r["changes"] or not r["result"]}
        return notable if options.terse else results

    return _reporting(ctx, options, run)


def _compile_graph(ctx: Context, high: High, options: RunOptions) -> Graph:
    exclude = options.exclude
    high.exclusions += exclude if isinstance(exclude, list) else split_commas(exclude)
    return engine.link(ctx, high)


def _named(ctx: Context, mods: Any) -> High:
    return engine.collect(ctx, [Wanted(ctx.saltenv, name) for name in split_commas(mods)])


def _from_top(ctx: Context, whitelist: Any = None) -> High:
    wanted = engine.wanted_by_top(ctx)
    if whitelist:
        wanted = [entry for entry in wanted if entry.pattern in split_commas(whitelist)]
    return engine.collect(ctx, wanted)


def _from_top_or_nothing(ctx: Context) -> High:
    try:
        return _from_top(ctx)
    except engine.NoStatesError:
        return High()


def _given(ctx: Context, data: Any, function_name: str) -> High:
    _ = ctx.pillar
    return Collector(ctx).add_data(ctx, data, _Arguments(function_name), "")


@_state_function
def apply(ctx: Context, mods: Any = None, *, whitelist: Any = None, options: RunOptions) -> Any:
    """Apply the named SLS files (`a,b`) or, with none, all that the top file gives this host.

    `test=True` only reports. `pillar='{...}'` goes over the pillar. `queue=True` waits for a run
    that is under way. `exclude` takes SLS names, or a list such as `[{id: name}]`.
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

    def gather(ctx: Context) -> High:
        policy.refuse_disabled(ctx, ["highstate"])
        return _from_top(ctx, whitelist)

    return _running(ctx, options, gather)


@_state_function
def top(ctx: Context, topfn: str, *, options: RunOptions) -> Any:
    """`state.highstate` with another top file."""
    return highstate(ctx._replace(config=ctx.config.overridden(state_top=topfn)), options=options)


@_state_function
def sls(ctx: Context, mods: Any, *, options: RunOptions) -> Any:
    """Apply the named SLS files."""

    def gather(ctx: Context) -> High:
        policy.refuse_disabled(ctx, split_commas(mods))
        return _named(ctx, mods)

    return _running(ctx, options, gather)


@function(aliases=("orch",), refuses=_REFUSES, outputter="highstate")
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

    return _running(ctx, options, lambda ctx: _named(ctx, mods), choose)


@_state_function
def single(ctx: Context, fun: str, name: str, *, options: RunOptions, **arguments: Any) -> Any:
    """Apply one state function: `state.single pkg.installed vim`."""
    for key in arguments:  # a misspelt `test` must not make a real run
        if sorted(key.lower()) == sorted("test") or key.lower() in ("tests", "tes", "tst"):
            raise UsageError(f"state.single has no argument {key!r}; did you mean 'test'?")

    def gather(ctx: Context) -> High:
        _ = ctx.files
        if ctx.catalog.find(ctx, "states", fun) is None:
            raise CompileError(ctx.catalog.explain_missing(ctx, "states", fun))
        return _given(ctx, {name: {fun: [{key: value} for key, value in arguments.items()]}}, fun)

    return _running(ctx, options, gather)


@_state_function
def high(ctx: Context, data: Any, *, options: RunOptions) -> Any:
    """Apply states given as data, in the shape of an SLS."""
    return _running(ctx, options, lambda ctx: _given(ctx, data, "state.high"))


@_state_function
def low(ctx: Context, data: Any, *, options: RunOptions) -> Any:
    """Apply one state given as `{state: pkg, fun: installed, name: vim}`."""
    if not isinstance(data, dict) or not data.keys() >= {"state", "fun", "name"}:
        raise UsageError("state.low needs a mapping with state, fun and name")
    arguments = {key: value for key, value in data.items() if key not in ("state", "fun")}
    return single(ctx, f"{data['state']}.{data['fun']}", options=options, **arguments)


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


@function
def show_top(ctx: Context, *, options: RunOptions) -> Any:
    """The SLS names that the top file gives this host, by environment."""

    def matches(ctx: Context) -> dict[str, list[str]]:
        _ = ctx.pillar
        shown: dict[str, list[str]] = {}
        for entry in top_matches(ctx):
            shown.setdefault(entry.saltenv, []).append(entry.pattern)
        return shown

    return _showing(ctx, options, matches)


@function
def show_highstate(ctx: Context, *, options: RunOptions) -> Any:
    """The rendered states of the top file, before requisites are linked."""
    return _showing(ctx, options, lambda ctx: _from_top_or_nothing(ctx).as_data())


@function
def show_sls(ctx: Context, mods: Any, *, options: RunOptions) -> Any:
    """The rendered states of the named SLS files, before requisites are linked."""
    return _showing(ctx, options, lambda ctx: _named(ctx, mods).as_data())


def _low_data(ctx: Context, high: High, options: RunOptions) -> list[dict[str, Any]]:
    return _calls(_compile_graph(ctx, high, options))


def _calls(graph: Graph) -> list[dict[str, Any]]:
    return [step.chunk.as_data() | {"order": step.order} for step in graph.steps]


@function
def show_lowstate(ctx: Context, *, options: RunOptions) -> Any:
    """The calls that a highstate would make, in order."""
    return _showing(ctx, options, lambda ctx: _low_data(ctx, _from_top_or_nothing(ctx), options))


@function
def show_low_sls(ctx: Context, mods: Any, *, options: RunOptions) -> Any:
    """The calls of the named SLS files, in order.

    As in Salt, `extend`, `exclude`, `use` and the `_in` requisites are not applied, so a part of a
    formula can be shown alone. `state.show_lowstate` applies them.
    """

    def calls(ctx: Context) -> list[dict[str, Any]]:
        return _calls(engine.link(ctx, _named(ctx, mods), as_written=True))

    return _showing(ctx, options, calls)


@function
def show_states(ctx: Context, *, options: RunOptions) -> Any:
    """The SLS files whose states a highstate would run, in order."""

    def names(ctx: Context) -> list[str]:
        calls = _low_data(ctx, _from_top_or_nothing(ctx), options)
        return list(dict.fromkeys(call["__sls__"] for call in calls))

    return _showing(ctx, options, names)


@function
def show_state_usage(ctx: Context, *, options: RunOptions) -> Any:
    """For each environment, the SLS files that the top file names and those that it does not."""

    def usage(ctx: Context) -> dict[str, Any]:
        named = {(entry.saltenv, entry.pattern) for entry in top_matches(ctx)}
        shown = {}
        for saltenv in ctx.files.saltenvs:
            names = ctx.files.sls_names(saltenv)
            used = [name for name in names if (saltenv, name) in named]
            unused = [name for name in names if name not in used]
            counts = {"count_all": len(names), "count_used": len(used), "count_unused": len(unused)}
            shown[saltenv] = {"used": used, "unused": unused, **counts}
        return shown

    return _showing(ctx, options, usage)


@function
def sls_exists(ctx: Context, mods: Any, *, options: RunOptions) -> bool:
    """Whether the named SLS files exist and render."""
    exists = isinstance(show_sls(ctx, mods, options=options), dict)
    ctx.run.retcode = 0
    return exists


@function
def id_exists(ctx: Context, ids: Any, mods: Any, *, options: RunOptions) -> bool:
    """Whether the named SLS files declare all of `ids`."""
    return set(split_commas(ids)) <= _named(options.applied_to(ctx), mods).states.keys()


@function
def running(ctx: Context) -> list[str]:
    """A line about the run that is under way, if there is one."""
    try:
        with exclusive_run(ctx.config, "state.running", queue=False):
            return []
    except LockedError as error:
        return [str(error)]


@function(refuses={"sock_dir": "use --config-dir"})
def event(
    ctx: Context,
    tagmatch: str = "*",
    count: int = -1,
    quiet: bool = False,
    pretty: bool = False,
    node: str = "minion",
) -> None:
    """Print each event on the agent's bus: its tag, a tab, and its data as JSON.

    `tagmatch` is a glob or a regular expression. It ends after `count` events, if that is given.
    `quiet=True` only waits for them, and `pretty=True` indents the data.
    """
    from localsalt.bus import following

    if node != "minion":
        raise UsageError(f"there is no bus of a {node} here, only this host's")
    if not isinstance(count, int):
        raise UsageError(f"count must be a whole number, not {count!r}")
    wanted = partial(following.matches_expression, pattern=str(tagmatch))
    for heard in following.follow(ctx.config, wanted, None if count < 0 else count):
        if not quiet:
            following.show(following.as_text(heard, pretty))


@function
def disable(ctx: Context, states: Any) -> dict[str, Any]:
    """Refuse to run `highstate`, SLS names or state functions such as `pkg.*`, until enabled."""
    return _switch(ctx, split_commas(states), "disabled")


@function
def enable(ctx: Context, states: Any) -> dict[str, Any]:
    """Undo `state.disable`."""
    return _switch(ctx, split_commas(states), "enabled")


def _switch(ctx: Context, names: list[str], wanted: str) -> dict[str, Any]:
    before = policy.disabled_patterns(ctx)
    others = [name for name in before if name not in names]
    after = others if wanted == "enabled" else list(dict.fromkeys([*before, *names]))
    if after != before:
        ctx.call("grains.setval", policy.DISABLED_GRAIN, after)
    return {"res": True, "msg": "\n".join(f"{name} is {wanted}" for name in names)}


@function
def list_disabled(ctx: Context) -> Any:
    """What `state.disable` has switched off."""
    return ctx.grains.get(policy.DISABLED_GRAIN, "")
