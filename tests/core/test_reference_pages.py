"""The reference's commands and settings are those that the code has."""

import re
import runpy

from localsalt.core.config import Config
from localsalt.core.config.settings import Settings
from localsalt.core.saltyaml import load
from tests.support.target import REPO

URL = "https://git.example.org/infra.git"
# The key, its default, and its default without `repo` if that differs.
ROW = re.compile(r"(?m)^\| `(\w+)` \| (?:none|`(\w+)`(?: with `repo`, else `(\w+)`)?) \|")


def settings(**block):
    return Config({"localsalt": block}).settings


def test_the_reference_of_commands_is_current():
    maker = runpy.run_path(REPO / "docs/make_commands.py")
    assert maker["PAGE"].read_text() == maker["page"](), "run `make docs`"


def test_the_reference_of_settings_has_each_with_its_default():
    rows = ROW.findall((REPO / "docs/reference/config.md").read_text())
    assert sorted(key for key, _, _ in rows) == sorted(Settings._fields)
    for key, default, without_repo in rows:
        if not default:
            assert not getattr(settings(), key), key
            continue
        assert settings(repo=URL, **{key: load(default, key)}) == settings(repo=URL), key
        assert settings(**{key: load(without_repo or default, key)}) == settings(), key
