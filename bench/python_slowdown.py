"""
How much `record` slows a Python program down, beside `py-spy --native`.

A virtual machine's speed drifts by more than either. So the program compares its mean step with its median one, a tenth
of a second at a time. A step is far shorter than the time between samples: the median has none in it, and the mean has
every interrupt, every stop and the caches that they spoil. What it loses with no profiler is taken off both.
"""

import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from measure import KERNLIGHT, ROOT, Result, Skipped, words
from pytorch import HZ

ROUNDS = 3
MOST_PERCENT_ALONE = 10
START_SECONDS, TURN_SECONDS = 1, 2


def environment(name: str, package: str) -> Path:
    return Path(subprocess.check_output(words(ROOT / "scripts/conda-env", name, package), text=True).strip())


def turn(command: list[str]) -> tuple[float, float]:
    """When the profiler was at work."""
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as profiler:
        time.sleep(START_SECONDS)
        start = time.monotonic()
        time.sleep(TURN_SECONDS)
        profiler.send_signal(signal.SIGINT)
        return start, time.monotonic()


def beside_py_spy() -> list[Result]:
    if not shutil.which("micromamba"):
        raise Skipped("py-spy comes from conda-forge, through micromamba")
    spy, python = environment("py-spy", "py-spy") / "bin/py-spy", environment("python3.12", "python=3.12")
    with tempfile.TemporaryDirectory() as name, tempfile.TemporaryFile() as log:
        ours, theirs = Path(name, "ours.folded"), Path(name, "theirs.folded")
        command = words(python / "bin/python", ROOT / "tests/workloads/even_steps.py")
        with subprocess.Popen(command, stdout=log) as program:
            commands = [
                words("sleep", 3600),
                words(KERNLIGHT, "record", "-F", HZ, "-p", program.pid, "-o", ours),
                words(spy, "record", "--native", "-r", HZ, "-p", program.pid, "-f", "raw", "-o", theirs),
            ]
            try:
                rounds = [[turn(command) for command in commands] for _ in range(ROUNDS)]
            finally:
                program.kill()
        if not all(path.exists() and "descend" in path.read_text() for path in (ours, theirs)):
            raise RuntimeError("a profiler took no stacks of the program")
        log.seek(0)
        shares = [[float(word) for word in line.split()] for line in log]
    alone, with_ours, with_spy = (
        100 * statistics.median(share for at, share in shares if any(start < at < end for start, end in turns))
        for turns in zip(*rounds))
    if alone > MOST_PERCENT_ALONE:
        raise Skipped(f"the machine is not idle: the program loses {alone:.0f}% with no profiler")
    return [Result(f"Slowdown of a Python program at {HZ} Hz", "%", with_ours - alone, "py-spy --native",
                   with_spy - alone, 1 / 10, f"it loses {alone:.2f}% with no profiler, which is taken off both")]
