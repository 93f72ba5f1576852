# A running agent is left alone: it may be what installs this, and it goes over by itself.
was_there=$(readlink /usr/lib/localsalt/current || true)
unset LOCALSALT_PYTHON  # that of a baked or unpacked copy, whose run may be what installs this
/usr/lib/localsalt/switch activate
# On a host that was enrolled without the package. Version 0.1.0, if it stays in use, lacks this.
if [ -e /usr/lib/localsalt/current/lib/localsalt/tools/enroll/handover.py ]; then
    /usr/lib/localsalt/current/bin/localsalt-python -m localsalt.tools.enroll.handover || true
fi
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
    # The salt_minion module of an older cloud-init starts the service, and counts on the package
    # to enable it. The second file is missing only while cloud-init is at work.
    if [ -z "$was_there" ] && grep -qs '^salt_minion:' /var/lib/cloud/instance/cloud-config.txt &&
        [ ! -e /var/lib/cloud/instance/boot-finished ]; then
        systemctl enable localsalt.service || true
    fi
fi
