#!/bin/sh
# A deploy script with which salt-cloud makes localsalt hosts. See docs/masters.md.
#
#   script_args: PACKAGE [SHA256]
#
# PACKAGE is a .deb or an .rpm: a URL, or a file on the new host, such as one that `file_map` sent.
# It may be left out if the image has localsalt. salt-cloud renders this file with Jinja, and
# uploads it into one folder with the host's keys, config and grains.
set -eu
umask 022

uploads=$(cd "$(dirname "$0")" && pwd)
package=${1:-}
checksum=${2:-}

die() {
    echo "localsalt: $*" >&2
    exit 1
}

download() {
    if command -v curl >/dev/null; then
        curl --fail --silent --show-error --location --proto-redir =https --retry 5 -o "$2" "$1"
    elif command -v wget >/dev/null; then
        wget --quiet --tries=5 -O "$2" "$1"
    else
        die "this host has neither curl nor wget; send the package with file_map"
    fi
}

apt_get() {
    # A new machine is often still running its own first upgrade.
    DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=600 \
        -o Dpkg::Options::=--force-confold "$@" </dev/null
}

install_package() {
    case ${package%%\?*} in
        *.deb) kind=deb ;;
        *.rpm) kind=rpm ;;
        *) die "script_args must start with a .deb or an .rpm" ;;
    esac
    work=$(mktemp -d /var/tmp/localsalt.XXXXXX)
    trap 'rm -rf "$work"' EXIT
    chmod 755 "$work" # apt reads it as a user of its own
    file=$work/localsalt.$kind
    case $package in
        https://*) download "$package" "$file" ;;
        *://*)
            [ -n "$checksum" ] || die "a URL without https needs its SHA-256 after it in script_args"
            download "$package" "$file"
            ;;
        *) cp -- "$package" "$file" ;;
    esac
    if [ -n "$checksum" ]; then
        echo "$checksum  $file" | sha256sum --check --status || die "the package has another SHA-256"
    fi
    if [ "$kind" = rpm ]; then
        dnf install -y "$file"
    elif ! apt_get install "$file"; then
        apt_get update
        apt_get install "$file"
    fi
}

# place FILE MODE FOLDER copies one of the uploads, if it is there.
place() {
    [ ! -f "$uploads/$1" ] || install -D -m "$2" "$uploads/$1" "$3/$1"
}

ask() {
    salt-call --local --out=newline_values_only "$@"
}

[ $# -le 2 ] || die "script_args takes a package and its SHA-256, and nothing else"
[ "$(id -u)" = 0 ] || die "this needs root; set 'sudo: true' in the profile"
[ -d /run/systemd/system ] || die "this needs systemd"
[ ! -e "$uploads/master.pem" ] || die "make_master is not supported: localsalt is only a minion"
[ -f "$uploads/minion" ] || die "salt-cloud has left no minion config in $uploads"

if [ -n "$package" ]; then
    install_package
elif ! command -v localsalt >/dev/null; then
    die "name a .deb or an .rpm in the profile's script_args"
fi

place minion 600 /etc/salt
place grains 644 /etc/salt
# A host whose states come from Git would not dial its master otherwise.
if ! grep -q '^use_master_when_local:' /etc/salt/minion; then
    printf '\nuse_master_when_local: True\n' >>/etc/salt/minion
fi

pki_dir=$(ask config.get pki_dir)
pki_dir=${pki_dir:-/etc/salt/pki/minion}
install -d -m 700 "$pki_dir"
place minion.pem 400 "$pki_dir"
place minion.pub 644 "$pki_dir"
place master_sign.pub 644 "$pki_dir"

systemctl enable localsalt.service
systemctl restart localsalt.service

for _ in $(seq 30); do
    if [ "$(ask status.master)" = True ]; then
        echo "localsalt is attached to its master."
        exit 0
    fi
    sleep 2
done
# The key may be waiting for salt-key on a master other than salt-cloud's machine.
echo "localsalt: warning: the master has not answered yet; the agent keeps trying" >&2
localsalt status || true
