"""The last healthy revision stands in for one that cannot run."""

import shutil

import pytest

from tests.support.edge import commits, not_bad
from tests.support.gitrepo import GitRepo


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"states/more.sls": "b: test.nop\nc: {{ d }}"}, "more.sls:2: "),
        ({"states/more.sls": "b: {test.nop: [require: [c]]}"}, "more.sls:1: "),
        ({"states/top.sls": None}, "there is no top.sls"),
        ({"pillar/data.sls": "a: ["}, "data.sls:1: invalid YAML"),
        ({"pillar/data.sls": "a: -----BEGIN PGP MESSAGE-----"}, "cannot decrypt"),
        ({"localsalt.yaml": "helth: []"}, "localsalt.yaml:1: there is no section 'helth'"),
        ({"localsalt.yaml": "health:\n- cmd: a\n- htp: b"}, "localsalt.yaml:3: health: "),
        ({"localsalt.yaml": "health: [{tcp: nowhere}]"}, "tcp needs a port"),
        ({"localsalt.yaml": "health: [{tcp: 80, match: 'a and'}]"}, "localsalt.yaml:1: "),
    ],
)
def test_a_revision_that_does_not_compile(edge, files, cause):
    first = edge.commit("one")
    edge.apply()
    second = edge.commit("two", files=files)
    (edge.work / "a").write_text("drift")
    report = edge.apply()
    assert (report["exit_status"], edge.content) == (3, "one")
    assert (commits(report["revision"]), commits(report["wanted"])) == ([first], [second])
    assert cause in report["reason"]
    assert report["rollback"] is None
    edge.commit("three")
    assert edge.outcome() == (0, "three")


def test_salt_call_reports_the_error_instead(edge):
    edge.commit("one")
    edge.apply()
    edge.commit("two", states="{{ broken")
    (edge.work / "a").unlink()
    assert (edge.site.call("state.apply").status, edge.content) == (1, None)


def test_the_earlier_revision_is_used_whole(edge):
    pillar = GitRepo(edge.site.top / "pillar.git", "master")
    pillar.commit({"top.sls": "base: {'*': [a]}", "a.sls": "a: one"})
    edge.site.configure(ext_pillar=[{"git": [f"master {pillar.url}"]}])
    edge.commit("unused")
    edge.apply()
    edge.commit("unused", states="WORK/new: file.managed")
    pillar.branch("other")
    pillar.delete_branch("master")
    assert (edge.outcome(), list(edge.site.listing())) == ((3, "one"), ["a"])


@pytest.mark.parametrize("loss", ["the cache, offline", "its history"])
def test_the_last_healthy_revision_outlives(edge, loss):
    old = edge.commit("old")
    edge.commit("one")
    edge.apply()
    shutil.rmtree(edge.cache_dir)
    if loss == "its history":
        edge.repo.force_push(old, {"states/more.sls": "{{ broken"})
    else:
        shutil.rmtree(edge.repo.path)
    (edge.work / "a").unlink()
    assert edge.outcome() == (3, "one")


def test_an_environment_that_the_top_file_names_is_part_of_the_revision(edge):
    edge.commit("one", files={"states/top.sls": "{base: {'*': [main]}, dev: {'*': [more]}}"})
    edge.repo.branch("dev")
    edge.repo.commit({"states/more.sls": f"{edge.work}/b: file.managed"})
    assert [edge.poll(), edge.poll()] == [0, "skipped"]
    edge.repo.commit({"states/more.sls": f"{edge.work}/c: file.managed"})
    assert [edge.poll(), edge.poll()] == [0, "skipped"]
    edge.repo.commit({"states/more.sls": "{{ broken"})
    (edge.work / "c").unlink()
    assert (edge.poll(), list(edge.site.listing())) == (3, ["a", "b", "c"])


def test_a_damaged_copy_is_replaced_by_the_next_good_run(edge):
    edge.commit("one")
    edge.apply()
    (pack,) = edge.state_dir.glob("revisions/*/objects/pack/*.pack")
    pack.chmod(0o600)
    pack.write_bytes(b"")
    assert edge.outcome() == (0, "one")
    edge.commit("two", states="{{ broken")
    assert edge.outcome() == (3, "one")


def test_another_repository_does_not_fall_back_to_this_one(edge):
    edge.commit("one")
    edge.apply()
    other = GitRepo(edge.site.top / "other.git")
    other.commit({"top.sls": "{{ broken"})
    (edge.work / "a").unlink()
    assert edge.outcome(other.url) == (1, None)


def test_a_new_failure_keeps_a_revision_from_being_healthy_but_a_stubborn_one_does_not(edge):
    def healthy():
        return commits(edge.json("status")["last_healthy"])

    first = edge.commit("one", health=not_bad())
    edge.apply()
    edge.commit("two", "stubborn: test.fail_without_changes", not_bad())
    for _ in range(2):  # reported and tried again, not rolled back
        assert (edge.outcome(), healthy()) == ((2, "two"), [first])
    third = edge.commit("three", "stubborn: test.fail_without_changes", not_bad())
    assert (edge.outcome(), healthy()) == ((2, "three"), [third])


def test_jobs_that_do_not_fetch_see_the_applied_revision(edge):
    grain = "def role():\n    return {'role': '%s'}\n"
    edge.commit("one", files={"states/_grains/role.py": grain % "applied"})
    edge.apply()
    edge.commit("two", "{{ broken", files={"states/_grains/role.py": grain % "fetched"})
    edge.apply()
    assert edge.site.function("grains.get", "role") == "applied"
