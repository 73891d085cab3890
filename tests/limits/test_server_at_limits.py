"""The server and the webhook past their stated limits, and with ten times their usual input."""

import collections
import contextlib
import gzip
import json
import os
import resource
import socket
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from admission import pod, verdict, webhook
from caps import capped, capped_server
from capture_rig import Participant, begin, call
from harness import wait_for
from raw_clients import HTTP2_START, MIB, dialling, frame, http2_head, quota, reply_on
from serving import bearer
from symbol_rig import Upload
from traces import host, write_database

ADMIN = "a-token-that-is-long-enough-to-be-safe"


@pytest.fixture
def guarded(tmp_path):
    (tmp_path / "token").write_text(ADMIN)
    with capped_server(tmp_path, "--token-file", tmp_path / "token", cpu_s=200) as server:
        server.token = ADMIN
        yield server


def test_a_project_takes_5000_tokens_and_others_are_not_held_to_its_count(guarded, tmp_path):
    assert "200 bytes" in call(guarded, "POST", "tokens", {"scope": "read", "name": "x" * 201}, 413)["error"]
    first = call(guarded, "POST", "tokens", {"scope": "read", "name": "x" * 200})
    # Each new one is counted against all the others, so copies of the first stand in for most.
    with contextlib.closing(sqlite3.connect(tmp_path / "data/records.db")) as records, records:
        records.executemany("INSERT INTO records SELECT kind, project, ?, value FROM records WHERE kind = 'token' "
                            "LIMIT 1", ((f"{number:064x}",) for number in range(4998)))
    call(guarded, "POST", "tokens", {"scope": "read"})
    assert "5000 tokens" in call(guarded, "POST", "tokens", {"scope": "read"}, 413)["error"]
    call(guarded, "POST", "tokens", {"scope": "read"}, project="other")
    assert len(guarded.get("tokens")["tokens"]) == 5001
    assert guarded.request("GET", "/api/v1/status", None, bearer(first["token"])).status == 200


def test_the_oldest_sessions_end_and_one_token_ends_only_its_own(guarded):
    def sign_in(token):
        return guarded.request("POST", "/api/v1/session", None, bearer(token)).getheader("Set-Cookie").split(";")[0]

    def are_open(cookies):
        return [guarded.request("GET", "/api/v1/session", None, {"Cookie": each}).status == 200 for each in cookies]

    tokens = [call(guarded, "POST", "tokens", {"scope": "read"})["token"] for _ in range(17)]
    guarded.token = None
    first, crowd = sign_in(ADMIN), [sign_in(tokens[0]) for _ in range(2560)]
    assert are_open([first, crowd[-257], crowd[-256]]) == [True, False, True]
    rest = [sign_in(token) for token in tokens[1:] for _ in range(256)]
    assert are_open([first, crowd[-1], rest[0]]) == [False, False, True]


def test_ten_times_the_connections_leave_room_for_one_that_asks(tmp_path):
    with capped_server(tmp_path) as server, contextlib.ExitStack() as stack:
        address, held = server.address.split(":"), collections.deque()
        stack.callback(lambda: [each.close() for each in held])
        if os.sysconf("SC_OPEN_MAX") < 4000:
            pytest.skip("needs 4,000 descriptors")
        for _ in range(20480):
            held.append(socket.create_connection((address[0], int(address[1]))))
            held[-1].sendall(b"GET /ready HTTP/1.1\r\nA: " + b"a" * 2000)
            if len(held) > 3000:
                held.popleft().close()
        assert server.metrics()['kernlight_server_quota_used{quota="connections"}'] <= 2048
        assert server.metrics()['kernlight_server_quota_overflows_total{quota="connections"}']


def test_16000_agents_wait_for_orders_and_all_hear_of_one(tmp_path):
    count, (_, most) = 16000, resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < count + 3000:
        pytest.skip("needs 19,000 descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with capped_server(tmp_path, memory_mb=256) as server, dialling() as dial:
        poll = f"GET /api/v1/participant/orders?wait=50&version={Participant(server, 'a').orders(wait=0)['version']}"
        streams = []
        while len(streams) < count:
            streams += [dial(server, f"{poll}&participant={len(streams)}-{n} HTTP/1.1\r\n\r\n") for n in range(1000)]
            wait_for(lambda: quota(server, "pollers") == len(streams), "every poll to wait")
        session = begin(server, session=True)
        assert all(session["id"] in reply_on(stream)[1] for stream in streams)


def test_an_http2_client_that_ignores_the_limit_on_streams_is_refused_the_rest(tmp_path):
    reset, ping, refused = 3, 6, (7).to_bytes(4, "big")
    heads = b"".join(http2_head(1 + 2 * number, "POST", "/api/v1/batches", False) for number in range(320))
    with capped_server(tmp_path) as server, dialling() as dial:
        with dial(server, HTTP2_START + heads + frame(ping, 0, 0, bytes(8))).makefile("rb") as replies:
            resets = []
            while len(resets) < 320 - 32:
                head = replies.read(9)
                assert head, f"closed after {len(resets)} resets"
                if (head[3], replies.read(int.from_bytes(head[:3], "big"))) == (reset, refused):
                    resets.append(int.from_bytes(head[5:], "big"))
        assert resets == list(range(65, 640, 2))


def test_many_bodies_that_expand_to_the_limit_share_one_allowance(tmp_path):
    def post(body):
        return server.request("POST", "/api/v1/batches", body, {"Content-Encoding": "gzip"}).status

    with capped_server(tmp_path, memory_mb=120) as server, ThreadPoolExecutor(20) as pool:
        statuses = set(pool.map(post, [gzip.compress(bytes(MIB)) * 60] * 40))
        assert 400 in statuses and statuses <= {400, 429}


def test_claims_on_symbols_end_at_32_for_a_project_and_128_in_all(tmp_path):
    def granted(project):
        offers = (Upload(server, os.urandom(20).hex()).offer(project=project) for _ in range(320))
        return collections.Counter(offer["state"] for offer in offers)

    with capped_server(tmp_path) as server:
        assert [granted(f"p{number}") for number in range(5)] == [{"wanted": 32, "busy": 288}] * 4 + [{"busy": 320}]


def test_too_many_agents_push_out_the_quietest_of_their_own_project(tmp_path):
    with capped_server(tmp_path, memory_mb=150, cpu_s=120) as server, contextlib.closing(server.connect()) as link:
        call(server, "POST", "agents/report", {"id": "alone"}, project="other")
        for number in range(20000):
            link.request("POST", "/api/v1/agents/report", json.dumps({"id": str(number)}).encode())
            assert link.getresponse().read() == b"{}\n"
        assert server.metrics()["kernlight_server_agents_evicted_total"] == 20001 - 16384
        assert len(server.get("agents", project="other")["agents"]) == 1


def trace_of(count):
    events = (json.dumps(host("cpu_op", f"op{number % 7}", 2 * number, 2 * number + 1)) for number in range(count))
    return gzip.compress(('{"traceEvents": [' + ",".join(events) + "]}").encode(), 1)


def test_a_trace_with_more_spans_than_a_batch_opens_whole(tmp_path):
    count = 1_200_000
    with capped_server(tmp_path, memory_mb=600) as server:
        opened = call(server, "POST", "files", trace_of(count))["id"]
        assert server.get("top", capture=opened)["total"] == count * 1000
        assert server.get("spans", capture=opened, max_spans=1)["left_out"] == count - 1


def test_a_database_that_takes_all_memory_ends_only_its_reader(tmp_path):
    tables = {"StringIds(id, value)": [(1, "x")],
              "NVTX_EVENTS(start, end, eventType, globalTid, text, textId)": [[None] * 6]}
    fill = """WITH RECURSIVE n(i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 13e6)
              INSERT INTO NVTX_EVENTS SELECT 1, 2, 59, 1, NULL, 1 FROM n"""
    packed = subprocess.check_output(["zstd", "-c", write_database(tmp_path / "export", tables, fill)])
    with capped_server(tmp_path, memory_mb=1100, cpu_s=70) as server:
        assert "limit of 1024 MiB" in call(server, "POST", "files", packed, 413, name="export")["error"]
        assert server.metrics()["process_resident_memory_bytes"] < 100e6


def test_opened_files_make_way_and_are_read_at_most_64_together(tmp_path):
    with capped_server(tmp_path, memory_mb=300) as server:
        ids = [call(server, "POST", "files", f"f{number} 1".encode())["id"] for number in range(300)]
        server.get("status", 404, capture=ids[43])
        assert server.get("top", capture=",".join(ids[44:108]))["total"] == 64
        assert "limit of 64" in server.get("top", 413, capture=",".join(ids[44:109]))["error"]
        large = [call(server, "POST", "files", (b"f" * 999 + b" 1\n") * 15000)["id"] for _ in range(10)]
        server.get("status", 404, capture=large[1])
        assert server.get("top", capture=large[2])["total"] == 15000


def test_the_webhook_stays_within_the_charts_memory_whatever_it_is_sent(tmp_path):
    def refuse(body):
        with contextlib.suppress(ConnectionError):
            assert hook.server.request("POST", "/mutate", body).status in (400, 413, 429)

    usual = pod(container={"env": [{"name": f"V{number}", "value": "x" * 100} for number in range(1000)]})
    wide = pod(containers=[{}] * 20000, annotations={"kernlight/env": json.dumps({"A": "x" * 16000})})
    with capped(memory_mb=256, cpu_s=120) as used, webhook(tmp_path) as hook, ThreadPoolExecutor(16) as pool:
        assert all(verdict(each).startswith("injected") for each in pool.map(hook.admit, [usual] * 300))
        assert all("512 KiB" in verdict(each) for each in pool.map(hook.admit, [wide] * 16))
        for count in 24000, 2_700_000:
            list(pool.map(refuse, [b"[" + b"{}," * count + b"{}]"] * 32))
        list(pool.map(refuse, [b'["' + b"x" * 8_000_000 + b'"]'] * 32))
    print(used)
