"""Run a command that stands in a sentence or a table of the manual.

Write the whole command line, with backticks around each part that the page shows. The test fails
if the page no longer shows that part. Keywords fill in the page's placeholders:

    ada = Reader(host)
    ada.follow("troubleshooting", "`localsalt fleet --forget ID`", ID="shop18")
    ada.follow("reference/fleet", "localsalt fleet `--stage silent`")
"""

import re

from tests.manual.page import FENCED, Shell
from tests.support.target import REPO

IN_BACKTICKS = re.compile(r"`([^`]+)`")


class Reader(Shell):
    """The terminal of somebody who does what the manual's sentences say."""

    def follow(self, page, command, *, typed="", status=0, **placeholders):
        """Run a command of docs/PAGE.md, and return its output. It must exit with `status`."""
        line = command_line(page, command, **placeholders)
        real_status, output = self.run(line, typed)
        assert real_status == status, f"{page}: $ {line}\nexited with {real_status}:\n{output}"
        return output


def command_line(page, command, **placeholders):
    """The command as it is typed, once the page has been seen to show its quoted parts."""
    prose = " ".join(FENCED.sub("", (REPO / f"docs/{page}.md").read_text()).split())
    parts = IN_BACKTICKS.findall(command)
    assert parts, f"no part of {command!r} is in backticks"
    for part in parts:
        assert f"`{part}`" in prose, f"docs/{page}.md does not show `{part}`"
    line = command.replace("`", "")
    for placeholder, value in placeholders.items():
        line = re.sub(rf"\[{placeholder}\]|\b{placeholder}\b", str(value), line)
    return line
