"""The Docker example, as far as it can run without an engine."""

import re

import pytest

from tests.packaging.support import TOGETHER
from tests.support.target import REPO

pytestmark = [*TOGETHER, pytest.mark.release]


def test_the_build_step_of_the_dockerfile(bare_host, packages):
    host = bare_host
    host.write("/build/salt/top.sls", "base: {'*': [web]}")
    host.write("/build/salt/web.sls", "/srv/web: file.directory")
    host.sh(f"mkdir /build/pillar; ln -s {packages['.gz']} /build/localsalt.tar.gz")
    step = (REPO / "examples/docker/Dockerfile").read_text().rpartition("RUN ")[2]
    host.sh(re.sub(r"--mount=\S+", "", step))
    host.sh("test -d /srv/web; test ! -e /opt/localsalt")
