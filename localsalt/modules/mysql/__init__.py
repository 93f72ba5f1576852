"""MySQL and MariaDB, through the `mariadb` or `mysql` client.

Each `connection_NAME` argument (host, port, user, pass, db, unix_socket, charset, default_file,
default_group) defaults to `mysql.NAME` in the config, grains or pillar; with
`connection_default_file`, that file gives the defaults instead. No other option file is read.
"""

from localsalt.modules.mysql import databases, grants, queries, server, users

__all__ = ["databases", "grants", "queries", "server", "users"]
