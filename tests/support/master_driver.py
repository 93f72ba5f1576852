"""Runs in Salt's environment beside a test's master, so that Salt is imported only once.

It answers one JSON request a line, and appends the master's events to a file.
"""

import json
import os
import sys

import salt.client
import salt.config
import salt.key
import salt.utils.event


def as_json(value):
    return json.dumps(value, default=repr, skipkeys=True)


def record_events(opts, path):
    parent = os.getppid()
    bus = salt.utils.event.get_master_event(opts, opts["sock_dir"], listen=True)
    with open(path, "a", buffering=1) as file:
        while os.getppid() == parent:
            if event := bus.get_event(wait=5, full=True, auto_reconnect=True):
                print(as_json([event["tag"], event["data"]]), file=file)


class Driver:
    def __init__(self, opts):
        self.opts = opts
        self.client = salt.client.get_local_client(mopts=opts)

    def publish(self, *args, **options):
        return self.client.run_job(*args, timeout=120, **options)

    def key(self, action, *args, **options):
        return getattr(salt.key.get_key(self.opts), action)(*args, **options)

    def fire(self, tag, data):
        opts = self.opts
        with salt.utils.event.get_master_event(opts, opts["sock_dir"], listen=False) as bus:
            return bus.fire_event(data, tag)


def main(etc, events):
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # Salt prints
    opts = salt.config.client_config(os.path.join(etc, "master"))
    if os.fork() == 0:
        answers.close()
        record_events(opts, events)
    driver = Driver(opts)
    for line in sys.stdin:
        name, args, options = json.loads(line)
        try:
            answer = {"value": getattr(driver, name)(*args, **options)}
        except Exception as error:
            answer = {"error": repr(error)}
        print(as_json(answer), file=answers)


if __name__ == "__main__":
    main(*sys.argv[1:])
