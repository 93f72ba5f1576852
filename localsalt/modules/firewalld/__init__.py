"""firewalld's zones and services. Functions use the permanent configuration by default."""

from localsalt.modules.firewalld import daemon, zones

__all__ = ["daemon", "zones"]
