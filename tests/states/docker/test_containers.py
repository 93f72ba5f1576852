"""`docker_container`, against real engines."""

import json
import re

import pytest

from tests.support.containers import LOGIN, PRIVATE_REGISTRY, REGISTRY, wait_until
from tests.support.edge import Edge

RUNNING = "docker_container.running"
WEB = {"port_bindings": ["127.0.0.1:8080:80"]}
MANY = {
    "binds": ["data:/data", "/etc/hostname:/etc/of-host:ro"],
    "cap_add": "NET_ADMIN",
    "cap_drop": ["MKNOD"],
    "command": "/bin/serve --name 'corner shop'",
    "detach": True,
    "dns": ["127.0.0.53"],
    "environment": [{"A": 1}, "B=two,three"],
    "extra_hosts": ["till:127.0.0.9"],
    "healthcheck": {"test": "true", "interval": "1h"},
    "hostname": "shop",
    "interactive": True,
    "labels": ["bare", {"team": "retail"}],
    "log_opt": {"max-size": "1m"},
    "mem_limit": "64m",
    "port_bindings": "8080:80,127.0.0.1:5353:53/udp",
    "ports": [9000],
    "privileged": False,
    "restart_policy": "on-failure:3",
    "shm_size": "8m",
    "stop_timeout": 30,
    "tmpfs": {"/scratch": "size=1m"},
    "ulimits": ["nofile=512:1024", "nproc=1024"],
    "user": 0,
    "working_dir": "/data",
}


def quiet(result):
    return (result["result"], result["changes"]) == (True, {})


def a_life(site):
    engine = site.engine
    first, second = engine.publish("1"), engine.publish("2")
    site.three_step(RUNNING, "web", image=first, probe=engine.containers, **WEB)
    assert engine.page(8080) == "1"
    moved = site.three_step(RUNNING, "web", image=second, probe=engine.containers, **WEB)
    assert moved["changes"]["image"] == {"old": first, "new": second}
    assert (engine.page(8080), list(engine.containers())) == ("2", ["web"])
    assert first in engine.tags()

    refused = site.state("docker_container.absent", "web")
    assert (refused["result"], "force" in refused["comment"]) == (False, True)
    identity, _ = engine.containers()["web"]
    site.three_step("docker_container.stopped", "web", probe=engine.containers)
    assert engine.api.inspect_container("web")["State"]["ExitCode"] != 137  # it was not killed
    site.state(RUNNING, "web", image=second, **WEB)
    assert engine.containers() == {"web": (identity, "running")}
    site.three_step("docker_container.absent", "web", force=True, probe=engine.containers)
    assert engine.containers() == {}


def test_a_containers_life_on_docker(docker):
    a_life(docker)


def test_a_containers_life_on_podman(podman):
    a_life(podman)


def many_settings(site):
    engine, image = site.engine, site.engine.publish("1")
    made = site.state(RUNNING, "web", image=image, **MANY)
    assert made["result"] is True, made
    seen = site.function(
        "docker.run", "web", "echo $A $B $PWD $HOSTNAME; cat /etc/hosts /proc/1/limits"
    )
    assert seen.startswith("1 two,three /data shop\n") and "till" in seen
    assert re.search(r"open files +512 +1024", seen)
    assert engine.api.inspect_container("web")["HostConfig"]["Memory"] == 64 << 20

    requests = engine.registry_requests
    reordered = MANY | {"environment": {"B": "two,three", "A": "1"}, "binds": MANY["binds"][::-1]}
    assert quiet(site.state(RUNNING, "web", image=image, **reordered))
    assert engine.registry_requests == requests > 0

    bare = site.state(RUNNING, "web", image=image)["changes"]["container"]
    assert {"Cmd", "Env", "Hostname", "Labels", "Healthcheck"} <= bare["Config"].keys()
    assert {"Binds", "CapDrop", "Memory", "ShmSize", "Ulimits"} <= bare["HostConfig"].keys()
    assert not engine.api.inspect_container("web")["HostConfig"]["Memory"]
    assert engine.volumes() == ["data"]


def test_settings_are_quiet_until_they_are_taken_out_on_docker(docker):
    many_settings(docker)


def test_settings_are_quiet_until_they_are_taken_out_on_podman(podman):
    many_settings(podman)


def test_a_container_is_kept_if_the_hosts_key_is_lost(docker):
    image = docker.engine.publish("1")
    asked = MANY | {"log_driver": "json-file"}
    docker.state(RUNNING, "web", image=image, **asked)
    (docker.top / "root/var/lib/localsalt/made.key").unlink()
    again = docker.state(RUNNING, "web", image=image, **asked)
    assert quiet(again), again


def made_by_hand(site):
    api, image = site.engine.api, site.engine.publish("1")
    api.pull(image)
    host = api.create_host_config(port_bindings={80: 8080}, restart_policy={"Name": "always"})
    api.start(
        api.create_container(image, name="web", ports=[80], environment=["A=1"], host_config=host)
    )
    asked = {"image": image, "port_bindings": "8080:80", "environment": {"A": 1}}
    kept = site.state(RUNNING, "web", restart_policy="always", **asked)
    assert quiet(kept), kept
    changes = site.state(RUNNING, "web", test=True, **asked)["changes"]
    assert list(changes["container"]["HostConfig"]) == ["RestartPolicy"]


def test_a_container_that_others_made_is_kept_on_docker(docker):
    made_by_hand(docker)


def test_a_container_that_others_made_is_kept_on_podman(podman):
    made_by_hand(podman)


def failed_replacements(site):
    engine, image = site.engine, site.engine.publish("1")
    always = WEB | {"restart_policy": "always"}
    site.state(RUNNING, "web", image=image, **always)
    before, started = engine.containers(), engine.api.inspect_container("web")["State"]["StartedAt"]

    def fails(words, **arguments):
        result = site.state(RUNNING, "web", **{"image": image, **WEB, **arguments})
        assert (result["result"], words in result["comment"]) == (False, True), result
        assert (engine.containers(), engine.page(8080)) == (before, "1")

    fails("cannot pull", image=f"{REGISTRY}/app:missing")
    fails(
        "the old one stays", volumes_from="nobody" if engine.kind == "podman" else None, mem_limit=5
    )
    assert engine.api.inspect_container("web")["State"]["StartedAt"] == started
    fails("the old one is back", command="/bin/missing")
    site.configure(**{"docker.settle": 120})
    fails("with status 3; the old one is back", command=["sh", "-c", "exit 3"])
    assert quiet(site.state(RUNNING, "web", image=image, **always))


def test_the_old_container_outlives_a_bad_new_one_on_docker(docker):
    failed_replacements(docker)


def test_the_old_container_outlives_a_bad_new_one_on_podman(podman):
    failed_replacements(podman)


def test_a_container_that_removes_itself_is_made_again(docker):
    asked = {"image": docker.engine.publish("1"), "auto_remove": True, **WEB}
    docker.state(RUNNING, "web", **asked)
    failed = docker.state(RUNNING, "web", command="/bin/missing", **asked)
    assert "the old one is back" in failed["comment"]
    assert docker.engine.page(8080) == "1"
    assert quiet(docker.state(RUNNING, "web", **asked))


def test_a_link_follows_the_container_that_is_replaced(docker):
    image = docker.engine.publish("1")
    for version in (1, 2):
        docker.state(RUNNING, "db", image=image, environment={"VERSION": version})
        assert docker.state(RUNNING, "web", image=image, links="db:store")["changes"]
    assert docker.engine.api.inspect_container("web")["HostConfig"]["Links"] == ["/db:/web/store"]
    assert quiet(docker.state(RUNNING, "web", image=image, links="db:store"))


def sharing_a_network(site):
    image = site.engine.publish("1")
    till = {"image": image, "network_mode": "container:vpn", "command": "sleep 9999"}
    for version in ("1", "2"):
        vpn = {"image": image, "environment": {"VERSION": version}, **WEB}
        assert site.state(RUNNING, "vpn", **vpn)["result"] is True
        assert site.state(RUNNING, "till", shutdown_timeout=0, **till)["changes"]
    assert site.engine.page(8080) == "2"
    assert site.function("docker.run", "till", "wget -qO- http://127.0.0.1/") == "2"
    assert site.state(RUNNING, "vpn", **vpn)["result"] is True
    assert quiet(site.state(RUNNING, "till", **till))
    assert sorted(site.engine.containers()) == ["till", "vpn"]
    site.engine.api.remove_container("till", force=True)  # Podman has it go before the other


def test_a_container_follows_the_one_whose_network_it_shares_on_docker(docker):
    sharing_a_network(docker)


def test_a_container_follows_the_one_whose_network_it_shares_on_podman(podman):
    sharing_a_network(podman)


def unnamed_volumes(site, **more):
    asked = {"volumes": ["/data", "/cache"], **more}
    site.state(RUNNING, "db", image=site.engine.publish("1"), **asked)
    site.function("docker.run", "db", "echo sales >/data/book; echo old >/cache/page")
    for tag in ("2", "3"):
        arguments = asked | {"image": site.engine.publish(tag), "binds": "named:/cache"}
        states = {"db": {RUNNING: [{key: value} for key, value in arguments.items()]}}
        done = site.apply(json.dumps(states))
        assert done.status == 0, done.output
        assert ("had in /cache stays in the volume" in done.output) == (tag == "2")
    assert site.function("docker.run", "db", "cat /data/book; echo /cache/*") == "sales\n/cache/*"
    assert quiet(site.state(RUNNING, "db", **arguments))


def test_a_replacement_gets_the_unnamed_volumes_on_docker(docker):
    unnamed_volumes(docker, auto_remove=True)


def test_a_replacement_gets_the_unnamed_volumes_on_podman(podman):
    unnamed_volumes(podman)


@pytest.mark.parametrize("successor", ["a draft", "named", "started"])
def test_a_replacement_that_was_cut_short_is_finished(docker, successor):
    engine, api = docker.engine, docker.engine.api
    asked = {"restart_policy": "always", "volumes": ["/data"], **WEB}
    first, second = engine.publish("1"), engine.publish("2")
    docker.state(RUNNING, "web", image=first, **asked)
    docker.function("docker.run", "web", "echo sales >/data/book")
    # It runs and holds the port, as a boot has started it again.
    aside = f"web.localsalt-{engine.containers()['web'][0][:12]}"
    api.rename("web", aside)
    name = "web.localsalt-new" if successor == "a draft" else "web"
    (volume,) = engine.volumes()
    host = api.create_host_config(binds=[f"{volume}:/data"])
    api.create_container(first, name=name, host_config=host)
    if successor == "started":
        api.start(name)

    done = docker.three_step(RUNNING, "web", image=second, probe=engine.containers, **asked)
    assert done["changes"]["interrupted"] == aside
    assert (list(engine.containers()), engine.page(8080)) == (["web"], "2")
    assert docker.function("docker.run", "web", "cat /data/book") == "sales"


def test_a_commit_moves_a_container_to_a_new_image(docker):
    edge, engine = Edge(docker), docker.engine

    def commit(tag):
        arguments = [{"image": engine.publish(tag)}, WEB]
        edge.commit("same", json.dumps({"web": {RUNNING: arguments}}))

    commit("1")
    assert (edge.apply()["exit_status"], engine.page(8080)) == (0, "1")
    commit("2")
    assert (edge.apply()["exit_status"], engine.page(8080)) == (0, "2")
    before = engine.containers()
    assert list(before) == ["web"]

    engine.stop_registry()
    assert (edge.apply()["exit_status"], engine.containers()) == (0, before)
    commit("3")
    assert edge.apply()["exit_status"] != 0
    assert (engine.containers(), engine.page(8080)) == (before, "2")


def logging_in(site):
    site.engine.publish("1")
    image = f"{PRIVATE_REGISTRY}/app:1"
    assert "cannot pull" in site.state(RUNNING, "web", image=image)["comment"]
    site.set_pillar(json.dumps({"shop-docker-registries": {f"http://{PRIVATE_REGISTRY}/": LOGIN}}))
    shown = site.apply(f"""
        web: {{docker_container.running: [image: '{image}']}}
        leak: {{cmd.run: [name: echo {LOGIN["password"]}]}}
    """)
    assert shown.status == 0, shown.output
    assert LOGIN["password"] not in shown.output


def test_the_pillars_login_is_used_and_masked_on_docker(docker):
    logging_in(docker)
    assert docker.function("docker.login") == {"Results": {PRIVATE_REGISTRY: True}}


def test_the_pillars_login_is_used_and_masked_on_podman(podman):
    logging_in(podman)


def test_neither_an_old_nor_a_new_secret_is_shown_or_labelled(docker):
    image = docker.engine.publish("1")
    docker.state(RUNNING, "web", image=image, env={"KEY": "old-word"}, cmd="serve old-word")
    changed = docker.state(RUNNING, "web", image=image, env={"KEY": "new-word"})
    masked = ["KEY=**********"]
    assert changed["changes"]["container"]["Config"]["Env"] == {"old": masked, "new": masked}
    config = docker.engine.api.inspect_container("web")["Config"]
    assert "KEY=new-word" in config["Env"]
    shown = [changed, config["Labels"], docker.function("docker.ps", verbose=True)]
    assert "-word" not in json.dumps(shown)


def test_a_watch_replaces_or_signals(docker):
    engine = docker.engine

    def watching(action):
        return docker.apply(f"""
            config: test.succeed_with_changes
            web:
              docker_container.running:
                - image: {engine.publish("1")}
                - port_bindings: ['8080:80']
                - watch_action: {action}
                - watch: [test: config]
        """).states["web"]

    watching("force")
    first = engine.containers()
    assert watching("force")["changes"]["forced"] is True
    second = engine.containers()
    engine.page(8080)  # by now it heeds the signal
    assert watching("SIGHUP")["changes"] == {"signal": "SIGHUP"}
    wait_until(lambda: b"hangup" in engine.api.logs("web"), "the signal")
    assert first != second == engine.containers()


def running_once(site):
    engine, marker = site.engine, site.work / "done"
    job = {"image": engine.publish("1"), "binds": f"{site.work}:/work"}
    done = site.three_step(
        "docker_container.run",
        "job",
        command="sh -c 'echo ready; echo >/work/done'",
        creates=str(marker),
        probe=site.listing,
        **job,
    )
    assert (done["changes"]["ExitCode"], done["changes"]["Logs"].strip()) == (0, "ready")
    assert "replace: True" in site.state("docker_container.run", "job", **job)["comment"]
    at_terminal = job | {"command": "echo ready", "tty": True, "replace": True}
    logs = site.state("docker_container.run", "job", **at_terminal)["changes"]["Logs"]
    assert logs == "ready\r\n"
    loud = job | {"command": "sh -c 'yes $(seq 300) | head -c 9000000'", "replace": True}
    logs = site.state("docker_container.run", "job", **loud)["changes"]["Logs"]
    assert "bytes of output was cut here]" in logs
    failing = job | {"command": "false", "replace": True, "auto_remove": True}
    assert site.state("docker_container.run", "job", **failing)["result"] is False
    assert site.state("docker_container.run", "job", failhard=False, **failing)["result"] is True
    assert engine.containers() == {}


def test_a_container_runs_to_its_end_on_docker(docker):
    running_once(docker)


def test_a_container_runs_to_its_end_on_podman(podman):
    running_once(podman)


def test_functions_steer_a_container(docker):
    call = docker.function
    made = call("docker.create", docker.engine.publish("1"), name="web", start=True, **WEB)
    assert docker.engine.containers() == {"web": (made["Id"], "running")}
    assert call("docker.exists", made["Id"][:2]) is False  # a name, which only looks like its id
    assert call("docker.port", "web", 80)["80/tcp"][0]["HostPort"] == "8080"
    done = call("docker.run_all", "web", "echo a; echo b >&2; exit 4", ignore_retcode=True)
    assert (done["stdout"], done["stderr"], done["retcode"]) == ("a", "b", 4)
    assert call("docker.pid", "web") in [int(row["PID"]) for row in call("docker.top", "web")]
    assert call("docker.pause", "web")["state"] == {"old": "running", "new": "paused"}
    assert "unpause" in docker.state("docker_container.stopped", "web")["comment"]
    assert call("docker.stop", "web")["state"] == {"old": "paused", "new": "stopped"}
    assert call("docker.restart", "web")["state"]["new"] == "running"
    assert call("docker.rename", "web", "till") and call("docker.list_containers") == ["till"]
    assert call("docker.rm", "till", stop=True) == [made["Id"]]
    assert call("docker.version")["VersionInfo"][0] >= 20


def test_with_no_engine_a_run_fails_and_a_dry_run_does_not(site):
    site.configure(**{"docker.url": f"unix://{site.work}/no.sock"})
    assert site.state(RUNNING, "web", image="app", test=True)["result"] is None
    failed = site.state(RUNNING, "web", image="app")
    assert failed["result"] is False
    assert f"answers at unix://{site.work}/no.sock (No such file" in failed["comment"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"enviroment": {}}, "'enviroment' is not supported; did you mean 'environment'"),
        ({"lxc_conf": "a=b"}, "does not support 'lxc_conf'"),
        ({"skip_translate": True}, "'skip_translate' is not supported"),
        ({"env": {}, "environment": {}}, "give only one"),
        ({"environment": ["A=1", "hunter2"]}, "item 2 is not of the form name=value"),
        ({"ports": "8080:80"}, "belongs in 'port_bindings'"),
        ({"port_bindings": "http"}, "'port_bindings' is not valid"),
        ({"port_bindings": [133342]}, "put '2222:22' in quotes"),
        ({"volumes": "/a:/b"}, "belongs in 'binds'"),
        ({"mem_limit": "lots"}, "a size such as 512m"),
        ({"restart": "sometimes"}, "expected one of no, always"),
        ({"healthcheck": {"interval": 30}}, "a time such as 30s"),
        ({"dns": "resolver"}, "'dns' is not valid"),
        ({"networks": [{"shop": [{"alias": "a"}]}]}, "options are aliases"),
    ],
)
def test_a_bad_argument_is_named(site, arguments, words):
    site.configure(**{"docker.url": f"unix://{site.work}/no.sock"})
    result = site.state(RUNNING, "web", image="app", test=True, **arguments)
    assert (result["result"], words in result["comment"]) == (False, True), result


def test_ports_that_yaml_has_read_as_one_number_are_warned_of(site):
    site.configure(**{"docker.url": f"unix://{site.work}/no.sock"})
    done = site.apply("dns: {docker_container.running: [image: app, port_bindings: [53:53]]}")
    assert "YAML also reads 53:53 as that number" in done.output


@pytest.mark.parametrize("tty", [False, True])
def test_a_long_log_is_cut_and_its_tail_is_whole(docker, tty):
    script = "yes $(seq 300) | head -n 8500; echo last"
    image = docker.engine.publish("1")
    docker.function("docker.run_container", image, "loud", command=["sh", "-c", script], tty=tty)
    whole = docker.function("docker.logs", "loud")
    assert "bytes of output was cut here]" in whole and whole.split()[-1] == "last"
    assert docker.function("docker.logs", "loud", tail=1).split() == ["last"]
    stamp, word = docker.function("docker.logs", "loud", tail=1, timestamps=True).split()
    assert (stamp[-1], word) == ("Z", "last")
    assert docker.function("docker.logs", "loud", since=4_000_000_000) == ""
