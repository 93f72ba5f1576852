"""Output keeps its order in a pipe."""

import subprocess
import sys


def test_what_was_printed_first_comes_first():
    script = "from localsalt.cli.output import emit; print('first'); emit('second')"
    # -E, since PYTHONUNBUFFERED would hide the fault.
    assert subprocess.check_output([sys.executable, "-E", "-c", script]) == b"first\nsecond\n"
