"""What `compose up` would do to a project. Finding out changes nothing and asks no registry.

Compose labels a container with a digest of its settings. `compose config --hash` should give the
same, but does not for some settings, such as `env_file` and `network_mode: service:x`. So after
each `up`, a note says which settings each label stands for. Only without one is Compose asked.
"""

from __future__ import annotations

import json
from functools import cached_property
from typing import Any

from localsalt.core.context import Context
from localsalt.core.outcome import Changes
from localsalt.host import records
from localsalt.host.seals import Seals
from localsalt.modules.docker._client import look_up
from localsalt.modules.docker._compose import Project
from localsalt.modules.docker._keeping import Report, containers_of

_SERVICE = "com.docker.compose.service"
_DIGEST = "com.docker.compose.config-hash"
_MOST_NOTED = 200


class Plan:
    """A project beside its containers, as they are now."""

    def __init__(self, ctx: Context, project: Project) -> None:
        self._ctx = ctx
        self._project = project
        self._seals = Seals(ctx.config.state_dir)
        self._note = f"compose/{project.name}.json"
        self._noted: dict[str, str] = (
            records.read_note(ctx.config.cache_dir, self._note, lambda it: dict(it["seals"])) or {}
        )
        self.containers: dict[str, list[Report]] = {}  # by service
        for container in containers_of(ctx, project.name):
            self.containers.setdefault(container["Labels"][_SERVICE], []).append(container)

    def changes(self) -> Changes:
        """What would be done to each service that is not as it should be."""
        found = {name: self._change_of(name) for name in self._project.services}
        found |= dict.fromkeys(self.containers.keys() - found.keys(), "removed")
        return {name: change for name, change in found.items() if change}

    def _change_of(self, name: str) -> str | None:
        service, containers = self._project.services[name], self.containers.get(name, [])
        count = service.get("scale", (service.get("deploy") or {}).get("replicas", 1))
        if not containers:
            return "created" if count else None
        image = look_up(self._ctx, "image", self._project.image_of(name)) or {"Id": ""}
        for container in containers:
            if _bare(container["ImageID"]) != _bare(image["Id"]):
                return "replaced"
            if not self._has_its_settings(name, container):
                return "replaced"
        if len(containers) != count:
            return "scaled"
        is_going = all(it["State"] == "running" or self._is_done(name, it) for it in containers)
        return None if is_going else "started"

    def _has_its_settings(self, name: str, container: Report) -> bool:
        digest = container["Labels"].get(_DIGEST)
        if digest in self._noted:
            return self._noted[digest] in self._seals.all_of(*self._words(name))
        return bool(digest == self._digests.get(name))

    @cached_property
    def _digests(self) -> dict[str, str]:
        lines = self._project.run("config", "--hash=*").splitlines()
        return dict(line.partition(" ")[::2] for line in lines)

    def _words(self, name: str) -> tuple[str, str]:
        model, service = self._project.model, self._project.services[name]
        networks = {it: (model.get("networks") or {}).get(it) for it in service.get("networks", ())}
        # These say how to come by containers, and not what each is like.
        own: dict[str, Any] = service | dict.fromkeys(("scale", "build", "pull_policy", "profiles"))
        own["deploy"] = (service.get("deploy") or {}) | {"replicas": None}
        return "compose", json.dumps([own, networks], sort_keys=True)

    def _is_done(self, name: str, container: Report) -> bool:
        """Whether it is a job that others wait for, such as a migration, and has succeeded."""
        needs = (it.get("depends_on") or {} for it in self._project.services.values())
        conditions = (need[name].get("condition") for need in needs if name in need)
        if container["State"] != "exited" or "service_completed_successfully" not in conditions:
            return False
        found = look_up(self._ctx, "container", container["Id"])
        return bool(found and found["State"]["ExitCode"] == 0)

    def note_as_up(self) -> None:
        """Note that the containers are what `compose up` makes of the project."""
        seals = dict(self._noted)
        for name in self._project.services:
            for container in self.containers.get(name, ()):
                seals.pop(container["Labels"][_DIGEST], None)
                seals[container["Labels"][_DIGEST]] = self._seals.of(*self._words(name))
        newest = dict(list(seals.items())[-_MOST_NOTED:])
        records.write_note(self._ctx.config.cache_dir, self._note, {"seals": newest})

    def changes_since(self, before: Plan) -> Changes:
        """What has been done to each service."""
        found = {}
        for name in sorted(before.containers.keys() | self.containers.keys()):
            old, new = before._states(name), self._states(name)
            if not old or not new:
                found[name] = "removed" if old else "created"
            elif old.keys() != new.keys():
                found[name] = "scaled" if old.keys() & new.keys() else "replaced"
            elif old != new:
                found[name] = "started"
        return found

    def _states(self, name: str) -> dict[str, str]:
        return {it["Id"]: it["State"] for it in self.containers.get(name, ())}

    def not_running(self) -> list[str]:
        """The services that should run and do not."""
        return [name for name in self._project.services if self._change_of(name) == "started"]


def _bare(identity: str) -> str:
    return identity.removeprefix("sha256:")
