import pytest

from localsalt.agent.jobs import Task
from localsalt.core.config import Config
from localsalt.core.config.load import load_config
from localsalt.core.errors import ConfigError
from localsalt.engine.schedule.reading import read_jobs


def jobs_of(**options):
    return read_jobs(Config({"id": "web1", **options}))


def error_of(folder, text):
    (folder / "minion").write_text(f"id: web1\n{text}\n")
    with pytest.raises(ConfigError) as raised:
        read_jobs(load_config(str(folder)))
    return str(raised.value).removeprefix(f"{folder}/")


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ("secnods: 5", "unknown option 'secnods'; did you mean 'seconds'?"),
        ("seconds: soon", "seconds: expected a number"),
        ("seconds: -5", "seconds: expected a number"),
        ("seconds: 0", "the time between runs must be above 0"),
        ("hours: 1|cron: '* * * * *'", "hours and cron cannot be used together"),
        ("when: 5pm|once: x", "when and once cannot be used together"),
        ("cron: '61 * * * *'", "cron: '61 * * * *' is not a usable cron expression"),
        ("cron: '0 0 30 2 *'", "there is no such date"),
        ("cron: '@reboot'", "not a usable cron expression"),
        ("cron: 'R * * * *'", "use splay"),
        ("when: 17:00", "when: expected a time, not 1020; put it in quotes"),
        ("when: [5pm, tea time]", "when: 'tea time' is not a time"),
        ("when: []", "the list is empty"),
        ("when: 0001-01-01", "the year must be"),
        ("once: tomorrow", "once: 'tomorrow' does not fit once_fmt"),
        ("days: 1|once_fmt: '%Y'", "once_fmt needs once"),
        ("days: 1|range: {start: 8am}", "range: expected a mapping with start and end"),
        ("days: 1|range: {start: 8am, end: 9am, invret: true}", "did you mean 'invert'?"),
        ("days: 1|range: {start: 2031-02-01, end: 2031-01-01}", "end must come after start"),
        ("days: 1|range: {start: 2031-02-01, end: 5pm}", "a full date in both"),
        ("days: 1|splay: {start: 9, end: 1}", "splay: end must not be less than start"),
        ("days: 1|until: never", "until: 'never' is not a time"),
        ("days: 1|maxrunning: 0", "maxrunning: expected a whole number"),
        ("days: 1|enabled: nope", "enabled: expected True or False"),
        ("days: 1|args: web", "args: expected a list"),
        ("days: 1|kwargs: [a]", "kwargs: expected a mapping"),
        ("days: 1|returner: {a: b}", "returner: expected a name or a list of names"),
        ("days: 1|run_explicit: [1]", "run_explicit is not supported"),
        ("days: 1|skip_explicit: [x]", "skip_explicit is not supported"),
        ("days: 1|jid_include: False", "jid_include: False is not supported"),
    ],
)
def test_a_bad_option_is_named_with_its_line(tmp_path, lines, cause):
    options = ["function: test.ping", *lines.split("|")]
    message = error_of(tmp_path, "\n    ".join(["schedule:\n  nightly:", *options]))
    assert message.startswith(f"minion:{3 + len(options)}: schedule: nightly: ")
    assert cause in message


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("schedule:\n  a: 5", "minion:3: schedule: a must be a mapping"),
        ("schedule:\n  a: {days: 1}", "minion:3: schedule: a: the job needs a function"),
        ("schedule:\n  a: {function: a.b}", "minion:3: schedule: a: the job needs one of seconds"),
        ("schedule:\n  a: {function: ping}", "minion:3: schedule: a: function: expected a name"),
        ("schedule:\n  skip_function: a.b", "minion:3: schedule: skip_function is not supported"),
        ("startup_states: hihgstate", "minion:2: startup_states must be highstate, sls or top"),
        ("startup_states: sls", "minion:2: startup_states: sls needs sls_list"),
        ("startup_states: top", "minion:2: startup_states: top needs top_file"),
    ],
)
def test_a_bad_job(tmp_path, text, expected):
    assert error_of(tmp_path, text).startswith(expected)


def test_disabled_jobs_are_left_out():
    job = {"function": "test.ping", "days": 1}
    schedule = {"on": job, "off": job | {"enabled": False}, "dry": job | {"dry_run": True}}
    assert [job.name for job in jobs_of(schedule=schedule)] == ["schedule:on"]
    found = jobs_of(schedule=schedule | {"enabled": False}, localsalt={"poll": 5})
    assert [job.name for job in found] == ["poll"]


def test_options_beside_the_jobs_are_their_defaults():
    job = {"function": "test.ping", "days": 1}
    shared = {"splay": {"start": 7, "end": 7}, "skip_during_range": {"start": "1am", "end": "2am"}}
    plain, own = jobs_of(schedule={**shared, "plain": job, "own": job | {"splay": 0}})
    assert (plain.offset, own.offset) == (7, 0)
    assert plain.limits.skip_during_range.end.clock.hour == 2


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"function": "state.apply"}, Task("state.highstate", [], {})),
        ({"fun": "state.highstate", "args": [True]}, Task("state.highstate", [], {"test": True})),
        ({"function": "state.apply", "args": ["web"]}, Task("state.apply", ["web"], {})),
        ({"func": "state.apply", "kwargs": {"mods": "a"}}, Task("state.apply", [], {"mods": "a"})),
    ],
)
def test_what_counts_as_a_highstate(options, expected):
    assert jobs_of(schedule={"job": options | {"days": 1}})[0].task == expected


def test_startup_states():
    [sls] = jobs_of(startup_states="sls", sls_list=["a", "b"])
    assert sls.task == Task("state.sls", [["a", "b"]], {}, "startup")
    [top] = jobs_of(startup_states="top", top_file="boot.sls")
    assert top.task == Task("state.top", ["boot.sls"], {}, "startup")
