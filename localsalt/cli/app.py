"""The `localsalt` command."""

# Importing a module adds its commands, and `--help` lists them in this order.
from localsalt.cli.commands import (  # noqa: F401, I001
    attach,
    bake,
    bundle,
    host,
    events,
    fleet,
    hosts,
    hosts_by_name,
    orders,
    review,
    secret,
    ssh,
    enroll,
    userdata,
)
from localsalt.cli.commands.common import app

__all__ = ["app"]
