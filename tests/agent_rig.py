"""A running agent, and a proxy that records and spoils what it sends."""

import collections
import contextlib
import email.utils
import http.client
import http.server
import json
import re
import secrets
import signal
import socket
import subprocess
import tempfile
import threading
import time
from pathlib import Path

from harness import KERNLIGHT, encode_batches, folded, total, wait_for

BATCHES = "/api/v1/batches"
Exchange = collections.namedtuple("Exchange", "path headers body status time")


class Agent:
    def __init__(self, process, log_path):
        self.process = process
        self.log_path = log_path

    def log(self):
        return self.log_path.read_text()

    def line(self, words):
        """The first line of the log that holds these words, once there is one."""

        def found():
            has_ended = self.process.poll() is not None
            line = next((line for line in self.log().split("\n")[:-1] if words in line), None)
            assert line or not has_ended, self.log()
            return line

        return wait_for(found, f"'{words}' in the agent's log")

    def page(self, path):
        """The status and the text."""
        address = self.line("health checks and metrics are at").rpartition("/")[2]
        with contextlib.closing(http.client.HTTPConnection(address, timeout=60)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def metric(self, name):
        return float(re.search(rf"^kernlight_agent_{re.escape(name)} (.*)", self.page("/metrics")[1], re.M)[1])

    def await_batches(self, count=5):
        """Before a check that something has not happened: the agent has had this many rounds to do it."""
        first = self.metric("batches_collected_total")
        wait_for(lambda: self.metric("batches_collected_total") > first + count, "more batches")

    def held(self, folder):
        """The sizes of the files in a folder that it has open."""
        sizes = []
        for link in Path(f"/proc/{self.process.pid}/fd").iterdir():
            with contextlib.suppress(OSError):
                if link.readlink().parent == folder:
                    sizes.append(link.stat().st_size)
        return sizes

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def running_agent(*arguments, prefix=(), pid=None, cgroup=None, uses_default_folder=False, **options):
    """With no scope it samples a process that sleeps. Unless it was killed, it must stop cleanly on SIGTERM."""
    with (tempfile.NamedTemporaryFile() as log, tempfile.TemporaryDirectory() as spool,
          subprocess.Popen(["cat"], stdin=subprocess.PIPE) as idle):
        scope = ("--cgroup", cgroup) if cgroup else ("--pid", pid or idle.pid)
        flags = *scope, "--batch-interval", "100ms", "--http-address", "127.0.0.1:0"
        flags += () if uses_default_folder or "--data-dir" in arguments else ("--data-dir", spool)
        command = list(map(str, [*prefix, KERNLIGHT, "agent", *flags, *arguments]))
        with subprocess.Popen(command, stderr=log, **options) as process:
            try:
                agent = Agent(process, Path(log.name))
                yield agent
                process.terminate()
                assert process.wait(timeout=60) in (0, -signal.SIGKILL), agent.log()
            finally:
                process.kill()


@contextlib.contextmanager
def unused_address():
    """One that refuses connections until a server takes it, and that nobody else is given meanwhile."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


def made_up_batch(name, value):
    now_ms = int(time.time() * 1000) - 20_000
    return encode_batches([{"start_ms": now_ms, "samples": [{"time_ms": now_ms, "value": value, "stack": [name]}]}])


def batch_id(batch):
    return batch[16:32]


def spool_files(folder):
    return sorted(folder.glob("*.klight"))


def fill_spool(folder, batches):
    folder.mkdir(exist_ok=True)
    for number, batch in enumerate(batches, 1):
        (folder / f"spool-{number:016x}.klight").write_bytes(batch)


def time_in(server, *frames):
    """Of the CPU stacks that hold these frames. A server with no batch has none."""
    return total(folded("--server", server.url), *frames) if server.get("status")["batches"] else 0


def listed(server, state=None):
    return [agent for agent in server.get("agents")["agents"] if state in (None, agent["state"])]


def report(server, status=200, **fields):
    response = server.request("POST", "/api/v1/agents/report", json.dumps(fields))
    assert response.status == status, response.body
    return response.body.decode()


def refusal(status, words, **headers):
    """A reply in the server's manner."""
    return status, {"Content-Type": "application/json", **headers}, json.dumps({"error": words}).encode()


class _Relaying(http.server.BaseHTTPRequestHandler):
    def _forward(self, body):
        try:
            with contextlib.closing(http.client.HTTPConnection(self.server.upstream, timeout=60)) as connection:
                connection.request(self.command, self.path, body, dict(self.headers))
                response = connection.getresponse()
                kept = "Content-Type", "Retry-After", "Kernlight-Version"
                return response.status, {k: v for k, v in response.getheaders() if k in kept}, response.read()
        except (OSError, http.client.HTTPException):
            return 502, {"Content-Type": "text/html"}, b"<h1>Bad Gateway</h1>"

    def do_POST(self):
        size = int(self.headers.get("Content-Length", 0))
        if len(body := self.rfile.read(size)) < size:
            return
        status, headers, reply = self.server.intercept(self.path, body) or self._forward(body)
        self.server.exchanges.append(Exchange(self.path, self.headers, body, status, time.monotonic()))
        if self.server.loses_reply(self.path):
            return
        self.send_response_only(status)
        date = email.utils.formatdate(time.time() + self.server.clock_offset_s, usegmt=True)
        for name, value in {"Date": date, "Content-Length": len(reply), **headers}.items():
            self.send_header(name, value)
        with contextlib.suppress(OSError):
            self.end_headers()
            self.wfile.write(reply)

    do_GET = do_PUT = do_POST


class Relay(http.server.ThreadingHTTPServer):
    """Passes requests on to `upstream`, unless `intercept(path, body)` gives a status, headers and a body."""

    request_queue_size = 128

    def __init__(self, upstream=None):
        super().__init__(("127.0.0.1", 0), _Relaying)
        self.address = f"127.0.0.1:{self.server_port}"
        self.upstream = upstream
        self.exchanges = []
        self.intercept = lambda path, body: None
        self.loses_reply = lambda path: False
        self.clock_offset_s = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *failure):
        self.shutdown()
        self.server_close()

    def batches(self):
        return [exchange for exchange in self.exchanges if exchange.path == BATCHES]


def ever_new_models(*_):
    """An intercept: the metrics of an inference server that makes an agent's batches as large as it can."""
    lines = (f'vllm:num_requests_waiting{{model_name="{secrets.token_hex(60)}"}} 1\n' for _ in range(4000))
    return 200, {}, "".join(lines).encode()


@contextlib.contextmanager
def small_disks(sizes):
    """A tmpfs over each folder, in a mount namespace of its own. Gives the words that run a command in there, and a
    function from a path in there to one that we can open."""
    mounts = " && ".join(f"mount -t tmpfs -o size={size} none {folder}" for folder, size in sizes.items())
    command = ["unshare", "--mount", "sh", "-c", f"{mounts} && echo mounted && exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield ["nsenter", f"--mount=/proc/{holder.pid}/ns/mnt"], lambda path: Path(f"/proc/{holder.pid}/root{path}")


def fill_disk(path):
    """Makes a file that takes all the room there is."""
    with open(path, "ab", buffering=0) as filler, contextlib.suppress(OSError):
        while filler.write(bytes(1 << 16)):
            pass
