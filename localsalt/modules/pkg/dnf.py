"""Packages on Fedora, Red Hat and their relatives."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Mapping, Sequence
from functools import cmp_to_key
from glob import glob

from localsalt.core.context import Context, Key
from localsalt.core.data import as_list, split_commas
from localsalt.core.errors import HostError
from localsalt.host import commands
from localsalt.modules import _shield
from localsalt.modules.pkg import dnf5, programs
from localsalt.modules.pkg.provider import DEFAULTS, Listing, Offer, Options, Order
from localsalt.modules.pkg.versions import compare_rpm

_CACHES = ("/var/cache/dnf", "/var/cache/libdnf5")
_RPM_COLUMNS = "%{NAME}.%{ARCH} %{EPOCHNUM}:%{VERSION}-%{RELEASE}\n"
_DNF_COLUMNS = "%{name}.%{arch} %{epoch}:%{version}-%{release}\n"
_DETAILS = {
    "name": "NAME",
    "arch": "ARCH",
    "epoch": "EPOCH",
    "version": "VERSION",
    "release": "RELEASE",
    "group": "GROUP",
    "packager": "PACKAGER",
    "vendor": "VENDOR",
    "url": "URL",
    "license": "LICENSE",
    "source_rpm": "SOURCERPM",
    "size": "SIZE",
    "install_date_time_t": "INSTALLTIME",
    "build_date_time_t": "BUILDTIME",
    "summary": "SUMMARY",
    "description": "DESCRIPTION",
}
_ARCHITECTURE = Key[str]("rpm's architecture")


class Dnf:
    unheld = ""
    moves_held = False

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def compare(self, left: str, right: str) -> int:
        return compare_rpm(left, right)

    def normalize(self, name: str) -> str:
        bare, dot, architecture = name.rpartition(".")
        return bare if dot and architecture in ("noarch", self._architecture()) else name

    def listing(self) -> Listing:
        def ask() -> Listing:
            found = self._versions(commands.check(["rpm", "-qa", "--qf", _RPM_COLUMNS]))
            return Listing(found, {}, {}, self._architecture())

        return self._ctx.fact("rpm", ask)

    def providers(self, name: str) -> list[str]:
        done = commands.run(["rpm", "-q", "--qf", _RPM_COLUMNS, "--whatprovides", "--", name])
        return [] if done.retcode else list(self._versions(done.stdout))

    def offers(self, names: Sequence[str], options: Options) -> dict[str, Offer]:
        found = self._repoquery(["--available", *names], options) if names else {}
        return {name: Offer(versions[-1], versions[::-1]) for name, versions in found.items()}

    def upgrades(self, options: Options, full: bool) -> dict[str, str]:
        installed = self.listing().installed
        found = self._repoquery(["--upgrades"], options)
        return {name: versions[-1] for name, versions in found.items() if name in installed}

    def lists_age(self) -> float | None:
        lists = [path for top in _CACHES for path in glob(f"{top}/*/repodata/*primary*")]
        return time.time() - max(map(os.path.getmtime, lists)) if lists else None

    def refresh(self, options: Options, strict: bool) -> bool:
        flags = ["--setopt=*.skip_if_unavailable=False"] if strict else []
        self._dnf("makecache", ["--refresh", *flags], options)
        return True

    def install(self, order: Order, options: Options) -> None:
        installed = self.listing().installed
        verbs: dict[str, list[str]] = {}
        with programs.with_suffix(order.files, ".rpm") as paths:
            items: list[tuple[str, str | None, str]] = [
                (*self.identify(path), path) for path in paths
            ]
            items += [(name, exact, _nevra(name, exact)) for name, exact in order.packages.items()]
            for name, exact, word in items:
                have = installed.get(self.normalize(name), [])
                if order.reinstall and have and (exact is None or exact in have):
                    verb = "reinstall"
                else:
                    # Given a version, `install` goes up or down; without one it may do nothing.
                    verb = "upgrade" if have and exact is None else "install"
                if have or not options.only_upgrade:
                    verbs.setdefault(verb, []).append(word)
            for verb, words in verbs.items():
                self._dnf(verb, ["--downloadonly"] * order.download_only + words, options)

    def remove(self, packages: Mapping[str, list[str]], options: Options, purge: bool) -> None:
        words = [_nevra(name, version) for name, some in packages.items() for version in some]
        self._dnf("remove", words, options)

    def upgrade(
        self, names: Sequence[str], options: Options, full: bool, download_only: bool
    ) -> None:
        self._dnf("upgrade", ["--downloadonly"] * download_only + list(names), options)

    def disturbed_by_removing(self, names: Sequence[str]) -> list[str]:
        done = commands.run(["rpm", "--erase", "--test", "--", *names])
        needing = re.findall(r"(?m) is needed by \(installed\) (\S+)-[^-]+-[^-]+$", done.stderr)
        if done.retcode and not needing:
            raise programs.failure("rpm --erase --test", done)
        return sorted(set(needing))

    def is_offered(self, name: str) -> bool:
        return bool(self.offers([name], DEFAULTS))

    def packaged(self, paths: Sequence[str]) -> set[str]:
        said = commands.run(["rpm", "-qf", "--", *paths]).stdout
        return set(paths) - set(re.findall(r"(?m)^file (.*) is not owned by any package$", said))

    def unneeded(self) -> list[str]:
        return sorted(self._repoquery(["--unneeded"], DEFAULTS))

    def held(self) -> list[str]:
        def ask() -> list[str]:
            done = commands.run(["dnf", "-q", "versionlock", "list"])
            # dnf5's form, then dnf 4's. An entry that only bars a version is no hold.
            pattern = r"(?m)^(?:Package name: (\S+)$(?!\nevr !=)|([^!\s]\S*)-\d+:\S+$)"
            return [new or old for new, old in re.findall(pattern, done.stdout)]

        return self._ctx.fact("versionlock", ask)

    def set_held(self, names: Sequence[str], held: bool) -> None:
        try:
            self._dnf("versionlock", ["add" if held else "delete", *names], DEFAULTS)
        except HostError as error:
            if "No such command" not in str(error):
                raise
            raise HostError("holds need the package python3-dnf-plugin-versionlock") from None

    def identify(self, path: str) -> tuple[str, str]:
        argv = ["rpm", "-qp", "--nosignature", "--nomanifest", "--qf", _RPM_COLUMNS, "--", path]
        ((name, versions),) = self._versions(commands.check(argv)).items()
        return name, versions[0]

    def downloads(self) -> list[str]:
        return [path for top in _CACHES for path in glob(f"{top}/*/packages/*.rpm")]

    def altered(self, name: str, ignore_types: Sequence[str], flags: Sequence[str]) -> list[str]:
        argv = ["rpm", "--verify", *(f"--{flag}" for flag in flags), "--", name]
        done = commands.run(argv)
        if done.retcode and not done.stdout:
            raise programs.failure("rpm --verify", done)
        return programs.altered_files(done.stdout, ignore_types)

    def owner(self, path: str) -> str:
        done = commands.run(["rpm", "-qf", "--qf", "%{NAME}\n", "--", path])
        return "" if done.retcode else done.stdout.split()[0]

    def files(self, name: str) -> list[str]:
        listed = commands.check(["rpm", "-ql", "--", name]).splitlines()
        return [line for line in listed if line.startswith("/")]

    def details(self) -> dict[str, dict[str, str]]:
        columns = "".join(f"%{{{tag}}}\x1f" for tag in _DETAILS.values()) + "\x1e"
        output = commands.check(["rpm", "-qa", "--qf", columns])
        return {
            self.normalize(f"{record['name']}.{record.get('arch', 'noarch')}"): record
            for record in programs.records(output, list(_DETAILS))
        }

    def group(self, name: str, options: Options) -> dict[str, list[str]]:
        if dnf5.is_in_use():
            return self._group_by_dnf5(name, options)
        output = _info("group", name, options)
        if not output.strip():
            raise HostError(f"there is no package group {name!r}")
        members: dict[str, list[str]] = {"mandatory": [], "default": [], "optional": []}
        sections = re.findall(r"(?m)^ (\w+) (Packages|Groups):\n((?:   .*\n)*)", output)
        if not sections:
            raise HostError(f"cannot read the members of the group {name!r} from dnf")
        for kind, what, lines in sections:
            if what == "Packages" and kind.lower() in members:
                members[kind.lower()] += lines.split()
            elif what == "Groups" and kind == "Mandatory":
                for line in lines.splitlines():
                    for inner, names in self.group(line.strip(), options).items():
                        members[inner] += names
        return members

    def _group_by_dnf5(self, name: str, options: Options) -> dict[str, list[str]]:
        rows = dnf5.rows(_info("group", name, options) or _info("environment", name, options))
        if not rows:
            raise HostError(f"there is no package group {name!r}")
        kinds = ("mandatory", "default", "optional")
        members = {kind: rows.get(f"{kind.title()} packages", []) for kind in kinds}
        for inner in rows.get("Required groups", []):
            for kind, names in self._group_by_dnf5(inner, options).items():
                members[kind] += names
        return members

    def _architecture(self) -> str:
        argv = ("rpm", "--eval", "%{_arch}")
        return self._ctx.once(_ARCHITECTURE, lambda: commands.check(argv).strip())

    def _versions(self, output: str) -> dict[str, list[str]]:
        found: dict[str, set[str]] = {}
        for name, version in re.findall(r"(?m)^(\S+) (\d+:\S+)$", output):
            if not name.endswith((".src", ".(none)")):  # the latter are rpm's imported keys
                found.setdefault(self.normalize(name), set()).add(version.removeprefix("0:"))
        return {name: sorted(found[name], key=cmp_to_key(compare_rpm)) for name in sorted(found)}

    def _repoquery(self, words: list[str], options: Options) -> dict[str, list[str]]:
        argv = ("dnf", "-q", "-y", *_flags(options), "repoquery", "--qf", _DNF_COLUMNS, *words)
        return self._ctx.fact(argv, lambda: self._versions(commands.check(argv)))

    def _dnf(self, verb: str, words: list[str], options: Options) -> None:
        """dnf waits for its own locks."""
        programs.warn_of_foreign(self._ctx, options, ("force_yes", "force_conf_new"), "dnf")
        argv = ["dnf", "-y", *_flags(options), verb, *words]
        done = _shield.run(self._ctx, argv, programs.environment(options))
        if done.retcode:
            raise programs.failure(f"dnf {verb}", done)


def _info(kind: str, name: str, options: Options) -> str:
    return commands.run(["dnf", "-q", "-y", *_flags(options), kind, "info", name]).stdout


def _nevra(name: str, version: str | None) -> str:
    if version is None:
        return name
    found = re.fullmatch(r"(.+)(\.(?:i[3-6]86|x86_64|aarch64|noarch|s390x?|ppc64(?:le)?))", name)
    return f"{found[1]}-{version}{found[2]}" if found else f"{name}-{version}"


def _flags(options: Options) -> list[str]:
    if only := options.fromrepo or options.repo:
        flags = ["--disablerepo=*", f"--enablerepo={only}"]
    else:
        flags = [f"--disablerepo={name}" for name in as_list(options.disablerepo or None)]
        flags += [f"--enablerepo={name}" for name in as_list(options.enablerepo or None)]
    flags += [f"--setopt={setting}" for setting in split_commas(options.setopt)]
    if options.install_recommends is not None:
        flags.append(f"--setopt=install_weak_deps={bool(options.install_recommends)}")
    if options.disableexcludes and dnf5.is_in_use():
        flags.append(dnf5.flag_to_disable_excludes(options.disableexcludes))
    elif options.disableexcludes:
        flags.append(f"--disableexcludes={options.disableexcludes}")
    return flags + ["--nogpgcheck"] * bool(options.skip_verify)
