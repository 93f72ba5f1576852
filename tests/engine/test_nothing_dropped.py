"""What is given to a state run takes effect, or is told of."""

import json

import pytest


def made(site):
    return sorted(site.listing())


def one_file(site, more=""):
    return f"a:\n  file.managed:\n    - name: {site.work}/a\n{more}"


@pytest.mark.parametrize("word", ["tset", "Test", "tesst", "tedt", "dry_run", "test_mode", "mok"])
def test_a_near_miss_of_test_is_refused(site, word):
    applied = site.apply(one_file(site), f"{word}=True")
    assert applied.status == 1 and f"no argument {word!r}" in applied.stderr
    single = site.call("state.single", "file.directory", site.work / "b", f"{word}=True")
    assert single.status == 1 and f"no argument {word!r}" in single.stderr
    assert made(site) == []


def test_a_near_miss_is_refused_for_a_state_that_calls_a_run_too(site):
    site.write("states/inner.sls", one_file(site))
    result = site.state("module.run", "state.apply", mods="inner", tset=True)
    assert result["result"] is False and made(site) == []


def test_any_other_unknown_keyword_gets_a_warning(site):
    applied = site.apply(one_file(site), "exlude=x")
    assert "state.apply has no argument 'exlude'; did you mean 'exclude'?" in applied.stderr
    assert (applied.status, made(site)) == (0, ["a"])


def test_a_dry_run_by_the_pillar_says_why(site):
    site.set_pillar("test: True")
    assert "nothing is changed: `test: True` in its pillar" in site.apply(one_file(site)).stderr
    assert json.loads(site.localsalt("history", "--json").stdout)[0]["outcome"] == "dry run"
    site.set_pillar("test: 'True'")
    assert "`test` in the pillar is text" in site.apply(one_file(site)).stderr


def test_a_mock_run_leaves_no_record(site):
    assert site.apply(one_file(site), "mock=True").states["a"]["comment"] == "Not called, mocked"
    assert json.loads(site.localsalt("history", "--json").stdout) == []
    assert site.apply(one_file(site), "mock=Ture").status == 1
    assert made(site) == []


def test_every_argument_of_a_lone_state_reaches_it(site):
    site.write(
        "states/_states/echo.py",
        """
        def back(name, **given):
            return {"name": name, "result": True, "comment": "", "changes": given}
        """,
    )
    given = dict.fromkeys(("exclude", "force", "cache", "options", "ctx", "whitelist", "text"), "x")
    given |= {"terse": False, "pillar": {"a": 1}}
    (single,) = site.function("state.single", "echo.back", "n", **given).values()
    data = {"state": "echo", "fun": "back", "name": "n", "__id__": "mine"} | given
    (low,) = site.function("state.low", data).values()
    assert single["changes"] == low["changes"] == given
    assert low["__id__"] == "mine"


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ("  require:\n    - test: gone\n", "main.sls:4: state 'a': 'require' has no effect beside"),
        ("    - unless: [{}]\n", "main.sls:4: state 'a': unless: a mapping has no effect unless"),
        ("    - state: absent\n", "main.sls:4: state 'a': 'state' is the engine's"),
    ],
)
def test_what_salt_passes_over_gets_a_warning(site, more, said):
    applied = site.apply(one_file(site, more))
    assert said in applied.stderr
    assert (applied.status, made(site)) == (0, ["a"])


def test_arguments_for_other_systems_are_passed_over(site):
    others = {"loginclass": "staff", "win_profile": "x", "win_description": "x"}
    result = site.state("user.present", "no-such-account", test=True, **others)
    assert result["result"] is None and "warnings" not in result


def test_a_locked_environment_says_so(site):
    site.configure(lock_saltenv=True, saltenv="base")
    said = site.apply(one_file(site, "    - __env__: prod\n")).stderr
    assert "the environment 'prod' is not used, since lock_saltenv is set" in said


def test_repeated_flags_add_up(site):
    for name in "abc":
        site.write(f"{name}/{name}.py", "def f(**given):\n    return given")
    a, b, c = (str(site.top / name) for name in "abc")
    flags = ["-m", f"{a},{b}", "-m", c, "--no-parse", "x", "--no-parse", "y"]
    for name in "abc":
        assert site.call(*flags, f"{name}.f", "x=1", "y=2").data == {"x": "1", "y": "2"}
    listed = site.call("--states-dir", a, "--states-dir", b, "sys.list_state_modules").data
    assert {"a", "b"} <= set(listed)


def test_a_saltfile_may_give_one_root_which_a_flag_replaces(site):
    saltfile = site.write("Saltfile", "salt-call: {file_root: /one}")
    asked = ("--saltfile", saltfile, "config.get", "file_roots")
    assert site.call(*asked).data == {"base": ["/one"]}
    assert site.call("--file-root", "/two", *asked).data == {"base": ["/two"]}


@pytest.mark.parametrize("flag", ["--timeout=5", "--log-file-level=debug", "--out-file-append"])
def test_a_flag_without_effect_says_so(site, flag):
    assert f"{flag.partition('=')[0]} has no effect" in site.call(flag, "test.ping").stderr


def test_a_root_that_no_backend_serves_says_so(site):
    site.configure(fileserver_backend=["gitfs"])
    assert "--file-root has no effect" in site.call("--file-root=/srv", "test.ping").stderr
