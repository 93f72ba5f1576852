"""The `salt-minion` command."""

import subprocess

import pytest

from localsalt import __version__
from localsalt.cli.minion import parse_flags
from tests.support.agent import RunningAgent, read
from tests.support.host import wait_for
from tests.support.target import BIN


def test_it_runs_the_agent_with_salts_flags(site, tmp_path):
    site.configure()
    flags = ["-l", "quiet", "--log-file=minion.log", "--log-file-level=info", "--disable-keepalive"]
    argv = [BIN / "salt-minion", "-c", site.etc, *flags]
    with subprocess.Popen(argv, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            log = site.top / "root" / tmp_path.relative_to("/") / "minion.log"
            wait_for(lambda: process.poll() is not None or "started; jobs" in (read(log) or ""))
            assert process.poll() is None, process.stderr.read()
            assert RunningAgent(site).status["pid"] == process.pid
        finally:
            process.terminate()
        assert (process.communicate(timeout=60)[1], process.returncode) == ("", 0)


def test_it_reports_its_versions(site):
    site.configure()
    for flag in ("--version", "-V"):
        said = subprocess.check_output([BIN / "salt-minion", "-c", site.etc, flag], text=True)
        assert __version__ in said


@pytest.mark.parametrize("words", ["-d", "--daemon", "-u salt", "--pid-file /x", "--saltfile /x"])
def test_a_flag_that_we_do_not_take_is_refused_by_name(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse_flags(words.split())
    refused, _, advice = capsys.readouterr().err.partition(" is not supported: ")
    assert words.split()[0] in refused.rpartition("error: ")[2].split("/")
    assert advice
