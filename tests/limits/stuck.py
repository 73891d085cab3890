"""A thread of a process that a test has started, held as a dead disk or driver would hold it."""

import contextlib
import ctypes
import os

import pytest

DETACH, SEIZE, INTERRUPT = 17, 0x4206, 0x4207
ANY_THREAD = 0x40000000


def _ptrace(request, thread):
    return ctypes.CDLL(None).ptrace(request, thread, None, None)


@contextlib.contextmanager
def stuck(thread):
    """The other threads go on. If it is killed meanwhile, its parent sees no end of it until the block is over."""
    if _ptrace(SEIZE, thread):
        pytest.skip("needs ptrace")
    try:
        assert not _ptrace(INTERRUPT, thread)
        os.waitpid(thread, ANY_THREAD)
        yield
    finally:
        if _ptrace(DETACH, thread):
            os.waitpid(thread, ANY_THREAD)
