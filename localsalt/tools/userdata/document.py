"""Builds the cloud-config. Users' words reach the host only as quoted words or as files."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from importlib import resources
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import yaml

from localsalt.core import saltyaml
from localsalt.core.errors import Location, UsageError
from localsalt.fileserver.git.address import is_path
from localsalt.secrets.age import parse_identities
from localsalt.tools.enroll.dropin import has_credentials
from localsalt.tools.enroll.enroll import Options
from localsalt.tools.enroll.grains import parse_grains
from localsalt.tools.enroll.probe import checked_address

FOLDER = "/var/lib/localsalt-enroll"
UNIT = "localsalt-enroll.service"
_UNIT_TEXT = f"""\
[Unit]
Description=Install localsalt and enroll this host
Wants=network-online.target
After=network-online.target
StartLimitIntervalSec=0
[Service]
ExecStart=/bin/sh {FOLDER}/enroll.sh
Restart=on-failure
RestartSec=300
RestartPreventExitStatus=78
[Install]
WantedBy=multi-user.target
"""
_WAITS = ("5", "10", "20", "40", "80", "160")  # seconds, while cloud-init still waits
_SMALLEST_LIMIT = 16 * 1024  # EC2's, in bytes
# A line of signers or of known hosts. That of a .pub file lacks the name in front.
_NAMED_KEY = r"(?m)^[ \t]*[^#\s][^\n]*[ \t](ssh|ecdsa|sk)-\S+[ \t]+AAAA[\w+/]{20}"
# PEM says so in words. OpenSSH's format starts with the name of a cipher, or `none`, in base64.
_HAS_PASSPHRASE = r"[ ,]ENCRYPTED\b|b3BlbnNzaC1rZXktdjEAAAAA(?!BG5vbm)"


class Request(NamedTuple):
    enroll: Options
    package: str | None = None
    sha256: str | None = None
    repository: str | None = None
    repository_key: str | None = None
    deploy_key: str | None = None
    known_hosts: str | None = None


class UserData:
    """Making one checks the request and reads its files. Nothing is fetched."""

    def __init__(self, request: Request) -> None:
        self._files: list[dict[str, Any]] = []
        self._credentials: list[str] = []  # the flags that hold some
        self.warnings: list[str] = []
        settings = [f"{key}={shlex.quote(it)}" for key, it in self._source(request).items()]
        command = shlex.join(["localsalt", "enroll", *self._arguments(request.enroll)])
        self._add_ssh_files(request)
        self._add("settings", "\n".join([*settings, "enroll() {", f"    {command}", "}", ""]))
        self._add("enroll.sh", resources.files(__package__).joinpath("enroll.sh").read_text())
        self._add(f"/etc/systemd/system/{UNIT}", _UNIT_TEXT, permissions="0644")
        commands = [["systemctl", "enable", UNIT], ["sh", f"{FOLDER}/enroll.sh", *_WAITS]]
        self.text = _cloud_config({"write_files": self._files, "runcmd": commands})
        if self._credentials:
            self.warnings.append(
                f"this holds credentials ({', '.join(self._credentials)}), and every process on "
                "the machine, and your cloud's console, can read user-data"
            )
        if len(self.text) > _SMALLEST_LIMIT:
            self.warnings.append("this is over 16 KiB, which EC2 takes only after gzip")

    def _add(self, name: str, content: str, **more: Any) -> None:
        path = os.path.join(FOLDER, name)
        self._files.append({"path": path, "permissions": "0600", **more, "content": content})

    def _source(self, request: Request) -> dict[str, str]:
        """The script's settings for where localsalt comes from."""
        if (request.package is None) != (request.sha256 is None):
            raise UsageError("--package and --sha256 go together; `sha256sum FILE` gives the hash")
        if (request.repository is None) != (request.repository_key is None):
            raise UsageError("--repository and --repository-key go together")
        if request.package is not None and request.repository is not None:
            raise UsageError("give --package or --repository, not both")
        if request.package is not None:
            if not re.fullmatch("[0-9a-fA-F]{64}", str(request.sha256)):
                raise UsageError("--sha256 takes 64 hexadecimal digits")
            url = self._web_address(request.package, "--package")
            if urlsplit(url).path.endswith((".tar.gz", ".tgz")):
                raise UsageError("--package takes a .deb or an .rpm, not a tarball")
            return {"package": url, "sha256": str(request.sha256).lower()}
        if request.repository is not None:
            url = self._web_address(request.repository, "--repository").rstrip("/")
            if re.search(r"""[#?$"'\[\]]""", urlsplit(url)._replace(netloc="").geturl()):
                raise UsageError("--repository takes a folder's URL; percent-encode odd characters")
            key = _read(str(request.repository_key), "BEGIN PGP PUBLIC", "armored public key")
            self._add("repository.asc", key)
            mode = "600" if "--repository" in self._credentials else "644"
            return {"repository": url, "list_mode": mode}
        self.warnings.append("with no --package or --repository, the image must have localsalt")
        return {}

    def _web_address(self, url: str, flag: str) -> str:
        if not re.fullmatch(r"(https?://[^/\s]+|file://(?=/))\S*", url) or not url.isprintable():
            raise UsageError(f"{flag} takes an https, http or file URL, with no spaces")
        parts = urlsplit(url)
        if "@" in parts.netloc or parts.query:  # a query is often a signed link's token
            self._credentials.append(flag)
        return url

    def _git_address(self, url: str, what: str) -> str:
        url = url.strip()
        checked_address(url, what)
        if is_path(url) and not os.path.isabs(url):
            raise UsageError(f"{what} is a folder here; give a URL that the new machine can reach")
        if has_credentials(url):
            self._credentials.append(what)
        return url

    def _arguments(self, options: Options) -> Iterator[str]:
        """Those of `localsalt enroll`."""
        url = self._git_address(options.url, "the URL")
        texts = [("--ref", options.ref), ("--id", options.id)]
        for flag, text in [*texts, *(("--grain", grain) for grain in options.grains)]:
            if text is None:
                continue
            if not text or text != text.strip() or not text.isprintable():
                raise UsageError(f"{flag} cannot be {text!r}")
            yield f"{flag}={text}"
        parse_grains(options.grains)
        if options.status_repo is not None:
            yield f"--status-repo={self._git_address(options.status_repo, '--status-repo')}"
        if options.allowed_signers is not None:
            what = "line such as `ops@example.org ssh-ed25519 AAAA...`"
            self._add("signers", _read(options.allowed_signers, _NAMED_KEY, what))
            yield f"--allowed-signers={FOLDER}/signers"
        if options.identity is not None:
            key = self._private_key(options.identity, "--identity", "AGE-SECRET-KEY-|PRIVATE KEY-")
            parse_identities(key.encode(), options.identity)  # or it would fail on each machine
            self._add("identity", key)
            yield f"--identity={FOLDER}/identity"
        yield url

    def _add_ssh_files(self, request: Request) -> None:
        if request.deploy_key is not None:
            key = self._private_key(request.deploy_key, "--deploy-key", "PRIVATE KEY-")
            self._add("/root/.ssh/id_ed25519", key)  # ssh reads any kind of key under this name
        if request.known_hosts is not None:
            known = _read(request.known_hosts, _NAMED_KEY, "line such as ssh-keyscan prints")
            self._add("/etc/ssh/ssh_known_hosts", known, permissions="0644", append=True)
        urls = filter(None, [request.enroll.url, request.enroll.status_repo])
        if any(checked_address(url.strip()).scheme == "ssh" for url in urls):
            given = {"--deploy-key": request.deploy_key, "--known-hosts": request.known_hosts}
            self.warnings += [
                f"Git over SSH needs {flag}, unless the image has that file"
                for flag, file in given.items()
                if file is None
            ]

    def _private_key(self, path: str, flag: str, pattern: str) -> str:
        self._credentials.append(flag)
        key = _read(path, pattern, "private key", is_public=False)
        if re.search(_HAS_PASSPHRASE, key):
            raise UsageError("this key has a passphrase, and nobody would type it", Location(path))
        return key


def _read(path: str, pattern: str, what: str, is_public: bool = True) -> str:
    """A file's text, without a BOM or CRs. It must hold `what`, which `pattern` finds."""
    with open(path, "rb") as stream:
        lines = saltyaml.decode(stream.read(), path).splitlines()
    text = "".join(f"{line}\n" for line in lines)
    if is_public and "PRIVATE KEY" in text:
        raise UsageError("this holds a private key; give the public one", Location(path))
    if not re.search(pattern, text):
        raise UsageError(f"this holds no {what}", Location(path))
    return text


class _Dumper(yaml.SafeDumper):
    """Writes a file's content as a block, so that it can be read."""

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _cloud_config(data: dict[str, Any]) -> str:
    return "#cloud-config\n" + yaml.dump(data, Dumper=_Dumper, sort_keys=False)
