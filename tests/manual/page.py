"""Run the commands that a page of the manual shows, from the page's own text.

A `sh` block holds commands, which must succeed. A `console` block holds commands that start
with `$ `, each followed by all that it prints. A command may go on over several lines, without
a prompt: after a backslash, in quotes or a loop, or as a here-document.

    def test_the_page(host):
        laptop = Shell(host, user="ada")
        swap = {"https://git.example.org": "git://127.0.0.1"}
        with Page("docs/secrets.md", laptop, swap) as page:
            page.run("localsalt init")            # the first command not yet run with this text
            page.write("states/web.sls")          # the block that starts `# states/web.sls`
            page.write("/etc/salt/minion", "poll:")  # or the first block with this text
            page.run_through("git push")          # all not yet run, up to and with that one
            printed = page.run("enroll", on=Shell(host))
            page.swap["age1..."] = printed.split()[-1]
            page.run("secret set", typed="hunter2")
            page.run("localsalt check", status=1)  # it is meant to fail
            page.run("localsalt status", wait=True)  # again, until it does as the page shows
            page.run_rest()

Leaving the `with` fails if a command was not run. Write the page's path as above, in one
string: tests/core/test_project.py looks for it.

Shown and real output (stdout and stderr together) are compared line by line, whatever the
spaces and empty lines. A line of `...` stands for any lines, and `...` within a line for any
text. Commit ids, age keys, dates, times and durations may differ; `swap` is for anything else.
"""

import os
import re
import subprocess
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from tests.support.host import Host
from tests.support.target import BIN, REPO

FENCED = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
UNIT = r"(?:ms|s|m|min|h|d|seconds?|minutes?|hours?|days?)"
VARYING = (
    r"\bage1[0-9a-z]{58}\b",
    r"\b\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?)?",
    r"\b\d\d:\d\d(?::\d\d(?:\.\d+)?)?\b",
    r"\b[0-9a-f]{7,64}\b",
    rf"\b\d+(?:\.\d+)? ?{UNIT}(?: ?\d+ ?{UNIT})?\b",
)


class Shell:
    """Somebody's terminal. It keeps its folder and variables from one command to the next.

    `where` is a test host, or a scratch folder that is also the home. A scratch folder is on
    this machine, so it is only for commands that change nothing outside it.
    """

    def __init__(self, where, user="root", env=None):
        self.where, self.user = where, user
        self.env = {
            "GIT_AUTHOR_NAME": "Ada",
            "GIT_AUTHOR_EMAIL": "ada@example.org",
            "GIT_COMMITTER_NAME": "Ada",
            "GIT_COMMITTER_EMAIL": "ada@example.org",
            **(env or {}),
        }
        self._memory = f".terminal-{os.urandom(4).hex()}"

    def run(self, script, typed=""):
        """Run a script with bash, and return its exit status and all that it printed."""
        remembering = f"""
            exec 2>&1
            memory=~/{self._memory}
            cd; [ ! -e "$memory" ] || . "$memory"
            trap '{{ export -p; printf "cd %q" "$PWD"; }} >"$memory"' EXIT
            set -ae
        """
        settings = [f"{name}={value}" for name, value in self.env.items()]
        argv = ["env", *settings, "bash", "-c", remembering + script]
        if isinstance(self.where, Host):
            as_user = [] if self.user == "root" else ["runuser", "-u", self.user, "--"]
            result = self.where.run(*as_user, *argv, stdin=typed.encode(), check=False)
            return result.status, result.output
        env = {"HOME": str(self.where), "PATH": f"{BIN}:{os.environ['PATH']}", "LANG": "C.UTF-8"}
        done = subprocess.run(
            argv, input=typed, env=env, capture_output=True, text=True, timeout=600
        )
        return done.returncode, done.stdout + done.stderr

    def sh(self, script, typed=""):
        """The output of a script of the test's own, which must succeed."""
        status, output = self.run(textwrap.dedent(script), typed)
        assert status == 0, f"{script}\n{output}"
        return output


@dataclass
class Command:
    text: str
    shown: str | None  # None in a `sh` block, which shows no output
    done: bool = False


class Page:
    """A page's commands and file blocks. `swap` maps its example names to real ones."""

    def __init__(self, path, shell, swap=None):
        self.path, self.shell, self.swap = path, shell, dict(swap or {})
        self.blocks = blocks_of(Path(REPO, path).read_text())
        self.commands = [
            command
            for language, text in self.blocks
            if language in ("sh", "console")
            for command in commands_of(text, with_output=language == "console")
        ]

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        left = [command.text for command in self.commands if not command.done]
        assert failure or not left, f"{self.path}: these were not run:\n" + "\n".join(left)

    def run(self, text, *, on=None, typed="", status=0, wait=False):
        """Run the first command not yet run that holds `text`, and return its output."""
        return self._run(self._find(text), on, typed, status, wait)

    def run_through(self, text, *, on=None):
        """Run the commands not yet run, up to and with the first that holds `text`."""
        last = self._find(text)
        while not last.done:
            output = self.run("", on=on)
        return output

    def run_rest(self, *, on=None):
        """Run every command that has not been run."""
        while not all(command.done for command in self.commands):
            self.run("", on=on)

    def take(self, text):
        """Hand a command to a test that runs it in its own way, such as one that never ends.

        The result has `.text` and `.shown`; `matches(shown, output)` compares.
        """
        command = self._find(text)
        command.done = True
        return Command(self._swapped(command.text), command.shown and self._swapped(command.shown))

    def block(self, text):
        """The first block that holds `text` and is not one of commands."""
        for language, content in self.blocks:
            if language not in ("sh", "console") and text in content:
                return self._swapped(content)
        raise AssertionError(f"{self.path} has no block with {text!r}")

    def write(self, path, text=None, *, on=None, append=False):
        """Write a block to `path`: the first that holds `text`, or else the comment `# PATH`."""
        content = self.block(text or f"# {path}")
        redirect = ">>" if append else ">"
        (on or self.shell).sh(f'mkdir -p "$(dirname {path})"; cat {redirect}{path}', content)

    def _find(self, text):
        for command in self.commands:
            if not command.done and text in command.text:
                return command
        raise AssertionError(f"{self.path} has no further command with {text!r}")

    def _swapped(self, text):
        for example, real in self.swap.items():
            text = text.replace(example, str(real))
        return text

    def _run(self, command, on, typed, status, wait):
        text = self._swapped(command.text)
        shown = "..." if command.shown is None else self._swapped(command.shown)
        deadline = time.monotonic() + 300  # only keeps a broken test from hanging
        while True:
            real_status, output = (on or self.shell).run(text, typed)
            if real_status == status and matches(shown, output):
                command.done = True
                return output
            assert wait and time.monotonic() < deadline, (
                f"{self.path}: $ {text}\n--- the page shows (status {status}):\n{shown}\n"
                f"--- it printed (status {real_status}):\n{output}"
            )
            time.sleep(0.3)


def blocks_of(markdown):
    """The language and the text of each fenced block."""
    return [
        (language, re.sub(rf"(?m)^{indent}", "", text))
        for indent, language, text in FENCED.findall(markdown)
    ]


def commands_of(block, with_output):
    """Split a block into its commands."""
    commands = []
    lines = block.splitlines()
    while lines:
        line = lines.pop(0)
        if with_output and not line.startswith("$ "):
            assert commands, f"a console block starts with `$ `, not with {line!r}"
            commands[-1].shown += line + "\n"
        elif line.strip() and not line.startswith("#"):
            text = line.removeprefix("$ ")
            while not is_whole(text):
                assert lines, f"this command does not end: {text}"
                text += "\n" + lines.pop(0)
            commands.append(Command(text, "" if with_output else None))
    return commands


def is_whole(command):
    """Whether bash would run this without asking for another line."""
    parsed = subprocess.run(["bash", "-n"], input=command + "\n", capture_output=True, text=True)
    return not parsed.stderr and not command.endswith("\\")


def matches(shown, output):
    """Whether real output is what a page shows."""
    pattern = ""
    for line in _plain(shown).splitlines():
        if line == "...":
            pattern += r"(?:.*\n)*?"
        else:
            pattern += ".*".join(map(re.escape, line.split("..."))) + r"\n"
    return re.fullmatch(pattern, _plain(output)) is not None


def _plain(text):
    """The text without empty lines, with single spaces, and with a mark for what varies."""
    lines = (" ".join(line.split()) for line in text.splitlines())
    text = "".join(f"{line}\n" for line in lines if line)
    for number, varying in enumerate(VARYING):
        text = re.sub(varying, f"<{number}>", text)
    return text
