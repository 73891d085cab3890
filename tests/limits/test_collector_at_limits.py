"""The limits that docs/reference/cpu.md states for the collector, each passed under caps."""

import subprocess
import sys

import pytest

from caps import capped
from cpu_harness import HZ, SHAPES, assert_whole, having, is_cut, weight, with_bpf
from harness import folded

pytestmark = pytest.mark.bpf

THREADS = """
import threading, time
def spin():
    end = time.thread_time() + 0.2
    while time.thread_time() < end: pass
def oldest(): go.wait(); spin()
def newest(): spin()
threading.stack_size(65536)
go, done = threading.Event(), threading.Event()
first = threading.Thread(target=oldest); first.start()
for _ in range(1100): threading.Thread(target=done.wait).start()
last = threading.Thread(target=newest); last.start(); last.join()
go.set(); first.join(); done.set()
"""
LIBRARIES = """
import ctypes, glob, sys
libraries = [ctypes.CDLL(path) for path in glob.glob(sys.argv[1] + "/*.so")]
for library in libraries * 3: library.spin()
"""


def test_a_process_that_bpf_has_no_room_for_has_its_stacks_copied(tmp_path):
    """Each subshell inherits the entry that the shell's own work earned it, and waits for the pipe to close."""
    script = f"""mkfifo {tmp_path}/pipe; exec 3<>{tmp_path}/pipe 4<{tmp_path}/pipe; i=0
        while [ $i -lt 2500 ]; do (exec 3>&-; read -r _ <&4) & i=$((i + 1)); done
        {SHAPES} plain 0.5; exec 3>&-; wait"""
    with capped(memory_mb=100, cpu_s=20):
        said = with_bpf(tmp_path, "-F", HZ, "--", "sh", "-c", script).stderr
    assert "more processes were running than the limit of 2,048" in said
    assert_whole(having(folded(tmp_path / "out.klight"), "leaf"), 0.9)


def test_past_1024_python_threads_the_oldest_are_cut(tmp_path):
    with capped(memory_mb=100, cpu_s=20):
        said = with_bpf(tmp_path, "-F", HZ, "--", sys.executable, "-c", THREADS).stderr
    stacks = folded(tmp_path / "out.klight")
    assert_whole(having(stacks, "newest"), 0.9)
    assert not having(stacks, "oldest") and "CPU stacks cut" in said
    assert weight([stack for stack in stacks if is_cut(stack[0])]) > 0.1e9


def test_stacks_stay_whole_through_more_mappings_than_bpf_holds(tmp_path):
    source = "void spin(void) { for (volatile int i = 0; i < 3000000; i++); }"
    subprocess.run(["gcc", "-shared", "-xc", "-o", tmp_path / "0.so", "-"], input=source, text=True, check=True)
    for number in range(1, 200):
        (tmp_path / f"{number}.so").write_bytes((tmp_path / "0.so").read_bytes())
    with capped(memory_mb=100, cpu_s=20):
        with_bpf(tmp_path, "-F", HZ, "--", sys.executable, "-c", LIBRARIES, tmp_path)
    assert_whole(having(folded(tmp_path / "out.klight"), "spin"), 0.9)
