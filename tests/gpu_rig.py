"""Running workloads on the stand-in for NVIDIA's libraries, and the checks that more than one suite makes of them."""

import contextlib
import mmap
import os
import re
import signal
import struct
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, KERNLIGHT, ROOT, kernlight, parse_folded, total, wait_for

LIBRARY = BUILD / "libkernlight.so"
PYTHON_WORKLOAD = ROOT / "tests/standin/workload.py"
TIMELINE = ["/usr/bin/python3", ROOT / "tests/standin/timeline.py"]
TRACING, PAUSED, RESTING, NO_READER = range(4)
PAUSE, RESUME = signal.SIGRTMIN, signal.SIGRTMIN + 1
SAXPY = "saxpy"


class Recording:
    def __init__(self, path, output=""):
        self.path = path
        self.output = output
        result = kernlight("query", path, "--type", "gpu", "--format", "folded")
        self.stacks = parse_folded(result.stdout)
        warnings = re.findall(r"warning: \S+: (\d+) (.*GPU.*)", result.stderr)
        self.losses = [(int(count), text) for count, text in warnings]

    def lost(self, words):
        return sum(count for count, text in self.losses if words in text)

    def select(self, *flags):
        return parse_folded(kernlight("query", self.path, *flags, "--format", "folded").stdout)


class Standin:
    """One build of tests/standin, and a folder to record into."""

    def __init__(self, build, folder):
        self.libraries = build / "lib"
        self.workload = build / "gpu-workload"
        self.steady = build / "gpu-steady"
        self.ranges = build / "gpu-ranges"
        self.file = folder / "gpu.klight"
        if not self.workload.exists():
            pytest.skip("the stand-in needs NVIDIA's headers: set KERNLIGHT_CUDA_INCLUDE and build again")

    def environment(self, **more):
        return {**os.environ, "LD_LIBRARY_PATH": str(self.libraries), "PYTHONPATH": str(ROOT / "tests/standin"),
                "PYTHONDONTWRITEBYTECODE": "1", **more}

    def record_command(self, *command, flags=("--no-bpf",), status=0, **variables):
        environment = self.environment(**variables)
        result = kernlight("record", *flags, "-o", self.file, "--", *command, status=status, env=environment)
        return Recording(self.file, result.stdout)

    def record(self, *scenario, **options):
        return self.record_command(self.workload, *scenario, **options)

    def run_injected(self, *command, **variables):
        """With the library, and no reader."""
        environment = self.environment(CUDA_INJECTION64_PATH=str(LIBRARY), **variables)
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    def recorder(self, *flags, **options):
        return piped([KERNLIGHT, "record", "-o", self.file, *map(str, flags)], self.environment(), **options)

    def injected(self, *command):
        return piped(command, self.environment(CUDA_INJECTION64_PATH=str(LIBRARY)))

    def serve(self, *prefix):
        """A workload with the library that launches kernels when told to."""
        return self.injected(*prefix, self.workload, "serve")


@contextlib.contextmanager
def piped(command, environment, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=environment, **pipes, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def launch(process, count):
    """Has a `serve` workload run this many kernels of 1000 ns."""
    print(count, file=process.stdin, flush=True)
    assert process.stdout.readline() == "done\n"


def tell(process, command, number=0):
    """Gives tests/standin/steady.c a command, and returns its answer."""
    print(command, number, file=process.stdin, flush=True)
    return int(process.stdout.readline())


def end(process, number=None):
    process.send_signal(number) if number else process.stdin.close()
    assert process.wait(timeout=60) == 0


def served(server, kind, *flags):
    """The server's stacks of one type, which it may not have yet."""
    query = [KERNLIGHT, "query", "--server", server.address, "--type", kind, "--format", "folded", *flags]
    return parse_folded(subprocess.run(query, capture_output=True, text=True).stdout)


def is_installed(library):
    return library in subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True).stdout


def child_of(process):
    return int(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text())


class Ring:
    """A process's ring, by the offsets in docs/reference/ring.md."""

    def __init__(self, pid):
        files = Path(f"/proc/{pid}/fd").iterdir()
        with next(file for file in files if is_ring(file)).open("r+b") as file:
            self.bytes = mmap.mmap(file.fileno(), 0)

    def word(self, offset):
        return struct.unpack_from("Q", self.bytes, offset)[0]

    def is_held(self):
        return self.word(328) > 1

    def await_mode(self, mode):
        wait_for(lambda: self.word(148) & 0xffffffff == mode, f"mode {mode}")

    def age_heartbeat(self):
        """As if the reader had been gone for a minute. Returns when tracing has stopped."""

        def has_stopped():
            struct.pack_into("q", self.bytes, 336, -60 * 10**9)
            return self.word(148) & 0xffffffff == NO_READER

        wait_for(has_stopped, "tracing to stop")

    def await_flush(self):
        ticks = self.word(140) & 0xffffffff
        wait_for(lambda: self.word(140) & 0xffffffff > ticks + 1, "a whole flush")

    def is_drained(self):
        return self.word(64) == self.word(320)


def is_ring(file):
    with contextlib.suppress(FileNotFoundError):
        return "kernlight-ring" in os.readlink(file)


def check_idle(idle, busy_ns, note, measured_share):
    """60% of the time, within 3 points. Only steps that load has stretched are held to the workload's clock instead."""
    window_ns = total(idle) + busy_ns
    assert abs(total(idle) / window_ns - measured_share) < 0.03
    blamed = total(idle, "step", "load_batch", note) / window_ns
    preempted = total(idle, "step", "load_batch", "[waiting for a CPU]") / window_ns
    print(f"{note}: {blamed:.1%} of the time, with {preempted:.1%} preempted and {measured_share:.1%} idle")
    if measured_share < 0.615 and preempted <= 0.001:
        assert 0.57 <= blamed <= 0.63
    assert 0.1 < blamed < measured_share + 0.03
    # A gap that was partly off the CPU may hold no sample, and then goes to the launch that ends it.
    if note == "[host busy]" and preempted > 0.001:
        blamed += preempted + total(idle, "step", "kernel", note) / window_ns
    assert blamed > min(measured_share, 1.5 * (1 - measured_share)) - 0.03


def check_ratio(recording, times=1):
    assert total(recording.stacks, "ratio", "heavy", "launch_on", "cudaLaunchKernel", SAXPY) == 3_000_000 * times
    assert total(recording.stacks, "ratio", "light", "launch_on", "cudaLaunchKernel", SAXPY) == 1_000_000 * times


def check_every_call(recording):
    calls = recording.output.split()
    assert len(calls) >= 16
    assert {frames[-2]: value for frames, value in recording.stacks} == dict.fromkeys(calls, 1000)
    assert all(frames[-3] == "every_call" for frames, _ in recording.stacks)
    assert not recording.losses


def check_ranges(standin):
    if not standin.ranges.exists():
        pytest.skip("needs NVTX's headers beside CUDA's")
    recording = standin.record_command(standin.ranges)
    ranges = {}
    for frames, value in recording.stacks:
        # A thread's first frame has a name only where libc's debug package is installed.
        root = next(at for at, name in enumerate(frames) if re.search(r"^_start$|clone|^libc\.so", name))
        ranges.setdefault(frames[-1], []).append((frames[1:root], value))
    assert ranges == {
        "nested": [(["before cuInit", "narrow", "wide λ→😀", "event"], 1000)],
        "operator": [(["before cuInit", "aten::mm"], 3000)],
        "both_domains": [(["NCCL: reduce", "größe: weit"], 1000)],
        "one_domain": [(["größe: weit"], 1000)],
        "started_in_domain": [(["NCCL: group"], 1000)],
        "both_started": [(["request", "decode"], 1000)],
        "other_thread": [([], 1000)],
        "one_started": [(["decode"], 1000)],
        "unnamed": [(["[unnamed range]"], 1000)],
        "too_deep": [(["deep"] * 64, 1000)],
        "outside": [([], 1000)],
    }
    assert recording.output == "levels 1 1\n"
    assert recording.lost("too many were open") == 36 and len(recording.losses) == 1
    return recording


def check_python(recording):
    stacks = recording.stacks
    assert total(stacks, "Model.step", "heavy", "launch", "ffi_call", "cuLaunchKernel", "gemm") == 1_200_000
    assert total(stacks, "Model.step", "light", "launch", "ffi_call", "cuLaunchKernel", "gemm") == 400_000
    assert total(stacks, "__libc_start_main", "<module>", "main", "Model.step") == 400_000
    assert total(stacks, "Thread._bootstrap", "Thread.run", "Model.step") == 1_200_000
    assert total(stacks, "main", "λόγος", "launch") == 1000
    assert total(stacks, "through_c", "ffi_call", "compare", "launch", "ffi_call") == 1000
    assert [total(stacks, "short_lived_code", f"made_{number}") for number in range(50)] == [1000] * 50
    assert total(stacks) == 1_652_000
    assert not any("_PyEval_EvalFrame" in frame for frames, _ in stacks for frame in frames)
    assert not recording.losses
