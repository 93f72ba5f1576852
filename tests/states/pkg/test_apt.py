import pytest

from tests.support.host import wait_for
from tests.support.packages import KEYRING, URL, WEB, deb, publish, serve, spy_on

pytestmark = pytest.mark.slow

SLOW_SCRIPT = """\
    #!/bin/sh
    set -e
    systemctl kill --signal=KILL runner
    while systemctl -q is-active runner; do sleep 0.1; done
    echo "still able to write"
    touch /tmp/finished
"""
PACKAGES = [
    *(
        deb(name)
        for name in [
            "plain",
            "extra",
            "left",
            "right",
            "glob-a",
            "glob-b",
            "gone",
            "locked",
            "late",
        ]
    ),
    *(
        deb(name, version, files={f"etc/{name}.conf": version})
        for name in ("multi", "newest", "conf", "kept", "old", "file", "fetched", "ported")
        for version in ("1.0-1", "1.5-1", "2.0-1")
    ),
    deb("epoch", "3:1.0-1"),
    deb("foreign", architecture="i386"),
    deb("provider", provides="virtual (= 1), real"),
    deb("real"),
    deb("localsalt", provides="salt-minion", conflicts="salt-minion"),
    deb("salt-minion", "3007.1"),
    deb("suggester", recommends="extra"),
    deb("needy", depends="needed"),
    deb("needed"),
    deb("broken", files={"DEBIAN/postinst": "#!/bin/sh\necho no such luck >&2; exit 1\n"}),
    deb("killer", files={"DEBIAN/postinst": SLOW_SCRIPT}),
]


@pytest.fixture(scope="module")
def apt(shared_host):
    host = shared_host
    serve(host)
    publish(host, "stable", PACKAGES)
    publish(host, "backports", [deb("ported", "3.0-1")], release=r"NotAutomatic: yes\n")
    lines = [f"deb [signed-by={KEYRING}] {URL} {suite} main\n" for suite in ("stable", "backports")]
    host.write("/etc/apt/sources.list", "".join(lines))
    host.write("/etc/dpkg/dpkg.cfg.d/quick", "force-unsafe-io\n")
    host.sh("dpkg --add-architecture i386; apt-get -qq update")
    host.calls = spy_on(host, "apt-get", "apt-cache", "dpkg-query")
    return host


def status(host, *names):
    """A probe: such as `ii 1.0` for each package that dpkg knows."""
    argv = ["/usr/bin/dpkg-query", "-Wf", "${db:Status-Abbrev}${Version}\n", *names]
    return lambda: [
        line for line in host.run(*argv, check=False).stdout.splitlines() if line[1] != "n"
    ]


def updates(calls):
    return sum(call.endswith(" update") for call in calls)


def test_install_and_remove(apt):
    dry = apt.state("pkg.installed", "plain", test=True)
    assert dry["changes"] == {"plain": {"old": "", "new": "1.0"}}
    done = apt.three_step("pkg.installed", "plain", probe=status(apt, "plain"))
    assert done["changes"] == dry["changes"]
    done = apt.three_step("pkg.removed", "x", pkgs=["plain", "unknown"], probe=status(apt, "plain"))
    assert done["changes"] == {"plain": {"old": "1.0", "new": ""}}


def test_purge_takes_what_a_removal_left(apt):
    apt.install("old")
    assert apt.state("pkg.removed", "old", version="<2")["changes"] == {}
    assert apt.state("pkg.removed", "old", version="2.*")["changes"]
    done = apt.three_step("pkg.purged", "old", probe=lambda: apt.read("/etc/old.conf"))
    assert done["changes"] == {"installed": {}, "removed": {"old": {"old": "2.0-1", "new": ""}}}


def test_versions_go_up_and_down(apt):
    for spec, expected in [("<2,>1.0-1", "1.5-1"), ("1.0*", "1.0-1"), ("latest", "2.0-1")]:
        done = apt.state("pkg.installed", "multi", version=spec, refresh=False)
        assert (done["result"], done["changes"]["multi"]["new"]) == (True, expected)
    assert not apt.state("pkg.installed", "multi", version="1.0-1", allow_updates=True)["changes"]
    failed = apt.state("pkg.installed", "multi", version=">9", refresh=False)
    assert failed["result"] is False
    assert "2.0-1, 1.5-1, 1.0-1" in failed["comment"]


def test_epochs_architectures_globs_and_virtual_names(apt):
    native = apt.sh("dpkg --print-architecture").strip()
    pkgs = [{"epoch": "1.0-1"}, "foreign:i386", f"dpkg:{native}", "glob-*", "virtual"]
    done = apt.three_step("pkg.installed", "x", pkgs=pkgs, probe=status(apt, "epoch", "provider"))
    assert {name: change["new"] for name, change in done["changes"].items()} == {
        "epoch": "3:1.0-1",
        "foreign:i386": "1.0",
        "glob-a": "1.0",
        "glob-b": "1.0",
        "provider": "1.0",
    }
    assert apt.state("pkg.installed", "real", test=True)["result"] is None, "it is not virtual"
    assert list(apt.state("pkg.removed", "glob-*")["changes"]) == ["glob-a", "glob-b"]


def test_a_state_for_salts_minion_does_not_remove_localsalt(apt):
    assert apt.state("pkg.installed", "salt-minion", test=True)["result"] is None
    apt.install("localsalt")
    states = apt.apply("""
        any: {pkg.installed: [name: salt-minion]}
        pinned: {pkg.installed: [pkgs: [salt-minion: '3007.1']]}
        newest: {pkg.latest: [name: salt-minion, refresh: false]}
    """).states
    assert [(each["result"], each["changes"]) for each in states.values()] == [(True, {})] * 3
    assert status(apt, "localsalt", "salt-minion")() == ["ii 1.0"]
    apt.sh("dpkg --purge localsalt")


def test_latest_keeps_an_edited_conffile_unless_told(apt):
    apt.install("newest=1.0-1", "conf=1.0-1")
    apt.sh("echo mine | tee /etc/newest.conf /etc/conf.conf")
    change = {"newest": {"old": "1.0-1", "new": "2.0-1"}}
    assert apt.state("pkg.latest", "newest", test=True)["changes"] == change
    assert apt.three_step("pkg.latest", "newest", probe=status(apt, "newest"))["changes"] == change
    assert apt.state("pkg.latest", "conf", force_conf_new=True, refresh=False)["result"]
    assert (apt.read("/etc/newest.conf"), apt.read("/etc/conf.conf")) == ("mine\n", "2.0-1")


def test_fromrepo_recommends_and_debconf(apt):
    apt.write_state_file("answers", "ported ported/colour string red")
    done = apt.state(
        "pkg.installed",
        "x",
        pkgs=["ported", "suggester"],
        fromrepo="backports",
        install_recommends=False,
        debconf="salt://answers",
    )
    assert apt.sh("echo GET ported/colour | debconf-communicate") == "0 red\n"
    assert {name: change["new"] for name, change in done["changes"].items()} == {
        "ported": "3.0-1",
        "suggester": "1.0",
    }
    assert apt.state("pkg.latest", "extra", only_upgrade=True, refresh=False)["changes"] == {}


def test_sources_reinstall_and_verify(apt):
    apt.sh(f"mkdir -p /srv/salt; cp {WEB}/pool/stable/file_1.0-1_all.deb /srv/salt/no-suffix")
    probe = status(apt, "file")
    url = f"{URL}/pool/stable/file_1.5-1_all.deb"
    apt.three_step("pkg.installed", "x", sources=[{"file": url}], refresh=False, probe=probe)
    done = apt.state("pkg.installed", "x", sources=[{"file": "salt://no-suffix"}], refresh=False)
    assert done["changes"] == {"file": {"old": "1.5-1", "new": "1.0-1"}}

    apt.sh("echo edited | tee /usr/share/file/all /etc/file.conf")
    arguments = {"version": "1.0-1", "pkg_verify": True, "refresh": False}
    done = apt.three_step(
        "pkg.installed", "file", **arguments, probe=lambda: apt.read("/usr/share/file/all")
    )
    assert done["changes"] == {"file": {"old": "1.0-1", "new": "1.0-1"}}
    assert apt.state("pkg.installed", "file", test=True, reinstall=True)["result"] is None


def test_holds(apt):
    probe = status(apt, "kept")
    done = apt.three_step("pkg.installed", "kept", version="1.0-1", hold=True, probe=probe)
    assert done["changes"] == {"kept": {"old": "install", "new": "1.0-1\nhold"}}
    refused = apt.state("pkg.installed", "kept", version="2.0-1", update_holds=False)
    assert (refused["result"], probe()) == (False, ["hi 1.0-1"])
    assert apt.state("pkg.installed", "kept", version="2.0-1", update_holds=True)["result"]
    assert probe() == ["hi 2.0-1"]

    done = apt.three_step("pkg.unheld", "kept", probe=probe)
    assert done["changes"]["kept"]["changes"] == {"old": "hold", "new": "install"}
    assert apt.function("pkg.hold", "dpkg")["dpkg"]["changes"]["new"] == "hold"
    apt.three_step("pkg.held", "kept", replace=True, probe=probe)
    assert apt.sh("apt-mark showhold").split() == ["kept"]
    assert apt.state("pkg.unheld", "x", all=True)["changes"].keys() == {"kept"}


def test_upgrades_and_downloads(apt):
    apt.install("--allow-downgrades", "old=1.0-1", "fetched=1.0-1")
    assert apt.function("pkg.list_upgrades", refresh=False)["old"] == "2.0-1"
    done = apt.three_step("pkg.uptodate", "x", pkgs=["old"], probe=status(apt, "old"))
    assert done["changes"] == {"old": {"old": "1.0-1", "new": "2.0-1"}}

    for dry, expected in [(True, None), (False, True), (True, True)]:
        assert apt.state("pkg.downloaded", "fetched", dry, version="1.5-1")["result"] is expected
        cached = apt.read("/var/cache/apt/archives/fetched_1.5-1_all.deb")
        assert (cached is not None) == (expected is True)
    assert apt.function("pkg.upgrade", refresh=False)["fetched"] == {"old": "1.0-1", "new": "2.0-1"}


def test_lists_are_fetched_once_and_only_to_install(apt):
    apt.calls()
    sls = "left: pkg.installed\nright: pkg.installed\n"
    assert all(result["changes"] for result in apt.apply(sls).states.values())
    assert updates(apt.calls()) == 1

    names = list(apt.function("pkg.list_pkgs"))[:50]
    apt.calls()
    sls = "".join(
        f"{name}: pkg.installed\nafter {name}: test.succeed_with_changes\n" for name in names
    )
    assert apt.apply(sls).status == 0
    assert [call.split()[0] for call in apt.calls()] == ["dpkg-query"]

    apt.state("pkg.latest", "left", cache_valid_time=3600)
    apt.state("pkg.latest", "left", refresh=False)
    assert updates(apt.calls()) == 0
    apt.sh("rm -r /var/lib/apt/lists/*")
    assert apt.state("pkg.installed", "gone", refresh=False)["changes"]


def test_a_held_lock_is_waited_for(apt):
    holder = """\
        import fcntl, os, time
        lock = open("/var/lib/dpkg/lock-frontend", "w")
        fcntl.lockf(lock, fcntl.LOCK_EX)
        open("/tmp/holding", "w")
        while not os.path.exists("/tmp/calls") or open("/tmp/calls").read().count("install") < 2:
            time.sleep(0.05)
    """
    apt.calls()
    apt.write("/tmp/holder.py", holder)
    apt.run("systemd-run", "/usr/bin/python3", "/tmp/holder.py")
    wait_for(lambda: apt.read("/tmp/holding") is not None)
    result = apt.apply("locked: {pkg.installed: [refresh: False]}")
    assert result.states["locked"]["changes"] == {"locked": {"old": "", "new": "1.0"}}
    assert "holds apt's lock" in result.stderr


def test_dpkg_finishes_when_its_caller_is_killed(apt):
    call = ["/usr/local/bin/salt-call", "--local", "pkg.install", "killer"]
    apt.run("systemd-run", "--unit=runner", *call)
    wait_for(lambda: status(apt, "killer")() == ["ii 1.0"])
    assert apt.read("/tmp/finished") == ""
    assert apt.sh("systemctl show -P Result runner").strip() == "signal"


def test_an_interrupted_dpkg_is_finished_first(apt):
    apt.write("/var/lib/dpkg/updates/0000", "")
    result = apt.apply("late: {pkg.installed: [refresh: False]}")
    assert result.states["late"]["changes"] == {"late": {"old": "", "new": "1.0"}}
    assert "interrupted" in result.stderr


def test_a_failed_script_is_quoted_and_the_rest_is_reported(apt):
    failed = apt.state("pkg.installed", "x", pkgs=["broken", "plain"], refresh=False)
    assert (failed["result"], list(failed["changes"])) == (False, ["plain"])
    assert "no such luck" in failed["comment"]
    assert apt.state("pkg.installed", "broken", test=True)["result"] is None
    assert apt.state("pkg.removed", "broken")["changes"] == {"broken": {"old": "1.0", "new": ""}}


def test_unknown_packages_fail_only_a_real_run(apt):
    sls = """
        l.ft: {pkg.installed: [refresh: False]}
        unknown: {pkg.latest: [refresh: False]}
        elsewhere: {pkg.latest: [fromrepo: future, refresh: False]}
        unbuilt: {pkg.installed: [sources: [dpkg: /tmp/unbuilt.deb]]}
    """
    assert [each["result"] for each in apt.apply(sls, "test=True").states.values()] == [None] * 4
    assert [each["result"] for each in apt.apply(sls).states.values()] == [False] * 4


def test_bad_arguments_are_named(apt):
    states = apt.apply("""
        --purge: pkg.installed
        dpkg-: pkg.installed
        two words: pkg.removed
        both: {pkg.installed: [pkgs: [a], sources: [a: /a.deb]]}
        nowhere: {pkg.installed: [sources: [a]]}
        group: pkg.group_installed
        none: {pkg.installed: [pkgs: []]}
    """).states
    assert states.pop("none")["result"] is True
    causes = ["not a package name"] * 3 + ["not both", "no location", "no package groups"]
    for result, cause in zip(states.values(), causes, strict=True):
        assert result["result"] is False
        assert cause in result["comment"]


def test_functions(apt):
    assert apt.function("pkg.install", "needy").keys() == {"needy", "needed"}
    assert apt.function("pkg.version", "needy") == "1.0"
    assert apt.function("pkg.version", "need*", "no") == {"needed": "1.0", "needy": "1.0", "no": ""}
    assert apt.function("pkg.latest_version", "needy", refresh=False) == ""
    assert apt.function("pkg.list_repo_pkgs", "old") == {"old": ["2.0-1", "1.5-1", "1.0-1"]}
    assert apt.function("pkg.version_cmp", "1.0~rc1", "1.0") == -1
    assert apt.function("pkg.owner", "/usr/share/needy/all") == "needy"
    assert "/usr/share/needy/all" in apt.function("pkg.file_list", "needy")["files"]
    assert apt.function("pkg.info_installed", "needy")["needy"]["description"] == "about needy"
    assert apt.function("pkg.refresh_db")[f"{URL} stable InRelease"] is None
    assert apt.function("pkg.remove", "needy") == {"needy": {"old": "1.0", "new": ""}}
    assert apt.function("pkg.autoremove") == {"needed": {"old": "1.0", "new": ""}}


def test_other_platforms_get_a_clear_error(site):
    site.configure(grains={"os_family": "Arch", "init": "runit"})
    assert "os_family is 'Arch'" in site.state("pkg.installed", "a", test=True)["comment"]
    assert "init is 'runit'" in site.state("service.running", "a", test=True)["comment"]
