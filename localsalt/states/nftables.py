"""Packet filter rules, through nft.

Arguments:
    name: Only a label.
    table: The table.
    family: `ipv4`, `ipv6`, or one of nft's own, such as `inet`.
    ...: The parts of the rule, as for `nftables.append`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.outcome import Outcome
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules.nftables import client, saved, tables
from localsalt.modules.nftables.client import place
from localsalt.modules.nftables.rules import rule_text
from localsalt.states._netfilter import decide


class Saving(NamedTuple):
    """Whether the running rules are saved after a change.

    Arguments:
        save: After a change, write all running rules to a file, as `nftables.save` does.
        save_filename: That file. By default it is the one that the system loads at boot.
    """

    save: bool = False
    save_filename: str | None = None

    def steps(self, ctx: Context) -> list[Callable[[], object]]:
        return [partial(saved.save, ctx, self.save_filename)] if self.save else []


class Chain(NamedTuple):
    """Where a rule stands.

    Arguments:
        chain: The chain.
    """

    chain: str
    table: str = "filter"
    family: str = "ipv4"

    def __str__(self) -> str:
        return place(self.family, self.table, self.chain)

    def has(self, ctx: Context, rule: str) -> bool:
        return bool(client.handles(ctx, self.table, self.chain, rule, self.family))


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def table_present(ctx: Context, name: str, family: str = "ipv4") -> Outcome:
    """Make sure that a table exists.

    Arguments:
        name: The table.
    """
    return decide(
        ctx,
        "nft",
        name,
        f"add the table {place(family, name)}",
        lambda: tables.check_table(ctx, name, family)["result"],
        lambda: tables.new_table(ctx, name, family),
    )


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def table_absent(ctx: Context, name: str, family: str = "ipv4") -> Outcome:
    """Make sure that a table does not exist. All that it holds goes with it.

    Arguments:
        name: The table.
    """
    return decide(
        ctx,
        "nft",
        name,
        f"remove the table {place(family, name)}",
        lambda: not tables.check_table(ctx, name, family)["result"],
        lambda: tables.delete_table(ctx, name, family),
    )


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def chain_present(
    ctx: Context,
    name: str,
    table: str = "filter",
    table_type: str | None = None,
    hook: str | None = None,
    priority: str | None = None,
    family: str = "ipv4",
) -> Outcome:
    """Make sure that a chain exists.

    Arguments:
        name: The chain.
        table_type: The type of a new chain that has a hook, such as `filter` or `nat`.
        hook: The hook of a new chain, such as `input`.
        priority: Its priority at that hook.
    """
    return decide(
        ctx,
        "nft",
        name,
        f"add the chain {place(family, table, name)}{tables.base(table_type, hook, priority)}",
        lambda: name in client.chains(ctx, table, family),
        lambda: tables.new_chain(ctx, table, name, table_type, hook, priority, family),
    )


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def chain_absent(ctx: Context, name: str, table: str = "filter", family: str = "ipv4") -> Outcome:
    """Make sure that a chain does not exist. Its rules go with it.

    Arguments:
        name: The chain.
    """
    return decide(
        ctx,
        "nft",
        name,
        f"remove the chain {place(family, table, name)}",
        lambda: name not in client.chains(ctx, table, family),
        lambda: tables.delete_chain(ctx, table, name, family),
    )


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def append(ctx: Context, name: str, where: Chain, saving: Saving, **rule: Any) -> Outcome:
    """Make sure that `chain` in `table` has a rule, adding it at the end.

    Arguments:
        source, destination: The address or subnet that a packet comes from, and that which it goes
            to. Also called `saddr` and `daddr`.
        proto: The protocol, such as `tcp`. A port needs it. Also called `protocol`.
        dport, sport, dports, sports: The destination or source port, or a list of them.
        if, of: The interface by which a packet comes in, and that by which it goes out.
        connstate: The states of the connection, such as `established, related`.
        icmp-type, icmpv6-type, pkttype: The types of ICMP message, or of packet.
        counter: Count the packets that match.
        jump: What becomes of a packet that matches, such as `accept`. Also called `target`.
        redirect-to, to-ports, to-source, to-destination: The port or address to which a packet is
            translated.
        reject-with: The answer with which a packet is rejected.
        match: Passed over: nft loads what a rule needs.
        ...: Passed over, with a warning.
    """
    text = client.statement(rule_text(ctx, rule, where.family))
    return decide(
        ctx,
        "nft",
        name,
        f"append `{text}` to {where}",
        lambda: where.has(ctx, text),
        lambda: tables.append(ctx, where.table, where.chain, text, where.family),
        *saving.steps(ctx),
    )


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def insert(
    ctx: Context, name: str, where: Chain, saving: Saving, position: str | None = None, **rule: Any
) -> Outcome:
    """Make sure that `chain` has a rule, adding it at the start.

    Arguments:
        position: Add it before the rule with this handle instead.
    """
    text = client.statement(rule_text(ctx, rule, where.family))
    return decide(
        ctx,
        "nft",
        name,
        f"insert `{text}` in {where}",
        lambda: where.has(ctx, text),
        lambda: tables.insert(ctx, where.table, where.chain, position, text, where.family),
        *saving.steps(ctx),
    )


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def delete(
    ctx: Context, name: str, where: Chain, saving: Saving, position: str | None = None, **rule: Any
) -> Outcome:
    """Make sure that `chain` does not have a rule, wherever it stands.

    Arguments:
        position: With no rule given, delete the rule with this handle.
    """
    chain, table, family = where
    text = rule_text(ctx, rule, family)
    handle = None if text else position
    subject = f"the handle {handle}" if handle else f"`{client.statement(text)}`"

    def exists() -> bool:
        return handle in client.rules(ctx, table, chain, family) if handle else where.has(ctx, text)

    return decide(
        ctx,
        "nft",
        name,
        f"delete {subject} from {where}",
        lambda: not exists(),
        lambda: tables.delete(ctx, table, chain, handle, text, family),
        *saving.steps(ctx),
    )


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def set_policy(ctx: Context, name: str, policy: str, where: Chain, saving: Saving) -> Outcome:
    """Make sure that a chain with a hook has a policy.

    Arguments:
        policy: `accept` or `drop`.
    """
    chain, table, family = where
    return decide(
        ctx,
        "nft",
        name,
        f"set the policy of {where} to {policy}",
        lambda: tables.get_policy(ctx, table, chain, family) == str(policy).lower(),
        lambda: tables.set_policy(ctx, table, chain, policy, family),
        *saving.steps(ctx),
    )


@state(manages=nothing, undo=Undo.FILES | Undo.FIREWALL, in_image=InImage.AT_BOOT)
def flush(
    ctx: Context,
    name: str,
    family: str = "ipv4",
    ignore_absence: bool = False,
    table: str = "filter",
    chain: str = "",
) -> Outcome:
    """Make sure that `chain`, or else the whole table, has no rules.

    Arguments:
        chain: The chain.
        ignore_absence: Succeed if the chain or table does not exist.
    """

    def is_empty() -> bool:
        known = client.chains(ctx, table, family)
        if not (chain in known if chain else tables.check_table(ctx, table, family)["result"]):
            return bool(ignore_absence)
        return not any(
            client.rules(ctx, table, one, family) for one in ([chain] if chain else known)
        )

    return decide(
        ctx,
        "nft",
        name,
        f"flush {chain or 'every chain'} in {place(family, table)}",
        is_empty,
        lambda: tables.flush(ctx, table, chain, family),
    )
