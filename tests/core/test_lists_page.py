"""docs/reference/lists.md says what the code does."""

import re
import runpy

from localsalt.core.registry import functions_of
from tests.support.target import REPO

PAGE = REPO / "docs/reference/lists.md"


def names_under(heading):
    """The dotted names in a section's table of modules."""
    section = PAGE.read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = re.findall(r"(?m)^\| `(\w+)` \| (.*) \|$", section)
    return [(module, short) for module, cell in rows for short in re.findall(r"`(\w+)`", cell)]


def test_the_page_is_current():
    maker = runpy.run_path(REPO / "docs/make_lists.py")
    assert PAGE.read_text() == maker["page"](), "run `make docs`"


def test_nothing_that_exists_is_called_unsupported():
    for kind, heading in (("states", "Unsupported states"), ("modules", "Unsupported functions")):
        names = names_under(heading)
        assert names
        assert [name for name in names if name[1] in functions_of(kind, name[0])] == []
