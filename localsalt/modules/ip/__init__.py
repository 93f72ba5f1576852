"""The files that configure network interfaces, for whichever manager runs the host."""

from localsalt.modules.ip import functions

__all__ = ["functions"]
