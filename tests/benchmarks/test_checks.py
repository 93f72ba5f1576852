"""The comparison with Salt must not report a time for a run that did other work."""

import os

import pytest

from benchmarks.compare import checks, table


def make(top):
    (top / "app").mkdir(parents=True)
    (top / "app/conf").write_text("port = 1")
    (top / "app/link").symlink_to("conf")
    return top


def point_elsewhere(link):
    link.unlink()
    link.symlink_to("./conf")


@pytest.mark.parametrize(
    ("name", "spoil"),
    [
        ("app/conf", lambda path: path.write_text("port = 2")),
        ("app/conf", lambda path: path.chmod(0o600)),
        ("app/conf", lambda path: path.unlink()),
        ("app/.extra", lambda path: path.touch()),
        ("app/link", point_elsewhere),
    ],
)
def test_trees_that_differ_are_refused(tmp_path, name, spoil):
    one, other = make(tmp_path / "one"), make(tmp_path / "other")
    checks.require_same(checks.listing(one), checks.listing(other), "they differ")
    spoil(other / name)
    with pytest.raises(checks.Invalid, match=f"they differ, 1 in all:\n  {name}: "):
        checks.require_same(checks.listing(one), checks.listing(other), "they differ")


def test_two_empty_trees_prove_nothing(tmp_path):
    with pytest.raises(checks.Invalid, match="nothing to compare"):
        checks.require_same(checks.listing(tmp_path), checks.listing(tmp_path), "they differ")


def test_a_file_written_with_the_content_that_it_had_is_noticed(tmp_path):
    file = make(tmp_path) / "app/conf"
    os.utime(file, (0, 0))
    before = checks.stamps(tmp_path)
    file.write_text(file.read_text())
    with pytest.raises(checks.Invalid, match="app/conf"):
        checks.require_same(before, checks.stamps(tmp_path), "touched")


@pytest.mark.parametrize("summary", ["10 (changed=1)\nFailed: 0", "9\nFailed: 0", "10\nFailed: 1"])
def test_a_run_that_changed_skipped_or_failed_is_refused(summary):
    checks.require_summary("Succeeded: 10\nFailed:     0\n", 10, changes=False)
    with pytest.raises(checks.Invalid, match="10 good states and no changes"):
        checks.require_summary(f"Succeeded: {summary}\n", 10, changes=False)


def test_only_the_rows_that_ran_are_replaced_and_no_target_is_written(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"above\n{table.START}\nold\n{table.END}\nbelow\n")
    first = {name: [table.Row(name, "1 s", "9 s", "9x", "20x", met=False)] for name in "ab"}
    table.replace_in(page, first, "ab", "first")
    table.replace_in(page, {"a": [table.Row("a", "2 s")]}, "ab", "second")
    assert page.read_text().splitlines() == [
        *("above", table.START, ""),
        "| measure | localsalt | peer | ratio |",
        "|---|---|---|---|",
        "| a | 2 s |  | <!--a--> |",
        "| b | 1 s | Salt: 9 s | 9x<!--b--> |",
        *("", "second", "", table.END, "below"),
    ]
    page.write_text("no markers")
    with pytest.raises(SystemExit, match="left as it is"):
        table.replace_in(page, first, "ab", "new")
    assert page.read_text() == "no markers"
