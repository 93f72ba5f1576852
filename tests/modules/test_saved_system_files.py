"""Edits of repositories, crontabs and machine-info keep what they were not asked to change."""

import pytest

from localsalt.modules import system
from localsalt.modules.cron import edits, table
from localsalt.modules.pkg.repos import dnf, sourcelists
from localsalt.modules.pkg.repos.apt import AptRepositories
from localsalt.modules.pkg.repos.provider import Definition

REPOS = """\
[a]  # ours
; why
baseurl=http://a.test
#       http://old.test
        http://b.test
gpgcheck = 1
name=a

# about b
[b]
baseurl=http://b.test
"""


def from_windows(text):
    return ("\ufeff" + text.replace("\n", "\r\n")).encode()


def test_dnf(site, monkeypatch):
    monkeypatch.setattr(dnf, "_FOLDER", str(site.work))
    file = site.write("work/all.repo", from_windows(REPOS))
    repositories = dnf.DnfRepositories(site.context())
    wanted = ("a", Definition(), {"baseurl": "http://c.test", "priority": 2})
    repositories.plan(*wanted).apply()
    heading = "[a]  # ours\n; why\n#       http://old.test\n"
    settings = "baseurl=http://c.test\ngpgcheck = 1\nname=a\npriority=2\n\n"
    other = REPOS[REPOS.index("# about b") :]
    assert file.read_bytes() == from_windows(heading + settings + other)
    assert repositories.plan(*wanted).changes == {}
    repositories.plan_removal("a", Definition(), False).apply()
    assert file.read_bytes() == from_windows(other)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.list", "deb http://a.test s main # why\n# the end\n"),
        ("a.sources", "# why\nTypes: deb\nURIs: http://a.test\nSuites: s\nComponents: main\n"),
    ],
)
def test_apt(site, monkeypatch, name, text):
    monkeypatch.setattr(sourcelists, "FOLDER", str(site.work))
    monkeypatch.setattr(sourcelists, "MAIN", str(site.work / "main"))
    file = site.write(f"work/{name}", from_windows(text))
    repositories = AptRepositories(site.context())
    wanted = ("deb http://a.test s main more", Definition(), {})
    repositories.plan(*wanted).apply()
    assert file.read_bytes() == from_windows(text.replace("main", "main more"))
    assert repositories.plan(*wanted).changes == {}


def test_machine_info(site, monkeypatch):
    text = 'PRETTY_HOSTNAME="old"\n# where\nLOCATION=shop\n'
    file = site.write("work/machine-info", from_windows(text))
    monkeypatch.setattr(system, "_MACHINE_INFO", str(file))
    assert site.function("system.get_computer_desc") == "old"
    site.function("system.set_computer_desc", "new")
    assert file.read_bytes() == from_windows(text.replace("old", "new"))


def test_a_crontab():
    kept = f"# by hand\r\n{table.MARKER}\n# who is told\nMAILTO=root\n"
    old = table.parse(f"{kept}# SALT_CRON_IDENTIFIER:a\n@daily old\n")
    edit = edits.set_job(old, "new", "@daily", edits.Labels(comment="why", identifier="a"))
    assert edit.table.text() == f"{kept}# why SALT_CRON_IDENTIFIER:a\n@daily new\n"
