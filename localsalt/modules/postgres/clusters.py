"""Data folders: plain ones from `initdb`, and the clusters of Debian's `postgresql-common`."""

from __future__ import annotations

import os
import re
from contextlib import ExitStack
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import CommandError, UsageError
from localsalt.core.registry import function
from localsalt.host import accounts, commands
from localsalt.modules._databases import file_in_memory
from localsalt.modules.postgres import client

_CLUSTER_LINE = re.compile(r"^(\S+) +(\S+) +(\d+) +(\S+) +(\S+) +(.*?) +(\S+) *$", re.MULTILINE)


class Initdb(NamedTuple):
    """How a data folder is initialised.

    Arguments:
        auth: The method by which local connections log in, such as `peer`.
        user: The name of the superuser. By default it is that of `runas`.
        password: The superuser's password.
        encoding: The default encoding of its databases.
        locale: The default locale of its databases.
        waldir: The folder for the write-ahead log.
        checksums: Keep checksums of the data.
        runas: The system user who runs initdb. The default is postgres.
    """

    auth: str = "password"
    user: str | None = None  # the superuser's name; by default that of `runas`
    password: str | None = None
    encoding: str = "UTF8"
    locale: str | None = None
    waldir: str | None = None
    checksums: bool = False
    runas: str | None = None


class Layout(NamedTuple):
    """How a new cluster is set up.

    Arguments:
        port: The port on which it listens.
        locale: The default locale of its databases.
        encoding: The default encoding of its databases.
        datadir: The folder for its data.
        allow_group_access: Let the owner's group read that folder.
        data_checksums: Keep checksums of the data.
        wal_segsize: The size of a file of the write-ahead log, in megabytes.
    """

    port: str | None = None
    locale: str | None = None
    encoding: str | None = None
    datadir: str | None = None
    allow_group_access: bool | None = None
    data_checksums: bool | None = None
    wal_segsize: str | None = None


def _flags(**options: Any) -> list[str]:
    named = {key.replace("_", "-"): value for key, value in options.items() if value}
    return [f"--{key}" if value is True else f"--{key}={value}" for key, value in named.items()]


def _initdb(ctx: Context) -> str:
    if found := client.program(ctx, "initdb"):
        return found
    from glob import glob

    # Debian keeps it off the PATH.
    if not (installed := glob("/usr/lib/postgresql/*/bin/initdb")):
        raise CommandError("initdb is not installed, or not in postgres.bins_dir")
    return max(installed, key=lambda path: [int(part) for part in re.findall(r"\d+", path)])


@function(needs_live=True)
def datadir_exists(ctx: Context, name: str) -> bool:
    """Whether a folder has been initialised."""
    return all(os.path.isfile(f"{name}/{file}") for file in ("PG_VERSION", "postgresql.conf"))


@function(needs_live=True)
def datadir_init(ctx: Context, name: str, options: Initdb) -> bool:
    """Run `initdb` on a folder; False if that has been done."""
    if datadir_exists(ctx, name):
        return False
    runas = options.runas or client.SYSTEM_USER
    argv = [_initdb(ctx), f"--pgdata={name}", f"--username={options.user or runas}"]
    argv += _flags(auth=options.auth, encoding=options.encoding, locale=options.locale)
    argv += _flags(waldir=options.waldir, data_checksums=bool(options.checksums))
    with ExitStack() as stack:
        passed = []
        if options.password:
            secret = file_in_memory(f"{options.password}\n", accounts.uid(runas))
            path, descriptor = stack.enter_context(secret)
            argv.append(f"--pwfile={path}")
            passed.append(descriptor)
        commands.check(argv, runas=runas, cwd="/", timeout=client.timeout(ctx), pass_fds=passed)
    return True


@function(needs_live=True)
def cluster_list(ctx: Context, verbose: bool = False) -> Any:
    """Each cluster as `version/name`; with `verbose`, its port, status, user, folder and log."""

    def ask() -> str:
        installed = commands.which("pg_lsclusters")
        return commands.check([installed, "--no-header"]) if installed else ""

    lines = _CLUSTER_LINE.findall(ctx.fact("postgres clusters", ask))
    keys = ("status", "user", "datadir", "log")
    found = {
        f"{version}/{name}": {"port": int(port), **dict(zip(keys, rest, strict=True))}
        for version, name, port, *rest in lines
    }
    return found if verbose else list(found)


@function(needs_live=True)
def cluster_exists(ctx: Context, version: str, name: str = "main") -> bool:
    """Whether there is such a cluster."""
    return f"{version}/{name}" in cluster_list(ctx)


def _manage(
    ctx: Context, command: list[str], version: str, name: str, *rest: str
) -> dict[str, Any]:
    if not re.fullmatch(r"\d[\d.]*/\w[-.\w]*", f"{version}/{name}"):
        raise UsageError(f"'{version}/{name}' is not a cluster's version and name")
    done = commands.run([*command, version, name, *rest], cwd="/")
    ctx.forget_facts()
    if done.retcode:
        raise CommandError(f"{command[0]} failed: {done.stderr.strip() or done.stdout.strip()}")
    return {"pid": done.pid, "retcode": 0, "stdout": done.stdout.rstrip(), "stderr": done.stderr}


@function(needs_live=True)
def cluster_create(
    ctx: Context, version: str, name: str = "main", *, layout: Layout
) -> dict[str, Any]:
    """Create a cluster, without starting it."""
    port, locale, encoding, datadir, group_access, checksums, segment = layout
    own = _flags(port=port, locale=locale, encoding=encoding, datadir=datadir)
    initdb = _flags(allow_group_access=group_access, data_checksums=checksums, wal_segsize=segment)
    return _manage(ctx, ["pg_createcluster", *own], version, name, "--", *initdb)


@function(needs_live=True)
def cluster_remove(
    ctx: Context, version: str, name: str = "main", stop: bool = False
) -> dict[str, Any]:
    """Delete a cluster and its data. It takes `stop` to delete one that is running."""
    done = _manage(ctx, ["pg_dropcluster", *_flags(stop=bool(stop))], version, name)
    return done | {"changes": f"Removed the cluster {version}/{name}"}
