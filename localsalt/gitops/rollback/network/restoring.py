"""The network's part in a rollback. It can be stopped at any point and run again."""

from __future__ import annotations

import errno
import re
from collections.abc import Callable, Sequence
from functools import partial

from localsalt.core.errors import HostError, describe
from localsalt.gitops.rollback.network import config_files, managers, resolver, snapshot
from localsalt.gitops.rollback.network.comparison import Comparison
from localsalt.gitops.rollback.network.kernel import Address, Link, Route, Rule
from localsalt.host import network_managers
from localsalt.host.network_managers import Manager
from localsalt.host.undo_journal import UndoJournal

Outcome = tuple[list[str], list[str]]  # what was restored, and the problems
_DONE_ALREADY = (errno.EEXIST, errno.ESRCH, errno.EADDRNOTAVAIL)
_NOTE = "touched_network"


class Restoring:
    """Call the public methods in the order in which they stand.

    The managers go first, so that they own what is theirs. What still differs is then set directly.
    """

    def __init__(self, saved: snapshot.Snapshot, journal: UndoJournal) -> None:
        self._saved, self._journal = saved, journal
        self._paths: list[str] = []  # of the managers' files that the revision has changed
        self._disturbed: set[str] = set()
        self._renewed: set[str] = set()  # the links that their managers have set up afresh
        self._raised: set[str] = set()  # and those that we have changed ourselves
        self._restored: list[str] = []
        self._problems: list[str] = []

    def survey(self) -> Outcome:
        """See what has changed, while the revision's files are still there."""
        found = self._compare()
        paths = config_files.changed(self._saved.files, found.now.files, found.is_same_boot)
        links = found.disturbed_links()
        links |= self._reconfigured(found, paths)
        if paths or links:  # a rollback that is cut short would not see them a second time
            self._journal.put(_NOTE, repr([paths, links]), {"paths": paths, "links": [*links]})
        for entry in self._journal.entries(_NOTE):
            self._paths += entry.facts["paths"]
            self._disturbed.update(entry.facts["links"])
        for link in (set(found.now.by_ifupdown) - set(self._saved.by_ifupdown)) & links:
            self._try(
                f"ifdown {link}", partial(network_managers.take_down, [Manager.IFUPDOWN], link)
            )
        return self._outcome()

    def restore_files(self) -> Outcome:
        """Put back the managers' files that no state wrote, which the journal has missed."""
        found = self._compare()
        for path in config_files.changed(self._saved.files, found.now.files, found.is_same_boot):
            self._try(path, partial(config_files.put_back, path, self._saved.files.get(path)))
        return self._outcome()

    def restore_links(self) -> Outcome:
        self._restore_links()
        return self._outcome()

    def hand_to_managers(self) -> Outcome:
        """Have the managers reload, and set up afresh the links that the revision has changed."""
        found = self._compare()
        has_hung_up = any(link not in found.now.profiles for link in self._dialled_profiles(found))
        if not (self._paths or self._disturbed or has_hung_up or managers.switched_off(found)):
            return self._outcome()
        running = network_managers.running()
        if running:
            names = " and ".join(manager.value for manager in running)
            self._try(f"reload {names}", partial(managers.reload, running, found, self._paths))
        for link in managers.in_order(self._saved, self._with_dependents(self._disturbed)):
            self._reapply(running, link)
        if Manager.NETWORK_MANAGER in running:
            for uuid in managers.hung_up(found, self._paths):
                self._try(f"bring up the profile {uuid}", partial(managers.dial, uuid))
        if Manager.NETWORKD in running:
            managers.wait_for_networkd(self._renewed)
        return self._outcome()

    def restore_the_rest(self) -> Outcome:
        """Set what still differs. Each step looks afresh: a route goes with its address."""
        self._restore_links()
        self._remove(self._compare().extra_addresses())
        self._add([it for it in self._compare().missing_addresses() if not it.is_advertised])
        self._remove(self._compare().extra_routes())
        self._add(self._compare().missing_routes())
        self._remove(self._compare().extra_rules())
        self._add(self._compare().missing_rules())
        for link in self._compare().links_without_their_router():
            managers.ask_for_routers(link)
        return self._outcome()

    def restore_resolver(self) -> Outcome:
        for path in resolver.paths_to_restore(self._compare(), self._journal):
            self._try(path, partial(config_files.put_back, path, self._saved.resolver[path]))
        return self._outcome()

    def _restore_links(self) -> None:
        for old, new in self._compare().renamed_links():
            self._try(f"the name of {old.name}", partial(old.take_name_back, new))
        for link in self._compare().made_links():
            self._try(f"remove the link {link.name}", partial(_remove, link))
        deleted = self._compare().deleted_links()
        for link in sorted(deleted, key=lambda link: bool(link.parent)):
            self._try(f"the link {link.name}", partial(_make, link))
        # A port goes back to its master first, since that may change the master's MTU.
        for wanted, now in sorted(self._compare().changed_links(), key=lambda it: not it[0].master):
            self._try(f"the link {wanted.name}", partial(_set_back, wanted, now))
            self._raised.add(wanted.name)

    def _compare(self) -> Comparison:
        return Comparison(self._saved, snapshot.take(), self._renewed, self._raised)

    def _dialled_profiles(self, found: Comparison) -> set[str]:
        return found.dialled.intersection(self._saved.profiles)

    def _reconfigured(self, found: Comparison, paths: list[str]) -> set[str]:
        """The links whose new files have taken effect in a way that no address shows."""
        saved, now = self._saved, found.now
        texts = "\n".join(
            side.files[path].text for side in (saved, now) for path in paths if path in side.files
        )
        words = set(re.findall(r"[\w.-]+", texts))
        has_new_servers = now.resolver != saved.resolver
        names = set()
        for name in {link.name for link in saved.links} - found.dialled - {"lo"}:
            is_named = name in words or saved.profiles.get(name) in words
            is_run_otherwise = _how_it_is_run(saved, name) != _how_it_is_run(now, name)
            if is_named and (has_new_servers or is_run_otherwise):
                names.add(name)
        return names

    def _with_dependents(self, names: set[str]) -> set[str]:
        """A bridge or bond that is set up afresh may let go of its ports."""
        profiles = self._saved.profiles
        return names | {
            it.name for it in self._saved.links if it.master in names and it.name in profiles
        }

    def _reapply(self, running: list[Manager], link: str) -> None:
        try:
            if managers.reapply(running, self._saved, link):
                self._renewed.add(link)
                self._restored.append(f"set {link} up afresh")
        except HostError as error:
            self._problems.append(f"set {link} up afresh: {' '.join(str(error).split())}")

    def _add(self, items: Sequence[Address | Route | Rule]) -> None:
        for item in items:
            self._try(str(item), item.add)

    def _remove(self, items: Sequence[Address | Route | Rule]) -> None:
        for item in items:
            self._try(f"remove {item}", item.remove)

    def _try(self, subject: str, step: Callable[[], None]) -> None:
        """One thing that cannot be put back must not keep the others from it."""
        try:
            step()
        except (OSError, HostError) as error:
            if getattr(error, "errno", None) not in _DONE_ALREADY:
                self._problems.append(f"{subject}: {' '.join(describe(error).split())}")
        else:
            self._restored.append(subject)

    def _outcome(self) -> Outcome:
        outcome = self._restored, self._problems
        self._restored, self._problems = [], []
        return outcome


def _how_it_is_run(side: snapshot.Snapshot, link: str) -> tuple[object, ...]:
    has_lease = any(it.link == link and it.lifetime is not None for it in side.addresses)
    return has_lease, link in side.with_dhcp, link in side.by_ifupdown, side.profiles.get(link)


def _remove(link: Link) -> None:
    try:
        link.remove()
    except OSError as error:
        if error.errno != errno.ENODEV:  # it went with its parent, or its other end
            raise


def _make(link: Link) -> None:
    if link.kind == "veth" and not link.parent:
        raise HostError("it was deleted, and its other end was not on this host")
    link.make()


def _set_back(wanted: Link, now: Link) -> None:
    try:
        if wanted.master != now.master:
            wanted.set_master()
        if wanted.mac != now.mac:
            wanted.set_mac()
        if wanted.mtu != now.mtu:
            wanted.set_mtu()
    finally:
        wanted.set_up(wanted.is_up)
