"""One server under a simulated fleet, and how its costs grow with its data, on SQLite and on Debian's ClickHouse."""

import contextlib
import importlib
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import store
from measure import ROOT, Result, cpu_seconds_of
from simulator import INTERVAL_SECONDS, Fleet, simulate

RECORDED_SAMPLES = 60_000
AGENTS = 1000
DAY_SECONDS = 86_400
UPKEEP_PATIENCE_SECONDS = 150
# Few agents and sparse batches, so that a day can be sent in seconds.
GROWTH_AGENTS = 10
GROWTH_INTERVAL_SECONDS = 800
# As in a fleet, many batches wait together and share an insert.
GROWTH_SENDERS = 50


@dataclass
class Backend:
    name: str
    folder: Path
    # From tests/clickhouse_rig.py; None for SQLite.
    node: Any = None

    def serving(self, database: str) -> contextlib.AbstractContextManager[store.Server]:
        return store.serving(self.folder / database, *(self.node.flags(database) if self.node else []))

    def begin_a_day(self) -> None:
        """So that what is sent next arrives within one hour."""
        if self.node:
            now_seconds = int(self.node.sql("SELECT toUnixTimestamp(now())")[0][0])
            self.node.pass_time(DAY_SECONDS - now_seconds % DAY_SECONDS)

    def cpu_seconds(self) -> float:
        return cpu_seconds_of(self.node.process.pid) if self.node else 0

    def disk_note(self, database: str, samples: int) -> str:
        """Of ClickHouse's parts as they are, which later merges shrink a little."""
        if not self.node:
            return ""
        sizes = self.node.sql("SELECT table, sum(bytes_on_disk), sum(rows) FROM system.parts"
                              f" WHERE active AND database = '{database}' GROUP BY table")
        size, rows = ({each[0]: int(each[column]) for each in sizes} for column in (1, 2))
        note = f"{size['samples'] / samples:.1f} bytes a sample"
        note += f", {(size['stacks'] + size['frames']) / rows['stacks']:.0f} a distinct stack"
        if "rolled_samples" in size:
            note += f", {size['rolled_samples'] / rows['rolled_samples']:.1f} a sum"
        return note


@contextlib.contextmanager
def sqlite(folder: Path) -> Iterator[Backend]:
    yield Backend("SQLite", folder)


@contextlib.contextmanager
def clickhouse(folder: Path) -> Iterator[Backend]:
    sys.path.append(str(ROOT / "tests"))
    rig = importlib.import_module("clickhouse_rig")
    node = rig.DebianNode(folder / "clickhouse")
    node.configure()
    with rig.running(node):
        yield Backend("ClickHouse", folder, node)


def thousand_agents(backend: Backend, recording: Path) -> list[Result]:
    fleet = Fleet(AGENTS, rounds=2)
    batches = fleet.batches(recording, int(time.time()))
    with backend.serving("thousand") as server:
        start, store_before = time.monotonic(), backend.cpu_seconds()
        outcome = simulate([server.address], fleet.agents, batches)
        seconds = time.monotonic() - start
        server_cores = cpu_seconds_of(server.pid) / seconds
        note = f"{server_cores:.2f} cores, {server.peak_bytes() / 1e6:.0f} MB, {outcome.retries} requests tried again"
        if backend.node:
            note += f"; {(backend.cpu_seconds() - store_before) / seconds:.2f} cores for ClickHouse"
            note += f", whose disk has {backend.disk_note('thousand', len(batches) * fleet.samples)}"
        store.flamegraph_seconds(server, len(batches) * fleet.samples)
    return [Result(f"The slowest acknowledgement to {AGENTS:,} agents, on {backend.name}", "s",
                   max(outcome.delays_seconds), "the time between batches", INTERVAL_SECONDS, 1, note)]


def figure(server: store.Server, name: str) -> float:
    found = re.search(rf"^kernlight_store_{name} (\S+)", server.get("/metrics").decode(), re.M)
    assert found
    return float(found[1])


def await_figure(server: store.Server, name: str, least: int) -> None:
    deadline = time.monotonic() + UPKEEP_PATIENCE_SECONDS
    while figure(server, name) < least:
        if time.monotonic() > deadline:
            raise RuntimeError(f"the server's {name} stays under {least}")
        time.sleep(0.05)


def roll_up(backend: Backend, database: str) -> None:
    """A server does its upkeep when it starts. On SQLite, it gives the store's size at the end of that."""
    if backend.node:
        # ClickHouse sums what arrived in an hour, and then in a day, once they are over by its own clock.
        backend.node.pass_time(2 * DAY_SECONDS)
        with backend.serving(database) as server:
            await_figure(server, "roll_ups_total", 2)
        return
    while True:
        with backend.serving(database) as server:
            await_figure(server, "size_bytes", 1)
            if not figure(server, "roll_ups_total"):
                return


def costs_of(backend: Backend, recording: Path, rounds: int) -> tuple[float, float, str]:
    """The CPU seconds of ingest, the seconds for a flamegraph of it all, and the disk. It ends two days ago."""
    fleet = Fleet(GROWTH_AGENTS, rounds, pod_seconds=4 * 3600, interval_seconds=GROWTH_INTERVAL_SECONDS)
    batches = fleet.batches(recording, (int(time.time()) // DAY_SECONDS - 1) * DAY_SECONDS)
    database = f"rounds_{rounds}"
    backend.begin_a_day()
    with backend.serving(database) as server:
        before = cpu_seconds_of(server.pid) + backend.cpu_seconds()
        store.send(server, batches, GROWTH_SENDERS)
        ingest = cpu_seconds_of(server.pid) + backend.cpu_seconds() - before
    roll_up(backend, database)
    with backend.serving(database) as server:
        samples = len(batches) * fleet.samples
        return ingest, store.flamegraph_seconds(server, samples), backend.disk_note(database, samples)


def growth(backend: Backend, recording: Path) -> list[Result]:
    small, large = costs_of(backend, recording, 10), costs_of(backend, recording, 100)
    return [
        Result(f"Ingesting ten times the data, on {backend.name}", "s of CPU", large[0], "a tenth", small[0], 10,
               large[2]),
        Result(f"A flamegraph over ten times the data, on {backend.name}", "s", large[1], "a tenth", small[1], 2),
    ]


def benchmark(measure: Callable[[Backend, Path], list[Result]],
              opened: Callable[[Path], contextlib.AbstractContextManager[Backend]]) -> Callable[[], list[Result]]:
    def run() -> list[Result]:
        with tempfile.TemporaryDirectory() as name:
            recording = store.recording_in(Path(name), RECORDED_SAMPLES)
            with opened(Path(name)) as backend:
                return measure(backend, recording)

    return run


BENCHMARKS = {
    "fleet": benchmark(thousand_agents, sqlite),
    "growth": benchmark(growth, sqlite),
    "fleet-clickhouse": benchmark(thousand_agents, clickhouse),
    "growth-clickhouse": benchmark(growth, clickhouse),
}
