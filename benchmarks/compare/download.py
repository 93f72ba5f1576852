"""`file.managed` of a large file from HTTP, beside a small one."""

import hashlib
import http.server
import os

from benchmarks.compare.programs import in_turn, require_same_files
from benchmarks.compare.table import Row, megabytes, seconds
from tests.support.gitservers import LOOPBACK, Server

BLOCK = os.urandom(1_000_000)
FLAT = 5e6  # bytes of growth


class _Blocks(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        blocks = int(self.path[1:])
        self.send_response(200)
        self.send_header("Content-Length", blocks * len(BLOCK))
        self.end_headers()
        for _ in range(blocks):
            self.wfile.write(BLOCK)

    def log_message(self, *args):
        pass


class _Web(Server):
    """/N is a file of N megabytes."""

    scheme = "http"

    def serve(self, connection):
        _Blocks(connection, (LOOPBACK, 0), self)


def _state(path, web, blocks):
    digest = hashlib.sha256()
    for _ in range(blocks):
        digest.update(BLOCK)
    arguments = [{"source": web.url(blocks)}, {"source_hash": f"sha256={digest.hexdigest()}"}]
    return f"{path}:\n  file.managed: {arguments}\n"


def _fetch(sides, runs, sls):
    costs = in_turn(sides, runs, lambda side: side.first_run(1, sls))
    require_same_files(*sides)
    for side in sides:
        side.forget()
    return costs


def download(bench):
    size, runs, path = bench.scaled(1000), bench.runs(1), bench.work("download") / "file"
    with _Web(bench.top) as web:
        states = {"small.sls": _state(path, web, 1), "big.sls": _state(path, web, size)}
        sides = bench.sides("download", bench.publish("download", states, {"top.sls": "{}"}))
        small, big = _fetch(sides, runs, "small"), _fetch(sides, runs, "big")
    cells = [
        f"{seconds(large.wall)}, {megabytes(large.peak)} ({megabytes(little.peak)} for 1 MB)"
        for little, large in zip(small, big, strict=True)
    ]
    yield Row(
        f"`file.managed` of {size:,} MB from HTTP (n={runs})",
        *cells,
        target=f"flat: within {FLAT / 1e6:g} MB",
        met=big[0].peak - small[0].peak <= FLAT,
    )
