"""What a tree's launchers run. Any Python 3 can read this, so that a wrong one can say so."""

import contextlib
import fcntl
import os
import sys

PYTHON = "@PYTHON@"
MACHINE = "@MACHINE@"
GLIBC = "@GLIBC@"
TREE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))


def obstacle() -> str:
    python = ".".join(map(str, sys.version_info[:2]))
    if python != PYTHON:
        advice = "; install python" + PYTHON + ", or name it in LOCALSALT_PYTHON"
        return "Python " + PYTHON + ", but " + sys.executable + " is " + python + advice
    if os.uname().machine != MACHINE:
        return "an " + MACHINE + " machine, but this is " + os.uname().machine
    if GLIBC:
        try:
            glibc = (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[-1]
        except (OSError, ValueError, IndexError):
            return "glibc " + GLIBC + ", but this host has another C library"
        if list(map(int, glibc.split(".")[:2])) < list(map(int, GLIBC.split("."))):
            return "glibc " + GLIBC + " or newer, but this host has " + glibc
    return ""


def as_python(arguments: "list[str]") -> None:
    """Stands in for `python`, as `sys.executable`, with the tree on its path."""
    import runpy

    while arguments[:1] in (["-P"], ["-I"]):
        del arguments[0]
    if arguments[:1] == ["-m"] and arguments[1:]:
        sys.argv = arguments[1:]
        runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
    elif arguments[:1] == ["-c"] and arguments[1:]:
        sys.argv = ["-c", *arguments[2:]]
        exec(arguments[1], {"__name__": "__main__"})
    else:
        os.execv(INTERPRETER, [INTERPRETER, *arguments])


INTERPRETER = sys.executable
if __name__ == "__main__":
    if obstacle():
        sys.stderr.write("localsalt: this build needs " + obstacle() + "\n")
        sys.exit(127)
    with contextlib.suppress(OSError):  # an upgrade removes no tree while this lock is held
        manifest = os.open(os.path.join(TREE, "runtime.json"), os.O_RDONLY)
        fcntl.flock(manifest, fcntl.LOCK_SH | fcntl.LOCK_NB)  # any user could make us wait
    # Neither is in the environment, so the commands that states run see nothing of the tree.
    sys.path.insert(0, os.path.join(TREE, "lib"))
    sys.executable = os.path.join(TREE, "bin", "localsalt-python")
    command, sys.argv = sys.argv[1], sys.argv[2:]
    if command == "localsalt-python":
        as_python(sys.argv[1:])
    elif command == "salt-minion":
        from localsalt import cli

        cli.salt_minion()
    else:
        from localsalt import cli

        cli.salt_call_program() if command == "salt-call" else cli.main()
