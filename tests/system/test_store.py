"""The server's store as its keeper meets it: limits, a full disk, and backups."""

import concurrent.futures
import json
import os
import random
import subprocess

import pytest

from agent_rig import fill_disk, small_disks
from harness import KERNLIGHT, encode_batches, kernlight, wait_for
from recordings import START_MS, batch, expected_folded, flatten, random_batches, sample, split
from serving import bearer, create_token, serving, stored_stacks


def threads(*numbers):
    return encode_batches([batch(*(sample("work", process="p", thread=f"t{number}") for number in numbers))])


def test_new_series_past_the_limit_are_refused_and_known_ones_go_on(tmp_path):
    with serving("server", "--data-dir", tmp_path, "--max-series", 5) as server:
        server.post(threads(0, 1, 2))
        message = server.post(threads(2, 3, 4, 5), status=413)["error"]
        assert all(words in message for words in ("3 new series", "limit of 5", "'thread'", "--max-series"))
        server.post(threads(0, 6, 7))
        assert stored_stacks(server) == "p;work 6\n"
        counts = server.metrics()
        assert [counts[f"kernlight_store_{name}_total"] for name in ("batches", "refused_batches")] == [2, 1]


def test_a_batch_of_scattered_times_is_refused(tmp_path):
    scattered = encode_batches([batch(*(sample("a", time_ms=START_MS + i * 10_000) for i in range(20_001)))])
    with serving("server", "--data-dir", tmp_path) as server:
        assert "limit of 20000 time windows" in server.post(scattered, status=413)["error"]
        assert server.get("status")["batches"] == 0


def test_old_detail_gives_way_to_hours_and_the_range_says_so(tmp_path):
    batches = random_batches(4)
    hour_ms = START_MS // 3_600_000 * 3_600_000
    with serving("server", "--data-dir", tmp_path) as server:
        for each in split(encode_batches(batches)):
            server.post(each)
    with serving("server", "--data-dir", tmp_path) as server:
        wait_for(lambda: server.metrics()["kernlight_store_roll_ups_total"] >= 4, "the roll-ups")
        assert server.get("top", start=START_MS // 1000, to=START_MS // 1000 + 10)["from_ms"] == START_MS
    with serving("server", "--data-dir", tmp_path, "--retention-detail", "1ms") as server:
        wait_for(lambda: server.get("top", start=START_MS // 1000)["from_ms"] == hour_ms, "the detail to go")
        timeline = server.get("timeline", start=START_MS // 1000, to=START_MS // 1000 + 10)
        assert (timeline["step_ms"], timeline["values"]) == (3_600_000, [sum(s["value"] for s in flatten(batches))])
        assert stored_stacks(server) == expected_folded(flatten(batches))


def test_why_widens_to_the_hours_of_gpu_samples_when_there_are_no_others(tmp_path):
    types = dict.fromkeys(["cpu", "gpu-busy"], "nanoseconds")
    made = [batch(sample([], 5, START_MS + shift, "gpu-busy", gpu="0"), types=types) for shift in (0, 10_000)]
    with serving("server", "--data-dir", tmp_path) as server:
        for each in split(encode_batches(made)):
            server.post(each)
    with serving("server", "--data-dir", tmp_path) as server:
        wait_for(lambda: server.metrics()["kernlight_store_roll_ups_total"], "the roll-up")
    with serving("server", "--data-dir", tmp_path, "--retention-detail", "1ms") as server:
        wait_for(lambda: server.metrics()["kernlight_store_size_bytes"], "the detail to go")
        assert server.get("why", start=START_MS // 1000, to=START_MS // 1000 + 20)["busy_ns"] == 10


@pytest.fixture
def small_disk(tmp_path):
    """A folder on 8 MiB of its own, and what must come before a command for it to see that."""
    if os.geteuid():
        pytest.skip("needs root, to mount a small disk in a namespace of its own")
    with small_disks({tmp_path: "8m"}) as (entering, outside):
        yield outside(tmp_path), entering


def test_a_full_disk_refuses_writes_answers_reads_and_is_freed_by_retention(small_disk, tmp_path):
    disk, entering = small_disk
    rng = random.Random(1)
    made = [batch(*(sample([{"name": rng.randbytes(500).hex()}], process="p") for _ in range(100))) for _ in range(150)]
    encoded = split(encode_batches(made))
    flags = ["server", "--data-dir", tmp_path / "data"]
    with serving(*flags, prefix=entering) as server:
        statuses = (server.request("POST", "/api/v1/batches", each).status for each in encoded)
        taken = next(i for i, status in enumerate(statuses) if status != 200)
        assert taken > 20 and "is full" in server.post(encoded[taken], status=507)["error"]
        assert server.post(encoded[0]) == {"stored": False}
        fill_disk(disk / "another program's")
        assert stored_stacks(server) == expected_folded(flatten(made[:taken]))
        server.process.kill()
    for _ in range(2):
        fill_disk(disk / "more")
        with serving(*flags, prefix=entering) as server:
            assert stored_stacks(server) == expected_folded(flatten(made[:taken]))
    (disk / "another program's").unlink()
    with serving(*flags, "--retention-size", "1MiB", prefix=entering) as server:
        wait_for(lambda: server.request("POST", "/api/v1/batches", encoded[taken]).status == 200, "room")


def test_a_backup_under_load_has_all_that_was_acknowledged_with_tokens_and_objects(tmp_path):
    data, copy = tmp_path / "data", tmp_path / "copy"
    batches = random_batches(60, samples=20)
    encoded, acknowledged = split(encode_batches(batches)), []
    token = tmp_path / "token"
    token.write_text(create_token(data, "admin")["token"])

    def send(server):
        for each in encoded:
            assert server.request("POST", "/api/v1/batches", each, bearer(token.read_text())).status == 200
            acknowledged.append(each)

    with serving("server", "--data-dir", data) as server, concurrent.futures.ThreadPoolExecutor() as pool:
        (data / "objects/kind").mkdir(parents=True)
        (data / "objects/kind/thing").write_text("kept")
        (data / "objects/.unfinished-1").write_text("being written")
        sending = pool.submit(send, server)
        before = wait_for(lambda: len(acknowledged), "a batch")
        kernlight("backup", "--data-dir", data, f"{copy}/")
        sending.result()
    assert [path.name for path in (copy / "objects").rglob("*")] == ["kind", "thing"]
    assert (copy / "objects/kind/thing").read_text() == "kept" and (data / "objects/.unfinished-1").exists()
    assert copy.stat().st_mode & 0o777 == 0o700
    with serving("server", "--data-dir", copy) as server:
        server.get("status", status=401)
        count = json.loads(server.request("GET", "/api/v1/status", headers=bearer(token.read_text())).body)["batches"]
        assert count >= before
        assert stored_stacks(server, "--token-file", token) == expected_folded(flatten(batches[:count]))


def test_a_backup_that_cannot_be_made_says_why_and_leaves_nothing(tmp_path, small_disk):
    data = tmp_path.with_name(tmp_path.name + "-data")
    assert "give the --data-dir" in kernlight("backup", "--data-dir", data, tmp_path / "copy", status=1).stderr
    with serving("server", "--data-dir", data):
        assert "exists already" in kernlight("backup", "--data-dir", data, tmp_path, status=2).stderr
        assert "in one that exists" in kernlight("backup", "--data-dir", data, tmp_path / "a/b", status=1).stderr
    disk, entering = small_disk
    fill_disk(disk / "filler")
    command = *entering, KERNLIGHT, "backup", "--data-dir", data, tmp_path / "copy"
    backup = subprocess.run(command, capture_output=True)
    assert backup.returncode == 1 and b"full" in backup.stderr
    assert (os.listdir(tmp_path), os.listdir(disk)) == ([], ["filler"])
