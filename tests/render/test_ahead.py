import os

import pytest

from localsalt.engine import highstate
from localsalt.engine.collect import Wanted
from localsalt.host import processes
from localsalt.render import ahead, bytecode

APPS = [f"app{number}" for number in range(30)]


@pytest.fixture
def tree(site, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0, 1})
    for app in APPS:
        state = f"{site.work}/{{{{ '{app}' }}}}:\n  file.managed:\n"
        state += f"    - source: salt://{app}.jinja\n    - template: jinja\n"
        site.write(f"states/{app}.sls", state)
        site.write(f"states/{app}.jinja", f"{app} {{{{ 6 * 7 }}}}\n")
    return site


@pytest.fixture
def children(monkeypatch):
    """The children that were started. The run waits for each, so that no test is a race."""
    started, start = [], ahead.start

    def start_and_wait(ctx, expected):
        if child := start(ctx, expected):
            started.append(child.wait())

    monkeypatch.setattr(ahead, "start", start_and_wait)
    return started


def run(site):
    ctx = site.context()
    high = highstate.collect(ctx, [Wanted("base", app) for app in APPS])
    return list(highstate.execute(ctx, highstate.link(ctx, high)).values())


def test_a_cold_run_takes_its_templates_from_the_child(tree, children, monkeypatch):
    written, write = [], bytecode._write
    monkeypatch.setattr(bytecode, "_write", lambda *args: written.append(write(*args)))
    assert all(result["result"] for result in run(tree))
    assert [(tree.work / app).read_text() for app in APPS] == [f"{app} 42\n" for app in APPS]
    assert children == [0, 0]
    assert len(written) == 2 * bytecode._MISSES_OF_A_COLD_CACHE


def test_a_warm_run_and_a_small_commit_start_no_child(tree, children):
    run(tree)
    children.clear()
    tree.write("states/app3.jinja", "{{ 'new' }}\n")
    run(tree)
    assert (tree.work / "app3").read_text() == "new\n"
    assert children == []


def test_one_core_starts_no_child(tree, children, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: {0})
    assert all(result["result"] for result in run(tree))
    assert children == []


@pytest.mark.parametrize("content", [b"{% if %}", b"caf\xe9 {{ 1 }}"])
def test_a_bad_template_fails_only_its_own_state(tree, children, content):
    tree.write("states/app28.jinja", content)
    [failed] = [result for result in run(tree) if not result["result"]]
    assert "app28.jinja" in failed["comment"]
    assert children == [0, 0]


def test_no_child_outlasts_the_run(tree):
    before = set(processes.offspring(os.getpid()))
    assert all(result["result"] for result in run(tree))
    assert set(processes.offspring(os.getpid())) <= before
