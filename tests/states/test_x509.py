"""The x509 states, with openssl as the judge of what they make."""

import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from localsalt.modules.x509 import values
from localsalt.states.x509 import renewal
from tests.agent.drift.conftest import Watched
from tests.support.edge import not_bad

CA = """
WORK/ca.key: {x509.private_key_managed: [algo: ec]}
WORK/ca.crt:
  x509.certificate_managed:
    - signing_private_key: WORK/ca.key
    - CN: Shop CA
    - basicConstraints: critical, CA:true
    - keyUsage: critical, keyCertSign, cRLSign
    - subjectKeyIdentifier: hash
    - days_valid: 3650
"""
LEAF = """
WORK/tls.key: {x509.private_key_managed: [algo: ec, keysize: 256, backup: minion]}
WORK/tls.crt:
  x509.certificate_managed:
    - signing_private_key: WORK/ca.key
    - signing_cert: WORK/ca.crt
    - private_key: WORK/tls.key
    - CN: shop17
    - subjectAltName: DNS:shop17.test, IP:192.0.2.10
    - authorityKeyIdentifier: keyid
"""
ROTATING = LEAF.replace("backup: minion", "new: true, prereq: [x509: WORK/tls.crt]")
PASSPHRASE = "tangerine-7-harbour"
START = datetime(2030, 6, 1, tzinfo=UTC)


class Shop:
    """A site with a CA, and a key and a certificate that it has signed."""

    def __init__(self, site):
        self.site, self.work = site, site.work
        self.signer = {
            "signing_private_key": self.work / "ca.key",
            "signing_cert": self.work / "ca.crt",
        }
        self.leaf = self.signer | {"private_key": self.work / "tls.key", "CN": "shop17"}

    def apply(self, sls=CA + LEAF, *args):
        return self.site.apply(sls.replace("WORK", str(self.work)), *args)

    def changed(self, *args):
        """The changes of each state that has any, by its file's name. None may fail."""
        states = self.apply(*args).states
        assert all(it["result"] is not False for it in states.values()), states
        return {
            id_.rpartition("/")[2]: it["changes"] for id_, it in states.items() if it["changes"]
        }

    def three_step(self, function, name, **arguments):
        probe = self.site.listing
        return self.site.three_step(function, self.work / name, probe=probe, **arguments)["changes"]

    def certificate(self, name="new", **arguments):
        return self.site.state(
            "x509.certificate_managed", self.work / name, **self.leaf | arguments
        )

    def openssl(self, words, check=True):
        command = ["openssl", *words.split()]
        done = subprocess.run(command, cwd=self.work, capture_output=True, text=True)
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout + done.stderr

    def is_pair(self):
        return self.openssl("pkey -in tls.key -pubout") == self.openssl(
            "x509 -in tls.crt -noout -pubkey"
        )

    def mode(self, name):
        return (self.work / name).stat().st_mode & 0o777


@pytest.fixture
def shop(site):
    made = Shop(site)
    assert len(made.changed()) == 4
    return made


@pytest.fixture
def clock(monkeypatch):
    """Sets the time that the states see, and whether it is synchronised."""

    def set_to(time, synchronised=False):
        monkeypatch.setattr(values, "now", lambda: time)
        monkeypatch.setattr(renewal, "clock_is_synchronised", lambda: synchronised)

    set_to(START)
    return set_to


def test_a_dry_run_predicts_a_whole_chain_that_openssl_then_accepts(site):
    shop = Shop(site)
    predicted = shop.changed(CA + LEAF, "test=True")
    assert site.listing() == {}
    assert shop.changed() == predicted
    checks = "-x509_strict -verify_hostname shop17.test -verify_ip 192.0.2.10"
    assert shop.openssl(f"verify -CAfile ca.crt {checks} tls.crt") == "tls.crt: OK\n"
    assert (shop.is_pair(), shop.mode("tls.key"), shop.changed()) == (True, 0o400, {})


@pytest.mark.parametrize("algo", ["rsa", "ec", "ed25519", "ed448"])
def test_each_kind_of_key_signs(site, algo):
    shop = Shop(site)
    shop.three_step("x509.private_key_managed", "k", algo=algo)
    shop.three_step("x509.certificate_managed", "c", signing_private_key=site.work / "k", CN="a")
    assert "OK" in shop.openssl("verify -check_ss_sig -CAfile c c")
    assert site.function("x509.verify_signature", site.work / "c") is True


def test_a_key_is_kept_through_a_first_passphrase_and_new_encodings(shop):
    public = shop.openssl("pkey -in tls.key -pubout")
    key = {"algo": "ec", "passphrase": PASSPHRASE}
    assert shop.three_step("x509.private_key_managed", "tls.key", **key) == {"passphrase": True}
    shop.three_step("x509.private_key_managed", "tls.key", encoding="pkcs12", **key)
    shop.three_step("x509.private_key_managed", "tls.key", encoding="der", **key)
    assert shop.openssl(f"pkey -in tls.key -inform der -passin pass:{PASSPHRASE} -pubout") == public
    before = shop.site.listing()
    for wrong in ({}, {"passphrase": "another one"}):
        result = shop.site.state("x509.private_key_managed", shop.work / "tls.key", **wrong)
        assert (result["result"], "overwrite: true" in result["comment"]) == (False, True)
    assert shop.site.listing() == before
    shop.three_step("x509.private_key_managed", "tls.key", algo="ec", overwrite=True)
    assert shop.openssl("pkey -in tls.key -pubout") != public


def test_every_encoding_holds_the_same_certificate_and_its_chain(shop):
    readers = {
        "pem": "storeutl -certs -text -noout c",
        "pkcs7_pem": "pkcs7 -in c -print_certs -text",
        "pkcs7_der": "pkcs7 -in c -inform der -print_certs -text",
        "pkcs12": f"pkcs12 -in c -nokeys -passin pass:{PASSPHRASE}",
    }
    given = shop.leaf | {"append_certs": [shop.work / "ca.crt"], "pkcs12_passphrase": PASSPHRASE}
    for encoding, reader in readers.items():
        changes = shop.three_step("x509.certificate_managed", "c", encoding=encoding, **given)
        shown = shop.openssl(reader).replace(" = ", "=")
        assert "CN=shop17" in shown and shown.count("CN=Shop CA") == 3
        assert changes.keys() <= {"created", "encoding", "mode"}
    assert shop.mode("c") & 0o007 == 0  # now that it holds the key
    given["append_certs"] = None
    shop.three_step("x509.certificate_managed", "c", encoding="der", **given)
    assert "shop17" in shop.openssl("x509 -in c -inform der -noout -subject")


# An extension as openssl's notation and as data, and what openssl shows of it.
EXTENSIONS = {
    "basicConstraints": ("CA:TRUE, pathlen:1", {"ca": True, "pathlen": 1}, "CA:TRUE, pathlen:1"),
    "keyUsage": ("critical, keyAgreement", ["critical", "keyAgreement"], "Key Agreement"),
    "extendedKeyUsage": ("clientAuth, 1.2.3", ["clientAuth", "1.2.3"], "Authentication, 1.2.3"),
    "subjectKeyIdentifier": ("0A:0B", "0a0b", "0A:0B"),
    "authorityKeyIdentifier": (
        "keyid:always, issuer:always",
        {"keyid": "always", "issuer": "always"},
        "DirName:/CN=Shop CA",
    ),
    "subjectAltName": (
        "DNS:*.bücher.test, email:a@b.test, IP:::1",
        [{"DNS": "*.bücher.test"}, "email:a@b.test", {"ip": "::1"}],
        "DNS:*.xn--bcher-kva.test, email:a@b.test, IP Address:0:0:0:0:0:0:0:1",
    ),
    "issuerAltName": ("RID:1.2.4", ["RID:1.2.4"], "Registered ID:1.2.4"),
    "authorityInfoAccess": (
        "OCSP;URI:http://ca.test:81/o",
        [{"OCSP": "URI:http://ca.test:81/o"}],
        "OCSP - URI:http://ca.test:81/o",
    ),
    "crlDistributionPoints": (
        "URI:http://ca.test/l",
        [{"fullname": "URI:http://ca.test/l"}],
        "URI:http://ca.test/l",
    ),
    "certificatePolicies": ("1.2.5", {"1.2.5": []}, "Policy: 1.2.5"),
    "policyConstraints": ("requireExplicitPolicy:3", {"requireExplicitPolicy": 3}, "Policy:3"),
    "inhibitAnyPolicy": ("2", 2, "Inhibit Any Policy"),
    "nameConstraints": (
        "permitted;IP:10.0.0.0/8",
        {"permitted": ["IP:10.0.0.0/8"]},
        "IP:10.0.0.0/255.0.0.0",
    ),
    "noCheck": ("yes", True, "OCSP No Check"),
    "tlsfeature": ("status_request", ["status_request"], "status_request"),
}


def test_both_notations_of_each_extension_mean_what_openssl_shows(shop):
    as_text, as_data, expected = ({k: v[n] for k, v in EXTENSIONS.items()} for n in range(3))
    shop.three_step("x509.certificate_managed", "new", **shop.leaf, **as_text)
    shown = shop.openssl("x509 -in new -noout -text")
    assert [name for name, text in expected.items() if text not in shown] == []
    quiet = shop.certificate(**as_data)
    assert (quiet["result"], quiet["changes"]) == (True, {})
    read = shop.site.function("x509.read_certificate", shop.work / "new")
    assert read["extensions"].keys() == EXTENSIONS.keys()
    assert read["fingerprints"]["sha256"] in shop.openssl("x509 -in new -fingerprint -sha256")
    edited = shop.certificate(**as_data | {"keyUsage": "keyAgreement", "noCheck": None})
    listed = {"added": [], "changed": ["keyUsage"], "removed": ["OCSPNoCheck"]}
    assert edited["changes"] == {"extensions": listed}


def test_a_request_passes_on_its_key_and_extensions_under_a_policy(shop):
    asked = {"CN": "till", "subjectAltName": "DNS:till.test", "basicConstraints": "CA:true"}
    shop.three_step("x509.csr_managed", "csr", private_key=shop.work / "tls.key", **asked)
    assert "verify OK" in shop.openssl("req -in csr -noout -verify")
    policy = shop.signer | {"basicConstraints": "CA:false", "O": "Shop", "minions": "*"}
    shop.site.configure(x509_signing_policies={"p": policy | {"O": "Config"}, "q": policy})
    shop.site.set_pillar(json.dumps({"x509_signing_policies": {"p": policy}}, default=str))
    given = {"csr": shop.work / "csr", "CN": "till", "O": "Mine"}
    shop.three_step("x509.certificate_managed", "c", signing_policy="p", **given)
    shown = shop.openssl("x509 -in c -noout -text").replace(" = ", "=")
    assert all(text in shown for text in ("O=Shop, CN=till", "DNS:till.test", "CA:FALSE"))
    same = shop.site.state("x509.certificate_managed", shop.work / "c", signing_policy="q", **given)
    assert (same["result"], same["changes"]) == (True, {})


def test_openssl_heeds_a_revocation_list_whose_number_counts_up(shop):
    given = shop.signer | {"extensions": {"cRLNumber": "auto", "authorityKeyIdentifier": "keyid"}}
    verify = "verify -crl_check -CAfile ca.crt -CRLfile crl tls.crt"
    shop.three_step("x509.crl_managed", "crl", revoked=[], **given)
    assert "OK" in shop.openssl(verify)
    why = {"CRLReason": "keyCompromise", "invalidityDate": "2025-01-02 03:04:05"}
    revoked = [{"certificate": shop.work / "tls.crt", "extensions": why}]
    changes = shop.three_step("x509.crl_managed", "crl", revoked=revoked, **given)
    serial = shop.openssl("x509 -in tls.crt -noout -serial").strip().removeprefix("serial=")
    assert [added.replace(":", "") for added in changes["revocations"]["added"]] == [serial]
    assert "certificate revoked" in shop.openssl(verify, check=False)
    shop.three_step("x509.crl_managed", "crl", revoked=revoked, encoding="der", **given)
    assert shop.openssl("crl -in crl -inform der -noout -crlnumber") == "crlNumber=0x02\n"


def test_the_spellings_of_older_trees_are_understood(shop):
    assert shop.three_step("x509.private_key_managed", "k", algo="ec", bits=384, verbose=False)
    older = {"commonName": "a", "X509v3 Key Usage": "critical keyAgreement", "algorithm": "sha512"}
    shop.three_step("x509.csr_managed", "csr", private_key=shop.work / "k", **older)
    shown = shop.openssl("req -in csr -noout -text").replace(" = ", "=")
    assert all(text in shown for text in ("CN=a", "384 bit", "Key Usage: critical", "SHA512"))
    revoked = [{"lost till": [{"serial_number": "0A"}, {"reason": "keyCompromise"}]}]
    shop.three_step("x509.crl_managed", "crl", revoked=revoked, text=True, **shop.signer)
    assert "Key Compromise" in shop.openssl("crl -in crl -noout -text")


def test_a_renewed_list_keeps_the_date_of_a_revocation(clock, shop):
    given = shop.signer | {"revoked": [{"serial_number": "0A"}]}
    shop.site.state("x509.crl_managed", shop.work / "crl", **given)
    clock(START + timedelta(days=71))
    assert shop.three_step("x509.crl_managed", "crl", **given) == {"expiration": True}
    entry = shop.site.function("x509.read_crl", shop.work / "crl")["revoked_certificates"]["0A"]
    assert entry["revocation_date"] == "2030-06-01 00:00:00"


@pytest.mark.parametrize("line_break", ["", " ", "\r\n", "\\n"])
def test_pem_text_gets_its_lines_back_and_keeps_its_chain(shop, line_break):
    text = "".join((shop.work / name).read_text() for name in ("tls.crt", "ca.crt", "tls.key"))
    shop.three_step("x509.pem_managed", "all", text="\ufeff" + text.replace("\n", line_break))
    assert ((shop.work / "all").read_text(), shop.mode("all")) == (text, 0o600)


@pytest.mark.parametrize(
    "given, quiet_until",
    [({}, 275), ({"days_valid": 30}, 20), ({"days_valid": 30, "days_remaining": 5}, 25)],
)
def test_renewal_comes_on_its_day(clock, shop, given, quiet_until):
    shop.certificate(**given)
    clock(START + timedelta(days=quiet_until, hours=-1))
    assert shop.certificate(**given)["changes"] == {}
    clock(START + timedelta(days=quiet_until, hours=1))
    changes = shop.three_step("x509.certificate_managed", "new", **shop.leaf, **given)
    assert changes == {"expiration": True}


def test_a_new_key_comes_only_with_a_renewal(clock, shop):
    rotating = CA + ROTATING
    assert shop.changed(rotating) == {}
    clock(START + timedelta(days=300))
    assert (list(shop.changed(rotating)), shop.is_pair()) == (["tls.key", "tls.crt"], True)
    for name in ("tls.key", "tls.crt"):
        (shop.work / name).unlink()
    assert (list(shop.changed(rotating)), shop.is_pair()) == (["tls.key", "tls.crt"], True)


@pytest.mark.parametrize("lost", ["ca.key", "the clock"])
def test_a_key_stays_while_no_certificate_can_be_signed(clock, shop, lost):
    if lost == "ca.key":
        (shop.work / lost).unlink()
    else:
        clock(START.replace(year=2050))
    before = shop.site.listing()
    done = shop.apply(ROTATING)
    assert (done.status != 0, shop.site.listing()) == (True, before)


@pytest.mark.parametrize("year", [1970, 2029])
def test_a_clock_that_is_behind_costs_no_certificate(clock, shop, year):
    before = shop.site.listing()
    clock(START.replace(year=year))
    assert shop.changed() == {}
    edited = shop.apply((CA + LEAF).replace("CN: ", "CN: New ")).states
    failed = [it["comment"] for it in edited.values() if it["result"] is False]
    assert [f"says {year}-06-01" in comment for comment in failed] == [True, True]
    assert shop.site.listing() == before


def test_what_a_clock_that_was_ahead_has_signed_is_replaced(clock, shop):
    clock(START.replace(year=2035))
    assert shop.changed() == {"tls.crt": {"expiration": True}}
    clock(START)
    assert "tls.crt is not valid yet" in shop.apply().stderr
    clock(START, synchronised=True)
    assert shop.changed() == {"tls.crt": {"not_yet_valid": True}}
    clock(START.replace(year=2050))
    assert "signing_cert has expired" in shop.certificate()["comment"]


@pytest.mark.parametrize(
    "given, cause",
    [
        ({"ca_server": "ca"}, "does not support 'ca_server'"),
        ({"subjectAltname": "DNS:a"}, "did you mean 'subjectAltName'"),
        ({"keyUsage": "keyCertsign"}, "keyUsage: there is no usage 'keyCertsign'"),
        ({"subjectAltName": "a.test"}, "as in DNS:a.test"),
        ({"subjectAltName": "IP:300.1.1.1"}, "subjectAltName: '300.1.1.1'"),
        ({"C": False}, "put it in quotes"),
        ({"signing_policy": "typo"}, "has 'typo' under x509_signing_policies"),
        ({"not_after": "tomorrow"}, "not_after must be a time"),
        ({"private_key": "/no/such.key"}, "private_key: there is no file /no/such.key"),
        ({"name": "ca.key"}, "holds a private key"),
    ],
)
def test_bad_arguments_are_named_and_change_nothing(shop, given, cause):
    before = shop.site.listing()
    result = shop.certificate(**given)
    assert (result["result"], shop.site.listing()) == (False, before)
    assert cause in result["comment"]


def test_no_report_shows_a_key_or_a_passphrase(shop):
    key = (shop.work / "tls.key").read_text()
    leaf = {"signing_private_key": key, "CN": "a"}
    states = {
        "pem": ["pem_managed", {"text": key, "new_file_diff": True}],
        "tls.key": ["pem_managed", {"text": (shop.work / "ca.crt").read_text()}],
        "cut": ["pem_managed", {"text": key[:-20]}],
        "checked": ["private_key_managed", {"algo": "ec", "check_cmd": "sh -c 'cat $0; exit 1'"}],
        "swapped": ["certificate_managed", leaf | {"signing_cert": key}],
        "locked": ["certificate_managed", leaf | {"signing_private_key_passphrase": PASSPHRASE}],
    }
    high = {
        f"WORK/{name}": {"x509": [function, *({k: v} for k, v in given.items())]}
        for name, (function, given) in states.items()
    }
    high["run"] = {"module.run": [{"x509.create_private_key": [{"algo": "ec"}]}]}
    sls = "#!json\n" + json.dumps(high).replace("WORK", str(shop.work))
    shop.site.write_state_file("main.sls", sls)
    done = shop.site.salt_call("--out=json", "-l", "debug", "state.apply", "main")
    assert [it["result"] for it in done.states.values()] == [True, True, *[False] * 4, True]
    records = [it.read_bytes() for it in (shop.site.top / "root").rglob("*") if it.is_file()]
    everything = done.output + b"".join(records).decode(errors="replace")
    start_of_any_key, *own_lines = key.splitlines()[1:-1]
    for secret in (start_of_any_key[:30], *own_lines, PASSPHRASE):
        assert secret not in everything


def test_a_function_writes_a_key_for_its_owner_alone(shop):
    path = shop.site.write("work/open", "for all")
    path.chmod(0o666)
    shop.site.function("x509.create_private_key", algo="ec", encoding="der", path=path)
    assert shop.mode("open") == 0o600
    assert shop.site.function("x509.get_public_key", path) == shop.openssl("pkey -in open -pubout")
    assert shop.site.function("x509.verify_private_key", path, shop.work / "tls.crt") is False


def test_an_image_gets_no_key(shop):
    shop.site.env["LOCALSALT_LIVE"] = "0"
    copies = """
WORK/b.key: {x509.pem_managed: [text: WORK/ca.key]}
WORK/c.key: {module.run: [x509.create_private_key: [path: WORK/c.key]]}
WORK/b.crt: {x509.pem_managed: [text: WORK/ca.crt]}
"""
    for name in ("tls.key", "tls.crt"):
        (shop.work / name).unlink()
    states = shop.apply(LEAF + copies).states
    assert [bool(it.get("deferred")) for it in states.values()] == [True] * 4 + [False]
    assert list(shop.site.listing()) == ["b.crt", "ca.crt", "ca.key"]


@pytest.mark.parametrize("leaf", [LEAF, ROTATING], ids=["kept", "rotating"])
def test_watch_replaces_a_lost_key_and_its_certificate(site, leaf):
    watched = Watched(site)
    watched.apply(main=CA + leaf)
    (site.work / "tls.key").unlink()
    watched.repair()
    assert (Shop(site).is_pair(), watched.drifted()) == (True, [])


def test_a_rollback_restores_the_pair_and_pruning_leaves_the_keys(edge):
    # The health check runs while the journal holds the old key. Nobody else may reach a copy.
    exposed = "find WORK/../root -type d ! -perm -o=x -prune -o -type f -perm -o=r -print"
    check = f"{exposed} | xargs grep -l 'PRIVATE KEY' >WORK/../open"
    check += "; grep -rl 'PRIVATE KEY' WORK/../root >>WORK/../copies"
    rules = {"health": [{"cmd": f"{check}; true"}, *not_bad()], "prune": ["files"]}
    edge.commit("one", CA + LEAF, **rules)
    assert edge.outcome() == (0, "one")
    before = edge.site.listing()
    edge.commit("bad", CA + LEAF.replace("256", "384"), **rules)
    assert edge.apply()["exit_status"] != 0
    assert edge.site.listing() == before
    assert "file_backup" in (edge.site.top / "copies").read_text()
    assert (edge.site.top / "open").read_text() == ""
    edge.commit("two", **rules)
    assert edge.outcome() == (0, "two")
    assert list(edge.site.listing()) == ["a", "ca.key", "tls.key"]
