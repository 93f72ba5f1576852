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
    assert "no profile 'vault' with a driver" in result.output


def test_a_stray_keyword_in_a_template_is_warned_of(site):
    result = site.apply("{{ salt['cmd.run']('echo a', timout=9) }}: test.nop")
    assert list(result.states) == ["a"]
    assert "cmd.run has no argument 'timout'; did you mean 'timeout'?" in result.stderr


def test_a_missing_key_is_reported_without_our_class_names(site):
    site.set_pillar("app: {port: 80}")
    for name in ("pillar.app", "grains", "opts"):
        (said,) = site.apply(f"a: {{{{ {name}.nope }}}}").data
        assert said.endswith("main.sls:1: the mapping has no attribute 'nope'")


def test_a_dry_run_does_not_wait_and_a_real_one_gives_up(site):
    arguments = {"expected": 0, "args": [f"touch {site.work}/asked; false"], "timeout": 0}
    arguments["kwargs"] = {"python_shell": True}
    assert site.state("loop.until_no_eval", "cmd.retcode", True, **arguments)["result"] is None
    assert site.listing() == {}
    result = site.state("loop.until_no_eval", "cmd.retcode", **arguments)
    assert (result["result"], list(site.listing())) == (False, ["asked"])
