"""Templates that take memory without end."""

import os
import resource
import subprocess
import sys

import pytest

from localsalt.render import runaways
from tests.support.target import Result

TOO_MUCH = "rendering takes more than 64 MiB of memory"
# Jinja's sandbox refuses one range of that size.
FOR_EVER = "{% for _ in range(10**5) %}{% for i in range(10**5) %}"
END = "{% endfor %}{% endfor %}"
RUNAWAYS = {
    "appends": "{% set l = [] %}" + FOR_EVER + "{% do l.append(i) %}" + END,
    "prints": FOR_EVER + "# {{ i }}\n" + END,
    "multiplies": "{{ 'x' * 10**11 }}",
    "doubles": "{% set l = [1] %}" + FOR_EVER + "{% do l.extend(l) %}" + END,
    "is too much to parse": "a:\n{{ '- [a]\\n' * 2 * 10**6 }}",
    "python": "#!py\ndef run():\n    l = []\n    for i in range(10**10):\n        l.append(i)",
    "after a call": "#!py\nimport os\ndef run():\n    os.system('true')\n    return b'x' * 2**30",
}
SMALL_BOUND = 64 << 20
WITH_A_SMALL_BOUND = f"""
from localsalt import cli
from localsalt.render import runaways
runaways.MAX_RENDER_MEMORY = {SMALL_BOUND}
cli.main()
"""


@pytest.fixture
def small_bound(site, monkeypatch):
    """Runs `localsalt` as a new process, as a host does.

    Python 3.11 frees a function too soon if memory runs out just as its stack of frames must grow.
    In a fork, whether it must depends on how deep pytest's own calls happen to be.
    """

    def localsalt(*args):
        argv = [sys.executable, "-c", WITH_A_SMALL_BOUND, "-c", site.etc, *args]
        done = subprocess.run(argv, env=os.environ | site.env, capture_output=True, text=True)
        return Result(done.returncode, done.stdout, done.stderr)

    monkeypatch.setattr(site, "localsalt", localsalt)


@pytest.mark.parametrize("kind", RUNAWAYS)
def test_a_runaway_template_is_stopped_and_the_last_revision_enforced(follower, small_bound, kind):
    follower.converge_on("one")
    follower.commit("two", RUNAWAYS[kind])
    follower.drift()
    report = follower.apply()
    assert (report["exit_status"], follower.content) == (3, "one")
    assert "more.sls" in report["reason"] and TOO_MUCH in report["reason"]


@pytest.mark.parametrize("path", ["states/top.sls", "pillar/top.sls", "pillar/data.sls"])
def test_the_error_names_the_file_and_line_of_a_runaway(follower, path):
    follower.converge_on("one")
    follower.commit("two", files={path: "\n{{ 'x' * 2**30 }}"})
    report = follower.apply()
    assert (report["exit_status"], follower.content) == (3, "one")
    assert f"{path}:2: rendering takes more than" in report["reason"]


@pytest.mark.parametrize(("engine", "kind"), [("jinja", "prints"), ("py", "python")])
def test_a_runaway_in_a_managed_file_fails_its_state_alone(follower, small_bound, engine, kind):
    state = f"WORK/b: {{file.managed: [source: salt://b, template: {engine}, order: 1]}}"
    follower.commit("one", state, files={"states/b": RUNAWAYS[kind]})
    report = follower.apply()
    (failed,) = (state for state in report["states"].values() if not state["result"])
    assert (report["exit_status"], follower.content) == (2, "one")
    assert "states/b" in failed["comment"] and TOO_MUCH in failed["comment"]


def test_no_program_inherits_the_bound(follower):
    python = """#!py
import os, subprocess
def run():
    note = "ulimit -d >>WORK/limits"
    os.system(note)
    subprocess.run(note, shell=True)
    os.waitpid(os.posix_spawnp("sh", ["sh", "-c", note], os.environ), 0)
    os.spawnlp(os.P_WAIT, "sh", "sh", "-c", note)
    return {"note": {"cmd.run": [{"name": note}]}}
"""
    files = {"states/python.sls": python, "states/top.sls": "base: {'*': [main, more, python]}"}
    follower.converge_on(
        "one", "{% do salt['cmd.shell']('ulimit -d >>WORK/limits') %}", files=files
    )
    assert resource.getrlimit(resource.RLIMIT_DATA)[0] == resource.RLIM_INFINITY
    assert (follower.work / "limits").read_text().split() == ["unlimited"] * 6


def test_ten_thousand_states_in_one_file_need_an_eighth_of_the_bound(site, monkeypatch):
    monkeypatch.setattr(runaways, "MAX_RENDER_MEMORY", SMALL_BOUND)
    state = "/f{{ i }}: {file.managed: [contents: c{{ i }}, mode: '0644', user: root]}"
    site.write_state_file("big.sls", f"{{% for i in range(10000) %}}\n{state}\n{{% endfor %}}")
    assert len(site.function("state.show_sls", "big")) == 10_000
