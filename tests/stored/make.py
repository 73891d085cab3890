"""usage: PYTHONPATH=tests /usr/bin/python3 tests/stored/make.py VERSION

Has the built Kernlight store made-up data in each of its formats, and packs that into VERSION.tar.xz beside this file,
with truth.json, which is worked out here. Run it as root, with Debian's ClickHouse, for each release that changes a
format. An archive that was released is never changed or removed: test_stored.py and test_stored_tables.py open them.
"""

import json
import os
import socket
import sys
import tarfile
import tempfile
from pathlib import Path

import capture_rig
import clickhouse_rig
import symbol_rig
import traces
from agent_rig import fill_spool, running_agent, spool_files, unused_address
from harness import ROOT, encode_batches, wait_for
from recordings import START_MS, batch, expected_folded, flatten, point, random_batches, sample, split
from serving import create_token, serving

HOUR_MS = 3_600_000
PROGRAM = """\
static inline __attribute__((always_inline)) void inner(volatile int *at) { *at = 7; *at = 8; *at = 9; }
void outer(volatile int *at) { inner(at); }
"""


def batches_at(shift_ms, seed):
    made = random_batches(4, seed=seed)
    for number, each in enumerate(made):
        each["start_ms"] += shift_ms
        for item in each["samples"]:
            item["time_ms"] += shift_ms
        each["points"] = [
            point("gpu_power_watts", watts, each["start_ms"] + step * 2000, gpu=str(gpu))
            for step in range(5) for gpu, watts in enumerate([700, 700, 300 + step + number, 0.125 * step])
        ]
    return made


def truth_of(batches):
    watts = [each["value"] for made in batches for each in made["points"]]
    lines = {(frame["name"], frame["file"], frame["line"])
             for each in flatten(batches) for frame in each["stack"] if "line" in frame}
    return {
        "folded": {type: expected_folded(flatten(batches, type)) for type in ("cpu", "gpu")},
        "folded_of_node_a": expected_folded(each for each in flatten(batches) if each["labels"]["node"] == "a"),
        "lines": sorted(lines),
        "lost": sum(loss["count"] for made in batches for loss in made["losses"]),
        "watts": {"min": min(watts), "max": max(watts), "mean": sum(watts) / len(watts)},
    }


def store_samples(data, batches, *flags):
    """A server rolls up, and drops detail, when it starts."""
    with serving("server", "--data-dir", data) as server:
        for each in split(encode_batches(batches)):
            server.post(each)
    with serving("server", "--data-dir", data) as server:
        wait_for(lambda: server.metrics()["kernlight_store_size_bytes"], "the roll-ups")
    with serving("server", "--data-dir", data, *flags) as server:
        wait_for(lambda: server.metrics()["kernlight_store_size_bytes"], "the upkeep")


def store_in_clickhouse(folder, scratch, rolled, detailed):
    """Leaves each table's definition and rows. The first batches are summed by the hour and the day."""
    (scratch / "token").write_text("a" * 32)
    with clickhouse_rig.debian_server(scratch / "clickhouse") as node:
        flags = "server", "--data-dir", scratch / "data", "--token-file", scratch / "token", *node.flags("stored")
        for batches, later_s in (rolled, 25 * 3600), (detailed, 0):
            with serving(*flags) as server:
                server.token = "a" * 32
                for each in split(encode_batches(batches)):
                    server.post(each)
                token = capture_rig.call(server, "POST", "tokens", {"scope": "admin"})["token"]
            node.pass_time(later_s)
        assert node.sql("SELECT DISTINCT level FROM stored.rolled_samples ORDER BY level") == [["1"], ["2"]]
        folder.mkdir()
        for [table] in node.sql("SHOW TABLES FROM stored"):
            (folder / f"{table}.sql").write_text(node.sql(f"SHOW CREATE TABLE stored.{table} FORMAT TSVRaw")[0][0])
            rows = node.sql(f"SELECT * FROM stored.{table}")
            (folder / f"{table}.tsv").write_text("".join("\t".join(row) + "\n" for row in rows))
        return {"token": token, "now_s": node.now_s()}


def store_symbols(server, scratch):
    (scratch / "program.c").write_text(PROGRAM)
    flags = "-O2", "-g", "-shared", "-nostdlib", f"-ffile-prefix-map={scratch}=/src", "-Wl,--build-id=0x" + "5e" * 20
    symbol_rig.run("gcc", *flags, "program.c", "-o", "program", cwd=scratch)
    symbol_rig.upload(server, scratch / "program", "--project", "symbols")
    address = symbol_rig.functions(scratch / "program")["outer"][0] + 8
    frames = symbol_rig.addr2line_frames(scratch / "program", [address])[address]
    return {"frame": symbol_rig.nameless("5e" * 20, address), "reads_as": frames}


def store_capture(server):
    order = capture_rig.begin(server, duration_ms=500, title="an old capture")
    participant = capture_rig.Participant(server, "a")
    participant.deliver(participant.await_capture("an old capture"), 0, capture_rig.work(0, 4321))
    capture_rig.await_state(server, order)
    return {"id": order["id"], "title": "an old capture", "folded": "train;main;step 4321\n"}


def store_spool(spool):
    """The agent drops the first file, and counts that. The batches that it adds are of this machine, so they go."""
    kept = [encode_batches([batch(sample("main spooled", value, process="train"))]) for value in (20, 3)]
    fill_spool(spool, [b"damaged", *kept])
    with unused_address() as nowhere, running_agent("--server", nowhere, "--data-dir", spool) as agent:
        agent.line("that batch is dropped")
    for path in spool_files(spool)[len(kept):]:
        path.unlink()
    return {"total": 23, "dropped": 1}


def make(folder, scratch):
    hourly, detailed = batches_at(-30 * HOUR_MS, 1), batches_at(0, 2) + batches_at(HOUR_MS, 3)
    (folder / "recording.klight").write_bytes(encode_batches(hourly + detailed))
    (folder / "trace.klight").write_bytes(encode_batches([{"trace": json.dumps(traces.pytorch_trace())}]))
    store_samples(folder / "server", hourly, "--retention-detail", "1ms")
    store_samples(folder / "server", detailed)
    window = range(START_MS, START_MS + 10_000)
    truth = {
        "samples": truth_of(hourly + detailed),
        "window": {"from": START_MS // 1000, "to": START_MS // 1000 + 10,
                   "folded": expected_folded(each for each in flatten(detailed) if each["time_ms"] in window)},
        "kernels_ns": sum(traces.STEP_STACKS["gpu"].values()),
        "spool": store_spool(folder / "spool"),
        "clickhouse": store_in_clickhouse(folder / "clickhouse", scratch, hourly, detailed),
    }
    with serving("server", "--data-dir", folder / "server") as server:
        truth |= {"symbols": store_symbols(server, scratch), "capture": store_capture(server)}
    for project in "default", "symbols":
        truth[f"{project}_token"] = create_token(folder / "server", "admin", project)["token"]
    (folder / "truth.json").write_text(json.dumps(truth, indent=1))


def pack(folder, output):
    with tarfile.open(output, "w:xz") as archive:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and path.stat().st_size and not path.name.endswith("-shm"):
                for own in ROOT, folder.parent, f'"{socket.gethostname()}"':
                    assert os.fsencode(own) not in path.read_bytes(), f"{path} holds {own}"
                member = tarfile.TarInfo(str(path.relative_to(folder)))
                member.size, member.mtime = path.stat().st_size, START_MS // 1000
                with path.open("rb") as file:
                    archive.addfile(member, file)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        Path(name, "stored").mkdir()
        make(Path(name, "stored"), Path(name))
        pack(Path(name, "stored"), Path(__file__).with_name(f"{sys.argv[1]}.tar.xz"))
