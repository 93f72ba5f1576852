"""Each option, flag and global argument that is accepted is read, or is said to have no effect."""

import re

import pytest

from localsalt.bus.master.options import Tuning
from localsalt.cli import call
from localsalt.core.config import Config, without_effect
from localsalt.core.config.keys import DEFAULTS, OTHER_KEYS
from localsalt.core.config.unsupported import REFUSED
from localsalt.engine import keywords
from localsalt.fileserver.git import options as git_options
from tests.support.salt_source import salt_folder
from tests.support.target import REPO

PACKAGE = REPO / "localsalt"
# These only list options, or hand them on.
NO_READERS = ("core/config/keys.py", "core/config/without_effect.py", "bus/master/settings.py")
ACTED_ON = {*DEFAULTS, *OTHER_KEYS}


def source_of(folder, less=()):
    files = (file for file in folder.rglob("*.py") if not str(file).endswith(less))
    return "".join(file.read_text() for file in files)


def between(text, start, end):
    return text.partition(start)[2].partition(end)[0]


def test_something_reads_each_option_that_we_list_as_acted_on():
    source = source_of(PACKAGE, NO_READERS)
    read = set(re.findall(r"""(?:config|given|options|self)(?:\[|\.get\()["']([\w.]+)""", source))
    read |= set(re.findall(r'"([a-z]+(?:_[a-z]+)+)"', source))  # no other text has such a name
    # The code puts these names together.
    read |= {f"{role}_{key}" for role, keys in git_options._GLOBAL.items() for key in keys}
    read |= {*Tuning._fields, "disable_states", "jinja_trim_blocks", "jinja_lstrip_blocks"}
    read |= {f"{kind}_dirs" for kind in ("grains", "pillar", "utils")}
    assert sorted(ACTED_ON - read) == []


def test_each_of_salts_options_is_acted_on_or_refused_or_told_of():
    text = (salt_folder() / "config/__init__.py").read_text()
    defaults = between(text, "\nDEFAULT_MINION_OPTS = ", "\nDEFAULT_MASTER_OPTS = ")
    salts = re.findall(r'^ {8}"([\w.-]+)":', defaults, re.M)
    assert len(salts) > 300
    config = Config(dict.fromkeys(salts))
    rest = [key for key in salts if key not in ACTED_ON and key not in REFUSED]
    assert [key for key in rest if not without_effect.tell_of(config, key)] == []
    assert ACTED_ON.isdisjoint([*REFUSED, *without_effect.names()])


@pytest.mark.parametrize(
    ("option", "idle", "as_we_are"),
    [
        ("random_startup_delay", 30, 0),
        ("gpg_decrypt_must_succeed", False, True),
        ("user", "no-such-user", None),
        ("log_fmt_logfile", "%(message)s", None),
    ],
)
def test_an_option_without_effect_gets_a_warning(site, option, idle, as_we_are):
    site.configure(**{option: idle})
    said = site.salt_call("test.ping").stderr
    assert re.search(rf"etc/minion:\d+: {option} is not supported, and has no effect: ", said)
    site.configure(**{option: as_we_are})
    assert site.salt_call("test.ping").stderr == ""


def test_a_needless_option_is_named_at_the_level_info(site):
    site.configure(pidfile="/run/x.pid", ipc_mode="tcp", my_own="x")
    assert site.salt_call("test.ping").stderr == ""
    assert "have no effect: pidfile, ipc_mode\n" in site.salt_call("-linfo", "test.ping").stderr


def test_each_of_salts_flags_is_known_and_each_of_ours_is_read():
    parser = call._parser()
    text = (salt_folder() / "utils/parsers.py").read_text()
    own = between(text, "\nclass SaltCallOptionParser(", "\nclass ")
    mixins = re.findall(r"^    (\w+Mix[Ii]n),", own, re.M)
    bodies = own + "".join(between(text, f"\nclass {name}(", "\nclass ") for name in mixins)
    salts = set(re.findall(r'^ +"(--[\w-]+)",$', bodies, re.M))
    assert len(salts) > 35
    assert sorted(salts - parser._option_string_actions.keys()) == []

    read = set(re.findall(r"\bflags\.(\w+)", (PACKAGE / "cli/call.py").read_text()))
    read |= {*call._OPTIONS, "return", "help", "version"}
    read.add("refresh_grains_cache")  # every call does that
    accepted = {it.dest for it in parser._actions if not isinstance(it, call._Unsupported)}
    assert sorted(accepted - read) == []
    assert set(call._OPTIONS) <= ACTED_ON


def test_each_of_salts_global_arguments_is_read_or_refused():
    text = (salt_folder() / "state.py").read_text()
    listed = between(text, "\nSTATE_REQUISITE_KEYWORDS = ", "\nSTATE_INTERNAL_KEYWORDS = ")
    salts = set(re.findall(r'"([a-z]\w+)"', listed)) - {"fun", "state"}
    assert len(salts) > 20
    assert sorted(salts - keywords.GLOBAL - keywords.REFUSED.keys()) == []

    read = set(re.findall(r'"(\w+)"', source_of(PACKAGE / "engine", "keywords.py")))
    read |= {*keywords.REQUISITES, *keywords.REVERSED}  # the graph goes through these
    assert sorted(keywords.GLOBAL - read) == list(keywords.OF_OTHER_SYSTEMS)
