"""The ClickHouse store at its stated limits."""

import pytest

from caps import capped
from clickhouse_rig import debian_server
from harness import encode_batches, folded, total
from recordings import START_MS, batch, sample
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


def test_the_limits_on_types_and_blocks_hold_here_too(server):
    def of_types(numbers):
        return encode_batches([batch(*(sample("work", type=f"t{number}") for number in numbers))])

    scattered = batch(*(sample("a", time_ms=START_MS + i * 10_000, type="t0") for i in range(20_001)))
    assert "limit of 20000" in server.post(encode_batches([scattered]), status=413)["error"]
    for first in range(0, 256, 64):
        server.post(of_types(range(first, first + 64)))
    assert "limit of 256 sample types" in server.post(of_types([256]), status=413)["error"]


def test_each_server_counts_series_for_itself(node, tmp_path):
    def of_pods(*names):
        return encode_batches([batch(*(sample("work", pod=name) for name in names))])

    def serve(name):
        return serving("server", "--data-dir", tmp_path / name, *node.flags("series"), "--max-series", 2)

    with capped(memory_mb=100, cpu_s=30), serve("first") as first, serve("second") as second:
        first.post(of_pods("a", "b"))
        first.post(of_pods("c"), status=413)
        second.post(of_pods("c", "d"))


@pytest.mark.parametrize("landed_s, counts", [(119, True), (120, False)])
def test_a_receipt_that_took_2_minutes_to_land_is_void(node, server, tmp_path, landed_s, counts):
    server.post(encode_batches([batch(sample("work", 5))]))
    receipts, columns = f"{tmp_path.name}.batches", "stamp, spread, start_ns, id, sent_s"
    for statement in (f"RENAME TABLE {receipts} TO {receipts}_old", f"CREATE TABLE {receipts} AS {receipts}_old",
                      f"INSERT INTO {receipts} ({columns}, landed_s) SELECT {columns}, sent_s + {landed_s} "
                      f"FROM {receipts}_old"):
        node.sql(statement)
    assert server.get("flamegraph", start=0)["total"] == 5 * counts
