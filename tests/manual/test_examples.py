"""The examples in the reference, and the pages on containers, certificates, network and disks."""

import pytest

from tests.manual.page import Page, Shell
from tests.support import packages
from tests.support.containers import LOGIN, PRIVATE_REGISTRY, REGISTRY
from tests.support.examples import EXAMPLES, SOURCES
from tests.support.needs import need_program
from tests.support.wheels import wheel

pytestmark = pytest.mark.release

# A test host has no container engine, which a test below brings, and no SELinux.
NOT_FOR_A_TEST_HOST = ("docker_container.", "selinux.")
# Apache must let go of port 80 before nginx starts, and pip needs its environment.
FIRST = ["apache_module.enabled", "service.dead", "pkg.installed", "virtualenv.managed"]
# A test host cannot reach this repository, so no package state may follow.
LAST = ["pkgrepo.managed"]
# The host has the newest of every package, and a notification changes nothing.
WITHOUT_CHANGES = ("pkg.latest", "test.show_notification")


def changes_of(target, sls):
    """Whether applying `sls` has changed anything. It must succeed, with no warning."""
    result = target.apply(sls)
    assert (result.status, result.stderr) == (0, ""), result.output
    return any(state["changes"] for state in result.states.values())


def converge(target, sls):
    assert changes_of(target, sls), sls
    assert not changes_of(target, sls), sls


def set_the_scene(host):
    """Give the host what the examples use, and what they take away."""
    host.install("apache2", "cron", "hello", "iptables", "openssh-server", "python3-venv")
    packages.serve(host)
    key = host.read(f"{packages.WEB}/key.asc")
    for path, content in (SOURCES | {"shop/signing-key.asc": key}).items():
        host.write_state_file(path, content)
    for one in (wheel("click"), wheel("jinja2", "3.1")):
        host.write(f"/srv/wheels/{one.file_name}", one.content)
    host.write("/etc/pip.conf", "[global]\nno-index = true\nfind-links = /srv/wheels\n")
    host.sh("""
        git init -qb main /srv/git/app.git
        cd /srv/git/app.git
        git -c user.name=a -c user.email=a@example.org commit -qm a --allow-empty
        git config --system url./srv/git/.insteadOf https://git.example.com/shop/
        echo 'deb https://apt.example.com/old stable main' >/etc/apt/sources.list.d/old.list
        touch /etc/cron.d/old-backup
        useradd -m bob
    """)


def test_the_examples_of_the_reference(host):
    set_the_scene(host)
    ordered = dict.fromkeys(["pkgrepo.absent", *FIRST, *sorted(EXAMPLES.keys() - {*LAST}), *LAST])
    for name in ordered:
        if name in WITHOUT_CHANGES:
            assert not changes_of(host, EXAMPLES[name])
        elif not name.startswith(NOT_FOR_A_TEST_HOST):
            converge(host, EXAMPLES[name])


def test_the_example_of_a_container(docker):
    docker.engine.publish("2.4.1", name="shop/till")
    converge(docker, EXAMPLES["docker_container.running"].replace("registry.example.com", REGISTRY))


def test_containers(compose):
    compose.engine.publish("2.4.1", name="shop/till")
    swap = {
        "registry.example.com": PRIVATE_REGISTRY,
        "correct-horse": LOGIN["password"],
        "/etc/compose": compose.work,
    }
    with Page("docs/containers.md", Shell(compose.work), swap) as page:
        compose.set_pillar(page.block("docker-registries") + "till: {api_key: a-long-key}\n")
        converge(compose, page.block("docker_container.running"))
        image = f"{PRIVATE_REGISTRY}/shop/till:2.4.1"
        services = f"services: {{web: {{image: '{image}', environment: ['KEY=${{API_KEY}}']}}}}"
        compose.write_state_file("shop/compose.yaml", services)
        converge(compose, page.block("dockercompose.up"))
    assert "KEY=a-long-key" in compose.engine.api.inspect_container("shop-web-1")["Config"]["Env"]


def test_certificates(host):
    with Page("docs/certificates.md", Shell(host)) as page:
        converge(host, page.block("Shop CA"))
        converge(host, page.block("subjectAltName"))
        assert "Shop CA" in page.run("read_certificate")


def test_partitions(site):
    need_program("parted")
    disk = site.write("work/disk.img", bytes(8 << 20))
    swap = {"/dev/sdb": disk, "salt-call": f"salt-call -c {site.etc}"}
    with Page("docs/disks.md", Shell(site.work), swap) as page:
        page.run_rest()
    assert list(site.function("partition.list", disk)["partitions"]) == ["1"]


@pytest.mark.parametrize(
    ("path", "blocks"),
    [
        ("docs/network.md", ["network.routes", "type: bond"]),
        ("docs/disks.md", ["lvm.vg_present", "selinux.mode"]),
        ("docs/certificates.md", ["acme.cert"]),
    ],
)
def test_the_states_that_need_more_than_a_test_host_pass_the_check(site, path, blocks):
    page = Page(path, shell=None)
    site.write("repo/salt/main.sls", "".join(map(page.block, blocks)))
    checked = site.localsalt("check", "--strict", site.top / "repo", "main")
    assert checked.status == 0, checked.output
    assert " 0 warnings" in checked.output
