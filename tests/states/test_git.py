import subprocess

import pytest

from tests.support.gitrepo import GitRepo
from tests.support.gitservers import HttpServer, SshServer
from tests.support.needs import need_program


@pytest.fixture
def repo(site):
    (site.top / "home").mkdir()
    site.env["HOME"] = str(site.top / "home")
    made = GitRepo(site.top / "app.git")
    made.first = made.commit({"a": "one"})
    return made


def git(folder, *args):
    done = subprocess.run(["git", "-C", folder, *args], capture_output=True, text=True)
    return done.stdout.strip()


def content(site):
    return lambda: {path: entry for path, entry in site.listing().items() if ".git" not in path}


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("git.latest", {}),
        ("git.latest", {"rev": "main", "depth": 1}),
        ("git.detached", {"rev": "main"}),
    ],
)
def test_follows_the_remote(site, repo, function, arguments):
    arguments = {"target": site.work / "app", "probe": content(site), **arguments}
    site.three_step(function, repo.url, **arguments)
    second = repo.commit({"a": "two"})
    changes = site.three_step(function, repo.url, **arguments)["changes"]
    assert list(changes.values()) == [{"old": repo.first, "new": second}]
    assert (site.work / "app/a").read_text() == "two"


@pytest.mark.parametrize("function", ["git.latest", "git.detached"])
def test_a_commit_or_an_annotated_tag_stays_put(site, repo, function):
    repo.tag("v1", annotated=True)
    repo.commit({"a": "two"})
    for rev in ("v1", repo.first[:10]):
        site.three_step(function, repo.url, target=site.work / rev, rev=rev, probe=content(site))
        assert (site.work / rev / "a").read_text() == "one"


def test_new_tags_are_reported_once(site, repo):
    site.three_step("git.cloned", repo.url, target=site.work, probe=content(site))
    repo.tag("v1")
    assert site.state("git.latest", repo.url, target=site.work)["changes"] == {"new_tags": ["v1"]}
    assert site.state("git.latest", repo.url, target=site.work)["changes"] == {}


@pytest.mark.parametrize("kind", ["bare", "mirror"])
def test_a_bare_clone_moves_its_branches(site, repo, kind):
    arguments = {"target": site.work, kind: True, "probe": lambda: git(site.work, "show-ref")}
    site.three_step("git.latest", repo.url, **arguments)
    second = repo.commit({"a": "two"})
    site.three_step("git.latest", repo.url, **arguments)
    assert git(site.work, "rev-parse", "main") == second


def test_submodules(site, repo):
    site.write("home/.gitconfig", "[protocol]\nallow = always\n")
    outer = GitRepo(site.top / "outer.git")
    outer.git("-c", "protocol.allow=always", "submodule", "add", repo.url, "lib")
    outer.commit()
    site.three_step("git.latest", outer.url, target=site.work, submodules=True, probe=content(site))
    assert (site.work / "lib/a").read_text() == "one"


def test_a_failed_clone_loses_nothing(site, repo):
    site.write("work/app/precious", "mine")
    before = site.listing()
    arguments = {"target": site.work / "app", "rev": "main", "force_clone": True}
    assert site.state("git.detached", site.top / "none.git", **arguments)["result"] is False
    assert site.listing() == before


def test_present_and_settings(site, repo):
    def settings():
        return git(site.work, "config", "--local", "--get-regexp", "^x")

    site.three_step("git.present", site.work, bare=False, probe=site.listing)
    site.three_step("git.config_set", "x.a", value="-1\n[y]", repo=site.work, probe=settings)
    site.three_step("git.config", "x.b", value=True, repo=site.work, probe=settings)
    result = site.three_step("git.config_unset", r"x\..*", repo=site.work, probe=settings)
    assert result["changes"] == {"x.a": ["-1\n[y]"], "x.b": ["True"]}
    file = site.top / "home/.gitconfig"
    site.three_step("git.config", "user.name", value="Me", is_global=True, probe=file.exists)
    assert "name = Me" in file.read_text()


@pytest.mark.parametrize("inline", [False, True])
def test_a_login_is_neither_stored_nor_shown(site, repo, inline):
    spy = f'#!/bin/sh\necho "$@" >>{site.top}/argv\nexec {need_program("git")} "$@"\n'
    site.write("bin/git", spy).chmod(0o755)
    site.write("home/.gitconfig", "[credential]\nhelper = store\n")
    with HttpServer(site.top, login="me:hunter2 $x") as server:
        site.env |= {"GIT_SSL_CAINFO": str(server.certificate), "PATH": f"{site.top}/bin"}
        url = plain = server.url("app.git")
        login = {"https_user": "me", "https_pass": "hunter2 $x"}
        if inline:
            url, login = url.replace("://", "://me:hunter2%20%24x@"), {}
        refused = site.state("git.latest", plain, target=site.work)
        assert "terminal prompts disabled" in refused["comment"]
        results = [site.state("git.latest", url, target=site.work, **login)]
        repo.commit({"a": "two"})
        results += [site.state("git.latest", url, target=site.work, **login)]
    assert (site.work / "a").read_text() == "two"
    assert "hunter2" not in f"{results}{site.listing()}{(site.top / 'argv').read_text()}"
    assert not (site.top / "home/.git-credentials").exists()


def test_an_identity_from_the_tree(site, repo):
    # ssh finds its known hosts by the account, not by HOME.
    options = f"-F /dev/null -oUserKnownHostsFile={site.top}/known"
    site.write("bin/ssh", f'#!/bin/sh\nexec {need_program("ssh")} {options} "$@"\n').chmod(0o755)
    site.env["PATH"] = f"{site.top}/bin"
    with SshServer(site.top) as server:
        site.write("states/key", server.key.read_bytes())
        url, arguments = server.url("app.git"), {"target": site.work, "identity": "salt://key"}
        site.three_step("git.latest", url, probe=content(site), **arguments)
        locked = site.state("git.latest", url, target=site.work, identity=server.locked_key)
        assert "Permission denied" in locked["comment"]
        server.host_key = server.new_key("other")
        assert "HAS CHANGED" in site.state("git.latest", url, **arguments)["comment"]


def test_text_is_never_an_option(site, repo):
    for name, rev in (("--upload-pack=touch x", "main"), (repo.url, "--all")):
        result = site.state("git.latest", name, target=site.work, rev=rev)
        assert "for an option" in result["comment"]


def test_a_dry_run_waits_for_the_user(site, repo):
    assert (
        site.state("git.latest", repo.url, True, target=site.work, user="later")["result"] is None
    )
    assert site.state("git.latest", repo.url, target=site.work, user="later")["result"] is False


def test_a_damaged_clone_never_stands_for_the_repository_around_it(site, repo):
    site.state("git.cloned", repo.url, target=site.work)
    site.write("work/a", "mine")
    (site.work / "inner/.git").mkdir(parents=True)
    result = site.state("git.latest", repo.url, target=site.work / "inner", force_reset=True)
    assert "not a git repository" in result["comment"]
    assert (site.work / "a").read_text() == "mine"


@pytest.mark.parametrize("rev", ["main", "HEAD"])
def test_what_happens_to_other_branches_does_not_matter(site, repo, rev):
    repo.branch("fix")
    repo.branch("topic")
    repo.commit({"a": "draft"})
    repo.git("checkout", "main")
    site.state("git.latest", repo.url, target=site.work, rev=rev)
    repo.commit({"a": "two"})
    git(repo.path, "branch", "--force", "topic", "main")
    git(repo.path, "branch", "--move", "fix", "fix/more")
    result = site.state("git.latest", repo.url, target=site.work, rev=rev)
    assert result["result"] is True, result["comment"]
    assert (site.work / "a").read_text() == "two"


def test_a_new_url_needs_force_reset_only_if_its_history_is_another(site, repo):
    site.state("git.latest", repo.url, target=site.work, rev="main")
    other = GitRepo(site.top / "other.git")
    other.commit({"a": "other"})
    refused = site.state("git.latest", other.url, target=site.work, rev="main")
    assert "set force_reset" in refused["comment"]
    assert (site.work / "a").read_text() == "one"
    assert site.state("git.latest", other.url, target=site.work, force_reset=True)["result"]
    assert (site.work / "a").read_text() == "other"
