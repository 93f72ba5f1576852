"""`python:` in localsalt.yaml, with real pip and an index on loopback."""

import os
import signal
import subprocess
import threading

import pytest

from localsalt.core.config.load import load_config
from localsalt.core.errors import CompileError, Location
from localsalt.core.redact import Secrets
from localsalt.engine.compat.packages.requirements import Requirements
from localsalt.engine.compat.packages.store import Store
from localsalt.engine.compat.packages.using import use_no_packages
from localsalt.fileserver.roots import Folder
from localsalt.fileserver.snapshot import PackageList
from localsalt.gitops.cycle import Request, converge
from localsalt.gitops.fleet.outbox import read_outbox
from localsalt.host import traffic
from tests.support.gitrepo import GitRepo
from tests.support.target import BIN
from tests.support.wheels import Index, wheel

MODULE = "import till\n\ndef version():\n    return till.VERSION\n"
STATE = "v: {file.managed: [name: WORK/v, contents: 'v{{ salt.shop.version() }}']}"


@pytest.fixture
def index(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy") or "PIP_" in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    with Index() as started:
        monkeypatch.setenv("PIP_INDEX_URL", started.url)
        yield started
    use_no_packages()  # some cycles run in this process


def commit(edge, content, requirements, files=None, **manifest):
    files = {"requirements.txt": requirements, "states/_modules/shop.py": MODULE} | (files or {})
    return edge.commit(content, STATE, files=files, python="requirements.txt", **manifest)


def used(edge):
    return (edge.work / "v").read_text().strip()


def installs(edge):
    return sorted(path.name for path in edge.state_dir.glob("python/lists/*/*/lib/*.dist-info"))


def test_packages_are_installed_once_and_a_rollback_has_its_own(edge, index):
    other = wheel("other")
    commit(edge, "one", index.offer(wheel("till", "1.0", requires=["salt>=3006"]), other))
    report = edge.apply()
    assert (report["exit_status"], used(edge), report["warnings"]) == (0, "v1.0", [])

    commit(edge, "two", index.offer(wheel("till", "2.0"), other), health=[{"cmd": "false"}])
    report = edge.apply()
    assert report["rollback"] and (edge.content, used(edge)) == ("one", "v1.0")
    assert [name[:8] for name in index.downloads] == ["till-1.0", "other-1.", "till-2.0"]

    index.wheels.clear()
    edge.repo.path.rename(edge.site.top / "gone")
    (edge.work / "v").unlink()
    edge.apply()
    assert used(edge) == "v1.0"
    assert edge.site.salt_call("shop.version").stdout.split() == ["local:", "1.0"]


def test_a_failed_download_keeps_the_host_where_it_is_and_is_tried_again(edge, index):
    edge.commit("one")
    edge.apply()
    index.login = "shop:s3cret-word"
    listed = index.offer(wheel("other"), late := wheel("till"))
    del index.wheels[late.file_name]
    commit(edge, "two", listed.replace("://", f"://{index.login}@"))
    report = edge.apply()
    assert "requirements.txt:4: till==1.0 cannot be downloaded" in report["reason"]
    assert (edge.content, installs(edge)) == ("one", [])

    index.offer(late)
    assert (edge.poll(), edge.content, used(edge)) == (0, "two", "v1.0")
    assert len(index.downloads) == 2  # what had come was kept
    stored = [path for path in edge.state_dir.rglob("*") if path.is_file()]
    assert not [path for path in stored if b"s3cret-word" in path.read_bytes()]


def test_the_agent_does_not_keep_paying_for_a_wheel_with_the_wrong_hash(edge, index):
    edge.commit("one")
    edge.apply()
    commit(edge, "two", index.offer(wheel("till")))
    index.offer(wheel("till", files={"till.py": "VERSION = 'forged'"}))
    by_the_agent = Request("interval")
    for _ in range(3):
        report = converge(load_config(str(edge.site.etc)), Secrets(), by_the_agent)
        assert "which is not listed" in report.reason
    assert (edge.content, len(index.downloads)) == ("one", 2)

    index.login = "nobody:knows"  # by hand, it is tried at once
    assert "the index answers with HTTP 403" in edge.apply()["reason"]


def test_a_bad_line_costs_each_byte_once_and_says_nothing_of_the_commit(edge, index):
    edge.configure(status_repo=GitRepo(edge.site.top / "status.git").url, fetch_timeout=3)
    config = load_config(str(edge.site.etc))

    def told():
        outbox = read_outbox(config)
        return [it.result for it in outbox.outcomes if two in it.commits], outbox.attempting

    edge.commit("one")
    edge.apply()
    index.login = "shop:s3cret-word"
    till = wheel("till", files={"till.py": "VERSION = 1", "ballast": "x" * 900_000})
    two = commit(edge, "two", index.offer(till).replace("://", f"://{index.login}@"))
    index.is_down = True
    assert "HTTP 503" in edge.apply()["reason"]
    assert (edge.content, told()) == ("one", ([], ()))

    index.is_down, index.line_lasts = False, 600_000
    assert "till==1.0 cannot be downloaded" in edge.apply()["reason"]
    assert (edge.content, told()) == ("one", ([], ()))
    assert 600_000 < traffic.used_this_month(config) < 800_000

    index.line_lasts = None
    assert (edge.outcome(), told()) == ((0, "two"), (["healthy"], ()))
    assert index.sent == len(till.content)

    two = commit(edge, "three", index.offer().replace("://", f"://{index.login}@") + wheel("x").pin)
    assert (edge.apply()["exit_status"], told()) == (3, (["failed"], ()))


def test_a_login_that_only_pip_knows_serves_too(edge, index, monkeypatch):
    index.login = "shop:s3cret-word"
    monkeypatch.setenv("PIP_INDEX_URL", index.url.replace("://", f"://{index.login}@"))
    index.offer(till := wheel("till"))
    commit(edge, "one", till.pin)
    assert (edge.outcome(), used(edge)) == ((0, "one"), "v1.0")


def test_a_kill_leaves_nothing_half_installed(edge, index):
    commit(edge, "one", index.offer(wheel("till")))
    is_asked, is_killed = threading.Event(), threading.Event()
    index.before_a_wheel = lambda: (is_asked.set(), is_killed.wait(120))
    process = edge.start("apply")
    assert is_asked.wait(120)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    is_killed.set()
    assert installs(edge) == []
    assert (edge.outcome(), used(edge)) == ((0, "one"), "v1.0")
    assert not (edge.state_dir / "python/scratch").exists()


def in_a_folder(edge, *wheels, more=""):
    """A working tree whose wheels are committed. Returns its path."""
    listed = "--no-index\n--find-links wheels\n" + "".join(one.pin for one in wheels) + more
    commit(edge, "one", listed)
    edge.repo.commit({f"wheels/{one.file_name}": one.content for one in wheels})
    return edge.repo.work


def test_a_bundle_brings_committed_wheels_and_nothing_shadows_what_we_ship(edge, index):
    rogue = "raise SystemExit('shadowed')"
    sources = {
        "till.py": "import croniter, iniconfig, wave\nVERSION = iniconfig.WHOSE",
        "iniconfig.py": "WHOSE = 'pinned'",  # pytest has one, which is not ours
        "croniter.py": rogue,
        "wave.py": rogue,
    }
    never = wheel("Salt", "3007.1").pin + wheel("Jinja2", "2.0").pin
    clone = in_a_folder(edge, wheel("till", files=sources, requires=["scales"]), more=never)
    bundle = edge.site.top / "site.bundle"
    made = edge.site.localsalt("bundle", "-C", clone, "-o", bundle)
    assert made.status == 0 and "no wheel" not in made.output
    edge.repo.path.rename(edge.site.top / "gone")

    command = [BIN / "localsalt", "-c", edge.site.etc, "apply", bundle]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (used(edge), installs(edge), index.asked) == ("vpinned", ["till-1.0.dist-info"], [])
    assert "jinja2==2.0 is not installed: localsalt brings its own" in done.stderr
    assert "till needs scales, which is not listed" in done.stdout + done.stderr


def test_a_bundle_warns_of_what_it_does_not_carry(edge):
    commit(edge, "one", wheel("till").pin)
    made = edge.site.localsalt("bundle", "-C", edge.repo.work, "-o", edge.site.top / "site.bundle")
    assert "the bundle has no wheel of till==1.0" in made.output


def test_a_folder_outlasts_another_python_and_its_packages_go_with_the_list(edge, index):
    folder = in_a_folder(edge, wheel("till"))
    assert (edge.outcome(folder), used(edge)) == ((0, "one"), "v1.0")

    (installed,) = edge.state_dir.glob("python/lists/*/cpython-*")
    installed.rename(installed.with_name("cpython-39-of-yesterday"))
    (folder / "requirements.txt").write_text(wheel("till").pin)
    assert (edge.outcome(folder), installed.is_dir(), index.asked) == ((0, "one"), True, [])

    edge.commit("two", files={"states/_modules/shop.py": None})
    assert (edge.outcome(folder), installs(edge)) == ((0, "two"), [])


def test_a_list_stays_while_a_kept_commit_names_it_or_a_process_uses_it(site):
    store = Store(site.context().config)
    for key, named_by in [("a", "first"), ("a", "second"), ("b", "third")]:
        os.close(store.claim(key, named_by))
    in_use = store.claim("c", "fourth")
    store.keep_only(["second"])
    assert sorted(os.listdir(f"{store.top}/lists")) == ["a", "c"]
    os.close(in_use)
    store.keep_only([])
    assert os.listdir(f"{store.top}/lists") == []


def read(tmp_path, content):
    (tmp_path / "r.txt").write_bytes(content)
    listed = PackageList(Folder(str(tmp_path)), "r.txt", Location("localsalt.yaml", 1))
    return Requirements(listed, Secrets())


def test_the_key_is_the_same_however_the_file_is_saved(tmp_path):
    clean = wheel("a").pin + wheel("b-c").pin
    (tmp_path / "more.txt").write_text(wheel("a").pin + "    # via b-c\n")
    saved = "--require-hashes\n-r more.txt\nsalt>=3006\n" + wheel("b-c").pin.replace(
        "b-c", "B_C[x]"
    )
    keys = {
        read(tmp_path, saved.replace("\n", "\r\n").encode(encoding)).key
        for encoding in ("utf-8-sig", "utf-16")
    }
    assert keys == {read(tmp_path, clean.encode()).key}
    assert read(tmp_path, wheel("a").pin.encode()).key not in keys


def test_what_only_salt_needs_is_left_out(tmp_path):
    via = {
        "saltext-x": " -r requirements.in",
        "salt": " saltext-x",
        "timelib": " salt",
        "aiohttp": "\n    #   salt\n    #   yarl",
        "yarl": " aiohttp",
        "redis": "\n    #   salt\n    #   saltext-x",
        "hiredis": " redis",
    }
    text = "".join(f"{wheel(name).pin}    # via{who}\n" for name, who in via.items())
    text += wheel("by-hand").pin
    for saved in (text, text.replace("\n", "\r\n")):
        names = [package.name for package in read(tmp_path, saved.encode()).packages]
        assert names == ["saltext-x", "redis", "hiredis", "by-hand"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("till==1.0", "till needs `--hash=sha256:`"),
        ("till==1.0 --hash=sha256:abc", "and 64 digits"),
        ("till>=1.0", "'till>=1.0' must be pinned"),
        ("saltext-ufw", "must be pinned"),
        ("git+https://me:s3cret@localhost/till", "must be pinned"),
        ("-e .", "-e is not supported"),
        ("-r ../r.txt", "must be a path within the repository"),
        ("-r none.txt", "has no requirements file 'none.txt'"),
        ("-f wheels", "has no folder 'wheels'"),
        ("./till-1.0-py3-none-any.whl", "has no file"),
        ("--hash=sha256:abc", "this hash has no package"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, line, cause):
    with pytest.raises(CompileError) as raised:
        read(tmp_path, f"# first\n{line}\n".encode())
    assert "r.txt:2: " in str(raised.value) and cause in str(raised.value)
    assert "s3cret" not in str(raised.value)


def test_the_manual_has_the_modules_of_a_tree_in_git(edge):
    edge.commit("one", files={"states/_modules/shop.py": "def version():\n    'Which till.'\n"})
    assert "Which till." in edge.site.function("sys.doc", "shop")["shop.version"]
    assert "shop" in edge.site.function("sys.list_modules")
