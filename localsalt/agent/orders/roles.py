"""Who has signed an order, and what their roles in `operators` allow."""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from localsalt.agent.master import allow
from localsalt.agent.master.publication import FIND_JOB, one_line
from localsalt.core.config.settings import Role, Settings
from localsalt.core.errors import TrustError
from localsalt.core.registry import Function
from localsalt.engine.job import Call
from localsalt.fileserver.git.signatures import verify
from localsalt.host import agent_unit

# After these no order can reach the host, so no glob allows them.
_SWITCHES_OFF = ("system.shutdown", "system.poweroff", "system.halt", "system.init")
_STOPS = ("service.stop", "service.disable", "service.mask")
_STARTS = ("service.start", "service.restart", "service.force_reload", "service.enable")
_ENDS_THE_SYSTEM = re.compile(
    r".*\.target|(systemd-)?(poweroff|halt|exit|rescue|emergency|suspend|hibernate)(\.service)?"
)


class Signer(NamedTuple):
    """An operator: their name in a signers file, and each role whose file has their key."""

    name: str
    roles: list[Role]

    def refusal_of_function(self, name: str) -> str | None:
        """Why no role allows the function; None if one does."""
        if name == FIND_JOB:  # which every list allows to a master
            return f"{name} is refused: it is only for a master"
        return _unless_allowed([_refusal_of_function(role, name) for role in self.roles])

    def refusal_of_call(self, function: Function, call: Call) -> str | None:
        """Why no one role allows both the function and its arguments; None if one does."""
        roles = [role for role in self.roles if not _refusal_of_function(role, call.function)]
        causes = [
            allow.refusal_of_arguments(role.allow, function, call.args, call.kwargs, _name(role))
            for role in roles
        ]
        return _unless_allowed(causes) or _would_strand(call)


def signer_of(settings: Settings, commit: bytes) -> Signer:
    """The operator who has signed `commit`. Raises a `TrustError` with the cause if none has."""
    names, roles, causes = [], [], []
    for role in settings.operators:
        trusting = settings._replace(allowed_signers=role.signers, keyring=role.signers)
        try:
            names.append(verify(commit, trusting))
        except TrustError as error:
            causes.append(error.cause.replace("allowed_signers cannot", "signers cannot"))
        else:
            roles.append(role)
    if not roles:
        raise TrustError("; ".join(dict.fromkeys(causes)) or "this host has no operators")
    return Signer(one_line(names[0]), roles)


def _name(role: Role) -> str:
    return f"the role of {role.signers}"


def _unless_allowed(causes: Sequence[str | None]) -> str | None:
    if None in causes:
        return None
    return "; ".join(filter(None, causes)) or "no role allows it"


def _refusal_of_function(role: Role, name: str) -> str | None:
    cause = allow.refusal_of_function(role.allow, name, _name(role))
    is_named = any(name in ([rule] if isinstance(rule, str) else rule) for rule in role.allow)
    if not cause and name in _SWITCHES_OFF and not is_named:
        return f"{name} is refused: {_name(role)} must name it, not just match it"
    return cause


def _would_strand(call: Call) -> str | None:
    """Why a call of `service` would leave the host out of reach; None if that is not plain."""
    unit = str(call.args[0] if call.args else call.kwargs.get("name"))
    is_glob = any(char in unit for char in "*?[")
    names = (agent_unit.NAME, agent_unit.ALIAS)
    is_agent = any(fnmatchcase(name, it) for name in names for it in (unit, f"{unit}.service"))
    if call.function in _STOPS and is_agent:
        return f"{call.function} is refused for the agent, which takes the next order; use pause"
    if call.function in (*_STOPS, *_STARTS) and (is_glob or _ENDS_THE_SYSTEM.fullmatch(unit)):
        return f"{call.function} is refused for {one_line(unit)}: it may take the whole host down"
    return None
