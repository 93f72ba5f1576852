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
