"""The reports of `check`, `plan` and `explain`, for a terminal."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Collection, Iterator, Sequence

from localsalt.cli.output.style import Style
from localsalt.tools.review.changes import Changes, StateChange
from localsalt.tools.review.checking import Checked
from localsalt.tools.review.diffs import SECRET, Diff
from localsalt.tools.review.explaining import Explained
from localsalt.tools.review.findings import Dependence, Finding
from localsalt.tools.review.planning import Planned
from localsalt.tools.review.reactions import Reaction
from localsalt.tools.review.secret_changes import AccessChange
from localsalt.tools.review.secret_values import CHANGED, ValueChange

_MOST_NAMES = 8
_MANY_STRAYS = 3  # fewer are sooner mended than allowed
_NAMES_LINE = 90
_LONGEST_LINE = 1000
# Control characters, and those that break a line or turn its direction.
_UNSAFE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_COLORS = {"error": "red", "unverified": "yellow", "warning": "yellow"}
_COLORS |= {"+": "green", "-": "red", "~": "yellow", "@": "cyan"}
_ROLES = {"set": "set in", "overridden": "overrides", "merged": "merged with"}
SIGNS = {"added": "+", "removed": "-", "changed": "~"}
ENCRYPTED_ANEW = "Encrypted anew; without a key, nobody can tell whether the value is the same"
UNPREVIEWED = "Only the host can tell what these edits do"


def escaped(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: object) -> str:
    """The repository's text, unable to start a line of its own or to drive a terminal."""
    safe = escaped(str(text))
    return safe if len(safe) <= _LONGEST_LINE else f"{safe[:_LONGEST_LINE]}..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def listed(names: Sequence[str], most: int = _MOST_NAMES) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" * (len(names) > most))


def tally(changes: Changes) -> str:
    return ", ".join(f"{len(changes.of(change))} {change}" for change in SIGNS)


def access_verb(change: AccessChange) -> str:
    """Such as `2 keys gain access to`."""
    if not change.readers:
        return "It cannot be told who can read"
    is_one = len(change.readers) == 1 and " " not in change.change
    return f"{counted(len(change.readers), 'key')} {change.change}{'s' * is_one} access to"


def secrets_of(change: AccessChange) -> str:
    if change.is_every_secret and len(change.secrets) > 1:
        return f"every secret ({listed(change.secrets, 3)})"
    return listed(change.secrets, 20)


def readers_of(change: AccessChange) -> list[str]:
    """All of them, in lines of a readable length."""
    lines: list[str] = []
    for reader in change.readers:
        if lines and len(lines[-1]) + len(reader.label) < _NAMES_LINE:
            lines[-1] += f", {reader.label}"
        else:
            lines.append(reader.label)
    return lines


def verdict_on(value: ValueChange) -> str:
    return f"{'changed' if value.verdict == CHANGED else 'encrypted anew'}, but no profile gets it"


def verb_of(reaction: Reaction) -> str:
    return f"{'will' if reaction.is_certain else 'may'} {reaction.verb}"


def title_of(state: StateChange) -> str:
    name = f" {state.name}" if state.name != state.id else ""
    return f"{state.id}: {state.function}{name} (in {state.sls})"


def caption_of(diff: Diff) -> str:
    return f"{diff.change}{f'; {diff.note}' if diff.note else ''}"


def hosts_of(plan: Planned) -> list[str]:
    return [*(host for group in plan.groups for host in group.hosts), *plan.unchanged]


def on_hosts(hosts: Sequence[str], everybody: Collection[str]) -> str:
    return f" [{listed(hosts)}]" if 0 < len(hosts) < len(everybody) else ""


def checked(result: Checked, style: Style) -> str:
    lines = [_finding(finding, result.states, style) for finding in result.findings]
    lines += _dependences(result.dependences, result.states)
    if result.unchecked:
        names = one_line(listed(result.unchecked))
        lines += [*[""] * bool(lines), f"Not checked, since no profile gets them: {names}"]
    if result.lacks:
        lines += ["", style.paint("bold", "The tree names these, and localsalt lacks them:")]
        for kind in dict.fromkeys(need.kind for need in result.lacks):
            names = ", ".join(dict.fromkeys(it.name for it in result.lacks if it.kind == kind))
            lines += textwrap.wrap(
                escaped(f"{kind}: {names}"), 100, initial_indent="  ", subsequent_indent="      "
            )
    if advice := list(_advice(result)):
        lines += ["", *advice]
    whom = counted(len(result.states), "profile")
    if not result.has_profiles:
        whom = f"this machine ({one_line(*result.states)}), since hosts/ has no profile"
    counts = [counted(len(result.of(severity)), severity) for severity in ("error", "warning")]
    counts += [f"{len(result.of('unverified'))} unverified"] * bool(result.of("unverified"))
    summary = f"Checked {counted(sum(result.states.values()), 'state')} for {whom}: "
    return "\n".join([*lines, *[""] * bool(lines), summary + ", ".join(counts)])


def _advice(result: Checked) -> Iterator[str]:
    """For what a tree that comes from Salt meets most."""
    if sum(finding.stage == "argument" for finding in result.of("error")) >= _MANY_STRAYS:
        yield "With --allow-stray-arguments, an argument that its state lacks only warns."
    if any(finding.doubt.endswith("was not run") for finding in result.findings):
        yield "If you trust the tree, --use-this-machine runs its Python, and so checks more."
    if any("the config has no nodegroup" in finding.message for finding in result.findings):
        yield "Give nodegroups in the profiles, or name the master's config with --salt-config."


def planned(plan: Planned, style: Style) -> str:
    everybody = hosts_of(plan)
    lines = [f"Plan from {plan.base[:10] or 'nothing'} to {plan.head[:10] or 'the working tree'}"]
    lines += [_finding(finding, everybody, style) for finding in plan.findings]
    if plan.access or plan.unread_secrets:
        lines += ["", style.paint("bold", "Secrets"), *_secrets(plan, style)]
    for diff in plan.settings:
        lines += ["", *_diff(diff, "", style)]
    for group in plan.sections:
        heading = f"{one_line(listed(group.hosts, 50))}: {tally(group.changes)}"
        lines += ["", style.paint("bold", heading), *_changes(group.changes, style)]
    if plan.unchanged:
        lines += ["", f"No changes for {one_line(listed(plan.unchanged, 50))}"]
    return "\n".join(lines + _dependences(plan.dependences, everybody))


def explained(result: Explained) -> str:
    lines = []
    for key, is_set, value, sources in result.values:
        lines.append(f"{key}: {_value(value)}" if is_set else f"{key} is not set")
        for source in sources:
            verb = _ROLES[source.role] if is_set or source.role == "set" else "dropped from"
            is_repeated = source.role == "set" and (source.key, source.value) == (key, value)
            said = "" if is_repeated else f" ({source.key}: {_value(source.value)})"
            lines.append(f"  {verb} {source.location}{said}")
    if result.asks:
        lines += ["", f"The pillar got neutral answers to {', '.join(result.asks)}."]
    return "\n".join(map(one_line, lines))


def _value(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).replace(f'"{SECRET}"', SECRET)


def _finding(finding: Finding, everybody: Collection[str], style: Style) -> str:
    doubt = f" ({finding.doubt})" if finding.doubt else ""
    said = one_line(f"{finding.message}{doubt}{on_hosts(finding.hosts, everybody)}")
    place = f"{one_line(finding.location)}: " if finding.location.file else ""
    return f"{place}{style.paint(_COLORS[finding.severity], finding.severity)}: {said}"


def _dependences(dependences: list[Dependence], everybody: Collection[str]) -> list[str]:
    lines = [
        one_line(f"  {it.sls} ({it.file}): {', '.join(it.asks)}{on_hosts(it.hosts, everybody)}")
        for it in dependences
    ]
    return ["", "Each of these depends on the host, and got neutral answers:", *lines] * bool(lines)


def _secrets(plan: Planned, style: Style) -> Iterator[str]:
    for change in plan.access:
        heading = one_line(f"{access_verb(change)} {secrets_of(change)}")
        yield style.paint("red" if "gain" in change.change else "yellow", f"  {heading}")
        yield from (f"      {one_line(line)}" for line in readers_of(change))
        if change.note:
            yield f"      Note: {one_line(change.note)}"
    for value in plan.unread_secrets:
        yield one_line(f"  {value.name} in {value.file}: {verdict_on(value)}")


def _changes(changes: Changes, style: Style) -> Iterator[str]:
    yield from (f"  {one_line(note)}" for note in changes.notes)
    for state in changes.states:
        sign = SIGNS[state.change]
        yield style.paint(_COLORS[sign], f"  {sign} {one_line(title_of(state))}")
        if state.work:
            yield f"      {one_line(state.work)}"
        for diff in filter(None, (state.arguments, *state.files)):
            yield from _diff(diff, "      ", style)
    if changes.moved:
        yield f"  Runs at another point: {one_line(listed(changes.moved))}"
    yield from (f"  secret changed: {one_line(name)}" for name in changes.secrets)
    if changes.encrypted_anew:
        yield f"  {ENCRYPTED_ANEW}: {one_line(listed(changes.encrypted_anew, 50))}"
    for reaction in changes.reactions:
        said = f"{verb_of(reaction)} {reaction.name} (because of {listed(reaction.causes)})"
        yield style.paint("cyan", f"  {one_line(said)}")
    if changes.unpreviewed:
        yield f"  {UNPREVIEWED}:"
    for diff in changes.unpreviewed:
        yield from _diff(diff, "      ", style)


def _diff(diff: Diff, indent: str, style: Style) -> Iterator[str]:
    yield f"{indent}{one_line(diff.name)} ({one_line(caption_of(diff))})"
    for line in map(one_line, diff.diff.split("\n")[:-1]):
        color = _COLORS.get(line[:1])
        yield f"{indent}  {style.paint(color, line) if color else line}"
