"""Runs SQL on MySQL or MariaDB.

Arguments:
    name: Only a label.
    database: The database in which the SQL runs.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Applied, Changed, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.host import files
from localsalt.modules import grains
from localsalt.modules.mysql import databases, queries
from localsalt.modules.mysql.client import Connection
from localsalt.states._databases import unavailable

Report = dict[str, Any]


class Options(NamedTuple):
    """What becomes of the answer.

    Arguments:
        output: The path of a file, which gets a line `column:value` for each value. The word
            `grain` saves the answer in a grain.
        grain: The grain, for `output: grain`.
        key: Save the answer under this key of that grain.
        overwrite: With False, nothing is run if the output exists.
        check_db_exists: Fail at once if the database does not exist.
        client_flags: A list of any of `compress`, `ignore_space`, `local_files`, `ssl`,
            `multi_statements` and `multi_results`. The last two are always on.
    """

    output: str | None = None
    grain: str | None = None
    key: str | None = None
    overwrite: bool = True
    check_db_exists: bool = True
    client_flags: Any = None


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def run(
    ctx: Context, name: str, database: str, query: str, options: Options, *, connection: Connection
) -> Outcome:
    """Run a query in every run, unless `overwrite` is False and its `output` exists.

    Arguments:
        query: The SQL.
    """

    def ask() -> Report:
        report = queries.run_query(ctx, connection, database, query, options.client_flags)
        return _with_named_rows(report, [report.get("columns", [])], [report.get("results", [])])

    return _running(ctx, connection, database, options, ask)


@state(manages=nothing, undo=Undo.IMPOSSIBLE, in_image=InImage.HOLDS_BACK)
def run_file(
    ctx: Context,
    name: str,
    database: str,
    query_file: str,
    options: Options,
    saltenv: str | None = None,
    *,
    connection: Connection,
) -> Outcome:
    """Run a file of SQL in one session, as `mysql_query.run` does a query.

    Arguments:
        query_file: The URL or path of the file.
        saltenv: The environment in which a `salt://` file is looked for.
    """

    def ask() -> Report:
        report = queries.file_query(
            ctx._replace(saltenv=saltenv or ctx.saltenv),
            database,
            query_file,
            connection=connection,
            client_flags=options.client_flags,
        )
        return _with_named_rows(report, report.get("columns", []), report.get("results", []))

    return _running(ctx, connection, database, options, ask)


def _with_named_rows(report: Report, columns: list[Any], tables: list[Any]) -> Report:
    pairs = zip(columns, tables, strict=True)
    named = [dict(zip(names, row, strict=True)) for names, table in pairs for row in table]
    return report | {"results": named} if "results" in report else report


def _running(
    ctx: Context, connection: Connection, database: str, options: Options, ask: Callable[[], Report]
) -> Outcome:
    if options.output == "grain" and not options.grain:
        raise UsageError("`output: grain` needs the argument 'grain'")
    if not options.overwrite and _is_saved(ctx, options):
        return Converged("The query's output exists")
    if waiting := unavailable(ctx, connection):
        return waiting

    def apply() -> Applied:
        checked = database and options.check_db_exists
        if checked and not databases.db_exists(ctx, database, connection=connection):
            return Failed(f"There is no database {database}")
        report = ask()
        return Changed(str(report), {"query": _save(ctx, options, report)})

    return Pending({}, apply, "run the query")


def _is_saved(ctx: Context, options: Options) -> bool:
    if options.output != "grain":
        return bool(options.output and os.path.isfile(options.output))
    if options.key is None:
        return options.grain in ctx.grains
    return options.key in _keyed_grain(ctx, str(options.grain))


def _keyed_grain(ctx: Context, grain: str) -> dict[str, Any]:
    if not isinstance(value := ctx.grains.get(grain, {}), dict):
        raise UsageError(f"the grain {grain} is not a mapping, so it cannot take a key")
    return value


def _save(ctx: Context, options: Options, report: Report) -> str:
    output, grain, key = options.output, str(options.grain), options.key
    if not output:
        return "Executed"
    if output != "grain":
        rows = report.get("results", [report])
        files.write(output, "".join(f"{k}:{v}\n" for row in rows for k, v in row.items()))
        return f"Executed. Output into {output}"
    grains.setval(ctx, grain, report if key is None else _keyed_grain(ctx, grain) | {key: report})
    return f"Executed. Output into grain: {grain}" + ("" if key is None else f":{key}")
