"""The ClickHouse store at its stated limits."""

import pytest

from caps import capped
from clickhouse_rig import debian_server
from harness import encode_batches, folded, total
from recordings import batch, sample
from serving import serving


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    with debian_server(tmp_path_factory.mktemp("clickhouse")) as node:
        yield node


@pytest.fixture
def server(node, tmp_path):
    flags = "--data-dir", tmp_path, *node.flags(tmp_path.name)
    with capped(memory_mb=600, cpu_s=60), serving("server", *flags) as server:
        yield server


def test_a_query_over_60000_label_sets_is_exact(server):
    """More than the 50,000 elements that ClickHouse parses in one query."""
    for part in range(6):
        server.post(encode_batches([batch(*(sample("a", pod=f"p{part}-{i}") for i in range(10_000)))]))
    assert server.get("flamegraph", start=0)["total"] == 60_000
    assert server.get("flamegraph", start=0, where='{pod=~"p3-.*"}')["total"] == 10_000


def test_past_a_million_stacks_the_rest_are_one_frame(server):
    for outer in range(11):
        stacks = (f"o{outer} m{middle} l{leaf}" for middle in range(100) for leaf in range(1000))
        server.post(encode_batches([batch(*map(sample, stacks))]))
    stacks = folded("--server", server.address, "--from", 0)
    assert total(stacks) == 1_100_000 and total(stacks, "[rare stacks]") >= 100_000


def test_a_batch_whose_stacks_have_too_many_frames_is_refused(server):
    trunk = "f " * 4000
    data = encode_batches([batch(*(sample(f"{trunk}leaf{i}") for i in range(4200)))])
    assert "16777216 frames" in server.post(data, status=413)["error"]
