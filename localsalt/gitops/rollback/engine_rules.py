"""Tells a container engine's firewall rules from the others.

The engine's saved rules are never loaded again: they lead to addresses of the past.
"""

from __future__ import annotations

import re

from localsalt.gitops.rollback.firewall import COMPAT_TABLE, rules_in

Rulesets = dict[str, str]  # by tool

# What an engine writes as containers and their networks come and go.
_RULE = re.compile(
    r"(:|-A )(DOCKER(?!-USER)|CNI-(?!ADMIN)|NETAVARK)"
    r"|-A (FORWARD|PREROUTING|POSTROUTING) .*(br-[0-9a-f]{12}|-j CNI-|-j NETAVARK)"
    r"|-A POSTROUTING -s (?P<own>\S+) -d (?P=own) .*-j MASQUERADE"
)
_NFT_TABLE = re.compile(r"^table \w+ (?:netavark|docker-bridges) \{\n.*?^\}\n", re.M | re.S)
_IPTABLES_TABLE = re.compile(r"^\*(\w+)\n(.*?)^COMMIT\n", re.M | re.S)


def are_all_that_differs(saved: Rulesets, live: Rulesets) -> bool:
    """Whether two sets of rules are the same but for an engine's."""

    def others(tool: str, text: str) -> list[str]:
        if tool == "nft":
            text = _NFT_TABLE.sub("", text)
            if "iptables" in live:  # which lists the tables that it shares with an engine
                text = COMPAT_TABLE.sub("", text)
        return [line for line in rules_in(tool, text) if not _RULE.match(line)]

    return all(others(tool, live[tool]) == others(tool, saved.get(tool, "")) for tool in live)


def have_been_flushed(saved: Rulesets, live: Rulesets) -> bool:
    """Whether a table has lost all the rules that an engine had in it."""
    return bool(_tables_in_use(saved) - _tables_in_use(live))


def _tables_in_use(rulesets: Rulesets) -> set[tuple[str, str]]:
    own = {
        ("nft", table.partition("{")[0]) for table in _NFT_TABLE.findall(rulesets.get("nft", ""))
    }
    return own | {
        (tool, table)
        for tool, text in rulesets.items()
        for table, body in _IPTABLES_TABLE.findall(text)
        if any(_RULE.match(line) for line in body.splitlines() if line.startswith("-A"))
    }


def with_the_live_ones(saved: Rulesets, live: Rulesets) -> Rulesets:
    """The `saved` rules, with the engine's as they are now."""
    return {tool: _merged(tool, text, live.get(tool, "")) for tool, text in saved.items()}


def _merged(tool: str, saved: str, live: str) -> str:
    if tool == "nft":
        return _NFT_TABLE.sub("", saved) + "".join(_NFT_TABLE.findall(live))
    tables = dict(_IPTABLES_TABLE.findall(live))
    return "".join(
        f"*{name}\n{_merged_table(body, tables.get(name, ''))}COMMIT\n"
        for name, body in _IPTABLES_TABLE.findall(saved)
    )


def _merged_table(saved: str, live: str) -> str:
    before, now = saved.splitlines(keepends=True), live.splitlines(keepends=True)
    engines = [line for line in now if _RULE.match(line)]
    chains = {line.split()[0]: line for line in [*engines, *before] if line.startswith(":")}
    # In a chain that it shares, a rule of the engine's keeps its place. Its own are taken whole.
    shared = [line for line in engines if re.match(r"-A (FORWARD|\w+ROUTING) ", line)]
    rules = [it for it in before if it.startswith("-A") and (it in shared or not _RULE.match(it))]
    rules += [line for line in engines if line.startswith("-A") and line not in rules]
    # Such as `CNI-ADMIN`, which the engine makes for its users and then jumps to.
    for line in now:
        chain = line.split()[0]
        if line.startswith(":") and any(rule.endswith(f" -j {chain[1:]}\n") for rule in rules):
            chains.setdefault(chain, line)
    return "".join([*chains.values(), *rules])
