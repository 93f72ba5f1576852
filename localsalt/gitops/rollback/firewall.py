"""The live packet filter, whatever changes it: nftables, and both kinds of iptables."""

from __future__ import annotations

import re

from localsalt.host import commands

_TIMEOUT = 60
_IPTABLES = ("iptables", "ip6tables", "iptables-legacy", "ip6tables-legacy")
# The tables of iptables-nft, which nft lists but may be unable to load again.
COMPAT_TABLE = re.compile(r"^table ip6? (filter|nat|mangle|raw|security) \{\n.*?^\}\n", re.M | re.S)


def capture() -> dict[str, str]:
    """The live rules, by tool. One that is missing, or may not look, is left out."""
    rulesets = {}
    for tool in ("nft", *_IPTABLES):
        argv = ["nft", "--stateless", "list", "ruleset"] if tool == "nft" else [f"{tool}-save"]
        if not commands.which(argv[0]):
            continue
        done = commands.run(argv, timeout=_TIMEOUT)
        if not done.retcode:
            text = re.sub(r"^#.*\n", "", done.stdout, flags=re.MULTILINE)
            rulesets[tool] = re.sub(r"^(:.*) \[\d+:\d+\]$", r"\1", text, flags=re.MULTILINE)
    return rulesets


def restore(saved: dict[str, str]) -> tuple[list[str], list[str]]:
    """Load the saved rules where they differ. Returns what was restored, and the problems.

    A tool that the run has installed counts as having had no rules.
    """
    restored, problems = [], []
    for tool in ("nft", *_IPTABLES):
        before, now = saved.get(tool, ""), capture().get(tool)
        if now is None or rules_in(tool, now) == rules_in(tool, before):
            continue
        done = _load_nft(before) if tool == "nft" else _load_iptables(tool, before, now)
        if done.retcode:
            problems.append(f"the {tool} rules: {' '.join(done.stderr.split())}")
        else:
            restored.append(f"the {tool} rules")
    return restored, problems


def rules_in(tool: str, text: str) -> list[str]:
    """The lines by which two rulesets are compared.

    iptables has no way to drop a table, so one that is empty and open counts as none.
    """
    empty = () if tool == "nft" else ("*", "COMMIT")
    return [
        line
        for line in text.splitlines()
        if not line.startswith(empty) and not re.fullmatch(r":\w+ ACCEPT", line)
    ]


def _load_nft(ruleset: str) -> commands.Completed:
    for text in (ruleset, COMPAT_TABLE.sub("", ruleset)):  # iptables puts those back next
        done = commands.run(["nft", "-f", "-"], stdin=f"flush ruleset\n{text}", timeout=_TIMEOUT)
        if not done.retcode:
            break
    return done


def _load_iptables(tool: str, before: str, now: str) -> commands.Completed:
    text = before
    for table, body in re.findall(r"^\*(\w+)\n(.*?)^COMMIT", now, re.MULTILINE | re.DOTALL):
        if not re.search(rf"^\*{table}$", before, re.MULTILINE):
            chains = re.findall(r"^:(\w+) [A-Z]", body, re.MULTILINE)
            text += "".join([f"*{table}\n", *(f":{name} ACCEPT\n" for name in chains), "COMMIT\n"])
    return commands.run([f"{tool}-restore"], stdin=text, timeout=_TIMEOUT)
