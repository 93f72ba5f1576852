"""What rendering remembers by content alone, so that the runs of one process can share it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from types import CodeType
from typing import TYPE_CHECKING, Any

from localsalt.core.config import Config
from localsalt.core.context import Context, Key

if TYPE_CHECKING:
    from localsalt.fileserver.snapshot import SourceFile
    from localsalt.host.forks import Fork

COMPILED_TEMPLATES = Key[dict[tuple[str, Any], CodeType]]("templates, by text and Jinja options")
PARSED_YAML = Key[dict[str, Any]]("YAML documents, by text")
PILLAR_FILES: Key[list[SourceFile]] = Key("the SLS files that the pillar was made from")
EXPECTED: Key[Expected] = Key("the templates that this stage of the run is going to need")
TEMPLATES_FOLDER = Key[str]("the folder of compiled templates")
FOLDER_PREPARED = Key[None]("that folder has been prepared")
# What these hold changes how long a rendering takes, and never its result.
BY_CONTENT = {COMPILED_TEMPLATES, PARSED_YAML, EXPECTED, TEMPLATES_FOLDER, FOLDER_PREPARED}


def templates_folder(config: Config) -> str:
    """Where compiled templates are kept. It is there once a run has had a template."""
    return os.path.join(config.cache_dir, "jinja")


class Expected:
    """The templates that a stage of a run is going to need. `ahead.py` may compile them early."""

    def __init__(
        self, files: Callable[[], Iterable[tuple[str, SourceFile]]], are_sls: bool
    ) -> None:
        self.files = files  # each with its path; called only if the cache proves to be cold
        self.are_sls = are_sls
        self.misses = 0  # how many templates the stage has had to compile
        self.child: Fork | None = None


@contextmanager
def expecting(ctx: Context, expected: Expected) -> Iterator[None]:
    """Within the block these templates may be compiled ahead, by a child that ends with it."""
    ctx.run.cache.put(EXPECTED, expected)
    try:
        yield
    finally:
        ctx.run.cache.drop(EXPECTED)
        if expected.child:
            with suppress(OSError):  # users' Python may have waited for every child
                expected.child.kill()
