"""The server past the limits that docs/captures.md states."""

import contextlib
import ctypes
import os
import sqlite3

from caps import capped_server
from capture_rig import Participant, await_state, begin, call, process, work
from harness import encode_batches, folded, kernlight, total, wait_for
from raw_clients import dialling
from recordings import HEADER, batch, sample

DAY_MS = 86_400_000
GIB = 1 << 30


def with_new_id(encoded):
    """By the header's layout in docs/format.md."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    xxh3.argtypes, xxh3.restype = (ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64), ctypes.c_uint64
    head, packed = encoded[:16] + os.urandom(16) + encoded[32:48], encoded[56:]
    return head + xxh3(packed, len(packed), xxh3(head, len(head), 0)).to_bytes(8, "little") + packed


def capture_of_copies(server, encoded, count):
    """It has been told to end."""
    capture, node = begin(server, session=True), Participant(server, "n0")
    node.report(capture, process(0))
    for _ in range(count):
        node.send(capture, 0, with_new_id(encoded))
    node.report(capture, process(0, "done"), done=True)
    call(server, "POST", f"captures/{capture['id']}/end")
    return capture


def test_a_small_capture_that_expands_without_end_is_refused_to_queries(tmp_path):
    many = encode_batches([batch(*[sample("main")] * 250_000)])
    with capped_server(tmp_path, memory_mb=800) as server:
        capture = capture_of_copies(server, many, 90)
        assert await_state(server, capture)["size_bytes"] < 1e6
        assert "640 MiB" in server.get("top", 413, capture=capture["id"])["error"]


def test_a_capture_takes_8192_processes_and_says_that_there_were_more(tmp_path):
    with capped_server(tmp_path) as server:
        capture, nodes = begin(server, session=True), [Participant(server, f"n{number}") for number in range(80)]
        ranks = [process(rank, "done") for rank in range(1025)]
        assert "1024 processes" in nodes[0].report(capture, *ranks, status=413)["error"]
        for number, node in enumerate(nodes):
            node.report(capture, *ranks[:1024], status=200 if number < 8 else 413, done=True)
        nodes[0].send(capture, 0, work(0))
        call(server, "POST", f"captures/{capture['id']}/end")
        manifest = await_state(server, capture)
        assert len(manifest["processes"]) == 8192 and "limit" in manifest["limit"]


def test_open_captures_and_pause_rules_end_at_their_limits(tmp_path):
    with capped_server(tmp_path) as server:
        for number in range(33):
            call(server, "POST", "participant/offer", {"key": str(number)}, 200 if number < 32 else 413)
        for number in range(320):
            call(server, "POST", "captures", {"session": True}, 200 if number < 32 else 413)
        for number in range(1000):
            rule = {"where": f'{{job="{number}"}}', "paused": True}
            call(server, "POST", "pauses", rule, 200 if number < 100 else 413)
        orders = Participant(server, "n0").orders(wait=0)
        assert (len(orders["captures"]), len(orders["pauses"])) == (32, 100)


def test_a_title_a_duration_and_the_starts_of_a_session(tmp_path):
    with capped_server(tmp_path) as server:
        assert "256 bytes" in call(server, "POST", "captures", {"title": "é" * 128 + "x"}, 400)["error"]
        for key in "duration_ms", "timeout_ms", "last_ms":
            assert "24 hours" in call(server, "POST", "captures", {key: DAY_MS + 1}, 400)["error"]
        steps = f"captures/{begin(server, session=True, title='é' * 128, timeout_ms=DAY_MS)['id']}"
        for _ in range(100):
            call(server, "POST", f"{steps}/start", {})
            call(server, "POST", f"{steps}/stop", {})
        assert "limit of 100 starts" in call(server, "POST", f"{steps}/start", {}, 413)["error"]
        assert len(call(server, "POST", f"{steps}/end", {})["windows"]) == 100


def test_a_process_keeps_its_100000_batches_and_is_refused_another(tmp_path):
    one = work(0)
    with capped_server(tmp_path) as server:
        capture, node = begin(server, session=True), Participant(server, "n0")
        node.report(capture, process(0))
        node.send(capture, 0, one)
        # Each new one is compared with all the others, so most are written straight to the server's file.
        [part] = (tmp_path / "data/captures" / capture["id"]).iterdir()
        with part.open("ab") as file:
            file.writelines(with_new_id(one) for _ in range(99_998))
        node.send(capture, 0, with_new_id(one))
        assert "limit of 100000 batches" in node.send(capture, 0, with_new_id(one), status=413)["error"]
        node.send(capture, 0, one)
        node.report(capture, process(0, "done"), done=True)
        call(server, "POST", f"captures/{capture['id']}/end")
        assert "100000 batches" in await_state(server, capture)["limit"]
        assert server.get("top", capture=capture["id"])["total"] == 100_000 * 10


def test_a_capture_that_is_too_large_to_query_downloads_whole(tmp_path):
    large = encode_batches([batch(*(sample(os.urandom(8000).hex()) for _ in range(1000)))])
    count = (256 << 20) // len(large) + 1
    with capped_server(tmp_path, memory_mb=150) as server:
        capture, node = begin(server, session=True), Participant(server, "n0")
        node.report(capture, process(0))
        for _ in range(count):
            node.send(capture, 0, with_new_id(large))
        node.report(capture, process(0, "done"), done=True)
        call(server, "POST", f"captures/{capture['id']}/end")
        await_state(server, capture)
        assert "256 MiB" in server.get("top", 413, capture=capture["id"])["error"]
        kernlight("download", capture["id"], "--server", server.address, "--output-dir", tmp_path)
        assert total(folded(tmp_path / capture["id"])) == 1000 * count


def test_the_newest_1000_captures_stay_and_100_unasked_ones_beside_them(tmp_path):
    def make(count, open_one):
        made = []
        while len(made) < count:
            for capture in (group := [open_one(len(made) + number) for number in range(30)]):
                node.deliver(capture, 0, with_new_id(one))
            await_state(server, group[-1])
            wait_for(lambda: all(each["state"] == "stored" for each in listed()), "the group to be stored")
            made += [each["id"] for each in group]
        return made

    def listed():
        return server.get("captures")["captures"]

    one = work(0)
    with capped_server(tmp_path, "--capture-wait", "1s", cpu_s=200) as server:
        node = Participant(server, "n0")
        unasked = make(120, lambda number: call(server, "POST", "participant/offer", {"key": str(number)}))
        asked = make(1020, lambda _: begin(server, last_ms=1000))
        wait_for(lambda: len(listed()) == 1100, "the oldest to go")
        assert {each["id"] for each in listed()} >= {*asked[30:], *unasked[30:]}
        wait_for(lambda: len(list((tmp_path / "data/objects").rglob("*.klight"))) == 1100, "their files to go")


def test_a_capture_takes_4_gib(tmp_path):
    with capped_server(tmp_path) as server:
        capture, node = begin(server, session=True), Participant(server, "n0")
        node.report(capture, process(0))
        node.send(capture, 0, one := work(0))
    # A restart counts what is on the disk. Holes stand in for the contents of the batches before the last.
    [part] = (tmp_path / "data/captures" / capture["id"]).iterdir()
    magic, version, _, *rest = HEADER.unpack_from(one)
    with part.open("r+b") as file:
        for start in range(0, 4 * GIB, 8 << 20):
            end = min(start + (8 << 20), 4 * GIB - len(one))
            file.seek(start)
            file.write(HEADER.pack(magic, version, end - start - HEADER.size, *rest))
        file.truncate(end)
    with capped_server(tmp_path) as node.server:
        node.send(capture, 0, with_new_id(one))
        assert "limit of 4294967296 bytes" in node.send(capture, 0, with_new_id(one), status=413)["error"]
        assert "--capture-size" in node.server.get(f"captures/{capture['id']}")["limit"]


def test_past_20_gib_the_oldest_captures_go_unless_they_have_yet_to_be_stored(tmp_path):
    def closed(count, state):
        captures = [begin(server, last_ms=1000) for _ in range(count)]
        for capture in captures:
            Participant(server, "n0").deliver(capture, 0, work(0))
        return [await_state(server, each, state)["id"] for each in captures]

    def count_as(size_bytes, ids):
        with contextlib.closing(sqlite3.connect(tmp_path / "data/records.db")) as records, records:
            records.executemany("UPDATE records SET value = json_set(value, '$.size_bytes', ?) WHERE kind = 'capture' "
                                "AND key = ?", [(size_bytes, each) for each in ids])

    def kept():
        return {each["id"] for each in server.get("captures")["captures"]}

    with capped_server(tmp_path) as server:
        ids = closed(7, "stored")
        count_as(4 * GIB, ids)
    with capped_server(tmp_path) as server:
        wait_for(lambda: len(kept()) == 5, "two to go")
        newest = server.get("captures")["captures"][-1]["id"]
        count_as(21 * GIB, [newest])
    with capped_server(tmp_path) as server:
        wait_for(lambda: kept() == {newest}, "all but the newest to go")
        (folder := tmp_path / "data/objects/captures").rename(tmp_path / "moved")
        folder.write_text("not a folder")
        ids = closed(2, "storing")
        wait_for(lambda: all(server.get(f"captures/{each}").get("storage_error") for each in ids), "the failures")
        count_as(10 * GIB - 1, ids)
        begin(server, session=True)
        count_as(10 * GIB, ids)
        assert "yet to take" in call(server, "POST", "captures", {"session": True}, 413)["error"]
        assert kept() >= set(ids)


def test_what_the_server_keeps_of_reports(tmp_path):
    def kept(rank):
        return next(each for each in manifest["processes"] if each["labels"].get("rank") == str(rank))

    many, wide = {f"k{n}": "v" for n in range(320)}, {f"k{n}": "é" * 1280 for n in range(20)}
    with capped_server(tmp_path) as server:
        capture, node = begin(server, session=True), Participant(server, "n" * 2560)
        node.identity["participant"] = "i" * 65
        assert "up to 64" in node.report(capture, process(0), status=400)["error"]
        node.identity["participant"] = "i" * 64
        assert "up to 64" in node.report(capture, {**process(0), "id": "i" * 65}, status=400)["error"]
        node.report(capture, {**process(0, reason="r" * 10240, **many), "id": "i" * 64}, process(1, **wide))
        for number in range(320):
            Participant(server, f"b{number}").report(capture, others=[{"job": f"j{n}"} for n in range(160)])
        manifest = server.get(f"captures/{capture['id']}")
    assert (len(kept(0)["labels"]), kept(0)["reason"], kept(0)["node"]) == (32, "r" * 1024 + "…", "n" * 256 + "…")
    assert [value for key, value in kept(1)["labels"].items() if key in wide] == ["é" * 128 + "…"] * 7
    assert len(manifest["participants"]) == 1 + 32 and len(manifest["others"]) == 64
    assert {each["job"] for each in manifest["others"]} == {f"j{n}" for n in range(16)}


def test_past_65536_participants_the_rest_get_their_orders_but_are_not_counted(tmp_path):
    with capped_server(tmp_path, "--capture-wait", "1s") as server, dialling() as dial:
        capture, stream = begin(server, session=True), dial(server)
        for first in range(0, 66_000, 100):
            polls = (f"GET /api/v1/participant/orders?participant={first + n} HTTP/1.1\r\n\r\n" for n in range(100))
            stream.sendall("".join(polls).encode())
            replies = b""
            while replies.count(capture["id"].encode()) < 100:
                replies += (piece := stream.recv(1 << 20))
                assert piece
        assert server.get("pauses")["participants"] == 65536
        Participant(server, "one-more").deliver(capture, 0, work(0))
        call(server, "POST", f"captures/{capture['id']}/end")
        manifest = await_state(server, capture)
        assert (manifest["unanswered"], manifest["file_count"]) == (65536, 1)
