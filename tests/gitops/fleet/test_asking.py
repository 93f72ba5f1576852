"""What a report says of runs, causes and facts, and what `host show` makes of it."""

import contextlib
import json
import shutil
import subprocess
import sys

import pyrage
import pytest
import yaml

from localsalt.core.data import shortened
from localsalt.core.errors import CompileError
from localsalt.core.redact import MASK, Secrets
from localsalt.fileserver.manifest import Manifest
from localsalt.gitops.fleet import details, facts
from localsalt.gitops.fleet.asked import asked_of
from localsalt.gitops.fleet.report import LARGEST, HostReport, Run, StateNote, parse
from localsalt.gitops.records import history
from localsalt.gitops.records.dry_run import read_dry_run
from localsalt.secrets.editing.keys import create_identity
from localsalt.secrets.editing.names import fingerprint
from localsalt.secrets.editing.sealing import armoured_for
from tests.support.first_release import unpack_first_release
from tests.support.target import REPO

SECRET = "correct-horse-battery-staple"


def show(shops, host_id, *flags):
    site = shops.members[0].site
    return site.localsalt("host", "show", host_id, "--repo", shops.status.url, *flags)


def with_a_key(shops, name="shop1"):
    public = create_identity(str(shops.top / f"{name}.key"))
    return shops.host(name, age_identity=str(shops.top / f"{name}.key")), public


def secret_pillar(public):
    block = armoured_for(SECRET.encode(), [public])
    return {"pillar/data.sls": "#!yaml|age\n" + json.dumps({"a": "one", "token": block})}


def test_a_failure_is_explained_and_its_repeats_push_nothing(shops):
    shop, public = with_a_key(shops)
    noisy = "{% for n in range(300) %}line {{ n }}\\n{% endfor %}"
    comment = (
        f'"{noisy}{{{{ pillar.token }}}} at {{{{ salt["cmd.run"]("date +%N") }}}} \\e[2JCAUSE"'
    )
    states = f"""
pos: {{test.configurable_test_state: [result: false, changes: false, comment: {comment}]}}
after: {{test.succeed_without_changes: [require: [pos]]}}
"""
    shops.commit("one", states, secret_pillar(public))
    commit = shops.repo.commit(message="Upgrade the till\n\nThe body.")
    assert shop.apply()["exit_status"] == 2
    pushed = shops.reports()["shop1"].as_data()
    shop.apply()
    shop.apply()
    assert shops.reports()["shop1"].as_data() == pushed
    shop.poll()
    assert shops.reports()["shop1"].as_data() == pushed

    assert shop.site.localsalt("pause", "--reason", "to have it push").status == 0
    report = shops.reports()["shop1"]
    assert (report.branch, report.public_key) == ("main", public)
    assert report.failing == ("pos", "after")
    assert [(run.repeats, run.failed, run.changed) for run in report.runs] == [(2, 2, 0), (1, 2, 2)]
    assert report.runs[0].failures[0][:3] == ("pos", "test.configurable_test_state", "main")
    assert len(report.to_json()) < 7000

    shown = show(shops, "shop1").stdout
    assert f'{commit[:10]} "Upgrade the till"' in shown
    assert f"| {MASK} at " in shown and "\\x1b[2JCAUSE" in shown and "\x1b" not in shown
    assert "horse" not in shown + report.to_json()
    assert json.loads(show(shops, "shop1", "--json").stdout)["fingerprint"] == fingerprint(public)
    assert "did you mean 'shop1'?" in show(shops, "shop2").output

    status = shop.site.localsalt("status").stdout
    assert "pos (test.configurable_test_state): line 0" in status and "CAUSE" in status
    assert '"Upgrade the till"' in status and fingerprint(public) in status
    assert "Upgrade the till" in shop.site.localsalt("history").stdout
    assert shop.json("history", "1")["states"][2]["comment"].endswith("CAUSE")


def test_a_rollback_is_explained_and_a_waiting_commit_has_its_subject(shops):
    shops.rollout = [{"match": "shop1"}, {"percent": 100}]
    canary, later = shops.host("shop1"), shops.host("shop2")
    shops.begin()
    shops.commit("two", health=[{"cmd": "seq 400; echo no printer; false", "within": 0}])
    bad = shops.repo.commit(message="Try the new printer")
    assert (canary.poll(), later.polled()) == (3, "one")
    reports = shops.reports()
    undone = next(run for run in reports["shop1"].runs if run.outcome == "rolled back")
    assert undone.commit == bad and undone.problem.endswith("400 no printer")
    assert reports["shop1"].subjects[bad] == reports["shop2"].subjects[bad] == "Try the new printer"
    assert '"Try the new printer"' in later.site.localsalt("status").stdout


@pytest.mark.parametrize("result", [False, True])
def test_no_cut_lets_a_piece_of_a_secret_out(result):
    secrets = Secrets()
    secrets.add(SECRET)
    for shift in range(len(SECRET)):
        comment = "." * shift + SECRET * 500 + "." * shift + "end"
        state = {"result": result, "changes": {"a": 1}, "comment": comment, "__run_num__": 0}
        kept = history.state_facts({"a_|-b_|-c_|-d": state}, secrets)["states"][0]["comment"]
        assert set(kept.removesuffix("end")) == set(".* []")


def test_shortened_keeps_both_ends():
    assert shortened("short", 20) == "short"
    assert shortened("abc" + "-" * 50 + "0123456789", 20) == "abc [...] 0123456789"


def test_the_runs_of_a_report_are_few_and_small():
    failure = {"function": "cmd.run", "result": False, "comment": "x" * 4000 + "cause"}
    past = [
        {"started": 100 - n, "trigger": "poll", "outcome": "failed", "counts": {"changed": n}}
        | {"states": [failure | {"id": f"state{number}"} for number in range(200)]}
        for n in range(50)
    ]
    runs = details.last_runs(past)
    assert [run.changed for run in runs] == [0, 1, 2, 3, 4]
    assert all(state.comment.endswith("cause") for run in runs for state in run.failures)
    assert len(HostReport("a", runs=runs).to_json()) < 16_000


def test_the_first_release_reads_the_largest_report_and_we_read_its_own(tmp_path, shops):
    wide = "\U0001f600" * 2000
    states = (StateNote(wide, wide, wide, wide),) * 300
    report = HostReport("a", runs=(Run(1, failures=states),) * 9, out_of_line=states)
    text = report._replace(grains={"roles": ["canary"]}).to_json()
    assert len(text) < LARGEST
    code = "from localsalt.fleet.report import parse; print(parse(input()).grains)"
    tree = unpack_first_release(tmp_path)
    said = subprocess.check_output([sys.executable, "-c", code], input=text.encode(), cwd=tree)
    assert said.decode().strip() == "{'roles': ['canary']}"

    old = (REPO / "tests/gitops/stored/release-0.1.0/fleet-report.json").read_text()
    shops.host("laptop")
    shops.status.git("checkout", "-q", "-b", f"hosts/{parse(old).id}")
    shops.status.commit({"report.json": old})
    shown = show(shops, parse(old).id)
    assert shown.status == 0 and parse(old).applied[0].commit[:10] in shown.stdout
    assert "It reports no runs" in shown.stdout


def test_fields_of_the_wrong_type_are_passed_over():
    junk = [None, 5, "text", {"failures": [7, {"id": []}], "commit": "x", "at": "soon"}]
    fields = {"runs": junk, "out_of_line": junk, "facts": {"a": 1}, "subjects": junk}
    report = parse(json.dumps({"id": "a", "public_key": 5, "failing": {}} | fields))
    assert report.runs == (Run(0, failures=(StateNote(""),)),)
    assert (report.facts, report.subjects, report.public_key) == ({}, {}, "")


def test_facts_are_masked_capped_and_gathered_only_after_a_run(shops):
    shop, public = with_a_key(shops)
    (shop.work / "version").write_text("1.0")
    calls = {
        "app": {"cmd.run": f"cat {shop.work}/version"},
        "counter": {"cmd.run": f"echo >> {shop.work}/calls; wc -l < {shop.work}/calls"},
        "token": {"pillar.get": "token"},
        "long": {"cmd.run": "seq 5000"},
        "broken": {"cmd.run": "echo no such till; exit 3"},
        "unknown": "till.version",
    }
    shops.commit("one", "", secret_pillar(public), report={"grains": ["work"], "facts": calls})
    assert shop.poll() == 0
    report = shops.reports()["shop1"]
    assert report.grains["work"] == str(shop.work)
    assert (report.facts["app"].value, report.facts["token"].value) == ("1.0", MASK)
    assert len(report.facts["long"].value) == 300
    assert "no such till" in report.facts["broken"].error
    assert "till.version" in report.facts["unknown"].error

    assert shop.poll() == "skipped"
    assert (shop.work / "calls").read_text() == "\n"
    shop.apply()  # the counter's first change is news
    pushed = shops.refs()
    shop.apply()
    assert shops.refs() == pushed
    (shop.work / "version").write_text("2.0")
    shop.apply()
    shown = show(shops, "shop1").stdout
    assert "  app: 2.0\n  counter: 4\n" in shown and "  broken: error: " in shown


def test_a_fact_that_hangs_spoils_neither_the_next_nor_the_fix(shops, monkeypatch):
    monkeypatch.setattr(facts, "SECONDS_FOR_ONE", 2)
    shop = shops.host("shop1")
    shops.commit("one", report={"facts": {"stuck": {"cmd.run": "sleep 600"}, "up": "test.ping"}})
    assert shop.poll() == 0
    found = shops.reports()["shop1"].facts
    assert found == {"stuck": ("", "it did not finish in 2 s"), "up": ("true", "")}
    shops.commit("two", report={"fact": {}})
    assert shop.polled() == "two"
    assert "did you mean 'facts'" in shops.reports()["shop1"].facts["report"].error


def test_a_host_that_cannot_decrypt_reports_its_key_and_grains_but_runs_no_fact(shops):
    shop, public = with_a_key(shops)
    other = str(pyrage.x25519.Identity.generate().to_public())
    asked = {"grains": ["work"], "facts": {"a": {"cmd.run": f"touch {shop.work}/ran"}}}
    shops.commit("one", "", secret_pillar(other), report=asked)
    assert shop.poll() == 1
    report = shops.reports()["shop1"]
    assert report.awaiting_rekey and report.public_key == public
    assert report.grains["work"] == str(shop.work) and not (shop.work / "ran").exists()


def test_a_host_that_its_pillar_holds_is_neither_healthy_nor_failed_nor_waited_for(shops):
    shop = shops.host("shop1")
    shop.site.configure(ext_pillar=[{"cmd_yaml": "echo 'test: True'"}])
    shops.commit("one")
    shop.poll()
    report, pushed = shops.reports()["shop1"], shops.refs()
    assert report.dry_runs and report.paused and report.out_of_line_count == 2
    assert not report.outcomes and not report.attempting and shop.content is None
    shop.apply()
    assert shops.refs() == pushed


def test_a_host_held_to_dry_runs_reports_what_is_out_of_line(shops):
    shop = shops.host("shop1")
    shop.site.configure(test=True)
    commit = shops.commit("a-private-line")
    shop.poll()
    report, pushed = shops.reports()["shop1"], shops.refs()
    assert report.dry_runs and report.paused and report.wanted[0].commit == commit
    assert [state[:3] for state in report.out_of_line] == [
        ("a", "file.managed", "main"),
        ("seen", "file.append", "main"),
    ]
    assert (report.status, report.reason_codes) == ("warning", ("dry_runs",))
    assert "a-private-line" not in report.to_json() and shop.content is None
    assert "a (file.managed in main) would change" in show(shops, "shop1").stdout
    shop.poll()
    assert shops.refs() == pushed

    for name in ("a", "seen"):
        (shop.work / name).write_text("a-private-line\n")
    shop.poll()
    report = shops.reports()["shop1"]
    assert (report.status, report.out_of_line) == ("ok", ())


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("  grain: [a]", 2, "did you mean 'grains'"),
        ("  grains: region", 2, "must be a list"),
        ("  grains:\n  - a\n  - b:c", 4, "whole grain"),
        ("  facts: [a]", 2, "must be a mapping"),
        ("  facts:\n    app: pos --version", 3, "one function"),
        ("  facts:\n    a b: test.ping", 3, "needs a name"),
        ("  facts:\n    app: state.apply", 3, "only looks"),
    ],
)
def test_a_mistake_in_the_section_has_its_line(text, line, cause):
    text = f"report:\n{text}\n"
    with pytest.raises(CompileError, match=cause) as raised:
        asked_of(Manifest(text=text, report=yaml.safe_load(text)["report"]))
    assert raised.value.location.line == line


def test_check_finds_each_faulty_fact_and_plan_shows_the_section(shops, site):
    base = shops.commit("one", files={"hosts/a.yaml": f"grains: {{work: {site.work}}}"})
    section = "report:\n  facts:\n    a: {cmd.rnu: x}\n    b: 5\n"
    shops.repo.commit({"localsalt.yaml": section})
    found = site.localsalt("check", shops.repo.work).output
    assert "localsalt.yaml:3" in found and "cmd.rnu" in found and "localsalt.yaml:4" in found
    shops.commit("one", report={"grains": ["region"]})
    with contextlib.chdir(shops.repo.work):
        planned = site.localsalt("plan", base, "HEAD").output
    assert "localsalt.yaml: report" in planned and "region" in planned


def test_stored_samples_open_whole(site):
    config, stored = site.context().config, REPO / "tests/gitops/stored/asking-1"
    shutil.copytree(stored / "cache", config.cache_dir, dirs_exist_ok=True)
    shutil.copytree(stored / "run", config.run_dir, dirs_exist_ok=True)
    gathered = facts.read_gathered(config)
    assert (gathered.grains, gathered.facts["app"].value) == (("region",), "pos 4.2")
    assert read_dry_run(config).states[0][:3] == ("motd", "file.managed", "till")
    sample = json.loads((stored / "fleet-report.json").read_text())
    assert json.loads(parse(json.dumps(sample)).to_json()).items() >= sample.items()
    assert sample["runs"][0]["failures"] and sample["facts"]


def test_the_cause_of_a_failed_command_has_the_end_of_its_errors(shops):
    shop, public = with_a_key(shops)
    script = "echo $((6 * 7))data; exec >&2; seq 3000; echo {{ pillar.token }}"
    script += f"; cat {shops.top}/shop1.key; echo no paper; exit 3"
    shops.commit("one", f"till: {{cmd.run: [name: '{script}']}}", secret_pillar(public))
    shop.apply()
    report = shops.reports()["shop1"]
    cause = report.runs[0].failures[0].comment
    assert cause.startswith("The command failed with status 3\n1\n")
    assert cause.endswith(f"# public key: {public}\n{MASK}\nno paper")
    assert not any(text in report.to_json() for text in (SECRET, "AGE-SECRET-KEY", "42data"))
