"""Turns `schedule`, `startup_states`, `poll` and `interval` into jobs."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Collection, Iterator
from datetime import UTC, datetime
from typing import Any, TypeVar

from localsalt.core.config import Config
from localsalt.core.data import as_list, split_commas
from localsalt.core.errors import ConfigError, describe, suggestion
from localsalt.core.trigger import Returning, Trigger
from localsalt.engine.schedule.jobs import HIGHSTATE, Job, Task, new_task
from localsalt.engine.schedule.moments import Moment, parse_moment, parse_usual_moment
from localsalt.engine.schedule.timing import (
    Cron,
    Every,
    Limits,
    Moments,
    Window,
    parse_cron,
    splay_offset,
)

T = TypeVar("T")
Phrases = Callable[[str], str | None]  # what a phrase of `whens` stands for

PREFIX = "schedule:"  # of the names of its jobs

UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400}
CALENDARS = ("cron", "when", "once")
_FUNCTION_KEYS = ("function", "func", "fun")
_INHERITED = ("splay", "skip_during_range")  # given beside the jobs, they are every job's default
_OPTIONS = (
    *(*_FUNCTION_KEYS, "args", "kwargs", *UNITS, *CALENDARS, "once_fmt", *_INHERITED),
    *("range", "after", "until", "run_after_skip_range", "maxrunning", "run_on_start"),
    *("enabled", "dry_run", "name", "metadata", "jid_include", "return_job"),
    *("returner", "return_config", "return_kwargs"),
)
_REFUSED = {
    "run_explicit": "add a job with `when`",
    "skip_explicit": "use skip_during_range",
    "skip_function": "add a job with `range`",
}
_LARGEST_NUMBER = 10**9


def read_jobs(config: Config, phrases: Phrases = lambda phrase: None) -> list[Job]:
    """Every enabled job, or a `ConfigError` for the first thing that is wrong."""
    shared, names = _entries(config)
    jobs = (_enabled_job(name, shared, phrases) for name in names)
    return [*own_jobs(config), *filter(None, jobs)]


def usable_jobs(
    config: Config,
    phrases: Phrases,
    problems: list[str],
    phrases_pending: bool,
    only: Collection[Any] | None = None,
) -> list[Job]:
    """The schedule's enabled jobs. Each that is wrong is left out, and added to `problems`."""
    try:
        shared, names = _entries(config)
    except ConfigError as error:
        problems.append(str(error))
        return []
    jobs = []
    for name in names:
        if only is not None and name not in only:
            continue
        try:
            if phrases_pending:
                _enabled_job(name, shared, any_phrase)
                with contextlib.suppress(ConfigError):  # its phrase may yet be defined
                    jobs.append(_enabled_job(name, shared, phrases))
            else:
                jobs.append(_enabled_job(name, shared, phrases))
        except ConfigError as error:
            problems.append(str(error))
        except Exception as error:  # whatever a pillar holds, the agent goes on
            problems.append(str(shared.error(f"{name}: {describe(error)}", name)))
    return [job for job in jobs if job]


def read_job(config: Config, name: Any, phrases: Phrases) -> Job:
    """One job of the schedule, enabled or not."""
    shared = _Block(config, config["schedule"], ("schedule",))
    return _job(name, _block_of(name, shared), shared, phrases)


def any_phrase(phrase: str) -> str:
    """Take every phrase for midnight, to check a job without knowing `whens`."""
    return "00:00"


def own_jobs(config: Config) -> list[Job]:
    """The jobs of `startup_states`, `interval` and `poll`, which no schedule has a say in."""
    return [*_startup_job(config), *_periodic_jobs(config)]


def _startup_job(config: Config) -> Iterator[Job]:
    name = "startup_states"
    kind = config[name]
    if not kind:
        return
    if kind == "highstate":
        task = Task(HIGHSTATE, [], {}, Trigger.STARTUP)
    elif kind in ("sls", "top"):
        key = "sls_list" if kind == "sls" else "top_file"
        if not config[key]:
            raise config.error(f"{name}: {kind} needs {key}", name)
        task = Task(f"state.{kind}", [config[key]], {}, Trigger.STARTUP)
    else:
        raise config.error(f"{name} must be highstate, sls or top, not {kind!r}", name)
    offset = splay_offset(config.id, name, 0, config.settings.splay)
    yield Job(name, task, None, offset, run_on_start=True)


def _periodic_jobs(config: Config) -> Iterator[Job]:
    settings = config.settings
    for name, period, spread in (
        ("interval", settings.interval, min(settings.splay, settings.interval)),
        ("poll", settings.poll, settings.poll),
    ):
        if period:
            offset = splay_offset(config.id, name, 0, spread)
            yield Job(
                name,
                Task(HIGHSTATE, [], {}, Trigger(name)),
                Every(period),
                offset,
                run_on_start=True,
            )


def _entries(config: Config) -> tuple[_Block, list[Any]]:
    """The schedule, and the names of its jobs; none while it is turned off."""
    shared = _Block(config, config["schedule"], ("schedule",))
    if not shared.get("enabled", _flag, True):
        return shared, []
    shared.refuse("skip_function")
    return shared, [name for name in shared.options if name not in ("enabled", *_INHERITED)]


def _enabled_job(name: Any, shared: _Block, phrases: Phrases) -> Job | None:
    block = _block_of(name, shared)
    if block.get("enabled", _flag, True) and not block.get("dry_run", _flag, False):
        return _job(name, block, shared, phrases)
    return None


def _block_of(name: Any, shared: _Block) -> _Block:
    if not isinstance(options := shared.options.get(name), dict):
        raise shared.error(f"{name} must be a mapping with a function and its times", name)
    return _Block(shared.config, options, ("schedule", name))


class _Block:
    """A mapping in the config, whose errors name their line."""

    def __init__(self, config: Config, options: dict[Any, Any], path: tuple[Any, ...]) -> None:
        self.config = config
        self.options = {key: value for key, value in options.items() if value is not None}
        self._path = path

    def get(self, key: str, parse: Callable[[Any], T], default: T) -> T:
        if key not in self.options:
            return default
        try:
            return parse(self.options[key])
        except (ValueError, OverflowError) as error:
            raise self.error(f"{key}: {error}", key) from None

    def refuse(self, key: str) -> None:
        if self.options.get(key):
            raise self.error(f"{key} is not supported: {_REFUSED[key]}", key)

    def error(self, cause: str, *key: Any) -> ConfigError:
        return self.config.error(f"{': '.join(map(str, self._path))}: {cause}", *self._path, *key)


def _job(entry: Any, block: _Block, shared: _Block, phrases: Phrases) -> Job:
    name = f"{PREFIX}{entry}"
    _check_keys(block)
    splay_from = block if "splay" in block.options else shared
    skip_from = block if "skip_during_range" in block.options else shared
    task = _task(block)
    timing = _timing(block, phrases)
    return Job(
        name,
        task,
        timing,
        offset=splay_offset(block.config.id, name, *splay_from.get("splay", _splay, (0.0, 0.0))),
        run_on_start=block.get("run_on_start", _flag, isinstance(timing, Every)),
        maxrunning=block.get("maxrunning", _count, 1),
        limits=Limits(
            block.get("range", _window, None),
            block.get("after", _moment, None),
            block.get("until", _moment, None),
            skip_from.get("skip_during_range", _skip_window, None),
        ),
        run_after_skip_range=block.get("run_after_skip_range", _flag, False),
        note=", ".join(
            f"{key} {block.options[key]}"
            for key in ("name", "metadata")
            if block.options.get(key, entry) != entry
        ),
        metadata=block.options.get("metadata"),
        return_job=block.get("return_job", _flag, True),
        returning=_returning(entry, block),
    )


def _returning(entry: Any, block: _Block) -> Returning:
    own: list[str] = block.get("returner", _names, [])
    names = own + split_commas(block.config.get("schedule_returner"))
    fields = {
        "schedule": str(entry),
        "metadata": block.options.get("metadata"),
        "ret_config": block.get("return_config", str, None),
        "ret_kwargs": block.get("return_kwargs", _keywords, None),
    }
    return Returning(names, {key: value for key, value in fields.items() if value is not None})


def _names(value: Any) -> list[str]:
    if not all(isinstance(name, str) for name in as_list(value)):
        raise ValueError(f"expected a name or a list of names, not {value!r}")
    return split_commas(value)


def _check_keys(block: _Block) -> None:
    for key in block.options:
        if key in _REFUSED:
            block.refuse(key)
        elif key not in _OPTIONS:
            raise block.error(f"unknown option {key!r}{suggestion(str(key), _OPTIONS)}", key)
    if not block.get("jid_include", _flag, True):
        cause = "jid_include: False is not supported: every run counts towards maxrunning"
        raise block.error(cause, "jid_include")
    if "once_fmt" in block.options and "once" not in block.options:
        raise block.error("once_fmt needs once", "once_fmt")


def _task(block: _Block) -> Task:
    key = next((key for key in _FUNCTION_KEYS if key in block.options), None)
    if key is None:
        raise block.error("the job needs a function")
    function = block.get(key, _function, "")
    kwargs: dict[str, Any] = block.get("kwargs", _keywords, {})
    without_args = new_task(function, [], kwargs, Trigger.SCHEDULE)
    return block.get(
        "args", lambda args: new_task(function, _list(args), kwargs, Trigger.SCHEDULE), without_args
    )


def _timing(block: _Block, phrases: Phrases) -> Every | Cron | Moments:
    units = [key for key in UNITS if key in block.options]
    kinds = units[:1] + [key for key in CALENDARS if key in block.options]
    if len(kinds) > 1:
        raise block.error(f"{kinds[0]} and {kinds[1]} cannot be used together", kinds[1])
    if units:
        period = sum(block.get(key, _number, 0.0) * UNITS[key] for key in units)
        if not 0 < period <= _LARGEST_NUMBER:
            raise block.error("the time between runs must be above 0 and under 30 years", units[0])
        return Every(period)
    parsers: dict[str, Callable[[Any], Cron | Moments]] = {
        "cron": _cron,
        "when": lambda value: _when(value, phrases),
        "once": lambda value: _once(value, block.options.get("once_fmt", "%Y-%m-%dT%H:%M:%S")),
    }
    calendar = block.get(kinds[0], parsers[kinds[0]], None) if kinds else None
    if calendar is None:
        raise block.error(f"the job needs one of {', '.join([*UNITS, *CALENDARS])}")
    return calendar


def _cron(value: Any) -> Cron:
    try:
        return parse_cron(str(value))
    except ValueError as error:
        raise ValueError(f"{value!r} is not a usable cron expression: {error}") from None


def _when(value: Any, phrases: Phrases) -> Moments:
    moments = tuple(_time_or_phrase(item, phrases) for item in as_list(value))
    if not moments:
        raise ValueError("the list is empty")
    return Moments(moments)


def _time_or_phrase(item: Any, phrases: Phrases) -> Moment:
    """A time in a usual form, or else a phrase of `whens`, or else whatever dateutil reads."""
    if not isinstance(item, str):
        return _moment(item)
    with contextlib.suppress(ValueError):
        return _in_reach(parse_usual_moment(item))
    meaning = phrases(item)
    if meaning is not None:
        return _moment(meaning)
    try:
        return _moment(item)
    except ValueError as error:
        raise ValueError(f"{error}, or define it under whens in grains or pillar") from None


def _once(value: Any, form: Any) -> Moments:
    try:
        exact = datetime.strptime(str(value), str(form))
    except (ValueError, re.error):
        raise ValueError(f"{value!r} does not fit once_fmt, which is {form!r}") from None
    return Moments((_in_reach(Moment.at(exact)),))


def _moment(value: Any) -> Moment:
    if not isinstance(value, str):  # YAML reads 17:00 as 1020
        raise ValueError(f"expected a time, not {value!r}; put it in quotes")
    try:
        return _in_reach(parse_moment(value))
    except ValueError as error:
        raise ValueError(f"{value!r} is not a time: {error}") from None


def _in_reach(moment: Moment) -> Moment:
    if moment.year is not None and not 1970 <= moment.year < 9999:
        raise ValueError("the year must be from 1970 to 9998")
    return moment


def _window(value: Any, optional: tuple[str, ...] = ("invert",)) -> Window:
    _check_start_and_end(value, optional)
    start, end = _moment(value["start"]), _moment(value["end"])
    if (start.year is None) != (end.year is None):
        raise ValueError("give a full date in both start and end, or in neither")
    if start == end or (start.year and end.as_of(0, UTC) < start.as_of(0, UTC)):
        raise ValueError("end must come after start")
    return Window(start, end, _flag(value.get("invert", False)))


def _skip_window(value: Any) -> Window | None:
    return _window(value, optional=()) if value else None


def _splay(value: Any) -> tuple[float, float]:
    if not isinstance(value, dict):
        return 0, _number(value or 0)
    _check_start_and_end(value)
    start, end = _number(value["start"]), _number(value["end"])
    if end < start:
        raise ValueError("end must not be less than start")
    return start, end


def _check_start_and_end(value: Any, optional: tuple[str, ...] = ()) -> None:
    if not isinstance(value, dict) or not value.keys() >= {"start", "end"}:
        raise ValueError("expected a mapping with start and end")
    if unknown := value.keys() - {"start", "end", *optional}:
        key = next(iter(unknown))
        raise ValueError(f"unknown option {key!r}{suggestion(str(key), optional)}")


def _number(value: Any) -> float:
    if not re.fullmatch(r"\d+(\.\d+)?", str(value)) or float(value) > _LARGEST_NUMBER:
        raise ValueError(f"expected a number from 0 to {_LARGEST_NUMBER:,}, not {value!r}")
    return float(value)


def _count(value: Any) -> int:
    if not str(value).isdecimal() or int(value) < 1:
        raise ValueError(f"expected a whole number, 1 or more, not {value!r}")
    return int(value)


def _flag(value: Any) -> bool:
    if value not in (True, False):
        raise ValueError(f"expected True or False, not {value!r}")
    return bool(value)


def _function(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[\w-]+\.\w+", value):
        raise ValueError(f"expected a name such as state.apply, not {value!r}")
    return value


def _list(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise ValueError("expected a list")
    return value


def _keywords(value: Any) -> dict[str, Any]:
    if not isinstance(value, dict) or not all(isinstance(key, str) for key in value):
        raise ValueError("expected a mapping of names to values")
    return value
