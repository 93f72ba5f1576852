"""Disks that fill up, and files that are damaged."""

import os

import pytest

from tests.support.edge import commits, not_bad


def test_a_full_cache_disk_is_recovered_from_once_it_is_freed(either, small_disk):
    disk = small_disk(either.cache_dir)
    either.converge_on("one")
    either.commit("two")
    either.drift()
    disk.fill()
    report = either.apply()
    assert (report["exit_status"], either.content) == (3, "one")
    assert "No space left on device" in report["fetch_problem"]
    disk.free()
    assert either.outcome() == (0, "two")


def test_a_full_target_disk_keeps_the_old_content_and_nothing_else(follower, small_disk):
    disk = small_disk(follower.work)
    follower.converge_on("one")
    follower.commit("two", "WORK/new: {file.managed: [contents: new]}")
    disk.fill()
    result = follower.site.localsalt("apply")
    assert (result.status, follower.content) == (2, "one")
    assert "No space left on device" in result.stdout
    disk.free()
    assert os.listdir(follower.work) == ["a"]
    assert (follower.poll(), follower.content) == (0, "two")


@pytest.mark.parametrize("fills", ["before the revision", "during its run"])
def test_a_bad_revision_is_undone_and_quarantined_on_a_full_state_disk(follower, small_disk, fills):
    disk = small_disk(follower.state_dir)
    follower.converge_on("one")
    follower.site.write("work/b", "original")
    states = f"""
        fill: {{cmd.run: [name: '{disk.fill_command}; echo ran >>WORK/../ran', order: 1]}}
        WORK/b: {{file.managed: [contents: changed]}}
        WORK/c: file.managed
    """
    before = follower.site.listing()
    bad = follower.commit("bad", states, not_bad())
    if fills == "before the revision":
        disk.fill()
    report = follower.apply()
    assert (report["exit_status"], follower.site.listing()) == (3, before)
    assert report["rollback"]["not_undone"] == ["cmd.run fill"]
    disk.fill()
    assert (follower.poll(), follower.outcome()) == ("skipped", (3, "one"))
    assert (follower.site.top / "ran").read_text() == "ran\n"
    assert commits(follower.json("status")["quarantined"][0]["revision"]) == [bad]
    assert follower.outcomes() == ["behind", "behind", "rolled back", "converged"]


def test_a_good_revision_stays_on_a_full_state_disk_and_the_old_copy_is_kept(follower, small_disk):
    disk = small_disk(follower.state_dir)
    follower.converge_on("one")
    big = {"noise": os.urandom(300_000).hex()}  # too big a revision to be copied
    second = follower.converge_on(
        "two", f"fill: {{cmd.run: [name: '{disk.fill_command}']}}", files=big
    )
    assert commits(follower.json("status")["applied"]) == [second]
    follower.commit("three", "{{ broken")
    assert follower.outcome() == (3, "one")
    disk.free()
    fourth = follower.converge_on("four")
    assert commits(follower.json("status")["last_healthy"]) == [fourth]


def test_a_state_disk_that_was_always_full_stops_no_commit(follower, small_disk):
    small_disk(follower.state_dir).fill()
    follower.converge_on("one")
    follower.converge_on("two")


def test_a_damaged_cache_is_rebuilt(either):
    def cut(pattern, size):
        paths = [path for path in either.cache_dir.glob(pattern) if path.is_file()]
        assert paths
        for path in paths:
            path.chmod(0o600)
            os.truncate(path, size)

    def plant(name):
        (next(either.cache_dir.glob("git/*/gen-*")) / name).touch()

    either.converge_on("one", "{{ 'WORK/b' }}: {file.managed: [contents: b]}")
    before = either.site.listing()
    for damage in (
        lambda: cut("git/*/gen-*/objects/pack/*.pack", 40),
        lambda: (plant("refs/main"), plant("packed-refs.lock"), plant("FETCH_HEAD.lock")),
        lambda: cut("**/*", 0),
    ):
        damage()
        either.drift()
        assert (either.apply()["exit_status"], either.site.listing()) == (0, before)
    either.daemon.stop()
    assert either.site.function("pillar.get", "a") == "one"


def test_a_hold_that_cannot_be_read_still_holds(follower):
    follower.converge_on("one")
    follower.converge_on("two")
    follower.site.localsalt("rollback")
    (follower.state_dir / "hold.json").write_text("")
    follower.drift()
    assert (follower.outcome(), follower.json("status")["status"]) == ((3, "one"), "warning")
    follower.site.localsalt("resume")
    assert follower.outcome() == (0, "two")
