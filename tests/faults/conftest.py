import contextlib
import subprocess

import pytest

from tests.support.edge import Edge
from tests.support.gitservers import GitDaemon
from tests.support.needs import need_program, need_root
from tests.support.target import BIN


class Follower(Edge):
    """A host that follows a git daemon, by the `repo` shorthand or by Salt's own options."""

    def __init__(self, site, daemon, style):
        super().__init__(site)
        self.daemon = daemon
        self.style = style
        self.follow(daemon.url("infra.git"))

    def follow(self, url):
        self.url = url
        if self.style == "repo":
            self.configure(repo=url)
            return
        self.settings.pop("repo", None)
        self.site.configure(
            localsalt=self.settings,
            fileserver_backend=["gitfs"],
            gitfs_remotes=[{url: [{"root": "states"}]}],
            ext_pillar=[{"git": [{f"__env__ {url}": [{"root": "pillar"}]}]}],
        )

    def converge_on(self, content, *args, **kwargs):
        commit = self.commit(content, *args, **kwargs)
        assert self.outcome() == (0, content)
        return commit

    def drift(self):
        (self.work / "a").write_text("drift")

    def outcomes(self):
        return [run["outcome"] for run in self.json("history")]

    @property
    def log(self):
        return (self.site.top / "log").read_text()

    @contextlib.contextmanager
    def agent(self, env=None):
        command = [BIN / "localsalt", "-c", self.site.etc, "agent"]
        with (
            open(self.site.top / "log", "w") as log,
            subprocess.Popen(command, stderr=log, env=env) as process,
        ):
            try:
                yield process
            finally:
                process.terminate()
        assert "Traceback" not in self.log


@pytest.fixture
def daemon(site):
    with GitDaemon(site.top) as server:
        yield server


@pytest.fixture
def follower(site, daemon):
    return Follower(site, daemon, "repo")


@pytest.fixture(params=["repo", "gitfs"])
def either(request, site, daemon):
    return Follower(site, daemon, request.param)


class SmallDisk:
    def __init__(self, folder):
        self.filler = folder / "filler"
        self.fill_command = f"cat /dev/zero >>{self.filler} 2>/dev/null; true"

    def fill(self):
        subprocess.run(self.fill_command, shell=True, check=True)

    def free(self):
        self.filler.unlink()


@pytest.fixture
def small_disk():
    """Mounts a tmpfs of 4 MB on a folder."""
    need_root()
    with contextlib.ExitStack() as mounted:

        def mount(folder):
            folder.mkdir(parents=True, exist_ok=True)
            options = ["-t", "tmpfs", "-o", "size=4m", "tmpfs"]
            subprocess.run([need_program("mount"), *options, folder], check=True)
            mounted.callback(subprocess.run, ["umount", "--lazy", folder], check=True)
            return SmallDisk(folder)

        yield mount
