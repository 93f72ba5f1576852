"""firewalld's zones and services."""

from localsalt.states.firewalld.definitions import present, service

__all__ = ["present", "service"]
