"""Promises that the project makes about itself."""

import re
import runpy

import pytest
from typer.main import get_command

from localsalt.cli.app import app
from localsalt.core.registry import functions_of, module_names
from tests.support.target import REPO

# These change nothing that a later run could see, so they have tests of another shape.
WITHOUT_EFFECT = (
    *("test.", "http.", "environ.", "stateconf.", "loop.", "saltutil."),
    *("event.", "slack.", "salt."),
)
PAGES = [REPO / "README.md", *sorted(REPO.glob("docs/**/*.md"))]


def test_every_state_has_a_three_step_test():
    sources = (path.read_text() for path in REPO.glob("tests/**/test_*.py"))
    tested = "".join(text for text in sources if "three_step" in text)
    # A test may go through a module's states: `three_step(f"beacon.{name}", ...)`.
    whole = tuple(re.findall(r'three_step\(\s*f"(\w+\.)\{', tested))
    exempt = WITHOUT_EFFECT + whole
    untested = {}
    for entry in (
        e for name in module_names("states") for e in functions_of("states", name).values()
    ):
        untested.setdefault(entry.run, []).append(entry.name)  # aliases share a test
    missing = [
        names[0]
        for names in untested.values()
        if not any(f'"{name}"' in tested or name.startswith(exempt) for name in names)
    ]
    assert not missing, ", ".join(missing)


def test_every_file_and_cmd_state_has_a_parity_case():
    cases = "".join(path.read_text() for path in REPO.glob("tests/parity/cases/*.yaml"))
    names = [
        entry.name
        for module in ("file", "cmd")
        for entry in functions_of("states", module).values()
    ]
    assert [name for name in names if not re.search(rf"\b{name}\b", cases)] == [
        "file.shortcut"
    ]  # for Windows, and refused


def test_the_reference_is_current():
    pages = runpy.run_path(REPO / "docs/make_reference.py")["pages"]()
    stored = {path: path.read_text() for path in {*pages, *REPO.glob("docs/reference/states/*")}}
    outdated = [path.name for path in stored if stored[path] != pages.get(path)]
    assert outdated == [], "run `make docs`"


def test_the_tables_that_come_from_declarations_are_current():
    maker = runpy.run_path(REPO / "docs/make_reference.py")
    texts = [page.read_text() for page in (REPO / "docs").rglob("*.md")]
    shown = [name for text in texts for _, name, _ in maker["MARKED"].findall(text)]
    assert sorted(shown) == sorted(maker["TABLES"])
    assert texts == [maker["with_tables"](text) for text in texts], "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPO)))
def test_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", h.lower().replace(" ", "-")) for h in headings]


def test_the_page_of_commands_names_each():
    page = (REPO / "docs/commands.md").read_text()
    first_cells = " ".join(re.findall(r"(?m)^\| (`.*?) \|", page))
    named = set(re.findall(r"[a-z][a-z-]*", first_cells))
    commands = get_command(app).commands
    below = [name for group in commands.values() for name in getattr(group, "commands", ())]
    assert {*commands, *below} - named == set()


def test_the_readme_lists_every_page():
    listed = re.findall(r"\]\(docs/([\w-]+\.md)\)", (REPO / "README.md").read_text())
    assert {page.name for page in REPO.glob("docs/*.md")} - set(listed) == set()
