"""`salt-call`, with Salt's flags and exit statuses."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

from localsalt import SALT_VERSION, __version__
from localsalt.cli import output
from localsalt.cli.session import Session
from localsalt.core.config import Config
from localsalt.core.config.load import read_mapping
from localsalt.core.config.settings import files_are_remote
from localsalt.core.context import Context, Lazy, log
from localsalt.core.data import as_list, as_mapping, split_commas
from localsalt.core.errors import (
    ConfigError,
    LocalsaltError,
    Location,
    UnknownFunctionError,
    UsageError,
    suggestion,
)
from localsalt.core.logs import LEVELS
from localsalt.core.trigger import Returning, Trigger
from localsalt.engine.job import Call, parse_call, parse_value
from localsalt.gitops.runner import JobRunner, MaskedReturn

_UNKNOWN_FUNCTION = 255
_HELP_WIDTH = 78
_NO_REUSE = "render every file afresh"
_RETURNS_WITHIN = 10  # seconds
_UNSUPPORTED = "proxyid module-executors executor-opts priv resources cachedir tgt tgt-type"
_UNSUPPORTED += " enable-profiling profiling-path"
# Flags that add up when they are repeated.
_LISTS = ("module_dirs", "states_dir", "file_root", "pillar_root", "no_parse", "return")
# Flags that are config options by another name.
_OPTIONS = (
    "id",
    "output",
    "output_indent",
    "color",
    "state_output",
    "state_verbose",
    "state_output_diff",
    "log_level",
    "log_file",
    "log_level_logfile",
    "no_return_event",
    "reuse_rendering",
)


class _Unsupported(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *arguments: Any, **options: Any) -> None:
        parser.error(f"{self.option_strings[0]} is not supported")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "salt-call",
        "%(prog)s [options] FUNCTION [ARGUMENT | KEY=VALUE]...",
        "Run one execution function on this host.",
        # Left to find the width itself, argparse imports shutil at every start.
        formatter_class=partial(argparse.HelpFormatter, width=_HELP_WIDTH),
    )
    add = parser.add_argument
    release = ".".join(map(str, SALT_VERSION))
    add("words", nargs="*", help=argparse.SUPPRESS)
    add("--version", action="version", version=f"salt-call {release} (localsalt {__version__})")
    add("-V", "--versions-report", action="store_true", help="show the versions of the libraries")
    add("-c", "--config-dir", metavar="DIR", help="the config folder; default: /etc/salt")
    add("--saltfile", metavar="FILE", help="default flags; else ./Saltfile or ~/.salt/Saltfile")
    add("-g", "--grains", action="store_true", help="show the grains")
    add("-d", "--doc", "--documentation", action="store_true", help="show a function's manual")
    add("-m", "--module-dirs", action="append", metavar="DIR", help="more execution modules")
    add("--states-dir", action="append", metavar="DIR", help="more state modules")
    add("--file-root", action="append", metavar="DIR", help="a state tree; repeat it for more")
    add("--pillar-root", action="append", metavar="DIR", help="a pillar tree; repeat it for more")
    add("--id", help="this host's id")
    add("--skip-grains", action="store_true", help="detect no grains")
    add("--no-parse", action="append", metavar="KEY,...", help="arguments to keep as text")
    add("--args-stdin", action="store_true", help="read more arguments, one a line")
    add("--retcode-passthrough", action="store_true", help="exit with the function's own status")
    add("--metadata", action="store_true", help="show the call beside its return value")
    add("--set-metadata", metavar="DATA", help="more for --metadata to show")
    add("--show-secrets", action="store_true", help="do not mask secrets in the output")
    add("--return", action="append", metavar="NAME,...", help="send the return to returners too")
    add("--hard-crash", action="store_true", help="show a traceback for an error")
    add("--no-reuse", dest="reuse_rendering", action="store_false", default=None, help=_NO_REUSE)
    _add_output_flags(parser)
    add("--no-return-event", action="store_true", default=None, help="tell no bus or master")
    add("--local", action="store_true", help="use this host's own sources, and dial no master")
    add("--master", metavar="HOST[:PORT]", help="use this master in place of the configured ones")
    add("--refresh-grains-cache", action="store_true", help="grains are always fresh")
    add("-t", "--timeout", metavar="SECONDS", help="has no effect; set fetch_timeout")
    for name in _UNSUPPORTED.split():
        add(f"--{name}", nargs="?", action=_Unsupported, help=argparse.SUPPRESS)
    return parser


def _add_output_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("output").add_argument
    modes = [f"{mode}{suffix}" for mode in output.STATE_MODES for suffix in ("", "_id")]
    add("--out", "--output", dest="output", choices=output.OUTPUTTERS, help="the output's format")
    add(
        "--out-indent",
        "--output-indent",
        dest="output_indent",
        type=int,
        metavar="N",
        help="indent it by N spaces",
    )
    add("--out-file", "--output-file", metavar="FILE", help="write it to this file")
    add("--out-file-append", "--output-file-append", action="store_true", help="add to that file")
    add(
        "--no-color",
        "--no-colour",
        dest="color",
        action="store_false",
        default=None,
        help="use no colour",
    )
    add("--force-color", "--force-colour", action="store_true", help="use colour even in a pipe")
    add(
        "--state-output",
        "--state_output",
        choices=modes,
        metavar="|".join(output.STATE_MODES),
        help="how much to show of each state",
    )
    add(
        "--state-verbose",
        "--state_verbose",
        type=lambda text: bool(parse_value(text)),
        metavar="BOOL",
        help="false hides the states that succeeded with no change",
    )
    add(
        "--output-diff",
        dest="state_output_diff",
        action="store_true",
        default=None,
        help="show only the states that changed or failed",
    )
    add("-l", "--log-level", choices=LEVELS, metavar="LEVEL", help="how much to log")
    add("--log-file", metavar="FILE", help="write the log to this file too")
    add(
        "--log-file-level",
        dest="log_level_logfile",
        choices=LEVELS,
        metavar="LEVEL",
        help="the level for that file",
    )


def run(argv: list[str]) -> int:
    session = Session(show_tracebacks="--hard-crash" in argv)
    return session.guard(lambda: _call(session, _flags(argv)))


def _flags(argv: list[str]) -> argparse.Namespace:
    parser = _parser()
    flags = _parse(parser, argv)
    defaults = _saltfile(flags)
    if defaults:
        parser.set_defaults(**{key: it for key, it in defaults.items() if key not in _LISTS})
        flags = _parse(parser, argv)
    if flags.args_stdin:
        flags = _parse(parser, argv + sys.stdin.read().splitlines())
    for key in _LISTS:
        setattr(flags, key, getattr(flags, key) or list(map(str, as_list(defaults.get(key)))))
    if flags.grains and flags.words:
        parser.error("--grains shows the grains, so it cannot go with a function")
    if flags.grains or flags.versions_report:
        flags.words = ["grains.items" if flags.grains else "test.versions_report"]
    elif flags.doc:
        flags.words = ["sys.doc", *flags.words]
    if flags.local and flags.master:
        parser.error("--local dials no master, so it cannot go with --master")
    if not flags.words:
        parser.error("name a function, such as test.ping or state.apply")
    return flags


def _saltfile(flags: argparse.Namespace) -> dict[str, Any]:
    """The `salt-call` section of a Saltfile: defaults for the flags, by their long names."""
    named = flags.saltfile or os.environ.get("SALT_SALTFILE")
    if named and not os.path.isfile(named):
        raise ConfigError("there is no such Saltfile", Location(named))
    usual = ("Saltfile", os.path.expanduser("~/.salt/Saltfile"))
    file = named or next(filter(os.path.isfile, usual), None)
    section = (read_mapping(file).get("salt-call") or {}) if file else {}
    defaults = {str(key).replace("-", "_"): value for key, value in as_mapping(section).items()}
    if defaults.pop("no_color", False):
        defaults["color"] = False
    known = vars(flags).keys() - _UNSUPPORTED.replace("-", "_").split()
    for key in defaults.keys() - known:
        raise ConfigError(
            f"salt-call has no flag {key!r}{suggestion(key, known)}", Location(str(file))
        )
    return defaults


def _parse(parser: argparse.ArgumentParser, argv: list[str]) -> argparse.Namespace:
    end = argv.index("--") if "--" in argv else len(argv)
    flags = parser.parse_intermixed_args(argv[:end])
    flags.words += argv[end + 1 :]
    return flags


def _overrides(flags: argparse.Namespace) -> dict[str, Any]:
    given = {key: getattr(flags, key) for key in _OPTIONS}
    for key, folders in (("file_roots", flags.file_root), ("pillar_roots", flags.pillar_root)):
        if folders:
            given[key] = {"base": list(map(os.path.abspath, folders))}
    given["states_dirs"] = flags.states_dir or None
    given["module_dirs"] = _listed(flags.module_dirs) or None
    if flags.local:
        given |= {"file_client": "local", "use_master_when_local": False}
    elif flags.master:
        given |= {"master": flags.master, "master_type": "str", "use_master_when_local": True}
    return {key: value for key, value in given.items() if value is not None}


def _listed(values: list[str]) -> list[str]:
    """The items of a flag that may be repeated, and may hold commas."""
    return [item for value in values for item in split_commas(value)]


def _idle_flags(flags: argparse.Namespace, config: Config) -> Iterator[str]:
    """What to say of each flag that has no effect on this call."""
    if flags.timeout is not None:
        yield "--timeout has no effect; set `localsalt: fetch_timeout`"
    if flags.log_level_logfile and not config["log_file"]:
        yield "--log-file-level has no effect without --log-file, or the option log_file"
    if flags.file_root and "roots" not in config["fileserver_backend"]:
        yield "--file-root has no effect, because fileserver_backend lacks roots"
    if flags.out_file_append and not flags.out_file:
        yield "--out-file-append has no effect without --out-file"


def _call(session: Session, flags: argparse.Namespace) -> int:
    session.show_tracebacks = flags.hard_crash  # which a Saltfile can set too
    config = session.configure(flags.config_dir, **_overrides(flags))
    if (flags.file_root or flags.pillar_root) and files_are_remote(config):
        raise UsageError("--file-root and --pillar-root need --local: files are the master's")
    for warning in _idle_flags(flags, config):
        log.warning("%s", warning)
    returning = _returning(flags)
    runner = JobRunner(config, session.secrets, Trigger.CALL, returning=returning)
    call = parse_call(flags.words, _listed(flags.no_parse), flags.show_secrets)
    ctx = runner.context()
    if flags.skip_grains:
        ctx = ctx._replace(lazy_grains=Lazy(dict))
    for name in returning.names:  # a mistyped one is refused before anything is done
        from localsalt.engine import returners

        returners.find(ctx, name)
    style = output.Style.of(config, flags.force_color, to_terminal=not flags.out_file)
    if style.outputter not in (None, *output.OUTPUTTERS):
        raise UsageError(f"there is no outputter {style.outputter!r}", config.locate("output"))
    try:
        with runner.obeying_sigterm():
            returned = runner.run(call, ctx)
    except UnknownFunctionError as error:
        if not ctx.catalog.functions_of(ctx, "modules", call.function):
            session.complain(error)
            return _UNKNOWN_FUNCTION
        returned = _offers_of_module(ctx, call.function)
    if returned.outputter == "highstate" and not config.get("no_return_event"):
        _tell_master(ctx, call, returned)
    if flags.metadata:
        returned = _with_metadata(ctx, call, returned, flags)
    outputter = style.outputter or returned.outputter or "nested"
    text = output.format_return(returned.value, outputter, style)
    output.emit(text, flags.out_file, flags.out_file_append)
    if flags.retcode_passthrough:
        return returned.retcode % 256 or int(bool(returned.retcode))
    return int(bool(returned.retcode))


def _returning(flags: argparse.Namespace) -> Returning:
    names = _listed(vars(flags)["return"])
    if flags.set_metadata is None:
        return Returning(names)
    return Returning(names, {"metadata": parse_value(flags.set_metadata)})


def _offers_of_module(ctx: Context, module: str) -> MaskedReturn:
    """The answer to a module's bare name: the manuals of its functions, as a failed call."""
    manuals = {module: f"{module!r} is a module; name one of its functions"}
    return MaskedReturn(manuals | ctx.call("sys.doc", f"{module}.*"), 1, "nested")


def _tell_master(ctx: Context, call: Call, returned: MaskedReturn) -> None:
    """Put a run of the master's states in its job cache."""
    if not (ctx.lazy_sources.loaded and (master := ctx.sources.master)):
        return
    job: dict[str, Any] = {"fun": call.function, "fun_args": call.args}
    job |= {"return": returned.value, "retcode": returned.retcode}
    try:
        with master.channel.within(_RETURNS_WITHIN) as channel:
            channel.ask("_return", jid="req", out="highstate", **ctx.secrets.mask_data(job))
    except LocalsaltError as error:
        ctx.warn(f"the result is not in the master's job cache: {error}")


def _with_metadata(
    ctx: Context, call: Call, returned: MaskedReturn, flags: argparse.Namespace
) -> MaskedReturn:
    name, *words = flags.words
    described = {"fun": name, "fun_args": words, "id": ctx.config.id, "retcode": returned.retcode}
    if flags.set_metadata is not None:
        described["metadata"] = parse_value(flags.set_metadata)
    if not call.shows_secrets:
        described = ctx.secrets.mask_data(described)
    return MaskedReturn(described | {"return": returned.value}, returned.retcode, "nested")
