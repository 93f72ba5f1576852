#!/bin/sh
# Starts a command of this tree with the tree's own Python. Links are resolved once, so a process
# and its children stay with this version when a link is turned to another.
self=$(readlink -f -- "$0") || exit 127
tree=${self%/*/*}
case @MACHINE@ in
    x86_64) loader=/lib64/ld-linux-x86-64.so.2 ;;
    *) loader=/lib/ld-linux-@MACHINE@.so.1 ;;
esac
if [ ! -e "$loader" ]; then  # the shell would only say "not found"
    echo "localsalt: this build needs Linux on @MACHINE@ with glibc, but there is no $loader" >&2
    exit 127
fi
exec "$tree/python/bin/python@PYTHON@" -I "$tree/libexec/start.py" "@COMMAND@" "$0" "$@"
