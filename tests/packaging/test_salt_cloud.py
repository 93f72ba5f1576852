"""The real salt-cloud makes a test host into a minion. All of Salt runs in the host's network."""

import hashlib
import json
import os
from pathlib import Path

import pytest

from tests.packaging.support import BareHost, build
from tests.support.host import wait_for
from tests.support.keys import new_ssh_key
from tests.support.master import MANUAL, Master
from tests.support.needs import need_program
from tests.support.target import REPO

pytestmark = pytest.mark.release
SCRIPT = REPO / "examples/salt-cloud/localsalt.sh"
NAME = f"{MANUAL}shop1"  # so that only the key which salt-cloud made is accepted


@pytest.fixture(scope="module")
def deb(tmp_path_factory):
    if ready := os.environ.get("LOCALSALT_TEST_DEB"):
        return Path(ready)
    return build(tmp_path_factory.mktemp("deb"), "--quick", "--format", "deb")[".deb"]


@pytest.fixture(scope="module")
def host(image, deb):
    with BareHost(deb.parent) as host:
        yield host


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("", "name a .deb or an .rpm"),
        ("stable 3008", "must start with a .deb"),
        ("http://127.0.0.1/a.deb", "needs its SHA-256"),
        (f"/tmp/up/a.deb {'0' * 64}", "another SHA-256"),
    ],
)
def test_a_doubtful_package_is_not_installed(host, arguments, said):
    for name, content in {"deploy.sh": SCRIPT.read_bytes(), "minion": "", "a.deb": ""}.items():
        host.write(f"/tmp/up/{name}", content)
    result = host.run("sh", "/tmp/up/deploy.sh", *arguments.split(), check=False)
    assert (result.status, host.read("/etc/salt/minion")) == (1, None)
    assert said in result.stderr


def serve_ssh_and_the_package(host, public_key, deb):
    host.sh("mkdir -p /etc/ssh; for t in rsa ecdsa; do touch /etc/ssh/ssh_host_${t}_key; done")
    host.write("/etc/ssh/sshd_config.d/t.conf", "HostKey /etc/ssh/ssh_host_ed25519_key\n")
    host.install("--no-install-recommends", "openssh-server")
    host.write("/root/.ssh/authorized_keys", public_key)
    host.run("systemctl", "start", "ssh")
    host.run("systemd-run", "python3", "-m", "http.server", "-b", "127.0.0.1", "-d", deb.parent)
    url = f"http://127.0.0.1:8000/{deb.name}"
    wait_for(lambda: host.run("curl", "-fsI", url, check=False).status == 0)
    return url


@pytest.fixture(scope="module")
def deployed(host, deb, tmp_path_factory):
    """The master, once its salt-cloud has dealt with the host."""
    need_program("ssh")
    tmp_path = tmp_path_factory.mktemp("cloud")
    url = serve_ssh_and_the_package(host, new_ssh_key(tmp_path / "key", "-t", "ed25519"), deb)
    prefix = ["nsenter", "--target", str(host.pid), "--net"]
    with Master(prefix=prefix, allow_minion_key_revoke=True) as master:
        profile = {
            "provider": "machines",
            "ssh_host": "127.0.0.1",
            "ssh_username": "root",
            "key_filename": str(tmp_path / "key"),
            "script": str(SCRIPT),
            "script_args": f"{url} {hashlib.sha256(deb.read_bytes()).hexdigest()}",
            "minion": {"master": "127.0.0.1", "master_port": master.options["ret_port"]},
            "grains": {"role": "till"},
        }
        cloud = {"log_file": str(tmp_path / "cloud.log"), "update_cachedir": False}
        master.write("etc/cloud", json.dumps(cloud | {"pki_dir": str(master.pki)}))
        master.write("etc/cloud.providers", "machines: {driver: saltify}")
        master.write("etc/cloud.profiles", json.dumps({"shop": profile}))

        made = master.run("salt-cloud", "-p", "shop", NAME)
        assert made.status == 0, made.output
        assert "localsalt is attached to its master." in made.output, made.output

        yield master


def test_saltify_makes_a_minion_and_salt_cp_delivers_a_file_to_it(host, deployed, tmp_path):
    (tmp_path / "note").write_text("hello\n")
    said = deployed.data("salt-cp", "-t", "60", NAME, tmp_path / "note", "/srv/note")
    assert said == {NAME: {"/srv/note": True}}
    assert host.read("/srv/note") == "hello\n"
    assert deployed.call(NAME, "grains.get", "role")["return"] == "till"
    assert host.show("UnitFileState") == "enabled"
    assert host.sh("stat -c %a /etc/salt/pki/minion/minion.pem") == "400\n"


def test_the_minion_comes_back_after_key_regen_and_can_revoke_its_key(host, deployed):
    old = deployed.call(NAME, "key.finger_master")["return"]
    assert "keys have been deleted" in deployed.run("salt-run", "manage.key_regen").output
    deployed.restart()
    wait_for(lambda: NAME in deployed.keys()["minions_pre"], 120)
    deployed.key("accept", NAME)
    wait_for(lambda: "True" in host.sh("salt-call --local status.master"), 120)
    assert deployed.call(NAME, "key.finger_master")["return"] not in ("", old)
    host.run("salt-call", "saltutil.revoke_auth")
    assert NAME not in deployed.keys()["minions"]
