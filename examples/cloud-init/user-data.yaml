#cloud-config
# Installs localsalt on a new Debian 12 VM and enrolls it. Change the four settings in the script.
#
# Run: cloud-init 22.4's schema check, and the script, on a Debian 12 host with systemd.
# Not run: a boot under cloud-init itself.
#
# Any process on the VM can read user-data, so it holds no secret. The VM makes its own key, and
# /var/log/cloud-init-output.log shows the `localsalt secret rekey` line that lets it read secrets.
package_update: true
packages: [ca-certificates, curl, git]

write_files:
  - path: /etc/salt/grains
    content: |
      roles: [web]
  - path: /usr/local/sbin/enroll-localsalt
    permissions: '0755'
    content: |
      #!/bin/sh
      set -eu
      PACKAGE=https://downloads.example.org/localsalt_0.2.0-1_amd64.deb
      SHA256=0000000000000000000000000000000000000000000000000000000000000000
      REPO=https://git.example.org/infra.git
      REF=main

      work=$(mktemp -d)
      trap 'rm -rf "$work"' EXIT
      chmod 755 "$work"
      curl --fail --silent --show-error --location --retry 10 --retry-connrefused \
          --output "$work/localsalt.deb" "$PACKAGE"
      echo "$SHA256  $work/localsalt.deb" | sha256sum --check
      DEBIAN_FRONTEND=noninteractive apt-get -y -o DPkg::Lock::Timeout=600 \
          install "$work/localsalt.deb"
      for attempt in 1 2 3 4 5; do
          localsalt enroll --ref "$REF" "$REPO" && exit
          sleep $((attempt * 10))
      done
      exit 1

runcmd:
  - [/usr/local/sbin/enroll-localsalt]
