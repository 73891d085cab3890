"""Workloads for `kernlight profile` and self-start. Usage: profiled.py CASE [ARGUMENT...]"""

import ctypes
import os
import signal
import sys
import time

LIBC = ctypes.CDLL(None)
PR_SET_NAME, PR_SET_CHILD_SUBREAPER = 15, 36


def burn(seconds):
    """spin.h says why there are two clocks."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        until = time.monotonic() + end - time.thread_time()
        while time.monotonic() < until:
            sum(range(1000))


def work(*_):
    burn(0.1)
    time.sleep(0.1)
    print(os.getpid())


def too_early():
    burn(0.1)


def in_time():
    burn(0.01)


def too_late():
    burn(0.1)


def phases():
    """Works in one function, then in another until standard input ends, then in a third."""
    too_early()
    print("begun", flush=True)
    os.set_blocking(0, False)
    while sys.stdin.buffer.read() is None:
        in_time()
    too_late()


def reap(*command):
    """Runs the command, if any, and waits for every child as an init does."""
    heard = []
    signal.signal(signal.SIGCHLD, lambda *_: heard.append(1))
    files = sorted(os.listdir("/proc/self/fd"))
    assert len(files) == 4, files
    children = [os.posix_spawn(command[0], command, os.environ)] if command else []
    burn(0.1)
    try:
        while True:
            children.remove(os.wait()[0])
    except ChildProcessError:
        assert not children and len(heard) == bool(command)


def subreaper(*command):
    LIBC.prctl(PR_SET_CHILD_SUBREAPER, 1)
    os.execv(command[0], command)


def retitle(title):
    """As setproctitle does: the arguments and the first environment are overwritten."""
    fields = open("/proc/self/stat").read().rpartition(")")[2].split()
    start, end = int(fields[45]), int(fields[48])
    for name, value in os.environ.items():
        os.putenv(name, value)
    ctypes.memset(start, 0, end - start)
    ctypes.memmove(start, title.encode(), len(title))
    LIBC.prctl(PR_SET_NAME, title.encode())


def forked_worker():
    retitle("ray::Forked")
    burn(0.1)


def spawned_worker():
    retitle("ray::Spawned")
    burn(0.1)


def workers():
    retitle("ray::Driver")
    if not os.fork():
        forked_worker()
        os._exit(0)
    os.posix_spawn(sys.executable, [sys.executable, "-S", __file__, "spawned_worker"], os.environ)
    assert not os.wait()[1] and not os.wait()[1]


def daemon(pipe):
    """Its parent has long gone when the test writes to the pipe."""
    if os.fork():
        return too_early()
    os.closerange(0, 3)
    burn(0.05)
    open(pipe).read()
    too_late()
    os._exit(0)


def serve(ending):
    """Works, says so, and goes on until SIGTERM makes it end in that way, or not."""
    endings = {"exit": sys.exit, "_exit": os._exit}
    if ending in endings:
        signal.signal(signal.SIGTERM, lambda *_: (too_late(), endings[ending](3)))
    too_early()
    print("serving", flush=True)
    while True:
        time.sleep(0.05)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
