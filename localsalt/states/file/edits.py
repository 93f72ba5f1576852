"""States that change some lines of a file and leave the rest."""

from __future__ import annotations

import os
from typing import Any

from localsalt.core.context import Context
from localsalt.core.errors import HostError, UsageError
from localsalt.core.outcome import Applied, Changes, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Makes, Text, Undo, named_file
from localsalt.host import files
from localsalt.modules import _sources
from localsalt.modules._checksums import digest_of
from localsalt.modules._sources import Fetching, Sourced
from localsalt.modules.file import patching, text
from localsalt.modules.file.arguments import Owner, absolute
from localsalt.modules.file.diffs import WITHHELD
from localsalt.modules.file.editing import Edit, dated_suffix, edited, open_text
from localsalt.modules.file.lines import LineEdit
from localsalt.modules.file.text import Substitution
from localsalt.states.file.common import Templating, pillar_value, target_path, when_present


def plan_edit(ctx: Context, edit: Edit, backup: Any, show_changes: bool) -> Outcome:
    if not edit.changed:
        return Converged(f"File {edit.path} is in the correct state")
    changes = {"diff": edit.diff(ctx) if show_changes else True}
    return Pending(changes, lambda: edit.save(ctx, backup), f"edit {edit.path}")


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS, makes=Makes.NOTHING)
def replace(
    ctx: Context,
    name: str,
    pattern: str,
    repl: Any,
    *,
    substitution: Substitution,
    backup: Any = ".bak",
    show_changes: bool = True,
    ignore_if_missing: bool = False,
) -> Outcome:
    r"""Replace what the regular expression `pattern` matches with `repl`.

    Every line seems to end in `\n`, even in a file with Windows line ends, unless `pattern` or
    `repl` names `\r`.

    Arguments:
        pattern: A Python regular expression.
        repl: The new text. It may name groups of the pattern, as in `\1`.

    Example:
        default-umask:
          file.replace:
            - name: /etc/login.defs
            - pattern: '^UMASK\s.*'
            - repl: UMASK 027
            - append_if_not_found: true
    """
    path = absolute(name)
    if ignore_if_missing and not os.path.exists(path):
        return Converged(f"File {path} does not exist")
    edit = open_text(path, substitution.encoding)
    edit = edit._replace(new=substitution.apply(pattern, repl, edit.old))
    return plan_edit(ctx, edit, backup, show_changes)


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS, makes=Makes.NOTHING)
def line(
    ctx: Context,
    name: str,
    *,
    change: LineEdit,
    owner: Owner,
    file_mode: Any = None,
    create: bool = False,
    show_changes: bool = True,
    backup: bool = False,
    quiet: bool = False,
) -> Outcome:
    """Add, replace or delete one line.

    `delete` removes the lines that match. `replace` puts `content` in place of each, or of the
    first alone if `content` matches too. `ensure` and `insert` put `content` next to the line that
    `before` or `after` finds. Given both, `ensure` makes it the one line between them.

    Arguments:
        file_mode: The mode of the file.
        create: Make the file if it does not exist.
        backup: Keep the old file beside the new one, with the date as its suffix.
        quiet: Succeed if the file does not exist.
    """
    path, permissions = absolute(name), owner.with_mode(file_mode)
    status = files.status(path)
    if status is None and quiet and not create:
        return Converged(f"File {path} does not exist")
    edit = edited(open_text(path, missing_ok=create), change.apply)
    others = permissions.differences(ctx, status) if status else {"newfile": path}
    outcome = plan_edit(ctx, edit, None, show_changes)
    if not others and not edit.changed:
        return outcome

    def apply() -> None:
        attributes = permissions.attributes()
        if status is None:
            files.write(path, edit.new, attributes)
        else:
            files.set_attributes(path, attributes)
            edit.save(ctx, dated_suffix(backup))

    return Pending(
        outcome.changes if isinstance(outcome, Pending) else others, apply, f"edit {path}"
    )


def _plan_commenting(ctx: Context, edit: Edit, backup: Any) -> Pending:
    def apply() -> Changes:
        edit.save(ctx, backup)
        return {"diff": edit.diff(ctx)}

    return Pending({edit.path: "updated"}, apply, f"edit {edit.path}")


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS, makes=Makes.NOTHING)
def comment(
    ctx: Context,
    name: str,
    regex: str,
    char: str = "#",
    backup: Any = ".bak",
    ignore_missing: bool = False,
) -> Outcome:
    """Put `char` before each line whose start matches `regex`, unless it is a comment.

    It fails if no line matches, commented or not, unless `ignore_missing` is set.

    Arguments:
        regex: A regular expression for the start of the lines.
        char: The text that starts a comment.
        ignore_missing: Succeed even if no line matches.
    """
    edit = edited(open_text(absolute(name)), lambda old: text.commented(old, regex, char))
    if edit.changed:
        return _plan_commenting(ctx, edit, backup)
    if ignore_missing or text.has_commented(edit.plain, regex, char):
        return Converged(f"No uncommented line of {edit.path} matches")
    return Failed(f"no line of {edit.path} matches {regex!r}")


@state(manages=named_file, undo=Undo.FILES, in_image=InImage.RUNS, makes=Makes.NOTHING)
def uncomment(
    ctx: Context, name: str, regex: str, char: str = "#", backup: Any = ".bak"
) -> Outcome:
    """Take `char` off the start of each line whose rest matches `regex`.

    It fails if no line matches, commented or not.

    Arguments:
        regex: A regular expression for what follows `char`.
        char: The text that starts a comment.
    """
    edit = edited(open_text(absolute(name)), lambda old: text.uncommented(old, regex, char))
    if edit.changed:
        return _plan_commenting(ctx, edit, backup)
    if text.after_prefix(r"^[ \t]*", regex).search(edit.plain):
        return Converged(f"No commented line of {edit.path} matches")
    return Failed(f"no line of {edit.path} matches {regex!r}")


def _patch_text(
    ctx: Context, source: Any, fetching: Fetching, templating: Templating
) -> Sourced[Text]:
    return _sources.text_from(ctx, source, fetching, templating.template, templating.variables())


@state(
    manages=named_file,
    undo=Undo.FILES,
    in_image=InImage.RUNS,
    content=_patch_text,
    makes=Makes.NOTHING,
)
def patch(
    ctx: Context,
    name: str,
    source: Any,
    *,
    options: Any = "",
    strip: int | None = None,
    reject_file: str | None = None,
    fetching: Fetching,
    templating: Templating,
) -> Outcome:
    """Apply the patch `source` to a file or folder, wholly or not at all, unless it is applied.

    Arguments:
        name: The file or folder to patch.
        source: The URL or path of the patch.
        options: Further options for the program `patch`.
        strip: How many leading folders to take off the paths in the patch, as with `patch -p`.
        reject_file: Where to save the hunks that do not fit.
    """
    from localsalt.host import commands

    path, argv = absolute(name), patching.options_for(options, strip)
    if not os.path.exists(path):
        return Failed(f"{path} does not exist")
    given = _patch_text(ctx, source, fetching, templating).get(ctx)
    patch_text = _sources.decoded(given).encode(errors="surrogateescape")
    if not commands.which("patch"):
        return when_present(HostError("the program patch is not installed"), f"patch {path}")
    trial = patching.try_patch(path, patch_text, argv)
    if not trial.report["retcode"]:
        return Pending(trial.report, trial.commit, f"patch {path}")
    if not patching.try_patch(path, patch_text, [*argv, "-R", "-f"]).report["retcode"]:
        return Converged(f"The patch is already applied to {path}")
    said = "\n".join(filter(None, (trial.report["stdout"], trial.report["stderr"])))
    failure = Failed(f"the patch does not fit {path}, which is unchanged:\n{said}")
    if reject_file is None:
        return failure

    def save_rejects() -> Applied:
        files.write(absolute(reject_file), trial.rejects)
        return failure

    return Pending({}, save_rejects, predict=lambda: failure)


def _encoded_in_pillar(ctx: Context, name: str, contents_pillar: str | None) -> Text | None:
    """It stays in base64: in a review a secret is a placeholder, which cannot be decoded."""
    if not contents_pillar:
        return None
    return Text(f"{target_path(name)} (in base64)", str(pillar_value(ctx, contents_pillar)))


@state(
    manages=named_file,
    undo=Undo.FILES,
    in_image=InImage.RUNS,
    content=_encoded_in_pillar,
    owns_file=True,
)
def decode(
    ctx: Context,
    name: str,
    encoded_data: str | None = None,
    contents_pillar: str | None = None,
    encoding_type: str = "base64",
    checksum: str = "md5",
) -> Outcome:
    """Give a file the bytes that `encoded_data`, or the pillar at `contents_pillar`, encodes.

    Arguments:
        encoded_data: The content, in base64.
        contents_pillar: The pillar key that holds the content in base64.
        encoding_type: It can only be `base64`.
        checksum: The type of the old and new checksums that the changes show.
    """
    import base64

    path = absolute(name)
    if bool(encoded_data) == bool(contents_pillar):
        raise UsageError("give one of encoded_data and contents_pillar")
    if encoding_type != "base64":
        raise UsageError(f"encoding_type must be base64, not {encoding_type!r}")
    in_pillar = _encoded_in_pillar(ctx, path, contents_pillar)
    encoded = _sources.decoded(in_pillar) if in_pillar else str(encoded_data)
    try:
        content = base64.b64decode("".join(encoded.split()), validate=True)
    except ValueError as error:
        raise UsageError(f"the data for {path} is not base64: {error}") from None
    if _sources.holds(path, content):
        return Converged(f"File {path} is in the correct state")
    old = digest_of(files.read_chunks(path), checksum) if os.path.isfile(path) else None
    changes = {"old": old, "new": digest_of([content], checksum)}
    if ctx.secrets.found_in(encoded):  # a checksum lets a weak secret be guessed
        changes = {"old": old and WITHHELD, "new": WITHHELD}

    def apply() -> Changes:
        files.write(path, content)
        return changes

    return Pending(changes if old else {}, apply, f"write {path}")
