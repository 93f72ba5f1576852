"""Options that limit what runs either work or are refused by name."""

import pytest


def touch(site):
    return f"a: {{file.managed: [name: {site.work}/a]}}\n"


def test_a_disabled_highstate_does_not_run_until_enabled(site):
    site.write("states/top.sls", "base: {'*': [main]}")
    site.write("states/main.sls", touch(site))
    site.function("state.disable", "highstate")
    refused = site.call("state.apply")
    assert (refused.status, site.listing()) == (1, {})
    assert refused.data == ["highstate is disabled; to allow it, run `state.enable highstate`"]
    site.function("state.enable", "highstate")
    assert (site.call("state.apply").status, list(site.listing())) == (0, ["a"])


def test_a_disabled_state_function_fails_with_its_dependants(site):
    site.configure(grains={"state_runs_disabled": ["file.*"]})
    states = site.apply(touch(site) + "b: {test.nop: [require: [a]]}\nc: test.nop").states
    assert [state["result"] for state in states.values()] == [False, False, True]
    assert "state.enable file.*" in states["a"]["comment"]
    assert site.listing() == {}


def test_a_disabled_module_names_the_option(site):
    site.configure(disable_modules=["cmdmod"])
    assert "switched off by the option disable_modules" in site.call("cmd.run", "true").output
    assert site.state("cmd.run", f"touch {site.work}/a")["result"] is False
    assert site.listing() == {}


@pytest.mark.parametrize(
    "option", [{"renderer_blacklist": ["py"]}, {"renderer_whitelist": ["jinja", "yaml"]}]
)
def test_a_forbidden_renderer_is_an_error(site, option):
    site.configure(**option)
    assert site.apply("{{ 'a' }}: test.nop").status == 0
    (said,) = site.apply(f"#!py\nopen('{site.work}/ran', 'w')").data
    assert "main.sls:1: the renderer 'py' is " in said
    assert said.endswith(*option)
    assert site.listing() == {}


@pytest.mark.parametrize(
    "option",
    [
        {"cmd_blacklist_glob": ["rm *"]},
        {"whitelist_modules": ["test"]},
        {"master_tops": {"ext_nodes": "classify"}},
        {"pillar_opts": True},
        {"autoload_dynamic_modules": False},
        {"providers": {"service": "runit"}},
    ],
)
def test_an_option_that_we_lack_stops_the_run(site, option):
    site.configure(**option)
    result = site.apply(touch(site))
    assert (result.status, site.listing()) == (1, {})
    assert f"{site.etc}/minion:" in result.stderr
    assert all(word in result.stderr for word in (*option, "is not supported"))


def test_options_at_their_harmless_values_pass_in_silence(site):
    site.configure(pillar_opts=False, state_aggregate=False, providers={"service": "systemd"})
    result = site.apply(touch(site))
    assert (result.status, result.stderr) == (0, "")


def test_aggregation_is_warned_of(site):
    site.configure(state_aggregate=["pkg"])
    result = site.apply("a: {test.nop: [aggregate: true]}")
    assert result.status == 0
    assert "state_aggregate is not supported" in result.stderr
    assert "`aggregate` is not supported" in result.stderr


@pytest.mark.parametrize(
    "name",
    [
        *("lxc.present", "rabbitmq_user.present", "tls.valid_certificate"),
        *("raid.present", "rvm.installed", "hg.latest"),
        *("ddns.present", "win_dacl.present", "macpackage.installed", "cloud.present"),
    ],
)
def test_a_state_that_is_left_out_is_not_taken_for_a_typo(site, name):
    result = site.state(name, "x")
    assert result["result"] is False
    assert f"{name!r} is not supported: localsalt leaves out" in result["comment"]


def test_a_function_that_is_left_out(site):
    assert "leaves out containers" in site.apply("a: {{ salt.swarm.leave_swarm('x') }}").data[0]
    assert "did you mean 'network.ip_addrs'?" in site.call("network.ip_adrs").output


def test_a_users_own_module_may_have_a_name_that_is_left_out(site):
    site.write("states/_modules/hg.py", "def tip():\n    return 7\n")
    assert site.function("hg.tip") == 7


def test_a_disabled_run_does_not_fetch(edge):
    edge.commit("one")
    edge.site.function("state.disable", "highstate")
    assert "highstate is disabled" in edge.site.call("state.apply").output
    assert not list(edge.cache_dir.rglob("*.pack"))
    edge.site.function("state.enable", "highstate")
    assert edge.site.call("state.apply").status == 0
    assert list(edge.cache_dir.rglob("*.pack"))


def test_the_custom_grains_of_the_commit_that_would_run_may_disable_it(edge):
    grain = "def off(): return {'state_runs_disabled': ['highstate']}"
    edge.commit("one", files={"states/_grains/off.py": grain})
    assert "highstate is disabled" in edge.site.call("state.apply").output
    assert edge.content is None
    edge.commit("two", files={"states/_grains/off.py": None})
    assert (edge.site.call("state.apply").status, edge.content) == (0, "two")
