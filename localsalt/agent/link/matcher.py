"""In a child of the agent: whether a target that needs grains or the pillar means this host."""

from __future__ import annotations

from typing import Any

from localsalt.agent.children import leave_answer, receive_order
from localsalt.agent.journal import log, start_journal
from localsalt.agent.link.publication import one_line
from localsalt.config import Config
from localsalt.context import Lazy
from localsalt.errors import describe
from localsalt.minion import new_context
from localsalt.redact import Secrets
from localsalt.targeting import matches


def is_meant(config: Config, target: tuple[Any, str, str]) -> bool:
    secrets = Secrets()
    start_journal(config, secrets)
    ctx = real = new_context(config, secrets, fetch=False)

    def masked_pillar() -> Any:
        pillar = real.pillar
        return secrets.mask_data(secrets.mask_pillar("pillar.items", (), pillar))

    if config.settings.master_allow is not None:
        # Or pings to `-I 'password:a*'` would spell out a secret, letter by letter.
        ctx = real._replace(lazy_pillar=Lazy(masked_pillar))
    try:
        return matches(ctx, *target)
    except Exception as error:
        problem = one_line(secrets.mask(describe(error)), 500)
        log.warning("a job from the master is left out: %s", problem)
        return False


if __name__ == "__main__":
    leave_answer(is_meant(*receive_order()))
