"""The mysql states and functions, against Debian's MariaDB."""

import pytest

from tests.support.host import outcomes_in_a_container, wait_for

pytestmark = pytest.mark.slow

ODD = "o'd`d\"; \\! é"
SECRET = 'it\'s a \\ "sécret" #;'

NEW_SERVER = """
shop: mysql_database.present
app: {mysql_user.present: [password: secret]}
read: {mysql_grants.present: [grant: select, database: shop.*, user: app]}
fill: {mysql_query.run: [database: shop, query: SELECT 1]}
"""


class Server:
    def __init__(self, host):
        self.host = host
        self.dry_run_before_install = host.apply(NEW_SERVER, "test=True").states
        self.run_before_install = host.state("mysql_database.absent", "shop")
        host.install("mariadb-server")
        wait_for(lambda: host.run("mariadb-admin", "ping", check=False).status == 0)

    def sql(self, script):
        client = ["mariadb", "-Nr", "--default-character-set=utf8mb4"]
        return self.host.run(*client, stdin=script.encode()).stdout.strip()

    def three_step(self, function, name, query, **arguments):
        """The changes of the real run, and what the query finds afterwards."""
        result = self.host.three_step(function, name, probe=lambda: self.sql(query), **arguments)
        return result["changes"], self.sql(query)

    def logs_in(self, user, password):
        client = ["mariadb", "--default-character-set=utf8mb4", "-u", user, "-e", "DO 1"]
        return self.host.run("env", f"MYSQL_PWD={password}", *client, check=False).status == 0


@pytest.fixture(scope="module")
def db(shared_host):
    return Server(shared_host)


def test_a_container_build_defers_only_if_no_server_answers(db):
    states = """
        built: mysql_database.present
        called: {module.run: [mysql.db_create: [called]]}
        silent: {mysql_database.present: [connection_unix_socket: /tmp/none.sock]}
        silent-read: {module.run: [mysql.db_list: [connection_unix_socket: /tmp/none.sock]]}
        denied: {mysql_database.present: [connection_user: stranger, connection_pass: wrong]}
    """
    assert outcomes_in_a_container(db.host, states) == {
        "built": True,
        "called": True,
        "silent": "deferred",
        "silent-read": "deferred",
        "denied": False,
    }
    db.sql("DROP DATABASE built; DROP DATABASE called")  # an error, unless both were made


def test_a_missing_server_fails_only_a_real_run(db):
    assert {state["result"] for state in db.dry_run_before_install.values()} == {None}
    assert db.run_before_install["result"] is False
    assert "client is installed" in db.run_before_install["comment"]
    stopped = {"connection_unix_socket": "/tmp/none.sock"}
    assert db.host.state("mysql_database.present", "shop", test=True, **stopped)["result"] is None
    asked = db.host.call("mysql.db_tables", "shop", "connection_unix_socket=/tmp/none.sock")
    assert (asked.data, "/tmp/none.sock" in asked.stderr) == (False, True)


def test_databases(db):
    found = """
        SELECT default_collation_name FROM information_schema.schemata
        WHERE schema_name LIKE 'o''d%'"""
    made = db.three_step("mysql_database.present", ODD, found, character_set="utf8")
    assert made == ({ODD: "Present"}, "utf8mb3_general_ci")
    changes, _ = db.three_step("mysql_database.present", ODD, found, collate="latin1_bin")
    assert changes == {
        "character_set": {"before": "utf8mb3", "now": "latin1"},
        "collate": {"before": "utf8mb3_general_ci", "now": "latin1_bin"},
    }
    assert db.three_step("mysql_database.absent", ODD, found) == ({ODD: "Absent"}, "")


def test_users_and_their_passwords(db):
    found = "SELECT plugin, authentication_string FROM mysql.user WHERE user LIKE 'o''d%'"
    assert db.three_step("mysql_user.present", ODD, found, password=SECRET)[0] == {ODD: "Present"}
    assert db.logs_in(ODD, SECRET)
    assert db.host.function("mysql.verify_login", ODD, SECRET) is True
    assert db.host.function("mysql.verify_login", ODD, "another") is False
    hashed = db.sql("SELECT PASSWORD('another')")
    changes, _ = db.three_step("mysql_user.present", ODD, found, password_hash=hashed)
    assert (changes, db.logs_in(ODD, "another")) == ({ODD: "Updated"}, True)
    db.three_step("mysql_user.present", ODD, found, allow_passwordless=True)
    assert db.logs_in(ODD, "")
    assert db.three_step("mysql_user.present", ODD, found, unix_socket=True)[1] == "unix_socket"
    assert db.three_step("mysql_user.absent", ODD, found) == ({ODD: "Absent"}, "")


@pytest.mark.parametrize("at", ["localhost", "app.example.test"])
def test_the_password_of_another_plugin_is_quiet_too(db, at):
    assert db.host.function("mysql.plugin_add", "ed25519", "auth_ed25519") is True
    found = f"SELECT plugin FROM mysql.user WHERE user = 'ed' AND host = '{at}'"
    account = {"host": at, "password": SECRET, "auth_plugin": "ed25519"}
    assert db.three_step("mysql_user.present", "ed", found, **account)[1] == "ed25519"
    assert db.host.state("mysql_user.present", "ed", host=at, password="new")["changes"]
    assert db.sql(found) == "ed25519"


def test_a_user_can_set_its_own_first_password(db):
    db.sql("CREATE USER admin@localhost; GRANT ALL ON *.* TO admin@localhost")
    found = "SELECT authentication_string FROM mysql.user WHERE user = 'admin'"
    db.three_step("mysql_user.present", "admin", found, password=SECRET, connection_user="admin")
    assert db.logs_in("admin", SECRET)


def test_connections_come_from_the_pillar_or_an_option_file(db):
    db.sql("CREATE USER guest@localhost IDENTIFIED BY 'welcome'")
    db.host.write(
        "/root/guest.cnf", "[client]\nuser=guest\n[app]\npassword=welcome\n[mysql]\nbad\n"
    )
    by_file = {"connection_default_file": "/root/guest.cnf", "connection_default_group": "app"}
    answer = db.host.function("mysql.query", "", "SELECT CURRENT_USER()", **by_file)
    assert answer["results"] == [["guest@localhost"]]
    pillar = 'pillar={"mysql.user": "guest", "mysql.pass": "welcome", "mysql.host": "127.0.0.1"}'
    denied = db.host.apply("mine: mysql_database.present", pillar).states["mine"]
    assert "Access denied for user 'guest'@'localhost' to database 'mine'" in denied["comment"]


def test_grants(db):
    db.sql("CREATE DATABASE a_b; CREATE TABLE a_b.t (id int, Price int); CREATE USER clerk@'%'")
    shown = "SHOW GRANTS FOR clerk@'%'"
    whole = {"user": "clerk", "host": "%", "database": "a_b.*"}

    def grants(function, **arguments):
        changes, after = db.three_step(function, "it", shown, **whole | arguments)
        assert changes == {"it": function.partition(".")[2].title()}
        return [line.replace(" TO `clerk`@`%`", "") for line in after.splitlines()]

    everything = "GRANT ALL PRIVILEGES ON `a\\_b`.*"
    assert everything in grants("mysql_grants.present", grant="all")
    assert db.host.state("mysql_grants.present", "it", grant="select", **whole)["changes"] == {}
    with_option = grants("mysql_grants.present", grant="all privileges", grant_option=True)
    assert f"{everything} WITH GRANT OPTION" in with_option
    refused = db.host.state("mysql_grants.present", "it", grant="fly", revoke_first=True, **whole)
    assert (refused["result"], everything in db.sql(shown)) == (False, True)
    narrowed = grants("mysql_grants.present", grant="select,insert", revoke_first=True)
    assert narrowed[1:] == ["GRANT SELECT, INSERT ON `a\\_b`.*"]
    assert grants("mysql_grants.absent", grant="insert, drop")[1:] == ["GRANT SELECT ON `a\\_b`.*"]
    grants("mysql_grants.present", grant="update (id, price)", database="a_b.t")
    columns = "SELECT lower(column_name), column_priv FROM mysql.columns_priv ORDER BY 1"
    assert db.sql(columns).split() == ["id", "Update", "price", "Update"]
    pattern = grants("mysql_grants.present", grant="select", database="`log_%`.*", escape=False)
    assert "GRANT SELECT ON `log_%`.*" in pattern
    ssl = [{"SSL": True}, {"SUBJECT": "/CN=o'clerk"}]
    first = grants(
        "mysql_grants.present", grant="replication client", database="*.*", ssl_option=ssl
    )[0]
    assert first.startswith("GRANT BINLOG MONITOR ON *.* REQUIRE SUBJECT '/CN=o")


def test_queries(db):
    db.sql("CREATE DATABASE notes; CREATE TABLE notes.t (id serial, text text)")
    count = "SELECT count(*) FROM notes.t"
    once = {"database": "notes", "overwrite": False}
    insert = "INSERT INTO t (text) VALUES ('<é>\\n&\\t'), (NULL)"
    ran = db.host.three_step(
        "mysql_query.run",
        "fill",
        probe=lambda: db.sql(count),
        query=insert,
        output="/root/out",
        **once,
    )
    assert ran["changes"] == {"query": "Executed. Output into /root/out"}
    assert "rows affected:2\n" in db.host.read("/root/out")
    answer = db.host.function("mysql.query", "notes", "SELECT id, text AS `a \"b\"`, '' e FROM t")
    assert answer["columns"] == ["id", 'a "b"', "e"]
    assert answer["results"] == [["1", "<é>\n&\t", ""], ["2", None, ""]]
    assert db.host.function("mysql.db_tables", "notes") == ["t"]
    assert db.host.function("mysql.db_check", "notes", "t")[0]["Msg_text"] == "OK"

    db.host.write_state_file(
        "more.sql",
        """
        -- A comment; and a procedure.
        DELIMITER //
        CREATE PROCEDURE more() BEGIN INSERT INTO t (text) VALUES ('a;b'); END//
        DELIMITER ;
        CALL more();
        SELECT text FROM t
        WHERE id = 3
        """,
    )
    saved = {"query_file": "salt://more.sql", "output": "grain", "grain": "sql", "key": "more"}
    ran = db.three_step("mysql_query.run_file", "more", count, **saved, **once)
    assert ran == ({"query": "Executed. Output into grain: sql:more"}, "3")
    assert db.host.function("grains.get", "sql:more:results") == [{"text": "a;b"}]


def test_quoting_holds_in_other_sql_modes(db):
    db.sql("SET GLOBAL sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES'")
    try:
        assert db.host.function("mysql.user_create", "a'\\b", password="x") is True
        assert db.logs_in("a'\\b", "x")
        found = "SELECT select_priv FROM mysql.db WHERE db = 'ansi'"
        grant = {"grant": "select", "database": "ansi.*", "user": "a'\\b"}
        assert db.three_step("mysql_grants.present", "it", found, **grant)[1] == "Y"
    finally:
        db.sql("SET GLOBAL sql_mode = DEFAULT")


def test_bad_input_is_explained(db):
    applied = db.host.apply(r"""
        a: mysql_user.present
        b: {mysql_user.present: [unix_socket: True, host: '%']}
        c: {mysql_grants.present: [grant: 'select; drop', database: a.*, user: root]}
        d: {mysql_grants.present: [grant: select, database: shop, user: root]}
        e: {mysql_grants.present: [grant: select, database: a.*, user: nobody]}
        f: {mysql_query.run: [database: nowhere, query: SELECT 1]}
        g: {mysql_query.run: [database: mysql, query: "CREATE USR x IDENTIFIED BY 'hunter2'"]}
        h: {mysql_query.run_file: [database: mysql, query_file: salt://none.sql]}
        i: {mysql_query.run: [database: mysql, query: SELECT 1, client_flags: [found_rows]]}
        mysql: mysql_database.absent
    """)
    causes = ["allow_passwordless", "'%'", "select; drop", "'shop'", "no account", "nowhere"]
    causes += ["SQL syntax", "none.sql", "found_rows", "own database"]
    for state, cause in zip(applied.states.values(), causes, strict=True):
        assert (state["result"], cause in state["comment"]) == (False, True), state
    assert "hunter2" not in applied.output


def test_functions_answer_a_template(db):
    answers = db.host.function(
        "slsutil.renderer",
        default_renderer="jinja|json",
        string="""{{ [
            salt.mysql.version(),
            salt.mysql.slave_lag(),
            salt.mysql.get_slave_status(),
            salt.mysql.plugin_status("innodb"),
            "Uptime" in salt.mysql.status(),
            "mysql" in salt.mysql.db_list(),
            {"User": "root", "Host": "localhost"} in salt.mysql.user_list(),
            salt.mysql.user_exists("root", password="wrong"),
            salt.mysql.grant_exists("all", "*.*", "root", grant_option=True),
            salt.mysql.user_grants("root")[0],
        ] | json }}""",
    )
    root = "GRANT ALL PRIVILEGES ON *.* TO `root`@`localhost` WITH GRANT OPTION"
    version = db.sql("SELECT VERSION()")
    assert answers == [version, -1, [], "ACTIVE", True, True, True, False, True, root]
