"""Bonds and VLANs, which a test host's kernel lacks: one boot, and each manager in its turn."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.gitrepo import GitRepo
from tests.support.needs import need_root
from tests.support.qemu import bootstrap, make_disk, qemu_command
from tests.support.target import BIN

pytestmark = pytest.mark.release

MANAGERS = ["ifupdown", "networkd", "nm", "netplan"]
IMAGE = """\
tools:
  pkg.installed:
    - pkgs: [ifupdown, network-manager, netplan.io, iputils-ping, dbus]
    - install_recommends: false
"""
UNIT = """\
[Service]
ExecStart=/bin/bash /srv/guest.sh
StandardOutput=file:/dev/ttyS1
StandardError=journal+console
"""
STATES = """\
eth1: {network.managed: [{type: slave}, {master: bond0}]}
bond0:
  network.managed:
    - {type: bond}
    - {slaves: eth1 eth2}
    - {mode: {{ pillar.mode }}}
    - {updelay: 200}
    - {ipaddr: 192.0.2.10/24}
bond0.10: {network.managed: [{type: vlan}, {ipaddr: 10.10.0.2/24}, {gateway: 10.10.0.1}]}
tills: {network.managed: [{type: vlan}, {vlan_raw_device: bond0}, {vlan_id: {{ pillar.id }}}]}
br0: {network.managed: [{type: bridge}, {ports: tills}, {ipaddr: 10.{{ pillar.id }}.0.2/24}]}
"""


def test_bonds_and_vlans_carry_traffic_under_each_manager(tmp_path):
    need_root()
    root, repo, disk = tmp_path / "root", GitRepo(tmp_path / "infra.git"), tmp_path / "disk"
    bootstrap(root)
    repo.commit({"top.sls": "base: {'*': [main]}", "main.sls": IMAGE})
    subprocess.run([BIN / "localsalt", "bake", root, repo.url, "--enroll"], check=True)
    units = root / "etc/systemd/system"
    for unit in ("localsalt*", "NetworkManager*"):
        for link in units.glob(f"*.wants/{unit}"):
            link.unlink()
    (units / "guest.service").write_text(UNIT)
    (units / "multi-user.target.wants/guest.service").symlink_to("../guest.service")
    (root / "srv/links.sls").write_text(STATES)
    shutil.copy(Path(__file__).with_name("guest.sh"), root / "srv")
    make_disk(root, disk)
    said = tmp_path / "said"
    argv = qemu_command(root, disk, f"file,path={said}", False, ["norandmaps", "mitigations=off"])

    subprocess.run(argv, check=True, timeout=1800, stdin=subprocess.DEVNULL)

    seen = dict(line.split(": ", 1) for line in said.read_text().splitlines())
    for manager in MANAGERS:
        for step in ("made", "again", "changed"):
            states = json.loads(seen[f"{manager} {step}"])["local"].values()
            assert [it["comment"] for it in states if not it["result"]] == [], (manager, step)
            assert any(it["changes"] for it in states) == (step != "again"), (manager, step)
        working = "200 eth1 eth2 192.0.2.1 10.10.0.1 10.{}.0.1 default via 10.10.0.1"
        assert seen[f"{manager} first"] == f"active-backup 1 {working.format(30)}"
        assert seen[f"{manager} second"] == f"balance-xor 2 {working.format(20)}"
        assert seen[f"{manager} from its files"] == f"balance-xor 2 {working.format(20)}"
