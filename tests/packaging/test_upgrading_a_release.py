"""An agent of the first release, whose venv pip upgrades to this checkout while it runs."""

import os
import subprocess
import sys
import sysconfig

import pytest

from tests.support.edge import commits, not_bad
from tests.support.first_release import unpack_first_release
from tests.support.host import wait_for
from tests.support.target import REPO

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("first release")]
# The agent goes over to the new code only when the test asks, so that it starts new children first.
START = (
    "import sys; from localsalt.agent import daemon, upgrading as u; "
    "u.Upgrader.is_due = lambda self, *_, due=u.Upgrader.is_due: "
    "u.os.path.exists(sys.argv[1] + '/go') and due(self, *_); "
    "u.SETTLE = 0.1; sys.exit(daemon.run(sys.argv[1]))"
)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    """Those of the first release and of this checkout."""
    if not hasattr(os, "memfd_create"):
        pytest.skip("the first release's agent needs os.memfd_create, which this Python lacks")
    top = tmp_path_factory.mktemp("wheels")
    for name, source in (("old", unpack_first_release(top)), ("new", REPO)):
        subprocess.run([sys.executable, "-m", "build", "-w", "-o", top / name, source], check=True)
    return [next(top.glob(f"{name}/*.whl")) for name in ("old", "new")]


@pytest.fixture
def upgrade(wheels, edge, agent):
    """Starts the released agent, and gives the command that upgrades its venv."""
    venv = edge.site.top / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))
    pip = f"{sys.executable} -m pip --python {venv}/bin/python install -q --no-deps --no-compile"
    subprocess.run(f"{pip} {wheels[0]}", shell=True, check=True)
    assert (packages / "localsalt/revisions").is_dir()

    edge.configure(poll=1, splay=0, watch=True)
    edge.site.configure(reactor=[{"my/tag": ["salt://r.sls"]}])
    edge.commit("one", files={"states/r.sls": "r: {caller.file.touch: [args: [WORK/reacted]]}"})
    with open(edge.site.top / "log", "w") as log:
        argv = [venv / "bin/python", "-P", "-c", START, edge.site.etc]
        agent.process = subprocess.Popen(argv, stderr=log)
    agent.wait_for_log("Converged at")
    return f"{pip} --force-reinstall {wheels[1]}"


def converges_on(edge, commit):
    wait_for(lambda: commits(edge.json("status")["last_healthy"]) == [commit], 120)


def goes_over_and_converges(edge, agent):
    (edge.site.etc / "go").touch()
    agent.wait_for_log("started; jobs", 2)
    converges_on(edge, edge.commit("last"))
    assert edge.content == "last"
    assert agent.process.poll() is None


def test_it_starts_the_new_children_and_then_becomes_the_new_version(upgrade, edge, agent):
    subprocess.run(upgrade, shell=True, check=True)
    converges_on(edge, edge.commit("two"))
    (edge.work / "a").write_text("drift")
    wait_for(lambda: edge.content == "two")
    agent.send("my/tag")
    wait_for((edge.work / "reacted").exists)
    edge.commit("bad", health=not_bad())
    agent.wait_for_log("Rolled back")
    assert agent.log.count("started; jobs") == 1
    goes_over_and_converges(edge, agent)


def test_a_commit_may_make_the_upgrade_itself(upgrade, edge, agent):
    states = f"""
upgrade: {{cmd.run: [name: '{upgrade} && touch WORK/upgraded', creates: WORK/upgraded]}}
later: {{ini.options_present: [name: WORK/b.ini, sections: {{main: {{key: value}}}}]}}
"""
    converges_on(edge, edge.commit("two", states, health=not_bad()))
    assert "key = value" in (edge.work / "b.ini").read_text()
    goes_over_and_converges(edge, agent)
