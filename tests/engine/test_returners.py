import json
import stat

import pytest

from localsalt.agent.master.publication import Publication
from localsalt.engine.schedule.reading import any_phrase, read_job
from tests.support.entry_points import answer_of
from tests.support.host import wait_for
from tests.support.keys import block

MASK = "**********"


def lines(site, path="root/var/log/salt/events"):
    return [json.loads(line) for line in (site.top / path).read_text().splitlines()]


def test_a_return_is_masked_even_if_the_terminal_is_shown_it(site, keyring):
    site.configure(gpg_keydir=str(keyring.folder))
    site.set_pillar(block("token", keyring.encrypt("correct-horse")))
    shown = site.call("--return=rawfile_json", "--show-secrets", "pillar.get", "token")
    (line,) = lines(site)
    assert shown.data == "correct-horse" and line.pop("jid").isdigit()
    assert line == {
        "id": "web1.example.test",
        "fun": "pillar.get",
        "fun_args": ["token"],
        "return": MASK,
        "retcode": 0,
        "success": True,
    }
    assert stat.S_IMODE((site.top / "root/var/log/salt/events").stat().st_mode) == 0o600


def test_the_return_option_takes_failures_and_cycles_but_no_idle_poll(edge):
    edge.site.configure(**{"return": "rawfile_json"})
    edge.commit("one")
    edge.apply()
    edge.poll()
    edge.site.call("test.exception", "oh")
    cycle, failed = lines(edge.site)
    assert (cycle["fun"], cycle["success"]) == ("state.highstate", True)
    assert any(result["changes"] for result in cycle["return"].values())
    assert not failed["success"] and "oh" in failed["return"]


def test_a_broken_pillar_is_reported_and_a_broken_returner_fails_nothing(site):
    site.configure(**{"return": "mysql,rawfile_json"})
    site.set_pillar("a: [")
    result = site.call("test.ping")
    assert result.status == 0 and "the return was not sent to mysql" in result.stderr
    site.apply("a: test.nop")
    assert "invalid YAML" in lines(site)[1]["return"][0]


@pytest.mark.parametrize(
    ("more", "path"),
    [({}, "usual"), ({"return_config": "other"}, "other"), ({"return_kwargs": None}, "own")],
)
def test_a_scheduled_job(site, more, path):
    if "return_kwargs" in more:
        more = {"return_kwargs": {"filename": f"{site.top}/own"}}
    job = {"function": "test.ping", "days": 1, "returner": ["rawfile_json"], **more}
    site.configure(schedule={"ping": job}, **{"other.rawfile_json.filename": f"{site.top}/other"})
    site.set_pillar(f"rawfile_json: {{filename: {site.top}/usual}}")
    answer_of("worker", site, read_job(site.context().config, "ping", any_phrase), True)
    (line,) = lines(site, path)
    assert (line["schedule"], line["return"]) == ("ping", True) and "ret_kwargs" not in line


def test_a_job_that_is_added_and_run_with_no_agent(site):
    site.function("schedule.add", "j", function="test.ping", days=1, returner="rawfile_json")
    site.function("schedule.run_job", "j")
    assert [(it["schedule"], it["fun"]) for it in lines(site)] == [("j", "test.ping")]


@pytest.mark.parametrize("confined", [False, True])
def test_a_masters_job_chooses_the_file_unless_it_is_confined(site, confined):
    site.configure(localsalt={"master_allow": ["test.ping"]} if confined else {})
    load = {"jid": "7", "fun": "test.ping", "tgt": "*", "ret": "rawfile_json"}
    load["ret_kwargs"] = {"filename": f"{site.top}/chosen"}
    answer_of("master.job_worker", site, Publication(load))
    assert (site.top / "chosen").exists() != confined
    assert (lines(site) if confined else lines(site, "chosen"))[0]["jid"] == "7"


def test_module_run(site):
    sls = """
        new: {module.run: [test.echo: [a], returner: rawfile_json]}
        old: {module.run: [name: test.echo, text: b, returner: rawfile_json]}
    """
    site.apply(sls, "test=True")
    assert site.apply(sls).status == 0
    assert [(it["fun"], it["ret"]) for it in lines(site)] == [("test.echo", it) for it in "ab"]


def test_syslog(shared_host):
    options = "{tag: returned, level: LOG_WARNING, facility: LOG_LOCAL3}"
    shared_host.write("/tmp/returning/minion", f"file_client: local\nsyslog: {options}")
    assert shared_host.call("-c", "/tmp/returning", "--return=syslog", "test.echo", "é").data == "é"
    logged = wait_for(lambda: shared_host.run("journalctl", "-qt", "returned", "-ojson").stdout)
    entry = json.loads(logged)
    assert (entry["PRIORITY"], entry["SYSLOG_FACILITY"]) == ("4", "19")
    assert json.loads(entry["MESSAGE"])["return"] == "é"
