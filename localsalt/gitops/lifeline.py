"""The built-in checks: after a new revision, the host must still be able to take the next one."""

from __future__ import annotations

from collections.abc import Collection

from localsalt.config import Config
from localsalt.config.load import load_config
from localsalt.errors import LocalsaltError, describe
from localsalt.fileserver.git.fetch import fetch_all, requests_for
from localsalt.fileserver.git.signatures import check_readable
from localsalt.fileserver.plan import Plan
from localsalt.gitops.health import Check

REMOTE = "the Git remote answers"
CONFIG = "the host's config loads"
# Long enough for a network or a firewall that the run has restarted to come back.
_PATIENCE = 15.0


def remote_check(config: Config, plan: Plan, answered: Collection[str]) -> Check:
    """Asks each remote that `answered` before for its refs, and fetches nothing."""
    requests = [r._replace(only_ask=True) for r in requests_for(plan.remotes) if r.url in answered]
    timeout = config.settings.fetch_timeout

    def probe(seconds: float) -> str | None:
        problems = fetch_all(requests, config.cache_dir, timeout) if requests else {}
        return "; ".join(f"{url}: {problem}" for url, problem in problems.items()) or None

    return Check(REMOTE, probe, min(_PATIENCE, timeout))


def config_check(config: Config) -> Check:
    def probe(seconds: float) -> str | None:
        try:
            check_readable(load_config(config.folder).settings)
        except LocalsaltError as error:
            return describe(error)
        return None

    return Check(CONFIG, probe)
