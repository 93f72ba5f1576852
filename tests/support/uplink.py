"""Test hosts joined by veth to a router, behind which the Git remote lies."""

import json
import subprocess

from tests.support.host import wait_for

REMOTE = "10.200.0.1"  # on no host's subnet, so a wrong gateway cuts a host off


class Router:
    """A test host that serves repositories, and DHCP and IPv6 prefixes on each of its links."""

    def __init__(self, host, repositories):
        self.host, self._subnets = host, 0
        host.install("dnsmasq-base")
        host.sh(f"""
            git config --system --add safe.directory '*'
            ip address add {REMOTE}/32 dev lo
            systemd-run git daemon --export-all --base-path={repositories}
        """)
        wait_for(lambda: ":9418" in host.sh("ss -ltn"))

    def connect(self, host, link="eth0"):
        """Give `host` a link to here. Returns N: we are 10.N.0.1/24 and fd00:N::1/64 on it."""
        self._subnets += 1
        n = self._subnets
        pair = ["link", "add", f"to{n}", "type", "veth", "peer", "name", link, "netns", host.pid]
        inside = ["nsenter", "--net", "--target", self.host.pid]
        subprocess.run([*map(str, [*inside, "ip", *pair])], check=True)
        self.host.sh(f"""
            ip address add 10.{n}.0.1/24 dev to{n}
            ip address add fd00:{n}::1/64 dev to{n} nodad
            sysctl -qw net.ipv6.conf.to{n}.accept_dad=0
            ip link set to{n} up
        """)
        return n

    def serve_leases(self, n, addresses=(100, 100)):
        first, last = (f"10.{n}.0.{number}" for number in addresses)
        self.host.sh(f"""
            systemd-run dnsmasq -k --port=0 --bind-dynamic --interface=to{n} --no-ping \
                --pid-file= --dhcp-leasefile=/run/leases{n} --dhcp-authoritative \
                --dhcp-range={first},{last},1h --dhcp-range=fd00:{n}::,ra-only
        """)


def network_of(host):
    """What `ip` says of a host's network, less what differs from one moment to the next."""
    script = (
        "ip -j -d address; for v in 4 6; do ip -j -$v route show table all; ip -j -$v rule; done"
    )
    links, *rest = map(json.loads, host.sh(script).splitlines())
    lines = set()
    for link in links:
        name, kind = link["ifname"], link.get("linkinfo", {}).get("info_kind")
        facts = [kind, "UP" in link["flags"], link["mtu"], link.get("master")]
        lines.add(f"link {name} {facts}")
        for it in link["addr_info"]:
            if it["scope"] != "link":
                how = "leased" if it.get("dynamic") else "static"
                lines.add(f"address {name} {it['local']}/{it['prefixlen']} {how}")
    for entry in (entry for listing in rest for entry in listing):
        is_the_kernels = entry.get("table") == "local" or entry.get("dst") == "fe80::/64"
        if "priority" in entry or not is_the_kernels:
            steady = {key: it for key, it in entry.items() if key not in ("expires", "flags")}
            lines.add(json.dumps(steady, sort_keys=True))
    return lines
