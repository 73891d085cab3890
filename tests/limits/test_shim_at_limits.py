"""Processes that sample themselves, past the limits that docs/reference/unprivileged.md states."""

import platform
import re
import signal
import subprocess
import textwrap

import pytest

from caps import capped
from cpu_harness import SHAPES, UNHARMED, WORKLOADS, read_until, running
from harness import KERNLIGHT, folded, kernlight, total
from profile_rig import PYTHON, spans

SIGACTION = {"x86_64": 13, "aarch64": 134}[platform.machine()]
SIGNAL_STACK = """
#include <signal.h>
#include <string.h>
static char stack[1 << 20];
static int size;
static void nothing(int number) {}
void provide(int bytes)
{
    memset(stack, 1, size = bytes);
    sigaltstack(&(stack_t){ stack, 0, size }, 0);
}
void take_signal(void)
{
    sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = nothing, .sa_flags = SA_ONSTACK }, 0);
    raise(SIGUSR1);
}
int used(void) { return size - strspn(stack, "\\1"); }
"""


@pytest.fixture
def file(tmp_path):
    # The command inherits the cap's backstop, which counts untouched stacks.
    with capped(memory_mb=4000, cpu_s=60) as used:
        yield tmp_path / "out.klight"
    print(used)
    assert used.memory_mb < 300


def record(file, *command, flags=()):
    return kernlight("record", "--no-bpf", *flags, "-o", file, "--", *command, timeout=600)


def python(script, *arguments):
    return PYTHON, "-S", "-c", textwrap.dedent(script), *arguments


def test_of_600_calls_that_never_return_256_are_seen_and_the_rest_when_they_do(file):
    script = """
        import os, sys, threading, time
        threading.stack_size(256 << 10)
        ends, tells = os.pipe()
        threads = [threading.Thread(target=os.read, args=(ends, 1), daemon=True) for _ in range(600)]
        [thread.start() for thread in threads], time.sleep(1)
        if sys.argv[1] == "return":
            os.close(tells), [thread.join() for thread in threads]
        os._exit(0)"""
    for ending, count in ("stay", 255), ("return", 600):
        record(file, *python(script, ending))
        assert len({span["tid"] for span in spans(file) if span["name"] == "read" and span["dur"] > 900_000}) == count


def test_a_call_is_a_span_from_50_microseconds_and_has_its_own_stack_from_2_ms(file):
    record(file, *python("""
        import os, time
        zero = os.open("/dev/zero", os.O_RDONLY)
        for _ in range(50_000): os.read(zero, 1)
        def nap(seconds): time.sleep(seconds)
        def down(depth, seconds): down(depth - 1, seconds) if depth else nap(seconds)
        def fidget(): down(40, 50e-6)
        def longer(): down(40, 0.002)
        for _ in range(10):
            for _ in range(300): fidget()
            longer()"""))
    calls = spans(file)
    assert min(span["dur"] for span in calls) >= 50 and sum(span["name"] == "read" for span in calls) < 5000
    assert sum("sleep" in span["name"] for span in calls) > 2900
    assert total(folded(file, "--type", "off-cpu"), "longer", "[sleep]") > 9.5 * 2e6


@pytest.mark.clocked
def test_stacks_before_calls_keep_to_their_share_when_every_call_is_from_a_new_place(file):
    """Taking all 20,000 stacks, of 900 frames, would cost over a second."""
    command = python("""
        import os, time
        zero, places = os.open("/dev/zero", os.O_RDONLY), {"os": os}
        exec("def calls(zero):" + "\\n os.read(zero, 1)" * 20_000, places)
        def down(depth): down(depth - 1) if depth else places["calls"](zero)
        start = time.thread_time()
        down(900), print(time.thread_time() - start)""")
    alone_s = float(subprocess.check_output(command))
    assert float(record(file, *command).stdout) < 2 * alone_s + 0.013 + 0.05


def test_a_ring_that_fills_counts_its_calls_and_samples(file):
    script = """
        import os, sys, time
        def naps(): [time.sleep(60e-6) for _ in range(10_000)]
        print("ready", flush=True), sys.stdin.readline(), naps()
        end = time.thread_time() + 0.1
        while time.thread_time() < end: pass
        print("done", flush=True), sys.stdin.read()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with running(KERNLIGHT, "record", "--no-bpf", "-o", file, "--", "prlimit", f"--fsize={264 << 10}", *python(script),
                 **pipes) as reader:
        read_until(reader.stdout, "ready")
        reader.send_signal(signal.SIGSTOP)
        print(file=reader.stdin, flush=True)
        read_until(reader.stdout, "done")
        reader.send_signal(signal.SIGCONT)
        messages = reader.communicate()[1]
    lost = int(re.search(r"(\d+) libc calls lost: .*ring was full", messages)[1])
    kept = sum("sleep" in span["name"] for span in spans(file))
    assert 3000 < kept < 6000 and 10_000 <= kept + lost < 10_010 and "CPU samples lost" in messages


def test_a_ring_has_16_mib_and_a_thread_its_address_space_and_timer(file):
    command = python("""
        import re, threading
        def size_kib(): return int(re.search(r"VmSize:\\s*(\\d+)", open("/proc/self/status").read())[1])
        threading.stack_size(256 << 10)
        before = size_kib()
        for _ in range(200): threading.Thread(target=threading.Event().wait, daemon=True).start()
        rings = re.findall(r"^(\\w+)-(\\w+) .*kernlight-ring", open("/proc/self/maps").read(), re.M)
        print((size_kib() - before) // 200, sum(int(end, 16) - int(start, 16) for start, end in rings))""")
    command = "env", "MALLOC_ARENA_MAX=1", *command
    alone_kib, _ = map(int, subprocess.check_output(command).split())
    thread_kib, ring_bytes = map(int, record(file, *command).stdout.split())
    assert round((thread_kib - alone_kib) / 1024, 1) == 1.4 and ring_bytes == 8192 + (16 << 20)
    messages = record(file, "prlimit", "--sigpending=0", UNHARMED, "crowd", 0, 10).stderr
    assert "11 threads not sampled" in messages and "ulimit -i" in messages


@pytest.mark.parametrize("size, is_used", [((128 << 10) - 1, False), (128 << 10, True)])
def test_a_signal_stack_of_128_kib_is_used_for_one_frame_and_8_kib(file, size, is_used):
    library = file.with_name("stack.so")
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, "-xc", "-"], input=SIGNAL_STACK, text=True, check=True)
    script = """
        import ctypes, sys
        stack = ctypes.CDLL(sys.argv[1])
        stack.provide(int(sys.argv[2])), stack.take_signal()
        import asyncio, decimal, ssl, unittest
        sum(range(20_000_000)), print(stack.used())"""
    frame_bytes = int(subprocess.check_output(python(script, library, str(size))))
    used_bytes = int(record(file, *python(script, library, size), flags=["-F", 997]).stdout)
    assert frame_bytes < used_bytes < frame_bytes + 8192 if is_used else used_bytes == 0


@pytest.mark.parametrize("processes, functions, starts_again", [(16, 70, False), (16, 130, True), (1, 600, True)])
def test_stacks_past_the_readers_memory_are_defined_again(file, processes, functions, starts_again):
    """Each function has a line table of 640 KiB, which is cut to 64. A process prints its ring's epoch."""
    result = record(file, *python("""
        import os, sys, time
        def nap(): time.sleep(0.01)
        def epoch():
            start = next(line for line in open("/proc/self/maps") if "kernlight-ring" in line).split("-")[0]
            return os.pread(os.open("/proc/self/mem", os.O_RDONLY), 1, int(start, 16) + 344)[0]
        table = nap.__code__.co_linetable.ljust(655_360, b"\\x80")
        codes = [nap.__code__.replace(co_linetable=table) for _ in range(int(sys.argv[2]))]
        for _ in range(int(sys.argv[1])):
            if not os.fork():
                [exec(code) for code in codes], time.sleep(2.5), os.write(1, b"%d " % epoch()), os._exit(0)
        for _ in range(int(sys.argv[1])): os.wait()""", processes, functions))
    assert any(map(int, result.stdout.split())) == starts_again
    assert total(folded(file, "--type", "off-cpu"), "nap", "[sleep]") > 0.9 * processes * functions * 0.01e9


@pytest.mark.parametrize("seconds, is_told", [(0.02, False), (0.08, True)])
def test_unseen_cpu_time_is_told_from_50_ms(file, seconds, is_told):
    command = "sh", "-c", f"{WORKLOADS}/{SHAPES.name}-bare plain {seconds}; true"
    assert ("CPU time not seen" in record(file, *command).stderr) == is_told


def test_unseen_cpu_time_is_not_told_under_a_twentieth(file):
    command = "sh", "-c", f"{WORKLOADS}/{SHAPES.name}-bare plain 0.07; {SHAPES} plain 2.5"
    assert "CPU time not seen" not in record(file, *command).stderr


def test_before_linux_5_10_calls_are_timed_and_cpu_time_has_no_stacks(file):
    messages = record(file, "setarch", "--uname-2.6", *python("import time; sum(range(10**7)), time.sleep(0.1)")).stderr
    assert "1 processes without CPU stacks: before Linux 5.10" in messages
    assert total(folded(file), "[not sampled]") > 0.03e9 and not total(folded(file), "<module>")
    assert total(folded(file, "--type", "off-cpu"), "<module>", "[sleep]") > 0.09e9


def test_a_python_name_and_file_are_cut_at_16_kib(file):
    record(file, *python("""
        import time
        name = "n" * 163_840
        exec(compile(f"def {name}(): time.sleep(0.01)\\n{name}()", "f" * 163_840, "exec"))"""))
    text = kernlight("query", file, "--type", "off-cpu", "--format", "json").stdout
    assert [16_000 < max(map(len, re.findall(f"{letter}+", text))) <= 16_384 for letter in "nf"] == [True, True]


def test_more_new_frames_than_the_last_batches_take_are_counted(file):
    script = """
        import os, signal, time
        def down(depth): down(depth - 1) if depth else time.sleep(0.002)
        os.kill(os.getppid(), signal.SIGSTOP)
        for number in range(1100): exec(f"def f{number}(): down(900)\\nf{number}()")
        os.kill(os.getppid(), signal.SIGCONT), os._exit(0)"""
    messages = record(file, *python(script), flags=["-F", 1]).stderr
    seen = {frames[frames.index("down") - 1] for frames, _ in folded(file, "--type", "off-cpu") if "down" in frames}
    assert len(seen) > 280 and (len(seen) == 1100) != ("1 host rings left partly unread" in messages)


@pytest.mark.parametrize("seconds, status", [(0.008, 0), (0.5, -33)])
def test_a_forked_child_that_resets_the_signal_has_10_ms_of_cpu_time(file, seconds, status):
    script = """
        import ctypes, os, sys, time
        syscall = ctypes.CDLL("libc.so.6").syscall
        for _ in range(10):
            if not os.fork():
                syscall(int(sys.argv[1]), 33, bytes(32), None, 8)
                while time.thread_time() < float(sys.argv[2]): pass
                os._exit(0)
            print(os.waitstatus_to_exitcode(os.wait()[1]))"""
    assert record(file, *python(script, SIGACTION, seconds), flags=["-F", 1000]).stdout == f"{status}\n" * 10


def test_a_new_handler_is_held_off_during_samples_within_a_tenth_of_a_second(file):
    """After a quiet spell, when the library looks least often."""
    script = """
        import ctypes, signal, sys, time
        def is_held_off():
            ctypes.CDLL("libc.so.6").syscall(int(sys.argv[1]), 33, None, action := (ctypes.c_uint64 * 4)(), 8)
            return action[3] >> signal.SIGCHLD - 1 & 1
        def spin(seconds):
            end = time.thread_time() + seconds
            while time.thread_time() < end: pass
        time.sleep(4), spin(0.05), print(is_held_off())
        signal.signal(signal.SIGCHLD, print), spin(0.13), print(is_held_off())"""
    assert record(file, *python(script, SIGACTION)).stdout == "0\n1\n"


def test_a_rate_past_the_kernels_ticks_gives_fewer_samples_and_the_same_total(file):
    samples = int(re.search(r"(\d+) CPU samples", record(file, SHAPES, "plain", 1, flags=["-F", 5000]).stderr)[1])
    assert 50 < samples < 1200 and 0.9e9 < total(folded(file), "plain", "leaf") < 1.2e9
