#!/bin/bash
# engine.sh NAME PROGRAMS: holds the namespaces of one container engine until its input closes.
# Whatever an engine writes goes to memory or below the cgroup NAME, and there is no network.
set -euo pipefail
name=$1 programs=$2

if [ $$ != 1 ]; then
    while IFS=: read -r _ controllers path; do
        mount=/sys/fs/cgroup/${controllers#name=}
        [ -n "$controllers" ] || mount=$(findmnt -fn -t cgroup2 -o TARGET)
        [ -d "$mount$path" ] || path=/
        [ -e "$mount$path/cgroup.procs" ] || continue
        mkdir -p "$mount$path/$name"
        echo "cgroup $mount$path/$name"
        if [ "$controllers" = cpuset ]; then
            for file in cpuset.cpus cpuset.mems; do
                cat "$mount$path/$file" >"$mount$path/$name/$file"
            done
        fi
        echo $$ >"$mount$path/$name/cgroup.procs"
    done <<<"$(cat /proc/self/cgroup)"
    exec unshare --mount --net --uts --ipc --cgroup --pid --kill-child --mount-proc bash "$0" "$@"
fi

# Mounted afresh, each hierarchy has NAME as its root.
while read -r target kind options; do
    umount --lazy "$target"
    mount -t "$kind" -o "$options" "$kind" "$target"
done <<<"$(findmnt -rn -t cgroup,cgroup2 -o TARGET,FSTYPE,FS-OPTIONS)"

for folder in /run /var/lib /var/cache /dev/shm; do
    mount -t tmpfs -o mode=755 tmpfs "$folder"
done
for folder in etc opt usr; do
    mkdir -p "/run/layers/$folder/"{upper,work} "$programs/$folder"
    layers="upperdir=/run/layers/$folder/upper,workdir=/run/layers/$folder/work"
    mount -t overlay -o "lowerdir=$programs/$folder:/$folder,$layers" overlay "/$folder"
done
for tool in ip{,6}tables{,-save,-restore}; do
    ln -sf xtables-nft-multi "/usr/sbin/$tool"
done
ip link set lo up
echo ready
exec tini-static -- cat
