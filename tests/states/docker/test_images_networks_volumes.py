"""`docker_image`, `docker_network` and `docker_volume`, against real engines."""

from tests.support.containers import LOGIN, PRIVATE_REGISTRY, REGISTRY

NETWORK = "docker_network.present"


def the_basics(site):
    engine = site.engine
    image = engine.publish("1")
    site.three_step("docker_image.present", f"{REGISTRY}/app", tag=1, probe=engine.tags)
    assert site.function("docker.list_tags") == engine.tags() == [image]
    forced = site.state("docker_image.present", image, force=True)
    assert (forced["result"], forced["changes"]) == (True, {})
    site.three_step("docker_volume.present", "data", probe=engine.volumes)
    asked = {"subnet": "10.9.0.0/24", "gateway": "10.9.0.254", "labels": {"team": "retail"}}
    site.three_step(NETWORK, "shop", driver="bridge", probe=engine.networks, **asked)

    networks = [{"shop": [{"ipv4_address": "10.9.0.7"}, {"aliases": "till"}]}]
    site.three_step(
        "docker_container.running", "web", image=image, networks=networks, probe=engine.containers
    )
    joined = engine.api.inspect_container("web")["NetworkSettings"]["Networks"]
    assert {name: each["IPAddress"] for name, each in joined.items()} == {"shop": "10.9.0.7"}
    moved = site.state("docker_container.running", "web", image=image, networks=networks, env="A=1")
    assert moved["result"] is True, moved

    site.three_step("docker_network.absent", "shop", probe=engine.networks)
    site.state("docker_container.absent", "web", force=True)
    site.three_step("docker_volume.absent", "data", probe=engine.volumes)
    site.three_step("docker_image.absent", image, probe=engine.tags)


def test_the_basics_on_docker(docker):
    the_basics(docker)


def test_the_basics_on_podman(podman):
    the_basics(podman)


def test_a_setting_that_podman_does_not_report_is_warned_of_and_then_quiet(podman):
    sls = "shop: {docker_network.present: [subnet: 10.5.0.0/24, iprange: 10.5.0.128/25]}"
    assert "ignored these for the network shop: ipv4:0:IPRange" in podman.apply(sls).stderr
    assert podman.apply(sls).states["shop"]["changes"] == {}


def test_a_network_is_replaced_under_its_containers_or_comes_back(docker):
    engine = docker.engine
    web = {"image": engine.publish("1"), "networks": [{"shop": [{"aliases": ["till"]}]}]}

    def joined(network):
        return engine.api.inspect_container("web")["NetworkSettings"]["Networks"].get(network)

    docker.state(NETWORK, "shop", subnet="10.9.0.0/24", labels="a=1")
    docker.state("docker_container.running", "web", **web)
    docker.three_step(
        NETWORK, "other", containers=["web"], subnet="10.7.0.0/24", probe=engine.networks
    )
    assert joined("other")

    changed = docker.three_step(NETWORK, "shop", subnet="10.8.0.0/24", probe=engine.networks)
    assert changed["changes"]["shop"]["labels:a"] == {"old": "1", "new": None}
    assert joined("shop")["IPAddress"].startswith("10.8.") and "till" in joined("shop")["Aliases"]

    overlapping = docker.state(NETWORK, "shop", subnet="10.7.0.0/24")
    assert "the old one is back" in overlapping["comment"]
    assert joined("shop")["IPAddress"].startswith("10.8.")
    assert docker.state(NETWORK, "shop", subnet="10.8.0.0/24")["changes"] == {}
    assert docker.state("docker_container.running", "web", **web)["changes"] == {}

    docker.state(NETWORK, "other", containers=[], reconnect=False, subnet="10.7.0.0/24")
    assert not joined("other")


def test_an_image_is_built_and_loaded(docker):
    engine = docker.engine
    engine.publish("1")
    docker.set_pillar(f"docker-registries: {{'{PRIVATE_REGISTRY}': {LOGIN}}}")
    docker.write("work/Dockerfile", f"FROM {PRIVATE_REGISTRY}/app:1\nARG V\nENV VERSION=$V\n")
    building = {"build": str(docker.work), "buildargs": {"V": 7}}
    docker.three_step("docker_image.present", "own", probe=engine.tags, **building)
    assert "VERSION=7" in engine.api.inspect_image("own:latest")["Config"]["Env"]

    docker.write("states/own.tar", b"".join(engine.api.get_image("own:latest")))
    docker.function("docker.rmi", "own")
    loading = {"tag": "7", "load": "salt://own.tar"}
    docker.three_step("docker_image.present", "copy", probe=engine.tags, **loading)
    assert "VERSION=7" in engine.api.inspect_image("copy:7")["Config"]["Env"]


def test_a_volume_goes_only_when_that_is_asked_for(docker):
    docker.function("docker.create_volume", "data")
    refused = docker.state("docker_volume.present", "data", driver="other")
    assert (refused["result"], "lose its data" in refused["comment"]) == (False, True)
    docker.function("docker.prune")
    assert docker.engine.volumes() == ["data"]
    assert docker.function("docker.prune", volumes=True)["VolumesDeleted"] == ["data"]
