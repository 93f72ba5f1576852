"""Works out which files and links a new declaration changes."""

from __future__ import annotations

import difflib
import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

from localsalt.core.context import Context
from localsalt.core.errors import HostError, UsageError
from localsalt.host import files
from localsalt.host.network_managers import Manager
from localsalt.modules.ip import choosing, declared, kernel, resolver
from localsalt.modules.ip.choosing import FORMATS
from localsalt.modules.ip.declared import Declared
from localsalt.modules.ip.model import HEADER, Link

_CLOUD_INIT = "/etc/cloud/cloud.cfg.d/99-localsalt-network.cfg"


def is_own_file(path: str) -> bool:
    """Whether only the network states write this file. Each such has `localsalt` in its name."""
    patterns = [pattern for format_ in FORMATS.values() for pattern in format_.paths("*")]
    return any(fnmatchcase(path, it) for it in (*patterns, _CLOUD_INIT, resolver.DHCLIENT_HOOK))


class Change:
    """The way from what is stored to `wanted`. Making one only looks at the host.

    The link `subject` and its ports are also checked for files that somebody has edited.
    """

    def __init__(self, ctx: Context, wanted: Declared, subject: str | None = None) -> None:
        self._stored = declared.read()
        self.old, self.new = self._stored.links(), wanted.links()
        self.managers = dict(self._stored.managers)
        self.texts: dict[str, str | None] = {}  # the files that differ; None removes one
        self.others: dict[str, str] = {}  # files that are not ours, as they have to become
        names = {**self.old, **self.new}
        self.touched = {name for name in names if self.old.get(name) != self.new.get(name)}
        self.own = [*self.new[subject].ports, subject] if subject and subject in self.new else []
        scope = [name for name in names if name in self.touched or name in self.own]
        for name in scope:
            self.managers[name] = choosing.manager_for(ctx, self._kin(name), self.managers).value
        for name in scope:
            self._plan(name)
        self._keep_cloud_init_out(ctx)
        self._want(resolver.render(self._without_a_resolver(ctx)))
        managers = {name: self.managers[name] for name in self.new}
        self.declared = wanted._replace(managers=managers)

    @property
    def is_needed(self) -> bool:
        return bool(self.texts or self.others) or self.declared != self._stored

    def manager(self, name: str) -> Manager:
        return Manager(self.managers[name])

    def rendered(self, name: str) -> dict[str, str]:
        """The link's own files."""
        manager = self.managers[name]
        peers = {key: link for key, link in self.new.items() if self.managers.get(key) == manager}
        return FORMATS[self.manager(name)].render(self.new[name], peers)

    def _kin(self, name: str) -> list[str]:
        """The link, and all that it is joined to. They must share a manager."""
        pairs = [(link.name, below) for link in self.new.values() for below in link.rests_on]
        found = [name]
        for known in found:
            found += [it for pair in pairs if known in pair for it in pair if it not in found]
        return found

    def _plan(self, name: str) -> None:
        format_ = FORMATS[self.manager(name)]
        texts: dict[str, str | None] = dict.fromkeys(format_.paths(name))
        link = self.new.get(name)
        if link is None:  # it was only a port, and is one no longer
            if self.manager(name) is not Manager.NETPLAN:  # whose one file its master rewrites
                self._want(texts)
            return
        self._check(link)
        before = dict(self.others)
        format_.make_way(link, self.others)
        if self._want(texts | self.rendered(name)) or self.others != before:
            self.touched.add(name)
        for parent in (link.parent, self.old.get(name, link).parent):
            if parent and parent in self.new:  # systemd-networkd lists VLANs in the parent's file
                self._want(self.rendered(parent))

    def _check(self, link: Link) -> None:
        manager = self.manager(link.name)
        if link.hooks and manager is not Manager.IFUPDOWN:
            raise UsageError(f"only ifupdown runs up_cmds and the like; here it is {manager.value}")
        if link.parent and link.parent not in self.new:
            raise UsageError(f"{link.parent} needs a network.managed state that runs first")
        if kernel.is_wireless(link.name):
            raise HostError(f"{link.name} is wireless, and would lose its network's name and key")

    def _want(self, texts: dict[str, str | None] | dict[str, str]) -> bool:
        differing = {path: text for path, text in texts.items() if files.read_text(path) != text}
        self.texts.update(differing)
        return bool(differing)

    def _keep_cloud_init_out(self, ctx: Context) -> None:
        """It would write its file again. In an image it has yet to set the other links up."""
        is_its_file = any("cloud-init" in os.path.basename(path) for path in self.others)
        if ctx.live and is_its_file and os.path.isdir(os.path.dirname(_CLOUD_INIT)):
            self._want({_CLOUD_INIT: f"{HEADER}\nnetwork: {{config: disabled}}\n"})

    def _without_a_resolver(self, ctx: Context) -> Iterable[Link]:
        """NetworkManager writes resolv.conf itself, also when netplan has told it what to do."""
        served = [Manager.NETWORK_MANAGER]
        if Manager.NETWORK_MANAGER in choosing.running(ctx):
            served.append(Manager.NETPLAN)
        return [link for name, link in self.new.items() if self.manager(name) not in served]

    def diff(self) -> str:
        """Of our own files only: the others may hold passwords."""
        lines: list[str] = []
        for path, text in self.texts.items():
            old, new = (files.read_text(path) or "").splitlines(), (text or "").splitlines()
            lines += difflib.unified_diff(old, new, path, path, lineterm="")
        return "\n".join(lines)

    def check_links_exist(self) -> None:
        """A misspelt name must fail before any other link is touched."""
        for name, link in self.new.items():
            is_needed = link.enabled and not link.device and not link.may_be_absent
            if name in self.touched and is_needed and not kernel.exists(name):
                raise HostError(f"there is no link {name}; if it comes and goes, say hotplug: true")
