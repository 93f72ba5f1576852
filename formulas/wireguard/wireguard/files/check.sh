#!/bin/sh
# Managed by the wireguard formula. wg has no way to test a file, and would quote a bad key in the
# log, after the old tunnel is down. This never prints a key.
set -euf
fail() { echo "$*" >&2; exit 1; }

while read -r field _ value; do
    case $field in
        PrivateKey | PublicKey | PresharedKey)
            printf '%s\n' "$value" | wg pubkey >/dev/null 2>&1 || fail "a $field is not a WireGuard key" ;;
        ListenPort | PersistentKeepalive | Endpoint | MTU)
            [ "${value##*:}" -le 65535 ] || fail "$field $value is out of range" ;;
        Address | AllowedIPs)
            for network in $(echo "$value" | tr , ' '); do
                ip route show match "$network" >/dev/null || fail "$network is not an address"
            done ;;
    esac
done <"$1"
