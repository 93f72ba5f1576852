"""Users' `_beacons`, in the revision of one context."""

from __future__ import annotations

import copy
import hashlib
import os
from functools import cache, cached_property, partial
from types import ModuleType
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import Location, UsageError
from localsalt.engine.compat.dunders import running
from localsalt.engine.compat.extensions import Extensions
from localsalt.engine.compat.installed import Installed
from localsalt.engine.compat.places import packages_folder, python_files


class MissingBeaconError(UsageError):
    """No file serves that name."""


class UsersBeacons:
    """Lists, loads and validates the beacons in `_beacons`."""

    def __init__(self, ctx: Context) -> None:
        self._packages = packages_folder(ctx, ctx.sources.states) or ""
        self._files = cache(partial(python_files, ctx, ctx.sources.states))
        self._extensions = Extensions(self._files)
        self._installed = cache(partial(Installed, ctx))

    @cached_property
    def digest(self) -> bytes:
        """A hash of the beacons' files and of what they may import."""
        digest = hashlib.sha256(os.fsencode(self._packages))
        for kind in ("beacons", "utils"):
            for name, file in sorted(self._files(kind).items()):
                digest.update(f"\0{kind}.{name}\0".encode(errors="replace") + file.read())
        return digest.digest()

    def names(self, ctx: Context) -> list[str]:
        return sorted(
            self._extensions.names(ctx, "beacons") | self._installed().names(ctx, "beacons")
        )

    def module(self, ctx: Context, name: str) -> ModuleType:
        """The module of the beacon `name`. Raises if it is missing or defines no `beacon`."""
        module = self._extensions.module(ctx, "beacons", name)
        module = module or self._installed().module(ctx, "beacons", name)
        if module is None:
            raise MissingBeaconError(f"there is no beacon {name!r}, built in or in _beacons")
        if not callable(getattr(module, "beacon", None)):
            raise UsageError("it must define beacon(config)", Location(str(module.__file__)))
        return module

    def validate(self, ctx: Context, name: str, config: list[Any]) -> None:
        """Have a beacon check its config.

        Raises a `UsageError` if the beacon's own `validate` refuses the config.
        """
        module = self.module(ctx, name)
        with running(ctx, str(module.__file__)):
            validate = getattr(module, "validate", lambda _: True)
            answer = validate(copy.deepcopy(config))
            is_valid, reason = answer if isinstance(answer, tuple | list) else (answer, "")
        if not is_valid:
            cause = f"it refuses its config: {reason}" if reason else "it refuses its config"
            raise UsageError(cause, Location(str(module.__file__)))
