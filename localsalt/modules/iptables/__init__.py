"""Packet filter rules, through iptables (`family` ipv4) or ip6tables (ipv6)."""

from localsalt.modules.iptables import chains, rules, saved

__all__ = ["chains", "rules", "saved"]
