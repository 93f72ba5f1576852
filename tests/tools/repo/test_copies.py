"""`formula` with the formulas that come with localsalt."""

import json
import shutil
from pathlib import Path

import pytest

from localsalt.core.errors import HostError
from localsalt.host import files
from localsalt.tools.repo.copies import RECORD, Copies, is_name
from tests.formulas.support import NAMES, files_of
from tests.support.gitrepo import GitRepo

# A whole formula, with its record, as an earlier version has left it.
STORED = Path(__file__).with_name("stored-copy")


@pytest.fixture(autouse=True)
def repository(site):
    site.write("work/localsalt.yaml", "layout: {states: [salt/site]}\n")
    site.write("work/salt/site/top.sls", "base: {'*': [chrony]}")
    site.write("work/hosts/web.yaml", "grains: {os: Debian, osrelease: '12'}")


def formula(site, *args, status=0):
    result = site.localsalt("formula", *args, "-C", site.work)
    assert result.status == status, result.output
    return result.output


def contents(site):
    found = (path for path in site.work.rglob("*") if path.is_file())
    return {str(path.relative_to(site.work)): path.read_text() for path in found}


def test_copies_are_added_served_under_a_layout_and_removed(site):
    before = contents(site)
    assert ", ".join(NAMES) in formula(site, "list")
    site.write("work/salt/site/nginx.sls", "")

    said = formula(site, "add", "chrony", "nginx")

    assert said.count("hides it") == 1 and "Your salt/site/nginx.sls hides it" in said
    (site.work / "salt/site/nginx.sls").unlink()
    copied = {path: text for path, text in contents(site).items() if not path.endswith(RECORD)}
    assert copied == before | files_of("chrony", "nginx")
    report = json.loads(site.localsalt("check", site.work, "--json").stdout)
    assert report["ok"] and report["hosts"][0]["states"] > 1
    assert "chrony: copied from localsalt" in formula(site, "list")
    assert "chrony: this localsalt has no newer one\n" in formula(site, "update")
    formula(site, "remove", "nginx", "chrony")
    assert contents(site) == before


def test_what_is_refused_changes_nothing(site):
    formula(site, "add", "chrony")
    site.write("work/formulas/chrony/chrony/mine.sls", "")
    site.write("work/formulas/users/users.sls", "")
    pin = f"formulas: {{nginx: {{url: /nowhere, commit: {'a' * 40}}}}}"
    site.write("work/localsalt.yaml", pin)
    before = contents(site)
    for args, cause in {
        ("add", "openssh", "firewal"): "did you mean 'firewall'",
        ("add", "openssh", "chrony"): "is here already",
        ("add", "users"): "is in the way",
        ("add", "nginx"): "nginx is pinned",
        ("add", "openssh", "--ref", "main"): "go with a URL",
        ("add", "openssh", "/a/path"): "give one URL",
        ("update", "chrony", "--ref", "main"): "is a copy",
        ("update", "users"): "is your own",
        ("remove", "nginx", "chrony"): "it has edits, in chrony/mine.sls",
    }.items():
        result = site.localsalt("formula", *args, "-C", site.work)
        assert result.status != 0 and cause in result.output, (args, result.output)
        assert contents(site) == before


def test_an_update_replaces_an_older_copy_but_never_an_edit(site):
    copy = site.work / "formulas/chrony"
    shutil.copytree(STORED, copy)
    (copy / "chrony.sls").write_text("mine: test.nop\n")
    before = contents(site)
    assert "yours is kept; edited: chrony.sls" in formula(site, "update")
    assert "it has edits" in site.localsalt("formula", "update", "chrony", "-C", site.work).output
    assert contents(site) == before

    as_on_windows = b"\xef\xbb\xbf" + (STORED / "chrony.sls").read_bytes().replace(b"\n", b"\r\n")
    (copy / "chrony.sls").write_bytes(as_on_windows)
    assert "chrony: updated" in formula(site, "update")
    assert files_of("chrony").items() <= contents(site).items()
    assert not (copy / "chrony.sls").exists()


def test_a_copy_from_a_later_version_is_not_taken_back(site):
    shutil.copytree(STORED, site.work / "formulas/chrony")
    record = site.work / "formulas/chrony" / RECORD
    record.write_text(record.read_text().replace("0.2.0", "99.0"))
    before = contents(site)
    assert "has no newer one" in formula(site, "update", "chrony")
    assert contents(site) == before


def test_a_full_disk_leaves_no_part_of_a_formula(site, monkeypatch):
    def write(path, content):
        if path.endswith("map.jinja"):
            raise HostError("No space left on device")
        real_write(path, content)

    shutil.copytree(STORED, site.work / "formulas/chrony")
    copies, before, real_write = Copies(str(site.work)), contents(site), files.write
    monkeypatch.setattr(files, "write", write)
    with pytest.raises(HostError):
        copies.add(["nginx"])
    with pytest.raises(HostError):
        copies.update(copies.look_at("chrony"))
    assert contents(site) == before


def test_a_repository_with_the_name_of_a_formula_is_still_pinned(site, monkeypatch):
    GitRepo(site.top / "nginx").commit({"nginx.sls": ""})
    (site.top / "users").mkdir()
    monkeypatch.chdir(site.top)
    assert (is_name("nginx"), is_name("users")) == (False, True)
