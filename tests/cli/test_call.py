import re
import socket
import subprocess
import sys

import pytest

from localsalt.core.registry import functions_of, module_names

SLS = """
changed: {cmd.run: [name: printf 'a\\nb']}
quiet: {test.succeed_without_changes: [comment: "x\\ny"]}
bad: test.fail_without_changes
"""
DATA = ["test.arg", "[1, [2], {a: null}]", "two\nlines"]


def without_times(text):
    text = re.sub(r"\d\d:\d\d:\d\d\.\d+", "T", text)
    return re.sub(r" +\d+\.\d+ m?s", " D", re.sub(r"(pid:\s+)\d+", r"\1P", text))


@pytest.mark.parametrize(
    ("flags", "call", "text"),
    [
        ([], ["test.ping"], "local:\n    True\n"),
        (
            [],
            DATA,
            "local:\n    ----------\n    args:\n        |_\n          - 1\n          |_\n"
            "            - 2\n          |_\n            ----------\n            a:\n"
            "                None\n        - two\n          lines\n"
            "    kwargs:\n        ----------\n",
        ),
        (["--out=json"], ["test.echo", "é"], '{\n    "local": "é"\n}\n'),
        (["--out", "json", "--out-indent=-1"], ["test.ping"], '{"local": true}\n'),
        (["--out=yaml"], ["test.kwarg", "b=[1]", "a=x"], "local:\n  a: x\n  b:\n  - 1\n"),
        (["--out=txt"], ["test.echo", "a\nb"], "local: a\nlocal: b\n"),
        (["--out=quiet"], ["test.ping"], ""),
        (["--out=newline_values_only"], ["test.echo", "[a, b]"], "a\nb\n"),
        (["--force-color"], ["test.ping"], "\033[36mlocal\033[0m:\n    \033[33mTrue\033[0m\n"),
        ([], ["cmd.run", r"printf '\033[2J'"], "local:\n    \\x1b[2J\n"),
        (["--out=txt"], ["test.echo", "--", "-a"], "local: -a\n"),
    ],
)
def test_outputters(site, flags, call, text):
    assert site.salt_call(*flags, *call).stdout == text


def test_the_highstate_outputter(site):
    site.write("states/main.sls", SLS)
    text = without_times(site.salt_call("state.apply", "main").stdout)
    assert text.startswith(
        "local:\n----------\n          ID: changed\n    Function: cmd.run\n"
        "        Name: printf 'a\\nb'\n      Result: True\n     Comment: The command ran\n"
        "     Started: T\n    Duration: D\n     Changes:   \n              ----------\n"
        "              pid:\n                  P\n"
    )
    assert "     Comment: x\n              y\n" in text
    assert text.endswith(
        "\nSummary for local\n------------\nSucceeded: 2 (changed=1)\nFailed:    1\n------------\n"
        "Total states run:     3\nTotal run time: D\n"
    )


@pytest.mark.parametrize(
    ("flag", "full", "terse"),
    [
        ("--state-output=full", ["changed", "quiet", "bad"], []),
        ("--state-output=terse_id", [], ["changed", "quiet", "bad"]),
        ("--state-output=mixed", ["bad"], ["printf 'a\\nb'", "quiet"]),
        ("--state-output=changes", ["changed", "bad"], ["quiet"]),
        ("--state-verbose=False", ["changed", "bad"], []),
    ],
)
def test_state_output_modes(site, flag, full, terse):
    site.write("states/main.sls", SLS)
    text = site.salt_call("state.apply", "main", flag).stdout
    assert re.findall(r"^ +ID: (.*)", text, re.M) == full
    assert re.findall(r"^  Name: (.*) - Function", text, re.M) == terse


def test_flags_that_stand_for_config(site):
    site.write("other/a.sls", "'{{ grains.id }} {{ pillar.a }}': test.nop")
    site.write("data/top.sls", "base: {'*': [a]}")
    site.write("data/a.sls", "a: 1")
    flags = [f"--file-root={site.top}/other", "--pillar-root", f"{site.top}/data", "--id=given"]
    assert list(site.call("state.apply", "a", *flags).states) == ["given 1"]


def test_out_file(site):
    for flags in ([], ["--out-file-append"]):
        result = site.salt_call("--out=txt", f"--out-file={site.work}/out", *flags, "test.ping")
        assert result.stdout == ""
    assert (site.work / "out").read_text() == "local: True\n" * 2


def test_grains_doc_and_metadata_flags(site):
    assert site.call("-g").data["id"] == "web1.example.test"
    assert site.call("-d", "test.ping").data == {"test.ping": "test.ping()\n\nReturn True."}
    assert site.call("--metadata", "test.ping", "--out=json").data["return"] is True


def test_localsalt_call_is_salt_call(site):
    assert site.localsalt("call", "--local", "--out=txt", "grains.get", "id").stdout == (
        "local: web1.example.test\n"
    )


@pytest.mark.parametrize(
    ("call", "status", "message"),
    [
        (["test.pnig"], 255, "there is no function 'test.pnig'; did you mean 'test.ping'?"),
        (["test.echo"], 1, "test.echo needs the argument 'text'"),
        (["test.echo", "a", "text=b"], 1, "was given 'text' twice"),
        (["test.exception", "boom"], 1, "error: boom"),
        (["--proxyid=a", "test.ping"], 2, "--proxyid is not supported"),
        (["--return=mysql", "test.ping"], 1, "the returner 'mysql' is not supported"),
        ([], 2, "name a function"),
    ],
)
def test_errors(site, call, status, message):
    result = site.call(*call)
    assert (result.status, result.stdout) == (status, "")
    assert message in result.stderr


def test_ping_loads_nothing_heavy_and_fetches_nothing(site):
    site.configure(localsalt={"repo": "git://127.0.0.1:1/none"})
    command = [sys.executable, "-X", "importtime", "-c", "import localsalt.cli as c; c.salt_call()"]
    done = subprocess.run([*command, "-c", site.etc, "test.ping"], capture_output=True, text=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.stdout == "local:\n    True\n"
    assert "localsalt.gitops.minion" in loaded
    assert not loaded & {"jinja2", "pygit2", "typer", "cryptography", "inspect"}
    engine = {name.split(".")[2] for name in loaded if name.startswith("localsalt.engine.")}
    assert engine == {"compat", "job"}


@pytest.mark.parametrize("kind", ["modules", "states"])
def test_every_function_has_a_manual(kind):
    entries = [entry for name in module_names(kind) for entry in functions_of(kind, name).values()]
    assert len(entries) > 20
    assert [entry.name for entry in entries if not entry.doc] == []


def test_a_saltfile_gives_defaults_for_flags(site, monkeypatch):
    monkeypatch.chdir(site.work)
    site.write("work/Saltfile", "salt-call: {id: from-file, output: txt, log_level: warn}")
    assert site.salt_call("grains.get", "id").stdout == "local: from-file\n"
    assert site.salt_call("grains.get", "id", "--id=typed").stdout == "local: typed\n"
    site.write("work/Saltfile", "salt-call: {config_dri: /a}")
    result = site.salt_call("test.ping")
    assert result.status == 1
    assert (
        "Saltfile: salt-call has no flag 'config_dri'; did you mean 'config_dir'" in result.stderr
    )


def test_the_log_can_go_to_syslog(site):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as syslog:
        syslog.bind(("127.0.0.1", 0))
        syslog.settimeout(60)
        site.configure(log_file=f"udp://127.0.0.1:{syslog.getsockname()[1]}/LOG_DAEMON")
        assert site.call("log.warning", "hello").status == 0
        assert re.fullmatch(rb"<28>.*hello\0", syslog.recv(1000))
