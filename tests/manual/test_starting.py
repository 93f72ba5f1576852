"""The README, and the pages on getting started, the repository, formulas and development."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual.page import Page, Shell
from tests.programs import CACHE
from tests.support.gitrepo import GitRepo
from tests.support.host import Host, wait_for
from tests.support.target import REPO

pytestmark = pytest.mark.release


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    """A clone of the source, and wheels that stand in for pip's index."""
    folder = tmp_path_factory.mktemp("shelf")
    for name in subprocess.check_output(["git", "ls-files"], cwd=REPO, text=True).splitlines():
        copy = folder / "clone" / name
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPO / name, copy, follow_symlinks=False)
    download = [sys.executable, "-m", "pip", "download", "-q", "-d", folder / "wheels"]
    wanted = ["-c", REPO / "constraints.txt", "hatchling", "editables", folder / "clone"]
    subprocess.run([*download, "--python-version=3.11", "--only-binary=:all:", *wanted], check=True)
    return folder


@pytest.fixture
def root(image, shelf):
    """Root's terminal, in a clone, on a host that has no localsalt yet."""
    with Host(read_only=[shelf]) as host:
        shell = Shell(host, env={"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": shelf / "wheels"})
        shell.sh(f"rm /usr/local/bin/*; cp -r {shelf}/clone .; cd clone")
        yield shell


@pytest.fixture
def checkout(tmp_path):
    """A terminal in this checkout, in which `make test` runs only one file of tests."""
    shell = Shell(tmp_path, env={"XDG_CACHE_HOME": CACHE, "ARGS": "tests/core/test_back_off.py"})
    shell.sh(f"cd {REPO}")
    return shell


def test_the_readme(root, checkout):
    host = root.where
    host.install("python3-venv")
    host.write("/usr/bin/make", Path(shutil.which("make")).read_bytes())  # the image offers none
    host.sh("chmod +x /usr/bin/make")
    host.write("/etc/salt/minion", "localsalt: {poll: 1}")
    host.write("/srv/infra/top.sls", "base: {'*': [motd]}")
    host.write("/srv/infra/motd.sls", "/srv/motd: {file.managed: [contents: Hello]}")
    root.sh("(cd /srv/infra; git init -q; git add -A; git commit -m Start)")

    with Page(
        "README.md", root, {"https://git.example.org/infra.git": "file:///srv/infra"}
    ) as page:
        assert "index.html is back to" in page.run("make demo")
        assert " passed" in page.run("make test", on=checkout)
        assert "/srv/motd" in page.run_through("--test")
        assert host.read("/srv/motd") is None
        page.run("apply")
        assert host.read("/srv/motd") == "Hello\n"
        page.run("enroll")
    root.sh("cd /srv/infra; sed -i s/Hello/Pushed/ motd.sls; git commit -am Change")
    wait_for(lambda: host.read("/srv/motd") == "Pushed\n", 180)


def test_getting_started(root):
    host = root.where
    host.install("openssh-server")
    host.write("/etc/salt/minion", "localsalt: {poll: 1}")
    host.sh("""
        echo 127.0.0.1 git.example.org >>/etc/hosts
        systemctl start ssh
        useradd -m ada
        useradd -m git
        runuser -u git -- sh -ec 'cd; mkdir .ssh; git init -q --bare -b main infra.git'
    """)
    ada = Shell(host, "ada")
    ada.sh("ssh-keygen -N '' -f ~/.ssh/id_rsa; ssh-keyscan git.example.org >.ssh/known_hosts")
    host.sh("cat ~ada/.ssh/id_rsa.pub >>~git/.ssh/authorized_keys")

    with Page("docs/getting-started.md", root) as page:
        page.run_through("ln -s")
        page.run_through("git push", on=ada)
        page.run_through("ssh-keygen -l")
        host.sh("cat /root/.ssh/id_ed25519.pub >>~git/.ssh/authorized_keys")
        page.run("enroll")
    wait_for(lambda: "Converged at" in host.sh("journalctl -u localsalt"), 180)
    assert "- till" in root.sh("salt-call --local grains.get roles")


@pytest.fixture
def laptop(tmp_path):
    shell = Shell(tmp_path)
    shell.sh("localsalt init infra; cd infra")
    return shell


def test_the_repository(laptop, tmp_path):
    formula = GitRepo(tmp_path / "nginx-formula.git")
    formula.commit({"nginx/init.sls": "old: test.nop"})
    swap = {"https://git.example.org/nginx-formula.git": formula.url}
    with Page("docs/repository.md", laptop, swap) as page:
        page.write("localsalt.yaml")
        page.run("formula add")
        newer = formula.commit({"nginx/init.sls": "new: test.nop"})
        page.run("formula update")
    assert newer in laptop.sh("localsalt check; cat localsalt.yaml")


def test_formulas(laptop):
    with Page("docs/formulas.md", laptop) as page:
        page.write("states/top.sls")
        page.write("pillar/common.sls")
        page.run_rest()
    assert "Port 2222" in laptop.sh("git add -A; git commit -m Add; localsalt plan HEAD~ HEAD")


def test_settings_from_the_pillar(laptop, tmp_path):
    pillar = Page("docs/config.md", shell=None).block("# pillar/common.sls")
    (tmp_path / "infra/pillar/common.sls").write_text(pillar)
    (tmp_path / "infra/states/top.sls").write_text("base: {'*': [localsalt]}")
    laptop.sh("localsalt formula add localsalt")
    written = laptop.sh("localsalt render web1.example.org /etc/salt/minion.d/zz-formula.conf")
    assert "data_budget: 20MB" in written


def test_development(checkout, host):
    with Page("docs/development.md", checkout) as page:
        assert " passed" in page.run("make test")
    example = {}
    exec(page.block("three_step"), example)
    example["test_a_folder_is_made"](host)
