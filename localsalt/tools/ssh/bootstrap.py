"""The first code that a host runs: it gets the runtime in place, starts the run, and clears up.

It is sent as text. It needs the standard library of Python 3.6, so that a wrong Python can say so.
"""

import contextlib
import fcntl
import json
import os
import pwd
import select
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from typing import Any

ROOTS_CACHE = "/var/cache/localsalt-ssh"
MANIFEST = "runtime.json"
KEPT_RUNTIMES = 2
GRACE = 300  # seconds for the state at work, once the connection has dropped


class RefusedError(Exception):
    pass


def say(word: str, value: Any = None) -> None:
    sys.stdout.write(f"\n{sys.argv[1]} {word} {json.dumps(value)}\n")
    sys.stdout.flush()


def ask(word: str) -> bytes:
    say(word)
    size = int(sys.stdin.buffer.readline() or -1)
    content = sys.stdin.buffer.read(max(size, 0))
    if len(content) != size:
        raise RefusedError("the connection was lost")
    return content


def check_fit(runtime: Any) -> None:
    python, machine = ".".join(map(str, sys.version_info[:2])), os.uname().machine
    glibc = ""
    with contextlib.suppress(OSError, ValueError):
        glibc = (os.confstr("CS_GNU_LIBC_VERSION") or "").rpartition(" ")[2]
    has, needs = ([int(n) for n in it.split(".")[:2] if n] for it in (glibc, runtime["glibc"]))
    python_fits = runtime.get("has_python") or python == runtime["python"]
    if not python_fits or machine != runtime["machine"] or has < needs:
        library = f"glibc {glibc}" if glibc else "no glibc"
        raise RefusedError(
            f"this build needs {runtime['needs']}, but the host has Python {python} on {machine} "
            f"with {library}; ship a build for it with --tarball"
        )


def cache_folder() -> str:
    home = pwd.getpwuid(os.geteuid()).pw_dir
    return os.path.join(home, ".cache", "localsalt-ssh") if os.geteuid() else ROOTS_CACHE


def make_private(folder: str) -> str:
    """Its real path, once it is certain that no other user can change what is there."""
    parent = os.path.dirname(folder)
    if parent == folder:
        return folder
    path = os.path.join(make_private(parent), os.path.basename(folder))
    try:
        os.mkdir(path, 0o711)  # a script that runs as another user must be reached
    except FileExistsError:
        pass
    except OSError as error:
        user = pwd.getpwuid(os.geteuid()).pw_name
        cause = f"{user} cannot make {path} for localsalt's files: {error.strerror}"
        raise RefusedError(cause) from None
    status = os.lstat(path)
    is_link = stat.S_ISLNK(status.st_mode)
    if status.st_uid not in (0, os.geteuid()) or not (is_link or _is_closed(status)):
        raise RefusedError(f"other users can change {path}, so no program is kept or run there")
    return make_private(os.path.realpath(path)) if is_link else path


def _is_closed(status: os.stat_result) -> bool:
    import grp

    if not status.st_mode & stat.S_IWGRP or status.st_mode & stat.S_IWOTH:
        return not status.st_mode & stat.S_IWOTH
    with contextlib.suppress(KeyError):  # many systems give each user a group, and a umask of 002
        group, name = grp.getgrgid(status.st_gid), pwd.getpwuid(os.geteuid()).pw_name
        return group.gr_name == name and set(group.gr_mem) <= {name}
    return False


def lock(path: str, kind: int, flags: int = os.O_RDONLY) -> int:
    descriptor = os.open(path, flags, 0o600)
    try:
        fcntl.flock(descriptor, kind)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


@contextlib.contextmanager
def alone_in(cache: str) -> Any:
    descriptor = lock(os.path.join(cache, "lock"), fcntl.LOCK_EX, os.O_RDWR | os.O_CREAT)
    try:
        yield
    finally:
        os.close(descriptor)


def remove_unused(folder: str, marker: str) -> None:
    """A folder in use has a lock on its marker, and one without a marker is no longer whole."""
    path = os.path.join(folder, marker)
    with contextlib.suppress(OSError):
        if os.path.exists(path):
            descriptor = lock(path, fcntl.LOCK_EX | fcntl.LOCK_NB)
            os.unlink(path)
            os.close(descriptor)
        shutil.rmtree(folder)


def prune(cache: str) -> None:
    paths = {name: os.path.join(cache, name) for name in os.listdir(cache)}
    for name, path in paths.items():
        if name.startswith("run-"):
            remove_unused(path, "lock")
    trees = [path for name, path in paths.items() if name.startswith("runtime-")]
    for tree in sorted(trees, key=os.path.getmtime)[:-KEPT_RUNTIMES]:
        remove_unused(tree, MANIFEST)


def claim(tree: str) -> bool:
    """Keeps a whole tree from being pruned, until this process ends."""
    if not os.path.exists(os.path.join(tree, MANIFEST)):
        return False
    lock(os.path.join(tree, MANIFEST), fcntl.LOCK_SH)
    os.utime(tree)
    return True


def unpack(content: bytes, folder: str) -> None:
    import io
    import tarfile

    with tarfile.open(fileobj=io.BytesIO(content), mode="r|*") as archive:
        for member in archive:
            member.uid, member.gid, member.uname, member.gname = os.geteuid(), os.getegid(), "", ""
            member.mode &= 0o755
            archive.extract(member, folder)
    flush(folder)


def flush(folder: str) -> None:
    with contextlib.suppress(OSError):  # else a power cut could leave a tree of empty files
        subprocess.call(["sync", "-f", folder], stdin=subprocess.DEVNULL)


def runtime_in(cache: str, scratch: str, runtime: Any) -> str:
    tree = os.path.join(cache, "runtime-" + runtime["id"])
    with alone_in(cache):
        is_there = claim(tree)
    unpacked = os.path.join(scratch, "unpacked")
    if not is_there and os.path.basename(sys.executable) == "localsalt-python":
        # The host has no Python, so the build has been sent already, and runs this.
        sent = os.path.dirname(os.path.dirname(sys.executable))
        shutil.copytree(sent, os.path.join(unpacked, runtime["top"]))
        flush(unpacked)
    elif not is_there:
        unpack(ask("tarball"), unpacked)
    with alone_in(cache):
        if not is_there and not claim(tree):
            shutil.rmtree(tree, ignore_errors=True)
            os.rename(os.path.join(unpacked, runtime["top"]), tree)
            claim(tree)
        prune(cache)
    return tree


def supervise(tree: str, scratch: str, umask: int) -> int:
    """If the connection drops, the run finishes its state and starts no other."""
    argv = [sys.executable, "-I", os.path.join(tree, "libexec", "start.py"), "localsalt-python"]
    argv.append("localsalt")
    if os.path.isdir(os.path.join(tree, "python")):
        argv = [os.path.join(tree, "bin", "localsalt-python")]
    argv += ["-m", "localsalt.tools.ssh.remote", sys.argv[1], scratch]
    os.umask(umask)
    run = subprocess.Popen(argv, start_new_session=True)
    line = select.poll()
    line.register(0, select.POLLHUP | select.POLLRDHUP)
    while run.poll() is None and not line.poll(20):
        pass
    run.terminate()
    give_up = time.monotonic() + GRACE
    while run.poll() is None:
        if time.monotonic() > give_up:
            os.killpg(run.pid, signal.SIGKILL)
        time.sleep(0.1)
    return run.returncode


def serve() -> int:
    runtime = json.loads(ask("runtime").decode())
    check_fit(runtime)
    os.chdir("/")
    umask = os.umask(0o022)
    cache = make_private(cache_folder())
    with alone_in(cache):
        scratch = tempfile.mkdtemp(prefix="run-", dir=cache)
        lock(os.path.join(scratch, "lock"), fcntl.LOCK_EX, os.O_RDWR | os.O_CREAT)
    try:
        os.chmod(scratch, 0o711)
        return supervise(runtime_in(cache, scratch, runtime), scratch, umask)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    signal.signal(signal.SIGHUP, lambda *_: None)  # unlike SIG_IGN, no command inherits this
    try:
        if serve():
            sys.exit("localsalt stopped on the host")
        say("done")
    except (RefusedError, OSError) as error:
        say("unfit", str(error))
