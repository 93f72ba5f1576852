"""The pages on status, the fleet, monitoring, hosts, orders and troubleshooting, as one story.

The test host is the till shop17, a Git server and the operator's laptop. The till shop18 is a
second config on it, which has no agent and converges when the story says so.
"""

import json

import pytest

from tests.manual.page import Page, Shell
from tests.support.host import wait_for

pytestmark = pytest.mark.release
FORGE = """
    echo 127.0.0.1 git.example.org >>/etc/hosts
    useradd -m -p '*' git
    ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
    install -D -o git ~/.ssh/id_ed25519.pub ~git/.ssh/authorized_keys
    systemctl start ssh
    ssh-keyscan git.example.org >~/.ssh/known_hosts
    # One connection for all, since a handshake costs more than most of the commands.
    printf 'ControlPath /run/forge\\n' >~/.ssh/config
    systemd-run -u forge ssh -MN git@git.example.org
    for name in infra fleet; do runuser -u git -- git init -q --bare -b main ~git/$name.git; done
    localsalt init infra
    cd infra
    git remote add origin git@git.example.org:infra.git
    git push -qu origin main
"""
POS = """\
    #!/bin/sh
    case $1 in
        --version) echo 4.2 ;;
        --setup) [ $2 != shop17 ] || { echo No module named escpos >&2; exit 1; } ;;
        *) echo printer is offline; exec sleep infinity ;;
    esac
"""
TILL = """\
    {{ opts.root_dir.rstrip('/') }}/etc/pos.conf:
      file.managed: [contents: timeout = 5, makedirs: true]
"""
BAD_SETUP = "pos-setup: {cmd.run: [name: 'pos --setup {{ grains.id }}']}"
SHOP18 = "localsalt -c /srv/shop18"


@pytest.fixture
def shell(host):
    """A terminal in the operator's clone, whose last commit no till has seen."""
    host.install("openssh-server")
    shell = Shell(host)
    shell.sh(FORGE)
    host.write("/usr/local/bin/pos", POS)
    host.write("/etc/systemd/system/pos.service", "[Service]\nExecStart=/usr/local/bin/pos\n")
    host.write("/root/infra/states/till.sls", TILL)
    host.write("/etc/salt/minion.d/test.conf", "{id: shop17, localsalt: {poll: 2}}")
    host.write("/srv/shop18/minion.d/test.conf", "{id: shop18, root_dir: /srv/shop18}")
    shell.sh("chmod +x /usr/local/bin/pos; systemctl start pos")
    push(shell, "Open the shops", "echo '    - till' >>states/top.sls")
    return shell


def push(shell, subject, change=":"):
    shell.sh(f"{change}; git add -A; git commit -qm '{subject}'; git push -q")


def test_the_pages_of_a_fleet(shell):
    with (
        Page("docs/status.md", shell) as status,
        Page("docs/fleet.md", shell) as fleet,
        Page("docs/monitoring.md", shell) as monitoring,
        Page("docs/hosts.md", shell) as hosts,
        Page("docs/orders.md", shell) as orders,
        Page("docs/troubleshooting.md", shell) as troubleshooting,
    ):
        enroll(shell, fleet, orders)
        a_good_commit(shell, status, monitoring)
        a_bad_commit(shell, fleet, monitoring, hosts, troubleshooting)
        send_orders(shell, orders)
        audit(shell, monitoring, hosts)
        remove_and_accept_and_retire(shell, fleet, hosts)


def enroll(shell, fleet, orders):
    fleet.write("/srv/shop18/minion", "# /etc/salt/minion")
    orders.write("/etc/salt/minion")
    shell.sh(f"""
        echo "ann@example.org $(cat ~/.ssh/id_ed25519.pub)" >/etc/salt/helpdesk
        touch /etc/salt/admins
        localsalt enroll git@git.example.org:infra.git
        {SHOP18} enroll git@git.example.org:infra.git
        {SHOP18} apply
    """)
    wait_for(lambda: "2 hosts: 2 healthy" in shell.sh("localsalt fleet"))


def a_good_commit(shell, status, monitoring):
    push(shell, "Raise the timeout", "sed -i 's/= 5/= 30/' states/till.sls")
    shell.sh(f"{SHOP18} apply")
    monitoring.run("--wait HEAD")
    shell.sh("echo timeout = 99 >/etc/pos.conf; localsalt apply --queue")
    status.run_rest()


def a_bad_commit(shell, fleet, monitoring, hosts, troubleshooting):
    shell.sh("systemctl stop localsalt")  # its retries would take the lock, and change the report
    hosts.write("localsalt.yaml")
    push(shell, "Upgrade the till", f'echo "{BAD_SETUP}" >>states/till.sls')
    shell.sh(f"{SHOP18} apply")
    assert shell.run("localsalt apply")[0] == 2
    fleet.run_through("--json")
    assert len(json.loads(shell.sh("cat ~/fleet.json"))["hosts"]) == 2
    monitoring.run("--check", status=2)
    monitoring.run("--prometheus")
    assert 'localsalt_fleet_host_status{host="shop17"} 2' in shell.sh("cat fleet.prom")
    hosts.run("host show")
    assert "app: 4.2" in shell.sh("localsalt host show shop18")
    troubleshooting.run("localsalt status", status=2)
    troubleshooting.run_rest()
    push(shell, "Mend the till", "rm fleet.prom; sed -i /pos-setup/d states/till.sls")
    shell.sh("localsalt apply; systemctl start localsalt")


def send_orders(shell, orders):
    # A host refuses the orders that were sent before its first look.
    wait_for(lambda: shell.run("test -e /var/lib/localsalt/orders.json")[0] == 0)
    orders.run("gpg.format")
    orders.run("signingKey")
    orders.run("statusRepo")
    # shop18 has no agent, so it would be waited for.
    orders.swap["'shop*'"] = "'shop*7'"
    orders.run_rest()
    shell.sh("systemctl stop localsalt; localsalt resume")


def audit(shell, monitoring, hosts):
    hosts.write("pillar/common.sls", "test: true", append=True)
    push(shell, "Audit the shops")
    shell.sh(f"echo timeout = 99 >/etc/pos.conf; localsalt apply; {SHOP18} apply")
    monitoring.run("--csv")


def remove_and_accept_and_retire(shell, fleet, hosts):
    fleet.run("--forget")
    shell.sh("localsalt secret set pillar/secrets.sls door_code", typed="open sesame")
    push(shell, "Add the door code", "sed -i /test:/d pillar/common.sls")
    assert "awaiting rekey" in shell.run(f"{SHOP18} apply")[1]
    hosts.run("host accept", typed="y\n")
    push(shell, "Accept shop18")
    shell.sh(f"{SHOP18} apply")
    hosts.run("host retire")
