"""Idle time on the stand-in, past the waits and the sizes of gaps that docs/reference/idle.md and views.md state."""

import time

import pytest

from agent_rig import running_agent
from caps import capped, capped_server
from capture_rig import await_state, begin
from gpu_rig import Ring, end, served, tell
from harness import total, wait_for
from serving import serving
from traces import read_spans

PYTHON = "/usr/bin/python3"
# Each line of its input is run as it comes.
OBEDIENT = """
import sys, standin_gpu as gpu
gpu.start()
print("ready", flush=True)
for line in sys.stdin:
    exec(line)
    print("done", flush=True)
"""


def gap_lengths(server, **source):
    return [span.end - span.start for span in read_spans(server.get("spans", **source)) if span.kind == "gap"]


@pytest.mark.bpf
def test_an_agent_settles_5_seconds_behind_and_waits_30_for_work_and_a_stall_is_over_a_second(standin, tmp_path):
    """Kernels take their time on the machine's own clock, which cannot be made to leap."""
    def run(code):
        print(code, file=workload.stdin, flush=True)
        assert workload.stdout.readline() == "done\n"

    with capped_server(tmp_path, memory_mb=200) as server, standin.injected(PYTHON, "-c", OBEDIENT) as workload:
        assert workload.stdout.readline() == "ready\n"
        with running_agent("--server", server.address, "--batch-interval", "500ms", pid=workload.pid):
            wait_for(Ring(workload.pid).is_held, "the agent")
            started_s = time.monotonic()
            run("gpu.kernel('brief', 1); gpu.synchronize()")
            wait_for(lambda: served(server, "gpu"), "the work")
            assert not total(served(server, "stalled"), "[still in sync]")
            run("gpu.kernel('slow', 33)")
            wait_for(lambda: served(server, "gpu-busy"), "time that is settled")
            assert time.monotonic() - started_s >= 5
            run("gpu.synchronize()")
            end(workload)
        assert total(served(server, "stalled"), "[still in sync]")
        assert total(served(server, "gpu"), "slow") == 33e9 and 26e9 < total(served(server, "gpu-busy")) < 33e9
        losses = server.get("losses")["losses"]
    assert [loss["count"] for loss in losses if "came late" in loss["what"]] == [1]


@pytest.mark.bpf
def test_an_agent_keeps_no_gap_of_under_20_microseconds_as_a_span(standin, tmp_path):
    with capped_server(tmp_path, memory_mb=200) as server, standin.injected(standin.steady) as workload:
        tell(workload, "launch", 2)
        with running_agent("--server", server.address, pid=workload.pid):
            wait_for(Ring(workload.pid).is_held, "the agent")
            capture = begin(server, duration_ms=1000)
            wait_for(lambda: tell(workload, "pace", 1000) is not None and "closed_ms" in server.get(
                f"captures/{capture['id']}"), "the capture's end")
        await_state(server, capture)
        gaps = gap_lengths(server, capture=capture["id"])
        idle_ns = server.get("top", type="gpu-idle", capture=capture["id"])["total"]
    # The capture's edges may cut the first and the last.
    assert all(gaps) and min(gaps[1:-1]) >= 20_000 and sum(gaps) < idle_ns


@pytest.mark.parametrize("launches, is_crowded", [(10_000, False), (150_000, True)])
def test_a_recording_keeps_short_gaps_until_100000_records_wait(standin, launches, is_crowded):
    with capped(memory_mb=400, cpu_s=30):
        with standin.recorder("--no-bpf", "--", standin.steady) as process:
            tell(process, "pace", launches)
            end(process)
        with serving("view", standin.file) as server:
            gaps, idle_ns = gap_lengths(server), server.get("top", type="gpu-idle")["total"]
    assert (min(gaps) >= 20_000, sum(gaps) < idle_ns) == (is_crowded, is_crowded)
