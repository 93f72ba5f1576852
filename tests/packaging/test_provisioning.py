"""cloud-init (NoCloud only), Vagrant and OpenTofu, with stand-ins on loopback for every server."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.packaging import provisioners
from tests.packaging.provisioners import cloud_root, newer_cloud_init, run_cloud_init, user_data
from tests.packaging.support import TOGETHER, BareHost
from tests.programs import CACHE, from_conda
from tests.support import qemu
from tests.support.gitrepo import GitRepo
from tests.support.host import wait_for
from tests.support.master import Master
from tests.support.target import REPO

pytestmark = [*TOGETHER, pytest.mark.release]
EXAMPLES = REPO / "examples"
WEB = "http://127.0.0.1:8000"
SERVE = "/usr/bin/python3 -m http.server --bind 127.0.0.1 --directory"
STATES = {
    "top.sls": "base: {'roles:web': [{match: grain}, web]}",
    "web.sls": "/srv/web: {file.managed: [contents_grains: note]}",
}
NOTE = "it's $(touch /run/ran) `id` #1: {{ é }} %s"
GRAINS = ["--grain", "roles=[web]", "--grain", f"note={NOTE}"]
# The line comes up only once the first attempt has failed.
GUEST = f"""
until grep -qs 'trying again' /var/log/cloud-init-output.log; do sleep 3; done
{SERVE} /srv/www &
until [ -e /run/cloud-init/result.json ]; do sleep 3; done
for _ in $(seq 200); do [ -e /srv/web ] || sleep 3; done
{{
    cat /srv/web; systemctl is-enabled localsalt; systemctl is-active localsalt
    ls -d /var/lib/localsalt-enroll /run/ran; cloud-init status; cloud-id
}} >/dev/ttyS1 2>/dev/null
systemctl --force poweroff
"""


@pytest.fixture(scope="module")
def deb(request):
    """LOCALSALT_TEST_DEB names one that is built already."""
    built = os.environ.get("LOCALSALT_TEST_DEB")
    return Path(built or request.getfixturevalue("own_packages")[".deb"])


@pytest.fixture(scope="module")
def www(deb, tmp_path_factory):
    """A signed repository with the package."""
    folder, home = tmp_path_factory.mktemp("www"), tmp_path_factory.mktemp("gpg")
    env = os.environ | {"GNUPGHOME": str(home)}
    publish = "import sys, pathlib, repository; www, deb = map(pathlib.Path, sys.argv[1:]); "
    publish += "repository.publish(www, [deb], repository.fingerprint_of('ops'))"
    try:
        make = ["gpg", "--batch", "--passphrase=", "--quick-gen-key", "ops", "ed25519"]
        subprocess.run(make, env=env, check=True)
        argv = [sys.executable, "-c", publish, folder, deb]
        subprocess.run(argv, cwd=REPO / "packaging", env=env, check=True)
    finally:
        subprocess.run(["gpgconf", "--kill", "all"], env=env, check=True)
    return folder


@pytest.fixture
def new_host(image, www, tmp_path):
    with BareHost(www, tmp_path, cloud_root(), newer_cloud_init()) as host:
        host.sh("rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*")
        host.sh(f"systemd-run {SERVE} {www}")
        wait_for(lambda: host.run("curl", "-f", WEB, check=False).status == 0)
        yield host


def by_hash(url, deb):
    return ["--package", url, "--sha256", hashlib.sha256(deb.read_bytes()).hexdigest()]


def test_cloud_init_enrolls_a_virtual_machine(deb, tmp_path):
    root, disk, said = tmp_path / "root", tmp_path / "disk.img", tmp_path / "said"
    subprocess.run(["cp", "-a", cloud_root(), root], check=True)
    GitRepo(root / "srv/infra.git").commit(STATES)
    text = user_data("file:///srv/infra.git", *GRAINS, *by_hash(f"{WEB}/{deb.name}", deb))
    for path, content in {
        f"{provisioners.SEED}/user-data": text,
        f"{provisioners.SEED}/meta-data": provisioners.META_DATA,
        "etc/cloud/cloud.cfg.d/99-test.cfg": json.dumps(provisioners.NO_CLOUD),
        "etc/apt/sources.list": "",
        "etc/salt/minion": "localsalt: {splay: 0}",
        "srv/www/guest.sh": GUEST,
        "etc/systemd/system/guest.service": "[Service]\nExecStart=/bin/sh /srv/www/guest.sh\n",
    }.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(content)
    shutil.copy(deb, root / "srv/www")
    qemu.make_disk(root, disk)
    options = ["systemd.wants=guest.service", "systemd.default_timeout_start_sec=900"]
    options += ["norandmaps", "nokaslr", "mitigations=off", "no_timer_check"]
    argv = qemu.qemu_command(root, disk, f"file,path={said}", False, options)
    subprocess.run(argv, stdin=subprocess.DEVNULL, check=True, timeout=2400)
    lines = [line for line in said.read_text().splitlines() if line]
    expected = [NOTE, "enabled", "active", "status: done", "nocloud"]
    assert lines == expected, qemu.console_of(disk).read_text(errors="replace")[-6000:]


def test_user_data_installs_from_a_repository_and_trusts_its_signers(new_host, www, tmp_path):
    host, repo, key = new_host, GitRepo(tmp_path / "infra.git"), tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (tmp_path / "signers").write_text(f"\ufeffops {Path(f'{key}.pub').read_text()}", newline="\r\n")
    repo.commit(STATES)
    host.serve_git(repo)
    host.write("/etc/salt/minion", "localsalt: {splay: 0}")
    shutil.copy(shutil.which("ssh-keygen"), tmp_path)
    host.run("cp", tmp_path / "ssh-keygen", "/usr/local/bin")
    flags = ["--repository", WEB, "--repository-key", www / "localsalt.asc"]
    flags += ["--allowed-signers", tmp_path / "signers"]
    config = yaml.safe_load(user_data("git://127.0.0.1/infra.git", *GRAINS, *flags))
    del config["runcmd"][-1][2:]  # the waits
    unsigned = run_cloud_init(host, newer_cloud_init(), f"#cloud-config\n{yaml.dump(config)}")
    assert unsigned.status and "refused" in unsigned.output, unsigned.output
    wait_for(lambda: "auto-restart" in host.sh("systemctl show -p SubState localsalt-enroll"))
    assert host.sh("systemctl is-enabled localsalt-enroll") == "enabled\n"

    repo.git("config", "gpg.format", "ssh")
    repo.commit(options=[f"--gpg-sign={key}"])
    host.sh("systemctl restart localsalt-enroll")  # in place of five minutes
    assert wait_for(lambda: host.read("/srv/web"), 180) == f"{NOTE}\n"
    wait_for(lambda: not host.sh("find /var/lib /etc/systemd /run/ran -name '*lt-enroll*'", False))
    assert host.read("/run/ran") is None


def test_a_package_with_another_hash_is_not_installed(new_host, deb):
    flags = ["--package", f"{WEB}/deb/{deb.name}", "--sha256", "0" * 64]
    ended = run_cloud_init(new_host, cloud_root(), user_data("git://127.0.0.1/infra.git", *flags))
    assert ended.status and "the package has another SHA-256" in ended.output
    assert new_host.read("/usr/bin/localsalt") is None


def test_the_salt_minion_module_of_both_generations(new_host, www):
    host = new_host
    config = yaml.safe_load((EXAMPLES / "cloud-init/salt-minion.yaml").read_text())
    key, source = config["write_files"]
    key["content"] = (www / "localsalt.asc").read_text()
    source["content"] = source["content"].replace("https://example.org/localsalt", WEB)
    module = config["salt_minion"]

    def boot(root):
        ended = run_cloud_init(host, root, f"#cloud-config\n{yaml.dump(config)}")
        assert ended.status == 0, ended.output
        return host.show("UnitFileState"), host.show("ActiveState")

    with Master(prefix=["nsenter", f"--target={host.pid}", "--net"]) as master:
        master.listen()
        for name, root in (("manual-old", cloud_root()), ("manual-new", newer_cloud_init())):
            host.sh("apt-get purge -qq localsalt || true; rm -rf /etc/salt")
            master.run("salt-key", f"--gen-keys={name}", f"--gen-keys-dir={master.top}")
            # The master accepts no key of such a name by itself.
            shutil.copy(master.top / f"{name}.pub", master.pki / "minions" / name)
            module["conf"] = {"id": name, "master": master.address}
            module["public_key"] = (master.top / f"{name}.pub").read_text()
            module["private_key"] = (master.top / f"{name}.pem").read_text()
            assert boot(root) == ("enabled", "active")
            master.wait_for_event(f"salt/minion/{name}/start", seconds=180)
            assert master.call(name, "grains.get", "roles")["return"] == ["web"]

    module["conf"], module["grains"]["note"] = {"file_client": "local"}, "masterless"
    for name, text in STATES.items():
        host.write_state_file(name, text)
    assert boot(newer_cloud_init()) == ("disabled", "inactive")
    assert host.read("/srv/web") == "masterless\n"


def test_vagrants_salt_provisioner(image, deb, tmp_path):
    with BareHost(tmp_path) as host:
        provisioners.download_for(host, "vagrant", tmp_path / "debs")
        host.sh(f'for deb in {tmp_path}/debs/*.deb; do dpkg-deb -x "$deb" /opt/vagrant; done')
        host.sh("cp -a /opt/vagrant/usr /; ldconfig")
        shutil.copytree(EXAMPLES / "vagrant", tmp_path / "vagrant")
        for file in (deb, Path(__file__).with_name("vagrant_here.rb")):
            shutil.copy(file, tmp_path / "vagrant")
        host.sh(f"cp -r {tmp_path}/vagrant /")
        for expected in ("salt-minion was not found", "Configuring only"):
            host.sh("rm -f /etc/motd")
            ruby = "VAGRANT_CHECKPOINT_DISABLE=1 ruby /vagrant/vagrant_here.rb"
            assert expected in host.sh(ruby)
            assert host.read("/etc/motd") == "Hello from Vagrant\n"
            assert host.show("ActiveState") == "active"
        host.sh("mkdir /up; echo 'a: b' >/up/grains; echo key >/up/minion.pem")
        host.run("/vagrant/bootstrap.sh", "-X", "-j", '{"id": "box"}', "-F", "-c", "/up", "-C")
        grains = json.loads(host.salt_call("--out=json", "grains.item", "id", "a").stdout)
        assert grains == {"local": {"id": "box", "a": "b"}}
        assert host.sh("stat -c %a /etc/salt/pki/minion/minion.pem; ls /up") == "400\n"
        refused = host.run("/vagrant/bootstrap.sh", "-M", check=False)
        assert refused.status and "-M is not supported" in refused.stderr


def test_opentofu_gives_each_host_its_user_data(tmp_path):
    tofu = ["unshare", "--net", from_conda(CACHE / "localsalt-opentofu", "opentofu", "tofu")]
    subprocess.run([*tofu, "fmt", "-check", "-diff", EXAMPLES / "opentofu"], check=True)
    shutil.copy(EXAMPLES / "opentofu/main.tf", tmp_path)
    text = user_data("https://git.example.test/infra.git", *GRAINS)
    (tmp_path / "web.yaml").write_text(text)
    subprocess.run([*tofu, "apply", "-auto-approve"], cwd=tmp_path, check=True)
    hosts = json.loads(
        subprocess.check_output([*tofu, "output", "-json", "user_data"], cwd=tmp_path)
    )
    assert list(hosts) == ["web1.example.org", "web2.example.org"]
    for name, given in hosts.items():
        assert given.startswith("#cloud-config\n")
        own = {"fqdn": name, "prefer_fqdn_over_hostname": True}
        assert yaml.safe_load(given) == yaml.safe_load(text) | own
