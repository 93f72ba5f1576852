"""Repositories that follow nothing: empty ones, clones made once, and detached checkouts."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Applied, Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.git import changing, remotes
from localsalt.modules.git.client import NO_FLAGS, REFUSES, Git, Login, absolute, operands, switches
from localsalt.states._postponing import postponed
from localsalt.states.git import common
from localsalt.states.git.common import Acting


@state(refuses=REFUSES, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS)
def present(
    ctx: Context,
    name: str,
    force: bool = False,
    bare: bool = True,
    template: str | None = None,
    separate_git_dir: str | None = None,
    shared: Any = None,
    *,
    acting: Acting,
) -> Outcome:
    """Make an empty repository.

    Arguments:
        name: The absolute path of the repository.
        force: Empty the folder if it holds files but is no repository.
        bare: Make a repository with no working files.
        template: The folder of templates, as for `git init --template`.
        separate_git_dir: Keep the repository's data in this folder, and not in `.git`.
        shared: Who else may write to it, as for `git init --shared`, such as `group`.
    """
    if common.is_repository(absolute(name), bare):
        return Converged(f"{name} is a repository")
    emptying = common.check_room(name, force, "force")

    def init() -> None:
        options = (bare, template, separate_git_dir, shared)
        changing.init(ctx, name, *options, flags=NO_FLAGS, running=acting.running)

    changes: Changes = {"new": name} | ({"forced init": True} if emptying else {})
    apply = (lambda: common.replacing_contents(name, init)) if emptying else init
    return Pending(changes, apply, f"make the repository {name}")


def _clone(ctx: Context, target: str) -> list[str]:
    return [target]


@state(refuses=REFUSES, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS, trees=_clone)
def cloned(
    ctx: Context, name: str, target: str, branch: str | None = None, *, acting: Acting, login: Login
) -> Outcome:
    """Clone `name` into `target` once, and keep it on `branch`. It is never updated.

    Arguments:
        branch: The branch to have checked out. By default a new clone is on the remote's default
            branch.
    """
    git = Git(ctx, target, acting.running, login, name).confined()
    operands(branch)
    if not os.path.exists(target) or (os.path.isdir(target) and not os.listdir(target)):
        changes = {"new": f"{git.url} => {target}"}
        return Pending(
            changes,
            lambda: common.clone(git, target, switches(branch=branch)) | changes,
            f"clone {git.url} into {target}",
        )
    if not common.is_repository(target):
        return Failed(f"{target} is not empty and is no Git repository")
    if not branch:
        return Converged(f"{target} is a clone")

    def plan() -> Outcome:
        if (old := git.branch() or "HEAD") == branch:
            return Converged(f"{target} is on {branch}")

        def apply() -> None:
            where = [branch] if git.commit(branch) else ["-b", branch, f"origin/{branch}"]
            git.change("checkout", *where, "--")

        return Pending({"branch": {"old": old, "new": branch}}, apply, f"check out {branch}")

    return plan() if common.can_run(git) else postponed(plan, f"check out {branch}")


class Detaching(NamedTuple):
    """What is checked out, and what may be lost for it.

    Arguments:
        rev: The branch, tag or commit.
        force_checkout: Drop local changes that are in the way of the checkout.
        fetch_remote: With False, a clone that exists fetches nothing.
        hard_reset: Drop all local changes to tracked files.
    """

    rev: str
    target: str
    remote: str = "origin"
    force_clone: bool = False
    force_checkout: bool = False
    fetch_remote: bool = True
    hard_reset: bool = False
    submodules: bool = False


def _checkout(ctx: Context, wanted: Detaching) -> list[str]:
    return [wanted.target]


@state(
    refuses=REFUSES, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS, trees=_checkout
)
def detached(
    ctx: Context, name: str, *, wanted: Detaching, acting: Acting, login: Login
) -> Outcome:
    """Check out the branch, tag or commit `rev` of `name` in `target`, on no local branch."""
    if len(operands(wanted.rev, wanted.remote)) != 2:
        raise UsageError("`rev` and `remote` cannot be empty")
    git = Git(ctx, wanted.target, acting.running, login, name).confined()
    action = f"check out {wanted.rev} in {wanted.target}"
    if not common.is_repository(wanted.target):
        emptying = common.check_room(wanted.target, wanted.force_clone, "force_clone")
        options = ["--no-checkout", f"--origin={wanted.remote}"]
        return Pending(
            {},
            lambda: _detach(git, wanted, None, common.clone(git, wanted.target, options, emptying)),
            action,
        )
    if common.can_run(git):
        return _plan_detached(git, wanted, action)
    return postponed(lambda: _plan_detached(git, wanted, action), action)


def _find(git: Git, wanted: Detaching) -> str | None:
    places = [f"refs/remotes/{wanted.remote}/{wanted.rev}", f"refs/tags/{wanted.rev}"]
    places += [wanted.rev] if common.is_hash(wanted.rev) else []
    return next(filter(None, map(git.commit, places)), None)


def _is_stale(git: Git, wanted: Detaching, commit: str | None) -> bool:
    if not wanted.fetch_remote or (commit and commit.startswith(wanted.rev.lower())):
        return False
    if not commit:
        return True
    theirs = git.remote_refs()
    places = (f"refs/heads/{wanted.rev}", f"refs/tags/{wanted.rev}", wanted.rev)
    return commit != next(filter(None, (common.peeled(theirs, ref) for ref in places)), None)


def _plan_detached(git: Git, wanted: Detaching, action: str) -> Outcome:
    head, commit = git.commit("HEAD"), _find(git, wanted)
    if not os.path.exists(os.path.join(wanted.target, git("rev-parse", "--git-path", "index"))):
        head = None  # cloned, but never checked out
    stale = _is_stale(git, wanted, commit)
    astray = remotes.url_of(git, wanted.remote) != git.url
    dirty = wanted.hard_reset and head and common.is_dirty(git)
    lagging = wanted.submodules and common.submodules_lag(git)
    if head and commit == head and not (stale or astray or dirty or lagging):
        return Converged(f"{wanted.target} is at {wanted.rev}")

    def apply() -> Applied:
        if astray:
            remotes.point(git, wanted.remote, git.url)
        if stale:
            refspecs = [f"+refs/heads/*:refs/remotes/{wanted.remote}/*", "+refs/tags/*:refs/tags/*"]
            git.change("fetch", wanted.remote, *refspecs)
        if dirty:
            git.change("reset", "--hard", "HEAD")
        return _detach(git, wanted, head, {})

    known = commit and commit != head and not stale
    return Pending({"HEAD": {"old": head, "new": commit}} if known else {}, apply, action)


def _detach(git: Git, wanted: Detaching, head: str | None, changes: Changes) -> Applied:
    if not (commit := _find(git, wanted)):
        return Failed(f"{git.url} has no branch, tag or commit {wanted.rev!r}", changes)
    if commit != head:
        git.change("checkout", "--detach", *switches(force=bool(wanted.force_checkout)), commit)
        changes["HEAD"] = {"old": head, "new": commit}
    if wanted.submodules:
        common.update_submodules(git)
    return changes
