"""The pages on how a commit lands, on a till that follows a repository on its own disk."""

import re
import subprocess
import time

import pytest

from tests.manual.page import Page, Shell, blocks_of
from tests.support.host import Host
from tests.support.needs import need_program
from tests.support.target import REPO

pytestmark = pytest.mark.release
MANIFEST = re.compile("(health|confirm_within|rollout|urgent|windows|channels|prune):")
MINION = """
    id: {id}
    root_dir: {root}
    grains: {{roles: [{role}]}}
    localsalt: {{repo: /srv/infra.git, ref: main, status_repo: /srv/status.git}}
"""


def file_state(path, contents):
    return f"{path}: {{file.managed: [contents: '{contents}']}}\n"


TILL = file_state("/etc/till.conf", "printer = lp0")


class Till(Shell):
    """Root's terminal on shop17, which starts in a clone of the repository."""

    def commit(self, subject, manifest=None, states=None):
        for name, text in (("localsalt.yaml", manifest), ("till.sls", states)):
            if text is not None:
                self.sh(f"cat >{name}", text)
        self.sh(f"git add -A; git commit -q --allow-empty -m '{subject}'; git push -q origin HEAD")

    def apply(self):
        self.sh("localsalt apply")


@pytest.fixture(scope="module")
def disk(image, tmp_path_factory):
    """A real file system for the records: a host whose records may not last plans no reboot."""
    folder = tmp_path_factory.mktemp("disk")
    file = folder.with_suffix(".img")
    subprocess.run([need_program("mkfs.ext4"), "-q", file, "64M"], check=True)
    subprocess.run([need_program("mount"), "-o", "loop", file, folder], check=True)
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)
    file.unlink()


@pytest.fixture(scope="module")
def shop(disk):
    """A host on which it is about noon, so that the pages' nightly windows are closed."""
    with Host(writable=[disk]) as host:
        zone = f"/usr/share/zoneinfo/Etc/GMT{time.gmtime().tm_hour - 12:+d}"
        host.run("ln", "-sf", zone, "/etc/localtime")
        host.sh(f"mkdir /var/lib/localsalt; mount --bind {disk} /var/lib/localsalt")
        host.write("/etc/salt/minion", MINION.format(id="shop17", root="/", role="pos"))
        canary = MINION.format(id="canary1", root="/srv/canary", role="canary")
        host.write("/etc/canary/minion", canary)
        yield host


@pytest.fixture
def till(shop):
    """It has forgotten the other pages, and has applied a first commit."""
    till = Till(shop)
    till.sh("""
        rm -rf infra /srv/*.git /srv/canary /var/lib/localsalt/* /var/cache/localsalt
        rm -f /run/reboot-required
        git init -q --bare -b main /srv/infra.git
        git init -q --bare -b main /srv/status.git
        git clone -q /srv/infra.git
        cd infra
        echo "base: {'*': [till]}" >top.sls
    """)
    till.commit("Set up the till", states=TILL)
    till.apply()
    return till


def test_rollback(till):
    with Page("docs/rollback.md", till) as page:
        till.commit("Check the printer", page.block("grep -q lp0"))
        till.apply()
        till.commit("Change the printer", states=TILL.replace("lp0", "lp9"))
        page.run("localsalt apply", status=3)
        assert "Rolled back" in page.run("--retry", status=3)
        assert till.where.read("/etc/till.conf") == "printer = lp0\n"

        till.commit("Add a tray", page.block("confirm_within"), TILL.replace("lp0", "lp0, tray 2"))
        till.apply()
        page.run("localsalt rollback")
        assert till.where.read("/etc/till.conf") == "printer = lp0\n"
        page.run_rest()


def test_rollout(till):
    with Page("docs/rollout.md", till) as page:
        waves = page.block("after: 30m")
        till.commit("Roll out in waves", waves)
        till.sh("localsalt -c /etc/canary apply")
        page.run_through("--forget")
        assert "Rollout:" not in page.run("--now")

        till.commit("Tolerate failures", page.block("max_failures"))
        till.apply()
        till.commit("Fix", waves + page.block("urgent:"), TILL.replace("lp0", "lp1"))
        till.apply()
        assert till.where.read("/etc/till.conf") == "printer = lp1\n"


def test_windows(till):
    with Page("docs/windows.md", till) as page:
        till.commit("Wait for the night", page.block("window: night"))
        page.run_rest()

        night = page.block("window: night").partition("rollout:")[0]
        till.commit("Upgrade at night", night, page.block("window.is_open"))
        assert "0 changed, 0 failed, 1 unchanged" in till.sh("localsalt apply")


def test_reboots(till):
    with Page("docs/reboots.md", till) as page:
        # Without its mark, the host passes for a machine. The window is closed, so it stays up.
        till.sh("rm -f /run/systemd/container; touch /run/reboot-required")
        till.commit("Reboot at night", page.block("when: required"))
        till.apply()
        page.run("localsalt status")
        assert "waits for the window night" in page.run("--reboot")


def test_channels(till):
    with Page("docs/channels.md", till) as page:
        till.sh("git switch -qc try/printer")
        till.commit("Try a printer", states=TILL.replace("lp0", "lp1"))
        till.sh("git switch -q main")
        till.commit("Add a channel", page.block("until:"))
        till.apply()
        page.run("localsalt status")
        assert till.where.read("/etc/till.conf") == "printer = lp1\n"

        till.commit("End the channel", "{}")
        till.apply()
        assert till.where.read("/etc/till.conf") == "printer = lp0\n"
        page.run_rest()
        assert till.where.read("/etc/till.conf") == "printer = lp1\n"


def test_pruning(till):
    with Page("docs/pruning.md", till) as page:
        more = file_state("/etc/banner.txt", "Welcome") + file_state("/etc/app.conf", "port = 80")
        till.commit("Add two files", page.block("prune: [files, services, packages"), TILL + more)
        till.apply()
        till.sh("echo 'debug = yes' >>/etc/app.conf")
        till.commit("Drop them", states=TILL)
        page.run_rest()
        assert till.where.read("/etc/banner.txt") is None


def test_failures(till):
    with Page("docs/failures.md", till) as page:
        till.sh("rm -r /srv/infra.git")
        page.run("localsalt apply", status=3)


@pytest.mark.parametrize(
    "name", ["rollback", "rollout", "windows", "reboots", "channels", "pruning"]
)
def test_each_example_of_localsalt_yaml_passes_check(name, tmp_path):
    blocks = blocks_of((REPO / f"docs/{name}.md").read_text())
    examples = [text for language, text in blocks if language == "yaml" and MANIFEST.match(text)]
    assert examples
    (tmp_path / "top.sls").write_text("base: {'*': [till]}")
    (tmp_path / "till.sls").write_text(TILL)
    for example in examples:
        (tmp_path / "localsalt.yaml").write_text(example)
        Shell(tmp_path).sh("localsalt check")
