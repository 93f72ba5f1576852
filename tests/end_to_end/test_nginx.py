"""The product's main job: examples/nginx, from a Git server, on a host with real systemd."""

import json

import pytest

from tests.support.gitrepo import GitRepo
from tests.support.host import Host, wait_for
from tests.support.keys import block
from tests.support.target import REPO

TOKEN = "s3cret-token"
URL = "git://127.0.0.1/infra.git"


@pytest.fixture
def repo(tmp_path, keyring):
    made = GitRepo(tmp_path / "infra.git")
    example = REPO / "examples/nginx"
    files = {str(p.relative_to(example)): p.read_bytes() for p in example.rglob("*") if p.is_file()}
    token = block("token", keyring.encrypt(TOKEN)).replace("\n", "\n  ")
    made.commit(files | {"pillar/nginx.sls": f"#!yaml|gpg\nnginx:\n  {token}"})
    return made


@pytest.fixture
def host(image, repo, keyring):
    with Host(read_only=[repo.path]) as host:
        host.serve_git(repo)
        host.sh("install -d -m 700 /etc/salt/gpgkeys; echo 'env: production' >/etc/salt/grains")
        import_key = ["gpg", "--homedir", "/etc/salt/gpgkeys", "--batch", "--import"]
        host.run(*import_key, stdin=keyring.secret_key())
        yield host


def apply(host, *flags):
    result = host.run("localsalt", "apply", URL, "--json", *flags)
    assert TOKEN not in result.output
    return json.loads(result.stdout)


def test_nginx_converges_from_git_and_follows_a_pushed_commit(host, repo):
    assert apply(host, "--test")["counts"] == {"changed": 8, "failed": 0, "unchanged": 0}
    assert host.read("/usr/sbin/nginx") is None

    assert apply(host)["counts"]["failed"] == 0
    assert host.sh("systemctl is-enabled nginx; systemctl is-active nginx") == "enabled\nactive\n"
    assert host.sh("curl -sf localhost") == "It works\n"
    assert host.sh(f"curl -sf -H 'X-Token: {TOKEN}' localhost/private") == "welcome\n"
    assert "403" in host.sh("curl -s localhost/private")
    assert host.sh("stat -c %U:%G /srv/www") == "www-data:www-data\n"
    assert host.sh("firewall-cmd --list-ports").split() == ["80/tcp", "443/tcp"]

    main_pid = "systemctl show -P MainPID nginx"
    before = host.sh(main_pid)
    assert apply(host)["counts"] == {"changed": 0, "failed": 0, "unchanged": 8}
    assert host.sh(main_pid) == before

    host.write("/etc/salt/minion", f"localsalt: {{repo: '{URL}', poll: 1, splay: 0}}")
    host.start_agent()
    commit = repo.commit({"states/nginx/defaults.yaml": "{root: /srv/www, greeting: Pushed}"})
    wait_for(lambda: "X-Greeting: Pushed" in host.sh("curl -sI localhost", check=False), 120)
    assert host.sh(main_pid) != before
    wait_for(lambda: f"Converged at {commit[:10]}" in host.sh("journalctl -u localsalt"))

    assert TOKEN not in host.sh("journalctl")
    stored = host.run(
        "grep", "-r", TOKEN, "/var/cache/localsalt", "/var/lib/localsalt", check=False
    )
    assert stored.status == 1, stored.output
