"""Spins with a stale pointer in a frame or in its code, as a sample can find one that CPython is still making.

It is as if another thread unmapped the page just after the sampler had tried it: a filter, which libc does not hear
of, has that try succeed.
"""

import ctypes
import gc
import platform
import struct
import sys
import time

PAGE, TAG_BITS = 0x5a5a5a5a5000, 3
LOAD, JUMP_IF_EQUAL, RETURN, FAIL_AS_INVALID, ALLOW = 0x20, 0x15, 0x06, 0x50016, 0x7fff0000
NO_NEW_PRIVILEGES, SET_SECCOMP, FILTER = 38, 22, 2


def make_the_page_seem_mapped():
    sigprocmask = {"x86_64": 14, "aarch64": 135}[platform.machine()]
    steps = [(LOAD, 0, 0, 0), (JUMP_IF_EQUAL, 0, 3, sigprocmask), (LOAD, 0, 0, 24),
             (JUMP_IF_EQUAL, 0, 1, PAGE & 0xffffffff), (RETURN, 0, 0, FAIL_AS_INVALID), (RETURN, 0, 0, ALLOW)]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL("libc.so.6").prctl
    assert not prctl(NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    assert not prctl(SET_SECCOMP, FILTER, struct.pack("HP", len(steps), ctypes.addressof(code)))


def inner_frame(frame):
    """From 3.11 on, a frame object only points at the frame."""
    pointer = ctypes.c_uint64.from_address(id(frame) + object.__basicsize__ + 8)
    return pointer.value if sys.version_info >= (3, 11) else id(frame)


def spin_with_stale(holder, pointer):
    words = (ctypes.c_uint64 * 24).from_address(holder)
    index = next(index for index in range(24) if words[index] & ~TAG_BITS == pointer)
    good, words[index], end = words[index], PAGE, time.monotonic() + 0.2
    while time.monotonic() < end:
        pass
    words[index] = good


def stale_caller():
    spin_with_stale(inner_frame(sys._getframe()), inner_frame(sys._getframe(1)))


def stale_code():
    spin_with_stale(inner_frame(sys._getframe()), id(stale_code.__code__))


def stale_name():
    spin_with_stale(id(stale_name.__code__), id(stale_name.__code__.co_name))


def stale_file():
    spin_with_stale(id(stale_file.__code__), id(stale_file.__code__.co_filename))


gc.disable()
make_the_page_seem_mapped()
stale_caller(), stale_code(), stale_name(), stale_file()
