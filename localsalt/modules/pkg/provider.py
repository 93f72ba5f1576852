"""What a package manager must offer, and the choice of one for this host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from localsalt.core.context import Context
from localsalt.core.errors import HostError
from localsalt.core.tuples import NamedTuple


class Listing(NamedTuple):
    """The package database. Only a package of a foreign architecture has it in its name."""

    installed: dict[str, list[str]]  # versions, oldest first: rpm allows several kernels
    unfinished: dict[str, list[str]]  # unpacked, but not configured
    residual: dict[str, list[str]]  # removed, but for their configuration files
    architecture: str


class Offer(NamedTuple):
    """What the repositories have of one package."""

    candidate: str  # the version that would be installed; empty if there is none
    versions: list[str]  # newest first


class Options(NamedTuple):
    """Arguments that go through to the package manager.

    Arguments:
        fromrepo: The apt release to prefer, or the one dnf repository to use.
        repo: Another name for `fromrepo`.
        skip_verify: Accept packages that are not signed.
        install_recommends: Whether recommended packages are installed too. By default the package
            manager's config decides.
        cache_valid_time: Do not fetch the lists of packages if they are younger than so many
            seconds.
        env: A mapping of variables for the package manager's environment.
        debconf: On apt, the source of a file of debconf answers, which are loaded before
            installing.
        only_upgrade: Leave out the packages that are not installed yet.
        force_yes: On apt, accept unsigned packages, downgrades, and the removal of held or
            essential packages.
        force_conf_new: On apt, replace configuration files that have been edited. By default they
            are kept.
        allow_downgrades: On apt, let packages go back to older versions.
        enablerepo: On dnf, repositories to enable for this state.
        disablerepo: On dnf, repositories to disable for this state.
        disableexcludes: On dnf, whose excludes to ignore: `all`, `main` or a repository's.
        setopt: On dnf, a list of `option=value` settings.
    """

    fromrepo: str | None = None
    repo: str | None = None
    skip_verify: bool = False
    install_recommends: bool | None = None
    cache_valid_time: Any = 0
    env: Any = None
    # apt
    debconf: Any = None
    only_upgrade: bool = False
    force_yes: bool = False
    force_conf_new: bool = False
    allow_downgrades: bool = False
    # dnf
    enablerepo: Any = None
    disablerepo: Any = None
    disableexcludes: str | None = None
    setopt: Any = None


DEFAULTS = Options()


class Order(NamedTuple):
    """One transaction that installs."""

    packages: Mapping[str, str | None]  # each with its exact version, or None for the candidate
    files: Sequence[str] = ()
    reinstall: bool = False
    download_only: bool = False


class Packages(Protocol):
    """Methods that change the host raise `HostError` if they fail."""

    unheld: str  # the word for "not held" in changes
    moves_held: bool  # whether a held package is changed when `update_holds` is not given

    def compare(self, left: str, right: str) -> int: ...
    def normalize(self, name: str) -> str: ...
    def listing(self) -> Listing: ...
    def providers(self, name: str) -> list[str]:
        """The installed packages that provide a virtual one."""

    def offers(self, names: Sequence[str], options: Options) -> dict[str, Offer]:
        """Names may be globs. Those that no repository has are left out."""

    def upgrades(self, options: Options, full: bool) -> dict[str, str]: ...
    def lists_age(self) -> float | None:
        """Seconds since the package lists were fetched; None if there are none."""

    def refresh(self, options: Options, strict: bool) -> dict[str, bool | None] | bool: ...
    def install(self, order: Order, options: Options) -> None: ...
    def remove(self, packages: Mapping[str, list[str]], options: Options, purge: bool) -> None: ...
    def upgrade(
        self, names: Sequence[str], options: Options, full: bool, download_only: bool
    ) -> None: ...
    def disturbed_by_removing(self, names: Sequence[str]) -> list[str]:
        """The other packages that would go, come or break if these went. It changes nothing."""

    def is_offered(self, name: str) -> bool:
        """Whether a repository has some version of a package."""

    def packaged(self, paths: Sequence[str]) -> set[str]:
        """Those of the paths that belong to a package."""

    def unneeded(self) -> list[str]: ...
    def held(self) -> list[str]: ...
    def set_held(self, names: Sequence[str], held: bool) -> None: ...
    def identify(self, path: str) -> tuple[str, str]:
        """The name and version of a package file."""

    def downloads(self) -> list[str]:
        """The package files in the cache."""

    def altered(self, name: str, ignore_types: Sequence[str], flags: Sequence[str]) -> list[str]:
        """The files of a package that are no longer as it shipped them."""

    def owner(self, path: str) -> str: ...
    def files(self, name: str) -> list[str]: ...
    def details(self) -> dict[str, dict[str, str]]: ...
    def group(self, name: str, options: Options) -> dict[str, list[str]]:
        """The `mandatory`, `default` and `optional` packages of a group."""


def family(ctx: Context) -> str:
    """`Debian` or `RedHat`."""
    found = ctx.grains.get("os_family")
    if found not in ("Debian", "RedHat"):
        raise HostError(
            "packages are managed with apt (os_family Debian) or dnf (RedHat), "
            f"and this host's os_family is {found!r}"
        )
    return str(found)


def packages(ctx: Context) -> Packages:
    if family(ctx) == "Debian":
        from localsalt.modules.pkg.apt import Apt

        return Apt(ctx)
    from localsalt.modules.pkg.dnf import Dnf

    return Dnf(ctx)
