"""What the formulas compile to. Nothing is applied."""

import json
from pathlib import Path

import pytest

from tests.formulas.support import FORMULAS, NAMES, ROOTS, example, files_of
from tests.parity.record import Salt, SaltSite
from tests.support.master import salt_venv
from tests.support.needs import need_root

EXAMPLES = "".join(map(example, NAMES))
HASH = "sha256=" + "0" * 64
# The branches that the examples do not take.
OTHERS = f"""
    localsalt: {{package: {{url: 'https://files.example.org/a.deb', hash: {HASH}}}}}
    firewall: {{enabled: false}}
    containers: {{engine: docker, daemon: {{debug: true}}, projects: {{a: {{absent: true}}}}}}
    users: {{'no': {{fullname: 'a: "b" {{c}} #d', groups: ['no'], ssh_keys: []}}}}
    nginx: {{sites: {{a: {{tls: {{certificate: 'a "b', key: k}}}}}}}}
    wireguard: {{interfaces: {{'on': {{enabled: false, private_key: k}}}}}}
"""
PILLARS = pytest.mark.parametrize(
    "pillar", ["{}", EXAMPLES, OTHERS], ids=["no pillar", "examples", "others"]
)


@PILLARS
def test_check_has_nothing_to_say(site, pillar):
    for path, text in files_of(*NAMES).items():
        site.write(f"work/{path}", text.encode())
    site.write("work/top.sls", json.dumps({"base": {"*": NAMES}}))
    site.write("work/pillar/top.sls", "base: {'*': [data]}")
    site.write("work/pillar/data.sls", pillar)
    site.write("work/hosts/debian.yaml", "grains: {os: Debian, osrelease: '12'}")
    site.write("work/hosts/rocky.yaml", "grains: {os: Rocky, osrelease: '9'}")
    report = json.loads(site.localsalt("check", site.work, "--json").stdout)
    kinds = ("errors", "warnings", "unverified", "depends_on_host")
    assert {kind: report[kind] for kind in kinds if report[kind]} == {}


@pytest.mark.parametrize(
    ("pillar", "cause"),
    [
        ("nginx: {sits: {}}", "pillar nginx has no key sits"),
        ("users: {'a; reboot': {}}", "is not a user name"),
        ("users: {a: {absent: 'no'}}", "must be true or false"),
        ("users: {a: {sudo: 'yes'}}", "must be a list"),
        ('openssh: {options: {Banner: "x\\nPort 1"}}', "is not one line"),
        ("openssh: {options: {port: 1}}", "see openssh:port"),
        ("firewall: {allow: {a: {tcp: '1 accept;'}}}", "is not a port"),
        ("network: {interfaces: {eth0: {gatway: x}}}", "eth0 has no key gatway"),
        ("containers: {containers: {web: {}}}", "containers:containers:web needs image"),
        ("containers: {projects: {../a: {compose: x}}}", "a name must match"),
        ("containers: {volumes: {data: {absent: true}}}", "removes no volume"),
        ("chrony: {servers: ntp}", "chrony:servers must be a list"),
        ("unattended-upgrades: {reboot_time: 13:30}", "a time in quotes"),
        ('wireguard: {interfaces: {a: {private_key: "hush\\nPostUp = x"}}}', "must be one line"),
        ("localsalt: {settings: {ref: other}}", "is set on the host"),
        ("localsalt: {minion: {test: true}}", "is set on the host"),
        ("localsalt: {minion: {disable_states: [file]}}", "is set on the host"),
        ("users: {a: {shell: null}}", "users:a:shell is empty"),
        ("users: {a: {password: ''}}", "users:a:password is empty"),
        ("users: {a: {shell: bash}}", "is not an absolute path"),
        ("firewall: {enabled: 'no'}", "must be true or false"),
        ("localsalt: {settings: {poll: 0, interval: 0s}}", "no further commit"),
        ("localsalt: {package: {url: 'https://example.org/a.deb'}}", "a url and a hash"),
    ],
)
def test_a_bad_pillar_is_refused_by_its_key(site, pillar, cause):
    site.configure(file_roots=ROOTS)
    site.set_pillar(pillar)
    result = site.call("state.show_low_sls", pillar.split(":")[0])
    assert result.status != 0
    assert cause in result.output
    assert "hush" not in result.output


@pytest.fixture(scope="module")
def salt():
    need_root()
    return Salt(salt_venv())


def compiled(site, pillar, family):
    """The low states, and the files that their templates give."""
    site.configure(file_roots={"base": [*ROOTS["base"], str(site.top / "states")]})
    site.configure(grains={"os_family": family})
    site.set_pillar(pillar)
    site.write("states/top.sls", json.dumps({"base": {"*": NAMES}}))
    low = site.function("state.show_lowstate")
    copies = {
        state["__id__"]: {
            "file.managed": [
                {"name": str(site.work / state["__id__"])},
                *({key: state[key]} for key in ("source", "template", "context") if key in state),
            ]
        }
        for state in low
        if "template" in state
    }
    result = site.apply("#!json\n" + json.dumps(copies))
    assert result.status == 0, result.output
    return low, {path.name: path.read_text() for path in Path(site.work).iterdir()}


@pytest.mark.release
@pytest.mark.parametrize("family", ["Debian", "RedHat"])
@PILLARS
def test_salt_compiles_the_same(site, salt, tmp_path_factory, pillar, family):
    theirs = SaltSite(tmp_path_factory.mktemp("salt"), salt, verbose=False)
    low, files = compiled(site, pillar, family)
    assert {state["__sls__"] for state in low} >= set(NAMES) - {"users", "network"}
    assert (low, files) == compiled(theirs, pillar, family)


def test_a_hosts_own_jinja_options_change_nothing(site):
    usual = compiled(site, EXAMPLES, "Debian")
    site.configure(jinja_trim_blocks=True, jinja_lstrip_blocks=True)
    assert compiled(site, EXAMPLES, "Debian") == usual


def test_each_has_a_readme():
    assert [name for name in NAMES if not (FORMULAS / name / "README.md").exists()] == []
