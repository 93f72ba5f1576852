"""Runs in Salt's environment: reads a JSON list of arguments a line, and runs `salt-call`."""

import importlib
import json
import os
import sys
import tempfile

from salt.scripts import salt_call

# Imported before forking, to spare each call most of its start-up.
for name in ("cli.call", "cli.caller", "state", "utils.templates", "modules.cmdmod", "grains.core"):
    importlib.import_module(f"salt.{name}")

for line in sys.stdin:
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        if (pid := os.fork()) == 0:
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(out.fileno(), 1)
            os.dup2(err.fileno(), 2)
            sys.argv = ["salt-call", *json.loads(line)]
            salt_call()
            sys.exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        out.seek(0)
        err.seek(0)
        print(json.dumps([status, out.read(), err.read()]), flush=True)
