"""`python -m localsalt.agent.selfcheck [CONFIG_DIR]`: could this installation take over?

Other versions run it, so its name, argument and exit status must stay as they are.
"""

from __future__ import annotations

import sys
from importlib import import_module

# What a host needs in order to take the commit that mends everything else.
_VITAL = (
    "localsalt.cli.app",
    "localsalt.agent.daemon",
    "localsalt.agent.worker",
    "localsalt.agent.pillar_reader",
    "localsalt.gitops.cycle",
    "localsalt.states.cmd",
    "localsalt.states.file",
    "localsalt.states.pkg",
    "cryptography.hazmat.primitives.ciphers.aead",
    "jinja2",
    "msgpack",
    "pygit2",
    "pyrage",
    "sqlite3",
    "yaml",
    "zmq",
)


def import_vital() -> None:
    """Import all that a host needs to take a commit. Raises whatever an import raises."""
    from localsalt.fileserver.git.library import load_pygit2

    load_pygit2()  # a plain import fails on a host that has no CA certificates
    for name in _VITAL:
        import_module(name)


def main(config_dir: str | None = None) -> int:
    """Import what is vital and load the config. Prints the version, or else what is wrong."""
    from localsalt import __version__
    from localsalt.agent.setup import checked
    from localsalt.core.config.load import load_config
    from localsalt.core.errors import describe

    try:
        import_vital()
        checked(load_config(config_dir))
    except Exception as error:
        print(describe(error))
        return 1
    print(__version__)
    return 0


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
