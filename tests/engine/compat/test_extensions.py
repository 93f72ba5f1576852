"""How Salt's extensions are found and run, shown with small ones of our own."""

import os
import subprocess
import sys

import pytest

from tests.support.target import BIN
from tests.support.wheels import wheel


@pytest.fixture
def install(site, monkeypatch):
    """Lays out a package as pip would, from its files by path, and puts it on Python's path."""

    def install(files, name="till", point="saltext.till = saltext.till", folder="packages"):
        info = f"{folder}/saltext_{name}-1.0.dist-info"
        site.write(f"{info}/METADATA", f"Name: saltext-{name}\nVersion: 1.0\n")
        site.write(f"{info}/entry_points.txt", f"[salt.loader]\n{point}\n")
        for path, text in {"__init__.py": "", **files}.items():
            site.write(f"{folder}/saltext/{name}/{path}", text)
        monkeypatch.syspath_prepend(site.top / folder)

    return install


def test_an_extension_imports_salt_and_its_own_parts(site, install):
    install(
        {
            "utils/__init__.py": "import salt.utils.json\ndump = salt.utils.json.dumps",
            "utils/lanes.py": "def count(): return 3",
            "modules/tillmod.py": """
                from saltext.till.utils import dump
                from ..utils import lanes
                __virtualname__ = "till"
                def __virtual__(): return __virtualname__
                def show(): return dump([__opts__["id"], lanes.count(), __utils__["lanes.count"]()])
            """,
            "grains/till.py": "def till(): return {'lanes': 3}",
        }
    )
    assert site.function("till.show") == '["web1.example.test", 3, 3]'
    assert "till" in site.function("sys.list_modules")
    assert site.function("grains.get", "lanes") == 3


def test_ours_and_the_trees_functions_come_first_and_the_rest_are_reached(site, install):
    theirs = "def ping(): return 'theirs'\ndef more(): return 'theirs'"
    install({"modules/test.py": theirs, "modules/till.py": theirs})
    site.write("states/_modules/till.py", "def ping(): return 'the tree'")
    answers = [site.function(name) for name in ("test.ping", "test.more", "till.ping", "till.more")]
    assert answers == [True, "theirs", "the tree", "theirs"]


def test_a_broken_or_disabled_module_does_not_fall_back_on_an_extension(site, install):
    install({"modules/till.py": "def ping(): return 1", "modules/lane.py": "def ping(): return 1"})
    site.write("states/_modules/till.py", "def ping(:")
    site.configure(disable_modules=["lane"])
    assert "invalid Python" in site.call("till.ping").output
    assert "switched off" in site.call("lane.ping").output


def test_a_name_loads_only_the_files_that_may_go_by_it(site, install):
    other = f"open('{site.work}/ran', 'w')\ndef __virtual__(): return 'other'\nKIND = 'till'"
    install({"modules/till.py": "def ping(): return 1", "modules/other.py": other})
    assert site.function("till.ping") == 1
    assert site.listing() == {}


def test_a_run_of_built_in_states_does_not_look_for_extensions(site):
    site.write(
        "states/main.sls", f"{site.work}/a: {{file.managed: [contents: {{{{ grains.id }}}}]}}"
    )
    site.set_pillar("a: 1")
    command = [sys.executable, "-X", "importtime", BIN / "salt-call", "-c", site.etc]
    done = subprocess.run([*command, "state.apply", "main"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
    assert "localsalt.engine.compat.catalog" in done.stderr
    assert "compat.installed" not in done.stderr


@pytest.mark.parametrize(
    ("point", "function"),
    [
        ("module_dirs", "def where(): yield f'{HERE}/parts/modules'"),
        ("till", "def where(): return [f'{HERE}/parts']"),
        ("till", "def where(): return {'modules': [f'{HERE}/parts/modules']}"),
    ],
)
def test_an_entry_point_may_name_a_function(site, install, point, function):
    files = {
        "loader.py": f"import os\nHERE = os.path.dirname(__file__)\n{function}",
        "parts/modules/till.py": "import salt.exceptions\ndef ping(): return 1",
    }
    install(files, point=f"{point} = saltext.till.loader:where")
    assert site.function("till.ping") == 1


def test_one_extension_does_not_hide_or_break_another(site, install):
    install({"modules/till.py": "def ping(): return 1"})
    install({}, name="lane", point="saltext.lane = saltext.gone", folder="others")
    site.write("others/saltext/__init__.py", "")
    result = site.call("till.ping")
    assert result.data == 1
    assert "the Salt extension saltext.gone is left out" in result.stderr


def test_what_an_extension_lacks_is_named(site, install):
    install(
        {
            "modules/till.py": "from saltext.till import parts\ndef ping(): pass",
            "parts.py": "\nimport salt.utils.vmware",
            "states/till_lane.py": """
                def __virtual__(): return "till.ping" in __salt__, "no till module"
                def opened(name): pass
            """,
            "modules/late.py": "import salt.utils.data\ndef ping(): salt.utils.data.nothing()",
        }
    )
    lack = "till/parts.py:2: localsalt does not provide salt.utils.vmware"
    assert lack in site.call("till.ping").output
    assert lack in site.apply("a: till_lane.opened").output
    assert "does not provide salt.utils.data.nothing" in site.call("late.ping").output


def test_a_state_may_use_a_library_that_an_earlier_state_installs(site, install):
    state = """
        try: import till_library
        except ImportError: till_library = None
        def __virtual__(): return bool(till_library)
        def opened(name): return dict(name=name, result=True, changes={}, comment="open")
    """
    install({"states/till.py": state})
    sls = f"""
        {site.top}/packages/till_library.py: {{file.managed: [contents: '', reload_modules: true]}}
        lane: till.opened
    """
    assert site.apply(sls).states["lane"]["comment"] == "open"


def test_what_an_extension_keeps_is_still_of_its_classes_after_a_reload(site, install):
    module = """
        from saltext.till.utils import Client
        def is_known(): return isinstance(__context__.setdefault("client", Client()), Client)
    """
    install({"utils/__init__.py": "class Client: pass", "modules/till.py": module})
    calls = "[salt.till.is_known(), salt.sys.reload_modules(), salt.till.is_known()]"
    assert site.function("slsutil.renderer", string=f"a: {{{{ {calls} }}}}") == {"a": [True] * 3}


def test_a_new_revision_gets_its_own_version_of_an_extension(edge):
    def commit(version, **manifest):
        files = {
            "saltext/till/__init__.py": f"VERSION = {version!r}",
            "saltext/till/modules/till.py": "from .. import VERSION\ndef version(): return VERSION",
            f"saltext_till-{version}.dist-info/entry_points.txt": "[salt.loader]\na = saltext.till",
        }
        built = wheel("saltext-till", version, files)
        edge.repo.commit({f"wheels/{built.file_name}": built.content})
        tree = {"requirements.txt": f"--no-index\n--find-links wheels\n{built.pin}"}
        state = "log: {cmd.run: [name: 'echo {{ salt.till.version() }} >> WORK/../log']}"
        edge.commit(version, state, files=tree, python="requirements.txt", **manifest)
        return edge.apply()

    assert commit("1.0")["exit_status"] == 0
    assert commit("2.0", health=[{"cmd": "false"}])["rollback"]
    assert (edge.site.top / "log").read_text().split() == ["1.0", "2.0", "1.0"]


def test_a_dry_run_passes_over_a_state_that_cannot_tell_it_from_a_real_one(site, install):
    states = """
        import os
        def _is_dry(): return __opts__["test"]
        def _made(name):
            os.mkdir(name)
            return dict(name=name, result=True, changes={"made": name}, comment="")
        def blind(name): return _made(name)
        def careful(name):
            would = dict(name=name, result=None, changes={}, comment="would")
            return would if _is_dry() else _made(name)
    """
    install({"states/till.py": states})
    blind = site.state("till.blind", site.work / "a", test=True)
    assert (blind["result"], site.listing()) == (None, {})
    assert "till.blind has no dry run" in blind["comment"]
    assert site.state("till.careful", site.work / "a", test=True)["comment"] == "would"
    assert site.state("till.blind", site.work / "a")["changes"]


def test_what_is_read_from_vault_is_masked(site, install):
    files = {
        "pillar/vault.py": "def ext_pillar(minion_id, pillar, path): return {'pin': 'a-sesame-1'}",
        "sdb/vault.py": "def get(key, profile): return 'b-sesame-2'",
        "modules/vault.py": "def read_secret(path): return {'pin': 'c-sesame-3'}",
    }
    install(files)
    site.configure(ext_pillar=[{"vault": "shop"}], safe={"driver": "vault"}, pin="sdb://safe/pin")
    read = "{{ pillar.pin }} {{ salt.config.get('pin') }} {{ salt.vault.read_secret('x').pin }}"
    result = site.apply(f"{site.work}/pins: {{file.managed: [contents: '{read}']}}")
    assert (site.work / "pins").read_text() == "a-sesame-1 b-sesame-2 c-sesame-3\n"
    calls = [("pillar.items",), ("sdb.get", "sdb://safe/pin"), ("vault.read_secret", "x")]
    for shown in (result, *(site.call(*call) for call in calls)):
        assert shown.status == 0
        assert "sesame" not in shown.output


@pytest.mark.parametrize("level", ["warning", "quiet"])
def test_no_state_runs_without_the_secrets_that_vault_refused(site, install, level):
    source = """
        import logging
        from salt.exceptions import SaltException
        log = logging.getLogger(__name__)
        def ext_pillar(minion_id, pillar, path):
            log.trace("reading")
            try:
                raise SaltException("it is sealed")
            except SaltException:
                log.warning("cannot read %s", path, exc_info_on_loglevel=logging.DEBUG)
            return {}
    """
    install({"pillar/vault.py": source})
    site.configure(ext_pillar=[{"vault": "shop"}])
    result = site.apply(f"{site.work}/a: file.managed", f"--log-level={level}")
    assert "cannot read shop: it is sealed" in result.output
    assert site.listing() == {}


def test_an_extension_may_have_renderers_returners_and_beacons(site, install):
    files = {
        "renderers/till.py": "def render(data, *args, **kwargs): return {'lane': 'test.nop'}",
        "returners/till.py": f"def returner(ret): open('{site.work}/' + ret['fun'], 'w').close()",
        "beacons/till.py": "def validate(config): return False, 'no lane'\ndef beacon(config): ...",
    }
    install(files)
    assert site.apply("#!till\n", "--return=till").states["lane"]["result"]
    assert list(site.listing()) == ["state.apply"]
    assert "no lane" in site.call("beacons.add", "till", "[{a: 1}]").output


@pytest.mark.parametrize(
    ("uri", "cause"),
    [("sdb://safe", "is not an address"), ("sdb://safe/pin", "nothing in _sdb, has gone.get")],
)
def test_an_sdb_address_that_leads_nowhere_is_an_error(site, uri, cause):
    site.configure(safe={"driver": "gone"})
    result = site.call("sdb.get", uri)
    assert result.status
    assert cause in result.output


def test_a_cache_outlasts_a_run_and_is_private(site):
    code = """
        import salt.cache
        def use(action, *args): return getattr(salt.cache.factory(__opts__), action)(*args)
    """
    site.write("states/_modules/bank.py", code)
    site.function("bank.use", "store", "a/b", "key", {"n": 1})
    assert site.function("bank.use", "fetch", "a/b", "key") == {"n": 1}
    assert site.function("bank.use", "list", "a") == ["b"]
    assert [os.stat(file).st_mode & 0o777 for file in site.top.rglob("key.p")] == [0o600]
    assert site.function("bank.use", "flush", "a") is True
    assert site.function("bank.use", "fetch", "a/b", "key") == {}
    assert "outside the cache" in site.call("bank.use", "flush", "a/../..").output
