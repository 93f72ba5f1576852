"""The terminal side of `init`, `enroll` and `formula`."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from localsalt.cli import output
from localsalt.core.config import Config
from localsalt.core.errors import UsageError
from localsalt.core.redact import Secrets

if TYPE_CHECKING:
    from localsalt.tools.enroll.enroll import Options
    from localsalt.tools.repo.formulas import Formulas, Move, Pinned


def _say(*lines: str) -> None:
    output.emit(output.Style().paint("bold", "\n".join(lines)))


def init(folder: str) -> int:
    from localsalt.tools.repo.init import init

    started = init(folder)
    lines = [f"Wrote {name}" for name in started.written]
    lines += [f"Kept your {name}" for name in started.kept]
    if started.new_key:
        lines.append(f"Made your key {started.new_key}; back it up, as it opens the secrets")
    if started.recipient:
        lines.append(f"Your key is a recipient in .sops.yaml: {started.recipient}")
    if started.committed:
        lines += [
            "",
            "It is committed on the branch main. Push it to an empty repository, at some URL:",
            f"    cd {shlex.quote(folder)} && git remote add origin URL && git push -u origin main",
        ]
    elif started.written:
        lines += ["", "Nothing is committed. Look at `git status`, then commit and push."]
    if started.written:
        lines += ["Then, on each host, as root:", "    localsalt enroll URL"]
    _say(*lines)
    return 0


def enroll(config: Config, secrets: Secrets, options: Options) -> int:
    from localsalt.tools.enroll.enroll import enroll

    enroll(config, secrets, options, lambda line: _say(secrets.mask(line)))
    return 0


def _formulas(config: Config, secrets: Secrets, folder: str) -> Formulas:
    from localsalt.tools.repo.formulas import Formulas, find_repository

    return Formulas(find_repository(folder), config, secrets)


def add_formula(
    config: Config,
    secrets: Secrets,
    folder: str,
    url: str,
    name: str | None,
    ref: str | None,
    path: str,
    more: Sequence[str] = (),
) -> int:
    from localsalt.cli.terminal import copies
    from localsalt.tools.enroll.dropin import has_credentials
    from localsalt.tools.repo.copies import is_name

    formulas, words = _formulas(config, secrets, folder), list(dict.fromkeys([url, *more]))
    if all(map(is_name, words)):
        if name or ref or path:
            raise UsageError("--name, --ref and --path go with a URL, not with a formula's name")
        formulas.copy(words)
        _say(*copies.added(formulas.copies, words))
        return 0
    if more:
        raise UsageError("give one URL, or the names of formulas that come with localsalt")
    pin = formulas.add(url, name, ref, path)
    _say(f"{pin.name}: pinned at {pin.commit[:10]} ({_followed(pin)} of {pin.url})")
    if pin.name in formulas.copies.folders():
        _say(f"formulas/{pin.name} comes first, and hides the pin for as long as it is there.")
    if has_credentials(url):
        _say("The URL's credentials are not written; hosts use their own, as for the repository.")
    return 0


def update_formulas(
    config: Config, secrets: Secrets, folder: str, names: Sequence[str], ref: str | None
) -> int:
    from localsalt.cli.terminal.copies import updated

    formulas = _formulas(config, secrets, folder)
    pinned, copied = formulas.split(names) if names else ([], formulas.copies.names())
    if names and copied and ref is not None:
        raise UsageError(f"--ref is for a pin, and {copied[0]} is a copy")
    copies = [formulas.copies.look_at(name) for name in copied]
    for copy in copies:
        if names and copy.outdated:
            advice = f"move it away, run `localsalt formula add {copy.name}`, and make them again"
            formulas.copies.require_unedited(copy, advice)
    moves = formulas.update(pinned, ref) if pinned or not names else []
    for copy in copies:
        formulas.copies.update(copy)
    _say("\n".join([*map(_move_line, moves), *map(updated, copies)]) or "No formula is pinned.")
    return 0


def _move_line(move: Move) -> str:
    old, new, forwards = move
    if old.commit == new.commit:
        return f"{new.name}: {new.commit[:10]} is up to date ({_followed(new)})"
    doubt = "" if forwards else "; it does not descend from the old commit"
    return f"{new.name}: {old.commit[:10]} -> {new.commit[:10]} ({_followed(new)}{doubt})"


def _followed(pin: Pinned) -> str:
    return pin.ref or "the default branch"


def list_formulas(config: Config, secrets: Secrets, folder: str) -> int:
    from localsalt.cli.terminal.copies import listed

    formulas = _formulas(config, secrets, folder)
    pins, others = formulas.pins.values(), listed(formulas.copies, list(formulas.pins))
    lines = (f"{pin.name}: {pin.commit[:10]} ({_followed(pin)} of {pin.url})" for pin in pins)
    _say(secrets.mask("\n".join(lines)) or "No formula is pinned.", *others)
    return 0


def remove_formulas(config: Config, secrets: Secrets, folder: str, names: Sequence[str]) -> int:
    formulas = _formulas(config, secrets, folder)
    pinned, copied = formulas.split(names)
    for copy in map(formulas.copies.look_at, copied):
        formulas.copies.require_unedited(copy, "delete the folder yourself, if they may go")
    removed = formulas.remove(pinned)
    for name in copied:
        formulas.copies.remove(name)
    lines = [f"{pin.name}: removed; it was at {pin.commit[:10]}" for pin in removed]
    _say(*lines, *(f"{name}: removed formulas/{name}" for name in copied))
    return 0
