"""What holds for every page of the manual."""

import re

import pytest

from tests.manual.page import FENCED, blocks_of
from tests.support.target import REPO

MANUAL = sorted(REPO.glob("docs/*.md"))
PAGES = ["README.md", *(str(page.relative_to(REPO)) for page in sorted(REPO.glob("docs/**/*.md")))]
FROM_DOCSTRINGS = ("docs/reference/functions.md", "docs/reference/states.md")


def test_the_manual_stays_short():
    words = sum(len(page.read_text().split()) for page in MANUAL)
    assert words <= 35_000, "say less, or move lists to docs/reference"


@pytest.mark.parametrize("page", [page for page in PAGES if page not in FROM_DOCSTRINGS])
def test_no_command_hides_in_a_block_that_is_not_run(page):
    text = (REPO / page).read_text()
    indented = re.findall(r"\n\n {4,}(\S.*)", FENCED.sub("a fenced block", text))
    assert indented == [], "use a fenced block"
    languages = {language for language, _ in blocks_of(text)}
    assert not languages & {"", "bash", "shell"}, "mark commands as `sh` or `console`"


def test_each_page_with_commands_has_a_test_that_runs_them():
    tests = "".join(path.read_text() for path in REPO.glob("tests/**/test_*.py"))
    run = set(re.findall(r'\bPage\(\s*"([^"]+)"', tests))
    with_commands = {
        page
        for page in PAGES
        for language, _ in blocks_of((REPO / page).read_text())
        if language in ("sh", "console")
    }
    assert with_commands - run == set()
