"""A clone that follows a branch, a tag or a commit of its remote."""

from __future__ import annotations

from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import CommandError, HostError, UsageError
from localsalt.core.outcome import Applied, Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.git import remotes
from localsalt.modules.git.client import REFUSES, Git, Login, operands, switches
from localsalt.states._postponing import postponed
from localsalt.states.git import common
from localsalt.states.git.common import Acting


class Wanted(NamedTuple):
    """What a clone follows, and what may be lost for it.

    Arguments:
        rev: The branch, tag or commit to follow. `HEAD` is the remote's default branch.
        branch: The name of the local branch. By default the clone stays on the one that it has.
        update_head: With False, a clone that exists only fetches.
        force_checkout: With `force_reset`, change to `branch` even over local changes.
        force_fetch: Accept a branch that has been rewritten on the remote.
        force_reset: Drop local commits and changes. With `remote-changes`, do so only when the
            remote has moved.
        bare: Make a clone with no working files. It takes no `rev`.
        mirror: Make a bare clone that has all the remote's refs.
        fetch_tags: Fetch the remote's tags too.
        sync_tags: Delete the local tags that the remote lacks.
        depth: Fetch only so many commits of history at first. `rev` must then be a branch or a tag.
        refspec_branch: A glob for the branches that an update fetches.
        refspec_tag: A glob for the tags that an update fetches.
    """

    target: str
    rev: str = "HEAD"
    branch: str | None = None
    update_head: bool = True
    force_checkout: bool = False
    force_clone: bool = False
    force_fetch: bool = False
    force_reset: Any = False
    submodules: bool = False
    bare: bool = False
    mirror: bool = False
    remote: str = "origin"
    fetch_tags: bool = True
    sync_tags: bool = True
    depth: int | None = None
    refspec_branch: str = "*"
    refspec_tag: str = "*"


class Goal(NamedTuple):
    kind: str  # head, branch, tag or commit
    commit: str  # perhaps abbreviated


def _target(ctx: Context, wanted: Wanted) -> list[str]:
    return [wanted.target]


@state(refuses=REFUSES, manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.RUNS, trees=_target)
def latest(ctx: Context, name: str, *, wanted: Wanted, acting: Acting, login: Login) -> Outcome:
    """Clone a repository, and keep the clone up to date.

    Local commits and changes are never lost unless a `force_` argument allows it.

    Example:
        shop-code:
          git.latest:
            - name: https://git.example.com/shop/app.git
            - target: /opt/shop/app
            - rev: main
            - force_reset: true
    """
    if not wanted.rev or not wanted.remote:
        raise UsageError("`rev` and `remote` cannot be empty")
    if wanted.force_reset not in (True, False, "remote-changes"):
        raise UsageError("force_reset is True, False or remote-changes")
    wanted = wanted._replace(bare=wanted.bare or wanted.mirror)
    if wanted.bare and wanted.rev != "HEAD":
        raise UsageError("a bare repository or a mirror takes no `rev`")
    operands(wanted.rev, wanted.branch, wanted.remote)
    git = Git(ctx, wanted.target, acting.running, login, name).confined()
    if common.can_run(git):
        return _plan(git, wanted)
    predicted = {} if common.is_repository(wanted.target, wanted.bare) else _new(git, wanted)
    return postponed(lambda: _plan(git, wanted), f"bring {wanted.target} up to date", predicted)


def _new(git: Git, wanted: Wanted) -> Changes:
    return {"new": f"{git.url} => {wanted.target}"}


def _plan(git: Git, wanted: Wanted) -> Outcome:
    theirs = git.ctx.fact(("git refs", git.url, git.running, repr(git.login)), git.remote_refs)
    goal = None if wanted.bare else _goal(git, wanted, theirs)
    if wanted.depth is not None and (not goal or goal.kind not in ("branch", "tag")):
        raise UsageError("with `depth`, `rev` must be a branch or a tag")
    if not common.is_repository(wanted.target, wanted.bare):
        emptying = common.check_room(wanted.target, wanted.force_clone, "force_clone")
        predicted = ({"forced clone": True} if emptying else {}) | _new(git, wanted)
        action = f"clone {git.url} into {wanted.target}"
        return Pending(predicted, lambda: _clone(git, wanted, goal, emptying), action)
    if wanted.bare:
        return _plan_bare(git, wanted, theirs)
    if goal:
        return _Update(git, wanted, goal, theirs).plan()
    if git.commit("HEAD"):
        return Failed(f"{git.url} has no HEAD to follow, but {wanted.target} has commits")
    return Converged(f"{git.url} is empty, and so is {wanted.target}")


def _goal(git: Git, wanted: Wanted, theirs: dict[str, str]) -> Goal | None:
    if wanted.rev == "HEAD":
        return Goal("head", theirs["HEAD"]) if "HEAD" in theirs else None
    for kind, folder in (("branch", "heads"), ("tag", "tags")):
        if commit := common.peeled(theirs, f"refs/{folder}/{wanted.rev}"):
            return Goal(kind, commit)
    if common.is_hash(wanted.rev):
        return Goal("commit", wanted.rev.lower())
    raise UsageError(f"{git.url} has no branch or tag {wanted.rev!r}")


def _fetched(git: Git, goal: Goal) -> str:
    if commit := git.commit(goal.commit):
        return commit
    raise HostError(f"{git.url} did not send the commit {goal.commit}")


def _upstream_change(git: Git, wanted: Wanted, goal: Goal, branch: str | None) -> list[str]:
    """The settings of a branch that must change for it to track what it follows, or nothing."""
    if goal.kind == "head" or not branch:
        return []
    now = [git.ask("config", "--get", f"branch.{branch}.{key}") for key in ("remote", "merge")]
    due = [wanted.remote, f"refs/heads/{wanted.rev}"] if goal.kind == "branch" else [None, None]
    return [] if now == due else [f"branch.{branch}.{key}" for key in ("remote", "merge")]


def _track(git: Git, wanted: Wanted, goal: Goal) -> None:
    keys = _upstream_change(git, wanted, goal, git.branch())
    for key, value in zip(keys, (wanted.remote, f"refs/heads/{wanted.rev}"), strict=False):
        if goal.kind == "branch":
            git.change("config", "--replace-all", key, value)
        elif git.ask("config", "--get", key):
            git.change("config", "--unset-all", key)


def _clone(git: Git, wanted: Wanted, goal: Goal | None, emptying: bool) -> Applied:
    options = switches(mirror=wanted.mirror, bare=wanted.bare and not wanted.mirror)
    if wanted.remote != "origin":
        options += switches(origin=wanted.remote)
    if wanted.depth is not None:
        options += switches(depth=wanted.depth, branch=wanted.rev)
    changes = common.clone(git, wanted.target, options, emptying) | _new(git, wanted)
    try:
        if goal:
            _first_checkout(git, wanted, goal)
    except HostError as error:
        return Failed(str(error), changes)
    head = git.commit("HEAD")
    return changes | ({"revision": {"old": None, "new": head}} if head else {})


def _first_checkout(git: Git, wanted: Wanted, goal: Goal) -> None:
    commit = _fetched(git, goal)
    if wanted.branch and wanted.branch != git.branch():
        git.change("checkout", "-B", wanted.branch, commit, "--")
    elif git.commit("HEAD") != commit:
        git.change("reset", "--hard", commit)
    _track(git, wanted, goal)
    if wanted.submodules:
        common.update_submodules(git)


def _fetch(git: Git, wanted: Wanted, refspecs: list[str], *options: str) -> None:
    force = switches(force=bool(wanted.force_fetch))
    try:
        git.change("fetch", *force, *options, wanted.remote, *refspecs)
    except CommandError as error:
        hint = "\nSet force_fetch to take a rewritten branch." if "[rejected]" in str(error) else ""
        raise CommandError(f"{error}{hint}") from None


def _plan_bare(git: Git, wanted: Wanted, theirs: dict[str, str]) -> Outcome:
    folders = ("refs/",) if wanted.mirror else ("refs/heads/", "refs/tags/")
    folders = folders if wanted.fetch_tags else folders[:1]
    ours, old = git.refs(), git.commit("HEAD")
    moved = [ref for ref, sha in theirs.items() if ref.startswith(folders) and ours.get(ref) != sha]
    if not moved and remotes.url_of(git, wanted.remote) == git.url:
        return Converged(f"{wanted.target} is up to date")

    def revision(new: str | None) -> Changes:
        return {"revision": {"old": old, "new": new}} if new != old else {}

    def apply() -> Changes:
        remotes.point(git, wanted.remote, git.url)
        forced = [folder for folder in folders if folder != "refs/heads/"]
        _fetch(git, wanted, [f"{'+' * (one in forced)}{one}*:{one}*" for one in folders])
        return revision(git.commit("HEAD"))

    head = theirs.get(f"refs/heads/{git.branch()}", old)
    return Pending(revision(head), apply, f"fetch into {wanted.target}")


def _tags(refs: dict[str, str]) -> set[str]:
    names = (ref.removesuffix("^{}") for ref in refs if ref.startswith("refs/tags/"))
    return {name.removeprefix("refs/tags/") for name in names}


class _Update:
    """An existing clone, as it was when the state looked."""

    def __init__(self, git: Git, wanted: Wanted, goal: Goal, theirs: dict[str, str]) -> None:
        self.git, self.wanted, self.goal, self.theirs = git, wanted, goal, theirs
        self.ours = git.refs()
        self.head, self.branch = git.commit("HEAD"), git.branch()
        self.dirty = bool(self.head) and common.is_dirty(git)
        self.url = remotes.url_of(git, wanted.remote)
        self.arrived = bool(self.head and self.head.startswith(goal.commit))
        self.switching = wanted.branch not in (None, self.branch)
        self.stays = not (wanted.update_head or self.switching or self.arrived)
        # The commit from which the branch moves; none for a new branch.
        self.base = self.ours.get(f"refs/heads/{wanted.branch}") if self.switching else self.head
        self.has_goal = self._has_goal()
        self.stale_tags = sorted(_tags(self.ours) - _tags(theirs)) if wanted.sync_tags else []

    def _has_goal(self) -> bool:
        wanted, goal = self.wanted, self.goal
        if goal.kind == "branch":
            return self.ours.get(f"refs/remotes/{wanted.remote}/{wanted.rev}") == goal.commit
        if goal.kind == "tag":
            tagged = common.peeled(self.ours, f"refs/tags/{wanted.rev}")
            if tagged not in (None, goal.commit) and not wanted.force_reset:
                raise HostError(f"the tag {wanted.rev} has moved; set force_reset to follow it")
            return tagged == goal.commit
        return self.arrived or bool(self.git.commit(goal.commit))

    def _lacks_tags(self) -> bool:
        every = self.wanted.fetch_tags and self.wanted.refspec_tag == "*"
        return every and self.wanted.depth is None and bool(_tags(self.theirs) - _tags(self.ours))

    def _diverges(self) -> bool:
        """Raises if the update would lose something, and is not forced."""
        wanted, commit = self.wanted, self.goal.commit
        lost = bool(self.base) and (
            self.git.ask("merge-base", "--is-ancestor", self.base or "", commit) is None
        )
        if lost and not wanted.force_reset:
            raise HostError(
                f"{wanted.target} cannot fast-forward from {str(self.base)[:7]} to {commit[:7]}; "
                "set force_reset to drop its commits, or `branch` to keep them on theirs"
            )
        return lost

    def plan(self) -> Outcome:
        wanted = self.wanted
        current = Converged(f"{wanted.target} is up to date")
        if self.dirty and self.arrived and wanted.force_reset is not True:
            comment = Converged(
                f"{current.comment}, with local changes that force_reset would drop"
            )
            if self.url == self.git.url:
                return comment
            return Pending({}, lambda: self._point() or comment, predict=lambda: comment)
        if self.dirty and not self.stays:
            if not wanted.force_reset:
                return Failed(f"{wanted.target} has local changes; set force_reset to drop them")
            if self.switching and not wanted.force_checkout:
                return Failed(f"{wanted.target} has local changes; set force_checkout to drop them")
        if self.has_goal and not self.stays and (self.switching or not self.arrived):
            self._diverges()
        action = f"bring {wanted.target} to {self.goal.commit[:7]}"
        if self.dirty and self.arrived:
            return Pending({"forced update": True}, self._apply, action)
        if not self.arrived and not self.stays:
            predicted = {"revision": {"old": self.head, "new": self.goal.commit}}
            return Pending(predicted, self._apply, action)
        if self.stays:
            current = Converged(f"{wanted.target} stays at its commit, as update_head is False")
        # Salt's dry run counts none of these as a change.
        if self._needs_upkeep():
            return Pending({}, self._apply, f"tend {wanted.target}", predict=lambda: current)
        return current

    def _needs_upkeep(self) -> bool:
        if self.switching or self.url != self.git.url or self.stale_tags:
            return True
        if not self.has_goal or self._lacks_tags():
            return True
        return not self.stays and bool(
            _upstream_change(self.git, self.wanted, self.goal, self.branch)
            or (self.wanted.submodules and common.submodules_lag(self.git))
        )

    def _point(self) -> Changes:
        if self.url != self.git.url:
            remotes.point(self.git, self.wanted.remote, self.git.url)
        return {"new": f"{self.git.url} => {self.wanted.remote}"} if self.url is None else {}

    def _apply(self) -> Applied:
        changes = self._point()
        try:
            fetched = self._refresh(changes)
            if not self.stays:
                self._move(changes, fetched)
        except HostError as error:
            return Failed(str(error), changes)
        return changes or Converged(f"{self.wanted.target} is up to date")

    def _refresh(self, changes: Changes) -> bool:
        git, wanted = self.git, self.wanted
        if self.stale_tags:
            git.change("tag", "--delete", "--", *self.stale_tags)
            changes["deleted_tags"] = self.stale_tags
        if self.has_goal and not self._lacks_tags() and not self.stale_tags:
            return False
        branches, tags = wanted.refspec_branch, wanted.refspec_tag if wanted.fetch_tags else None
        if wanted.depth is not None:  # a shallow clone takes only what it follows
            branches, tags = (wanted.rev, None) if self.goal.kind == "branch" else ("", None)
        if self.goal.kind == "tag" and tags is None:
            tags = wanted.rev
        self._drop_clashing_branches()
        if (own := self._own_branch()) and wanted.fetch_tags and not wanted.force_fetch:
            _fetch(git, wanted, [self._refspec(own)], "--no-tags")  # fails if it was rewritten
        refspecs = [f"+{self._refspec(branches)}"] if branches else []
        _fetch(git, wanted, refspecs + ([f"+refs/tags/{tags}:refs/tags/{tags}"] if tags else []))
        if new_tags := sorted(_tags(git.refs()) - _tags(self.ours)):
            changes["new_tags"] = new_tags
        return True

    def _refspec(self, branch: str) -> str:
        return f"refs/heads/{branch}:refs/remotes/{self.wanted.remote}/{branch}"

    def _own_branch(self) -> str | None:
        """The remote's branch that the clone has been following, if that has moved."""
        if self.url != self.git.url or self.goal.kind not in ("branch", "head"):
            return None
        tracked = self.git.ask("config", "--get", f"branch.{self.branch}.merge") or ""
        name = tracked.removeprefix("refs/heads/")
        if self.goal.kind == "branch" and name != self.wanted.rev:
            return None
        has_moved = self.ours.get(f"refs/remotes/{self.wanted.remote}/{name}") != self.goal.commit
        return name if has_moved and self.theirs.get(tracked) == self.goal.commit else None

    def _drop_clashing_branches(self) -> None:
        """Git cannot hold both `fix` and `fix/a`, so the one that the remote has lost must go."""
        folder = f"refs/remotes/{self.wanted.remote}/"
        heads = {ref for ref in self.theirs if ref.startswith("refs/heads/")}
        for ref in self.ours:
            name = ref.replace(folder, "refs/heads/", 1)
            if not ref.startswith(folder) or name in heads:
                continue
            if any(head.startswith(f"{name}/") or name.startswith(f"{head}/") for head in heads):
                self.git.change("update-ref", "--no-deref", "-d", ref)

    def _move(self, changes: Changes, fetched: bool) -> None:
        git, wanted = self.git, self.wanted
        commit = _fetched(git, self.goal)
        diverges = self._diverges()
        if self.switching and wanted.branch:
            where = [wanted.branch] if self.base else ["-b", wanted.branch, commit]
            git.change("checkout", *switches(force=bool(wanted.force_checkout)), *where, "--")
        if diverges or self.dirty or not git.commit("HEAD"):
            git.change("reset", "--hard", commit)
        elif self.base != commit:
            git.change("merge", "--ff-only", commit)
        dropped = self.dirty and wanted.force_reset is True and (self.arrived or not fetched)
        if diverges or dropped:
            changes["forced update"] = True
        if commit != self.head:
            changes["revision"] = {"old": self.head, "new": commit}
        _track(git, wanted, self.goal)
        if wanted.submodules:
            common.update_submodules(git)
