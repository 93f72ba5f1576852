#!/bin/sh
# Managed by the localsalt formula.
# Usage: localsalt-config-check CONFIG_DIR FILE. Does the config load with FILE as the drop-in?
set -eu
program=$(systemctl cat localsalt 2>/dev/null | sed -n 's|^ExecStart=\(/[^ ]*/localsalt\) .*|\1|p' | tail -n 1)
[ -x "$program" ] || program=$(command -v localsalt) || exit 0  # an image may get it later
trial=$(mktemp -d)
trap 'rm -rf "$trial"' EXIT
mkdir "$trial/minion.d"
find "$1/" -mindepth 1 -maxdepth 1 ! -name minion.d -exec ln -s -t "$trial" {} +
if [ -d "$1/minion.d" ]; then
    find "$1/minion.d/" -mindepth 1 -maxdepth 1 ! -name zz-formula.conf -exec ln -s -t "$trial/minion.d" {} +
fi
cp "$2" "$trial/minion.d/zz-formula.conf"
# The agent's own check also reads the schedule. Its Python is beside it, in a package or a venv.
folder=$(dirname "$(readlink -f "$program")")
for python in "$folder/localsalt-python" "$folder/python"; do
    if [ -x "$python" ]; then
        "$python" -P -m localsalt.agent.selfcheck "$trial"
        break
    fi
done
"$program" -c "$trial" call --local test.ping
