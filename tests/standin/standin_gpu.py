"""Drives the stand-in from Python, through its CUDA runtime. Work takes its stated time on the clock.

    import standin_gpu as gpu
    gpu.start(device=0)
    gpu.kernel("gemm", seconds=0.04)
    gpu.synchronize()

Run it with tests/standin on PYTHONPATH and the stand-in's lib/ on LD_LIBRARY_PATH, as gpu_rig.Standin does.
"""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from ctypes import byref, c_size_t, c_void_p
from typing import Optional

ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"

Stream = Optional[c_void_p]


class Dim3(ctypes.Structure):
    _fields_ = [("x", ctypes.c_uint), ("y", ctypes.c_uint), ("z", ctypes.c_uint)]


driver = ctypes.CDLL("libcuda.so.1")
runtime = ctypes.CDLL("libcudart.so")
_module, _on_device, _pinned, _pageable = c_void_p(), c_void_p(), c_void_p(), c_void_p(4096)
_GRID, _BLOCK = Dim3(70000, 3, 2), Dim3(32, 8, 4)
_ANY_DIRECTION = 4


def check(result: int) -> None:
    if result:
        raise RuntimeError(f"CUDA error {result}")


def start(device: int = 0) -> None:
    """Calls cuInit. There are eight devices, or STANDIN_DEVICES, the same for every process."""
    check(driver.cuInit(0))
    check(driver.cuModuleLoadData(byref(_module), b""))
    check(driver.cuMemAlloc_v2(byref(_on_device), c_size_t(1)))
    check(driver.cuMemAllocHost_v2(byref(_pinned), c_size_t(1)))
    set_device(device)


def set_device(device: int) -> None:
    """For this thread; a new thread has device 0."""
    context = c_void_p()
    check(driver.cuDevicePrimaryCtxRetain(byref(context), device))
    check(driver.cuCtxSetCurrent(context))


def join(path: str, rank: int, ranks: int) -> None:
    """Makes collectives wait for every rank. All give the same path, of a file that no earlier job has used."""
    driver.standin_join(str(path).encode(), rank, ranks)


def new_stream() -> c_void_p:
    stream = c_void_p()
    check(driver.cuStreamCreate(byref(stream), 0))
    return stream


@functools.cache
def _function(name: str) -> c_void_p:
    function = c_void_p()
    check(driver.cuModuleGetFunction(byref(function), _module, name.encode()))
    return function


def kernel(name: str, seconds: float, stream: Stream = None) -> None:
    duration_ns = ctypes.c_int64(round(seconds * 1e9))
    parameters = (c_void_p * 1)(ctypes.addressof(duration_ns))
    check(runtime.cudaLaunchKernel(_function(name), _GRID, _BLOCK, parameters, c_size_t(0), stream))


def all_reduce(seconds: float, stream: Stream = None) -> None:
    """After join(), it ends this long after the last rank has started it, as does any kernel named with "nccl"."""
    kernel(ALL_REDUCE, seconds, stream)


def to_device(size: int, pinned: bool = False, stream: Stream = None) -> None:
    """A copy of pageable memory returns only when it is done."""
    check(runtime.cudaMemcpyAsync(_on_device, _pinned if pinned else _pageable, c_size_t(size), _ANY_DIRECTION, stream))


def to_host(size: int, pinned: bool = False, stream: Stream = None) -> None:
    check(runtime.cudaMemcpyAsync(_pinned if pinned else _pageable, _on_device, c_size_t(size), _ANY_DIRECTION, stream))


def memset(size: int, stream: Stream = None) -> None:
    check(runtime.cudaMemsetAsync(_on_device, 0, c_size_t(size), stream))


def synchronize(stream: Stream = None) -> None:
    """Waits for the stream, or else for this thread's device."""
    check(runtime.cudaStreamSynchronize(stream) if stream else runtime.cudaDeviceSynchronize())


def item() -> None:
    """The calls of PyTorch's Tensor.item()."""
    to_host(4, pinned=True)
    check(runtime.cudaStreamSynchronize(None))


class Graph:
    def __init__(self) -> None:
        self.executable = c_void_p()

    @contextlib.contextmanager
    def capture(self) -> Iterator[c_void_p]:
        """Gives a stream whose work goes into the graph."""
        stream, graph = new_stream(), c_void_p()
        check(runtime.cudaStreamBeginCapture(stream, 0))
        yield stream
        check(runtime.cudaStreamEndCapture(stream, byref(graph)))
        check(driver.cuGraphInstantiateWithFlags(byref(self.executable), graph, ctypes.c_ulonglong(0)))

    def launch(self, stream: Stream = None) -> None:
        check(runtime.cudaGraphLaunch(self.executable, stream))
