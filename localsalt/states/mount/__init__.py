"""Mounts, swap and /etc/fstab. In an image only the table is written.

Arguments:
    config: The path of the table.
    match_on: The fields by which the old entry is found: any of `device`, `name`, `fstype`, `opts`,
        `dump` and `pass_num`. `auto` means `device`, or `name` for tmpfs, NFS and the like.
"""

from localsalt.states.mount import entries, mounting

__all__ = ["entries", "mounting"]
