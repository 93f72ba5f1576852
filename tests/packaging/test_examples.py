"""The cloud-init and Docker examples, as far as they can run without a cloud or an engine."""

import hashlib
import re
import subprocess

import pytest
import yaml

from tests.packaging.support import TOGETHER
from tests.support.gitrepo import GitRepo
from tests.support.host import wait_for
from tests.support.needs import need_root
from tests.support.target import REPO

pytestmark = [*TOGETHER, pytest.mark.release]
USER_DATA = REPO / "examples/cloud-init/user-data.yaml"
LIBRARIES = (
    "attr certifi chardet charset-normalizer configobj idna jinja2 json-pointer jsonpatch "
    "jsonschema markupsafe netifaces oauthlib pyrsistent requests six urllib3 yaml"
)
VALIDATE = """
import sys, jsonschema, yaml
from cloudinit.config.schema import get_schema, validate_cloudconfig_schema
validate_cloudconfig_schema(yaml.safe_load(sys.stdin), get_schema(), strict=True)
"""


def test_the_user_data_fits_the_schema_of_cloud_init(tmp_path):
    """Debian's package is only unpacked, and runs with no network."""
    need_root()
    names = ["cloud-init", *(f"python3-{name}" for name in LIBRARIES.split())]
    subprocess.run(["apt-get", "-qq", "download", *names], cwd=tmp_path, check=True)
    for package in tmp_path.glob("*.deb"):
        subprocess.run(["dpkg-deb", "-x", package, tmp_path / "root"], check=True)
    argv = ["unshare", "--net", "/usr/bin/python3", "-c", VALIDATE]
    options = {"cwd": tmp_path / "root/usr/lib/python3/dist-packages", "text": True}
    subprocess.run(argv, input=USER_DATA.read_text(), check=True, **options)
    wrong = USER_DATA.read_text().replace("permissions:", "mode:")
    refusal = subprocess.run(argv, input=wrong, capture_output=True, **options)
    assert "'mode' was unexpected" in refusal.stderr


def test_the_commands_of_the_examples(bare_host, packages, tmp_path):
    host, repo = bare_host, GitRepo(tmp_path / "infra.git")
    states = {"top.sls": "base: {'roles:web': [{match: grain}, web]}"}
    repo.commit(states | {"web.sls": "/srv/web: file.directory"})
    host.serve_git(repo)
    settings = {
        "PACKAGE": f"file://{packages['.deb']}",
        "SHA256": hashlib.sha256(packages[".deb"].read_bytes()).hexdigest(),
        "REPO": "git://127.0.0.1/infra.git",
    }
    text = re.sub(
        f"({'|'.join(settings)})=.*", lambda it: f"{it[1]}={settings[it[1]]}", USER_DATA.read_text()
    )
    user_data = yaml.safe_load(text)
    for file in user_data["write_files"]:
        host.write(file["path"], file["content"])
        host.run("chmod", file.get("permissions", "644"), file["path"])
    host.write("/etc/salt/minion", "localsalt: {splay: 0}")
    assert "secret rekey --add age1" in host.run(*user_data["runcmd"][0]).stdout
    wait_for(lambda: host.run("test", "-d", "/srv/web", check=False).status == 0)

    host.sh("apt-get purge -qq localsalt; rmdir /srv/web; mkdir -p /build/pillar")
    host.sh(f"cp -r {repo.work} /build/salt; ln -s {packages['.gz']} /build/localsalt.tar.gz")
    step = (REPO / "examples/docker/Dockerfile").read_text().rpartition("RUN ")[2]
    host.sh(re.sub(r"--mount=\S+", "", step))
    host.sh("test -d /srv/web; test ! -e /opt/localsalt")
