"""LVM and SELinux on a real kernel, in one boot. It needs a Debian mirror."""

import json

import pytest

from tests.support.disks_guest import booted
from tests.support.needs import need_root

pytestmark = [pytest.mark.release, pytest.mark.xdist_group("disks")]
STORE = "/var/lib/selinux/default/active"


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    need_root()
    with booted(tmp_path_factory.mktemp("guest")) as running:
        yield running


def new_disk(guest):
    return guest.sh("f=$(mktemp -p /var); truncate -s 200M $f; losetup -P --find --show $f")


def refusal(guest, function, name, **arguments):
    result = guest.state(function, name, **arguments)
    assert (result["result"], result["changes"]) == (False, {}), result
    return result["comment"]


def type_of(guest, *paths):
    return [label.split(":")[2] for label in guest.sh(f"stat -c %C {' '.join(paths)}").split()]


def test_a_disk_with_data_becomes_a_physical_volume_only_by_force(guest):
    disk = new_disk(guest)
    guest.sh(f"mkfs.ext4 -q {disk}")

    def probe():
        return guest.sh(f"blkid -p -s TYPE -o value {disk}", check=False)

    assert "holds ext4; set force" in refusal(guest, "lvm.pv_present", disk, force="False")
    assert "holds ext4; set force" in refusal(guest, "lvm.vg_present", "new", devices=disk)
    assert "holds ext4; set force" in guest.call("lvm.vgcreate", "new", disk).output
    assert probe() == "ext4"
    guest.three_step("lvm.pv_present", disk, force=True, metadatacopies=2, probe=probe)
    assert guest.sh(f"pvs --noheadings -o pv_mda_count {disk}") == "2"
    guest.three_step("lvm.pv_absent", disk, probe=probe)


def test_a_group_grows_and_goes_only_by_force_once_it_has_volumes(guest):
    first, second = new_disk(guest), new_disk(guest)
    guest.function("partition.mklabel", second, "gpt")
    guest.function("partition.mkpart", second, "primary", start="1MiB", end="100%")
    guest.sh(f"ln -s {first} /dev/first")

    def probe():
        return guest.sh("pvs --noheadings -o pv_name -S vg_name=shop | xargs -r realpath").split()

    guest.three_step("lvm.vg_present", "shop", devices="/dev/first", probe=probe)
    grown = guest.state("lvm.vg_present", "shop", devices=[first, f"{second}p1"])
    assert grown["changes"] == {f"{second}p1": "added to shop"}
    assert probe() == [first, f"{second}p1"]
    assert guest.function("lvm.vgdisplay")["shop"]["Current Physical Volumes"] == "2"
    assert guest.function("lvm.pvdisplay", first, real=True)[first]["Volume Group Name"] == "shop"
    taken = refusal(guest, "lvm.vg_present", "other", devices=first, force=True)
    assert "is in the volume group shop" in taken
    assert "is in the volume group shop" in refusal(guest, "lvm.pv_absent", first)

    kinds = """
        striped: {lvm.lv_present: [vgname: shop, size: 9M, stripes: 2]}
        shot: {lvm.lv_present: [name: striped, snapshot: shot, vgname: shop, size: 8]}
        pool: {lvm.lv_present: [vgname: shop, extents: 8, thinpool: true, monitor: false]}
        thin: {lvm.lv_present: [vgname: shop/pool, size: 1G, thinvolume: true, monitor: false]}
        rest: {lvm.lv_present: [vgname: shop, extents: +100%FREE]}
    """
    for is_first in (True, False):
        for result in guest.apply(kinds).states.values():
            assert (result["result"], bool(result["changes"])) == (True, is_first), result
    assert guest.sh("lvs --noheadings -o origin shop/shot") == "striped"
    assert "set force" in refusal(guest, "lvm.vg_absent", "shop")
    guest.three_step("lvm.vg_absent", "shop", force=True, probe=probe)


def test_a_volume_keeps_its_data_until_force_removes_it(guest):
    guest.function("lvm.vgcreate", "till", new_disk(guest))
    path, volume = "/dev/till/data", {"name": "data", "vgname": "till"}

    def size():
        return guest.sh("lvs --noheadings --units m -o lv_size till")

    guest.three_step("lvm.lv_present", **volume, size="30M", probe=size)
    assert size() == "32.00m"
    guest.sh(f"mkdir /var/seed; echo sales >/var/seed/f; mkfs.ext4 -q -d /var/seed {path}")
    grown = guest.three_step("lvm.lv_present", **volume, size="64M", resizefs=True, probe=size)
    assert grown["changes"] == {"resized": {"old": "32M", "new": "64M"}}
    assert guest.sh(f"dumpe2fs -h {path} | grep '^Block count'").split()[-1] == "65536"

    assert "set force" in refusal(guest, "lvm.lv_present", **volume, size="32M", resizefs=True)
    assert "needs resizefs" in refusal(guest, "lvm.lv_present", **volume, size="32M", force=True)
    for smaller in ("size=-8M", "extents=2"):
        assert "set force" in guest.call("lvm.lvresize", smaller, f"lvpath={path}").output
    assert "set force" in refusal(guest, "lvm.lv_absent", **volume)
    assert size() == "64.00m"
    guest.function("lvm.lvextend", "+8M", path)
    assert guest.function("lvm.lvdisplay", path)[path]["Current Logical Extents Associated"] == "18"
    shrunk = guest.state("lvm.lv_present", **volume, size="32M", force=True, resizefs=True)
    assert (shrunk["result"], size()) == (True, "32.00m"), shrunk
    assert guest.sh(f"e2fsck -fn {path} >&2; debugfs -R 'cat f' {path}") == "sales"

    guest.three_step("lvm.lv_absent", **volume, force=True, probe=size)
    assert "set force" in refusal(guest, "lvm.lv_present", **volume, size="32M")
    assert guest.state("lvm.lv_present", **volume, size="32M", force=True)["result"] is True


def test_the_mode_is_set_now_and_for_the_next_boot(guest):
    def probe():
        return guest.sh("getenforce; grep ^SELINUX= /etc/selinux/config").split()

    guest.three_step("selinux.mode", "enforcing", probe=probe)
    assert probe() == ["Enforcing", "SELINUX=enforcing"]
    guest.three_step("selinux.mode", "disabled", probe=probe)
    assert probe() == ["Permissive", "SELINUX=disabled"]
    assert guest.function("selinux.setenforce", "enforcing") == "Enforcing"


def test_booleans(guest):
    name = "allow_ssh_keysign"

    def probe():
        return guest.sh(f"getsebool {name}; grep -s {name} {STORE}/booleans.local", check=False)

    guest.three_step("selinux.boolean", name, value=True, probe=probe)
    kept = guest.three_step("selinux.boolean", "x", booleans={name: 1}, persist=True, probe=probe)
    assert kept["changes"] == {name: {"old": ["on", "off"], "new": ["on", "on"]}}
    assert "no boolean lacking" in refusal(guest, "selinux.boolean", "lacking", value="on")


def test_ports(guest):
    def probe():
        return guest.sh(f"grep -s portcon {STORE}/ports.local", check=False)

    # The policy has a type of its own for this one.
    guest.three_step("selinux.port_policy_present", "tcp/8080", sel_type="ssh_port_t", probe=probe)
    assert "tcp 8080 system_u:object_r:ssh_port_t" in probe()
    guest.three_step("selinux.port_policy_absent", "web", protocol="tcp", port=8080, probe=probe)
    own = refusal(guest, "selinux.port_policy_absent", "tcp/22", sel_type="ssh_port_t")
    assert "in the policy itself" in own


def test_file_contexts(guest):
    guest.sh("mkdir -p /srv/keys; touch /srv/keys/old")
    pattern = "/srv/keys(/.*)?"

    def rule():
        return guest.sh("matchpathcon /srv/keys/old")

    guest.three_step("selinux.fcontext_policy_present", pattern, sel_type="sshd_key_t", probe=rule)
    applied = guest.three_step(
        "selinux.fcontext_policy_applied",
        "/srv/keys",
        recursive=True,
        probe=lambda: type_of(guest, "/srv/keys/old"),
    )
    change = {"old": {"sel_type": "var_t"}, "new": {"sel_type": "sshd_key_t"}}
    assert applied["changes"] == {"/srv/keys": change, "/srv/keys/old": change}
    guest.three_step("selinux.fcontext_policy_absent", pattern, probe=rule)
    assert guest.function("file.restorecon", "/srv/keys", recursive=True) is True
    assert guest.function("file.get_selinux_context", "/srv/keys/old").endswith(":var_t:s0")


def test_modules(guest):
    guest.write_state_file("till.cil", "(boolean till_open false)\n")

    def probe():
        return guest.sh("getsebool till_open", check=False)

    guest.three_step("selinux.module", "till", install=True, source="salt://till.cil", probe=probe)
    guest.three_step("selinux.module_remove", "till", probe=probe)


def test_what_is_new_gets_the_policys_label_and_what_is_replaced_keeps_its_own(guest):
    guest.sh("""
        mkdir -p /var/tree/bin /srv/shared; touch /var/tree/bin/tool /srv/old; ln -s a /srv/link
        tar -cf /var/tree.tar -C /var/tree bin
        chcon -h -t etc_t /srv/old /srv/link; chcon -t public_content_t /srv/shared
    """)
    results = guest.apply("""
        /root/.ssh/config: {file.managed: [contents: x, makedirs: true]}
        /etc/hosts.deny: {file.managed: [contents: x]}
        /srv/old: {file.managed: [contents: x]}
        /srv/link: {file.symlink: [target: b]}
        /srv/shared/new: {file.managed: [contents: x]}
        /opt/linked/bin: {file.symlink: [target: /bin, makedirs: true]}
        /opt/unpacked: {archive.extracted: [source: /var/tree.tar]}
        /opt/bin: {file.copy: [source: /var/tree/bin]}
        /srv/late(/.*)?: {selinux.fcontext_policy_present: [sel_type: sshd_key_t]}
        /srv/late: file.directory
    """)
    assert results.status == 0, results.output
    wanted = {
        "ssh_home_t": ["/root/.ssh", "/root/.ssh/config"],
        "net_conf_t": ["/etc/hosts.deny"],
        "etc_t": ["/srv/old", "/srv/link"],
        "public_content_t": ["/srv/shared/new"],
        "bin_t": ["/opt/linked/bin", "/opt/unpacked/bin/tool", "/opt/bin", "/opt/bin/tool"],
        "sshd_key_t": ["/srv/late"],
    }
    for kind, paths in wanted.items():
        assert type_of(guest, *paths) == [kind] * len(paths), paths


def test_a_file_is_given_the_label_that_is_asked_for(guest):
    path = "/srv/asked.conf"

    def probe():
        return guest.sh(f"stat -c %C {path}", check=False)

    guest.three_step("file.managed", path, contents="x", selinux={"setype": "etc_t"}, probe=probe)
    changed = guest.three_step("file.managed", path, selinux={"setype": "bin_t"}, probe=probe)
    assert changed["changes"] == {"selinux": {"Old": "Type: etc_t", "New": "Type: bin_t"}}
    assert "cannot label" in refusal(guest, "file.managed", path, selinux={"setype": "no_t"})
    guest.function("file.set_selinux_context", path, type="usr_t", persist=True)
    guest.sh(f"restorecon -F {path}")
    assert probe() == "system_u:object_r:usr_t:s0"


def test_a_rollback_takes_selinux_back_and_neither_it_nor_pruning_removes_a_volume(guest):
    guest.function("lvm.vgcreate", "kept", new_disk(guest))
    guest.function("selinux.setenforce", "permissive")
    guest.sh("""
        touch /srv/removed /srv/relabelled; chcon -t etc_t /srv/removed /srv/relabelled
        git init -q -b main /var/infra
    """)
    guest.write("/etc/salt/minion.d/repo.conf", "localsalt: {repo: 'file:///var/infra'}")
    guest.write("/var/infra/states/top.sls", "base: {'*': [main]}")
    manifest = {
        "prune": ["files", "services", "packages", "users"],
        "health": [{"cmd": "test ! -e /srv/bad", "within": "1s"}],
    }
    guest.write("/var/infra/localsalt.yaml", json.dumps(manifest))

    def apply(states):
        guest.write("/var/infra/states/main.sls", states)
        guest.sh("cd /var/infra; git add .; git -c user.name=a -c user.email=a@b.test commit -m x")
        return guest.localsalt("apply", "--json")

    def settings():
        return guest.sh(f"""
            getenforce; cat /etc/selinux/config; getsebool -a
            grep -hs "^[^#]" {STORE}/*.local || true
            stat -c %C /srv/removed /srv/relabelled; matchpathcon /srv/bad
        """)

    first = apply("one: {lvm.lv_present: [vgname: kept, size: 4M]}")
    assert first.status == 0, first.output
    second = apply("nothing: test.nop")
    assert second.status == 0, second.output
    before = settings()
    # The volume comes first: this small policy has no rules for LVM under udev.
    bad = apply("""
        two: {lvm.lv_present: [vgname: kept, size: 4M]}
        enforcing: selinux.mode
        ssh_use_gpg_agent: {selinux.boolean: [value: true, persist: true]}
        setsebool ssh_sysadm_login off: cmd.run
        tcp/2222: {selinux.port_policy_present: [sel_type: ssh_port_t]}
        /srv/ba.: {selinux.fcontext_policy_present: [sel_type: etc_t]}
        /srv/relabelled: selinux.fcontext_policy_applied
        /srv/removed: file.absent
        /srv/bad: {file.managed: [contents: x]}
    """)
    assert settings() == before, bad.output
    rollback = json.loads(bad.stdout)["rollback"]
    restored = {"SELinux mode Permissive", "SELinux policy", "SELinux boolean ssh_sysadm_login"}
    assert {*restored, "/srv/relabelled", "/srv/removed"} <= set(rollback["restored"])
    assert "lvm.lv_present two" in rollback["not_undone"]
    assert guest.sh("lvs --noheadings -o lv_name kept").split() == ["one", "two"]
