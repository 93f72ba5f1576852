"""SELinux: its mode, booleans, ports, file contexts and policy modules."""

from localsalt.modules.selinux import booleans, contexts, modes, policy_modules, ports

__all__ = ["booleans", "contexts", "modes", "policy_modules", "ports"]
