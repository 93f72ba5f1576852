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
