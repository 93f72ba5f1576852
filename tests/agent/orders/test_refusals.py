"""Which orders do not run, and that each of them is in the history."""

import json
import os
import shutil
import time

import pytest

from localsalt.agent.orders.roles import Signer
from localsalt.core.config.load import load_config
from localsalt.core.config.settings import Role
from localsalt.core.errors import ConfigError
from localsalt.engine.job import parse_call
from localsalt.fileserver.git import program
from localsalt.fileserver.git.refs import ORDERS
from localsalt.gitops.orders.book import Book
from localsalt.gitops.orders.order import Order
from tests.support.gitrepo import GitRepo
from tests.support.gitservers import HttpServer

DAY = 86400


def reasons(shop):
    return [run.get("reason", run["outcome"]) for run in shop.history()]


def assert_reasons(shop, *expected):
    found = reasons(shop)
    assert len(found) == len(expected), found
    for reason, words in zip(found, expected, strict=True):
        assert words in reason, found


def test_only_an_order_that_an_operator_has_signed_runs(shop):
    admin = shop.admin
    stranger = shop.laptop("stranger")
    stranger.send("run", "*", "cmd.run", shop.mark)
    unlisted = admin.entries()
    unsigned = admin.craft("cmd.run", shop.mark, flag="--no-gpg-sign")
    harmless = admin.git("cat-file", "commit", admin.craft("cmd.run", "true"))
    (admin.work / ".git/altered").write_text(
        harmless.replace('"true"', json.dumps(shop.mark)) + "\n"
    )
    altered = admin.git("hash-object", "-w", "-t", "commit", ".git/altered")
    ordinary = admin.git("commit-tree", "-S", "-m", "Change", "-p", "HEAD", "HEAD^{tree}")
    admin.rewrite(*unlisted, unsigned, altered, ordinary)
    reports = shop.status.git("ls-remote", shop.status.url)

    shop.poll()

    assert shop.runs == 0
    assert_reasons(shop, "its key is not in", "it is not signed", "does not match", "not an order")
    assert shop.status.git("ls-remote", shop.status.url) == reports  # nobody is answered

    admin.send("run", "*", "cmd.run", shop.mark)
    shop.poll()
    assert shop.runs == 1
    last = shop.history()[-1]
    assert (last["trigger"], last["user"]) == ("order cmd.run", "admin@example.test")


def test_a_replayed_order_does_not_run_even_if_the_record_is_lost(shop):
    admin = shop.admin
    admin.send("run", "*", "cmd.run", shop.mark)
    (entry,) = admin.entries()
    shop.poll()
    assert shop.runs == 1

    admin.rewrite()
    shop.poll()
    admin.rewrite(entry)
    shop.poll()
    assert_reasons(shop, "succeeded", "has been taken before")

    (shop.edge.state_dir / "orders.json").write_text("{damaged")
    shop.poll()
    shutil.rmtree(shop.edge.state_dir)
    shop.poll()
    assert_reasons(shop, "before this host began to take orders")
    assert shop.runs == 1


def test_a_host_that_comes_later_runs_no_earlier_order(new_shop):
    admin, now = new_shop.admin, int(time.time())
    admin.rewrite(admin.craft("cmd.run", new_shop.mark, sent=now + 300))  # its clock is ahead
    new_shop.poll()
    admin.rewrite(admin.craft("cmd.run", new_shop.mark, sent=now - 300))
    new_shop.poll()
    assert_reasons(new_shop, *["before this host began to take orders"] * 2)
    assert new_shop.runs == 0


def test_an_order_outside_its_time_is_refused_with_both_clocks(shop):
    admin, now = shop.admin, int(time.time())
    times = [(now - 7200, now - 3600), (now + DAY, now + DAY + 60), (now, now + 8 * DAY)]
    ids = [str(number) * 16 for number in range(3)]
    admin.rewrite(
        *(
            admin.craft("cmd.run", shop.mark, id=order, sent=sent, expires=expires)
            for order, (sent, expires) in zip(ids, times, strict=True)
        )
    )
    shop.poll()

    assert shop.runs == 0
    assert_reasons(shop, "it expired at", "one of the two clocks is wrong", "at most 7 days")
    answer = admin.answer(ids[0])
    assert answer["outcome"] == "refused" and "this host's clock says" in answer["return"]


def test_a_role_cannot_get_round_its_list(shop):
    calls = {
        ("cmd.run", shop.mark): "does not list it",
        ("rollback",): "does not list it",
        ("saltutil.find_job", "1"): "only for a master",
        ("state.single", "cmd.run", shop.mark): "must name it",
        ("test.cross_test", "cmd.run", shop.mark): "must name it",
        ("state.apply", "pillar={a: mine}"): "refused with 'pillar'",
        ("pillar.get", "a", "unmask=True"): "refused with 'unmask'",
    }
    shop.helpdesk.rewrite(*(shop.helpdesk.craft(*call) for call in calls))
    shop.poll()

    assert (shop.runs, shop.edge.content) == (0, "one")
    assert_reasons(shop, *calls.values())
    assert {run["user"] for run in shop.history()} == {"helpdesk@example.test"}


def test_no_glob_allows_what_would_strand_the_host(site):
    """The calls are only judged, since a fault here would otherwise stop this machine."""

    def refusal(allow, *words):
        signer, call = Signer("ann", [Role("/admins", allow)]), parse_call(words)
        function = site.context().lookup("modules", call.function)
        return signer.refusal_of_function(call.function) or signer.refusal_of_call(function, call)

    assert "must name it" in refusal(("*",), "system.halt")
    assert refusal(("system.halt",), "system.halt") is None
    assert "takes the next order" in refusal(("*",), "service.stop", "localsalt")
    assert "takes the next order" in refusal(("*",), "service.mask", "name=localsalt.service")
    assert "takes the next order" in refusal(("*",), "service.stop", "salt-minion")
    assert "whole host down" in refusal(("*",), "service.restart", "poweroff.target")
    assert refusal(("*",), "service.restart", "localsalt") is None


def test_no_order_runs_once_its_signers_file_is_gone_and_commits_still_do(shop):
    shop.admin.signers.unlink()
    shop.admin.send("run", "*", "cmd.run", shop.mark)
    shop.helpdesk.send("run", "*", "test.ping")
    shop.poll()
    assert_reasons(shop, "signers cannot be read", "succeeded")
    shop.edge.commit("two")
    assert (shop.edge.outcome(), shop.runs) == ((0, "two"), 0)


def test_a_commit_that_breaks_operators_is_rolled_back(shop):
    broken = shop.edge.site.etc / "minion.d/orders.conf"
    contents = json.dumps("localsalt: {operators: [{signers: admins}]}")
    shop.edge.commit("two", f"{broken}: {{file.managed: [contents: {contents}, makedirs: true]}}")
    assert shop.edge.outcome() == (3, "one")
    assert not broken.exists()


def test_an_order_that_is_copied_from_another_repository_does_not_run(shop):
    top = shop.edge.site.top
    namesake = GitRepo(top / "elsewhere/infra.git")
    namesake.commit({"other": "history"})
    shop.admin.git("clone", "-q", "--bare", shop.edge.repo.path, top / "staging.git")
    copied = []
    for name, origin in (("one", namesake.path), ("two", top / "staging.git")):
        laptop = shop.laptop(name, origin)
        laptop.git("config", "user.signingKey", top / "admin-key")
        laptop.git("config", "--unset", "localsalt.statusRepo")
        laptop.send("run", "*", "cmd.run", shop.mark)
        shop.admin.git("fetch", "-q", origin, ORDERS)
        copied.append(shop.admin.git("rev-parse", "FETCH_HEAD^"))
    shop.admin.rewrite(*copied)
    shop.poll()

    assert shop.runs == 0
    assert_reasons(shop, "knows none of its commits", "another repository: this host follows")


@pytest.mark.parametrize("has_git", [True, False])
def test_a_huge_or_malformed_entry_blocks_no_other(shop, monkeypatch, has_git):
    admin, site = shop.admin, shop.edge.site
    huge = admin.bare_commit(os.urandom(400_000).hex())
    malformed = admin.bare_commit('localsalt order 1\n\n{"id": [[[', "-S")
    admin.rewrite(huge, malformed, admin.craft("cmd.run", shop.mark))
    with HttpServer(site.top, tls=False) as server:
        shop.edge.configure(repo=server.url("infra.git"))
        monkeypatch.setattr(program, "is_usable", lambda access: has_git)
        shop.poll()

    assert shop.runs == 1
    assert_reasons(shop, "too large", "not an order", "succeeded")


def test_an_order_that_is_killed_does_not_run_again(shop):
    order = shop.admin.send("run", "*", "cmd.run", f"{shop.mark}; kill -9 $PPID")
    shop.poll(status=-9)
    shop.poll()

    assert shop.runs == 1
    assert_reasons(shop, "interrupted")
    assert "It had begun" in shop.admin.answer(order)["return"]


def test_the_book_refuses_what_it_has_forgotten_and_outlives_a_wrong_clock():
    def order(sent):
        return Order(f"{sent:016x}", "*", "test.ping", [], sent, sent + 60, "", [], [])

    book = Book("web1", since=100).with_taken(order(10**9), now=150)  # from a wrong laptop
    for sent in range(1000, 1600):
        book = book.with_taken(order(sent), now=sent)
    assert len(book.taken) == 500 and order(1099).id not in book.taken
    assert "older than" in book.refusal_by_age(order(1099), now=0)
    assert book.refusal_by_age(order(1600), now=1600) is None
    assert Book("web1", since=10**9).refusal_by_age(order(1600), now=1600) is None


@pytest.mark.parametrize(
    ("operators", "cause"),
    [
        ("/etc/salt/admins", "it must be a list"),
        ([{"signers": "admins", "allow": ["*"]}], "role 1: signers must be the full path"),
        ([{"signers": "/a"}], "role 1: allow must list functions"),
        ([{"signers": "/a", "alow": ["*"]}], "no key 'alow'"),
        ([{"signers": "/a", "allow": [1]}], "allow: item 1 is not a function's name"),
    ],
)
def test_a_mistake_in_operators_names_its_file_and_cause(site, operators, cause):
    site.configure(localsalt={"operators": operators})
    with pytest.raises(ConfigError, match=f"minion.*operators: .*{cause}"):
        load_config(str(site.etc)).settings  # noqa: B018
