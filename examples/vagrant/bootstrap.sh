#!/bin/sh
# Vagrant's salt provisioner runs this in place of Salt's bootstrap script, with that script's flags.
# It installs the localsalt package in /vagrant, and puts the config, grains and keys in place.
set -eu
umask 022

die() {
    echo "bootstrap.sh: $*" >&2
    exit 1
}

uploads='' json='' start=yes
while getopts :c:j:CFXN flag; do
    case $flag in
        c) uploads=$OPTARG ;;
        j) json=$OPTARG ;;
        C | F) ;; # configure only, and overwrite: both are so whenever they apply
        X | N) start=no ;;
        *) die "-$OPTARG is not supported: localsalt is only a minion, with its own Python" ;;
    esac
done
shift $((OPTIND - 1))
[ $# = 0 ] || die "'$*' is not supported: the package in /vagrant decides the version"

if ! command -v salt-minion >/dev/null; then
    kind=rpm
    if command -v apt-get >/dev/null; then kind=deb; fi
    set -- /vagrant/localsalt*.$kind
    [ $# = 1 ] && [ -f "$1" ] || die "put one localsalt .$kind beside the Vagrantfile"
    if [ $kind = deb ]; then
        apt-get -q update || true
        DEBIAN_FRONTEND=noninteractive apt-get -qy -o DPkg::Lock::Timeout=600 install "$1"
    else
        dnf -y install "$1"
    fi
fi

# place FILE MODE FOLDER moves one of the uploads, if it is there.
place() {
    if [ -n "$uploads" ] && [ -f "$uploads/$1" ]; then
        install -D -m "$2" "$uploads/$1" "$3/$1"
        rm "$uploads/$1"
    fi
}
place minion 600 /etc/salt
place grains 644 /etc/salt
place minion.pem 400 /etc/salt/pki/minion
place minion.pub 644 /etc/salt/pki/minion
if [ -n "$json" ]; then
    (umask 077 && printf '%s\n' "$json" >/etc/salt/minion.d/vagrant.conf)
fi

if [ $start = yes ]; then
    systemctl enable localsalt.service
    systemctl restart localsalt.service
fi
