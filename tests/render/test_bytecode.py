import shutil

import pytest

from localsalt.render import bytecode, jinja
from localsalt.render.pipeline import render_template


def render(site, text, ctx=None, path="t"):
    ctx = ctx or site.context()
    _ = ctx.files
    return render_template(ctx, text, origin="t", path=path)


def folder(site):
    return site.top / "root/var/cache/localsalt/jinja"


def cached(site):
    return sorted(folder(site).glob("*"))


def test_a_second_run_compiles_nothing(site, monkeypatch):
    assert render(site, "{{ 1 + 1 }}") == "2"
    monkeypatch.setattr(jinja.Environment, "_compile", None)
    assert render(site, "{{ 1 + 1 }}") == "2"


def test_a_cached_template_calls_its_command_each_time(site):
    text = f"{{{{ salt['cmd.shell']('echo >>{site.work}/calls; wc -l <{site.work}/calls') }}}}"
    ctx = site.context()
    assert [render(site, text, ctx), render(site, text, ctx), render(site, text)] == ["1", "2", "3"]
    assert len(cached(site)) == 1


def test_a_template_that_has_left_memory_is_read_back(site, monkeypatch):
    monkeypatch.setattr(bytecode, "_MOST_IN_MEMORY", 1)
    ctx = site.context()
    assert [render(site, f"{{{{ {n} }}}}", ctx) for n in (1, 2)] == ["1", "2"]
    monkeypatch.setattr(jinja.Environment, "_compile", None)
    assert [render(site, f"{{{{ {n} }}}}", ctx) for n in (1, 2)] == ["1", "2"]


def test_options_are_part_of_the_key(site):
    text = "{% if true %}\nx{% endif %}"
    assert render(site, text) == "\nx"
    site.configure(jinja_env={"trim_blocks": True})
    assert render(site, text) == "x"


def test_a_filter_on_a_constant_is_run_each_time(site):
    text = (
        f"{{{{ '{site.work}/f' | is_empty }}}}{{% set x = '{site.work}/f' | is_empty %}}{{{{ x }}}}"
    )
    assert render(site, text) == "FalseFalse"
    site.write("work/f", "")
    assert render(site, text) == "TrueTrue"


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[:-9], lambda old: old[::-1]])
def test_a_damaged_entry_is_replaced(site, damage):
    render(site, "{{ 1 }}")
    (entry,) = cached(site)
    damaged = damage(entry.read_bytes())
    entry.write_bytes(damaged)
    assert render(site, "{{ 1 }}") == "1"
    assert entry.read_bytes() != damaged


def test_an_entry_under_another_name_is_not_used(site):
    render(site, "{{ 1 }}")
    render(site, "{{ 2 }}")
    shutil.copy(*cached(site))
    assert (render(site, "{{ 1 }}"), render(site, "{{ 2 }}")) == ("1", "2")


def test_a_cache_that_cannot_be_written_is_harmless(site):
    site.write(folder(site), "a file, where the folder should be")
    assert render(site, "{{ 1 }}") == "1"


def test_the_cache_is_bounded(site, monkeypatch):
    monkeypatch.setattr(bytecode, "MAX_FILES", 3)
    for number in range(8):
        render(site, f"{{{{ {number} }}}}")
    assert len(cached(site)) == 4  # pruned before a run adds its own


def test_pillar_secrets_and_inline_text_stay_off_the_disk(site):
    site.set_pillar("a: {{ 1 }}")
    ctx = site.context()
    ctx.secrets.add("hunter2")
    assert ctx.pillar == {"a": 1}
    assert render(site, "hunter2 {{ 1 }}", ctx) == "hunter2 1"
    assert render(site, "{{ 2 }}", ctx, path=None) == "2"
    assert cached(site) == []
