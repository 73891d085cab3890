"""HTTP/1.1, HTTP/2 and gRPC as clients speak them, and the bounds on what a client can make a server hold."""

import email.utils
import gzip
import json
import resource
import socket
import struct
import subprocess
import time

import pytest

from harness import encode_batches, wait_for
from raw_clients import HTTP2_START, MIB, POST, all_on, dialling, frame, http2_head, quota, reply_on
from recordings import batch, sample
from serving import make_certificate, routes, serving


@pytest.fixture
def dial():
    with dialling() as dial:
        yield dial


def one_batch():
    return encode_batches([batch(sample("main"))])


def curl(url, *flags, body=None):
    """The headers and trailers, in lower case, and the body."""
    command = ["curl", "-sS", "-m", "60", "--noproxy", "*", "-D", "/dev/stderr", *map(str, flags), url]
    result = subprocess.run(command + ["--data-binary", "@-"] * (body is not None), input=body, capture_output=True)
    assert result.returncode == 0, result.stderr
    return result.stderr.decode().lower(), result.stdout


def grpc(server, path, body, *headers):
    flags = [word for header in ("Content-Type: application/grpc", *headers) for word in ("-H", header)]
    return curl(server.url + path, "--http2-prior-knowledge", *flags, body=body)


@pytest.mark.parametrize("has_tls", [False, True])
def test_http2_gives_what_http1_does(tmp_path, has_tls):
    cert, key = make_certificate(tmp_path)
    tls = ["--tls-cert-file", cert, "--tls-key-file", key] * has_tls
    with serving("server", "--data-dir", tmp_path, *tls) as server:
        server.ca_file = cert
        flags = ("--cacert", cert, "--http2") if has_tls else ("--http2-prior-knowledge",)
        large = encode_batches([batch(*(sample(f"main f{number * 7919 % 100003}") for number in range(20000)))])
        head, body = curl(f"{server.url}/api/v1/batches", *flags, body=large)
        assert head.startswith("http/2 200") and json.loads(body) == {"stored": True}
        for path in ("/page.js", "/api/v1/profile?format=folded&from=0"):
            assert curl(server.url + path, *flags)[1] == server.request("GET", path).body
        head, body = curl(f"{server.url}/api/v1/batches", *flags, body=bytes(17 * MIB))
        assert head.startswith("http/2 413") and b"limit on body size, 16 MiB" in body
        assert curl(server.url, *flags, "-H", "Host: rebound.example")[0].startswith("http/2 403")


def test_replies_give_the_time_and_the_version(server):
    response = server.request("HEAD", "/")
    date = email.utils.parsedate_to_datetime(response.getheader("Date"))
    assert date.timestamp() == pytest.approx(time.time(), abs=60)
    assert response.getheader("Kernlight-Version") == server.get("status")["version"]
    assert int(response.getheader("Content-Length")) == len(server.request("GET", "/").body)
    assert server.request("PUT", "/api/v1/tokens").getheader("Allow") == "GET, POST"


def test_requests_in_a_row_are_answered_in_order_however_they_are_cut(server, dial):
    body = one_batch()
    chunked = b"".join(b"%x\r\n%s\r\n" % (len(piece), piece) for piece in (body[:9], body[9:])) + b"0\r\nA: b\r\n\r\n"
    requests = f"{POST}Empty:\r\nTransfer-Encoding: chunked\r\n\r\n".encode() + chunked + b"HEAD / HTTP/1.1\r\n\r\n"
    requests += b"GET /api/v1/profile?format=folded&from=0 HTTP/1.1\r\nUpgrade: h2c\r\nConnection: Upgrade\r\n\r\n"
    for size in (len(requests), 1):
        stream = dial(server)
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for start in range(0, len(requests), size):
            stream.sendall(requests[start:start + size])
        stream.shutdown(socket.SHUT_WR)
        bodies = [reply.partition(b"\r\n\r\n")[2] for reply in all_on(stream).split(b"HTTP/1.1 200 OK")[1:]]
        assert bodies == [b'{"stored":%s}\n' % (b"false" if size == 1 else b"true"), b"", b"main 1\n"]


@pytest.mark.parametrize(
    "head, status, words",
    [
        (f"{POST}Content-Length: {17 * MIB}\r\nExpect: 100-continue", 413, "limit on body size"),
        (f"{POST}Content-Length: 9\r\nContent-Encoding: br", 415, "use gzip, zstd or none"),
        (f"{POST}Content-Length: 9\r\nTransfer-Encoding: chunked", 400, "not well-formed"),
        (f"{POST}Content-Length: 9\r\nContent-Length: 8", 400, "not well-formed"),
        (f"{POST}Content-Length : 9", 400, "not well-formed"),
        (f"{POST}Content-Length: 9\r\nContent-Type: application/grpc", 415, "needs HTTP/2"),
        (f"{POST}Long: {'x' * 40000}", 431, "32 KiB"),
        (POST + "A: b\r\n" * 1000 + "A: b", 431, "32 KiB"),
    ],
    ids=range(8),
)
def test_a_bad_head_is_refused_before_any_body(server, dial, head, status, words):
    reply = all_on(dial(server, head + "\r\n\r\n")).decode()
    assert reply.startswith(f"HTTP/1.1 {status} ") and words in json.loads(reply.partition("\r\n\r\n")[2])["error"]


def test_only_a_client_with_a_token_is_asked_for_its_body(tmp_path, dial):
    (tmp_path / "token").write_text("right")
    body = one_batch()
    head = f"{POST}Content-Length: {len(body)}\r\nExpect: 100-continue\r\nAuthorization: Bearer %s\r\n\r\n"
    with serving("server", "--data-dir", tmp_path, "--token-file", tmp_path / "token") as server:
        assert all_on(dial(server, head % "wrong")).startswith(b"HTTP/1.1 401 ")
        stream = dial(server, head % "right")
        assert stream.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
        stream.sendall(body)
        assert reply_on(stream)[0] == 200
        # A client that writes all before it reads must still get to read why.
        assert "needs a token" in server.post(bytes(8 * MIB), status=401)["error"]


def test_a_body_of_undeclared_length_is_refused_at_the_limit(server):
    assert "limit on body size" in server.post((bytes(MIB) for _ in range(20)), status=413)["error"]


def zstd_frame(*blocks):
    """RFC 8878: a block is bytes as they are, or a number of zeros."""
    frame = b"\x28\xb5\x2f\xfd\x00\x38"
    for place, block in enumerate(blocks, 1):
        size, kind, content = (block, 2, b"\0") if isinstance(block, int) else (len(block), 0, block)
        frame += (size << 3 | kind | (place == len(blocks))).to_bytes(3, "little") + content
    return frame


@pytest.mark.parametrize(
    "encoding, pack, bomb",
    [("gzip", gzip.compress, gzip.compress(bytes(MIB)) * 1000), ("zstd", zstd_frame, zstd_frame(*[131072] * 8000))],
    ids=["gzip", "zstd"],
)
def test_a_compressed_body_is_expanded_up_to_a_limit(server, encoding, pack, bomb):
    def post(body):
        response = server.request("POST", "/api/v1/batches", body, {"Content-Encoding": encoding})
        return f"{response.status} {response.body.decode()}"

    body = one_batch()
    for _ in range(2):
        assert post(bomb).startswith('413 {"error":"the body is over the limit on expanded size, 64 MiB')
    for bad in (pack(body)[:-1], body, pack(body) + b"more"):
        assert post(bad).startswith('400 {"error":"the body does not expand')
    assert "not a Kernlight batch" in post(bomb[: len(bomb) // 100] if encoding == "gzip" else pack(*[131072] * 80))
    assert post(pack(body[:9]) + pack(body[9:])) == '200 {"stored":true}\n'


def test_bodies_that_stall_make_room_for_those_that_come(server, dial):
    stalled = [dial(server, f"{POST}Content-Length: {16 * MIB}\r\n\r\n".encode() + bytes(9 * MIB)) for _ in range(8)]
    assert server.post(one_batch())["stored"]
    assert "not a Kernlight batch" in server.post(bytes(10 * MIB), status=400)["error"]
    assert quota(server, "ingest_bodies") <= 36 * MIB
    reply = all_on(stalled[0])
    assert reply.startswith(b"HTTP/1.1 429 ") and b"Retry-After: 5" in reply
    for stream in stalled:
        stream.close()
    wait_for(lambda: quota(server, "ingest_bodies") == 0, "the room to come back")


def test_connections_that_stall_make_room_for_those_that_come(tmp_path, dial):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))

    with serving("server", "--data-dir", tmp_path, preexec_fn=few_files) as server:
        stalled = [dial(server, ["", "GET / HTTP/1.1\r\nA: ", "PRI * HT"][number % 3]) for number in range(300)]
        assert server.post(one_batch())["stored"] and server.get("status")["batches"] == 1
        assert quota(server, "connections") <= 64 and quota(server, "connections", "overflows_total") >= 300 - 64
        assert all_on(stalled[0]) == all_on(stalled[1]) == b""


def test_streams_that_are_reset_or_left_give_everything_back(server, dial):
    frames = [HTTP2_START]
    for stream_id in range(1, 400, 2):
        is_post = stream_id % 3 == 0
        method, path = ("POST", "/api/v1/batches") if is_post else ("GET", "/api/v1/top")
        frames.append(http2_head(stream_id, method, path, ends=not is_post))
        frames += [frame(0, 0, stream_id, bytes(100))] * is_post
        frames += [frame(3, 0, stream_id, struct.pack(">I", 8))] * (stream_id < 350)
    stream = dial(server, b"".join(frames))
    wait_for(lambda: server.metrics()["kernlight_server_received_bytes_total"] == 6700, "all to arrive")
    assert quota(server, "ingest_bodies") > 0
    stream.close()
    for name in ("ingest_bodies", "query_bodies"):
        wait_for(lambda: quota(server, name) == 0, "the room to come back")
    assert server.post(one_batch())["stored"]


def test_a_call_gets_its_outcome_as_grpc_and_connect_expect(server):
    path = next(route.path for route in routes() if route.is_rpc)
    empty = gzip.compress(b"")
    for body, *headers in [(bytes(5),), (struct.pack(">BI", 1, len(empty)) + empty, "grpc-encoding: gzip")]:
        head, reply = grpc(server, path, body, *headers)
        assert "\r\n\r\ngrpc-status: 0" in head and reply[:5] == struct.pack(">BI", 0, len(reply) - 5)
    refusals = [
        (path, bytes(4), 3, "one whole grpc message"),
        (path, bytes(10), 3, "one whole grpc message"),
        (path, b"\1" + bytes(4), 3, "grpc-encoding"),
        (path, struct.pack(">BI", 0, 17 * MIB), 8, "limit on body size"),
        ("/a.B/%C", bytes(5), 12, "no grpc method /a.b/%25c"),
        ("/api/v1/batches", bytes(5), 12, "not a grpc method"),
    ]
    for target, body, code, words in refusals:
        head, reply = grpc(server, target, body)
        assert head.startswith("http/2 200") and f"grpc-status: {code}\r\n" in head and words in head and not reply
    response = server.request("POST", path, b"", {"Content-Type": "application/proto"})
    assert (response.status, response.getheader("Content-Type")) == (200, "application/proto")
    response = server.request("POST", path, b"{}", {"Content-Type": "application/json"})
    assert response.status == 415 and "binary protobuf" in json.loads(response.body)["message"]
    response = server.request("POST", path, b"\xff", {"Content-Type": "application/proto"})
    assert (response.status, json.loads(response.body)["code"]) == (400, "invalid_argument")


def test_metrics_count_what_was_answered(server):
    body = one_batch()
    server.post(body), server.post(body), server.post(b"bad", status=400)
    metrics = server.metrics()
    series = 'kernlight_server_requests_total{method="POST",route="/api/v1/batches",code="%d"}'
    assert (metrics[series % 200], metrics[series % 400]) == (2, 1)
    assert metrics["kernlight_server_received_bytes_total"] == 2 * len(body) + 3
