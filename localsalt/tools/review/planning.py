"""`plan`: what going from one commit to another would change, for every profile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from localsalt.fileserver.manifest import Manifest
from localsalt.secrets.age import Identity
from localsalt.secrets.sops.loading import SEALED_FILES
from localsalt.tools.review import diffs, secret_changes, spreading
from localsalt.tools.review.changes import Changes, between
from localsalt.tools.review.compiling import Compiled, compile_for, compile_once
from localsalt.tools.review.diffs import Diff
from localsalt.tools.review.findings import (
    STOPS_THE_RUN,
    Dependence,
    Finding,
    in_reading_order,
    merged,
)
from localsalt.tools.review.grouping import Group as Group
from localsalt.tools.review.grouping import groups_of, sections_of
from localsalt.tools.review.profiles import Profile
from localsalt.tools.review.repository import Repository
from localsalt.tools.review.reviewer import Opened, Reviewer
from localsalt.tools.review.secret_changes import AccessChange, SecretChanges
from localsalt.tools.review.secret_values import CHANGED, SAME, UNKNOWN, ValueChange

_UNPLANNED = "The head does not compile, so these hosts would run nothing."


class Planned(NamedTuple):
    base: str  # commits; empty for no commit at all, or for the working tree
    head: str
    groups: list[Group]  # each host is in one
    unchanged: list[str]  # hosts
    settings: list[Diff]  # of localsalt.yaml and of the set of profiles
    findings: list[Finding]  # of the head, warnings aside
    dependences: list[Dependence]
    sections: Sequence[Group] = ()  # each change is in one
    access: Sequence[AccessChange] = ()
    unread_secrets: Sequence[ValueChange] = ()  # they may have changed, but no profile gets them

    @property
    def complete(self) -> bool:
        """A stray argument or an unknown function is for `check` to fail on: it hides nothing."""
        stages = (*STOPS_THE_RUN, "template")
        return not any(it.severity == "error" and it.stage in stages for it in self.findings)

    def as_data(self) -> dict[str, Any]:
        return {
            "ok": self.complete,
            "base": self.base or None,
            "head": self.head or None,
            "groups": [group.as_data() for group in self.groups],
            "unchanged": self.unchanged,
            "settings": [diff.as_data() for diff in self.settings],
            "errors": [it.as_data() for it in self.findings if it.severity == "error"],
            "unverified": [it.as_data() for it in self.findings if it.severity == "unverified"],
            "depends_on_host": [dependence._asdict() for dependence in self.dependences],
            "access": [change.as_data() for change in self.access],
            "unread_secrets": [
                {"file": it.file, "name": it.name, "value": it.verdict}
                for it in self.unread_secrets
            ],
        }


def plan(
    reviewer: Reviewer,
    folder: str,
    base_name: str,
    head_name: str | None,
    identities: Sequence[Identity] = (),
) -> Planned:
    """With no `head_name`, the head is the working tree. `identities` serve to compare secrets."""
    repository = Repository.around(folder)
    if head_name is None and ".." in base_name:
        base_name, head_name = repository.ends_of(base_name)
    base = reviewer.open(repository.at(base_name))
    head = reviewer.open(repository.at(head_name) if head_name else repository.on_disk())
    parsed = reviewer.caches.once(SEALED_FILES, dict)
    secrets = secret_changes.between(base.version, head.version, list(identities), parsed)
    comparer = _Comparer(reviewer, base, head, secrets)
    profiles = _profiles(reviewer, base, head)
    # The tree's own Python, and the fetching of submodules, are kept to one process.
    if reviewer.trusting or base.version.submodules or head.version.submodules:
        outcomes = spreading.one_by_one(comparer.outcome, profiles)
    else:
        outcomes = spreading.for_each(comparer.outcome, profiles, reviewer.secrets)
    comparer.require_sound()
    by_host = {outcome.host: outcome.changes for outcome in outcomes}
    findings = [*head.findings, *(it for outcome in outcomes for it in outcome.findings)]
    tokens_read = {token for outcome in outcomes for token in outcome.tokens}
    affected = {host: changes for host, changes in by_host.items() if changes != Changes()}
    return Planned(
        base.version.pin.commit,
        head.version.pin.commit,
        groups_of(affected),
        [host for host in by_host if host not in affected],
        [*_settings(base, head), *secrets.rule_edits],
        in_reading_order(finding for finding in findings if finding.severity != "warning"),
        merged(it for outcome in outcomes for it in outcome.dependences),
        sections_of(affected),
        secrets.access,
        [it for it in secrets.values if it.verdict != SAME and it.new_token not in tokens_read],
    )


def _profiles(reviewer: Reviewer, base: Opened, head: Opened) -> list[Profile]:
    side = head if head.has_profiles else base
    return list(side.profiles.values()) if side.has_profiles else [reviewer.this_machine()]


class _Outcome(NamedTuple):
    """Of one profile. The last three are of the head."""

    host: str
    changes: Changes
    findings: list[Finding]
    dependences: list[Dependence]
    tokens: list[str]  # of the secrets that it gets


class _Comparer:
    def __init__(
        self, reviewer: Reviewer, base: Opened, head: Opened, secrets: SecretChanges
    ) -> None:
        self._reviewer, self._base, self._head = reviewer, base, head
        # With the head's token in the base too, a rekey changes no file, nor a digest of a secret.
        self._stands_for = {
            it.old_token: it.new_token for it in secrets.values if it.verdict != CHANGED
        }
        self._doubtful = {it.new_token for it in secrets.values if it.verdict == UNKNOWN}

    def outcome(self, profile: Profile) -> _Outcome:
        after = compile_for(self._reviewer, self._head, profile)
        changes = self._changes(self._base.profiles.get(profile.id, profile), after)
        self.require_sound()
        tokens = [secret.token for secret in after.secrets]
        return _Outcome(profile.id, changes, after.findings, after.dependences, tokens)

    def require_sound(self) -> None:
        self._base.version.require_sound()
        self._head.version.require_sound()

    def _changes(self, profile: Profile, after: Compiled) -> Changes:
        """From the base, as it compiles for `profile`."""
        base, head = self._base, self._head
        if after.stops or _is_broken(head):
            return Changes(notes=(_UNPLANNED,))
        before = compile_once(self._reviewer, base, profile, self._stands_for)
        changes = between(before, after, head.manifest, self._doubtful)
        broken = [it for it in [*base.findings, *before.findings] if _hides_states(it)]
        if broken and base.version.pin.commit:
            first = f"{broken[0].location}: {diffs.without_tokens(broken[0].message)}"
            note = f"The base does not compile in full, so what it lacks shows as added ({first})."
            return changes._replace(notes=(note,)) if changes.states or before.stops else changes
        return changes


def _is_broken(opened: Opened) -> bool:
    return any(finding.stage == "manifest" for finding in opened.findings)


def _hides_states(finding: Finding) -> bool:
    return finding.severity != "warning" and finding.stage in (*STOPS_THE_RUN[1:], "template")


def _settings(base: Opened, head: Opened) -> Iterator[Diff]:
    old, new = _sections(base.manifest), _sections(head.manifest)
    if base.packages or head.packages:
        from localsalt.tools.review.packages import pins_in

        old["python"], new["python"] = pins_in(base.packages), pins_in(head.packages)
    for key in old if head.manifest.text or not _is_broken(head) else ():
        if old[key] != new[key]:
            sides = ({key: side[key]} if side[key] else {} for side in (old, new))
            found = diffs.of_values(f"localsalt.yaml: {key}", *sides)
            is_urgent = key == "urgent" and new[key]
            yield (
                found._replace(note="every wave takes this commit at once") if is_urgent else found
            )
    if not any(finding.stage == "profile" for finding in head.findings):
        for host in sorted(base.profiles.keys() ^ head.profiles.keys()):
            yield Diff(f"profile {host}", "added" if host in head.profiles else "removed")


def _sections(manifest: Manifest) -> dict[str, Any]:
    return {
        "formulas": {
            it.name: {"url": it.url, "commit": it.commit} | ({"path": it.path} if it.path else {})
            for it in manifest.formulas
        },
        "layout": {
            key: [root or "." for root in roots]
            for key, roots in manifest.layout._asdict().items()
            if roots is not None
        },
        "health": list(manifest.health),
        "rollout": list(manifest.rollout),
        "urgent": manifest.urgent,
        "confirm_within": manifest.confirm_within,
        "let_go": manifest.let_go,
        "windows": dict(manifest.windows),
        "reboot": manifest.reboot,
        "channels": list(manifest.channels),
        "prune": list(manifest.prune),
        "report": dict(manifest.report),
    }
