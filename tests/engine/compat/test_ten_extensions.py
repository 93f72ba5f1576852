"""Ten more of Salt's extensions, with the calls that docs/reference/differences.md lists."""

import json
import sys

import pytest

from tests.support.extensions import ExtendedHost
from tests.support.needs import need_program

pytestmark = [pytest.mark.release, pytest.mark.xdist_group("ten_extensions")]

TEN = """
    saltext-apache==1.0.1 saltext-formula==0.3.0 saltext-freezer==1.0.0 saltext-vault==1.8.0
    saltext-haproxy==1.0.0 haproxyctl==0.2 saltext-ldap==0.1.0 saltext-mattermost==1.0.0
    saltext-influxdb==1.0.0 influxdb==5.3.2 pytz==2026.6 six==1.17.0
    saltext-mysql==1.1.0 pymysql==1.2.4 sqlparse==0.6.1
    saltext-prometheus==2.2.0 prometheus-client==0.27.0
"""
VAULT = "http://127.0.0.1:8200"
ROOT_TOKEN = "token-of-the-test"


@pytest.fixture(scope="module")
def ten(image):
    with ExtendedHost(TEN, [need_program("vault")]) as host:
        host.write("/etc/salt/minion", "id: shop1")
        yield host


@pytest.fixture
def vault(ten):
    """Runs `vault`, against a server in its development mode."""
    command = f"VAULT_ADDR={VAULT} VAULT_TOKEN={ROOT_TOKEN} vault"
    server = ["vault", "server", "-dev", f"-dev-root-token-id={ROOT_TOKEN}", "-dev-no-store-token"]
    ten.serve(*server, ready=f"{command} kv put secret/shop1 pin=first-sesame")
    return lambda words: ten.sh(f"{command} {words}", check=False)


def test_vault(ten, vault):
    options = {
        "vault": {"server": {"url": VAULT}, "auth": {"token": ROOT_TOKEN}},
        "ext_pillar": [{"vault": "secret/{minion}"}],
        "safe": {"driver": "vault", "patch": True},
    }
    with ten.configured(options):
        rules = 'path "secret/data/shop1" { capabilities = ["read"] }'
        policy = {"probe": lambda: vault("policy read till")}
        ten.three_step("vault.policy_present", "till", rules=rules, **policy)
        secret = {"probe": lambda: vault("kv get -field=pin secret/door")}
        ten.three_step("vault_secret.present", "secret/door", values={"pin": "b-sesame"}, **secret)
        ten.function("sdb.set", "sdb://safe/secret/safe/pin", "third-sesame")

        read = """{{ pillar.pin }} {{ salt.vault.read_secret("secret/door", "pin") }}"""
        read += """ {{ salt.sdb.get("sdb://safe/secret/safe/pin") }}"""
        result = ten.apply(f"/etc/pins: {{file.managed: [contents: '{read}']}}")
        assert ten.read("/etc/pins") == "first-sesame b-sesame third-sesame\n"
        calls = [["pillar.items"], ["vault.read_secret", "secret/door"]]
        calls.append(["vault.query", "GET", "secret/data/door"])
        for shown in (result, *(ten.call(*call) for call in calls)):
            assert shown.status == 0, shown.output
            assert "sesame" not in shown.output
        ten.three_step("vault_secret.absent", "secret/door", **secret)

        vault("auth enable approle")
        vault("write auth/approle/role/till token_policies=till")
        role_id = vault("read -field=role_id auth/approle/role/till/role-id")
        secret_id = vault("write -f -field=secret_id auth/approle/role/till/secret-id")

    options["vault"]["auth"] = {"method": "approle", "role_id": role_id, "secret_id": secret_id}
    options["vault"]["cache"] = {"backend": "disk"}
    with ten.configured(options):
        assert ten.function("pillar.get", "pin", unmask=True) == "first-sesame"
        tokens = vault("list auth/token/accessors")
        assert ten.function("pillar.get", "pin", unmask=True) == "first-sesame"
        assert vault("list auth/token/accessors") == tokens, "it logged in again"

    options["vault"] = {"server": {"url": VAULT}, "auth": {"token": ROOT_TOKEN}}
    with ten.configured(options | {"ext_pillar": [{"vault": "secret/nothing"}]}):
        assert ten.call("--log-level=info", "pillar.items").data == {}
        vault("operator seal")
        result = ten.apply("/etc/sealed: file.managed")
        assert "Error fetching Vault secret at: secret/nothing" in result.output
        assert ten.read("/etc/sealed") is None


def test_apache(ten):
    """Its states are built in, so this is a function that only the extension has."""
    ten.install("apache2")
    assert any("DocumentRoot" in name for name in ten.function("apache.directives"))


def test_formula(ten):
    ten.write_state_file("till/parameters/defaults.yaml", "values: {lanes: 1, paper: thin}")
    ten.write_state_file("till/parameters/os_family/Debian.yaml", "values: {lanes: 2}")
    found = ten.function("map.data", "till")
    assert (found["lanes"], found["paper"]) == (2, "thin")


def test_freezer(ten):
    ten.function("freezer.freeze", "before")
    ten.install("hello")
    assert ten.function("freezer.restore", "before")["pkgs"]["remove"] == ["hello"]
    assert ten.read("/usr/bin/hello") is None


def test_haproxy(ten):
    """It loads and connects, but this release of its library sends text, as Python 2 allowed."""
    ten.install("haproxy")
    config = """
        global
          stats socket /run/tills.sock level admin
        listen tills
          bind 127.0.0.1:8001
          server one 127.0.0.1:8002 weight 1
    """
    ten.write("/etc/tills.cfg", config)
    ten.serve("haproxy", "-f", "/etc/tills.cfg", ready="test -S /run/tills.sock")
    result = ten.call("haproxy.list_servers", "tills", "socket=/run/tills.sock")
    assert "a bytes-like object is required" in result.output


def test_influxdb(ten):
    ten.install("influxdb")
    query = "curl -sf 'http://127.0.0.1:8086/query?q=show+databases'"
    ten.serve("systemctl", "start", "influxdb", ready=query)
    for function in ("present", "absent"):
        ten.three_step(
            f"influxdb_database.{function}",
            "sales",
            influxdb_host="127.0.0.1",
            probe=lambda: "sales" in ten.sh(query),
        )


def test_ldap(ten):
    answers = ["domain string shop.test", "password1 password pw", "password2 password pw"]
    ten.run(
        "debconf-set-selections", stdin="".join(f"slapd slapd/{it}\n" for it in answers).encode()
    )
    ten.install("slapd", "python3-ldap")
    # python-ldap has no wheels, so take Debian's, which is built for the same Python.
    ten.env["PYTHONPATH"] += ":/usr/lib/python3/dist-packages"
    ten.serve("systemctl", "start", "slapd", ready="curl -sf ldap://127.0.0.1/")
    login = {"method": "simple", "dn": "cn=admin,dc=shop,dc=test", "password": "pw"}
    unit = {"objectClass": ["organizationalUnit"], "ou": ["tills"]}
    ten.three_step(
        "ldap.managed",
        "tills",
        entries=[{"ou=tills,dc=shop,dc=test": [{"replace": unit}]}],
        connect_spec={"url": "ldap://127.0.0.1", "bind": login},
        probe=lambda: ten.sh("slapcat"),
    )


def test_mattermost(ten):
    """Against a stand-in for its webhook."""
    hook = """
        from http.server import BaseHTTPRequestHandler, HTTPServer
        class Hook(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                with open("/run/posted", "wb") as file:
                    file.write(self.path.encode() + b" " + body)
                self.send_response(200)
                self.send_header("Content-Type", "text/plain")
                self.end_headers()
                self.wfile.write(b"ok")
        HTTPServer(("127.0.0.1", 8065), Hook).serve_forever()
    """
    ten.write("/run/hook.py", hook)
    ten.serve(sys.executable, "/run/hook.py", ready="curl -s http://127.0.0.1:8065")
    ten.function("mattermost.post_message", "open", api_url="http://127.0.0.1:8065", hook="shop")
    path, _, payload = ten.read("/run/posted").partition(" payload=")
    assert (path, json.loads(payload)) == ("/hooks/shop", {"text": "```open```"})


def test_mysql(ten):
    """Its states are built in, so this is a function that only the extension has."""
    grant = ten.function("mysql.tokenize_grant", "GRANT SELECT ON `shop`.* TO 'till'@'localhost'")
    assert (grant["user"], grant["grant"]) == ("till", ["SELECT"])
    with ten.configured({"ext_pillar": [{"mysql": "select 1"}]}):
        assert "does not provide salt.pillar.sql_base" in ten.call("pillar.items").output


def test_prometheus(ten):
    with ten.configured({"prometheus_textfile.filename": "/run/salt.prom"}):
        ten.apply("a: test.succeed_with_changes\nb: test.nop", "--return=prometheus_textfile")
    assert {"salt_states_total 2.0", "salt_states_changed 1.0"} <= {
        *ten.read("/run/salt.prom").splitlines()
    }
