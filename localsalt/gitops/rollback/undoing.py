"""Notes what a new revision does to the host, and undoes as much of it as can be undone."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import HostError, describe
from localsalt.core.registry import traits_by_name
from localsalt.core.state_tag import make_tag
from localsalt.core.traits import Undo
from localsalt.gitops.rollback import firewall, services, sysctls
from localsalt.gitops.rollback.files import guard_folder, restore_files
from localsalt.gitops.rollback.network import resolver, snapshot
from localsalt.host import commands, files, made
from localsalt.host.undo_journal import UndoJournal

if TYPE_CHECKING:
    from localsalt.gitops.rollback.containers import Containers
    from localsalt.gitops.rollback.network.restoring import Restoring

_FIREWALLD = "/etc/firewalld"
_CAPTURES: dict[str, Callable[[], Any]] = {
    "sysctls": sysctls.capture,
    "services": services.capture,
    "firewall": firewall.capture,
}


class Undone(NamedTuple):
    """What a rollback has put back, and a line for each thing that it could not."""

    restored: list[str]
    not_undone: list[str]


def capture_host(journal: UndoJournal) -> None:
    """Save the sysctls, the services, the firewall and the network in the undo journal."""
    captures = _CAPTURES | ({"network": snapshot.capture} if _owns_the_network(journal) else {})
    for name, capture in captures.items():
        try:
            journal.put(name, name, {"saved": capture()})
        except (OSError, HostError) as error:
            journal.gaps.append(f"the state of the {name} could not be saved: {describe(error)}")
    guard_folder(journal, _FIREWALLD)
    if files.has_selinux():
        from localsalt.gitops.rollback import selinux

        selinux.capture(journal)


def _owns_the_network(journal: UndoJournal) -> bool:
    """A config under `root_dir` is not the whole machine's, and neither is its network."""
    return journal.config["root_dir"] == "/" and os.geteuid() == 0


@contextmanager
def journalling(journal: UndoJournal, ctx: Context) -> Iterator[None]:
    """Within the block, note in the undo journal each state and file that changes the host."""

    def note_state(low: dict[str, Any]) -> None:
        facts = {key: str(low[key]) for key in ("state", "__id__", "name", "fun")}
        # Masked now: a process that resumes the rollback never learns this revision's secrets.
        shown = ctx.secrets.mask("{state}.{fun} {__id__}".format_map(facts))
        undo = traits_by_name("states", _function(facts)).undo
        parts = [part.name for part in undo]
        journal.put("state", _tag(facts), facts | {"shown": shown, "undo": parts})

    ctx.run.changed_earlier = {_tag(entry.facts) for entry in journal.entries("state")}
    ctx.run.before_change = note_state
    with files.journalled(journal):
        yield
    with suppress(OSError, HostError):  # the note only helps a rollback to choose
        resolver.note_what_the_states_wrote(journal)


def _tag(facts: dict[str, Any]) -> str:
    return make_tag(facts["state"], facts["__id__"], facts["name"], facts["fun"])


def _function(facts: dict[str, Any]) -> str:
    return f"{facts['state']}.{facts['fun']}"


def _undo_of(facts: dict[str, Any]) -> Undo:
    """What the state of a journal's entry has declared."""
    try:
        if "undo" not in facts:  # version 0.1.0 noted only the name
            return traits_by_name("states", _function(facts)).undo
        return reduce(operator.or_, (Undo[name] for name in facts["undo"]), Undo.IMPOSSIBLE)
    except (KeyError, ImportError):  # a later version's kind of undoing, or a broken install
        return Undo.IMPOSSIBLE


def _containers_in(journal: UndoJournal) -> Containers | None:
    for entry in journal.entries("engine"):
        from localsalt.gitops.rollback.containers import Containers

        return Containers(journal, entry.facts["options"])
    return None


class Undoing:
    """Takes back what an undo journal holds.

    Call `restore`, then apply the healthy revision, then call `finish`.
    """

    def __init__(self, journal: UndoJournal) -> None:
        self._journal = journal
        self._undone = Undone([], [])
        self._states = [(it.facts, _undo_of(it.facts)) for it in journal.entries("state")]
        self._units = services.from_data(self._saved("services"))
        self._touched = services.units_named(
            [facts["name"] for facts, undo in self._states if Undo.SERVICES in undo]
        )
        self._containers = _containers_in(journal)
        self._owes_containers = False

    def restore(self) -> None:
        """Put back the services, files, sysctls, network, firewall and containers."""
        units, touched, network = self._units, self._touched, self._network()
        if files.has_selinux() and (saved := self._saved("selinux")):
            from localsalt.gitops.rollback import selinux

            # First, since enforcing may forbid the steps that follow.
            self._step("SELinux", lambda: selinux.restore_mode(saved["mode"]))
        if network:
            self._step("network", network.survey)
        if self._containers:
            self._step("containers", self._containers.withdraw)
        if units:
            self._step("services", lambda: services.stop_strangers(units, touched))
        self._step("files", lambda: restore_files(self._journal))
        self._step("the record of what was made", self._restore_what_was_made)
        if files.has_selinux():  # before any service is started under the wrong rules
            self._restore_selinux()
        if network:
            self._step("network", network.restore_files)
            self._step("network", network.restore_links)  # each link has sysctls of its own
        if values := self._saved("sysctls"):
            self._step("sysctls", lambda: sysctls.restore(values))
        if units:
            self._step("services", lambda: services.bring_back(units, touched))
            if "firewalld.service" in units.running:
                self._step("firewalld", self._reload_firewalld)
        if network:
            self._step("network", network.hand_to_managers)
            self._step("network", network.restore_the_rest)
            self._step("resolver", network.restore_resolver)
        if (rulesets := self._saved("firewall")) is not None:  # last: services load rules too
            self._step("firewall", lambda: self._restore_firewall(rulesets))
        if self._containers:
            self._step("containers", self._bring_back_containers_if_we_can)

    def finish(self) -> Undone:
        """Restart the services that were touched, and sum up the rollback."""
        if units := self._units:
            self._step("services", lambda: services.restart(units, self._touched))
        if self._containers and self._owes_containers:
            self._step("containers", self._containers.bring_back)
        lasting = [facts["shown"] for facts, undo in self._states if undo is Undo.IMPOSSIBLE]
        problems = [*lasting, *self._undone.not_undone, *self._journal.gaps]
        return Undone(self._undone.restored, list(dict.fromkeys(problems)))

    def _saved(self, name: str) -> Any:
        return next((entry.facts["saved"] for entry in self._journal.entries(name)), None)

    def _network(self) -> Restoring | None:
        from localsalt.gitops.rollback.network.restoring import Restoring

        saved = self._saved("network") if _owns_the_network(self._journal) else None
        return Restoring(snapshot.from_data(saved), self._journal) if saved else None

    def _restore_what_was_made(self) -> tuple[list[str], list[str]]:
        made.restore(self._journal)
        return [], []

    def _restore_selinux(self) -> None:
        from localsalt.gitops.rollback import selinux

        if saved := self._saved("selinux"):
            self._step("SELinux", lambda: selinux.restore_rules(self._journal, saved["rules"]))
            self._step("SELinux", lambda: selinux.restore_booleans(saved["booleans"]))
        elif any(Undo.SELINUX in undo for _, undo in self._states):
            self._step("SELinux", selinux.relax_if_off_at_boot)

    def _restore_firewall(self, rulesets: dict[str, str]) -> tuple[list[str], list[str]]:
        """A container that comes back may get another address, so its rules are the engine's."""
        if not self._containers:
            return firewall.restore(rulesets)
        from localsalt.gitops.rollback import engine_rules

        live, done = firewall.capture(), Undone([], [])
        if not engine_rules.are_all_that_differs(rulesets, live):
            done = Undone(*firewall.restore(engine_rules.with_the_live_ones(rulesets, live)))
        if engine_rules.have_been_flushed(rulesets, live):
            self._step("the rules of containers", self._containers.rewrite_firewall_rules)
        return done

    def _bring_back_containers_if_we_can(self) -> tuple[list[str], list[str]]:
        """The engine may not answer until the healthy revision has run, and restarted it."""
        assert self._containers
        try:
            return self._containers.bring_back()
        except HostError:
            self._owes_containers = True
            return [], []

    def _reload_firewalld(self) -> tuple[list[str], list[str]]:
        """Have firewalld reload, if its config or the rules have changed.

        Or it would go on from the rules that it remembers, and write them out again.
        """
        edited = any(path.startswith(f"{_FIREWALLD}/") for path in self._undone.restored)
        changed = any(Undo.FIREWALLD in undo for _, undo in self._states)
        if not (edited or changed or firewall.capture() != self._saved("firewall")):
            return [], []
        commands.check(["firewall-cmd", "--reload"], timeout=120)
        return ["reload firewalld"], []

    def _step(self, subject: str, step: Callable[[], tuple[list[str], list[str]]]) -> None:
        """Do one part of the rollback, and note what came of it.

        One part that fails must not keep the others from being put back.
        """
        try:
            restored, problems = step()
        except (OSError, HostError) as error:
            restored, problems = [], [f"{subject}: {describe(error)}"]
        self._undone.restored.extend(restored)
        self._undone.not_undone.extend(problems)
