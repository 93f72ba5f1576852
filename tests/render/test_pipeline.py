import sys

import pytest

from localsalt.core.errors import RenderError, UsageError
from localsalt.core.limits import MAX_FILE_SIZE
from localsalt.render.pipeline import render_sls, render_template
from tests.support.keys import age_encrypt, block, new_age_key


def render(site, text, ctx=None, **files):
    site.write("states/app/init.sls", text)
    for name, content in files.items():
        site.write(f"states/app/{name}", content)
    ctx = ctx or site.context()
    path, source = ctx.files.find_sls("app", "base")
    return render_sls(ctx, source, path, "app")


def failure(site, text, ctx=None, **files):
    with pytest.raises(RenderError) as raised:
        render(site, text, ctx, **files)
    return str(raised.value).replace(f"{site.top}/states/app/", "")


def test_keys_are_located_in_the_source(site):
    text = """\
        {% import_yaml './defaults' as app %}
        {# two
           lines #}
        {% for n in range(3) -%}
        app{{ n }}:
          settings: {{ app | json }}
        {% endfor %}
        {% include 'app/part' %}
        last: [{{ app.port }}]
        """
    document = render(site, text, defaults="port: {{ 40 * 2 }}", part="\nincluded: 1\n")
    assert document.data["app2"] == {"settings": {"port": 80}}
    assert document.locate("app2").line == 5
    assert document.locate("app2", "settings", "port").line == 6
    assert str(document.locate("included")).endswith("app/part:2")
    assert document.locate("last", 0).line == 9


LOOP = "{% for n in range(20) %}\nk{{ n }}: 1\n{% endfor %}\n"


@pytest.mark.parametrize(
    ("text", "other", "expected"),
    [
        ("a: 1\n{% if %}", "", "init.sls:2: invalid Jinja: Expected an expression"),
        ("\n{{ 1 | nothing }}", "", "init.sls:2: invalid Jinja: No filter named 'nothing'"),
        ("a: 1\nb: {{ nothing }}", "", "init.sls:2: 'nothing' is undefined"),
        ("\nb: {{ [nothing] }}", "", "init.sls:2: 'nothing' is undefined"),
        ("b: {{ {'a': nothing} | yaml }}", "", "init.sls:1: 'nothing' is undefined"),
        ("b: {{ nothing | regex_replace('a', '') }}", "", "init.sls:1: 'nothing' is undefined"),
        ("\n{{ salt['log.debg']('') }}", "", "init.sls:2: there is no function 'log.debg'; did"),
        ("{{ salt.log.debg('') }}", "", "init.sls:1: there is no function 'log.debg'"),
        ("{{ salt.nothing.x() }}", "", "init.sls:1: there is no module 'nothing'"),
        ("\n{{ salt.hashutil.digest('', 'x') }}", "", "init.sls:2: the checksum 'x' is not"),
        ("{{ 1 / 0 }}", "", "init.sls:1: ZeroDivisionError"),
        ("\n{{ raise('stop') }}", "", "init.sls:2: stop"),
        ("{{ opts._config.folder }}", "", "init.sls:1: access to attribute"),
        ("{{ '' | method_call('__reduce__') }}", "", "init.sls:1: access to attribute"),
        ("\n{% import 'app/no' as x %}", "", "init.sls:2: there is no template 'app/no'"),
        ("{% import '../../x' as x %}", "", "init.sls:1: there is no template '../../x'"),
        ("{% from 'app/other' import x %}{{ x }}", "", "init.sls:1: the template 'app/other'"),
        ("{% import 'app/other' as x %}", "\n\n{% if %}", "other:3: invalid Jinja"),
        (
            "{% from 'app/other' import m %}\n{{ m() }}",
            "{% macro m() %}\n\n{{ nothing }}{% endmacro %}",
            "other:3: 'nothing' is undefined (reached from init.sls:2)",
        ),
        (LOOP + "k3: 2\n", "", "init.sls:4: invalid YAML: the key 'k3' appears twice"),
        (LOOP + "a:\n\tb: 1\n", "", "init.sls:5: invalid YAML: a tab"),
        (LOOP.replace("\n", "\r\n") + "a: b: c\r\n", "", "init.sls:4: invalid YAML"),
        ("a: 1\nb: {{ 'x\\ny\\nz: z: z' }}\nc: 1", "", "init.sls:2: invalid YAML"),
        ("{% import_yaml 'app/other' as x %}", LOOP + "a: b: c", "other:4: invalid YAML"),
        ("\n{% load_yaml as x %}\n" + LOOP + "a: b: c\n{% endload %}", "", "init.sls:6: invalid"),
        ("\n{{ 'a: b: c' | load_yaml }}", "", "init.sls:2: invalid YAML"),
        ('#!jinja|json\n{# a\n#}{\n"a": }', "", "init.sls:4: invalid JSON"),
        ('#jinja2: {"trim_blocks": true}\n\n{{ nothing }}', "", "init.sls:3: 'nothing' is"),
        ('#!jinja|yaml\n#jinja2: {"trim_blocks": true}\n\na: b: c', "", "init.sls:4: invalid"),
        ("#!genshi|yaml\n", "", "init.sls:1: the renderer 'genshi' is not supported"),
        ("#!yaml|jinja\na: 1", "", "init.sls:1: the jinja renderer needs text"),
        ("#!py\ndef run():\n    return {}['a']", "", "init.sls:3: KeyError"),
        ("#!py\ndef run(:", "", "init.sls:2: invalid Python"),
        ("#!py\n", "", "init.sls: a Python file must define run()"),
        ("a: é".encode("utf-16"), "", "init.sls:1: the file is UTF-16"),
        ("\na: é".encode("latin-1"), "", "init.sls:2: byte 0xe9 is not UTF-8"),
        ("a: " + "[" * 200 + "]" * 200, "", "init.sls:1: invalid YAML: data is nested more"),
    ],
)
def test_an_error_names_file_line_and_cause(site, text, other, expected):
    assert failure(site, text, other=other).startswith(expected)


@pytest.mark.parametrize(
    "text",
    [
        "{% import 'app/init.sls' as again %}",
        "{% include 'app/init.sls' %}",
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{{ salt.slsutil.renderer('salt://app/init.sls') }}",
    ],
)
def test_endless_recursion_is_refused(site, text):
    message = failure(site, text)
    assert message.startswith("init.sls:1: imports, includes or macros call one another")
    assert len(message) < 200


def test_an_alias_bomb_is_refused(site):
    lines = [f"l{n + 1}: &l{n + 1} [{f'*l{n}, ' * 10}]" for n in range(9)]
    assert "aliases expand to more" in failure(site, "\n".join(["l0: &l0 [x]", *lines]))


def test_an_oversized_import_is_refused(site):
    with site.write("states/app/big", "").open("wb") as stream:
        stream.truncate(MAX_FILE_SIZE + 1)
    assert failure(site, "{% include 'app/big' %}").startswith("big: the file is larger than")


@pytest.mark.parametrize("secret", ["*hunter2 tail", "!hunter2 tail", "{hunter2: 1, hunter2: 2}"])
def test_yaml_errors_quote_no_part_of_a_secret(site, secret):
    ctx = site.context()
    ctx.secrets.add(secret)
    message = failure(site, f"a: 1\nb: {{{{ {secret!r} }}}}", ctx)
    assert message.startswith("init.sls:2: invalid YAML")
    assert "hunter2" not in message


def test_a_secret_too_short_to_mask_is_not_quoted(site):
    ctx = site.context()
    ctx.secrets.add("q7z")
    assert "q7z" not in failure(site, "{{ {}['q7' ~ 'z'] }}", ctx)


def test_a_failing_file_is_rendered_once(site):
    text = f"{{% do salt.cmd.shell('echo x >> {site.work}/runs') %}}\na: b: c"
    assert failure(site, text).startswith("init.sls:2:")
    assert (site.work / "runs").read_text() == "x\n"


def test_a_byte_order_mark_may_precede_the_shebang(site):
    assert render(site, "\ufeff#!yaml\na: '{{ kept }}'").data == {"a": "{{ kept }}"}


def test_a_relative_import_works_after_one_from_elsewhere(site):
    site.write("states/lib/x", "")
    text = "{% import 'lib/x' as x %}{% import_yaml './near' as near %}{{ near }}"
    assert render(site, text, near="a: 1").data == {"a": 1}


def test_an_ambiguous_relative_import_follows_salt_and_warns(site):
    site.write("states/lib/x", "")
    site.write("states/lib/near", "in: lib")
    ctx = site.context()
    text = "{% import 'lib/x' as x %}{% import_yaml './near' as near %}{{ near }}"
    assert render(site, text, ctx, near="in: app").data == {"in": "lib"}
    assert "means lib/near here, as in Salt, and not app/near" in ctx.run.warnings[0]


def test_imported_data_is_not_shared_between_files(site):
    ctx = site.context()
    text = "{% import_yaml 'app/d' as d %}{% do d.l.append(1) %}{{ d }}"
    assert [render(site, text, ctx, d="l: []").data for _ in range(2)] == [{"l": [1]}] * 2


def test_pillar_and_grains_load_only_when_named(site):
    ctx = site.context()
    assert render(site, "a: {{ salt.log.debug(sls) }}", ctx).data == {"a": True}
    assert not ctx.lazy_pillar.loaded
    assert not ctx.lazy_grains.loaded


def test_a_file_without_tags_needs_no_jinja(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "localsalt.render.jinja", None)
    assert render(site, "a: {b: 1}\r\n").data == {"a": {"b": 1}}


def test_other_template_engines_are_refused_by_name(site):
    with pytest.raises(UsageError, match="'genshi' is not supported"):
        render_template(site.context(), "", "genshi", origin="x")


def test_imports_nest_deeply(site):
    chain = {
        f"n{n}": f"{{% from 'app/n{n + 1}' import v %}}{{% set v = v + 1 %}}" for n in range(60)
    }
    chain["n60"] = "{% set v = 0 %}"
    assert render(site, "{% from 'app/n0' import v %}v: {{ v }}", **chain).data == {"v": 60}


def test_decrypted_text_can_be_a_template_and_is_not_cached(site):
    key = site.top / "age.key"
    armour = age_encrypt("{{ 6 * 7 }}", new_age_key(key))
    site.configure(localsalt={"age_identity": str(key)})
    assert render(site, f"#!age|jinja|yaml\na: {armour}").data == {"a": 42}
    assert not list(site.top.glob("root/**/jinja/*"))
    assert render(site, "#!yaml|age\n" + block("a", armour)).data["a"].strip() == "{{ 6 * 7 }}"
