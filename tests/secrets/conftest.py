import json
import os

import pytest

from localsalt import cli
from localsalt.host import tempfiles
from localsalt.secrets.editing.keys import create_identity
from tests.support.keys import sops
from tests.support.site import run_forked


class Laptop:
    """A checkout, and a user with the key `me`. Other keys are made when first named."""

    def __init__(self, top, repo=None):
        self.top, self.repo = top, repo or top / "repo"
        self.repo.mkdir(exist_ok=True)
        self._publics = {}
        self.env = {"HOME": str(top / "home"), "XDG_CONFIG_HOME": "", "SOPS_AGE_KEY": ""}
        self.env |= {"SOPS_AGE_KEY_FILE": str(self.key("me")), "SOPS_AGE_SSH_PRIVATE_KEY_FILE": ""}
        self.rules("creation_rules:\n  - age:\n      - <me>\n")

    def public(self, name):
        if name not in self._publics:
            self._publics[name] = create_identity(str(self.top / f"{name}.key"))
        return self._publics[name]

    def key(self, name):
        self.public(name)
        return self.top / f"{name}.key"

    def filled(self, text):
        for name in ("me", "web", "db", "new"):
            text = text.replace(f"<{name}>", self.public(name))
        return text

    def rules(self, text):
        self.write(".sops.yaml", self.filled(text))

    def write(self, name, text):
        (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
        (self.repo / name).write_bytes(text.encode())

    def read(self, name):
        return (self.repo / name).read_bytes().decode()

    def files(self):
        return {path: path.read_bytes() for path in self.repo.rglob("*") if path.is_file()}

    def run(self, *args, stdin=b"", **env):
        def main():
            os.chdir(self.repo)
            with open(tempfiles.in_memory("stdin"), "r+b") as stream:
                stream.write(stdin)
                stream.seek(0)
                os.dup2(stream.fileno(), 0)
            cli.main()

        return run_forked(main, ["secret", *map(str, args)], self.env | env)

    def ok(self, *args, **options):
        result = self.run(*args, **options)
        assert result.status == 0, result.output
        return result.output

    def refused(self, *args, **options):
        """The error of a command that must change nothing."""
        before, result = self.files(), self.run(*args, **options)
        assert (result.status, self.files()) == (1, before), result.output
        assert "-l debug" not in result.output
        return result.stderr

    def opened(self, name, key="me", form="json"):
        """What the real sops makes of a file, or None if it cannot open it."""
        types = ["--input-type", "json" if name.endswith(".json") else "yaml"]
        args = ("-d", *types, "--output-type", form, name)
        text = sops(*args, key=self.key(key), cwd=self.repo, check=False)
        return json.loads(text) if text and form == "json" else text


@pytest.fixture
def laptop(tmp_path):
    (tmp_path / "laptop").mkdir()
    return Laptop(tmp_path / "laptop")
