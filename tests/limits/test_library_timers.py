"""How long the library, the shim and their readers wait, when what they wait for never comes.

The shim and the stand-in ask the kernel itself for the time, so these take as long as they say. They run side by side.
"""

import concurrent.futures
import contextlib
import os
import shutil
import signal
import struct
import subprocess
import textwrap
import time

import pytest

from caps import capped
from cpu_harness import PLUGINS, can_make_container, read_until, running
from gpu_rig import NO_READER, PAUSE, PAUSED, Recording, Ring, Standin, child_of, end, launch, piped
from harness import BUILD, KERNLIGHT, ROOT, can_use_bpf, kernlight, total, wait_for
from pc_rig import stalls_in, workload
from profile_rig import PYTHON, SHIM, run, self_start, verdicts
from serving import serving

ON_GPU = """
import ctypes, os, sys, threading, time, standin_gpu as gpu
gpu.start()
def timed(act):
    start = time.monotonic()
    act()
    print(time.monotonic() - start, flush=True)
def launch_in_vain(count):
    for _ in range(count):
        gpu.driver.standin_set_quirk(6), gpu.kernel("vanished", 0, stream)
def open_window():
    gpu.kernel("first", 1e-6), gpu.synchronize(), ctypes.CDLL("libcupti.so").cuptiActivityFlushAll(0)
stream = gpu.new_stream()
"""
# A thread is held in the middle of taking its stack, by a filter whose listener never answers.
HELD_WALKER = """
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>
#include "inject/raw_call.h"
static _Atomic int listener;
static void *spin(void *unused)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_prctl, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_USER_NOTIF), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW) };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    listener = RAW_CALL(SYS_seccomp, 1, SECCOMP_FILTER_FLAG_NEW_LISTENER, (&(struct sock_fprog){ 4, steps }));
    for (;;) continue;
}
int main(int count, char **arguments)
{
    void *library = dlopen(arguments[1], RTLD_NOW);
    struct timespec start, end;
    pthread_create(&(pthread_t){ 0 }, 0, spin, 0);
    while (!listener) usleep(1000);
    poll(&(struct pollfd){ listener, POLLIN }, 1, -1);
    clock_gettime(CLOCK_MONOTONIC, &start), dlclose(library), clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%f\\n", end.tv_sec - start.tv_sec + (end.tv_nsec - start.tv_nsec) / 1e9);
}
"""
CASES = {}


def case(function):
    CASES[function.__name__] = function


@pytest.fixture(scope="module")
def outcomes(request, tmp_path_factory):
    names = [item.callspec.params["name"] for item in request.session.items if item.module is request.module]
    folders = {name: tmp_path_factory.mktemp("timer") for name in names}
    # The commands inherit the cap's backstop, which counts untouched stacks.
    with capped(memory_mb=4000, cpu_s=30) as used, concurrent.futures.ThreadPoolExecutor(len(names)) as pool:
        started = {name: pool.submit(CASES[name], Standin(BUILD / "tests/standin", folders[name]), folders[name])
                   for name in names}
    assert used.memory_mb < 150
    return started


def script(text):
    return PYTHON, "-S", "-c", ON_GPU + textwrap.dedent(text)


@contextlib.contextmanager
def lasting(least_s, most_s):
    start = time.monotonic()
    yield
    assert least_s <= time.monotonic() - start < most_s


def record_gpu_alone(standin, text, *flags):
    command = "env", "-u", "LD_PRELOAD", *script(text + "\ngpu.synchronize()")
    return standin.record_command(*command, flags=["--no-bpf", *flags])


@case
def settling_waits_for_a_kernel_of_25_s(standin, folder):
    recording = record_gpu_alone(standin, "open_window(), gpu.kernel('long', 25)", "--gpu-like-agent")
    assert total(recording.select("--type", "gpu-busy")) == 25 * 10**9 + 1000


@case
def settling_waits_no_more_than_30_s(standin, folder):
    recording = record_gpu_alone(standin, "open_window(), gpu.kernel('long', 34)", "--gpu-like-agent")
    assert total(recording.stacks, "long") == 34 * 10**9 and recording.lost("came late") == 1
    assert 2e9 < total(recording.select("--type", "gpu-idle"), "[unknown]") < 8e9


@case
def settling_waits_no_longer_than_500000_records(standin, folder):
    recording = record_gpu_alone(standin, textwrap.dedent("""
        graph = gpu.Graph()
        with graph.capture() as captured:
            for _ in range(8000): gpu.kernel("k", 1e-8, captured)
        open_window(), gpu.kernel("long", 26), time.sleep(6), gpu.set_device(1)
        other = gpu.new_stream()
        for _ in range(100): graph.launch(other), time.sleep(0.05)
        gpu.set_device(0)"""), "--gpu-like-agent")
    assert total(recording.stacks, "long") == 26 * 10**9 and recording.lost("came late")


@case
def after_30_s_a_launch_still_waits_behind_16000_others(standin, folder):
    recording = record_gpu_alone(standin, "gpu.kernel('long', 33), launch_in_vain(16_000)")
    assert total(recording.stacks, "<module>", "long") == 33 * 10**9


@case
def after_30_s_a_launch_gives_way_to_16384_others(standin, folder):
    recording = record_gpu_alone(standin, "gpu.kernel('long', 33), launch_in_vain(16_400)")
    assert total(recording.stacks, "[no launch record]", "long") == 33 * 10**9


@case
def at_any_age_a_launch_gives_way_to_196608_others(standin, folder):
    recording = record_gpu_alone(standin, textwrap.dedent("""
        gpu.kernel("older", 25), launch_in_vain(1000), gpu.kernel("newer", 1), launch_in_vain(196_000)"""))
    assert total(recording.stacks, "[no launch record]", "older") == 25 * 10**9
    assert total(recording.stacks, "<module>", "newer") == 10**9


def held_back(standin, launches_at_once):
    """With a kernel that never ends, after 3 s of launches at some pace."""
    recording = standin.record_command(*script(f"""
        end = time.monotonic() + 3
        while time.monotonic() < end:
            [gpu.kernel("k", 1e-6) for _ in range({launches_at_once})], time.sleep(0.1)
        gpu.synchronize(), ctypes.CDLL("libcupti.so").cuptiActivityFlushAll(0), gpu.kernel("endless", 3600, stream)
        [gpu.kernel("k", 1e-6) for _ in range(2000)], time.sleep(3), os._exit(0)"""))
    return recording.lost("launches without a kernel")


@case
def a_buffer_holds_back_35_records_when_launches_are_few(standin, folder):
    assert 30 <= held_back(standin, 1) <= 40


@case
def a_buffer_holds_back_570_records_when_launches_are_many(standin, folder):
    assert 500 <= held_back(standin, 2000) <= 600


@case
def a_wait_is_stalled_after_2_s(standin, folder):
    recording = standin.record_command(*script("""
        def brief(): gpu.kernel("k", 1.2), gpu.synchronize(), time.sleep(1.2)
        def stuck(): gpu.kernel("k", 5), gpu.synchronize(), time.sleep(5)
        brief(), brief(), stuck()"""))
    stalled = recording.select("--type", "stalled")
    assert total(stalled, "stuck", "[still in sync]") and total(stalled, "stuck", "[sleep]", "[still blocked]")
    assert not total(stalled, "brief", "[still in sync]") + total(stalled, "brief", "[still blocked]")


@case
def tracing_stops_after_30_s_with_no_reader(standin, folder):
    with lasting(30, 40), standin.serve() as process:
        launch(process, 1)
        Ring(process.pid).await_mode(NO_READER)


@case
def a_ring_passes_to_another_reader_after_10_s_of_silence(standin, folder):
    if not can_use_bpf():
        pytest.skip("needs root and a kernel with BTF")
    with standin.serve() as process:
        launch(process, 1)
        ring = Ring(process.pid)
        with standin.recorder("-p", process.pid) as first:
            wait_for(ring.is_held, "the first reader")
            owner = ring.word(328)
            first.send_signal(signal.SIGSTOP)
            with lasting(9, 18), piped([KERNLIGHT, "record", "-p", str(process.pid), "-o", folder / "2.klight"], None):
                wait_for(lambda: ring.word(328) != owner, "the second reader")
            first.send_signal(signal.SIGCONT)
            end(first, signal.SIGINT)
    assert Recording(standin.file).lost("another reader took the ring") == 1


@case
def a_flush_that_hangs_costs_one_unload_1_s_and_the_exit_5_s(standin, folder):
    command = script("""
        def unload():
            module = ctypes.c_void_p()
            gpu.driver.cuModuleLoadData(ctypes.byref(module), b""), gpu.kernel("k", 1e-6)
            timed(lambda: gpu.driver.cuModuleUnload(module))
        unload(), unload(), print(time.monotonic())""")
    first_s, second_s, ended = map(float, standin.run_injected(*command, STANDIN_HUNG_FLUSH="1").stdout.split())
    assert 1 <= first_s < 3 and second_s < 0.9 and 5 <= time.monotonic() - ended < 9


@case
def an_exit_waits_2_s_for_a_reader_that_has_stopped(standin, folder):
    with standin.recorder("--no-bpf", "--", "sh", "-c", f"'{standin.workload}' serve; echo ended") as reader:
        launch(reader, 1)
        wait_for(Ring(int(open(f"/proc/{child_of(reader)}/task/{child_of(reader)}/children").read())).is_held, "it")
        reader.send_signal(signal.SIGSTOP)
        launch(reader, 1)
        with lasting(2, 6):
            reader.stdin.close()
            assert reader.stdout.readline() == "ended\n"


@case
def pid_1_waits_2_s_at_its_exit_for_a_reader_that_has_stopped(standin, folder):
    if not can_make_container():
        pytest.skip("needs root, to make a namespace")
    shell = "unshare --pid --fork bash -c 'echo ready; read line'; echo ended"
    with standin.recorder("--no-bpf", "--", "sh", "-c", shell) as reader:
        assert reader.stdout.readline() == "ready\n"
        reader.send_signal(signal.SIGSTOP)
        with lasting(2, 6):
            reader.stdin.close()
            assert reader.stdout.readline() == "ended\n"


@case
def a_fork_waits_a_fifth_of_a_second_for_a_launch_that_waits_for_the_loader(standin, folder):
    command = script("""
        gpu.kernel("k", 1e-6)
        is_held, may_end = threading.Event(), threading.Event()
        hold = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: (is_held.set(), may_end.wait())[1])
        def launch(): gpu.kernel("k", 1e-6), began.set(), is_held.wait(), gpu.kernel("k", 1e-6)
        began, launcher = threading.Event(), threading.Thread(target=launch)
        launcher.start(), began.wait()
        threading.Thread(target=ctypes.CDLL(None).dl_iterate_phdr, args=(hold, None)).start()
        is_held.wait(), time.sleep(2)
        timed(lambda: os.fork() or os._exit(0))
        may_end.set()""")
    assert 0.2 <= float(standin.run_injected(*command).stdout) < 2


@case
def a_dlclose_waits_a_fifth_of_a_second_for_a_stack(standin, folder):
    subprocess.run(["gcc", "-pthread", f"-I{ROOT}/src", "-o", folder / "held", "-xc", "-", "-ldl"], input=HELD_WALKER,
                   text=True, check=True)
    assert 0.2 <= float(standin.record_command(folder / "held", PLUGINS[0]).output) < 2


@case
def a_pause_waits_a_second_for_work_and_counts_what_still_runs(standin, folder):
    command = script("gpu.kernel('endless', 3600), print(flush=True), sys.stdin.read()")
    with standin.recorder("--no-bpf", "--", *command) as reader:
        reader.stdout.readline()
        ring = Ring(child_of(reader))
        with lasting(1, 5):
            reader.send_signal(PAUSE)
            ring.await_mode(PAUSED)
        end(reader)
    assert Recording(standin.file).lost("at exit or at a pause") == 1


def cubin_of_one_function(folder):
    path = folder / "k.cubin"
    subprocess.run(["gcc", "-c", "-o", path, "-xc", "-"], input="void k(void) {}", text=True, check=True)
    contents = bytearray(path.read_bytes())
    struct.pack_into("<H", contents, 18, 190)
    path.write_bytes(contents)
    return path


def with_endless_disassembler(standin, folder):
    (tool := folder / "nvdisasm").with_suffix(".c").write_text("int pause(void); int main(void) { pause(); }")
    subprocess.run(["gcc", "-o", tool, tool.with_suffix(".c")], check=True)
    return standin.environment(PATH=f"{folder}:{os.environ['PATH']}")


SAMPLES = {"k": [["k", "wait", 16, 1]]}


@case
def the_end_of_a_recording_waits_15_s_for_a_function_to_be_read(standin, folder):
    command, environment = workload(cubin_of_one_function(folder), SAMPLES), with_endless_disassembler(standin, folder)
    with lasting(15, 28):
        kernlight("record", "--no-bpf", "--pc-sampling", "-o", standin.file, "--", *command, env=environment)
    counts, warnings = stalls_in(standin.file)
    assert sum(counts.values()) == 4 and "4 PC samples without SASS" in warnings


@case
def reading_a_function_is_given_up_after_30_s(standin, folder):
    command = workload(cubin_of_one_function(folder), SAMPLES, "endless")
    flags = "--no-bpf", "--pc-sampling", "-o", standin.file, "-d", "35s"
    with running(KERNLIGHT, "record", *flags, "--", *command, env=with_endless_disassembler(standin, folder),
                 stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as reader:
        read_until(reader.stderr, "no longer being recorded")
    assert "reading the cubin took too long" in stalls_in(standin.file)[1]


@case
def pc_sampling_stops_30_s_after_its_reader_was_killed(standin, folder):
    command = workload(cubin_of_one_function(folder), SAMPLES, "endless")
    with running(KERNLIGHT, "record", "--no-bpf", "--pc-sampling", "-o", standin.file, "--", *command,
                 env=standin.environment(), stdout=subprocess.PIPE) as reader:
        read_until(reader.stdout, "sampled")
        wait_for(Ring(child_of(reader)).is_held, "the reader")
        with lasting(28, 40):
            reader.kill()
            assert reader.stdout.readline() == "plain\n"


def shim_with_a_reader_that_hangs(folder):
    (folder / "kernlight").write_text("#!/bin/sh\nexec sleep 600\n")
    (folder / "kernlight").chmod(0o755)
    return shutil.copy(SHIM, folder)


@case
def a_match_waits_10_s_for_its_reader(standin, folder):
    variables = self_start(folder, "echo", shim=shim_with_a_reader_that_hangs(folder))
    with lasting(10, 12.9):
        assert run(folder, variables, "/bin/echo", "ran").stdout == "ran\n"
    assert ("failed", "the reader was not ready within 10 s") in verdicts(folder)


@case
def a_process_that_did_not_match_waits_3_s_for_the_closest_to_be_shown(standin, folder):
    with lasting(2 + 3, 9):
        run(folder, self_start(folder, "never", shim=shim_with_a_reader_that_hangs(folder)), "sleep", 2)


@case
def an_exit_waits_15_s_for_a_self_started_reader(standin, folder):
    with running("bash", "-c", "echo ready; read line", cwd=folder, env={**os.environ, **self_start(folder, "ready")},
                 stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        keeper = child_of(process)
        os.killpg(keeper, signal.SIGSTOP)
        try:
            with lasting(15, 22):
                process.stdin.close()
                process.wait(60)
        finally:
            os.killpg(keeper, signal.SIGKILL)


@case
def work_that_outlasts_a_capture_range_by_seconds_is_reported_as_lost(standin, folder):
    command = script("""
        gpu.driver.cuProfilerStart(), open_window(), gpu.kernel("long", 8), gpu.driver.cuProfilerStop()
        gpu.synchronize()""")
    kernlight("profile", "--no-bpf", "-c", "cudaProfilerApi", "-o", standin.file, *command, env=standin.environment())
    recording = Recording(standin.file)
    assert total(recording.stacks) == 1000 and recording.lost("without a kernel") == 1


@case
def beside_captures_a_file_waits_25_s_for_work_that_never_ends(standin, folder):
    with serving("server", "--data-dir", folder / "data") as server:
        variables = self_start(folder, "endless", "-d 3 -o own", KERNLIGHT_SERVER=server.address)
        with lasting(3 + 25, 3 + 35), running(*script("gpu.kernel('endless', 3600), gpu.synchronize()"), cwd=folder,
                                              env=standin.environment(**variables), stderr=subprocess.PIPE) as process:
            read_until(process.stderr, "wrote own.klight")
    assert Recording(folder / "own.klight").lost("CUPTI still held some") == 1


@pytest.mark.clocked
@pytest.mark.parametrize("name", CASES)
def test_timer(outcomes, name):
    outcomes[name].result()
