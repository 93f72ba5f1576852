import json

import pytest

from tests.support.packages import URL, WEB, deb, publish, serve, spy_on

pytestmark = pytest.mark.slow

FOLDER = "/etc/apt/sources.list.d"
KEY = "/etc/apt/keyrings/test.gpg"
STANZA = """\
    # Kept.
    Types: deb deb-src
    URIs: http://127.0.0.1:1/debian
    Suites: one two
    Components: main
    Signed-By:
     -----BEGIN PGP PUBLIC KEY BLOCK-----
     .
     -----END PGP PUBLIC KEY BLOCK-----
"""


@pytest.fixture(scope="module")
def served(shared_host):
    shared_host.fingerprint = serve(shared_host)
    publish(shared_host, "stable", [deb("fresh")])
    shared_host.sh(f"mkdir {WEB}/pks; cp {WEB}/key.asc {WEB}/pks/lookup")
    return shared_host


@pytest.fixture
def apt(served):
    served.sh(f"""
        rm -rf {FOLDER}/* /etc/apt/keyrings /etc/apt/trusted.gpg
        rm -rf /var/lib/apt/lists/* /etc/salt/grains
        : >/etc/apt/sources.list
    """)
    return served


def sources(host):
    return lambda: host.sh("cd /etc/apt; grep -r '' sources.list sources.list.d || true")


def apt_reads(host):
    """What apt itself makes of its sources."""
    listed = host.sh("apt-get indextargets --no-release-info --format '$(TARGET_OF) $(RELEASE)'")
    return sorted(set(listed.splitlines()))


def test_a_signed_repository_serves_a_package_after_one_refresh(apt):
    line = f"deb [signed-by={KEY}] {URL} stable main"
    sls = f"""
        repo:
          pkgrepo.managed:
            - name: {line}
            - file: {FOLDER}/test.list
            - key_url: {URL}/key.asc
            - aptkey: False
            - umask: '077'
        fresh: pkg.installed
    """
    calls = spy_on(apt, "apt-get")
    assert [each["result"] for each in apt.apply(sls, "test=True").states.values()] == [None] * 2
    assert sources(apt)() == ""
    states = apt.apply(sls).states
    assert states["repo"]["changes"] == {"repo": line}
    assert states["fresh"]["changes"] == {"fresh": {"old": "", "new": "1.0"}}
    assert not any(each["changes"] for each in apt.apply(sls).states.values())
    assert sum(call.endswith("update") for call in calls()) == 1
    assert apt.read(f"{FOLDER}/test.list") == f"{line}\n"
    apt.sh(f"cmp {KEY} {WEB}/key.gpg; rm {KEY}")
    assert apt.apply(sls).states["repo"]["changes"] == {"key": KEY}

    done = apt.three_step("pkgrepo.absent", line, keyid=apt.fingerprint[-8:], probe=sources(apt))
    assert done["changes"] == {"repo": line, "keyid": apt.fingerprint[-8:]}
    assert apt.sh(f"find {FOLDER} /etc/apt/keyrings -type f") == ""


def test_deb822_with_an_armoured_key_from_a_keyserver(apt):
    file, key = f"{FOLDER}/test.sources", "/etc/apt/keyrings/test.asc"
    arguments = {"file": file, "keyid": apt.fingerprint, "keyserver": "hkp://127.0.0.1:8765"}
    line = f"deb [arch=i386 signed-by={key}] {URL} stable main"
    apt.three_step("pkgrepo.managed", line, **arguments, probe=sources(apt))
    assert apt.read(file) == (
        f"Types: deb\nURIs: {URL}\nSuites: stable\nComponents: main\n"
        f"Signed-By: {key}\nArchitectures: i386\n"
    )
    assert apt.fingerprint in apt.sh(f"gpg --show-keys {key}")
    done = apt.three_step("pkgrepo.managed", line, **arguments, enabled=False, probe=sources(apt))
    assert done["changes"]["disabled"] == {"old": False, "new": True}
    assert apt_reads(apt) == []


def test_a_key_without_signed_by_is_trusted_for_every_source(apt):
    line = f"deb {URL} stable main"
    failed = apt.state("pkgrepo.managed", line)
    assert (failed["result"], failed["changes"]) == (False, {"repo": line})
    assert "NO_PUBKEY" in failed["comment"]
    text = apt.read(f"{WEB}/key.asc")
    apt.three_step(
        "pkgrepo.managed", line, key_text=text, probe=lambda: apt.sh("apt-key list | grep -c ^pub")
    )
    assert apt.function("pkg.get_repo_keys")[apt.fingerprint[-16:]]["uid"] == "repo@example.test"
    apt.function("pkg.del_repo_key", keyid=apt.fingerprint)
    assert "repo@example.test" not in apt.sh("apt-key list")
    apt.function("pkg.add_repo_key", f"{WEB}/key.asc", aptkey=False, keyfile="test.gpg")
    apt.sh(f"cmp {KEY} {WEB}/key.gpg")


def test_lines_are_edited_in_place_and_the_rest_is_kept(apt):
    before = (
        "# deb is a word\n\ndeb  http://a.test/ x main # mine\n# deb http://b.test x main contrib"
    )
    apt.write("/etc/apt/sources.list", before)
    apt.write(f"{FOLDER}/c.list", "deb http://old.test x main\n")
    states = apt.apply(f"""
        deb http://a.test x main: {{pkgrepo.managed: [file: {FOLDER}/a.list]}}
        deb http://b.test x main:
          pkgrepo.managed: [comps: 'main,extra', architectures: i386, refresh: False]
        deb http://c.test x main:
          pkgrepo.managed: [file: {FOLDER}/c.list, clean_file: True, dist: z, refresh: False]
        deb [arch=i386] http://b.test x extra: pkgrepo.absent
    """).states
    assert [bool(each["changes"]) for each in states.values()] == [False, True, True, True]
    after = before.rpartition("# deb")[0] + "deb [arch=i386] http://b.test x main\n"
    assert apt.read("/etc/apt/sources.list") == after
    assert apt.read(f"{FOLDER}/c.list") == "deb http://c.test z main\n"
    assert list(apt.function("pkg.list_repos")) == [
        "http://a.test/",
        "http://b.test",
        "http://c.test",
    ]


def test_one_source_is_taken_out_of_a_stanza_of_several(apt):
    apt.write(f"{FOLDER}/many.sources", STANZA)
    line = "deb http://127.0.0.1:1/debian one main"
    assert apt.function("pkg.get_repo", line)["suites"] == ["one", "two"]
    apt.function("pkg.del_repo", line)
    assert apt_reads(apt) == ["deb two", "deb-src one", "deb-src two"]
    assert apt.read(f"{FOLDER}/many.sources").count("\n .\n") == 2
    assert (
        apt.function("pkg.mod_repo", line, refresh=False)[line]["file"] == "/etc/apt/sources.list"
    )


def test_ppa(apt):
    assert "for Ubuntu" in apt.state("pkgrepo.managed", "x", ppa="some/thing")["comment"]
    apt.write("/etc/salt/grains", "{os: Ubuntu, oscodename: noble}")
    keys = {"keyid": apt.fingerprint, "keyserver": URL, "refresh": False}
    done = apt.three_step("pkgrepo.managed", "x", ppa="some/thing", **keys, probe=sources(apt))
    assert done["changes"] == {"repo": "ppa:some/thing"}
    line = "deb http://ppa.launchpad.net/some/thing/ubuntu noble main\n"
    assert apt.read(f"{FOLDER}/some-thing-noble.list") == line
    assert apt.state("pkgrepo.absent", "x", ppa="some/thing")["changes"] == done["changes"]
    assert sources(apt)() == ""


def test_a_name_may_be_wrapped(apt):
    name = f"deb [trusted=yes]\n  {URL} \\\nstable main\n"
    apt.three_step("pkgrepo.managed", name, refresh=False, probe=sources(apt))
    assert sources(apt)() == f"sources.list:deb [trusted=yes] {URL} stable main\n"
    apt.three_step("pkgrepo.absent", name, probe=sources(apt))
    assert sources(apt)() == ""


def test_bad_definitions_write_nothing(apt):
    line = f"deb {URL} stable main"
    cases = {
        "is not a source": {"name": f"{line}\n{line}"},
        "needs either components": {"name": f"deb {URL} stable"},
        "would not read": {"file": f"{FOLDER}/x.conf"},
        "clean_file needs file": {"clean_file": True},
        "only one of": {"key_url": "/a", "key_text": "b"},
        "not both": {"enabled": True, "disabled": True},
        "needs keyserver": {"keyid": "12345678"},
        "sent 0 keys": {"keyid": "0123456789ABCDEF", "keyserver": URL},
        "not an OpenPGP public key": {"key_url": f"{URL}/"},
        "allow_insecure_key": {"key_url": f"{URL}/key.asc", "allow_insecure_key": False},
        "consolidate is not supported": {"consolidate": True},
    }
    sls = {
        cause: {"pkgrepo.managed": [{k: v} for k, v in ({"name": line} | arguments).items()]}
        for cause, arguments in cases.items()
    }
    states = apt.apply(f"#!json\n{json.dumps(sls)}").states
    assert {cause: cause in each["comment"] for cause, each in states.items()} == dict.fromkeys(
        cases, True
    )
    assert sources(apt)() == ""


def test_without_apt_key_a_trusted_key_gets_a_file_of_its_own(apt):
    arguments = {"key_url": f"{URL}/key.asc", "refresh": False}
    apt.sh("mv /usr/bin/apt-key /tmp")
    done = apt.state("pkgrepo.managed", f"deb {URL} stable main", **arguments)
    apt.sh("mv /tmp/apt-key /usr/bin")
    assert done["result"] is True
    file = f"/etc/apt/trusted.gpg.d/{apt.fingerprint}.gpg"
    apt.sh(f"apt-get -qq update; cmp {file} {WEB}/key.gpg; rm {file}")
