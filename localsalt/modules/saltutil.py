"""A master's jobs, and housekeeping. Every run reads its modules, grains and pillar afresh."""

from __future__ import annotations

import os
import signal
from fnmatch import fnmatchcase
from typing import Any

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.core.registry import function
from localsalt.host import agent_pipe
from localsalt.modules import _jobs

_KINDS = ("modules", "states", "grains", "pillar", "utils", "beacons", "renderers", "returners")
# Salt has these kinds of module too. None is ever loaded here.
_UNUSED_KINDS = """clouds engines executors log_handlers matchers output proxymodules resources sdb
    serializers thorium tops wrapper""".split()  # noqa: SIM905
_OTHER_SYNCS = (*(f"sync_{kind}" for kind in _UNUSED_KINDS), "sync_outputters")
SYNC_FUNCTIONS = (*(f"sync_{kind}" for kind in _KINDS), *_OTHER_SYNCS)


@function(aliases=("pillar_refresh",), lenient=True)
def refresh_pillar(
    ctx: Context, wait: bool = False, timeout: int = 30, clean_cache: bool = True
) -> bool:
    """Compile the pillar again for the rest of this run, and have the agent read it again."""
    ctx.lazy_pillar.reset()
    _ = ctx.pillar
    _refresh_agent(ctx)
    return True


@function(lenient=True)
def refresh_beacons(ctx: Context) -> bool:
    """Have the agent read its beacons again, from the config and from the pillar."""
    if ctx.live:
        agent_pipe.ring(ctx.config, agent_pipe.EDITED)
    _refresh_agent(ctx)
    return True


@function(lenient=True)
def sync_beacons(ctx: Context, saltenv: Any = None, refresh: bool = True) -> list[str]:
    """As `saltutil.refresh_beacons`. Nothing is ever copied, so the list of changes is empty."""
    if refresh:
        ctx.catalog.reload()
        refresh_beacons(ctx)
    return []


def _refresh_agent(ctx: Context) -> None:
    # A pillar that calls this while the agent reads it would have it read for ever.
    if ctx.live and agent_pipe.READER_VARIABLE not in os.environ:
        agent_pipe.ring(ctx.config, agent_pipe.REFRESH)


@function(lenient=True)
def refresh_grains(
    ctx: Context, refresh_pillar: bool = True, clean_pillar_cache: bool = False
) -> bool:
    """Detect the grains again for the rest of this run, and have the agent tell its master."""
    ctx.lazy_grains.reset()
    if refresh_pillar:
        ctx.lazy_pillar.reset()
    _refresh_agent(ctx)
    return True


@function(aliases=("refresh_matchers",), lenient=True)
def refresh_modules(ctx: Context) -> bool:
    """Load users' own modules again."""
    ctx.catalog.reload()
    return True


@function(
    aliases=[name for name in SYNC_FUNCTIONS if name not in ("sync_modules", "sync_beacons")],
    lenient=True,
)
def sync_modules(ctx: Context, saltenv: Any = None, refresh: bool = True) -> list[str]:
    """Load users' own modules again. None is ever copied, so the list of changes is empty."""
    if refresh:
        ctx.catalog.reload()
    _warn_of_unused_folders(ctx)
    return []


def _warn_of_unused_folders(ctx: Context) -> None:
    if not ctx.lazy_sources.loaded:  # a sync is no reason to fetch
        return
    for kind in _UNUSED_KINDS:
        entries = ctx.sources.states.walk(f"_{kind}", ctx.saltenv)
        if any(entry.path.endswith(".py") for entry in entries):
            ctx.warn(f"the tree's _{kind} is not loaded: localsalt has no such kind of module")


@function(lenient=True)
def sync_all(ctx: Context, saltenv: Any = None, refresh: bool = True) -> dict[str, list[str]]:
    """As `saltutil.sync_modules`, for every kind of module."""
    sync_beacons(ctx, saltenv, refresh)
    sync_modules(ctx, saltenv, refresh)
    return {kind: [] for kind in sorted([*_KINDS, *_UNUSED_KINDS])}


@function
def list_extmods(ctx: Context) -> dict[str, list[str]]:
    """The names of users' own modules that load, by kind."""
    names = {kind: ctx.catalog.plugin_names(ctx, kind) for kind in (*_KINDS, "runners")}
    return {kind: found for kind, found in names.items() if found}


@function
def runner(
    ctx: Context,
    name: str,
    arg: Any = None,
    kwarg: Any = None,
    full_return: bool = False,
    saltenv: str = "base",
    **arguments: Any,
) -> Any:
    """Call a runner on this host, with the list `arg` and the keywords in `kwarg` or beside it.

    It is one in the tree's `_runners` or in `runner_dirs`, or one of Salt's that needs no master:
    `state.orchestrate`, `event.send`, `mine.get`, `salt.cmd` or `test.arg`. A runner that takes
    `saltenv` is given it. With `full_return`, the answer is under `return` in a mapping.
    """
    from localsalt.modules import _runners

    if not isinstance(kwarg, dict | None):
        raise UsageError("`kwarg` must be a mapping")
    keywords = {**(kwarg or {}), **arguments}
    own = _runners.own_runner(ctx, name)
    args = list(arg) if isinstance(arg, tuple) else as_list(arg)
    takes_saltenv = own and "saltenv" in own.signature.positional[len(args) :]
    if takes_saltenv or (own is None and saltenv != "base"):
        keywords.setdefault("saltenv", saltenv)
    value = _runners.run(ctx, name, args, keywords)
    return {"fun": f"runner.{name}", "return": value, "success": True} if full_return else value


@function(lenient=True)
def clear_cache(ctx: Context, days: int = -1) -> bool:
    """Nothing needs removing: caches are keyed by content, and every run fetches afresh.

    The copy of a Git source stays, since an offline host converges from it.
    """
    ctx.catalog.reload()
    ctx.forget_facts()
    return True


@function(lenient=True)
def running(ctx: Context) -> list[dict[str, Any]]:
    """The master's jobs that are under way or queued, other than this one."""
    return [job for job in _jobs.listed(ctx.config) if job["pid"] != os.getpid()]


@function(lenient=True)
def is_running(ctx: Context, fun: str) -> list[dict[str, Any]]:
    """Those of `saltutil.running` with a function that matches the glob `fun`."""
    return [
        job for job in running(ctx) if any(fnmatchcase(name, fun) for name in as_list(job["fun"]))
    ]


@function(lenient=True)
def find_job(ctx: Context, jid: str) -> dict[str, Any]:
    """The master's job with this id while it is under way or queued, or else `{}`."""
    return next((job for job in running(ctx) if job["jid"] == jid), {})


@function(lenient=True)
def signal_job(ctx: Context, jid: str, sig: Any) -> str:
    """Send a signal, by number or name, to one of the master's jobs. A queued one is dropped."""
    name = f"SIG{str(sig).upper().removeprefix('SIG')}"
    number = int(sig) if str(sig).isdecimal() else signal.Signals.__members__.get(name)
    if number is None or not 0 < number < signal.NSIG:
        raise UsageError(f"there is no signal {sig!r}")
    job = find_job(ctx, jid)
    if not job or not _jobs.send_signal(ctx.config, job, number):
        return ""
    if job["pid"] is None:
        return f"Job {jid} was taken out of the queue"
    return f"Signal {int(number)} sent to job {jid} at pid {job['pid']}"


@function(lenient=True)
def term_job(ctx: Context, jid: str) -> str:
    """End one of the master's jobs. A state run first finishes the state that it is in."""
    return signal_job(ctx, jid, "TERM")


@function(lenient=True)
def kill_job(ctx: Context, jid: str) -> str:
    """Kill one of the master's jobs, and the commands that it has started."""
    return signal_job(ctx, jid, "KILL")


@function(lenient=True)
def term_all_jobs(ctx: Context) -> list[str]:
    """`saltutil.term_job` for each of the master's jobs."""
    return _signal_all(ctx, "TERM")


@function(lenient=True)
def kill_all_jobs(ctx: Context) -> list[str]:
    """`saltutil.kill_job` for each of the master's jobs."""
    return _signal_all(ctx, "KILL")


def _signal_all(ctx: Context, name: str) -> list[str]:
    # The queue goes first, or its jobs would start in the places that become free.
    jobs = sorted(running(ctx), key=lambda job: job["pid"] is not None)
    return [said for job in jobs if (said := signal_job(ctx, job["jid"], name))]


@function(needs_live=True)
def regen_keys(ctx: Context) -> bool:
    """Drop this host's key and the master's pinned one, for the runner `manage.key_regen`.

    The next connection makes a new key, which needs `salt-key`, and trusts the master that
    answers. It is refused while `master_finger` is set, which would shut out a new master's key.
    """
    from localsalt.bus.master.keys import pinned_path
    from localsalt.bus.master.options import pki_dir
    from localsalt.host import files

    if ctx.config.get("master_finger"):
        raise UsageError("master_finger is set; use `localsalt attach --finger` for a new key")
    folder = pki_dir(ctx.config)
    for name in ("minion.pem", "minion.pub"):
        files.remove(os.path.join(folder, name))
    files.remove(pinned_path(folder))
    return True


@function(needs_live=True)
def revoke_auth(ctx: Context, preserve_minion_cache: bool = False) -> bool:
    """Have the master delete this host's key, which it does if it has `allow_minion_key_revoke`."""
    from localsalt.bus.master.errors import MasterError
    from localsalt.bus.master.failover import attached_channel

    done = attached_channel(ctx).ask("revoke_auth", preserve_minion_cache=preserve_minion_cache)
    if done is not True:
        raise MasterError("the master has kept the key; it needs `allow_minion_key_revoke: True`")
    return True
