"""Random recordings through each format that Kernlight both writes and reads. A test's name has its seed."""

import collections
import json
import random
import subprocess

import pytest

import traces
from harness import BUILD, encode_batches, folded, kernlight, wait_for
from recordings import START_MS, batch, sample
from serving import serving

pytestmark = pytest.mark.parametrize("seed", range(4), ids="seed{}".format)
LETTERS = "ab1 <>:,'\"\\/(é漢🔥"


def random_samples(seed):
    rng = random.Random(seed)

    def word():
        return "f" + "".join(rng.choices(LETTERS, k=rng.randrange(6))) + "x"

    functions = [
        {"name": word(), "kind": rng.choice(["native", "kernel", "python", "gpu"]), "file": f"/{word()}"}
        for _ in range(15)
    ]
    processes = [word() for _ in range(3)]
    return [
        sample([{**each, "line": rng.randrange(3)} for each in rng.choices(functions, k=rng.randint(1, 8))],
               1 + rng.getrandbits(rng.randint(1, 44)), START_MS + rng.randrange(10_000),
               process=rng.choice(processes), rank=str(rng.randrange(2)))
        for _ in range(300)
    ]


def sums(samples):
    found = collections.Counter()
    for each in samples:
        names = (frame["name"] + "_[k]" * (frame["kind"] == "kernel") for frame in each["stack"])
        found[each["labels"]["process"], *names] += each["value"]
    return found


def stacks(*source):
    found = collections.Counter()
    for frames, value in folded(*source):
        found[tuple(frames)] += value
    return found


def of_rank_one(samples):
    return sums(each for each in samples if each["labels"]["rank"] == "1")


@pytest.fixture
def samples(seed, tmp_path):
    made = random_samples(seed)
    (tmp_path / "made.klight").write_bytes(encode_batches([batch(*made[:100]), batch(*made[100:])]))
    return made


def test_folded_stacks_keep_names_and_sums(samples, tmp_path):
    kernlight("query", tmp_path / "made.klight", "-o", tmp_path / "copy.folded")
    assert stacks(tmp_path / "copy.folded") == sums(samples)


def test_pprof_keeps_labels_too(samples, tmp_path):
    kernlight("query", tmp_path / "made.klight", "-o", tmp_path / "copy.pb.gz")
    assert stacks(tmp_path / "copy.pb.gz") == sums(samples)
    assert stacks(tmp_path / "copy.pb.gz", "--where", 'rank="1"') == of_rank_one(samples)


def test_otlp_keeps_labels_too(samples, seed, tmp_path):
    with serving("server", "--data-dir", tmp_path / "data") as server:
        flags = "--otlp-endpoint", server.address, "--otlp-protocol", ["http", "grpc"][seed % 2]
        command = [BUILD / "tests/export_otlp/export_otlp", *flags, "--otlp-layout", ["1.9", "1.10"][seed // 2 % 2]]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as exporter:
            exporter.stdin.write(b"%s\n" % bytes(tmp_path / "made.klight"))
            exporter.stdin.flush()
            wait_for(lambda: server.get("status")["batches"] == 2, "the batches")
        source = "--server", server.address, "--from", 0
        assert stacks(*source) == sums(samples)
        assert stacks(*source, "--where", 'rank="1"') == of_rank_one(samples)


def test_perfetto_keeps_each_kernels_time_and_the_devices_window(seed, tmp_path):
    rng = random.Random(seed)
    events, kernels, busy, ends = [], collections.Counter(), set(), {7: 0, 20: 0}
    for launch in range(1, 100):
        name, stream, launched = f"kernel{rng.randrange(5)}", rng.choice(list(ends)), launch * 20
        start = max(launched + rng.randrange(30), ends[stream])
        ends[stream] = start + rng.randint(1, 30)
        events.append(traces.call("cudaLaunchKernel", launched, launched + rng.randint(1, 19), launch))
        events.append(traces.work("kernel", name, start, ends[stream], launch, stream))
        kernels[name] += (ends[stream] - start) * 1000
        busy |= set(range(start, ends[stream]))
    (tmp_path / "trace").write_text(json.dumps({**traces.pytorch_trace(), "traceEvents": events}))
    kernlight("query", tmp_path / "trace", "-o", tmp_path / "copy.json")
    gpu, on, idle = (stacks(tmp_path / "copy.json", "--type", type) for type in ("gpu", "gpu-busy", "gpu-idle"))
    assert {frames[-1]: value for frames, value in gpu.items()} == kernels
    assert (on.total(), on.total() + idle.total()) == (len(busy) * 1000, (max(busy) + 1 - min(busy)) * 1000)
