"""`check` on a tree that comes from Salt."""

import hashlib
import io
import json
import zipfile

import pytest

from tests.support.gitrepo import GitRepo

from .conftest import places

TOP = "base: {'*': [main]}"
PINNED = f" --hash=sha256:{'0' * 64}\n"


def lacks(report):
    return {(it["kind"], it["name"]) for it in report["lacks"]}


def test_it_names_all_that_is_lacking_even_where_no_host_gets_to(infra):
    report = infra.check(
        {
            "states/main.sls": "a: test.nop\n{% if false %}{{ salt['rvm.list']() }}{% endif %}",
            "states/idle.sls": "b:\n  hg.latest:\n    - name: x\nc: rbenv.installed",
            "states/data.sls": "sites:\n  example.org:\n    - a\n{# {{ salt['svn.info']() }} #}",
            "states/other.sls": "#!jinja|wempy\n",
            "states/code.sls": "#!py\nimport no_such_one\n",
            "states/_engines/x.py": "",
            "states/_utils/helper.py": "",
            "states/_modules/idle.py": """
                import os, yaml, requests, helper, salt.exceptions
                try:
                    import no_such_json as json
                except ImportError:
                    import json
                try:
                    import no_such_option
                except ImportError:
                    pass
                def f():
                    from no_such_lazy.sub import thing
                    import salt.utils.vmware
                    return __salt__["lxc.list"](), salt.utils.files.no_such()
                """,
        }
    )
    imports = "no_such_one no_such_option no_such_lazy salt.utils.vmware salt.utils.files.no_such"
    assert lacks(report) == {
        *(("import", name) for name in imports.split()),
        *(("function", name) for name in ("rvm.list", "lxc.list")),
        *(("state", name) for name in ("hg.latest", "rbenv.installed")),
        ("renderer", "wempy"),
        ("folder", "_engines"),
    }
    assert places(report["errors"]) == [
        "states/_modules/idle.py:11",
        "states/_modules/idle.py:12",
        "states/code.sls:2",
    ]


def test_what_a_host_runs_into_is_one_error(infra):
    report = infra.check("a:\n  hg.latest: []")
    assert (places(report["errors"]), report["warnings"]) == (["states/main.sls:2"], [])
    assert "state: hg.latest" in infra.run("check", infra.root).stdout


def test_pinned_packages_count_as_there(infra):
    wheel = io.BytesIO()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("odd_name/states/till.py", "def ready(name): pass")
        archive.writestr("shop-1.dist-info/entry_points.txt", "[salt.loader]\nshop = odd_name")
    pins = "".join(f"{name}==1{PINNED}" for name in ("python-no-such", "saltext-zfs"))
    pins += f"shop==1 --hash=sha256:{hashlib.sha256(wheel.getvalue()).hexdigest()}"
    report = infra.check(
        {
            "localsalt.yaml": "python: requirements.txt",
            "requirements.txt": f"--find-links wheels\n{pins}",
            "wheels/shop-1-py3-none-any.whl": wheel.getvalue(),
            "states/_modules/mine.py": "import odd_name, no_such\nimport no_such_other",
            "states/main.sls": "a: till.ready\nb: {zfs.filesystem_present: [any: 1]}",
        }
    )
    assert (report["errors"], lacks(report)) == ([], {("import", "no_such_other")})
    assert places(report["unverified"]) == ["states/_modules/mine.py:2"]
    assert places(infra.check({"requirements.txt": "shop"})["errors"])[0] == "requirements.txt:1"


def test_an_extension_that_is_installed_beside_us_counts(infra, tmp_path, monkeypatch):
    GitRepo._write(tmp_path / "lib/beside/states/till.py", "def ready(name): pass")
    GitRepo._write(tmp_path / "lib/beside-1.dist-info/METADATA", "Name: beside")
    GitRepo._write(
        tmp_path / "lib/beside-1.dist-info/entry_points.txt", "[salt.loader]\nb = beside"
    )
    monkeypatch.syspath_prepend(tmp_path / "lib")
    assert places(infra.check("a: till.ready\nb: till.other")["errors"]) == ["states/main.sls:2"]


MASTER = """sudo_user: x
extension_modules: /srv/infra/ext
ext_pillar: [{own: {}}, {no_such: {}}, {cmd_json: 'true'}]
whitelist_modules: [a]
peer: {'.*': [test.ping]}
nodegroups: {web: 'web*'}
my_own_setting: 1
return: syslog,no_such_db
"""
OF_MASTER = {("option", name) for name in ("sudo_user", "whitelist_modules", "peer")}
OF_MASTER |= {("ext_pillar", "no_such"), ("import", "no_such_ldap"), ("returner", "no_such_db")}
EXTENSIONS = {
    "ext/pillar/own.py": "try: import no_such_ldap\nexcept ImportError: pass",
    "ext/modules/own.py": "def ask(): pass",
}


def test_a_given_config_is_judged_whole_and_counts_in_the_compile(infra, tmp_path):
    (tmp_path / "master.d").mkdir()
    (tmp_path / "master.d/a.conf").write_text(MASTER)
    files = {
        "states/top.sls": "base: {web: [match: nodegroup, main]}",
        "states/main.sls": "{% do salt['own.ask']() %}a: test.nop",
    }
    report = infra.check(files | EXTENSIONS, "--salt-config", tmp_path)
    assert (lacks(report), report["hosts"]) == (OF_MASTER, [{"id": "web1", "states": 1}])
    assert places(report["errors"]) == [f"{tmp_path}/master.d/a.conf:{line}" for line in (1, 3, 4)]
    infra.write({"states/main.sls": "/a: {file.managed: [contents: x]}"})
    assert (
        infra.run("render", "web1", "/a", "-C", infra.root, "--salt-config", tmp_path).stdout
        == "x\n"
    )


def test_a_config_in_the_tree_only_warns(infra):
    held = {"conf/master.conf": "{% if x %}\nid: {{ id }}\n{% endif %}\n" + MASTER}
    report = infra.check(held | EXTENSIONS | {"states/main.sls": "a: test.nop"})
    assert (report["ok"], lacks(report)) == (True, OF_MASTER)
    assert "conf/master.conf:4" in places(report["warnings"])


def test_this_machines_refused_options_do_not_stop_it(infra, tmp_path, monkeypatch):
    (tmp_path / "minion").write_text("id: here\nsudo_user: x\nwhitelist_modules: [a]")
    monkeypatch.setenv("SALT_CONFIG_DIR", str(tmp_path))
    report = infra.check({"hosts/web1.yaml": None, "states/main.sls": "a: test.nop"})
    assert (len(report["errors"]), report["hosts"]) == (2, [{"id": "here", "states": 1}])


@pytest.mark.parametrize(
    ("files", "severity"),
    [
        ({"pillar/top.sls": "{% set a, b = salt['own.ask']() %}"}, "unverified"),
        ({"states/main.sls": "include: [role.{{ salt['own.ask']() }}]"}, "unverified"),
        ({"states/main.sls": "a:\n  {{ salt['own.ask']() }}.installed: []"}, "unverified"),
        ({"states/main.sls": "{% do salt['own.ask']() %}\ninclude: [lost]"}, "errors"),
        ({"states/main.sls": "{% do salt['own.ask']() %}\n\n\n\na: b: c"}, "errors"),
    ],
)
def test_only_what_hangs_on_the_trees_python_is_unverified(infra, files, severity):
    own = {"states/_modules/own.py": "def ask(): pass", "states/main.sls": "a: test.nop"}
    report = infra.check(own | files)
    assert [key for key in ("errors", "unverified") if report[key]] == [severity]


def test_stray_arguments_can_be_lowered(infra):
    report = infra.check("a: {cmd.run: [colour: red]}", "--allow-stray-arguments")
    assert (report["ok"], places(report["warnings"])) == (True, ["states/main.sls:1"])


def test_an_unused_pillar_is_the_one_error_until_the_layout_names_it(infra):
    files = {"pillars/top.sls": TOP, "pillars/main.sls": "port: 80"}
    report = infra.check(files | {"states/main.sls": "a{{ pillar.port }}: test.nop"})
    assert places(report["errors"]) == ["pillars/top.sls:None"]
    assert infra.check({"localsalt.yaml": "layout: {pillar: pillars}"})["ok"]
    assert (
        "set in pillars/main.sls:1" in infra.run("explain", "web1", "port", "-C", infra.root).stdout
    )


def test_a_plan_follows_each_sides_layout(infra):
    moved = {"states/top.sls": None, "states/main.sls": None, "a/b/main.sls": "a: test.nop"}
    moved |= {"a/b/top.sls": TOP, "localsalt.yaml": "layout: {states: [a/b]}"}
    report = infra.plan({"states/main.sls": "a: test.nop"}, moved)
    assert (report["unchanged"], len(report["settings"])) == (["web1"], 1)
    assert "to use a/b/top.sls" in infra.check({"localsalt.yaml": None})["errors"][0]["message"]


def test_sls_names_stand_for_a_top_file(infra):
    infra.commit({"states/top.sls": None, "states/web.sls": "a: test.nop"})
    infra.commit({"states/web.sls": "a: test.nop\nb: test.nop"})
    assert infra.check({}, "web")["hosts"] == [{"id": "web1", "states": 2}]
    for words in (["HEAD~", "HEAD", "web"], ["HEAD~..HEAD", "web"], ["HEAD~", "--sls", "web"]):
        report = json.loads(infra.run("plan", *words, "-C", infra.root, "--json").stdout)
        assert len(report["groups"][0]["added"]) == 1


def test_a_mistyped_returner_is_named_wherever_it_stands(infra, tmp_path):
    job = "{function: test.ping, hours: 1, returner: %s}"
    (tmp_path / "minion").write_text(f"schedule: {{j: {job % 'in_config'}}}")
    files = {
        "states/_returners/mine.py": "def returner(ret): pass",
        "states/main.sls": """
            a: {module.run: [name: test.ping, returner: mine]}
            b: {module.run: [name: test.ping, returner: mien]}
            c: {schedule.present: [function: test.ping, hours: 1, returner: sylog]}
            """,
        "pillar/top.sls": TOP,
        "pillar/main.sls": f"schedule: {{k: {job % 'in_pillar'}, l: {job % 'mine'}}}",
    }
    report = infra.check(files, "--salt-config", tmp_path / "minion")
    assert lacks(report) == {("returner", "in_config")}
    errors = report["errors"]
    named = [it["message"].partition("the returner '")[2].partition("'")[0] for it in errors]
    assert sorted(named) == ["in_pillar", "mien", "sylog"]


def test_files_by_their_place_in_the_repository_are_found_as_on_a_host(infra, tmp_path):
    (tmp_path / "minion").write_text("ext_pillar: [stack: stack/all.cfg]")
    files = {
        "stack/all.cfg": "a.yml",
        "stack/a.yml": "word: one",
        "data/b.yml": "word: two",
        "states/main.sls": "{% import_yaml '/srv/infra/data/b.yml' as b %}\n"
        "{{ pillar.word }}-{{ b.word }}: test.nop",
    }
    report = infra.check(files, "--salt-config", tmp_path / "minion", "--strict")
    assert (report["errors"], report["unverified"], report["hosts"][0]["states"]) == ([], [], 1)


def test_with_no_profile_a_custom_grain_is_unverified(infra, tmp_path):
    (tmp_path / "no config here").mkdir()
    (infra.root / "hosts/web1.yaml").unlink()
    assert places(infra.check("{{ grains.shop }}: test.nop")["errors"]) == ["states/main.sls:1"]
    report = infra.check({"states/_grains/own.py": "def own(): return {'shop': 'a'}"})
    assert (report["errors"], places(report["unverified"])) == ([], ["states/main.sls:1"])
    assert report["unverified"][0]["message"].startswith("the mapping has no attribute 'shop'")
