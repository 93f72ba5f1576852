"""Code that is replaced in place under a running agent, as pip does it in a venv."""

import shutil
import signal

import pytest

from tests.support.agent import read
from tests.support.host import wait_for
from tests.support.target import REPO

pytestmark = pytest.mark.slow
START = (
    "from localsalt.agent import upgrading as u; u.SETTLE = 0.1; u._BETWEEN_LOOKS = 0; "
    "sys.exit(daemon.run(sys.argv[1]))"
)


@pytest.fixture
def package(tmp_path, monkeypatch):
    shutil.copytree(REPO / "localsalt", tmp_path / "lib/localsalt")
    monkeypatch.chdir(tmp_path / "lib")
    return tmp_path / "lib/localsalt"


def start(agent, package, command):
    job = {"function": "cmd.run", "args": [command], "days": 1}
    agent.start(START, {"PYTHONPATH": str(package.parent)}, schedule={"job": job})


def test_it_restarts_itself_but_not_before_the_job_has_ended(agent, package, site):
    work = site.work
    start(agent, package, f"echo >>{work}/began; until test -e {work}/go; do sleep 0.1; done")
    wait_for(lambda: read(work / "began"))
    for path in package.rglob("*.py"):  # no child could read the old agent's orders
        if "Task" in (text := path.read_text()):
            path.write_text(text.replace("Task", "Errand"))
    agent.process.send_signal(signal.SIGHUP)
    agent.wait_for_log("going over to it when idle")
    assert "restarting" not in agent.log
    (work / "go").touch()
    agent.wait_for_log("schedule:job: cmd.run:", 2)
    assert agent.log.count("started; jobs") == 2
    assert agent.status["pid"] == agent.process.pid
    agent.stop()


def test_it_goes_on_while_what_is_on_disk_cannot_start(agent, package):
    start(agent, package, "true")
    agent.wait_for_log("schedule:job: cmd.run:")
    whole = (package / "agent/daemon.py").read_text()
    (package / "agent/daemon.py").write_text("import half_installed")
    agent.process.send_signal(signal.SIGHUP)
    agent.wait_for_log("cannot start, so this one goes on")
    assert "half_installed" in wait_for(lambda: agent.status["problems"].get("upgrade"))
    (package / "agent/daemon.py").write_text(whole)
    agent.process.send_signal(signal.SIGHUP)
    agent.wait_for_log("started; jobs", 2)
    assert "upgrade" not in agent.status["problems"]
    agent.stop()
