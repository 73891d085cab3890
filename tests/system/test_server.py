"""`kernlight server` and `view` as processes: what they keep, what they refuse, and how they fail."""

import concurrent.futures
import contextlib
import http.server
import os
import random
import resource
import signal
import socket
import sqlite3
import threading
import time

import pytest

from harness import encode_batches, kernlight, wait_for
from recordings import HEADER, batch, expected_folded, flatten, random_batches, sample, split
from serving import serving, stored_stacks


@pytest.fixture
def data(tmp_path):
    return tmp_path / "new/data"


@pytest.fixture
def server(data):
    with serving("server", "--data-dir", data) as running:
        yield running


def one_batch(name="main", **rest):
    return encode_batches([batch(sample(name), **rest)])


def refusal(*arguments, status=1):
    [message] = kernlight("server", "--listen", "127.0.0.1:0", *arguments, status=status).stderr.splitlines()
    return message


def test_a_new_server_says_that_it_has_no_data(server, data):
    status = server.get("status")
    assert (status["source"], status["batches"], status["first_ms"], status["types"]) == ("server", 0, None, [])
    assert server.get("flamegraph")["nodes"]["total"] == [0]
    assert "holds no data yet" in kernlight("query", "--server", server.address).stderr
    assert data.stat().st_mode & 0o777 == 0o700


def test_what_was_acknowledged_survives_kill_9_and_counts_once(data):
    batches = random_batches(4)
    encoded = split(encode_batches(batches))
    with serving("server", "--data-dir", data) as server:
        assert [server.post(encoded[i])["stored"] for i in (0, 1, 1)] == [True, True, False]
        server.process.kill()
    with serving("server", "--data-dir", data) as server:
        assert [server.post(each)["stored"] for each in encoded] == [False, False, True, True]
        assert stored_stacks(server) == expected_folded(flatten(batches))


def test_batches_and_queries_at_once_lose_nothing(server):
    batches = random_batches(30, samples=40)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        posts, reads = [], []
        for each in split(encode_batches(batches)) * 2:
            posts.append(pool.submit(server.post, each))
            reads.append(pool.submit(server.get, "flamegraph", start=0))
        assert sum(post.result()["stored"] for post in posts) == len(batches)
        assert all(sum(read.result()["nodes"]["self"]) == read.result()["total"] for read in reads)
    assert stored_stacks(server) == expected_folded(flatten(batches))


def test_a_rejected_batch_stores_nothing(server):
    good, rng = one_batch(), random.Random(1)
    server.post(one_batch("kept"))
    for place in range(len(good)):
        mutated = good[:place] + bytes([good[place] ^ rng.randint(1, 255)]) + good[place + 1:]
        assert server.request("POST", "/api/v1/batches", mutated).status in (400, 413, 415)
    for bad in (b"", good[: HEADER.size], good[:-1], good + good):
        assert server.post(bad, status=400)["error"]
    assert "too new" in server.post(good[:4] + b"\x63" + good[5:], status=415)["error"]
    assert "keep the two apart" in server.post(one_batch("other", types={"cpu": "bytes"}), status=400)["error"]
    assert server.request("POST", "/api/v1/batches", headers={"Content-Length": str(17 << 20)}).status == 413
    assert (stored_stacks(server), server.get("status")["batches"]) == ("kept 1\n", 1)
    assert server.post(good)["stored"]


def test_a_disk_that_takes_no_more_refuses_batches_and_still_answers(server):
    batches = random_batches(3)
    first, second, third = split(encode_batches(batches))
    server.post(first)
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
    for _ in range(2):
        assert "cannot use the database" in server.post(second, status=500)["error"]
    assert server.log().count("cannot use the database") == 1
    assert stored_stacks(server) == expected_folded(flatten(batches[:1]))
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    assert server.post(third)["stored"] and server.post(second)["stored"]
    assert stored_stacks(server) == expected_folded(flatten(batches))


def test_old_data_is_dropped_and_the_store_goes_on(data):
    with serving("server", "--data-dir", data, "--retention", "200ms") as server:
        for _ in range(2):
            server.post(one_batch("old", losses=[{"what": "a", "why": "b"}]))
            wait_for(lambda: server.get("status")["batches"] == 0, "the batch to expire")
    with contextlib.closing(sqlite3.connect(data / "kernlight.db")) as database:
        tables = database.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        assert {database.execute(f"SELECT count(*) FROM {name}").fetchone() for name, in tables.fetchall()} == {(0,)}


def test_retention_drops_only_what_arrived_too_long_ago(data):
    for name in ("old", "young"):
        with serving("server", "--data-dir", data) as server:
            server.post(one_batch(name))
    with contextlib.closing(sqlite3.connect(data / "kernlight.db")) as database, database:
        database.execute("UPDATE partitions SET written_ns = ? WHERE id = 1", [time.time_ns() - 15 * 86400 * 10**9])
    with serving("server", "--data-dir", data) as server:
        wait_for(lambda: server.get("status")["batches"] < 2, "the old batch to expire")
        assert stored_stacks(server) == "young 1\n"


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE chunks SET bytes = x'00' WHERE dictionary = 0",
        "UPDATE chunks SET bytes = substr(bytes, 1, 12) WHERE dictionary = 1",
        "UPDATE samples SET stacks = x'01ff7f'",
        "UPDATE samples SET labels = 999",
    ],
)
def test_damaged_rows_give_an_error_and_not_a_crash(server, data, damage):
    server.post(one_batch(origin={"node": "a"}))
    with contextlib.closing(sqlite3.connect(data / "kernlight.db")) as database, database:
        database.execute(damage)
    assert "is damaged" in server.get("flamegraph", status=500, start=0)["error"]


def test_clients_that_hang_up_or_stall_harm_nobody(server):
    server.post(one_batch())
    host, port = server.address.split(":")
    with socket.create_connection((host, port)) as stalled:
        stalled.sendall(b"POST /api/v1/batches HTTP/1.1\r\nContent-Length: 1000\r\n\r\nKLBT")
        for line in [b"GET /api/v1/flamegraph?from=0 HTTP/1.1", b"\x00\xff", b"GET * HTTP/1.0"]:
            for _ in range(15):
                with socket.create_connection((host, port)) as hasty:
                    hasty.sendall(line + b"\r\n\r\n")
        assert server.post(one_batch())["stored"]
    assert stored_stacks(server) == "main 2\n"


def test_other_sites_cannot_use_a_browser_to_reach_loopback(server):
    def status(method="GET", **headers):
        return server.request(method, "/api/v1/status" if method == "GET" else "/api/v1/batches", None, headers).status

    assert status(Host="localhost:9000") == status(Host="[::1]") == status(Origin=f"http://{server.address}") == 200
    assert status(Host="rebound.example") == status(Host="127.0.0.1.example:7070") == 403
    assert status(Origin="http://site.example") == status(Origin="null") == 403
    assert status("POST", Origin="http://127.0.0.1:1") == 403


def test_the_page_comes_with_a_strict_policy(server):
    page = server.request("GET", "/")
    assert page.status == 200 and b"<script" in page.body
    policy = page.getheader("Content-Security-Policy")
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert page.getheader("X-Content-Type-Options") == "nosniff"


def test_ctrl_c_stops_it_cleanly(server):
    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(timeout=60) == 0


def test_a_port_or_a_folder_in_use_is_explained(server, data, tmp_path):
    message = refusal("--listen", server.address, "--data-dir", tmp_path / "other")
    assert "Address already in use" in message and "--listen" in message
    assert f"another kernlight is using {data}" in refusal("--data-dir", data)


def test_a_bad_address_or_folder_is_explained(data):
    assert "add --no-auth" in refusal("--listen", "0.0.0.0:0", "--data-dir", data, status=2)
    assert "give host:port" in refusal("--listen", "7070", "--data-dir", data, status=2)
    assert not data.exists()
    assert "a folder that you can write to" in refusal("--data-dir", "/proc/kernlight")


@pytest.mark.parametrize(
    "change, words",
    [("PRAGMA user_version = 99", "upgrade it"), ("PRAGMA application_id = 7", "another program's"), (None, "damaged")],
)
def test_a_database_that_cannot_be_used_is_left_as_it_is(data, change, words):
    with serving("server", "--data-dir", data):
        path = data / "kernlight.db"
    if change:
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute(change)
    else:
        path.write_bytes(b"not a database, whatever it once was" * 200)
    before = path.read_bytes()
    assert words in refusal("--data-dir", data)
    assert path.read_bytes() == before


def test_view_shows_a_files_warnings_and_takes_no_batches(tmp_path):
    path = tmp_path / "cut.klight"
    path.write_bytes(one_batch() + one_batch()[:-5])
    with serving("view", path) as view:
        status = view.get("status")
        assert (status["source"], status["files"], status["batches"]) == ("files", [str(path)], 1)
        assert "ends inside a batch" in status["warnings"][0]
        assert "only shows files" in view.post(one_batch(), status=503)["error"]


def test_view_moves_off_its_default_port_when_that_is_taken(tmp_path):
    path = tmp_path / "a.klight"
    path.write_bytes(one_batch())
    with serving("view", path, listen=None) as first, serving("view", path, listen=None) as second:
        assert first.address != second.address and second.get("status")["batches"] == 1


def test_query_explains_a_server_that_it_cannot_use(server):
    def failure(address, *flags, status=1):
        [message] = kernlight("query", "--server", address, *flags, status=status).stderr.splitlines()
        return message

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        assert "nothing accepts connections" in failure("%s:%d" % closed.getsockname())
    assert "--disable-tls" in failure(f"https://{server.address}")
    assert "double quotes" in failure(server.address, "--where", "{a=b}", status=2)
    assert "write host:port" in failure("localhost", status=2)


@pytest.mark.parametrize("status", [200, 404])
def test_query_is_not_fooled_by_another_web_server(status):
    class Site(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Site) as site:
        threading.Thread(target=site.handle_request, daemon=True).start()
        result = kernlight("query", "--server", f"127.0.0.1:{site.server_port}", status=1)
    assert "not a Kernlight server's reply" in result.stderr


def test_a_proxy_in_the_environment_is_not_used_for_loopback(server):
    environment = {**os.environ, "http_proxy": "http://127.0.0.1:1", "no_proxy": "", "NO_PROXY": ""}
    assert "holds no data yet" in kernlight("query", "--server", server.address, env=environment).stderr
