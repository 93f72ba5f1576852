"""OpenSSH's key files: authorized keys, known hosts, and the keys of hosts and users."""

from localsalt.modules.ssh import authorized, identities, known_hosts

__all__ = ["authorized", "identities", "known_hosts"]
