"""What is asked of an authority, and how certbot is told."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.modules.file.arguments import Permissions, absolute

REFUSED = dict.fromkeys(
    ("tls_sni_01_port", "tls_sni_01_address"), "certbot no longer has that challenge"
)
_MOST_DAYS = 36500


class Request(NamedTuple):
    """The arguments of `acme.cert`.

    Arguments:
        name: The certificate's first DNS name.
        aliases: A list of its further DNS names.
        email: The address for the account with the authority. Without it, the account has none.
        webroot: The folder that a web server serves, from which the challenge is answered. True
            leaves the folder to certbot's cli.ini.
        test_cert: Ask the staging service of Let's Encrypt.
        renew: How many days before it expires to renew it. By default that is when a third of its
            life is left, and it is never in the first third. `force` renews one that is two days
            old.
        keysize: The size of the key in bits, which also chooses RSA.
        server: The URL of another authority's directory.
        owner: The owner of the private key.
        group: The group of the private key.
        mode: The mode of the private key. One that lets others in is an error.
        certname: The name of its folder in /etc/letsencrypt/live. By default it is `name`.
        preferred_challenges: The kinds of challenge to prefer, such as `http` or `dns`.
        http_01_port: The port on which certbot's own server listens.
        http_01_address: The address on which certbot's own server listens.
        dns_plugin: The DNS plugin of certbot that answers the challenge, such as `cloudflare`.
        dns_plugin_credentials: The path of that plugin's credentials.
        dns_plugin_propagate_seconds: How long that plugin waits for its record to spread.
        manual_auth_hook: A command that answers the challenge.
        manual_cleanup_hook: A command that tidies up after `manual_auth_hook`.
    """

    name: str
    aliases: Any = None
    email: str | None = None
    webroot: Any = None
    test_cert: bool = False
    renew: Any = None
    keysize: Any = None
    server: str | None = None
    owner: Any = "root"
    group: Any = "root"
    mode: Any = "0640"
    certname: str | None = None
    preferred_challenges: Any = None
    http_01_port: Any = None
    http_01_address: str | None = None
    dns_plugin: str | None = None
    dns_plugin_credentials: str | None = None
    dns_plugin_propagate_seconds: Any = None
    manual_auth_hook: str | None = None
    manual_cleanup_hook: str | None = None

    @property
    def stored_as(self) -> str:
        return self.certname or self.name

    def names(self) -> list[str]:
        """The DNS names as an authority writes them, with `name` first."""
        given = [self.name, *as_list(self.aliases or None)]
        names = [part.strip().lower().rstrip(".") for it in given for part in str(it).split(",")]
        for name in names:
            if not re.fullmatch(r"(\*\.)?[a-z0-9_][a-z0-9_.-]*", name):
                raise UsageError(f"{name!r} is not a DNS name in ASCII")
        return list(dict.fromkeys(names))

    def permissions(self) -> Permissions:
        """Those of the private key."""
        wanted = Permissions.given(self.owner, self.group, self.mode or "0640")
        if (wanted.mode or 0) & 0o007:
            raise UsageError(f"mode {self.mode} would open the private key to all; set group")
        return wanted

    def options(self) -> list[str]:
        """For `certbot certonly`. Each value is joined to its flag, so none is taken for one."""
        if self.server and self.test_cert:
            raise UsageError("give only one of server and test_cert")
        if self.keysize and not str(self.keysize).isdigit():
            raise UsageError(f"keysize must be a number of bits, not {self.keysize!r}")
        values = {
            "cert-name": self.stored_as,
            "domains": ",".join(self.names()),
            "server": self.server,
            "email": self.email,
            "key-type": self.keysize and "rsa",
            "rsa-key-size": self.keysize,
            "preferred-challenges": ",".join(map(str, as_list(self.preferred_challenges))),
            "http-01-port": self.http_01_port,
            "http-01-address": self.http_01_address,
            **self._authenticator(),
        }
        options = [f"--{flag}={value}" for flag, value in values.items() if value]
        if self.test_cert:
            options.append("--test-cert")
        if not self.email:
            options.append("--register-unsafely-without-email")
        return options

    def _authenticator(self) -> dict[str, Any]:
        if sum(map(bool, (self.webroot, self.dns_plugin, self.manual_auth_hook))) > 1:
            raise UsageError("give only one of webroot, dns_plugin and manual_auth_hook")
        if self.manual_cleanup_hook and not self.manual_auth_hook:
            raise UsageError("manual_cleanup_hook needs manual_auth_hook")
        if self.dns_plugin:
            plugin = f"dns-{self.dns_plugin.removeprefix('dns-')}"
            return {
                "authenticator": plugin,
                f"{plugin}-credentials": self.dns_plugin_credentials,
                f"{plugin}-propagation-seconds": self.dns_plugin_propagate_seconds,
            }
        if self.dns_plugin_credentials or self.dns_plugin_propagate_seconds:
            raise UsageError("the dns_plugin_* arguments need dns_plugin")
        if self.webroot:
            folder = None if self.webroot is True else absolute(self.webroot)
            return {"authenticator": "webroot", "webroot-path": folder}
        if self.manual_auth_hook:
            return {
                "authenticator": "manual",
                "manual-auth-hook": self.manual_auth_hook,
                "manual-cleanup-hook": self.manual_cleanup_hook,
            }
        return {"authenticator": "standalone"}


def is_forced(renew: Any) -> bool:
    return renew is True or str(renew).lower() == "force"


def days_of(renew: Any) -> float | None:
    """How many days before expiry `renew` asks for; None if it gives no number."""
    if renew is None or renew is False or is_forced(renew):
        return None
    if not re.fullmatch(r"\d+(\.\d+)?", str(renew)):
        raise UsageError(f"renew must be a number of days, or force, not {renew!r}")
    return min(float(renew), _MOST_DAYS)
