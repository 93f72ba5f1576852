"""The postgres states and functions, against Debian's PostgreSQL."""

import hashlib
import json

import pytest

from tests.support.host import outcomes_in_a_container, wait_for

pytestmark = pytest.mark.slow

ODD = "o'd\"d; \\! x=é :a"
SECRET = 'it\'s a \\ "secret"; ﬁné'


class Server:
    def __init__(self, host):
        self.host = host
        self.dry_run_before_install = host.apply(NEW_SERVER, "test=True").states
        self.run_before_install = host.state("postgres_database.absent", "shop")
        no_syncing = "initdb_options = '--no-sync'\nfsync = off\n"
        host.write("/etc/postgresql-common/createcluster.d/quick.conf", no_syncing)
        host.install("postgresql")
        wait_for(lambda: host.run("pg_isready", check=False).status == 0)
        self.programs = host.sh("echo /usr/lib/postgresql/*/bin").strip()
        # Debian's wrapper takes longer than psql itself.
        host.write("/etc/salt/minion.d/postgres.conf", f"postgres.bins_dir: {self.programs}\n")

    def sql(self, script, database="postgres"):
        psql = [f"{self.programs}/psql", "-qAt", "-vON_ERROR_STOP=1", database]
        done = self.host.run("runuser", "-u", "postgres", "--", *psql, stdin=script.encode())
        return done.stdout.strip()

    def three_step(self, function, name, query, inside="postgres", **arguments):
        """The changes of the real run, and what the query finds afterwards."""
        seen = []

        def probe():
            seen.append(self.sql(query, inside))
            return seen[-1]

        return self.host.three_step(function, name, probe=probe, **arguments)["changes"], seen[-1]

    def logs_in(self, user, password):
        psql = [f"{self.programs}/psql", "-wh", "127.0.0.1", "-U", user, "-c", "", "postgres"]
        return self.host.run("env", f"PGPASSWORD={password}", *psql, check=False).status == 0


NEW_SERVER = """
app: postgres_user.present
shop: postgres_database.present
sales: {postgres_schema.present: [dbname: shop]}
hstore: postgres_extension.present
reader: {postgres_privileges.present: [object_name: app, object_type: group]}
main: {postgres_cluster.present: [version: 15]}
/srv/data: postgres_initdb.present
"""


@pytest.fixture(scope="module")
def pg(shared_host):
    return Server(shared_host)


def test_a_missing_server_fails_only_a_real_run(pg):
    assert {state["result"] for state in pg.dry_run_before_install.values()} == {None}
    assert pg.run_before_install["result"] is False
    assert "psql is not installed" in pg.run_before_install["comment"]
    asked = pg.host.call("postgres.db_exists", "shop", "port=1")
    assert asked.data is False
    assert ".s.PGSQL.1" in asked.stderr


def test_a_container_build_defers_only_if_no_server_answers(pg):
    states = """
        built: postgres_user.present
        called: {module.run: [postgres.user_create: [called]]}
        silent: {postgres_user.present: [db_port: 1]}
        silent-read: {module.run: [postgres.db_exists: [shop, port: 1]]}
        denied: {postgres_user.present: [db_user: stranger]}
    """
    assert outcomes_in_a_container(pg.host, states) == {
        "built": True,
        "called": True,
        "silent": "deferred",
        "silent-read": "deferred",
        "denied": False,
    }
    pg.sql("DROP USER built; DROP USER called")  # an error, unless both were made


def test_groups_and_users(pg):
    role = "SELECT rolcanlogin, rolcreatedb, rolvaliduntil::date FROM pg_roles WHERE rolname = '{}'"
    made = pg.three_step("postgres_group.present", "staff", role.format("staff"))
    assert made == ({"staff": "Present"}, "f|f|")
    pg.sql("CREATE USER ann")
    update = {"createdb": True, "valid_until": "2041-01-02", "groups": ["staff"]}
    updated = pg.three_step("postgres_user.present", "ann", role.format("ann"), **update)
    assert updated == ({"ann": update}, "t|t|2041-01-02")
    assert pg.sql("SELECT pg_has_role('ann', 'staff', 'member')") == "t"
    assert pg.three_step("postgres_user.absent", "ann", role.format("ann")) == (
        {"ann": "Absent"},
        "",
    )
    assert pg.three_step("postgres_group.absent", "staff", role.format("staff"))[1] == ""


def test_passwords_are_compared_and_work(pg):
    stored = "SELECT rolpassword FROM pg_authid WHERE rolname LIKE 'o''d%'"
    changes, scram = pg.three_step(
        "postgres_user.present", ODD, stored, password=SECRET, encrypted="scram-sha-256"
    )
    assert changes == {ODD: "Present"}
    assert pg.logs_in(ODD, SECRET)
    assert not pg.logs_in(ODD, "another")
    md5 = "md5" + hashlib.md5(f"1234{ODD}".encode()).hexdigest()
    changed = pg.three_step("postgres_user.present", ODD, stored, password=1234)
    assert changed == ({ODD: {"password": True}}, md5)
    assert pg.three_step("postgres_user.present", ODD, stored, password=scram)[1] == scram
    quiet = pg.host.state("postgres_user.present", ODD, default_password="another")
    assert (quiet["result"], quiet["changes"]) == (True, {})
    login = {"user": ODD, "password": SECRET, "host": "127.0.0.1"}
    assert pg.host.function("postgres.psql_query", "SELECT user AS me", **login) == [{"me": ODD}]


def test_databases(pg):
    pg.sql("CREATE USER keeper")
    found = "SELECT datdba::regrole, encoding FROM pg_database WHERE datname LIKE 'o''d%'"
    settings = {"encoding": "utf-8", "template": "template0", "lc_collate": "C", "owner": "keeper"}
    made = pg.three_step("postgres_database.present", ODD, found, **settings)
    assert made == ({ODD: "Present"}, "keeper|6")
    inside = pg.host.function("postgres.psql_query", "SELECT current_catalog c", maintenance_db=ODD)
    assert inside == [{"c": ODD}]
    wrong = pg.host.state("postgres_database.present", ODD, encoding="no such")
    assert (wrong["result"], "encoding UTF8" in wrong["comment"]) == (False, True)
    assert pg.three_step("postgres_database.absent", ODD, found) == ({ODD: "Absent"}, "")


def test_a_new_owner_can_get_the_contents(pg):
    pg.sql("CREATE USER heir; CREATE DATABASE estate")
    pg.sql("CREATE TABLE t (id serial); CREATE FUNCTION f() RETURNS int RETURN 1", "estate")
    owners = """
        SELECT relowner::regrole FROM pg_class WHERE relname IN ('t', 't_id_seq')
        UNION SELECT proowner FROM pg_proc WHERE proname = 'f'"""
    changed = pg.three_step(
        "postgres_database.present", "estate", owners, "estate", owner="heir", owner_recurse=True
    )
    assert changed == ({"estate": "Parameters changed"}, "heir")


def test_schemas_extensions_and_languages(pg):
    schema = "SELECT count(*) FROM pg_namespace WHERE nspname = 'Extra'"
    assert pg.three_step("postgres_schema.present", "Extra", schema, dbname="postgres")[1] == "1"
    found = (
        "SELECT extversion, extnamespace::regnamespace FROM pg_extension WHERE extname = 'hstore'"
    )
    made = pg.three_step("postgres_extension.present", "hstore", found, ext_version=1.4)
    assert made == ({"hstore": "Installed"}, "1.4|public")
    moved = pg.three_step(
        "postgres_extension.present", "hstore", found, ext_version=1.5, schema="Extra"
    )
    assert moved == ({"hstore": "Upgraded"}, '1.5|"Extra"')
    assert pg.host.state("postgres_schema.absent", "Extra", dbname="postgres")["result"] is False
    assert pg.three_step("postgres_extension.absent", "hstore", found, restrict=True)[1] == ""
    assert pg.three_step("postgres_schema.absent", "Extra", schema, dbname="postgres")[1] == "0"
    language = "SELECT count(*) FROM pg_language WHERE lanname = 'plpgsql'"
    for function, count in (("postgres_language.absent", "0"), ("postgres_language.present", "1")):
        assert pg.three_step(function, "plpgsql", language, maintenance_db="postgres")[1] == count


def test_tablespaces(pg):
    pg.host.run("install", "-d", "-o", "postgres", "/srv/fast")
    pg.sql("CREATE USER storer")
    found = "SELECT spcowner::regrole, spcoptions FROM pg_tablespace WHERE spcname = 'fast'"
    made = pg.three_step("postgres_tablespace.present", "fast", found, directory="/srv/fast/")
    assert made == ({"fast": "Present"}, "postgres|")
    update = {"owner": "storer", "options": {"seq_page_cost": 1.5}}
    updated = pg.three_step(
        "postgres_tablespace.present", "fast", found, directory="/srv/fast", **update
    )
    assert updated == ({"fast": update}, "storer|{seq_page_cost=1.5}")
    assert pg.three_step("postgres_tablespace.absent", "fast", found)[1] == ""


def test_privileges_on_each_kind_of_object(pg):
    pg.sql("""
        CREATE USER "Clerk"; CREATE ROLE desk; CREATE SCHEMA books;
        CREATE TABLE books."A b" (id serial); CREATE VIEW books.v AS SELECT 1;
        CREATE FUNCTION books.f(int) RETURNS int RETURN 1""")
    granted = {
        "table": ("ALL", ["ALL"], "has_table_privilege('Clerk', 'books.v', 'TRIGGER{}')"),
        "sequence": (
            "A b_id_seq",
            ["usage"],
            "has_sequence_privilege('Clerk', 'books.\"A b_id_seq\"', 'USAGE{}')",
        ),
        "function": (
            "f(int)",
            ["EXECUTE"],
            "has_function_privilege('Clerk', 'books.f(int)', 'EXECUTE{}')",
        ),
        "schema": ("books", "USAGE, CREATE", "has_schema_privilege('Clerk', 'books', 'CREATE{}')"),
        "database": ("postgres", ["TEMP"], "has_database_privilege('Clerk', 'postgres', 'TEMP{}')"),
        "tablespace": (
            "pg_default",
            ["ALL"],
            "has_tablespace_privilege('Clerk', 'pg_default', 'CREATE{}')",
        ),
        "language": ("sql", ["USAGE"], "has_language_privilege('Clerk', 'sql', 'USAGE{}')"),
        "group": ("desk", None, "pg_has_role('Clerk', 'desk', 'MEMBER{}')"),
    }
    probe = "SELECT " + ", ".join(row[2].format(" WITH GRANT OPTION") for row in granted.values())

    def changes(function, *more):
        states = {
            kind: {
                function: [
                    {"name": "Clerk"},
                    {"object_type": kind},
                    {"object_name": name},
                    {"privileges": privileges},
                    {"prepend": "books"},
                    *more,
                ]
            }
            for kind, (name, privileges, _) in granted.items()
        }
        results = pg.host.apply("#!json\n" + json.dumps(states)).states.values()
        assert all(result["result"] for result in results), results
        return [result["changes"].get("Clerk") for result in results]

    assert changes("postgres_privileges.present", {"grant_option": True}) == ["Present"] * 8
    assert pg.sql(probe) == "|".join("t" * 8)
    assert changes("postgres_privileges.present", {"grant_option": True}) == [None] * 8
    assert changes("postgres_privileges.absent") == ["Absent"] * 8
    assert pg.sql(probe) == "|".join("f" * 8)


def test_default_privileges_of_public_count(pg):
    may = "SELECT has_database_privilege('public', 'template1', 'CONNECT')"
    target = {"object_name": "template1", "object_type": "database", "privileges": ["CONNECT"]}
    assert pg.three_step("postgres_privileges.absent", "public", may, **target)[1] == "f"
    assert pg.three_step("postgres_privileges.present", "public", may, **target)[1] == "t"


def test_clusters(pg):
    version = pg.programs.split("/")[-2]

    def probe():
        return pg.host.sh("pg_lsclusters | awk '$2 == \"spare\" {print $3, $4}'")

    cluster = {"probe": probe, "version": version}
    made = pg.host.three_step(
        "postgres_cluster.present", "spare", port=5440, data_checksums=True, **cluster
    )
    assert (made["changes"], probe()) == ({f"{version}/spare": "Present"}, "5440 down\n")
    wrong = pg.host.state("postgres_cluster.present", "spare", version=version, port=5441)
    assert wrong["result"] is False
    assert pg.host.three_step("postgres_cluster.absent", "spare", **cluster)["changes"] == {
        "spare": "Absent"
    }


def test_initdb(pg):
    folder = "/var/lib/postgresql/plain"

    def probe():
        return pg.host.read(f"{folder}/pg_hba.conf")

    pg.host.three_step(
        "postgres_initdb.present", folder, probe=probe, user="boss", password=SECRET, auth="md5"
    )
    single = [
        "runuser",
        "-u",
        "postgres",
        "--",
        f"{pg.programs}/postgres",
        "--single",
        "-D",
        folder,
    ]
    query = b"SELECT rolpassword FROM pg_authid WHERE rolname = 'boss'\n"
    expected = hashlib.md5(f"{SECRET}boss".encode()).hexdigest()
    assert expected in pg.host.run(*single, "postgres", stdin=query).stdout


def test_one_query_answers_many_states_and_no_password_is_in_argv(pg):
    pg.sql("CREATE USER u1; CREATE USER u2; CREATE USER u3")
    spy = f'#!/bin/sh\necho "$*" >>/tmp/calls\nexec {pg.programs}/psql "$@"\n'
    pg.host.write("/opt/spy/psql", spy)
    pg.host.sh("chmod -R a+rx /opt/spy; mkdir /opt/spy/etc")
    pg.host.write("/opt/spy/etc/minion", "postgres.bins_dir: /opt/spy\n")
    states = pg.host.apply(
        "u: {postgres_user.present: [names: [u1, u2, u3]]}",
        "--config-dir=/opt/spy/etc",
        'pillar={"postgres.pass": "from-the-pillar"}',
    )
    assert [state["result"] for state in states.data.values()] == [True] * 3
    calls = pg.host.read("/tmp/calls")
    assert len(calls.splitlines()) == 2
    assert "from-the-pillar" not in calls


def test_functions(pg):
    call = pg.host.function
    assert call("postgres.version") == pg.sql("SHOW server_version")
    assert call("postgres.db_list")["template0"]["Owner"] == "postgres"
    assert call("postgres.user_create", "bob", connlimit=3, groups="pg_monitor") is True
    assert (
        call("postgres.role_get", "bob").items()
        >= {
            "connections": 3,
            "groups": ["pg_monitor"],
            "can login": True,
            "superuser": False,
        }.items()
    )
    pg.sql("CREATE TABLE notes (text text); GRANT SELECT ON notes TO bob")
    insert = "INSERT INTO notes VALUES (E'a,\\n\"b\"'), (NULL) RETURNING *;"
    assert call("postgres.psql_query", insert, write=True) == [{"text": 'a,\n"b"'}, {"text": ""}]
    assert call("postgres.privileges_list", "notes", "table")["bob"] == {"SELECT": False}
    failed = pg.host.call("postgres.psql_query", "SELECT nonsense")
    assert (failed.status, '"nonsense" does not exist' in failed.output) == (1, True)


def test_bad_input_is_explained(pg):
    states = pg.host.apply(f"""
        a: {{postgres_user.present: [password: x, encrypted: sha1]}}
        b: {{postgres_user.present: [groups: [missing]]}}
        c: {{postgres_privileges.present: [object_name: x, object_type: index]}}
        d: {{postgres_privileges.present: [object_name: x, object_type: table, privileges: [FLY]]}}
        e: {{postgres_privileges.present: [object_name: x, object_type: table, privileges: [ALL]]}}
        f: {{postgres_database.present: [name: {"x" * 64}]}}
        g: {{postgres_cluster.present: [version: --help]}}
    """).states
    causes = ["'sha1'", '"missing"', "'index'", "'FLY'", "no table 'x'", "63 bytes", "--help/g"]
    for state, cause in zip(states.values(), causes, strict=True):
        assert (state["result"], cause in state["comment"]) == (False, True), state
    assert pg.sql("SELECT count(*) FROM pg_roles WHERE rolname IN ('a', 'b')") == "0"
