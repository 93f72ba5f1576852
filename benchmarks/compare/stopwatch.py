"""Runs a command, and ends its stderr with what that cost. Start it with `python -I -S`.

Linux counts a parent's memory in its child's peak, so the parent must be as small as this.
"""

import os
import sys
import time

started = time.monotonic()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
wall, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
print(f"\n{wall} {cpu} {usage.ru_maxrss * 1024}", file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
