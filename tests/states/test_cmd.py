import os

import pytest

from tests.support.host import wait_for
from tests.support.keys import block


@pytest.mark.parametrize(
    ("function", "name", "arguments"),
    [
        ("cmd.run", "touch WORK/made", {}),
        ("cmd.script", "salt://touch.sh WORK/made", {}),
        ("module.run", "cmd.run", {"cmd": "touch WORK/made"}),
    ],
)
def test_three_steps(site, function, name, arguments):
    site.write("states/touch.sh", '#!/bin/sh\ntouch "$1"\n')
    name, *values = (text.replace("WORK", str(site.work)) for text in (name, *arguments.values()))
    arguments = dict(zip(arguments, values, strict=True), creates=f"{site.work}/made")
    site.three_step(function, name, probe=site.listing, **arguments)
    assert list(site.listing()) == ["made"]


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        ("cmd.wait", "name: touch WORK/made"),
        ("cmd.watch", "name: touch WORK/made"),
        ("cmd.wait_script", "source: 'salt://touch.sh', args: WORK/made"),
        ("module.wait", "cmd.run: [touch WORK/made]"),
        ("module.watch", "name: cmd.run, cmd: touch WORK/made"),
    ],
)
def test_three_steps_of_a_waiting_state(site, function, arguments):
    site.write("states/touch.sh", '#!/bin/sh\ntouch "$1"\n')
    sls = f"WORK/a: file.managed\nwaits: {{{function}: [{arguments}, watch: [WORK/a]]}}"
    sls = sls.replace("WORK", str(site.work))
    assert (site.apply(sls, "test=True").states["waits"]["result"], site.listing()) == (None, {})
    assert site.apply(sls).states["waits"]["changes"]
    (site.work / "made").unlink()
    assert site.apply(sls).states["waits"]["changes"] == {}
    assert list(site.listing()) == ["a"]


def test_a_timeout_kills_what_the_command_started(site):
    result = site.state("cmd.run", f"sleep 300 & echo $! >{site.work}/pid; wait", timeout=2)
    assert result["result"] is False
    status = f"/proc/{(site.work / 'pid').read_text().strip()}/cmdline"
    wait_for(lambda: not os.path.exists(status) or not open(status).read())  # noqa: SIM115


def test_a_script_that_holds_a_secret_is_never_on_disk(site, keyring):
    site.configure(gpg_keydir=str(keyring.folder))
    site.set_pillar(block("token", keyring.encrypt("very-secret")))
    site.write("states/a.sh", "#!/bin/sh\n# {{ pillar.token }}\nreadlink $0\n")
    result = site.state("cmd.script", "salt://a.sh", template="jinja")
    assert result["changes"]["stdout"].startswith("/memfd:")


def test_a_script_leaves_nothing_behind(site):
    site.write("states/a.sh", "#!/bin/sh\nls; exit 1\n")
    result = site.state("cmd.script", "salt://a.sh", cwd=site.work)
    assert result["changes"]["stdout"].endswith(".sh")
    assert site.listing() == {}


@pytest.mark.parametrize("start", ["#!/bin/sh -e\r\n", "\ufeff#!/usr/bin/env sh\r\n", ""])
def test_a_script_saved_on_windows(site, start):
    site.write("states/a.sh", f"{start}if true; then\r\n  echo one\r\nfi\r\necho two\r\n")
    assert site.state("cmd.script", "salt://a.sh")["changes"]["stdout"] == "one\ntwo"


def test_a_unix_script_keeps_the_line_ends_of_its_data(site):
    site.write("states/a.sh", "#!/bin/sh\ncat <<END\none\r\ntwo\nEND\n")
    assert site.state("cmd.script", "salt://a.sh")["changes"]["stdout"] == "one\r\ntwo"


def test_a_missing_interpreter_is_named(site):
    site.write("states/a.sh", "#!/no/such/shell\n")
    assert "cannot run /no/such/shell" in site.state("cmd.script", "salt://a.sh")["comment"]


def test_scripts_and_programs_run_where_nothing_may_be_executed(shared_host):
    shared_host.write("/srv/salt/where.sh", '#!/bin/sh\ndirname "$0"\n')
    shared_host.sh("""
        cp /bin/echo /srv/salt/program
        mkdir /hardened; mount -t tmpfs -o noexec tmpfs /hardened
    """)
    for runas in ("root", "daemon"):
        options = {"cwd": "/hardened", "runas": runas}
        script = shared_host.state("cmd.script", "salt://where.sh", **options)
        program = shared_host.state("cmd.script", "salt://program", args="ran", **options)
        assert (script["changes"]["stdout"], program["changes"]["stdout"]) == ("/hardened", "ran")


def test_runas_brings_the_login_environment_and_groups(shared_host):
    shared_host.sh("useradd -m -G adm ann; echo 'export TOOL=from-profile' >>/home/ann/.profile")
    shared_host.write("/srv/salt/id.sh", "#!/bin/sh\nid -un\n")
    ran = shared_host.state("cmd.run", "echo $TOOL $PWD $(id -Gn)", runas="ann")
    assert ran["changes"]["stdout"] == "from-profile /home/ann ann adm"
    assert (
        shared_host.state("cmd.script", "salt://id.sh", runas="ann")["changes"]["stdout"] == "ann"
    )
    assert shared_host.function("cmd.run", "id -gn", runas="ann", group="adm") == "adm"


def test_a_command_in_a_chroot(shared_host):
    shared_host.sh("""
        mkdir -p /jail/usr /jail/proc; touch /jail/inside
        mount --bind /usr /jail/usr; cp -P /bin /lib* /jail
    """)
    ran = shared_host.state("cmd.run", "ls inside && test -d /proc/self", root="/jail")
    assert (ran["result"], ran["changes"]["stdout"]) == (True, "inside")
    assert shared_host.sh("ls /jail/proc") == ""


@pytest.mark.parametrize("function", ["cmd.call", "cmd.wait_call"])
def test_three_steps_of_a_python_call(site, function):
    sls = f"""#!py
def touch():
    open("{site.work}/made", "w").close()

def run():
    arguments = [{{"func": touch}}, {{"watch": ["a"]}}, {{"creates": "{site.work}/made"}}]
    return {{"a": "test.succeed_with_changes", "calls": {{"{function}": arguments}}}}
"""
    assert (site.apply(sls, "test=True").states["calls"]["result"], site.listing()) == (None, {})
    assert site.apply(sls).states["calls"]["changes"] == {"retval": None}
    assert site.apply(sls).states["calls"]["changes"] == {}
    assert list(site.listing()) == ["made"]
