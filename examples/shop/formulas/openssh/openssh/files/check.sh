#!/bin/sh
# Managed by the openssh formula.
# Usage: localsalt-sshd-check key|syntax FILE. Would sshd work with FILE as the formula's drop-in?
set -euf
PATH=/usr/sbin:/usr/bin:/sbin:/bin
whole=$(mktemp)
trap 'rm -f "$whole"' EXIT
{
    echo "Include $2"
    find /etc/ssh/sshd_config.d -maxdepth 1 -name '*.conf' ! -name '.*' ! -name 00-localsalt.conf |
        sort | sed 's/.*/Include "&"/'
    sed '\|^Include /etc/ssh/sshd_config.d/\*\.conf|d' /etc/ssh/sshd_config
} >"$whole"
mkdir -p /run/sshd
sshd -t -f "$whole"

# Only a file that narrows who may log in can shut everybody out.
narrows='(Password|Pubkey)Authentication no|PermitRootLogin |(Allow|Deny)(Users|Groups) '
narrows="$narrows|AuthenticationMethods |AuthorizedKeysFile "
if [ "$1" != key ] || ! grep -Eqi "^ *($narrows)" "$2"; then exit 0; fi

setting() { printf '%s\n' "$settings" | sed -n "s/^$1 //p"; }

# listed SETTING NAME...: whether a pattern of the setting matches one of the names.
listed() {
    patterns=$(setting "$1")
    shift
    for pattern in $patterns; do
        # shellcheck disable=SC2254
        for name; do case $name in ${pattern%%@*}) return 0 ;; esac; done
    done
    return 1
}

has_key() {
    [ "$(setting pubkeyauthentication)" = yes ] || return 1
    [ "$(setting trustedusercakeys)$(setting authorizedkeyscommand)" = nonenone ] || return 0
    for file in $(setting authorizedkeysfile); do
        case $file in /*) ;; %h/*) file=$home/${file#%h/} ;; *) file=$home/$file ;; esac
        case $file in *%u*) file=${file%%\%u*}$user${file#*%u} ;; esac
        if [ -f "$file" ] && ssh-keygen -l -f "$file" >/dev/null 2>&1; then return 0; fi
    done
    return 1
}

has_password() {
    [ "$(setting passwordauthentication)" = yes ] || return 1
    [ "$user" != root ] || [ "$(setting permitrootlogin)" = yes ] || return 1
    getent shadow "$user" | cut -d: -f2 | grep -q '^\$'
}

# Whether one list of methods can be met. Only keys and passwords can be looked for.
has_methods() {
    for methods in $(setting authenticationmethods); do
        case $methods in any) has_key || has_password || continue ;; esac
        case $methods in *publickey*) has_key || continue ;; esac
        case $methods in *password*) has_password || continue ;; esac
        return 0
    done
    return 1
}

has_expired() {
    day=$(getent shadow "$user" | cut -d: -f8)
    [ "${day:-0}" -gt 0 ] && [ "$day" -le $(($(date +%s) / 86400)) ]
}

# shellcheck disable=SC2086
may_log_in() {
    settings=$(sshd -T -f "$whole" -C "user=$user,host=localhost,addr=127.0.0.1")
    groups=$(id -Gn "$user")
    [ "$user" != root ] || setting permitrootlogin | grep -Eq 'yes|password' || return 1
    [ -z "$(setting allowusers)" ] || listed allowusers "$user" || return 1
    [ -z "$(setting allowgroups)" ] || listed allowgroups $groups || return 1
    if listed denyusers "$user" || listed denygroups $groups; then return 1; fi
    has_methods
}

getent passwd | {
    while IFS=: read -r user _ _ _ _ home shell; do
        case $shell in */nologin | */false | */sync) continue ;; esac
        if [ ! -x "${shell:-/bin/sh}" ] || has_expired; then continue; fi
        if may_log_in </dev/null; then exit 0; fi
    done
    echo "No account could log in with these settings. Give one a key first (apply users before" \
        "openssh), or set the pillar openssh:require_key to false." >&2
    exit 1
}
