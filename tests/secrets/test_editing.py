import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.keys import sops
from tests.support.needs import need_program
from tests.support.target import BIN


@pytest.fixture
def laptop(laptop):
    laptop.write("a.sls", "# why\npassword: hunter2 # note\nother: kept\n")
    laptop.ok("set", "a.sls", "other", "kept")
    return laptop


def editor(laptop, script):
    """The environment for an editor that notes its file's name, then runs `script`."""
    file = laptop.top / "editor"
    file.write_text(f'#!/bin/sh\necho "$1" > {laptop.top}/name\n{script}\n')
    file.chmod(0o755)
    return {"SOPS_EDITOR": str(file)}


def scratch_folder(laptop):
    return Path((laptop.top / "name").read_text().strip()).parent


def assert_no_plain_text(laptop):
    for path in laptop.top.rglob("*"):
        assert path.name == "editor" or not path.is_file() or b"hunter" not in path.read_bytes()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_an_edit_keeps_comments_and_other_ciphertexts(laptop):
    before = laptop.read("a.sls").splitlines()
    script = f'stat -f -c %T "$1" > {laptop.top}/kind; sed -i s/hunter2/hunter3/ "$1"'
    laptop.ok(
        "edit", "a.sls", **editor(laptop, script + '; printf "pin: 0123\\non: yes\\n" >> "$1"')
    )
    after = laptop.read("a.sls").splitlines()
    assert (after[0], after[2]) == (before[0], before[2])
    expected = {"password": "hunter3", "other": "kept", "pin": "0123", "on": True}
    assert laptop.opened("a.sls") == expected
    assert all(it in laptop.opened("a.sls", form="yaml") for it in ("# why", "# note"))
    assert (laptop.top / "kind").read_text() == "tmpfs\n"
    assert not scratch_folder(laptop).exists()


def test_no_change_writes_nothing(laptop):
    before = laptop.files()
    for name in ("a.sls", "new.sls"):
        assert "no change" in laptop.ok("edit", name, **editor(laptop, "true"))
    assert laptop.files() == before


def test_a_file_that_sops_encrypted_as_a_whole(laptop):
    laptop.write("b.sls", "a: one\n")
    sops("-e", "-i", "b.sls", cwd=laptop.repo)
    laptop.ok("edit", "b.sls", **editor(laptop, 'sed -i s/one/two/ "$1"'))
    assert sops("-d", "b.sls", cwd=laptop.repo, key=laptop.key("me")) == "a: two\n"


def test_vim_keeps_no_copy_whatever_its_config(laptop):
    home = laptop.top / "home"
    home.mkdir()
    (home / ".vimrc").write_text("set backup backupdir=~ undofile undodir=~ directory=~\n")
    command = (
        f"{need_program('vim')} -es -u {home}/.vimrc '+autocmd VimEnter * %s/hunter2/hunter3/|wq'"
    )
    laptop.ok("edit", "a.sls", SOPS_EDITOR=command.replace("-es", "--not-a-term"))
    assert laptop.opened("a.sls")["password"] == "hunter3"
    assert os.listdir(home) == [".vimrc"]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ('echo "new: [hunter4" >> "$1"', "a.sls:4: invalid YAML"),
        ('echo "new: [hunter4" >> "$1"; cp "$1" "$1~"; kill -9 $$', "ended with signal 9"),
    ],
)
def test_an_edit_that_cannot_be_saved_is_kept_encrypted(laptop, script, cause):
    before = laptop.read("a.sls")
    result = laptop.run("edit", "a.sls", **editor(laptop, script))
    assert (result.status, laptop.read("a.sls")) == (1, before)
    assert cause in result.stderr
    assert "localsalt secret edit --resume a.sls" in result.stderr
    assert not scratch_folder(laptop).exists()
    assert_no_plain_text(laptop)
    mend = editor(laptop, "sed -i 's/\\[//' \"$1\"")
    assert "has an unsaved edit" in laptop.refused("edit", "a.sls", **mend)
    laptop.ok("edit", "a.sls", "--resume", **mend)
    assert laptop.opened("a.sls")["new"] == "hunter4"
    assert sorted(os.listdir(laptop.repo)) == [".sops.yaml", "a.sls"]


def test_a_change_made_meanwhile_is_not_overwritten(laptop):
    script = f'echo "b: c" >> "$1"; echo "# pulled" >> {laptop.repo}/a.sls'
    result = laptop.run("edit", "a.sls", **editor(laptop, script))
    assert "changed while you were editing it; your edit is kept" in result.stderr
    assert laptop.read("a.sls").endswith("# pulled\n")


def start(laptop, *args, **options):
    command, env = (
        [BIN / "localsalt", "secret", *args],
        os.environ | laptop.env | options.pop("env"),
    )
    return subprocess.Popen(command, cwd=laptop.repo, env=env, start_new_session=True, **options)


def test_nothing_is_left_when_we_and_the_editor_are_killed(laptop):
    script = f'cp "$1" "$1.swp"; touch {laptop.top}/ready; exec sleep 120'
    with start(laptop, "edit", "a.sls", env=editor(laptop, script)) as process:
        try:
            until((laptop.top / "ready").exists)
            assert len(os.listdir(scratch_folder(laptop))) == 2
        finally:
            os.killpg(process.pid, signal.SIGKILL)
    until(lambda: not scratch_folder(laptop).exists())
    assert_no_plain_text(laptop)


def on_a_terminal(laptop, args, env, answers):
    """All that the terminal shows, when each prompt gets its answer."""
    ours, theirs = os.openpty()
    shown = b""
    with start(laptop, *args, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        try:
            for prompt, answer in answers:
                while prompt not in shown:
                    shown += os.read(ours, 1000)
                os.write(ours, answer)
            assert process.wait(60) == 0
            return shown + os.read(ours, 1000)
        finally:
            os.close(ours)


def test_a_mistake_can_be_mended_at_once(laptop):
    script = 'if grep -q new "$1"; then echo " ]" >> "$1"; else echo "new: [1" >> "$1"; fi'
    on_a_terminal(laptop, ["edit", "a.sls"], editor(laptop, script), [(b"again?", b"\n")])
    assert laptop.opened("a.sls")["new"] == [1]


def test_set_asks_without_showing_the_value(laptop):
    answers = [(b"Value of new: ", b"hunter5\n"), (b"Once more: ", b"hunter5\n")]
    assert b"hunter" not in on_a_terminal(laptop, ["set", "a.sls", "new"], {}, answers)
    assert laptop.opened("a.sls")["new"] == "hunter5"


@pytest.mark.parametrize("command", [["set", "top.sls", "a", "b"], ["edit", "top.sls"]])
def test_a_top_file_is_not_encrypted_by_mistake(laptop, command):
    laptop.write("top.sls", "base: {'*': [a]}\n")
    assert "a top file names other files" in laptop.refused(*command, **editor(laptop, "true"))


@pytest.mark.slow
def test_no_command_needs_root(laptop):
    # In a namespace of its own, root's files are this user's, and no privilege is left.
    as_user = [] if os.geteuid() else ["unshare", "--map-user=1000", "--map-group=1000"]
    if as_user:
        os.chown(laptop.repo / "a.sls", 4242, 4242)  # a colleague's
    env = os.environ | laptop.env | editor(laptop, 'echo "uid: $(id -u)" >> "$1"')
    for args in (
        ["keygen", laptop.top / "keys/another.txt"],
        ["set", "new/b.sls", "a", "b"],
        ["edit", "a.sls"],
        ["rekey", "--add", laptop.public("web")],
    ):
        command = [*as_user, BIN / "localsalt", "secret", *args]
        subprocess.run(command, cwd=laptop.repo, env=env, check=True)
    assert laptop.opened("a.sls", "web")["uid"] != 0
    assert laptop.opened("new/b.sls", "web") == {"a": "b"}
    assert (laptop.top / "keys/another.txt").stat().st_mode & 0o777 == 0o600
