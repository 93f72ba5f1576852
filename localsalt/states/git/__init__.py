"""Git repositories and settings, through the host's git.

`identity` is one or more SSH keys without a passphrase, on the host or at `salt://`; with it, a
new host's key is accepted and a changed one is refused. `https_user` and `https_pass`, or a login
in the URL, reach git through its environment and are never stored. Git never prompts.
"""

from localsalt.states.git import checkouts, config, following

__all__ = ["checkouts", "config", "following"]
