"""One formula out of a repository that holds many."""

import pytest

from tests.formulas.support import NAMES, files_of
from tests.support.gitrepo import GitRepo


@pytest.fixture
def many(site):
    repo = GitRepo(site.top / "localsalt.git")
    others = {"localsalt/__init__.py": "", "extras/motd/motd.sls": "hello: test.nop"}
    repo.first = repo.commit(files_of(*NAMES) | others)
    (site.work / ".git").mkdir()
    site.env["XDG_CACHE_HOME"] = str(site.top / "cache")
    site.configure(localsalt={"repo": str(site.work)})
    site.write("work/top.sls", "base: {'*': [nginx]}")
    site.write("work/hosts/web.yaml", "grains: {os: Debian, osrelease: '12'}")
    return repo


def add(site, *args):
    return site.localsalt("formula", "add", *args, "-C", site.work)


def test_a_name_or_a_path_picks_the_folder(site, many):
    for args in (["--name", "nginx"], ["--name", "localsalt"], ["--path", "extras/motd/"]):
        assert add(site, many.url, *args).status == 0
    many.commit({"extras/motd/more.sls": ""})
    assert site.localsalt("formula", "update", "motd", "-C", site.work).status == 0
    assert site.function("cp.list_states") == ["localsalt", "more", "motd", "nginx", "top"]
    assert "nginx-config" in site.function("state.show_highstate")
    checked = site.localsalt("check", site.work, "--strict")
    assert checked.status == 0, checked.output


def test_a_formula_that_is_not_there_is_not_pinned(site, many):
    for args, cause in {
        ("--name", "ngnix"): "did you mean 'nginx'",
        ("--name", "zzz"): "it has chrony, containers, firewall",
        ("--path", "extras/none"): "has no folder 'extras/none'",
        ("--path", "../x"): "not a folder within",
    }.items():
        assert cause in add(site, many.url, *args).stderr
    assert not (site.work / "localsalt.yaml").exists()


@pytest.mark.parametrize(
    ("name", "more", "cause"),
    [
        ("ngnix", "", "did you mean 'nginx'"),
        ("nginx", ", path: gone", "has no folder 'gone'"),
        ("nginx", ", path: /etc", "must be a folder within"),
    ],
)
def test_a_bad_pin_is_named_by_hosts_and_by_check(site, many, name, more, cause):
    pin = f"{name}: {{url: '{many.url}', commit: '{many.first}'{more}}}"
    site.write("work/localsalt.yaml", f"formulas:\n  {pin}\n")
    for result in (site.call("state.show_highstate"), site.localsalt("check", site.work)):
        assert result.status != 0
        assert "localsalt.yaml:2" in result.output
        assert cause in result.output


def test_states_at_the_root_come_before_a_folder_of_formulas(site, many):
    many.commit({"nginx/init.sls": "own: test.nop"})
    assert add(site, many.url, "--name", "nginx").status == 0
    assert list(site.function("state.show_highstate")) == ["own"]
