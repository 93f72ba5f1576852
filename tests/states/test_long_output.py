"""A command may print any amount. What people read is cut, and what is data never is."""

import json
import shlex
import sys
import tracemalloc

import pytest

from localsalt.core.errors import CommandError
from localsalt.core.redact import Secrets
from localsalt.host import commands

CUT = "bytes of output was cut here]"
LINES = "yes a-line-of-some-length-that-says-nothing-at-all | head -c {}"
LONG = f"echo START; {LINES.format(9_000_000)}; echo END"
TOO_LONG = "head -c 68000000 /dev/zero"
REFUSAL = "printed 68,000,000 bytes; output that is used as data may be at most 64 MiB"


def state(site, function, name, **arguments):
    listed = [{key: value} for key, value in {"name": name, **arguments}.items()]
    return site.apply(f"it: {json.dumps({function: listed})}").states["it"]


def assert_is_cut(text):
    assert text.startswith("START\n")
    assert text.endswith("END")
    assert f"\n[localsalt: the middle of 9,000,010 {CUT}\n" in text
    assert 900_000 < len(text) < 1_100_000


def test_a_state_keeps_both_ends_of_each_stream(site):
    result = state(site, "cmd.run", f"{LONG}; ({LONG}) >&2")
    assert result["result"] is True
    assert_is_cut(result["changes"]["stdout"])
    assert_is_cut(result["changes"]["stderr"])


def test_scripts_module_states_and_jobs_are_cut_too(site):
    site.write("states/long.sh", LONG)
    assert_is_cut(state(site, "cmd.script", "salt://long.sh")["changes"]["stdout"])
    assert_is_cut(state(site, "module.run", "cmd.shell", cmd=LONG)["changes"]["ret"])
    assert_is_cut(json.loads(site.salt_call("--out=json", "cmd.run", LONG).stdout)["local"])


def test_a_guard_may_print_any_amount(site):
    result = state(site, "test.fail_without_changes", "x", onlyif=TOO_LONG, unless=TOO_LONG)
    assert result["comment"] == "Skipped: its unless condition is true"


@pytest.mark.parametrize(("sought", "succeeds"), [("MIDDLE", True), ("was cut", False)])
def test_success_stdout_looks_at_all_that_was_printed(site, sought, succeeds):
    command = f"{LONG}; printf MID; printf DLE; {LONG}; false"
    assert state(site, "cmd.run", command, success_stdout=sought)["result"] is succeeds


def test_templates_get_the_whole_even_for_a_command_that_is_cut(site):
    length = f"{{{{ salt['cmd.shell']('{LONG}') | length }}}}"
    site.write("states/count.sh", f"echo {length}")
    script = state(site, "cmd.script", "salt://count.sh", template="jinja")
    job = site.salt_call("--out=json", "cmd.run", f"echo {length}", "template=jinja")
    assert script["changes"]["stdout"] == json.loads(job.stdout)["local"] == "9000009"


def test_too_much_data_is_an_error_after_the_command_has_done_its_work(site):
    result = state(site, "cmd.run", f"{TOO_LONG}; touch {site.work}/done", stateful=True)
    assert (result["result"], list(site.listing())) == (False, ["done"])
    assert REFUSAL in result["comment"]
    site.write("states/data.sls", f"{{{{ salt['cmd.run']('{TOO_LONG}') }}}}")
    assert REFUSAL in site.salt_call("state.apply", "data").output


def test_endless_data_is_stopped(monkeypatch):
    monkeypatch.setattr(commands, "MAX_DRAINED_OUTPUT", 70_000_000)
    with pytest.raises(CommandError, match=r"yes printed [\d,]+ bytes and was stopped"):
        commands.run(["yes"])


def test_memory_does_not_follow_the_output():
    tracemalloc.start()
    try:
        done = commands.run(shlex.split(TOO_LONG), shown=Secrets())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert CUT in done.stdout
    assert peak < 20e6


def test_output_up_to_the_limit_is_whole_while_input_is_fed():
    given = "é" * (commands.ShownOutput.most // 2)
    assert commands.run(["cat"], stdin=given, shown=Secrets()).stdout == given


def test_a_program_need_not_read_its_input():
    assert commands.run([sys.executable, "-S", "-c", "print(1)"], stdin="x" * 10**6).stdout == "1\n"


def cut(text, secrets):
    output = commands.ShownOutput(secrets)
    output.add(text.encode())
    return output.text()


@pytest.mark.parametrize("shift", [0, 5, 11])
@pytest.mark.parametrize("secret", ["Zq7Xw9Kv3Jt5", "Zq7Xw9Kv3Jt5" * 2000], ids=["short", "long"])
def test_no_part_of_a_secret_shows_wherever_the_cut_falls(secret, shift):
    secrets = Secrets()
    secrets.add(secret)
    copies = f"{secret}." * (9_000_000 // len(secret))
    text = secrets.mask(cut("." * shift + copies + "." * shift, secrets))
    start, mark, end = text.split("\n")
    assert CUT in mark
    assert set(start + end) <= set("*.")


def test_a_secret_that_is_decrypted_later_is_not_cut_in_two():
    text = cut("Zq7Xw9Kv3Jt5\n" * 700_000, Secrets())
    assert {line for line in text.splitlines() if CUT not in line} == {"Zq7Xw9Kv3Jt5"}
