"""Marks and fixtures that every suite shares."""

import ctypes
import fcntl
import os
import signal
import socket
import struct

import pytest

from gpu_rig import Standin
from harness import BUILD, can_use_bpf
from serving import serving

# Several suites share these cases, whose failures would otherwise show no values.
pytest.register_assert_rewrite("go_cases", "java_cases", "node_cases", "python_cases", "runtime_cases",
                               "stored_cases")
# Keeps the commands under test from the server that a developer has saved with `kernlight configure`.
os.environ["XDG_CONFIG_HOME"] = "/nonexistent"
# A shell starts its background jobs with these ignored, which the commands under test would inherit.
for number in signal.SIGINT, signal.SIGQUIT:
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, signal.default_int_handler)


def pytest_runtest_logreport(report):
    """For scripts/run-tests, which gives these a second try."""
    if report.failed and "clocked" in report.keywords and "KERNLIGHT_SPOILT" in os.environ:
        with open(os.environ["KERNLIGHT_SPOILT"], "a") as file:
            print(report.nodeid, file=file)


def pytest_runtest_setup(item):
    if item.get_closest_marker("bpf") and not can_use_bpf():
        pytest.skip("needs root and a kernel with BTF")


@pytest.fixture
def server(tmp_path):
    with serving("server", "--data-dir", tmp_path / "data") as running:
        yield running


@pytest.fixture
def standin(tmp_path):
    return Standin(BUILD / "tests/standin", tmp_path)


@pytest.fixture
def own_network():
    """Gives this thread, and what it starts, a network that has only loopback."""
    libc, new_network, set_flags, up = ctypes.CDLL(None), 0x40000000, 0x8914, 1
    with open("/proc/thread-self/ns/net") as original:
        if libc.unshare(new_network):
            pytest.skip("needs root, for a network namespace")
        with socket.socket() as control:
            fcntl.ioctl(control, set_flags, struct.pack("16sH22x", b"lo", up))
        yield
        assert not libc.setns(original.fileno(), new_network)
