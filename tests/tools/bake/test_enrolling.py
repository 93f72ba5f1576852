"""An enrolled image, and what its clones do first."""

import json
import sys

import pytest

from tests.support.keys import age_encrypt, block, new_age_key
from tests.support.layouts import LAID_OUT
from tests.support.wheels import tree_with_a_wheel

# Each clone is an overlay of the image, in a container where the repository is out of reach.
CLONE = """
    cd {top}; mkdir -p {name}/upper {name}/work {name}/root; cp -a upper/. {name}/upper; cd {name}
    mount -t overlay clone root -o lowerdir=/,upperdir=upper,workdir=work
    mount --rbind /dev root/dev; echo {name}0123456789 >root/etc/machine-id
    LOCALSALT_LIVE=1 unshare --pid --fork --mount-proc --root=root sh -ec "$0"
"""


def in_clone(bakery, name, script):
    setup = CLONE.format(top=bakery.top, name=name)
    return bakery.host.run("unshare", "--mount", "sh", "-ec", setup, script).stdout


def test_a_clone_prunes_what_the_bake_made(bakery):
    commit = "git add -A; git -c user.name=me -c user.email=me@localhost commit -qm next"
    bakery.repo = "/srv/pruned"
    bakery.states("/srv/baked: file.managed", files={"localsalt.yaml": "prune: [files]"})
    bakery.host.sh(f"cd {bakery.repo}; git init -q -b main; {commit}")
    bakery.bake("--enroll", "--id", "web", source=f"file://{bakery.repo}")
    script = f"""
        localsalt first-boot; localsalt apply; test -e /srv/baked
        cd {bakery.repo}; echo 'a: test.nop' >main.sls; {commit}
        localsalt apply; test ! -e /srv/baked
    """
    assert "prune /srv/baked" in in_clone(bakery, "cc", script)


def test_an_image_has_the_trees_packages(bakery):
    state = "/srv/v: {file.managed: [contents: 'v{{ salt.shop.version() }}']}"
    bakery.states(state, files=tree_with_a_wheel())
    bakery.bake("--enroll", "--id", "web")
    assert bakery.read("/srv/v") == "v1.0\n"
    script = """
        rm /srv/v /srv/localsalt/wheels/* /var/lib/localsalt/python/lists/*/wheels/*
        touch /srv/localsalt/wheels/README; localsalt first-boot; localsalt apply; cat /srv/v
    """
    assert in_clone(bakery, "dd", script).endswith("v1.0\n")


def test_clones_converge_offline_with_identities_of_their_own(bakery, tmp_path):
    host, repo = bakery.host, bakery.repo
    secret = block("token", age_encrypt("hunter2hunter2", new_age_key(tmp_path / "key")))
    states = """
        /srv/roles: {file.managed: [{contents: '{{ grains.role }} {{ grains.id }}'}]}
        /srv/token: {file.managed: [{contents_pillar: token}]}
        /srv/schema: {file.managed: [{contents: x}]}
        echo migrated >>/srv/token: {cmd.run: [{onchanges: [/srv/schema]}, {require: [/srv/token]}]}
    """
    bakery.states(states, secret)
    # Neither the image nor its mirror has a Python, so it gets a copy of the builder's.
    bakery.inside("rm -r /usr/bin/python3* /usr/lib/python3* /usr/lib/*/libsqlite3*")
    host.sh(f"cd {bakery.top}; dpkg -x /srv/apt/openssh-client_*.deb ssh")
    host.sh(f"ln -s {bakery.top}/ssh/usr/bin/ssh-keygen /usr/local/bin")  # the builder's alone
    host.sh(f"""
        cd {repo}; ssh-keygen -q -t ed25519 -N '' -f ../signer
        echo "me $(cat ../signer.pub)" >../signers; git init -q -b main; git add .
        git -c user.name=me -c user.email=me@localhost commit -qm unsigned
    """)
    options = ["--enroll", "--id", "web", "--grain", "role=shop"]
    options += ["--allowed-signers", f"{bakery.top}/signers"]
    assert "not signed" in bakery.bake(*options, source=f"file://{repo}", status=1)["error"]
    host.sh(f"""
        cd {repo}; git -c user.name=me -c user.email=me@localhost -c gpg.format=ssh \
            -c user.signingkey=../signer commit -qS --amend -m signed
    """)
    report = bakery.bake(*options, source=f"file://{repo}")
    assert [state["id"] for state in report["deferred"]] == [
        "/srv/token",
        "echo migrated >>/srv/token",
    ]
    assert report["revision"][0]["commit"] in bakery.read("/var/lib/localsalt/trust.json")
    kept = [
        "allowed_signers",
        "grains",
        "minion.d",
        "baked-changes.json",
        "baked.json",
        "made-image.key",
        "made.json",
        "trust.json",
    ]
    assert bakery.inside("ls /etc/salt; ls /var/lib/localsalt").split() == kept
    assert bakery.inside("systemctl is-enabled localsalt localsalt-identity") == "enabled\n" * 2

    first = in_clone(
        bakery, "aa", "localsalt first-boot; localsalt apply 2>&1 || localsalt status || :"
    )
    assert "id: web-aa0123456789" in first and "awaiting rekey" in first
    host.write(f"{bakery.root}/root/localsalt.age-key", (tmp_path / "key").read_text())
    script = (
        "CREDENTIALS_DIRECTORY=/root localsalt first-boot >&2; localsalt apply --json >/tmp/out"
    )
    second = in_clone(bakery, "bb", f"{script} || cat /srv/roles /srv/token /tmp/out")
    assert second.startswith("shop web-bb0123456789\nhunter2hunter2\nmigrated\n")
    assert "from the cache" in json.loads(second.split("\n", 3)[3])["summary"]


@pytest.mark.skipif(
    sys.version_info[:2] != (3, 11),
    reason="Debian 12 lacks this Python, so the image gets a copy with its own libraries",
)
def test_an_image_whose_python_lacks_a_library_is_refused(bakery):
    bakery.states("a: test.nop")
    bakery.inside("rm /usr/lib/*/libsqlite3*")
    error = bakery.bake("--enroll", status=1)["error"]
    assert "cannot run on the image's python3" in error and "libsqlite3.so.0" in error


@pytest.mark.release
def test_a_key_that_lies_in_the_folder_is_not_copied_with_it(bakery, tmp_path):
    secret = block("token", age_encrypt("hunter2hunter2", new_age_key(tmp_path / "key")))
    states = "/srv/token: {file.managed: [contents_pillar: token]}"
    bakery.states(states, secret, {"keys/mine": (tmp_path / "key").read_text()})
    bakery.bake("--enroll", "--identity", f"{bakery.repo}/keys/mine")
    assert bakery.read("/srv/token") == "hunter2hunter2\n"
    assert bakery.inside("grep -rl AGE-SECRET-KEY /srv /etc/salt /var/lib/localsalt", False) == ""
    assert bakery.inside("stat -c %a /srv/localsalt; ls /srv/localsalt/top.sls").startswith("700")


def test_an_image_follows_the_trees_layout(bakery):
    for path, content in LAID_OUT.items():
        bakery.host.write(f"{bakery.repo}/{path}", content)
    bakery.bake("--enroll", "--id", "web", "--master", "127.0.0.1", "--master-finger", "ab" * 32)
    attachment = bakery.read("/etc/salt/minion.d/localsalt-master.conf")
    assert 'master: "127.0.0.1"' in attachment and 'master_finger: "ab:ab:' in attachment
    assert bakery.read("/srv/word") == "laid out\n"
    script = "rm /srv/word; localsalt first-boot; localsalt apply; cat /srv/word"
    assert in_clone(bakery, "ee", script).endswith("laid out\n")
