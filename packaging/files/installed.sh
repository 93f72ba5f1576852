# A running agent is left alone: it may be what installs this, and it goes over by itself.
was_there=$(readlink /usr/lib/localsalt/current || true)
/usr/lib/localsalt/switch activate
if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || true
    # Only `localsalt enroll` or the user enables it, so this is an install after a removal.
    if [ -z "$was_there" ] && systemctl --quiet is-enabled localsalt.service; then
        if command -v deb-systemd-invoke >/dev/null; then
            deb-systemd-invoke start localsalt.service || true
        else
            systemctl start localsalt.service || true
        fi
    fi
fi
