"""Containers, their networks and the tags of images, as `docker._keeping` has noted them.

Nothing here asks a registry or removes a volume, and every step can be repeated.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable
from functools import partial
from typing import Any

from localsalt.core.config import Config
from localsalt.core.context import Context
from localsalt.core.errors import HostError
from localsalt.core.redact import Secrets
from localsalt.gitops.minion import new_context
from localsalt.host import commands, records
from localsalt.host.undo_journal import KEPT_CONTAINERS, UndoJournal
from localsalt.modules.docker import _earlier as earlier
from localsalt.modules.docker import _keeping as keeping
from localsalt.modules.docker import _lifecycle as lifecycle
from localsalt.modules.docker._client import EngineError, engine, look_up
from localsalt.modules.docker._comparing import endpoints
from localsalt.modules.docker._lifecycle import name_of, state_of
from localsalt.modules.docker._networks import as_keywords
from localsalt.modules.docker.networks import dismantle

Facts = dict[str, Any]
Done = tuple[list[str], list[str]]  # what was restored, and the problems


def _context(config: Config, options: Facts) -> Context:
    """One that finds the engine without a pillar, which may be what is broken."""
    return new_context(config.overridden(**options), Secrets(), fetch=False)


def clear_up(config: Config) -> None:
    """Remove what was kept for a rollback that can no longer come."""
    options = records.read_note(config.cache_dir, KEPT_CONTAINERS, lambda it: dict(it["options"]))
    if options:
        keeping.clear_up(_context(config, options))
    records.remove_note(config.cache_dir, KEPT_CONTAINERS)


def _reload_podmans_rules() -> bool:
    commands.check(["podman", "network", "reload", "--all"], timeout=300)
    return True


class Containers:
    """Call `withdraw` before files are restored, and `bring_back` once the engine can run."""

    def __init__(self, journal: UndoJournal, options: Facts) -> None:
        def noted(kind: str) -> list[Facts]:
            return [entry.facts for entry in journal.entries(kind)]

        self._ctx = _context(journal.config, options)
        self._projects = {project["name"]: project for project in noted("project")}
        self._containers = self._from_before(noted("container"), "containers")
        self._networks = self._from_before(noted("container_network"), "networks")
        self._images = noted("image")
        self._signalled = {facts["name"] for facts in noted("signal")}
        self._new_ids: dict[str, str] = {}  # of containers that are made again, by their old ones
        self._has_withdrawn = self._owes_podman_a_reload = False
        self._restored: list[str] = []
        self._problems: list[str] = []

    def _from_before(self, things: list[Facts], kind: str) -> list[Facts]:
        """Less those that a project has gained since it was noted."""
        projects = self._projects
        return [
            it
            for it in things
            if it.get("project") not in projects or it["name"] in projects[it["project"]][kind]
        ]

    def withdraw(self) -> Done:
        """Remove the containers that the revision has made, which may hold ports and files."""
        with contextlib.suppress(EngineError):  # it may have broken the engine; we will be back
            self._withdraw()
        return self._done()

    def _withdraw(self) -> None:
        noted = {facts["name"] for facts in self._containers}
        names = noted | {f"{name}.localsalt-new" for name in noted}
        members = {
            each["Id"] for it in self._projects for each in keeping.containers_of(self._ctx, it)
        }
        earlier_ids = {facts["id"] for facts in self._containers}
        for each in keeping.listed(self._ctx):
            name = keeping.listed_name(each)
            if each["Id"] not in earlier_ids and (name in names or each["Id"] in members):
                lifecycle.remove(self._ctx, each["Id"])
                self._restored.append(f"remove the container {name}")
        self._has_withdrawn = True

    def rewrite_firewall_rules(self) -> Done:
        """Have the engine write its rules again."""
        if "podman" in self._ctx.config["docker.url"]:
            self._owes_podman_a_reload = True  # it reloads only the containers that run
            return [], []
        commands.check(["systemctl", "try-restart", "docker.service"], timeout=600)
        return ["restart docker.service"], []

    def bring_back(self) -> Done:
        """Put back tags, networks and containers. Raises if the engine does not answer."""
        existed = [facts for facts in self._containers if facts["id"]]
        try:
            self._withdraw()
        except EngineError:
            if existed or not self._has_withdrawn:
                raise
            return self._done()  # the engine came with the revision, and has been stopped
        for facts in reversed(self._images):  # of two that have had a tag, the first gets it
            self._try(f"the image {facts['id'][:19]}", partial(self._retag, facts))
        added = [
            {"name": name, "was": None}
            for project in self._projects.values()
            for name in keeping.networks_of(self._ctx, project["name"])
            if name not in project["networks"]
        ]
        for facts in [*added, *self._networks]:
            self._try(f"the network {facts['name']}", partial(self._put_back_network, facts))
        # Oldest first: one that shares another's network or volumes was made after it.
        for facts in sorted(existed, key=lambda facts: facts["created"]):
            self._try(f"the container {facts['name']}", partial(self._put_back, facts))
        if self._owes_podman_a_reload:
            self._try("the rules of containers", _reload_podmans_rules)
        return self._done()

    def _try(self, subject: str, step: Callable[[], bool]) -> None:
        try:
            if step():
                self._restored.append(subject)
        except HostError as error:
            self._problems.append(f"{subject}: {error}")

    def _done(self) -> Done:
        done = self._restored, self._problems
        self._restored, self._problems = [], []
        return done

    def _retag(self, facts: Facts) -> bool:
        has_moved = False
        for tag in facts["tags"]:
            holder = look_up(self._ctx, "image", tag)
            if holder and holder["Id"] == facts["id"]:
                continue
            has_moved = True
            with engine(self._ctx) as api:
                api.tag(facts["id"], *tag.rsplit(":", 1), force=True)
            if holder and len(holder["RepoTags"]) == 1:  # nothing names it now
                with contextlib.suppress(EngineError), engine(self._ctx) as api:
                    api.remove_image(holder["Id"])
        return has_moved

    def _put_back_network(self, facts: Facts) -> bool:
        was, now = facts["was"], look_up(self._ctx, "network", facts["name"])
        if (was and was["Id"]) == (now and now["Id"]):
            return False
        if now:
            dismantle(self._ctx, facts["name"])
        if was:
            with engine(self._ctx) as api:
                api.create_network(facts["name"], **as_keywords(was))
        return True

    def _put_back(self, facts: Facts) -> bool:
        now = look_up(self._ctx, "container", facts["id"]) or self._make_again(facts)
        has_changed = now["Id"] != facts["id"]
        with engine(self._ctx) as api:
            if name_of(now) != facts["name"]:
                api.rename(now["Id"], facts["name"])
                has_changed = True
            if (now["HostConfig"].get("RestartPolicy") or {}) != facts["restart"]:
                api.update_container(now["Id"], restart_policy=facts["restart"])
        has_changed |= self._rejoin(now, facts["networks"])
        return self._set_going(now, facts) or has_changed

    def _make_again(self, facts: Facts) -> Facts:
        old = keeping.kept_report(self._ctx, facts["id"])
        if old is None:
            raise EngineError("it has gone, and so has the copy of its settings")
        text = json.dumps(old["HostConfig"])
        for old_id, new_id in self._new_ids.items():
            text = text.replace(old_id, new_id)
        made = earlier.make_again(self._ctx, old | {"HostConfig": json.loads(text)})
        self._new_ids[facts["id"]] = made
        return lifecycle.existing(self._ctx, made)

    def _rejoin(self, now: Facts, wanted: dict[str, Facts]) -> bool:
        # An engine may report its own networks only while a container runs.
        joined = endpoints(now).keys() - earlier.ENGINES_OWN
        missing = wanted.keys() - joined - earlier.ENGINES_OWN
        with engine(self._ctx) as api:
            for network in joined - wanted.keys():
                api.disconnect_container_from_network(now["Id"], network)
            for network in missing:
                api.connect_container_to_network(now["Id"], network, **wanted[network])
        return bool(missing or joined - wanted.keys())

    def _set_going(self, now: Facts, facts: Facts) -> bool:
        """Have it run or not, as before. One that has read the revision's files is restarted."""
        is_untouched = now["State"]["StartedAt"] == facts["started"]
        if state_of(now) == facts["state"] and is_untouched:
            if facts["name"] not in self._signalled:
                return False
        elif state_of(now) == facts["state"] == "stopped":
            return False
        lifecycle.stop(self._ctx, now)
        if facts["state"] != "stopped":
            if not look_up(self._ctx, "container", now["Id"]):  # with `auto_remove` it has gone
                now = self._make_again(facts)
            earlier.start_once_its_ports_are_free(self._ctx, now["Id"])
        if facts["state"] == "paused":
            with engine(self._ctx) as api:
                api.pause(now["Id"])
        return True
