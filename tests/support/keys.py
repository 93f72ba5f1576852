"""Real OpenPGP and age keys."""

import shutil
import subprocess
import tempfile
import textwrap
from pathlib import Path

from tests.support.needs import need_program


class Keyring:
    def __enter__(self):
        need_program("gpg")
        self.folder = Path(tempfile.mkdtemp())  # short, since gpg-agent's socket goes in it
        self.run("--passphrase", "", "--quick-generate-key", "pillar", "future-default")
        return self

    def __exit__(self, *exception):
        subprocess.run(["gpgconf", "--homedir", self.folder, "--kill", "all"], check=True)
        shutil.rmtree(self.folder, ignore_errors=True)

    def run(self, *args, stdin=b""):
        command = ["gpg", "--homedir", self.folder, "--batch", *args]
        return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout

    def encrypt(self, text):
        content = text.encode() if isinstance(text, str) else text
        return self.run("--armor", "--encrypt", "-r", "pillar", stdin=content).decode()

    def secret_key(self):
        return self.run("--armor", "--export-secret-keys")


def new_age_key(path):
    """Write a key to `path`, and return its recipient."""
    subprocess.run([need_program("age-keygen"), "-o", path], capture_output=True, check=True)
    return subprocess.check_output(["age-keygen", "-y", path], text=True).strip()


def age_encrypt(text, recipient):
    command = [need_program("age"), "--armor", "-r", recipient]
    return subprocess.check_output(command, input=text, text=True)


def block(key, armour):
    """A YAML line or block that gives `key` the text `armour`."""
    return f"{key}: |\n{textwrap.indent(armour, '  ')}"


def new_ssh_key(path, *options):
    """Write a key to `path`, and return its public half with its comment."""
    command = [need_program("ssh-keygen"), "-q", "-N", "", "-C", "root@web1", *options, "-f", path]
    subprocess.run(command, check=True)
    return Path(f"{path}.pub").read_text().strip()


def sops(*args, key=None, cwd=None, stdin=None, check=True):
    """What the real sops prints, with only the identity file `key` at hand."""
    env = {"HOME": "/nonexistent", "SOPS_DISABLE_VERSION_CHECK": "1"}
    if key:
        is_ssh = "PRIVATE KEY" in Path(key).read_text()
        env["SOPS_AGE_SSH_PRIVATE_KEY_FILE" if is_ssh else "SOPS_AGE_KEY_FILE"] = str(key)
    command = [need_program("sops"), *map(str, args)]
    done = subprocess.run(command, env=env, cwd=cwd, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0 or not check, done.stderr
    return done.stdout if done.returncode == 0 else None


def sops_encrypt(text, recipient, *options, form="yaml"):
    types = ("--input-type", form, "--output-type", form)
    return sops("--encrypt", *types, "--age", recipient, *options, "/dev/stdin", stdin=text)
