"""Compiles templates on a spare core, before a run with a cold cache comes to them.

The child only fills the cache on disk. Whatever it has not reached, or cannot compile, the run
compiles itself, so its results and errors are the same with or without the child.
"""

from __future__ import annotations

import contextlib
import os
import socket

import jinja2

from localsalt.core.context import Context
from localsalt.core.errors import LocalsaltError
from localsalt.host import forks
from localsalt.render import bytecode
from localsalt.render.caches import Expected
from localsalt.render.jinja import environment_for
from localsalt.render.syntax import JinjaOptions, Source, prepare, read_source, without_tags

FEWEST_FILES = 16  # for fewer, a fork costs about what it saves
_LARGEST = 256 << 10  # bytes; all the texts are held at once


def start(ctx: Context, expected: Expected) -> forks.Fork | None:
    """The child that compiles the expected files, or None if one would not pay."""
    if len(os.sched_getaffinity(0)) < 2:
        return None
    # Files are read here, since a file server's connection cannot be shared with a child.
    sources = _sources(ctx, expected)
    if len(sources) < FEWEST_FILES:
        return None

    def work(line: socket.socket) -> None:
        forks.die_with_parent(line)
        for source, options in sources:
            with contextlib.suppress(jinja2.TemplateError):
                bytecode.compiled(ctx, source, options, environment_for(ctx, options).compile)

    try:
        return forks.Fork(work)
    except OSError:
        return None


def _sources(ctx: Context, expected: Expected) -> list[tuple[Source, JinjaOptions]]:
    """The expected files that need Jinja. A fault in one is left for its own turn to report."""
    sources = []
    with contextlib.suppress(LocalsaltError, OSError):
        for path, file in expected.files():
            if file.size > _LARGEST:
                continue
            source = read_source(file, path)
            if "#jinja2:" in source.text:  # reading that line may warn, and its turn may never come
                continue
            source, options = prepare(ctx, source, expected.are_sls)
            if without_tags(source, options) is None:
                sources.append((source, options))
    return sources
