"""The terminal side of `localsalt apply`."""

from __future__ import annotations

import os
import shutil
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from localsalt.cli import output
from localsalt.cli.output.highstate import color_of
from localsalt.cli.output.nested import nested_lines
from localsalt.core.config import Config
from localsalt.core.config.settings import files_are_remote
from localsalt.core.context import Context, log
from localsalt.core.errors import LocalsaltError, SourceError, TrustError, UsageError, describe
from localsalt.core.meanwhile import expect_states
from localsalt.core.redact import Secrets
from localsalt.core.state_tag import function_of, id_of
from localsalt.core.trigger import Trigger
from localsalt.gitops.cycle import Request
from localsalt.gitops.reasons import Reason, code_of
from localsalt.gitops.report import Report
from localsalt.gitops.runner import JobRunner
from localsalt.host.locks import exclusive_run
from localsalt.render.caches import templates_folder

_LABELS = {"cyan": "changed", "yellow": "would change", "red": "failed"}
_STATUS_COLORS = ("green", "red", "red", "yellow")


class Options(NamedTuple):
    repo: str | None = None
    ref: str | None = None
    test: bool = False
    json: bool = False
    queue: bool = False
    retry: bool = False
    show_secrets: bool = False
    now: bool = False
    accept_rewrite: bool = False
    reboot: bool = False
    sls: tuple[str, ...] = ()  # in place of what the top file gives

    @property
    def names_a_bundle(self) -> bool:
        return self.repo is not None and os.path.isfile(self.repo)


def run(
    config: Config, secrets: Secrets, options: Options, trigger: Trigger = Trigger.APPLY
) -> int:
    stored, config = config, _with_repo(config, options)
    style = output.Style.of(config)

    def mask(data: Any) -> Any:
        return data if options.show_secrets else secrets.mask_data(data)

    progress = Progress(style, mask, quiet=options.json)

    def follow(ctx: Context) -> None:
        ctx.run.on_progress = progress.update

    progress.show("Fetching and compiling")
    expect_states(with_templates=os.path.isdir(templates_folder(config)))
    runner = JobRunner(config, secrets, trigger)
    request = Request(trigger, options.test, {}, follow, options.queue, options.retry, options.now)
    request = request._replace(may_reboot=options.reboot)
    try:
        with runner.obeying_sigterm():
            if options.sls:
                report = _apply_named(runner, options, follow)
            elif options.names_a_bundle:
                report = _converge_on_bundle(runner, request, options)
            else:
                report = runner.converge(request)
    finally:
        progress.show("")
    if options.json:
        output.emit(output.to_json(output.plain(mask(report.as_data()))))
    elif report.error:
        print(style.paint("red", mask(report.summary())), file=sys.stderr)
    else:
        lines = mask([*report.explanation(), report.summary()])
        output.emit(style.paint(_STATUS_COLORS[report.exit_status], "\n".join(lines)))
    if options.ref and report.revision and not (report.test or report.error or report.reason):
        from localsalt.gitops.revisions.channels.by_hand import warning_of_the_next_poll

        if warning := warning_of_the_next_poll(stored, report.revision[0]):
            log.warning("%s", warning)
    return report.exit_status


def _apply_named(runner: JobRunner, options: Options, follow: Callable[[Context], None]) -> Report:
    """Run some SLS files as `state.apply` does. A part is no ground to judge a revision on."""
    from localsalt.engine.job import Call
    from localsalt.gitops.revisions.ledger import pins_of

    if options.names_a_bundle or options.retry or options.now or options.reboot:
        raise UsageError("a bundle, --retry, --now and --reboot are for a whole run, not SLS names")
    started, ctx = time.monotonic(), runner.context()
    follow(ctx)
    runner.adopt(ctx)  # again, since `follow` has replaced its observer
    arguments = {"test": True} if options.test else {}
    call = Call("state.apply", [",".join(options.sls)], arguments, options.show_secrets)
    returned = runner.run(call, ctx, options.queue)
    pins = ctx.sources.revision if ctx.lazy_sources.loaded else []
    report = Report(
        pins_of(pins),
        fetch_problem=next((pin.stale for pin in pins if pin.stale), None),
        warnings=ctx.run.warnings,
        events=ctx.run.events,
        seconds=time.monotonic() - started,
        test=bool(options.test or runner.config["test"]),
    )
    if isinstance(returned.value, list):
        return report._replace(error="; ".join(returned.value))
    return report._replace(results=returned.value, succeeded=not returned.retcode)


def _converge_on_bundle(runner: JobRunner, request: Request, options: Options) -> Report:
    from localsalt.gitops.revisions.bundled import taken

    config, path = runner.config, str(options.repo)
    test = bool(options.test or config["test"])
    try:
        with (
            exclusive_run(config, "a highstate (apply)", options.queue),
            taken(config, runner.secrets, path, test, options.accept_rewrite) as bundle,
        ):
            # Whoever brings a bundle has chosen its time, and no other host can be asked.
            return runner.converge(request._replace(bundle=bundle, skip_wait=True))
    except (LocalsaltError, OSError) as error:
        cause = code_of(error) if isinstance(error, SourceError | TrustError) else Reason.ERROR
        return Report(error=describe(error), cause=cause, test=test)


def _with_repo(config: Config, options: Options) -> Config:
    if options.names_a_bundle:
        if options.ref:
            raise UsageError("--ref is not for a bundle, which has its own; give it to `bundle`")
        return config
    if options.accept_rewrite:
        raise UsageError("--accept-rewrite is for a bundle; run `localsalt accept-rewrite`")
    block = dict(config["localsalt"])
    if options.repo:
        block |= {"repo": options.repo, "ref": None}  # a configured ref is another repository's
    if options.ref:
        if not block.get("repo"):
            raise UsageError("--ref needs a repository: give its URL, or set `repo` in the config")
        block["ref"] = options.ref
    # A repository named here stands in for a master's files too.
    own_files = {"file_client": "local"} if options.repo else {}
    if options.ref and files_are_remote(config) and not options.repo:
        raise UsageError("--ref needs a repository, and this host's files are the master's")
    return config.overridden(localsalt=block, **own_files)


class Progress:
    """A line for each state that changes or fails and, on a terminal, one for the state at work."""

    def __init__(self, style: output.Style, mask: Callable[[Any], Any], quiet: bool) -> None:
        self._style = style
        self._mask = mask
        self._quiet = quiet
        self._live = sys.stderr.isatty()

    def show(self, activity: str) -> None:
        if self._live:
            line = output.Style().paint("bold", " ".join(activity.split()))
            # The cursor goes back to the start, so that a warning writes over the line.
            sys.stderr.write(f"\r\033[K{line[: shutil.get_terminal_size().columns - 1]}\r")
            sys.stderr.flush()

    def update(self, done: int, total: int, tag: str, result: dict[str, Any] | None) -> None:
        if result is None:
            if self._live:
                self.show(self._mask(f"[{done + 1}/{total}] {function_of(tag)} {id_of(tag)}"))
            return
        self.show("")
        color = color_of(result)
        if color in _LABELS and not self._quiet:
            result = self._mask(result)
            title = f"{_LABELS[color]}: {function_of(tag)} {result['__id__']}"
            details = [result["comment"]] if color == "red" or not result["changes"] else []
            details += [result["changes"]] if result["changes"] and color != "cyan" else []
            lines = [line for detail in details for line in nested_lines(detail, self._style, 4)]
            output.emit("\n".join([self._style.paint(color, title), *lines]))
