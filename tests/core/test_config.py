import os

import pytest

from localsalt.core.config import Config
from localsalt.core.config.load import load_config
from localsalt.core.config.settings import parse_duration
from localsalt.core.errors import ConfigError


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id: a\nfile_roots: [\n", "minion:2: invalid YAML"),
        ("id: a\ngrains:\n\trole: web\n", "minion:3: invalid YAML: a tab"),
        ("id: a\nid: b\n", "minion:2: invalid YAML: the key 'id' appears twice"),
        ("id: a\nfile_roots: /srv/salt\n", "minion:2: file_roots must be a mapping"),
        ("localsalt:\n  poll: soon\n", "minion:2: poll: 'soon' is not a duration"),
        ("localsalt:\n  pol: 5\n", "minion:2: localsalt has no setting 'pol'; did you mean 'poll'"),
        ("pillar_source_merging_strategy: best\n", "minion:1: pillar_source_merging_strategy"),
        ("- a\n", "minion:1: the file must hold `key: value` lines"),
        ("id: a\n".encode("utf-16"), "minion:1: the file is UTF-16"),
        (b"a: 1\nid: caf\xe9\n", "minion:2: byte 0xe9 is not UTF-8"),
    ],
)
def test_a_bad_config_gets_one_line(site, text, message):
    site.write("etc/minion", text)
    for result in (site.salt_call("test.ping"), site.localsalt("apply"), site.localsalt("agent")):
        assert (result.status, result.stdout) == (1, "")
        assert message in result.stderr
        assert result.stderr.count("\n") == 1


def test_a_misspelt_key_gets_a_warning_and_other_keys_none(site):
    site.write("etc/minion.d/git.conf", "mysql.host: db\nrecon_max: 5\ngitfs_bsae: main\n")
    result = site.call("test.ping")
    assert (result.status, result.data) == (0, True)
    assert result.stderr.count("\n") == 1
    assert "git.conf:3: unknown option 'gitfs_bsae'; did you mean 'gitfs_base'?" in result.stderr


def test_included_files_merge_in_order(site):
    site.configure(grains={"a": 1, "b": 1}, include="extra/*")
    site.write("etc/minion.d/20.conf", "\ufeffgrains: {b: 20}\r\n")
    site.write("etc/minion.d/10.conf", "grains: {b: 10, c: 10}\nschedule:\n")
    site.write("etc/minion.d/_schedule.conf", "schedule: {saved: {function: test.ping}}")
    site.write("etc/minion.d/ignored.txt", "grains: {d: 1}")
    site.write("etc/extra/more", "grains: {e: 1}")
    config = load_config(str(site.etc))
    assert config["grains"] == {"a": 1, "b": 20, "c": 10, "e": 1}
    assert config["schedule"] == {}


def test_a_missing_config_folder_is_an_error(site):
    result = site.salt_call("-c", str(site.top / "nothing"), "test.ping")
    assert result.status == 1
    assert "nothing: there is no such config folder" in result.stderr


def test_the_id_that_salt_saved_is_kept(site):
    site.configure(id=None)
    site.write("etc/minion_id", "saved.example.test\n")
    assert site.function("grains.get", "id") == "saved.example.test"


def test_the_id_outlasts_a_new_host_name(host):
    assert host.function("grains.get", "id") == host.name
    host.run("hostname", "renamed")
    assert host.function("grains.get", "id") == host.name


@pytest.mark.parametrize(
    ("text", "seconds"),
    [(90, 90), ("90s", 90), ("5m", 300), ("1h 30m", 5400), (0.5, 0.5), (False, 0)],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


def test_timers_are_on_by_default_only_with_repo():
    assert Config({"localsalt": {"repo": "x"}}).settings.poll == 60
    assert Config({"gitfs_remotes": ["x"]}).settings.poll == 0


def test_folders_of_a_user_who_is_not_root(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    monkeypatch.setenv("XDG_CACHE_HOME", "/home/a/cache")
    assert Config().cache_dir == "/home/a/cache/localsalt"
    assert Config({"root_dir": "/x"}).cache_dir == "/x/var/cache/localsalt"


def test_an_error_names_the_right_one_of_several_files_that_share_a_block(tmp_path):
    (tmp_path / "minion.d").mkdir()
    (tmp_path / "minion.d/a.conf").write_text("localsalt:\n  watch: true\n  pol: 5\n")
    (tmp_path / "minion.d/b.conf").write_text("localsalt:\n  interval: 1h\n")
    with pytest.raises(ConfigError, match=r"a\.conf:3: localsalt has no setting 'pol'"):
        load_config(str(tmp_path))
