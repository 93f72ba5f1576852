"""A stored snapshot of a network, compared with what may have become of it."""

import json
from pathlib import Path

import pytest

from localsalt.gitops.rollback.network.comparison import Comparison
from localsalt.gitops.rollback.network.snapshot import from_data

SAMPLE = Path(__file__).parent / "stored/network-1/entry.json"  # as it is before encryption


@pytest.fixture
def saved():
    return from_data(json.loads(SAMPLE.read_text())["saved"])


def without_addresses(snapshot, link, **more):
    return snapshot._replace(addresses=[it for it in snapshot.addresses if it.link != link], **more)


def test_the_stored_sample_opens_whole_also_with_the_keys_of_a_later_release(saved):
    assert "the address 10.1.0.3/24 of eth0" in map(str, saved.addresses)
    assert "the route default dev eth0 dev br0 table 7" in map(str, saved.routes)
    assert "the IPv6 routing rule 11" in map(str, saved.rules)
    assert saved.resolver["/etc/resolv.conf"].text == "nameserver 10.1.0.1\n"
    assert saved.files["/etc/systemd/network/50-eth0.network"].text == "[Match]\nName=eth0\n"
    later = json.loads(SAMPLE.read_text())["saved"] | {"later": 1}
    later["links"][0]["later"] = 1
    assert from_data(later) == saved


@pytest.mark.parametrize(
    ("passed", "boot", "lifetimes"), [(600, None, [3000]), (4000, None, []), (600, "next", [])]
)
def test_a_lease_comes_back_only_for_the_time_that_it_has_left(saved, passed, boot, lifetimes):
    now = without_addresses(saved, "eth2", uptime=saved.uptime + passed, boot=boot or saved.boot)
    leases = [it for it in Comparison(saved, now).missing_addresses() if not it.is_link_local]
    assert [it.lifetime for it in leases] == pytest.approx(lifetimes, abs=5)


def test_a_lease_that_looks_static_is_left_to_its_client(saved):
    saved = saved._replace(with_dhcp=["eth3"])
    found = Comparison(saved, without_addresses(saved, "eth3"))
    assert [it for it in found.missing_addresses() if not it.is_link_local] == []
    assert found.disturbed_links() == {"eth3"}


def test_hardware_that_was_unplugged_or_plugged_in_is_left_alone(saved):
    nic = saved.links[-1]._replace(kind="", name="usb0", number=90, mac="02" * 6)
    other = nic._replace(name="usb1", number=91, mac="04" * 6)
    before, now = (saved._replace(links=[*saved.links, it]) for it in (nic, other))
    assert Comparison(before, now).disturbed_links() == set()


def test_a_new_wireguard_link_is_removed_only_if_it_takes_all_traffic(saved):
    vpn = saved.links[-1]._replace(kind="wireguard", name="office", number=90)
    now = saved._replace(links=[*saved.links, vpn])
    assert Comparison(saved, now).made_links() == []
    default = next(it for it in saved.routes if it.prefix == 0)._replace(links=["office"])
    assert Comparison(saved, now._replace(routes=[*saved.routes, default])).made_links() == [vpn]
