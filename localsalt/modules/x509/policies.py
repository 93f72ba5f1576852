"""Signing policies: arguments for certificates that the pillar or the config lays down."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.modules.x509 import fields, names

_KEY = "x509_signing_policies"


def find(ctx: Context, name: str) -> dict[str, Any]:
    """The policy of that name, from the pillar or else the config."""
    for policies in (ctx.pillar.get(_KEY), ctx.call("config.get", _KEY)):
        if isinstance(policies, Mapping) and policies.get(name):
            parts = as_list(policies[name])
            if not all(isinstance(part, Mapping) for part in parts):
                raise UsageError(f"the signing policy {name!r} must be a mapping of arguments")
            return fields.respelled({key: part[key] for part in parts for key in part})
    raise UsageError(f"neither the pillar nor the config has {name!r} under {_KEY}")


def enforced(policy: Mapping[str, Any], asked: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that were `asked` for, with those of the policy over them."""
    merged = {**asked, **policy}
    merged.pop("minions", None)  # it says which other hosts may ask, and none can
    ours, theirs = policy.get("subject"), asked.get("subject")
    if ours is None and policy.keys() & names.ATTRIBUTES.keys():
        merged.pop("subject", None)  # or it would take the place of the policy's attributes
    elif isinstance(ours, Mapping) and isinstance(theirs, Mapping):
        merged["subject"] = {**theirs, **ours}
    elif isinstance(ours, list) and isinstance(theirs, list):
        merged["subject"] = ours + theirs
    return merged
