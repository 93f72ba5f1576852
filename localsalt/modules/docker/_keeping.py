"""Keeps what a rollback needs of the engine, while a revision is on trial.

Call a `note_` function before a change. Outside a trial it does nothing.

A container's settings may hold secrets, so they never go in the undo journal. They stay in the
engine, in a *keeper*: a container that is never started, and that also keeps the image in use.
"""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any

from localsalt.core.context import Context
from localsalt.host import files, records
from localsalt.host.undo_journal import KEPT_CONTAINERS, UndoJournal
from localsalt.modules.docker._client import EngineError, address, engine, look_up
from localsalt.modules.docker._comparing import endpoints
from localsalt.modules.docker._lifecycle import name_of, state_of

KEEPER = "localsalt.keeper"  # a label
PROJECT = "com.docker.compose.project"  # a label
_SETTINGS = "LOCALSALT_EARLIER"  # a keeper's variable
_KEPT_IMAGES = "localhost/localsalt-kept"

Report = dict[str, Any]  # what the engine says of a container or a network


def is_on_trial() -> bool:
    return bool(files.open_journals())


def _journal_lacking(ctx: Context, kind: str, name: str) -> UndoJournal | None:
    """The trial's journal, unless it has the first word on this thing already."""
    journal = next((it for it in files.open_journals() if not it.has(kind, name)), None)
    if journal:
        version = ctx.call("config.get", "docker.version") or "auto"
        where = {"docker.url": address(ctx), "docker.version": str(version)}
        journal.put("engine", "engine", {"options": where})
        records.write_note(ctx.config.cache_dir, KEPT_CONTAINERS, {"options": where})
    return journal


def note_container(ctx: Context, name: str) -> None:
    """Save how a container is, or that there is none."""
    old = look_up(ctx, "container", name) if is_on_trial() else None
    name = name_of(old) if old else name  # it may have been given by its id
    if not (journal := _journal_lacking(ctx, "container", name)):
        return
    facts: dict[str, Any] = {"name": name, "id": None}
    if old:
        facts |= {
            "id": old["Id"],
            "state": state_of(old),
            "created": old["Created"],
            "started": old["State"]["StartedAt"],
            "restart": old["HostConfig"].get("RestartPolicy") or {},
            "networks": endpoints(old),
            "project": project_of(old),
        }
        with contextlib.suppress(EngineError):  # this commit may be the one that frees the disk
            _make_keeper(ctx, old)
    journal.put("container", name, facts)


def note_signal(ctx: Context, name: str) -> None:
    """Save that a container is told to read its files again. A rollback then restarts it."""
    note_container(ctx, name)
    if journal := _journal_lacking(ctx, "signal", name):
        journal.put("signal", name, {"name": name})


def note_image(ctx: Context, name: str) -> None:
    """Save which image has a name, and keep that image under a tag of ours."""
    old = look_up(ctx, "image", name) if is_on_trial() else None
    if old and (journal := _journal_lacking(ctx, "image", old["Id"])):
        tags = tags_of(old)
        with engine(ctx) as api:
            api.tag(old["Id"], _KEPT_IMAGES, old["Id"].rpartition(":")[2][:12])
        journal.put("image", old["Id"], {"id": old["Id"], "tags": tags})


def tags_of(image: Report) -> list[str]:
    """An image's tags, other than ours."""
    return [tag for tag in image.get("RepoTags") or () if not tag.startswith(f"{_KEPT_IMAGES}:")]


def note_network(ctx: Context, name: str) -> None:
    """Save how a network and its containers are, or that there is none."""
    if not (journal := _journal_lacking(ctx, "container_network", name)):
        return
    old = look_up(ctx, "network", name)
    for container in listed(ctx) if old else ():
        if name in (container["NetworkSettings"].get("Networks") or ()):
            note_container(ctx, container["Id"])
    settings = old and {key: value for key, value in old.items() if key != "Containers"}
    journal.put(
        "container_network", name, {"name": name, "was": settings, "project": project_of(old or {})}
    )


def note_project(ctx: Context, project: str) -> None:
    """Save the containers and networks that a Compose project has."""
    if not (journal := _journal_lacking(ctx, "project", project)):
        return
    containers = [listed_name(each) for each in containers_of(ctx, project)]
    networks = networks_of(ctx, project)
    for name in containers:
        note_container(ctx, name)
    for name in networks:
        note_network(ctx, name)
    facts = {"name": project, "containers": containers, "networks": networks}
    journal.put("project", project, facts)


def project_of(thing: Report) -> str:
    """The Compose project of a container or a network, if it has one."""
    return str(((thing.get("Config") or thing).get("Labels") or {}).get(PROJECT, ""))


def containers_of(ctx: Context, project: str) -> list[Report]:
    """The containers of a project's services. Those of `compose run` are not among them."""
    members = [each for each in listed(ctx) if project_of(each) == project]
    return [it for it in members if it["Labels"].get("com.docker.compose.oneoff") == "False"]


def networks_of(ctx: Context, project: str) -> list[str]:
    with engine(ctx) as api:
        return [each["Name"] for each in api.networks() if project_of(each) == project]


def listed(ctx: Context, kept: bool = False) -> list[Report]:
    """The engine's list of the containers in use, or else of those that are only `kept`."""
    with engine(ctx) as api:
        return [each for each in api.containers(all=True) if is_kept(each) == kept]


def listed_name(container: Report) -> str:
    """The name in an entry of the engine's list. Any others there are those of links."""
    names: list[str] = container["Names"] or [container["Id"]]
    return min(names, key=lambda name: name.count("/")).lstrip("/")


def is_kept(container: Report) -> bool:
    """Whether an entry of the engine's list is a keeper, or a container that is set aside."""
    is_aside = listed_name(container).endswith(f".localsalt-{container['Id'][:12]}")
    return is_aside or KEEPER in (container.get("Labels") or ())


def _keeper_of(identity: str) -> str:
    return f"localsalt-keeper-{identity[:12]}"


def _make_keeper(ctx: Context, old: Report) -> None:
    name = _keeper_of(old["Id"])
    of_image = (look_up(ctx, "image", old["Image"]) or {}).get("Config") or {}
    body = {
        "Image": old["Image"],
        "Entrypoint": ["/never-started"],
        "Env": [f"{_SETTINGS}={json.dumps(old)}"],
        # An image that Compose has built would make it one of the project.
        "Labels": {KEEPER: "", PROJECT: ""},
        "HostConfig": {
            "NetworkMode": "none",
            "Tmpfs": dict.fromkeys(of_image.get("Volumes") or (), ""),  # else each gets a volume
        },
    }
    with engine(ctx) as api:
        if look_up(ctx, "container", name):
            api.remove_container(name)
        api.create_container_from_config(body, name)


def kept_report(ctx: Context, identity: str) -> Report | None:
    """What the engine said of a container when it was noted; None if its keeper has gone."""
    keeper = look_up(ctx, "container", _keeper_of(identity))
    for variable in keeper["Config"]["Env"] if keeper else ():
        if found := re.fullmatch(f"{_SETTINGS}=(.*)", variable):
            return dict(json.loads(found[1]))
    return None


def release(ctx: Context, *, network: str = "", volume: str = "") -> None:
    """Remove the containers set aside that hold a network or a volume. Their keepers stay."""
    for each in listed(ctx, kept=True):
        found = look_up(ctx, "container", each["Id"])
        networks = (found and found["NetworkSettings"].get("Networks")) or ()
        volumes = [mount.get("Name") or None for mount in (found or {}).get("Mounts") or ()]
        if KEEPER not in each["Labels"] and (network in networks or volume in volumes):
            with engine(ctx) as api:
                api.remove_container(each["Id"], force=True)


def clear_up(ctx: Context) -> None:
    """Remove all that was kept, but no volume. An image goes if nothing else names or uses it."""
    for each in listed(ctx, kept=True):
        with engine(ctx) as api:
            api.remove_container(each["Id"], force=True)
    with engine(ctx) as api:
        tags = [tag for image in api.images() for tag in image["RepoTags"] or ()]
    for tag in tags:
        if tag.startswith(f"{_KEPT_IMAGES}:"):
            # If it is the last name of an image in use, it stays until after a later trial.
            with contextlib.suppress(EngineError), engine(ctx) as api:
                api.remove_image(tag)
