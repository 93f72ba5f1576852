"""A review leaves this machine alone, and says where that cost it an answer."""

import pytest

from localsalt.core.context import Run
from localsalt.core.registry import functions_of, module_names
from localsalt.tools.review.catalog import SealedCatalog
from localsalt.tools.review.trace import Trace
from tests.support.gitrepo import Link
from tests.tools.review.conftest import places


def shown(infra, expression, files=None):
    """What a template makes of `expression`, and what its SLS is said to depend on."""
    state = "/etc/x: {file.managed: [source: salt://t, template: jinja]}"
    template = f"{{{{ {expression} }}}}\n"
    report = infra.plan(
        {"states/main.sls": ""}, {"states/main.sls": state, "states/t": template, **(files or {})}
    )
    assert report["errors"] == report["unverified"] == []
    line = report["groups"][0]["added"][0]["files"][0]["diff"].splitlines()[1]
    return line[1:], [ask for entry in report["depends_on_host"] for ask in entry["asks"]]


def test_only_listed_functions_are_real():
    catalog, real, pure = SealedCatalog(Trace(Run()), opposite=False), set(), set()
    for module in module_names("modules"):
        for short, offered in catalog.functions_of(None, "modules", module).items():
            if offered.run is functions_of("modules", module)[short].run:
                real.add(offered.name)
            if offered.traits.pure is True:
                pure.add(offered.name)
    assert real == pure
    assert "pillar.get" in real
    assert "cmd.run" not in real


@pytest.mark.parametrize(
    ("expression", "answer", "ask"),
    [
        ("salt['cmd.run']('echo hi; touch @/ran')", "", "cmd.run"),
        ("salt.cmd.run_all('touch @/ran').retcode", "0", "cmd.run_all"),
        ("salt.file.write('@/ran', 'x')", "", "file.write"),
        ("salt.file.read('@/private')", "", "file.read"),
        ("salt.file.file_exists('@/private')", "False", "file.file_exists"),
        ("salt.cp.get_file_str('@/private')", "", "cp.get_file_str"),
        ("salt.slsutil.renderer('@/private')", "", "slsutil.renderer"),
        ('salt.slsutil.renderer(string=\'#!py\\nopen("@/ran", "w")\')', "{}", "Python"),
        ("salt.environ.get('PATH', 'unset')", "unset", "environ.get"),
        ("salt.network.ip_addrs()", "[]", "network.ip_addrs"),
        ("salt.test.cross_test('file.read', ['@/private'])", "", "test.cross_test"),
        ("salt.random.get_str(3)", "xxx", "random.get_str"),
        ("'sh' | which", "None", "the filter which"),
        ("['@/private'] | map('file_hashsum') | list", "['']", "the filter file_hashsum"),
        ("'@' | list_files", "[]", "the filter list_files"),
        ("'@/private' | is_text_file", "False", "the filter is_text_file"),
        ("'127.0.0.1' | dns_check(1)", "", "the filter dns_check"),
        ("('http://127.0.0.1:1/' | http_query).status", "0", "the filter http_query"),
        ("[1, 2] | random", "1", "the filter random"),
        ("None | strftime", "2000-01-01", "the filter strftime"),
        ("grains.mem_total", "0", "the grain mem_total"),
    ],
)
def test_a_question_to_the_host_gets_a_neutral_answer(infra, tmp_path, expression, answer, ask):
    (tmp_path / "private").write_text("of this machine")
    assert shown(infra, expression.replace("@", str(tmp_path))) == (answer, [ask])
    assert not (tmp_path / "ran").exists()


def test_pure_calls_are_real(infra):
    calls = (
        "salt.cp.get_file_str('salt://v'), salt.pillar.get('a', 2), '2020-03-04' | strftime('%m')"
    )
    assert shown(infra, f"[{calls}]", {"states/v": "one"}) == ("['one', 2, '03']", [])


@pytest.mark.parametrize("committed", [False, True])
def test_nothing_leads_out_of_the_tree(infra, tmp_path, committed):
    (tmp_path / "private").write_text("of this machine")
    files = {
        "states/link": Link("../../private"),
        "states/folder": Link(str(tmp_path)),
        "states/inside": Link("../hosts/web1.yaml"),
        "states/t": f"{{% include '{tmp_path}/private' %}}",
        "states/main.sls": f"""
            /a: {{file.managed: [source: salt://link]}}
            /b: {{file.managed: [source: salt://folder/private]}}
            /c: {{file.recurse: [source: salt://folder]}}
            /d: {{file.managed: [source: salt://t, template: jinja]}}
            /e: {{file.managed: [source: {tmp_path}/private, template: jinja]}}
            /f: {{file.managed: [source: salt://inside]}}
            /g: {{file.managed: [contents: '__slot__:salt:file.read({tmp_path}/private)']}}
            """,
    }
    report = infra.plan({"states/main.sls": ""}, files) if committed else infra.check(files)
    assert "of this machine" not in str(report)
    assert places(report["errors"]) == [f"states/main.sls:{n}" for n in (1, 2, 3)]
    assert f"the file {tmp_path}/private" in str(report)  # the host's own, so it is unverified


def test_the_trees_python_runs_only_when_asked(infra, tmp_path):
    def touching(name):
        return f"open({str(tmp_path / name)!r}, 'w').close()\n"

    files = {
        "states/_modules/mine.py": touching("module") + "def ask(): return 'x'",
        "states/_grains/rack.py": touching("grains") + "def rack(): return {'rack': 1}",
        "states/_states/thing_state.py": touching("state")
        + "__virtualname__ = 'thing'\ndef __virtual__(): return True\ndef kept(name, size=1): pass",
        "states/py.sls": "#!py\n" + touching("sls") + "def run(): return {'p': 'test.nop'}",
        "states/main.sls": f"""
            include: [py]
            {{% do salt.cmd.run('touch {tmp_path}/command'), salt.mine.ask() %}}
            a: {{thing.kept: [size: 2, require: [p]]}}
            b: {{thing.kept: [weight: 2]}}
            c: {{thing.lost: []}}
            """,
    }
    names = ("module", "grains", "state", "sls", "command")
    report = infra.check(files)
    assert not any((tmp_path / name).exists() for name in names)
    assert places(report["errors"]) == ["states/main.sls:4", "states/main.sls:5"]
    assert places(report["unverified"]) == ["states/main.sls:3"]
    assert {entry["sls"] for entry in report["depends_on_host"]} == {"main", "py"}

    report = infra.check({}, "--use-this-machine")
    assert all((tmp_path / name).exists() for name in names)
    assert places(report["errors"]) == ["states/main.sls:4", "states/main.sls:5"]
    assert report["unverified"] == report["depends_on_host"] == []


def test_python_that_is_not_run_must_still_parse(infra):
    report = infra.check({"states/_modules/m.py": "def (", "states/main.sls": "#!py\n\nif"})
    assert places(report["errors"]) == ["states/_modules/m.py:1", "states/main.sls:3"]


@pytest.mark.parametrize(
    ("sls", "kind"),
    [
        ("a{{ salt.cmd.run('x').split()[2] }}: test.nop", "unverified"),
        ("a{{ salt.user.info('x').home }}: test.nop", "unverified"),
        ("a{{ salt.cmd.run('x') | load_json }}: test.nop", "unverified"),
        ("/a: {file.managed: [source: salt://{{ salt.cmd.run('x') }}.conf]}", "unverified"),
        ("/a: {file.managed: [source: salt://{{ grains.num_cpus }}.conf]}", "unverified"),
        ("include: [dev: other]", "unverified"),
        (
            "{% if salt.pkg.version('x') == '2' %}\na: test.nop\n{% endif %}\n"
            "b: {test.nop: [require: [a]]}",
            "unverified",
        ),
        ("a{{ salt.cmd.run('x') }}{{ nothing }}: test.nop", "errors"),
        ("a{{ salt.cmd.run('x') }}{{ pillar.nothing }}: test.nop", "errors"),
        ("a{{ salt.cmd.run('x') }}{{ salt.cmd.rnu('x') }}: test.nop", "errors"),
        ("{% do salt.cmd.run('x') %}a: {test.nop: [require: [b]]}", "errors"),
        ("{% do salt.cmd.run('x') %}/a: {file.managed: [source: salt://absent]}", "errors"),
        ("{% if salt.file.file_exists('/x') %}a: {cmd.run: [cdw: /]}{% endif %}", "errors"),
    ],
)
def test_errors_of_a_neutral_answer_are_told_apart(infra, sls, kind):
    report = infra.check(sls)
    assert len(report[kind]) == len(report["errors"] + report["unverified"]) == 1
    assert report["ok"] == (kind == "unverified")
    assert not infra.check(sls, "--strict")["ok"]
