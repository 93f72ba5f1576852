import hashlib
import io
import stat
import subprocess
import tarfile
import zipfile

import pytest

from tests.support.needs import need_program

EXTRACTED = "archive.extracted"


def make_tar(path, *members):
    """A member is (name, text), or (name, type, link)."""
    with tarfile.open(path, "w") as archive:
        for name, *rest in members:
            info, content = tarfile.TarInfo(name), b""
            if len(rest) == 2:
                info.type, info.linkname = rest
            else:
                content = rest[0].encode()
                info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


@pytest.mark.parametrize("program", ["gzip", "bzip2", "xz", "lzma", "zstd"])
def test_compression_is_told_from_the_content(site, program):
    plain = make_tar(site.top / "a.tar", ("app/a", "one" * 100_000))
    packed = subprocess.check_output([need_program(program), "-c", plain])
    source = site.write("download", packed)
    arguments = {"source": source, "archive_format": "tar"}
    result = site.three_step(EXTRACTED, site.work, probe=site.listing, **arguments)
    assert result["changes"] == {"extracted_files": ["app/a"]}
    assert (site.work / "app/a").read_text() == "one" * 100_000

    source.write_bytes(packed[:-6])
    broken = site.state(EXTRACTED, site.work / "broken", **arguments)
    assert broken["result"] is False
    assert f"cannot read {source}" in broken["comment"]
    assert not (site.work / "broken").exists()


SYM, HARD = tarfile.SYMTYPE, tarfile.LNKTYPE
ESCAPES = {
    "dots": [("../outside/file", "bad")],
    "inner dots": [("a/../../outside/file", "bad")],
    "absolute": [("@/file", "bad")],
    "symlink": [("a", SYM, "../outside"), ("a/file", "bad")],
    "absolute symlink": [("a", SYM, "@"), ("a/new/file", "bad")],
    "chain": [("a", SYM, "."), ("b", SYM, "a/.."), ("b/outside/file", "bad")],
    "folder over symlink": [("a", SYM, "@"), ("a", tarfile.DIRTYPE, "")],
    "hard link": [("a", HARD, "../outside/file")],
    "absolute hard link": [("a", HARD, "@/file")],
    "hard link to symlink": [("a", SYM, "@/file"), ("b", HARD, "a")],
    "symlink already there": [("there/new", "bad")],
    "target itself": [(".", SYM, "@")],
}


@pytest.mark.parametrize("members", ESCAPES.values(), ids=ESCAPES)
@pytest.mark.parametrize("extra", [{}, {"options": "v", "force": True, "overwrite": True}])
def test_nothing_is_written_outside(site, members, extra):
    victim = site.write("work/outside/file", "safe")
    (site.work / "out").mkdir()
    (site.work / "out/there").symlink_to(victim.parent)

    def outside():
        return {k: v for k, v in site.listing().items() if k.startswith("outside")}

    def placed(part):
        return part.replace("@", str(victim.parent)) if isinstance(part, str) else part

    before = outside()
    source = make_tar(site.top / "a.tar", *(map(placed, member) for member in members))
    result = site.state(
        EXTRACTED, site.work / "out", source=source, enforce_toplevel=False, **extra
    )
    assert result["result"] is False
    assert "will not" in result["comment"]
    assert outside() == before
    assert victim.stat().st_nlink == 1


def test_a_file_replaces_a_link_and_is_not_written_through_it(site):
    victim = site.write("work/victim", "safe")
    (site.work / "out/app").mkdir(parents=True)
    (site.work / "out/app/hard").hardlink_to(victim)
    members = [("app/soft", SYM, str(victim)), ("app/soft", "new"), ("app/hard", "new")]
    result = site.state(EXTRACTED, site.work / "out", source=make_tar(site.top / "a.tar", *members))
    assert result["result"] is True
    assert [path.read_text() for path in (site.work / "out/app").iterdir()] == ["new", "new"]
    assert victim.read_text() == "safe"


def test_zip_cannot_write_through_its_symlink(site):
    with zipfile.ZipFile(site.top / "a.zip", "w") as archive:
        link = zipfile.ZipInfo("app")
        link.external_attr = (stat.S_IFLNK | 0o777) << 16
        archive.writestr(link, "..")
        archive.writestr("app/file", "bad")
    result = site.call("archive.unzip", site.top / "a.zip", site.work / "out")
    assert "behind the symlink" in result.output
    assert site.listing() == {}


def test_a_new_checksum_unpacks_again(site):
    def apply(text, **extra):
        source = make_tar(site.top / "a.tar", ("app/a", text))
        digest = hashlib.sha256(source.read_bytes()).hexdigest()
        arguments = {"source": source, "source_hash": digest, "source_hash_update": True}
        return site.state(EXTRACTED, site.work, **arguments, **extra)

    apply("one")
    assert apply("two", test=True)["result"] is None
    assert apply("two")["changes"] == {"extracted_files": ["app/a"]}
    assert (site.work / "app/a").read_text() == "two"
    assert apply("two")["changes"] == {}
    (site.work / "app/a").unlink()
    assert apply("two", skip_files_list_verify=True)["changes"] == {}


def test_a_wrong_password_removes_nothing(site):
    site.write("app/a", "secret")
    subprocess.run([need_program("zip"), "-qrP", "right", "a.zip", "app"], cwd=site.top, check=True)
    old = site.write("work/app/old", "old")
    arguments = {"source": site.top / "a.zip", "clean": True}
    assert "give its password" in site.state(EXTRACTED, site.work, **arguments)["comment"]
    assert site.state(EXTRACTED, site.work, password="wrong", **arguments)["result"] is False
    assert old.exists()
    site.three_step(EXTRACTED, site.work, probe=site.listing, password="right", **arguments)
    assert (site.work / "app/a").read_text() == "secret"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ({"options": "-P"}, "'P' is not supported"),
        ({"options": "--directory=/"}, "'--directory=/' is not supported"),
        ({"signature": "/a.sig"}, "could not be verified: /a.sig is not a file"),
        ({"user": "no-such-user"}, "there is no user"),
        ({"archive_format": "zip"}, "as zip"),
    ],
)
def test_bad_input(site, arguments, said):
    source = make_tar(site.top / "a.tar", ("app/a", "one"))
    result = site.state(EXTRACTED, site.work, source=source, **arguments)
    assert (result["result"], site.listing()) == (False, {})
    assert said in result["comment"]


def test_a_dry_run_waits_for_the_archive_and_its_owner(site):
    result = site.state(EXTRACTED, site.work, test=True, source=site.top / "a.tar", user="later")
    assert result["result"] is None


def unpack_versions(site, versions):
    """Apply one state for each (ID, version, members). Returns the IDs of those that unpacked."""
    high = {}
    for state_id, version, names in versions:
        source = site.top / f"{version}.tar"
        if not source.exists():
            make_tar(source, *((f"app/{name}", version) for name in names))
        digest = hashlib.sha256(source.read_bytes()).hexdigest()
        arguments = f"source: {source}, source_hash: {digest}, source_hash_update: True"
        high[state_id] = f"{state_id}: {{{EXTRACTED}: [name: {site.work}, {arguments}]}}"
    results = site.apply("\n".join(high.values())).states
    return [state_id for state_id, result in results.items() if result["changes"]]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (("app", "v1", "ab"), ("app", "v2", "a")),
        (("app-v1", "v1", "a"), ("app-v2", "v2", "a")),
    ],
)
def test_another_version_is_unpacked_and_so_is_the_way_back(site, old, new):
    for version in (old, new, old):
        assert unpack_versions(site, [version]) == [version[0]]
        assert (site.work / "app/a").read_text() == version[1]
    assert unpack_versions(site, [old]) == []


def test_two_archives_share_a_folder_in_peace(site):
    both = [("base", "base", "ab"), ("theme", "theme", "bc")]
    assert unpack_versions(site, both) == ["base", "theme"]
    assert unpack_versions(site, both) == []
