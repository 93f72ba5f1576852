import pytest
import yaml

START = {"plain": "a", "roles": ["web", "db"], "app": {"port": 80}}


@pytest.mark.parametrize(
    ("function", "name", "arguments", "changed"),
    [
        (
            "grains.present",
            "app/tls",
            {"value": 1, "delimiter": "/"},
            {"app": {"port": 80, "tls": 1}},
        ),
        ("grains.present", "plain", {"value": ["a"], "force": True}, {"plain": ["a"]}),
        ("grains.absent", "plain", {}, {"plain": None}),
        ("grains.absent", "app:port", {"destructive": True}, {"app": {}}),
        ("grains.list_present", "app:on", {"value": [1, 1]}, {"app": {"port": 80, "on": [1]}}),
        ("grains.list_absent", "roles", {"value": "web"}, {"roles": ["db"]}),
        ("grains.append", "roles", {"value": ["db", "mail"]}, {"roles": ["web", "db", "mail"]}),
        (
            "grains.append",
            "app:port",
            {"value": 443, "convert": True},
            {"app": {"port": [80, 443]}},
        ),
    ],
)
def test_three_steps(site, function, name, arguments, changed):
    file = site.write("etc/grains", yaml.safe_dump(START))
    site.three_step(function, name, probe=file.read_text, **arguments)
    assert yaml.safe_load(file.read_text()) == START | changed


def test_exists(site):
    assert site.state("grains.exists", "kernel")["result"] is True
    assert site.state("grains.exists", "kernel:x")["result"] is False


def test_a_value_that_was_taken_out_can_be_put_back_in_the_same_run(site):
    site.apply("""
        add: {grains.list_present: [name: roles, value: web]}
        take: {grains.list_absent: [name: roles, value: web]}
        again: {grains.list_present: [name: roles, value: web]}
    """)
    assert site.function("grains.get", "roles") == ["web"]


def test_setenv_lasts_for_the_run_and_a_dry_run_sets_nothing(site):
    site.env["OLD"] = "x"
    sls = """
        set: {environ.setenv: [value: {NEW: "1", OLD: false}, false_unsets: true]}
        again: {environ.setenv: [name: NEW, value: "1"]}
        seen: {test.succeed_with_changes: [onlyif: 'test "$NEW,${OLD-gone}" = 1,gone']}
    """
    dry, real = site.apply(sls, "test=True").states, site.apply(sls).states
    assert dry["set"]["changes"] == real["set"]["changes"] == {"NEW": "1", "OLD": None}
    assert (dry["set"]["result"], dry["seen"]["changes"]) == (None, {})
    assert real["again"]["changes"] == {} and real["seen"]["changes"]


def test_clear_all(site):
    site.env["OLD"] = "x"
    changes = site.state("environ.setenv", "NEW", value="1", clear_all=True)["changes"]
    assert (changes["OLD"], changes["NEW"]) == ("", "1")
