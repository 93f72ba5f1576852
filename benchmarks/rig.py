"""What the soak and the growth benchmark share: a scratch host that follows a real git daemon."""

import contextlib
import tempfile
from pathlib import Path

from tests.support.edge import Edge
from tests.support.gitservers import GitDaemon
from tests.support.site import Site


@contextlib.contextmanager
def scratch_edge():
    with tempfile.TemporaryDirectory(prefix="localsalt-") as top, GitDaemon(top) as daemon:
        edge = Edge(Site(Path(top).resolve()))
        edge.configure(repo=daemon.url("infra.git"))
        yield edge
