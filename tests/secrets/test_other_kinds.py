"""Keys, recipients and patterns that the real sops takes."""

import json
import os
import re
import subprocess
import sys

import pytest

from localsalt.core.errors import PillarError
from localsalt.gitops.orders.answer import Answer, seal, unseal
from localsalt.secrets import age, bech32, postquantum
from localsalt.secrets.editing.document import is_in_step
from localsalt.secrets.editing.rules import parse_rules
from localsalt.secrets.sops.metadata import go_pattern
from tests.support.keys import Keyring, new_ssh_key, sops, sops_encrypt
from tests.support.needs import need_program

KEYS = ["token", "Password", "PASS", "a.b", "axb", "é", "É", "Ω", "鍵", "٣", "a1", "a b", "end\n"]
KEYS += ["end", "x{,2}", "]", "-", "a\nb", "aB", "c", "C", "\v"]
PATTERNS = [
    *("(?i)token|(?i)password", "^a(?i)b|^c", "^(a(?i)b)$|^c", "(?i)^é", "(?i:p)(?-i)ASS", "end$"),
    *(r"end\z", "(?m)end$", "(?s)a.b", r"^\pL$", r"^\p{Lu}+$", r"\PL", r"\p{^L}", r"^[\pN-]"),
    *(
        r"\p{Greek}|\p{Han}",
        r"^[^\P{Ll}c]$",
        "[[:punct:]]",
        "^[[:^alpha:]]",
        "^[[:upper:][:digit:]]",
    ),
    *("(?P<x>a)(?<y>1)", r"\Qa.b\E", r"^\Qa.", "x{,2}", "[]]", r"\x{3a9}|\101", r"\bb", r"^\w$"),
    *(r"\s", r"[^\D]", "(?U)^a.+?b"),
]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_a_pattern_matches_what_it_does_in_sops(laptop, pattern):
    plain = json.dumps(dict.fromkeys(KEYS, "x"))
    sealed = sops_encrypt(plain, laptop.public("me"), "--encrypted-regex", pattern, form="json")
    theirs = [key for key in KEYS if json.loads(sealed)[key] != "x"]
    assert theirs
    assert [key for key in KEYS if go_pattern(pattern, "it").search(key)] == theirs


@pytest.mark.parametrize("pattern", [r"\p{Nope}", "[[:nope:]]", "[a", "(a", "a)", r"\y", "a\\"])
def test_a_bad_pattern_is_named(pattern):
    with pytest.raises(PillarError, match=re.escape(f"path_regex {pattern!r} cannot be used")):
        go_pattern(pattern, "path_regex")


def post_quantum_line():
    return bech32.encode("age-secret-key-pq-", os.urandom(32)).upper()


def post_quantum_key(laptop):
    pytest.importorskip("cryptography", minversion="48")
    line = post_quantum_line()
    laptop.key("pq").write_text(f"{line}\n")
    return postquantum.PrivateKey(line).public


def test_a_library_too_old_for_a_post_quantum_key_is_named(monkeypatch):
    monkeypatch.delattr("cryptography.hazmat.primitives.hpke", raising=False)
    monkeypatch.setitem(sys.modules, "cryptography.hazmat.primitives.hpke", None)
    with pytest.raises(PillarError, match="need a newer `cryptography` library"):
        age.parse_identities(post_quantum_line().encode(), "keys.txt")


def test_post_quantum_keys_work_both_ways_with_sops(laptop):
    laptop.rules(f"creation_rules:\n- age: <me>,<web>,{post_quantum_key(laptop)}\n")
    laptop.write("s.yaml", "a: b\n")
    sops("encrypt", "-i", "s.yaml", cwd=laptop.repo)
    laptop.ok("set", "s.yaml", "c", "d", "-i", laptop.key("pq"))
    assert "new data key" in laptop.ok("rekey", "--remove", laptop.public("web"))
    assert laptop.opened("s.yaml", "pq") == {"a": "b", "c": "d"}
    both = laptop.key("pq").read_bytes() + laptop.key("me").read_bytes()
    assert age.parse_identities(both, "keys.txt")[0].public == laptop.public("me")


def test_an_answer_to_an_order_opens_with_a_mixed_key_file(laptop):
    publics = [post_quantum_key(laptop), laptop.public("me"), laptop.public("web")]
    both = age.parse_identities(laptop.key("pq").read_bytes() + laptop.key("me").read_bytes(), "it")
    answer = Answer("1", "web1", "*", "succeeded", True)
    assert [unseal(seal(answer, public), both) for public in publics] == [answer, answer, None]


@pytest.mark.parametrize("size", [0, 65536, 65537])
def test_a_post_quantum_file_opens_only_whole_and_for_its_key(laptop, size):
    sealed = postquantum.encrypt(bytes(size), [post_quantum_key(laptop)])
    identities = age.read_identities(laptop.key("pq"))
    assert age.decrypt(sealed, identities) == bytes(size)
    with pytest.raises(PillarError, match="damaged"):
        age.decrypt(sealed[:-17], identities)
    post_quantum_key(laptop)
    with pytest.raises(PillarError, match="for other keys"):
        age.decrypt(sealed, age.read_identities(laptop.key("pq")))


# It speaks age's plugin protocol, and hides nothing.
PLUGIN = """
import sys
def read():
    head, body = sys.stdin.readline().split()[1:], ""
    while len(line := sys.stdin.readline().strip()) == 64:
        body += line
    return head, body + line
for head, body in list(iter(read, (["done"], ""))):
    if head == ["wrap-file-key"] or head[:3] == ["recipient-stanza", "0", "toy"]:
        print("->", "file-key 0" if head[1:] else "recipient-stanza 0 toy")
        print(body, flush=True)
        read()
print("-> done\\n", flush=True)
"""


def test_a_plugins_key_works_both_ways_with_sops(laptop):
    program = laptop.top / "age-plugin-toy"
    program.write_text(f"#!{sys.executable} -IS{PLUGIN}")
    program.chmod(0o755)
    line = bech32.encode("age-plugin-toy-", b"1").upper() + "\n"
    laptop.key("toy").write_text(line)
    laptop.key("me").write_text(line + laptop.key("me").read_text())
    laptop.rules(f"creation_rules:\n- age: <me>,<web>,{bech32.encode('age1toy', b'1')}\n")
    env = {
        "PATH": f"{laptop.top}:{os.environ['PATH']}",
        "SOPS_AGE_KEY_FILE": str(laptop.key("toy")),
    }

    def with_plugin(*args):
        whole = env | {"HOME": "/nonexistent", "SOPS_DISABLE_VERSION_CHECK": "1"}
        return subprocess.check_output([need_program("sops"), *args], env=whole, cwd=laptop.repo)

    laptop.write("s.yaml", "a: b\n")
    with_plugin("encrypt", "-i", "s.yaml")
    assert laptop.ok("get", "s.yaml", "a", **env) == "b\n"
    # A colleague with no plugin can do all but make a new data key.
    laptop.ok("set", "s.yaml", "c", "d")
    laptop.ok("rekey", "--add", laptop.public("new"))
    assert "age-plugin-toy" in laptop.refused("rekey", "--remove", laptop.public("web"))
    laptop.ok("rekey", "--remove", laptop.public("web"), **env)
    assert with_plugin("decrypt", "s.yaml") == b"a: b\nc: d\n"


def test_an_openpgp_reader_outlasts_a_revocation_and_is_not_dropped_in_silence(laptop):
    with Keyring() as ring:
        listed = ring.run("--with-colons", "--list-keys").decode()
        fingerprint = re.search(r"^fpr:+(\w+)", listed, re.MULTILINE)[1]
        env = {"GNUPGHOME": str(ring.folder), "SOPS_DISABLE_VERSION_CHECK": "1"}
        laptop.rules(f"creation_rules:\n- age: [<me>, <web>]\n  pgp: {fingerprint.lower()}\n")
        laptop.ok("set", "s.yaml", "a", "b", **env)
        laptop.ok("rekey", "--remove", laptop.public("web"), **env)
        command = [need_program("sops"), "decrypt", laptop.repo / "s.yaml"]
        env |= {"PATH": os.environ["PATH"], "HOME": "/nonexistent"}
        assert subprocess.check_output(command, env=env) == b"a: b\n"
    assert f"pgp:{fingerprint}" in laptop.ok("who", "--check")
    laptop.rules("creation_rules:\n- age: [<me>]\n")
    assert f"removed pgp:{fingerprint}; new data key" in laptop.ok("rekey")


@pytest.mark.parametrize(
    ("in_rule", "kind", "in_file"),
    [
        (
            "kms: arn:aws:kms:r:1:key/K+arn:aws:iam::1:role/x",
            "kms",
            {"arn": "arn:aws:kms:r:1:key/K"},
        ),
        ("gcp_kms: projects/p/cryptoKeys/K", "gcp_kms", {"resource_id": "projects/p/cryptoKeys/K"}),
        (
            "azure_keyvault: https://v.invalid/keys/K/",
            "azure_kv",
            {"vault_url": "https://v.invalid", "name": "K", "version": "1"},
        ),
        (
            "hc_vault_transit_uri: http://v.invalid/v1/sops/keys/K",
            "hc_vault",
            {"vault_address": "http://v.invalid", "engine_path": "sops", "key_name": "K"},
        ),
    ],
)
def test_a_services_key_is_compared_by_its_name(in_rule, kind, in_file):
    found = {kind: [in_file | {"enc": "x"}]}
    for text, expected in ((in_rule, True), (in_rule.replace("K", "other"), False)):
        rule = parse_rules(".sops.yaml", f"creation_rules:\n- {text}\n").rules[0]
        assert is_in_step(found, rule) is expected


def test_keys_are_found_where_sops_finds_them(laptop):
    (laptop.top / "home/.ssh").mkdir(parents=True)
    public = new_ssh_key(laptop.top / "home/.ssh/id_ed25519", "-t", "ed25519", "-N", "open sesame")
    laptop.rules(f"creation_rules:\n- age: [<me>, {public}]\n")
    laptop.ok("set", "s.sls", "a", "b")
    asker = laptop.top / "ask"
    asker.write_text('#!/bin/sh\necho "$ANSWER"\n')
    asker.chmod(0o755)
    env = {"SOPS_AGE_KEY_FILE": "", "SSH_ASKPASS": str(asker), "SSH_ASKPASS_REQUIRE": "force"}
    assert laptop.ok("get", "s.sls", "a", ANSWER="open sesame", **env) == "b\n"
    assert "needs its passphrase" in laptop.refused("get", "s.sls", "a", ANSWER="no", **env)
    assert (
        laptop.ok("get", "s.sls", "a", SOPS_AGE_KEY_CMD=f"cat {laptop.key('me')}", **env) == "b\n"
    )
