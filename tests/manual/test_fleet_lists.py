"""The messages that troubleshooting quotes, and the lists of the reference, are the product's."""

import ast
import re

import pytest

from localsalt.core.trigger import Trigger
from localsalt.gitops.fleet.progress import STAGES
from localsalt.gitops.fleet.report import HostReport
from localsalt.gitops.records import metrics_file
from tests.support.target import REPO

PACKAGE = REPO / "localsalt"
LINE_BREAK = re.compile(r' "\n +f?"(?!")')  # between the words of one long string


def texts_in(source):
    """The strings of some Python, less its docstrings, with `{}` for an f-string's values."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield "".join(it.value if isinstance(it, ast.Constant) else "{}" for it in node.values)
        elif isinstance(node, ast.Constant) and node not in docstrings:
            yield str(node.value)


def is_printed(message, sources):
    """Whether one string in the sources has the message, in which `...` is any text."""
    pieces = message.split("...")
    pattern = ".*".join(map(re.escape, pieces))
    likely = (source for source in sources if all(piece in source for piece in pieces))
    return any(re.search(pattern, text) for source in likely for text in texts_in(source))


def section(page, heading):
    """The text from a heading of a reference page to the next one."""
    text = (REPO / "docs/reference" / page).read_text()
    return re.search(rf"(?ms)^#+ {heading}\n(.*?)(?=^#+ |\Z)", text)[1]


def listed(page, heading):
    """The names in the first column of a section's tables."""
    cells = re.findall(r"(?m)^\| (.*?) \|", section(page, heading))
    return {name for cell in cells for name in re.findall(r"`(.*?)`", cell)}


def test_each_message_that_troubleshooting_quotes_is_in_the_source():
    page = " ".join((REPO / "docs/troubleshooting.md").read_text().split())
    quoted = [message.strip() for _, message in re.findall(r"\*\*(``?)(.+?)\1\*\*", page)]
    sources = [LINE_BREAK.sub(" ", path.read_text()) for path in PACKAGE.rglob("*.py")]
    assert len(quoted) == page.count("**") / 2 > 30
    assert [message for message in quoted if not is_printed(message, sources)] == []


def test_a_docstring_a_comment_or_other_words_do_not_count_as_a_message():
    source = '"""no key here"""\nerror = f"no key in {path} fits"  # no key here\n'
    assert is_printed("no key in ... fits", [source])
    assert not is_printed("no key here", [source])
    assert not is_printed("no key fits", [source])


def test_the_reference_lists_each_kind_of_run():
    kinds = set()
    for path in PACKAGE.rglob("*.py"):
        if "history.update(" in (source := path.read_text()):
            kinds |= set(re.findall(r'"kind": "(.*?)"', source))
    for path, name in (("history.py", "kind_of"), ("recorder.py", "_kind")):
        source = (PACKAGE / "gitops/records" / path).read_text()
        body = re.search(rf"(?s)def {name}\(.*?\n\n\n", source)[0]
        returns = " ".join(re.findall(r"return .*", body))
        kinds |= set(re.findall(r'"(.*?)"', returns))
    assert listed("status.md", "Kinds") == kinds


def test_the_reference_lists_each_record_that_has_a_stored_sample():
    stored = REPO / "tests/gitops/stored"
    samples = [*stored.glob("*/state/*"), *stored.glob("format-1/*"), *stored.glob("made-1/*")]
    records = {name.partition("/")[0] for name in listed("status.md", "Records")}
    assert samples and {path.name for path in samples} - records == set()


@pytest.mark.parametrize(
    ("page", "heading", "names"),
    [
        ("status.md", "Triggers", {"reboot", *(it for it in Trigger if it.traits.for_this_host)}),
        ("fleet.md", "The table", set(STAGES)),
        ("fleet.md", "What a report holds", set(HostReport._fields)),
    ],
)
def test_the_reference_lists_each_trigger_stage_and_field(page, heading, names):
    assert listed(page, heading) == names


def test_the_reference_lists_each_key_of_the_status(edge):
    assert listed("status.md", "The JSON of `status`") == set(edge.json("status"))


@pytest.mark.parametrize(
    ("page", "path"),
    [("status.md", "gitops/records/metrics.py"), ("fleet.md", "gitops/fleet/metrics.py")],
)
def test_the_reference_lists_each_metric(page, path):
    source = (PACKAGE / path).read_text()
    # A metric's name comes just before the sentence that is its help.
    names = set(re.findall(r'"([a-z_]+)"[:,]\s+\(?\s*"[A-Z01]\w* ', source))
    names |= {getattr(metrics_file, it) for it in re.findall(r"metrics_file\.([A-Z_]+):", source)}
    assert listed(page, "Metrics") == names
