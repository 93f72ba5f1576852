"""Runs pip, which is among the packages that we ship."""

from __future__ import annotations

import os
import re
import sys
import time
from collections.abc import Mapping, Sequence

from localsalt.core.config import Config
from localsalt.core.data import as_list
from localsalt.core.errors import CommandError
from localsalt.core.redact import without_credentials
from localsalt.engine.compat.packages.errors import DownloadError
from localsalt.engine.compat.packages.requirements import Package
from localsalt.host import commands, traffic
from localsalt.host.budget import CONNECTION
from localsalt.host.downloads import proxy_url

_FLAGS = ("--no-deps", "--no-cache-dir", "--no-input", "--disable-pip-version-check", "--no-color")
_PASSING = re.compile(
    r"(?i)does not answer|HTTP (error )?(429|5\d\d)|incomplete.?(download|read)|timed out|connect"
)


def links_to(
    config: Config, package: Package, options: Sequence[str], scratch: str, deadline: float
) -> list[str]:
    """The URLs of the package's wheels for this host, of any version. A password is hidden.

    pip has no command for that, but it logs them as it seeks a version that does not exist.
    """
    done = _ask_for(config, package, f"{package.name}===none", options, scratch, deadline)
    links = re.findall(r"Found link (\S+)", done.stdout)
    if not links and (failure := _failure(done)).is_passing:
        raise failure
    return links


def download(
    config: Config, package: Package, options: Sequence[str], scratch: str, deadline: float
) -> str:
    """Have pip download the package's wheel, and return its path, which is in `scratch`."""
    named = f"{package.name} @ {package.url}" if package.url else package.pin
    done = _ask_for(config, package, named, options, scratch, deadline)
    if done.retcode or done.timed_out:
        raise _failure(done)
    folder = f"{scratch}/{package.name}.download"
    return f"{folder}/{os.listdir(folder)[0]}"


def _ask_for(
    config: Config,
    package: Package,
    named: str,
    options: Sequence[str],
    scratch: str,
    deadline: float,
) -> commands.Completed:
    """Run `pip download`. The host's pip.conf and .netrc count: they may name a mirror or login."""
    folder = f"{scratch}/{package.name}.download"
    hashes = "".join(f" --hash=sha256:{digest}" for digest in package.hashes)
    # In a file: any user can read a command line, and a URL may hold a password.
    with open(f"{folder}.txt", "w", encoding="utf-8") as stream:
        stream.write("\n".join([*options, named + hashes, ""]))
    arguments = ["download", "--require-hashes", "--only-binary=:all:", "--dest", folder]
    arguments += ["-vv", "--retries=1", f"--timeout={config.settings.fetch_timeout}"]
    arguments += ["--requirement", f"{folder}.txt"]
    done = _run(arguments, scratch, deadline - time.monotonic(), _proxy_of(config))
    traffic.count(config.run_dir, _bytes_in(done.stdout))
    return done


def _bytes_in(log: str) -> int:
    """The cost of the answers in pip's log. One that was cut off counts in full."""
    sizes = re.findall(r'HTTP/[\d.]+" \d{3} (\d+|None)', log)
    return sum(CONNECTION + (int(size) if size.isdecimal() else 0) for size in sizes)


def unlisted_hash(digest: str) -> str:
    return f"its wheel has the hash sha256:{digest}, which is not listed"


def unpack(wheels: Sequence[str], target: str, scratch: str, seconds: float) -> None:
    """Install wheels in the folder `target`. No setting of the host's has a say."""
    arguments = ["install", "--isolated", "--no-index", "--no-warn-conflicts", "--target", target]
    done = _run([*arguments, *wheels], scratch, seconds, {"PIP_CONFIG_FILE": os.devnull})
    if done.retcode or done.timed_out:
        raise CommandError(_complaint(done))


def _proxy_of(config: Config) -> dict[str, str]:
    if not config.get("proxy_host"):
        return {}
    direct = ",".join(map(str, as_list(config.get("no_proxy"))))
    return {"http_proxy": proxy_url(config), "https_proxy": proxy_url(config), "no_proxy": direct}


def _run(
    arguments: list[str], scratch: str, seconds: float, env: Mapping[str, str]
) -> commands.Completed:
    return commands.run(
        [sys.executable, "-P", "-m", "pip", *arguments, *_FLAGS],
        env={**env, "TMPDIR": scratch, "LC_ALL": "C.UTF-8"},
        cwd=scratch,
        umask=0o022,
        timeout=max(seconds, 1),
        dies_with_us=True,
    )


def _failure(done: commands.Completed) -> DownloadError:
    cause = without_credentials(_complaint(done))
    has_begun = bool(re.search(r"Downloading \S+\.whl\s", done.stdout))
    is_passing = done.timed_out or bool(_PASSING.search(cause))
    return DownloadError(cause, is_costly=has_begun, is_passing=is_passing)


def _complaint(done: commands.Completed) -> str:
    """The line of pip's output that says most."""
    if done.timed_out:
        return "pip did not finish in half of run_timeout"
    if got := re.search(r"Got +([0-9a-f]{64})", done.stderr):
        return unlisted_hash(got[1])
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
    if refusal := re.search(r"too many (\d{3}) error responses", done.stdout):
        return f"the index answers with HTTP {refusal[1]}"
    if broken := re.search(r"connection broken by '?(.*)", done.stderr):
        cause = re.search(r"\[(?:Errno -?\d+|SSL: \w+)\] ([^'\"(]+)", broken[1])
        return f"the index does not answer: {cause[1].strip() if cause else _plain(broken[1])}"
    python = f"Python {sys.version_info.major}.{sys.version_info.minor}"
    return f"pip found no wheel of it for {python} on {os.uname().machine}"


def _plain(text: str) -> str:
    """Without objects' addresses, which would make each failure look like a new one."""
    return re.sub(r"<[^<>]* at 0x\w+>[,:] ?", "", text)
