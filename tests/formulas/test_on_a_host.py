"""Each formula's real effect. The tests share one host, and each brings its own pillar."""

import json
from pathlib import Path

import pytest

from tests.formulas.support import FormulaHost, example
from tests.support.host import wait_for
from tests.support.needs import need_program

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("formulas")]
SSHD = "/etc/ssh/sshd_config.d/00-localsalt.conf"
# A second network namespace within the host, from which the firewall can be seen.
NEIGHBOUR = """
    ip netns add next
    ip link add near type veth peer name far netns next
    ip address add 10.9.0.1/24 dev near
    ip link set near up
    ip -n next address add 10.9.0.2/24 dev far
    ip -n next link set far up
"""


@pytest.fixture(scope="module")
def box(image):
    with FormulaHost() as host:
        host.sh(NEIGHBOUR)
        yield host


def test_nginx_serves_a_page_and_then_sites(box):
    box.settle("nginx", {})
    wait_for(lambda: "managed by localsalt" in box.sh("curl -s 127.0.0.1"))

    root = '/srv/a "b"; {c}'
    box.write(f"{root}/index.html", "odd")
    box.sh("""openssl req -x509 -newkey ed25519 -nodes -subj /CN=localhost \\
        -keyout /etc/site.key -out /etc/site.pem""")
    tls = {"certificate": "/etc/site.pem", "key": "/etc/site.key"}
    sites = {
        "files": {"root": root, "port": 8000},
        "localhost": {"proxy": "http://127.0.0.1:8000", "tls": tls},
    }
    box.converge("nginx", {"nginx": {"sites": sites}})
    wait_for(lambda: box.sh("curl -sL --cacert /etc/site.pem localhost", check=False) == "odd")

    bad = {"nginx": {"extra": "nonsense on;"}}
    assert "nonsense" in box.refuses("nginx", bad, "nginx-config", "/etc/nginx/nginx.conf")
    box.converge("nginx", example("nginx"))
    wait_for(lambda: not box.works("curl -s 127.0.0.1:8000"))


def test_users_log_in_through_sshd_until_they_leave(box):
    def ssh(user, command="true"):
        options = "-i /root/key -p 2222 -o BatchMode=yes -o StrictHostKeyChecking=accept-new"
        return box.works(f"ssh {options} {user}@127.0.0.1 {command}")

    closed = {"port": 2222, "options": {"PasswordAuthentication": False}}
    assert "No account could" in box.refuses("openssh", {"openssh": closed}, "openssh-config", SSHD)

    box.sh("ssh-keygen -q -t ed25519 -N '' -C \"it's: #mine\" -f /root/key")
    keys = [box.read("/root/key.pub")]
    ann = {"ssh_keys": keys, "sudo": "nopasswd", "groups": ["ops"], "fullname": 'A "N" $(n) #'}
    users = {"ann": ann, "ben": {"ssh_keys": keys}}
    closed["match"] = {"User ben": {"ForceCommand": "true"}}
    box.settle("users,openssh", {"users": users, "openssh": closed})
    wait_for(lambda: ssh("ann", "sudo -n true"))
    assert ann["fullname"] in box.sh("getent passwd ann")
    assert ssh("ben", "false")
    assert not ssh("ann", "false")

    for options in ({"Nonsense": 1}, {"AllowGroups": "nogroup"}):
        box.refuses("openssh", {"openssh": {"options": options}}, "openssh-config", SSHD)
    bad = {"users": users | {"ann": ann | {"sudo": ["ALL=("]}}}
    box.refuses("users", bad, "users-sudoers", "/etc/sudoers.d/localsalt-users")

    box.converge("users", {})
    assert ssh("ann", "sudo -n true")
    box.converge("users", {"users": {"ann": ann}})
    assert not ssh("ben")
    assert box.works("test -d /home/ben")
    box.sh("loginctl terminate-user ann", check=False)
    wait_for(lambda: not box.works("pgrep -u ann"))
    box.converge("users", {"users": {"ben": users["ben"], "ann": {"absent": True}}})
    assert ssh("ben")
    assert not box.works("id ann || test -e /etc/sudoers.d/localsalt-users")


def test_sshd_that_its_socket_starts_takes_new_options_and_ports(image):
    def ssh(port, command="true"):
        options = f"-i /root/key -p {port} -o BatchMode=yes -o StrictHostKeyChecking=accept-new"
        return f"ssh {options} 127.0.0.1 {command}"

    with FormulaHost() as host:
        host.sh("""
            apt-get -qq install --no-install-recommends openssh-server
            systemctl disable --now ssh; systemctl enable --now ssh.socket
            ssh-keygen -q -t ed25519 -N '' -f /root/key
            install -D /root/key.pub /root/.ssh/authorized_keys
        """)
        host.sh("systemd-run --unit session " + ssh(22, "'touch /root/in; sleep infinity'"))
        wait_for(lambda: host.works("test -e /root/in"))

        host.converge("openssh", {"openssh": {"options": {"SetEnv": "SHOP=one"}}})
        assert host.sh(ssh(22, "printenv SHOP")).strip() == "one"
        host.settle("openssh", {"openssh": {"port": 2222, "options": {"SetEnv": "SHOP=two"}}})
        assert host.sh(ssh(2222, "printenv SHOP")).strip() == "two"
        assert not host.works(ssh(22))

        host.sh("systemd-run --socket-property ListenStream=2300 true")
        taken = host.attempt("openssh", {"openssh": {"port": 2300}}).states["openssh-socket"]
        assert taken["result"] is False and "stays on" in taken["changes"]["stderr"]
        assert host.works(ssh(2222))

        host.converge("openssh", {})
        assert host.works(ssh(22)) and not host.works(ssh(2222))
        assert host.works("systemctl is-active session; ! systemctl is-enabled ssh.service")


def test_the_firewall_closes_all_but_ssh_and_what_is_allowed(box):
    ports = [2201, 2202, 7001, 7002, 7003]
    box.write(
        "/root/probe.py",
        f"""
        import socket, subprocess, sys
        if sys.argv[1:]:
            for port in {ports}:
                with socket.socket() as client:
                    client.settimeout(1)
                    if client.connect_ex(("10.9.0.1", port)) == 0:
                        print(port)
        else:
            servers = [socket.create_server(("", port)) for port in {ports}]
            subprocess.run(["ip", "netns", "exec", "next", "python3", __file__, "connect"])
        """,
    )

    def reachable():
        return list(map(int, box.sh("python3 /root/probe.py").split()))

    box.write("/etc/ssh/sshd_config.d/by-hand.conf", "Port 2201\n")
    allow = {
        "a": {"tcp": 7001, "from": ["10.9.0.0/24", "2001:db8::/32"]},
        "b": {"tcp": "7002-7003", "from": "10.1.0.0/16"},
        "nobody": {"tcp": 7003, "from": []},
    }
    box.settle("firewall", {"firewall": {"allow": allow}, "openssh": {"port": 2202}})
    assert reachable() == [2201, 2202, 7001]

    bad = {"firewall": {"allow": {"a": {"tcp": 70000}}}}
    box.refuses("firewall", bad, "firewall-rules", "/etc/localsalt-firewall.nft")
    box.sh("nft add table inet other")
    box.converge("firewall", example("firewall"))
    assert box.works("nft list table inet other")
    box.sh("systemctl start nftables; systemctl reload nftables")  # which flushes every table
    wait_for(lambda: box.works("nft list table inet localsalt"))
    assert reachable() == [2201]
    box.converge("firewall", {"firewall": {"enabled": False}})
    assert reachable() == ports
    box.sh("rm /etc/ssh/sshd_config.d/by-hand.conf")


def test_chrony_serves_the_time(box):
    # A test host may not set the clock, and -x has chronyd leave it alone.
    unit = "[Unit]\nConditionCapability=\n[Service]\nExecStart=\nExecStart=!/usr/sbin/chronyd -x\n"
    box.write("/etc/systemd/system/chrony.service.d/test.conf", unit)
    pillar = {"servers": ["10.9.0.2"], "allow": ["10.9.0.0/24"], "local_stratum": 7}
    box.settle("chrony", {"chrony": pillar})
    assert "10.9.0.2" in box.sh("chronyc -n sources")
    ask = """import socket
s = socket.socket(type=socket.SOCK_DGRAM); s.settimeout(30)
s.sendto(b'\\x23' + bytes(39) + b'12345678', ('10.9.0.1', 123)); print(s.recv(48)[1])"""
    assert box.run("ip", "netns", "exec", "next", "python3", "-c", ask).stdout == "7\n"
    bad = {"chrony": pillar | {"extra": "nonsense"}}
    box.refuses("chrony", bad, "chrony-config", "/etc/chrony/chrony.conf")


def build_package(box, name, version):
    box.write(
        "/root/package/DEBIAN/control",
        f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: T\nDescription: t\n",
    )
    file = f"/srv/own/{name}_{version}.deb"
    box.sh(f"mkdir -p /srv/own; dpkg-deb -Znone -b /root/package {file}")
    return file


def test_unattended_upgrades_upgrades_what_is_not_held(box):
    for timer in ("apt-daily", "apt-daily-upgrade"):  # running, but never in mid-test
        box.sh(f"systemctl unmask {timer}.timer")
        box.write(
            f"/etc/systemd/system/{timer}.timer.d/test.conf",
            "[Timer]\nOnCalendar=\nOnActiveSec=1y\n",
        )
    box.run("dpkg", "-i", *(build_package(box, name, 1) for name in ("aa", "aa++")))
    for name in ("aa", "aa++"):
        build_package(box, name, 2)
    box.sh("""
        cd /srv/own
        apt-ftparchive packages . >Packages
        apt-ftparchive -o APT::FTPArchive::Release::Origin=Own release . >../Release
        mv ../Release .
        echo 'deb [trusted=yes] file:/srv/own ./' >/etc/apt/sources.list.d/own.list
        apt-get -qq update
    """)
    pillar = {"origins": ["origin=Own"], "hold": ["aa++"]}
    box.settle("unattended-upgrades", {"unattended-upgrades": pillar})
    box.sh("systemctl is-active apt-daily-upgrade.timer; unattended-upgrade")
    assert box.sh("dpkg-query -W aa aa++").split() == ["aa", "2", "aa++", "1"]


def test_wireguard_checks_keys_hides_them_and_removes_interfaces(box):
    key = "cHJpdmF0ZS1wcml2YXRlLXByaXZhdGUtcHJpdmF0ZS0="
    peer = {"public_key": "A" * 43 + "=", "allowed_ips": ["10.8.0.0/24", "fd00::/64"]}
    down = {"enabled": False, "private_key": key, "port": 51820, "peers": {"hub": peer}}

    def pillar(**interfaces):
        return {"wireguard": {"interfaces": interfaces}}

    box.write("/etc/wireguard/mine.conf", "[Interface]\n")
    assert key not in box.settle("wireguard", pillar(wg0=down, wg1=down)).output
    assert f"PrivateKey = {key}" in box.sh("wg-quick strip wg0")
    assert box.sh("stat -c %a /etc/wireguard/wg0.conf") == "600\n"
    for change in ({"private_key": key[1:]}, {"addresses": ["10.8.0.300/24"]}):
        bad = pillar(wg0=down | change, wg1=down)
        said = box.refuses("wireguard", bad, "wireguard-config-wg0", "/etc/wireguard/wg0.conf")
        assert key[1:] not in said
    box.converge("wireguard", pillar(wg0=down))
    assert box.sh("ls /etc/wireguard").split() == ["mine.conf", "wg0.conf"]


def test_the_agent_reloads_itself_within_a_run(box):
    drop_in = "/etc/salt/minion.d/zz-formula.conf"
    box.write("/srv/infra/top.sls", "base: {'*': [localsalt]}")
    box.write("/etc/salt/minion.d/own.conf", "localsalt: {repo: /srv/infra, splay: 0}")
    pillar = {"localsalt": {"settings": {"metrics_file": "/run/agent.prom", "interval": "2s"}}}
    box.write("/srv/pillar/data.sls", json.dumps(pillar))
    box.start_agent()
    try:
        # Only a job that starts after the reload knows of this file.
        wait_for(lambda: box.read("/run/agent.prom"))
        assert box.sh("systemctl show -p NRestarts --value localsalt") == "0\n"
        assert "Stopping" not in box.sh("journalctl -u localsalt")
    finally:
        box.sh("systemctl stop localsalt")
    bad = {"localsalt": {"settings": {"pol": 5}}}
    assert "poll" in box.refuses("localsalt", bad, "localsalt-config", drop_in)
    bad = {"localsalt": {"minion": {"schedule": {"job": {"function": "test.ping", "cron": "x"}}}}}
    assert "cron" in box.refuses("localsalt", bad, "localsalt-config", drop_in)
    box.settle("localsalt", {})
    assert box.read(drop_in) is None
    box.sh("rm /etc/salt/minion.d/own.conf")


def test_the_agent_takes_a_package_only_with_its_hash(box):
    def pillar(file, hashed):
        digest = box.sh(f"sha256sum {hashed}").split()[0]
        return {"localsalt": {"package": {"url": f"file://{file}", "hash": digest}}}

    old, new = (build_package(box, "localsalt", version) for version in (1, 2))
    box.converge("localsalt", pillar(old, old))
    assert box.attempt("localsalt", pillar(new, "/dev/null")).status != 0
    assert box.sh("dpkg-query -W localsalt").split() == ["localsalt", "1"]
    box.settle("localsalt", pillar(new, new))
    assert box.sh("dpkg-query -W localsalt").split() == ["localsalt", "2"]


@pytest.mark.release
def test_wireguard_shakes_hands(image):
    """wg-quick falls back on wireguard-go where the kernel has no WireGuard."""
    program = Path(need_program("wireguard-go")).resolve()
    with FormulaHost(read_only=[program, "/dev/net/tun"]) as host:
        host.sh(f"{NEIGHBOUR}\n    ln -sf {program} /usr/local/bin/wireguard-go")
        host.install("wireguard-tools")
        theirs = host.sh("umask 077; wg genkey | tee /root/hub.key | wg pubkey").strip()
        peer = {"public_key": theirs, "endpoint": "10.9.0.2:51821", "allowed_ips": ["10.8.0.0/24"]}
        wg0 = {"addresses": ["10.8.0.1/24"], "port": 51820, "peers": {"hub": peer}}
        host.settle("firewall,wireguard", {"wireguard": {"interfaces": {"wg0": wg0}}})
        ours = host.sh("wg show wg0 public-key").strip()
        host.sh(f"""
            ip netns exec next wireguard-go hub >/dev/null 2>&1
            wg set hub private-key /root/hub.key peer {ours} allowed-ips 10.8.0.1/32 \\
                endpoint 10.9.0.1:51820 persistent-keepalive 1
            ip -n next link set hub up
        """)
        wait_for(lambda: host.sh("wg show wg0 latest-handshakes").split()[1] != "0")

        host.converge("wireguard", {"wireguard": {"interfaces": {"wg0": wg0 | {"mtu": 1300}}}})
        assert host.sh("wg show wg0 public-key").strip() == ours
        host.converge("wireguard", {"wireguard": {"interfaces": {"wg1": wg0}}})
        assert not host.works("ip link show wg0")


@pytest.mark.release
def test_the_firewall_follows_sshd_however_it_gets_its_port(image):
    def is_open(port):
        connect = f"import socket; socket.create_connection(('10.9.0.1', {port}), 2)"
        return host.works(f'ip netns exec next python3 -c "{connect}"')

    with FormulaHost() as host:
        host.sh(NEIGHBOUR)
        host.converge("firewall,openssh", {"openssh": {"port": 2222}})
        host.settle("firewall,openssh", {})  # the rules are loaded before sshd goes back to 22
        wait_for(lambda: is_open(22))

        host.sh("echo 'SSHD_OPTS=\"-p 2300\"' >/etc/default/ssh; systemctl restart ssh")
        assert not is_open(2300)
        host.converge("firewall", {})
        assert is_open(2300)

        listen = "[Socket]\nListenStream=\nListenStream=0.0.0.0:2400\n"
        host.write("/etc/systemd/system/ssh.socket.d/port.conf", listen)
        host.sh("systemctl daemon-reload; systemctl disable --now ssh; systemctl start ssh.socket")
        host.sh("systemctl restart localsalt-firewall")
        assert is_open(2400)


@pytest.mark.release
def test_an_account_that_cannot_log_in_does_not_pass_for_a_way_in(image):
    def refuses(**options):
        said = host.refuses("openssh", {"openssh": {"options": options}}, "openssh-config", SSHD)
        return "No account could" in said

    with FormulaHost() as host:
        host.sh("useradd -m -s /bin/sh ann")
        host.write("/home/ann/.ssh/authorized_keys", example("users").split("- ")[1].split("\n")[0])
        host.converge("openssh", {"openssh": {"options": {"AuthenticationMethods": "publickey"}}})
        assert refuses(AuthenticationMethods="publickey,password")
        assert refuses(AuthorizedKeysFile="/etc/ssh/keys/%u")
        for change in ("--expiredate 1970-01-02", "--expiredate '' --shell /bin/missing"):
            host.sh(f"usermod {change} ann")
            assert refuses(PasswordAuthentication=False)
