"""The functions and filters of a review, none of which can reach this machine."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

from localsalt.core.context import Context
from localsalt.core.registry import Catalog, Function, Kind, functions_of
from localsalt.render.filters import is_pure_filter
from localsalt.tools.review import filters, stub_answers, usercode
from localsalt.tools.review.offered import Packages
from localsalt.tools.review.trace import Trace

Filters = dict[str, Callable[..., Any]]


class SealedCatalog(Catalog):
    """`opposite` chooses between the two neutral answers that each question has."""

    def __init__(self, survey: Trace, opposite: bool, packages: Packages | None = None) -> None:
        self._packages = packages or Packages()
        self._renderers: set[str] = set()
        self._returners: set[str] = set()
        self._trace = survey
        self._opposite = opposite
        self._own: dict[tuple[str, str], dict[str, Function]] = {}
        self._offered: dict[tuple[str, str], Mapping[str, Function]] = {}
        self._filters: Filters | None = None

    def learn(self, kind: str, outline: usercode.Outline) -> None:
        """Know what one of the tree's own modules offers."""
        if kind == "renderers":
            self._renderers |= outline.names
        elif kind == "returners":
            self._returners |= outline.names
        elif kind in ("modules", "states"):
            self._learn_functions(cast(Kind, kind), outline)

    def _learn_functions(self, kind: Kind, outline: usercode.Outline) -> None:
        for module in outline.names:
            own = self._own.setdefault((kind, module), {})
            for short, arguments in outline.functions.items():
                name = f"{module}.{short}"
                stand_in = usercode.stand_in(name, arguments, self._not_run(name))
                stand_in.inherit(functions_of(kind, module))
                own.setdefault(short, stand_in)

    def find(self, ctx: Context, kind: Kind, name: str) -> Function | None:
        """As on a host, an extension serves only a name that nothing else has."""
        if found := super().find(ctx, kind, name):
            return found
        module, _, short = name.partition(".")
        for outline in self._packages.outlines(ctx, kind):
            if module in outline.names and short in outline.functions:
                return usercode.stand_in(name, outline.functions[short], self._not_run(name))
        if short and self._packages.give_module(module):
            return usercode.stand_in(name, None, self._not_run(name))
        return None

    def renderer(self, ctx: Context, name: str) -> Callable[..., Any] | None:
        def nothing(given: Any, origin: str, *others: Any) -> str:
            self._trace.ask_own_code(f"the renderer {name}")
            self._trace.unread[origin] = str(given)
            return ""

        extensions = (it.names for it in self._packages.outlines(ctx, "renderers"))
        return nothing if name in self._renderers.union(*extensions) else None

    def returner(
        self, ctx: Context, name: str, fetch: bool = True
    ) -> Callable[[dict[str, Any]], Any] | None:
        extensions = (it.names for it in self._packages.outlines(ctx, "returners"))
        is_known = name in self._returners.union(*extensions) or self._packages.give_module(name)
        return (lambda returned: None) if is_known else None

    def functions_of(self, ctx: Context, kind: Kind, module: str) -> Mapping[str, Function]:
        if (kind, module) not in self._offered:
            offered = dict(super().functions_of(ctx, kind, module))
            if kind == "modules":
                offered = {short: self._sealed(real) for short, real in offered.items()}
            self._offered[kind, module] = offered | self._own.get((kind, module), {})
        return self._offered[kind, module]

    def module_names(self, ctx: Context, kind: Kind) -> list[str]:
        own = (module for its_kind, module in self._own if its_kind == kind)
        return sorted({*super().module_names(ctx, kind), *own})

    def ext_pillar(self, ctx: Context, name: str) -> Callable[..., Mapping[str, Any]] | None:
        def nothing(*args: Any, **options: Any) -> Mapping[str, Any]:
            self._trace.ask_own_code(f"ext_pillar {name}")
            return {}

        return None if name in ("gpg", "nodegroups", "stack") else nothing

    def run_python(self, ctx: Context, text: str, origin: str, variables: Mapping[str, Any]) -> Any:
        usercode.parse(text, origin)
        self._trace.ask_own_code("Python")
        self._trace.unread[origin] = text
        return {} if "tplpath" in variables else ""  # an SLS, or else a template

    def withholds(self, what: str, code: Mapping[str, str] | None = None) -> bool:
        self._trace.ask(what, blind=True)
        self._trace.unread.update(code or {})
        return True

    def filters(self, usual: Filters) -> Filters:
        self._filters = self._filters or _SealedFilters(usual, self._filter)
        return self._filters

    def _filter(self, name: str) -> Callable[..., Any]:
        ask = partial(self._trace.ask, f"the filter {name}")
        return filters.filter_for(name, ask, self._opposite)

    def _sealed(self, real: Function) -> Function:
        is_pure = real.traits.pure
        if is_pure is True:
            return real

        def run(ctx: Context, /, *args: Any, **arguments: Any) -> Any:
            if callable(is_pure) and real.signature.call_hook(is_pure, ctx, args, arguments):
                return real.run(ctx, *args, **arguments)
            stub = stub_answers.stub_of(ctx, real, args, arguments)
            if stub.depends_on_host:
                self._trace.ask(real.name)
            return stub_answers.chosen(stub, self._opposite)

        sealed = Function(real.name, run, real.refuses, traits=real.traits)
        sealed.passes_over = real.passes_over
        sealed.signature = real.signature
        return sealed

    def _not_run(self, name: str) -> Callable[..., Any]:
        def run(ctx: Context, /, *args: Any, **arguments: Any) -> Any:
            self._trace.ask_own_code(name)
            return "1" if self._opposite else ""

        return run


class _SealedFilters(Filters):
    def __init__(self, usual: Filters, stand_in: Callable[[str], Callable[..., Any]]) -> None:
        super().__init__()
        self._usual = usual
        self._stand_in = stand_in

    def __missing__(self, name: str) -> Callable[..., Any]:
        chosen = real = self._usual[name]
        if not is_pure_filter(name):
            chosen = self._stand_in(name)
            vars(chosen).update(getattr(real, "__dict__", {}))  # what Jinja is to pass it first
        self[name] = chosen
        return chosen

    def __bool__(self) -> bool:
        return True

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self._usual else default
