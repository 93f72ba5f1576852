"""`python -m tests.matrix [CELL...] [PYTEST ARGUMENTS]`: runs tests on each Python that we admit.

A cell is a version of Python from conda-forge, with the libraries of constraints.txt. The cell
`floors` is the oldest Python, with the oldest version of each library that pyproject.toml admits.
"""

import os
import re
import subprocess
import sys
import tomllib

from tests.programs import CACHE, from_conda
from tests.support.target import REPO

PYTHONS = ["3.11", "3.12", "3.13", "3.14"]
CELLS = [*PYTHONS, "floors"]
TEST_TOOLS = ["build", "hypothesis", "pytest", "pytest-xdist"]
PYTEST_FLAGS = ["-q", f"-n{os.cpu_count() + 1}", "--dist=loadgroup"]  # as for `make test`
# Each library has a user among these, as do forks, signals, pickles and the agent's children.
SAMPLE = [
    "tests/agent/test_supervisor.py",
    "tests/bus/test_endpoint.py",
    "tests/bus/test_tcp.py",
    "tests/cli/test_apply.py",
    "tests/cli/test_table.py",
    "tests/core/test_reference_pages.py",
    "tests/core/test_yaml.py",
    "tests/engine/compat/test_user_code.py",
    "tests/engine/schedule/test_timing.py",
    "tests/fileserver/git/test_libgit2_trust.py",
    "tests/fileserver/git/test_packing.py",
    "tests/gitops/test_stored_records.py",
    "tests/host/test_forks.py",
    "tests/host/test_tempfiles.py",
    "tests/modules/test_password_hashes.py",
    "tests/modules/test_pip_requirements.py",
    "tests/modules/test_reporting.py",
    "tests/modules/test_requests.py",
    "tests/pillar/test_gpg_in_process.py",
    "tests/render/test_bytecode.py",
    "tests/render/test_filters.py",
    "tests/render/test_whole_trees.py",
    "tests/secrets/test_reading.py",
    "tests/states/test_x509.py",
    "tests/tools/bake/test_enrolling.py",
]


def floors():
    """Each dependency, pinned to the oldest version that is admitted."""
    project = tomllib.loads((REPO / "pyproject.toml").read_text())["project"]
    pins = []
    for line in project["dependencies"]:
        found = re.match(r"([\w-]+)>=([\d.]+)", line)
        if found is None:
            raise ValueError(f"pyproject.toml gives {line} no oldest version")
        pins.append(f"{found[1]}=={found[2]}")
    return pins


def environment_of(cell):
    """The Python of the cell's environment, in which this checkout is installed."""
    version = PYTHONS[0] if cell == "floors" else cell
    base = from_conda(CACHE / f"localsalt-python-{version}", f"python={version}", "python")
    python = CACHE / f"localsalt-matrix-{cell}/bin/python"
    if not python.exists():
        subprocess.run([base, "-m", "venv", python.parents[1]], check=True)
    versions = floors() if cell == "floors" else ["-c", REPO / "constraints.txt"]
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*install, *versions, *TEST_TOOLS, "-e", REPO], check=True)
    return python


def passes(cell, arguments):
    print(f"==== {cell}", flush=True)
    try:
        subprocess.run([environment_of(cell), "-m", "pytest", *arguments], cwd=REPO, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        print(f"{cell}: {error}", flush=True)
        return False
    return True


def main(words):
    cells = [word for word in words if word in CELLS] or CELLS
    arguments = [word for word in words if word not in CELLS]
    if not any(word.startswith("tests") for word in arguments):
        arguments += SAMPLE
    failed = [cell for cell in cells if not passes(cell, [*PYTEST_FLAGS, *arguments])]
    print(f"Failed: {', '.join(failed)}" if failed else f"Passed: {', '.join(cells)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
