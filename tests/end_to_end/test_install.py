"""The product as users get it: installed outside the checkout, and through `make demo`."""

import os
import subprocess
import sys

import pytest

from tests.support.gitrepo import GitRepo
from tests.support.target import REPO

pytestmark = pytest.mark.slow


def wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "-o", tmp_path, REPO], check=True)
    (built,) = tmp_path.glob("*.whl")
    return built


def git_url(tmp_path):
    if not (REPO / ".git").exists():
        pytest.skip("needs a Git checkout")
    return f"git+{REPO.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_copy_converges_from_git_with_no_config(tmp_path, package):
    venv, target = tmp_path / "venv", tmp_path / "target"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python", "install", "--no-compile"]
    subprocess.run([*pip, "-c", REPO / "constraints.txt", package(tmp_path)], check=True)

    repo = GitRepo(tmp_path / "infra.git")
    sls = f"{target}: {{file.managed: [contents: '{{{{ grains.pythonexecutable }}}}']}}"
    commit = repo.commit({"top.sls": "base: {'*': [a]}", "a.sls": sls})
    (tmp_path / "minion").write_text(f"root_dir: {tmp_path}")  # only to keep its cache in here
    env = os.environ | {"SALT_CONFIG_DIR": str(tmp_path), "SOPS_AGE_KEY_FILE": f"{tmp_path}/key"}

    def run(*argv):
        return subprocess.check_output(argv, cwd=tmp_path, env=env, text=True)

    assert f"Converged at {commit[:10]}" in run(venv / "bin/localsalt", "apply", repo.url)
    assert target.read_text().startswith(str(venv))
    assert run(venv / "bin/salt-call", "--local", "test.ping") == "local:\n    True\n"
    assert str(venv) in run(venv / "bin/python", "-c", "import localsalt; print(localsalt)")

    run(venv / "bin/localsalt", "init", "new")
    started = run("git", "-C", "new", "ls-files").split()
    assert {".sops.yaml", ".github/workflows/localsalt.yml", "states/top.sls"} <= set(started)
    run(venv / "bin/localsalt", "formula", "add", "nginx", "-C", "new")
    assert (tmp_path / "new/formulas/nginx/nginx/init.sls").exists()
    unit = "from localsalt.tools.enroll.service import *; print(unit_text(command('/etc/salt')))"
    assert f"ExecStart={venv}/bin/localsalt\n" in run(venv / "bin/python", "-c", unit)


def test_the_demo():
    shown = subprocess.check_output([sys.executable, REPO / "examples/demo/run.py"], text=True)
    assert "database.json holds the decrypted password" in shown
    assert "index.html is back to: <h1>Hello from demo</h1>" in shown
