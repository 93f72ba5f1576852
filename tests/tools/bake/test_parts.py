import os

import pytest

from localsalt.core.config import Config
from localsalt.core.errors import HostError, UsageError
from localsalt.host import build_overrides
from localsalt.tools.bake import attaching, enrolling, enter_root, interpreter
from localsalt.tools.bake.options import Options, config_for
from localsalt.tools.bake.root import resolve
from tests.support.disk_images import write_files


def test_links_never_lead_out_of_the_root(tmp_path):
    (tmp_path / "absolute").symlink_to("/etc")
    (tmp_path / "climbing").symlink_to("../../../absolute/..//var")
    (tmp_path / "loop").symlink_to("/loop")
    assert resolve(str(tmp_path), "/absolute/passwd") == f"{tmp_path}/etc/passwd"
    assert resolve(str(tmp_path), "climbing/run") == f"{tmp_path}/var/run"
    with pytest.raises(HostError, match="loop"):
        resolve(str(tmp_path), "loop")


@pytest.mark.parametrize("meanwhile", ["nothing", "append", "replace", "another bake"])
def test_a_loan_is_taken_back_and_edits_stay(tmp_path, meanwhile):
    file = tmp_path / "resolv.conf"
    file.write_text("own\n")
    build_overrides.lend(str(file), "lent\n")
    assert "lent\n" in file.read_text() and file.read_text().endswith("own\n")
    if meanwhile == "another bake":
        build_overrides.lend(str(file), "again\n")
    edits = {"append": file.read_text() + "more\n", "replace": "new\n"}
    if meanwhile in edits:
        file.write_text(edits[meanwhile])
    build_overrides.take_back(str(file))
    assert file.read_text() == {"append": "own\nmore\n", "replace": "new\n"}.get(meanwhile, "own\n")
    assert os.listdir(tmp_path) == ["resolv.conf"]


def test_grains_come_from_the_options_and_not_from_the_builder(tmp_path):
    (tmp_path / "web.yaml").write_text("grains: {roles: [web], dc: {name: a}}")
    builder = Config({"id": "laptop", "grains": {"mine": 1}})
    grains = ["dc:rack=7", "version=22.10", "osrelease=12", "empty="]
    options = Options("root", str(tmp_path), grains=grains, profile=str(tmp_path / "web.yaml"))
    config = config_for(builder, options)
    assert (config.id, config["file_roots"], config["pillar_roots"]) == ("web", {}, {})
    assert config["grains"] == {
        "roles": ["web"],
        "dc": {"name": "a", "rack": 7},
        "version": "22.10",
        "osrelease": "12",
        "empty": "",
    }


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"grains": ["roles"]}, "KEY=VALUE"),
        ({"id": " "}, "cannot be a host's id"),
        ({"profile": "/nowhere.yaml"}, "no such profile"),
        ({"enroll": True}, "--enroll needs a repository"),
        ({"status_repo": "/status.git"}, "needs --enroll"),
    ],
)
def test_mistaken_options(options, cause):
    with pytest.raises(UsageError, match=cause):
        config_for(Config(), Options("root", **options))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"masters": ["salt"]}, "--master needs --enroll"),
        ({"enroll": True, "master_finger": "aa"}, "--master-finger needs --master"),
        ({"enroll": True, "masters": ["salt"], "master_finger": "aa"}, "--master-finger: 'aa'"),
        ({"enroll": True, "masters": ["salt:port"]}, "--master: "),
    ],
)
def test_a_mistaken_master(options, cause):
    with pytest.raises(UsageError, match=cause):
        attaching.check(Options("root", **options))


def test_a_folder_is_not_copied_into_the_image_that_it_holds(tmp_path):
    for name in ("top.sls", "root/etc/passwd", ".git/HEAD"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    enrolling._replace(str(tmp_path), f"{tmp_path}/root/srv/copy", [os.stat(tmp_path / "root")])
    assert os.listdir(tmp_path / "root/srv/copy") == ["top.sls"]


def test_a_copied_python_has_each_name_of_its_libraries(tmp_path, monkeypatch):
    monkeypatch.setattr(enter_root, "inside", str)
    asked = {"libz.so.1": "libz.so.1.2.13", "libsqlite3.so.0": "libsqlite3.so.3.54.1"}
    libraries = ["ld-linux.so.2", *asked.values()]
    names = [*libraries, "python", "std/os.py"]
    source = write_files(tmp_path / "ours", {name: name for name in names})
    for name, target in (asked | {"libunused.so.1": "python"}).items():
        (source / name).symlink_to(target)
    paths = [f"{source}/{name}" for name in libraries]
    ours = interpreter.Ours(f"{source}/python", f"{source}/std", paths)

    interpreter.copy(ours, f"{tmp_path}/copy")

    links = [path for path in (tmp_path / "copy/lib").iterdir() if path.is_symlink()]
    assert {link.name: link.read_text() for link in links} == asked
