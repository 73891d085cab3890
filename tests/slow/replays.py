"""Reads a trace's calls and GPU work, with none of the product's code, and writes them for tests/standin/replay.c."""

import contextlib
import gzip
import json
import re
import sqlite3
from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple

# CUPTI's numbers.
COPY, MEMSET, KERNEL = 1, 2, 10
DIRECTIONS = {"HtoD": 1, "DtoH": 2, "DtoD": 8}
MEMORIES = {"Pageable": 1, "Pinned": 2, "Device": 3}


class Call(NamedTuple):
    start: int
    end: int
    process: int
    thread: int
    correlation: int
    name: str

    @property
    def waits(self):
        return self.name.endswith("Synchronize")


class Work(NamedTuple):
    start: int
    end: int
    process: int
    device: int
    stream: int
    correlation: int
    kind: int
    name: str
    size: int = 0
    route: tuple = (0, 0, 0)


class Trace:
    def __init__(self, calls, work):
        self.work = sorted(work)
        launching = {(piece.process, piece.correlation) for piece in work}
        self.calls = sorted(call for call in calls if call.waits or (call.process, call.correlation) in launching)
        self.launches = {(call.process, call.correlation): call for call in self.calls}

    def launch_of(self, piece):
        return self.launches.get((piece.process, piece.correlation))

    def idle(self):
        """Nanoseconds by cause, under the rule of docs/reference/idle.md, and in gaps that several launches end at one
        instant. The rule leaves it open which of those counts."""
        causes, busy_until = dict.fromkeys(["host", "[queued]", "[unknown]"], 0), {}
        enders, tied = defaultdict(set), 0
        for piece in self.work:
            enders[piece.device, piece.start].add(self.launch_of(piece))
        for piece in self.work:
            since = busy_until.get(piece.device, piece.start)
            busy_until[piece.device] = max(since, piece.end)
            gap, launch = max(piece.start - since, 0), self.launch_of(piece)
            host = min(max(launch.end - since, 0), gap) if launch else 0
            causes["host"] += host
            causes["[queued]" if launch else "[unknown]"] += gap - host
            tied += gap * (len(enders[piece.device, piece.start]) > 1)
        return causes, tied

    def write(self, folder):
        """Returns the processes' folders. Work with no launch gets a thread of its own."""
        origin = min(event.start for event in self.calls + self.work)
        streams, by_launch, scripts = {}, defaultdict(list), defaultdict(list)
        for piece in self.work:
            stream = streams.setdefault((piece.process, piece.device, piece.stream), len(streams))
            times = piece.start - origin, piece.end - origin
            fields = piece.kind, *times, piece.device, stream, piece.size, *piece.route
            launch = self.launch_of(piece)
            lines = by_launch[launch] if launch else scripts[piece.process, "launchless"]
            lines.append(f"work {' '.join(map(str, fields))} {piece.name}")
        for call in self.calls:
            scripts[call.process, call.thread] += [f"enter {call.start - origin} {call.name}", *by_launch[call],
                                                   f"leave {call.end - origin}"]
        for (process, thread), lines in scripts.items():
            (folder / str(process)).mkdir(parents=True, exist_ok=True)
            (folder / str(process) / str(thread)).write_text("\n".join(lines) + "\n")
        return sorted(folder.iterdir())


def from_pytorch(text):
    kinds = {"kernel": KERNEL, "gpu_memcpy": COPY, "gpu_memset": MEMSET}
    calls, work = {}, []
    for event in json.loads(text, parse_float=Decimal)["traceEvents"]:
        category, arguments = event.get("cat"), event.get("args")
        if category not in [*kinds, "cuda_runtime", "cuda_driver"]:
            continue
        start, end = int(event["ts"] * 1000), int((event["ts"] + event["dur"]) * 1000)
        if category in kinds:
            copy = re.fullmatch(r"Memcpy (\w+) \((\w+) -> (\w+)\)", event["name"])
            route = (DIRECTIONS[copy[1]], MEMORIES[copy[2]], MEMORIES[copy[3]]) if copy else (0, 0, 0)
            work.append(Work(start, end, 0, arguments["device"], arguments["stream"], arguments["correlation"],
                             kinds[category], event["name"], arguments.get("bytes", 0), route))
        elif category == "cuda_runtime" or arguments["correlation"] not in calls:
            calls[arguments["correlation"]] = Call(start, end, 0, event["tid"], arguments["correlation"], event["name"])
    return Trace(calls.values(), work)


def from_nsight(path):
    """Nsight counts kinds of memory from 0, where CUPTI counts from 1."""
    piece = "SELECT start, end, globalPid >> 24 & 0xffffff, deviceId, streamId, correlationId"
    call = "SELECT start, end, globalTid >> 24 & 0xffffff, globalTid & 0xffffff, correlationId, value"
    with contextlib.closing(sqlite3.connect(path)) as database:
        kernels = f"{piece}, {KERNEL}, value FROM CUPTI_ACTIVITY_KIND_KERNEL JOIN StringIds ON id = mangledName"
        memsets = f"{piece}, {MEMSET}, 'memset', bytes FROM CUPTI_ACTIVITY_KIND_MEMSET"
        copies = f"{piece}, {COPY}, 'copy', bytes, copyKind, srcKind + 1, dstKind + 1 FROM CUPTI_ACTIVITY_KIND_MEMCPY"
        work = [Work(*row) for query in [kernels, memsets] for row in database.execute(query)]
        work += [Work(*row[:-3], row[-3:]) for row in database.execute(copies)]
        rows = database.execute(f"{call} FROM CUPTI_ACTIVITY_KIND_RUNTIME JOIN StringIds ON id = nameId")
        return Trace([Call(*row[:-1], re.sub(r"_v\d+$", "", row[-1])) for row in rows], work)


def read(path, scratch):
    content = gzip.decompress(path.read_bytes())
    if path.name.endswith(".json.gz"):
        return from_pytorch(content)
    (scratch / "export.sqlite").write_bytes(content)
    return from_nsight(scratch / "export.sqlite")
