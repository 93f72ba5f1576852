"""The terminal side of `localsalt bake`."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable
from json import loads
from typing import Any

from localsalt.cli import output
from localsalt.cli.terminal.apply import Progress
from localsalt.core.config import Config
from localsalt.core.context import Context
from localsalt.core.errors import UsageError, describe
from localsalt.core.logs import start_logging
from localsalt.core.redact import Secrets
from localsalt.core.state_tag import function_of
from localsalt.gitops.report import Report
from localsalt.tools.bake import attaching, root, sandbox
from localsalt.tools.bake.baking import Baked, bake
from localsalt.tools.bake.disk.working_copy import WorkingCopy
from localsalt.tools.bake.enter_root import as_outside
from localsalt.tools.bake.options import Options, config_for


def run(builder: Config, secrets: Secrets, options: Options, json: bool) -> int:
    attaching.check(options)
    if os.path.isfile(options.root):
        return _bake_disk(builder, secrets, options, json)
    options = options._replace(root=root.checked(options.root))
    if options.output is not None or options.in_place or options.grow or options.root_partition:
        raise UsageError(
            "--output, --in-place, --grow and --root-partition are for a disk; "
            "a folder is baked where it is"
        )
    config = config_for(builder, options)
    return _bake_folder(builder, config, secrets, options, output.emit if json else None)


def _bake_disk(builder: Config, secrets: Secrets, options: Options, json: bool) -> int:
    """The JSON waits until the disk is saved, since that may fail too."""
    steps: list[str] = []
    say = steps.append if json else output.emit
    config, copy = config_for(builder, options), WorkingCopy(options, say)
    with copy.made() as file, tempfile.TemporaryFile("w+") as report:

        def keep_report(text: str) -> None:
            print(text, file=report, flush=True)

        with copy.mounted(file) as point:
            inside = options._replace(root=root.checked(point, shown_as=options.root))
            inside = inside._replace(disk_files=[options.root, copy.output])
            status = _bake_folder(builder, config, secrets, inside, keep_report if json else None)
        is_kept = not status and not options.test
        if is_kept:
            copy.save(file)
        report.seek(0)
        reported = report.read()
    ending = f"Wrote {copy.output}" if is_kept else f"Wrote no disk; {options.root} is as it was"
    if not json:
        output.emit(ending)
    elif reported:
        data = loads(reported)
        data["steps"] = [*steps, *data["steps"], ending]
        output.emit(output.to_json(data | {"output": copy.output if is_kept else None}))
    return status


def _bake_folder(
    builder: Config,
    config: Config,
    secrets: Secrets,
    options: Options,
    take_json: Callable[[str], None] | None,
) -> int:
    """The report is printed, unless `take_json` wants it. That is called in another process."""
    style = output.Style.of(builder)
    progress = Progress(style, secrets.mask_data, quiet=take_json is not None)

    def follow(ctx: Context) -> None:
        ctx.run.on_progress = progress.update

    def work() -> int:
        start_logging(secrets, builder["log_level"])  # a log file would be opened in the image
        progress.show("Fetching and compiling")
        try:
            baked = bake(config, secrets, options, follow)
        except Exception as error:
            message = as_outside(describe(error))
            if options.disk_files:
                message = message.replace(options.root, options.disk_files[0])
            baked = Baked(Report(error=message), [])
        progress.show("")
        if take_json:
            take_json(output.to_json(output.plain(secrets.mask_data(_as_data(baked)))))
        else:
            _print(baked, style, secrets)
        return baked.report.exit_status

    # A dry run may write to a disk's copy, such as lists of packages: it is thrown away.
    return sandbox.run(options.root, options.test and not options.disk_files, work)


def _deferred(report: Report) -> list[dict[str, str]]:
    return [
        {
            "id": result["__id__"],
            "function": function_of(tag),
            "reason": result["comment"].rpartition("Deferred: ")[2],
        }
        for tag, result in report.results.items()
        if result.get("deferred")
    ]


def _as_data(baked: Baked) -> dict[str, Any]:
    return baked.report.as_data() | {"deferred": _deferred(baked.report), "steps": baked.steps}


def _print(baked: Baked, style: output.Style, secrets: Secrets) -> None:
    report, deferred = baked.report, _deferred(baked.report)
    if report.error:
        print(style.paint("red", secrets.mask(f"error: {report.error}")), file=sys.stderr)
        return
    for state in deferred:
        line = f"deferred: {state['function']} {state['id']}: {state['reason']}"
        output.emit(style.paint("yellow", secrets.mask(line)))
    summary = report.summary() + (f"; {len(deferred)} deferred" if deferred else "")
    lines = secrets.mask("\n".join([*baked.steps, summary]))
    output.emit(style.paint("red" if report.exit_status else "green", lines))
