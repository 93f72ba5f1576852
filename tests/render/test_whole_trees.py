"""What whole trees need of rendering, where Salt cannot be the judge."""

import json

import pytest

from localsalt.core import saltyaml
from localsalt.core.errors import RenderError
from localsalt.render.pipeline import render_document, render_template
from localsalt.render.syntax import Source
from localsalt.render.untrusted import Untrusted

IMPORT = "{%% import_yaml '%s' as found %%}\nit: {test.nop: [name: '{{ found.value }}']}"


def names(site, sls):
    result = site.call("state.show_low_sls", sls)
    assert result.status == 0, result.output
    return [chunk["name"] for chunk in result.data]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/srv/salt/data.yaml", "states"),
        ("/srv/pillar/data.yaml", "pillar"),
        ("/srv/localsalt-test/salt/data.yaml", "states"),
        ("/srv/localsalt-test/extra/data.yaml", "extra"),
        ("/data.yaml", "states"),
    ],
)
def test_a_path_on_disk_is_found_in_the_revision(edge, path, expected):
    files = {"salt/data.yaml": "value: states", "pillar/data.yaml": "value: pillar"}
    files |= {"extra/data.yaml": "value: extra", "salt/app.sls": IMPORT % path}
    edge.repo.commit(files | {"salt/top.sls": "base: {'*': [app]}"})
    assert names(edge.site, "app") == [expected]


def test_a_missing_path_is_named(site):
    (message,) = site.apply(IMPORT % f"{site.work}/absent.yaml").data
    assert "main.sls:1: there is no template" in message and "nor on this host" in message


def test_a_review_runs_no_mako_and_reads_no_file_of_this_machine(site):
    private = site.write("work/private.yaml", "value: [unclosed")
    site.write("tree/top.sls", "base: {'*': [app, code]}")
    site.write("tree/app.sls", IMPORT % private)
    site.write("tree/code.sls", f"#!mako|yaml\n<% open('{site.work}/ran', 'w') %>")
    result = site.localsalt("check", site.top / "tree")
    assert result.status == 0, result.output
    assert f"the file {private}" in result.output and "Python" in result.output
    assert not (site.work / "ran").exists()


def test_both_spellings_of_an_sls_are_one(site):
    site.write("states/roles/web/init.sls", "include: [.base, .more, ..beside]")
    for name in ("web/base", "web/more", "beside"):
        site.write(f"states/roles/{name}.sls", "{{ sls }}: test.nop")
    result = site.apply("""
        include: [roles/web, roles.web.base]
        exclude: [sls: roles.web.more]
        last: {test.nop: [require: [sls: roles.web.base]]}
    """)
    assert list(result.states) == ["roles/web.base", "roles.beside", "last"]


def test_load_map_gives_a_map_its_folder(site):
    site.write("states/a/b/map.jinja", "{% set map = [tpldir, tpldot, slspath] %}")
    assert site.function("jinja.load_map", "a/b/map.jinja", "map") == [".", "a.b", "a/b"]


def test_an_emoji_from_json_is_read_only_between_double_quotes():
    pair = json.dumps("🚀")[1:-1]
    text = f'a: "é {pair}"\nb: \'{pair}\'\nc: |-\n  "{pair}"\nd: "\\\\ud83d{pair}"\n'
    assert saltyaml.load(text) == {"a": "é 🚀", "b": pair, "c": f'"{pair}"', "d": "\\ud83d🚀"}
    assert saltyaml.line_of(text, ["d"]) == 5
    with pytest.raises(RenderError, match=":2: invalid YAML"):
        saltyaml.load(f'a: "{pair}"\nb: "\\ud83d"', "x")


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_toml_and_mako(site, saved):
    site.set_pillar(saved("#!jinja|toml\n[shop]\ntown = '{{ 'Ulm' }}'\n"))
    site.write("states/app/defs.mako", '<%def name="twice(a)">${a}${a}</%def>')
    site.write("states/app/part.mako", "${pillar['shop']['town']}")
    site.write(
        "states/app/conf", "% for n in ports:\n${n} <%include file='part.mako'/>\n% endfor\n"
    )
    sls = f"""#!mako|yaml
<%namespace file="salt://app/defs.mako" import="twice"/>
${{twice(salt['test.echo'](sls))}}:
  file.managed:
    - name: {site.work}/conf
    - source: salt://app/conf
    - template: mako
    - context: {{ports: [1, 2]}}
"""
    assert list(site.apply(saved(sls)).states) == ["mainmain"]
    assert (site.work / "conf").read_text() == "1 Ulm\n2 Ulm\n"


@pytest.mark.parametrize(
    ("sls", "message"),
    [
        ("#!toml\n\na = = 1", "main.sls:3: invalid TOML"),
        ("#!mako|yaml\n\n% if x:\n", "main.sls:3: invalid Mako"),
        ("#!mako|yaml\n\n${1 / 0}", "main.sls:3: ZeroDivisionError"),
        ("#!mako|yaml\n\n${prot}", "'prot' is not defined"),
        ("#!mako|yaml\n<%include file='absent'/>", "main.sls:2: there is no template '/absent'"),
    ],
)
def test_errors_of_toml_and_mako_name_their_line(site, sls, message):
    assert message in site.apply(sls).data[0]


def test_a_mako_file_keeps_its_byte_order_mark(site):
    text = "\ufeff% if True:\nyes\n% endif\n".encode()
    assert render_template(site.context(), text, "mako", origin="x") == "\ufeffyes\n"


def test_text_from_outside_shapes_neither_mako_nor_toml(site):
    ctx, outside = site.context(), "x'\nb = 'y"
    ctx.run.modes.untrusted = Untrusted(outside)

    def rendered(text):
        return render_document(ctx, Source(text, "a.sls", "a.sls"), {"value": outside}).data

    assert rendered("#!jinja|toml\na = '{{ value }}'") == {"a": outside}
    assert rendered("#!mako|yaml\na: ${len(value)}") == {"a": len(outside)}
    with pytest.raises(RenderError, match=r"a\.sls:2: this value may come from outside"):
        rendered("#!mako|yaml\na: ${value}")
