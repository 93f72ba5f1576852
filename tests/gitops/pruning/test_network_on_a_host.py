"""Pruning leaves whatever sets up the network."""

from tests.gitops.pruning.test_on_a_host import ask, pruned

STATES = """
/etc/systemd/network/10-lan.network: {file.managed: [{contents: '[Match]'}]}
/etc/banner: {file.managed: [{contents: hello}]}
usb0: {network.managed: [{proto: dhcp}, {hotplug: true}]}
"""


def test_a_profile_outlasts_its_state(host, repo):
    host.sh("systemctl start systemd-networkd")
    repo.commit({"more.sls": STATES})
    assert ask(host, "apply")["exit_status"] == 0

    repo.commit({"more.sls": ""})

    assert pruned(ask(host, "apply")) == ["/etc/banner"]
    assert host.sh("ls /etc/systemd/network") == "00-localsalt-usb0.network\n10-lan.network\n"
