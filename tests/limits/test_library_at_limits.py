"""The injected library and the reader of its rings, past their stated limits."""

import shutil
import textwrap

import pytest

from caps import capped
from cpu_harness import PLUGINS, UNHARMED
from gpu_rig import Standin
from harness import BUILD, folded, kernlight, total

ON_GPU = "import ctypes, sys, standin_gpu as gpu\ngpu.start()\n"
DEEP = "import sys\nsys.setrecursionlimit(20000)\ndef down(n, act): return down(n - 1, act) if n else act()\n"


@pytest.fixture
def standin(tmp_path):
    return Standin(BUILD / "tests/standin", tmp_path)


def on_gpu(standin, script, memory_mb=150):
    with capped(memory_mb, cpu_s=60):
        script = ON_GPU + textwrap.dedent(script) + "\ngpu.synchronize()"
        return standin.record_command("/usr/bin/python3", "-c", script)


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
