"""A real Docker or Podman engine with registries, in namespaces of its own and with no network.

In there the engine has its usual socket, and the product runs there too.
"""

import contextlib
import ctypes
import gzip
import io
import json
import os
import subprocess
import tarfile
import time
import uuid
from functools import cached_property
from hashlib import sha256
from pathlib import Path

import pytest

from localsalt import cli
from tests.support.debs import unpacked
from tests.support.needs import need_program, need_root
from tests.support.site import Site, run_forked

# Unpacked and never installed, so that no service starts on this machine.
PACKAGES = """busybox-static conmon containerd containernetworking-plugins docker-registry docker.io
    golang-github-containers-common iptables libgpgme11 libip4tc2 libip6tc2 libsubid4 podman runc
    tini"""
REGISTRY = "127.0.0.1:5000"
PRIVATE_REGISTRY = "127.0.0.1:5001"  # has the same images, for those who log in
LOGIN = {"username": "shop", "password": "open-sesame-42"}
_HTPASSWD = "shop:$2b$04$abcdefghijklmnopqrstuumIRtBhXKsoBwYnzhbMFXoVR/o0XJQ46"
_MEDIA = "application/vnd.docker"
_SOCKETS = {"docker": "/run/docker.sock", "podman": "/run/podman/podman.sock"}
_NAMESPACES = ("net", "uts", "ipc", "cgroup", "pid", "mnt")
_PODMAN_CONFIG = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
log_driver = "k8s-file"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
[network]
network_backend = "cni"
"""


def programs():
    """The folder in which Debian's engines and registry are unpacked, on first use."""
    return unpacked("engines", PACKAGES)


def wait_until(condition, what, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)


class Engine:
    """`api` is the makers' client, by which a test looks without the product's help."""

    def __init__(self, kind):
        need_root()
        need_program("apt-get")
        self.kind = kind
        self._programs = programs()
        self._cgroups = []
        self._registries = []
        self._daemon = None

    def __enter__(self):
        script = Path(__file__).with_name("engine.sh")
        self._holder = subprocess.Popen(
            ["bash", script, f"localsalt-engine-{uuid.uuid4().hex[:8]}", self._programs],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        try:
            self._await_namespaces()
            self._configure()
            self.start_registry()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._holder.kill()  # and with it the first process inside, and so all the others
        for process in (self._holder, self._daemon, *self._registries):
            if process:
                process.wait()
        self._holder.stdin.close()
        self._holder.stdout.close()
        wait_until(self._remove_cgroups, "the engine's cgroups to empty")

    def _await_namespaces(self):
        while (line := self._holder.stdout.readline().strip()).startswith("cgroup "):
            self._cgroups.append(line.removeprefix("cgroup "))
        assert line == "ready", "the engine's namespaces could not be made"
        import psutil

        self.pid = psutil.Process(self._holder.pid).children()[0].pid
        self.enter = ["nsenter", f"--target={self.pid}", "-m", "-n", "-u", "-i", "-C", "-p"]

    def _remove_cgroups(self):
        for top in self._cgroups:
            for folder, _, _ in os.walk(top, topdown=False):
                with contextlib.suppress(OSError):
                    os.rmdir(folder)
        return not any(map(os.path.exists, self._cgroups))

    def _configure(self):
        self.path("/run/daemon.json").write_text("{}")
        self.path("/run/htpasswd").write_text(_HTPASSWD)
        self.path("/run/podman").mkdir()
        self.path("/etc/containers/containers.conf").write_text(_PODMAN_CONFIG)
        self.path("/etc/containers/registries.conf").write_text(
            "".join(
                f'[[registry]]\nlocation = "{address}"\ninsecure = true\n'
                for address in (REGISTRY, PRIVATE_REGISTRY)
            )
        )

    def path(self, inside):
        """Where this process finds a path of the engine's."""
        return Path(f"/proc/{self.pid}/root{inside}")

    def sh(self, script, check=True):
        """What a shell script prints in the engine's namespaces."""
        done = subprocess.run(
            [*self.enter, "sh", "-ec", script], env=self._env(), capture_output=True, text=True
        )
        assert done.returncode == 0 or not check, done.stdout + done.stderr
        return done.stdout.strip()

    def _env(self):
        return {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/run"}

    def _spawn(self, name, *command):
        """Start a daemon that logs to /run/NAME.log, and whose pid is in /run/NAME.id."""
        noting_pid = ["sh", "-c", f'echo $$ >/run/{name}.id; exec "$@"', name]
        with open(self.path(f"/run/{name}.log"), "a") as log:
            return subprocess.Popen(
                [*self.enter, *noting_pid, *command],
                env=self._env(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                preexec_fn=self._join_cgroups,
            )

    def _join_cgroups(self):
        for folder in self._cgroups:
            # With cgroup2 alone, a group that has handed out controllers takes no processes.
            with contextlib.suppress(OSError):
                Path(folder, "cgroup.procs").write_text("0")

    def start(self):
        """Start the engine, as a boot would."""
        import docker

        socket = _SOCKETS[self.kind]
        if self.kind == "docker":
            command = ["dockerd", "--config-file=/run/daemon.json", "--iptables=false"]
        else:
            command = ["podman", "system", "service", "--time=0", f"unix://{socket}"]
        self._daemon = self._spawn("engine", *command)

        def answers():
            assert self._daemon.poll() is None, self.path("/run/engine.log").read_text()
            with contextlib.suppress(docker.errors.DockerException):
                self.api = docker.APIClient(f"unix://{self.path(socket)}", timeout=300)
                return True
            return False

        wait_until(answers, "the engine")

    def stop(self):
        self.sh("kill $(cat /run/engine.id)")
        self._daemon.wait()

    def start_registry(self):
        if self._registries:
            return
        login = {"auth": {"htpasswd": {"realm": "shop", "path": "/run/htpasswd"}}}
        for name, address, more in (("open", REGISTRY, {}), ("private", PRIVATE_REGISTRY, login)):
            config = {
                "version": 0.1,
                "log": {"level": "error"},
                "storage": {"filesystem": {"rootdirectory": "/var/lib/registry"}},
                "http": {"addr": address},
            }
            self.path(f"/run/{name}.yml").write_text(json.dumps(config | more))
            command = ("docker-registry", "serve", f"/run/{name}.yml")
            self._registries.append(self._spawn(name, *command))
        ports = [f":{port:04X} 00000000:0000 0A" for port in (5000, 5001)]
        listening = Path(f"/proc/{self.pid}/net/tcp")
        wait_until(lambda: all(port in listening.read_text() for port in ports), "the registries")

    def stop_registry(self):
        self.sh("kill $(cat /run/open.id /run/private.id)")
        while self._registries:
            self._registries.pop().wait()

    @property
    def registry_requests(self):
        """How many requests the registries have had."""
        logs = (self.path(f"/run/{name}.log").read_text() for name in ("open", "private"))
        return sum(log.count(" HTTP/1.1") for log in logs)

    def publish(self, tag, name="app", version=None):
        """Put an image in the registries and not in the engine. Returns its full name.

        It is BusyBox, and serves `$VERSION` over HTTP on port 80. That is `version`, or else `tag`.
        """
        layer = self._layer
        config = {
            "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine],
            "os": "linux",
            "config": {"Cmd": ["/bin/serve"], "Env": ["PATH=/bin", f"VERSION={version or tag}"]},
            "rootfs": {"type": "layers", "diff_ids": [f"sha256:{sha256(layer).hexdigest()}"]},
        }
        manifest = {
            "schemaVersion": 2,
            "mediaType": f"{_MEDIA}.distribution.manifest.v2+json",
            "config": self._store(name, "container.image.v1+json", json.dumps(config).encode()),
            "layers": [self._store(name, "image.rootfs.diff.tar.gzip", self._packed_layer)],
        }
        digest = self._store(name, "", json.dumps(manifest).encode())["digest"]
        for place in (f"revisions/{digest.replace(':', '/')}", f"tags/{tag}/current"):
            self._keep(f"repositories/{name}/_manifests/{place}/link", digest.encode())
        return f"{REGISTRY}/{name}:{tag}"

    def _store(self, name, kind, content):
        """Put a blob straight in the registries' folder, so that the engine never sees it."""
        digest = sha256(content).hexdigest()
        self._keep(f"blobs/sha256/{digest[:2]}/{digest}/data", content)
        self._keep(f"repositories/{name}/_layers/sha256/{digest}/link", f"sha256:{digest}".encode())
        return {"mediaType": f"{_MEDIA}.{kind}", "size": len(content), "digest": f"sha256:{digest}"}

    def _keep(self, path, content):
        file = self.path(f"/var/lib/registry/docker/registry/v2/{path}")
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)

    @cached_property
    def _packed_layer(self):
        return gzip.compress(self._layer, 0, mtime=0)

    @cached_property
    def _layer(self):
        contents = {
            "bin/busybox": (self._programs / "bin/busybox").read_bytes(),
            "bin/serve": b"#!/bin/sh\ntrap exit TERM\ntrap 'echo hangup' HUP\n"
            b"echo $VERSION >/index.html\nhttpd -f -h / &\nwhile :; do wait; done\n",
        }
        packed = io.BytesIO()
        with tarfile.open(fileobj=packed, mode="w") as archive:
            for path, content in contents.items():
                entry = tarfile.TarInfo(path)
                entry.size, entry.mode = len(content), 0o755
                archive.addfile(entry, io.BytesIO(content))
            for program in ("sh", "httpd", "wget", "cat", "echo", "sleep", "true", "false", "env"):
                entry = tarfile.TarInfo(f"bin/{program}")
                entry.type, entry.linkname = tarfile.SYMTYPE, "busybox"
                archive.addfile(entry)
        return packed.getvalue()

    def page(self, port):
        """What is served on a port of the engine's loopback, once something is."""
        fetch = f"{self._programs}/bin/busybox wget -qO- http://127.0.0.1:{port}/"
        wait_until(lambda: self.sh(fetch, check=False), f"port {port}")
        return self.sh(fetch)

    def containers(self):
        """The id and state of each container, by name."""
        listed = self.api.containers(all=True)
        return {each["Names"][0].lstrip("/"): (each["Id"], each["State"]) for each in listed}

    def tags(self):
        return sorted(tag for image in self.api.images() for tag in image["RepoTags"] or ())

    def networks(self):
        """The id of each network that is not the engine's own, by name."""
        own = ("bridge", "host", "none", "podman")
        return {each["Name"]: each["Id"] for each in self.api.networks() if each["Name"] not in own}

    def volumes(self):
        return sorted(volume["Name"] for volume in self.api.volumes()["Volumes"] or ())

    def clear(self):
        """Make it as new, but for what is in the registry."""
        if self._daemon.poll() is not None:
            self.start()
        self.start_registry()
        for name in self.containers():
            self.api.remove_container(name, force=True)
        for name in self.networks():
            self.api.remove_network(name)
        for name in self.volumes():
            self.api.remove_volume(name)
        while images := self.api.images(quiet=True):
            self.api.remove_image(images[0], force=True)

    def inside(self, entry_point):
        """`entry_point`, made to run in the engine's namespaces. Only for a fork."""

        def entered():
            handles = [os.open(f"/proc/{self.pid}/ns/{kind}", os.O_RDONLY) for kind in _NAMESPACES]
            for handle in handles:
                assert ctypes.CDLL(None).setns(handle, 0) == 0
            for key in [key for key in os.environ if key.startswith("DOCKER_")]:
                del os.environ[key]
            os.environ["DOCKER_CONFIG"] = "/run/docker-config"
            if child := os.fork():  # only a child is in the namespace of process ids
                raise SystemExit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            entry_point()

        return entered


class EngineSite(Site):
    """A `site` whose calls run beside an `engine`. `Edge(site)` makes it follow a repository."""

    def __init__(self, top, engine):
        super().__init__(top)
        self.engine = engine
        self.configure(**{"docker.settle": 0})

    def salt_call(self, *args):
        words = ["--local", "-c", str(self.etc), *args]
        return run_forked(self.engine.inside(cli.salt_call), words, self.env)

    def localsalt(self, *args):
        words = ["-c", str(self.etc), *map(str, args)]
        return run_forked(self.engine.inside(cli.main), words, self.env)


@pytest.fixture(scope="session")
def docker_engine():
    with Engine("docker") as engine:
        yield engine


@pytest.fixture(scope="session")
def podman_engine():
    with Engine("podman") as engine:
        yield engine


@pytest.fixture
def docker(tmp_path, docker_engine):
    """A site with an empty Docker engine."""
    docker_engine.clear()
    return EngineSite(tmp_path, docker_engine)


@pytest.fixture
def podman(tmp_path, podman_engine):
    """A site with an empty Podman."""
    podman_engine.clear()
    return EngineSite(tmp_path, podman_engine)


@pytest.fixture
def compose(docker):
    """A site with an empty Docker engine, and the Compose program."""
    need_program("docker-compose")
    return docker
