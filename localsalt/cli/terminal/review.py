"""`check`, `plan`, `explain`, `render` and `profile`."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from localsalt.cli.output.style import Style
from localsalt.cli.session import Session
from localsalt.cli.terminal import review_markdown, review_text
from localsalt.core.config import DEFAULT_DIR, Config
from localsalt.core.config.load import load_config
from localsalt.core.errors import ConfigError, LocalsaltError, UsageError
from localsalt.core.logs import start_logging
from localsalt.core.redact import Secrets
from localsalt.secrets.age import read_identities
from localsalt.tools.review import (
    checking,
    explaining,
    exporting,
    planning,
    rendering,
    salt_configs,
)
from localsalt.tools.review.profiles import Profile
from localsalt.tools.review.reviewer import Reviewer
from localsalt.tools.review.salt_configs import SaltConfig


class Options(NamedTuple):
    folder: str
    config_dir: str | None  # read only if the repository has no profiles
    overrides: Mapping[str, str]
    as_json: bool
    use_this_machine: bool
    sls: Sequence[str] = ()  # in place of what the top file gives
    salt_paths: Sequence[str] = ()  # of configs to compile with


def check(options: Options, strict: bool, allow_strays: bool = False) -> int:
    def command(reviewer: Reviewer) -> int:
        configs = list(reviewer.salt_configs)
        reviewer.allows_strays = allow_strays
        if options.config_dir:
            configs += _host_configs(options.config_dir)
        reviewer.this_machine = lambda: _this_machine(options, configs)
        checked = checking.check(reviewer, options.folder, configs)
        if options.as_json:
            _print_json(reviewer.secrets, checked.as_data(strict))
        else:
            _print(reviewer.secrets, review_text.checked(checked, Style.of(Config())))
        return 0 if checked.passes(strict) else 1

    return _run(options, command)


def plan(
    options: Options, base: str, head: str | None, markdown: bool, identity: str | None = None
) -> int:
    def command(reviewer: Reviewer) -> int:
        if markdown and options.as_json:
            raise UsageError("give only one of --markdown and --json")
        identities = read_identities(identity) if identity else []
        planned = planning.plan(reviewer, options.folder, base, head, identities)
        if options.as_json:
            _print_json(reviewer.secrets, planned.as_data())
        elif markdown:
            _print(reviewer.secrets, review_markdown.planned(planned))
        else:
            _print(reviewer.secrets, review_text.planned(planned, Style.of(Config())))
        return 0 if planned.complete else 1

    return _run(options, command)


def explain(options: Options, host: str, key: str) -> int:
    def command(reviewer: Reviewer) -> int:
        explained = explaining.explain(reviewer, options.folder, host, key)
        if options.as_json:
            _print_json(reviewer.secrets, explained.as_data())
        else:
            _print(reviewer.secrets, review_text.explained(explained))
        return 0

    return _run(options, command)


def render(options: Options, host: str, path: str) -> int:
    def command(reviewer: Reviewer) -> int:
        content, warnings = rendering.render(reviewer, options.folder, host, path)
        for warning in warnings:
            print(f"warning: {review_text.one_line(warning)}", file=sys.stderr)
        text = reviewer.secrets.mask(content.decode(errors="surrogateescape"))
        if sys.stdout.isatty():
            text = "\n".join(map(review_text.escaped, text.split("\n")))
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
        return 0

    return _run(options, command)


def profile(config: Config, secrets: Secrets, addresses: bool) -> int:
    sys.stdout.write(exporting.exported(config, secrets, addresses))
    return 0


def _host_configs(folder: str) -> list[SaltConfig]:
    """The minion's config in a folder and, unless it is root's alone, the master's."""
    found = [salt_configs.config_at(os.path.join(folder, "minion"))]
    with contextlib.suppress(ConfigError):
        found.append(salt_configs.config_at(os.path.join(folder, "master")))
    return found


def _this_machine(options: Options, judged: list[SaltConfig] | None = None) -> Profile:
    """With `judged`, an option that a host refuses is left out, and the config joins that list."""
    try:
        return exporting.this_machine(load_config(options.config_dir))
    except ConfigError as error:
        if not options.config_dir and "cannot be read" in error.cause:
            print(f"going on without the host's config: {error}", file=sys.stderr)
            return exporting.this_machine(Config(folder="/nonexistent"))
        folder = options.config_dir or os.environ.get("SALT_CONFIG_DIR") or DEFAULT_DIR
        if judged is None or not os.path.isdir(folder):
            raise
        minion = _host_configs(folder)[0]
        accepted = salt_configs.accepted(minion)
        if accepted == minion.options:
            raise
        judged.append(minion)
        return exporting.this_machine(Config(accepted, folder))


def _run(options: Options, command: Callable[[Reviewer], int]) -> int:
    session = Session()

    def run() -> int:
        # Warnings are part of the report, with their places.
        start_logging(session.secrets, options.overrides.get("log_level", "quiet"))
        try:
            reviewer = Reviewer(
                session.secrets, lambda: _this_machine(options), options.use_this_machine
            )
            reviewer.sls = options.sls
            given = map(salt_configs.given_configs, options.salt_paths)
            reviewer.use_configs([config for configs in given for config in configs])
            return command(reviewer)
        except LocalsaltError as error:
            raise LocalsaltError(review_text.one_line(error)) from error

    return session.guard(run)


def _print(secrets: Secrets, text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    print(secrets.mask(text).encode(encoding, "backslashreplace").decode(encoding))


def _print_json(secrets: Secrets, data: Any) -> None:
    print(json.dumps(secrets.mask_data(data), indent=2))
