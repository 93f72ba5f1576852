"""What is reused, what never is, and what the cache gives away."""

import hashlib
import os
import pickle
import re

import pytest

from localsalt.render import jinja
from localsalt.render.reuse import store
from tests.support.gitrepo import GitRepo
from tests.support.keys import age_encrypt, block, new_age_key, sops_encrypt

SECRET = "correct-horse-battery"
MAP = """\
{% import_yaml 'app/defaults.yaml' as defaults %}
{% set app = salt['pillar.get']('app', defaults, merge=True) %}
"""
MANAGED = """\
{% from 'app/map.jinja' import app with context %}
conf:
  file.managed:
    - name: WORK/{{ app.file }}
    - source: salt://app/conf
    - template: jinja
    - context: {size: {{ pillar.get('size', 1) }}}
"""
CONF = "{% from 'app/map.jinja' import app with context %}{{ app.word }} {{ size }}"


@pytest.fixture
def rendered(site, monkeypatch):
    """Gives the files that Jinja has been run on since it was last called."""
    log, real = site.top / "rendered", jinja.render

    def render(ctx, source, *others):
        with log.open("a") as stream:
            print(source.path, file=stream)
        return real(ctx, source, *others)

    def since():
        paths = set(log.read_text().split()) if log.exists() else set()
        log.write_text("")
        return paths

    monkeypatch.setattr(jinja, "render", render)
    return since


def app_files(site):
    return {
        "main.sls": MANAGED.replace("WORK", str(site.work)),
        "app/map.jinja": MAP,
        "app/defaults.yaml": "{file: conf, word: hello}",
        "app/conf": CONF,
    }


@pytest.fixture
def app(site):
    for path, text in app_files(site).items():
        site.write_state_file(path, text)
    return site.work / "conf"


def converge(site, *args):
    result = site.call("state.apply", "main", *args)
    assert result.status == 0, result.output
    return result


def shown(site, expression, before=""):
    """What an SLS makes of a Jinja expression, as a state's comment."""
    text = f"{{{{ ({expression}) | string | json }}}}"
    result = site.apply(f"{before}\nit: {{test.show_notification: [text: {text}]}}")
    assert result.status == 0, result.output
    return result.states["it"]["comment"]


def cache_file(site):
    return site.top / "root/var/cache/localsalt/renderings"


def with_secret(site, pillar):
    key = site.top / "key"
    recipient = new_age_key(key)
    site.configure(localsalt={"age_identity": str(key)})
    armour = block("word", age_encrypt(SECRET, recipient))
    site.set_pillar(pillar + "".join(f"  {line}\n" for line in armour.splitlines()))


def test_a_second_run_renders_nothing(site, app, rendered):
    converge(site)
    assert rendered() == {"main.sls", "app/conf"}
    assert converge(site).states["conf"]["changes"] == {}
    assert (rendered(), app.read_text()) == (set(), "hello 1")


def test_a_commit_has_only_what_it_touches_rendered(site, rendered):
    repo = GitRepo(site.top / "states.git")
    repo.commit(app_files(site))
    site.configure(fileserver_backend=["gitfs"], gitfs_remotes=[repo.url], gitfs_base="main")
    converge(site)
    rendered()
    repo.commit({"app/conf": CONF + "!"})
    converge(site)
    assert (rendered(), (site.work / "conf").read_text()) == ({"app/conf"}, "hello 1!")


@pytest.mark.parametrize("how", ["flag", "option", "debug"])
def test_it_can_be_turned_off(site, app, rendered, how):
    site.configure(reuse_rendering=how != "option")
    flags = {"flag": ["--no-reuse"], "debug": ["-l", "debug"]}.get(how, [])
    for _ in range(2):
        converge(site, *flags)
        assert rendered() == {"main.sls", "app/conf"}
    assert not cache_file(site).exists()


def test_apply_has_the_flag_too(site, app, rendered):
    site.write_state_file("top.sls", "base: {'*': [main]}")
    for flags, count in (([], 2), ([], 0), (["--no-reuse"], 2)):
        assert site.localsalt("apply", *flags).status == 0
        assert len(rendered()) == count


def test_a_file_is_still_compared_by_content(site, app):
    converge(site)
    times = app.stat()
    app.write_text("HELLO 1")
    os.utime(app, ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "+hello 1" in converge(site).states["conf"]["changes"]["diff"]
    assert app.read_text() == "hello 1"


@pytest.mark.parametrize(
    ("path", "text", "wanted"),
    [
        ("states/app/defaults.yaml", "{file: conf, word: howdy}", "howdy 1"),
        ("states/app/conf", "{{ size }}", "1"),
        ("pillar/data.sls", "app: {word: hi}", "hi 1"),
        ("pillar/data.sls", "size: 2", "hello 2"),
        ("pillar/data.sls", "size: true", "hello True"),  # which equals 1
        (
            "states/_modules/pillar.py",
            "def get(*a, **k): return dict(file='conf', word='x')",
            "x 1",
        ),
    ],
)
def test_a_changed_input_shows(site, app, path, text, wanted):
    site.set_pillar("size: 1")
    converge(site)
    site.write(path, text)
    converge(site)
    assert app.read_text() == wanted


@pytest.mark.parametrize(
    "expression",
    [
        "grains.role",
        "grains['role']",
        "grains.get('role')",
        "salt.grains.get('role')",
        "salt['config.get']('role')",
        "opts.grains.role",
        "grains | traverse('role')",
        "'web' if salt['match.grain']('role:web') else 'db'",
        "salt['grains.filter_by']({'web': 'web', 'db': 'db'}, 'role')",
        "(grains.items() | selectattr(0, 'eq', 'role') | first)[1]",
    ],
)
def test_a_changed_grain_shows(site, expression):
    for role in ("web", "web", "db"):
        site.write("etc/grains", f"role: {role}")
        assert shown(site, expression) == role


@pytest.mark.parametrize(
    "expression",
    [
        "pillar.role",
        "salt['pillar.raw']().role",
        "salt['pillar.items']().role",
        "salt['pillar.item']('role').role",
        "salt['config.get']('role')",
        "salt['config.get']('role', merge='recurse')",
        "salt['slsutil.merge']({}, pillar).role",
        "'web' if salt['match.pillar']('role:web') else 'db'",
        "'web' if salt['match.compound']('I@role:web') else 'db'",
        "'web' if pillar == {'role': 'web'} else 'db'",
        "(pillar | yaml | load_yaml).role",
        "dict(**pillar).role",
    ],
)
def test_a_changed_pillar_shows(site, expression):
    for role in ("web", "web", "db"):
        site.set_pillar(f"role: {role}")
        assert shown(site, expression) == role


def test_a_changed_option_shows(site):
    for value in ("a", "a", "b"):
        site.configure(mine=value)
        assert shown(site, "opts.mine") == value


def test_a_file_that_appears_shows(site):
    before = "{% set text %}{% include 'extra' ignore missing %}{% endset %}"
    assert shown(site, "text ~ '.'", before) == "."
    site.write_state_file("extra", "here")
    assert shown(site, "text ~ '.'", before) == "here."


def test_a_file_that_a_state_has_just_changed_shows(site):
    site.write_state_file("word", "old")
    site.write_state_file("conf", "{% include 'word' %}")
    sls = f"""
    {site.work}/before: {{file.managed: [source: 'salt://conf', template: jinja]}}
    {site.top}/states/word: {{file.managed: [contents_pillar: word, contents_newline: false]}}
    {site.work}/after: {{file.managed: [source: 'salt://conf', template: jinja]}}
    """
    for word in ("old", "new"):
        site.set_pillar(f"word: {word}")
        assert site.apply(sls).status == 0
    assert [(site.work / name).read_text() for name in ("before", "after")] == ["old", "new"]


@pytest.mark.parametrize(
    "expression",
    [
        "salt['cmd.run']('echo')",
        "salt['file.file_exists']('/x')",
        "'now' | strftime('%s')",
        "[1, 2] | random",
        "[[1, 2]] | map('random') | list",
        "lipsum(1)",
        "'sh' | which",
        "salt['random.get_str']()",
        "salt['mine.hello']()",
        "'no.such' in salt",
        "salt['cp.list_states']()",
        "tplpath",
        "pillar | json",
    ],
)
def test_what_asks_the_host_or_the_clock_is_rendered_every_time(site, rendered, expression):
    site.write_state_file("_modules/mine.py", "def hello(): return 1")
    for _ in range(3):
        shown(site, expression)
        assert rendered() == {"main.sls"}


def test_a_command_runs_once_in_each_run(site):
    count = f"salt['cmd.shell']('echo >>{site.work}/calls; wc -l <{site.work}/calls')"
    assert [shown(site, count) for _ in range(3)] == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("change", "reading"),
    [
        ("pillar.seen.append(2)", "pillar.seen"),
        ("pillar.update({'seen': [1, 2]})", "pillar.seen"),
        ("salt['grains.get']('seen').append(2)", "grains.seen"),
        ("opts.seen.append(2)", "opts.seen"),
    ],
)
def test_what_a_template_changes_is_changed_once_in_each_run(site, change, reading):
    site.set_pillar("seen: [1]")
    site.configure(seen=[1], grains={"seen": [1]})
    site.write_state_file("first.sls", f"{{% do {change} %}}")
    site.write_state_file(
        "main.sls", f"it: {{test.show_notification: [text: '{{{{ {reading} }}}}']}}"
    )
    for _ in range(3):
        assert site.call("state.apply", "first,main").states["it"]["comment"] == "[1, 2]"


def test_a_warning_is_given_in_each_run(site):
    for _ in range(3):
        result = site.apply('#jinja2: {"nonsense": 1}\nit: test.nop')
        assert result.stderr.count("Jinja has no option 'nonsense'") == 1


def test_a_message_still_names_the_line(site):
    sls = "{% set a = 1 %}\n\nit:\n  file.absent:\n    - name: relative\n"
    first, second = (site.apply(sls).states["it"]["comment"] for _ in range(2))
    assert first == second
    assert "main.sls:4" in second


def test_a_message_names_the_line_after_a_state_has_changed_what_the_file_read(site):
    sls = """\
    {% if not grains.get('done') %}
    done: {grains.present: [value: true]}
    it: {file.absent: [name: relative]}
    {% endif %}
    """
    for _ in range(2):
        site.write("etc/grains", "{}")
        assert "main.sls:3" in site.apply(sls).states["it"]["comment"]


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [("'json' is filter", "True"), ("salt['pillar.get']('a', pillar, merge=True).c", "2")],
)
def test_a_template_cannot_tell_that_it_is_isolated(site, expression, wanted):
    site.set_pillar("{a: {b: 1}, c: 2}")
    assert shown(site, expression) == wanted


def test_a_secret_is_neither_kept_nor_guessable(site, app, rendered):
    with_secret(site, "app:\n")
    converge(site)
    rendered()
    converge(site)
    assert (rendered(), app.read_text()) == (set(), f"{SECRET} 1")
    kept = cache_file(site).read_bytes()
    for text in (SECRET.encode(), app.read_bytes()):
        assert text not in kept
        assert hashlib.blake2b(text, digest_size=16).digest() not in kept

    # The run folder's key is not enough to test a guess: that takes the host's private key too.
    ctx = site.context()
    assert store.open_store(ctx.config, ctx.secrets).digest(app.read_bytes()) not in kept
    _ = ctx.pillar
    assert store.open_store(ctx.config, ctx.secrets).digest(app.read_bytes()) in kept


@pytest.mark.parametrize(
    "expression", ["pillar.app.word", "pillar.app.word[::-1]", "pillar.app.word | md5"]
)
def test_an_sls_that_is_made_from_a_secret_is_not_kept(site, rendered, expression):
    with_secret(site, "app:\n")
    for _ in range(2):
        shown(site, expression)
        assert rendered() == {"main.sls"}
    assert b"show_notification" not in cache_file(site).read_bytes()


def test_a_pillar_value_that_no_file_holds_is_not_kept(site):
    token = site.write("token", SECRET)
    site.set_pillar(f"token: {{{{ salt['file.read']('{token}') }}}}")
    assert shown(site, "pillar.token") == SECRET
    assert SECRET.encode() not in cache_file(site).read_bytes()
    site.apply("it: {test.nop: [name: {{ pillar.pin }}]}", "pillar={pin: seven-seven}")
    assert b"seven-seven" not in cache_file(site).read_bytes()


@pytest.mark.parametrize(
    "asking", ["{% include 'keys/' ~ NAME ignore missing %}", "{{ grains.get(NAME, '') }}"]
)
def test_a_name_that_is_made_from_a_secret_is_not_kept(site, app, asking):
    with_secret(site, "app:\n")
    asking = asking.replace("NAME", "pillar.app.word[::-1]")
    site.write_state_file("app/conf", asking)
    site.write_state_file("other.sls", asking)
    assert site.call("state.apply", "main,other").status == 0
    assert SECRET[::-1].encode() not in cache_file(site).read_bytes()


def test_names_that_are_made_from_open_values_are_kept(site, rendered):
    site.configure(grains={"role": "till"})
    site.set_pillar("app: {site: leeds, debug: no, workers: 4, mode: 0640, note: a\n  b}")
    before = "{% include grains.role ~ '/' ~ pillar.app.site ~ '.yaml' ignore missing %}"
    for wanted in ({"main.sls"}, set()):
        shown(site, "[salt['config.get']('absent'), pillar.app]", before)
        assert rendered() == wanted


@pytest.mark.parametrize("made", ["opened.flag", "opened.number + 1"])
def test_a_boolean_or_small_number_that_is_made_from_a_secret_is_not_kept(site, made):
    key = site.top / "key"
    site.write("pillar/s.yaml", sops_encrypt("{flag: true, number: 7}", new_age_key(key)))
    site.configure(localsalt={"age_identity": str(key)})
    values = f"made: {{{{ {made} }}}}\nothers: [true, 8]"
    site.set_pillar("{% import_yaml 's.yaml' as opened %}\n" + values)
    assert shown(site, "pillar.made") in ("True", "8")
    assert b"show_notification" not in cache_file(site).read_bytes()


def test_a_password_in_a_url_is_not_kept(site):
    site.configure(mirror=f"https://shop:{SECRET}@mirror.test/")
    shown(site, "opts.mirror")
    assert SECRET.encode() not in cache_file(site).read_bytes()


def test_a_state_may_remove_a_pillar_file(site):
    site.set_pillar("word: hello")
    site.write_state_file("conf", "{{ pillar[key] }}")
    sls = f"""
    {site.top}/pillar/data.sls: file.absent
    {site.work}/conf:
      file.managed: [source: 'salt://conf', template: jinja, context: {{key: word}}]
    """
    assert site.apply(sls).status == 0
    assert (site.work / "conf").read_text() == "hello"


@pytest.mark.parametrize("fault", ["cut", "edited", "foreign", "rebooted", "open key"])
def test_a_cache_that_cannot_be_trusted_is_passed_over(site, app, rendered, fault):
    converge(site)
    rendered()
    file, key = cache_file(site), site.top / "root/run/localsalt/renderings.key"
    kept = file.read_bytes()
    assert b"work/conf" in kept
    damaged = {
        "cut": kept[: len(kept) // 2],
        "edited": kept.replace(b"work/conf", b"work/evil"),
        "foreign": bytes(16) + pickle.dumps({}),
    }
    file.write_bytes(damaged.get(fault, kept))
    if fault == "rebooted":
        key.unlink()
    elif fault == "open key":
        key.chmod(0o644)
    converge(site)
    assert (rendered(), list(site.listing())) == ({"main.sls", "app/conf"}, ["conf"])
    converge(site)
    assert rendered() == set()


def test_a_cache_that_cannot_be_written_fails_nothing(site, app):
    cache_file(site).mkdir(parents=True)
    assert converge(site).stderr == ""
    assert app.read_text() == "hello 1"


def test_the_newest_entries_are_kept(site, monkeypatch):
    monkeypatch.setattr(store, "MAX_ENTRIES", 2)
    for name in ("one", "two", "three"):
        site.write_state_file(f"{name}.sls", f"id-{name}: test.nop")
        assert site.call("state.apply", name).status == 0
    assert re.findall(rb"id-([a-z]+)", cache_file(site).read_bytes()) == [b"two", b"three"]
