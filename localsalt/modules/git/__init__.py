"""Git repositories on the host, through the host's git. It never prompts."""

from localsalt.modules.git import changing, config, reading, remotes

__all__ = ["changing", "config", "reading", "remotes"]
