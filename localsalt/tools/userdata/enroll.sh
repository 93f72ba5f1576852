# Installs localsalt and enrolls this host. Each argument is a wait before one more attempt.
# After the last, localsalt-enroll.service keeps trying, also after a reboot.
set -u
umask 022
cd "$(dirname "$0")" || exit
here=$PWD
export HOME=/root DEBIAN_FRONTEND=noninteractive
unit=localsalt-enroll.service
package='' sha256='' repository=''
. ./settings

give_up() {
    echo "localsalt: $*" >&2
    exit 78
}
has() { command -v "$1" >/dev/null; }
apt_get() {
    apt-get -qy -o DPkg::Lock::Timeout=600 -o Dpkg::Options::=--force-confold "$@" </dev/null
}
install_named() {
    if has apt-get; then
        dpkg --configure --pending # after a power cut
        apt_get update
        # What it recommends comes from a mirror, which this host may not reach.
        apt_get install "$1" || apt_get install --no-install-recommends "$1"
    else
        dnf -y install "$1"
    fi
}
download() {
    if has curl; then
        curl -fsSL --connect-timeout 60 --speed-time 120 -C - -o "$1" "$package" && return
        # These two mean that the server cannot go on from what is here.
        case $? in 22 | 33) rm -f "$1" ;; esac
        return 1
    fi
    /usr/lib/apt/apt-helper -q download-file "$package" "$1"
}
is_right() { [ -f "$1" ] && echo "$sha256  $1" | sha256sum --check --status; }
from_package() {
    file=$here/localsalt.rpm
    if has apt-get; then file=$here/localsalt.deb; fi
    is_right "$file" || download "$file" || return
    if ! is_right "$file"; then
        size=$(wc -c <"$file")
        rm -f "$file"
        # A small file may be a carrier's login page. A large one is too dear to fetch again.
        [ "$size" -lt 1000000 ] || give_up "the package has another SHA-256 than $sha256"
        echo "localsalt: what came is not the package with SHA-256 $sha256" >&2
        return 1
    fi
    install_named "$file"
}
from_repository() {
    if has apt-get; then
        key=/etc/apt/keyrings/localsalt.asc list=/etc/apt/sources.list.d/localsalt.list
        source="deb [signed-by=$key] $repository/deb ./"
    else
        key=/etc/pki/rpm-gpg/localsalt.asc list=/etc/yum.repos.d/localsalt.repo
        source=$(printf '%s\n' '[localsalt]' name=localsalt "baseurl=$repository/rpm" \
            "gpgkey=file://$key" gpgcheck=1 repo_gpgcheck=1)
    fi
    install -D -m 644 repository.asc "$key" && install -D -m "$list_mode" /dev/null "$list" &&
        printf '%s\n' "$source" >"$list" && install_named localsalt
}
install_once() {
    if [ -e installed ]; then
        return
    elif [ -n "$package" ]; then
        from_package || return
    elif [ -n "$repository" ]; then
        from_repository || return
    elif ! has localsalt; then
        give_up "it is not installed; make this user-data with --package or --repository"
    fi
    sync && touch installed
}

sync
until install_once && enroll; do
    if [ $# = 0 ]; then
        echo "localsalt: not enrolled yet; $unit tries every five minutes" >&2
        systemctl start --no-block $unit
        exit 1
    fi
    echo "localsalt: trying again in $1 s" >&2
    sleep "$1"
    shift
done
sync
systemctl --quiet disable $unit
rm -rf "$here" /etc/systemd/system/$unit
