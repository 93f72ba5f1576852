"""Packet filter rules, through nft. `family` is ipv4, ipv6 or one of nft's own."""

from localsalt.modules.nftables import rules, saved, tables

__all__ = ["rules", "saved", "tables"]
