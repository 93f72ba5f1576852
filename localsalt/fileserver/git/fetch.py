"""Fetches remotes side by side, each in a child, and waits for them up to a deadline.

A child that has not heard from its server by then is killed: libgit2's own timeouts count per read,
and no signal interrupts its SSH transport. One that is downloading is left to go on alone.
"""

from __future__ import annotations

import contextlib
import json
import logging
import socket
from collections.abc import Callable, Collection, Sequence
from functools import partial
from math import inf
from typing import Any

from localsalt.core.errors import SourceError, describe
from localsalt.core.meanwhile import import_what_is_expected
from localsalt.core.tuples import NamedTuple
from localsalt.fileserver.git.cache import Cache
from localsalt.fileserver.git.downloading import under_way_in
from localsalt.fileserver.git.library import load_pygit2
from localsalt.fileserver.git.request import Request, requests_for
from localsalt.host.forks import Fork, die_with_parent, finished

__all__ = ["Problem", "Request", "fetch_all", "fetch_each", "in_child", "requests_for"]

_AT_ONCE = 16
DOWNLOADING = b"downloading\n"  # a child says this once it has the refs, and the cache's lock
log = logging.getLogger("localsalt")


class Problem(NamedTuple):
    """Why a cache is not up to date."""

    text: str
    has_answered: bool = False  # and only its download is not complete


def fetch_all(
    requests: Sequence[Request], cache_dir: str, timeout: float, damaged: str = ""
) -> dict[str, str]:
    """Update the cache of each remote. Returns, by URL, why any of them could not be fetched."""
    problems = fetch_each(requests, cache_dir, timeout, damaged)
    return {url: problem.text for url, problem in problems.items()}


def fetch_each(
    requests: Sequence[Request],
    cache_dir: str,
    timeout: float,
    damaged: str = "",
    patient: bool = False,
) -> dict[str, Problem]:
    """As `fetch_all`. If `patient`, a download is waited for as long as it makes progress."""
    from localsalt.fileserver.git.fetching_child import work
    from localsalt.fileserver.git.update import transport_for

    for request in requests:
        transport_for(request.access)  # it is imported once, rather than in each child
    waiting = list(requests)
    running: dict[Fork, Request] = {}
    problems = {}
    try:
        while waiting or running:
            while waiting and len(running) < _AT_ONCE:
                request = waiting.pop(0)
                job = partial(work, request, Cache(cache_dir, request.url), timeout, damaged)
                try:
                    running[Fork(job, timeout, own_session=True)] = request
                except OSError as error:
                    problems[request.url] = Problem(f"cannot start a process: {describe(error)}")
            load_pygit2()  # the run will need it, and would only wait meanwhile
            if any(request.access.address.scheme != "file" for request in requests):
                import_what_is_expected(lambda: _any_at_work(running))
            for child in finished(running):
                if patient and child.is_late and child.said.endswith(DOWNLOADING):
                    child.deadline, child.is_late = inf, False
                    continue
                request = running.pop(child)
                problems[request.url] = _problem_of(child, request, timeout)
    finally:
        for child in running:
            child.kill()
    return {url: problem for url, problem in problems.items() if problem.text}


def _any_at_work(children: Collection[Fork]) -> bool:
    """Whether a child has yet to give its answer. This does not wait."""
    finished(children, 0)
    return any(not child.said.replace(DOWNLOADING, b"") for child in children)


def _problem_of(child: Fork, request: Request, timeout: float) -> Problem:
    """Be done with a child that has ended, or is late."""
    if child.is_late and child.said.endswith(DOWNLOADING):
        child.let_go()
        return Problem(_under_way(request, timeout), has_answered=True)
    try:
        problem, has_answered, warning = _answer_of(child, timeout)
    except SourceError as error:
        return Problem(str(error))
    if warning:
        log.warning("%s", warning)
    if has_answered and any(it.url == request.url for it in under_way_in(request.run_dir)):
        return Problem(_under_way(request, timeout), has_answered=True)
    return Problem(problem, has_answered)


def _under_way(request: Request, timeout: float) -> str:
    received = sum(it.received for it in under_way_in(request.run_dir) if it.url == request.url)
    return (
        f"a download is under way ({received // 1000:,} kB so far), and a later run takes it; it "
        f"did not finish within fetch_timeout ({timeout:g} s)"
    )


def in_child(work: Callable[[], Any], timeout: float) -> Any:
    """What `work` returns, as JSON carries it. Any failure, and lateness, is a `SourceError`."""
    load_pygit2()
    child = Fork(partial(_answer, work), timeout)
    try:
        while not finished([child]):
            pass
    except BaseException:
        child.kill()
        raise
    result, problem = _answer_of(child, timeout)
    if problem:
        raise SourceError(problem)
    return result


def _answer(work: Callable[[], Any], line: socket.socket) -> None:
    die_with_parent(line)
    try:
        answer = json.dumps([work(), None])
    except Exception as error:
        answer = json.dumps([None, describe(error)])
    line.sendall(f"{answer}\n".encode())


def _answer_of(child: Fork, timeout: float) -> Any:
    """End a child, and give the JSON of its last line. Raises if it has said none."""
    status = child.kill()
    with contextlib.suppress(ValueError):
        return json.loads(child.said.replace(DOWNLOADING, b""))
    if child.is_late:
        raise SourceError(f"it did not finish within fetch_timeout ({timeout:g} s)")
    raise SourceError(f"the fetching process ended early, with status {status}")
