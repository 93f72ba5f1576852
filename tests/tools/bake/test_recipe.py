"""The manual's recipe, then a new kernel, then a boot from the disk's own GRUB.

It needs a Debian mirror. The root that mmdebstrap makes is kept in ~/.cache.
"""

import hashlib
import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.manual.page import Page, Shell
from tests.support.disk_images import as_raw, make_disk, read_file, sh, tiny_root
from tests.support.gitrepo import GitRepo
from tests.support.needs import need_program, need_root
from tests.support.target import BIN

pytestmark = pytest.mark.release

# The machine has no network card, so it tells its second serial port what it finds.
WITNESS = """\
#!/bin/bash
until grep -qs '"last_success": [0-9]' /var/lib/localsalt/ledger.json; do
    ((SECONDS < 900)) || break
    sleep 2
done
echo "kernel: $(uname -r) $(cat /proc/cmdline)"
echo "state: $(cat /srv/kernel)"
echo "size: $(df -BG --output=size / | tail -1 | tr -d ' ')"
localsalt status
journalctl --no-pager -u localsalt -u localsalt-identity
systemctl --force poweroff
"""
UNIT = """\
[Service]
ExecStart=/usr/local/bin/witness
StandardOutput=file:/dev/ttyS1
StandardError=inherit
[Install]
WantedBy=multi-user.target
"""
NEW_KERNEL = """\
/etc/default/grub.d/test.cfg:
  file.managed:
    - contents: |
        GRUB_TIMEOUT=0
        GRUB_DISABLE_OS_PROBER=false
        GRUB_CMDLINE_LINUX_DEFAULT="console=ttyS0 panic=1 norandmaps mitigations=off"
        GRUB_CMDLINE_LINUX="quiet systemd.default_timeout_start_sec=900"
kernel:
  pkg.installed:
    - pkgs: [os-prober, linux-image-6.12-cloud-amd64]
    - install_recommends: false
/usr/local/bin/witness: {file.managed: [source: salt://witness, mode: '0755']}
/etc/systemd/system/witness.service: {file.managed: [source: salt://witness.service]}
witness: service.enabled
systemd-journald: service.running
uname -r >/srv/kernel: {cmd.run: [creates: /srv/kernel, require: [systemd-journald]]}
"""


def bootstrapped(command):
    """The folder `root` that an mmdebstrap command makes."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    kept = cache / f"localsalt-recipe-{hashlib.sha256(command.encode()).hexdigest()[:12]}"
    if not kept.exists():
        need_program("mmdebstrap")
        cache.mkdir(exist_ok=True)
        own = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        with tempfile.TemporaryDirectory(dir=cache) as work:
            (made := Path(work, "made")).mkdir()
            os.chmod(work, 0o755)  # for apt, which downloads as another user
            subprocess.run([*own, "sh", "-ec", command], cwd=made, check=True)
            made.rename(kept)
    return kept / "root"


@pytest.fixture
def another_system(tmp_path):
    """A disk of the builder's, with a system that os-prober would add to a menu."""
    release = {"etc/os-release": "PRETTY_NAME=Elsewhere\n", "boot/vmlinuz-0.elsewhere": ""}
    contents = {1: ("elsewhere", tiny_root(tmp_path / "other", release))}
    disk = make_disk(tmp_path / "other.img", 16, ",,L\n", contents)
    device = sh("losetup", "--find", "--show", "--partscan", disk).strip()
    try:
        sh("partx", "--update", device)
        assert os.path.exists(f"{device}p1")
        yield
    finally:
        sh("losetup", "--detach", device)


def test_the_recipe_and_a_new_kernel_give_a_disk_that_boots(tmp_path, another_system):
    need_root()
    repo = GitRepo(tmp_path / "infra.git")
    builder = Shell(tmp_path, env={"PATH": f"{BIN}:{os.environ['PATH']}:/usr/sbin"})
    with Page("docs/images.md", builder, {"https://git.example.org/infra.git": repo.url}) as page:
        repo.commit({"top.sls": "base: {'shop*': [disk]}", "disk.sls": page.block("grub-install")})
        (tmp_path / "root").symlink_to(bootstrapped(page.take("mmdebstrap").text))
        page.run_rest()

    repo.commit(
        {"top.sls": "base: {'shop*': [disk, kernel]}", "kernel.sls": NEW_KERNEL}
        | {"witness": WITNESS, "witness.service": UNIT}
    )
    argv = [BIN / "localsalt", "bake", tmp_path / "shop.qcow2", repo.url, "--enroll", "--id=shop"]
    subprocess.run(argv, check=True)
    disk, said = tmp_path / "shop.baked.qcow2", tmp_path / "said.txt"
    menu = read_file(raw := as_raw(disk), 1, "/boot/grub/grub.cfg")
    raw.unlink()
    assert "vmlinuz-6.12" in menu and not re.search("(?i)/dev/(loop|image)|elsewhere", menu)

    qemu = [need_program("qemu-system-x86_64"), "-accel", "tcg", "-nic", "none", "-m", "768"]
    qemu += ["-display", "none", "-no-reboot", "-drive", f"file={disk},if=virtio,cache=unsafe"]
    qemu += ["-serial", f"file:{tmp_path}/console.txt", "-serial", f"file:{said}"]
    subprocess.run(qemu, check=True, timeout=1200, stdin=subprocess.DEVNULL)
    print(text := said.read_text(errors="replace"))
    assert re.search(r"kernel: 6\.12\S+ BOOT_IMAGE=/boot/vmlinuz-6\.12\S+ root=UUID=", text)
    assert "state: 6.12" in text and "size: 3G" in text and "ERROR" not in text
    assert re.search("Converged at .*from the cache", text) and re.search(r"id: shop-\w+", text)
    for large in [*tmp_path.glob("*.img"), *tmp_path.glob("*.qcow2")]:
        large.unlink()
