"""Runs in the guest of `disks_guest`, and answers requests on its second serial port.

Each call of localsalt is a fork of this process, since under emulation the imports take seconds.
"""

import dataclasses
import importlib
import json
import subprocess
import tty

from localsalt import cli
from tests.support.site import run_forked

_WARM = """
    cli.call cli.app gitops.cycle gitops.runner modules.state.applying states.file states.lvm
    states.selinux render.pipeline
"""


def answer(kind, words):
    if kind != "sh":
        return dataclasses.astuple(run_forked(getattr(cli, kind), words))
    done = subprocess.run(["sh", "-ec", *words], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout, done.stderr


def main():
    for name in _WARM.split():
        importlib.import_module(f"localsalt.{name}")
    with open("/dev/ttyS1", "rb") as requests, open("/dev/ttyS1", "w") as answers:
        tty.setraw(requests)
        print("ready", file=answers, flush=True)
        for line in requests:
            print(json.dumps(answer(*json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    main()
