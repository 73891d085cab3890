"""The limits that docs/reference/cpu.md states for the collector, each passed under caps."""

import platform
import re
import subprocess
import sys

import pytest

from caps import capped
from cpu_harness import HZ, SHAPES, assert_whole, having, is_cut, weight, with_bpf
from harness import KERNLIGHT, folded, kernlight, total
from symbol_rig import pprof_stacks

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
# Each function has 1,000 rows, and no frame pointer.
ROWS = r"""
    .macro begin name
    .type \name, %function
    \name: .cfi_startproc
    .endm
    .macro finish name
    ret
    .cfi_endproc
    .size \name, . - \name
    .endm
    .macro function
    .pushsection .text
    begin rows\@
    .rept 500
    push %rax; .cfi_adjust_cfa_offset 8
    .endr
    call count_down
    .rept 500
    pop %rax; .cfi_adjust_cfa_offset -8
    .endr
    finish rows\@
    .popsection
    call rows\@
    .endm

    begin count_down
    mov %edi, %ecx
    1: dec %ecx; jnz 1b
    finish count_down
    .section .far, "ax"
    .globl spin
    begin spin
    .rept FUNCTIONS
    function
    .endr
    finish spin
    .section .note.GNU-stack, "", %progbits
"""
SPIN = "for (volatile int i = 0; i < 200000000; i++);"
LONG_TEXTS = """
import time
spin = " end = time.thread_time() + 0.3\\n while time.thread_time() < end: pass\\n"
exec(compile(f"def {'n' * 5120}():\\n{spin}{'n' * 5120}()", "/" + "p" * 10240, "exec"))
exec("def many_lines():\\n" + " x = 1\\n" * 60000 + spin + "many_lines()")
"""
RECURSION = """
import sys, time
sys.setrecursionlimit(10000)
def down(depth):
    if depth: return down(depth - 1)
    end = time.thread_time() + 0.3
    while time.thread_time() < end: pass
down(6400)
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


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")
@pytest.mark.parametrize("functions, far_code, copies", [(250, 0x1000000, 20), (2, 0x60000000, 12)],
                         ids=["5 million rows", "18 GiB of code"])
def test_stacks_stay_whole_through_more_than_the_unwind_tables_hold(tmp_path, functions, far_code, copies):
    (tmp_path / "rows.s").write_text(ROWS.replace("FUNCTIONS", str(functions)))
    subprocess.run(["gcc", "-shared", f"-Wl,--section-start=.far={far_code:#x}", "-o", "0.so", "rows.s"],
                   cwd=tmp_path, check=True)
    for number in range(1, copies):
        (tmp_path / f"{number}.so").write_bytes((tmp_path / "0.so").read_bytes())
    script = LIBRARIES.replace("library.spin()", f"library.spin({200_000_000 // copies // functions})")
    with capped(memory_mb=100, cpu_s=20):
        with_bpf(tmp_path, "-F", HZ, "--", sys.executable, "-c", script, tmp_path)
    stacks = having(folded(tmp_path / "out.klight"), "count_down")
    assert_whole(stacks, 0.9)
    assert total(stacks, "spin", "count_down") >= 0.9 * weight(stacks)
    assert total(stacks, "<module>", "spin") >= 0.8 * weight(stacks)


def test_a_python_name_a_path_and_a_line_table_are_cut_short(tmp_path):
    with capped(memory_mb=100, cpu_s=20):
        with_bpf(tmp_path, "-F", HZ, "--", sys.executable, "-c", LONG_TEXTS)
    kernlight("query", tmp_path / "out.klight", "-o", tmp_path / "out.pb.gz")
    frames = {frame for _, stack in pprof_stacks((tmp_path / "out.pb.gz").read_bytes()) for frame in stack}
    assert {(name, file) for name, file, _ in frames if "n" * 100 in name} == {("n" * 512, "/" + "p" * 1023)}
    lines = {line for name, _, line in frames if name == "many_lines"}
    assert 0 in lines and max(lines) < 60000
    assert_whole(having(folded(tmp_path / "out.klight"), "many_lines"), 0.9)


def test_ten_times_the_python_frames_are_cut_and_marked(tmp_path):
    with capped(memory_mb=100, cpu_s=20):
        said = with_bpf(tmp_path, "-F", HZ, "--", sys.executable, "-c", RECURSION).stderr
    deep = [stack for stack in folded(tmp_path / "out.klight") if stack[0].count("down") > 600]
    assert weight(deep) > 0.2e9 and max(frames.count("down") for frames, _ in deep) <= 640
    assert weight([stack for stack in deep if is_cut(stack[0])]) > 0.2e9 and "CPU stacks cut" in said


def test_symbols_past_four_million_are_not_read_and_that_is_counted(tmp_path):
    (tmp_path / "many.s").write_text("""
        .macro function
        .type f\\@, %function
        f\\@: nop
        .size f\\@, . - f\\@
        .endm
        .rept 4300000
        function
        .endr
        .section .note.GNU-stack, "", %progbits
    """)
    (tmp_path / "first.c").write_text(f"static void early(void) {{ {SPIN} }} void first(void) {{ early(); }}")
    (tmp_path / "last.c").write_text(f"void first(void); int main(void) {{ first(); {SPIN} }}")
    subprocess.run(["gcc", "first.c", "many.s", "last.c"], cwd=tmp_path, check=True)
    with capped(memory_mb=200, cpu_s=20):
        said = with_bpf(tmp_path, "-F", HZ, "--", tmp_path / "a.out").stderr
    assert " 1 files have functions without names: only the first 4,194,304 entries" in said
    stacks = folded(tmp_path / "out.klight")
    assert_whole(having(stacks, "early"), 0.9)
    assert not having(stacks, "main")


@pytest.mark.parametrize("cpus, hz, mib", [(1, 19, 4), (2, 999, 8), (2, 5000, 64), (20, 5000, 64)])
def test_the_kernels_ring_holds_a_second_and_has_4_to_64_mib(tmp_path, cpus, hz, mib):
    """Only the list of the CPUs that are online is made up."""
    (tmp_path / "online").write_text(f"0-{cpus - 1}\n")
    script = f'mount --bind {tmp_path}/online /sys/devices/system/cpu/online && exec "$@"'
    command = KERNLIGHT, "record", "-F", str(hz), "-o", tmp_path / "out.klight", "--"
    with capped(memory_mb=200, cpu_s=20):
        maps = subprocess.check_output(["unshare", "--mount", "sh", "-c", script, "sh", *command,
                                        "sh", "-c", "cat /proc/$PPID/fdinfo/* || true"], text=True)
    assert re.findall(r"map_type:\t27\n.*\n.*\nmax_entries:\t(\d+)", maps) == [str(mib << 20)]
