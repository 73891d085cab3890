"""Caps on memory and CPU time, for every kernlight that a test starts, whichever rig starts it.

    with capped(memory_mb=200, cpu_s=20) as used, serving("server", "--data-dir", tmp_path) as server:
        ...
    print(used)

Each process has the caps to itself. One that passes either is killed, and the block raises CapPassed. Memory is
resident anonymous and shared memory, read every 10 ms: files that are mapped do not count. It is watched rather than
refused, since a command that met a refusal gracefully would pass.
"""

import contextlib
import dataclasses
import math
import os
import re
import resource
import signal
import threading
from pathlib import Path

from serving import serving

PERIOD_S = 0.01
# What the kernel refuses if the watch falls behind. It counts threads' untouched stacks too.
BACKSTOP_MB = 2048


class CapPassed(AssertionError):
    pass


@dataclasses.dataclass
class Usage:
    """The most that any one process was seen to use."""

    memory_mb: float = 0
    cpu_s: float = 0


def descendants(pid):
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, listing.read_text().split()):
                yield child
                yield from descendants(child)


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def _memory_mb(pid):
    status = Path(f"/proc/{pid}/status").read_bytes()
    return sum(map(int, re.findall(rb"^Rss(?:Anon|Shmem):\s*(\d+)", status, re.M))) / 1024


class _Watch(threading.Thread):
    def __init__(self, caps, programs):
        super().__init__(daemon=True)
        self.caps, self.programs = caps, programs
        self.used, self.complaints, self.is_over = Usage(), [], threading.Event()
        self.older, self.limited = set(descendants(os.getpid())), set()

    def run(self):
        while not self.is_over.wait(PERIOD_S):
            with contextlib.suppress(OSError):
                for pid in set(descendants(os.getpid())) - self.older:
                    with contextlib.suppress(OSError):
                        self._look_at(pid)

    def _look_at(self, pid):
        if Path(os.readlink(f"/proc/{pid}/exe")).name not in self.programs:
            return
        now = Usage(_memory_mb(pid), cpu_seconds(pid))
        self.used.memory_mb = max(self.used.memory_mb, now.memory_mb)
        self.used.cpu_s = max(self.used.cpu_s, now.cpu_s)
        if now.memory_mb > self.caps.memory_mb:
            self._kill(pid, f"{now.memory_mb:.0f} MB of memory, and its cap is {self.caps.memory_mb} MB")
        elif now.cpu_s > self.caps.cpu_s:
            self._kill(pid, f"{now.cpu_s:.2f} s of CPU time, and its cap is {self.caps.cpu_s} s")
        elif pid not in self.limited:
            self.limited.add(pid)
            resource.prlimit(pid, resource.RLIMIT_DATA, (int(2 * self.caps.memory_mb + BACKSTOP_MB) << 20,) * 2)
            resource.prlimit(pid, resource.RLIMIT_CPU, (math.ceil(2 * self.caps.cpu_s) + 5,) * 2)

    def _kill(self, pid, why):
        command = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").replace("\0", " ").strip()
        self.complaints.append(f"`{command[:300]}` used {why}")
        os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def capped(memory_mb, cpu_s, programs=("kernlight",)):
    """Caps the processes started inside the block whose executable has one of these names. Gives their Usage."""
    watch = _Watch(Usage(memory_mb, cpu_s), programs)
    watch.start()
    try:
        yield watch.used
    finally:
        watch.is_over.set()
        watch.join()
        if watch.complaints:
            raise CapPassed(watch.complaints[0])


@contextlib.contextmanager
def capped_server(folder, *flags, memory_mb=100, cpu_s=60, **options):
    flags = "--data-dir", folder / "data", *flags
    with capped(memory_mb, cpu_s) as used, serving("server", *flags, **options) as server:
        yield server
        assert server.request("GET", "/healthy").status == 200
    print(used)
