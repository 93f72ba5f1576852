"""All of the formulas, with their examples, go into an image as they are."""

import json

import pytest

from tests.formulas.support import FORMULAS, NAMES, example

# The image is a layer over the test host's own root, so that it has the same packages on offer.
IMAGE = """
    mkdir /layers /image
    mount -t tmpfs layers /layers
    mkdir /layers/upper /layers/work
    mount -t overlay image /image -o lowerdir=/,upperdir=/layers/upper,workdir=/layers/work
    rm /image/etc/systemd/system/apt-daily*.timer /image/usr/local/bin/*
    systemctl --root=/image enable systemd-networkd
"""


@pytest.mark.release
def test_they_bake_without_guards(host):
    # The test hosts have no engine's package.
    pillar = "".join(map(example, NAMES)).replace(
        "containers:\n", "containers:\n  engine: external\n", 1
    )
    host.write("/srv/infra/top.sls", json.dumps({"base": {"*": ["users", *NAMES]}}))
    host.write("/srv/infra/pillar/top.sls", "base: {'*': [data]}")
    host.write("/srv/infra/pillar/data.sls", pillar)
    host.run("cp", "-r", FORMULAS, "/srv/infra")
    host.sh(IMAGE)
    host.run("localsalt", "bake", "/image", "/srv/infra", "--reset-identity")
    for unit in ("nginx", "ssh", "chrony", "localsalt-firewall", "wg-quick@wg0"):
        host.run("systemctl", "--root=/image", "is-enabled", unit)
    assert "alice ALL=" in host.read("/image/etc/sudoers.d/localsalt-users")
    assert host.sh("find /image/etc/ssh /image/etc/wireguard -name '*key'") == ""
    assert host.sh("ss -Htuln") == ""

    host.write("/srv/infra/top.sls", "base: {'*': [firewall]}")
    host.write("/srv/infra/pillar/data.sls", "firewall: {extra: no such rule}")
    assert (
        "syntax error" in host.run("localsalt", "bake", "/image", "/srv/infra", check=False).output
    )
