"""Hands a job's return to Salt's returners: `syslog`, `rawfile_json` and a tree's own."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any

from localsalt.core import data
from localsalt.core.context import Context
from localsalt.core.errors import LocalsaltError, UsageError, describe, suggestion
from localsalt.render.serialize import to_json

Returner = Callable[[dict[str, Any]], Any]
_OPTIONS = {"filename", "level", "facility", "options", "tag"}


def find(ctx: Context, name: str) -> Returner:
    """The returner of that name. Raises `UsageError` if there is none."""
    # A built-in one needs no fetch, so it can also report that the fetch has failed.
    if users_own := ctx.catalog.returner(ctx, name, fetch=name not in BUILT_IN):
        return users_own
    if name not in BUILT_IN:
        hint = suggestion(name, BUILT_IN) or f": use {', '.join(BUILT_IN)} or one in _returners"
        raise UsageError(f"the returner {name!r} is not supported{hint}")
    return partial(BUILT_IN[name], ctx)


def objections(ctx: Context, names: Iterable[str]) -> Iterator[str]:
    """What is wrong with each of these names that no returner has."""
    for name in dict.fromkeys(names):
        try:
            find(ctx, name)
        except UsageError as error:
            yield error.cause


def send(ctx: Context, names: list[str], returned: Mapping[str, Any]) -> None:
    """Give each returner a masked copy. One that fails gets a warning, and fails no job."""
    for name in dict.fromkeys(names):
        try:
            masked = ctx.secrets.mask_data(dict(returned))
            if "ret_kwargs" in returned:  # the returner's own options, which may be its password
                masked["ret_kwargs"] = returned["ret_kwargs"]
            find(ctx, name)(masked)
        except Exception as error:  # users' own code runs here
            ctx.warn(f"the return was not sent to {name}: {describe(error)}")


def _options(
    ctx: Context, name: str, returned: dict[str, Any], defaults: dict[str, Any]
) -> dict[str, Any]:
    """The returner's options: the job's own, else `PROFILE.NAME.KEY`, else `NAME.KEY`."""
    own = data.as_mapping(returned.pop("ret_kwargs", None))
    for key in own.keys() - _OPTIONS:  # one of them may be meant for the job's other returner
        ctx.warn(f"the returner {name} has no option {key!r}{suggestion(str(key), defaults)}")
    places: list[Mapping[str, Any]] = [ctx.config]
    with contextlib.suppress(LocalsaltError):  # that the pillar is broken is worth sending
        places += [ctx.grains, ctx.pillar]
    sections = [f"{returned['ret_config']}.{name}", name] if returned.get("ret_config") else [name]
    options = {}
    for key, default in defaults.items():
        given = (
            value
            for section in sections
            for place in places
            for value in (data.traverse(place.get(section), key), place.get(f"{section}.{key}"))
        )
        options[key] = next(filter(None, given), default)
    return options | own


def _one_line(returned: dict[str, Any]) -> str:
    return to_json(returned, default=str, skipkeys=True, ensure_ascii=True)


def _rawfile_json(ctx: Context, returned: dict[str, Any]) -> None:
    import fcntl

    default = ctx.config.under_root("var/log/salt/events")
    path = str(_options(ctx, "rawfile_json", returned, {"filename": default})["filename"])
    if not os.path.isabs(path):
        raise UsageError(f"rawfile_json.filename must be an absolute path, not {path!r}")
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "a", opener=partial(os.open, mode=0o600)) as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)  # jobs may end at once, and a long line takes two writes
        stream.write(_one_line(returned) + "\n")


def _syslog(ctx: Context, returned: dict[str, Any]) -> None:
    import syslog

    def constant(name: Any) -> int:
        known = [it for it in dir(syslog) if it.startswith("LOG_") and it.isupper()]
        if name not in known or not isinstance(value := getattr(syslog, name), int):
            raise UsageError(f"syslog has no {name!r}{suggestion(str(name), known)}")
        return value

    defaults = {"level": "LOG_INFO", "facility": "LOG_USER", "options": [], "tag": "localsalt"}
    options = _options(ctx, "syslog", returned, defaults)
    priority = constant(options["facility"]) | constant(options["level"])
    syslog.openlog(str(options["tag"]), sum(set(map(constant, data.as_list(options["options"])))))
    try:
        syslog.syslog(priority, _one_line(returned))
    finally:
        syslog.closelog()


BUILT_IN = {"syslog": _syslog, "rawfile_json": _rawfile_json}
