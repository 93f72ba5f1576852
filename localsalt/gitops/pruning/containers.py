"""Pruning of containers and Compose projects. Their volumes and images stay."""

from __future__ import annotations

from localsalt.core.outcome import Changes
from localsalt.core.traits import Makes
from localsalt.gitops.pruning.kind import Going, Kind
from localsalt.host.made import Thing
from localsalt.modules.docker import _earlier as earlier
from localsalt.modules.docker._comparing import LABEL
from localsalt.modules.docker._compose import take_down
from localsalt.modules.docker._keeping import containers_of
from localsalt.modules.docker._lifecycle import existing


class Containers(Kind):
    """Containers that a state has created."""

    kinds = ("container",)
    word = Makes.CONTAINERS
    function = "docker_container.absent"

    def is_there(self, thing: Thing) -> bool:
        return bool(self.ctx.call("docker.exists", thing.name))

    def why_kept(self, thing: Thing, going: Going) -> str | None:
        if LABEL not in (existing(self.ctx, thing.name)["Config"]["Labels"] or ()):
            return "somebody has put another container in its place"
        # Such as `network_mode: container:vpn`, or `links: ['db:database']`.
        for word, chunk in self.claims.words.items():
            if chunk.module.startswith("docker") and thing.name in word.split(":"):
                return self.claims.needed_by(chunk)
        return None

    def remove(self, things: list[Thing]) -> Changes:
        (thing,) = things
        earlier.retire(self.ctx, existing(self.ctx, thing.name))
        return {thing.name: "removed"}


class Projects(Kind):
    """Compose projects that a state has brought up. Their files need not be there any more."""

    kinds = ("project",)
    word = Makes.CONTAINERS
    function = "dockercompose.down"

    def is_there(self, thing: Thing) -> bool:
        return bool(containers_of(self.ctx, thing.name))

    def why_kept(self, thing: Thing, going: Going) -> str | None:
        return None

    def remove(self, things: list[Thing]) -> Changes:
        (thing,) = things
        take_down(self.ctx, thing.name)
        return {thing.name: "removed"}
