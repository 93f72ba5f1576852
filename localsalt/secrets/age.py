"""age files, decrypted in this process."""

from __future__ import annotations

import contextlib
import shlex
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyrage

from localsalt.core.context import Context, Key
from localsalt.core.errors import (
    AWAITING_REKEY,
    KEY_REVOKED,
    LocalsaltError,
    NotARecipientError,
    PillarError,
    describe,
)
from localsalt.core.redact import Secrets
from localsalt.secrets.placeholders import path_in_repository

_IDENTITIES: Key[list[Identity]] = Key("the age keys of a file")
_SHORTEST_KEY_LINE = 40  # the short last line of an SSH key holds only its comment


class Identity(NamedTuple):
    """A private key, and its public half as a recipient."""

    key: Any  # pyrage's, or one of ours that has a method `decrypt`
    public: str  # empty for a plugin's key whose file does not give it
    may_ask: bool = False  # using it may take a passphrase, a PIN or a touch

    def __repr__(self) -> str:
        return f"Identity({self.public})"


def decrypt_file(ctx: Context, armour: str) -> str:
    return unlock(armour, host_identities(ctx)).decode(errors="surrogateescape")


def unlock(armour: str, identities: list[Identity]) -> bytes:
    return decrypt(armour.encode(errors="replace"), identities)


def decrypt(content: bytes, identities: list[Identity]) -> bytes:
    """What an age file says, armoured or not."""
    keys = [identity.key for identity in identities]
    ours = [key for key in keys if hasattr(key, "decrypt")]
    try:
        return bytes(pyrage.decrypt(content, [key for key in keys if key not in ours]))
    except (pyrage.DecryptError, OSError) as error:
        if "No matching keys" not in str(error):
            raise PillarError(f"the age data is damaged: {error}") from None
    for key in ours:
        plain: bytes | None = key.decrypt(without_armour(content))
        if plain is not None:
            return plain
    raise NotARecipientError("it is encrypted for other keys")


def without_armour(content: bytes) -> bytes:
    import base64

    if not content.lstrip().startswith(b"-----BEGIN AGE"):
        return content
    try:
        return base64.b64decode(content.split(b"-----")[2])
    except (ValueError, IndexError):
        raise PillarError("the age data is damaged") from None


def host_identities(ctx: Context) -> list[Identity]:
    path = ctx.config.settings.age_identity
    if path is None:
        raise PillarError("no key is set: name its file as `age_identity` under `localsalt:`")
    return ctx.once(_IDENTITIES, lambda: _read_and_mask(path, ctx.secrets), path)


def _read_and_mask(path: str, secrets: Secrets) -> list[Identity]:
    """The host's keys. They open every secret, so they are masked as one is."""
    content = _read_key_file(path)
    identities = parse_identities(content, path)
    secrets.add_private_key(content)
    for line in content.decode("utf-8-sig", errors="replace").splitlines():
        if len(line) >= _SHORTEST_KEY_LINE and not line.lstrip().startswith(("#", "-----")):
            secrets.add(line.strip())
    return identities


def rekey_command(public: str, *files: str) -> str:
    """What makes the key `public` a recipient, as it is typed in a shell."""
    return shlex.join(["localsalt", "secret", "rekey", "--add", public, *files])


def awaiting_rekey(ctx: Context, origin: str, subject: str = "this file") -> str:
    """The cause to give when the host's key is not among the recipients in `origin`."""
    known = origin not in ("pillar", "pillar=")
    files = [path_in_repository(origin)] if known else []
    publics = [identity.public for identity in host_identities(ctx)]
    problem = (
        f"{AWAITING_REKEY}: the key in {ctx.config.settings.age_identity} cannot read {subject}"
    )
    if _is_revoked(ctx, publics, path_in_repository(origin)):
        return f"{problem}; {KEY_REVOKED}, and must not be added again"
    command = rekey_command(publics[0] or "KEY", *files)
    return f"{problem}; in the repository, run `{command}`, then commit and push"


def _is_revoked(ctx: Context, publics: list[str], path: str) -> bool:
    """Whether a `.sops.yaml` above `path`, in this revision, has one of the keys as revoked."""
    from localsalt.secrets.editing.names import parse_names

    top = ctx.sources.top
    folders = path.split("/")[:-1]
    for depth in range(len(folders) + 1) if top else ():
        name = "/".join([*filter(None, folders[:depth]), ".sops.yaml"])
        with contextlib.suppress(LocalsaltError, OSError):  # the cause at hand matters more
            found = top.find(name) if top else None
            names = parse_names(found.read().decode("utf-8-sig", "replace") if found else "", name)
            if any(map(names.is_revoked, publics)):
                return True
    return False


def read_identities(path: str) -> list[Identity]:
    """The keys of an `age-keygen` file, or an OpenSSH private key."""
    return parse_identities(_read_key_file(path), path)


def _read_key_file(path: str) -> bytes:
    try:
        with open(path, "rb") as stream:
            return stream.read()
    except OSError as error:
        raise PillarError(f"cannot read the age identity {describe(error)}") from None


def parse_identities(content: bytes, name: str) -> list[Identity]:
    text = content.decode("utf-8-sig", errors="replace")
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    try:
        if "PRIVATE KEY-----" in text:
            return [_ssh_identity("".join(f"{line}\n" for line in lines).encode(), name)]
        found = list(_age_identities(lines))
    except (pyrage.IdentityError, ValueError):
        found = []
    if not found:
        raise PillarError(f"{name} is not an age key, or an ed25519 or RSA key from OpenSSH")
    # The first is the one to give to others, so the kinds that all can encrypt for lead.
    return sorted(found, key=lambda it: (it.may_ask, hasattr(it.key, "decrypt")))


def _age_identities(lines: list[str]) -> Iterator[Identity]:
    announced = ""  # by a comment such as `# Recipient: age1yubikey1...`
    for line in lines:
        if line.startswith("#"):
            announced = line.split()[-1] if line.split()[-1].startswith("age1") else announced
            continue
        for word in line.split():
            yield _age_identity(word, announced)
            announced = ""


def _age_identity(text: str, announced: str) -> Identity:
    if text.startswith("AGE-PLUGIN-"):
        from localsalt.secrets.plugins import PluginKey

        return Identity(PluginKey(text), announced, may_ask=True)
    if text.startswith("AGE-SECRET-KEY-PQ-"):
        from localsalt.secrets.postquantum import PrivateKey

        hybrid = PrivateKey(text)
        return Identity(hybrid, hybrid.public)
    key = pyrage.x25519.Identity.from_str(text)
    return Identity(key, str(key.to_public()))


def _ssh_identity(content: bytes, name: str) -> Identity:
    try:
        key = pyrage.ssh.Identity.from_buffer(content)
    except pyrage.IdentityError as error:
        if "must be decrypted" in str(error):
            raise PillarError(f"{name} has a passphrase; use a key that has none") from None
        raise
    return Identity(key, ssh_public(content))


def ssh_public(content: bytes) -> str:
    """The public half of an SSH private key. In OpenSSH's format no passphrase hides it."""
    import base64

    if b"OPENSSH PRIVATE KEY" not in content:
        from cryptography.hazmat.primitives import serialization as keys

        public = keys.load_pem_private_key(content, None).public_key()
        return public.public_bytes(keys.Encoding.OpenSSH, keys.PublicFormat.OpenSSH).decode()
    rest = base64.b64decode(content.split(b"-----")[2]).removeprefix(b"openssh-key-v1\0")
    for _ in ("cipher", "key derivation", "its options"):
        rest = _field(rest)[1]
    blob = _field(rest[4:])[0]  # after the number of keys
    return f"{_field(blob)[0].decode()} {base64.b64encode(blob).decode()}"


def _field(content: bytes) -> tuple[bytes, bytes]:
    """SSH's length-prefixed string, and what follows it."""
    end = 4 + int.from_bytes(content[:4])
    return content[4:end], content[end:]


def bare(recipient: str) -> str:
    """A recipient without the comment that follows an SSH key, for comparing."""
    return " ".join(recipient.split()[:2])
