"""What a scratch folder and a test host have in common: both can run `salt-call`."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

REPO = Path(__file__).resolve().parents[2]
BIN = Path(sys.executable).parent


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str

    @property
    def output(self):
        return self.stdout + self.stderr

    @property
    def data(self):
        """The function's return value, from `--out=json`."""
        assert self.stdout.strip(), f"no output, status {self.status}: {self.stderr}"
        return json.loads(self.stdout)["local"]

    @property
    def states(self):
        """State results by ID, in the order in which they ran."""
        assert isinstance(self.data, dict), self.output
        ordered = sorted(self.data.values(), key=lambda result: result["__run_num__"])
        return {result["__id__"]: result for result in ordered}


class Target:
    def salt_call(self, *args):
        raise NotImplementedError

    def write_state_file(self, path, text):
        """Put a file at salt://path."""
        raise NotImplementedError

    def call(self, *args):
        result = self.salt_call("--out=json", *map(str, args))
        assert "Traceback" not in result.output, result.output
        return result

    def function(self, name, /, *args, **kwargs):
        """What an execution function returns; it must succeed."""
        words = [json.dumps(arg, default=str) for arg in args]
        words += [f"{key}={json.dumps(value, default=str)}" for key, value in kwargs.items()]
        result = self.call(name, *words)
        assert result.status == 0, result.output
        return result.data

    def apply(self, sls, *args):
        """Apply SLS text."""
        self.write_state_file("main.sls", sls)
        return self.call("state.apply", "main", *args)

    def state(self, function, /, name, test=False, **arguments):
        """The result of one state."""
        listed = [{key: value} for key, value in {"name": name, **arguments}.items()]
        sls = "#!json\n" + json.dumps({"subject": {function: listed}}, default=str)
        return self.apply(sls, f"test={test}").states["subject"]

    def three_step(self, function, /, name, *, probe, **arguments):
        """A dry run changes nothing and predicts; the run changes; a second run is quiet.

        `probe` reads the host without the product's help. Returns the real run's result.
        """
        before = probe()
        dry = self.state(function, name, test=True, **arguments)
        assert dry["result"] is None, dry
        assert probe() == before, "the dry run changed the host"
        real = self.state(function, name, **arguments)
        assert real["result"] is True, real
        assert real["changes"], real
        after = probe()
        assert after != before, "the run changed nothing that the probe can see"
        again = self.state(function, name, **arguments)
        assert (again["result"], again["changes"]) == (True, {}), again
        assert probe() == after, "the second run changed the host"
        return real
