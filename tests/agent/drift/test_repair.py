"""What a run teaches, and what a repair then runs."""

import copy
import json
import os
import shutil

import pytest

from localsalt.engine.drift import record
from localsalt.gitops.records import history
from localsalt.host import files
from localsalt.pillar.sealed import Sealed
from localsalt.secrets import gpg
from tests.support.edge import not_bad
from tests.support.keys import Keyring, block

A = "a: {file.managed: [name: WORK/a, contents: good, mode: 644]}\n"


def logs(name, more=""):
    return f"{name}: {{cmd.run: [name: echo {name} >>WORK/log, {more}]}}\n"


def fates(answer):
    return {os.path.basename(path): fate for path, (fate, _) in answer["fates"].items()}


def test_only_the_state_and_what_it_sets_off_run_and_only_their_files_render(watched):
    watched.apply(
        first=logs("required", "require_in: [a]") + "{% do salt.cmd.shell('echo R >>WORK/log') %}",
        main=A + "b: {file.managed: [name: WORK/b, contents: b, require: [a]]}",
        after=logs("changed", "onchanges: [a, b]")
        + logs("chained", "onchanges: [changed]")
        + logs("watching", "watch: [file: WORK/a]")
        + logs("requiring", "require: [a]")
        + logs("of_b", "watch: [b]")
        + logs("held_back", "watch: [a], onchanges: [b]")
        + logs("on_failure", "onfail: [a]"),
        heard="hears: {cmd.wait: [name: echo hears >>WORK/log, listen: [a]]}",
    )
    assert watched.drifted() == [] and watched.take_log()
    (watched.work / "a").write_text("bad")
    assert fates(watched.repair()) == {"a": "repaired"}
    assert (watched.text("a"), watched.drifted()) == ("good\n", [])
    assert watched.take_log() == ["changed", "chained", "watching", "hears"]
    run = history.read(watched.config)[0]
    assert (run["trigger"], run["kind"], run["outcome"]) == ("watch", "drift repair", "converged")

    (watched.work / "a").touch()
    answer = watched.repair()
    assert (fates(answer), answer["report"], watched.take_log()) == ({"a": "sound"}, None, [])
    assert watched.drifted() == []


def test_extend_use_accumulators_later_edits_and_prereq_hold_across_files(watched):
    watched.site.write("states/t", "{{ word }} {{ accumulator.x | join(',') }}\n")
    watched.apply(
        main="a: {file.managed: [name: WORK/a, source: 'salt://t', template: jinja, use: [m]]}",
        model="m: {file.managed: [name: WORK/m, mode: 640]}",
        extends="extend: {a: {file: [context: {word: extended}]}}",
        gathers="x: {file.accumulated: [filename: WORK/a, text: one, require_in: [file: a]]}",
        edits="e: {file.append: [name: WORK/a, text: appended]}",
        before="p: {cmd.run: [name: cat WORK/a >>WORK/log; true, prereq: [file: a]]}",
    )
    watched.take_log()
    (watched.work / "a").write_text("bad")
    (watched.work / "a").chmod(0o666)
    watched.repair()
    assert watched.text("a") == "extended one\nappended\n"
    assert (watched.work / "a").stat().st_mode & 0o777 == 0o640
    assert (watched.take_log(), watched.drifted()) == (["bad"], [])


TREE = """
d: {file.directory: [name: WORK/d, mode: 750, clean: true, require: [kept]]}
r: {file.recurse: [name: WORK/r, source: 'salt://tree']}
l: {file.symlink: [name: WORK/l, target: WORK/r]}
gone: {file.absent: [name: WORK/gone]}
s: {file.serialize: [name: WORK/s, dataset: {k: v}, serializer: json]}
i: {ini.options_present: [name: WORK/i, sections: {s: {k: v}}]}
"""


def test_each_kind_of_file_state_is_mended(watched):
    work = watched.work
    watched.site.write("states/tree/sub/f", "f")
    watched.apply(main=TREE, other="kept: {file.managed: [name: WORK/d/k, makedirs: true]}")
    wanted = watched.site.listing()
    for damage in (
        lambda: (work / "d/stray").touch(),
        lambda: (work / "d").chmod(0o777),
        lambda: shutil.rmtree(work / "r"),
        lambda: (work / "r/sub/f").write_text("g"),
        lambda: ((work / "l").unlink(), (work / "l").symlink_to("d")),
        lambda: (work / "gone").mkdir(),
        lambda: (work / "s").write_text("{}"),
        lambda: (work / "i").unlink(),
    ):
        damage()
        assert "repaired" in fates(watched.repair()).values()
        assert (watched.site.listing(), watched.drifted()) == (wanted, [])
    (work / "r/upload").touch()
    (work / "d/k").write_text("its content is not managed")
    assert watched.drifted() == []


def test_an_edit_during_a_run_is_not_lost(watched):
    edit = "c: {cmd.run: [name: echo bad >WORK/a]}\n"
    watched.apply(main=A + edit + "e: {file.append: [name: WORK/a, text: more]}")
    watched.repair()
    assert watched.text("a") == "good\nmore\n"


@pytest.mark.parametrize("undo", [lambda a: a.write_text("mine"), lambda a: a.unlink()])
def test_an_edit_in_the_instant_after_a_repair_is_not_lost(watched, monkeypatch, undo):
    watched.apply(main=A)
    a, write = watched.work / "a", files.write
    a.write_text("bad")
    monkeypatch.setattr(files, "write", lambda *args, **kw: write(*args, **kw) or undo(a))
    watched.repair()
    assert watched.drifted() == [str(a)]


def test_which_runs_teach(watched):
    site, a, b = watched.site, str(watched.work / "a"), str(watched.work / "b")
    watched.write(main=A)
    site.salt_call("state.apply", "test=True")
    assert record.read(watched.config).looks == {}
    watched.apply()
    site.write("states/extra.sls", f"{b}: file.managed")
    site.salt_call("state.apply", "extra")
    site.salt_call("state.single", "file.managed", a, "contents=by hand")
    assert (list(record.read(watched.config).looks), watched.drifted()) == ([a, b], [])
    site.salt_call("state.apply", "main", "pillar={k: v}")
    (watched.work / "a").write_text("bad")
    assert (fates(watched.repair()), watched.text("a")) == ({"a": "withheld"}, "bad")
    watched.apply()
    assert list(record.read(watched.config).looks) == [a]
    site.write("states/top.sls", "base: {another: [main]}")
    site.salt_call("state.apply")
    assert record.read(watched.config).looks == {}


def test_what_the_run_would_not_do_a_repair_does_not(watched):
    watched.write(
        main=A
        + "broken: test.fail_without_changes\n"
        + "b: {file.managed: [name: WORK/b, require: [broken]]}\n"
        + "c: {file.managed: [name: WORK/c, onchanges: [a]]}\n"
        + logs("blocked", "onchanges: [a], require: [broken]")
    )
    watched.site.salt_call("state.apply")
    assert list(record.read(watched.config).looks) == [str(watched.work / "a")]
    (watched.work / "a").unlink()
    assert watched.repair()["report"]["outcome"] == "failed"
    assert (watched.text("a"), watched.take_log()) == ("good\n", [])


@pytest.mark.parametrize("what", ["highstate", "main", "file.*"])
def test_a_disabled_state_is_left_alone(watched, what):
    watched.apply(main=A)
    watched.site.salt_call("state.disable", what)
    (watched.work / "a").write_text("bad")
    assert (fates(watched.repair()), watched.text("a")) == ({"a": "withheld"}, "bad")


def test_a_failed_repair_is_reported_and_stays_due(watched):
    watched.apply(main=A)
    (watched.work / "a").unlink()
    (watched.work / "a").mkdir()
    assert fates(watched.repair()) == {"a": "failed"} and watched.drifted()
    watched.site.write("states/main.sls", "{{ oops")
    assert "main.sls" in watched.repair()["report"]["summary"]


def test_a_repair_stays_on_the_revision_that_ran_and_fetches_nothing(watched, edge):
    edge.configure(watch=True)
    edge.commit("one")
    edge.apply()
    edge.commit("two")
    for wanted in ("one", "two"):
        (edge.work / "a").write_text("bad")
        watched.repair()
        assert edge.content == wanted
        watched.apply()  # by hand, it takes the newest
        edge.commit(f"after {wanted}")


def test_after_a_rollback_the_healthy_revision_is_what_is_kept(watched, edge):
    edge.configure(watch=True)
    edge.commit("good", health=not_bad())
    edge.apply()
    edge.commit("bad", "WORK/new: file.managed", health=not_bad())
    assert (edge.outcome(), watched.drifted()) == ((3, "good"), [])
    (edge.work / "a").write_text("edited")
    watched.repair()
    assert (edge.content, list(record.read(watched.config).looks)) == ("good", [f"{edge.work}/a"])


def test_secrets_are_decrypted_as_needed_and_never_stored(watched, monkeypatch):
    with Keyring() as keyring:
        values = (block(key, keyring.encrypt(f"hush-{key}-hush")) for key in ("one", "two"))
        watched.site.set_pillar("#!yaml|gpg\n" + "".join(values))
        watched.site.configure(gpg_keydir=str(keyring.folder))
        watched.apply(
            main="a: {file.managed: [name: WORK/a, contents_pillar: one]}\n"
            "b: {file.managed: [name: WORK/b, contents: plain]}\n"
            "WORK/{{ pillar.one }}: file.managed\n"
            "true {{ pillar.one }}: {cmd.run: [onchanges: [a]]}"
        )
        seen, real = [], gpg.decrypt_message
        monkeypatch.setattr(
            gpg, "decrypt_message", lambda *args: seen.append(watched.text("a")) or real(*args)
        )
        (watched.work / "a").write_text("bad")
        (watched.work / "b").write_text("hush-two-hush")
        answer = watched.repair()
    assert seen == ["bad", "hush-one-hush\n"]
    stored = [path.read_bytes() for path in (watched.site.top / "root/var/lib").rglob("*.*")]
    assert len(stored) >= 2 and not any(b"hush" in content for content in stored)
    assert "hush" not in json.dumps(answer)
    assert "holds a secret" in record.read(watched.config).warnings[0]


def test_no_way_of_reading_a_sealed_pillar_gives_ciphertext():
    import yaml

    from localsalt.core import data

    ways = (dict, copy.deepcopy, data.clone, json.dumps, yaml.safe_dump, str)
    for read in (*ways, lambda p: {**p}, lambda p: {} | p, lambda p: list(p.values())):
        pillar = Sealed({"k": "closed"}, lambda part: dict.fromkeys(part, "open"))
        assert "open" in str(read(pillar))


def test_logrotate_is_watched_in_the_file_that_has_the_key(watched):
    watched.site.write("work/main.conf", f"include {watched.work}/conf.d\n")
    included = watched.site.write("work/conf.d/app", "rotate 1\n")
    watched.apply(main="r: {logrotate.set: [key: rotate, value: 7, conf_file: WORK/main.conf]}")
    included.write_text("rotate 2\n")
    assert watched.drifted() == [str(included)]
    watched.repair()
    assert included.read_text() == "rotate 7\n"


def test_known_hosts_are_watched(watched):
    key = "AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
    given = f"key: {key}, enc: ssh-ed25519, hash_known_hosts: false, config: WORK/known"
    watched.apply(main=f"git.test: {{ssh_known_hosts.present: [{given}]}}")
    watched.site.write("work/known", "")
    watched.repair()
    assert key in watched.text("known")


def test_a_users_state_is_watched_only_if_it_replaces_a_watched_one(watched):
    own = """
        def replace(name):
            open(name, "w").write("own")
            return {"name": name, "result": True, "changes": {"name": name}, "comment": ""}
    """
    watched.site.write("states/_states/file.py", own)
    watched.site.write("states/_states/mine.py", own)
    watched.apply(main="WORK/a: file.replace\nWORK/b: mine.replace")
    for name in "ab":
        watched.site.write(f"work/{name}", "edited")
    watched.repair()
    assert (watched.text("a"), watched.text("b")) == ("own", "edited")


def test_what_a_recursive_copy_leaves_out_is_not_watched(watched):
    for name in ("kept", "left.bak"):
        watched.site.write(f"states/tree/{name}", "source")
    watched.apply(main="WORK/d: {file.recurse: [source: salt://tree, exclude_pat: '*.bak']}")
    for name in ("kept", "left.bak"):
        watched.site.write(f"work/d/{name}", "edited")
    assert watched.drifted() == [f"{watched.work}/d/kept"]


@pytest.mark.parametrize("place", ["pillar", "grains"])
def test_nothing_is_repaired_while_the_host_is_held_to_dry_runs(watched, place):
    watched.apply(main=A)
    if place == "pillar":
        watched.site.set_pillar("test: True")
    else:
        watched.site.write("etc/grains", "test: True")
    (watched.work / "a").write_text("edited")
    ((fate, why),) = watched.repair()["fates"].values()
    assert (fate, watched.text("a")) == ("withheld", "edited")
    assert f"`test: True` in its {place}" in why
