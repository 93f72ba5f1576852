"""Quotes SQL and sends it to the client on its standard input."""

from __future__ import annotations

import os
import re
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import CommandError, UsageError
from localsalt.core.redact import MASK
from localsalt.host import commands, files
from localsalt.modules import config
from localsalt.modules._databases import (
    DeniedError,
    UnreachableError,
    file_in_memory,
    no_answer,
    or_else,
    sql_text,
)

Row = dict[str, Any]  # of text, or None for NULL

_CODECS = dict.fromkeys(("utf8", "utf8mb3", "utf8mb4", "binary"), "utf-8")
_CODECS |= {"latin1": "cp1252", "ascii": "ascii"}
_CLIENT_FLAGS = {
    "multi_statements": [],  # the client always takes several
    "multi_results": [],
    "compress": ["--compress"],
    "ignore_space": ["--ignore-spaces"],
    "local_files": ["--local-infile"],
    "ssl": ["--ssl"],
}
_USUAL_OPTION_FILES = ("/etc/my.cnf", "/etc/mysql/my.cnf", "~/.my.cnf")
# So that `literal` means the same on every server.
_PRELUDE = "SET SESSION sql_mode = REPLACE(@@sql_mode, 'NO_BACKSLASH_ESCAPES', '');\n"
_ESCAPES = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n", "\r": "\\r"})


class Connection(NamedTuple):
    """How to connect to the server.

    Arguments:
        connection_host: The server's host. The default is `mysql.host` in the config or pillar.
        connection_port: The server's port. The default is `mysql.port`.
        connection_user: The account to connect as. The default is `mysql.user`.
        connection_pass: That account's password. The default is `mysql.pass`.
        connection_db: The database to connect to. The default is `mysql.db`.
        connection_unix_socket: The path of the server's socket. The default is `mysql.unix_socket`.
        connection_charset: The character set of the connection. The default is `mysql.charset`, or
            else utf8mb4.
        connection_default_file: An option file, such as /etc/mysql/debian.cnf, to use in place of
            those keys.
        connection_default_group: A group in the option files to read besides `[client]`.
        connection_use_unicode: Passed over: answers are always text.
    """

    connection_host: str | None = None
    connection_port: str | None = None
    connection_user: str | None = None
    connection_pass: str | None = None
    connection_db: str | None = None
    connection_unix_socket: str | None = None
    connection_charset: str | None = None
    connection_default_file: str | None = None
    connection_default_group: str | None = None
    connection_use_unicode: Any = None  # answers are always text

    def server_version(self, ctx: Context) -> str:
        return str(_remembered(ctx, self, "SELECT VERSION() AS v")[0]["v"])

    def settings(self, ctx: Context) -> dict[str, str]:
        """Those that are set, here or in the config, without the prefix."""
        found = {}
        for field, value in self._asdict().items():
            key = field.removeprefix("connection_")
            if value is None and (key == "charset" or not self.connection_default_file):
                value = config.option(ctx, f"mysql.{key}", omit=config.Omit())
            if value:
                found[key] = str(value)
        return found


class Answer(NamedTuple):
    tables: list[list[list[tuple[str, str | None]]]]  # each a list of rows of (column, value)
    affected: int


def identifier(name: Any) -> str:
    return "`" + sql_text(name).replace("`", "``") + "`"


def literal(value: Any) -> str:
    return "'" + sql_text(value).translate(_ESCAPES) + "'"


def account(user: str, host: str) -> str:
    return f"{literal(user)}@{literal(host)}"


def _inherited_options(settings: dict[str, str]) -> str:
    """The user's option files, with only `[client]` and the default group left in force."""
    named, group = settings.get("default_file"), settings.get("default_group")
    paths = [named] if named else _USUAL_OPTION_FILES if group else []
    texts = [files.read_text(os.path.expanduser(path)) for path in paths]
    if named and texts[0] is None:
        raise UnreachableError(f"the MySQL option file {named} does not exist")
    return re.sub(
        r"(?m)^[ \t]*\[(.*)\]",
        lambda header: "[client]" if header[1].strip() in ("client", group) else "[unused]",
        "\n".join(filter(None, texts)),
    )


def _option_file(settings: dict[str, str]) -> str:
    names = {"pass": "password", "unix_socket": "socket"}
    lines = [_inherited_options(settings), "[client]"]
    for key in settings.keys() & {"host", "port", "user", "pass", "unix_socket"}:
        quoted = settings[key].translate(_ESCAPES).replace('"', '\\"')
        lines.append(f'{names.get(key, key)}="{quoted}"')
    return "\n".join([*lines, ""])


def _arguments(settings: dict[str, str], charset: str, client_flags: Any) -> list[str]:
    # Binary mode turns off the client's own commands, such as `\!`, but not DELIMITER.
    argv = ["--batch", "--xml", "-vv", "--binary-mode", f"--default-character-set={charset}"]
    argv += [f"--database={settings['db']}"] if "db" in settings else []
    for flag in as_list(client_flags):
        if str(flag) not in _CLIENT_FLAGS:
            raise UsageError(f"client_flags can hold {', '.join(_CLIENT_FLAGS)}, not {flag!r}")
        argv += _CLIENT_FLAGS[flag]
    return argv


def send(ctx: Context, connection: Connection, script: str, client_flags: Any = None) -> Answer:
    """Run statements in one session, up to the first error."""
    settings = connection.settings(ctx)
    charset = settings.get("charset", "utf8mb4").lower()
    if (codec := _CODECS.get(charset)) is None:
        raise UsageError(f"connection_charset can be {', '.join(_CODECS)}, not {charset!r}")
    arguments = _arguments(settings, charset, client_flags)
    if (program := commands.which("mariadb") or commands.which("mysql")) is None:
        raise no_answer(ctx, "neither the mariadb nor the mysql client is installed")
    try:
        stdin = script.encode(codec, commands.ERRORS)
    except UnicodeEncodeError:
        raise UsageError(f"the SQL has a character that {charset} lacks") from None
    with file_in_memory(_option_file(settings)) as (path, descriptor):
        done = commands.run(
            [program, f"--defaults-file={path}", *arguments], stdin=stdin, pass_fds=[descriptor]
        )
    if done.retcode:
        raise _failure(ctx, done.stderr)
    return _parsed(done.stdout.encode(errors=commands.ERRORS).decode(codec, commands.ERRORS))


def _failure(ctx: Context, stderr: str) -> BaseException:
    # Before the error, the client may repeat the statement.
    *_, said = re.split(r"(?m)^(?=ERROR\b)", stderr)
    # A syntax error quotes the SQL, which may go on to a password.
    said = re.sub(r"(?is)(\b(?:IDENTIFIED|PASSWORD)\b(?!:))[^']*'.*", rf"\1 {MASK}", said, count=1)
    cause = f"MySQL: {said.strip()}"
    if re.match(r"ERROR[^:]* at line \d+", said):
        return CommandError(cause)
    # The server numbers its errors from 1000, and the client its own from 2000.
    return DeniedError(cause) if re.match(r"ERROR 1\d{3}\b", said) else no_answer(ctx, cause)


def _parsed(output: str) -> Answer:
    """The client's XML holds raw bytes and echoed statements, which an XML parser would refuse."""
    from html import unescape

    output = re.sub(r"(?ms)^-{14}\n.*?\n-{14}\n\n|(<resultset .*?</resultset>)", r"\1", output)
    field = re.compile(r'<field name="([^"]*)"(?: xsi:nil="true" />|>([^<]*)</field>)')
    table = re.compile(r"(?s)<resultset .*?</resultset>")
    tables = [
        [
            [(unescape(each[1]), each[2] and unescape(each[2])) for each in field.finditer(row)]
            for row in text.split("<row>")[1:]
        ]
        for text in table.findall(output)
    ]
    counts = re.findall(r"(?m)^Query OK, (\d+) rows? affected", table.sub("\n", output))
    return Answer(tables, sum(map(int, counts)))


def select(ctx: Context, connection: Connection, query: str) -> list[Row]:
    tables = send(ctx, connection, f"{_PRELUDE}{query};\n").tables
    return [dict(row) for table in tables for row in table]


def _remembered(ctx: Context, connection: Connection, query: str) -> list[Row]:
    return ctx.fact(("mysql", connection, query), lambda: select(ctx, connection, query))


def rows(ctx: Context, connection: Connection, query: str) -> list[Row]:
    """The answer to a query of the catalog, asked once until something changes."""
    found: list[Row] = or_else(ctx, lambda: _remembered(ctx, connection, query), [])
    return [dict(row) for row in found]


def column(ctx: Context, connection: Connection, query: str) -> list[str]:
    """The first column of `rows`."""
    return [next(iter(row.values())) for row in rows(ctx, connection, query)]


def execute(ctx: Context, connection: Connection, *statements: str) -> bool:
    try:
        select(ctx, connection, ";\n".join(statements))
    finally:
        ctx.forget_facts()
    return True
