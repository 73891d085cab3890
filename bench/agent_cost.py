"""What an agent at its default 19 Hz costs beside a workload: in its first minute, and afterwards."""

import contextlib
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import bpf_cost
from measure import KERNLIGHT, Result, Word, words

SECONDS = int(os.environ.get("BENCH_SECONDS", 60))
CPUS = os.cpu_count() or 1


@contextlib.contextmanager
def server() -> Iterator[str]:
    with tempfile.TemporaryDirectory() as folder:
        command = words(KERNLIGHT, "server", "--listen", "127.0.0.1:0", "--data-dir", folder)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            try:
                assert process.stderr
                yield process.stderr.readline().split()[-1]
            finally:
                process.terminate()


@contextlib.contextmanager
def agent(address: str, pid: int, *flags: Word) -> Iterator[int]:
    with tempfile.TemporaryDirectory() as spool:
        scope = "--server", address, "--pid", pid, "--data-dir", spool, "--http-address", "off"
        with subprocess.Popen(words(KERNLIGHT, "agent", *scope, *flags)) as process:
            try:
                yield process.pid
            finally:
                process.terminate()


def stacks_of(address: str) -> list[bytes]:
    command = words(KERNLIGHT, "query", "--server", address, "--format", "folded")
    return subprocess.run(command, capture_output=True).stdout.splitlines()


def nanoseconds(stacks: list[bytes]) -> int:
    return sum(int(line.rpartition(b" ")[2]) for line in stacks)


def whole_share(stacks: list[bytes]) -> float:
    return nanoseconds([line for line in stacks if b";[cut" not in line]) / nanoseconds(stacks)


def process_seconds(pid: int) -> float:
    """Of all its threads by the process's own CPU clock, and of the children that it has waited for."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return time.clock_gettime(~pid << 3 | 2) + (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def anonymous_bytes(pid: int) -> int:
    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert found, "the agent has ended"
    return int(found[1]) * 1024


@dataclass
class Reading:
    """Since the agent was started."""

    seconds: float = 0
    own_seconds: float = 0
    bpf_seconds: float = 0
    peak_bytes: int = 0
    maps_bytes: int = 0


def watch(pid: int, start: float, seconds: float, peak_bytes: int) -> Reading:
    while time.monotonic() - start < seconds:
        peak_bytes = max(peak_bytes, anonymous_bytes(pid))
        time.sleep(0.005)
    return Reading(time.monotonic() - start, process_seconds(pid), bpf_cost.program_seconds(pid), peak_bytes,
                   bpf_cost.map_bytes(pid))


def cpu_result(what: str, before: Reading, after: Reading, percent: float, note: str = "") -> Result:
    machine_seconds, bpf_seconds = CPUS * (after.seconds - before.seconds), after.bpf_seconds - before.bpf_seconds
    seconds = after.own_seconds - before.own_seconds + bpf_seconds
    return Result(what, "CPU s", seconds, "the machine", machine_seconds, percent / 100,
                  f"{seconds / machine_seconds:.3%}, of which BPF is {bpf_seconds / machine_seconds:.3%}{note}")


@dataclass
class Targets:
    first_percent: float
    steady_percent: float
    megabytes: int


def measure(pid: int, workload: str, expected: list[bytes], targets: Targets) -> list[Result]:
    """`expected` are frames that the agent must have named."""
    with server() as address, bpf_cost.timing_programs():
        start = time.monotonic()
        with agent(address, pid) as agent_pid:
            first = watch(agent_pid, start, SECONDS, 0)
            last = watch(agent_pid, start, 1.5 * SECONDS, first.peak_bytes)
        stacks = stacks_of(address)
    if missing := [frame for frame in expected if not any(frame in line for line in stacks)]:
        raise RuntimeError(f"the agent sent no stacks with {missing}")
    busy = nanoseconds(stacks) / 1e9 / (CPUS * last.seconds)
    return [
        cpu_result(f"Agent's CPU with {workload}: the first {SECONDS} s, from its start", Reading(), first,
                   targets.first_percent,
                   f"; it sampled {busy:.0%} of the machine's time, and {whole_share(stacks):.2%} of stacks are whole"),
        cpu_result(f"Agent's CPU with {workload}: steady, in the next {SECONDS // 2} s", first, last,
                   targets.steady_percent),
        Result(f"Agent's peak anonymous memory and BPF maps with {workload}", "MB",
               (last.peak_bytes + last.maps_bytes) / 1e6, "the limit", targets.megabytes, 1,
               f"{last.maps_bytes / 1e6:.1f} MB of it in maps"),
    ]
