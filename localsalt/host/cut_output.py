"""Joins the start and the end of a command's output, so that no part of a secret shows."""

from __future__ import annotations

from localsalt.core.redact import Secrets

_LEAST_MARGIN = 8192  # characters
_MOST_ESCAPED = 8  # characters that one byte of a secret may take once it is quoted or encoded


def joined(start: str, end: str, size: int, secrets: Secrets) -> str:
    """Both ends of output of `size` bytes, with a line between them that tells of the cut.

    Half a secret would not be recognised. So each end is masked first, and then loses a margin
    at the cut that is wider than any secret. It also loses a short broken line, for the sake of a
    secret that the run has yet to decrypt.
    """
    margin = _LEAST_MARGIN + _MOST_ESCAPED * secrets.longest
    start, end = secrets.mask(start)[:-margin], secrets.mask(end)[margin:]
    if "\n" in start[-_LEAST_MARGIN:]:
        start = start.rpartition("\n")[0]
    if "\n" in end[:_LEAST_MARGIN]:
        end = end.partition("\n")[2]
    return f"{start}\n[localsalt: the middle of {size:,} bytes of output was cut here]\n{end}"
