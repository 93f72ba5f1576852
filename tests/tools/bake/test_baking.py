"""Baking into a folder. The builder is always a test host."""

import json
import re
import subprocess
import sys

from tests.support.host import TESTHOST, wait_for
from tests.support.keys import age_encrypt, block, new_age_key, sops_encrypt
from tests.support.target import REPO

WEB = """
nginx: pkg.installed
web: {user.present: [{uid: 4321}]}
/srv/page:
  file.managed:
    - user: web
    - contents: '{{ grains.id }} {{ grains.os }} {{ grains.init }} {{ grains.roles|join("+") }}
        {{ grains.ipv4|join }} [{{ grains.machine_id }}] {{ grains.num_cpus }}'
cron: pkg.installed
nginx-service: {service.running: [{name: nginx}, {enable: true}, {require: [{pkg: nginx}]}]}
/srv/after: {file.managed: [{contents: x}, {require: [nginx-service]}]}
touch /srv/warm: {cmd.run: [{require: [nginx-service]}]}
/srv/later: {file.managed: [{contents: x}, {require: [touch /srv/warm]}]}
net.ipv4.ip_default_ttl: {sysctl.present: [{value: 99}]}
http://localhost/: {http.query: [{status: 200}]}
restart: {module.run: [{service.restart: [nginx]}]}
'! pgrep -x "nginx|cron"': cmd.run
"""


def deferred(report):
    return {state["id"] for state in report["deferred"]}


def test_an_image_without_python_gets_packages_users_and_files(bakery):
    host = bakery.host
    host.sh("useradd --uid 1500 web")
    bakery.inside("userdel web; rm -r /usr/bin/python3* /usr/lib/python3* /usr/lib/*/libsqlite3*")
    bakery.inside("echo 0123456789abcdef0123456789abcdef >/etc/machine-id")
    bakery.states(WEB, files={"localsalt.yaml": "health: [{cmd: 'false'}]"})
    report = bakery.bake("--id", "web1", "--grain", "roles=[a, b]", "--grain", "num_cpus=8")
    assert deferred(report) == {
        *("nginx-service", "touch /srv/warm", "/srv/later", "net.ipv4.ip_default_ttl"),
        *("http://localhost/", "restart"),
    }
    assert bakery.read("/srv/page") == "web1 Debian systemd a+b 127.0.0.1 [] 8\n"
    assert bakery.inside("stat -c %u /srv/page; systemctl is-enabled nginx") == "4321\nenabled\n"
    assert bakery.inside("ls /srv") == "after\napt\npage\n"
    assert bakery.read("/etc/machine-id") == ""
    assert not [path for path in bakery.changed_files() if "localsalt" in path or "policy-" in path]
    assert host.sh("ls /srv; sysctl -n net.ipv4.ip_default_ttl") == "apt\n64\n"
    assert host.read("/usr/sbin/nginx") is None


def test_the_builder_is_not_changed(bakery):
    host = bakery.host
    host.sh("mkdir /outside; echo mine >/outside/file; echo nameserver 127.0.0.9 >/etc/resolv.conf")
    bakery.inside("""
        for name in dev proc run tmp; do rm -r /$name; ln -s /outside/$name /$name; done
        ln -sf /outside/file /etc/resolv.conf; ln -s /outside/file /etc/motd.link
    """)
    bakery.states("""
        grep 127.0.0.9 /etc/resolv.conf: cmd.run
        /etc/motd.link: {file.managed: [{contents: image}]}
        '! hostname other': cmd.run
        '! echo 77 >/proc/sys/net/ipv4/ip_default_ttl': cmd.run
        '! ip address add 127.9.9.9/32 dev lo': cmd.run
        '! mount -t tmpfs none /mnt': cmd.run
        '! chmod 600 /dev/null': cmd.run
        setsid -f sleep 4242 >/dev/null 2>&1: cmd.run
    """)
    look = "hostname; ip address; sysctl net.ipv4.ip_default_ttl; cat /proc/mounts /outside/file"
    look += "; find /outside; stat -c %a /dev/null; pgrep -x sleep || true"
    before = host.sh(look)
    assert bakery.bake()["counts"]["changed"] == 8
    assert host.sh(look) == before
    assert bakery.inside("readlink /etc/resolv.conf; cat /outside/file") == "/outside/file\nimage\n"


def test_a_kill_leaves_nothing(bakery):
    host, policy = bakery.host, "#!/bin/sh\nexit 0\n"
    host.write(f"{bakery.root}/usr/sbin/policy-rc.d", policy)
    bakery.states("'! /usr/sbin/policy-rc.d nginx start && sleep 4243': cmd.run")
    mounts = host.read("/proc/mounts")
    script = f"echo $$ >{bakery.top}/pid; exec localsalt bake {bakery.root} {bakery.repo}"
    with subprocess.Popen([TESTHOST, "exec", host.name, "--", "sh", "-c", script]):
        try:
            wait_for(lambda: host.sh("pgrep -xf 'sleep 4243'", check=False))
            assert (
                "another process" in host.run("localsalt", "bake", bakery.root, check=False).stderr
            )
        finally:
            host.sh(f"kill -KILL $(cat {bakery.top}/pid)")
    host.sh(f"flock --timeout 60 {bakery.root} true")
    assert host.sh("pgrep -xf 'sleep 4243'", check=False) == ""
    assert host.read("/proc/mounts") == mounts
    assert bakery.read("/usr/sbin/policy-rc.d") == policy
    assert not [path for path in bakery.changed_files() if "localsalt" in path]


def test_a_dry_run_and_a_mistake_change_nothing(bakery):
    bakery.states("hello: pkg.installed\n/srv/new: {file.managed: [{contents: x}]}")
    assert bakery.bake("--test", "--enroll")["counts"]["changed"] == 2
    assert bakery.changed_files() == []
    assert "to dry runs" in bakery.bake("--grain", "test=True", status=1)["error"]
    bakery.states("a: [")
    assert bakery.bake(status=1)["error"].startswith(f"{bakery.repo}/main.sls")
    assert bakery.inside("ls /srv /usr/sbin | grep -x -e policy-rc.d -e new", check=False) == ""
    for root, cause in {"/": "running system", "/srv": "no /bin/sh", "/nil": "no such"}.items():
        refused = bakery.host.run("localsalt", "bake", root, bakery.repo, check=False)
        assert refused.status == 1 and cause in refused.stderr


SECRETS = """
/srv/direct: {file.managed: [{contents: '{{ pillar.db.password }}'}]}
/srv/hashed: {file.managed: [{contents: 'x{{ pillar.db.password | sha256 }}'}]}
/srv/by-key: {file.managed: [{contents_pillar: 'db:password'}]}
/srv/number: {file.managed: [{source: salt://number}, {template: jinja}]}
/srv/encoded: {file.managed: [{source: salt://encoded}, {template: jinja}]}
/srv/dumped: {file.serialize: [{dataset_pillar: db}]}
/srv/dependant: {file.managed: [{contents: x}, {require: [/srv/direct]}]}
/srv/plain: {file.managed: [{source: salt://plain}, {template: jinja}]}
/srv/plain-key: {file.managed: [{contents_pillar: 'db:user'}]}
echo {{ pillar.db.password }} >/srv/heard: {cmd.wait: [{listen: [/srv/plain]}]}
"""


def test_secrets_stay_out_unless_asked_for(bakery, tmp_path):
    recipient = new_age_key(tmp_path / "key")
    pillar = "include: [numbers]\ndb:\n  user: app\n  "
    pillar += block("password", age_encrypt("hunter2hunter2", recipient)).replace("\n ", "\n   ")
    templates = {
        "number": "{{ pillar.port }}",
        "encoded": "{{ pillar.db.password | base64_encode }}",
        "plain": "{% set db = salt['pillar.get']('db') %}{{ db.user }}",
        "pillar/numbers.sls": sops_encrypt("port: 5432\n", recipient),
    }
    bakery.states(SECRETS, pillar, templates)
    assert len(deferred(bakery.bake())) == 8
    assert bakery.inside("ls /srv; cat /srv/plain-key") == "apt\nplain\nplain-key\napp\n"
    bakery.host.write(f"{bakery.top}/key", (tmp_path / "key").read_text())
    report = bakery.bake("--identity", f"{bakery.top}/key")
    assert not report["deferred"] and "hunter2" not in json.dumps(report)
    assert bakery.inside("cat /srv/by-key /srv/number").split() == ["hunter2hunter2", "5432"]
    assert bakery.host.sh(f"grep -rl AGE-SECRET {bakery.top}/upper", check=False) == ""


def test_a_root_that_was_a_host_keeps_its_key_until_told(bakery):
    bakery.states("nothing: test.nop")
    bakery.inside("""
        mkdir -p /etc/salt /etc/ssh /var/lib/localsalt; cd /etc
        touch salt/age.key salt/minion_id ssh/ssh_host_rsa_key /var/lib/localsalt/history.sqlite
    """)
    assert "--reset-identity" in bakery.bake(status=1)["error"]
    bakery.bake("--reset-identity")
    assert bakery.inside("find /etc/salt /var/lib/localsalt /etc/ssh/*key* -type f || :") == ""
    assert bakery.inside("systemctl is-enabled localsalt-ssh-keys") == "enabled\n"


def test_salt_call_defers_in_a_chroot_and_in_a_container(bakery):
    host, root = bakery.host, bakery.root
    for path in sorted({str(REPO), sys.prefix, sys.base_prefix} - {"/usr"}):
        host.sh(f"mount --bind -o ro {path} {root}{path}")
    host.sh(f"mount --rbind --make-rslave /dev {root}/dev")
    state = """
        cron: pkg.installed
        up: {service.running: [{name: cron}]}
        'test ! -e /run/crond.pid': cmd.run
    """
    host.write(f"{root}/srv/salt/main.sls", state)
    call = ["salt-call", "--local", "--out=json", "state.apply", "main"]
    container = ["unshare", "--pid", "--fork", "--mount-proc", f"--root={root}"]
    for way in (["chroot", root], container):
        results = json.loads(host.run(*way, *call).stdout)["local"]
        assert [each["__id__"] for each in results.values() if each.get("deferred")] == ["up"]
    assert not re.findall("policy-rc|minion_id|history.sql", " ".join(bakery.changed_files()))


def test_a_bake_asks_no_database_since_it_would_be_the_builders(bakery):
    bakery.states("""
        /usr/local/bin/psql: {file.managed: [{contents: "#!/bin/sh\\ntouch /asked"}, {mode: 755}]}
        shop: {postgres_user.present: [{user: root}]}
        listing: {module.run: [{postgres.db_list: [{runas: root}]}]}
    """)
    assert deferred(bakery.bake()) == {"shop", "listing"}
    assert bakery.read("/asked") is None


def test_what_follows_a_mount_or_a_labelled_call_of_a_daemon_waits(bakery):
    bakery.states("""
        /data: {mount.mounted: [{device: tmpfs}, {fstype: tmpfs}, {mkmnt: true}]}
        /data/file: {file.managed: [{contents: x}, {require: [/data]}]}
        twice: {module.run: [{'service.restart:first': [cron]}]}
    """)
    assert deferred(bakery.bake()) == {"/data", "/data/file", "twice"}
    assert "/data" in bakery.read("/etc/fstab")
    assert bakery.read("/data/file") is None


def test_a_deferred_secret_leaves_its_service_enabled(bakery, tmp_path):
    secret = block("token", age_encrypt("hunter2hunter2", new_age_key(tmp_path / "key")))
    for name in ("shop", "till", "late", "rare"):
        unit = "[Service]\nExecStart=/bin/true\n[Install]\nWantedBy=multi-user.target\n"
        bakery.host.write(f"{bakery.root}/etc/systemd/system/{name}.service", unit)
    states = """
        /srv/token: {file.managed: [contents_pillar: token]}
        /srv/inline: {file.managed: [contents: '{{ pillar.token }}']}
        /srv/next: {file.managed: [require: [/srv/inline]]}
        http://localhost/: {http.query: [status: 200]}
        shop: {service.running: [enable: true, watch: [/srv/token], check_cmd: ['false']]}
        till: {service.enabled: [require: [/srv/next]]}
        late: {service.enabled: [require: [/srv/token, 'http://localhost/']]}
        rare: {service.enabled: [onchanges: [/srv/token]]}
        absent: {service.enabled: [require: [/srv/token]]}
        /srv/after: {file.managed: [require: [shop]]}
    """
    bakery.states(states, secret)
    assert len(deferred(bakery.bake())) == 10
    enabled = bakery.inside("systemctl is-enabled shop till late rare").split()
    assert enabled == ["enabled", "enabled", "disabled", "disabled"]
