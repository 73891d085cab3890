"""The cost of profiling real PyTorch training: a recording beside perf's, and the agent."""

import contextlib
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import agent_cost
import bpf_cost
from measure import KERNLIGHT, ROOT, Result, Skipped, cost_of, wait_for_cost, words

SECONDS = agent_cost.SECONDS
HZ = 99
PATIENCE_SECONDS = 120


def python() -> Path:
    """One that has PyTorch."""
    if not shutil.which("micromamba"):
        raise Skipped("PyTorch comes from conda-forge, through micromamba")
    install = words(ROOT / "scripts/conda-env", "pytorch", "python=3.12", "pytorch-cpu")
    return Path(subprocess.check_output(install, text=True).strip(), "bin/python")


@contextlib.contextmanager
def training() -> Iterator[int]:
    """The pid of a training run that is past its imports."""
    command = words(python(), ROOT / "tests/workloads/train.py", "transformer", 3600)
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout and process.stdout.readline()
            yield process.pid
        finally:
            process.kill()


def record_with_kernlight(pid: int, folder: Path) -> tuple[float, int]:
    """CPU seconds, BPF's included, and bytes."""
    recording = folder / "out.klight"
    with bpf_cost.timing_programs():
        recorder = subprocess.Popen(words(KERNLIGHT, "record", "-F", HZ, "-p", pid, "-o", recording))
        time.sleep(SECONDS)
        seconds = bpf_cost.program_seconds(recorder.pid)
        recorder.send_signal(signal.SIGINT)
        seconds += wait_for_cost(recorder).cpu_seconds
    seconds += cost_of(KERNLIGHT, "query", recording, "-o", folder / "out.folded").cpu_seconds
    return seconds, recording.stat().st_size


def recording() -> list[Result]:
    """Both record the same minute. The kernel's copying of stacks for perf is left out: the workload pays for it."""
    if not shutil.which("perf"):
        raise Skipped("perf is not installed")
    with tempfile.TemporaryDirectory() as name:
        data = Path(name, "perf.data")
        with training() as pid:
            perf = subprocess.Popen(words("perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", HZ, "--call-graph",
                                          "dwarf,65528", "-o", data, "-p", pid, "--", "sleep", SECONDS))
            our_seconds, our_bytes = record_with_kernlight(pid, Path(name))
            perf_seconds = wait_for_cost(perf).cpu_seconds
        perf_seconds += cost_of("perf", "script", "--no-inline", "-i", data).cpu_seconds
        perf_bytes = data.stat().st_size
        whole = agent_cost.whole_share(Path(name, "out.folded").read_bytes().splitlines())
    what = f"{SECONDS} s of PyTorch at {HZ} Hz"
    return [
        Result(f"Recording and naming {what}", "CPU s", our_seconds, "perf", perf_seconds, 1 / 10,
               f"{whole:.2%} of our stacks reach the root"),
        Result(f"Size of {what}", "MB", our_bytes / 1e6, "perf", perf_bytes / 1e6, 1 / 100),
    ]


def is_whole_training(stack: bytes) -> bool:
    frames = b";__libc_start_main;", b";train_step;", b";at::"
    return all(frame in stack for frame in frames) and b";[cut" not in stack


def first_whole_stack(pid: int) -> Result:
    """From starting an agent until a server answers with the stack, so the start and the upload count too."""
    with agent_cost.server() as address:
        start = time.monotonic()
        with agent_cost.agent(address, pid, "--batch-interval", "100ms"):
            while not any(map(is_whole_training, agent_cost.stacks_of(address))):
                if time.monotonic() - start > PATIENCE_SECONDS:
                    raise RuntimeError("the agent sent no whole stack of the training")
                time.sleep(0.05)
            seconds = time.monotonic() - start
    return Result("PyTorch's first whole stack, after starting an agent", "s", seconds, "the limit", 1, 1)


def agent() -> list[Result]:
    with training() as pid:
        targets = agent_cost.Targets(0.1, 0.1, 64)
        return [first_whole_stack(pid), *agent_cost.measure(pid, "PyTorch", [b"at::"], targets)]
