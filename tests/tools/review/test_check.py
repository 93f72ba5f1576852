import json
import shutil
from pathlib import Path

import pytest

from tests.support.gitrepo import GitRepo
from tests.tools.review.conftest import places

EXAMPLES = Path(__file__).parents[3] / "examples"
STRAY = "tool:\n  cmd.run:\n    - colour: red\n"


def test_the_nginx_example_is_clean(infra):
    shutil.copytree(EXAMPLES / "nginx", infra.root, dirs_exist_ok=True)
    report = infra.check({"hosts/web1.yaml": "grains: {os: Debian, env: production}"})
    assert report["ok"] and report["hosts"][0]["states"] > 3
    assert report["warnings"] == report["unverified"] == []


def test_every_error_is_reported_once_with_its_line(infra):
    report = infra.check(
        {
            "hosts/web2.yaml": "",
            "states/top.sls": "base:\n  '*':\n    - jinja\n    - yaml\n    - absent\n    - main\n",
            "states/jinja.sls": "a: test.nop\n{% if %}\n",
            "states/yaml.sls": "b:\n\ttest.nop\n",
            "states/main.sls": """
                shapeless: 5
                typo:
                  file.manged: []
                unsupported:
                  lxc.present: []
                stray:
                  cmd.run:
                    - cwdd: /
                    - require:
                      - pkg: nowhere
                lacking:
                  file.symlink: []
                hen: {test.nop: [require: [egg]]}
                egg: {test.nop: [require: [hen]]}
                loop: {test.nop: [require: [loop]]}
                call: {module.run: [test.pong: []]}
                slot: {test.nop: [x: '__slot__:salt:test.pong()']}
                refused: {file.managed: [name: /x, signature: true]}
                """,
        }
    )
    main = [f"states/main.sls:{line}" for line in (1, 3, 5, 8, 10, 12, 13, 15, 16, 17, 18)]
    expected = ["states/jinja.sls:2", *main, "states/top.sls:5", "states/yaml.sls:2"]
    assert places(report["errors"]) == expected
    assert all(error["hosts"] == ["web1", "web2"] for error in report["errors"])
    assert "did you mean 'cwd'" in report["errors"][4]["message"]


def test_it_goes_on_past_a_broken_pillar_file(infra):
    report = infra.check(
        {
            "pillar/top.sls": "base: {'*': [one, two]}",
            "pillar/one.sls": "a: 1\nb: {{ nothing }}",
            "pillar/two.sls": "c: [",
            "states/main.sls": "include: [uses]\n" + STRAY,
            "states/uses.sls": "x{{ pillar.a }}: test.nop",
        }
    )
    assert places(report["errors"]) == ["pillar/one.sls:2", "pillar/two.sls:1", "states/main.sls:4"]
    assert places(report["unverified"]) == ["states/uses.sls:1"]


def test_a_requisite_on_a_broken_file_is_no_second_error(infra):
    report = infra.check(
        {
            "states/main.sls": "include: [db]\napp: {test.nop: [require: [database, sls: db]]}",
            "states/db.sls": "database:\n  test.nop: {{ nothing }}",
        }
    )
    assert places(report["errors"]) == ["states/db.sls:2"]


@pytest.mark.parametrize(
    "state",
    [
        "file.managed: [source: salt://files/bad, template: jinja]",
        "file.managed: [source: [salt://absent, salt://files/bad], template: jinja]",
        "file.recurse: [source: salt://files, template: jinja]",
        "file.append: [source: salt://files/bad]",
        "file.prepend: [sources: [salt://files/bad]]",
        "file.blockreplace: [source: salt://files/bad]",
        "file.patch: [source: salt://files/bad, template: jinja]",
        "cmd.script: [source: salt://files/bad, template: jinja]",
        "cron.file: [name: salt://files/bad, template: jinja]",
        "debconf.set_file: [source: salt://files/bad, template: jinja]",
    ],
)
def test_templates_are_rendered(infra, state):
    files = {"states/main.sls": f"/etc/x:\n  {state}", "states/files/bad": "fine\n{{ nothing }}\n"}
    assert places(infra.check(files)["errors"]) == ["states/files/bad:2"]


@pytest.mark.parametrize(
    ("function", "argument", "said"),
    [
        ("file.managed", "source: salt://absent", "salt://absent is not a file"),
        ("file.managed", "source: https://127.0.0.1/x", "cannot be verified"),
        ("file.managed", "contents_pillar: a:b", "there is no pillar 'a:b'"),
        ("file.managed", "mode: 999", "is not a mode"),
        ("file.serialize", "dataset_pillar: a", "there is no pillar 'a'"),
        ("file.recurse", "source: salt://absent", "there is no folder"),
        ("archive.extracted", "source: salt://absent.tar", "is not a file"),
        ("pkg.installed", "sources: [tool: salt://absent.deb]", "is not a file"),
    ],
)
def test_what_a_state_names_must_exist(infra, function, argument, said):
    (error,) = infra.check(f"/etc/x:\n  {function}:\n    - order: 1\n    - {argument}")["errors"]
    assert said in error["message"] and error["line"] == 4


def test_an_argument_that_the_template_reads_is_not_stray(infra):
    report = infra.check(
        {
            "states/conf": "{{ users }} {{ accumulator.extra }} {{ name }}",
            "states/main.sls": """
                /etc/x:
                  file.managed:
                    - source: salt://conf
                    - template: jinja
                    - users: 2
                    - colour: red
                extra: {file.accumulated: [filename: /etc/x, text: a, require_in: [/etc/x]]}
                """,
        }
    )
    assert places(report["errors"]) == ["states/main.sls:6"]


def test_a_stray_argument_in_a_pinned_formula_only_warns(infra, tmp_path):
    formula = GitRepo(tmp_path / "tool.git")
    commit = formula.commit({"tool/init.sls": STRAY})
    pin = f"formulas:\n  tool: {{url: '{formula.url}', commit: '{commit}'}}\n"
    report = infra.check({"localsalt.yaml": pin, "states/main.sls": "include: [tool]"})
    assert report["ok"]
    assert places(report["warnings"]) == [f"tool.git@{commit[:7]}:tool/init.sls:3"]

    shutil.rmtree(formula.path)
    assert infra.check({})["ok"], "the user's cache has it"
    report = infra.check({"localsalt.yaml": pin.replace(commit, "a" * 40)})
    assert places(report["errors"]) == ["localsalt.yaml:2"]
    assert not infra.check({"localsalt.yaml": None, "formulas/t/tool/init.sls": STRAY})["ok"]


def test_all_of_the_manifest_is_validated(infra):
    manifest = """
        health:
          - {tcp: nowhere}
          - {cmd: 'true'}
          - {htp: x}
        rollout:
          - {percent: 300}
          - {percent: 10, after: soon}
        """
    report = infra.check({"localsalt.yaml": manifest, "states/main.sls": "a: test.nop"})
    assert places(report["errors"]) == [f"localsalt.yaml:{line}" for line in (2, 4, 6, 7)]
    assert places(infra.check({"localsalt.yaml": "helth: []"})["errors"]) == ["localsalt.yaml:1"]


def test_text_names_the_hosts_only_when_some_are_spared(infra):
    infra.write({"hosts/db1.yaml": "", "states/main.sls": STRAY + "{{ grains.roles and '' }}"})
    done = infra.run("check", infra.root / "states")
    assert done.exit_code == 1
    assert done.stdout.splitlines() == [
        "states/main.sls:3: error: state 'tool': cmd.run has no argument 'colour' [web1]",
        "states/main.sls:4: error: the mapping has no attribute 'roles' [db1]",
        "",
        "Checked 1 state for 2 profiles: 2 errors, 0 warnings",
    ]


def test_a_folder_that_is_not_there(infra):
    done = infra.run("check", infra.root / "absent")
    assert done.exit_code == 1 and "no such folder" in done.stderr


def test_sls_files_that_no_profile_gets_are_named(infra):
    files = {
        "hosts/db1.yaml": "",
        "states/top.sls": "base: {'*': [main], 'db*': [db]}",
        "states/main.sls": "{% import 'macros.sls' as macros %}\ninclude: [.included]",
        "pillar/top.sls": "base: {'*': [data]}",
        "pillar/data.sls": "include: [more]",
        "formulas/tool/tool/spare.sls": "",
    }
    used = ("states/macros.sls", "states/included.sls", "states/db/init.sls", "pillar/more.sls")
    spare = ["pillar/forgotten.sls", "states/db/replica.sls"]
    report = infra.check(files | dict.fromkeys(used, "") | dict.fromkeys(spare, "{% broken"))
    assert (report["errors"], report["unchecked"]) == ([], spare)
    assert f"no profile gets them: {', '.join(spare)}" in infra.run("check", infra.root).stdout


def test_the_nginx_example_passes_as_it_is(infra):
    report = json.loads(infra.run("check", EXAMPLES / "nginx", "--json").stdout)
    assert (report["ok"], report["unchecked"]) == (True, [])
    assert report["hosts"] == [{"id": "web1", "states": 8}]
