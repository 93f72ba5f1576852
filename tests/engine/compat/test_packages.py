"""`python:` in localsalt.yaml, with real pip and an index on loopback."""

import os
import signal
import threading

import pytest

from tests.support.wheels import Index, wheel

MODULE = "import till\n\ndef version():\n    return till.VERSION\n"
STATE = "v: {file.managed: [name: WORK/v, contents: 'v{{ salt.shop.version() }}']}"


@pytest.fixture
def index(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or "PIP_" in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    with Index() as started:
        monkeypatch.setenv("PIP_INDEX_URL", started.url)
        yield started


def commit(edge, content, requirements, files=None, **manifest):
    files = {"requirements.txt": requirements, "states/_modules/shop.py": MODULE} | (files or {})
    return edge.commit(content, STATE, files=files, python="requirements.txt", **manifest)


def used(edge):
    return (edge.work / "v").read_text().strip()


def installs(edge):
    return sorted(path.name for path in edge.state_dir.glob("python/lists/*/*/lib/*.dist-info"))


def test_packages_are_installed_once_and_a_rollback_has_its_own(edge, index):
    other = wheel("other")
    commit(edge, "one", index.offer(wheel("till", "1.0", requires=["salt>=3006"]), other))
    report = edge.apply()
    assert (report["exit_status"], used(edge), report["warnings"]) == (0, "v1.0", [])

    commit(edge, "two", index.offer(wheel("till", "2.0"), other), health=[{"cmd": "false"}])
    report = edge.apply()
    assert report["rollback"] and (edge.content, used(edge)) == ("one", "v1.0")
    assert [name[:8] for name in index.downloads] == ["till-1.0", "other-1.", "till-2.0"]

    index.wheels.clear()
    edge.repo.path.rename(edge.site.top / "gone")
    (edge.work / "v").unlink()
    edge.apply()
    assert used(edge) == "v1.0"
    assert edge.site.salt_call("shop.version").stdout.split() == ["local:", "1.0"]


def test_a_failed_download_keeps_the_host_where_it_is_and_is_tried_again(edge, index):
    edge.commit("one")
    edge.apply()
    index.login = "shop:s3cret-word"
    listed = index.offer(wheel("other"), late := wheel("till"))
    del index.wheels[late.file_name]
    commit(edge, "two", listed.replace("://", f"://{index.login}@"))
    report = edge.apply()
    assert "requirements.txt:4: till==1.0 cannot be downloaded" in report["reason"]
    assert (edge.content, installs(edge)) == ("one", [])

    index.offer(late)
    assert (edge.poll(), edge.content, used(edge)) == (0, "two", "v1.0")
    assert len(index.downloads) == 2  # what had come was kept
    stored = [path for path in edge.state_dir.rglob("*") if path.is_file()]
    assert not [path for path in stored if b"s3cret-word" in path.read_bytes()]


def test_polls_do_not_pay_again_for_a_wheel_with_the_wrong_hash(edge, index):
    edge.commit("one")
    edge.apply()
    commit(edge, "two", index.offer(wheel("till")))
    index.offer(wheel("till", files={"till.py": "VERSION = 'forged'"}))
    assert edge.poll() != 0 and edge.poll() not in (0, "skipped")
    assert (edge.content, len(index.downloads)) == ("one", 1)
    assert "which is not listed" in edge.apply()["reason"]
    assert len(index.downloads) == 2


def test_a_kill_leaves_nothing_half_installed(edge, index):
    commit(edge, "one", index.offer(wheel("till")))
    is_asked, is_killed = threading.Event(), threading.Event()
    index.before_a_wheel = lambda: (is_asked.set(), is_killed.wait(120))
    process = edge.start("apply")
    assert is_asked.wait(120)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    is_killed.set()
    assert installs(edge) == []
    assert (edge.outcome(), used(edge)) == ((0, "one"), "v1.0")
    assert not (edge.state_dir / "python/scratch").exists()
