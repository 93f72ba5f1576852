"""A revision that reaches a host as a file, and how the host goes on from there."""

import hashlib
import os
import random
import shutil
import signal
import zipfile
from pathlib import Path

import pytest

from tests.fileserver.git.test_submodules import link
from tests.gitops.revisions.test_trust import public, sign_with, ssh_key
from tests.support.agent import RunningAgent
from tests.support.edge import commits, not_bad
from tests.support.gitrepo import GitRepo
from tests.support.gitservers import GitDaemon
from tests.support.host import wait_for

STORED = Path(__file__).parent / "stored"
NOT_NEWER = "does not descend from the newest trusted commit"


def bundle(edge, *flags, repo=None):
    """A bundle of the clone's current commit."""
    repo = repo or edge.repo
    file = edge.site.top / f"{repo.git('rev-parse', 'HEAD')}.bundle"
    made = edge.site.localsalt("bundle", "-C", repo.work, "-o", file, *flags)
    assert made.status == 0, made.output
    return str(file)


def carry(edge, content, *flags, **revision):
    """Commit, and apply the bundle of that."""
    edge.commit(content, **revision)
    return edge.outcome(bundle(edge), *flags)


def unplug(edge):
    """From now on the host cannot reach the repository, though commits still get there."""
    edge.repo.path = edge.repo.path.rename(edge.site.top / "away.git")


def plug_in(edge):
    edge.repo.path = edge.repo.path.rename(edge.site.top / "infra.git")


def records(edge):
    found = (path for path in edge.state_dir.rglob("*") if path.is_file())
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in found}


def assert_refused(edge, file, cause):
    before, content = records(edge), edge.content
    report = edge.apply(str(file))
    assert (report["exit_status"], edge.content) == (1, content)
    assert cause in report["error"]
    assert records(edge) == before


@pytest.fixture
def cut_off(edge):
    """A host that took `one` from its repository, and can no longer reach that."""
    edge.first = edge.commit("one")
    assert edge.poll() == 0
    unplug(edge)
    return edge


@pytest.fixture
def unconfigured(edge):
    edge.settings = {}
    edge.configure()
    return edge


def test_a_host_with_no_repository_and_no_git_takes_a_bundle_with_its_formula(
    unconfigured, monkeypatch
):
    edge = unconfigured
    formula = GitRepo(edge.site.top / "motd.git")
    pinned = formula.commit({"motd/init.sls": f"{edge.work}/motd: file.managed"})
    formula.commit({"motd/init.sls": "{{ newer"})
    own_module = {"states/_modules/own.py": "def word():\n    return 'mine'\n"}
    pins = {"motd": {"url": formula.url, "commit": pinned}}
    files = []
    for content in ("one", "two"):
        commit = edge.commit(
            content, "include: [motd]\n# {{ salt['own.word']() }}", files=own_module, formulas=pins
        )
        files.append(bundle(edge))
    shutil.rmtree(formula.path)
    monkeypatch.setenv("PATH", "/nonexistent")

    assert edge.outcome(files[0], "--test") == (0, None)
    assert [path.name for path in records(edge)] == ["fetched"]
    assert [edge.outcome(file) for file in files] == [(0, "one"), (0, "two")]
    assert commits(edge.json("status")["applied"]) == [commit, pinned]
    assert edge.site.function("own.word") == "mine"
    (edge.work / "motd").unlink()
    assert (edge.outcome(), list(edge.site.listing())) == ((0, "two"), ["a", "motd"])
    assert_refused(edge, files[0], NOT_NEWER)
    assert len(list(edge.state_dir.glob("bundles/*"))) == 1

    (edge.state_dir / "bundle.json").write_text("")
    (edge.work / "a").unlink()
    assert edge.outcome() == (3, "two")


def test_the_floor_holds_when_the_host_is_given_a_repository(unconfigured):
    edge = unconfigured
    edge.commit("older")
    older = bundle(edge)
    assert carry(edge, "newer") == (0, "newer")
    edge.configure(repo=f"file://{edge.site.top}/not-yet.git")
    assert_refused(edge, older, NOT_NEWER)
    assert carry(edge, "newest") == (0, "newest")


def test_submodules_come_along(unconfigured, monkeypatch):
    edge = unconfigured
    library = GitRepo(edge.site.top / "library.git")
    pinned = library.commit({"init.sls": f"{edge.work}/lent: file.managed"})
    edge.commit("one", "include: [library]")
    link(edge.repo, "states/library", "../library.git", pinned)
    link(edge.repo, "states/unused", "../gone.git", "1" * 40)
    file = edge.site.top / "file"
    made = edge.site.localsalt("bundle", "-C", edge.repo.work, "-o", file)
    assert made.status == 0 and "states/unused: this submodule is left out" in made.output
    shutil.rmtree(library.path)
    assert (edge.outcome(str(file)), list(edge.site.listing())) == ((0, "one"), ["a", "lent"])
    monkeypatch.chdir(edge.work)
    assert edge.poll() == "skipped"


def test_a_host_goes_between_the_network_and_bundles(edge):
    with GitDaemon(edge.site.top) as server:
        edge.configure(repo=server.url("infra.git"))
        edge.commit("one")
        assert edge.poll() == 0
        old = bundle(edge)
        unplug(edge)
        edge.commit("never applied")
        assert carry(edge, "two") == (0, "two")
        assert edge.poll() == "skipped"
        (edge.work / "a").unlink()
        report = edge.apply()
        assert (report["reason"], edge.content) == (None, "two")
        assert report["fetch_problem"].endswith("using the copy that a bundle brought")

        plug_in(edge)
        edge.commit("three")
        assert (edge.poll(), edge.content) == (0, "three")
        assert not list(edge.state_dir.glob("bundle*"))
        unplug(edge)
        assert edge.outcome() == (3, "three")
        assert_refused(edge, old, NOT_NEWER)


def test_a_repository_that_lags_behind_the_bundle_does_not_turn_the_host_back(cut_off):
    edge = cut_off
    assert carry(edge, "two") == (0, "two")
    plug_in(edge)
    edge.repo.git("--git-dir", edge.repo.path, "update-ref", "refs/heads/main", edge.first)
    assert edge.outcome() == (0, "two")
    edge.repo.push()
    assert edge.poll() == "skipped"
    assert not (edge.state_dir / "bundle.json").exists()


def test_a_bad_bundle_is_rolled_back_and_stays_in_quarantine(cut_off):
    edge = cut_off
    edge.commit("bad", "WORK/new: file.managed", not_bad())
    bad = bundle(edge)
    report = edge.apply(bad)
    assert (report["exit_status"], edge.content) == (3, "one")
    assert report["rollback"] and list(edge.site.listing()) == ["a"]
    for again in (edge.apply(), edge.apply(bad)):
        assert "quarantined" in again["reason"] and not again["rollback"]
    assert carry(edge, "three", health=not_bad()) == (0, "three")


def test_a_bundle_that_ruins_the_config_is_not_confirmed(cut_off):
    ruin = f"{cut_off.site.etc}/minion.d/a.conf: {{file.managed: [contents: '[', makedirs: true]}}"
    assert carry(cut_off, "two", states=ruin) == (3, "one")


def test_a_trial_that_was_killed_is_finished_with_no_remote(cut_off):
    edge = cut_off
    edge.commit("two", "'touch WORK/begun; sleep 60': {cmd.run: [creates: WORK/begun]}")
    with edge.start("apply", bundle(edge)) as process:
        wait_for((edge.work / "begun").exists)
        os.killpg(process.pid, signal.SIGKILL)
    edge.poll()
    status = edge.json("status")
    assert commits(status["last_healthy"]) == [edge.repo.git("rev-parse", "HEAD")]


def test_signatures_count(cut_off):
    edge = cut_off
    key = ssh_key(edge, "trusted")
    edge.configure(allowed_signers=str(edge.site.write("signers", f"ops {public(key)}")))
    edge.commit("unsigned")
    assert_refused(edge, bundle(edge), "not signed")
    sign_with(edge, key)
    assert carry(edge, "signed") == (0, "signed")


def test_another_history_needs_to_be_accepted(cut_off):
    edge = cut_off
    edge.repo = GitRepo(edge.site.top / "other.git")
    edge.commit("other")
    file = bundle(edge)
    assert_refused(edge, file, NOT_NEWER)
    assert edge.outcome(file, "--accept-rewrite", "--test") == (0, "one")
    assert edge.poll() == "skipped"
    assert edge.outcome(file, "--accept-rewrite") == (0, "other")
    assert edge.poll() == "skipped"


def test_the_bundle_must_be_of_the_ref_that_the_host_follows(cut_off):
    edge = cut_off
    edge.repo.branch("dev")
    edge.commit("dev")
    assert_refused(edge, bundle(edge), "holds 'dev', but this host follows 'main'")
    edge.repo.tag("v2", annotated=True)
    edge.configure(ref="v2")
    assert edge.outcome(bundle(edge, "--ref", "v2")) == (0, "dev")


def test_a_gitfs_host_takes_a_bundle_with_a_second_environment_and_does_not_wait(edge):
    edge.site.configure(localsalt={}, fileserver_backend=["gitfs"], gitfs_remotes=[edge.repo.url])
    unplug(edge)
    top = "{base: {'*': [main]}, dev: {'*': [more]}}"
    waves = "rollout: [{match: canary}, {percent: 100, after: 2h}]"
    edge.repo.commit({"top.sls": top, "main.sls": "", "localsalt.yaml": waves})
    edge.repo.branch("dev")
    edge.repo.commit({"more.sls": f"{edge.work}/dev: file.managed"})
    edge.repo.switch("main")
    for content in ("one", "two"):
        edge.repo.commit({"main.sls": f"{edge.work}/a: {{file.managed: [contents: {content}]}}"})
        assert edge.outcome(bundle(edge, "--also", "dev")) == (0, content)
    assert (edge.poll(), list(edge.site.listing())) == ("skipped", ["a", "dev"])


def test_a_file_that_is_damaged_or_foreign_changes_nothing(cut_off):
    edge = cut_off
    edge.commit("two")
    with open(bundle(edge), "rb") as stream:
        whole = stream.read()
    edge.repo.git("bundle", "create", "-q", edge.site.top / "git.bundle", "main")
    assert_refused(edge, edge.site.top / "git.bundle", "one of Git's own bundles")
    for content in (b"", b"base: {}\n"):
        assert_refused(edge, edge.site.write("file", content), "file: this is not a bundle")
    damaged = [whole[:60], whole[:-1], whole + b"\n"]
    damaged += [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in (10, 900, -70)]
    for content in damaged:
        assert_refused(edge, edge.site.write("file", content), "cut short or altered")


def altered(edge, original, suffix, change):
    """A copy of a bundle with one member changed, and a checksum to match."""
    file = edge.site.top / "altered"
    with zipfile.ZipFile(original) as source, zipfile.ZipFile(file, "w") as target:
        target.comment = bytes(64)
        for name in source.namelist():
            data = source.read(name)
            target.writestr(name, change(data) if name.endswith(suffix) else data)
    body = file.read_bytes()[:-64]
    file.write_bytes(body + hashlib.sha256(body).hexdigest().encode())
    return file


@pytest.mark.parametrize(
    ("suffix", "change", "cause"),
    [
        (".idx", lambda data: b"", "lacks files of its commits"),
        (".json", lambda data: data.replace(b'"format": 1', b'"format": 2'), "its format is 2"),
        (".json", lambda data: data.replace(b"commits", b"other"), "cannot be read"),
    ],
)
def test_a_new_checksum_does_not_make_an_altered_bundle_pass(cut_off, suffix, change, cause):
    cut_off.commit("two")
    assert_refused(cut_off, altered(cut_off, bundle(cut_off), suffix, change), cause)


def places_in_pack(edge, file):
    """The start and end of each object in a bundle's pack, by its id."""
    with zipfile.ZipFile(file) as archive:
        archive.extractall(folder := edge.site.top / "unpacked")
    (index,) = folder.rglob("*.idx")
    rows = (line.split() for line in edge.repo.git("verify-pack", "-v", index).splitlines())
    return {row[0]: (int(row[4]), int(row[4]) + int(row[3])) for row in rows if len(row[0]) == 40}


def zeroing(start, end):
    return lambda pack: pack[:start] + bytes(end - start) + pack[end:]


def test_damage_to_any_one_object_is_refused(cut_off):
    edge = cut_off
    history = {edge.first, edge.commit("never applied"), edge.commit("two")}
    places = places_in_pack(edge, whole := bundle(edge))
    assert history < places.keys()
    for place in places.values():
        file = altered(edge, whole, ".pack", zeroing(*place))
        assert_refused(edge, file, "altered: this bundle lacks files of its commits")


@pytest.mark.parametrize("host", ["cut_off", "unconfigured"])
def test_the_running_agent_goes_on_with_the_bundle(host, request):
    edge, agent = request.getfixturevalue(host), RunningAgent(request.getfixturevalue("site"))
    edge.configure(interval="2s", splay=0)
    edge.commit("two")
    file = bundle(edge)
    try:
        agent.start()
        assert edge.outcome(file, "--queue") == (0, "two")
        (edge.work / "a").unlink()
        assert wait_for(lambda: edge.content) == "two"
        agent.stop()
    finally:
        agent.end()
    assert "rewrit" not in agent.log


def test_the_history_comes_without_its_files(edge):
    edge.repo.commit({"firmware": random.Random(0).randbytes(200_000)})
    edge.commit("one", files={"firmware": None})
    assert os.path.getsize(bundle(edge)) < 10_000


def test_a_clone_as_ci_makes_it(edge):
    edge.commit("one")
    clone, file = edge.site.top / "clone", edge.site.top / "file"

    def run(*flags):
        return edge.site.localsalt("bundle", "-C", clone, "-o", file, *flags)

    assert "no such folder" in run().output
    edge.commit("two")
    edge.repo.git("clone", "-q", "--depth=1", edge.repo.url, clone)
    assert "git fetch --unshallow" in run().output
    edge.repo.git("-C", clone, "fetch", "-q", "--unshallow")
    (clone / "pillar/data.sls").write_text("a: not committed")
    assert "not committed are not in the bundle" in run().output
    edge.repo.git("-C", clone, "checkout", "-q", "--detach")
    edge.repo.git("-C", clone, "branch", "-qD", "main")
    assert "name the one that hosts follow with --ref" in run().output
    assert "no branch, tag or commit 'mian'" in run("--ref", "mian").output
    assert run("--ref", "main").status == 0
    assert edge.outcome(str(file)) == (0, "two")


@pytest.mark.parametrize("sample", sorted(STORED.glob("bundle-*")), ids=lambda path: path.name)
def test_stored_samples_of_the_file_and_of_a_held_bundle_open(unconfigured, sample):
    edge = unconfigured
    edge.site.configure(grains={"work": str(edge.work)})
    shutil.copytree(sample / "state", edge.state_dir)
    assert edge.outcome() == (0, "two")
    shutil.rmtree(edge.state_dir)
    (edge.work / "a").unlink()
    assert edge.outcome(str(sample / "infra.bundle")) == (0, "two")
