"""The events that the product itself sends, in Salt's shapes."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from localsalt.bus import client
from localsalt.bus.event import (
    LARGEST_FRAME,
    BusError,
    Event,
    enveloped,
    new_event,
    new_jid,
    pack,
    stamp,
)
from localsalt.core.config import Config
from localsalt.core.context import Context, Key
from localsalt.core.redact import MASK, Secrets
from localsalt.core.tuples import NamedTuple

_JID = Key[str]("jid")
# Arguments that are often secret, though they were never encrypted or have not been read yet.
_PRIVATE = ("api_key", "identifier", "webhook", "password", "pillar")
_ROOM = LARGEST_FRAME - 1024  # less the stamp
_LONGEST_TEXT = 500
_MOST_BRIEF_STATES = 100


class JobReturn(NamedTuple):
    jid: str
    function: str
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    value: Any
    retcode: int


def jid_of(ctx: Context, given: str | None = None) -> str:
    """The id that all the events of one job carry. The first call settles it."""
    return ctx.once(_JID, lambda: given or new_jid())


def start_event(config: Config) -> Event:
    tag = f"salt/minion/{config.id}/start"
    data = enveloped(config.id, tag, f"Minion {config.id} started at {time.asctime()}")
    return Event(tag, data | {"_stamp": stamp()})


def announce_state(ctx: Context, tag: str, result: Mapping[str, Any], **more: Any) -> None:
    """One state has ended."""
    if ctx.test or not ctx.live or not client.may_be_heard(ctx.config):
        return
    masked = ctx.secrets.mask_data(result)
    data = {"ret": masked, **more}
    if not _fits([tag, data]):
        data |= {"ret": _brief(masked), "trimmed": True}
    whole = enveloped(ctx.config.id, tag, data) | {"jid": jid_of(ctx)}
    client.announce(ctx.config, ctx.secrets, tag, whole, upward=True)


def announce_return(config: Config, secrets: Secrets, job: JobReturn, **more: Any) -> None:
    if client.may_be_heard(config):
        event = return_event(config, secrets, job, **more)
        client.announce(config, Secrets(), event.tag, event.data)


def return_fields(config: Config, job: JobReturn) -> dict[str, Any]:
    """What Salt tells of a job that has ended. Only arguments with telling names are masked yet."""
    shown = {key: MASK if key in _PRIVATE else value for key, value in job.kwargs.items()}
    arguments = [*job.args, shown] if shown else list(job.args)
    call = {"id": config.id, "jid": job.jid, "fun": job.function, "fun_args": arguments}
    return call | {"return": job.value, "retcode": job.retcode, "success": not job.retcode}


def return_event(config: Config, secrets: Secrets, job: JobReturn, **more: Any) -> Event:
    """A job has ended. It is masked, and what does not fit a frame is left out."""
    data = {"cmd": "_return", "id": config.id, "jid": job.jid, "fun": job.function}
    # Masked before it is cut: half of a secret would not be recognised.
    masked = secrets.mask_data({**data, **return_fields(config, job), **more})
    fitting = next(filter(_fits, _ever_smaller(masked)), data)
    return new_event(f"salt/job/{job.jid}/ret/{config.id}", fitting)


def _fits(data: Any) -> bool:
    try:
        return len(pack(data)) <= _ROOM
    except BusError:
        return False


def _ever_smaller(data: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield data
    data, value = data | {"trimmed": True}, data["return"]
    if data.get("out") == "highstate" and isinstance(value, dict):
        notable = {tag: r for tag, r in value.items() if r["changes"] or not r["result"]}
        yield data | {"return": notable}
        failures_first = sorted(notable, key=lambda tag: notable[tag]["result"] is not False)
        for tags in (notable, failures_first[:_MOST_BRIEF_STATES]):
            yield data | {"return": {tag: _brief(notable[tag]) for tag in tags}}
    yield data | {"return": "VALUE_TRIMMED"}
    yield data | {"return": "VALUE_TRIMMED", "fun_args": []}


def _brief(result: Mapping[str, Any]) -> dict[str, Any]:
    texts = {key: str(result[key])[:_LONGEST_TEXT] for key in ("name", "comment")}
    return {**result, **texts, "changes": {"trimmed": True} if result["changes"] else {}}
