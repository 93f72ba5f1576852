"""Debian 12 has no dnf5, so a script answers in its formats."""

import os

import pytest

from localsalt.core.errors import HostError
from localsalt.modules.pkg.dnf import Dnf
from localsalt.modules.pkg.provider import DEFAULTS

SCRIPT = """\
#!/bin/sh
echo "$*" >"$0.asked"
case "$*" in
*"group info tools") printf '%s\\n' 'Id                   : tools' \\
    'Description          : One : two' 'Mandatory packages   : core' \\
    '                     : more' 'Default packages     : usual' 'Conditional packages : odd' ;;
*"environment info shop") printf '%s\\n' 'Id                   : shop' \\
    'Required groups      : tools' 'Optional groups      : games' ;;
*"versionlock list") printf '%s\\n' '# Added on Monday' 'Package name: held' 'evr = 1.0-1' '' \\
    'Package name: barred' 'evr != 2.0-1' ;;
*"needs-restarting --services") printf '%s\\n' sshd.service crond.service; exit 1 ;;
*needs-restarting*) exit 2 ;;
esac
"""


@pytest.fixture
def ctx(site, monkeypatch):
    site.write("bin/dnf5", SCRIPT).chmod(0o755)
    (site.top / "bin/dnf").symlink_to("dnf5")
    monkeypatch.setenv("PATH", f"{site.top}/bin:{os.environ['PATH']}")
    site.configure(grains={"os_family": "RedHat"})
    return site.context()


@pytest.mark.parametrize("name", ["tools", "shop"])
def test_the_members_of_a_group_or_an_environment(ctx, name):
    members = {"mandatory": ["core", "more"], "default": ["usual"], "optional": []}
    assert Dnf(ctx).group(name, DEFAULTS) == members


def test_an_unknown_group(ctx):
    with pytest.raises(HostError, match="there is no package group 'none'"):
        Dnf(ctx).group("none", DEFAULTS)


def test_excludes_are_disabled_by_a_setting(ctx, site):
    Dnf(ctx).offers(["a"], DEFAULTS._replace(disableexcludes="all"))
    asked = (site.top / "bin/dnf.asked").read_text()
    assert asked.startswith("-q -y --setopt=disable_excludes=* repoquery")


def test_a_version_that_is_barred_is_no_hold(ctx):
    assert Dnf(ctx).held() == ["held"]


def test_the_services_to_restart(ctx):
    assert ctx.call("pkg.services_need_restart") == ["crond", "sshd"]
