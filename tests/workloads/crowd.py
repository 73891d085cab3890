"""Keeps processes asleep, starts short ones, and prints how many have ended. Usage: crowd.py ALIVE PER_SECOND"""

import itertools
import os
import sys
import time

SHORT = ["true"], ["ls", "-l", "/etc"], ["date"], ["grep", "root", "/etc/passwd"], ["sha256sum", "/bin/sh"]
QUIET = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]


def start(command):
    os.posix_spawnp(command[0], command, os.environ, file_actions=QUIET)


alive, per_second = map(int, sys.argv[1:])
for _ in range(alive):
    start(["sleep", "36000"])
due, ended = time.monotonic(), 0
for started, command in enumerate(itertools.cycle(SHORT)):
    if started % per_second == 0:
        print(ended, flush=True)
    start(command)
    due = max(due + 1 / per_second, time.monotonic() - 1)
    time.sleep(max(due - time.monotonic(), 0))
    while ended <= started and (reaped := os.waitpid(-1, os.WNOHANG))[0]:
        assert not reaped[1]
        ended += 1
