import json
import textwrap


def table(site, value):
    return site.salt_call("--out=table", "grains.filter_by", json.dumps({"default": value})).stdout


def test_mappings_become_rows_under_headings(site):
    assert table(site, [{"disk_name": "sda", "size": 10}, {"size": 2}]) == textwrap.dedent("""\
        local:
        ----------
            --------------------
            | Disk Name | Size |
            --------------------
            |    sda    |  10  |
            --------------------
            |           |  2   |
            --------------------
    """)


def test_nothing_is_left_out(site):
    shown = table(site, {"lone": "value", "rows": [["word " * 15, "b"], ["\x1b"]]})
    assert shown.count("word") == 15 and "value" in shown and "\\x1b" in shown
    assert len({len(line) for line in shown.splitlines() if "|" in line}) == 1
