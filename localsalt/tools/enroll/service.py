"""Installs the agent's systemd unit, and starts it."""

from __future__ import annotations

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Iterator, Sequence

from localsalt.core.config import DEFAULT_DIR
from localsalt.core.errors import CommandError, HostError
from localsalt.host import commands, files
from localsalt.host.agent_unit import NAME as NAME
from localsalt.host.agent_unit import config_dir_of, python_setting, quoted
from localsalt.host.agent_unit import obstacle as obstacle
from localsalt.tools.enroll import launchers

# Where systemd looks, in its order. The first is ours to write in.
UNIT_FOLDERS = (
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
)
PACKAGED = "/usr/bin/localsalt"
HANDED_OVER = f"{UNIT_FOLDERS[0]}/{NAME}.d/00-package.conf"  # see handover.py
_SEAL = "# Written by `localsalt enroll`, which leaves it alone once it is edited: {}\n"


def command(config_dir: str, *words: str) -> list[str]:
    """Runs this very installation, wherever it is, with this config."""
    script = os.path.join(os.path.dirname(sys.executable), "localsalt")
    if os.path.basename(sys.argv[0]) == "localsalt":
        # A tree is upgraded by turning a link, so its unit must go through that link.
        in_tree = os.path.basename(sys.executable) == "localsalt-python"
        script = (os.path.abspath if in_tree else os.path.realpath)(sys.argv[0])
        wrapper = f"{launchers.LINKS}/localsalt"
        wrapped = launchers.behind(wrapper)
        if wrapped.python and wrapped.path == os.path.realpath(script):
            script = wrapper  # a baked image's, which names the Python that was copied into it
    program = [script] if os.access(script, os.X_OK) else [sys.executable, "-m", "localsalt"]
    return [*program, *([] if config_dir == DEFAULT_DIR else ["-c", config_dir]), *words]


def unit_text(argv: Sequence[str], waits_for_network: bool = True) -> str:
    shipped = files.read_text(os.path.join(os.path.dirname(__file__), NAME))
    assert shipped
    if not waits_for_network:  # with no network, that target takes two minutes
        shipped = shipped.replace("Wants=network-online.target\n", "")
        shipped = shipped.replace("network-online.target", "network.target")
    # systemd expands variables in the arguments, but not in the program's path.
    line = " ".join(map(quoted, [argv[0], *(word.replace("$", "$$") for word in argv[1:])]))
    python = "" if launchers.behind(argv[0]).python else python_setting()
    return _sealed(re.sub("(?m)^ExecStart=.*$", lambda _: f"{python}ExecStart={line}", shipped))


def _sealed(body: str) -> str:
    digest = hashlib.sha256(body.encode(errors="surrogateescape")).hexdigest()
    return _SEAL.format(digest[:12]) + body


def _is_ours(path: str) -> bool:
    text = "" if os.path.islink(path) else files.read_text(path) or ""
    return text == _sealed(text.partition("\n")[2])


def find_unit() -> str | None:
    paths = (os.path.join(folder, NAME) for folder in UNIT_FOLDERS)
    return next(filter(os.path.lexists, paths), None)


def check_unit(config_dir: str) -> None:
    """Raise if there is a unit already, and it would not run the agent with this config."""
    path = find_unit()
    if path is None:
        return
    if os.path.realpath(path) == os.devnull:
        raise HostError(f"{path} is masked; `systemctl unmask localsalt` lets it run")
    text = commands.run(["systemctl", "cat", NAME]).stdout or files.read_text(path) or ""
    theirs = config_dir_of(text)
    if os.path.realpath(theirs) != os.path.realpath(config_dir):
        raise HostError(
            f"{path} runs the agent with the config in {theirs}, not {config_dir}; "
            f"enroll with `-c {shlex.quote(theirs)}`, or change or remove that unit"
        )


def install_unit(argv: Sequence[str], waits_for_network: bool = True) -> tuple[str, bool]:
    """The unit's path, and whether it was written. A packaged or edited one is left alone."""
    path, text = find_unit(), unit_text(argv, waits_for_network)
    if path and (not _is_ours(path) or files.read_text(path) == text):
        return path, False
    path = path or os.path.join(UNIT_FOLDERS[0], NAME)
    files.make_folders(os.path.dirname(path))
    files.write(path, text, files.Attributes(mode=0o644))
    return path, True


def _renew_unit(argv: list[str]) -> tuple[str, bool]:
    """As `install_unit`, but it keeps what an earlier enrollment chose."""
    path = find_unit()
    if not os.path.exists(PACKAGED):
        files.remove(HANDED_OVER)  # it would keep the service from starting
    elif path and os.path.exists(HANDED_OVER):
        return path, False
    old = files.read_text(path) if path and _is_ours(path) else None
    if old is None:
        return install_unit(argv)
    start = launchers.start_of(old)
    if start and start.launcher.path == launchers.behind(argv[0]).path != start.program:
        argv = [start.program, *argv[1:]]  # it is a link, which an upgrade will turn
    return install_unit(argv, waits_for_network="network-online.target" in old)


def set_up(config_dir: str, start: bool, config_changed: bool) -> Iterator[str]:
    """Install, enable and start the service, and say so step by step."""
    path, written = _renew_unit(command(config_dir, "agent"))
    yield f"{'Wrote' if written else 'Kept'} {path}"
    _systemctl("daemon-reload")
    _systemctl("enable", NAME)
    running = commands.run(["systemctl", "is-active", NAME]).retcode == 0
    if not start and running:
        yield "The service is running, and reads changes at `systemctl restart localsalt`"
    elif not start:
        yield "Enabled the service; it starts at the next boot, or `systemctl start localsalt`"
    elif not running or written:
        _systemctl("restart", NAME)
        yield f"{'Restarted' if running else 'Enabled and started'} the service"
    elif config_changed:
        _systemctl("reload-or-restart", NAME)
        yield "Reloaded the service"
    else:
        yield "The service is running"


def _systemctl(*words: str) -> None:
    try:
        commands.check(["systemctl", *words])
    except CommandError as error:
        raise HostError(
            f"the config is written, but {error}\n`journalctl -u localsalt` shows the agent's "
            "log; mend the cause and enroll again"
        ) from None
