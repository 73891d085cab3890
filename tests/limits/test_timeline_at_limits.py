"""More spans than the page loads, and than a server or `view` holds for it, as docs/reference/page.md states."""

import collections
import json
import re

import pytest

from caps import capped, capped_server
from capture_rig import await_state
from harness import encode_batches
from serving import serving
from test_captures_at_limits import capture_of_copies, with_new_id
from traces import host

SPANS = 100_000


@pytest.fixture(scope="module")
def spans():
    """One batch, with as many ranges of each length from 1 to 100 µs."""
    events = [host("user_annotation", "step", 100 * at, 100 * at + 1 + at % 100) for at in range(SPANS)]
    return encode_batches([{"trace": json.dumps({"traceEvents": events})}])


def assert_longest_are_kept(server, batches, most_held, **source):
    [warning] = [text for text in server.get("status", **source)["warnings"] if "timeline" in text]
    found = re.search(rf"limit of {most_held} spans, so it lacks (\d+) of under (\d+)", warning)
    lacking, under_ns = map(int, found.groups())
    held = batches * SPANS - lacking
    assert 0.7 * most_held <= held <= most_held and under_ns <= 1000 * (1 + lacking / batches / 1000) + 1
    reply = server.get("spans", **source)
    lengths = collections.Counter(length // 1000 for track in reply["tracks"] for length in track["length"])
    assert lengths.total() == 2_000_000 and reply["left_out"] == held - 2_000_000
    assert all(lengths[length] == batches * 1000 for length in range(min(lengths) + 1, 101))
    assert "2000000" in server.get("spans", 400, max_spans=2_000_001, **source)["error"]


def test_a_capture_of_over_4_million_spans(spans, tmp_path):
    with capped_server(tmp_path, memory_mb=640) as server:
        capture = capture_of_copies(server, spans, 60)
        await_state(server, capture)
        assert_longest_are_kept(server, 60, 4_000_000, capture=capture["id"])


def test_a_file_of_over_16_million_spans(spans, tmp_path):
    (tmp_path / "long.klight").write_bytes(b"".join(with_new_id(spans) for _ in range(170)))
    with capped(memory_mb=2000, cpu_s=60) as used, serving("view", tmp_path / "long.klight") as server:
        assert_longest_are_kept(server, 170, 16_000_000)
    print(used)
