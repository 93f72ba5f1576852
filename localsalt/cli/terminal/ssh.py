"""The terminal side of `localsalt ssh`."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterable
from functools import partial
from typing import Any, NamedTuple

from localsalt.cli import output
from localsalt.core.config import Config
from localsalt.core.config.settings import parse_duration
from localsalt.core.errors import Location, UsageError, suggestion
from localsalt.core.limits import MAX_FILE_SIZE
from localsalt.core.redact import Secrets
from localsalt.engine.job import Call, parse_call
from localsalt.gitops.minion import new_context
from localsalt.tools.enroll.grains import parse_grains
from localsalt.tools.ssh.parallel import in_parallel
from localsalt.tools.ssh.payload import Enroll
from localsalt.tools.ssh.prepare import prepared
from localsalt.tools.ssh.roster import ACCEPT_NEW, Roster
from localsalt.tools.ssh.session import Answer, SshJob, run_session

_ENROLL_ONLY = ("identity", "allowed_signers", "status_repo", "id", "no_start", "grain")


class Options(NamedTuple):
    target: str
    words: list[str]
    pcre: bool = False
    listed: bool = False
    raw: bool = False
    roster_file: str | None = None
    repo: str | None = None
    ref: str | None = None
    tarball: str | None = None
    ssh_config: str | None = None
    max_procs: int = 25
    timeout: str | None = None
    out: str | None = None
    state_output: str | None = None
    show_secrets: bool = False
    enroll: str | None = None
    identity: str | None = None
    allowed_signers: str | None = None
    status_repo: str | None = None
    id: str | None = None
    no_start: bool = False
    grain: list[str] | None = None
    user: str | None = None
    priv: str | None = None
    sudo: bool = False
    accept_host_key: bool = False


def run(config: Config, secrets: Secrets, options: Options) -> int:
    """0 if every host succeeded, 1 if any gave no return, else 2."""
    task, style, seconds = _task(options), _style(config, options), _seconds(config, options)
    if isinstance(task, Call):
        config = _with_repo(config, options)
    flags = {"user": options.user, "priv": options.priv, "sudo": options.sudo or None}
    roster = Roster(new_context(config, secrets), options.roster_file, flags)
    kind = "pcre" if options.pcre else "list" if options.listed else "glob"
    entries = roster.select(options.target, kind)
    if options.accept_host_key:
        entries = [it._replace(ssh_options=(*it.ssh_options, ACCEPT_NEW)) for it in entries]
    if options.id and len(entries) > 1:
        raise UsageError(f"--id is for one host, and {len(entries)} match")
    job = SshJob(config, secrets, task, options.ssh_config)
    job = prepared(job, entries, [roster.path, *roster.key_files()], options.tarball)
    answers = in_parallel(entries, partial(run_session, job), options.max_procs, seconds)
    with contextlib.closing(answers):
        return _report(answers, style)


def _task(options: Options) -> Call | Enroll | str:
    if options.pcre and options.listed:
        raise UsageError("give -E or -L, not both")
    if options.enroll is not None:
        if options.words or options.raw or options.repo:
            raise UsageError("--enroll takes no function, -r or --repo")
        return _enrolling(options)
    for name in _ENROLL_ONLY:
        if getattr(options, name):
            raise UsageError(f"--{name.replace('_', '-')} goes with --enroll")
    if not options.words:
        raise UsageError("name a function, such as test.ping or state.apply, or give --enroll URL")
    if options.raw:
        return " ".join(options.words)
    return parse_call(options.words, unmask=options.show_secrets)


def _enrolling(options: Options) -> Enroll:
    given = {name: getattr(options, name) for name in ("ref", *_ENROLL_ONLY)}
    given |= {"url": options.enroll, "start": not given.pop("no_start")}
    if grains := given.pop("grain"):  # an older build, from --tarball, knows no such option
        parse_grains(grains)  # a mistake is told once, and before any host is dialled
        given["grains"] = list(grains)
    files = {}
    for name in ("identity", "allowed_signers"):
        if given[name] is not None:
            with open(given[name], "rb") as stream:
                files[name] = stream.read(MAX_FILE_SIZE + 1)
            if len(files[name]) > MAX_FILE_SIZE:
                raise UsageError("the file is too large to hold keys", Location(given[name]))
    return Enroll(given, files)


def _with_repo(config: Config, options: Options) -> Config:
    block = dict(config["localsalt"])
    if options.repo:
        config = config.overridden(file_client="local")
        block |= {"repo": options.repo, "ref": None}
    if options.ref and not block.get("repo"):
        raise UsageError("--ref needs a repository: give --repo, or set `repo` in the config")
    return config.overridden(localsalt=block | ({"ref": options.ref} if options.ref else {}))


def _seconds(config: Config, options: Options) -> float:
    if options.timeout is None:
        return config.settings.run_timeout
    try:
        return parse_duration(options.timeout) or float("inf")
    except ValueError as error:
        raise UsageError(f"--timeout: {error}") from None


def _style(config: Config, options: Options) -> output.Style:
    style = output.Style.of(config)
    outputter, mode = options.out or style.outputter, options.state_output or style.state_output
    if outputter not in (None, *output.OUTPUTTERS):
        hint = suggestion(str(outputter), output.OUTPUTTERS)
        raise UsageError(f"there is no outputter {outputter!r}{hint}")
    if mode.removesuffix("_id") not in output.STATE_MODES:
        raise UsageError(f"--state-output must be one of {', '.join(output.STATE_MODES)}")
    return style._replace(outputter=outputter, state_output=mode)


def _report(answers: Iterable[tuple[str, Answer]], style: output.Style) -> int:
    returns: dict[str, Any] = {}
    statuses, failed = set(), []
    for host_id, answer in answers:
        for warning in answer.warnings:
            _complain(f"warning: {host_id}: {warning}")
        returns[host_id] = {"error": answer.value} if answer.is_error else answer.value
        if answer.retcode:
            statuses.add(1 if answer.is_error else 2)
            failed.append(host_id)
        if style.outputter != "json":  # which is one document, so it comes last
            output.emit(format_answer(host_id, answer, style))
    if style.outputter == "json":
        indent = 4 if style.indent is None else style.indent
        output.emit(output.to_json(dict(sorted(returns.items())), indent))
    if failed:
        _complain(f"{len(failed)} of {len(returns)} hosts failed: {', '.join(sorted(failed))}")
    return min(statuses, default=0)


def format_answer(host_id: str, answer: Answer, style: output.Style) -> str:
    value = {"error": answer.value} if answer.is_error else answer.value
    outputter = style.outputter or answer.outputter or "nested"
    if outputter not in ("highstate", "nested"):
        return output.Style().paint("bold", output.format_return(value, outputter, style, host_id))
    try:
        return output.format_return(value, outputter, style, host_id)
    except (LookupError, TypeError, AttributeError, ArithmeticError):  # not the results of states
        return output.format_return(value, "nested", style, host_id)


def _complain(text: str) -> None:
    print(output.Style().paint("bold", " ".join(text.splitlines())), file=sys.stderr)
