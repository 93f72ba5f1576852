"""Agents that dial a test's master."""

import os

from tests.support.agent import RunningAgent
from tests.support.site import Site
from tests.support.target import BIN


class AttachedAgent(RunningAgent):
    """It has a `site` of its own, with local files unless `file_client="remote"` is given."""

    def __init__(self, top, master, /, name="host", **options):
        self.id = f"{name}-{os.urandom(3).hex()}"
        (top / self.id).mkdir()
        super().__init__(Site(top / self.id))
        self.master = master
        link = {"master": master.address, "use_master_when_local": True, "acceptance_wait_time": 1}
        self.site.configure(id=self.id, **link | options)
        self._since = 0

    def start(self, code=None, env=None, prefix=(), **options):
        """`prefix` goes before the agent's command."""
        self._since = self.master.mark()
        if prefix:
            argv = [*map(str, [*prefix, BIN / "localsalt", "-c", self.site.etc]), "agent"]
            code = f"import os; os.execvp({argv[0]!r}, {argv!r})"
        super().start(code, env, **options)
        return self

    def wait_until_attached(self, since=None):
        """The start event says that jobs will be heard."""
        since = self._since if since is None else since
        try:
            self.master.wait_for_event(f"salt/minion/{self.id}/start", since)
        except AssertionError:
            raise AssertionError(f"{self.id} did not attach:\n{self.log}") from None
        return self

    def job(self, function, /, *args, **kwargs):
        """The whole return of a job from the master."""
        return self.master.call(self.id, function, *args, **kwargs)

    @property
    def link_state(self):
        return self.status.get("parts", {}).get("master", {}).get("state")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.end()
