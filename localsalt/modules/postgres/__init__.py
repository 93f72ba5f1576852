"""PostgreSQL, through `psql`.

`user`, `host`, `port`, `maintenance_db` and `password` say how to connect; they default to
`postgres.user`, `postgres.host`, `postgres.port`, `postgres.maintenance_db` and `postgres.pass` in
the config, grains or pillar. `runas` is the system user, `postgres` unless the host is remote.
`postgres.bins_dir` holds the programs, and `postgres.timeout` limits each call, in seconds.
"""

from localsalt.modules.postgres import (
    client,
    clusters,
    databases,
    extensions,
    languages,
    privileges,
    roles,
    schemas,
    tablespaces,
)

__all__ = [
    "client",
    "clusters",
    "databases",
    "extensions",
    "languages",
    "privileges",
    "roles",
    "schemas",
    "tablespaces",
]
