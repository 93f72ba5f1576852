"""Runs pip, which is among the packages that we ship."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence

from localsalt.core.config import Config
from localsalt.core.data import as_list
from localsalt.core.errors import CommandError
from localsalt.core.redact import without_credentials
from localsalt.engine.compat.packages.requirements import Package
from localsalt.host import commands
from localsalt.host.downloads import proxy_url

_FLAGS = ("--no-deps", "--no-cache-dir", "--no-input", "--disable-pip-version-check", "--no-color")


class CostlyError(CommandError):
    """Some or all of a wheel has come over the line, and is of no use."""


def download(
    config: Config, package: Package, options: Sequence[str], scratch: str, seconds: float
) -> str:
    """Download the package's wheel for this host, and return its path, which is in `scratch`.

    The host's own pip.conf and .netrc count, as they may name a mirror or hold a login.
    """
    folder = f"{scratch}/{package.name}.download"
    named = f"{package.name} @ {package.url}" if package.url else package.pin
    hashes = "".join(f" --hash=sha256:{digest}" for digest in package.hashes)
    # In a file: any user can read a command line, and a URL may hold a password.
    with open(f"{folder}.txt", "w", encoding="utf-8") as stream:
        stream.write("\n".join([*options, named + hashes, ""]))
    arguments = ["download", "--require-hashes", "--only-binary=:all:", "--dest", folder]
    arguments += ["-vv", "--retries=1", f"--timeout={config.settings.fetch_timeout}"]
    _run([*arguments, "--requirement", f"{folder}.txt"], scratch, seconds, _proxy_of(config))
    return f"{folder}/{os.listdir(folder)[0]}"


def unpack(wheels: Sequence[str], target: str, scratch: str, seconds: float) -> None:
    """Install wheels in the folder `target`. No setting of the host's has a say."""
    arguments = ["install", "--isolated", "--no-index", "--no-warn-conflicts", "--target", target]
    _run([*arguments, *wheels], scratch, seconds, {"PIP_CONFIG_FILE": os.devnull})


def _proxy_of(config: Config) -> dict[str, str]:
    if not config.get("proxy_host"):
        return {}
    direct = ",".join(map(str, as_list(config.get("no_proxy"))))
    return {"http_proxy": proxy_url(config), "https_proxy": proxy_url(config), "no_proxy": direct}


def _run(arguments: list[str], scratch: str, seconds: float, env: Mapping[str, str]) -> None:
    done = commands.run(
        [sys.executable, "-P", "-m", "pip", *arguments, *_FLAGS],
        env={**env, "TMPDIR": scratch, "LC_ALL": "C.UTF-8"},
        cwd=scratch,
        umask=0o022,
        timeout=max(seconds, 1),
        dies_with_us=True,
    )
    if done.retcode or done.timed_out:
        has_begun = re.search(r"Downloading \S+\.whl\s", done.stdout)
        raise (CostlyError if has_begun else CommandError)(without_credentials(_complaint(done)))


def _complaint(done: commands.Completed) -> str:
    """The line of pip's output that says most."""
    if done.timed_out:
        return "pip did not finish in half of run_timeout"
    if got := re.search(r"Got +([0-9a-f]{64})", done.stderr):
        return f"its wheel has the hash sha256:{got[1]}, which is not listed"
    if "No matching distribution" in done.stderr:
        return _why_none_matches(done)
    lines = done.stderr.strip().splitlines() or [f"pip ended with status {done.retcode}"]
    errors = [line for line in lines if line.lower().startswith("error: ")]
    is_crash = "Traceback" in done.stderr
    return _plain(errors[0][7:] if errors and not is_crash else lines[-1])


def _why_none_matches(done: commands.Completed) -> str:
    """pip reports an index that fails as one that lacks the package, but it logs the failure."""
    status = r"\b(40[0-35-9]|429|5\d\d) \w* ?[Ee]rror"
    if refusal := re.search(rf"Could not fetch URL .*?{status}", done.stdout):
        return f"the index answers with HTTP {refusal[1]}"
    if broken := re.search(r"connection broken by '?(.*)", done.stderr):
        cause = re.search(r"\[(?:Errno -?\d+|SSL: \w+)\] ([^'\"(]+)", broken[1])
        return f"the index does not answer: {cause[1].strip() if cause else _plain(broken[1])}"
    python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    return f"pip found no wheel of it for {python} on {os.uname().machine}"


def _plain(text: str) -> str:
    """Without objects' addresses, which would make each failure look like a new one."""
    return re.sub(r"<[^<>]* at 0x\w+>[,:] ?", "", text)
