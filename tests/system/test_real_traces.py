"""Public traces from real GPUs, against totals that were worked out from them with exact decimals."""

import pytest

from harness import folded, kernlight, total
from public_data import COPIES, LAUNCHLESS_KERNELS, TRACE_TOTALS, kernels, real_trace


def leaves(stacks, *prefixes):
    return sum(value for frames, value in stacks if frames[-1].startswith(prefixes))


def check(name, *source):
    count, kernel_ns, gpu_ns, idle_ns, split = TRACE_TOTALS[name]
    time, calls, idle = (folded(*source, "--type", kind) for kind in ("gpu", "gpu-calls", "gpu-idle"))
    assert (total(kernels(calls)), total(kernels(time)), total(time)) == (count, kernel_ns, gpu_ns)
    assert idle_ns in (None, total(idle))
    if split:
        found = [100 * leaves(idle, note) / idle_ns for note in ("[host ", "[queued]", "[unknown]")]
        assert found == pytest.approx(split, abs=0.1)
    if name in COPIES:
        assert (leaves(calls, "memcpy "), leaves(folded(*source, "--type", "gpu-bytes"), "memcpy ")) == COPIES[name]
    if name in LAUNCHLESS_KERNELS:
        assert total(kernels(calls), "[no launch record]") == LAUNCHLESS_KERNELS[name]


@pytest.mark.parametrize("name", TRACE_TOTALS)
def test_totals_and_idle_split_directly_and_through_a_server(name, server):
    check(name, real_trace(name))
    kernlight("import", real_trace(name), "--server", server.address)
    check(name, "--server", server.address)
