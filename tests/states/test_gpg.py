"""Public keys, and signed sources, with real gpg and a web server on loopback."""

import functools
import hashlib
import http.server
import io
import json
import subprocess
import tarfile
import threading

import pytest
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, rsa

from tests.support.keys import Keyring

LONG_AGO = ("--faked-system-time", "20200101T000000!")
APP = b"version one\n"


class Vendor:
    """The keys `ann`, `bob`, `old` (expired) and `lost` (of which there is a revoked copy)."""

    def __init__(self, ring):
        self.ring, self.ids, self.keys = ring, {}, {}
        for name in ("ann", "bob", "old", "lost"):
            life = "1d" if name == "old" else "never"
            making = ("--passphrase", "", "--quick-generate-key", name, "ed25519", "sign", life)
            ring.run(*LONG_AGO, *making)
            listed = ring.run("--with-colons", "--list-keys", f"={name}").decode()
            self.ids[name] = listed.split("fpr:::::::::")[1][:40]
            self.keys[name] = ring.run("--armor", "--export", self.ids[name]).decode()
        revocation = (ring.folder / f"openpgp-revocs.d/{self.ids['lost']}.rev").read_text()
        merge = ("--import-options", "import-export", "--import")
        packets = [
            ring.run("--dearmor", stdin=text.encode())
            for text in (self.keys["lost"], revocation[revocation.index("\n:-----BEGIN") + 2 :])
        ]
        end = packets[0][1] + 2  # a revocation goes after the first packet, which is the key
        revoked = packets[0][:end] + packets[1] + packets[0][end:]
        self.revoked = ring.run("--armor", *merge, stdin=revoked).decode()

    def sign(self, content, *names, how="--detach-sign"):
        signers = [f"--local-user={self.ids[name]}" for name in names]
        return self.ring.run(*LONG_AGO, "--armor", *signers, how, stdin=content)


@pytest.fixture(scope="module")
def vendor():
    with Keyring() as ring:
        yield Vendor(ring)


@pytest.fixture
def web(site):
    """Serves the folder `www`. `asked` has the path of each request."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_request(self, *args):
            server.asked.append(self.path)

    folder = site.top / "www"
    folder.mkdir()
    handler = functools.partial(Handler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.asked, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def sha256(content):
    return hashlib.sha256(content).hexdigest()


def shown(keyring):
    listing = ["gpg", "--homedir", keyring.parent.parent, "--with-colons", "--show-keys", keyring]
    return subprocess.run(listing, capture_output=True, text=True).stdout


@pytest.mark.parametrize("file", ["keys.gpg", "keys.asc"])
def test_only_the_named_key_is_added_and_deleted(site, vendor, file):
    place = {"keyring": site.work / file, "gnupghome": site.work / "home", "probe": site.listing}
    ann, saved = vendor.ids["ann"], "\ufeff" + "".join(vendor.keys.values()).replace("\n", "\r\n")
    added = site.three_step("gpg.present", ann[-16:], text=saved, trust="fully", **place)
    assert added["changes"] == {ann[-16:]: {"added": True, "trust": "fully"}}
    assert shown(site.work / file).count("pub:") == 1
    assert ann in shown(site.work / file)
    assert (site.work / file).read_bytes().startswith(b"-----") == (file == "keys.asc")
    site.three_step("gpg.absent", ann, **place)
    assert ann not in shown(site.work / file)
    site.three_step("gpg.absent", ann, keyring_absent_if_empty=True, **place)
    assert list(site.work.iterdir()) == [site.work / "home"]


def test_a_rollback_restores_the_keyring(edge, vendor):
    def keeping(name):
        given = {"text": vendor.keys[name], "keyring": str(edge.work / "keys.gpg")}
        given |= {"name": vendor.ids[name], "gnupghome": str(edge.work / "home")}
        return "key: " + json.dumps({"gpg.present": [{key: given[key]} for key in given]})

    checks = [{"cmd": "! grep -q bad WORK/a", "within": 0}]
    edge.commit("one", keeping("ann"), checks)
    assert edge.apply()["exit_status"] == 0
    before = (edge.work / "keys.gpg").read_bytes()
    edge.commit("bad", keeping("bob"), checks)
    report = edge.apply()
    assert (report["exit_status"], report["rollback"]["not_undone"]) == (3, [])
    assert (edge.work / "keys.gpg").read_bytes() == before


def test_a_home_gets_a_key_its_trust_and_its_revocation(site, vendor):
    lost, home = vendor.ids["lost"], site.work / "home"
    given = {"source": "salt://key.asc", "skip_keyserver": True, "gnupghome": home}
    site.write_state_file("key.asc", vendor.keys["lost"])
    site.three_step("gpg.present", lost, trust="fully", probe=site.listing, **given)
    trust = subprocess.check_output(["gpg", "--homedir", home, "--export-ownertrust"], text=True)
    assert f"{lost}:5:" in trust
    site.write_state_file("key.asc", vendor.revoked)
    result = site.three_step("gpg.present", lost, probe=site.listing, **given)
    assert result["changes"] == {lost: {"refresh": True}}
    assert site.function("gpg.get_key", fingerprint=lost, gnupghome=home)["trust"] == "Revoked"


def test_a_keyserver_is_asked_only_for_a_key_that_is_missing(site, vendor, web):
    site.write("www/pks/lookup", vendor.keys["ann"] + vendor.keys["old"])
    given = {"keyserver": web.url.replace("http", "hkp"), "gnupghome": site.work / "home"}
    ann, bob, old = (vendor.ids[name] for name in ("ann", "bob", "old"))
    site.three_step("gpg.present", ann, probe=site.listing, **given)
    assert web.asked == [f"/pks/lookup?op=get&options=mr&search=0x{ann}"] * 2  # dry, and real
    result = site.state("gpg.present", "keys", keys=[bob, old], **given)
    assert result["result"] is False
    assert f"{bob} was not found" in result["comment"]
    assert f"{old} has expired" in result["comment"]


def test_a_users_keys_are_that_users_own(host, vendor):
    host.sh("useradd -m ann")

    def listed():
        return host.sh("test ! -e ~ann/.gnupg || runuser -u ann -- gpg --list-keys")

    ann = vendor.ids["ann"]
    host.three_step("gpg.present", ann, text=vendor.keys["ann"], user="ann", probe=listed)
    assert ann in listed()
    assert host.sh("find ~ann/.gnupg ! -user ann -o -perm /077") == ""


def test_a_key_whose_secret_half_is_here_is_kept(site, vendor):
    result = site.state("gpg.absent", vendor.ids["ann"], gnupghome=vendor.ring.folder)
    assert (result["result"], result["changes"]) == (False, {})
    assert "secret half" in result["comment"]


def test_the_functions(site, vendor, web):
    call = functools.partial(site.function, gnupghome=site.work / "home")
    ann, bob = vendor.ids["ann"], vendor.ids["bob"]
    both = site.write("both.asc", vendor.keys["ann"] + vendor.keys["bob"])
    assert [key["uids"] for key in call("gpg.read_key", both)] == [["ann"], ["bob"]]
    assert call("gpg.import_key", filename=both, select=ann)["fingerprints"] == [ann]
    site.write("www/pks/lookup", vendor.keys["bob"])
    assert call("gpg.receive_keys", keyserver=web.url, keys=bob)["res"]
    assert call("gpg.export_key", bob, bare=True) == vendor.keys["bob"]
    assert call("gpg.delete_key", fingerprint=bob)["res"]
    assert call("gpg.trust_key", fingerprint=ann, trust_level="ultimately")["res"]
    assert [key["ownerTrust"] for key in call("gpg.list_keys")] == ["Ultimately Trusted"]
    assert call("gpg.list_secret_keys") == []
    verified = call("gpg.verify", text=vendor.sign(APP, "ann", how="--clearsign").decode())
    assert (verified["res"], verified["username"]) == (True, "ann")


@pytest.fixture
def signed(site, vendor, web):
    """The arguments for a signed download, whose signature is left to the test."""
    site.write("www/app", APP)
    keys = vendor.keys
    keyring = site.write("keys.asc", keys["ann"] + keys["old"] + keys["lost"] + vendor.revoked)
    return {
        "source": f"{web.url}/app",
        "source_hash": sha256(APP),
        "signature": f"{web.url}/app.asc",
        "keyring": keyring,
        "gnupghome": site.work / "home",
    }


def test_a_signed_file_is_downloaded_once_and_a_new_version_gets_its_own_signature(
    site, vendor, web, signed
):
    site.write("www/app.asc", vendor.sign(APP, "ann"))
    site.three_step("file.managed", site.work / "app", probe=site.listing, **signed)
    assert web.asked == ["/app", "/app.asc"]
    site.write("www/app", b"two")
    site.write("www/app.asc", vendor.sign(b"two", "ann"))
    result = site.state(
        "file.managed", site.work / "app", **signed | {"source_hash": sha256(b"two")}
    )
    assert (result["result"], (site.work / "app").read_bytes()) == (True, b"two")


@pytest.mark.parametrize(
    ("signature", "said"),
    [
        (lambda vendor: vendor.sign(b"other", "ann"), "does not match the content"),
        (lambda vendor: vendor.sign(APP, "old"), "has expired"),
        (lambda vendor: vendor.sign(APP, "lost"), "is revoked"),
        (lambda vendor: vendor.sign(APP, "bob"), "is not in the keyring"),
        (lambda vendor: vendor.sign(b"other", "ann", how="--clearsign"), "not a detached"),
        (lambda vendor: b"<html>Top up your credit</html>", "no signature was found"),
        (None, "404"),
    ],
)
def test_a_wrong_signature_changes_nothing_and_costs_no_second_download(
    site, vendor, web, signed, signature, said
):
    target = site.write("work/app", "earlier")
    if signature:
        site.write("www/app.asc", signature(vendor))
    result = site.state("file.managed", target, mode="0755", **signed)
    assert (result["result"], result["changes"], target.read_text()) == (False, {}, "earlier")
    assert said in result["comment"]
    site.write("www/app.asc", vendor.sign(APP, "ann"))
    assert site.state("file.managed", target, **signed)["result"] is True
    assert web.asked.count("/app") == 1


def test_a_revocation_fails_a_file_that_is_in_place_and_leaves_it(site, vendor, signed):
    site.write("www/app.asc", vendor.sign(APP, "lost"))
    site.write("keys.asc", vendor.keys["lost"])
    assert site.state("file.managed", site.work / "app", **signed)["result"] is True
    site.write("keys.asc", vendor.revoked)
    assert "is revoked" in site.state("file.managed", site.work / "app", **signed)["comment"]
    assert (site.work / "app").read_bytes() == APP


@pytest.mark.parametrize(
    ("argument", "names", "passes"),
    [
        ("signed_by_any", ["bob", "ann"], True),
        ("signed_by_any", ["bob", "lost"], False),
        ("signed_by_all", ["ann"], True),
        ("signed_by_all", ["ann", "old"], False),
    ],
)
def test_only_valid_signatures_count_for_a_signer(site, vendor, signed, argument, names, passes):
    site.write("www/app.asc", vendor.sign(APP, "lost", "old", "bob", "ann"))
    signed[argument] = [vendor.ids[name] for name in names]
    assert site.state("file.managed", site.work / "app", **signed)["result"] is passes
    assert (site.work / "app").exists() is passes


@pytest.mark.parametrize(("before", "after"), [(b"", b""), (b"more\n", b""), (b"", b"more\n")])
def test_an_inline_signature_must_cover_the_whole_file(site, vendor, signed, before, after):
    site.write("states/app", before + vendor.sign(APP, "ann", how="--clearsign") + after)
    signed |= {"source": "salt://app", "source_hash": None, "signature": True}
    result = site.state("file.managed", site.work / "app", **signed)
    assert result["result"] is (not before + after), result


def test_an_archive_is_checked_by_the_signed_part_of_its_checksums(site, vendor, web, signed):
    with tarfile.open(site.top / "www/app.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("app/run"), io.BytesIO())
    line = f"{sha256((site.top / 'www/app.tar').read_bytes())}  app.tar\n".encode()
    signed |= {"source": f"{web.url}/app.tar", "source_hash": f"{web.url}/SUMS"}
    signed |= {"signature": None, "source_hash_sig": True}
    other = vendor.sign(f"{sha256(APP)}  app.tar\n".encode(), "ann", how="--clearsign")
    for listing, said in ((line, "no signature"), (line + other, "but source_hash says")):
        site.write("www/SUMS", listing)
        assert said in site.state("archive.extracted", site.work / "opt", **signed)["comment"]
        assert list(site.work.iterdir()) == []
    site.write("www/SUMS", vendor.sign(line, "ann", how="--clearsign"))
    web.asked.clear()
    site.three_step("archive.extracted", site.work / "opt", probe=site.listing, **signed)
    assert web.asked.count("/app.tar") == 1


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"signature": None}, "need signature or source_hash_sig"),
        ({"source_hash_sig": True}, "names a file of checksums"),
        ({"source_hash_sig": True, "skip_verify": True}, "only one of"),
        ({"keyring": "/no/such.gpg"}, "does not exist"),
        ({"signed_by_any": "ann"}, "not the fingerprint"),
        ({"sig_backend": "nosuch"}, "nosuch.verify"),
    ],
)
def test_arguments_that_would_check_nothing_are_refused(site, vendor, signed, arguments, said):
    site.write("www/app.asc", vendor.sign(APP, "ann"))
    result = site.state("file.managed", site.work / "app", **signed | arguments)
    assert result["result"] is False
    assert said in result["comment"]


@pytest.mark.parametrize(
    ("make", "how"),
    [
        (ed25519.Ed25519PrivateKey.generate, ()),
        (lambda: ec.generate_private_key(ec.SECP256R1()), (ec.ECDSA(hashes.SHA256()),)),
        (lambda: rsa.generate_private_key(65537, 2048), (padding.PKCS1v15(), hashes.SHA256())),
    ],
)
def test_the_asymmetric_backend(site, make, how):
    key, form = make(), serialization.PublicFormat.SubjectPublicKeyInfo
    site.write("states/key.pem", key.public_key().public_bytes(serialization.Encoding.PEM, form))
    site.write("states/app", APP)
    given = {"source": "salt://app", "signature": "salt://sig", "signed_by_any": "salt://key.pem"}
    for content in (b"other", APP):
        site.write("states/sig", key.sign(content, *how))
        result = site.state("file.managed", site.work / "app", sig_backend="asymmetric", **given)
        assert result["result"] is (site.work / "app").exists() is (content == APP), result
