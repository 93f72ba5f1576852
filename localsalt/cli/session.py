"""What every command does first and last: config, logging, and errors as one masked line."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable
from typing import Any

from localsalt.core.config import Config
from localsalt.core.config.load import load_config
from localsalt.core.errors import LocalsaltError, describe
from localsalt.core.logs import start_logging
from localsalt.core.redact import Secrets

log = logging.getLogger("localsalt")
_INTERRUPTED = 130


class Session:
    def __init__(self, show_tracebacks: bool = False) -> None:
        self.secrets = Secrets()
        self.show_tracebacks = show_tracebacks

    def configure(self, folder: str | None, **overrides: Any) -> Config:
        config = load_config(folder, **overrides)
        for secret in config.settings.secrets:
            self.secrets.add(secret)
        file = overrides.get("log_file") or config.log_file
        start_logging(self.secrets, config["log_level"], file, config["log_level_logfile"])
        for warning in config.warnings:
            log.warning("%s", warning)
        if config.needless:
            log.info(
                "options that are needless, and have no effect: %s", ", ".join(config.needless)
            )
        return config

    def guard(self, command: Callable[[], int], on_error: int = 1) -> int:
        """The command's exit status. Nothing escapes as a traceback, which could hold a secret."""
        start_logging(self.secrets)
        try:
            status = command()
            if sys.stdout:  # so that a reader that has gone is noticed here, and not at exit
                sys.stdout.flush()
            return status
        except KeyboardInterrupt:
            print("interrupted", file=sys.stderr)
            return _INTERRUPTED
        except BrokenPipeError:  # the reader, such as `head`, has seen enough
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 1
        except Exception as error:
            log.log(logging.CRITICAL if self.show_tracebacks else logging.DEBUG, "", exc_info=True)
            self.complain(error)
            return on_error

    def complain(self, error: Exception) -> None:
        expected = isinstance(error, LocalsaltError | OSError)
        advice = "" if expected else " (`-l debug` shows where)"
        print(self.secrets.mask(f"error: {describe(error)}{advice}"), file=sys.stderr)
