"""file.recurse."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import LocalsaltError, UsageError, describe
from localsalt.core.outcome import Applied, Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import Attributes, Content, InImage, Managed, Undo
from localsalt.host import files
from localsalt.modules._sources import Found, Sourced, cache
from localsalt.modules.file.arguments import Owner, Permissions, absolute
from localsalt.states.file import cleaning
from localsalt.states.file.cleaning import Selection
from localsalt.states.file.common import SIGNATURES, Templating, target_path
from localsalt.states.file.directory import Descending, everything_in, plan_folder
from localsalt.states.file.links import Linking, plan_symlink
from localsalt.states.file.managed import REFUSED, is_keep, with_source, without_content
from localsalt.states.file.writing import Wanted, Writing, plan_file


class Copying(NamedTuple):
    """How the files and links of a folder are copied.

    Arguments:
        file_mode: The mode of each file. `keep` copies the modes of the sources.
        sym_mode: The mode of any folder that has to be made for a link.
        clean: Remove whatever else is in the folder, except what is managed by a file state that
            this one requires.
        replace: With False, the files that exist keep their content.
        force_symlinks: With `keep_symlinks`, remove a file or folder that is in a link's way.
        keep_source: Also keep a copy of each source in the cache.
    """

    file_mode: Any = None
    sym_mode: Any = None
    clean: bool = False
    replace: bool = True
    force_symlinks: bool = False
    keep_source: bool = False  # files are read straight from the tree, so no copy is needed


class _Folder(NamedTuple):
    path: str
    content: None = None


class _Link(NamedTuple):
    path: str
    target: str

    @property
    def content(self) -> str:
        """What a plan shows for it."""
        return f"a link to {self.target}\n"


_Part = _Folder | _Link | Sourced[Wanted]


class _Job(NamedTuple):
    ctx: Context
    owner: Owner
    copying: Copying
    writing: Writing

    def plan(self, part: _Part) -> Outcome:
        if isinstance(part, _Folder):
            return self.folder(part.path)
        if isinstance(part, _Link):
            return self.link(part.path, part.target)
        return self.file(part)

    def folder(self, path: str) -> Outcome:
        permissions = self.owner.with_mode(self.writing.dir_mode)
        plan = partial(plan_folder, self.ctx, path, permissions, True, Descending())
        if os.path.lexists(path) and not os.path.isdir(path):
            return self._displace(path, plan)
        return plan()

    def file(self, part: Sourced[Wanted]) -> Outcome:
        path = part.path
        if self.copying.replace or not os.path.exists(path):
            found = part.find(self.ctx)
            wanted = part.make(found)
            if self.copying.keep_source:
                cache(self.ctx, found)
        else:
            wanted = without_content(path, self.owner, self.copying.file_mode, self.writing)
        if self.copying.replace and os.path.isdir(path):
            return self._displace(path, partial(plan_file, self.ctx, wanted))
        return plan_file(self.ctx, wanted)

    def link(self, path: str, target: str) -> Outcome:
        linking = Linking(force=self.copying.force_symlinks, makedirs=True)
        permissions = self.owner.with_mode(self.copying.sym_mode)
        return plan_symlink(self.ctx, path, target, permissions, linking)

    def _displace(self, path: str, plan: Callable[[], Outcome]) -> Outcome:
        if not self.copying.clean:
            return Failed(f"{path} is of another kind than its source; set clean to replace it")

        def apply() -> Applied:
            files.remove(path)
            return _applied(plan())

        return Pending({}, apply, f"replace {path}")


def _copied_paths(
    ctx: Context, name: str, source: Any, copying: Copying, selection: Selection
) -> Iterator[Managed]:
    """Each file, link and folder that it copies; with `clean`, also new names."""
    top = os.path.normpath(absolute(name))
    selected = cleaning.select(ctx, top, source, selection)
    yield Attributes(top)
    yield from map(Attributes, sorted({*selected.folders, *selected.links}))
    yield from map(Content if copying.replace else Attributes, selected.files)
    if copying.clean:
        yield from everything_in(top)


def _parts(
    ctx: Context,
    name: str,
    source: Any,
    *,
    owner: Owner,
    copying: Copying,
    selection: Selection,
    templating: Templating,
    writing: Writing,
    **variables: Any,
) -> list[_Part]:
    """The folders, files and links of the copy, in the order in which they are made."""

    def make(path: str, found: Found) -> Wanted:
        wanted = without_content(path, owner, copying.file_mode, writing)
        return with_source(ctx, wanted, found, templating, variables, is_keep(copying.file_mode))

    selected = cleaning.select(ctx, os.path.normpath(target_path(name)), source, selection)
    parts: list[_Part] = [_Folder(path) for path in sorted(selected.folders)]
    for path, url in selected.files.items():
        parts.append(Sourced(url, partial(make, path), template=templating.template, path=path))
    return parts + [_Link(path, target) for path, target in selected.links.items()]


@state(
    refuses=REFUSED
    | SIGNATURES
    | {"mode": "use file_mode and dir_mode", "selinux": "use selinux.fcontext_policy_present"},
    manages=_copied_paths,
    undo=Undo.FILES,
    in_image=InImage.RUNS,
    content=_parts,
)
def recurse(
    ctx: Context,
    name: str,
    source: Any,
    *,
    owner: Owner,
    copying: Copying,
    selection: Selection,
    templating: Templating,
    writing: Writing,
    **variables: Any,
) -> Outcome:
    """Copy a salt:// folder, treating each file as file.managed does.

    Arguments:
        name: The folder on the host.
        source: The `salt://` URL of a folder. Of a list, the first that exists is used.
        dir_mode: The mode of each folder.
        makedirs: Passed over: missing folders are always made.
        ...: Any other argument is a variable for the templates.

    Example:
        /var/www/shop:
          file.recurse:
            - source: salt://shop/site
            - file_mode: '0644'
            - dir_mode: '0755'
            - exclude_pat: '*.log'
            - clean: true
    """
    top = os.path.normpath(absolute(name))
    if os.path.exists(top) and not os.path.isdir(top):
        raise UsageError(f"{top} exists and is not a folder")
    writing = writing._replace(makedirs=True)
    parts = _parts(
        ctx,
        top,
        source,
        owner=owner,
        copying=copying,
        selection=selection,
        templating=templating,
        writing=writing,
        **variables,
    )
    job = _Job(ctx, owner, copying, writing)
    planned = {part.path: _attempt(partial(job.plan, part)) for part in parts}
    steps = {path: step for path, step in planned.items() if not isinstance(step, Converged)}
    strays = partial(cleaning.strays, ctx, top, set(planned), selection.exclude_pat)
    doomed = strays() if copying.clean else []
    if not steps and not doomed and os.path.isdir(top):
        return Converged(f"The directory {top} is in the correct state")
    predicted = {path: step.changes for path, step in steps.items() if _has_changes(step)}

    def apply() -> Applied:
        if not os.path.isdir(top):
            steps.pop(top, None)
        results = _apply_steps(top, owner.with_mode(writing.dir_mode), steps)
        changes: Changes = {path: r for path, r in results.items() if r and isinstance(r, dict)}
        if doomed and (removed := cleaning.remove_all(strays())):
            changes["removed"] = removed
        return _failure(results, changes) or changes

    action = f"update {top}" + (f", removing {', '.join(doomed)}" if doomed else "")
    return Pending(predicted, apply, action, lambda: _failure(steps, predicted))


def _has_changes(outcome: Any) -> bool:
    return isinstance(outcome, Pending) and bool(outcome.changes)


def _apply_steps(top: str, permissions: Permissions, steps: dict[str, Any]) -> dict[str, Any]:
    files.make_folders(top, permissions.attributes())
    return {path: _attempt(partial(_applied, step)) for path, step in steps.items()}


def _attempt(step: Callable[[], Any]) -> Any:
    """One file's failure does not hold up the others."""
    try:
        return step()
    except (LocalsaltError, OSError) as error:
        return Failed(describe(error))


def _applied(outcome: Outcome) -> Applied:
    if isinstance(outcome, Pending):
        return outcome.apply() or outcome.changes
    return outcome if isinstance(outcome, Failed) else None


def _failure(results: dict[str, Any], changes: Changes) -> Failed | None:
    causes = [f"{path}: {r.comment}" for path, r in results.items() if isinstance(r, Failed)]
    return Failed("\n".join(causes), changes) if causes else None
