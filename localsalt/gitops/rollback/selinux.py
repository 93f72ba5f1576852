"""SELinux's mode, booleans, ports and file contexts, whatever changes them."""

from __future__ import annotations

import os

from localsalt.core.errors import HostError, describe
from localsalt.host import commands, files, selinux
from localsalt.host.undo_journal import UndoJournal

# What semanage and `setsebool -P` have added to the policy. Reading these takes no time, where
# `semanage export` takes seconds, and cannot import a port that overrides the policy's own.
_LOCAL_RULES = ("booleans.local", "ports.local", "file_contexts.local")
_STORES = ("/var/lib/selinux", "/etc/selinux")


def capture(journal: UndoJournal) -> None:
    """Save the settings in the undo journal."""
    try:
        rules = {path: files.read_text(path) or "" for path in _rule_files()}
        saved = {"mode": selinux.mode(), "booleans": selinux.booleans(), "rules": rules}
        journal.put("selinux", "selinux", {"saved": saved})
        journal.note(files.resolve(selinux.CONFIG))
    except (OSError, HostError) as error:
        journal.gaps.append(f"SELinux's settings could not be saved: {describe(error)}")


def _rule_files() -> list[str]:
    stores = (f"{top}/{selinux.setting('SELINUXTYPE')}/active" for top in _STORES)
    return [f"{store}/{name}" for store in stores if os.path.isdir(store) for name in _LOCAL_RULES]


def restore_mode(wanted: str) -> tuple[list[str], list[str]]:
    if selinux.mode() == wanted:
        return [], []
    selinux.enforce(wanted == selinux.ENFORCING)
    return [f"SELinux mode {wanted}"], []


def relax_if_off_at_boot() -> tuple[list[str], list[str]]:
    """For a revision that turned SELinux on: until the next boot, permissive is as near as off."""
    if selinux.mode_at_boot() == selinux.ENFORCING:
        return [], []
    return restore_mode(selinux.PERMISSIVE)


def restore_rules(journal: UndoJournal, saved: dict[str, str]) -> tuple[list[str], list[str]]:
    changed = {path: text for path, text in saved.items() if (files.read_text(path) or "") != text}
    if changed:  # noted first, so that a rollback which is cut short still builds the policy
        journal.put("policy", "selinux", {})
    elif not journal.entries("policy"):
        return [], []
    for path, text in changed.items():
        files.write(path, text)
    commands.check(["semodule", "--build"])
    return ["SELinux policy"], []


def restore_booleans(saved: dict[str, str]) -> tuple[list[str], list[str]]:
    changed = sorted(
        name for name, now in selinux.booleans().items() if saved.get(name, now) != now
    )
    if changed:
        commands.check(["setsebool", *(f"{name}={saved[name]}" for name in changed)])
    return [f"SELinux boolean {name}" for name in changed], []
