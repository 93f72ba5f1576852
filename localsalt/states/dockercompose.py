"""Projects of Docker Compose, version 2 or later.

Arguments:
    name: The path of the Compose file, or of its folder.
"""

from __future__ import annotations

from collections.abc import Iterable

from localsalt.core.context import Context
from localsalt.core.outcome import Applied, Changed, Converged, Failed, Outcome, Pending
from localsalt.core.registry import on_watch, state
from localsalt.core.traits import Asset, Control, InImage, Makes, Managed, Undo, nothing
from localsalt.modules.docker._client import UnreachableError, engine
from localsalt.modules.docker._compose import (
    Choices,
    Project,
    is_always_pulled,
    take_down,
)
from localsalt.modules.docker._compose_plan import Plan
from localsalt.modules.docker._keeping import containers_of, listed_name
from localsalt.states._docker import asking, signs_of_life


def _project(ctx: Context, name: str, choices: Choices) -> list[Asset]:
    project = Project(ctx, name, choices).name
    try:
        return [Asset("project", project, ["there"] if containers_of(ctx, project) else [])]
    except UnreachableError:
        return [Asset("project", project)]


def _containers(ctx: Context, name: str, choices: Choices) -> Iterable[Managed]:
    """Whether its containers run."""
    listed = containers_of(ctx, Project(ctx, name, choices).name)
    return [sign for container in listed for sign in signs_of_life(container["Id"])]


def _reaction(ctx: Context) -> Control:
    return Control(watch="restart")


@state(
    manages=_containers,
    undo=Undo.CONTAINERS,
    in_image=InImage.NEEDS_LIVE,
    makes=Makes.CONTAINERS,
    assets=_project,
    service=_reaction,
)
def up(ctx: Context, name: str, pull: bool = False, *, choices: Choices) -> Outcome:
    """Have a project run as its Compose file says.

    Images that are lacking are pulled or built before anything stops. The containers of a service
    that has left the file are removed, and their volumes stay. Changes name the services, and show
    no settings. A dry run reads the file that is on the host, and not one that an earlier state
    would write.

    On a watch, if there is nothing else to do, images are built anew and every container is
    replaced.

    Arguments:
        pull: Ask the registries for newer images in every run.
    """
    return asking(lambda: _outcome(ctx, Project(ctx, name, choices), pull, anew=False))


@on_watch(up)
def _renew(ctx: Context, name: str, pull: bool = False, *, choices: Choices) -> Outcome:
    return asking(lambda: _outcome(ctx, Project(ctx, name, choices), pull, anew=True))


def _outcome(ctx: Context, project: Project, pull: bool, anew: bool) -> Outcome:
    as_it_should_be = Converged(f"The project {project.name} is as it should be")
    before = Plan(ctx, project)
    changes = before.changes()
    if anew:
        changes = dict.fromkeys(project.services, "replaced") | changes

    def apply() -> Applied:
        project.obtain_images(project.services, pulled=pull, built=anew)
        if not anew and not Plan(ctx, project).changes():  # the registries had nothing newer
            return as_it_should_be
        for container in containers_of(ctx, project.name):
            if container["State"] == "paused":  # Compose would give up
                with engine(ctx) as api:
                    api.unpause(container["Id"])
        project.up("--remove-orphans", *(["--force-recreate"] if anew else []))
        after = Plan(ctx, project)
        after.note_as_up()
        done = after.changes_since(before)
        if stopped := after.not_running():
            return Failed(f"{', '.join(stopped)}: not running after `compose up`", done)
        return Changed(f"The project {project.name} is up", done) if done else as_it_should_be

    if changes:
        return Pending(changes, apply, f"bring up the project {project.name}")
    if pull or any(map(is_always_pulled, project.services.values())):
        return Pending({}, apply, f"look for newer images of the project {project.name}")
    return as_it_should_be


@state(manages=nothing, undo=Undo.CONTAINERS, in_image=InImage.NEEDS_LIVE)
def down(ctx: Context, name: str, *, choices: Choices) -> Outcome:
    """Have none of a project's containers or networks. Its volumes and images stay.

    With `project`, the file need not be there.
    """

    def look() -> Outcome:
        project = choices.project or Project(ctx, name, choices).name
        if names := sorted(map(listed_name, containers_of(ctx, project))):
            action = f"take down the project {project}"
            return Pending({"removed": names}, lambda: take_down(ctx, project), action)
        return Converged(f"The project {project} is down")

    return asking(look)
