"""What the `state` functions share: their options, and how they report that nothing ran."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from localsalt.core.context import Context
from localsalt.core.data import split_commas
from localsalt.core.errors import LocalsaltError, LockedError, PillarError, UsageError
from localsalt.core.state_tag import NO_STATES
from localsalt.core.tuples import NamedTuple
from localsalt.engine import highstate as engine
from localsalt.engine import policy
from localsalt.engine.collect import High, Wanted
from localsalt.modules.pillar import Choice

if TYPE_CHECKING:
    from localsalt.engine.graph import Graph

_NOT_RUN, _NO_PILLAR = 1, 5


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
    mock: bool | None = None

    def applied_to(self, ctx: Context) -> Context:
        for key, value in (("test", self.test), ("mock", self.mock)):
            if not isinstance(value, bool | None):  # `test=Ture` must not make a real run
                raise UsageError(f"{key} must be True or False, not {value!r}")
        if ctx.config["lock_saltenv"] and self.saltenv not in (None, ctx.config["saltenv"]):
            raise UsageError(f"saltenv={self.saltenv} is refused, since lock_saltenv is set")
        ctx = Choice(self.pillar, self.pillar_enc, self.pillarenv, self.saltenv).applied_to(ctx)
        test = (ctx.test or ctx.config["test"]) if self.test is None else self.test
        failhard = ctx.config["failhard"] if self.failhard is None else self.failhard
        config = ctx.config.overridden(test=test, failhard=failhard)
        if self.state_events is not None:
            config = config.overridden(state_events=self.state_events)
        return ctx._replace(test=test, config=config)

    def minding_a_hold(self, ctx: Context) -> Context:
        """`ctx`, made dry if the pillar or a grain asks for that and no `test` was given."""
        place = policy.held_by(ctx) if self.test is None and not ctx.test else None
        ctx.once(policy.HELD_BY, lambda: place)
        if place is None:
            return ctx
        ctx.warn(f"nothing is changed: {policy.hold_in_words(place)}")
        return ctx._replace(test=True, config=ctx.config.overridden(test=True))


def asks_for_a_dry_run(keyword: str) -> bool:
    """Whether an unknown keyword may have been meant to make a dry run, and so must be refused."""
    word = "".join(filter(str.isalpha, keyword.lower()))
    if word in ("dry", "dryrun", "noop", "check", "checkmode") or word.startswith(("test", "mock")):
        return True
    return word.endswith("test") or any(_is_one_slip_from(word, it) for it in ("test", "mock"))


def _is_one_slip_from(word: str, meant: str) -> bool:
    """Whether letters are swapped, or one is added, left out or changed."""

    def shortened(text: str) -> set[str]:
        return {text, *(text[:index] + text[index + 1 :] for index in range(len(text)))}

    return sorted(word) == sorted(meant) or not shortened(word).isdisjoint(shortened(meant))


def reporting(ctx: Context, options: RunOptions, work: Callable[[Context], Any]) -> Any:
    """What `work` returns or, as in Salt, a list that holds why nothing could be done."""
    try:
        value = work(options.applied_to(ctx))
    except UsageError:
        raise
    except engine.NoStatesError as error:
        ctx.run.retcode = engine.STATE_FAILED
        failure = {"result": False, "comment": str(error), "name": "No States", "changes": {}}
        return {NO_STATES: failure | {"__run_num__": 0}}
    except LocalsaltError as error:
        ctx.run.retcode = _NO_PILLAR if isinstance(error, PillarError) else _NOT_RUN
        hint = "; add queue=True to wait for it" if isinstance(error, LockedError) else ""
        return [f"{error}{hint}"]
    return value


def compile_graph(ctx: Context, high: High, options: RunOptions) -> Graph:
    exclude = options.exclude
    high.exclusions += exclude if isinstance(exclude, list) else split_commas(exclude)
    return engine.link(ctx, high)


def named_states(ctx: Context, mods: Any) -> High:
    return engine.collect(ctx, [Wanted(ctx.saltenv, name) for name in split_commas(mods)])


def top_states(ctx: Context, whitelist: Any = None) -> High:
    wanted = engine.wanted_by_top(ctx)
    if whitelist:
        wanted = [entry for entry in wanted if entry.pattern in split_commas(whitelist)]
    return engine.collect(ctx, wanted)
