import json

import pytest
from typer.testing import CliRunner

from localsalt.cli.app import app
from localsalt.core.config import Config
from localsalt.core.errors import CompileError
from localsalt.core.redact import Secrets
from localsalt.fileserver.sources import open_sources
from tests.support.gitrepo import GitRepo

TOP = "base: {'*': [app]}"
LAYOUT = "layout: {states: [site/a, site/b], pillar: [site/a/data, common/]}"


def written(folder, files):
    for name, text in files.items():
        GitRepo._write(folder / name, text)
    return str(folder)


def opened(tmp_path, files, **options):
    repo = written(tmp_path / "tree", files)
    given = {"id": "web1", "root_dir": str(tmp_path), "file_roots": {}, "pillar_roots": {}}
    return open_sources(Config(given | options | {"localsalt": {"repo": repo}}), Secrets())


@pytest.fixture
def run(tmp_path):
    options = {"id": "web1", "root_dir": str(tmp_path / "root"), "file_roots": {}}
    config = written(tmp_path / "etc", {"minion": json.dumps(options | {"pillar_roots": {}})})
    return lambda *args: CliRunner().invoke(app, ["-c", config, *map(str, args)])


def test_the_first_root_serves_a_file_and_the_pillar_is_no_state_file(tmp_path):
    files = {"site/a/x": "a", "site/b/x": "b", "site/b/y": "b", "site/a/database": "shown"}
    files |= {"site/a/data/top.sls": "first", "common/top.sls": "second", "common/z.sls": "z"}
    sources = opened(tmp_path, files | {"localsalt.yaml": LAYOUT})
    assert [it.path for it in sources.states.walk("", "base")] == ["database", "x", "y"]
    assert sources.states.find("x", "base").read() == b"a"
    assert sources.states.find("data/top.sls", "base") is None
    assert sources.pillar_roots.find("top.sls", "base").read() == b"first"
    assert sources.pillar_roots.find("z.sls", "base").read() == b"z"
    assert not sources.warnings


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        ("{pillar: [pillers]}", "there is no folder 'pillers'; did you mean 'pillars'"),
        ("{pillars: [pillars]}", "no key 'pillars'; did you mean 'pillar'"),
        ("{states: [/srv/salt]}", "within the repository"),
        ("{states: [../salt]}", "within the repository"),
        ("{states: {base: [salt]}}", "must be a list of folders"),
        ("{states: []}", "must name a folder"),
        ("{states: [pillars], pillar: [pillars]}", "must not hold the states"),
    ],
)
def test_a_faulty_layout_is_an_error_with_its_line(tmp_path, layout, cause):
    with pytest.raises(CompileError, match=f"localsalt.yaml:2: .*{cause}"):
        opened(tmp_path, {"localsalt.yaml": f"\nlayout: {layout}", "pillars/top.sls": TOP})


@pytest.mark.parametrize(
    "folder", ["pillars", "pillar/prod", "states/pillar", ".ci/test_pillars", "data"]
)
def test_a_pillar_that_is_not_used_gets_a_warning(tmp_path, folder):
    files = {"states/top.sls": TOP, f"{folder}/top.sls": TOP, f"{folder}/app.sls": "port: 80"}
    (warning,) = opened(tmp_path, files).warnings
    assert warning.startswith(f"{folder}/top.sls: this pillar top file is not used")
    assert not opened(tmp_path, {}, pillar_roots={"base": [f"{tmp_path}/tree/{folder}"]}).warnings
    for chosen in (folder, ""):
        assert not opened(tmp_path, {"localsalt.yaml": f"layout: {{pillar: [{chosen}]}}"}).warnings


def test_other_states_and_a_tests_pillar_get_none(tmp_path):
    files = {"states/top.sls": TOP, "boot/top.sls": TOP, "boot/app.sls": "git: pkg.installed"}
    assert not opened(tmp_path, files | {"test/pillar/top.sls": TOP}).warnings


def test_each_revision_has_its_own_layout_in_a_rollback_and_a_bundle(tmp_path, run):
    made, repo = tmp_path / "made", GitRepo(tmp_path / "infra.git")
    for name in ("old", "new"):
        files = {
            "localsalt.yaml": f"layout: {{states: [{name}/s], pillar: [{name}/p]}}",
            f"{name}/s/top.sls": TOP,
            f"{name}/s/app.sls": f"{made}: {{file.managed: [contents: {name} {{{{ pillar.v }}}}]}}",
            f"{name}/p/top.sls": TOP,
            f"{name}/p/app.sls": f"v: {name}",
        }
        written(repo.work, files)
        repo.commit()
        written(tmp_path / "etc", {"minion.d/a.conf": f"localsalt: {{repo: {tmp_path}/infra.git}}"})
        assert run("apply").exit_code == 0
        assert made.read_text() == f"{name} {name}\n"
    run("rollback")
    assert made.read_text() == "old old\n"
    run("resume")
    assert run("bundle", "-C", repo.work, "-o", tmp_path / "bundle").exit_code == 0
    assert run("apply", tmp_path / "bundle").exit_code == 0
    assert made.read_text() == "new new\n"


def test_apply_takes_sls_names(tmp_path, run):
    files = {f"{it}.sls": f"{tmp_path}/{it}: {{file.managed: [contents: x]}}" for it in "abc"}
    tree = written(tmp_path / "formula", files | {"bad.sls": "x: test.fail_without_changes"})
    assert "name the SLS files" in run("apply", tree).stderr
    report = json.loads(run("apply", tree, "a,b", "--test", "--json").stdout)
    assert (report["test"], report["counts"]["changed"]) == (True, 2)
    assert not (tmp_path / "a").exists()
    done = run("apply", tree, "a", "--sls", "b")
    assert (done.exit_code, done.stdout.count("changed: file.managed")) == (0, 2)
    assert [(tmp_path / it).exists() for it in "abc"] == [True, True, False]
    assert [run("apply", tree, it).exit_code for it in ("bad", "missing")] == [2, 1]


def test_init_writes_its_rules_for_the_layouts_pillar(tmp_path, run, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    files = {"localsalt.yaml": "layout: {states: [site], pillar: [data]}", "site/top.sls": TOP}
    tree = written(tmp_path / "tree", files | {"data/top.sls": TOP})
    assert run("init", tree).exit_code == 0
    assert not any((tmp_path / "tree" / name).exists() for name in ("states", "pillar"))
    assert "path_regex: ^(data)/" in (tmp_path / "tree/.sops.yaml").read_text()
    assert "/data/**/*.sls merge" in (tmp_path / "tree/.gitattributes").read_text()
