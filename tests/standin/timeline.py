"""Python programs on the stand-in whose whole timelines are known. usage: timeline.py SCENARIO [ARGUMENT...]"""

import contextlib
import ctypes
import os
import signal
import sys
import threading
import time

import standin_gpu as gpu

RING_HEAD, RING_TAIL, RING_OWNER = 64, 320, 328  # offsets, from docs/reference/ring.md


def load_batch(how: str) -> None:
    if how == "sleep":
        time.sleep(0.06)
        return
    until = time.monotonic() + 0.06
    while time.monotonic() < until:
        pass


def step(how: str) -> None:
    load_batch(how)
    gpu.kernel("gemm", 0.04)
    gpu.synchronize()


def await_reader() -> None:
    """A thread's waits are followed once its first launch has been read. This one gives the device no work."""
    gpu.to_device(0, pinned=True)
    for fd in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(FileNotFoundError):
            if "kernlight-ring" in os.readlink(f"/proc/self/fd/{fd}"):
                head = ring_word(fd, RING_HEAD)
                while ring_word(fd, RING_OWNER) and ring_word(fd, RING_TAIL) < head:
                    time.sleep(0.001)


def ring_word(fd: int, offset: int) -> int:
    return int.from_bytes(os.pread(fd, 8, offset), sys.byteorder)


def train(how: str, steps: str) -> None:
    """Prints the share of its steps' time that was not the kernels'. An empty kernel opens the device's window."""
    with contextlib.suppress(PermissionError):
        os.nice(-20)
    gpu.start()
    await_reader()
    gpu.kernel("empty", 0)
    start = time.monotonic()
    for _ in range(int(steps)):
        step(how)
    print(1 - 0.04 * int(steps) / (time.monotonic() - start), flush=True)


def train_when_told(how: str, steps: str) -> None:
    gpu.start()
    print("ready", flush=True)
    sys.stdin.readline()
    train(how, steps)


def upload() -> None:
    gpu.to_device(5_000_000)
    gpu.to_device(20_000_000, pinned=True)


def replay() -> None:
    graph = gpu.Graph()
    with graph.capture() as stream:
        gpu.memset(20_000, stream)
        gpu.kernel("node", 0.001, stream)
    graph.launch()
    graph.launch()


def read_loss() -> None:
    gpu.kernel("loss", 0.05)
    gpu.item()


def on_other_device() -> None:
    gpu.set_device(1)
    for stream in [gpu.new_stream(), gpu.new_stream()]:
        gpu.kernel("overlapping", 0.2, stream)
    gpu.synchronize()


def everything() -> None:
    os.environ["RANK"] = "3"
    gpu.start()
    thread = threading.Thread(target=on_other_device)
    thread.start()
    upload()
    replay()
    read_loss()
    thread.join()


def take_turns() -> None:
    """Two processes keep one device busy between them, each in its own tenths of a second."""
    start = time.monotonic() + 0.3
    turn = 1 if os.fork() else 0
    gpu.start()
    for number in range(turn, 8, 2):
        begin_ns = round((start + number / 10) * 1e9)
        gpu.driver.standin_set_times(ctypes.c_int64(begin_ns), ctypes.c_int64(begin_ns + 99_000_000))
        gpu.kernel("turn", 0)
        gpu.synchronize()
    if turn:
        os.wait()


def read_shard(other_rank: int) -> None:
    print("stuck", flush=True)
    sys.stdin.read()
    os.kill(other_rank, signal.SIGKILL)
    os._exit(0)


def reduce_gradients() -> None:
    gpu.all_reduce(0.001)


def hang(path: str) -> None:
    """Rank 1 misses the third collective, and the job ends when its input does."""
    child = os.fork()
    rank = 1 if child else 0
    os.environ["RANK"] = str(rank)
    gpu.start(rank)
    gpu.join(path, rank, 2)
    for number in range(3):
        gpu.kernel("gemm", 0.001)
        if rank == 1 and number == 2:
            gpu.synchronize()
            read_shard(child)
        reduce_gradients()
        gpu.synchronize()


SCENARIOS = {function.__name__: function for function in [train, train_when_told, everything, take_turns, hang]}
SCENARIOS[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
