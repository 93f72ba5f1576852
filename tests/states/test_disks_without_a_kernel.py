"""What `lvm` and `selinux` do where neither runs. `test_lvm_and_selinux.py` has the rest."""

import json
import shutil

import pytest

from localsalt.gitops.rollback.undoing import Undoing
from localsalt.host import commands, files, selinux
from localsalt.host.undo_journal import UndoJournal
from localsalt.modules.lvm.logical import Size
from tests.support.target import REPO


@pytest.mark.parametrize(
    ("size", "in_bytes"),
    [("8", 8 << 20), ("1.5g", 3 << 29), ("2GiB", 2 << 30), ("1TB", 1 << 40), ("3s", 1536)],
)
def test_sizes_mean_what_they_do_to_lvm(size, in_bytes):
    assert Size(size, None).in_bytes(extent=4 << 20) == in_bytes


@pytest.mark.parametrize(
    ("function", "name", "arguments", "said"),
    [
        ("lvm.lv_present", "a", {"vgname": "g", "size": "ten"}, "'ten' is not a size"),
        ("lvm.lv_present", "a", {"vgname": "g", "size": "+1G"}, "a change of size"),
        ("lvm.lv_present", "a", {"vgname": "g", "size": 1, "extents": 1}, "give one of"),
        ("lvm.lv_absent", "", {"vgname": "g", "force": True}, "not a valid name"),
        ("lvm.vg_present", "g", {"devices": "sdb"}, "whole paths"),
        ("selinux.mode", "enforce", {}, "enforcing, permissive or disabled"),
        ("selinux.boolean", "a", {}, "is on or off"),
        ("selinux.port_policy_present", "tcp/70000", {"sel_type": "a"}, "names no port"),
        ("selinux.fcontext_policy_absent", "/a", {"filetype": "x"}, "filetype is one of"),
    ],
)
def test_a_dry_run_finds_bad_arguments(site, function, name, arguments, said):
    result = site.state(function, name, test=True, **arguments)
    assert result["result"] is False
    assert said in result["comment"]


@pytest.mark.slow
def test_a_dry_run_does_not_need_the_programs_yet(shared_host):
    assert shared_host.state("lvm.pv_present", "/dev/sdz", test=True)["result"] is None
    assert "install lvm2" in shared_host.state("lvm.pv_absent", "/dev/sdz")["comment"]


@pytest.mark.slow
def test_a_host_without_selinux_never_boots_straight_into_enforcing(shared_host):
    assert shared_host.state("selinux.mode", "disabled")["result"] is True
    shared_host.sh("mkdir -p /etc/selinux; echo SELINUX=disabled >/etc/selinux/config")
    first, second = (shared_host.state("selinux.mode", "enforcing") for _ in range(2))
    assert (first["result"], second["result"], second["changes"]) == (False, False, {})
    assert "until the host has rebooted" in second["comment"]
    assert shared_host.sh("cat /etc/selinux/config /.autorelabel").strip() == "SELINUX=permissive"


@pytest.mark.slow
def test_a_label_that_cannot_be_given_is_warned_of(shared_host):
    done = shared_host.apply("""
        /srv/a: {file.managed: [contents: x, selinux: {setype: etc_t}]}
        /srv/b: {x509.private_key_managed: [algo: ec, selinux: {setype: cert_t}]}
    """)
    assert "SELinux is off, so /srv/b does not get its label" in done.stderr
    assert done.status == 0
    assert "SELinux is off, so /srv/a does not get its label" in done.stderr


@pytest.mark.slow
def test_an_image_leaves_volumes_and_selinux_for_its_first_boot(shared_host):
    shared_host.write_state_file("image.sls", "/dev/sdz: lvm.pv_present\nenforcing: selinux.mode")
    said = shared_host.sh("LOCALSALT_LIVE=0 salt-call --local --out=json state.apply image")
    assert [it.get("deferred") for it in json.loads(said)["local"].values()] == [True, True]


def test_a_stored_journal_puts_selinux_back(edge, monkeypatch):
    """Its rollback was cut short after the rules were written, so the policy is still to build."""
    shutil.copytree(REPO / "tests/gitops/stored/selinux-1", edge.state_dir)
    done = []
    monkeypatch.setattr(files, "has_selinux", lambda: True)
    monkeypatch.setattr(selinux, "mode", lambda: "Enforcing")
    monkeypatch.setattr(selinux, "booleans", lambda: {"ssh_sysadm_login": "off"})
    monkeypatch.setattr(selinux, "enforce", done.append)
    monkeypatch.setattr(commands, "check", done.append)
    Undoing(UndoJournal(edge.site.context().config)).restore()
    assert done == [False, ["semodule", "--build"], ["setsebool", "ssh_sysadm_login=on"]]
