#!/bin/sh
# Managed by the openssh formula. Puts sshd's config to use where a socket unit starts sshd.
# Usage: localsalt-sshd-socket current|apply UNIT. `current` tells whether there is nothing to do.
set -eu
PATH=/usr/sbin:/usr/bin:/sbin:/bin
unit=$2
drop_in=/etc/systemd/system/$unit.socket.d/zz-localsalt.conf
# What was last applied is noted, so that a config that a rollback has put back is applied too.
note=/var/lib/localsalt-sshd-socket

digest() { cat /etc/ssh/sshd_config /etc/ssh/sshd_config.d/*.conf "$drop_in" 2>/dev/null | sha256sum; }

if [ "$1" = current ]; then
    [ "$(digest)" = "$(cat $note 2>/dev/null)" ] && systemctl -q is-active "$unit.socket"
    exit
fi

# listen_on ADDRESSES: one a line. With none, the socket has the addresses that it came with.
listen_on() {
    if [ -z "$1" ]; then
        rm -f "$drop_in"
    else
        mkdir -p "${drop_in%/*}"
        {
            printf '# Managed by the openssh formula.\n[Socket]\nFreeBind=yes\n'
            case $1 in *0.0.0.0:*) echo BindIPv6Only=ipv6-only ;; esac
            printf '\n%s\n' "$1" | sed 's/^/ListenStream=/'
        } >"$drop_in.new"
        sync "$drop_in.new"
        mv "$drop_in.new" "$drop_in"
    fi
    # A reload would end sshd: it would try to bind the port that the socket holds. Sessions
    # outlive a stop, and the next connection starts sshd again.
    systemctl daemon-reload && systemctl stop "$unit.socket" "$unit.service" &&
        systemctl start "$unit.socket"
}

mkdir -p /run/sshd
settings=$(sshd -T)
before=$(systemctl show -p Listen --value "$unit.socket" | sed -n 's/ (Stream)$//p')
wanted=
if grep -Eqis '^(Port|ListenAddress) ' /etc/ssh/sshd_config.d/00-localsalt.conf; then
    wanted=$(printf '%s\n' "$settings" | sed -n 's/^listenaddress \([^ ]*\).*/\1/p' | sort -u)
fi
rm -f $note
if ! listen_on "$wanted"; then
    listen_on "$before"
    echo "$unit.socket cannot listen as sshd's config says, and stays on:" $before >&2
    exit 1
fi
digest >$note
