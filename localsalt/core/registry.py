"""Declares states and execution functions, and finds them by name.

`file.managed` is whatever `localsalt.states.file` (a module, or a package that imports its parts)
registers as `managed`. Nothing is scanned, and nothing else is imported. A large package may leave
rarely used parts to `parts_on_demand`.
"""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from localsalt.core.errors import UsageError, suggestion
from localsalt.core.signature import Signature as Signature
from localsalt.core.traits import UNDECLARED, Hook, Traits

if TYPE_CHECKING:
    from typing import Unpack

    from localsalt.core.context import Context
    from localsalt.core.traits import FunctionTraits, StateTraits

Kind = Literal["modules", "states"]
F = TypeVar("F", bound=Callable[..., Any])

# As a reason in `refuses`: the argument means nothing on Linux, so it is passed over, as in Salt.
FOR_OTHER_SYSTEMS = "it is for other systems"

_registered: dict[tuple[str, str], dict[str, Function]] = {}
_imported: set[str] = set()
_in_parts: dict[str, _InParts] = {}
_by_callable: dict[Callable[..., Any], list[Function]] = {}


class Function:
    """A state or execution function, described by its signature and docstring.

    The first parameter is the context. A parameter annotated with a `NamedTuple` that its module
    imports at run time is a *group*: callers give its fields as ordinary arguments. A parameter
    annotated `str` takes numbers as text and refuses lists. A trailing underscore is dropped from
    a parameter's name, so that `from_` is given as `from`. `**variables` takes unknown arguments
    for a template's sake, and they still get their warning.
    """

    def __init__(
        self,
        name: str,
        run: Callable[..., Any],
        refuses: Mapping[str, str] | None = None,
        outputter: str | None = None,
        traits: Traits = UNDECLARED,
        is_risky: Callable[[str], bool] | None = None,
    ) -> None:
        self.name = name
        self.run = run
        self.refuses = refuses or {}
        self.passes_over: Sequence[str] = ()
        if refuses and FOR_OTHER_SYSTEMS in refuses.values():
            self.passes_over = [key for key, why in refuses.items() if why == FOR_OTHER_SYSTEMS]
            self.refuses = {key: why for key, why in refuses.items() if why != FOR_OTHER_SYSTEMS}
        self.is_risky = is_risky
        self.outputter = outputter
        self.traits = traits
        self.on_watch: Function | None = None
        self._declarer: Function | None = None  # the built-in one whose traits it has taken

    @property
    def doc(self) -> str:
        import inspect

        return inspect.cleandoc(self.run.__doc__ or "")

    @cached_property
    def signature(self) -> Signature:
        return Signature(self.run)

    def unknown(self, arguments: Iterable[str]) -> list[str]:
        """Those of `arguments` that mean nothing to this function."""
        if self.signature.any_keywords and not self.signature.takes_variables:
            return []
        known = self.signature.parameters
        others = (key for key in arguments if key not in known)
        return [key for key in others if key not in self.refuses and key not in self.passes_over]

    def shown(self, ctx: Context, /, *args: Any, **kwargs: Any) -> Any:
        """Call it for a result that people read, in which a command's long output may be cut."""
        if self.traits.returns_output:
            ctx = ctx._replace(only_shows=True)
        return self(ctx, *args, **kwargs)

    def __call__(self, ctx: Context, /, *args: Any, **kwargs: Any) -> Any:
        """Call it as a user would; any argument that does not fit is a `UsageError`."""
        return self.call_ignoring_unknown(ctx, args, self.without_unknown(ctx, kwargs))

    def without_unknown(self, ctx: Context, kwargs: Mapping[str, Any]) -> Mapping[str, Any]:
        """`kwargs` less the unknown ones. Each is an error, unless `is_risky` lets it pass."""
        unknown = self.unknown(kwargs)
        for key in unknown:
            hint = suggestion(key, self.signature.parameters)
            message = f"{self.name} has no argument {key!r}{hint}"
            if self.is_risky is None or self.is_risky(key):
                raise UsageError(message)
            ctx.warn(message)
        return {key: kwargs[key] for key in kwargs if key not in unknown} if unknown else kwargs

    def call_ignoring_unknown(
        self, ctx: Context, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        """Call it, dropping any keyword that it does not have. One that it refuses still raises."""
        for key, reason in self.refuses.items():
            if kwargs.get(key) is not None:
                raise UsageError(f"{self.name} does not support {key!r}: {reason}")
        if self.is_risky:  # such a keyword is not dropped for anybody
            kwargs = self.without_unknown(ctx, kwargs)
        try:
            positional, keywords = self.signature.bind(args, kwargs)
        except TypeError as error:
            raise UsageError(f"{self.name} {error}") from None
        return self.run(ctx, *positional, **keywords)

    def call_hook(self, hook: Hook, ctx: Context, arguments: Mapping[str, Any]) -> Any:
        """Call a hook of its traits, for a user's `arguments`. One that is missing is None."""
        signature = (self._declarer or self).signature
        try:
            _, keywords = signature.bind((), {**dict.fromkeys(signature.required), **arguments})
        except TypeError as error:
            raise UsageError(f"{self.name} {error}") from None
        return signature.call_hook(hook, ctx, (), keywords)

    def inherit(self, built_in: Mapping[str, Function]) -> None:
        """Give a user's function the traits that its name has among `built_in`, its module."""
        if models := _models(built_in, self.name.partition(".")[2]):
            self.traits = Traits.inherited_from(*(model.traits for model in models))
            self._declarer = models[0]


def _models(module: Mapping[str, Function], short: str) -> list[Function]:
    """The built-in functions from which a user's function named `short` takes its traits.

    That is the function of that name. A name that is new to a module is like all of its functions.
    """
    return [module[short]] if short in module else list(module.values())


@overload
def function(run: F, /) -> F: ...
@overload
def function(
    *,
    name: str | None = None,
    aliases: Sequence[str] = (),
    refuses: Mapping[str, str] | None = None,
    outputter: str | None = None,
    is_risky: Callable[[str], bool] | None = None,
    **traits: Unpack[FunctionTraits],
) -> Callable[[F], F]: ...
def function(run: F | None = None, /, **declaration: Any) -> Any:
    """Register a function under its module's name, less any trailing underscore (`list_`).

    `refuses` maps each argument that Salt documents and we lack to the reason. With `is_risky`,
    only the unknown keywords for which that is true are errors, and the rest get a warning.
    `Traits` describes the other keywords.
    """
    return _register(run, **declaration) if run else partial(_register, **declaration)


@overload
def state(run: F, /) -> F: ...
@overload
def state(
    *,
    name: str | None = None,
    aliases: Sequence[str] = (),
    refuses: Mapping[str, str] | None = None,
    outputter: str | None = None,
    **traits: Unpack[StateTraits],
) -> Callable[[F], F]: ...
def state(run: F | None = None, /, **declaration: Any) -> Any:
    """Register a state, as `function` does a function. The package that holds it tells which it is.

    One that declares no traits is not watched, and a rollback reports it as not undone.
    """
    return _register(run, **declaration) if run else partial(_register, **declaration)


def _register(
    run: F,
    /,
    *,
    name: str | None = None,
    aliases: Sequence[str] = (),
    refuses: Mapping[str, str] | None = None,
    outputter: str | None = None,
    is_risky: Callable[[str], bool] | None = None,
    **declared: Any,
) -> F:
    _, kind, module, *_ = run.__module__.split(".")
    traits = Traits(**declared) if declared else UNDECLARED
    for short in (name or run.__name__.removesuffix("_"), *aliases):
        entry = Function(f"{module}.{short}", run, refuses, outputter, traits, is_risky)
        _registered.setdefault((kind, module), {})[short] = entry
        _by_callable.setdefault(run, []).append(entry)
    return run


def on_watch(*states: Callable[..., Any]) -> Callable[[F], F]:
    """Declare what `states` do when something they watch has changed and they have not.

    The hook is given those of the state's arguments that it names, and returns an outcome.
    """

    def register(hook: F) -> F:
        for run in states:
            for entry in _by_callable[run]:
                entry.on_watch = Function(entry.name, hook)
        return hook

    return register


def functions_of(kind: Kind, module: str) -> Mapping[str, Function]:
    """The built-in functions of one module, by short name; none if there is no such module."""
    if not module.isidentifier() or module.startswith("_"):
        return {}
    path = f"localsalt.{kind}.{module}"
    try:
        if path not in _imported:
            importlib.import_module(path)
            _imported.add(path)
    except ModuleNotFoundError as error:
        if error.name != path:
            raise
    return _in_parts[path] if path in _in_parts else _registered.get((kind, module), {})


class _InParts(Mapping[str, Function]):
    """The functions of a package, whose parts are all imported once the first ones do not do."""

    def __init__(self, registered: dict[str, Function], parts: list[str]) -> None:
        self._registered = registered
        self._parts = parts

    @cached_property
    def _whole(self) -> dict[str, Function]:
        for part in self._parts:
            importlib.import_module(part)
        return self._registered

    def __getitem__(self, short: str) -> Function:
        return self._registered.get(short) or self._whole[short]

    def __iter__(self) -> Iterator[str]:
        """By part, and so in the same order whichever was imported first."""
        return iter(sorted(self._whole, key=lambda short: self._whole[short].run.__module__))

    def __len__(self) -> int:
        return len(self._whole)

    def __bool__(self) -> bool:
        return True  # without importing every part to count them


def parts_on_demand(package: str, parts: Sequence[str]) -> Callable[[str], ModuleType]:
    """Declare that a package does not import all its `parts`. Returns its `__getattr__`."""
    _, kind, module = package.split(".")
    registered = _registered.setdefault((kind, module), {})
    _in_parts[package] = _InParts(registered, [f"{package}.{part}" for part in parts])

    def find(name: str) -> ModuleType:
        if name not in parts:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return importlib.import_module(f"{package}.{name}")

    return find


def traits_by_name(kind: Kind, name: str) -> Traits:
    """The traits that a name stands for, whoever's code has it.

    It is for a caller that has no catalog at hand.
    """
    module, _, short = name.partition(".")
    models = _models(functions_of(kind, module), short)
    return Traits.inherited_from(*(model.traits for model in models)) if models else UNDECLARED


def module_names(kind: Kind) -> list[str]:
    """The names of the built-in modules, for listings and suggestions.

    Names that start with an underscore are shared helpers.
    """
    folder = os.path.join(os.path.dirname(os.path.dirname(__file__)), kind)
    return sorted(name.removesuffix(".py") for name in os.listdir(folder) if name[0].isalpha())


def why_lacking(kind: Kind, name: str) -> str | None:
    """The message for a module or a dotted name that Salt has and we lack; None for any other.

    It names the extension that has it, if there is one.
    """
    from localsalt.core import unsupported

    return unsupported.explain(kind, name, functions_of(kind, name.partition(".")[0]))


class Catalog:
    """The functions that a run can call. This one knows the built-in ones."""

    is_of_this_host = False  # so what its functions answer holds for later runs here

    def find(self, ctx: Context, kind: Kind, name: str) -> Function | None:
        """The state or function of a dotted name; None if there is none."""
        module, _, short = name.partition(".")
        return self.functions_of(ctx, kind, module).get(short)

    def traits_of(self, ctx: Context, kind: Kind, name: str) -> Traits:
        """What `name` declares; nothing, if there is no such state or function."""
        found = self.find(ctx, kind, name)
        return found.traits if found else UNDECLARED

    def functions_of(self, ctx: Context, kind: Kind, module: str) -> Mapping[str, Function]:
        """The functions of one module, by short name."""
        return functions_of(kind, module)

    def module_names(self, ctx: Context, kind: Kind) -> list[str]:
        return module_names(kind)

    def ext_pillar(self, ctx: Context, name: str) -> Callable[..., Mapping[str, Any]] | None:
        """A user's pillar source; it takes the minion's id, the pillar so far and its arguments."""
        return None

    def plugin(self, ctx: Context, kind: str, name: str) -> Function | None:
        """A user's function of another kind, such as `"returners", "mine.returner"`.

        None if no file goes by that module's name, or if it lacks the function. Raises if the
        file is broken or declines to load.
        """
        return None

    def plugin_functions(self, ctx: Context, kind: str) -> dict[str, Function]:
        """All users' functions of such a kind, by dotted name."""
        return {}

    def plugin_names(self, ctx: Context, kind: str) -> list[str]:
        """The names of users' modules of such a kind."""
        return []

    def renderer(self, ctx: Context, name: str) -> Callable[..., Any] | None:
        """A user's renderer. It gives text or data.

        It takes the text or data so far, the file's name for messages, the template's variables,
        and the words after its name in the shebang as one text.
        """
        return None

    def returner(
        self, ctx: Context, name: str, fetch: bool = True
    ) -> Callable[[dict[str, Any]], Any] | None:
        """A user's returner; it takes a job's masked return, with `id`, `jid`, `fun` and so on.

        Without `fetch`, a tree in Git counts only if this run has opened it.
        """
        return None

    def withholds(self, what: str, code: Mapping[str, str] | None = None) -> bool:
        """Whether `what`, which would reach this machine, is left undone: only in a review.

        `code` is the text that would have been run, by file.
        """
        return False

    def custom_grains(self, ctx: Context) -> Mapping[str, Any]:
        """What users' `_grains` return."""
        return {}

    def beacon_names(self, ctx: Context) -> list[str]:
        """The names of users' `_beacons`."""
        return []

    def validate_beacon(self, ctx: Context, name: str, config: list[Any]) -> None:
        """Raise a `UsageError` unless a user's beacon takes `config`."""
        raise UsageError(f"there is no beacon {name!r}")

    def run_python(self, ctx: Context, text: str, origin: str, variables: Mapping[str, Any]) -> Any:
        """What the `run()` of a `#!py` file returns."""
        raise UsageError(f"{origin}: Python cannot be rendered here")

    def filters(self, usual: dict[str, Callable[..., Any]]) -> dict[str, Callable[..., Any]]:
        """The filters that a template gets."""
        return usual

    def reload(self) -> None:
        """Forget what was loaded: a state has installed something that it may need."""
        importlib.invalidate_caches()

    def explain_missing(self, ctx: Context, kind: Kind, name: str) -> str:
        """The message for a name that `find` does not know, with a suggestion if there is one."""
        module = name.partition(".")[0]
        siblings = [entry.name for entry in self.functions_of(ctx, kind, module).values()]
        if siblings and name == module:
            return f"{name!r} is a module; name one of its functions: {', '.join(sorted(siblings))}"
        is_users_own = siblings and not functions_of(kind, module)
        if not is_users_own and (message := why_lacking(kind, name)):
            return message
        if siblings:
            hint = suggestion(name, siblings)
        else:
            hint = suggestion(module, self.module_names(ctx, kind))
        if kind == "states":
            what = "state"
        elif name == module:
            what = "module"
        else:
            what = "function"
        return f"there is no {what} {name!r}{hint}"
