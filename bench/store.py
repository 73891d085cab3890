"""The server's store, fed with really recorded stacks in the batches of 64-core nodes."""

import concurrent.futures
import contextlib
import http.client
import json
import os
import re
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pytorch
from measure import BUILD, KERNLIGHT, ROOT, Result, words

BATCH_SAMPLES = 12_000
PERIOD_NS = 10**9 // 19
MILLION_BATCHES = 84
NODES = 12
FLEET_BATCHES = 4167
SENDERS = 4
HZ = 4999
EVERYTHING = "from=0&to=7000000000"


@dataclass
class Server:
    pid: int
    address: str

    def get(self, path: str) -> bytes:
        with contextlib.closing(http.client.HTTPConnection(self.address)) as connection:
            connection.request("GET", path)
            reply = connection.getresponse()
            body = reply.read()
        if reply.status != 200:
            raise RuntimeError(f"{path}: {body!r}")
        return body

    def peak_bytes(self) -> int:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.pid}/status").read_text())
        assert found
        return int(found[1]) * 1024


@contextlib.contextmanager
def serving(folder: Path, *flags: str) -> Iterator[Server]:
    command = words(KERNLIGHT, "server", "--listen", "127.0.0.1:0", "--data-dir", folder, *flags)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            line = next(each for each in process.stderr if "serving on" in each)
            yield Server(process.pid, line.split("//")[-1].strip())
        finally:
            process.terminate()


def record(path: Path, samples: int) -> None:
    """A little over that many, on an otherwise idle machine."""
    seconds = samples / HZ / min(os.cpu_count() or 1, 3) * 1.15
    with subprocess.Popen(words(ROOT / "bench/mixed-load", pytorch.python())) as load:
        try:
            command = words(KERNLIGHT, "record", "-F", HZ, "-p", load.pid, "-d", seconds, "-o", path)
            subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
        finally:
            load.terminate()


def recording_in(folder: Path, samples: int) -> Path:
    """BENCH_RECORDING names a recording to use in place of a new one."""
    recording = Path(os.environ.get("BENCH_RECORDING", folder / "mixed.klight"))
    if not recording.exists():
        record(recording, samples)
    return recording


def recut(recording: Path, output: Path, nodes: int, batches: int, end_seconds: int, *shape: int) -> int:
    """Returns how many times the recording had to be replayed. recut.c says what `shape` may hold."""
    with output.open("wb") as file:
        command = words(BUILD / "bench/recut", recording, nodes, batches, end_seconds, *shape)
        return int(subprocess.run(command, stdout=file, stderr=subprocess.PIPE, check=True).stderr)


def batches_in(path: Path) -> list[memoryview]:
    rest, batches = memoryview(path.read_bytes()), []
    while rest:
        size = 56 + struct.unpack_from("<I", rest, 8)[0]
        batches.append(rest[:size])
        rest = rest[size:]
    return batches


def send(server: Server, batches: list[memoryview], senders: int = SENDERS) -> float:
    """Returns the seconds until the last was acknowledged."""

    def send_share(share: int) -> None:
        with contextlib.closing(http.client.HTTPConnection(server.address)) as connection:
            for batch in batches[share::senders]:
                connection.request("POST", "/api/v1/batches", batch)
                if (reply := json.load(connection.getresponse())) != {"stored": True}:
                    raise RuntimeError(reply)

    start = time.monotonic()
    with concurrent.futures.ThreadPoolExecutor(senders) as pool:
        list(pool.map(send_share, range(senders)))
    return time.monotonic() - start


def flamegraph_seconds(server: Server, samples: int) -> float:
    """The median of three, from the request to the reply's last byte."""
    times = []
    for _ in range(3):
        start = time.monotonic()
        reply = server.get(f"/api/v1/flamegraph?{EVERYTHING}")
        times.append(time.monotonic() - start)
        if json.loads(reply)["total"] != samples * PERIOD_NS:
            raise RuntimeError("the flamegraph's total is not that of the samples sent")
    return sorted(times)[1]


def folder_bytes(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def disk(recording: Path, folder: Path) -> Result:
    """The samples lie in a past hour, so that their roll-up is counted too. A server makes it when it starts."""
    if recut(recording, folder / "million.klight", 1, MILLION_BATCHES, int(time.time()) // 3600 * 3600 - 3600):
        raise RuntimeError("the recording has under a million samples: run this on an idle machine")
    with serving(folder / "million") as server:
        send(server, batches_in(folder / "million.klight"))
    before = folder_bytes(folder / "million")
    with serving(folder / "million") as server:
        while not re.search(rb"^kernlight_store_roll_ups_total [1-9]", server.get("/metrics"), re.M):
            time.sleep(0.1)
    samples = MILLION_BATCHES * BATCH_SAMPLES
    return Result("Disk for a million samples, none replayed, dictionary and roll-up included", "bytes a sample",
                  folder_bytes(folder / "million") / samples, "the limit", 2, 1,
                  f"{before / samples:.2f} before the roll-up")


def fleet(recording: Path, folder: Path) -> list[Result]:
    """The samples lie in a future hour, which is never rolled up, so that the flamegraph reads every one of them."""
    recut(recording, folder / "fleet.klight", NODES, FLEET_BATCHES, int(time.time()) // 3600 * 3600 + 3 * 3600)
    samples = FLEET_BATCHES * BATCH_SAMPLES
    with serving(folder / "fleet") as server:
        ingest = send(server, batches_in(folder / "fleet.klight"))
        flamegraph = flamegraph_seconds(server, samples)
        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(server.get, [f"/api/v1/{view}?{EVERYTHING}" for view in ("flamegraph", "top")]))
        peak_bytes = server.peak_bytes()
    return [
        Result(f"Ingesting 50 million samples from {NODES} nodes", "s", ingest, "500,000 a second",
               samples / 500_000, 1, f"{samples / ingest:,.0f} a second"),
        Result("A flamegraph of them all", "s", flamegraph, "the limit", 1, 1),
        Result("The server's peak resident memory", "MB", peak_bytes / 1e6, "the limit", 256, 1,
               "after both, and two such queries at once, as the page makes"),
    ]


def store() -> list[Result]:
    with tempfile.TemporaryDirectory() as name:
        recording = recording_in(Path(name), MILLION_BATCHES * BATCH_SAMPLES)
        return [*fleet(recording, Path(name)), disk(recording, Path(name))]
