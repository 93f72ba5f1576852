"""A Compose project, as the makers' program reads and runs it."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from localsalt.core.context import Context, Key
from localsalt.core.errors import HostError, UsageError
from localsalt.core.redact import MASK
from localsalt.core.tuples import NamedTuple
from localsalt.host import commands
from localsalt.modules.docker import _keeping as keeping
from localsalt.modules.docker import _lifecycle as lifecycle
from localsalt.modules.docker import _values as values
from localsalt.modules.docker._client import NotReadyError, address, look_up
from localsalt.modules.docker._registries import pull
from localsalt.modules.docker._settings import converted
from localsalt.modules.docker.networks import connected, dismantle

_PROGRAM: Key[list[str]] = Key("the Compose program")
_FILES = ("compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml")
_TIMEOUT = 3600  # seconds; `up` waits for what services depend on, and a build takes its time
_SHORTEST_MASKED = 4

Service = dict[str, Any]  # as `compose config` gives it


class Choices(NamedTuple):
    """How a Compose file is read.

    Arguments:
        project: The project's name, if that is not the folder's or the one in the file.
        profiles: The profiles to switch on.
        environment: A mapping that fills in the file's `${VARIABLES}`.
    """

    project: str | None = None
    profiles: Any = None
    environment: Any = None


def _program(ctx: Context) -> list[str]:
    for argv in (["docker", "compose"], ["docker-compose"]):
        if commands.which(argv[0]):
            done = commands.run([*argv, "version", "--short"], timeout=60)
            if not done.retcode and not done.stdout.lstrip("v").startswith("1."):
                return argv
    raise NotReadyError("neither `docker compose` nor `docker-compose` is there in version 2 or up")


def file_at(path: str) -> str:
    """The Compose file that `path` is, or that the folder `path` holds."""
    for candidate in (path, *(os.path.join(path, name) for name in _FILES)):
        if os.path.isfile(candidate):
            return candidate
    raise NotReadyError(f"there is no Compose file at {path}")


class Project:
    """`path` is its file or its folder. Only with a folder is an override file read too."""

    def __init__(self, ctx: Context, path: str, choices: Choices) -> None:
        if not os.path.isabs(path):
            raise UsageError(f"a Compose project needs an absolute path, not {path!r}")
        self._ctx = ctx
        self._path = path
        self._variables: dict[str, str] = converted(
            "environment", values.pairs, choices.environment
        )
        self._flags = [
            *([f"--project-name={choices.project}"] if choices.project else []),
            *(f"--profile={it}" for it in converted("profiles", values.words, choices.profiles)),
        ]
        self._values = set(self._variables.values())  # any of them may be a secret

    def run(self, *words: str) -> str:
        """What a Compose command prints. It must succeed."""
        file = file_at(self._path)  # else Compose would look in the folders above
        program = self._ctx.once(_PROGRAM, lambda: _program(self._ctx))
        chosen = [f"--file={file}"] if file == self._path else []
        done = commands.run(
            [*program, "--ansi=never", *chosen, *self._flags, *words],
            cwd=os.path.dirname(file),
            env=self._variables | {"DOCKER_HOST": address(self._ctx), "DOCKER_CONTEXT": ""},
            timeout=_TIMEOUT,
            dies_with_us=True,  # or it would go on in the midst of the rollback
        )
        if done.timed_out:
            raise HostError(f"{file}: `compose {words[0]}` did not finish in {_TIMEOUT} s")
        if done.retcode:
            said = self._masked("\n".join(done.stderr.strip().splitlines()[-5:]))
            raise HostError(f"{file}: `compose {words[0]}` has failed: {said}")
        for line in done.stderr.splitlines() if words[:2] == ("config", "--format=json") else ():
            if "variable is not set" in line:  # Compose goes on with an empty text
                self._ctx.warn(f"{file}: {line.partition('msg=')[2] or line}".replace('\\"', ""))
        return done.stdout

    def _masked(self, text: str) -> str:
        text = self._ctx.secrets.mask(text)
        for value in sorted(self._values, key=len, reverse=True):
            if len(value) >= _SHORTEST_MASKED:
                text = text.replace(value, MASK)
        return text

    @cached_property
    def model(self) -> dict[str, Any]:
        """The project with its variables filled in. It holds secrets, so it is never shown."""
        key = ("compose", self._path, *self._flags, *self._variables.items())
        model = dict(json.loads(self._ctx.fact(key, lambda: self.run("config", "--format=json"))))
        for service in (model.get("services") or {}).values():
            self._values.update(filter(None, (service.get("environment") or {}).values()))
        return model

    @property
    def name(self) -> str:
        return str(self.model["name"])

    @property
    def services(self) -> dict[str, Service]:
        return dict(self.model.get("services") or {})

    def image_of(self, service: str) -> str:
        return str(self.services[service].get("image") or f"{self.name}-{service}")

    def with_what_they_need(self, services: Iterable[str]) -> list[str]:
        found = list(services)
        for service in found:  # it grows on the way
            if service not in self.services:
                raise UsageError(f"{self._path} has no service {service!r}")
            needed = self.services[service].get("depends_on") or ()
            found += [it for it in needed if it not in found and it in self.services]
        return found

    def obtain_images(self, services: Iterable[str], pulled: bool, built: bool) -> None:
        """Pull or build the images that are lacking; also those to be `pulled` or `built` anew.

        We pull, and not Compose, so that the pillar's logins need not be stored.
        """
        own = {name: self.services[name] for name in services}
        builders = [name for name, service in own.items() if "build" in service]
        done = set(map(self.image_of, builders))
        for name, service in own.items():
            image = self.image_of(name)
            is_wanted = pulled or is_always_pulled(service) or self._lacks(image)
            if is_wanted and image not in done and service.get("pull_policy") != "never":
                pull(self._ctx, image, platform=service.get("platform"))
                done.add(image)
        if to_build := [it for it in builders if built or self._lacks(self.image_of(it))]:
            for name in to_build:
                keeping.note_image(self._ctx, self.image_of(name))
            self.run("build", *to_build)

    def _lacks(self, image: str) -> bool:
        return look_up(self._ctx, "image", image) is None

    def change(self, *words: str) -> None:
        """Run a command that changes containers, so that a rollback can take it back."""
        keeping.note_project(self._ctx, self.name)
        self.run(*words)

    def up(self, *words: str) -> None:
        """`compose up`, with the images that are at hand."""
        self.change("up", "--detach", "--pull=never", "--no-build", *words)


def is_always_pulled(service: Mapping[str, Any]) -> bool:
    return service.get("pull_policy") == "always" and "build" not in service


def take_down(ctx: Context, project: str) -> None:
    """Remove a project's containers, and those of its networks that nothing else uses."""
    keeping.note_project(ctx, project)
    for container in sorted(keeping.containers_of(ctx, project), key=lambda it: -it["Created"]):
        lifecycle.remove(ctx, container["Id"])
    for network in keeping.networks_of(ctx, project):
        if not connected(ctx, network):
            dismantle(ctx, network)
