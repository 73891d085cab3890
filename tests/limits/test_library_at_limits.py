"""The injected library and the reader of its rings, past their stated limits."""

import re
import resource
import shutil
import subprocess
import textwrap
from pathlib import Path

import pytest

from caps import capped
from cpu_harness import PLUGINS, UNHARMED, can_make_container, read_until, running
from gpu_rig import Recording, Ring, end, is_ring, launch
from harness import KERNLIGHT, folded, kernlight, total, wait_for
from leaping import LeapingClock
from profile_rig import spans

ON_GPU = "import ctypes, sys, standin_gpu as gpu\ngpu.start()\n"
DEEP = "import sys\nsys.setrecursionlimit(20000)\ndef down(n, act): return down(n - 1, act) if n else act()\n"
# By its mapping, since to close a descriptor of the ring would give up the library's lock.
PACED = """
import time
ring = int(next(line for line in open("/proc/self/maps") if "kernlight-ring" in line).split("-")[0], 16)
def word(offset): return ctypes.c_uint64.from_address(ring + offset).value
def await_room():
    deadline = time.monotonic() + 30
    while word(64) - word(320) > 16 << 20:
        assert time.monotonic() < deadline
        time.sleep(0.01)
"""
GPU_ALONE = "env", "-u", "LD_PRELOAD", "/usr/bin/python3", "-c"


def on_gpu(standin, script, memory_mb=150, prefix=()):
    with capped(memory_mb, cpu_s=60):
        script = ON_GPU + textwrap.dedent(script) + "\ngpu.synchronize()"
        return standin.record_command(*prefix, "/usr/bin/python3", "-c", script)


def on_host(path, *command, memory_mb=150):
    with capped(memory_mb, cpu_s=120):
        return kernlight("record", "--no-bpf", "-o", path, "--", *command, timeout=900).stderr


def test_ten_thousand_python_frames_are_cut_and_marked(standin):
    recording = on_gpu(standin, DEEP + "down(10000, lambda: gpu.kernel('deep', 1e-6))")
    [(frames, value)] = recording.stacks
    assert value == 1000 and 1000 < frames.count("down") <= 1024 and any("[cut" in name for name in frames)
    assert recording.lost("GPU stacks cut") == 1


def test_ranges_past_every_limit(standin):
    if not (standin.libraries / "libranges.so").exists():
        pytest.skip("needs NVTX's headers beside CUDA's")
    recording = on_gpu(standin, """
        nvtx = ctypes.CDLL("libranges.so")
        nvtx.standin_range_push(b"x" * 2550), gpu.kernel("long", 1e-6), nvtx.standin_range_pop()
        for number in range(160000):
            nvtx.standin_range_push_registered(b"name %d" % number)
            if number in (12000, 159999):
                gpu.kernel(f"registered_{number}", 1e-6)
            nvtx.standin_range_pop()
        for number in range(10240):
            nvtx.standin_range_start(b"request")
        gpu.kernel("started", 1e-6)""", memory_mb=300)
    roots = {frames[-1]: frames[1:frames.index("_start")] for frames, _ in recording.stacks}
    assert roots == {"long": ["x" * 255], "registered_12000": ["name 12000"], "registered_159999": ["[unnamed range]"],
                     "started": ["request"] * 32}
    assert recording.lost("too many were open") == 10240 - 32


def test_a_kernel_with_ten_times_the_longest_name_keeps_its_time(standin):
    [(frames, value)] = on_gpu(standin, "gpu.kernel('k' * 163840, 1e-6)").stacks
    assert value == 1000 and 16000 < len(frames[-1]) <= 16384


def test_a_hundred_thousand_stacks_and_kernels_keep_the_total(standin):
    recording = on_gpu(standin, """
        for number in range(100000):
            exec(f"def f{number}(): gpu.kernel('k{number % 20000}', 1e-6)\\nf{number}()")""", memory_mb=400)
    assert total(recording.stacks) + 1000 * recording.lost("GPU kernels lost") == 100000 * 1000


def test_more_gpu_processes_than_a_reader_takes(standin):
    script = textwrap.dedent("""
        import subprocess, sys
        def start(): return subprocess.Popen([sys.argv[1], "serve"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        workers = [start() for _ in range(300)]
        for worker in workers: worker.stdin.write(b"1\\n"), worker.stdin.flush(), worker.stdout.readline()
        for worker in workers: worker.stdin.close(), worker.wait()""")
    with capped(memory_mb=200, cpu_s=120):
        command = ["env", "-u", "LD_PRELOAD", "/usr/bin/python3", "-c", script, standin.workload]
        recording = standin.record_command(*command)
    refused = recording.lost("at most 256")
    assert refused and total(recording.stacks) == 1000 * (300 - refused) >= 256_000


def test_more_threads_than_are_sampled(tmp_path):
    # The command inherits the cap's backstop, which counts untouched stacks.
    command = ["sh", "-c", 'ulimit -s 256; exec "$@"', "sh", UNHARMED, "crowd", 0, 4500]
    with capped(memory_mb=4000, cpu_s=120) as used:
        messages = kernlight("record", "--no-bpf", "-o", tmp_path / "out.klight", "--", *command, timeout=900).stderr
    assert used.memory_mb < 150
    assert f"{4501 - 4096} threads not sampled" in messages
    assert total(folded(tmp_path / "out.klight", "--type", "off-cpu"), "gather", "[lock]")


def test_more_shared_objects_than_are_listed(tmp_path):
    for number in range(2200):
        shutil.copy(PLUGINS[0], tmp_path / f"{number}.so")
    script = textwrap.dedent("""
        import ctypes, sys
        libraries = [ctypes.CDLL(f"{sys.argv[1]}/{number}.so") for number in range(2200)]
        def run(library, seconds): library.plugin_run(ctypes.c_double(seconds))
        def first(): run(libraries[0], 0.2)
        def last(): run(libraries[-1], 0.2)
        def many(): [run(library, 0.012) for library in libraries[:900]]
        first(), last(), many()""")
    on_host(tmp_path / "out.klight", "/usr/bin/python3", "-c", script, tmp_path)
    stacks = folded(tmp_path / "out.klight")
    assert total(stacks, "first", "first_leaf") and total(stacks, "last", "[generated code]")
    assert total(stacks, "many", "first_leaf") and total(stacks, "many", "[unknown code]")


@pytest.mark.clocked
def test_more_processes_than_are_sampled(tmp_path):
    """A process that finds the reader too busy offers its ring again only when it next runs, which here is its end."""
    script = textwrap.dedent("""
        import os
        ends, tells = os.pipe()
        replies, answers = os.pipe()
        for _ in range(2200):
            os.posix_spawn("/bin/sh", ["sh", "-c", "echo; read line"], os.environ,
                           file_actions=[(os.POSIX_SPAWN_DUP2, ends, 0), (os.POSIX_SPAWN_DUP2, answers, 1)])
            os.read(replies, 1)
        os.close(tells)
        for _ in range(2200): os.wait()""")
    messages = on_host(tmp_path / "out.klight", "/usr/bin/python3", "-c", script, memory_mb=400)
    assert "processes not sampled: at most 2048 are read at once" in messages


def test_work_on_devices_past_64_keeps_its_time_and_is_counted(standin, monkeypatch):
    monkeypatch.setenv("STANDIN_DEVICES", "80")
    recording = on_gpu(standin, """
        for device in range(80):
            gpu.set_device(device), gpu.kernel(f"on_{device}", 1e-6), gpu.synchronize()""")
    assert total(recording.stacks) == 80_000 and recording.lost("more than the limit of 64 devices") == 16
    for device in 0, 62:
        [(frames, _)] = recording.select("--type", "gpu", "--where", f'{{gpu="{device}"}}')
        assert frames[-1] == f"on_{device}"
    assert total(recording.select("--type", "gpu", "--where", '{gpu="63"}')) == 17_000


@pytest.mark.parametrize("size, is_demangled", [(8192, True), (8193, False)])
def test_a_kernels_name_stays_mangled_past_8192_bytes(standin, size, is_demangled):
    words = "".join(f"13Parameter{number:04}" for number in range(540))
    padding = size - len(f"_Z6kernelI{words}00Evv")
    [(frames, _)] = on_gpu(standin, f"gpu.kernel('_Z6kernelI{words}{padding}{'x' * padding}Evv', 1e-6)").stacks
    assert frames[-1].startswith("_Z6") != is_demangled


def test_past_1024_started_ranges_have_no_span_and_are_counted(standin):
    if not (standin.libraries / "libranges.so").exists():
        pytest.skip("needs NVTX's headers beside CUDA's")
    recording = on_gpu(standin, """
        import threading
        nvtx, started = ctypes.CDLL("libranges.so"), []
        nvtx.standin_range_start.restype = ctypes.c_uint64
        for _ in range(400):
            thread = threading.Thread(target=lambda: started.extend(map(nvtx.standin_range_start, [b"open"] * 25)))
            thread.start(), thread.join()
        gpu.kernel("k", 1e-6), [nvtx.standin_range_end(ctypes.c_uint64(each)) for each in started]""")
    assert [span["name"] for span in spans(recording.path)].count("open") == 1024
    assert recording.lost("too many were open") == 10_000 - 1024


@pytest.mark.parametrize("file_bytes, ring_bytes", [
    ("unlimited", 16 << 20), ((16 << 20) + 8191, 8 << 20), (264 << 10, 256 << 10), ((264 << 10) - 1, None)])
def test_with_no_reader_a_ring_fills_at_152_bytes_a_launch_and_counts_the_rest(standin, file_bytes, ring_bytes):
    with capped(150, cpu_s=60, programs=["gpu-workload"]), standin.serve("prlimit", f"--fsize={file_bytes}") as process:
        launch(process, 1)
        if not ring_bytes:
            assert not any(map(is_ring, Path(f"/proc/{process.pid}/fd").iterdir()))
            return end(process)
        ring = Ring(process.pid)
        ring.await_flush()
        before = ring.word(64)
        launch(process, 1000), ring.await_flush()
        assert (ring.word(64) - before) // 1000 == 152
        for _ in range(200):
            launch(process, 1000)
        end(process)
    lost_kernels = ring.word(192 + 8)
    assert len(ring.bytes) == 8192 + ring_bytes and ring.word(64) <= ring_bytes
    assert 201_001 - lost_kernels == pytest.approx(ring_bytes / 152, rel=0.08, abs=1200)


def test_a_recorded_commands_ring_has_64_mib(standin):
    recording = on_gpu(standin, """
        import os
        files = [f"/proc/self/fd/{fd}" for fd in range(3, 64)]
        print(*(os.stat(file).st_size for file in files if "kernlight-ring" in os.path.realpath(file)))""")
    assert int(recording.output) == 8192 + (64 << 20)


def test_what_the_library_adds_to_a_process(standin):
    script = ON_GPU + textwrap.dedent("""
        import os, re, threading
        def held(): return int(re.search(r"RssAnon:\\s*(\\d+)", open("/proc/self/status").read())[1])
        def work(): gpu.kernel("k", 1e-6), ready.wait(), threading.Event().wait()
        gpu.kernel("k", 1e-6), print(len(os.listdir("/proc/self/fd")), held())
        print(sum(open(f"/proc/self/task/{id}/comm").read() == "kernlight\\n" for id in os.listdir("/proc/self/task")))
        ready = threading.Barrier(101)
        for _ in range(100): threading.Thread(target=work, daemon=True).start()
        ready.wait(), print(held())""")
    command = "/usr/bin/python3", "-c", script
    alone = subprocess.check_output(command, env=standin.environment()).split()
    files, first_kib, threads, crowded_kib = (
        int(ours) - int(its) for ours, its in zip(standin.run_injected(*command).stdout.split(), alone))
    assert (files, threads) == (1, 1) and first_kib < 2560 and crowded_kib - first_kib < 100 * 512


def test_stacks_past_the_readers_memory_keep_the_total(standin):
    """The stacks part at their roots, so that they share nothing."""
    script = ON_GPU + DEEP + PACED + textwrap.dedent("""
        for number in range(8000):
            exec(f"def f{number}(): down(900, lambda: gpu.kernel('k', 1e-6))\\nf{number}()"), await_room()
        gpu.synchronize(), print(word(344) & 0xffffffff)""")
    with capped(memory_mb=250, cpu_s=60):
        result = kernlight("record", "--no-bpf", "-o", standin.file, "--", *GPU_ALONE, script,
                           env=standin.environment(), timeout=600)
    assert int(result.stdout) >= 1 and "8.00 ms of GPU work" in result.stderr
    assert "pieces of idle GPU time without a stack" in result.stderr


def test_work_past_4_million_unsettled_pieces_keeps_its_time_and_is_counted(standin, tmp_path):
    """The reader's clock is 28 s behind, so that nothing is settled before the end."""
    script = ON_GPU + PACED + textwrap.dedent("""
        graph = gpu.Graph()
        with graph.capture() as stream:
            for _ in range(8000): gpu.kernel("k", 1e-8, stream)
        for _ in range(600):
            graph.launch(), gpu.synchronize(), await_room()""")
    clock = LeapingClock(tmp_path)
    clock.leap(-28)
    with capped(memory_mb=300, cpu_s=60):
        result = kernlight("record", "--no-bpf", "--gpu-like-agent", "-o", standin.file, "--", *GPU_ALONE, script,
                           env=clock.environment | standin.environment())
    assert total(Recording(standin.file).stacks) == 4_800_000 * 10
    left_out = int(re.search(r"(\d+) records left out of the idle analysis: too many", result.stderr)[1])
    assert 0 < left_out < 4_802_000 - 4 * 2**20


def test_a_launch_through_more_than_512_shared_objects_keeps_its_stack(standin, tmp_path):
    for number in range(600):
        shutil.copy(standin.libraries / "libfirst.so", tmp_path / f"{number}.so")
    stacks = on_gpu(standin, f"""
        launch = ctypes.CFUNCTYPE(None)(lambda: gpu.kernel("k", 1e-6))
        for number in range(600):
            entry = ctypes.c_void_p.in_dll(ctypes.CDLL(f"{tmp_path}/{{number}}.so"), "plugin_entry")
            ctypes.CFUNCTYPE(None, ctypes.c_void_p)(entry.value)(launch)""").stacks
    assert 490_000 < total(stacks, "first_plugin", "k") < 512_000
    assert total(stacks, "first_plugin", "k") + total(stacks, "<module>", "[unknown code]", "k") == 600_000


@pytest.mark.skipif(not can_make_container(), reason="needs root, for a clock that has run for 30 days")
def test_work_of_more_than_30_days_is_counted_as_lost(standin):
    recording = on_gpu(standin, """
        for name, seconds in ("month", 30 * 86400), ("longer", 30 * 86400 + 1):
            gpu.driver.standin_set_times(ctypes.c_int64(1), ctypes.c_int64(1 + seconds * 10**9)), gpu.kernel(name, 0)
        """, prefix=["unshare", "--time", "--fork", "--monotonic", 40 * 86400])
    assert total(recording.stacks) == total(recording.stacks, "month") == 30 * 86400 * 10**9
    assert recording.lost("no valid times") == 1


@pytest.mark.bpf
@pytest.mark.parametrize("files, is_found", [(65_500, True), (65_600, False)])
def test_a_ring_is_looked_for_among_65536_descriptors(standin, files, is_found):
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 70_000:
        pytest.skip("needs a hard limit of 70,000 descriptors")
    script = f"import os\n[os.dup(0) for _ in range({files})]\n{ON_GPU}print(flush=True), sys.stdin.read()"
    with standin.injected("prlimit", "--nofile=70000", "/usr/bin/python3", "-c", script) as process:
        process.stdout.readline()
        with capped(150, cpu_s=30):
            messages = kernlight("record", "-p", process.pid, "-d", "1s", "-o", standin.file).stderr
    assert ("no ring could be opened" in messages) != is_found


@pytest.mark.bpf
def test_a_process_with_no_ring_is_reported_after_60_s(standin, tmp_path):
    clock = LeapingClock(tmp_path)
    with capped(150, cpu_s=30), standin.serve("prlimit", "--fsize=0") as process:
        launch(process, 1)
        with running(KERNLIGHT, "record", "-p", process.pid, "-o", standin.file, env=clock.environment,
                     stderr=subprocess.PIPE) as reader:
            read_until(reader.stderr, "recording")

            def is_reported_after(seconds):
                for step in 0, seconds, 0:
                    clock.leap(step)
                    size = standin.file.stat().st_size
                    wait_for(lambda: standin.file.stat().st_size > size, "a batch")
                return "no ring could be opened" in kernlight("query", standin.file).stderr

            assert not is_reported_after(45) and is_reported_after(15)
