"""The logger that Python written for Salt expects from `logging.getLogger`."""

from __future__ import annotations

import logging
from functools import partialmethod
from typing import Any

from localsalt.core.logs import LEVELS


class SaltLogger(logging.Logger):
    """Has Salt's three further levels, and takes its two further keywords."""

    garbage = partialmethod(logging.Logger.log, LEVELS["garbage"])
    trace = partialmethod(logging.Logger.log, LEVELS["trace"])
    profile = partialmethod(logging.Logger.log, LEVELS["profile"])

    def _log(self, *args: Any, **options: Any) -> None:
        options.pop("once", None)
        level = options.pop("exc_info_on_loglevel", None)
        if level is not None and self.isEnabledFor(LEVELS.get(level, level)):
            options["exc_info"] = True
        super()._log(*args, **options)


def offer_to_new_loggers() -> None:
    logging.setLoggerClass(SaltLogger)
