"""Reads and checks `minion` and the files that it includes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

from localsalt.core import data
from localsalt.core.config import DEFAULT_DIR, Config
from localsalt.core.config.keys import DEFAULTS, OTHER_KEYS, OTHER_TYPES
from localsalt.core.config.settings import SAFEGUARDS
from localsalt.core.config.unsupported import REFUSED, check_unsupported
from localsalt.core.errors import ConfigError, Location, RenderError
from localsalt.core.limits import MAX_FILE_SIZE

_KINDS = {
    dict: "a mapping",
    list: "a list",
    str: "text",
    bool: "True or False",
    int: "a whole number",
}


def load_config(folder: str | None = None, **overrides: Any) -> Config:
    """The config in `folder`. Only the default folder may be missing."""
    folder = folder or os.environ.get("SALT_CONFIG_DIR")
    if folder and not os.path.isdir(folder):
        raise ConfigError("there is no such config folder", Location(folder))
    return _load(os.path.abspath(folder or DEFAULT_DIR), overrides)


def load_config_without(folder: str, file: str) -> Config:
    """The config as it would be if `file` were removed."""
    return _load(folder, {}, file)


def _load(folder: str, overrides: dict[str, Any], without: str | None = None) -> Config:
    given: dict[str, Any] = {}
    files: dict[str, str] = {}
    origins: dict[tuple[Any, ...], str] = {}
    for file, options in config_files(os.path.join(folder, "minion")):
        if file != without:
            data.update(given, options)
            files.update(dict.fromkeys(options, file))
            for key, value in options.items():
                if isinstance(value, dict):  # several files may each add to one block
                    origins.update({(key, name): file for name in value})
    # A key with nothing after it, such as a list whose items are commented out, is not set.
    given = {key: value for key, value in given.items() if value is not None or key not in DEFAULTS}
    if "environment" in given:
        given.setdefault("saltenv", given["environment"])
    config = Config(given | overrides, folder, files, origins)
    check_config(config)
    return config


def read_mapping(file: str) -> dict[str, Any]:
    """Read a YAML file of settings. A file that does not exist is empty."""
    try:
        with open(file, "rb") as stream:
            content = stream.read(MAX_FILE_SIZE + 1)
    except (FileNotFoundError, NotADirectoryError):
        if os.path.islink(file):
            raise ConfigError("it is a link to a file that is missing", Location(file)) from None
        return {}
    except OSError as error:
        raise ConfigError(f"cannot be read: {error.strerror}", Location(file)) from None
    if len(content) > MAX_FILE_SIZE:
        raise ConfigError(f"the file is larger than {MAX_FILE_SIZE >> 20} MiB", Location(file))
    from localsalt.core import saltyaml

    try:
        options = saltyaml.load(saltyaml.decode(content, file), file)
    except RenderError as error:
        raise ConfigError(error.cause, error.location) from None
    if not isinstance(options, dict | None):
        raise ConfigError("the file must hold `key: value` lines", Location(file, 1))
    return options or {}


def config_files(
    main: str, default_include: str = DEFAULTS["default_include"]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """The options of `main`, and of each file that it includes."""
    options = read_mapping(main)
    yield main, options
    patterns = data.as_list(options.get("default_include", default_include))
    yield from _included(main, patterns + data.as_list(options.get("include")), {main})


def _included(
    parent: str, patterns: list[Any], seen: set[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    import glob

    for pattern in patterns:
        folder = glob.escape(os.path.dirname(parent))
        for file in sorted(glob.glob(os.path.join(folder, os.path.expanduser(str(pattern))))):
            # It may hold a stale copy of the schedule, so `schedule.edits` weighs its entries.
            if file in seen or os.path.basename(file) == "_schedule.conf":
                continue
            seen.add(file)
            options = read_mapping(file)
            yield file, options
            yield from _included(file, data.as_list(options.get("include")), seen)


def check_config(config: Config) -> None:
    """Raise a `ConfigError` for the first option that a host refuses."""
    for key, value in config.given.items():
        if key in DEFAULTS:
            _check_type(config, key, value)
        elif key in SAFEGUARDS and key != "keyring":  # that one could be the user's own
            raise config.error(f"{key} has no effect here; indent it under `localsalt:`", key)
        elif key not in OTHER_KEYS and key not in REFUSED:
            _tell_of_unread(config, str(key))
    for key in ("file_roots", "pillar_roots"):
        for saltenv, folders in config[key].items():
            if not all(isinstance(folder, str) for folder in data.as_list(folders)):
                raise config.error(f"{key}: {saltenv} must be a list of folders", key, saltenv)
    key = "pillar_source_merging_strategy"
    if config[key] not in data.MERGE_STRATEGIES:
        raise config.error(f"{key} must be one of {', '.join(data.MERGE_STRATEGIES)}", key)
    check_unsupported(config)
    _ = config.settings


def _check_type(config: Config, key: str, value: Any) -> None:
    if DEFAULTS[key] is None and key not in OTHER_TYPES:
        return
    allowed = OTHER_TYPES.get(key, (type(DEFAULTS[key]),))
    if value is not None and not isinstance(value, allowed):
        raise config.error(f"{key} must be {_KINDS[allowed[0]]}", key)


def _tell_of_unread(config: Config, key: str) -> None:
    """Say that a key is one of Salt's options which has no effect, or looks like a misspelt one."""
    from localsalt.core.config import without_effect

    if without_effect.tell_of(config, key):
        return
    from difflib import get_close_matches

    # Stricter than other suggestions: most unknown keys are the user's own.
    known = [*DEFAULTS, *OTHER_KEYS, *REFUSED, *without_effect.names()]
    for close in get_close_matches(key, known, n=1, cutoff=0.87):
        where = config.locate(key)
        config.warnings.append(f"{where}: unknown option {key!r}; did you mean {close!r}?")
