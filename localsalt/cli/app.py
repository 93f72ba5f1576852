"""The `localsalt` command."""

# Importing a module adds its commands.
from localsalt.cli.commands import converging, events, fleet, reviewing, secret, starting  # noqa: F401
from localsalt.cli.commands.common import app

__all__ = ["app"]
