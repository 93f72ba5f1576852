import shutil
import stat
import subprocess
from pathlib import Path

import msgpack

from tests.support.keys import block
from tests.support.target import REPO


def test_the_stored_sample_of_data_opens_whole(site):
    shutil.copytree(REPO / "tests/gitops/stored/data-1", site.top / "root/var/lib/localsalt")
    site.function("data.update", "size", 3)
    expected = {"colour": "green", "ports": {80: "http"}, "size": 3}
    assert site.context().call("data.items") == expected


def test_data_begins_as_salt_left_it_and_outlives_damage(site):
    site.write("root/var/cache/salt/minion/datastore", msgpack.packb({"a": 1}))
    site.function("data.update", "b", 2)
    assert site.function("data.items") == {"a": 1, "b": 2}
    site.write("root/var/lib/localsalt/data.json", "{")
    assert "data.json: the record cannot be read" in site.call("data.update", "c", 3).output
    site.function("data.clear")
    assert site.function("data.items") == {}


def test_data_stores_no_secret(site, keyring):
    site.configure(gpg_keydir=str(keyring.folder))
    site.set_pillar(block("token", keyring.encrypt("correct-horse")))
    result = site.apply("{% do salt['data.update']('a', {'b': [pillar.token]}) %}")
    assert "holds a secret" in result.data[0] and site.function("data.items") == {}


def test_temp(site):
    folder = Path(site.function("temp.dir", prefix="my-", parent=site.work))
    file = Path(site.function("temp.file", suffix=".txt", parent=folder))
    assert (folder.parent, file.parent, folder.name[:3]) == (site.work, folder, "my-")
    assert [stat.filemode(it.stat().st_mode) for it in (folder, file)] == [
        "drwx------",
        "-rw-------",
    ]
    assert file.suffix == ".txt"


def test_lowpkg(site):
    version = subprocess.check_output(["dpkg-query", "-Wf", "${Version}", "dpkg"], text=True)
    assert site.function("lowpkg.list_pkgs", "dpkg", "absent") == {"dpkg": version}
    assert site.function("lowpkg.info", "dpkg", attr="version") == {"dpkg": {"version": version}}
    assert "/usr/bin/dpkg" in site.function("lowpkg.file_list", "dpkg")["files"]
    assert "/usr/bin/dpkg" in site.function("lowpkg.file_dict", "dpkg")["packages"]["dpkg"]
    assert site.function("lowpkg.owner", "/usr/bin/dpkg") == "dpkg"
    assert site.function("lowpkg.version_cmp", "1.0~a", "1.0-1") == -1


def test_lowpkg_reads_a_package_file(site):
    control = "Package: till\nVersion: 1:2-3\nArchitecture: all\nMaintainer: a\nDescription: b\n"
    site.write("package/DEBIAN/control", control).parent.chmod(0o755)
    built = site.write("states/till.deb", "")
    subprocess.run(["dpkg-deb", "-b", site.top / "package", built], check=True)
    expected = {"name": "till", "version": "1:2-3", "arch": "all"}
    assert site.function("lowpkg.bin_pkg_info", "salt://till.deb") == expected


def test_lowpkg_verify(site):
    changed, gone = site.write("work/a b.conf", "edited"), site.work / "gone"
    digest = "0" * 32
    fields = "Package: till\nStatus: install ok installed\nVersion: 1\nArchitecture: all\n"
    site.write("db/status", f"{fields}Description: b\nConffiles:\n {changed} {digest}\n")
    site.write("db/info/till.list", f"{changed}\n{gone}\n")
    site.write("db/info/till.md5sums", f"{digest}  {str(gone)[1:]}\n")
    elsewhere = f"admindir={site.top}/db"
    assert site.function("lowpkg.verify", "till", verify_options=[elsewhere]) == {
        str(changed): {"type": "config", "mismatch": ["md5sum"]},
        str(gone): {"missing": True},
    }
    found = site.function("lowpkg.verify", ignore_types="config", verify_options=[elsewhere])
    assert list(found) == [str(gone)]
    assert "is not installed" in site.salt_call("lowpkg.verify", "no-such").output
