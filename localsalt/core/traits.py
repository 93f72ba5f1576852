"""What a state or a function declares about itself, for watch, rollback, prune, bake and review.

A *hook* takes the context, and those arguments of its state or function that it names. They are
as the state would get them: in their groups, and with their defaults.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, ClassVar

if TYPE_CHECKING:
    from typing import TypedDict

    from localsalt.core.context import Context
    from localsalt.fileserver.snapshot import SourceFile

Hook = Callable[..., Any]


class Managed:
    """Something on the host that a state keeps as it should be. A `manages` hook lists these."""

    def __init__(self, name: object) -> None:
        self.name = name  # a path that is not absolute is passed over


class Presence(Managed):
    """Whether anything is at a path."""


class Attributes(Managed):
    """A path's presence, kind, mode and owner, and the target of a link."""


class Content(Managed):
    """A path's attributes and what it holds. A folder holds names."""


class Running(Managed):
    """Whether a systemd service runs. The name is the unit's own, with its suffix."""


def nothing(ctx: Context) -> Iterable[Managed]:
    """The `manages` of a state that is not watched."""
    return ()


def named_file(ctx: Context, name: str) -> Iterable[Managed]:
    """The content, mode, owner and presence of the file `name`; for a link, its target's too."""
    return [Content(name)]


class Undo(enum.Flag):
    """Which parts of a rollback, together, take back all that a state does."""

    IMPOSSIBLE = 0  # some of it lasts, so the report of a rollback names the state
    NEEDLESS = enum.auto()  # none of it outlasts the run
    FILES = enum.auto()  # written through `host.files`, which keeps the undo journal
    SYSCTLS = enum.auto()
    SERVICES = enum.auto()  # `name` is a unit, which is stopped, started or restarted to match
    FIREWALL = enum.auto()  # the rules of nftables and iptables
    FIREWALLD = enum.auto()  # its config, which it is then told to reload
    SELINUX = enum.auto()  # its mode, booleans, ports and file contexts
    CONTAINERS = enum.auto()  # noted through `docker._keeping`


class Makes(enum.Enum):
    """What a state may bring into being. The value is the word for it in `prune`."""

    NOTHING = ""  # that pruning could take away
    FILES = "files"  # the paths that it `manages` and their parents, if `host.files` made them
    SERVICES = "services"
    PACKAGES = "packages"
    USERS = "users"
    CONTAINERS = "containers"


class Asset:
    """A service, package or user that a state is about, as it is now. An `assets` hook lists these.

    `marks` are words for what is true of it, such as `enabled`. The hook is asked before and after
    a change, and the marks that are new are the state's doing.
    """

    def __init__(self, kind: str, name: str, marks: Iterable[str] = ()) -> None:
        self.kind = kind  # `service`, `package`, `user`, `container` or `project`
        self.name = name
        self.marks = frozenset(marks)


class InImage(enum.Enum):
    """What a state does in an image that is not running, and what that means for later states."""

    # It does its whole work.
    RUNS = enum.auto()
    # It runs, but may ask a daemon, so it waits if a state that it follows is left for the boot.
    COMMAND = enum.auto()
    # It writes what a boot reads and returns `Deferred` for the rest. Only commands wait for it.
    AT_BOOT = enum.auto()
    # As `AT_BOOT`, and the boot starts it afresh, so it need not hear of the bake's changes.
    STARTS_AT_BOOT = enum.auto()
    # As `AT_BOOT`, but every state that follows it waits: a later mount would hide their files.
    HOLDS_BACK = enum.auto()
    # It returns `Deferred` if there is nobody to tell, and nothing waits for it.
    NOTIFIES = enum.auto()
    # It is deferred without being called, and every state that follows it waits.
    NEEDS_LIVE = enum.auto()


class Text:
    """A text that a `content` function gives, under the name by which a plan shows it."""

    def __init__(self, path: str, content: str | bytes | SourceFile) -> None:
        self.path = path
        self.content = content


class Control:
    """What a state does to the service `name`: `restart`, `reload`, `stop`, or nothing of these.

    It does `run` whenever it runs, and `watch` when something that it watches has changed.
    """

    def __init__(self, run: str = "", watch: str = "") -> None:
        self.run = run
        self.watch = watch


class Stub:
    """What a function answers in a review, where there is no host to ask.

    A second compile gets `opposite`, to learn which errors are only the answer's doing.
    """

    def __init__(self, neutral: Any, opposite: Any, *, depends_on_host: bool = True) -> None:
        self.neutral = neutral
        self.opposite = opposite
        self.depends_on_host = depends_on_host


# Of a function that returns the whole result of a command.
COMMAND_STUB = Stub(
    {"pid": 0, "retcode": 0, "stdout": "", "stderr": ""},
    {"pid": 0, "retcode": 1, "stdout": "1", "stderr": "1"},
)


class Traits:
    """One declaration. What it leaves out has the default below, which is the cautious one."""

    # Of states. Every built-in one declares the first three.

    # A hook that lists what `watch` is to keep an eye on, as `Managed` things. The docs show
    # the first line of its docstring.
    manages: Hook | None = None
    undo: Undo = Undo.IMPOSSIBLE
    in_image: InImage = InImage.RUNS
    # A hook that the state itself calls for what it writes; `check` and `plan` call it too, so it
    # must not look at the host. It returns the text of the file `name`, a part, or a list of parts.
    # A part has a `path` and a `content`, as `Text` has, or is a `Sourced` that makes one.
    content: Hook | None = None
    # A hook that gives the execution functions which the state calls, by the argument naming each.
    calls: Hook | None = None
    # It puts the file `name` there on purpose, so a bake keeps it even if it identifies a host.
    owns_file: bool = False
    # What pruning may take away once the state has gone. If it is left out, `made` tells.
    makes: Makes | None = None
    # A hook that lists the `Asset`s that it is about. None is pruned while the state remains.
    assets: Hook | None = None
    # A hook that gives its `Control`, by which a plan says what restarts. It must not ask the host.
    service: Hook | None = None
    # It does nothing unless something that it watches has changed.
    only_reacts: bool = False
    # A hook that lists the paths that it fills or reads whole. Nothing at or below one is pruned.
    # It is asked only when a path is about to go, so it may take time.
    trees: Hook | None = None

    # Of execution functions.

    # It answers alike on every machine, so a review really calls it. A hook says when it does.
    pure: bool | Hook = False
    # Its answer in a review, or a hook that gives one, if its return annotation does not tell.
    stub: Stub | Hook | None = None
    # It needs a daemon or the running kernel, so in an image a state that calls it is deferred.
    needs_live: bool = False
    # From a template, a keyword that it lacks is only a warning: Salt's function swallows any.
    lenient: bool = False
    # It runs states, and takes the run lock to do so.
    takes_run_lock: bool = False
    # It returns a command's output unparsed, so a caller that only shows it may have it cut.
    returns_output: bool = False

    # Of both: it changes nothing on this host, so as a reaction it never waits for a run.
    harmless: bool = False

    # These speak of the code, where the others speak of what the name means.
    _NOT_INHERITED: ClassVar = ("content", "pure", "stub", "returns_output")

    def __init__(self, **declared: Any) -> None:
        for trait, value in declared.items():
            if trait not in Traits.__annotations__:
                raise TypeError(f"there is no trait {trait!r}")
            setattr(self, trait, value)

    @property
    def declared(self) -> dict[str, Any]:
        """The traits that were given, rather than left to their defaults."""
        return vars(self)

    @property
    def has_paths(self) -> bool:
        """Whether it declares anything that it manages."""
        return self.manages not in (None, nothing)

    @property
    def made(self) -> Makes:
        """`makes`; by default files, for a state that manages some and whose undoing is theirs."""
        if self.makes is not None:
            return self.makes
        return Makes.FILES if self.has_paths and Undo.FILES in self.undo else Makes.NOTHING

    @classmethod
    def inherited_from(cls, first: Traits, *others: Traits) -> Traits:
        """What all of these declare alike, as far as it holds for other code of the same name."""
        shared = {
            trait: value
            for trait, value in first.declared.items()
            if trait not in cls._NOT_INHERITED
            and all(getattr(other, trait) == value for other in others)
        }
        return cls(**shared)


UNDECLARED = Traits()

if TYPE_CHECKING:

    class StateTraits(TypedDict, total=False):
        manages: Callable[..., Iterable[Managed]]
        undo: Undo
        in_image: InImage
        content: Hook
        calls: Callable[..., dict[str, str]]
        owns_file: bool
        makes: Makes
        assets: Callable[..., Iterable[Asset]]
        service: Callable[..., Control]
        only_reacts: bool
        trees: Callable[..., Iterable[str]]
        harmless: bool

    class FunctionTraits(TypedDict, total=False):
        pure: bool | Callable[..., bool]
        stub: Stub | Callable[..., Stub]
        needs_live: bool
        lenient: bool
        takes_run_lock: bool
        returns_output: bool
        harmless: bool
