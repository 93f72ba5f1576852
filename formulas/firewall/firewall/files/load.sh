#!/bin/sh
# Managed by the firewall formula. Loads its rules; with `check FILE`, only tests that file.
set -eu
PATH=/usr/sbin:/usr/bin:/sbin:/bin
if [ "${1:-}" = check ]; then
    said=$(LC_ALL=C nft -c -f "$2" 2>&1) && exit 0
    # While an image is built there is no kernel to ask, so only the syntax can be checked.
    case $said in *'syntax error'*) ;; *) nft list tables >/dev/null 2>&1 || exit 0 ;; esac
    printf '%s\n' "$said" >&2
    exit 1
fi

# sshd's ports may differ from the pillar's. `sshd -T` would fail at a boot with no host keys yet.
ports=$(cat /etc/ssh/sshd_config /etc/ssh/sshd_config.d/*.conf 2>/dev/null | tr '="\r' '   ' | awk '
    function keep(port) { if (port ~ /^[0-9]+$/ && port + 0 < 65536) { print port + 0; return 1 } }
    tolower($1) == "port" { found += keep($2) }
    tolower($1) == "listenaddress" && $2 ~ /^([^:]+|\[.*\]):[0-9]+$/ { sub(/.*:/, "", $2); keep($2) }
    END { if (!found) print 22 }' | sort -u | paste -sd,)
nft -f - <<END
include "/etc/localsalt-firewall.nft"
add element inet localsalt ssh { $ports }
END
