"""Secrets stay out of diffs, links do not mislead root, and bad input costs nothing."""

import os
import random
import tracemalloc

import pytest

from localsalt.core.errors import HostError
from localsalt.host import files
from localsalt.modules.file.diffs import WITHHELD
from tests.support.keys import age_encrypt, block, new_age_key
from tests.support.needs import need_root

SECRET = "correct-horse-battery"
USER = 54321


@pytest.fixture
def secret(site):
    key = site.top / "age.key"
    site.set_pillar(block("token", age_encrypt(SECRET, new_age_key(key))))
    site.configure(localsalt={"age_identity": str(key)})


@pytest.mark.parametrize("test", [True, False])
def test_a_diff_with_a_new_secret_does_not_show_the_old_one(site, secret, test):
    token = "{{ pillar.token }}"
    states = {
        "managed": "contents_pillar: token",
        "serialize": f"dataset: {{token: {token}}}, merge_if_exists: true",
        "replace": f"pattern: earlier.*, repl: {token}",
        "line": f"mode: replace, match: token, content: {token}",
        "append": f"text: {token}",
        "prepend": f"text: {token}",
        "blockreplace": f"content: {token}, append_if_not_found: true",
        "keyvalue": f"key: token, value: {token}, separator: ': '",
    }
    for name in states:
        site.write(f"work/{name}", "token: earlier-secret\n")
    sls = (f"{site.work}/{name}: {{file.{name}: [{given}]}}" for name, given in states.items())
    result = site.apply("\n".join(sls), f"test={test}")
    assert [state["changes"] for state in result.states.values()] == [{"diff": WITHHELD}] * 8
    assert "earlier" not in result.output
    assert [SECRET in (site.work / name).read_text() for name in states] == [not test] * 8


def test_a_diff_with_a_secret_only_in_the_old_content_is_withheld(site, secret):
    target = site.write("work/f", f"{SECRET}\n" + "far\n" * 10 + "old\n")
    assert site.state("file.managed", target, contents="new")["changes"] == {"diff": WITHHELD}


def test_check_cmd_sees_a_private_copy_that_is_then_removed(site):
    arguments = {"contents": "x", "mode": 644, "tmp_dir": site.work}
    check = "sh -c 'stat -c %a $0; exit 1'"
    result = site.state("file.managed", site.work / "f", check_cmd=check, **arguments)
    assert (result["result"], result["comment"].splitlines()[-1]) == (False, "600")
    assert site.listing() == {}


@pytest.fixture
def home(site):
    """A user's folder, with the user's links to a folder and a file of root's."""
    need_root()
    site.write("work/roots/conf", "private\n")
    site.write("work/home/own/f", "")
    home = site.work / "home"
    (home / "folder").symlink_to("../roots")
    (home / "file").symlink_to("../roots/conf")
    (home / "dangling").symlink_to("../roots/new")
    (home / "harmless").symlink_to("own")
    for path in [home, *home.iterdir()]:
        os.chown(path, USER, USER, follow_symlinks=False)
    return home


def roots_files(site):
    return {path: entry for path, entry in site.listing(True).items() if path.startswith("roots")}


RECURSIVE = {"user": USER, "mode": 777, "recurse": ["user", "mode"]}


@pytest.mark.parametrize(
    ("function", "name", "arguments", "succeeds"),
    [
        ("file.directory", "", RECURSIVE, True),
        ("file.directory", "", RECURSIVE | {"follow_symlinks": True}, True),
        ("file.directory", "", {"clean": True}, True),
        ("file.directory", "folder", RECURSIVE, False),
        ("file.directory", "folder", {"clean": True}, False),
        ("file.directory", "folder/new", {}, False),
        ("file.recurse", "", {"source": "salt://t", "user": USER}, False),
        ("file.managed", "file", {"contents": "x"}, False),
        ("file.managed", "file", {"user": USER}, False),
        ("file.managed", "file", {"contents": "x", "follow_symlinks": False}, True),
        ("file.managed", "dangling", {"contents": "x"}, False),
        ("file.append", "file", {"text": "x"}, False),
        ("file.absent", "folder/conf", {}, False),
        ("file.absent", "folder/", {}, True),
        ("file.tidied", "folder", {}, False),
    ],
)
def test_a_users_link_does_not_lead_root_away(site, home, function, name, arguments, succeeds):
    site.write("states/t/folder/conf", "x")
    before = roots_files(site)
    result = site.state(function, f"{home}/{name}", **arguments)
    assert roots_files(site) == before
    assert result["result"] is succeeds, result
    assert succeeds or "not following" in result["comment"]
    assert "private" not in str(result)


def test_a_users_link_to_their_own_folder_is_followed(site, home):
    assert site.state("file.managed", home / "harmless/f", contents="x")["result"]
    assert (home / "own/f").read_text() == "x\n"


@pytest.mark.parametrize("arguments", [RECURSIVE, {"clean": True, "exclude_pat": "own/kept"}])
def test_a_folder_swapped_for_a_link_after_it_was_listed(site, home, arguments):
    site.write("work/home/own/conf", "")
    site.write("work/home/own/kept", "")
    ctx, before = site.context(), roots_files(site)
    pending = ctx.lookup("states", "file.directory")(ctx, str(home), **arguments)
    (home / "own").rename(site.top / "moved")
    (home / "own").symlink_to("../roots")
    os.chown(home / "own", USER, USER, follow_symlinks=False)
    with pytest.raises(HostError, match="not following"):
        pending.apply()
    assert roots_files(site) == before


def test_a_big_file_is_streamed(site):
    piece = random.Random(1).randbytes(1 << 20)
    source, target = site.write("states/big", piece * 48), site.write("work/big", piece * 48)
    with target.open("r+b") as stream:
        stream.seek(-1, os.SEEK_END)
        stream.write(bytes([piece[-1] ^ 1]))
    ctx = site.context()
    managed = ctx.lookup("states", "file.managed")
    tracemalloc.start()
    try:
        managed(ctx, str(target), "salt://big").apply()
        again = managed(ctx, str(target), "salt://big")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 12 << 20
    assert type(again).__name__ == "Converged"
    assert target.read_bytes() == source.read_bytes()


def test_a_write_that_breaks_off_leaves_nothing(site):
    target = site.write("work/f", "old")

    def chunks():
        yield b"new"
        assert list(site.listing()) == ["f"], "a crash here would leave a file behind"
        raise HostError("broken off")

    with pytest.raises(HostError, match="broken off"):
        files.write(str(target), chunks())
    assert site.listing() == {"f": {"mode": "-rw-r--r--", "content": "old"}}


def test_an_edit_keeps_bytes_that_are_not_utf8(site):
    target = site.write("work/f", b"caf\xe9 au lait, s'il vous plait\r\nb=1")
    site.state("file.keyvalue", target, key="c", value="2", append_if_not_found=True)
    assert target.read_bytes() == b"caf\xe9 au lait, s'il vous plait\r\nb=1\r\nc=2\r\n"


@pytest.mark.parametrize(
    ("function", "name", "arguments", "said"),
    [
        ("file.managed", "f", {"mode": "rw-"}, "'rw-' is not a mode"),
        ("file.managed", "f", {"mode": 648}, "648 is not a mode"),
        ("file.managed", "f", {"selinux": {"type": "x"}}, "selinux is a mapping with any of"),
        ("file.managed", "f", {"signature": True}, "only a source can have a signature"),
        ("file.managed", "f", {"source": "s3://a/b"}, "s3://a/b"),
        ("file.managed", "f", {"source": "salt://../x"}, "leads out of"),
        ("file.managed", "f", {"contents": "é", "encoding": "ascii"}, "as ascii"),
        ("file.managed", "f", {"contents": "x", "encoding": "none"}, "unknown encoding"),
        ("file.managed", "pipe", {"contents": "x"}, "not a regular file"),
        ("file.managed", "loop", {"contents": "x"}, "symbolic links"),
        ("file.managed", "new/", {"contents": "x"}, "ends with a slash"),
        ("file.directory", "d", {"recurse": ["usr"]}, "did you mean 'user'"),
        ("file.directory", "f", {"backupname": "f", "force": True}, "the same"),
        ("file.symlink", "f", {"target": "x", "backupname": "f", "force": True}, "the same"),
        ("file.replace", "f", {"pattern": "(", "repl": ""}, "not a regular expression"),
        ("file.replace", "f", {"pattern": "a", "repl": r"\2"}, "repl cannot be used"),
        ("file.replace", "f", {"pattern": "a", "repl": "", "flags": ["I", "no"]}, "'no' is not"),
        ("file.blockreplace", "f", {"marker_start": None}, "needs quotes"),
        ("file.append", "f", {}, "give text"),
        ("file.append", "pipe", {"text": "x"}, "is not a file"),
        ("file.keyvalue", "f", {"key": "a", "value": "1\nb=2"}, "one line"),
        ("file.serialize", "f", {"dataset": [1], "serializer": "jsno"}, "did you mean 'json'"),
        ("file.decode", "f", {"encoded_data": "not base64!"}, "not base64"),
        ("file.copy", "f", {"source": "@f", "force": True}, "the same"),
        ("file.rename", "d", {"source": "@d/inner", "force": True}, "inside the other"),
        ("file.tidied", "d", {"size": "big"}, "'big' is not a size"),
        ("file.tidied", "d", {"age": "7d"}, "number of days"),
        ("file.retention_schedule", "d", {"retain": {"first_of_dya": 1}}, "'first_of_day'"),
        ("file.shortcut", "f", {"target": "x"}, "Windows"),
    ],
)
def test_bad_input_is_named_and_nothing_is_lost(site, function, name, arguments, said):
    site.write("work/f", "a=1\n")
    site.write("work/d/inner", "x")
    os.mkfifo(site.work / "pipe")
    (site.work / "loop").symlink_to("loop")
    if str(arguments.get("source")).startswith("@"):
        arguments = arguments | {"source": site.work / arguments["source"][1:]}
    before = site.listing()
    result = site.state(function, f"{site.work}/{name}", **arguments)
    assert (result["result"], site.listing()) == (False, before)
    assert said in result["comment"]


def test_a_slip_in_an_argument_gets_a_warning_and_a_template_variable_none(site):
    site.write("states/f", "{{ colour }}")
    arguments = "source: salt://f, template: jinja, colour: red, mdoe: 600"
    result = site.apply(f"{site.work}/f: {{file.managed: [{arguments}]}}")
    assert (site.work / "f").read_text() == "red"
    assert "no argument 'mdoe'; did you mean 'mode'?" in result.stderr
    assert "colour" not in result.stderr
