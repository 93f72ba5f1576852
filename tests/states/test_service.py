import re

import pytest

from tests.support.host import wait_for
from tests.support.packages import spy_on, unpack

pytestmark = pytest.mark.slow

INIT_SCRIPT = """\
#!/bin/sh
### BEGIN INIT INFO
# Provides: legacy
# Default-Start: 2 3 4 5
# Default-Stop: 0 1 6
### END INIT INFO
[ "$1" != start ] || sleep 987654 >/dev/null 2>&1 &
"""


def unit(command="sleep infinity", extra="", install="WantedBy=multi-user.target"):
    return f"[Service]\nExecStart={command}\n{extra}\n[Install]\n{install}\n"


def add(host, name, **how):
    """systemd is not told of it."""
    host.write(f"/usr/lib/systemd/system/{name}.service", unit(**how))


def show(host, name, *properties):
    argv = ["/usr/bin/systemctl", "show", "--value", *(f"-p{each}" for each in properties), name]
    return lambda: host.run(*argv).stdout.strip()


def boot_state(host, name):
    return lambda: host.run("systemctl", "is-enabled", name, check=False).stdout.strip()


def watching(name, *arguments, function="running"):
    listed = ", ".join(["watch: [change]", *arguments])
    return f"change: test.succeed_with_changes\n{name}: {{service.{function}: [{listed}]}}"


def test_running_and_dead(shared_host):
    add(shared_host, "basic")
    active, boot = show(shared_host, "basic", "ActiveState"), boot_state(shared_host, "basic")
    done = shared_host.three_step("service.running", "basic", enable=True, probe=active)
    assert (done["changes"], active(), boot()) == ({"basic": True}, "active", "enabled")
    done = shared_host.three_step("service.dead", "basic", probe=active)
    assert (done["changes"], active(), boot()) == ({"basic": False}, "inactive", "enabled")


def test_mod_watch_restarts_or_stops(shared_host):
    add(shared_host, "poked")
    shared_host.sh("systemctl start poked")
    pid = show(shared_host, "poked", "MainPID")
    first = pid()
    assert shared_host.state("service.mod_watch", "poked", test=True)["result"] is None
    assert pid() == first
    assert shared_host.state("service.mod_watch", "poked")["changes"] == {"poked": True}
    assert pid() not in (first, "0")
    shared_host.three_step("service.mod_watch", "poked", sfun="dead", probe=pid)
    assert pid() == "0"


def test_enabled_and_disabled(shared_host):
    add(shared_host, "many@")
    probe = boot_state(shared_host, "many@one")
    assert shared_host.three_step("service.enabled", "many@one", probe=probe)["changes"] == {
        "many@one": True
    }
    shared_host.sh("rm /etc/systemd/system/multi-user.target.wants/many@one.service")
    assert shared_host.state("service.enabled", "many@one")["changes"], "a link removed by hand"
    shared_host.three_step("service.disabled", "many@one", probe=probe)
    assert show(shared_host, "many@one", "ActiveState")() == "inactive"


def test_static_units_and_aliases(shared_host):
    add(shared_host, "fixed", install="")
    add(shared_host, "proper", install="WantedBy=multi-user.target\nAlias=nick.service")
    shared_host.run("systemctl", "enable", "proper")
    states = shared_host.apply("""
        a: {service.enabled: [name: fixed]}
        b: {service.disabled: [name: fixed]}
        c: {service.enabled: [name: nick]}
    """).states
    assert [(each["result"], each["changes"]) for each in states.values()] == [(True, {})] * 3


def test_nothing_turns_the_agent_off_by_salts_name(shared_host):
    add(shared_host, "localsalt", install="WantedBy=multi-user.target\nAlias=salt-minion.service")
    shared_host.run("systemctl", "enable", "--now", "localsalt")
    try:
        for function in ("service.stop", "service.disable"):
            assert "only a name of" in shared_host.salt_call(function, "salt-minion").output
        assert shared_host.state("service.dead", "salt-minion", enable=False)["result"]
        assert show(shared_host, "localsalt", "ActiveState")() == "active"
        assert show(shared_host, "localsalt", "UnitFileState")() == "enabled"
    finally:
        shared_host.run("systemctl", "disable", "--now", "localsalt")
        shared_host.run("rm", "/usr/lib/systemd/system/localsalt.service")
        shared_host.run("systemctl", "daemon-reload")


def test_masks(shared_host):
    add(shared_host, "hidden")
    probe = boot_state(shared_host, "hidden")
    done = shared_host.three_step("service.masked", "hidden", probe=probe)
    assert done["changes"] == {"masked": {"old": False, "new": True}}
    assert "masked" in shared_host.state("service.running", "hidden")["comment"]
    shared_host.three_step("service.unmasked", "hidden", probe=probe)
    assert shared_host.state("service.masked", "hidden", runtime=True)["changes"]
    done = shared_host.state("service.running", "hidden", unmask_runtime=True, enable=True)
    assert (done["result"], probe()) == (True, "enabled")


def test_a_watch_restarts_or_reloads(shared_host):
    add(shared_host, "web2", extra="ExecReload=touch /tmp/reloaded")
    shared_host.run("systemctl", "start", "web2")
    pid = show(shared_host, "web2", "MainPID")
    first = pid()
    assert shared_host.apply(watching("web2"), "test=True").states["web2"]["result"] is None
    done = shared_host.apply(watching("web2", "reload: True")).states["web2"]
    assert (done["changes"], pid()) == ({"web2": True}, first)
    assert shared_host.read("/tmp/reloaded") == ""
    seen = {first, "0"}
    for arguments in [(), ("full_restart: True",), ("enable: True",)]:
        assert shared_host.apply(watching("web2", *arguments)).states["web2"]["result"]
        assert pid() not in seen, arguments
        seen.add(pid())
    assert shared_host.apply(watching("web2", function="enabled")).states["web2"]["result"] is False


def test_changed_unit_files_are_loaded_but_not_in_a_dry_run(shared_host):
    add(shared_host, "edited")
    shared_host.run("systemctl", "start", "edited")
    stale = show(shared_host, "edited", "NeedDaemonReload")
    add(shared_host, "edited", command="sleep 1d")
    assert (shared_host.state("service.running", "edited", True)["result"], stale()) == (
        True,
        "yes",
    )
    assert (shared_host.state("service.running", "edited")["changes"], stale()) == ({}, "no")
    add(shared_host, "edited", command="sleep 2d")
    done = shared_host.apply(watching("edited", "reload: True", "force: True")).states["edited"]
    assert done["result"]
    assert "2d" in shared_host.read(f"/proc/{show(shared_host, 'edited', 'MainPID')()}/cmdline")


@pytest.mark.parametrize("extra", ["", "Restart=always", "Type=notify"])
def test_a_service_that_dies_at_once_fails_with_its_log(shared_host, extra):
    name = f"dies{len(extra)}"
    add(shared_host, name, command="/usr/bin/python3 -c \"exit('bad setting')\"", extra=extra)
    failed = shared_host.state("service.running", name, wait=60)
    assert (failed["result"], failed["changes"]) == (False, {})
    assert "bad setting" in failed["comment"]
    assert shared_host.state("service.dead", name)["result"]


def test_no_block_and_init_delay(shared_host):
    add(shared_host, "unready", extra="Type=notify")
    assert shared_host.state("service.running", "unready", no_block=True)["result"]
    assert show(shared_host, "unready", "ActiveState")() == "activating"
    add(shared_host, "brief", command="sleep 0.5")
    assert shared_host.state("service.running", "brief", init_delay=1.5)["result"] is False


def test_sig_finds_the_daemon_of_an_init_script(shared_host):
    unpack(shared_host, "/etc/init.d", {"legacy": INIT_SCRIPT})
    arguments = {"sig": "sleep 987654", "enable": True}

    def probe():
        return shared_host.sh("pgrep -f '^sleep 987654' || true").split()

    shared_host.three_step("service.running", "legacy", **arguments, probe=probe)
    assert shared_host.sh("ls /etc/rc3.d").count("S01legacy") == 1
    shared_host.run("kill", *probe())
    wait_for(lambda: not probe())
    assert shared_host.state("service.running", "legacy", **arguments)["changes"]
    assert probe()


def test_a_disabled_init_script_is_in_no_runlevel(shared_host):
    unpack(shared_host, "/etc/init.d", {"ancient": INIT_SCRIPT.replace("legacy", "ancient")})
    shared_host.sh("update-rc.d ancient defaults")

    def links():
        return shared_host.sh("find /etc/rc?.d -name '*ancient'")

    shared_host.three_step("service.dead", "ancient", enable=False, probe=links)
    assert links() == ""
    shared_host.three_step("service.enabled", "ancient", probe=links)
    assert "/etc/rc3.d/S01ancient" in links()


def test_missing_services_and_bad_arguments(shared_host):
    sls = """
        a: service.running
        b: service.enabled
        c: service.dead
        d: service.disabled
        ssh*: service.dead
        e: {service.running: [enabled: True]}
        f: {service.running: [enable: maybe]}
    """
    dry, real = (shared_host.apply(sls, f"test={test}").states for test in (True, False))
    assert [each["result"] for each in dry.values()] == [None, None, None, True] + [False] * 3
    assert [each["result"] for each in real.values()] == [False, False, True, True] + [False] * 3
    assert "write 'enable'" in real["e"]["comment"]


def test_a_run_can_restart_its_own_service(shared_host):
    shared_host.write_state_file("own.sls", watching("own"))
    script = """\
        #!/bin/sh
        [ ! -e /tmp/ran ] || exec sleep infinity
        touch /tmp/ran
        trap '' TERM
        /usr/local/bin/salt-call --local --out=json state.apply own >/tmp/own.json
    """.replace("        ", "")
    unpack(shared_host, "/usr/local/bin", {"own": script})
    add(shared_host, "own", command="/usr/local/bin/own", extra="KillMode=mixed")
    shared_host.run("systemctl", "start", "own")
    wait_for(lambda: "sleep" in shared_host.sh("systemctl status own || true"))
    assert '"own": true' in shared_host.read("/tmp/own.json")


def test_one_query_answers_every_service(host):
    names = [f"quiet{number}" for number in range(20)]
    unpack(host, "/etc/systemd/system", {f"{name}.service": unit() for name in names})
    host.run("systemctl", "enable", "--now", *names)
    calls = spy_on(host, "systemctl")
    result = host.apply("".join(f"{n}: {{service.running: [enable: True]}}\n" for n in names))
    assert [(each["result"], each["changes"]) for each in result.states.values()] == [
        (True, {})
    ] * 20
    assert len(calls()) == 1


def test_without_a_running_systemd_links_are_made_and_the_start_is_deferred(shared_host):
    add(shared_host, "baked")
    shared_host.write_state_file("baked.sls", "baked: {service.running: [enable: True]}")
    shared_host.write("/etc/offline/minion", "grains: {init: unknown}")
    script = (
        "mount -t tmpfs none /run; salt-call --local -c /etc/offline --out=json state.apply baked"
    )
    first, second = (shared_host.run("unshare", "-m", "sh", "-c", script) for _ in range(2))
    assert first.states["baked"]["changes"] == {"baked": True}
    assert second.states["baked"]["comment"].startswith("Deferred")
    assert boot_state(shared_host, "baked")() == "enabled"
    assert show(shared_host, "baked", "ActiveState")() == "inactive"


def test_functions(shared_host):
    add(shared_host, "byhand")
    call = shared_host.function
    assert (call("service.available", "byhand"), call("service.missing", "nil")) == (True, True)
    assert "byhand" in call("service.get_all")
    assert "byhand" in call("service.get_disabled")
    assert call("service.enable", "byhand") and call("service.enabled", "byhand")
    assert call("service.restart", "byhand")
    assert call("service.status", "byh*") == {"byhand": True}
    assert "byhand" in call("service.get_running")
    assert call("service.show", "byhand")["ExecStart"]["argv[]"] == "sleep infinity"
    assert call("service.stop", "byhand") and call("service.systemctl_reload")
    assert shared_host.call("service.status", "byhand").data is False
    assert "not applicable" in shared_host.call("service.reload", "byhand").output


def test_logs_gives_the_last_lines_of_one_unit(shared_host):
    add(shared_host, "talker", command="sh -c 'seq -f line-%%g 5; exec sleep infinity'")
    shared_host.sh("systemctl start talker")

    def logs(*args):
        return shared_host.salt_call("service.logs", "talker", *args)

    wait_for(lambda: "line-5" in logs().stdout)
    # systemd's own "Started" may stand before, among or after the unit's lines.
    heading, *shown = logs("lines=3").stdout.splitlines()
    numbers = re.findall(r"line-(\d)", "\n".join(shown))
    assert (heading, len(shown)) == ("local:", 3)
    assert numbers in (["3", "4", "5"], ["4", "5"])
    assert "lines must be a whole number" in logs("lines=all").output
