"""Small functions for templates, where Salt's answer cannot be recorded."""

import pytest


@pytest.mark.parametrize(
    ("name", "cidr", "answer"),
    [
        ("list_cidr_ips", "10.0.0.5/30", ["10.0.0.4", "10.0.0.5", "10.0.0.6", "10.0.0.7"]),
        ("list_cidr_ips_ipv6", "10.0.0.4/31", ["::ffff:10.0.0.4", "::ffff:10.0.0.5"]),
        ("list_cidr_ips_ipv6", "fd00::/127", ["fd00::", "fd00::1"]),
        ("cidr_netmask", "192.168.0.0/20", "255.255.240.0"),
        ("cidr_broadcast", "192.168.0.0/20", "192.168.15.255"),
        ("cidr_broadcast", "192.168.0.0/31", None),
    ],
)
def test_subnets(site, name, cidr, answer):
    assert site.function(f"netaddress.{name}", cidr) == answer


def test_a_subnet_too_large_to_list_is_refused(site):
    assert "more than 1,048,576" in site.call("netaddress.list_cidr_ips", "10.0.0.0/8").output


def test_random_text_keeps_to_its_alphabet(site):
    first, second = (site.function("random.get_str", 64, chars="ab") for _ in range(2))
    assert (len(first), set(first)) == (64, {"a", "b"})
    assert first != second
    assert site.function("random.get_str", 200, punctuation=False).isalnum()


def test_an_sdb_address_is_never_taken_for_its_value(site):
    site.configure(db_password="sdb://vault/db")
    result = site.call("config.get", "db_password")
    assert result.status
    assert "sdb is not supported" in result.output
