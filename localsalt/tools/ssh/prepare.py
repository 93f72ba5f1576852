"""Prepares, once, what every host is to be sent."""

from __future__ import annotations

import os

from localsalt.core.config import Config
from localsalt.core.config.settings import files_are_remote
from localsalt.core.context import Context
from localsalt.core.errors import CompileError, Location, UsageError
from localsalt.core.trigger import Trigger
from localsalt.engine.compat.places import packages_folder
from localsalt.engine.job import Call
from localsalt.gitops.runner import JobRunner
from localsalt.host import commands
from localsalt.secrets.editing.keys import default_identity_file
from localsalt.tools.ssh.packing import pack_states
from localsalt.tools.ssh.roster import Entry
from localsalt.tools.ssh.session import SshJob, host_options, named_environments
from localsalt.tools.ssh.tarball import tarball_to_send


def prepared(mission: SshJob, entries: list[Entry], keys: list[str], tarball: str | None) -> SshJob:
    """`keys` are files that no host may be sent."""
    if not commands.which("ssh"):
        raise UsageError("ssh is not installed here; install OpenSSH's client")
    if mission.ssh_config and not os.path.exists(mission.ssh_config):
        raise UsageError("there is no such file", Location(mission.ssh_config))
    if isinstance(mission.task, Call):
        config = _with_own_key(mission.config)
        named = named_environments(mission.task)
        if config["lock_saltenv"] and named.get("saltenv", config["saltenv"]) != config["saltenv"]:
            raise UsageError(f"saltenv={named['saltenv']} is refused, since lock_saltenv is set")
        config = config.overridden(**named)
        if files_are_remote(config):
            raise UsageError("this machine's states are a master's; name a repository with --repo")
        ctx = JobRunner(config, mission.secrets, Trigger.SSH).context()
        saltenvs = [str(host_options(mission, entry).get("saltenv") or "base") for entry in entries]
        states = pack_states(ctx, saltenvs, [*keys, default_identity_file()])
        _take_packages_for_the_pillar(ctx)
        mission = mission._replace(config=config, sources=ctx.sources, states=states)
    if isinstance(mission.task, str):
        return mission
    return mission._replace(shipment=tarball_to_send(mission.config, tarball))


def _take_packages_for_the_pillar(ctx: Context) -> None:
    """The pillar is compiled here, where wheels that were pinned for the hosts may not fit."""
    try:
        packages_folder(ctx, ctx.sources.states)
    except CompileError as error:
        ctx.warn(f"the pillar is compiled without the tree's Python packages: {error}")
        ctx.sources.states.packages = None


def _with_own_key(config: Config) -> Config:
    """On a laptop, secrets open with the key that `localsalt secret` uses."""
    if config.settings.age_identity or not os.path.exists(own := default_identity_file()):
        return config
    return config.overridden(localsalt={**config["localsalt"], "age_identity": own})
