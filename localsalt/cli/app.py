"""The `localsalt` command."""

# Importing a module adds its commands.
from localsalt.cli.commands import (  # noqa: F401
    attaching,
    baking,
    converging,
    events,
    fleet,
    reviewing,
    secret,
    ssh,
    starting,
)
from localsalt.cli.commands.common import app

__all__ = ["app"]
