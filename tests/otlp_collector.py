"""OTLP collectors on Google's gRPC server and on a plain HTTP one, and the agent's exporter to send to them."""

import collections
import concurrent.futures
import contextlib
import gzip
import http.server
import ssl
import subprocess
import threading
import time

import pytest

from harness import BUILD, encode_batches, wait_for
from otlp_messages import METHOD, PATH, events, messages
from recordings import batch, sample

EXPORTER = BUILD / "tests/export_otlp/export_otlp"
ONE = [batch(sample("main work", 7))]
both_protocols = pytest.mark.parametrize("protocol", ["http", "grpc"])
Refusal = collections.namedtuple("Refusal", "http grpc message retry_after_s", defaults=["", None])


class Collector:
    """Gives each of `replies` once, a Refusal or a body, and then takes everything."""

    def __init__(self, replies, path, method):
        self.replies, self.path, self.method = list(replies), path, method
        self.taken, self.headers, self.moments = [], [], []

    def answer(self, headers, body):
        self.headers.append(headers)
        self.moments.append(time.monotonic())
        reply = self.replies.pop(0) if self.replies else b""
        if not isinstance(reply, Refusal):
            self.taken.append(body)
        return reply

    def events(self, layout="1.10"):
        return collections.Counter(event for body in list(self.taken) for event in events(body, layout))


@contextlib.contextmanager
def over_http(collector, keys):
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            headers = {name.lower(): value for name, value in self.headers.items()}
            assert (self.path, headers["content-type"]) == (collector.path, "application/x-protobuf")
            assert headers["content-encoding"] == "gzip"
            reply = collector.answer(headers, gzip.decompress(self.rfile.read(int(headers["content-length"]))))
            self.send_response(getattr(reply, "http", 200))
            if isinstance(reply, Refusal):
                if reply.retry_after_s:
                    self.send_header("Retry-After", reply.retry_after_s)
                reply = messages()["Status"](message=reply.message).SerializeToString()
            self.send_header("Content-Type", "application/x-protobuf")
            self.send_header("Content-Length", len(reply))
            self.end_headers()
            self.wfile.write(reply)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if keys:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=keys[0])
            context.load_cert_chain(*keys)
            context.verify_mode = ssl.CERT_REQUIRED
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server.server_port
        server.shutdown()


@contextlib.contextmanager
def over_grpc(collector, keys):
    grpc = pytest.importorskip("grpc", reason="needs python3-grpcio")

    def export(body, context):
        reply = collector.answer(dict(context.invocation_metadata()), body)
        if not isinstance(reply, Refusal):
            return reply
        if reply.retry_after_s:
            status = messages()["Status"]()
            detail = status.details.add(type="type.googleapis.com/google.rpc.RetryInfo")
            detail.value.delay.seconds = reply.retry_after_s
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        context.abort(grpc.StatusCode[reply.grpc], reply.message)

    _, service, method = collector.method.split("/")
    handler = grpc.method_handlers_generic_handler(service, {method: grpc.unary_unary_rpc_method_handler(export)})
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(1), [handler])
    if keys:
        certificate, key = (path.read_bytes() for path in keys)
        credentials = grpc.ssl_server_credentials([(key, certificate)], certificate, require_client_auth=True)
        port = server.add_secure_port("127.0.0.1:0", credentials)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield port
    finally:
        server.stop(None).wait()


@contextlib.contextmanager
def collecting(protocol, *replies, keys=None, path=PATH, method=METHOD):
    messages()
    collector = Collector(replies, path, method)
    with {"http": over_http, "grpc": over_grpc}[protocol](collector, keys) as port:
        collector.address = f"{'https://' if keys else ''}127.0.0.1:{port}"
        collector.flags = ["--otlp-endpoint", collector.address, "--otlp-protocol", protocol]
        yield collector


class Exporter:
    def __init__(self, process, folder):
        self.process, self.folder, self.lost = process, folder, 0

    def ask(self, path=""):
        """The metrics, by the rest of their names."""
        print(path, file=self.process.stdin, flush=True)
        metrics = {}
        while (line := self.process.stdout.readline()) != ".\n":
            assert line, self.log()
            if line.startswith("# LOSS"):
                self.lost += int(line.split()[2])
            elif not line.startswith("#"):
                metrics[line.split()[0].removeprefix("kernlight_agent_otlp_")] = float(line.split()[1])
        return metrics

    def send(self, batches):
        (self.folder / "sent.klight").write_bytes(encode_batches(batches))
        return self.ask(self.folder / "sent.klight")

    def wait_until(self, metric, value):
        wait_for(lambda: self.ask()[metric] == value, f"{metric} to be {value}")

    def log(self):
        return (self.folder / "log").read_text()


@contextlib.contextmanager
def exporting(folder, *flags, env=None):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": env}
    with open(folder / "log", "w") as log, subprocess.Popen([EXPORTER, *flags], stderr=log, **pipes) as process:
        try:
            yield Exporter(process, folder)
            process.stdin.close()
            assert process.wait(timeout=60) == 0
        finally:
            process.kill()


def dropped(reason):
    return f'dropped_samples_total{{reason="{reason}"}}'
