"""GPU workloads for `kernlight profile`, on the stand-in. Usage: profiled_gpu.py CASE [ARGUMENT...]"""

import ctypes
import os
import sys
import time

import standin_gpu as gpu
from profiled import burn


def step(name):
    burn(0.05)
    for _ in range(3):
        gpu.kernel(name, 0.01)


def before():
    step("kernel_before")


def inside():
    step("kernel_inside")


def after():
    step("kernel_after")


def ranged(library="runtime"):
    """Nothing waits at either edge, so work runs on the far side of each from its launch."""
    calls = {"runtime": (gpu.runtime.cudaProfilerStart, gpu.runtime.cudaProfilerStop),
             "driver": (gpu.driver.cuProfilerStart, gpu.driver.cuProfilerStop)}
    start, stop = calls[library]
    gpu.check(stop())
    before()
    gpu.check(start())
    inside()
    gpu.check(stop())
    after()
    gpu.synchronize()


def ranged_and_on():
    ranged()
    sys.stdin.read()


def graph():
    whole = gpu.Graph()
    with whole.capture() as stream:
        gpu.kernel("first_node", 0.002, stream)
        gpu.kernel("second_node", 0.003, stream)
    for _ in range(4):
        whole.launch()
    gpu.kernel("plain", 0.001)
    gpu.synchronize()


def never_idle(seconds):
    """Until standard input ends. A kernel is always running, so CUPTI gives up a buffer only when it is full."""
    os.set_blocking(0, False)
    streams = [gpu.new_stream(), gpu.new_stream()]
    gpu.kernel("long", float(seconds) / 2, streams[0])
    while sys.stdin.buffer.read() is None:
        for stream, other in (streams, reversed(streams)):
            gpu.kernel("long", float(seconds), other)
            gpu.synchronize(stream)


def steady():
    """Until standard input ends, and then says whether another profiler can have CUPTI."""
    before()
    os.set_blocking(0, False)
    while sys.stdin.buffer.read() is None:
        gpu.kernel("tick", 0.01)
        gpu.synchronize()
    cupti = ctypes.CDLL(next(line.split()[-1] for line in open("/proc/self/maps") if "libcupti" in line))
    # The library lets go on its own thread. This is well short of the 30 s after which it would miss its reader.
    deadline = time.monotonic() + 10
    subscriber = ctypes.byref(ctypes.c_void_p())
    while (refusal := cupti.cuptiSubscribe(subscriber, None, None)) and time.monotonic() < deadline:
        time.sleep(0.01)
    print(refusal)


gpu.start()
globals()[sys.argv[1]](*sys.argv[2:])
