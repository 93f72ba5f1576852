"""Small cases that Salt and localsalt must treat alike.

docs/reference/development.md has the format.
"""

import hashlib
import json
import re
import shlex
import subprocess
from pathlib import Path

import yaml

HERE = Path(__file__).parent
THREE_STEPS = ["state.apply main test=True", "state.apply main", "state.apply main"]
CASE_KEYS = {
    "printed",
    "sls",
    "pillar",
    "files",
    "config",
    "setup",
    "calls",
    "root",
    "ignore",
    "comments",
}


def cases_of(area):
    cases = yaml.load((HERE / f"cases/{area}.yaml").read_text(), yaml.CSafeLoader)
    for name, case in cases.items():
        assert case.keys() <= CASE_KEYS, f"{area}/{name}: unknown {case.keys() - CASE_KEYS}"
    return cases


def areas():
    return sorted(path.stem for path in HERE.glob("cases/*.yaml"))


def recorded(area):
    path = HERE / f"recorded/{area}.json"
    return json.loads(path.read_text()) if path.exists() else {}


def fingerprint(case):
    return hashlib.sha256(json.dumps(case, default=str).encode()).hexdigest()[:12]


def observe(case, site):
    """Run a case's calls; for each, what it returned, its status and the files that it left."""

    def expand(text):
        return text.replace("@WORK@", str(site.work)).replace("@SITE@", str(site.top))

    files = dict(case.get("files", {}))
    if "sls" in case:
        files["states/main.sls"] = case["sls"]
    if "pillar" in case:
        files |= {"pillar/top.sls": "base: {'*': [data]}", "pillar/data.sls": case["pillar"]}
    for path, content in files.items():
        site.write(path, content if isinstance(content, bytes) else expand(content).encode())
    site.configure(**json.loads(expand(json.dumps(case.get("config", {})))))
    if "setup" in case:
        subprocess.run(["sh", "-ec", expand(case["setup"])], cwd=site.work, check=True)

    steps = []
    for call in case.get("calls", THREE_STEPS):
        result = site.salt_call("--out=json", *map(expand, shlex.split(call)))
        step = {"call": call, "status": result.status, "return": _returned(result, case)}
        steps.append(step | {"files": site.listing(owners=case.get("root", False))})
    text = json.dumps(steps).replace(str(site.work), "@WORK@").replace(str(site.top), "@SITE@")
    return json.loads(text)


def _returned(result, case):
    if case.get("printed"):
        return result.stdout
    try:
        value = json.loads(result.stdout)["local"]
    except ValueError:
        return "error"
    if isinstance(value, dict) and value and all("_|-" in tag for tag in value):
        ordered = sorted(value.items(), key=lambda item: item[1]["__run_num__"])
        return [_state(tag, outcome, case) for tag, outcome in ordered]
    # Each program words its own errors.
    is_message = isinstance(value, str | list)
    return "error" if result.status and is_message else _without(value, case.get("ignore", []))


def _state(tag, outcome, case):
    state = {"state": tag, "result": outcome["result"], "changes": outcome["changes"]}
    if case.get("comments"):
        state["comment"] = outcome["comment"]
    return _without(state, ["pid", *case.get("ignore", [])])


def _without(value, keys):
    """`value` with the values of `keys` blanked at any depth; that they exist still counts."""
    if isinstance(value, dict):
        return {
            key: "ignored" if any(re.fullmatch(k, key) for k in keys) else _without(item, keys)
            for key, item in value.items()
        }
    return [_without(item, keys) for item in value] if isinstance(value, list) else value
