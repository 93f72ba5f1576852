"""Puts /etc/resolv.conf back, unless a DHCP client or a modem has written it meanwhile."""

from __future__ import annotations

from typing import TYPE_CHECKING

from localsalt.gitops.rollback.network import config_files, snapshot
from localsalt.host.undo_journal import UndoJournal

if TYPE_CHECKING:
    from localsalt.gitops.rollback.network.comparison import Comparison

_NOTE = "written_resolver"


def note_what_the_states_wrote(journal: UndoJournal) -> None:
    """Call it as the states end. After a later lease or call, the writer could not be told."""
    for entry in journal.entries("network"):
        saved, now = snapshot.from_data(entry.facts["saved"]), config_files.read_resolver()
        if now == saved.resolver:
            return
        from localsalt.gitops.rollback.network.comparison import Comparison

        if not Comparison(saved, snapshot.take()).has_changed_by_itself():
            texts = [file.text for file in now.values()]
            journal.put(_NOTE, repr(texts), {"texts": texts})


def paths_to_restore(found: Comparison, journal: UndoJournal) -> list[str]:
    written = [text for entry in journal.entries(_NOTE) for text in entry.facts["texts"]]
    paths = []
    for path, saved in found.saved.resolver.items():
        now = config_files.read_file(path)
        if now == saved or (path.startswith("/run/") and not found.is_same_boot):
            continue
        may_be_a_clients = now and not (now.is_a_link or saved.is_a_link or now.text in written)
        if not (may_be_a_clients and found.has_changed_by_itself()):
            paths.append(path)
    return paths
