"""A repository made with real git, to fetch from."""

import os
import shutil
import subprocess
import textwrap
from pathlib import Path
from typing import NamedTuple

from tests.support.needs import need_program

GIT_ENV = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_AUTHOR_NAME": "Test",
    "GIT_AUTHOR_EMAIL": "test@example.test",
    "GIT_COMMITTER_NAME": "Test",
    "GIT_COMMITTER_EMAIL": "test@example.test",
}


class Link(NamedTuple):
    target: str


class Executable(NamedTuple):
    text: str


class GitRepo:
    """A bare repository at `path` (`url`), and a working tree beside it that pushes there.

    repo = GitRepo(tmp_path / "infra.git")
    repo.commit({"top.sls": "base: {'*': [web]}", "www": Link("web"), "old.sls": None})
    """

    def __init__(self, path, branch="main"):
        need_program("git")
        self.path = Path(path)
        self.url = f"file://{self.path}"
        self.work = self.path.with_name(f"{self.path.name}.work")
        self.work.mkdir(parents=True)
        self.git("init", "-q", "--template=", "-b", branch)
        self.git("init", "-q", "--template=", "-b", branch, "--bare", self.path)

    def git(self, *args):
        """Run git in the working tree; returns what it printed."""
        inherited = {key: value for key, value in os.environ.items() if not key.startswith("GIT_")}
        done = subprocess.run(
            ["git", "-c", "gc.auto=0", "-c", "maintenance.auto=false", *map(str, args)],
            cwd=self.work,
            env=inherited | GIT_ENV,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"git {args}: {done.stderr}"
        return done.stdout.strip()

    def commit(self, files=None, message="Change files", options=()):
        """Commit to the current branch, push it (by force if need be) and return the commit.

        A value is text (dedented), bytes, a `Link`, an `Executable`, or None to delete.
        """
        for name, content in (files or {}).items():
            self._write(self.work / name, content)
        self.git("add", "--all", "--force")
        self.git("commit", "-q", "--allow-empty", "-m", message, *options)
        return self.push()

    def push(self):
        self.git("push", "-q", "--force", self.path, "HEAD")
        return self.git("rev-parse", "HEAD")

    def branch(self, name, start="HEAD"):
        """Make a branch, push it and switch to it."""
        self.git("checkout", "-q", "-B", name, start)
        return self.push()

    def switch(self, name):
        self.git("checkout", "-q", name)

    def tag(self, name, annotated=False):
        self.git("tag", "--force", *(["-m", name] if annotated else []), name)
        self.git("push", "-q", "--force", self.path, f"refs/tags/{name}")

    def force_push(self, onto, files=None):
        """Drop the commits after `onto`; with `files`, put a new commit in their place."""
        self.git("reset", "-q", "--hard", onto)
        return self.commit(files, "Rewrite history") if files else self.push()

    def delete_branch(self, name):
        """On the server only."""
        self.git("--git-dir", self.path, "update-ref", "-d", f"refs/heads/{name}")

    def set_default_branch(self, name):
        self.git("--git-dir", self.path, "symbolic-ref", "HEAD", f"refs/heads/{name}")

    @staticmethod
    def _write(file, content):
        if file.is_dir() and not file.is_symlink():
            shutil.rmtree(file)
        file.unlink(missing_ok=True)
        if content is None:
            return
        file.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            file.symlink_to(content.target)
        elif isinstance(content, Executable):
            file.write_text(textwrap.dedent(content.text))
            file.chmod(0o755)
        else:
            file.write_bytes(
                content if isinstance(content, bytes) else textwrap.dedent(content).encode()
            )
