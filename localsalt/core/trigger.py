"""What has set a job off, and what follows from that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

from localsalt.core.tuples import NamedTuple


class Traits(NamedTuple):
    """How the jobs of one trigger are run. The defaults are those of the agent's own jobs."""

    fetches: bool = True  # else it uses the applied revision
    obeys_pause: bool = True
    rolls_back: bool = True  # its highstate is a whole cycle, with health checks
    queues: bool = True  # it waits for a run under way, whatever `state_queue` says
    only_if_due: bool = False  # its cycle runs no state unless there is news
    may_unmask: bool = False  # somebody reads its return, which is neither logged nor kept here
    agent_announces: bool = False  # the agent publishes its return, so that the reactor hears it
    for_this_host: bool = True  # this host's holds, waves and history apply to it


class Returning(NamedTuple):
    """The returners that one job asks for, beside those of the `return` option."""

    names: Sequence[str] = ()
    # More fields for them: `ret_config`, `ret_kwargs`, `schedule` or `metadata`.
    fields: Mapping[str, Any] | None = None


_BY_HAND = Traits(obeys_pause=False, queues=False, may_unmask=True)
_FOR_OTHER_HOSTS = _BY_HAND._replace(rolls_back=False, for_this_host=False)


class Trigger(StrEnum):
    """The source of a job. Its text is what the history, events and metrics show."""

    traits: Traits

    APPLY = "apply", _BY_HAND
    ROLLBACK = "rollback", _BY_HAND
    CALL = "salt-call", _BY_HAND._replace(rolls_back=False)
    MASTER = "master", _BY_HAND
    ORDER = "order", Traits(fetches=False, obeys_pause=False)

    POLL = "poll", Traits(only_if_due=True)
    RESUME = "resume", Traits(only_if_due=True)
    INTERVAL = "interval", Traits()
    STARTUP = "startup", Traits()
    WINDOW = "window", Traits()
    SCHEDULE = "schedule", Traits(agent_announces=True)
    REACTION = "reaction", Traits(fetches=False, rolls_back=False, agent_announces=True)
    WATCH = "watch", Traits(fetches=False, rolls_back=False)
    PILLAR = "pillar", Traits(fetches=False, rolls_back=False)

    SSH = "ssh", _FOR_OTHER_HOSTS
    BAKE = "bake", _FOR_OTHER_HOSTS
    REVIEW = "review", _FOR_OTHER_HOSTS._replace(fetches=False)

    def __new__(cls, text: str, traits: Traits | None = None) -> Trigger:
        member = str.__new__(cls, text)
        member._value_ = text
        member.traits = traits or Traits()
        return member

    @classmethod
    def _missing_(cls, value: object) -> Trigger:
        """Make a trigger with the default traits for a name that is not listed.

        A program that starts a cycle may give it a name of its own.
        """
        unlisted = str.__new__(cls, value)
        unlisted._name_ = unlisted._value_ = str(value)
        unlisted.traits = Traits()
        return unlisted
