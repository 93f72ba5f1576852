"""Does all that the next cycle needs short of running states, and says what would stop it.

It is a new process, so it has only what is on disk now: the config, keys, certificates and
resolver. `gitops/confirmation/rehearsing.py` starts it, and may be of an earlier release.
"""

from __future__ import annotations

import json
import sys
import time
from typing import Any

from localsalt.agent.logs import start_logs
from localsalt.agent.setup import Learned, checked, prepare
from localsalt.core.config import DEFAULT_DIR, Config
from localsalt.core.config.settings import files_are_remote
from localsalt.core.context import Context
from localsalt.core.errors import LocalsaltError, describe
from localsalt.core.gc_tuning import collect_rarely
from localsalt.core.logs import start_logging
from localsalt.core.redact import Secrets
from localsalt.engine import highstate, policy
from localsalt.engine.chunks import Chunk
from localsalt.engine.declarations import Declaration
from localsalt.fileserver.configured import configured_sources
from localsalt.fileserver.git.signatures import check_readable
from localsalt.fileserver.sources import Sources
from localsalt.gitops.confirmation.lifeline import (
    Lifeline,
    config_on_disk,
    digest,
    options_of,
    with_options,
)
from localsalt.gitops.confirmation.rehearsing import ANSWER, CONFIG, NEXT_CYCLE, REMOTE, Finding
from localsalt.gitops.minion import new_context
from localsalt.gitops.reasons import Reason
from localsalt.gitops.revisions import archive
from localsalt.gitops.revisions.candidate import open_candidate
from localsalt.gitops.revisions.channels.record import ChannelRecord, read_channels
from localsalt.gitops.revisions.channels.rehearsing import refuse_a_move, rehearsed_sources
from localsalt.gitops.revisions.ledger import pins_of
from localsalt.gitops.revisions.rollout.earlier import Past, same_source
from localsalt.gitops.revisions.trust import TrustCheck
from localsalt.host.grains import load_grains
from localsalt.host.records import known
from localsalt.modules.state.runs import RunOptions, compile_graph, top_states
from localsalt.render.topfile import top_path

# A cycle compiles twice and runs states besides, so it needs several times as long as this does.
_CYCLE_TO_REHEARSAL = 4


class _SilentError(LocalsaltError):
    """A remote does not answer, which may be no fault of the revision's."""


class Rehearsal:
    """Loads the config, fetches, verifies, decrypts and compiles, as the next cycle would."""

    def __init__(self, config_dir: str | None, order: dict[str, Any], secrets: Secrets) -> None:
        self._folder = config_dir or DEFAULT_DIR
        self._revision = pins_of(order["revision"])
        self._silent_before: list[str] = order["silent_before"]
        self._arguments: dict[str, Any] = order["arguments"]
        self._before = known(Lifeline, order["lifeline"])
        self._options: dict[str, Any] = order["options"]  # those of the cycle that asks
        self._secrets = secrets
        self._started = time.monotonic() - time.process_time()  # imports are part of a cycle too

    def run(self) -> Finding | None:
        """What would stop the next cycle; None if nothing."""
        check = CONFIG
        try:
            config = self._config()
            check = NEXT_CYCLE
            ctx = new_context(config, self._secrets, chosen=self._sources(config))
            ctx = self._compile(ctx)
            self._check_files_can_be_mended(ctx)
            self._check_the_schedule(config, ctx)
        except _SilentError as error:
            return Finding(Reason.REMOTE_SILENT, REMOTE, self._secrets.mask(str(error)))
        except Exception as error:  # whatever stops this would stop a cycle
            return Finding(Reason.CUT_OFF, check, self._secrets.mask(describe(error)))
        return None

    def _config(self) -> Config:
        """The config on disk, and what it names, read as the agent reads them when it starts."""
        try:
            stored = config_on_disk(self._folder)
        except LocalsaltError:
            if self._before.config_loads:
                raise
            return self._config_of_the_cycle()
        now = options_of(stored)
        untouched = [
            key for key, was in self._before.own_options.items() if digest(now.get(key)) == was
        ]
        config = checked(with_options(stored, self._options, untouched))
        start_logs(config, self._secrets)
        start_logging(self._secrets)  # the host's log is not for what a rehearsal says
        check_readable(config.settings)
        load_grains(config)
        configured_sources(config, self._secrets)
        if self._before.reads_key and config.settings.age_identity:
            from localsalt.secrets.age import read_identities

            read_identities(config.settings.age_identity)
        return config

    def _config_of_the_cycle(self) -> Config:
        return with_options(Config({}, self._folder), self._options, list(self._options))

    def _sources(self, config: Config) -> Sources | None:
        """Fetch and verify. None stands for a master's files, which the context opens."""
        configured, channels = configured_sources(config, self._secrets), self._channels()
        refuse_a_move(channels, configured, self._revision)
        if files_are_remote(config):
            return None
        if not configured.remotes:
            raise LocalsaltError("the config no longer names a Git repository")
        if channels.returns_offline and channels.home == self._revision:
            return archive.open_saved(config, configured, self._revision)[0]
        # A revision that came in a bundle need not wait for remotes that nobody expects.
        expected = {remote.url for remote in configured.remotes} - set(self._silent_before)
        fetch = bool(expected) or not configured.bundle
        listed = configured._replace(watched=channels.watched)
        tips = open_candidate(config, self._secrets, listed, fetch, TrustCheck(config))
        for remote in configured.remotes:
            mirror = tips.mirrors[remote.url]
            if mirror.is_silent and remote.url not in self._silent_before:
                raise _SilentError(str(mirror.problem))
        if sources := rehearsed_sources(config, configured, channels, tips, self._revision):
            return sources
        if not (tips.pins and same_source(self._revision, tips.pins)):
            # The host has been moved to another repository or branch, which must work as it is.
            if tips.fetch_problem and not tips.error:
                raise LocalsaltError(tips.fetch_problem)
            return tips.usable_sources()
        if tips.is_at(self._revision):
            return tips.usable_sources()
        # A newer commit has come. It has a trial of its own, and no code of it runs before that.
        past = Past(config, configured, tips, fetch=True)
        return past.open(self._revision, applied=True).usable_sources()

    def _channels(self) -> ChannelRecord:
        """The record of channels, if the cycle went by it: `apply --ref` does not."""
        config = self._config_of_the_cycle()
        record = read_channels(config)
        if record.url and record.is_for(configured_sources(config, self._secrets)):
            return record
        return ChannelRecord()

    def _compile(self, ctx: Context) -> Context:
        """Decrypt and compile as the cycle's highstate did. Returns the context with the pillar."""
        options = known(RunOptions, self._arguments)
        ctx = options.applied_to(ctx)
        _ = ctx.sources
        ctx.lookup("modules", "state.highstate")
        policy.refuse_disabled(ctx, ["highstate"])
        try:
            compile_graph(ctx, top_states(ctx, self._arguments.get("whitelist")), options)
        except highstate.NoStatesError:
            # This revision has just given the host states, so it has changed the id or the grains.
            # But another repository may not know the host yet, and can still give it states.
            pins = pins_of(ctx.sources.revision)
            is_moved = not (pins and same_source(self._revision, pins))
            if not is_moved or ctx.files.find(top_path(ctx), ctx.saltenv) is None:
                raise
        return ctx

    def _check_files_can_be_mended(self, ctx: Context) -> None:
        """Refuse a config that switches `file.managed` off, since no commit could mend it."""
        if problem := _why_files_are_not_managed(ctx):
            earlier = new_context(self._config_of_the_cycle(), self._secrets, chosen=ctx.sources)
            if not _why_files_are_not_managed(earlier):
                raise LocalsaltError(f"no commit could mend the config: {problem}")

    def _check_the_schedule(self, config: Config, ctx: Context) -> None:
        before = self._before
        if config["test"] and not before.forces_dry_runs:
            raise config.error("every run would be a dry run", "test")
        if self._arguments.get("test") is None and load_grains(config).get("test") is True:
            raise LocalsaltError("every run would be a dry run, since the grain `test` is True")
        blocks = {"schedule": ctx.pillar["schedule"]} if ctx.pillar.get("schedule") else {}
        jobs = prepare(config, Learned(blocks, whens=_whens_of(ctx)), {}).jobs
        if before.has_job and not any(job.takes_commits for job in jobs):
            raise LocalsaltError("no job would take commits: set poll, interval or a highstate")
        needed = _CYCLE_TO_REHEARSAL * (time.monotonic() - self._started)
        if config.settings.run_timeout < min(needed, before.run_timeout):
            cause = f"run_timeout is too short for a cycle, which takes about {needed:.0f} s"
            raise config.error(cause, "localsalt", "run_timeout")


def _why_files_are_not_managed(ctx: Context) -> str | None:
    state = Declaration("any file", "file", "", ctx.saltenv, ctx.config, ())
    state.fun = "managed"
    chunk = Chunk(state, state.id, {})
    try:
        ctx.lookup("states", chunk.function)
        policy.refuse_disabled(ctx, [chunk.function])
        if not policy.conditions_hold(ctx, chunk):
            return "global_state_conditions leaves out file.managed"
    except LocalsaltError as error:
        return describe(error)
    return None


def _whens_of(ctx: Context) -> dict[str, str]:
    from localsalt.agent.pillar_reader import whens_in

    return whens_in(ctx, ctx.grains.get("whens")) | whens_in(ctx, ctx.pillar.get("whens"))


def main(config_dir: str | None) -> int:
    """Read the order from standard input, and print the answer."""
    collect_rarely(one_job=True)
    secrets = Secrets()
    start_logging(secrets)
    finding = Rehearsal(config_dir, json.load(sys.stdin), secrets).run()
    print(f"\n{ANSWER}{json.dumps(finding and finding._asdict())}")
    return 0


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
