"""Log output, with secrets masked."""

from __future__ import annotations

import logging
import os
import sys

from localsalt.errors import ConfigError, describe
from localsalt.redact import Secrets

LEVELS = {
    "all": 1,
    "garbage": 1,
    "trace": 5,
    "debug": logging.DEBUG,
    "profile": 15,
    "info": logging.INFO,
    "warning": logging.WARNING,
    "error": logging.ERROR,
    "critical": logging.CRITICAL,
    "quiet": 1000,
}


class _Masking(logging.Formatter):
    def __init__(self, layout: str, secrets: Secrets) -> None:
        super().__init__(layout)
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        return self._secrets.mask(super().format(record))


def start_logging(
    secrets: Secrets, level: str = "warning", file: str | None = None, file_level: str | None = None
) -> None:
    """Send every logger's records to stderr, and to `file` if given. Replaces an earlier set-up."""
    handlers = [_handler(logging.StreamHandler(sys.stderr), "", level, secrets)]
    if file:
        try:
            os.makedirs(os.path.dirname(os.path.abspath(file)), exist_ok=True)
            os.close(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o640))
            to_file = logging.FileHandler(file, encoding="utf-8", errors="backslashreplace")
        except OSError as error:
            raise ConfigError(f"cannot open the log file {describe(error)}") from None
        handlers.append(_handler(to_file, "%(asctime)s ", file_level or level, secrets))
    lowest = min(handler.level for handler in handlers)
    logging.basicConfig(handlers=handlers, level=lowest, force=True)
    # A record that cannot be formatted would otherwise be printed, unmasked, with a traceback.
    logging.raiseExceptions = False


def _handler(
    handler: logging.Handler, prefix: str, level: str, secrets: Secrets
) -> logging.Handler:
    if str(level).lower() not in LEVELS:
        raise ConfigError(f"{level!r} is not a log level: use {', '.join(LEVELS)}")
    handler.setLevel(LEVELS[level.lower()])
    handler.setFormatter(_Masking(f"{prefix}[%(levelname)-8s] %(message)s", secrets))
    return handler
