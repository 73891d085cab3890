"""What the agent costs while PyTorch trains, 2,000 processes sleep, and 200 short ones start every second."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator

import agent_cost
import pytorch
from measure import ROOT, Result, Skipped, words

ALIVE = 2000
PER_SECOND = 200


@contextlib.contextmanager
def crowded() -> Iterator["subprocess.Popen[bytes]"]:
    """A shell, whose output goes on with how many short processes have ended, each second."""
    # The training takes what the others leave.
    training = shlex.join(words("nice", pytorch.python(), ROOT / "tests/workloads/train.py", "transformer", 3600))
    crowd = shlex.join(words(sys.executable, ROOT / "tests/workloads/crowd.py", ALIVE, PER_SECOND))
    with subprocess.Popen(["sh", "-c", f"{training} | (read -r _ && exec {crowd})"], stdout=subprocess.PIPE,
                          start_new_session=True) as shell:
        try:
            assert shell.stdout and shell.stdout.readline()
            yield shell
        finally:
            os.killpg(shell.pid, signal.SIGKILL)


def agent() -> list[Result]:
    with crowded() as shell:
        start = time.monotonic()
        results = agent_cost.measure(shell.pid, f"{ALIVE:,} processes alive and {PER_SECOND} short ones a second",
                                     [b"at::", b"sha256sum;"], agent_cost.Targets(0.5, 0.5, 100))
        assert shell.stdout
        rate = int(os.read(shell.stdout.fileno(), 1 << 16).split()[-1]) / (time.monotonic() - start)
    if rate < 0.95 * PER_SECOND:
        raise Skipped(f"only {rate:.0f} processes ran in a second: the machine is too slow, or is not idle")
    return results
