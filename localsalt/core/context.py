"""What every state, function and template is handed: its one way to reach the rest of a run."""

from __future__ import annotations

import logging
from collections.abc import Callable, Hashable, MutableMapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from localsalt.core.errors import UnknownFunctionError
from localsalt.core.tuples import NamedTuple

if TYPE_CHECKING:
    from localsalt.core.config import Config
    from localsalt.core.redact import Secrets
    from localsalt.core.registry import Catalog, Function, Kind
    from localsalt.fileserver.snapshot import Snapshot
    from localsalt.fileserver.sources import Sources
    from localsalt.render.untrusted import Untrusted
    from localsalt.secrets.dependants import Unknowns

T = TypeVar("T")
log = logging.getLogger("localsalt")
# Stands around one part of a compile, given the name of its SLS if it is a whole one.
Attempt = Callable[[str | None], AbstractContextManager[None]]
# Told of each state: (states done, states in all, its tag, its result or None at the start).
Progress = Callable[[int, int, str, dict[str, Any] | None], None]


def fail_at_once(sls: str | None) -> AbstractContextManager[None]:
    """The `Attempt` of an ordinary run, which lets an error through."""
    return nullcontext()


class Lazy(Generic[T]):
    """A value that is made when it is first needed."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._made: list[T] = []

    @property
    def loaded(self) -> bool:
        return bool(self._made)

    def get(self) -> T:
        if not self._made:
            self._made.append(self._make())
        return self._made[0]

    def reset(self) -> None:
        self._made.clear()


class Key(Generic[T]):
    """Names a value that a run keeps, and says its type. Two keys are never equal."""

    def __init__(self, name: str) -> None:
        self.name = name


class Cache:
    """The values that one run keeps. A key may have many, told apart by `of`: a path, say."""

    def __init__(self) -> None:
        self._values: dict[tuple[Hashable, ...], Any] = {}

    def get(self, key: Key[T], *of: Hashable) -> T | None:
        return self._values.get((key, *of))

    def put(self, key: Key[T], value: T, *of: Hashable) -> None:
        self._values[key, *of] = value

    def drop(self, key: Key[T], *of: Hashable) -> None:
        self._values.pop((key, *of), None)

    def once(self, key: Key[T], make: Callable[[], T], *of: Hashable) -> T:
        """The value, which `make` makes if there is none yet."""
        return _remembered(self._values, (key, *of), make)

    def share(self, other: Cache, *keys: Key[dict[Any, Any]]) -> None:
        """Use the very mappings that `other` has under `keys`, so that both runs fill them."""
        for key in keys:
            self.put(key, other.once(key, dict))


class Modes:
    """The ways in which a run can differ from an ordinary one. All are off at first."""

    def __init__(self) -> None:
        self.placeholders = False  # stand-ins take the place of secrets, and no key is read
        self.other_placeholders = False  # unlike the usual ones, for a run that is compared
        self.decrypt_on_demand = False  # a secret is decrypted only when it is read
        self.pillar_overridden = False  # by `pillar=`, so no other run would have this pillar
        self.may_lack_database = False  # in an image: a server's silence defers this state
        self.held_by: str | None = None  # `pillar` or `grains`, if its `test` still holds the host
        self.untrusted: Untrusted | None = None  # text from outside, which must stay text
        self.unknowns: Unknowns | None = None  # in a bake: what depends on unread secrets


class Replay(Protocol):
    """What earlier runs of the same revision did before they were cut short, by states' tags.

    A state may reboot the host or restart the agent, and must do that only once.
    """

    def has_reacted(self, tag: str, cause: str) -> bool:
        """Whether the state `cause` has set this one off already."""

    def note_reaction(self, tag: str, causes: Sequence[str]) -> None:
        """Call before the state starts."""

    def has_finished(self, tag: str) -> bool:
        """Whether a command has run to its end already."""

    def note_finished(self, tag: str) -> None: ...


class Run:
    """What all the contexts of one run share."""

    def __init__(self, in_cycle: bool = False) -> None:
        self.in_cycle = in_cycle  # of `localsalt apply` or the agent, rather than a lone call
        self.modes = Modes()
        self.cache = Cache()  # kept for the whole run
        self.facts: dict[Any, Any] = {}  # answers about the host; dropped when it may have changed
        self.retcode = 0  # Salt's: 1 an error, 2 a failed state, 5 no pillar
        self.warnings: list[str] = []
        self.gaps: list[str] = []  # what the run has gone on without; states may be missing for it
        self.events: list[tuple[str, dict[str, Any]]] = []  # tags and data, from `fire_event`
        self.planned: dict[str, list[str]] = {}  # by state module, the names that will be run
        self.stop_requested = False  # the engine finishes the current state and starts no other
        # Called with a state's low data just before it changes the host.
        self.before_change: Callable[[dict[str, Any]], None] | None = None
        # Tags of states that an interrupted run changed; what watches them has yet to react.
        self.changed_earlier: set[str] = set()
        self.replay: Replay | None = None  # while a revision is on trial
        self.on_progress: Progress | None = None
        self.attempt: Attempt = fail_at_once


class Context(NamedTuple):
    """What a state, function or template knows of its run: config, grains, pillar and files.

    `gitops.minion.new_context` makes one. It is immutable: derive another with `_replace`.
    """

    config: Config
    secrets: Secrets
    catalog: Catalog
    run: Run
    lazy_grains: Lazy[MutableMapping[str, Any]]
    lazy_pillar: Lazy[dict[str, Any]]
    lazy_sources: Lazy[Sources]
    lazy_files: Lazy[Snapshot]
    saltenv: str = "base"
    live: bool = True  # false in an image that is not running
    # Set by the engine for the state being run.
    test: bool = False  # for the engine and users' own states; ours never read it
    sls: str | None = None
    dependants: tuple[str, ...] = ()  # what its `require_in` and `watch_in` name
    low: dict[str, Any] | None = None  # its own low data
    required: tuple[dict[str, Any], ...] = ()  # the low data of the states that it requires
    changed_watches: tuple[tuple[str, str], ...] = ()  # (requisite, "module: ID") of each
    all_low: Lazy[list[dict[str, Any]]] | None = None  # the low data of every state of the run
    results: dict[str, Any] | None = None  # of the states so far, by tag
    state_id: str | None = None
    runas: str | None = None  # the user for commands that the state runs on the user's behalf
    mock: bool = False  # states are walked, and none is called
    only_shows: bool = False  # a command's output goes to a result and no further, so it may be cut

    @property
    def grains(self) -> MutableMapping[str, Any]:
        return self.lazy_grains.get()

    @property
    def pillar(self) -> dict[str, Any]:
        return self.lazy_pillar.get()

    @property
    def sources(self) -> Sources:
        """Every state and pillar source, fetched once and frozen."""
        return self.lazy_sources.get()

    @property
    def files(self) -> Snapshot:
        """What `salt://` means here: the state tree, or a pillar tree while that renders."""
        return self.lazy_files.get()

    def lookup(self, kind: Kind, name: str) -> Function:
        """The state or function of that name. Raises `UnknownFunctionError` if there is none."""
        found = self.catalog.find(self, kind, name)
        if found is None:
            raise UnknownFunctionError(self.catalog.explain_missing(self, kind, name))
        return found

    def call(self, function: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call an execution function by name, as a user would."""
        return self.lookup("modules", function)(self, *args, **kwargs)

    def fact(self, key: Any, ask: Callable[[], T]) -> T:
        """Ask the host once, until `forget_facts`: one query answers many states."""
        return _remembered(self.run.facts, key, ask)

    def forget_facts(self) -> None:
        """Drop the answers that `fact` has kept. Call it after changing the host.

        The engine does so after every applied state.
        """
        self.run.facts.clear()

    def once(self, key: Key[T], make: Callable[[], T], *of: Hashable) -> T:
        """Make a value, or do a job, at most once in this run for each `of`."""
        return self.run.cache.once(key, make, *of)

    def attempt(self, sls: str | None = None) -> AbstractContextManager[None]:
        """Wrap a part whose error ends a run, but which `check` notes and goes on from."""
        return self.run.attempt(sls)

    def warn(self, message: str) -> None:
        """Tell the user, once, without failing anything."""
        if message not in self.run.warnings:
            self.run.warnings.append(message)
            log.warning("%s", message)


def _remembered(store: dict[Any, Any], key: Any, make: Callable[[], T]) -> T:
    if key not in store:
        store[key] = make()
    value: T = store[key]
    return value
