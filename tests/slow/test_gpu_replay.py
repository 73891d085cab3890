"""Traces from real GPUs, played through the stand-in's CUPTI and the real library, give the totals that they hold.

Calls enter and return, and work starts and ends, at the trace's own nanoseconds, so the split of idle time into host,
[queued] and [unknown] comes out too. What a replay cannot reproduce is the host's own state: its stacks, and whether a
thread was blocked or busy. NVTX ranges, and calls that neither run work nor wait, are left out.
"""

import json
from collections import Counter

import pytest

import replays
from gpu_rig import Standin
from harness import BUILD, total
from public_data import COPIES, LAUNCHLESS_KERNELS, TRACE_TOTALS, kernels, real_trace
from traces import call, pytorch_trace, work


def copies(stacks):
    return [(frames, value) for frames, value in stacks if frames[-1].startswith("memcpy ")]


def call_in(frames):
    return next((name.removeprefix("via_") for name in frames if name.startswith("via_")), frames[-2])


def summed(pairs):
    sums = Counter()
    for key, value in pairs:
        sums[key] += value
    return sums


def replay(trace, folder):
    """Holds the recording to the trace, and returns its stacks by type."""
    standin = Standin(BUILD / "tests/standin", folder)
    recording = standin.record_command(BUILD / "tests/standin/gpu-replay", *trace.write(folder / "scripts"))
    types = {kind: recording.select("--type", kind) for kind in ["gpu", "gpu-calls", "gpu-bytes", "gpu-idle"]}
    launches = [(trace.launch_of(piece), piece.end - piece.start) for piece in trace.work]
    assert summed((call_in(frames), value) for frames, value in types["gpu"]) == summed(
        (launch.name if launch else "[no launch record]", time) for launch, time in launches)
    for thread, time in summed((launch.thread, time) for launch, time in launches if launch).items():
        assert total(recording.select("--type", "gpu", "--where", f'{{thread="{thread}"}}')) == time
    for device, time in summed((piece.device, piece.end - piece.start) for piece in trace.work).items():
        assert total(recording.select("--type", "gpu", "--where", f'{{gpu="{device}"}}')) == time
    assert total(types["gpu-calls"]) == len(trace.work)
    assert total(types["gpu-bytes"]) == sum(piece.size for piece in trace.work)
    causes, tied = trace.idle()
    idle = summed(("host" if frames[-1].startswith("[host ") else frames[-1], value)
                  for frames, value in types["gpu-idle"])
    assert sum(idle.values()) == sum(causes.values())
    assert {cause: idle[cause] for cause in causes} == pytest.approx(causes, rel=0, abs=tied)
    if waits := [wait.end - wait.start for wait in trace.calls if wait.waits]:
        assert total(recording.select("--type", "gpu-sync"), "play") == sum(waits)
    launchless = sum(not launch for launch, _ in launches)
    assert recording.lost("no launch was recorded") == sum(count for count, _ in recording.losses) == launchless
    return types


def test_a_made_up_trace_gives_its_totals(tmp_path):
    made_up = pytorch_trace()
    made_up["traceEvents"] += [call("cudaGraphLaunch", 760, 770.125, 6), work("kernel", "node", 780, 790, 6),
                               work("gpu_memcpy", "Memcpy DtoD (Device -> Device)", 795, 800, 6, bytes=64)]
    types = replay(replays.from_pytorch(json.dumps(made_up)), tmp_path)
    assert (total(kernels(types["gpu-calls"])), total(types["gpu"]), total(types["gpu-bytes"])) == (4, 246_000, 4176)
    assert total(types["gpu"], "via_cudaMemcpyAsync", "memcpy DtoH (pageable)") == 10_000
    assert total(types["gpu"], "via_cudaGraphLaunch") == 15_000
    assert summed((frames[-1], value) for frames, value in types["gpu-idle"]) == {
        "[host in sync]": 20_000, "[host busy]": 329_125, "[queued]": 34_875, "[unknown]": 50_000}


@pytest.mark.parametrize("name", [name for name, (kernel_count, *_) in TRACE_TOTALS.items() if kernel_count])
def test_a_real_trace_gives_its_published_totals(name, tmp_path):
    trace = replays.read(real_trace(name), tmp_path)
    types = replay(trace, tmp_path)
    count, kernel_ns, gpu_ns, idle_ns, split = TRACE_TOTALS[name]
    counts, times, idle = types["gpu-calls"], types["gpu"], types["gpu-idle"]
    assert (total(kernels(counts)), total(kernels(times)), total(times)) == (count, kernel_ns, gpu_ns)
    if idle_ns:
        assert total(idle) == idle_ns
        queued, unknown = (100 * total(idle, note) / idle_ns for note in ["[queued]", "[unknown]"])
        assert [100 - queued - unknown, queued, unknown] == pytest.approx(split, abs=0.1)
    if name in COPIES:
        assert (total(copies(counts)), total(copies(types["gpu-bytes"]))) == COPIES[name]
    if name in LAUNCHLESS_KERNELS:
        assert total(kernels(counts), "[no launch record]") == LAUNCHLESS_KERNELS[name]
