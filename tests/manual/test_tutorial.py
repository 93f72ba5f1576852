"""The tutorial, as a newcomer types it on two new machines."""

import re

import pytest

from tests.manual.page import Page, Shell
from tests.support.host import Host, wait_for
from tests.support.nat import Namespace, with_address

pytestmark = pytest.mark.slow
SECRET = "swordfish"


@pytest.fixture
def hosts(image):
    """Two hosts on one cable, whose agents poll every second and not every minute."""
    with (
        Host() as first,
        Host() as second,
        Namespace("web1", first.pid) as one,
        Namespace("web2", second.pid) as other,
    ):
        cable = f"link add name eth0 type veth peer name eth0 netns {other.name}"
        one.configure(cable, *with_address("eth0", "192.0.2.1"))
        other.configure(*with_address("eth0", "192.0.2.2"))
        for host in (first, second):
            host.write("/etc/salt/minion", "localsalt: {poll: 1}")
        yield first, second


def key_in(printed):
    return re.search(r"This host's key: (\S+)", printed)[1]


def test_from_nothing_to_two_hosts_that_serve_a_page(hosts):
    first, second = hosts
    web1, web2 = Shell(first), Shell(second)
    web1.env = {}  # the page must tell Git who is committing

    with Page("docs/tutorial.md", web1) as page:
        page.run_through("git push")
        url = "git://localhost/infra.git"
        wait_for(lambda: first.run("git", "ls-remote", url, check=False).status == 0)
        page.swap["WEB1_KEY"] = key_in(page.run("enroll"))

        for path in ("states/web.sls", "states/site.conf", "states/top.sls", "localsalt.yaml"):
            page.write(path)
        page.run_through("web1=WEB1_KEY")
        assert SECRET not in page.run("secret set", typed=SECRET)

        page.run_through("Change the port")
        page.run("localsalt apply", status=3)
        page.run("curl")
        page.run("localsalt status", status=1)
        page.run_through("systemctl start")
        page.run("localsalt status", wait=True)

        page.swap["WEB2_KEY"] = key_in(page.run("enroll", on=web2))
        assert second.sh("systemctl is-enabled localsalt") == "enabled\n"
        waiting = page.run("localsalt status", on=web2, status=2, wait=True)
        assert f"localsalt secret rekey --add {page.swap['WEB2_KEY']}" in waiting
        assert second.read("/usr/sbin/nginx") is None
        page.run_through("Add web2")
        wait_for(lambda: "Converged at" in second.sh("journalctl -u localsalt"), 300)
        page.run("localsalt status", on=web2, wait=True)
        page.run_rest(on=web2)

    assert SECRET not in first.sh("journalctl; git -C /srv/git/infra.git log -p")
    assert SECRET not in second.sh("journalctl")
