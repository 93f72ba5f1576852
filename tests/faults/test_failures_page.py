import re

from tests.support.target import REPO


def test_every_test_that_the_page_names_exists():
    named = set(re.findall(r"`(test_\w+)`", (REPO / "docs/reference/failures.md").read_text()))
    sources = "".join(path.read_text() for path in (REPO / "tests").rglob("test_*.py"))
    assert named
    assert named - set(re.findall(r"^def (test_\w+)\(", sources, re.MULTILINE)) == set()
