"""What the mine keeps between runs."""

from pathlib import Path

PILLAR = "mine_functions: {greeting: [mine_function: test.echo, hello]}"
ANSWER = {"web1.example.test": "hello"}


def record(site):
    return Path(site.context().config.state_dir, "mine.json")


def test_a_cycle_fills_the_mine(site):
    site.set_pillar(PILLAR)
    site.write("states/top.sls", "base: {'*': [main]}")
    answer = "{{ salt['mine.get']('*', 'greeting').values() | join | json }}"
    site.write("states/main.sls", f"{site.work}/a: {{file.managed: [contents: {answer} ]}}")
    assert site.localsalt("apply", "--test").status == 0
    assert site.function("mine.get", "*", "greeting") == {}
    assert site.localsalt("apply").status == 0
    assert (site.work / "a").read_text() == "hello\n"
    assert site.function("mine.get", "*", "greeting") == ANSWER


def test_a_dry_run_keeps_nothing(site):
    sls = "{% do salt['mine.send']('test.echo', 'x') %}"
    sls += "{{ salt['mine.get']('*', 'test.echo') | first }}"
    assert list(site.apply(f"{sls}: test.nop", "test=True").states) == ["web1.example.test"]
    assert not record(site).exists()


def test_neither_secrets_nor_answers_are_written_down(site):
    ctx = site.context()
    ctx.secrets.add("hunter2!")
    ctx.call("mine.send", "test.echo", "say hunter2!")
    ctx.call("mine.send", "test.version")
    assert ctx.call("mine.get", "*", "test.echo") == {"web1.example.test": "say hunter2!"}
    kept = record(site).read_text()
    assert "test.version" in kept
    assert "hunter2" not in kept
    assert "3008" not in kept


def test_a_damaged_record_is_reported_and_replaced(site):
    site.set_pillar(PILLAR)
    site.function("mine.update")
    record(site).write_text("{")
    assert "mine.json cannot be read" in site.call("mine.get", "*", "greeting").stderr
    site.function("mine.update")
    result = site.call("mine.get", "*", "greeting")
    assert (result.data, result.stderr) == (ANSWER, "")
