if [ -d /run/systemd/system ]; then
    # The agent waits for its jobs, so a job that removes it must not wait for the agent.
    systemctl stop ${LOCALSALT_JOB:+--no-block} localsalt.service || true
fi
/usr/lib/localsalt/switch retire
