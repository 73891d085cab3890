"""Jobs on the stand-in GPU, each with one known trouble or none. Usage: troubled.py NAME

Ranks take RANK, WORLD_SIZE and MEETING_FILE from the environment. Tests find a line by the comment at its end.
"""

import os
import signal
import sys
import time
from pathlib import Path

import standin_gpu as gpu

STEPS = 15
RANK = int(os.environ.get("RANK", 0))


def compute(seconds):
    deadline = time.thread_time() + seconds
    while time.thread_time() < deadline: pass  # noqa: E701  # computes


def load_batch(seconds, spins=False):
    if spins:
        compute(seconds)
    else:
        time.sleep(seconds)  # sleeps


def loader(spins=False):
    for _ in range(STEPS):
        load_batch(0.06, spins)
        gpu.kernel("gemm", 0.04)
        gpu.synchronize()


def spinning_loader():
    loader(spins=True)


def hidden_loader():
    """The host loads while the GPU works through what is queued."""
    for _ in range(STEPS):
        gpu.kernel("gemm", 0.1)
        load_batch(0.03)


def small_kernels():
    for _ in range(100_000):
        gpu.kernel("add", 1e-6)  # launches


def graphed_kernels():
    graph = gpu.Graph()
    with graph.capture() as stream:
        for _ in range(1000):
            gpu.kernel("add", 40e-6, stream)
    for _ in range(25):
        graph.launch()


def sync_each_step(every=1):
    for step in range(1, 101):
        gpu.kernel("gemm", 0.012)
        if step % every == 0:
            gpu.item()  # reads
        compute(0.003)


def rare_sync():
    sync_each_step(every=100)


def pageable_copies(pinned=False):
    for _ in range(STEPS):
        gpu.to_device(200_000_000, pinned)  # copies
        gpu.kernel("gemm", 0.05)


def pinned_copies():
    pageable_copies(pinned=True)


def exposed_collectives(stream=None):
    for _ in range(STEPS):
        gpu.kernel("gemm", 0.06)
        gpu.all_reduce(0.04, stream)  # reduces


def overlapped_collectives():
    exposed_collectives(gpu.new_stream())


def straggler():
    for _ in range(STEPS):
        gpu.kernel("gemm", 0.05)
        if RANK == 1:
            gpu.kernel("evaluate", 0.05)  # lags
        gpu.all_reduce(0.001)


def even_ranks():
    for _ in range(STEPS):
        gpu.kernel("gemm", 0.1)
        gpu.all_reduce(0.001)


def host_work():
    """Needs a third of a CPU to keep the GPU busy."""
    gpu.kernel("gemm", 0.3)
    for _ in range(30):
        compute(0.01)
        gpu.kernel("gemm", 0.03)


def wait_for_ever():
    signal.pause()  # waits


def idle_server():
    even_ranks()
    gpu.synchronize()
    wait_for_ever()


def hang():
    even_ranks()
    gpu.synchronize()  # last call
    os.write(1, b"about to hang\n")
    if RANK == 1:
        wait_for_ever()
    gpu.all_reduce(0.001)
    gpu.synchronize()  # hangs


def meet(path, ranks):
    """A rank that started late would be a straggler."""
    gpu.join(path, RANK, ranks)
    Path(f"{path}.{RANK}").touch()
    while not all(Path(f"{path}.{rank}").exists() for rank in range(ranks)):
        time.sleep(0.001)


def main():
    gpu.start(device=RANK)
    if "MEETING_FILE" in os.environ:
        meet(os.environ["MEETING_FILE"], int(os.environ["WORLD_SIZE"]))
    globals()[sys.argv[1]]()
    gpu.synchronize()


main()
