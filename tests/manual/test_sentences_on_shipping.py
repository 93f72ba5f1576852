"""The commands in the manual's sentences about packages, images, provisioning and SSH."""

import json
import re
import sys

import pytest
import yaml

from tests.manual.sentence import Reader
from tests.packaging.provisioners import cloud_root, run_cloud_init
from tests.packaging.support import BareHost, build
from tests.packaging.test_upgrading_a_release import goes_over_and_converges, upgrade, wheels  # noqa: F401
from tests.states.test_acme import LIVE, SERVER, start_pebble
from tests.support.debs import unpacked
from tests.support.disk_images import tiny_root
from tests.support.extensions import REDIS, wheels_of
from tests.support.host import Host, wait_for

pytestmark = pytest.mark.release
URL = "/srv/infra.git"
REPOSITORY = f"""
    git init -q --bare -b main {URL}
    localsalt init infra
    cd infra
    localsalt secret set pillar/secrets.sls hello_secret swordfish
    echo '/pin: {{file.managed: [contents_pillar: hello_secret]}}' >states/hello.sls
    git add -A; git commit -qm Start; git push -q {URL} main
"""


@pytest.fixture(scope="module")
def builder(image, tmp_path_factory):
    """Root's terminal in a clone. /srv/blank is a tiny root, and newuidmap is installed."""
    blank = tiny_root(tmp_path_factory.mktemp("blank") / "root")
    uidmap = unpacked("uidmap", "uidmap libsubid4")
    with Host(read_only=[blank, uidmap, cloud_root()]) as host:
        root = Reader(host)
        root.sh(f"cp -a {blank} /srv/blank; cp -a {uidmap}/usr /")
        root.sh(REPOSITORY)
        yield root


def test_images(builder):
    def bake(page, options, **keywords):
        builder.sh("rm -rf /srv/image; cp -a /srv/blank /srv/image")
        return builder.follow(page, f"localsalt bake /srv/image . {options}", **keywords)

    host = builder.where
    report = json.loads(bake("reference/shipping", "`--json` 2>/dev/null"))
    assert report["deferred"] and "steps" in report and host.read("/srv/image/pin") is None
    bake("images", "`--with-secrets`")
    assert host.read("/srv/image/pin") == "swordfish\n"
    bake("images", "`--identity FILE`", FILE="~/.config/sops/age/keys.txt")
    assert host.read("/srv/image/pin") == "swordfish\n"
    assert builder.run("grep -r AGE-SECRET-KEY /srv/image") == (1, "")

    host.write("/srv/etc/minion", "localsalt: {age_identity: /root/.config/sops/age/keys.txt}")
    with_the_configs_key = "HOME=/srv localsalt `-c` /srv/etc bake /srv/image . `--with-secrets`"
    builder.follow("reference/shipping", f"rm /srv/image/pin; {with_the_configs_key}")
    assert host.read("/srv/image/pin") == "swordfish\n"

    key, again = "/srv/image/etc/salt/age.key", "localsalt bake /srv/image ."
    builder.sh(f"localsalt secret keygen {key}")
    assert builder.run(again)[0] == 1
    builder.follow("reference/shipping", f"{again} `--keep-identity`")
    assert host.read(key)
    builder.follow("reference/shipping", f"{again} `--reset-identity`")
    assert host.read(key) is None


def test_a_folder_is_baked_without_root(builder):
    host = builder.where
    host.sh("useradd -m ada; cp -a /srv/blank ~ada/image; chown -R ada: ~ada/image")
    host.sh("chmod a+x /root")  # the tests' Python may be in there
    host.write("/srv/states/top.sls", "base: {'*': [a]}")
    host.write("/srv/states/a.sls", "/made: {file.managed: [user: root, contents: here]}")
    # A test host covers parts of /proc, as containers do, so Ada gets one of her own.
    as_ada = "unshare --pid --fork --mount-proc runuser -u ada -- env -C ~ada"
    bake = "`unshare --map-auto --map-root-user` localsalt bake image /srv/states"
    builder.follow("reference/shipping", f"{as_ada} {bake}")
    assert host.sh("cd ~ada/image; cat made; stat -c %U made") == "here\nada\n"


def test_a_certificate_is_deleted(builder):
    host = builder.where
    host.sh("systemctl mask certbot.timer")  # it would name an outside host
    host.install("--no-install-recommends", "certbot", "pebble")
    host.sh("""
        echo '127.0.0.1 web.test' >>/etc/hosts
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
            -addext subjectAltName=DNS:localhost -keyout /root/tls.key -out /root/tls.pem
    """)
    start_pebble(host)
    cert = f"state.single acme.cert web.test server={SERVER} http_01_port=5002"
    builder.sh(f"REQUESTS_CA_BUNDLE=/root/tls.pem salt-call {cert}")
    assert host.read(f"{LIVE}/privkey.pem")
    builder.follow("certificates", "`certbot delete` --cert-name web.test", typed="y\n")
    assert host.sh("find /etc/letsencrypt -name 'privkey*'") == ""


def test_a_new_machine_that_cannot_enroll(builder):
    host = builder.where
    printed = builder.follow("provisioning", "localsalt `user-data` /srv/missing.git 2>/dev/null")
    config = yaml.safe_load(printed)
    del config["runcmd"][-1][2:]  # five minutes of waits
    assert run_cloud_init(host, cloud_root(), f"#cloud-config\n{yaml.dump(config)}").status
    journal = "`journalctl -u localsalt-enroll`"
    wait_for(lambda: "cannot fetch /srv/missing.git" in builder.follow("provisioning", journal))


def test_the_package_is_stopped_and_removed(image, tmp_path):
    python = "{}.{}".format(*sys.version_info)
    options = ["--quick", "--format", "deb", "--python", python, "--release", "7"]
    package = build(tmp_path / "dist", *options)[".deb"]
    assert "-7.py" in package.name
    with BareHost(tmp_path) as host:
        root = Reader(host)
        host.install("--no-install-recommends", package, "openssh-server")
        root.sh(REPOSITORY)
        reach_it_over_ssh(root)

        root.follow(
            "moving-from-salt",
            "`localsalt enroll URL` --identity ~/.config/sops/age/keys.txt",
            URL=URL,
        )
        wait_for(host.history)
        root.follow("packages", "`systemctl stop salt-minion`")
        assert host.show("ActiveState") == "inactive"

        kept = (
            "ls /etc/salt/age.key /etc/salt/minion.d/localsalt.conf; ls /var/lib/localsalt/history*"
        )
        before = root.sh(kept)
        root.follow("packages", "`apt-get remove` -y localsalt")
        assert host.read("/usr/bin/localsalt") is None and root.sh(kept) == before
        root.follow("packages", "`apt-get purge` -y localsalt")
        root.sh("test -e /etc/salt/age.key -a ! -e /var/lib/localsalt")
        assert host.read("/etc/salt/minion.d/localsalt.conf") is None


def reach_it_over_ssh(root):
    root.sh("""
        ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
        cp ~/.ssh/id_ed25519.pub ~/.ssh/authorized_keys
        systemctl start ssh
        echo 'web1: 127.0.0.1' >/etc/salt/roster
        echo swordfish >/srv/password
    """)
    refusal = root.run(f"localsalt enroll root@127.0.0.1:{URL}")[1]
    assert "the SSH host key of" in refusal
    arguments = re.search(r"`ssh-keyscan (.*?)`", refusal)[1]
    root.follow("troubleshooting", f"`ssh-keyscan` {arguments} >>`/root/.ssh/known_hosts`")

    ask = "web1 pillar.get hello_secret --repo ."
    said = root.follow("reference/shipping", f"`localsalt -l info ssh` `--timeout 0` {ask}")
    assert "sending the pillar" in said and "**********" in said and "swordfish" not in said
    assert "swordfish" in root.follow("secrets", f"`localsalt ssh` `--show-secrets` {ask}")
    said = root.follow("reference/shipping", f"localsalt ssh `--out=json` {ask} unmask=True")
    assert json.loads(said) == {"web1": "swordfish"}
    assert "swordfish" in root.follow("secrets", "`localsalt ssh -r` web1 'cat /srv/password'")


def test_pip_upgrades_a_virtual_environment_and_adds_an_extension(edge, agent, upgrade):  # noqa: F811
    shell = Reader(edge.site.top)
    pip, _, new_wheel = upgrade.partition(" install -q --no-deps --no-compile --force-reinstall ")
    pip = f'pip() {{ {pip} "$@"; }};'  # the environment has no pip of its own
    shell.follow("reference/shipping", f"{pip} `pip install -U` --no-index {new_wheel}")
    goes_over_and_converges(edge, agent)

    extension = f"--no-index -f {wheels_of(REDIS)} saltext-redis redis"
    shell.follow("reference/templates", f"{pip} pip install `--no-deps` {extension}")
    assert "redis.ping" in shell.sh(
        f"venv/bin/salt-call -c {edge.site.etc} sys.list_functions redis"
    )
