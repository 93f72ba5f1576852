"""The relocatable tree, and the tarball of it."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from localsalt import __version__
from localsalt.core.errors import HostError
from localsalt.tools import runtime
from tests.packaging.support import TOGETHER
from tests.support.needs import need_program

pytestmark = TOGETHER


def run(*argv, cwd=None, **env):
    env = os.environ | {"LOCALSALT_PYTHON": sys._base_executable} | env
    return subprocess.run(argv, capture_output=True, text=True, cwd=cwd, env=env)


@pytest.fixture(scope="module")
def unpacked(packages, tmp_path_factory):
    top = tmp_path_factory.mktemp("any $folder ü")
    subprocess.run(["tar", "-xf", packages[".gz"], "-C", top, "--strip-components=1"], check=True)
    yield top
    shutil.rmtree(top)


def test_the_tarball_runs_through_links_and_keeps_its_path_to_itself(unpacked, site, tmp_path):
    (tmp_path / "one").symlink_to(unpacked / "bin/salt-call")
    (tmp_path / "two").symlink_to("one")
    (tmp_path / "yaml.py").write_text("raise SystemExit('the wrong yaml')")
    site.configure()
    words = ("-c", site.etc, "--local", "--out=json", "cmd.run", "env")
    done = run("./two", *words, cwd=tmp_path, PYTHONPATH=str(tmp_path))
    environment = json.loads(done.stdout)["local"].splitlines()
    assert f"PYTHONPATH={tmp_path}" in environment
    assert not [line for line in environment if str(unpacked) in line]


def test_the_tarball_has_the_libraries_that_trees_assume(unpacked):
    code = "import mako.template, requests; print(mako.__file__, requests.__file__, sep='\\n')"
    paths = run(unpacked / "bin/localsalt-python", "-c", code).stdout.splitlines()
    assert [path.startswith(str(unpacked)) for path in paths] == [True, True]
    assert (unpacked / "lib/certifi/cacert.pem").exists()


def test_the_tarball_has_package_data_and_valid_bytecode(unpacked, tmp_path):
    before = {path: path.stat().st_mtime_ns for path in unpacked.rglob("*.pyc")}
    assert len(before) == len(list(unpacked.glob("lib/**/*.py")))
    assert run(unpacked / "bin/localsalt", "init", tmp_path / "infra").returncode == 0
    assert list((tmp_path / "infra").rglob("top.sls"))
    add = run(unpacked / "bin/localsalt", "formula", "add", "nginx", "-C", tmp_path / "infra")
    assert add.returncode == 0 and (tmp_path / "infra/formulas/nginx/nginx/init.sls").exists()
    assert {path: path.stat().st_mtime_ns for path in unpacked.rglob("*.pyc")} == before


def test_a_child_finds_the_tree_and_a_tree_can_copy_itself(tree):
    inner = "from localsalt.tools import runtime; print(runtime.__file__, runtime.running().id)"
    outer = f"import subprocess, sys; subprocess.run([sys.executable, '-P', '-c', {inner!r}])"
    done = run(tree / "bin/localsalt-python", "-c", outer)
    assert done.stdout == f"{tree}/lib/localsalt/tools/runtime.py {runtime.read(tree).id}\n"


@pytest.mark.parametrize(
    ("python", "machine", "message"),
    [
        ("3.99", os.uname().machine, "needs Python 3.99, but"),
        ("{}.{}".format(*sys.version_info), "s390x", "needs an s390x machine, but"),
    ],
)
def test_a_launcher_says_what_is_missing(tmp_path, python, machine, message):
    (tmp_path / "lib/localsalt").mkdir(parents=True)
    (tmp_path / "lib/localsalt/__init__.py").write_text('__version__ = "1"')
    runtime.complete(tmp_path, python, machine)
    done = run(tmp_path / "bin/localsalt")
    assert (done.returncode, message in done.stderr) == (127, True), done.stderr
    assert "not a program" in run(tmp_path / "bin/localsalt", LOCALSALT_PYTHON="/no/such").stderr


def test_a_folder_that_is_in_use_is_refused(tmp_path):
    (tmp_path / "mine").write_text("kept")
    with pytest.raises(HostError, match="is not empty"):
        runtime.write_tree(tmp_path)
    assert runtime.read(tmp_path) is None


def test_manuals_and_licences_come_from_the_product(unpacked):
    share = unpacked / "share"
    page = run("zcat", share / "man/man1/localsalt.1.gz").stdout
    assert f"localsalt {__version__}" in page
    assert '.SS "localsalt secret rekey' in page
    assert r"\-\-retcode\-passthrough" in run("zcat", share / "man/man1/salt-call.1.gz").stdout
    licences = (share / "doc/localsalt/copyright").read_text()
    assert all(name in licences for name in ("\npygit2 ", "\nJinja2 ", "\npyrage ", "libgit2-"))
    assert all(f"\n{name} " in licences for name in ("packaging", "psutil", "python-dateutil"))


COMPLETIONS = [
    ("localsalt enr", ["enroll"]),
    ("localsalt -c secret secret re", ["rekey"]),
    ("localsalt enroll --no", ["--no-start"]),
    ("salt-call --out ya", ["yaml"]),
]


@pytest.mark.parametrize(("line", "offered"), COMPLETIONS)
def test_bash_completes(unpacked, line, offered):
    name = line.split()[0]
    script = f"""
        . "$0"; COMP_WORDS=({line}); COMP_CWORD={line.count(" ")}
        _{name.replace("-", "_")}; echo "${{COMPREPLY[@]}}"
    """
    done = run("bash", "-c", script, unpacked / "share/bash-completion/completions" / name)
    assert (done.stdout.split(), done.stderr) == (offered, "")


@pytest.mark.release
@pytest.mark.parametrize(("line", "offered"), COMPLETIONS)
def test_fish_and_zsh_complete(unpacked, tmp_path, line, offered):
    need_program("fish")
    need_program("zsh")
    name, home = line.split()[0], {"HOME": str(tmp_path)}
    file = unpacked / f"share/fish/vendor_completions.d/{name}.fish"
    done = run("fish", "-Nc", "source $argv[1]; complete -C $argv[2]", file, line, **home)
    assert [row.split("\t")[0] for row in done.stdout.splitlines()] == offered
    script = f"""
        _describe() {{ print -l -- ${{(M)${{${{(P)2}}%%:*}}:#$words[-1]*}} }}
        words=({line}); CURRENT=$#words; complete() {{ . "$1" }}; complete "$1"
    """
    done = run("zsh", "-fc", script, "zsh", unpacked / f"share/zsh/site-functions/_{name}", **home)
    assert (done.stdout.split(), done.stderr) == (offered, "")
