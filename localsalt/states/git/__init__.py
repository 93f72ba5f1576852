"""Git repositories and settings, through the host's git.

A password, whether in `https_pass` or in the URL, reaches git through its environment and is never
stored. Git never prompts.

Arguments:
    name: The URL of the remote.
    target: The absolute path of the clone.
    remote: The name that the remote has in the clone.
    force_clone: Empty `target` if it holds files but is no repository.
    submodules: Also check out the submodules, at any depth.
"""

from localsalt.states.git import checkouts, config, following

__all__ = ["checkouts", "config", "following"]
