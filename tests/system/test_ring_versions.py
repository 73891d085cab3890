"""A job keeps its library for weeks, so it meets readers that are newer than it, and older."""

import json

from harness import ROOT, folded, kernlight, total

CALLERS = ("step", "old.so+0x20", "old.so+0x10")


def record(path, version):
    writer = ["/usr/bin/python3", "-S", ROOT / "tests/workloads/ring_version_1.py", version]
    return kernlight("record", "--no-bpf", "--pc-sampling", "-o", path, "--", "env", "-u", "LD_PRELOAD", *writer).stderr


def test_every_record_of_version_1_is_read(tmp_path):
    path = tmp_path / "old.klight"
    messages = record(path, 1)
    for kind, leaf, value in [
        ("gpu", ["saxpy"], 3 * 10**6), ("gpu", ["memcpy HtoD (pageable)"], 5 * 10**6), ("gpu-bytes", ["memset"], 512),
        ("gpu-sync", [], 20 * 10**6), ("gpu-stall", ["saxpy", "0x0070", "[wait]"], 90),
        ("cpu", [], 11 * 10**6), ("off-cpu", ["read", "[I/O]"], 13 * 10**6),
    ]:
        assert total(folded(path, "--type", kind, "--where", '{thread="worker",rank="5"}'), *CALLERS, *leaf) == value
    device = '{gpu="6",gpu_model="Old GPU",gpu_uuid="GPU-00010203-0405-0607-0809-0a0b0c0d0e0f"}'
    assert total(folded(path, "--type", "gpu", "--where", device), "old", "forward") == 15 * 10**6
    events = json.loads(kernlight("query", path, "--format", "perfetto").stdout)["traceEvents"]
    spans = {event["name"]: event for event in events if event["ph"] == "X"}
    assert [spans["saxpy"]["args"][key] for key in ("stream", "grid", "block")] == [7, [5, 6, 7], [8, 9, 2]]
    assert spans["cudaLaunchKernel"]["args"]["stack"] == "step (old.py:12)\nforward"
    assert (spans["forward"]["dur"], spans["read"]["dur"]) == (24000, 18000)
    for loss in "3 GPU kernels lost", "3 libc calls lost", "1 GPU contexts without PC samples: the process lacks":
        assert loss in messages
    assert "skipped" not in messages


def test_a_newer_version_is_refused_and_counted(tmp_path):
    messages = record(tmp_path / "new.klight", 1000)
    assert "2 processes not traced on the GPU: the library is newer than this kernlight; upgrade" in messages
