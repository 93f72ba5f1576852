"""`localsalt user-data`. tests/packaging/test_provisioning.py gives its output to cloud-init."""

import os
import subprocess

import pytest
import yaml

from localsalt.core.errors import LocalsaltError
from localsalt.tools.enroll.enroll import Options
from localsalt.tools.userdata.document import FOLDER, Request, UserData
from tests.support.needs import need_program
from tests.support.target import BIN

URL = "https://git.example.test/infra.git"
PACKAGE = {"package": "https://example.test/localsalt.deb", "sha256": "a" * 64}
SIGNER = f"ops ssh-ed25519 AAAA{'B' * 64}\n"
PRIVATE = "-----BEGIN OPENSSH PRIVATE KEY-----\nmade up\n"
ODD = 'it\'s $(touch ran) `touch ran` "#1": {{ é }} \\n %s'


def make(url=URL, **given):
    own = {key: given.pop(key) for key in Options._fields if key in given}
    return UserData(Request(Options(url, **own), **given))


def new_key(path, kind, passphrase, *options):
    argv = [need_program("ssh-keygen"), "-q", "-t", kind, "-N", passphrase, "-f", path, *options]
    subprocess.run(argv, check=True)


def files_of(text):
    assert text.startswith("#cloud-config\n")
    listed = yaml.safe_load(text)["write_files"]
    return {os.path.basename(file["path"]): file["content"] for file in listed}


def run_script(tmp_path, text, localsalt, waits=()):
    """The script, with stand-ins for all that changes a host. Returns it and their calls."""
    folder, programs = tmp_path / "enroll", tmp_path / "bin"
    folder.mkdir()
    programs.mkdir()
    for name, content in files_of(text).items():
        (folder / name).write_text(content)
    stand_ins = dict.fromkeys(["systemctl", "sync", "sleep", "rm"], "") | {"localsalt": localsalt}
    for name, body in stand_ins.items():
        log = f'printf "%s\\n" {name} "$@" >>{tmp_path}/calls'
        (programs / name).write_text(f"#!/bin/sh\n{log}\n{body}\n")
        (programs / name).chmod(0o755)
    env = {"PATH": f"{programs}:/usr/bin:/bin"}
    done = subprocess.run(["sh", folder / "enroll.sh", *waits], env=env, capture_output=True)
    return done.returncode, (tmp_path / "calls").read_text()


def test_users_text_reaches_enroll_as_it_was_typed(tmp_path):
    flags = [f"--ref={ODD}", f"--id=-{ODD}", f"--grain=note={ODD}", "--grain=roles=[web]"]
    argv = [BIN / "localsalt", "user-data", f"{URL}?{ODD}", *flags]
    done = subprocess.run(argv, capture_output=True, text=True, check=True)
    assert "the image must have localsalt" in done.stderr
    status, calls = run_script(tmp_path, done.stdout, "")
    assert status == 0
    assert "\n".join(["localsalt", "enroll", *flags, f"{URL}?{ODD}", "sync"]) in calls
    assert not list(tmp_path.rglob("ran"))


@pytest.mark.parametrize(("waits", "status"), [(["1", "2"], 0), (["1"], 1)])
def test_it_tries_again_and_then_leaves_that_to_systemd(tmp_path, waits, status):
    third_time = f'[ "$(grep -c ^enroll$ {tmp_path}/calls)" = 3 ]'
    ended, calls = run_script(tmp_path, make().text, third_time, waits)
    assert (ended, calls.count("sleep\n")) == (status, len(waits))
    assert ("start\n--no-block" in calls, "disable\n" in calls) == (bool(status), not status)


def test_a_file_with_a_bom_and_crlf_gives_the_same(tmp_path):
    (tmp_path / "signers").write_text(f"\ufeff{SIGNER}", newline="\r\n")
    made = make(allowed_signers=str(tmp_path / "signers"), **PACKAGE)
    assert (files_of(made.text)["signers"], made.warnings) == (SIGNER, [])
    assert f"--allowed-signers={FOLDER}/signers" in files_of(made.text)["settings"]


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"url": "https://ci:t0ken@example.test/a.git"}, "(the URL)"),
        ({"status_repo": "https://t0ken@example.test/a.git"}, "(--status-repo)"),
        ({"package": "https://example.test/a.deb?sig=t0ken"}, "(--package)"),
        ({"identity": "private"}, "(--identity)"),
        ({"deploy_key": "private"}, "(--deploy-key)"),
    ],
)
def test_credentials_get_a_warning_that_does_not_show_them(tmp_path, monkeypatch, given, named):
    monkeypatch.chdir(tmp_path)
    new_key(tmp_path / "private", "ed25519", "")
    (warning,) = make(**PACKAGE | given).warnings
    assert named in warning and "t0ken" not in warning


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"package": PACKAGE["package"]}, "go together"),
        ({"repository": URL}, "go together"),
        (PACKAGE | {"sha256": "abc"}, "64 hexadecimal"),
        (PACKAGE | {"package": "localsalt.deb"}, "takes an https"),
        (PACKAGE | {"repository": URL, "repository_key": "signers"}, "not both"),
        ({"repository": f"{URL}\ndeb x", "repository_key": "signers"}, "takes an https"),
        ({"repository": URL, "repository_key": "signers"}, "signers: this holds no armored"),
        ({"allowed_signers": "private"}, "private: this holds a private key"),
        ({"deploy_key": "signers"}, "signers: this holds no private key"),
        ({"url": "."}, "is a folder here"),
        ({"grains": ["web"]}, "KEY=VALUE"),
        ({"id": "a\nb"}, "--id cannot be"),
    ],
)
def test_bad_input_is_refused(tmp_path, monkeypatch, given, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "private").write_text(PRIVATE)
    (tmp_path / "signers").write_text(SIGNER)
    with pytest.raises(LocalsaltError, match=cause):
        make(**given)


@pytest.mark.parametrize(
    ("key", "given", "cause"),
    [
        (("ed25519", "hunter22"), {"deploy_key": "key"}, "key: this key has a passphrase"),
        (("ecdsa", "hunter22", "-mPEM"), {"deploy_key": "key"}, "has a passphrase"),
        (("ed25519", "hunter22"), {"identity": "key"}, "has a passphrase"),
        (("ecdsa", ""), {"identity": "key"}, "^key is not"),
        (("ed25519", ""), {"allowed_signers": "key.pub"}, "key.pub: this holds no line such as"),
        (("ed25519", ""), {"known_hosts": "key.pub"}, "key.pub: this holds no line such as"),
    ],
)
def test_a_key_that_no_machine_could_use_is_refused(tmp_path, monkeypatch, key, given, cause):
    monkeypatch.chdir(tmp_path)
    new_key("key", *key)
    with pytest.raises(LocalsaltError, match=cause):
        make(**given)
