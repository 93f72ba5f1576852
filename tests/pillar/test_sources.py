import pytest


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"top.sls": "base:\n  '*':\n    - gone\n"}, "top.sls:3: there is no pillar SLS 'gone'"),
        ({"top.sls": "base:\n  'G@a and':\n    - data\n"}, "top.sls:2: "),
        ({"top.sls": "dev:\n  '*': [data]\n"}, "in the environment 'dev'"),
        ({"data.sls": "a: 1\ninclude:\n  - gone\n"}, "data.sls:3: there is no pillar SLS 'gone'"),
        ({"data.sls": "include: other\n"}, "data.sls:1: `include` must be a list"),
        ({"data.sls": "- a\n"}, "must hold `key: value` lines"),
        ({"data.sls": "a: 1\nb: [\n"}, "data.sls:2: invalid YAML"),
    ],
)
def test_a_bad_pillar_names_its_file_and_runs_nothing(site, files, message):
    site.set_pillar("a: 1")
    for name, text in files.items():
        site.write(f"pillar/{name}", text)
    result = site.apply(f"{site.work}/a: file.managed")
    assert (result.status, site.listing()) == (1, {})
    assert message in result.data[0]
    assert site.call("pillar.items").status == 1


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"cmd_yaml": "false"}, "failed with status 1"),
        ({"cmd_json": "echo nothing"}, "is not JSON"),
        ({"cmd_yaml": "echo text"}, "gave no mapping"),
        ({"cmd_ymal": "true"}, "did you mean 'cmd_yaml'"),
        ({"file_tree": {"root_dir": "/", "colour": 1}}, "colour"),
        ("cmd_yaml", "must be `name: arguments`"),
    ],
)
def test_a_bad_external_source_runs_nothing(site, entry, message):
    site.configure(ext_pillar=[entry])
    result = site.apply(f"{site.work}/a: file.managed")
    assert (result.status, site.listing()) == (1, {})
    assert message in result.data[0]
    assert "etc/minion:" in result.data[0]


def test_the_id_stays_one_word_in_a_command(site):
    site.configure(id="a; b", ext_pillar=[{"cmd_yaml": "printf 'id: %b' %s"}])
    assert site.function("pillar.items") == {"id": "a; b"}


def test_file_tree_takes_nodegroups_and_templates(site):
    site.write("tree/nodegroups/fronts/app/port", "80\n")
    site.write("tree/nodegroups/fronts/app/name", "group\n")
    site.write("tree/nodegroups/backs/other", "no\n")
    site.write("tree/hosts/web1.example.test/app/name", "{{ grains.id }}\n")
    tree = {"root_dir": str(site.top / "tree"), "template": True}
    site.configure(nodegroups={"fronts": "web*", "backs": "db*"}, ext_pillar=[{"file_tree": tree}])
    assert site.function("pillar.items") == {"app": {"port": 80, "name": "web1.example.test"}}


def test_includes_past_the_limit_are_refused(site):
    site.set_pillar("include: [n0]")
    for number in range(110):
        site.write(f"pillar/n{number}.sls", f"include: [n{number + 1}]")
    assert "nested more than 100 deep" in site.call("pillar.items").stderr


def test_pillarenv_on_the_command_line_gives_that_environment_alone(site):
    site.configure(pillar_roots={name: [str(site.top / name)] for name in ("base", "dev")})
    for name in ("base", "dev"):
        site.write(f"{name}/top.sls", f"{name}: {{'*': [data]}}")
        site.write(f"{name}/data.sls", f"{name}: 1")
    assert site.function("pillar.items", pillarenv="dev") == {"dev": 1}
    assert list(site.apply("'{{ pillar | join }}': test.nop", "pillarenv=dev").states) == ["dev"]
