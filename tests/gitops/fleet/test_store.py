import random
import shutil
from pathlib import Path

import pytest

from localsalt.core.config.load import load_config
from localsalt.core.errors import ConfigError, SourceError, UsageError
from localsalt.core.redact import Secrets
from localsalt.fileserver.git import program, report_program
from localsalt.fileserver.git.address import Access, parse_address
from localsalt.fileserver.git.transport import UnusableError, on_the_line
from localsalt.gitops.fleet import store
from localsalt.gitops.fleet.report import HostReport
from localsalt.host import traffic
from tests.gitops.fleet.reports import publish
from tests.support.gitrepo import GitRepo
from tests.support.gitservers import GitDaemon, HttpServer, SshServer, Throttle


@pytest.fixture
def repo(tmp_path):
    return GitRepo(tmp_path / "fleet.git")


@pytest.fixture(params=["git", "libgit2"])
def transport(request, monkeypatch):
    if request.param == "libgit2":
        monkeypatch.setattr(program, "is_usable", lambda access: False)
    return request.param


def configured(site, url, **settings):
    site.configure(localsalt={"status_repo": str(url), **settings})
    return load_config(str(site.etc))


def push(config, host_id, **fields):
    store.push_report(config, Secrets(), HostReport(host_id, **fields))


def read(config):
    return {report.id: report.time for report in store.read_reports(config, Secrets())}


def on_server(repo, *args):
    return repo.git("--git-dir", repo.path, *args)


def plant(repo, name, files):
    repo.git("checkout", "-q", "--orphan", f"hosts/{name}")
    repo.commit({"report.json": None} | files)


def round_trip(config):
    assert read(config) == {}
    push(config, "web1", time=1)
    push(config, "web2", time=2)
    assert read(config) == {"web1": 1, "web2": 2}
    push(config, "web1", time=3)
    store.forget(config, Secrets(), "web2")
    assert read(config) == {"web1": 3}


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_folder(site, repo, scheme):
    round_trip(configured(site, f"{scheme}{repo.path}"))


def test_git_daemon_and_no_history(site, repo, tmp_path, transport):
    with GitDaemon(tmp_path) as server:
        round_trip(configured(site, server.url("fleet.git")))
    assert on_server(repo, "rev-list", "--branches=hosts", "--count") == "1"
    assert on_server(repo, "rev-list", "--all", "--count") == "2"  # with the mark of web2
    assert '"id":"web1"' in on_server(repo, "show", "hosts/web1:report.json")


def test_https_checks_the_certificate_and_hides_the_password(site, repo, tmp_path, transport):
    with HttpServer(tmp_path, login="bot:hunter2-long") as server:
        url = server.url("fleet.git").replace("//", "//bot:hunter2-long@")
        with pytest.raises(SourceError, match=r"certificate .* is not trusted"):
            push(configured(site, url), "web1")
        site.configure(gitfs_ssl_verify=False)
        round_trip(configured(site, url))
        with pytest.raises(SourceError, match="refused the user and password") as refusal:
            push(configured(site, url.replace("-long", "-wrong")), "web1")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.slow
def test_ssh_checks_the_host_key_and_takes_status_key(site, repo, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    with SshServer(tmp_path) as server:
        site.configure(gitfs_privkey=str(server.new_key("for-states")))
        config = configured(site, server.url("fleet.git"), status_key=str(server.key))
        with pytest.raises(SourceError, match=r"host key .* is unknown"):
            push(config, "web1")
        site.write(".ssh/known_hosts", server.known_hosts())
        monkeypatch.setenv("HOME", str(site.top))
        push(config, "web1", time=1)
        assert read(config) == {"web1": 1}


@pytest.mark.slow
def test_an_ssh_alias_and_a_server_that_hides_the_other_hosts(site, repo, tmp_path, monkeypatch):
    """The forced command is the one in docs/reference/fleet.md."""
    monkeypatch.setenv("HOME", str(site.top))
    publish(repo, [HostReport(f"web1{n}") for n in range(300)])
    hide = "-c receive.hideRefs=refs -c receive.hideRefs=!refs/heads/hosts/web1"
    command = f'command="git {hide} shell -c \\"$SSH_ORIGINAL_COMMAND\\"",restrict'
    with SshServer(tmp_path) as server:
        (server.keys / "authorized").write_text(
            f"{command} {Path(f'{server.key}.pub').read_text()}"
        )
        site.write(".ssh/known_hosts", server.known_hosts())
        site.write(".ssh/config", f"Host forge\nHostName 127.0.0.1\nPort {server.port}\n")
        config = configured(site, f"forge:{repo.path}", status_key=str(server.key))
        small = on_the_line(Access(parse_address("forge:x")), 2000)  # the others' names take 20 kB
        for moment in (1, 2):
            assert store.push_report(config, Secrets(), HostReport("web1", moment)) < small
        with pytest.raises(SourceError, match="deny updating a hidden ref"):
            push(config, "web10")
        assert (len(found := read(config)), found["web1"]) == (301, 2)


def test_any_id_has_a_valid_ref_of_its_own(site, repo):
    ids = ["web", "Web", "web/1", "web_1", "web-1", "a..b", "x.lock", ".", "@{", "é", "-", "HEAD"]
    ids += ["a b\n~^:?*[\\", "w" * 300, "w" * 301]
    ids.append(store.ref_of("Web").removeprefix(store.PREFIX))
    config = configured(site, repo.path)
    for host_id in ids:
        repo.git("check-ref-format", store.ref_of(host_id))
        push(config, host_id)
    assert len({store.ref_of(host_id).lower() for host_id in ids}) == len(ids)
    assert list(read(config)) == sorted(ids)


def test_a_bad_report_hides_no_other(site, repo, tmp_path, transport):
    repo.commit({"README": "Not a report"})
    plant(repo, "liar", {"report.json": '{"id": "web1", "time": 9}'})
    plant(repo, "broken", {"report.json": "[" * 100_000})
    plant(repo, "binary", {"report.json": b"\xff"})
    plant(repo, "folder", {"report.json/x": ""})
    plant(repo, "empty", {})
    plant(repo, "padded", {"report.json": "x" * 300_000})
    plant(repo, "huge", {"report.json": random.randbytes(2_000_000)})
    with GitDaemon(tmp_path) as server:
        config = configured(site, server.url("fleet.git"))
        push(config, "web1", time=1)
        reports, ignored = store.read_all(config, Secrets())
        before = server.connections
        assert store.read_all(config, Secrets()) == (reports, ignored)
        assert server.connections == before + 1
    assert [(report.id, report.time) for report in reports] == [("web1", 1)]
    assert {ref.removeprefix(store.PREFIX): why for ref, why in ignored.items()} == {
        "liar": "it speaks for another host, web1",
        "broken": "report.json is not a report",
        "binary": "report.json is not UTF-8",
        "folder": "report.json is not a file",
        "empty": "it holds no report.json",
        "padded": "it is too large",
        "huge": "it is too large",
    }


def test_many_reports_are_read_in_one_download(site, repo, tmp_path, transport):
    publish(repo, [HostReport(f"h{n}") for n in range(150)])
    with GitDaemon(tmp_path) as server:
        config = configured(site, server.url("fleet.git"))
        assert len(read(config)) == 150
        changed = {"h1": 1, "h100": 1, "h149": 1} | {f"h2{n}": 1 for n in range(10)}
        publish(repo, [HostReport(host_id, time=1) for host_id in changed])
        assert read(config) == {f"h{n}": 0 for n in range(150)} | changed
        # The program lists refs over one connection, and downloads over another.
        assert server.connections == {"libgit2": 2, "git": 4}[transport]


def test_reports_that_change_during_a_read(site, repo, tmp_path, transport):
    for host_id in ("a", "b", "c"):
        push(configured(site, repo.path), host_id, time=1)
    push(configured(site, repo.path), "b", time=2)
    newer = on_server(repo, "rev-parse", "hosts/b")
    push(configured(site, repo.path), "b", time=1)

    def meddle(method):
        if method == "POST":
            on_server(repo, "update-ref", "refs/heads/hosts/b", newer)
            on_server(repo, "update-ref", "-d", "refs/heads/hosts/c")

    with HttpServer(tmp_path, tls=False) as server:
        server.on_request = meddle
        assert read(configured(site, server.url("fleet.git"))) == {"a": 1, "b": 2}


def test_the_cache_stays_small_and_mends_itself(site, repo):
    config = configured(site, repo.path)
    sizes = set()
    for moment in range(3):
        push(config, "web1", time=moment)
        assert read(config) == {"web1": moment}
        (file,) = Path(config.cache_dir, "fleet").iterdir()
        sizes.add(file.stat().st_size)
    assert len(sizes) == 1
    whole = file.read_bytes()
    for damage in (
        lambda: file.write_bytes(whole.replace(b"web1", b"web7")),
        lambda: (file.unlink(), file.mkdir()),
        lambda: (shutil.rmtree(file.parent), file.parent.touch()),
    ):
        damage()
        assert read(config) == {"web1": 2}
        assert file.read_bytes() == whole


def test_the_cache_never_stands_in_for_the_server(site, repo, tmp_path):
    with GitDaemon(tmp_path) as server:
        config = configured(site, server.url("fleet.git"))
        push(config, "web1")
        assert read(config)
    with pytest.raises(SourceError, match=r"cannot read git://.*refused"):
        read(config)


def test_a_silent_server_meets_the_deadline(site, repo, tmp_path, transport):
    with GitDaemon(tmp_path) as server, Throttle(server) as line:
        line.limit = 0
        config = configured(site, line.url("fleet.git"), fetch_timeout=0.2)
        for action in (read, lambda config: push(config, "web1")):
            with pytest.raises(SourceError, match="did not finish within fetch_timeout"):
                action(config)


def test_a_refused_push_is_an_error(site, repo, tmp_path, transport):
    on_server(repo, "config", "receive.denyNonFastForwards", "true")
    with GitDaemon(tmp_path) as server:
        config = configured(site, server.url("fleet.git"))
        push(config, "web1", time=1)
        with pytest.raises(SourceError, match="refused to change refs/heads/hosts/web1: non-fast"):
            push(config, "web1", time=2)


def test_the_refs_that_a_push_or_a_read_lists_are_counted(site, repo, tmp_path, transport):
    publish(repo, [HostReport(f"{'long-name-' * 9}{n:03}") for n in range(200)])
    listing = 200 * (46 + len(store.ref_of("long-name-" * 9 + "000")))
    with GitDaemon(tmp_path) as server:
        config = configured(site, server.url("fleet.git"))
        read(config)
        push(config, "web1")
        for action in (lambda config: push(config, "web1", time=1), read):
            before = traffic.used_this_month(config)
            action(config)
            assert listing < traffic.used_this_month(config) - before < 1.3 * listing


def test_a_broken_line_loses_one_step_of_a_read(site, repo, tmp_path, monkeypatch):
    monkeypatch.setattr(report_program, "_SLOTS_IN_A_STEP", 2)
    publish(repo, [HostReport(name) for name in "abcd"])
    with GitDaemon(tmp_path) as server:
        serve = server.serve
        server.serve = lambda connection: server.connections == 3 or serve(connection)
        config = configured(site, server.url("fleet.git"))
        with pytest.raises(SourceError, match="cannot read"):
            read(config)
        assert (list(read(config)), server.connections) == (list("abcd"), 5)


def test_libgit2_stands_in_for_a_program_that_cannot_serve(site, repo, tmp_path, monkeypatch):
    def refuse(*args):
        raise UnusableError("unknown option")

    monkeypatch.setattr(program.GitProgram, "run", refuse)
    with GitDaemon(tmp_path) as server:
        round_trip(configured(site, server.url("fleet.git")))


def test_forgetting_an_unknown_host(site, repo):
    with pytest.raises(UsageError, match="has no report of 'web9'"):
        store.forget(configured(site, repo.path), Secrets(), "web9")


@pytest.mark.parametrize(
    "options",
    [
        {"localsalt": {"repo": "https://u:p@Git.example.test:8443/org/infra/"}},
        {"gitfs_remotes": [{"ssh://git@git.example.test/org/infra.git": [{"root": "salt"}]}]},
        {"ext_pillar": [{"git": ["main https://git.example.test/org/infra.git"]}]},
    ],
)
def test_the_status_repository_is_not_a_source(site, options):
    settings = options.get("localsalt", {})
    site.configure(**options)
    assert configured(site, "git@git.example.test:org/fleet.git", **settings)
    with pytest.raises(ConfigError, match=r"minion:\d+: status_repo must be a repository of its"):
        configured(site, "git@git.example.test:org/infra.git", **settings)
