#!/bin/bash
# Runs in the guest of test_in_qemu.py, and prints one line for each thing that the test checks.

plug_in() {
    ip netns add switch
    # Whichever slave is active in the guest, it must hear the answer.
    ip -n switch link add hub type bond mode broadcast
    for link in eth1 eth2; do
        ip link add $link type veth peer name $link netns switch
        ip -n switch link set $link master hub
    done
    ip -n switch link set hub up
    ip -n switch address add 192.0.2.1/24 dev hub
    for id in 10 20 30; do
        ip -n switch link add link hub name hub.$id up type vlan id $id
        ip -n switch address add 10.$id.0.1/24 dev hub.$id
    done
}

power_off() {
    systemctl stop NetworkManager systemd-networkd.socket systemd-networkd
    for link in br0 bond0 eth1 eth2; do ip link delete $link; done
    ip netns delete switch
    rm -rf /run/network/ifstate* /run/NetworkManager /run/systemd/network/*
}

start() {
    plug_in
    udevadm settle
    case $1 in
        ifupdown) ifup -a ;;
        networkd) systemctl start systemd-networkd ;;
        nm) systemctl start NetworkManager ;;
        netplan) netplan generate && systemctl start systemd-networkd ;;
    esac
}

apply() {
    salt-call --local -c /srv/config --file-root /srv --out=json state.apply links \
        "pillar={mode: $1, id: $2}" | tr -d '\n'
}

look() {
    local answered=() bond=/sys/class/net/bond0/bonding
    for peer in 192.0.2.1 10.10.0.1 10.$1.0.1; do
        for _ in {1..15}; do
            if ping -c 1 -W 1 $peer >/dev/null; then answered+=($peer); break; fi
            sleep 1
        done
    done
    echo $(cat $bond/mode $bond/updelay) $(xargs -n 1 <$bond/slaves | sort) "${answered[@]}" \
        $(ip route show default | cut -d' ' -f1-3)
}

mkdir /srv/config
echo 'id: guest' >/srv/config/minion
for manager in nm networkd ifupdown netplan; do
    if [ $manager = netplan ]; then echo 'network: {version: 2}' >/etc/netplan/01-empty.yaml; fi
    start $manager >&2
    echo "$manager made: $(apply active-backup 30)"
    echo "$manager first: $(look 30)"
    echo "$manager again: $(apply active-backup 30)"
    echo "$manager changed: $(apply balance-xor 20)"
    echo "$manager second: $(look 20)"
    { power_off; start $manager; } >&2
    echo "$manager from its files: $(look 20)"
    power_off >&2
    rm -f /etc/salt/network.json /etc/{network/interfaces.d,systemd/network,NetworkManager/*}/*localsalt*
done
systemctl --force poweroff
