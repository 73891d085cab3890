"""Batches, queries and the SQLite store at their stated limits, and with ten times their usual input."""

import random

import pytest

from caps import capped
from harness import encode_batches, folded, kernlight, total, wait_for
from recordings import START_MS, batch, point, sample, split
from serving import serving

DAY = {"start": START_MS // 1000, "to": START_MS // 1000 + 86400}


@pytest.fixture
def server(tmp_path):
    with capped(memory_mb=256, cpu_s=30), serving("server", "--data-dir", tmp_path / "data") as running:
        yield running


def test_a_type_past_the_limit_is_refused_and_the_others_go_on(server, tmp_path):
    def of_types(numbers):
        return encode_batches([batch(*(sample("work", type=f"t{number}") for number in numbers))])

    full = [of_types(range(first, first + 64)) for first in range(0, 256, 64)]
    for each in full:
        server.post(each)
    assert "limit of 256 sample types" in server.post(of_types([0, 256]), status=413)["error"]
    server.post(of_types([0]))
    assert server.get("top", type="t0", **DAY)["total"] == 2
    (tmp_path / "all.klight").write_bytes(b"".join([*full, of_types([256])]))
    assert "limit of 256 sample types" in kernlight("query", tmp_path / "all.klight", status=1).stderr


def test_a_selector_that_is_too_long_or_too_slow_is_refused(server):
    server.post(encode_batches([batch(sample("work", process="a" * 40 + "!"))]))
    assert server.get("top", where='process!="' + "x" * 4085 + '"', **DAY)["total"] == 1
    assert "limit of 4096 bytes" in server.get("top", 400, where='process!="' + "x" * 4086 + '"', **DAY)["error"]
    assert "limit of 200000 steps" in server.get("top", 400, where='process=~"(a+)+"', **DAY)["error"]


def test_a_question_about_too_many_values_or_labels_is_refused_and_a_smaller_one_answered(server):
    server.post(encode_batches([batch(points=[point("gpu_power_watts", 2, gpu=str(gpu)) for gpu in range(1500)])]))
    question = {"metric": "gpu_power_watts", "points": 2000, **DAY}
    assert "limit of 2097152 values" in server.get("series", 400, **question)["error"]
    assert server.get("series", by="none", **question)["series"][0]["value"] == 2
    assert server.get("report", by=",".join("abcdefgh"), **DAY)["by"] == list("abcdefgh")
    assert "up to 8 different labels" in server.get("report", 400, by=",".join("abcdefghi"), **DAY)["error"]


def test_the_batch_of_a_node_with_640_cores_and_no_stack_twice(server, tmp_path):
    rng = random.Random(1)
    made = encode_batches([batch(*(sample([f"f{rng.randrange(3000)}" for _ in range(8)]) for _ in range(120_000)))])
    server.post(made)
    assert server.get("flamegraph", **DAY)["total"] == 120_000
    (tmp_path / "large.klight").write_bytes(made)
    assert total(folded(tmp_path / "large.klight")) == 120_000


def test_the_points_of_4000_gpus_are_the_same_before_and_after_their_roll_ups(tmp_path):
    def window(node, start_ms):
        points = [point("gpu_utilization_ratio", gpu / 8, start_ms, gpu=str(gpu)) for gpu in range(8)]
        return batch(start_ms=start_ms, origin={"node": f"n{node}"}, points=points)

    def check(server):
        gpus = server.get("gpus", limit=10_000, start=START_MS // 1000 - 600, to=START_MS // 1000 + 3000)["gpus"]
        assert [each["utilization"] for each in gpus] == [gpu / 8 for gpu in range(8)] * 500

    made = [window(node, START_MS + number * 10_000) for number in range(3) for node in range(500)]
    with capped(memory_mb=256, cpu_s=30):
        with serving("server", "--data-dir", tmp_path) as server:
            for each in split(encode_batches(made)):
                server.post(each)
            check(server)
        with serving("server", "--data-dir", tmp_path) as server:
            wait_for(lambda: server.metrics()["kernlight_store_size_bytes"], "the upkeep")
            check(server)
