"""Users, groups and passwords, on one test host. Each test has accounts of its own."""

import pytest

pytestmark = pytest.mark.slow

HASH = "$6$saltstring$svn8UoSVapNtMuq1ukKS4tPQd8iKwSMHWjl/O817G3uBnIFNjnQJuesI68u4OTLiBFdcbYEdFCoEOfaS35inz1"  # noqa: E501
REDACTED = "XXX-REDACTED-XXX"


@pytest.fixture
def host(shared_host):
    return shared_host


@pytest.fixture
def accounts(host):
    return lambda: host.sh("cat /etc/passwd /etc/shadow /etc/group; ls /home")


def entry(host, table, name):
    return host.sh(f"getent {table} {name}", check=False).strip().split(":")


def test_a_new_user_gets_everything_at_once(host, accounts):
    result = host.three_step(
        "user.present", "ann", probe=accounts, uid=2001, shell="/bin/bash", home="/home/a",
        groups=["adm"], optional_groups=["mail", "nowhere"], fullname="Änn O'Nym", roomnumber=12,
        other="x,y", password=HASH, password_lock=True, date=19000, maxdays=90, inactdays=0,
        expire="2040-01-01",
    )  # fmt: skip
    assert entry(host, "passwd", "ann")[2:] == [
        "2001", "2001", "Änn O'Nym,12,,,x,y", "/home/a", "/bin/bash",
    ]  # fmt: skip
    assert entry(host, "shadow", "ann")[1:8] == [f"!{HASH}", "19000", "0", "90", "7", "0", "25567"]
    assert host.sh("stat -c %U /home/a") == "ann\n"
    assert result["changes"]["groups"] == ["adm", "ann", "mail"]
    assert result["changes"]["password"] == REDACTED
    assert HASH not in str(result)


def test_an_existing_user_is_changed(host, accounts):
    host.sh("useradd -m -G adm,mail bob; install -o bob /dev/null /home/bob/kept")
    result = host.three_step(
        "user.present", "bob", probe=accounts, uid=2010, allow_uid_change=True, home="/home/b",
        persist_home=True, groups=["mail", "audio"], workphone="1", password=HASH, date=5,
    )  # fmt: skip
    assert result["changes"] == {
        "uid": 2010, "home": "/home/b", "groups": ["audio", "bob", "mail"], "workphone": "1",
        "passwd": REDACTED, "lstchg": 5,
    }  # fmt: skip
    assert host.sh("stat -c %u /home/b/kept") == "2010\n"


def test_groups_are_left_only_when_asked(host):
    host.sh("useradd -m -G adm cyd")
    assert host.state("user.present", "cyd")["changes"] == {}
    added = host.state("user.present", "cyd", groups=["mail"], remove_groups=False)
    assert added["changes"] == {"groups": ["adm", "cyd", "mail"]}
    assert host.state("user.present", "cyd", groups=[])["changes"] == {"groups": ["cyd"]}


def test_the_old_primary_group_is_kept_as_a_supplementary_one(host):
    host.sh("useradd -m col")
    result = host.state("user.present", "col", gid="mail", allow_gid_change=True)
    assert result["changes"] == {"gid": 8, "groups": ["col", "mail"]}


def test_a_plain_password_is_hashed_once_and_reaches_no_command_line(host, accounts):
    host.write(
        "/usr/local/sbin/chpasswd", '#!/bin/sh\necho "$@" >/tmp/argv\n/usr/sbin/chpasswd "$@"'
    )
    host.sh("chmod +x /usr/local/sbin/chpasswd")
    arguments = {"password": "Hello world!", "hash_password": True}
    result = host.three_step("user.present", "dee", probe=accounts, **arguments)
    _, scheme, salt, _ = (stored := entry(host, "shadow", "dee")[1]).split("$")
    assert host.sh(f"openssl passwd -{scheme} -salt {salt} 'Hello world!'").strip() == stored
    assert "Hello" not in str(result)
    assert host.read("/tmp/argv") == "--encrypted\n"

    host.sh("echo 'dee:Hello world!' | /usr/sbin/chpasswd")
    assert entry(host, "shadow", "dee")[1].startswith("$y$")
    assert host.state("user.present", "dee", **arguments)["changes"] == {}


def test_a_password_is_kept_unlocked_or_emptied(host):
    host.sh(f"useradd -m -p '!{HASH}' eve")
    kept = host.state("user.present", "eve", password="*", enforce_password=False)
    assert kept["changes"] == {}
    host.state("user.present", "eve", password_lock=False)
    assert entry(host, "shadow", "eve")[1] == HASH
    host.state("user.present", "eve", password=HASH, empty_password=True)
    assert entry(host, "shadow", "eve")[1] == ""


def test_a_dry_run_allows_for_groups_that_come_first(host):
    sls = """
        crew: {group.present: [gid: 2100]}
        fay: {user.present: [gid: crew, groups: [crew], system: true, createhome: false]}
    """
    assert [state["result"] for state in host.apply(sls, "test=True").states.values()] == [None] * 2
    assert host.apply(sls).states["fay"]["changes"]["home"] == ""
    _, _, uid, gid, *_ = entry(host, "passwd", "fay")
    assert (int(uid) < 1000, gid) == (True, "2100")


def test_bad_input_changes_nothing(host, accounts):
    before = accounts()
    states = host.apply("""
        do not exist: {user.present: [name: gus, groups: [nowhere]]}
        allow_uid_change: {user.present: [name: daemon, uid: 2999]}
        allow_gid_change: {user.present: [name: daemon, gid: mail]}
        fullname cannot hold: {user.present: [name: gus, fullname: 'a,b']}
        one line: {user.present: [name: gus, password: "x\\nroot:y"]}
        whole number: {user.present: [name: gus, maxdays: soon]}
        libuser: {user.present: [name: gus, local: true]}
        invalid user name: {user.present: [name: --help]}
        either members: {group.present: [name: gus, members: [root], addusers: [root]]}
        both addusers: {group.present: [name: gus, delusers: [root], addusers: [root]]}
        already exists: {group.present: [name: gus, gid: 0]}
    """).states
    assert len(states) == 11
    for cause, result in states.items():
        assert result["result"] is False, result
        assert cause in result["comment"]
    assert accounts() == before


def test_a_user_is_removed(host, accounts):
    host.sh("useradd -m hal")
    result = host.three_step("user.absent", "hal", probe=accounts, purge=True)
    assert result["changes"] == {"hal": "removed", "hal group": "removed"}
    assert "hal" not in host.sh("ls /home").split()


def test_a_group_is_made_changed_and_removed(host, accounts):
    made = host.three_step("group.present", "ops", probe=accounts, gid=2200, members=["bin", "lp"])
    assert made["changes"] == {"name": "ops", "passwd": "x", "gid": 2200, "members": ["bin", "lp"]}
    failed = host.state(
        "group.present", "ops", gid=2201, addusers=["ghost", "man"], delusers=["lp"]
    )
    assert (failed["result"], failed["changes"]) == (False, {"Failed": {"addusers": ["ghost"]}})
    assert entry(host, "group", "ops")[2:] == ["2201", "bin,man"]
    host.state("group.present", "ops", members=[])
    assert entry(host, "group", "ops")[3] == ""
    assert host.three_step("group.absent", "ops", probe=accounts)["changes"] == {"ops": ""}


def test_the_functions_serve_by_hand(host):
    host.write_state_file(
        "hand.jinja",
        """
        {% do salt['group.add']('team', 2300) %}
        {% do salt['user.add']('ivy', gid='team', fullname='Ivy') %}
        {% do salt['user.chgroups']('ivy', 'adm,mail') %}
        {% do salt['group.deluser']('adm', 'ivy') %}
        {% do salt['user.chhomephone']('ivy', 5) %}
        {% do salt['user.rename']('ivy', 'iva') %}
        {% do salt['shadow.set_password']('iva', '*') %}
        {% do salt['shadow.lock_password']('iva') %}
        {% do salt['shadow.set_expire']('iva', '1970-01-11') %}
        {% set found = [salt['user.primary_group']('iva'), salt['user.list_groups']('iva'),
            'iva' in salt['user.list_users'](), salt['user.info']('ivy'),
            salt['user.info']('iva', root='/') == salt['user.info']('iva'),
            salt['shadow.info']('iva')['expire']] %}
        """,
    )
    sls = """
        {% from 'hand.jinja' import found %}
        seen: {test.succeed_without_changes: [comment: {{ found | string | json }}]}
    """
    assert host.apply(sls).states["seen"]["comment"] == str(
        ["team", ["mail", "team"], True, {}, True, 10]
    )
    assert entry(host, "passwd", "iva")[4] == "Ivy,,,5"
    assert entry(host, "shadow", "iva")[1] == "!*"
