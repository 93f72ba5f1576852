"""acme.cert, with Debian's certbot and the authority pebble on a test host's loopback."""

import json
import sys
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization

from localsalt.modules.acme import attempts
from localsalt.modules.acme.stored import Certificate

SERVER = "https://localhost:14000/dir"
LIVE = "/etc/letsencrypt/live/web.test"
ASKED = {"server": SERVER, "http_01_port": 5002, "group": "www-data"}
PEBBLE = {
    "listenAddress": "127.0.0.1:14000",
    "certificate": "/root/tls.pem",
    "privateKey": "/root/tls.key",
    "httpPort": 5002,
    "tlsPort": 5001,
}


def start_pebble(host):
    host.write("/root/pebble.json", json.dumps({"pebble": PEBBLE}))
    host.sh("""
        systemd-run -u pebble -E PEBBLE_VA_NOSLEEP=1 -E PEBBLE_WFE_NONCEREJECT=0 \
            -E PEBBLE_AUTHZREUSE=100 pebble -config /root/pebble.json
        timeout 120 bash -c 'until : </dev/tcp/127.0.0.1/14000; do sleep 0.1; done' 2>/dev/null
    """)


@pytest.fixture
def web(host):
    """A host with certbot, which trusts pebble's port and counts how often it is started."""
    host.sh("systemctl mask certbot.timer")  # it would name an outside host
    host.install("certbot", "pebble")
    host.sh("""
        echo '127.0.0.1 web.test www.web.test' >>/etc/hosts
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost \
            -addext subjectAltName=DNS:localhost -keyout /root/tls.key -out /root/tls.pem
        touch /root/starts
    """)
    script = 'echo >>/root/starts; REQUESTS_CA_BUNDLE=/root/tls.pem exec /usr/bin/certbot "$@"'
    host.write("/usr/local/bin/certbot", f"#!/bin/sh\n{script}\n")
    host.sh("chmod +x /usr/local/bin/certbot")
    return host


def make_old(host):
    """Put in a copy of the certificate that has 20 of its 90 days left."""
    real = x509.load_pem_x509_certificate(host.read(f"{LIVE}/cert.pem").encode())
    key = serialization.load_pem_private_key(host.read(f"{LIVE}/privkey.pem").encode(), None)
    now = datetime.now(UTC)
    names = real.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    start, end = now - timedelta(days=70), now + timedelta(days=20)
    builder = x509.CertificateBuilder(real.issuer, real.subject, key.public_key(), 1, start, end)
    aged = builder.add_extension(names, False).sign(key, hashes.SHA256())
    host.write(f"{LIVE}/cert.pem", aged.public_bytes(serialization.Encoding.PEM))


def test_certbot_gets_and_renews_a_certificate_from_pebble(web):
    def shown():
        return web.sh(f"openssl x509 -in {LIVE}/cert.pem -noout -text || true")

    def starts():
        return len(web.read("/root/starts"))

    def key_access():
        return web.sh(f"stat -Lc '%U %G %a' {LIVE}/privkey.pem").strip()

    # An authority that was not reached has counted nothing, so the next run need not wait.
    offline = web.state("acme.cert", "web.test", **ASKED)
    assert (offline["result"], starts()) == (False, 1), offline
    start_pebble(web)

    got = web.three_step("acme.cert", "web.test", probe=shown, **ASKED)
    assert "Pebble Intermediate CA" in shown()
    assert got["changes"]["new"]["subject_alt_names"] == ["web.test"]
    assert (starts(), key_access()) == (2, "root www-data 640")
    assert web.read(f"{LIVE}/privkey.pem").splitlines()[1] not in json.dumps(got)

    # What certbot's timer has renewed is a change, so that a watching server is reloaded.
    make_old(web)
    web.sh(f"chmod 644 {LIVE}/privkey.pem")
    noticed = web.state("acme.cert", "web.test", renew=10, **ASKED)["changes"]
    assert (noticed["new"]["serial_number"], noticed["mode"], starts()) == ("1", "0640", 2)

    assert web.function("acme.needs_renewal", "web.test") is True
    renewed = web.three_step("acme.cert", "web.test", probe=shown, **ASKED)["changes"]
    assert renewed["new"]["not_after"] > renewed["old"]["not_after"]
    assert (starts(), key_access()) == (3, "root www-data 640")

    assert web.state("acme.cert", "web.test", aliases=["WWW.web.test"], **ASKED)["result"]
    assert "DNS:www.web.test" in shown()
    assert web.function("acme.certs") == ["web.test"]

    # This name does not resolve. The authority hears of it once, and the certificate stays.
    before = shown()
    first = web.state("acme.cert", "web.test", aliases=["typo.test"], **ASKED)
    second = web.state("acme.cert", "web.test", aliases=["typo.test"], **ASKED)
    assert (first["result"], second["result"], starts(), shown()) == (False, False, 5, before)
    assert "Domain: typo.test" in first["comment"]
    assert "not asked again until" in second["comment"]
    assert "Domain: typo.test" in second["comment"]

    # As after a rollback with no network: a name to spare is no failure.
    web.sh("systemctl stop pebble")
    spare = web.state("acme.cert", "web.test", **ASKED)
    assert (spare["result"], spare["changes"], shown()) == (True, {}, before)
    assert "no longer wanted" in spare["comment"]

    moved = web.state("acme.cert", "web.test", test=True, server="https://localhost:1/dir")
    assert "another authority" in moved["comment"]

    web.sh(f"rm {LIVE}/privkey.pem")
    damaged = web.state("acme.cert", "web.test", **ASKED)
    assert (damaged["result"], starts()) == (False, 6)
    assert "/etc/letsencrypt/renewal/web.test.conf" in damaged["comment"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"mode": "0644"}, "open the private key"),
        ({"aliases": ["a b"]}, "not a DNS name"),
        ({"certname": "../x"}, "cannot be the name"),
        ({"renew": "soon"}, "number of days"),
        ({"test_cert": True}, "only one of server and test_cert"),
        ({"webroot": "/srv", "dns_plugin": "rfc2136"}, "only one of webroot"),
        ({"tls_sni_01_port": 443}, "tls_sni_01_port"),
    ],
)
def test_a_dry_run_finds_a_wrong_argument(shared_host, arguments, said):
    result = shared_host.state("acme.cert", "web.test", test=True, server=SERVER, **arguments)
    assert result["result"] is False
    assert said in result["comment"]


def test_a_bake_leaves_the_certificate_to_the_first_boot(shared_host):
    script = f"""
from localsalt.core.config.load import load_config
from localsalt.core.redact import Secrets
from localsalt.engine.state import run_function
from localsalt.gitops.minion import new_context

ctx = new_context(load_config("/etc/salt"), Secrets())._replace(live=False)
print(run_function(ctx, "acme.cert", dict(name="web.test", server="{SERVER}"))["deferred"])
"""
    shared_host.sh("mkdir -p /etc/salt")
    assert shared_host.run(sys.executable, "-c", script).stdout == "True\n"


@pytest.mark.parametrize(("days", "due"), [(None, 60), (14, 76), (60, 30), (365, 30)])
def test_a_new_certificate_is_never_due_at_once(days, due):
    start = datetime(2030, 1, 1, tzinfo=UTC)
    certificate = Certificate([], "", "1", start, start + timedelta(days=90), None)
    assert certificate.renewal_date(days) == start + timedelta(days=due)


@pytest.mark.parametrize(("succeeds", "most"), [(True, 4), (False, 13)])
def test_a_week_of_runs_asks_the_authority_a_few_times(site, monkeypatch, succeeds, most):
    config, asked = site.context().config, 0
    for now in range(10**9, 10**9 + 7 * 24 * 3600, 600):
        monkeypatch.setattr(attempts.time, "time", lambda now=now: now)
        history = attempts.Attempts(config, ["--domains=web.test"])
        if history.reason_to_wait() is None:
            asked += 1
            history.note_success() if succeeds else history.note_failure("no")
    assert asked == most
