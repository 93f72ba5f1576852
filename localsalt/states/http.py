"""Checks of what a web server answers. A dry run sends nothing, except to `test_url`.

Arguments:
    name: The URL.
    wait_for: Try again for so many seconds, until the answer is as expected.
"""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from localsalt.core.context import Context
from localsalt.core.data import as_list
from localsalt.core.errors import UsageError
from localsalt.core.outcome import Applied, Changed, Converged, Failed, Outcome, Pending
from localsalt.core.registry import state
from localsalt.core.traits import InImage, Undo, nothing
from localsalt.modules import http
from localsalt.modules.http import REFUSES, Reading, Request


class Expected(NamedTuple):
    """What the answer must be. It needs `match`, `status` or both.

    Arguments:
        match: Text that the body must hold.
        match_type: `string`, or `pcre` if `match` is a regular expression.
        status: The status that the answer must have.
        status_type: `string`, `list` if `status` lists several, or `pcre` if it is a regular
            expression.
        request_interval: With `wait_for`, the seconds between two tries.
        text: Passed over: the body is always read.
    """

    match: str | None = None
    match_type: str = "string"
    status: Any = None
    status_type: str = "string"
    request_interval: float = 0.2
    text: bool = True  # the text is always read


@state(
    refuses=REFUSES,
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.NEEDS_LIVE,
    harmless=True,
)
def query(
    ctx: Context,
    name: str,
    *,
    wait_for: float | None = None,
    expected: Expected,
    request: Request,
    reading: Reading,
) -> Outcome:
    """Send a request, and fail unless the answer is as expected. Give `match`, `status` or both."""
    _check(expected)

    def judge(url: str, request: Request) -> Converged | Failed:
        answer = http.query(ctx, url, status=True, text=True, request=request, reading=reading)
        if fault := _fault(expected, answer):
            return Failed(f"{url}: {fault}")
        return Converged(f"{url} answers as expected")

    def apply() -> Applied:
        if not wait_for:
            return judge(name, request)
        return http.repeated(
            ctx,
            lambda request: judge(name, request),
            lambda verdict: isinstance(verdict, Converged),
            request,
            wait_for,
            expected.request_interval,
        )

    def rehearse() -> Applied:
        return Changed(judge(request.test_url, request).comment, {}) if request.test_url else None

    return Pending({}, apply, f"query {name}", rehearse)


@state(
    refuses=REFUSES,
    manages=nothing,
    undo=Undo.IMPOSSIBLE,
    in_image=InImage.NEEDS_LIVE,
    harmless=True,
)
def wait_for_successful_query(
    ctx: Context,
    name: str,
    wait_for: float = 300,
    *,
    expected: Expected,
    request: Request,
    reading: Reading,
) -> Outcome:
    """As `http.query`, but by default it tries for five minutes."""
    return query(ctx, name, wait_for=wait_for, expected=expected, request=request, reading=reading)


def _check(expected: Expected) -> None:
    if expected.match is None and expected.status is None:
        raise UsageError("give `match`, `status` or both")
    if expected.match_type not in ("string", "pcre"):
        raise UsageError(f"match_type is string or pcre, not {expected.match_type!r}")
    if expected.status_type not in ("string", "pcre", "list"):
        raise UsageError(f"status_type is string, pcre or list, not {expected.status_type!r}")
    patterns = ((expected.match, expected.match_type), (expected.status, expected.status_type))
    for pattern in (str(text) for text, kind in patterns if kind == "pcre"):
        try:
            re.compile(pattern)
        except re.error as error:
            raise UsageError(f"{pattern!r} is not a regular expression: {error}") from None


def _fault(expected: Expected, answer: dict[str, Any]) -> str | None:
    status, text = str(answer["status"]), str(answer.get("text", ""))
    cause = f" ({answer['error']})" if "error" in answer else ""
    if expected.status is not None:
        if expected.status_type == "pcre":
            fits = bool(re.search(str(expected.status), status))
        else:
            fits = status in map(str, as_list(expected.status))
        if not fits:
            return f"the status is {status}, not {expected.status}{cause}"
    if expected.match is not None:
        wanted = str(expected.match)
        if not re.search(wanted if expected.match_type == "pcre" else re.escape(wanted), text):
            return f"the answer does not hold {wanted!r}{cause}"
    return None
