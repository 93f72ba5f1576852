"""What a Salt admin does every day, from a real master."""

import random
import subprocess

import pytest

from tests.support.host import wait_for

PEM_FINGER = "import sys, salt.utils.crypt as c; print(*map(c.pem_finger, sys.argv[1:]))"


@pytest.fixture(scope="module")
def host(attach_shared):
    return attach_shared("peer")


def value(host, function, *args, **kwargs):
    answer = host.job(function, *args, **kwargs)
    assert answer["retcode"] == 0, answer["return"]
    return answer["return"]


def error(host, function, *args, **kwargs):
    answer = host.job(function, *args, **kwargs)
    assert answer["retcode"] == 1, answer["return"]
    return answer["return"]


def pushed(host, path):
    files = host.master.top / "var/cache/salt/master/minions" / host.id / "files"
    return files / str(path).lstrip("/")


def test_salt_cp_delivers_text(host, tmp_path):
    (tmp_path / "note").write_text("näme=1\n")
    said = host.master.data("salt-cp", "-t", "60", host.id, tmp_path / "note", host.site.work)
    assert said == {host.id: {str(host.site.work / "note"): True}}
    assert (host.site.work / "note").read_text() == "näme=1\n"


def test_salt_cp_delivers_a_folder_in_chunks(host, tmp_path):
    (tmp_path / "app/empty").mkdir(parents=True)
    (tmp_path / "app/tool").write_bytes(content := random.Random(1).randbytes(110_000))
    (tmp_path / "app/tool").chmod(0o750)
    host.master.data("salt-cp", "-t", "60", "--chunked", host.id, tmp_path / "app", host.site.work)
    assert (host.site.work / "app/tool").read_bytes() == content
    assert (host.site.work / "app/tool").stat().st_mode & 0o777 == 0o750
    assert (host.site.work / "app/empty").is_dir()


def test_a_chunk_that_looks_like_a_keyword_is_a_chunk(host):
    assert value(host, "cp.recv_chunked", f"{host.site.work}/word", "aGVsbG8=", False, False)
    assert (host.site.work / "word").read_text() == "hello"


@pytest.mark.parametrize(
    ("call", "said"),
    [
        (("cp.recv", "{a: x, b: y}", "WORK/file"), "there is no folder"),
        (("cp.recv", "{a/x: x, b/x: y}", "WORK"), "the same name"),
        (("cp.recv", "{a: x}", "file"), "not an absolute path"),
        (("cp.recv_chunked", "WORK/new/file", "aGVsbG8h"), "cannot be read"),
        (("cp.recv_chunked", "WORK/file", "aGVsbG8h", "True", "False"), "cannot add to"),
        (("cp.push", "WORK/../etc/minion"), "needs a master"),
        (("cp.push", "WORK/../etc/minion", "upload_path=a/../../b"), "holds `..`"),
        (("publish.publish", "*", "test.ping"), "needs a master"),
        (("key.finger", "crc"), "no hash_type"),
    ],
)
def test_a_call_that_cannot_work_says_why_and_writes_nothing(site, call, said):
    result = site.salt_call(*(word.replace("WORK", str(site.work)) for word in call))
    assert result.status == 1
    assert said in result.output
    assert not site.listing()


def test_files_are_pushed_whole(host):
    large = host.site.write("logs/large.log", content := random.Random(2).randbytes(300_000))
    host.site.write("logs/old/empty.log", "")
    host.site.write("logs/other.txt", "")
    assert value(host, "cp.push", str(large), remove_source=True) is True
    assert pushed(host, large).read_bytes() == content
    assert not large.exists()
    assert value(host, "cp.push_dir", str(large.parent), glob="*.log", upload_path="/in") is True
    assert [path.name for path in pushed(host, "in").rglob("*.*")] == ["empty.log"]
    assert pushed(host, "in/old/empty.log").read_bytes() == b""


def test_a_file_that_the_master_does_not_take_is_kept(host):
    huge = host.site.write("huge", bytes(1_100_000))
    assert "file_recv_max_size" in error(host, "cp.push", str(huge), remove_source=True)
    assert huge.exists()


def test_a_peer_publishes_what_the_master_lets_it(host):
    said = value(host, "publish.publish", host.id, "test.echo", "hello", timeout=50)
    assert said == {host.id: "hello"}
    assert "`peer` option" in error(host, "publish.full_data", host.id, "test.ping")
    assert value(host, "publish.runner", "test.arg", ["a", "b=2"])["kwargs"] == {"b": 2}


def test_fingerprints_are_those_of_salt(host):
    keys = [host.master.pki / "minions" / host.id, host.master.pki / "master.pub"]
    argv = [host.master.bin / "python", "-I", "-c", PEM_FINGER, *keys]
    expected = subprocess.check_output(argv, text=True).split()
    assert [value(host, "key.finger"), value(host, "key.finger_master")] == expected


def test_status_tells_which_master_is_connected(host, site):
    wait_for(lambda: host.link_state == "connected")
    assert value(host, "status.master", "localhost") is True
    assert value(host, "status.master", master="127.0.0.9") is False
    assert site.context().call("status.master") is False


def test_a_request_waits_until_it_is_run(host):
    motd = host.site.work / "motd"
    host.site.write("states/motd.sls", f"{motd}: {{file.managed: [contents: a]}}")
    [predicted] = value(host, "state.request", "motd").values()
    assert predicted["result"] is None
    assert value(host, "state.check_request")["default"]["mods"] == "motd"
    assert not motd.exists()
    value(host, "state.run_request")
    assert motd.read_text() == "a\n"
    assert value(host, "state.check_request") == {}


def test_a_glob_in_master_allow_opens_no_file_to_the_master(attach):
    host = attach(localsalt={"master_allow": ["cp.*", "saltutil.*", "cp.recv"]})
    own, new = host.site.write("own", "private"), host.site.work / "new"
    for call in [("cp.push", str(own)), ("cp.recv_chunked", str(new), None)]:
        assert "must name it" in error(host, *call)
    assert "must name it" in error(host, "saltutil.regen_keys")
    assert not pushed(host, own).exists()
    assert not new.exists()
    assert value(host, "cp.recv", {"a": "/page?env=1"}, str(new)) == {str(new): True}


def test_new_keys_are_refused_while_the_masters_is_named(site):
    pki = "root/etc/salt/pki/minion"
    keys = [site.write(f"{pki}/{name}", "") for name in ("minion.pem", "minion_master.pub")]
    signer = site.write(f"{pki}/master_sign.pub", "")
    site.configure(master_finger="aa:bb")
    assert "master_finger is set" in site.salt_call("saltutil.regen_keys").output
    assert all(key.exists() for key in keys)
    site.configure(master_finger="")
    assert site.salt_call("saltutil.regen_keys").status == 0
    assert list(signer.parent.iterdir()) == [signer]
