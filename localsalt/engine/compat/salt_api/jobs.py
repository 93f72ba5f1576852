"""What returners ask of Salt: their options, a job's id, and how long to keep a job."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from localsalt.engine.compat.dunders import current

_DAY = 24 * 3600


def get_returner_options(
    virtualname: str | None = None,
    ret: Mapping[str, Any] | None = None,
    attrs: Mapping[str, str] | None = None,
    defaults: Mapping[str, Any] | None = None,
    profile_attr: str | None = None,
    profile_attrs: Mapping[str, str] | None = None,
    **_: Any,
) -> dict[str, Any]:
    """A returner's options, from the config or the pillar. `attrs` maps their names to the keys.

    A job's `ret_config` names a prefix whose keys come first, and its `ret_kwargs` go over all.
    """
    ret, defaults = ret or {}, defaults or {}
    sections = [f"{ret['ret_config']}.{virtualname}"] if ret.get("ret_config") else []
    sections.append(str(virtualname))
    options = {}
    for name, key in (attrs or {}).items():
        given = (_option(section, key) for section in sections)
        value = next((one for one in given if one != ""), defaults.get(name, ""))
        if value != "" or name in defaults:
            options[name] = value
    if profile_attr and options.get(profile_attr):
        profile = current().ctx.call("config.option", options[profile_attr]) or {}
        for name, key in (profile_attrs or {}).items():
            options[name] = profile.get(f"{virtualname}.{key}")
    return options | dict(ret.get("ret_kwargs") or {})


def _option(section: str, key: str) -> Any:
    """`section.key`, or else `key` in the mapping `section`. Empty if there is neither."""
    ctx = current().ctx
    value = ctx.call("config.option", f"{section}.{key}")
    if value == "" and isinstance(nested := ctx.call("config.option", section), Mapping):
        return nested.get(key, "")
    return value


def gen_jid(opts: Any = None) -> str:
    return f"{datetime.now(UTC):%Y%m%d%H%M%S%f}"


def get_keep_jobs_seconds(opts: Mapping[str, Any]) -> int:
    return int(opts.get("keep_jobs_seconds", _DAY))
