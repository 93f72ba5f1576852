"""The pages on compatibility, templates and users' Python."""

import pytest

from tests.manual.page import Page, Shell
from tests.support.extensions import installed
from tests.support.host import Host, wait_for
from tests.support.target import BIN
from tests.support.wheels import wheel

pytestmark = [pytest.mark.release, pytest.mark.xdist_group("manual_writing_states")]
INDEX = "http://127.0.0.1:8000"


@pytest.fixture(scope="module")
def root(image):
    """A terminal on the host shop1, which has uv and pip."""
    uv = installed("uv==0.13.8")
    with Host(read_only=[uv]) as host:
        host.write("/etc/salt/minion", "id: shop1")
        host.run("ln", "-s", uv / "bin/uv", BIN / "pip", "/usr/local/bin")
        yield Shell(host, env={"UV_DEFAULT_INDEX": INDEX, "PIP_INDEX_URL": INDEX})


def test_compatibility(root):
    with Page("docs/compatibility.md", root) as page:
        page.run("redis.ping", status=255)


def test_templates(root):
    with Page("docs/templates.md", root) as page:
        page.write("/srv/salt/till/init.sls")
        page.write("/srv/salt/till/till.conf.jinja")
        page.run_through("cat /etc/till.conf")
        root.sh("sed -i 's/{{ port }}/{{ prot }}/' /srv/salt/till/init.sls")
        page.run("show_sls", status=1)


def test_python(root):
    host, till = root.where, wheel("till", requires=["salt"])
    host.write(f"/srv/index/till/{till.file_name}", till.content)
    serve = ["python3", "-m", "http.server", "--bind", "127.0.0.1", "--directory", "/srv/index"]
    host.run("systemd-run", "--unit=index", *serve)
    wait_for(lambda: host.run("curl", "-f", INDEX, check=False).status == 0)
    with Page("docs/python.md", root) as page:
        page.write("/srv/salt/_modules/shop.py")
        page.run("shop.greeting")
        root.sh("mkdir infra; cd infra; echo till >requirements.in")
        page.write("localsalt.yaml", "python:")
        page.run_rest()

    # With the index gone, the committed wheel is all that the host needs.
    host.run("systemctl", "stop", "index")
    host.write("/root/infra/top.sls", "base: {'*': [main]}")
    host.write("/root/infra/main.sls", "/srv/{{ salt['own.version']() }}: file.directory")
    host.write("/root/infra/_modules/own.py", "import till\nversion = lambda: till.VERSION\n")
    host.sh("localsalt apply /root/infra; test -d /srv/1.0")
