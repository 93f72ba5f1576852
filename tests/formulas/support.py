"""The formulas in this checkout, and ways to put them to use."""

import json

from tests.support.host import Host
from tests.support.target import REPO

FORMULAS = REPO / "formulas"
NAMES = sorted(path.name for path in FORMULAS.iterdir() if path.is_dir())
ROOTS = {"base": [str(FORMULAS / name) for name in NAMES]}


def files_of(*names):
    """By their paths in a repository."""
    found = (path for name in names for path in (FORMULAS / name).rglob("*") if path.is_file())
    return {str(path.relative_to(REPO)): path.read_text() for path in found}


def example(name):
    return (FORMULAS / name / "pillar.example").read_text()


class FormulaHost(Host):
    def __enter__(self):
        super().__enter__()
        self.write("/etc/salt/minion", json.dumps({"file_roots": ROOTS, "file_client": "local"}))
        self.write("/srv/pillar/top.sls", "base: {'*': [data]}")
        return self

    def attempt(self, names, pillar):
        text = pillar if isinstance(pillar, str) else "#!json\n" + json.dumps(pillar)
        self.write("/srv/pillar/data.sls", text)
        return self.call("state.apply", names)

    def converge(self, names, pillar):
        result = self.attempt(names, pillar)
        assert result.status == 0, result.output
        return result

    def settle(self, names, pillar):
        """Converge, and see that a second run is quiet."""
        result = self.converge(names, pillar)
        again = self.call("state.apply", names)
        assert again.status == 0, again.output
        assert [key for key, state in again.states.items() if state["changes"]] == []
        return result

    def refuses(self, names, pillar, state, file):
        """The state fails and leaves its file alone. Returns its comment."""
        before = self.read(file)
        found = self.attempt(names, pillar).states[state]
        assert found["result"] is False, found
        assert self.read(file) == before
        return found["comment"]

    def works(self, script):
        return self.run("sh", "-ec", script, check=False).status == 0
