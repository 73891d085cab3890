"""PC sampling past the limits that docs/reference/pc-sampling.md states: each sample is kept, or counted as lost."""

import re
import textwrap

import pytest

from caps import capped
from gpu_rig import Standin
from harness import BUILD, kernlight, parse_folded, total

START = """
import ctypes, struct, time, stalls, standin_gpu as gpu
gpu.start()
def load(number=0, size=0):
    header = struct.pack("<4s3B9xHH4xQ8xQ10xHH2x", b"\\x7fELF", 2, 1, 1, 2, 190, number, 64 + size, 64, 1)
    module = ctypes.c_void_p()
    gpu.check(gpu.driver.cuModuleLoadData(ctypes.byref(module), header + bytes(size + 64)))
    return module
def launch(module, *offsets):
    stalls.launch(module, "k", [["k", "wait", offset, 1] for offset in offsets])
"""


@pytest.fixture
def sampled(tmp_path):
    """Gives the stacks of a script's PC samples, and the count of its losses that have some words."""
    standin = Standin(BUILD / "tests/standin", tmp_path)

    def record(script, memory_mb=150):
        command = "/usr/bin/python3", "-c", START + textwrap.dedent(script) + "\ngpu.synchronize()"
        # The command inherits the cap's backstop, which counts the untouched room of the stand-in's modules.
        with capped(memory_mb=4000, cpu_s=60) as used:
            standin.record_command(*command, flags=["--no-bpf", "--pc-sampling"])
        assert used.memory_mb < memory_mb
        result = kernlight("query", standin.file, "--type", "gpu-stall", "--format", "folded")
        losses = re.findall(r"warning: \S+: (\d+) (.*)", result.stderr)
        return parse_folded(result.stdout), lambda words: sum(int(count) for count, text in losses if words in text)

    return record


def test_ten_times_the_launch_stacks_of_one_kernel(sampled):
    stacks, _ = sampled("""
        module = load()
        for number in range(2550):
            exec(f"def f{number}(): launch(module, 16)\\nf{number}()")""")
    assert total(stacks) == 2550 and total(stacks, "[too many GPU stacks]") > 2000


def test_more_instructions_than_are_summed(sampled):
    stacks, lost = sampled("""
        module, context = load(), ctypes.c_void_p()
        gpu.check(gpu.driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
        for start in range(0, 300_000, 30_000):
            launch(module, *range(16 * start, 16 * (start + 30_000), 16)), gpu.synchronize()
            while ctypes.CDLL("libcupti.so").standin_has_pending_pcs(context) & 1:
                time.sleep(0.01)""", memory_mb=300)
    assert total(stacks) >= 262_144 and total(stacks) + lost("PC samples lost") == 300_000


def test_more_cubins_than_are_kept(sampled):
    stacks, lost = sampled("for number in range(8300): launch(load(number), 16)")
    assert total(stacks) + lost("PC samples lost") == 8300
    assert lost("without a source line") == total(stacks)
    assert lost("source line: the cubin has no function") == 256


def test_a_module_past_8192_is_not_known(sampled):
    _, lost = sampled("""
        modules = [load(number) for number in range(8300)]
        launch(modules[8191], 16), launch(modules[8192], 16, 32)""")
    assert lost("source line: the cubin has no function") == 1 and lost("source line: the library did not have") == 2


def test_the_workload_copies_and_the_reader_holds_256_mib_of_cubins(sampled):
    stacks, lost = sampled("""
        def held_mib(): return int(open("/proc/self/statm").read().split()[1]) * 4096 >> 20
        launch(load(), 16), gpu.synchronize()
        before = held_mib()
        modules = [load(number, 30 << 20) for number in range(1, 21)]
        assert 240 <= held_mib() - before - 20 * 30 <= 256 + 10
        for module in modules:
            launch(module, 16), gpu.synchronize()""", memory_mb=300)
    assert total(stacks) == 21 and lost("source line: the cubin has no function") == 1 + 8
    assert lost("source line: the code of all processes is over the limit of 256 MiB") == 12


def test_a_cubin_that_is_too_large_costs_only_its_lines(sampled):
    stacks, lost = sampled("launch(load(size=65 << 20), 16, 32)")
    assert total(stacks, "k", "[wait]") == 2 == lost("source line: the library did not have their cubin")


def test_contexts_past_64_are_not_sampled_and_that_is_said(sampled, monkeypatch):
    monkeypatch.setenv("STANDIN_DEVICES", "80")
    stacks, lost = sampled("""
        module = load()
        for device in range(80):
            gpu.set_device(device), launch(module, 16), gpu.synchronize()""")
    assert total(stacks) == 64 and lost("more than the limit of 64 contexts") == 1
