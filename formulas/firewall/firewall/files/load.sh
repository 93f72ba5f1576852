#!/bin/sh
# Managed by the firewall formula. Loads its rules, with the ports that sshd is set to use: they
# may differ from the pillar's. `sshd -T` would fail at boot, while there are no host keys yet.
set -eu
PATH=/usr/sbin:/usr/bin:/sbin:/bin
ports=$(cat /etc/ssh/sshd_config /etc/ssh/sshd_config.d/*.conf 2>/dev/null | tr '="\r' '   ' | awk '
    function keep(port) { if (port ~ /^[0-9]+$/ && port + 0 < 65536) { print port + 0; return 1 } }
    tolower($1) == "port" { found += keep($2) }
    tolower($1) == "listenaddress" && $2 ~ /^([^:]+|\[.*\]):[0-9]+$/ { sub(/.*:/, "", $2); keep($2) }
    END { if (!found) print 22 }' | sort -u | paste -sd,)
nft -f - <<END
include "/etc/localsalt-firewall.nft"
add element inet localsalt ssh { $ports }
END
