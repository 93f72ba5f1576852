"""Interfaces, addresses, routes, connections and the host's name."""

from localsalt.modules.network import addresses, connections, names, routing

__all__ = ["addresses", "connections", "names", "routing"]
