"""Timelines through the API, and the files that people open on the page."""

import collections
import contextlib
import gzip
import json
import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from capture_rig import call
from harness import encode_batches, wait_for
from public_data import real_trace
from recordings import batch, sample
from serving import serving
from traces import BASE_NS, STEP_STACKS, pytorch_trace, read_spans, write_database


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving("server", "--data-dir", tmp_path_factory.mktemp("spans")) as running:
        yield running


def open_file(server, content, **parameters):
    return call(server, "POST", "files", content, **parameters)["id"]


def test_gaps_lie_where_the_device_waited_and_have_the_idle_stacks(server):
    spans = read_spans(server.get("spans", capture=open_file(server, pytorch_trace())))
    gaps = [span for span in spans if span.kind == "gap"]
    assert [((gap.start - BASE_NS) // 1000, gap.name) for gap in gaps if gap.name != "[host busy]"] == [
        (200, "[queued]"), (220, "[host in sync]"), (550, "[queued]"), (700, "[unknown]")]
    stacks = collections.Counter()
    for gap in gaps:
        stacks[f"trainer{gap.stack}"] += gap.end - gap.start
    assert stacks == STEP_STACKS["gpu-idle"]
    assert [span.name for span in spans if span.kind == "collective"] == ["ncclDevKernel_AllReduce"]


def test_kernels_keep_their_launch_shapes(server, tmp_path):
    spans = read_spans(server.get("spans", capture=open_file(server, pytorch_trace())))
    assert {span.name: span.shape for span in spans if span.shape} == {"gemm": [2**31 - 1, 65535, 2, 1024, 1, 64]}
    export = open_file(server, write_database(tmp_path / "a.sqlite").read_bytes())
    spans = read_spans(server.get("spans", capture=export))
    assert [span.shape for span in spans if span.shape] == [[6, 5, 4, 3, 2, 1]]


def test_past_the_limit_the_shortest_spans_are_left_out_and_counted(server):
    opened = open_file(server, pytorch_trace())
    lengths = sorted((span.end - span.start for span in read_spans(server.get("spans", capture=opened))), reverse=True)
    for most in (1, 5, len(lengths) - 4):
        reply = server.get("spans", capture=opened, max_spans=most)
        assert sorted((span.end - span.start for span in read_spans(reply)), reverse=True) == lengths[:most]
        assert (reply["left_out"], reply["left_out_under_ns"]) == (len(lengths) - most, lengths[most] + 1)


def test_opened_files_are_read_together_by_their_project_alone_and_never_stored(server):
    recording = open_file(server, encode_batches([batch(sample("main step", 7))]), name="a.klight")
    folded = open_file(server, gzip.compress(b"main;load 5\n"), name="b.folded.gz")
    ranks = ",".join(open_file(server, pytorch_trace(rank)) for rank in (0, 1))
    assert server.get("status", capture=f"{recording},{folded}")["files"] == ["a.klight", "b.folded.gz"]
    assert [server.get("top", capture=each)["total"] for each in (recording, folded)] == [7, 5]
    assert server.get("why", capture=ranks)["idle_ns"] == 2 * sum(STEP_STACKS["gpu-idle"].values())
    assert "open it again" in server.get("status", 404, capture=ranks, project="other")["error"]
    assert server.get("status")["batches"] == 0 and server.get("captures")["captures"] == []
    assert "name a capture" in server.get("spans", 400)["error"]


def test_a_file_that_cannot_be_opened_is_refused_by_name(server):
    # Gzip's members add up.
    endless = gzip.compress(b'{"traceEvents": [') + gzip.compress(b"1" + b" " * (1 << 20) + b",") * 257
    for content, status, words in [(b"", 400, "is empty"), (b"PK\x03\x04", 415, "zip archive"),
                                   (gzip.compress(gzip.compress(b"main 1")), 415, "compressed twice"),
                                   (json.dumps(pytorch_trace())[:900], 400, "cut off"), (endless, 413, "256 MiB")]:
        error = call(server, "POST", "files", content, status, name="mine.x")["error"]
        assert "mine.x" in error and words in error


def test_a_reader_that_dies_takes_only_its_file_with_it(server):
    def kill_confined_reader():
        for children in Path(f"/proc/{server.process.pid}/task").glob("*/children"):
            for pid in children.read_text().split():
                with contextlib.suppress(OSError):
                    if re.search(r"Max open files +0 +0", Path(f"/proc/{pid}/limits").read_text()):
                        os.kill(int(pid), signal.SIGKILL)

    def was_killed():
        reply = pool.submit(server.request, "POST", "/api/v1/files", slow)
        while not reply.done():
            kill_confined_reader()
        return b"was killed" in reply.result().body

    slow = gzip.compress(b'{"traceEvents": [') + gzip.compress(b"{}," * 300_000) * 30
    with ThreadPoolExecutor(1) as pool:
        wait_for(was_killed, "a reader that is caught at work")
    assert open_file(server, pytorch_trace())


def test_a_real_traces_gaps_make_its_idle_time(server):
    path = real_trace("ddp-rank0.json.gz")
    spans = read_spans(server.get("spans", capture=open_file(server, path.read_bytes())))
    assert sum(span.end - span.start for span in spans if span.kind == "gap") == 675_191_000
    assert sum(span.kind in ("kernel", "collective") for span in spans) == 1154
