"""Four of Salt's extensions at work, on a host that has no Salt and no network but loopback."""

import hashlib
import json
import sys
from contextlib import ExitStack

import pytest

from tests.support.extensions import FOUR, REDIS, ExtendedHost, wheels_of
from tests.support.host import wait_for
from tests.support.needs import need_program

pytestmark = pytest.mark.xdist_group("four_extensions")

CONSUL = "http://127.0.0.1:8500"
MOTO = "http://127.0.0.1:5000"
ROOT_TOKEN = "token-of-the-test"


@pytest.fixture(scope="module")
def extended(image):
    with ExtendedHost(FOUR, [need_program("consul")], [wheels_of(REDIS)]) as host:
        host.write("/etc/salt/minion", "id: shop1")
        yield host


@pytest.fixture
def configure(extended):
    """Sets minion options for one test."""
    with ExitStack() as stack:
        yield lambda options: stack.enter_context(extended.configured(options))


@pytest.fixture(scope="module")
def redis(extended):
    """Runs `redis-cli`."""
    extended.install("redis-server")
    extended.serve("redis-server", "--bind", "127.0.0.1", "--port", "6400", ready=_cli("ping"))
    return lambda words: extended.sh(_cli(words)).strip()


def _cli(words):
    return f"redis-cli -h 127.0.0.1 -p 6400 {words}"


def test_redis_states(extended, redis):
    where = {"host": "127.0.0.1", "port": 6400}
    extended.three_step(
        "redis.string", "till", value="open", probe=lambda: redis("get till"), **where
    )
    assert redis("get till") == "open"
    extended.three_step("redis.absent", "till", probe=lambda: redis("exists till"), **where)


def test_redis_gives_a_pillar_and_stores_values(extended, redis, configure):
    where = {"host": "127.0.0.1", "port": 6400}
    configure(
        {f"redis.{key}": value for key, value in where.items()}
        | {"ext_pillar": [{"redis": {"function": "key_json"}}]}
        | {"kept": {"driver": "redis", "decode_responses": True, **where}}
        | {"lanes": "sdb://kept/lanes"}
    )
    redis("""set shop1 '{"tills": 3}'""")
    assert extended.function("pillar.get", "tills") == 3
    extended.function("sdb.set", "sdb://kept/lanes", "four")
    assert redis("get lanes") == "four"
    assert extended.function("config.get", "lanes") == "four"


def test_redis_named_in_localsalt_yaml(extended, redis):
    """Here the extension is not beside us: `run` leaves out the folder that holds it."""
    wheels = wheels_of(REDIS)
    pins = ["--no-index", "--find-links wheels"]
    for wheel in wheels.glob("*.whl"):
        name, version = wheel.name.split("-")[:2]
        digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
        pins.append(f"{name}=={version} --hash=sha256:{digest}")
    files = {
        "localsalt.yaml": "python: requirements.txt",
        "requirements.txt": "\n".join(pins),
        "states/top.sls": "base: {'*': [door]}",
        "states/door.sls": "door: {redis.string: [value: shut, host: 127.0.0.1, port: 6400]}",
    }
    for path, text in files.items():
        extended.write(f"/srv/shop/{path}", text)
    extended.write("/etc/shop/minion", "localsalt: {repo: 'file:///srv/shop'}")
    extended.sh(f"""
        cd /srv/shop && mkdir wheels && cp {wheels}/*.whl wheels
        git init -qb main && git add . && git -c user.name=a -c user.email=a@b commit -qm first
    """)
    assert redis("get door") == ""
    extended.run("localsalt", "-c", "/etc/shop", "apply")
    assert redis("get door") == "shut"
    call = ["salt-call", "-c", "/etc/shop", "--out=json"]
    again = extended.run(*call, "state.apply").states["door"]
    assert (again["result"], again["changes"]) == (True, {})
    assert extended.run(*call, "redis.get_key", "door", "127.0.0.1", "6400").data == "shut"


@pytest.fixture(scope="module")
def consul(extended):
    """Reads a path of Consul's API."""
    acl = f'acl {{enabled = true, tokens {{master = "{ROOT_TOKEN}"}}}}'
    settings = ["-hcl", acl, "-hcl", 'primary_datacenter = "dc1", disable_update_check = true']
    curl = f"curl -sf -H 'X-Consul-Token: {ROOT_TOKEN}' {CONSUL}/v1"
    extended.serve("consul", "agent", "-dev", *settings, ready=f"{curl}/acl/tokens | grep Master")
    return lambda path: extended.sh(f"{curl}/{path}")


def test_consul_states(extended, consul, configure):
    """The extension reports no changes, so Consul's own index shows whether a run was quiet."""
    configure({"consul": {"token": ROOT_TOKEN}})

    def acls():
        # Consul gives a new token its accessor in the background, which moves the index too.
        wait_for(lambda: all(token["AccessorID"] for token in json.loads(consul("acl/tokens"))))
        return [acl for acl in json.loads(consul("acl/list")) if acl["Name"] == "till"]

    def three_step(function, **arguments):
        def result(test):
            return extended.state(function, "till", test, consul_url=CONSUL, **arguments)["result"]

        before = acls()
        assert (result(test=True), acls()) == (None, before)
        assert result(test=False) is True
        after = acls()
        assert (result(test=False), acls()) == (True, after)
        return [acl["Rules"] for acl in after]

    rules = 'key "shop/" { policy = "read" }'
    assert three_step("consul.acl_present") == [""]
    assert three_step("consul.acl_present", rules=rules) == [rules]
    assert three_step("consul.acl_absent") == []


def test_consul_stores_keys_and_gives_a_pillar(extended, consul, configure):
    sources = ["store root=shop", 'store root=shop pillar_root=other target="shop2"']
    configure(
        {
            "consul": {"url": CONSUL, "token": ROOT_TOKEN},
            "store": {"consul.host": "127.0.0.1", "consul.token": ROOT_TOKEN},
            "ext_pillar": [{"consul": source} for source in sources],
        }
    )
    assert extended.function("consul.put", key="shop/till/lanes", value="[1, 2]")["res"]
    assert consul("kv/shop/till/lanes?raw") == "[1, 2]"
    assert extended.function("pillar.items") == {"till": {"lanes": [1, 2]}}


def test_ufw_states(extended):
    sls = "ufw: pkg.installed\nweb: {ufw.rule_present: [dport: '80', protocol: tcp]}"
    assert extended.apply(sls).states["web"]["changes"], "it must see the program that came first"

    def three_step(function, name, probe="ufw status verbose", **arguments):
        extended.three_step(function, name, probe=lambda: extended.sh(probe), **arguments)

    ssh = {"dport": "22", "protocol": "tcp"}
    three_step("ufw.rule_present", "ssh", probe="ufw show added", **ssh)
    three_step("ufw.enabled", "firewall")
    assert "--dport 22 -j ACCEPT" in extended.sh("iptables -S ufw-user-input")
    three_step("ufw.rule_absent", "ssh", **ssh)
    assert "--dport 22" not in extended.sh("iptables -S ufw-user-input")


def test_boto3_states(extended):
    extended.env |= {
        "AWS_ENDPOINT_URL": MOTO,
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
    }
    moto = [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", "5000"]
    extended.serve(*moto, ready=f"curl -sf {MOTO}/moto-api/")

    def ask(service, more):
        signed = f"curl -sf --aws-sigv4 aws:amz:us-east-1:{service} --user testing:testing"
        return extended.sh(f"{signed} {more} {MOTO}/")

    def things():
        headers = "-H Content-Type:application/x-amz-json-1.0 -H X-Amz-Target:AmazonSQS.ListQueues"
        queues, users = ask("sqs", f"{headers} -d {{}}"), ask("iam", "-d Action=ListUsers")
        return "orders" in queues, "cashier" in users

    sls = """
        orders: {boto3_sqs.present: [region: us-east-1]}
        cashier: {boto3_iam.user_present: [region: us-east-1]}
    """

    def results(*args):
        states = extended.apply(sls, *args).states.values()
        return [(state["result"], bool(state["changes"])) for state in states]

    assert [result for result, _ in results("test=True")] == [None, None]
    assert things() == (False, False)
    assert results() == [(True, True)] * 2
    assert things() == (True, True)
    assert results() == [(True, False)] * 2
    extended.three_step("boto3_sqs.absent", "orders", region="us-east-1", probe=things)
