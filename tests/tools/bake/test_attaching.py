"""Clones of an image that was baked with `--master`, and a real master."""

import contextlib
import subprocess

import pytest

from tests.support.disk_images import sh, tiny_root, write_files
from tests.support.needs import need_root
from tests.support.target import BIN

pytestmark = pytest.mark.release

CLONE = """
    mount --rbind /dev "$0/dev"
    exec unshare --pid --fork --kill-child --mount-proc --root="$0" \
        /bin/sh -ec 'localsalt first-boot; localsalt agent'
"""


def test_each_clone_attaches_with_an_id_and_a_key_of_its_own(tmp_path, master):
    need_root()
    root = tiny_root(tmp_path / "root", {"etc/hostname": "image"}, ["readlink", "dirname"])
    repo = write_files(tmp_path / "repo", {"top.sls": "base: {'*': [a]}", "a.sls": "a: test.nop"})
    finger = master.data("salt-key", "-F", "master")["local"]["master.pub"]
    options = ["--enroll", "--id=till", "--master", master.address, "--master-finger", finger]
    sh("unshare", "--net", BIN / "localsalt", "bake", root, repo, *options)
    assert not list(root.glob("etc/salt/pki/**/*.p*"))

    since, keys = master.mark(), set()
    with contextlib.ExitStack() as running:
        for name in ("aa", "bb"):
            sh("cp", "-a", root, clone := tmp_path / name)
            (clone / "etc/machine-id").write_text(name)
            argv = ["unshare", "--mount", "--uts", "sh", "-ec", f"hostname image;{CLONE}", clone]
            env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LOCALSALT_LIVE": "1"}
            agent = running.enter_context(subprocess.Popen(argv, env=env))
            running.callback(agent.kill)
            master.wait_for_event(f"salt/minion/till-{name}/start", since, 180)
            assert master.call(f"till-{name}", "test.ping")["return"] is True
            keys.add((master.pki / f"minions/till-{name}").read_text())
    assert len(keys) == 2
