"""Converge a scratch folder from a new Git repository, then repair a drifted file. No root."""

import base64
import json
import secrets
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import pyrage


def say(text: str) -> None:
    print(f"\n== {text}", flush=True)


def encrypted(text: str, key: pyrage.x25519.Identity) -> str:
    """What `age --armor` would print."""
    body = base64.b64encode(pyrage.encrypt(text.encode(), [key.to_public()])).decode()
    lines = "\n".join(textwrap.wrap(body, 64))
    return f"-----BEGIN AGE ENCRYPTED FILE-----\n{lines}\n-----END AGE ENCRYPTED FILE-----\n"


def make_repository(repo: Path, ciphertext: str) -> None:
    shutil.copytree(Path(__file__).parent / "repo", repo)
    pillar = f"database_password: |\n{textwrap.indent(ciphertext, '  ')}"
    (repo / "pillar/secrets.sls").write_text(pillar)
    git = ["git", "-C", repo, "-c", "user.name=demo", "-c", "user.email=demo@example.org"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-q", "--no-gpg-sign", "-m", "Demo"]):
        subprocess.run([*git, *command], check=True)
    print(pillar, end="")


def make_config(top: Path, key: pyrage.x25519.Identity) -> None:
    (top / "age.key").write_text(f"{key}\n")
    config = {
        "id": "demo",
        "root_dir": str(top),
        "file_roots": {},
        "pillar_roots": {},
        "grains": {"demo_folder": str(top / "site")},
        "localsalt": {"age_identity": str(top / "age.key")},
    }
    (top / "minion").write_text(json.dumps(config))


def main(top: Path) -> None:
    def apply(*flags: str) -> None:
        command = ["-m", "localsalt", "-c", top, "apply", (top / "repo").as_uri(), *flags]
        subprocess.run([sys.executable, *command], check=True)

    key, password = pyrage.x25519.Identity.generate(), secrets.token_hex(8)
    say("A Git repository, with an encrypted value in its pillar")
    make_repository(top / "repo", encrypted(password, key))
    make_config(top, key)

    say("localsalt apply URL")
    apply()
    if json.loads((top / "site/database.json").read_text())["password"] != password:
        sys.exit("database.json does not hold the decrypted password")
    print("database.json holds the decrypted password.")

    say("Again: nothing to do")
    apply()

    page = top / "site/index.html"
    wanted = page.read_text()
    page.write_text("<h1>Edited by hand</h1>\n")
    say("After an edit by hand: localsalt apply URL --test")
    apply("--test")

    say("The repair")
    apply()
    if page.read_text() != wanted:
        sys.exit("index.html was not repaired")
    print(f"index.html is back to: {wanted}", end="")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="localsalt-demo-") as scratch:
        main(Path(scratch))
