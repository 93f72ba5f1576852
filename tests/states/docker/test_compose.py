"""`dockercompose`, with the makers' program and a real engine."""

import json

from tests.support.containers import LOGIN, PRIVATE_REGISTRY, REGISTRY

UP = "dockercompose.up"
PORTS = ["127.0.0.1:8080:80"]


def write(site, **services):
    return str(site.write("work/shop/compose.yaml", json.dumps({"services": services})).parent)


def test_a_projects_life(compose):
    engine = compose.engine
    engine.publish("1"), engine.publish("2")
    compose.set_pillar(json.dumps({"docker-registries": {PRIVATE_REGISTRY: LOGIN}}))
    compose.write("work/shop/web.env", "CODE=door-code-4711\n")
    web = {
        "image": PRIVATE_REGISTRY + "/app:${TAG}",
        "ports": PORTS,
        "env_file": "web.env",
        "depends_on": {"job": {"condition": "service_completed_successfully"}},
    }
    path = write(compose, web=web, job={"image": f"{REGISTRY}/app:1", "command": "true"})
    made = compose.three_step(UP, path, environment={"TAG": 1}, probe=engine.containers)
    assert (made["changes"], engine.page(8080)) == ({"job": "created", "web": "created"}, "1")
    requests, before = engine.registry_requests, engine.containers()
    assert compose.state(UP, path, environment={"TAG": 1}, test=True)["result"] is True

    compose.write("work/shop/web.env", "CODE=door-code-0815\n")
    dry = compose.state(UP, path, environment={"TAG": 1}, test=True)
    assert (dry["changes"], engine.registry_requests) == ({"web": "replaced"}, requests)
    failed = compose.state(UP, path, environment={"TAG": 9})
    assert (failed["result"], "cannot pull" in failed["comment"]) == (False, True)
    assert engine.containers() == before

    write(compose, web=web | {"depends_on": {}})
    moved = compose.state(UP, path, environment={"TAG": 2})
    assert (moved["changes"], engine.page(8080)) == ({"job": "removed", "web": "replaced"}, "2")
    assert "door-code" not in json.dumps([made, dry, failed, moved])
    compose.three_step("dockercompose.down", "/gone", project="shop", probe=engine.containers)
    assert (engine.containers(), engine.networks()) == ({}, {})


def test_the_functions_and_a_project_that_they_have_started(compose):
    engine, path = compose.engine, str(compose.work / "shop")
    web = {"image": engine.publish("latest", version="1"), "ports": PORTS}
    compose.function(
        "dockercompose.create", path, "# the shop\n" + json.dumps({"services": {"web": web}})
    )
    assert compose.function("dockercompose.up", path)["status"] is True
    assert list(compose.function("dockercompose.ps", path)["return"]) == ["shop-web-1"]
    assert compose.state(UP, path, test=True)["result"] is True
    compose.function("dockercompose.stop", path, ["web"])
    assert compose.state(UP, path)["changes"] == {"web": "started"}

    assert compose.state(UP, path, pull=True)["changes"] == {}
    engine.publish("latest", version="2")
    assert compose.state(UP, path, pull=True)["changes"] == {"web": "replaced"}
    assert engine.page(8080) == "2"


def test_a_missing_or_bad_file(compose):
    path = str(compose.work / "shop")
    assert compose.state(UP, path, test=True)["result"] is None  # an earlier state may write it
    assert compose.state(UP, path)["comment"] == f"there is no Compose file at {path}"
    write(compose, web={"image": "app", "ports": ["${PORT}"]})
    failed = compose.state(UP, path, environment={"PORT": "door-code"})
    assert failed["result"] is False
    assert f"{path}/compose.yaml" in failed["comment"] and "door-code" not in failed["comment"]
