"""PillarStack beyond what a parity case can show, and the `nodegroups` source."""

import zlib

import pytest

from localsalt.tools.ssh.packing import pack_states
from tests.support.keys import block

TREE = {
    "salt/top.sls": "base: {'*': [app]}",
    "salt/app.sls": "it: {test.nop: [name: '{{ pillar.town }}']}",
    "pillar/stack.cfg": "\ufefftowns/*.yml\r\n",
    "pillar/towns/a.yml": "town: Ulm",
}


@pytest.mark.parametrize("name", ["/srv/pillar/stack.cfg", "pillar/stack.cfg"])
def test_a_stack_comes_from_the_revision(edge, name):
    edge.site.configure(ext_pillar=[{"stack": name}])
    edge.repo.commit(TREE)
    assert edge.site.function("pillar.get", "town") == "Ulm"
    edge.repo.commit({"pillar/towns/b.yml": "town: {{ stack.town }} West"})
    assert edge.site.function("pillar.get", "town") == "Ulm West"


def test_a_review_reads_a_stack_of_the_repository(site):
    for path, text in TREE.items():
        site.write(f"tree/{path}", text)
    site.configure(ext_pillar=[{"stack": "/srv/pillar/stack.cfg"}])
    site.write("tree/pillar/towns/b.yml", "a: 1\na: 2")
    result = site.localsalt("check", site.top / "tree")
    assert result.status == 1 and "towns/b.yml:2" in result.output


def test_encrypted_values_are_opened_and_masked(site, keyring):
    site.configure(gpg_keydir=str(keyring.folder), ext_pillar=[{"stack": f"{site.top}/s/s.cfg"}])
    site.write("s/s.cfg", "secret.yml")
    site.write("s/secret.yml", block("token", keyring.encrypt("correct-horse")))
    assert site.function("pillar.get", "token", unmask=True) == "correct-horse"
    assert site.function("pillar.get", "token") == "**********"


@pytest.mark.parametrize(
    ("argument", "listed", "message"),
    [
        ("salt://s.cfg", "bad.yml", "bad.yml: `__` must be one of merge-last"),
        ("salt://s.cfg", "../x.yml", "s.cfg: '../x.yml' is outside the folder"),
        ("salt://s.cfg", "\n{% if %}", "s.cfg:2: invalid Jinja"),
        ("absent.cfg", "", "absent.cfg is not a file of the repository"),
        ({"role": {}}, "", "'role' must be pillar:KEY"),
    ],
)
def test_a_bad_stack_stops_the_run(site, argument, listed, message):
    site.configure(ext_pillar=[{"stack": argument}])
    site.write("states/s.cfg", listed)
    site.write("states/bad.yml", "__: overwite")
    result = site.call("pillar.items")
    assert result.status and message in result.output


def test_a_config_that_is_not_on_the_host_gets_a_warning(site):
    site.configure(ext_pillar=[{"stack": f"{site.top}/absent.cfg"}])
    result = site.call("pillar.items")
    assert result.data == {} and f"there is no file {site.top}/absent.cfg" in result.stderr


def test_a_stack_inside_the_state_tree_is_not_sent_over_ssh(site):
    site.configure(ext_pillar=[{"stack": {"grains:role": {"till": "salt://stack/s.cfg"}}}])
    site.write("states/top.sls", "# for every host")
    site.write("states/stack/s.cfg", "till.yml")
    site.write("states/stack/till.yml", "code: only for tills")
    sent = zlib.decompress(pack_states(site.context(), [], []))
    assert b"for every host" in sent and b"only for tills" not in sent


def test_nodegroups(site):
    groups = {"webs": "web*", "dbs": "db*", "all": "N@webs or N@dbs"}
    site.configure(
        nodegroups=groups, ext_pillar=[{"nodegroups": None}, {"nodegroups": {"pillar_name": "in"}}]
    )
    assert site.function("pillar.items") == {"nodegroups": ["webs", "all"], "in": ["webs", "all"]}
