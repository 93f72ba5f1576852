"""Every edit keeps a file's line ends, byte order mark and comments, and converges in one run."""

import base64
import os
import pwd
import random
import tomllib

import pytest
import yaml

from localsalt.modules.file import comments, formats, text

BOM = "\ufeff"
COMMENTS = ["# port = 80 would need root", "# café, and a: colon", "#tight remark", "# [x] 'odd"]
SETTINGS = ["debug=true", "name=shop", "size=1"]
KEYS = [f"ssh-ed25519 {base64.b64encode(word).decode()} k" for word in (b"one", b"two", b"new")]
USER = pwd.getpwuid(os.geteuid()).pw_name
MOUNTS = ["/dev/sdx1 /a ext4 defaults 0 0 # beside", "/dev/sdx2 /b ext4 defaults 0 0"]
HOSTS = ["192.0.2.1 a # beside", "192.0.2.1 b # beside too", "192.0.2.2 c"]
ROTATION = ["rotate 4 # beside", "/var/log/a { # opens", "  size 1M # beside too", "} # closes"]
SECTIONS = ["[a] ; beside", "x = 1", "[b]", "y = 2"]


def edit(function, lines, name="@", **arguments):
    """A state, and the lines of the file that it edits. `@` stands for that file."""
    return function, lines, {"name": name, **arguments}


def merge(serializer, lines):
    dataset = {"a": {"x": "2", "new": "3"}}
    return edit(
        "file.serialize", lines, serializer=serializer, dataset=dataset, merge_if_exists=True
    )


def fstab(function, device, **arguments):
    return edit(f"mount.fstab_{function}", MOUNTS, device, config="@", mount=False, **arguments)


EDITS = [
    edit("file.replace", SETTINGS, pattern="^debug=.*", repl="debug=false"),
    edit("file.replace", SETTINGS, pattern="^debug=true$", repl="debug=false\nmore=1"),
    edit("file.replace", SETTINGS, pattern="^dir=.*", repl=r"dir=a\\b", append_if_not_found=True),
    edit("file.replace", SETTINGS, pattern="^new=.*", repl="new=1", prepend_if_not_found=True),
    edit("file.line", SETTINGS, mode="replace", match="^debug", content="debug=false"),
    edit("file.line", SETTINGS, mode="replace", match="^(debug|size)", content="gone"),
    edit("file.line", SETTINGS, mode="delete", match="^(debug|size)"),
    edit("file.line", SETTINGS, mode="ensure", after="^debug", content="debug_level=1"),
    edit("file.line", SETTINGS, mode="insert", before="^debug", content="one\ntwo"),
    edit("file.line", SETTINGS, mode="insert", location="start", content="first"),
    edit("file.line", SETTINGS, mode="insert", location="end", content="last"),
    edit("file.comment", SETTINGS, regex=".+=.+"),
    edit("file.comment", SETTINGS, regex="^none|^debug=true$"),
    edit("file.uncomment", ["#debug=true", "size=1"], regex="^none|^debug=true$"),
    edit("file.append", SETTINGS, text=["debug=true", "one\r\ntwo"], ignore_whitespace=False),
    edit("file.append", SETTINGS, text=["debug=true", "one"]),
    edit("file.prepend", SETTINGS, text=["debug=true", "one"]),
    edit("file.prepend", SETTINGS, text=["one", "two"], header=True),
    edit("file.blockreplace", SETTINGS, content="one\ntwo", prepend_if_not_found=True),
    edit("file.blockreplace", ["<<", ">>"], content="one", marker_start="<<", marker_end=">>"),
    edit("file.keyvalue", SETTINGS, key="debug", value="false", append_if_not_found=True),
    edit("file.keyvalue", SETTINGS, key="a=b", value="c", prepend_if_not_found=True),
    merge("yaml", ["z: 1  # beside", "a:", "  x: '1'  # beside too", "  y: [1, 2]"]),
    merge("toml", ["z = 1  # beside", "[a]  # beside too", "x = '#1'"]),
    merge("configparser", ["[a]", "x = 1"]),
    edit("ini.options_present", SECTIONS, sections={"a": {"x": 2, "port": 1}, "c": {"z": 1}}),
    edit("ini.options_absent", SECTIONS, sections={"a": ["x"]}),
    edit("ini.sections_present", SECTIONS, sections=["a", "c"]),
    edit("ssh_auth.present", KEYS[:2], KEYS[2], user=USER, config="@"),
    edit("ssh_auth.absent", KEYS[:2], KEYS[0], user=USER, config="@"),
    edit("logrotate.set", ROTATION, "n", key="rotate", value=5, conf_file="@"),
    edit("logrotate.set", ROTATION, "n", key="compress", value=True, conf_file="@"),
    edit("logrotate.set", ROTATION, "n", key="/var/log/a", value="size", setting=2, conf_file="@"),
    fstab("present", "/dev/sdx1", fs_file="/c", fs_vfstype="xfs"),
    fstab("absent", "/dev/sdx2", fs_file="/b"),
]
# These take their file from an option, so there is one in a run.
TABLE_EDITS = [
    ("hosts.file", edit("host.present", HOSTS, "new", ip="192.0.2.2")),
    ("hosts.file", edit("host.absent", HOSTS, "c", ip="192.0.2.2")),
    ("hosts.file", edit("host.only", HOSTS, "192.0.2.1", hostnames=["d"])),
    ("aliases.file", edit("alias.present", ["root: a # beside", "www: b"], "root", target="c")),
    ("aliases.file", edit("alias.absent", ["root: a", "www: b # beside"], "root")),
]


def with_comments(chance, lines, is_block):
    """The first line often stays first, where a byte order mark would hide it."""
    lines = list(lines)
    for comment in chance.sample(COMMENTS, 2):
        lines.insert(len(lines) if is_block else chance.randint(0, len(lines)), comment)
    return lines


def check(site, seed, edits, option=None):
    """Each edit is made to a clean file, and to a copy as some editor would have saved it."""
    chance = random.Random(seed)
    mark, end = [(BOM, "\r\n"), (BOM, "\n"), ("", "\r\n")][seed % 3]
    texts = []
    for function, lines, _ in edits:
        lines = with_comments(chance, lines, function == "file.blockreplace")
        texts.append("\n".join(lines) + chance.choice(["\n", ""]))
    clean = apply_twice(site, edits, texts, option)
    saved = apply_twice(site, edits, [mark + each.replace("\n", end) for each in texts], option)
    for made, old, new, new_as_saved in zip(edits, texts, clean, saved, strict=True):
        assert new != old, made
        assert new_as_saved == mark + new.replace("\n", end), made
        for remark in [*COMMENTS, "beside", "beside too", "opens", "closes"]:
            assert new.count(remark) == old.count(remark), (made, old, new)


def apply_twice(site, edits, texts, option):
    paths = [site.write(f"work/{at}", each.encode()) for at, each in enumerate(texts)]
    high = {
        path.name: {function: [{k: str(path) if v == "@" else v} for k, v in arguments.items()]}
        for path, (function, _, arguments) in zip(paths, edits, strict=True)
    }
    if option:
        site.configure(**{option: str(paths[0])})
    sls = "#!yaml\n" + yaml.safe_dump(high)
    for result in site.apply(sls).states.values():
        assert result["result"] is True, result
    once = [path.read_bytes().decode() for path in paths]
    for result in site.apply(sls).states.values():
        assert (result["result"], result["changes"]) == (True, {}), result
    assert [path.read_bytes().decode() for path in paths] == once
    return once


@pytest.mark.parametrize("seed", range(int(os.environ.get("LOCALSALT_TEST_SEEDS", "6"))))
def test_edits_keep_how_a_file_was_saved(site, seed):
    check(site, seed, EDITS)


@pytest.mark.parametrize(("option", "made"), TABLE_EDITS)
def test_tables_keep_how_they_were_saved(site, option, made):
    site.env["PATH"] = str(site.work)  # this machine's own `newaliases` must not run
    check(site, 0, [made], option)


def test_sysctl_keeps_how_its_file_was_saved(site):
    file = site.write("work/sysctl.conf", f"{BOM}vm.swappiness = 1\r\n# why\r\n".encode())
    site.env["LOCALSALT_LIVE"] = "0"  # so that only the file is written
    site.state("sysctl.present", "vm.no_such_setting", value=2, config=file)
    expected = f"{BOM}vm.swappiness = 1\r\n# why\r\nvm.no_such_setting = 2\r\n"
    assert file.read_bytes().decode() == expected


def test_mixed_line_ends_stay_with_their_lines():
    assert text.saved_like("a\r\nb\nc\nd\r\n", "a\nB\nc\nd\ne\n") == "a\r\nB\nc\nd\r\ne\r\n"


@pytest.mark.parametrize(
    ("pattern", "repl", "expected"),
    [
        (r"\r$", "", f"{BOM}a\nb\n"),
        ("\r\n", "\n", f"{BOM}a\nb\n"),
        (r"^\xef\xbb\xbf", "", "a\r\nb\r\n"),
        (r"^a.*", r"C:\\root", f"{BOM}C:\\root\r\nb\r\n"),
    ],
)
def test_a_pattern_sees_line_ends_and_the_mark_only_if_it_names_them(pattern, repl, expected):
    assert text.Substitution().apply(pattern, repl, f"{BOM}a\r\nb\r\n") == expected


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-be"])
def test_a_wide_encoding_keeps_its_byte_order(site, encoding):
    file = site.write("work/f", f"{BOM}a = 1\r\n".encode(encoding))
    site.state("file.replace", file, pattern="^a.*", repl="a = 2")
    site.state("ini.options_present", file, sections={"b": 3})
    assert file.read_bytes() == f"{BOM}a = 2\r\nb = 3\r\n".encode(encoding)


def test_a_block_cannot_hold_its_own_marker(site):
    file = site.write("work/f", "<<\n>>\n")
    result = site.state("file.blockreplace", file, marker_start="<<", marker_end=">>", content=">>")
    assert "holds the marker" in result["comment"]
    assert file.read_text() == "<<\n>>\n"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("#port=80\nx = 1\n", "port = 1\nx = 1\n"),
        ("# port = 80\nx = 1\n", "# port = 80\nport = 1\nx = 1\n"),
        ("#port = 80 needs root\nx = 1\n", "#port = 80 needs root\nx = 1\nport = 1\n"),
    ],
)
def test_only_an_option_that_is_switched_off_gives_way(site, old, new):
    file = site.write("work/f", old)
    site.state("ini.options_present", file, sections={"port": 1})
    assert file.read_text() == new


def test_a_removed_section_leaves_the_heading_of_the_next(site):
    file = site.write("work/f", "[a]\n# of a\nx = 1\n\n# of b\n[b]\n")
    site.state("ini.sections_absent", file, sections=["a"])
    assert file.read_text() == "# of b\n\n[b]\n"


def test_comments_follow_their_keys_through_a_merge(site):
    old = "#cloud-config\n\n# of z\nz: 1 # one\nb:\n  # of c\n  c: | # text\n    # no comment\n"
    file = site.write("work/f", old + "  u: 'a # b'\n# end\n")
    site.state("file.serialize", file, dataset={"a": 1, "z": 2}, merge_if_exists=True)
    merged = file.read_text()
    assert merged.startswith("#cloud-config\n\na: 1\nb:\n  # of c\n  # text\n  c: ")
    assert merged.endswith("  u: 'a # b'\n# of z\nz: 2  # one\n# end\n")
    assert yaml.safe_load(merged)["b"]["c"] == "# no comment\n"


def test_a_hash_inside_a_toml_string_is_no_comment(tmp_path):
    old = 'a = """\n# text\n""" # one\n[t]\nb = [ # two\n  "#", # three\n]\n'
    assert comments.of("toml", old) == ["# one", "# two", "# three"]
    (tmp_path / "f").write_text(old)
    dumped = formats.dump("toml", tomllib.loads(old), True, {})
    merged = formats.like_file("toml", str(tmp_path / "f"), dumped, None, {}).decode()
    assert merged == 'a = "# text\\n"  # one\n\n[t]\n# three\nb = [ "#",]  # two\n'
