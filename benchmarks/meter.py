"""What the fleet and poll benchmarks share: a Git server that counts its traffic and its CPU."""

import contextlib
import os
import select
import socket
import subprocess
import time
from typing import NamedTuple

from tests.support.gitrepo import GIT_ENV
from tests.support.gitservers import Server, wait_for


class Cost(NamedTuple):
    wall: float
    client_cpu: float
    server_cpu: float
    connections: float
    sent: float  # by the client
    received: float

    def __str__(self):
        return (
            f"{self.wall:6.3f} s wall, {self.client_cpu:6.3f} s client CPU, "
            f"{self.server_cpu * 1000:6.1f} ms server CPU, {self.connections:g} connections, "
            f"{self.sent:,.0f} B up, {self.received:,.0f} B down"
        )


class MeteredDaemon(Server):
    """`git daemon`, behind a relay that counts bytes."""

    def __init__(self, folder):
        super().__init__(folder)
        self._sent = self._received = self._finished = 0
        self._cpu = 0.0

    def serve(self, client):
        argv = ["git", "daemon", "--inetd", "--export-all", "--enable=receive-pack"]
        argv += ["--log-destination=none", f"--base-path={self.folder}"]
        ours, theirs = socket.socketpair()
        with theirs:
            daemon = subprocess.Popen(argv, stdin=theirs, stdout=theirs, env=os.environ | GIT_ENV)
        with ours, contextlib.suppress(ConnectionError):
            self._relay(client, ours)
        _, daemon.returncode, usage = os.wait4(daemon.pid, 0)
        self._cpu += usage.ru_utime + usage.ru_stime
        self._finished += 1

    def _relay(self, client, server):
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while True:
            source = select.select([client, server], [], [])[0][0]
            if not (data := source.recv(1 << 16)):
                return
            if source is client:
                self._sent += len(data)
                server.sendall(data)
            else:
                self._received += len(data)
                client.sendall(data)

    def measure(self, action, times=1):
        """The mean cost of `action`, which does its work in child processes."""
        before = self._totals()
        for _ in range(times):
            action()
        return Cost(
            *((now - then) / times for now, then in zip(self._totals(), before, strict=True))
        )

    def _totals(self):
        wall = time.monotonic()
        wait_for(lambda: self._finished == self.connections)
        spent = os.times()
        clients = spent.children_user + spent.children_system - self._cpu
        return Cost(wall, clients, self._cpu, self.connections, self._sent, self._received)
