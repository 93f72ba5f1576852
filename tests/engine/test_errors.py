"""Bad input gets one message with the file, line and cause, and the host is left alone."""

# ruff: noqa: E501

import pytest

CASES = {
    "a:\n  test.nop:\n    - require:\n      - test: frist\n": "5: state 'a': require: there is no test state 'frist'",
    "a:\n  test.nop:\n    - require:\n      - firts\n": "did you mean 'first'?",
    "a:\n  test.nop:\n    - watch_in:\n      - pkg: b\n": "5: state 'a': watch_in: there is no pkg state 'b'",
    "a:\n  test.nop:\n    - require: [sls: other]\n": "4: state 'a': require: there is no SLS 'other'",
    "a:\n  test.nop:\n    - require: [b]\nb:\n  test.nop:\n    - watch: [a]\n": "4: state 'a': its requisites form a cycle: test: a -> test: b -> test: a",
    "a:\n  test.nop:\n    - require: b\n": "4: state 'a': 'require' must be a list",
    "a:\n  test.nop:\n    - require:\n      - file.managed: b\n": "5: state 'a': require: write 'file', not 'file.managed'",
    "a:\n  test.nop:\n    - name b\n": "4: state 'a': 'name b' is neither a function nor",
    "a:\n  test.nop:\n    - names: [[b]]\n": "4: state 'a': each of `names`",
    "a:\n  test.nop:\n    name: b\n": "3: state 'a': its arguments must be a list",
    "a:\n  test.nop:\n": "3: state 'a': there is nothing after the colon",
    "a: b\n": "2: state 'a' must have a function",
    "include:\n  - mian\n": "3: there is no SLS 'mian' in the environment 'base'; did you mean 'main'?",
    "include:\n  - ...a\n": "3: the include '...a' leads out of the tree",
    "extend:\n  b:\n    test: []\n": "4: state 'b': there is no such state to extend",
    "a: {{ salt['no.such']() }}\n": "2: ",
    "{% for n in [1, 2] %}\ns{{ n }}: test.nop\n{% endfor %}\nb:\n  test.nop:\n    - require: [c]\n": "7: state 'b'",
    "{% if %}\n": "2: ",
    "a: [\n": "2: invalid YAML",
}  # fmt: skip


@pytest.mark.parametrize(("text", "message"), CASES.items())
def test_a_compile_error(site, text, message):
    result = site.apply(f"first: {{file.managed: [name: {site.work}/a]}}\n{text}")
    assert (result.status, result.stderr, site.listing()) == (1, "", {})
    (said,) = result.data
    assert said.startswith(f"{site.top}/states/main.sls:")
    assert (f"main.sls:{message}" if message[0].isdigit() else message) in said


def test_a_repeated_id_names_both_files(site):
    site.write("states/other.sls", "x: test.nop\nsame: test.nop\n")
    (said,) = site.apply("include: [other]\nsame: test.nop\n").data
    assert "other.sls:2: state 'same': this ID is already used at" in said
    assert said.endswith("main.sls:2")


def test_a_missing_sls_names_its_line_in_the_top_file(site):
    site.write("states/top.sls", "base:\n  '*':\n    - gone\n")
    assert "top.sls:3: there is no SLS 'gone'" in site.call("state.apply").data[0]


def test_includes_past_the_limit_are_refused(site):
    for number in range(110):
        site.write(f"states/n{number}.sls", f"include: [n{number + 1}]")
    site.write("states/n110.sls", "a: test.nop")
    assert "nested more than 100 deep" in site.call("state.apply", "n0").data[0]
    assert site.call("state.apply", "n10").status == 0


@pytest.mark.parametrize(
    ("argument", "hint"), [("mdoe: 600", "'mode'"), ("requires: [b]", "'require'")]
)
def test_a_stray_argument_gets_a_warning_and_the_state_runs(site, argument, hint):
    result = site.apply(f"{site.work}/a:\n  file.managed:\n    - contents: a\n    - {argument}\n")
    assert (result.status, list(site.listing())) == (0, ["a"])
    assert "main.sls:4: " in result.stderr
    assert f"did you mean {hint}?" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"log_callback": "x"}, "cmd.run does not support 'log_callback'"),
        ({"provider": "x"}, "'provider' is not supported"),
        ({"umask": "rw"}, "umask must be octal"),
        ({"cwd": ["a"]}, "needs text for 'cwd'"),
        ({"stdin": "__slot__:salt:no.such()"}, "there is no function 'no.such'"),
    ],
)
def test_an_argument_that_cannot_be_honoured_fails_its_state(site, arguments, message):
    result = site.state("cmd.run", f"touch {site.work}/a", **arguments)
    assert (result["result"], site.listing()) == (False, {})
    assert message in result["comment"]


@pytest.mark.parametrize(
    "call",
    [
        ["state.apply", "main", "tset=True"],
        ["state.apply", "main", "test=Ture"],
        ["state.highstate", "Test=True"],
        ["state.single", "cmd.run", "touch WORK/a", "tset=True"],
    ],
)
def test_a_misspelt_dry_run_is_refused(site, call):
    site.write("states/top.sls", "base: {'*': [main]}")
    site.write("states/main.sls", f"{site.work}/a: file.managed")
    result = site.call(*(word.replace("WORK", str(site.work)) for word in call))
    assert (result.status, site.listing()) == (1, {})
    assert "did you mean 'test'" in result.stderr or "test must be True or False" in result.stderr


@pytest.mark.parametrize(
    ("item", "warning"),
    [
        ("retry: {attempt: 3}", "retry has no option 'attempt'; did you mean 'attempts'?"),
        ("retry: {attempts: '3'}", "retry: '3' is not a valid value for 'attempts'"),
        ("False", "False is neither a function nor"),
        ("require_in: [{test: b, cmd: c}]", "require_in: only the first of"),
    ],
)
def test_a_slip_that_salt_lets_pass_is_a_warning(site, item, warning):
    result = site.apply(f"a:\n  test.nop:\n    - {item}\nb: test.nop")
    assert (result.status, list(result.states)) == (0, ["a", "b"])
    assert f"main.sls:3: state 'a': {warning}" in result.stderr


def test_a_dot_in_a_folders_name_is_named_as_the_cause(site):
    site.write("states/conf.d/x.sls", "a: test.nop")
    assert "a dot in an SLS name means a folder" in site.call("state.apply", "conf.d.x").data[0]


def test_a_wrong_jinja_option_is_blamed_on_its_own_line(site):
    sls = '#jinja2: {"block_start_string": 5}\na: test.nop'
    assert "main.sls:1: block_start_string must be text" in site.apply(sls).data[0]
    site.configure(jinja_sls_env={"block_start_string": 5})
    (said,) = site.apply("a: test.nop").data
    assert said.startswith(f"{site.etc}/minion:")
    assert said.endswith("jinja_sls_env: block_start_string must be text")
