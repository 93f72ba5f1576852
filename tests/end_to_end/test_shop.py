"""examples/shop, a whole role: as `check` sees it, and on a host with a kernel of its own."""

import gzip
import hashlib
import io
import json
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest

from localsalt.tools import runtime
from localsalt.tools.repo.copies import Copies
from tests.support.gitrepo import GitRepo
from tests.support.machine import Machine, add_driver
from tests.support.needs import need_program, need_root
from tests.support.qemu import make_disk, root_with
from tests.support.target import REPO

EXAMPLE = REPO / "examples/shop"
PACKAGES = """
    busybox-static ca-certificates curl dbus docker-registry docker.io git ifupdown
    iproute2 nftables nginx openssh-server procps python3 sudo
"""
REGISTRY = "registry.example.org"  # in the guest's /etc/hosts
LAN_UNIT = """\
[Unit]
Before=networking.service driver.service
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/sh /srv/shop_lan.sh
"""
OUTSIDE = "ip netns exec lan"
PAGE = f"{OUTSIDE} curl -sS --cacert /etc/shop/tls.crt https://192.0.2.10/"


def start_repository(site, folder):
    """By the README's own commands."""
    commands = (EXAMPLE / "README.md").read_text().split("```sh\n")[1].split("```")[0]
    site.env["SOPS_AGE_KEY_FILE"] = str(site.top / "admin.key")
    shutil.copytree(EXAMPLE, folder, dirs_exist_ok=True, ignore=lambda *_: ["README.md"])
    for line in commands.splitlines()[1:-1]:
        program, *words = line.split()
        place = [folder] if words[0] == "init" else [*words[1:], "-C", folder]
        result = site.localsalt(words[0], *place)
        assert program == "localsalt" and result.status == 0, result.output


def test_the_roles_formulas_are_those_that_we_ship():
    copies = Copies(str(EXAMPLE))
    looks = [copies.look_at(name) for name in copies.names()]
    assert len(looks) == 6
    stale = [copy.name for copy in looks if copy.edited or copy.outdated]
    assert stale == [], "run `localsalt formula update -C examples/shop`"


def test_check_says_how_to_get_a_formula_that_we_ship(site):
    shutil.copytree(EXAMPLE, site.work, dirs_exist_ok=True, ignore=lambda *_: ["nginx"])
    assert "`localsalt formula add nginx`" in site.localsalt("check", site.work).stdout


def test_the_role_passes_check(site):
    assert site.localsalt("check", EXAMPLE).status == 0
    start_repository(site, site.work)

    report = json.loads(site.localsalt("check", site.work, "--json").stdout)

    assert (report["errors"], report["warnings"], report["unchecked"]) == ([], [], [])
    (host,) = report["hosts"]
    assert host["id"] == "shop1" and host["states"] > 25


class Shop(Machine):
    hardware = ("-nodefaults", "-m", "1500")
    kernel_options = ()

    def works(self, command):
        return self.sh(f"({command}) >/dev/null 2>&1; echo $?") == "0\n"

    def apply(self):
        """The IDs of the states that changed something."""
        report = json.loads(self.out("localsalt apply --json 2>/run/apply.log"))
        return [state["__id__"] for state in report["states"].values() if state["changes"]]


def publish_image(root, tag):
    """Put an image whose page names its tag where the registry keeps its files."""
    storage = root / "srv/registry/docker/registry/v2"

    def link(place, digest):
        path = storage / "repositories/shop/till" / place / "link"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"sha256:{digest}")

    def blob(kind, data):
        digest = hashlib.sha256(data).hexdigest()
        (storage / "blobs/sha256" / digest[:2] / digest).mkdir(parents=True, exist_ok=True)
        (storage / "blobs/sha256" / digest[:2] / digest / "data").write_bytes(data)
        link(f"_layers/sha256/{digest}", digest)
        kind = f"application/vnd.docker.{kind}"
        return {"mediaType": kind, "size": len(data), "digest": f"sha256:{digest}"}

    layer, page = io.BytesIO(), tarfile.TarInfo("index.html")
    with tarfile.open(fileobj=layer, mode="w") as archive:
        archive.add(root / "bin/busybox", "busybox")
        page.size = len(text := f"till {tag}".encode())
        archive.addfile(page, io.BytesIO(text))
    unpacked = f"sha256:{hashlib.sha256(layer.getvalue()).hexdigest()}"
    config = {"architecture": "amd64", "os": "linux"}
    config["config"] = {"Cmd": ["/busybox", "httpd", "-f", "-h", "/"]}
    config["rootfs"] = {"type": "layers", "diff_ids": [unpacked]}
    kind = "distribution.manifest.v2+json"
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"application/vnd.docker.{kind}",
        "config": blob("container.image.v1+json", json.dumps(config).encode()),
        "layers": [blob("image.rootfs.diff.tar.gzip", gzip.compress(layer.getvalue()))],
    }
    digest = blob(kind, json.dumps(manifest).encode())["digest"].removeprefix("sha256:")
    link(f"_manifests/revisions/sha256/{digest}", digest)
    link(f"_manifests/tags/{tag}/current", digest)


def add_lan(root):
    shutil.copy(Path(__file__).with_name("shop_lan.sh"), root / "srv")
    (root / "etc/systemd/system/lan.service").write_text(LAN_UNIT)
    (root / "etc/systemd/system/multi-user.target.wants/lan.service").symlink_to("../lan.service")
    for tag in ("1.0", "2.0"):
        publish_image(root, tag)
    key, certificate = "/srv/registry/key.pem", f"/etc/docker/certs.d/{REGISTRY}/ca.crt"
    Path(f"{root}{certificate}").parent.mkdir(parents=True)
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry"
    request += f" -addext subjectAltName=DNS:{REGISTRY}"
    places = ["-keyout", f"{root}{key}", "-out", f"{root}{certificate}"]
    subprocess.run([need_program("openssl"), *request.split(), *places], check=True)
    http = {"addr": "192.0.2.1:443", "tls": {"certificate": certificate, "key": key}}
    storage = {"filesystem": {"rootdirectory": "/srv/registry"}}
    settings = {"version": "0.1", "http": http, "storage": storage}
    (root / "srv/registry/config.yml").write_text(json.dumps(settings))


def make_root(root):
    """As an installer leaves a host: on another address, with packages that are not yet in use."""
    subprocess.run(["cp", "-a", root_with(PACKAGES.split()), root], check=True)
    runtime.write_tree(root / "opt/localsalt")
    (root / "usr/bin/localsalt").symlink_to("/opt/localsalt/bin/localsalt")
    unused = ["docker.service", "docker.socket", "containerd", "docker-registry", "nginx"]
    subprocess.run(["systemctl", "-q", "--root", root, "disable", *unused], check=True)
    shutil.rmtree(root / "etc/systemd/system/timers.target.wants")
    (root / "etc/systemd/system/serial-getty@ttyS0.service").symlink_to("/dev/null")
    (root / "etc/machine-id").write_text("1" * 32 + "\n")
    (root / "etc/hostname").write_text("shop1\n")
    (root / "etc/hosts").write_text(f"127.0.0.1 localhost shop1\n192.0.2.1 {REGISTRY}\n")
    (root / "etc/resolv.conf").write_text("")
    with open(root / "etc/network/interfaces", "a") as interfaces:
        interfaces.write("auto eth0\niface eth0 inet static\n    address 192.0.2.99/24\n")
    add_lan(root)
    add_driver(root)


@pytest.fixture
def shop(site):
    need_root()
    repo = GitRepo(site.top / "infra.git")
    start_repository(site, repo.work)
    with tempfile.TemporaryDirectory() as folder:
        root, disk = Path(folder, "root"), site.top / "disk"
        make_root(root)
        keygen = [need_program("ssh-keygen"), "-q", "-t", "ed25519", "-N", ""]
        subprocess.run([*keygen, "-f", root / "root/alice"], check=True)
        pillar = (repo.work / "pillar/shop.sls").read_text()
        theirs = next(line for line in pillar.splitlines() if "ssh-ed25519" in line)
        ours = f"      - {(root / 'root/alice.pub').read_text().strip()}"
        repo.commit({"pillar/shop.sls": pillar.replace(theirs, ours)})
        make_disk(root, disk)
        machine = Shop(root, disk, repo)
        try:
            machine.power_on()
            machine.start_agent()
            yield machine
        finally:
            machine.cut_power()
            disk.unlink()


def assert_at_work(shop, page):
    assert shop.out(PAGE) == page
    login = "ssh -q -i /root/alice -o BatchMode=yes -o StrictHostKeyChecking=accept-new"
    assert shop.out(f"{OUTSIDE} {login} alice@192.0.2.10 sudo id -un") == "root"
    # Only through Docker's NAT can a container get an answer, and it has the host's address then.
    caller = "docker exec till /busybox wget -qO- http://192.0.2.1/cgi-bin/caller"
    assert shop.out(caller) == "192.0.2.10"


@pytest.mark.release
def test_the_role_converges_from_git_and_stays_at_work(shop):
    shop.out("localsalt enroll git://192.0.2.1/infra.git --no-start")

    assert "containers-container-till" in shop.apply()
    assert shop.apply() == []
    assert "192.0.2.99" not in shop.out("ip address show eth0")
    assert_at_work(shop, "till 1.0")

    shop.out("busybox httpd -p 9100 -h /etc/shop")
    probe = f"{OUTSIDE} curl -f --connect-timeout 5 192.0.2.10:9100/tls.crt"
    assert not shop.works(probe)
    pillar = (shop.repo.work / "pillar/shop.sls").read_text()
    shop.push({"pillar/shop.sls": pillar.replace("443]", "443, 9100]")})
    assert shop.apply() == ["firewall-rules", "firewall-service"]
    assert shop.works(probe)
    assert_at_work(shop, "till 1.0")
    shop.out("systemctl restart localsalt-firewall")
    assert_at_work(shop, "till 1.0")

    shop.push({"pillar/shop.sls": pillar.replace("till:1.0", "till:2.0")})
    assert "containers-container-till" in shop.apply()

    shop.out("systemctl disable localsalt && sync")  # so that only the boot brings the role up
    shop.cut_power()
    shop.power_on()
    shop.start_agent()
    shop.out("systemctl is-system-running --wait")
    assert_at_work(shop, "till 2.0")
    assert shop.apply() == []
