"""Runs a script's text from a private, short-lived file."""

from __future__ import annotations

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from localsalt.core.context import Context
from localsalt.core.data import as_list, as_mapping
from localsalt.host import accounts, tempfiles
from localsalt.modules.cmd.execute import Options, default_shell, execute, split_words

if TYPE_CHECKING:
    from localsalt.core.traits import Text
    from localsalt.modules._sources import Sourced


def run_source(
    ctx: Context, source: Any, args: Any, options: Options, variables: Any = None
) -> dict[str, Any]:
    return run_script(ctx, script_from(ctx, source, options, variables), args, options)


def script_from(ctx: Context, source: Any, options: Options, variables: Any) -> Sourced[Text]:
    """A script's text, rendered if the options name a template engine."""
    from localsalt.modules._sources import Fetching, in_saltenv, text_from

    context = as_mapping(variables) if options.template else None
    ctx = in_saltenv(ctx, options.saltenv)._replace(only_shows=False)  # for its template
    return text_from(ctx, source, Fetching(skip_verify=True), options.template, context)


def run_script(ctx: Context, script: Sourced[Text], args: Any, options: Options) -> dict[str, Any]:
    from localsalt.modules._sources import decoded, in_saltenv

    ctx = in_saltenv(ctx, options.saltenv)
    text = script.get(ctx._replace(only_shows=False))
    content = _as_for_unix(decoded(text).encode(errors="surrogateescape"))
    interpreter = _interpreter(content, options)
    suffix = os.path.splitext(str(as_list(script.source)[0]).partition("?")[0])[1]
    return run_text(ctx, content, interpreter, args, options._replace(template=None), suffix)


def _as_for_unix(content: bytes) -> bytes:
    """A script without the byte order mark and line ends that Windows gave it.

    Only the first line is asked, since an installer may carry binary data further down.
    """
    content = content.removeprefix(codecs.BOM_UTF8)
    first_line = content.partition(b"\n")[0]
    if first_line.endswith(b"\r") and b"\0" not in content:
        return content.replace(b"\r\n", b"\n")
    return content


def _interpreter(content: bytes, options: Options) -> list[str]:
    """The words that go before the script's path; none for a compiled program.

    We read the `#!` line, and not the kernel, which would refuse a file in a noexec folder.
    """
    if content.startswith(b"\x7fELF"):
        return []
    first_line = content.partition(b"\n")[0]
    named = first_line[2:].strip() if first_line.startswith(b"#!") else b""
    # As in the kernel, all that follows the program is one argument.
    words = [os.fsdecode(word) for word in named.split(maxsplit=1)]
    return words or [options.shell or default_shell()]


def run_text(
    ctx: Context,
    content: bytes,
    interpreter: list[str],
    args: Any,
    options: Options,
    suffix: str = "",
) -> dict[str, Any]:
    words = split_words(args) if isinstance(args, str) else as_list(args)
    # In memory if it holds a secret, or must outlive this call without being left behind.
    in_memory = options.bg or ctx.secrets.found_in(content)
    if in_memory or (not interpreter and _is_noexec(options.cwd)):
        place = _in_memory(content)
    else:
        place = _on_disk(ctx, content, options, suffix)
    with place as (path, fds):
        return execute(ctx, [*interpreter, path, *words], options, fds=fds)


def _is_noexec(cwd: str | None) -> bool:
    """Whether the folder that would hold the script allows no programs."""
    import tempfile

    return bool(os.statvfs(cwd or tempfile.gettempdir()).f_flag & os.ST_NOEXEC)


@contextmanager
def _in_memory(content: bytes) -> Iterator[tuple[str, list[int]]]:
    with open(tempfiles.in_memory("script"), "wb") as stream:
        stream.write(content)
        stream.flush()
        yield f"/proc/self/fd/{stream.fileno()}", [stream.fileno()]


@contextmanager
def _on_disk(
    ctx: Context, content: bytes, options: Options, suffix: str
) -> Iterator[tuple[str, list[int]]]:
    import tempfile

    runas = options.runas or ctx.runas
    # In `cwd` if there is one, as in Salt: a script may look for files beside itself.
    descriptor, path = tempfile.mkstemp(suffix, "localsalt-", options.cwd)
    try:
        with open(descriptor, "wb") as stream:
            stream.write(content)
            os.fchmod(descriptor, 0o500)
            os.fchown(descriptor, accounts.uid(runas) if runas else -1, -1)
        yield path, []
    finally:
        with suppress(FileNotFoundError):
            os.unlink(path)  # ours, and no change to the host
