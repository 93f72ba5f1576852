import json
import re
import subprocess

import pytest

from tests.support.host import wait_for
from tests.support.target import BIN


@pytest.fixture
def running(site):
    """A run in another process, which lasts until `work/go` exists."""
    wait = f"touch {site.work}/started; until test -e {site.work}/go; do sleep 0.05; done"
    site.write("states/slow.sls", f"slow: {{cmd.run: [name: '{wait}']}}")
    site.write("states/main.sls", f"test -e {site.work}/go: cmd.run")
    command = [BIN / "salt-call", "-c", site.etc, "--out=quiet", "state.apply"]
    with subprocess.Popen([*command, "slow"]) as process:
        try:
            wait_for((site.work / "started").exists)
            yield process, command
        finally:
            (site.work / "go").touch()


def test_a_second_run_is_told_who_holds_the_lock(site, running):
    holder = f"process {running[0].pid} is running"
    result = site.call("state.apply", "main")
    assert result.status == 1
    assert holder in result.data[0]
    assert "queue=True" in result.data[0]
    assert holder in site.function("state.running")[0]
    applied = site.localsalt("apply")
    assert (applied.status, holder in applied.stderr) == (1, True)


def test_queue_waits_for_the_lock(site, running):
    def is_waiting():
        with open("/proc/locks") as locks:
            return any("->" in line and f" {queued.pid} " in line for line in locks)

    with subprocess.Popen([*running[1], "main", "queue=True"]) as queued:
        try:
            wait_for(is_waiting)
        finally:
            (site.work / "go").touch()
    assert queued.returncode == 0


def test_a_state_may_start_a_run_inside_its_own(site):
    site.write("states/inner.sls", f"{site.work}/a: file.managed")
    assert site.apply("outer: {module.run: [state.sls: [inner]]}").status == 0
    assert list(site.listing()) == ["a"]


def test_onfail_stop_forgives_a_mended_failure(site):
    sls = "bad: test.fail_without_changes\nmend: {test.%s: [onfail: [bad], onfail_stop: false]}"
    assert site.apply(sls % "nop").status == 0
    assert site.apply(sls % "fail_without_changes").status == 1


def test_no_log_hides_a_result(site):
    result = site.apply("a: {cmd.run: [name: echo $((6 * 7))x, no_log: true]}")
    assert result.states["a"]["result"] is True
    assert "42x" not in result.output


@pytest.mark.parametrize("limit", [0, 2])
def test_parallel_states_start_when_their_requisites_end(site, limit):
    """`first` ends only after `release`, which stands behind two states that wait for `first`."""
    site.configure(state_max_parallel=limit)
    wait = "until test -e {}; do sleep 0.02; done"
    options = f"cwd: {site.work}, timeout: 60"
    states = site.apply(f"""
        first: {{cmd.run: [name: "{wait.format("go")}", parallel: true, {options}]}}
        second: {{cmd.run: [name: echo 2 >>log, parallel: true, require: [first], {options}]}}
        third: {{cmd.run: [name: echo 3 >>log, parallel: true, require: [second], {options}]}}
        release: {{cmd.run: [name: echo 1 >>log; touch go, {options}]}}
        last: {{cmd.run: [name: cat log, require: [third], {options}]}}
    """).states
    assert states["last"]["changes"]["stdout"] == "1\n2\n3"
    assert [states[id_]["__run_num__"] for id_ in ("release", "second", "third")] == [1, 2, 3]


def test_a_postponed_state_is_blocked_by_a_failure_and_may_fail_hard(site):
    states = site.apply("""
        fails: {cmd.run: [name: exit 1, parallel: true]}
        blocked: {test.nop: [parallel: true, require: [fails], failhard: true]}
        after: {test.nop: [require: [blocked]]}
        never: test.nop
    """).states
    results = {id_: state["result"] for id_, state in states.items()}
    assert results == {"fails": False, "blocked": False}


def test_a_parallel_state_that_dies_is_a_failure(site):
    result = site.apply("a: {cmd.run: [name: kill -9 $PPID, parallel: true]}\nb: test.nop")
    assert [state["result"] for state in result.states.values()] == [False, True]


def test_fire_event_is_in_the_report(site):
    site.write("states/top.sls", "base: {'*': [main]}")
    site.write("states/main.sls", "a: {test.nop: [fire_event: deployed]}")
    (event,) = json.loads(site.localsalt("apply", "--json").stdout)["events"]
    assert re.fullmatch(r"salt/state_result/\d{20}/web1.example.test/deployed", event["tag"])
    assert event["data"]["ret"]["__id__"] == "a"


def test_reload_grains_shows_later_states_the_new_value(site):
    site.write("states/role.jinja", "{{ grains.role }}")
    site.write("etc/grains", "role: web")
    site.apply(
        f"""
        edit-{{{{ grains.role }}}}:
          file.managed: [name: {site.etc}/grains, contents: 'role: db', reload_grains: true]
        {site.work}/role:
          file.managed: [source: 'salt://role.jinja', template: jinja]
        """
    )
    assert (site.work / "role").read_text() == "db"


CLEAN = (
    "café:\n  file.managed:\n    - name: {work}/é\n    - contents: |\n        naïve\n        two\n"
)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: "\ufeff" + text,
        lambda text: "---\n" + text,
        lambda text: "include: [empty]\n" + text + "    - mode: 0644",
    ],
    ids=["clean", "CRLF", "BOM", "---", "an empty include and no final newline"],
)
def test_files_as_people_save_them_in_the_c_locale(site, save):
    site.write("states/empty.sls", "")
    site.write(
        "states/top.sls", save("base: {'*': [main]}\n").replace("    - mode: 0644", "").encode()
    )
    site.write("states/main.sls", save(CLEAN.format(work=site.work)).encode())
    command = [BIN / "salt-call", "-c", site.etc, "state.apply"]
    done = subprocess.run(command, env={"LC_ALL": "C"}, capture_output=True)
    assert done.returncode == 0, done.stdout
    assert "ID: café".encode() in done.stdout
    assert site.listing() == {"é": {"mode": "-rw-r--r--", "content": "naïve\ntwo\n"}}


def test_check_pillar_checks_types(site):
    site.set_pillar("{port: 80, name: web}")
    assert site.state("test.check_pillar", "a", integer="port", string="name")["result"] is True
    wrong = site.state("test.check_pillar", "a", string="port")
    assert (wrong["result"], wrong["comment"]) == (
        False,
        "The pillar key 'port' is not of type str",
    )
