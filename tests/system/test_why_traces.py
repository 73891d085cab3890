"""`kernlight why` on other people's traces from real GPUs, against figures worked out here from their events."""

import gzip
import json

import pytest

from harness import kernlight
from public_data import real_trace


def findings(*names):
    reply = json.loads(kernlight("why", *map(real_trace, names), "--json").stdout)
    assert not reply["hangs"] and sum(each["time_ns"] for each in reply["findings"]) <= reply["window_ns"]
    return {each["kind"]: each for each in reply["findings"]}


def names(finding):
    return [frame["name"] for frame in finding["places"][0]["stack"]]


def covered_us(events):
    total, end = 0, 0
    for event in sorted(events, key=lambda each: each["ts"]):
        total += max(event["ts"] + event["dur"] - max(event["ts"], end), 0)
        end = max(end, event["ts"] + event["dur"])
    return total


def exposed_ns(name):
    events = json.load(gzip.open(real_trace(name)))["traceEvents"]
    work = [each for each in events if each.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset")]
    return 1000 * (covered_us(work) - covered_us(each for each in work if not each["name"].startswith("nccl")))


def test_a_cold_start_is_called_a_warm_up():
    """Its 12.9 s hold 66 ms of work; cudaFree alone takes 6.6 s, and the pageable copies only 56 ms."""
    found = findings("alexnet.json.gz")
    assert list(found) == ["host-stall"]
    stall = found["host-stall"]
    assert stall["share"] > 0.95 and "cudaFree" in names(stall) and "warm-up" in stall["advice"]


def test_eager_inference_is_launch_bound_at_a_line_outside_pytorch():
    found = findings("b200-python-stacks.json.gz")
    assert list(found) == ["launch-bound"]
    assert found["launch-bound"]["time_ns"] == pytest.approx(72_890_696, rel=0.01)
    assert found["launch-bound"]["places"][0]["frame"]["file"] == "vllm/model_executor/layers/utils.py"


def test_two_syncs_around_a_step_are_no_loop():
    assert list(findings("h100-qwen.json.gz")) == ["launch-bound"]


def test_graphs_are_not_told_to_use_graphs():
    found = findings("a100-graphs.json.gz")
    assert list(found) == ["queued", "exposed-collectives", "unknown"]
    assert "cudaGraphLaunch" in names(found["queued"])
    assert found["queued"]["time_ns"] == pytest.approx(0.87 * 793_037_000, rel=0.01)


def test_ranks_that_wait_alike_have_no_straggler():
    """They spend 396 and 379 ms of 1.2 s in NCCL."""
    ranks = ["ddp-rank0.json.gz", "ddp-rank1.json.gz"]
    found = findings(*ranks)
    assert "straggler" not in found
    assert found["exposed-collectives"]["time_ns"] == sum(map(exposed_ns, ranks))


def test_a_blocking_copy_that_repeats_is_a_sync_in_the_loop():
    """The export has 33 calls of cudaStreamSynchronize, which take 324.5 of its 598.5 ms."""
    found = findings("h100-two-ranks.sqlite.gz")
    assert list(found) == ["sync-in-loop"] and names(found["sync-in-loop"])[0] == "aten::to"
    assert "33 syncs for 54.2%" in found["sync-in-loop"]["detail"]


def test_a_trace_without_gpu_work_says_so():
    assert kernlight("why", real_trace("cpu-only.json.gz")).stdout.startswith("No GPU data")
