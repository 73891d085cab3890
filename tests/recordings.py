"""Made-up batches for tests of reading and serving, and their sums as Python works them out."""

import collections
import random
import struct

START_MS = 1_700_000_000_000
HEADER = struct.Struct("<4sIII16sqqQ")
HOSTILE = "<script>alert(1)</script>&\"'; DROP TABLE samples;--\n\x1b[2J]]>\uffff%s%n é漢"


def sample(stack, value=1, time_ms=START_MS, type="cpu", **labels):
    frames = stack.split() if isinstance(stack, str) else stack
    return {"stack": frames, "value": value, "time_ms": time_ms, "type": type, "labels": labels}


def point(metric, value, time_ms=START_MS, **labels):
    return {"metric": metric, "value": value, "time_ms": time_ms, "labels": labels}


def batch(*samples, **rest):
    return {"start_ms": START_MS, "samples": list(samples), **rest}


def split(recording):
    """The batches of a recording, as bytes."""
    batches = []
    while recording:
        size = HEADER.size + HEADER.unpack_from(recording)[2]
        batches.append(recording[:size])
        recording = recording[size:]
    return batches


def random_frame(rng):
    number = rng.randrange(12)
    if number < 4:
        return {"name": f"py{number}", "kind": "python", "file": f"/app/m{number % 2}.py", "line": rng.randint(1, 3)}
    if number < 10:
        return {"name": f"c{number}", "file": "/lib/libc.so", "build_id": "ab12", "offset": rng.randint(1, 3) * 4096}
    return {"name": f"k{number}", "kind": "kernel"}


def random_batches(count, samples=150, seed=1):
    """Two nodes whose batches straddle 10 s windows, with two types, recursion, late samples and losses."""
    rng = random.Random(seed)
    batches = []
    for number in range(count):
        start_ms = START_MS + 3_000 + number // 2 * 10_000
        made = [
            sample(
                [random_frame(rng) for _ in range(rng.randint(1, 5))],
                value=rng.randint(1, 10**7) if is_gpu else 52_631_578,
                time_ms=start_ms + rng.randrange(-2_000, 10_000),
                type="gpu" if is_gpu else "cpu",
                process=rng.choice(["train", "loader", "sh"]),
                thread=rng.choice(["main", "worker-1", "worker-2"]),
            )
            for is_gpu in (rng.random() < 0.3 for _ in range(samples))
        ]
        losses = [{"what": "samples lost", "why": "the ring was full", "count": number + 1}]
        batches.append(batch(*made, start_ms=start_ms, origin={"node": "ab"[number % 2]}, losses=losses))
    return batches


def flatten(batches, type="cpu"):
    """The samples of a type, each with its origin's labels."""
    return [
        {**each, "labels": {**made.get("origin", {}), **each["labels"]}}
        for made in batches
        for each in made["samples"]
        if each["type"] == type
    ]


def expected_folded(samples):
    sums = collections.Counter()
    for each in samples:
        names = [frame["name"] + "_[k]" * (frame.get("kind") == "kernel") for frame in each["stack"]]
        sums[";".join([each["labels"]["process"], *names])] += each["value"]
    return "".join(f"{stack} {value}\n" for stack, value in sorted(sums.items()))


def paths_of(flamegraph):
    """The names from the root down to each node."""
    paths = []
    for parent, frame in zip(flamegraph["nodes"]["parent"], flamegraph["nodes"]["frame"]):
        paths.append(paths[parent] + (flamegraph["frames"]["name"][frame],) if paths else ())
    return paths
