"""Salt's options that we lack and must refuse. `without_effect.py` has the rest that we lack."""

from __future__ import annotations

from typing import Any

from localsalt.core.config import Config
from localsalt.core.config.settings import files_are_remote, has_master, is_attached

# Running without one of these would do what its owner has forbidden, or miss what they expect.
REFUSED = {
    "cmd_blacklist_glob": "commands are not filtered",
    "cmd_whitelist_glob": "commands are not filtered",
    "whitelist_modules": "use disable_modules, or whitelist_state_modules",
    "extmod_whitelist": "all of a tree's own modules are loaded; use disable_modules",
    "extmod_blacklist": "all of a tree's own modules are loaded; use disable_modules",
    "master_tops": "states come from top files alone",
    "module_executors": "functions are always called directly",
    "sudo_user": "run localsalt as that user",
    "pillar_opts": "read options with config.get",
    "snapper_states": "no snapshots are taken",
}
_LOCAL_SOURCES = ("file_roots", "pillar_roots", "ext_pillar")
# What is chosen anyway wherever it can work.
_PROVIDERS = {"service": ("systemd", "systemd_service"), "pkg": ("apt", "aptpkg", "yumpkg")}


def check_unsupported(config: Config) -> None:
    """Raise for an option that we must refuse, and warn of a surprise about the master."""
    for key, value in config.given.items():
        if value and key in REFUSED:
            raise config.error(f"{key} is not supported: {REFUSED[key]}", key)
    if config.given.get("autoload_dynamic_modules") is False:
        cause = "autoload_dynamic_modules: False is not supported: a tree's own modules always load"
        raise config.error(cause, "autoload_dynamic_modules")
    _check_providers(config, config["providers"])
    _check_file_client(config)
    if has_master(config) and (surprise := _surprise_about_master(config)):
        config.warnings.append(str(config.error(surprise, "master")))


def _check_file_client(config: Config) -> None:
    if config["file_client"] not in ("local", "remote"):
        raise config.error("file_client must be local or remote", "file_client")
    if config["file_client"] == "remote" and not has_master(config):
        warning = "file_client: remote has no effect without a master; none is looked up by default"
        config.warnings.append(str(config.error(warning, "file_client")))


def _surprise_about_master(config: Config) -> str | None:
    is_implied = "file_client" not in config.given
    is_remote = files_are_remote(config)
    if is_implied and not is_attached(config):
        return (
            "this master is not dialled, since the host has sources in Git; "
            "set use_master_when_local: True for its jobs, or set file_client"
        )
    if is_remote and (config["localsalt"] or {}).get("master_allow") is not None:
        return (
            "master_allow does not confine a master whose states and modules this host runs; "
            "set file_client: local and use_master_when_local: True"
        )
    unused = [key for key in _LOCAL_SOURCES if config.given.get(key)]
    if is_implied and is_remote and unused:
        return f"states and pillar come from this master, not from {unused[0]}; set file_client"
    return None


def _check_providers(config: Config, providers: dict[str, Any]) -> None:
    for module, provider in providers.items():
        if provider not in _PROVIDERS.get(module, ()):
            cause = (
                f"providers: {provider!r} is not supported for {module}: grains choose providers"
            )
            raise config.error(cause, "providers", module)
