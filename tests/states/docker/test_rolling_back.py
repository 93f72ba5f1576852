"""Containers in whole converge cycles: the health check, rollback and pruning."""

import json

from localsalt.core.config.load import load_config
from localsalt.gitops.rollback.undoing import Undoing
from localsalt.host.undo_journal import UndoJournal
from tests.support.containers import wait_until
from tests.support.edge import Edge, not_bad
from tests.support.site import run_forked
from tests.support.target import REPO

SECRET = "door-code-4711"
PORT = {"port_bindings": ["127.0.0.1:8080:80"]}
CHECK = [{"container": "web", "within": 0}]
KILL_THE_RUN_ONCE = {
    "cmd.run": [{"name": "touch WORK/killed; kill -9 $PPID"}, {"creates": "WORK/killed"}]
}


def state(function, **arguments):
    return {function: [{key: value} for key, value in arguments.items()]}


def container(image, **arguments):
    return state("docker_container.running", image=image, **arguments)


def converge(edge, states, **manifest):
    edge.commit("good", json.dumps(states), **({"health": not_bad()} | manifest))
    report = edge.apply()
    assert report["exit_status"] == 0, report
    return report


def roll_back(edge, states, **manifest):
    """The rollback of a revision with these states. The healthy one must find nothing to do."""
    edge.commit("bad", json.dumps(states), health=not_bad(), **manifest)
    return quiet_rollback(edge.apply())


def quiet_rollback(report):
    assert [it for it in report["rollback"]["not_undone"] if not it.startswith("cmd.run")] == []
    results = report["states"].values()
    assert [it for it in results if it["changes"] or not it["result"]] == []
    return report["rollback"]


def test_a_container_that_fails_its_check_is_rolled_back_while_the_registry_is_down(docker):
    edge, engine = Edge(docker), docker.engine
    settings = PORT | {"restart_policy": "always", "volumes": ["/data"]}
    converge(edge, {"web": container(engine.publish("1"), **settings)})
    converge(edge, {"web": container(engine.publish("2"), **settings)}, health=CHECK)
    before, volumes = engine.containers(), engine.volumes()
    assert (list(before), engine.page(8080)) == (["web"], "2")  # nothing is kept any longer

    sick = {"healthcheck": {"test": "false", "interval": "1s", "retries": 1}}
    sick |= {"volumes": ["/data", "/more"]}
    third = engine.publish("3")
    engine.api.pull(third)
    engine.stop_registry()
    edge.commit("good", json.dumps({"web": container(third, **(settings | sick))}), health=CHECK)
    rollback = quiet_rollback(edge.apply())
    assert rollback["reasons"] == ["container web: its own health check fails"]
    assert (engine.containers(), engine.page(8080)) == (before, "2")
    assert engine.api.inspect_container("web")["HostConfig"]["RestartPolicy"]["Name"] == "always"
    assert set(engine.volumes()) > set(volumes)  # even the bad one's own stays


def images_and_containers_come_back(site, commands):
    """A tag has moved, and things were removed, stopped and added."""
    edge, engine = Edge(site), site.engine
    latest, other = engine.publish("latest", version="1"), engine.publish("other")
    web = container(latest, restart_policy="always", **PORT)
    converge(edge, {"web": web, "side": container(other), "idle": container(latest)})
    names, tags = engine.containers().keys(), engine.tags()

    engine.publish("latest", version="2")
    rollback = roll_back(
        edge,
        {
            latest: state("docker_image.present", force=True),
            "web": web,
            "side": state("docker_container.absent", force=True),
            other: state("docker_image.absent", force=True),
            "idle": state("docker_container.stopped"),
            "extra": container(latest),
            **commands,
        },
    )
    assert "remove the container extra" in rollback["restored"]
    assert (engine.containers().keys(), engine.tags(), engine.page(8080)) == (names, tags, "1")
    assert len(engine.api.images()) == 2


def test_images_and_containers_come_back_on_docker(docker):
    images_and_containers_come_back(docker, {})


def test_images_and_containers_come_back_on_podman(podman):
    # The saved rules send the port to an address that the container does not get again.
    rule = {"iptables -A INPUT -p tcp --dport 99 -j DROP": "cmd.run"}
    images_and_containers_come_back(podman, rule)
    assert "--dport 99" not in podman.engine.sh("iptables-save")


def test_a_network_comes_back_with_its_containers(docker):
    edge, engine = Edge(docker), docker.engine
    image = engine.publish("1")

    def states(subnet, **more):
        web = container(image, networks=[{"shop": [{"ipv4_address": f"{subnet}.7"}]}])
        return {"shop": state("docker_network.present", subnet=f"{subnet}.0/24"), "web": web} | more

    converge(edge, states("10.9.0"))
    roll_back(edge, states("10.8.0", spare=state("docker_network.present")))
    joined = engine.api.inspect_container("web")["NetworkSettings"]["Networks"]
    assert {name: it["IPAddress"] for name, it in joined.items()} == {"shop": "10.9.0.7"}
    assert (list(engine.containers()), list(engine.networks())) == (["web"], ["shop"])


def test_a_trial_that_a_power_cut_ends_is_undone_and_its_journal_has_no_secret(docker):
    edge, engine = Edge(docker), docker.engine
    settings = PORT | {"restart_policy": "always", "environment": {"CODE": SECRET}}
    converge(edge, {"web": container(engine.publish("1"), **settings)})
    before = engine.containers()
    states = {"web": container(engine.publish("2"), **settings), "cut": KILL_THE_RUN_ONCE}
    edge.commit("bad", json.dumps(states), health=not_bad())
    assert docker.localsalt("apply").status != 0

    journal = UndoJournal(load_config(str(docker.etc)))
    kinds = {path.name.partition("-")[0] for path in (edge.state_dir / "undo").iterdir()}
    stored = json.dumps([entry.facts for kind in kinds for entry in journal.entries(kind)])
    assert before["web"][0] in stored and SECRET not in stored

    engine.stop_registry()
    engine.stop()
    engine.start()
    assert engine.page(8080) == "2"
    assert [name for name, (_, now) in engine.containers().items() if now == "running"] == ["web"]
    assert edge.apply()["rollback"]
    assert (engine.containers(), engine.page(8080)) == (before, "1")


def test_the_check_tells_what_is_wrong(docker):
    edge, engine = Edge(docker), docker.engine
    image = engine.publish("1")
    engine.api.pull(image)
    always = engine.api.create_host_config(restart_policy={"Name": "always"}, network_mode="none")
    engine.api.create_container(image, "sleep 1", name="looping", host_config=always)
    engine.api.create_container(image, name="idle")
    engine.api.start("looping")
    wait_until(lambda: engine.api.inspect_container("looping")["RestartCount"], "a crash")
    edge.commit("a", health=[{"container": it, "within": 0} for it in ("looping", "idle", "none")])
    assert docker.localsalt("check", edge.repo.work).status == 0
    problems = [check["problem"] for check in edge.apply()["checks"]]
    assert problems == [
        "it keeps restarting",
        "it has stopped, with status 0",
        "there is no such container",
    ]


def test_pruning_takes_only_what_states_have_created_and_no_volume(docker):
    edge, engine = Edge(docker), docker.engine
    image = engine.publish("1")
    engine.api.pull(image)
    engine.api.create_container(image, name="found")
    converge(edge, {"web": container(image, volumes=["/data"]), "found": container(image)})
    before, volumes = engine.containers(), engine.volumes()
    converge(edge, {})
    assert [(it["kind"], it["name"]) for it in edge.json("orphans")] == [("container", "web")]

    edge.commit("bad", health=not_bad(), prune=["containers"])
    assert "the container web" in quiet_rollback(edge.apply())["restored"]
    assert engine.containers() == before
    converge(edge, {}, prune=["containers"])
    assert (list(engine.containers()), engine.volumes()) == (["found"], volumes)


def project(**services):
    file = state("file.managed", name="WORK/shop/compose.yaml", makedirs=True)
    file["file.managed"].append({"contents": json.dumps({"services": services})})
    return {"file": file, "WORK/shop": state("dockercompose.up")}


def test_a_project_is_rolled_back_with_its_unnamed_volume_and_then_pruned(compose):
    edge, engine = Edge(compose), compose.engine
    first = engine.publish("1")
    web = {"image": first, "ports": ["127.0.0.1:8080:80"], "volumes": ["/data"]}
    helper = {"image": first, "network_mode": "service:web", "command": "sleep 999", "init": True}
    converge(edge, project(web=web, helper=helper, steady={"image": first}))
    engine.sh("for data in /var/lib/docker/volumes/*/_data; do echo sold >$data/sales; done")
    before = engine.containers()

    moved = {"image": engine.publish("2"), "volumes": [], "networks": ["other"]}
    bad = project(web=web | moved, extra={"image": first}, steady={"image": first})
    contents = bad["file"]["file.managed"][-1]
    contents["contents"] = json.dumps(
        json.loads(contents["contents"]) | {"networks": {"other": {}}}
    )
    roll_back(edge, bad)
    after = engine.containers()
    assert (after.keys(), after["shop-steady-1"]) == (before.keys(), before["shop-steady-1"])
    assert (engine.page(8080), list(engine.networks())) == ("1", ["shop_default"])
    look = engine.api.exec_create("shop-web-1", "cat /data/sales")
    assert engine.api.exec_start(look) == b"sold\n"

    converge(edge, {}, prune=["containers", "files"])
    assert engine.containers() == {}
    assert (engine.networks(), len(engine.volumes())) == ({}, 1)


def test_stored_entries_of_the_journal_are_undone(docker):
    engine = docker.engine
    image = engine.publish("1")
    engine.api.pull(image)
    earlier = engine.api.create_container(image, name="web.aside")["Id"]
    engine.api.create_container(image, name="added")
    engine.api.create_network("spare")
    text = (REPO / "tests/gitops/stored/containers-1/entries.json").read_text()  # not encrypted
    text = text.replace("CONTAINER_ID", earlier)
    text = text.replace("IMAGE_ID", engine.api.inspect_image(image)["Id"])

    def undo():
        journal = UndoJournal(load_config(str(docker.etc)))
        for kind, entries in json.loads(text).items():
            for facts in entries:
                journal.put(kind, json.dumps(facts), facts)
        undoing = Undoing(journal)
        undoing.restore()
        print(undoing.finish().not_undone)

    assert run_forked(engine.inside(undo), []).output.strip() == "[]"
    assert (engine.containers(), engine.networks()) == ({"web": (earlier, "running")}, {})
    assert "till:1" in engine.tags()
