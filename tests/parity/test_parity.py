import pytest

from tests.parity import suite
from tests.support.needs import need_root

CASES = [
    pytest.param(case, recording.get(name, {}), id=f"{area}/{name}")
    for area in suite.areas()
    for recording in [suite.recorded(area)]
    for name, case in suite.cases_of(area).items()
]


@pytest.mark.parametrize(("case", "salts"), CASES)
def test_same_as_salt(case, salts, site):
    assert salts.get("case") == suite.fingerprint(case), "new or edited: run `make record-parity`"
    if case.get("root"):
        need_root()
    for ours, theirs in zip(suite.observe(case, site), salts["steps"], strict=True):
        assert ours == theirs
