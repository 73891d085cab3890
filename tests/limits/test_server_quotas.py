"""What one request may be, and what all together may hold, as docs/reference/server.md and storage.md state."""

import contextlib
import gzip
import os
import re
import resource
import sqlite3

import pytest

from agent_rig import small_disks
from caps import capped_server
from capture_rig import Participant, begin, call, process, work
from harness import encode_batches, wait_for
from leaping import LeapingClock
from raw_clients import HTTP2_START, MIB, all_on, dialling, frame, http2_head, quota, reply_on
from recordings import HEADER, batch, sample
from serving import bearer


@pytest.fixture
def server(tmp_path):
    with capped_server(tmp_path, memory_mb=150) as server:
        yield server


@pytest.fixture
def dial():
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < 19_000:
        pytest.skip("needs 19,000 descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with dialling() as dial:
        yield dial


@pytest.mark.parametrize("path, limit, expanded_limit", [
    ("/api/v1/batches", HEADER.size + 16 * MIB, 64 * MIB), ("/mcp", MIB, MIB),
    ("/api/v1/participant/report", MIB, MIB)])
def test_a_body_is_taken_up_to_its_last_byte(server, path, limit, expanded_limit):
    def is_too_large(body, **headers):
        reply = server.request("POST", path, body, headers)
        return reply.status == 413 and b"size" in reply.body

    assert [is_too_large(bytes(limit + more)) for more in (0, 1)] == [False, True]
    packed = (gzip.compress(bytes(expanded_limit + more), 1) for more in (0, 1))
    assert [is_too_large(each, **{"Content-Encoding": "gzip"}) for each in packed] == [False, True]


def test_names_and_tokens_at_their_lengths(tmp_path):
    def statuses(size):
        return {server.request("GET", "/metrics", None, bearer(f"{number:0{size}}")).status for number in range(200)}

    (tmp_path / "token").write_text("t" * 32)
    with capped_server(tmp_path, "--token-file", tmp_path / "token") as server:
        assert (statuses(32), statuses(31)) == ({401}, {401, 429})
        server.token = "t" * 32
        assert re.fullmatch("klt_[0-9a-f]{48}", call(server, "POST", "tokens", {"scope": "read"})["token"])
        server.get("status", project="p" * 63)
        assert "up to 63" in server.get("status", 400, project="p" * 64)["error"]
        for size, status in (512, 200), (513, 400):
            assert server.request("GET", f"/api/manifests.yaml?server=a:1&image={'i' * size}").status == status


@pytest.mark.parametrize("name, path, limit_mib, body_mib", [
    ("ingest", "/api/v1/batches", 36, 4), ("bulk", "/api/v1/files", 20, 4), ("query", "/mcp", 4, 0.5),
    ("control", "/api/v1/participant/report", 32, 1), ("other", "/api/v1/agents/report", 2, 0.25)])
def test_ten_times_the_room_for_bodies_sheds_the_worst_holders(server, dial, name, path, limit_mib, body_mib):
    size, count = int(body_mib * MIB), int(10 * limit_mib / body_mib)
    start = f"POST {path} HTTP/1.1\r\nContent-Length: {size}\r\n\r\n".encode() + bytes(size - 1)
    stalled = [dial(server, start) for _ in range(count)]
    wait_for(lambda: quota(server, f"{name}_bodies") > limit_mib * MIB - 2 * size, "the room to be taken")
    assert quota(server, f"{name}_bodies") <= limit_mib * MIB
    assert reply_on(stalled[0])[0] == 429
    stalled[-1].sendall(b"\0")
    assert reply_on(stalled[-1])[0] != 429


def test_ten_times_the_room_for_headers_closes_the_worst_holders(server, dial):
    stalled = [dial(server, "GET /ready HTTP/1.1\r\nA: " + "a" * 32_000) for _ in range(5000)]
    assert 15 * MIB < quota(server, "heads") <= 16 * MIB and all_on(stalled[0]) == b""
    stalled[-1].sendall(b"\r\n\r\n")
    assert reply_on(stalled[-1])[0] == 200


def test_a_reply_of_any_size_counts_as_24_mib_and_leaves_room_for_8(tmp_path, dial):
    def export(type):
        return f"/api/v1/profile?format=folded&from=0&type={type}"

    deep = [f"{level:0500}" for level in range(20)]
    with capped_server(tmp_path, memory_mb=300) as server:
        for type, count in ("huge", 4000), ("large", 1000), ("small", 700):
            server.post(encode_batches([batch(*(sample([*deep, f"f{n}"], type=type) for n in range(count)))]))
        unread = dial(server, f"GET {export('huge')} HTTP/1.1\r\n\r\n")
        assert wait_for(lambda: quota(server, "replies"), "the reply") == 24 * MIB
        assert [server.request("GET", export(type)).status for type in ("large", "small")] == [429, 200]
        wait_for(lambda: server.request("GET", export("large")).status == 200, "the holder to be 5 s old")
        assert len(all_on(unread)) < 40e6


@pytest.mark.parametrize("lane, limit, database, path, body", [
    ("ingest", 1024, "kernlight.db", "/api/v1/batches", work(0)),
    ("bulk", 64, "kernlight.db", "/api/v1/profiles", b"main 1\n"),
    ("control", 8192, "records.db", "/api/v1/pauses", b'{"paused":true}'),
], ids=["ingest", "bulk", "control"])
def test_a_queue_that_is_held_up_takes_its_limit_and_holds_up_no_other(server, dial, tmp_path, lane, limit, database,
                                                                       path, body):
    def waiting():
        return server.metrics()[f'kernlight_server_waiting_requests{{lane="{lane}"}}']

    requests = b"".join(http2_head(n, "POST", path, False) + frame(0, 1, n, body) for n in range(1, 64, 2))
    with contextlib.closing(sqlite3.connect(tmp_path / "data" / database)) as holder:
        holder.execute("BEGIN IMMEDIATE")
        for _ in range(limit // 32 + 4):
            dial(server, HTTP2_START + requests)
        wait_for(lambda: waiting() >= limit, "the queue to fill")
        reply = server.request("POST", path, body)
        assert reply.status == 429 and waiting() == limit
        assert server.get("top")["total"] == 0
        assert database == "kernlight.db" or server.post(work(0))["stored"]


def test_waiting_polls_have_48_mib_and_16384_connections_of_their_own(server, dial):
    version = Participant(server, "a").orders(wait=0)["version"]
    poll = f"GET /api/v1/participant/orders?participant=a&version={version}"
    with dialling() as dial_long:
        long = [dial_long(server, f"{poll}&more={'x' * 30_000} HTTP/1.1\r\n\r\n") for _ in range(1000)]
        assert reply_on(long[-1])[0] == 429 and 47 * MIB < quota(server, "polls") <= 48 * MIB
    wait_for(lambda: not quota(server, "polls"), "the room to come back")
    for thousands in range(1, 18):
        for _ in range(1000):
            dial(server, f"{poll} HTTP/1.1\r\n\r\n")
        wait_for(lambda: quota(server, "pollers") == min(1000 * thousands, 16384), "the polls to wait")
    wait_for(lambda: quota(server, "connections") == 17_000 - 16384 + 1, "the rest to count as connections")


def test_the_log_is_emptied_once_it_is_past_64_mib(tmp_path):
    log, clock = tmp_path / "data/kernlight.db-wal", LeapingClock(tmp_path)
    large = (encode_batches([batch(*(sample(os.urandom(8000).hex()) for _ in range(1000)))]) for _ in range(20))
    with capped_server(tmp_path, memory_mb=200, env=clock.environment) as server:
        with contextlib.closing(sqlite3.connect(tmp_path / "data/kernlight.db")) as backup:
            backup.executescript("BEGIN; SELECT count(*) FROM batches")
            while log.stat().st_size <= 64 * MIB:
                server.post(next(large))
        wait_for(lambda: log.stat().st_size < MIB or clock.leap(10), "the log to be emptied")


@pytest.mark.skipif(os.geteuid(), reason="needs root, to mount a disk in a namespace of its own")
def test_batches_leave_64_mib_of_the_disk_and_captures_128(tmp_path):
    def leave(free_mib):
        disk = os.statvfs(filler.parent)
        size = filler.stat().st_size + disk.f_bavail * disk.f_frsize - free_mib * MIB
        with open(filler, "ab") as file:
            os.posix_fallocate(file.fileno(), 0, size)

    (data := tmp_path / "data").mkdir()
    with small_disks({data: "1200m"}) as (entering, outside), capped_server(tmp_path, prefix=entering) as server:
        (filler := outside(data / "filler")).touch()
        node, session = Participant(server, "a"), begin(server, session=True)
        node.report(session, process(0))
        for free_mib, to_capture, to_store in (130, 200, 200), (126, 413, 200), (66, 413, 200), (62, 413, 507):
            leave(free_mib)
            node.send(session, 0, work(0), to_capture)
            server.post(work(0), to_store)
