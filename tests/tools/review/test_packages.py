"""`check` and `plan` with `python:` in localsalt.yaml."""

import json

from tests.support.wheels import wheel
from tests.tools.review.conftest import places

START = {"localsalt.yaml": "python: requirements.txt", "states/main.sls": "a: test.nop"}


def test_check_finds_a_wheel_that_hosts_would_refuse(infra):
    other = wheel("till", files={"till.py": ""})
    listed = "-f wheels\n" + wheel("jinja2", "2.0").pin + wheel("till").pin
    files = {"requirements.txt": listed, f"wheels/{other.file_name}": other.content}
    report = infra.check(START | files)
    assert places(report["errors"]) == ["requirements.txt:4"]
    assert "has none of the hashes of till==1.0" in report["errors"][0]["message"]
    assert places(report["warnings"]) == ["requirements.txt:2"]


def test_plan_shows_a_changed_pin_and_no_password(infra):
    index = "-i https://me:s3cret@localhost/simple\n"
    before, after = ({"requirements.txt": index + wheel("till", it).pin} for it in ("1.0", "2.0"))
    shown = json.dumps(infra.plan(START | before, after))
    assert "-- till==1.0" in shown and "+- till==2.0" in shown and "s3cret" not in shown
