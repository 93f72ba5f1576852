#!/bin/sh
# Managed by the firewall formula. Loads its rules. `check FILE` only tests that file, and
# `current` tells whether the loaded rules let SSH in.
set -eu
PATH=/usr/sbin:/usr/bin:/sbin:/bin
if [ "${1:-}" = check ]; then
    said=$(LC_ALL=C nft -c -f "$2" 2>&1) && exit 0
    # While an image is built there is no kernel to ask, so only the syntax can be checked.
    case $said in *'syntax error'*) ;; *) nft list tables >/dev/null 2>&1 || exit 0 ;; esac
    printf '%s\n' "$said" >&2
    exit 1
fi

# `sshd -T` would fail at a boot with no host keys yet.
configured() {
    cat /etc/ssh/sshd_config /etc/ssh/sshd_config.d/*.conf | tr '="\r' '   ' | awk '
        function keep(port) { if (port ~ /^[0-9]+$/ && port + 0 < 65536) { print port + 0; return 1 } }
        tolower($1) == "port" { found += keep($2) }
        tolower($1) == "listenaddress" && $2 ~ /^([^:]+|\[.*\]):[0-9]+$/ { sub(/.*:/, "", $2); keep($2) }
        END { if (!found) print 22 }'
}

# A socket unit, or an option of the service, overrules the config.
in_use() {
    for name in ssh sshd; do
        if systemctl -q is-active $name.socket || systemctl -q is-enabled $name.socket; then
            systemctl show -p Listen --value $name.socket
        fi
        ss -Hltnp | grep -F "pid=$(systemctl show -p MainPID --value $name.service)," | awk '{ print $4 }'
    done | sed -n 's/^[^ ]*:\([0-9][0-9]*\)\( (Stream)\)\{0,1\}$/\1/p'
}

ports=$({ configured; in_use; } 2>/dev/null | sort -u | paste -sd,)
[ "${1:-}" != current ] || exec nft get element inet localsalt ssh "{ $ports }"
nft -f - <<END
include "/etc/localsalt-firewall.nft"
add element inet localsalt ssh { $ports }
END
