"""Whether a container is as it was asked for.

Engines report some settings in words of their own, and add others. So a container gets a label
with a seal of each setting that was asked for: it tells which have changed or been taken out
since, and without the host's key it tells nothing of their values. Where no seal fits, as on a
container that Salt has made, the engine's report decides.
"""

from __future__ import annotations

import json
from typing import Any

from localsalt.core.context import Context
from localsalt.core.redact import MASK
from localsalt.host.seals import Seals
from localsalt.modules.docker._client import look_up
from localsalt.modules.docker._settings import NETWORKS, SECTIONS, Settings

LABEL = "localsalt.settings"
_IN_ORDER = ("Cmd", "Entrypoint", "Healthcheck", "Dns", "DnsSearch")
_ADDED_TO_THE_IMAGES = ("Env", "Labels", "ExposedPorts", "Volumes", "Healthcheck")
# A value that nobody has asked for says nothing here, since an engine fills in its own.
_ENGINE_CHOOSES = """CapDrop CgroupParent CgroupnsMode CpuPeriod CpuQuota ExposedPorts Hostname
    IpcMode Labels LogConfig MacAddress MemorySwap MemorySwappiness Networks OomScoreAdj PidMode
    PidsLimit Runtime SecurityOpt ShmSize StopSignal StopTimeout UTSMode Ulimits UsernsMode Volumes
    WorkingDir"""
SHARED = ("NetworkMode", "IpcMode", "PidMode")
_PODMANS_VARIABLES = ("container", "HOME", "HOSTNAME", "PATH", "TERM")
# These may have held a secret that the pillar no longer has, and that nothing else would mask.
_FREE_TEXT = ("Cmd", "Entrypoint", "Healthcheck", "Labels", "LogConfig")


def label_for(ctx: Context, settings: Settings) -> str:
    seals = Seals(ctx.config.state_dir)
    return json.dumps({key: seals.of(*_words(key, value)) for key, value in settings.items()})


def _words(key: str, value: Any) -> tuple[str, ...]:
    return ("container", key, json.dumps(_plain(key, value), sort_keys=True))


def is_sealed(ctx: Context, seal: str | None, key: str, value: Any) -> bool:
    """Whether a label's `seal` is that of this setting."""
    return seal in Seals(ctx.config.state_dir).all_of(*_words(key, value))


def seals_in(labels: Any) -> dict[str, str] | None:
    """The seal of each setting; None for the labels of something that others have made."""
    try:
        return dict(json.loads(labels[LABEL]))
    except (KeyError, TypeError, ValueError):
        return None


def differences(ctx: Context, container: dict[str, Any], settings: Settings) -> dict[str, Any]:
    """The settings that differ, as `old` and `new` by section, fit to be shown."""
    sealed = seals_in(container["Config"].get("Labels"))
    of_image = (look_up(ctx, "image", container["Image"]) or {}).get("Config") or {}
    if sealed is None:
        keys = [key for key in SECTIONS if key not in _ENGINE_CHOOSES.split()]
    else:
        keys = [key for key in sealed if key in SECTIONS or key == NETWORKS]

    found: dict[str, Any] = {}
    for key in dict.fromkeys([*settings, *keys]):
        seal = (sealed or {}).get(key)
        old, new = _reported(container, key), _expected(key, settings, of_image)
        if key == "Env" and not seal and old.get("container") == "podman":
            old = {name: old[name] for name in old if name in new or name not in _PODMANS_VARIABLES}
        if key not in settings:
            is_same = not seal and (old == new or _follows_from_others(key, settings))
        elif key in SHARED and str(new).startswith("container:"):
            # What is shared stays with the container that has been replaced, and is dead.
            is_same = _sharing_with(ctx, old) == _sharing_with(ctx, new)
        elif is_sealed(ctx, seal, key, settings[key]):
            is_same = not _has_been_changed_in_place(key, old, new)
        else:
            is_same = old == new
        if not is_same:
            found.setdefault(SECTIONS.get(key, "NetworkSettings"), {})[key] = _shown(key, old, new)
    return found


def _sharing_with(ctx: Context, mode: Any) -> Any:
    """The id of the container that `container:NAME` names. Anything else is as it was given."""
    kind, _, name = str(mode).partition(":")
    found = look_up(ctx, "container", name) if kind == "container" and name else None
    return found["Id"] if found else mode


def _follows_from_others(key: str, settings: Settings) -> bool:
    return key == "NetworkMode" and NETWORKS in settings


def _has_been_changed_in_place(key: str, old: Any, new: Any) -> bool:
    if key == NETWORKS:  # it may have more, from `docker_network.present`
        return not new.keys() <= old.keys()
    if key == "Links":  # a link stays with the container that has been replaced, and is dead
        return any(".localsalt-" in link for link in old or ())
    return key == "RestartPolicy" and bool(old != new)


def _expected(key: str, settings: Settings, of_image: dict[str, Any]) -> Any:
    """What an engine would report of a container with these settings."""
    asked, inherited = _plain(key, settings.get(key)), _plain(key, of_image.get(key))
    if key in _ADDED_TO_THE_IMAGES:
        return inherited | asked
    if key in settings or (key == "Cmd" and "Entrypoint" in settings):
        return asked
    return inherited


def _reported(container: dict[str, Any], key: str) -> Any:
    if key == NETWORKS:
        return _plain(key, endpoints(container))
    value = container[SECTIONS[key]].get(key)
    if key == "Links":  # `/db:/web/alias`
        value = [f"{link.split(':')[0][1:]}:{link.rpartition('/')[2]}" for link in value or ()]
    elif key == "Labels":
        value = {name: text for name, text in (value or {}).items() if name != LABEL}
    elif key == "Volumes":  # Salt lists the binds' paths too
        bound = [bind.split(":")[1:2] for bind in container["HostConfig"].get("Binds") or ()]
        value = {path: {} for path in value or () if [path] not in bound}
    return _plain(key, value)


def endpoints(container: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """How a container has joined each of its networks, in the form of the `networks` setting."""
    automatic = (container["Id"][:12], container["Name"].lstrip("/"))
    found = {}
    for name, joined in (container["NetworkSettings"].get("Networks") or {}).items():
        fixed = joined.get("IPAMConfig") or {}
        options = {
            "aliases": [alias for alias in joined.get("Aliases") or () if alias not in automatic],
            "links": dict(link.partition(":")[::2] for link in joined.get("Links") or ()),
            "ipv4_address": fixed.get("IPv4Address"),
            "ipv6_address": fixed.get("IPv6Address"),
            "link_local_ips": fixed.get("LinkLocalIPs"),
        }
        found[name] = {key: value for key, value in options.items() if value}
    return found


def _plain(key: str, value: Any) -> Any:
    """One spelling for all those of a setting that mean the same."""
    if key == "Env":
        return dict(entry.partition("=")[::2] for entry in value or ())
    if key in (
        "Labels",
        "ExposedPorts",
        "Volumes",
        "Tmpfs",
        NETWORKS,
    ):  # the keys count by themselves
        return dict(value or {})
    if key == "Healthcheck":
        return {name: each for name, each in (value or {}).items() if each}
    if key == "Binds":
        value = [bind.removesuffix(":rw") for bind in value or ()]
    is_usual = (
        (key == "NetworkMode" and value in ("default", "bridge"))
        or (key == "RestartPolicy" and (value or {}).get("Name") in ("", "no"))
        or (key == "Entrypoint" and value == [""])
    )
    if is_usual or not value:
        return None
    if isinstance(value, list) and key not in _IN_ORDER:
        return sorted(value, key=lambda item: json.dumps(item, sort_keys=True))
    if isinstance(value, dict):
        return {name: each for name, each in value.items() if each}
    return value


def _shown(key: str, old: Any, new: Any) -> dict[str, Any]:
    if key == "Env":
        names = sorted(name for name in old | new if old.get(name) != new.get(name))
        return {
            "old": [f"{name}={MASK}" for name in names if name in old],
            "new": [f"{name}={MASK}" for name in names if name in new],
        }
    return {"old": MASK if old and key in _FREE_TEXT else old, "new": new}
