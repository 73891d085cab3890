"""Trouble that stays within a test's own processes: a pid that is given out again, and a clock that is set."""

import os
import shlex

from harness import BUILD

OWN_PIDS = "unshare", "--pid", "--fork", "--kill-child", "--mount-proc"


def as_pid(pid, *command):
    """A line of shell that runs the command with this pid. Only for a shell inside OWN_PIDS."""
    check = f'[ $$ = {pid} ] || exit 99; exec "$@"'
    run = shlex.join(["sh", "-c", check, "sh", *map(str, command)])
    return f"until echo {pid - 1} >/proc/sys/kernel/ns_last_pid; {run}; [ $? != 99 ]; do :; done"


class SkewedClock:
    """The wall clock of the programs that are given `environment`."""

    def __init__(self, folder):
        self.link = folder / "skew"
        self.environment = {**os.environ, "LD_PRELOAD": str(BUILD / "tests/skewed_clock/libskewed_clock.so"),
                            "CLOCK_SKEW_LINK": str(self.link)}

    def put_ahead(self, seconds):
        (draft := self.link.with_suffix(".new")).symlink_to(str(seconds * 1000))
        draft.replace(self.link)
