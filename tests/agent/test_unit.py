"""The shipped unit, under real systemd."""

import json

import pytest

from tests.support.host import wait_for
from tests.support.target import REPO

pytestmark = pytest.mark.slow


@pytest.fixture
def unit(shared_host):
    text = (REPO / "packaging/localsalt.service").read_text()
    shared_host.write("/etc/systemd/system/localsalt.service", text)
    shared_host.sh("systemctl daemon-reload")
    yield shared_host
    shared_host.sh("systemctl stop localsalt; rm -rf /etc/systemd/system/localsalt.service.d")


def configure(host, **options):
    host.write("/etc/salt/minion", json.dumps({"id": "web1", **options}))


def show(host, name):
    return host.sh(f"systemctl show localsalt --value -p {name}").strip()


def journal(host):
    return host.sh(f"journalctl -o cat _SYSTEMD_INVOCATION_ID={show(host, 'InvocationID')}")


def test_readiness_reload_and_a_stop_that_lets_a_state_finish(unit):
    assert unit.run("systemd-analyze", "verify", "localsalt.service").output == ""
    configure(unit, schedule={"later": {"function": "test.ping", "once": "2090-01-01T00:00:00"}})
    unit.sh("systemctl enable --now localsalt")
    assert show(unit, "StatusText") == "next: schedule:later at 2090-01-01 00:00:00"
    pid = show(unit, "MainPID")

    unit.write_state_file(
        "slow.sls",
        """
        env >/tmp/began; until test -e /tmp/go; do sleep 0.1; done; touch /tmp/ended: cmd.run
        touch /tmp/later: cmd.run
        """,
    )
    configure(unit, schedule={"slow": {"function": "state.apply", "args": ["slow"], "days": 1}})
    unit.sh("systemctl reload localsalt")
    environment = wait_for(lambda: unit.read("/tmp/began"))
    assert "HOME=/root" in environment
    assert "NOTIFY_SOCKET" not in environment
    assert show(unit, "MainPID") == pid

    unit.sh("systemctl stop --no-block localsalt")
    wait_for(lambda: "stopping; waiting for schedule:slow" in journal(unit))
    unit.sh("touch /tmp/go; systemctl stop localsalt")
    assert (unit.read("/tmp/ended"), unit.read("/tmp/later")) == ("", None)
    assert (show(unit, "ActiveState"), show(unit, "Result")) == ("inactive", "success")


def test_a_bad_config_fails_the_start(unit):
    configure(unit, schedule={"job": {"function": "test.ping", "days": "many"}})
    assert unit.run("systemctl", "start", "localsalt", check=False).status != 0
    wait_for(lambda: "/etc/salt/minion:1: schedule: job: days" in unit.sh("journalctl -o cat"))


def test_the_watchdog_is_fed_and_replaces_a_frozen_agent(unit):
    quick = "[Service]\nWatchdogSec=3\nWatchdogSignal=SIGKILL\nRestartSec=0\n"
    unit.write("/etc/systemd/system/localsalt.service.d/quick.conf", quick)
    configure(unit)
    unit.sh("systemctl daemon-reload; systemctl start localsalt")
    frozen = show(unit, "MainPID")
    ready = int(show(unit, "ActiveEnterTimestampMonotonic"))
    wait_for(lambda: int(show(unit, "WatchdogTimestampMonotonic")) > ready + 500_000)
    unit.sh(f"kill -STOP {frozen}")
    wait_for(lambda: show(unit, "MainPID") not in (frozen, "0"))
    wait_for(lambda: show(unit, "ActiveState") == "active")
    assert "Watchdog timeout" in unit.sh("journalctl -o cat -u localsalt")


def test_a_timeout_spares_what_was_started_through_systemd(unit):
    script = """
        test -e /tmp/hung && exit
        systemd-run --unit=spared sleep 300
        (setsid systemd-run --scope --unit=spared sleep 300 >/dev/null 2>&1 &)
        echo $$ >/tmp/hung; exec sleep 300
    """
    job = {"function": "cmd.run", "args": [script], "seconds": 1}
    configure(unit, localsalt={"run_timeout": 4}, schedule={"hang": job})
    unit.sh("systemctl start localsalt")
    hung = int(wait_for(lambda: unit.read("/tmp/hung")))
    wait_for(lambda: "killed because it reached run_timeout" in journal(unit))
    wait_for(lambda: unit.read(f"/proc/{hung}/stat") is None)
    assert unit.sh("systemctl is-active spared.service spared.scope").split() == ["active"] * 2
