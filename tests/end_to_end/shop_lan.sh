#!/bin/sh
# Runs in a guest that has no network card, and makes the shop's network: a namespace at the other
# end of eth0, with the router's address, a Git server, a registry and a page that names its caller.
set -eu
ip netns add lan
ip link add eth0 type veth peer name router netns lan
ip -n lan address add 192.0.2.1/24 dev router
ip -n lan link set router up
ip -n lan link set lo up

mkdir -p /run/www/cgi-bin
printf '#!/bin/sh\necho; echo "$REMOTE_ADDR"\n' >/run/www/cgi-bin/caller
chmod +x /run/www/cgi-bin/caller
ip netns exec lan busybox httpd -p 192.0.2.1:80 -h /run/www
ip netns exec lan git daemon --detach --export-all --base-path=/run
ip netns exec lan docker-registry serve /srv/registry/config.yml >/run/registry.log 2>&1 &
