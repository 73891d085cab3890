"""What the injected library costs a launching thread, and whether its reader keeps up."""

import json
import os
import re
import subprocess
import tempfile

from measure import BUILD, KERNLIGHT, ROOT, Result, Skipped, wait_for_cost, words

STANDIN = BUILD / "tests/standin"
LAUNCHES_PER_SECOND = 200_000
SECONDS = 15
ROUNDS = 100


def on_standin() -> dict[str, str]:
    if not (STANDIN / "gpu-steady").exists():
        raise Skipped("the stand-in needs NVIDIA's headers: set KERNLIGHT_CUDA_INCLUDE and build again")
    return {**os.environ, "LD_LIBRARY_PATH": str(STANDIN / "lib")}


def launches_in(path: str) -> list[str]:
    query = words(KERNLIGHT, "query", path, "--type", "gpu-calls", "--format", "folded")
    return subprocess.check_output(query, text=True, stderr=subprocess.DEVNULL).splitlines()


def stack() -> list[Result]:
    """A whole launch on the stand-in under `record`, less the same with no library."""
    rotation = words("/usr/bin/python3", "-B", ROOT / "tests/standin/rotation.py", ROUNDS)
    alone = json.loads(subprocess.check_output(rotation, env=on_standin()))
    with tempfile.NamedTemporaryFile(suffix=".klight") as file:
        record = words(KERNLIGHT, "record", "-F", 1, "-o", file.name, "--", *rotation)
        traced = json.loads(subprocess.check_output(record, env=on_standin(), stderr=subprocess.DEVNULL))
        whole = [line for line in launches_in(file.name) if ";_start;" in line and line.count(";step_") == 26]
    if len(whole) != 1000 or sum(int(line.split()[-1]) for line in whole) != 1000 * (ROUNDS + 1):
        raise RuntimeError("the recording lacks some of the launches, or of their stacks")
    note = (f"the stand-in's own {alone['launch'] / 1e3:.2f} is taken off; "
            f"a stack's first launch takes {(traced['first_launch'] - alone['launch']) / 1e3:.1f}")
    return [Result("A launch with 100 native and 30 Python frames, rotating through 1,000 stacks", "µs",
                   (traced["launch"] - alone["launch"]) / 1e3, "backtrace()", traced["backtrace"] / 1e3, 1 / 4, note)]


def record_steady(command: str, path: str) -> tuple[float, int, str]:
    """The seconds that the stand-in's workload took over a command, the peak memory, and what `record` said."""
    process = subprocess.Popen(words(KERNLIGHT, "record", "-o", path, "--", STANDIN / "gpu-steady"), env=on_standin(),
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    assert process.stdin and process.stdout and process.stderr
    process.stdin.write(command.encode())
    process.stdin.close()
    answer, messages = process.stdout.read(), process.stderr.read().decode()
    return int(answer) / 1e9, wait_for_cost(process).peak_bytes, messages


def rate() -> list[Result]:
    """With a stack for every launch, spans and idle time. The workload paces itself, and so can only be late."""
    count = LAUNCHES_PER_SECOND * SECONDS
    with tempfile.NamedTemporaryFile(suffix=".klight") as file:
        seconds, peak_bytes, messages = record_steady(f"pace {count}\n", file.name)
        launches = launches_in(file.name)
        bytes_each = os.path.getsize(file.name) / count
    note = f"record peaks at {peak_bytes / 2**20:.0f} MiB and writes {bytes_each:.1f} bytes a launch"
    kept = sum(int(line.split()[-1]) for line in launches if ";main;" in line)
    losses = sum(map(int, re.findall(r"warning: (\d+) .*(?:GPU|idle)", messages)))
    what = f"{LAUNCHES_PER_SECOND:,} launches a second from one thread, under record"
    return [
        Result(f"{what}: time for {count:,}", "s", seconds, "the pace", SECONDS, 1.01, note),
        Result(f"{what}: launches made, and losses", "launches", count + losses, "those kept with a stack", kept, 1),
    ]
