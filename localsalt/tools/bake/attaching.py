"""Has the clones of an image attach to a Salt master. Each makes a key of its own."""

from __future__ import annotations

from collections.abc import Iterator

from localsalt.bus.master.options import parse_address
from localsalt.core.config.load import load_config
from localsalt.core.errors import UsageError
from localsalt.tools.bake.options import Options
from localsalt.tools.enroll.attachment import Attachment, parse_finger


def check(options: Options) -> None:
    """Before any work is done."""
    if options.masters and not options.enroll:
        raise UsageError("--master needs --enroll")
    if options.master_finger is not None and not options.masters:
        raise UsageError("--master-finger needs --master")
    _finger(options)
    for name in options.masters:
        try:
            parse_address(name)
        except ValueError as error:
            raise UsageError(f"--master: {error}") from None


def install(options: Options) -> Iterator[str]:
    """Inside the image. The master is not asked: the builder may have no way to it."""
    attachment = Attachment(load_config())
    if attachment.save(attachment.to_attach(options.masters, _finger(options))):
        yield f"Wrote {attachment.path}"


def _finger(options: Options) -> str | None:
    given = options.master_finger
    return None if given is None else parse_finger(given, "--master-finger")
