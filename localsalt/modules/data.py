"""Values that this host keeps from one run to the next. They are not for secrets."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import yaml

from localsalt.core.context import Context
from localsalt.core.data import leaves
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.engine.job import parse_value
from localsalt.host import locks, records
from localsalt.render.serialize import to_yaml
from localsalt.render.serializers import deserialize

_RECORD = "data.json"
_SALTS_STORE = "var/cache/salt/minion/datastore"
_LOCK_WAIT = 30  # seconds


@function(aliases=["items"])
def load(ctx: Context) -> dict[Any, Any]:
    """All the keys and their values. Until one is changed, they are those that Salt kept here."""
    stored = records.read_record(ctx.config, _RECORD, _parsed)
    if stored is not None:
        return stored
    path = ctx.config.under_root(_SALTS_STORE)
    with records.reading(path), open(path, "rb") as stream:
        return dict(deserialize("msgpack", stream.read(), {}))
    return {}


def _parsed(fields: records.Fields) -> dict[Any, Any]:
    try:
        return dict(yaml.safe_load(fields["yaml"]))
    except yaml.YAMLError:
        raise ValueError("its YAML is damaged") from None


@contextmanager
def _locked(ctx: Context) -> Iterator[None]:
    os.makedirs(ctx.config.state_dir, 0o700, exist_ok=True)
    with locks.locked(os.path.join(ctx.config.state_dir, "data.lock"), "data", _LOCK_WAIT):
        yield


def _save(ctx: Context, store: dict[Any, Any]) -> None:
    # As YAML, since JSON would turn a key such as 80 into text.
    records.write_record(ctx.config, _RECORD, {"yaml": to_yaml(store, sort_keys=False)})


def _refuse_secrets(ctx: Context, *given: Any) -> None:
    if any(ctx.secrets.found_in(it) for it in leaves(list(given)) if isinstance(it, str)):
        raise UsageError("the value holds a secret, and data is stored unencrypted")


@function
def dump(ctx: Context, new_data: Any) -> bool:
    """Replace all the data with this mapping."""
    store = parse_value(new_data) if isinstance(new_data, str) else new_data
    if not isinstance(store, dict):
        raise UsageError("data.dump takes a mapping, such as '{colour: green}'")
    _refuse_secrets(ctx, store)
    with _locked(ctx):
        _save(ctx, store)
    return True


@function
def clear(ctx: Context) -> bool:
    """Remove every key."""
    return dump(ctx, {})


@function
def update(ctx: Context, key: Any, value: Any) -> bool:
    """Set one key."""
    _refuse_secrets(ctx, key, value)
    with _locked(ctx):
        _save(ctx, load(ctx) | {key: value})
    return True


@function
def cas(ctx: Context, key: Any, value: Any, old_value: Any) -> bool:
    """Set a key only if it now has `old_value`, and say whether it had."""
    _refuse_secrets(ctx, value)
    with _locked(ctx):
        store = load(ctx)
        if key not in store or store[key] != old_value:
            return False
        _save(ctx, store | {key: value})
    return True


@function
def pop(ctx: Context, key: Any, default: Any = None) -> Any:
    """Remove a key and return its value, or `default` if it is not there."""
    with _locked(ctx):
        store = load(ctx)
        if key not in store:
            return default
        value = store.pop(key)
        _save(ctx, store)
    return value


@function
def get(ctx: Context, key: Any, default: Any = None) -> Any:
    """The value of a key, or `default`.

    For a list of keys it is a list. With no `default`, those that are missing are left out.
    """
    store = load(ctx)
    if not isinstance(key, list | tuple):
        return store.get(key, default)
    return [store.get(each, default) for each in key if each in store or default is not None]


@function
def keys(ctx: Context) -> list[Any]:
    """All the keys."""
    return list(load(ctx))


@function
def values(ctx: Context) -> list[Any]:
    """All the values."""
    return list(load(ctx).values())


@function
def has_key(ctx: Context, key: Any) -> bool:
    """Whether the key is there."""
    return key in load(ctx)
