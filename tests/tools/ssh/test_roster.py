import json

import pytest

from localsalt.core.errors import LocalsaltError
from localsalt.tools.ssh.connection import ssh_command
from localsalt.tools.ssh.roster import Entry, Roster


def select(site, text, target="*", kind="glob"):
    site.write("etc/roster", text)
    return Roster(site.context(), None).select(target, kind)


def test_a_salt_ssh_roster_is_read(site):
    key = site.write("etc/keys/id", "")
    site.write("etc/master", "roster_defaults: {user: deploy, sudo: true}")
    text = """
        {% for n in (1, 2) %}
        web{{ n }}: 192.0.2.{{ n }}
        {% endfor %}
        7:
          host: "2001:db8::7"
          user: ops
          port: 2222
          priv: keys/id
          sudo: false
          timeout: 5
          ssh_options: [ProxyJump me@gate:22, StrictHostKeyChecking=yes]
          minion_opts: {grains: {role: db}}
        """
    assert select(site, text) == [
        Entry("web1", "192.0.2.1", "deploy", sudo=True),
        Entry("web2", "192.0.2.2", "deploy", sudo=True),
        Entry("7", "2001:db8::7", "ops", 2222, str(key), timeout=5)._replace(
            ssh_options=("ProxyJump=me@gate:22",), minion_opts={"grains": {"role": "db"}}
        ),
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_roster_from_windows_is_read(site, encoding):
    assert select(site, "a:\r\n  host: h\r\n".encode(encoding)) == [Entry("a", "h")]


@pytest.mark.parametrize(
    ("target", "kind", "ids"),
    [
        ("web*", "glob", "web1 web2"),
        (r"db|web2$", "pcre", "web2 db"),
        ("db, web1", "list", "db web1"),
    ],
)
def test_targets(site, target, kind, ids):
    text = "web1: a\nweb2: b\ndb: c\nold: {host: d, passwd: x}"
    assert [entry.id for entry in select(site, text, target, kind)] == ids.split()


@pytest.mark.parametrize(
    ("target", "kind", "said"),
    [
        ("x*", "glob", "no host matches"),
        ("web1,web", "list", "no host 'web'"),
        ("(", "pcre", "not a regular"),
    ],
)
def test_a_target_that_names_nothing_is_an_error(site, target, kind, said):
    with pytest.raises(LocalsaltError, match=said):
        select(site, "web1: a", target, kind)


@pytest.mark.parametrize(
    ("key", "value", "said"),
    [
        ("host", "-oProxyCommand=x", "not a host name"),
        ("host", "a;b", "not a host name"),
        ("host", "a\n", "not a host name"),
        ("user", "-l", "not a user's name"),
        ("sudo_user", "a b", "not a user's name"),
        ("port", "22 -v", "not a port"),
        ("priv", "none", "there is no file"),
        ("priv", "%h", "would expand"),
        ("sudo", "maybe", "true or false"),
        ("timeout", 0, "more than 0"),
        ("passwd", "hunter2", "passwords are not supported"),
        ("usr", "a", "did you mean 'user'"),
        ("ssh_options", ["ProxyCommand=x"], "cannot be set in a roster"),
        ("ssh_options", ["ProxyJump=-oX"], "not a plain value"),
        ("ssh_options", ["Ciphers=a\nLocalCommand=b"], "not a plain value"),
        ("ssh_options", ["stricthostkeychecking no"], "always checked"),
        ("grains", {"id": "db"}, "its name in the roster"),
        ("minion_opts", {"pillar_roots": {}}, "cannot be set"),
        ("minion_opts", {"test": "yes"}, "kind of its default"),
    ],
)
def test_a_bad_value_is_named_with_its_line(site, key, value, said):
    other = "user: u" if key == "host" else "host: h"
    with pytest.raises(LocalsaltError, match=f"roster:3: a: {key}: .*{said}") as raised:
        select(site, f"a:\n  {other}\n  {key}: {json.dumps(value)}\n")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [("- a", "must hold"), ("a:", "write an address"), ("a: {port: 1}", "no `host`")],
)
def test_a_roster_of_the_wrong_shape(site, text, said):
    with pytest.raises(LocalsaltError, match=f"roster:1: .*{said}"):
        select(site, text)


def test_sudo_user_implies_sudo_unless_that_is_off(site):
    entries = select(site, "a: {host: h, sudo_user: u}\nb: {host: h, sudo_user: u, sudo: false}")
    assert [entry.sudo for entry in entries] == [True, False]


def test_flags_go_over_the_defaults_and_under_a_hosts_own_keys(site, monkeypatch):
    key = site.write("work/id", "")
    monkeypatch.chdir(site.work)
    site.write("etc/master", "roster_defaults: {user: deploy, sudo: true}")
    site.write("etc/roster", "a: h\nb: {host: h, user: own}")
    roster = Roster(site.context(), None, {"user": "debian", "priv": "id", "sudo": None})
    assert roster.select("*") == [
        Entry("a", "h", "debian", priv=str(key), sudo=True),
        Entry("b", "h", "own", priv=str(key), sudo=True),
    ]
    assert str(key) in roster.key_files()
    for name, value in {"user": "-l", "priv": "absent"}.items():
        with pytest.raises(LocalsaltError, match=f"--{name}: "):
            Roster(site.context(), None, {name: value})


def test_harmless_keys_are_passed_over_and_others_are_not(site):
    assert select(site, "a: {host: h, thin_dir: /t, tty: true, relenv: true}") == [Entry("a", "h")]
    with pytest.raises(LocalsaltError, match="ssh_pre_flight: this key is not supported"):
        select(site, "a: {host: h, ssh_pre_flight: /x.sh}")


def test_a_roster_may_accept_an_unknown_key(site):
    [entry] = select(site, "a: {host: h, ssh_options: [stricthostkeychecking accept-new]}")
    checks = [word for word in ssh_command(entry, "id") if word.startswith("StrictHostKey")]
    assert checks[0] == "StrictHostKeyChecking=accept-new"


def test_our_options_come_first_and_the_host_after_the_options():
    argv = ssh_command(
        Entry("a", "h", sudo=True, sudo_user="app", ssh_options=("Compression=yes",)), "id"
    )
    assert argv.index("StrictHostKeyChecking=yes") < argv.index("Compression=yes")
    assert argv[-3:] == ["--", "h", "sudo -n -H -u app -- sh -c id"]


def test_every_key_that_the_roster_names_is_known_so_that_no_host_gets_it(site):
    site.write("etc/master", "roster_defaults: {ssh_options: IdentityFile=/keys/all}")
    site.write("etc/roster", "a: {priv: a.key, ssh_options: [identityfile /keys/b, Ciphers=x]}")
    expected = ["/keys/all", str(site.etc / "a.key"), "/keys/b"]
    assert Roster(site.context(), None).key_files() == expected
