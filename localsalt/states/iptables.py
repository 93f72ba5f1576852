"""Packet filter rules, through iptables (`family` ipv4) or ip6tables (ipv6).

Arguments:
    name: Only a label.
    table: The table, such as `filter` or `nat`.
    family: `ipv4` or `ipv6`.
    chain: The chain, such as `INPUT`.
    save: True writes all running rules to the file that the system loads at boot. A path writes
        them there.
    ...: Any other argument is an option of the rule, under its name in iptables, such as `source`,
        `dport`, `match` or `comment`. A value that starts with `!` is negated.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import HostError, UsageError
from localsalt.core.outcome import Applied, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import _accounts
from localsalt.modules.iptables import chains, saved
from localsalt.modules.iptables.rules import program, rule_text
from localsalt.states._netfilter import decide


class _Rule(NamedTuple):
    name: str
    table: str
    chain: str
    family: str
    position: int | None
    save: Any
    text: str

    def __str__(self) -> str:
        what = f"`{self.text}`" if self.text else f"rule {self.position}"
        return f"{what} in the chain {self.chain} of {self.table} ({self.family})"

    def exists(self, ctx: Context) -> bool:
        if not self.text:
            return chains.rule_count(ctx, self.table, self.chain, self.family) >= (
                self.position or 1
            )
        return chains.check(ctx, self.table, self.chain, self.text, self.family)


def _rule(verb: str, given: dict[str, Any]) -> _Rule:
    options = dict(given)
    if not options.get("chain"):
        raise UsageError(f"iptables.{verb} needs the argument 'chain'")
    place = [str(options.pop(key)) for key in ("name", "table", "chain", "family")]
    given = options.pop("position", None)
    position = None if verb == "append" else _accounts.number("position", given)
    if verb == "insert" and not position:
        raise UsageError("iptables.insert needs a position, such as 1")
    text = rule_text(options)
    if text or not (verb == "delete" and position):
        chains.words_of(text)
    return _Rule(place[0], place[1], place[2], place[3], position, options.get("save"), text)


def _filename(save: Any) -> str | None:
    return None if save is True else str(save)


def _saving(ctx: Context, save: Any, family: str) -> list[Callable[[], object]]:
    return [partial(saved.save, ctx, _filename(save), family)] if save else []


def _one(ctx: Context, verb: str, rule: _Rule) -> Outcome:
    name, table, chain, family, position, save, text = rule
    steps: dict[str, Callable[[], object]] = {
        "append": partial(chains.append, ctx, table, chain, text, family),
        "insert": partial(chains.insert, ctx, table, chain, position, text, family),
        "delete": partial(
            chains.delete, ctx, table, chain, None if text else position, text, family
        ),
    }
    wanted = verb != "delete"
    outcome = decide(
        ctx,
        program(family),
        name,
        f"{verb} {rule}",
        lambda: rule.exists(ctx) == wanted,
        steps[verb],
        *_saving(ctx, save, family),
    )
    must_be_saved = isinstance(outcome, Converged) and save and wanted
    if not must_be_saved or saved.is_saved(ctx, _filename(save), family):
        return outcome

    def save_only() -> None:
        saved.save(ctx, _filename(save), family)

    return Pending({}, save_only, "save the running rules")


def _several(ctx: Context, verb: str, rules: list[_Rule]) -> Outcome:
    outcomes = [_one(ctx, verb, rule) for rule in rules]
    pending = [outcome for outcome in outcomes if isinstance(outcome, Pending)]
    if not pending:
        return outcomes[0] if outcomes else Converged("There are no rules")

    def apply() -> Applied:
        changed: list[str] = []
        try:
            for rule in rules:
                # Looked at again, since the list may hold a rule twice.
                outcome = _one(ctx, verb, rule._replace(save=False))
                if isinstance(outcome, Pending):
                    outcome.apply()
                    changed.append(rule.name)
            for filename, family in {(_filename(r.save), r.family) for r in rules if r.save}:
                saved.save(ctx, filename, family)
        except HostError as error:
            # The rest are left out: a final DROP without the ACCEPT before it locks everyone out.
            return Failed(str(error), {"locale": changed} if changed else {})
        return {"locale": changed} if changed else {}

    return Pending({}, apply, "; ".join(dict.fromkeys(outcome.action for outcome in pending)))


def _rules(ctx: Context, verb: str, given: dict[str, Any]) -> Outcome:
    if "rules" not in given:
        return _one(ctx, verb, _rule(verb, given))
    listed = as_list(given.pop("rules"))
    if not all(isinstance(own, dict) for own in listed):
        raise UsageError("each item of rules must be a mapping of arguments")
    return _several(ctx, verb, [_rule(verb, given | own) for own in listed])


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def append(
    ctx: Context, name: str, table: str = "filter", family: str = "ipv4", **rule: Any
) -> Outcome:
    """Make sure that `chain` has a rule, adding it at the end.

    Arguments:
        chain: The chain, such as `INPUT`. It must be given.
        jump: What becomes of a packet that matches, such as `ACCEPT`. Also called `target`.
        protocol: The protocol, such as `tcp`. Also called `proto`.
        connstate: The states of the connection, such as `NEW` or `RELATED,ESTABLISHED`.
        if, of: The interface by which a packet comes in, and that by which it goes out.
        save: True writes all running rules to the file that the system loads at boot. A path writes
            them there.
        rules: A list of mappings, each with the arguments of one rule. The state's own arguments
            are their defaults.

    Example:
        allow-https:
          iptables.append:
            - chain: INPUT
            - protocol: tcp
            - dport: 443
            - jump: ACCEPT
            - save: true
    """
    if rule.get("position") not in (None, "", "last"):
        ctx.warn(f"{name}: iptables.append has no position; did you mean iptables.insert?")
    return _rules(ctx, "append", {"name": name, "table": table, "family": family, **rule})


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def insert(
    ctx: Context, name: str, table: str = "filter", family: str = "ipv4", **rule: Any
) -> Outcome:
    """Make sure that `chain` has a rule, adding it at `position`.

    A rule that is elsewhere in the chain stays there.

    Arguments:
        position: Where the rule goes: 1 is first, and -1 is before the last. It must be given.
        ...: The arguments of `iptables.append`.
    """
    return _rules(ctx, "insert", {"name": name, "table": table, "family": family, **rule})


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def delete(
    ctx: Context, name: str, table: str = "filter", family: str = "ipv4", **rule: Any
) -> Outcome:
    """Make sure that `chain` does not have a rule, wherever it stands.

    Arguments:
        position: With no rule given, delete whatever stands at this place, in every run.
        ...: The arguments of `iptables.append`.
    """
    return _rules(ctx, "delete", {"name": name, "table": table, "family": family, **rule})


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def chain_present(ctx: Context, name: str, table: str = "filter", family: str = "ipv4") -> Outcome:
    """Make sure that a chain exists.

    Arguments:
        name: The chain.
    """
    return decide(
        ctx,
        program(family),
        name,
        f"add the chain {name} to {table} ({family})",
        lambda: chains.check_chain(ctx, table, name, family),
        lambda: chains.new_chain(ctx, table, name, family),
    )


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def chain_absent(ctx: Context, name: str, table: str = "filter", family: str = "ipv4") -> Outcome:
    """Make sure that a chain does not exist. Its rules go with it.

    Arguments:
        name: The chain.
    """

    def check_removable() -> None:
        # Found out first, or the chain would be left in use but empty.
        for words in chains.listing(ctx, table, family):
            if words[:2] == ["-P", name]:
                raise HostError(f"the chain {name} is built in")
            if " ".join(words).endswith((f" -j {name}", f" -g {name}")):
                raise HostError(f"the chain {name} is in use: {' '.join(words)}")

    return decide(
        ctx,
        program(family),
        name,
        f"remove the chain {name} from {table} ({family})",
        lambda: not chains.check_chain(ctx, table, name, family),
        check_removable,
        lambda: chains.flush(ctx, table, name, family),
        lambda: chains.delete_chain(ctx, table, name, family),
    )


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def set_policy(
    ctx: Context,
    name: str,
    chain: str,
    policy: str,
    table: str = "filter",
    family: str = "ipv4",
    save: Any = False,
) -> Outcome:
    """Make sure that a built-in chain has a policy.

    Arguments:
        policy: `ACCEPT` or `DROP`.
    """

    def is_set() -> bool:
        same = chains.get_policy(ctx, table, chain, family) == policy
        return same and chains.is_loaded(ctx, table, family)

    return decide(
        ctx,
        program(family),
        name,
        f"set the policy of {chain} in {table} ({family}) to {policy}",
        is_set,
        lambda: chains.set_policy(ctx, table, chain, policy, family),
        *_saving(ctx, save, family),
    )


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def flush(
    ctx: Context, name: str, table: str = "filter", family: str = "ipv4", chain: str = ""
) -> Outcome:
    """Make sure that `chain`, or else the whole table, has no rules."""

    def is_empty() -> bool:
        exists = not chain or chains.check_chain(ctx, table, chain, family)
        return exists and not chains.rule_count(ctx, table, chain, family)

    return decide(
        ctx,
        program(family),
        name,
        f"flush {chain or 'every chain'} in {table} ({family})",
        is_empty,
        lambda: chains.flush(ctx, table, chain, family),
    )
