"""Keeps compiled templates, by their text and options: compiling is most of Jinja's cost."""

from __future__ import annotations

import contextlib
import hashlib
import marshal
import os
import sys
import zlib
from collections.abc import Callable
from types import CodeType

import jinja2

from localsalt import __version__
from localsalt.core.context import Context
from localsalt.render.caches import (
    COMPILED_TEMPLATES,
    EXPECTED,
    FOLDER_PREPARED,
    TEMPLATES_FOLDER,
    templates_folder,
)
from localsalt.render.syntax import JinjaOptions, Source

MAX_BYTES = 64 << 20
MAX_FILES = 10_000
_MOST_IN_MEMORY = 64
_MISSES_OF_A_COLD_CACHE = 5  # an ordinary commit brings fewer
# Raise the last part when `language.py` starts to generate other code.
_COMPILER = str((sys.version, jinja2.__version__, __version__, 2))


def compiled(
    ctx: Context, source: Source, options: JinjaOptions, compile_text: Callable[[str], CodeType]
) -> CodeType:
    known = ctx.once(COMPILED_TEMPLATES, dict)
    key = (source.text, options)
    code = known.pop(key, None)
    if code is None:
        path = _cache_path(ctx, source, options)
        code = _read(path) if path else None
        if code is None:
            code = compile_text(source.text)
            if path and not ctx.secrets.found_in(source.text):
                _write(ctx, path, code)
                _count_miss(ctx)
    known[key] = code  # last, as the most recently used
    if len(known) > _MOST_IN_MEMORY:
        del known[next(iter(known))]
    return code


def _count_miss(ctx: Context) -> None:
    """Once the cache has proved to be cold, have the expected templates compiled ahead."""
    if expected := ctx.run.cache.get(EXPECTED):
        expected.misses += 1
        if expected.misses == _MISSES_OF_A_COLD_CACHE:
            from localsalt.render import ahead

            expected.child = ahead.start(ctx, expected)


def _cache_path(ctx: Context, source: Source, options: JinjaOptions) -> str | None:
    """None for a text that must stay off the disk: only files of the state tree are kept."""
    if source.path is None or source.derived or not ctx.lazy_sources.loaded:
        return None
    if ctx.files is not ctx.sources.states:
        return None
    key = f"{_COMPILER}{options}\0{source.text}".encode(errors="surrogatepass")
    folder = ctx.once(TEMPLATES_FOLDER, lambda: templates_folder(ctx.config))
    return f"{folder}/{hashlib.sha256(key).hexdigest()}"


def _checksum(path: str, payload: bytes) -> bytes:
    return zlib.crc32(payload, zlib.crc32(os.path.basename(path).encode())).to_bytes(4)


def _read(path: str) -> CodeType | None:
    try:
        with open(path, "rb", buffering=0) as stream:
            status = os.fstat(stream.fileno())
            content = stream.read()
    except OSError:
        return None
    # This is code that we are about to run: nobody else may have written it.
    if status.st_uid != os.geteuid() or status.st_mode & 0o022:
        return None
    if content[:4] != _checksum(path, content[4:]):
        return None
    code: CodeType = marshal.loads(content[4:])
    return code


def _write(ctx: Context, path: str, code: CodeType) -> None:
    """Not synced, and not atomic: the checksum tells a reader when a file is incomplete."""
    payload = marshal.dumps(code)
    with contextlib.suppress(OSError):
        ctx.once(FOLDER_PREPARED, lambda: _prepare(os.path.dirname(path)))
        with contextlib.suppress(FileNotFoundError):
            os.unlink(path)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as stream:
            stream.write(_checksum(path, payload) + payload)


def _prepare(folder: str) -> None:
    for made in (os.path.dirname(folder), folder):
        os.makedirs(made, 0o700, exist_ok=True)
    _prune(folder)


def _prune(folder: str) -> None:
    """Keep the most recently used files that fit the limits."""
    files = [(entry.stat(), entry.path) for entry in os.scandir(folder)]
    files.sort(key=lambda file: max(file[0].st_atime, file[0].st_mtime), reverse=True)
    total = 0
    for count, (status, path) in enumerate(files, 1):
        total += status.st_size
        if total > MAX_BYTES or count > MAX_FILES:
            os.unlink(path)
