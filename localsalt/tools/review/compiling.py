"""Compiles one version of the repository for one profile, and applies nothing."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import Any, NamedTuple

from localsalt.core.context import Context, Run
from localsalt.core.errors import LocalsaltError
from localsalt.core.trigger import Trigger
from localsalt.engine.collect import Collector, Wanted
from localsalt.engine.compat.catalog import UserCatalog
from localsalt.engine.highstate import NoStatesError, link, wanted_by_top
from localsalt.fileserver.snapshot import Snapshot, SourceFile
from localsalt.fileserver.unused_tops import states_advice
from localsalt.gitops.minion import Parts, use_custom_grains
from localsalt.gitops.runner import JobRunner
from localsalt.host.grains import Grains
from localsalt.pillar.compile import compile_pillar
from localsalt.pillar.tree import LAYERS, Layer
from localsalt.render.caches import COMPILED_TEMPLATES, PARSED_YAML
from localsalt.render.topfile import top_path
from localsalt.secrets.placeholders import STANDS_FOR, Placeholder, placeholders, use_placeholders
from localsalt.secrets.sops.loading import SEALED_FILES
from localsalt.tools.review import agent_config, formula_settings, grains, manifests, usercode
from localsalt.tools.review.catalog import SealedCatalog
from localsalt.tools.review.findings import STOPS_THE_RUN, Dependence, Finding, Stage
from localsalt.tools.review.profiles import Profile
from localsalt.tools.review.reviewer import Opened, Reviewer
from localsalt.tools.review.states import Inspector, State
from localsalt.tools.review.trace import Part, Trace, is_certain


class Compiled(NamedTuple):
    states: list[State]  # in the order of a run
    findings: list[Finding]
    dependences: list[Dependence]
    secrets: list[Placeholder]
    unread: dict[str, str]  # by file, the text of Python that was not run
    unsure: dict[str, list[SourceFile]]  # by SLS that depends on the host, the files that it read
    incomplete: set[str]  # the SLS files that gave fewer states than they might
    opened: set[str]  # files
    pillar: Mapping[str, Any] = {}
    layers: Sequence[Layer] = ()  # that the pillar was merged from
    merges_lists: bool = False

    @property
    def stops(self) -> bool:
        """Whether the host would run no state at all."""
        return any(it.severity == "error" and it.stage in STOPS_THE_RUN for it in self.findings)


def compile_once(
    reviewer: Reviewer,
    opened: Opened,
    profile: Profile,
    stands_for: Mapping[str, str] | None = None,
    other_secrets: bool = False,
) -> Compiled:
    """With no second compile to tell which errors are real.

    `stands_for` gives secrets other tokens. With `other_secrets`, each has another value.
    """
    job = _Compile(reviewer, opened, profile, opposite=False)
    job.ctx.run.cache.put(STANDS_FOR, stands_for or {})
    use_placeholders(job.ctx, other_secrets)
    return job.run()


def compile_for(reviewer: Reviewer, opened: Opened, profile: Profile) -> Compiled:
    """If anything got a neutral answer, the opposite answers show which errors are real."""
    first = _Compile(reviewer, opened, profile, opposite=False).run()
    asks = sorted({ask for dependence in first.dependences for ask in dependence.asks})
    findings = first.findings
    if asks and not reviewer.trusting:
        second = _Compile(reviewer, opened, profile, opposite=True).run().findings
        doubt = "it goes away if the host answers otherwise"
        findings = [
            finding._replace(severity="unverified", doubt=doubt)
            if finding.severity == "error" and not is_certain(finding) and finding not in second
            else finding
            for finding in findings
        ] + [finding for finding in second if is_certain(finding)]
    hosts = (profile.id,)
    return first._replace(
        findings=[finding._replace(hosts=hosts) for finding in dict.fromkeys(findings)],
        dependences=[dependence._replace(hosts=hosts) for dependence in first.dependences],
    )


def sealed_context(reviewer: Reviewer, opened: Opened) -> Context:
    """A context that knows which functions and renderers there are, and is for no host."""
    nobody = Profile("localhost", {}, {}, file="")
    job = _Compile(reviewer, opened, nobody, opposite=False, sealed=True)
    with suppress(LocalsaltError):  # the compiles report it
        job.read_python()
    return job.ctx


class _Compile:
    def __init__(
        self,
        reviewer: Reviewer,
        opened: Opened,
        profile: Profile,
        opposite: bool,
        sealed: bool = False,
    ) -> None:
        run = Run()
        run.cache.share(reviewer.caches, COMPILED_TEMPLATES, PARSED_YAML, SEALED_FILES)
        self._opened, self._profile, self._opposite = opened, profile, opposite
        self._reviewer = reviewer
        run.cache.put(usercode.CODE_FOLDERS, opened.code_folders)
        self._trace = trace = Trace(run)
        self._has_unrun_grains = False
        self._layers = run.cache.once(LAYERS, list)
        self._pillar: dict[str, Any] = {}
        config = reviewer.config_for(profile)
        if reviewer.trusting:
            config = config.overridden(**opened.code_options)
        sources = opened.sources(config, trace)
        parts = Parts(
            run,
            UserCatalog()
            if reviewer.trusting and not sealed
            else SealedCatalog(trace, opposite, opened.offered),
            sources=lambda _: sources,
            grains=lambda _: self._grains(),
            pillar=lambda _: self._pillar,
        )
        self.ctx = ctx = JobRunner(config, reviewer.secrets, Trigger.REVIEW).context_of(parts)
        _ = ctx.sources
        use_placeholders(ctx)
        trace.modules_unknown = opened.offered.doubt
        if opened.has_lost_its_pillar:
            trace.lacks_pillar()
        if opened.lacks_formulas:
            trace.files_unknown = "a formula or the layout could not be read"

    def run(self) -> Compiled:
        ctx, trace = self.ctx, self._trace
        states: list[State] = []
        with trace.within(Part("", None), "compile"):
            self.read_python()
            with self._top("pillar", ctx.sources.pillar_roots):
                self._pillar = compile_pillar(ctx)
            self._layers = list(self._layers)  # a template may compile the pillar again
            trace.has_secrets = bool(placeholders(ctx))
            for error in manifests.all_errors(ctx):
                trace.report("manifest", error)
            for warning in manifests.all_warnings(ctx):
                trace.report("manifest", warning, "warning")
            with self._top("compile", ctx.files):
                graph = link(ctx, Collector(ctx).add_all(self._wanted()))
                trace.begin("template", lambda sls: None)
                inspector = Inspector(
                    trace, graph, self._opened.pinned, self._reviewer.allows_strays
                )
                chunks = (step.chunk for step in graph.steps if not step.is_probe)
                states = [inspector.inspect(ctx, chunk) for chunk in chunks]
            agent_config.check(ctx, trace)
            trace.findings += formula_settings.findings_in(states, self._layers, placeholders(ctx))
        return self._result(states)

    def _wanted(self) -> list[Wanted]:
        ctx = self.ctx
        if self._reviewer.sls:
            return [Wanted(ctx.saltenv, name) for name in self._reviewer.sls]
        try:
            return wanted_by_top(ctx)
        except NoStatesError as error:
            if ctx.files.find(top_path(ctx), ctx.saltenv):
                raise
            advice = states_advice(self._opened.version.tree(), top_path(ctx))
            raise NoStatesError(error.cause + advice) from None

    def _top(self, stage: Stage, tree: Snapshot) -> AbstractContextManager[None]:
        ctx = self.ctx
        self._trace.begin(stage, partial(_file_of, tree, ctx.saltenv))
        top = tree.find(top_path(ctx), "base")
        part = Part("pillar top" if stage == "pillar" else "top", top)
        part.origin = part.origin or top_path(ctx)
        return self._trace.within(part, stage)

    def read_python(self) -> None:
        """The tree's own modules: their syntax, and the names that they offer."""
        ctx, trace = self.ctx, self._trace
        if not isinstance(ctx.catalog, SealedCatalog):
            if self._profile.file:
                custom = ctx.catalog.custom_grains(ctx)
                ctx.grains.update(
                    {k: v for k, v in custom.items() if k not in self._profile.grains}
                )
            else:
                use_custom_grains(ctx)
            return
        for kind in usercode.KINDS:
            for path, file in usercode.own_files(ctx, self._opened.version, kind):
                trace.unread[file.origin] = file.read().decode(errors="replace")
                self._has_unrun_grains |= kind == "grains"
                with trace.within(Part(path, file), "state"):
                    module = usercode.parse(file.read(), file.origin)
                    if "/" not in (stem := usercode.stem_of(path)):
                        ctx.catalog.learn(kind, usercode.outline(stem, module))

    def _grains(self) -> MutableMapping[str, Any]:
        given = self._profile.grains
        if self._profile.file is None:
            assert isinstance(given, Grains), "a profile with no file is this machine"
            given.reload_grains()
            if isinstance(self.ctx.catalog, SealedCatalog):
                return grains.MachineGrains(given, self._lacks_here)
            return given
        known = grains.completed(self.ctx.config, given)
        return grains.ProfileGrains(known, self._lacks, self._opposite)

    def _lacks_here(self, grain: str) -> None:
        if self._has_unrun_grains:
            self._trace.ask_own_code("custom grains")

    def _lacks(self, grain: str) -> None:
        if grains.is_detected(grain):
            self._trace.ask(f"the grain {grain}", blind=grains.may_choose_data(grain))
        else:
            self._lacks_here(grain)

    def _result(self, states: list[State]) -> Compiled:
        trace = self._trace
        asks: dict[tuple[str, str], set[str]] = {}
        unsure: dict[str, list[SourceFile]] = {}
        for part in trace.parts:
            if part.asks:
                unsure.setdefault(part.name, []).extend(part.read)
                asks.setdefault((part.name, part.origin), set()).update(part.asks)
        return Compiled(
            states,
            trace.findings,
            [Dependence(*place, tuple(sorted(asked))) for place, asked in asks.items()],
            placeholders(self.ctx),
            trace.unread,
            unsure,
            {part.name for part in trace.parts if part.failed or part.origin in trace.unread},
            trace.opened,
            self._pillar,
            self._layers,
            bool(self.ctx.config["pillar_merge_lists"]),
        )


def _file_of(tree: Snapshot, saltenv: str, sls: str) -> SourceFile | None:
    found = tree.find_sls(sls, saltenv if saltenv in tree.saltenvs else "base")
    return found[1] if found else None
