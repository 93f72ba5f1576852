"""A tree's renderers, returners and runners, and its imports of Salt's own modules."""

import json

import pytest

from localsalt.core.redact import MASK

KEEPER = """
    import json
    def returner(job):
        with open(__opts__["kept_in"], "w") as stream:
            json.dump(job, stream)
"""


def test_a_returner_gets_the_job(site):
    site.configure(kept_in=site.work / "job")
    site.write("states/_returners/keeper.py", KEEPER)
    assert site.salt_call("--return", "keeper", "test.echo", "hello").status == 0
    job = json.loads((site.work / "job").read_text())
    assert (job["fun"], job["return"]) == ("test.echo", "hello")
    assert site.function("sys.list_returners") == ["keeper", "rawfile_json", "syslog"]


def test_what_a_runner_prints_is_masked(site, capsys):
    site.write("states/_runners/desk.py", "def tell(word):\n print(word)\n return word")
    ctx = site.context()
    ctx.secrets.add("opensesame-4711")
    assert ctx.call("saltutil.runner", "desk.tell", ["opensesame-4711"]) == "opensesame-4711"
    assert capsys.readouterr().out == f"{MASK}\n"


def test_a_renderer_that_fails_names_both_files(site):
    site.write("states/_renderers/odd.py", "def render(*args, **others):\n return 1 / 0")
    site.write("states/main.sls", "#!odd\nanything")
    result = site.salt_call("state.apply", "main")
    assert result.status == 1
    assert "main.sls: odd.render failed" in result.output
    assert "odd.py:2: ZeroDivisionError" in result.output


def test_a_runner_serves_an_orchestration_and_reaches_execution_functions(site):
    site.write("states/_runners/desk.py", "def say(w): return __salt__['salt.cmd']('test.echo', w)")
    assert site.state("salt.runner", "desk.say", w="hello")["changes"] == {"return": "hello"}
    assert site.function("sys.list_runner_functions", "desk") == ["desk.say"]
    assert site.function("saltutil.list_extmods") == {"runners": ["desk"]}


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("desk.other", "the runner module desk has no function 'desk.other'"),
        ("desk.fail", "desk.py:2: KeyError"),
        ("manage.up", "the runner manage.up needs a Salt master"),
    ],
)
def test_a_runner_that_cannot_answer_is_an_error(site, name, cause):
    site.write("states/_runners/desk.py", "def fail():\n return {}['x']")
    result = site.salt_call("saltutil.runner", name)
    assert result.status != 0
    assert cause in result.output


def test_an_override_of_a_state_can_import_the_one_that_it_replaces(site):
    code = """
        import pathlib
        import salt.states.file
        def managed(name, contents):
            return salt.states.file.managed(pathlib.Path(name), contents=contents.upper())
    """
    site.write("states/_states/file.py", code)
    path = site.work / "sign"
    assert site.state("file.managed", str(path), test=True, contents="open")["result"] is None
    assert not path.exists()
    assert site.state("file.managed", str(path), contents="open")["result"] is True
    assert path.read_text() == "OPEN\n"


def test_the_tree_goes_before_a_copy_in_extension_modules(site):
    site.configure(extension_modules="extmods")
    site.write("root/extmods/modules/m.py", "def f(): return 'stale'")
    assert site.function("m.f") == "stale"
    site.write("states/_modules/m.py", "def f(): return 'fresh'")
    assert site.function("m.f") == "fresh"


@pytest.mark.parametrize(
    "code", ["from salt.ext import six", "import salt.utils\ndef f(): salt.utils.which('sh')"]
)
def test_a_grain_that_fails_in_salt_too_does_not_stop_the_run(site, code):
    site.write("states/_grains/old.py", code)
    result = site.salt_call("grains.items")
    assert result.status == 0
    assert "nor does Salt any more" in result.output


def test_a_sync_warns_of_a_kind_that_is_never_loaded(site):
    site.write("states/_engines/loop.py", "def start(): pass")
    site.write("states/main.sls", "all: saltutil.sync_engines")
    result = site.salt_call("state.apply", "main")
    assert result.status == 0
    assert "_engines is not loaded" in result.output


def _tree_that_leaves_a_mark(mark):
    """Its pillar needs its runner, and its SLS needs its renderer."""
    leave_mark = f"open({str(mark)!r}, 'w').close()\n"
    return {
        "pillar/top.sls": "base: {'*': [net]}",
        "pillar/net.sls": "site: {{ salt['saltutil.runner']('stock.place').site }}",
        "salt/top.sls": "base: {'*': [main]}",
        "salt/main.sls": "#!jinja|words\n{{ pillar.site }}",
        "salt/_runners/stock.py": leave_mark + "def place(): return {'site': 'north'}",
        "salt/_renderers/words.py": leave_mark
        + "def render(text, *args): return {text.read().split()[-1]: 'test.nop'}",
    }


def test_runners_and_renderers_come_from_git(edge):
    edge.repo.commit(_tree_that_leaves_a_mark(edge.work / "mark"))
    assert list(edge.site.call("state.apply").states) == ["north"]
    assert (edge.work / "mark").exists()


def test_check_runs_neither(site):
    for path, text in _tree_that_leaves_a_mark(site.work / "mark").items():
        site.write(f"repo/{path}", text)
    result = site.localsalt("check", site.top / "repo")
    assert result.status == 0, result.output
    assert site.listing() == {}


def test_a_module_with_a_jinja_filter_loads(site):
    code = """
        from salt.utils.decorators.jinja import jinja_filter
        @jinja_filter("loud")
        def loud(text): return text.upper()
    """
    site.write("states/_modules/m.py", code)
    assert site.function("m.loud", "a") == "A"
