"""Gives a run its tree's packages, installing them first if need be."""

from __future__ import annotations

import contextlib
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES

from localsalt.core.config import Config
from localsalt.core.context import Context, Key
from localsalt.core.errors import CompileError, LocalsaltError, describe
from localsalt.core.redact import Secrets
from localsalt.engine.compat.packages.errors import NotYetError
from localsalt.engine.compat.packages.importing import import_from
from localsalt.engine.compat.packages.requirements import Requirements
from localsalt.engine.compat.packages.store import WARNINGS, Store
from localsalt.fileserver.snapshot import PackageList
from localsalt.host.agent_pipe import JOB_VARIABLE

# Such as cpython-311-x86_64-linux-gnu: all that compiled code depends on.
ABI = EXTENSION_SUFFIXES[0].split(".")[1] or sys.implementation.cache_tag
_OUTCOME: Key[str | LocalsaltError] = Key("the folder of a tree's packages, or why it has none")
_claims: dict[str, int] = {}  # by store, the descriptor that keeps the list in use


def use_packages(ctx: Context, listed: PackageList, at_once: bool | None = None) -> str:
    """Make the packages importable, and return their folder. A run tries to install them once.

    Unless `at_once`, a download that has failed is not tried again before its time. By default,
    only the agent's jobs wait so.
    """

    def outcome() -> str | LocalsaltError:
        by_hand = JOB_VARIABLE not in os.environ if at_once is None else at_once
        try:
            folder = installed(ctx.config, ctx.secrets, listed, by_hand)
        except LocalsaltError as error:
            return error
        with contextlib.suppress(OSError), open(f"{folder}/{WARNINGS}", encoding="utf-8") as lines:
            for line in lines:
                ctx.warn(f"{listed.path}: {line.strip()}")
        return f"{folder}/lib"

    found = ctx.once(_OUTCOME, outcome, listed.path, listed.commit, listed.named_at)
    if isinstance(found, LocalsaltError):
        raise found
    import_from(found)
    return found


def installed(config: Config, secrets: Secrets, listed: PackageList, at_once: bool = True) -> str:
    """The folder in which the packages are installed for this interpreter."""
    requirements, store = Requirements(listed, secrets), Store(config)
    folder = f"{store.list_folder(requirements.key)}/{ABI}"
    try:
        _claim(store, requirements.key, listed.commit)
        if not os.path.isdir(folder):
            from localsalt.engine.compat.packages.installing import install

            install(config, requirements, folder, at_once)
            store.tidy()
    except LocalsaltError as error:
        kind = NotYetError if isinstance(error, NotYetError) else CompileError
        raise kind(secrets.mask(error.cause), error.location or listed.named_at) from None
    except OSError as error:
        cause = f"the Python packages cannot be installed: {describe(error)}"
        raise CompileError(cause, listed.named_at) from None
    return folder


def use_no_packages() -> None:
    """Take away the packages of a revision that this process has run before."""
    import_from("")
    while _claims:
        os.close(_claims.popitem()[1])


def is_using_packages() -> bool:
    return bool(_claims)


def _claim(store: Store, key: str, commit: str) -> None:
    earlier = _claims.get(store.top)
    _claims[store.top] = store.claim(key, commit)
    if earlier is not None:
        os.close(earlier)
