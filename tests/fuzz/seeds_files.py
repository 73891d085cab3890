"""Seeds of the files that users give, from the tests' own writers."""

import gzip
import json
import subprocess

import metric_scenes
import otlp_messages
import profiles
import recordings
import test_formats
import test_why
import traces
from harness import encode_batches
from seeding import target


def zstd(data, *flags):
    return subprocess.run(["zstd", "-q", *flags], input=data, stdout=subprocess.PIPE, check=True).stdout


@target("formats/folded*.c formats/any_*.c formats/foreign_text.c")
def folded(folder):
    text = test_formats.FOLDED + "# remark\na;_ZN2ns4workEi_[j];b (b.py:3);c_[i] 1.5\na;a;a 7 9\n"
    yield from (save(text) for save in test_formats.SAVED.values())
    yield from (text, text.encode("utf-32"), zstd(text.encode()), gzip.compress(text.encode()) * 2)
    yield encode_batches(recordings.random_batches(2, samples=3))


@target("formats/perf_script.c")
def perf_script(folder):
    yield test_formats.PERF
    yield "# cmdline : perf record\nmy app 7 250 cpu-clock:\n\t4a0 work\n  app.c:12\n"
    yield "my app 6/7 [001] U 1.5: 250 cycles:\n        4a0 work+0x1 (/bin/app)\n\nmy app 7 1.5: 400 work (/bin/app)\n"


@target("formats/pprof*.c formats/foreign.c")
def pprof(folder):
    inlined, bare = (1, 0x401010, (("inner", "a.c", 3), ("_ZN2ns4workEi", "a.c", 9))), (2, 0x7F0010, ())
    mappings = [(0x400000, 0x500000, 0, "/bin/app", "ab12"), (0x7F0000, 0x800000, 4096, "[kernel.kallsyms]", "")]
    samples = [(["main", inlined], [3, 5], {"thread": "a", "bytes": 4}), (["_Z4mainv", bare], [-1, 2], {})]
    for packed in True, False:
        yield profiles.pprof(samples, ["samples/count", "cpu/milliseconds"], mappings, packed, "cpu", traces.BASE_NS)
    yield profiles.pprof([(["main"], [1], {})]) + profiles.message((10, 10**9), (11, profiles.message((1, 1), (2, 2))))


@target("formats/otlp_labels.c formats/otlp_read.c formats/otlp_stacks.c formats/foreign.c")
def otlp(folder):
    for layout, packed in ("1.8", True), ("1.10", True), ("1.10", False):
        made = otlp_messages.Builder(layout, packed)
        scope = made.scope({"host.name": "a", "process.pid": 7, "container.id": "c", "flag": True})
        counted = made.profile("samples/count", scope, "cpu/nanoseconds", period=10**7, duration=10**9)
        mapping = made.mapping("/bin/app", "ab12", start=4096, limit=8192, offset=16)
        stack = ["main", {"mapping": mapping, "address": 5000, "type": "native"},
                 {"lines": [("inner", "a.py", 3), ("outer", "a.py", 9)], "type": "cpython"}]
        made.sample(counted, stack, {"thread.name": "t"}, times=[otlp_messages.START_NS + 1] * 2)
        made.sample(made.profile("alloc_space/bytes", time=0), ["main"], {"cpu": 3}, values=[5, -2])
        yield made.bytes()
    retry = profiles.message((1, "type.googleapis.com/google.rpc.RetryInfo"), (2, profiles.message((1, b"\x08\x02"))))
    yield profiles.message((1, 8), (2, "slow down"), (3, retry))
    yield profiles.message((1, profiles.message((1, 2), (2, "two were left out"))))


@target("formats/kineto*.c formats/trace*.c analysis/kernel_name.c")
def pytorch(folder):
    trace = traces.pytorch_trace()
    events = trace["traceEvents"]
    arrows = [{"ph": phase, "cat": "fwdbwd", "id": 1, "pid": 50, "tid": tid, "ts": start}
              for phase, tid, start in [("s", 50, 100), ("f", 51, 560)]]
    parts = [[events[0], events[10]], [events[1], *events[11:14]], [events[3], events[9], *events[18:20], *arrows]]
    for each in trace, trace | {"traceEvents": events[:1]}, events[5:10], *parts:
        yield json.dumps(each, separators=(",", ":"))
    yield '// remark\n[{"ph":"X","cat":"Kernel","name":"k","pid":"GPU 0","tid":"stream 7","ts":1.5e3,"dur":0.25,' \
          '"args":{"memory bandwidth (GB/s)": inf}},'


@target("formats/nsight.c")
def nsight(folder):
    """SQLite keeps a small number in few bytes, which no change of bytes makes large. So some are large already."""
    def enlarged(row):
        return [each + 2**61 if isinstance(each, int) and at < 2 else each for at, each in enumerate(row)]

    tables = traces.NSIGHT_TABLES | {f"CUPTI_ACTIVITY_KIND_MEMSET({traces.WORK}, bytes)": [(1, 2, 2, 7, 9, 0, 2**61)]}
    late = {name: list(map(enlarged, rows)) if "(start" in name else rows for name, rows in tables.items()}
    for name, made in ("early", tables), ("late", late):
        yield traces.write_database(folder / name, made, "PRAGMA page_size = 512; VACUUM").read_bytes()


def expanded(batch):
    """As fuzz_batch() takes it."""
    encoded = encode_batches([batch])
    return encoded[:recordings.HEADER.size] + zstd(encoded[recordings.HEADER.size:], "-d")


@target("model/vocabulary.h model/metrics.h")
def batch(folder):
    hung = test_why.stalled({"0": test_why.IN_SYNC, "1": test_why.ASLEEP})
    made = [
        *recordings.random_batches(1, samples=5),
        *test_why.recording(test_why.rank(0, waits_ms=400), test_why.rank(1, late_ms=400)),
        *test_why.recording(test_why.work(9, size=99), test_why.syncs(5, 500), test_why.idle(60, test_why.SLEEPS)),
        hung[0] | {"samples": [each for batch in hung for each in batch["samples"]], "end_ms": hung[-1]["end_ms"]},
        recordings.batch(*metric_scenes.traced("a", 0, gpu="0"), points=metric_scenes.moment(metric_scenes.SECONDS)),
        metric_scenes.every_metric(),
        recordings.batch(points=[*metric_scenes.device(recordings.START_MS, "0", 1, 300),
                                 *metric_scenes.latencies(recordings.START_MS, "vllm", 5, {"2": 3, "+Inf": 3})]),
        {"trace": json.dumps(traces.pytorch_trace())},
    ]
    return map(expanded, made)
