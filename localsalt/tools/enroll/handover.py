"""Makes the package the localsalt that runs, on a host that was enrolled another way.

`bake`, `ssh`, a tarball and a venv each leave a unit that starts their own copy, which no package
manager upgrades. The package's install script runs this module, whatever version enrolled the host.
"""

from __future__ import annotations

import glob
import os
import sys
import tempfile
from collections.abc import Iterator

from localsalt import __version__
from localsalt.core.config.load import load_config
from localsalt.core.errors import HostError, LocalsaltError, describe
from localsalt.host import agent_unit, commands, files, locks
from localsalt.tools import runtime
from localsalt.tools.enroll import launchers, service
from localsalt.tools.enroll.launchers import LINKS, PACKAGE_HOME, Launcher, Start

_MODULE = "localsalt.tools.enroll.handover"
_CURRENT = f"{PACKAGE_HOME}/current"
_COPIED_CURRENT = "/opt/localsalt/current"  # where `bake` and `ssh` install
_REFUSAL = "/opt/localsalt/refused"  # an agent that runs from there shows this in `status`
_CHECK_TIMEOUT = 120
_DROP_IN = f"""\
# Written by the localsalt package at each upgrade, so that the unit starts the package's program.
# To start another, set ExecStart in a drop-in of your own.
[Unit]
ConditionPathExists={service.PACKAGED}

[Service]
UnsetEnvironment={launchers.PYTHON_VARIABLE}
ExecStart=
ExecStart={service.PACKAGED}{{arguments}}
ExecStopPost=-{PACKAGE_HOME}/switch stopped
"""


def hand_over() -> Iterator[str]:
    """Point the unit and the commands at the package, and say what was done."""
    unit = _unit_with_drop_ins()
    config_dir = agent_unit.config_dir_of(unit)
    start = launchers.start_of(unit)
    old = start.launcher if start and not start.launcher.is_packaged else None
    links = _links_to_turn(old)
    if old or links:
        _check_that_it_can_start(config_dir)
    if old:
        _keep_as_previous(old)
    _write_drop_in()
    for path, target in links.items():
        files.symlink(path, target)
        yield f"{path} now leads to the package"
    files.remove(_REFUSAL)
    now = launchers.start_of(_unit_with_drop_ins())
    yield from _what_is_left(now, has_unit=bool(unit))
    if old and now and now.launcher.is_packaged:
        _restart_soon(config_dir)
        yield f"the service now starts {service.PACKAGED}, in place of {old.path}"


def _unit_with_drop_ins() -> str:
    """From the files, since systemd does not run while an image is built."""
    path = service.find_unit()
    if path is None:
        return ""
    drop_ins = {
        os.path.basename(drop_in): drop_in
        for folder in reversed(service.UNIT_FOLDERS)
        for drop_in in glob.glob(f"{folder}/{service.NAME}.d/*.conf")
    }
    return "\n".join(map(_text, [path, *(drop_ins[name] for name in sorted(drop_ins))]))


def _text(path: str | None) -> str:
    if path is None or not os.path.isfile(path):  # a masked unit is a link to /dev/null
        return ""
    return files.read_text(path) or ""


def _links_to_turn(old: Launcher | None) -> dict[str, str]:
    """The links into another copy, each with its new target. Those in LINKS hide the package's."""
    links = {}
    for command in (*runtime.COMMANDS, "salt-minion"):
        path = f"{LINKS}/{command}"
        launcher = launchers.behind(path)
        is_ours = runtime.read(launcher.tree) or (old and old.tree == launcher.tree)
        if is_ours and launcher.path != os.path.realpath(LINKS) + f"/{command}":
            links[path] = f"{_CURRENT}/bin/{command}"
    if os.path.islink(_COPIED_CURRENT) and runtime.read(_COPIED_CURRENT):
        links[_COPIED_CURRENT] = _CURRENT
    return {path: to for path, to in links.items() if not launchers.behind(path).is_packaged}


def _check_that_it_can_start(config_dir: str) -> None:
    folder = [config_dir] if os.path.isdir(config_dir) else []
    argv = [sys.executable, "-P", "-m", "localsalt.agent.selfcheck", *folder]
    done = commands.run(argv, timeout=_CHECK_TIMEOUT, merge_stderr=True)
    if done.retcode == 0:
        return
    cause = done.stdout.strip().rpartition("\n")[2]
    refusal = f"{__version__} is installed but cannot start, so the old copy stays in use: {cause}"
    if os.path.islink(_COPIED_CURRENT):
        files.write(_REFUSAL, f"localsalt {refusal}\n")
    raise HostError(refusal)


def _keep_as_previous(old: Launcher) -> None:
    """Give the package's `switch` a version to go back to. A venv cannot serve as one."""
    built = runtime.read(old.tree)
    if built is None:
        return
    copy = tempfile.mkdtemp(prefix=f"{built.version}-", dir=f"{PACKAGE_HOME}/versions")
    if commands.run(["cp", "-alT", old.tree, copy]).retcode:  # it is on another file system
        commands.check(["cp", "-aT", "--remove-destination", old.tree, copy])
    if old.python:
        for path in glob.glob(f"{copy}/bin/*"):
            script = launchers.naming_python(_text(path), old.python)
            files.remove(path)  # it may be a hard link
            files.write(path, script, files.Attributes(mode=0o755))
    files.symlink(f"{PACKAGE_HOME}/previous", os.path.relpath(copy, PACKAGE_HOME))


def _write_drop_in() -> None:
    """The unit itself stays, since it may hold the user's edits, or be managed by a state."""
    start = launchers.start_of(_text(service.find_unit()))
    if start is None or start.program == service.PACKAGED:
        files.remove(service.HANDED_OVER)
        return
    files.make_folders(os.path.dirname(service.HANDED_OVER))
    text = _DROP_IN.format(arguments=start.arguments)
    files.write(service.HANDED_OVER, text, files.Attributes(mode=0o644))


def _what_is_left(start: Start | None, has_unit: bool) -> Iterator[str]:
    if has_unit and not (start and start.launcher.is_packaged):
        yield (
            f"warning: the service does not start {service.PACKAGED}, so upgrades may not reach "
            "it; `systemctl cat localsalt` shows the ExecStart to change"
        )
    hiding = f"{LINKS}/localsalt"
    if os.path.exists(hiding) and not launchers.behind(hiding).is_packaged:
        yield f"warning: {hiding} hides {service.PACKAGED}; remove it"


def _restart_soon(config_dir: str) -> None:
    """In a unit of its own: it may be the agent's run that installs the package."""
    if os.path.isdir("/run/systemd/system"):
        commands.check(["systemctl", "daemon-reload"])
        restart = [sys.executable, "-P", "-m", _MODULE, "--restart", config_dir]
        commands.check(["systemd-run", "-q", "--collect", "--unit=localsalt-handover", *restart])


def restart_between_runs(config_dir: str) -> None:
    """Wait for the run that is under way, and restart the agent if it is running."""
    if commands.run(["systemctl", "is-active", service.NAME]).retcode:
        return
    config = load_config(config_dir if os.path.isdir(config_dir) else None)
    with locks.exclusive_run(config, "a restart of the agent", queue=True):
        commands.check(["systemctl", "try-restart", service.NAME])


def main(arguments: list[str]) -> int:
    try:
        if arguments[:1] == ["--restart"]:
            restart_between_runs(arguments[1])
        else:
            for line in hand_over():
                print(f"localsalt: {line}")
    except (LocalsaltError, OSError) as error:
        print(f"localsalt: {describe(error)}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1:]))
