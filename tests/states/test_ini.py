import configparser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from localsalt.modules.ini import set_option
from localsalt.modules.ini.document import Document, Style


def three_step(site, function, text, **arguments):
    file = site.write("work/app.ini", text)
    result = site.three_step(function, file, probe=site.listing, **arguments)
    return result["changes"], file.read_text()


def test_comments_order_and_repeated_keys_survive(site):
    old = "[a]\n#x = 0\nuse = 1\n; why\nuse = 2\nx = 1\nz = 1\n"
    changes, text = three_step(site, "ini.options_present", old, sections={"a": {"z": 2}})
    assert changes == {"a": {"z": {"before": "1", "after": "2"}}}
    assert text == old.replace("z = 1", "z = 2")


def test_indented_options_below_a_comment_are_options(site):
    old = "[global]\n# The group\n   workgroup = A\n#guest = no\n   log = 1\n"
    wanted = {"global": {"workgroup": "B", "guest": "yes"}}
    _, text = three_step(site, "ini.options_present", old, sections=wanted)
    assert (
        text == "[global]\n# The group\n   workgroup = B\n#guest = no\n   guest = yes\n   log = 1\n"
    )


def test_a_byte_order_mark_does_not_hide_the_first_section(site):
    _, text = three_step(site, "ini.options_present", "\ufeff[a]\nx=1", sections={"a": {"x": 2}})
    assert text == "\ufeff[a]\nx = 2\n"


def test_a_file_that_is_right_is_not_laid_out_anew(site):
    file = site.write("work/app.ini", "[a]\nx=1\n")
    assert site.state("ini.options_present", file, sections={"a": {"x": 1}})["result"] is True
    assert file.read_text() == "[a]\nx=1\n"


def test_options_go_from_sections_and_from_the_top(site):
    unwanted = {"a": ["empty"], "top": None, "": ["other"], "missing": ["kept"]}
    old = "top = 1\nother = 2\nkept = 3\n[a]\nempty =\nx = 1\n"
    changes, text = three_step(site, "ini.options_absent", old, sections=unwanted)
    assert changes == {"a": {"empty": ""}, "top": "1", "": {"other": "2"}}
    assert text == "kept = 3\n\n[a]\nx = 1\n"


def test_sections_come_and_go(site):
    changes, text = three_step(site, "ini.sections_present", "[a]\nx = 1\n", sections=["a", "b"])
    assert (changes, text) == ({"b": {"before": None, "after": {}}}, "[a]\nx = 1\n\n[b]\n")
    changes, text = three_step(site, "ini.sections_absent", text, sections=["b"])
    assert (changes, text) == ({"b": {}}, "[a]\nx = 1\n")


def test_the_value_that_a_secret_replaces_is_withheld(site):
    file = site.write("work/app.ini", "[db]\npassword = old-secret\nport = 1\n")
    ctx = site.context()
    ctx.secrets.add("new-secret")
    changes = set_option(ctx, str(file), {"db": {"password": "new-secret", "port": 2}})
    assert "-secret" not in str(changes)
    assert changes["db"]["port"] == {"before": "1", "after": "2"}
    assert "password = new-secret" in file.read_text()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"sections": {"a": {"x": "1\n[b]"}}}, "must indent"),
        ({"sections": {"a": {"x=y": 1}}}, "cannot be the name"),
        ({"sections": {"a": {"b": {"x": 1}}}}, "do not nest"),
        ({"sections": {"a": {"x": "€"}}, "encoding": "latin-1"}, "cannot write"),
        ({"sections": {"a": {"x": 2}}, "encoding": "morse"}, "unknown encoding"),
    ],
)
def test_bad_input_leaves_the_file_alone(site, arguments, cause):
    file = site.write("work/app.ini", "[a]\nx=1\n")
    result = site.state("ini.options_present", file, **arguments)
    assert result["result"] is False
    assert cause in result["comment"]
    assert file.read_text() == "[a]\nx=1\n"


names = st.sampled_from(["a", "b", "c d"])
sections = st.dictionaries(names, st.dictionaries(names, st.text("x=[]#é", max_size=4)))


@settings(max_examples=40)
@given(edits=st.lists(sections, min_size=1, max_size=3))
def test_another_parser_reads_back_what_was_set(tmp_path_factory, edits):
    path = str(tmp_path_factory.mktemp("ini") / "app.ini")
    expected = {}
    for edit in edits:
        document = Document(path, Style())
        document.update(edit)
        document.save()
        for name, options in edit.items():
            expected.setdefault(name, {}).update(options)
    parser = configparser.ConfigParser()
    parser.read(path, encoding="utf-8")
    assert {name: dict(parser[name]) for name in parser.sections()} == expected


@pytest.mark.parametrize(
    ("old", "above"),
    [
        ("1 ; the port", "; the port\n"),
        ("1\t#it's the port", "#it's the port\n"),
        ('"a ; b" # why', "# why\n"),
        ('"a ; b"', ""),
        ("solid #fff", ""),
    ],
)
def test_a_comment_after_a_replaced_value_moves_above_it(site, old, above):
    _, text = three_step(site, "ini.options_present", f"[a]\nx = {old}\n", sections={"a": {"x": 2}})
    assert text == f"[a]\n{above}x = 2\n"
