"""Other tools' files past each stated limit that is slow or large to reach, and at ten times their usual size."""

import gzip
import json
import subprocess

import pytest

from caps import capped, capped_server
from harness import folded, kernlight, total
from otlp_messages import PATH, Builder
from profiles import form, message, pprof
from serving import serving
from traces import call, host, work

MIB = 1 << 20
START = pprof([(["f"], [1], {})] * 9)


def repeated(start, piece, count, end=b""):
    """Compressed, so that gigabytes cost the test nothing."""
    def pack(data):
        return subprocess.run(["zstd", "-q"], input=data, stdout=subprocess.PIPE, check=True).stdout

    return pack(start) + pack(piece) * count + pack(end)


def deep_samples(count):
    """Each has 4,096 frames, from one location."""
    return pprof([([(0, 0, (("f", "", 1),) * 4096)], [1], {})] * count)


def many_deep_samples():
    """A profile starts with its samples, so more can follow it."""
    one, two = deep_samples(1), deep_samples(2)
    return repeated(one, one[:len(two) - len(one)] * 1024, 1024)


def trace(events):
    return gzip.compress(json.dumps(list(events)).encode(), 1)


def long_names(count):
    return gzip.compress(b"".join(b"%d" % number + b"\xff" * 5000 + b" 1\n" for number in range(count)), 1)


def long_trace_names():
    events = (json.dumps(host("cpu_op", f"{number}?", 1, 2)).encode() for number in range(75_000))
    return gzip.compress(b"[" + b",".join(events).replace(b"?", b"\xff" * 5000) + b"]", 1)


FILES = {
    "16 MiB in one line": (100, lambda: repeated(b"a 1\n" * 9, b"f" * MIB, 17)),
    "200 bytes on a name": (50, lambda: pprof([(["f"], [1], {})] * 9, ["t" * 201 + "/count"])),
    "512 MiB on expanded size": (700, lambda: repeated(START, bytes(MIB), 513)),
    "64 MiB on expanded size": (150, lambda: repeated(otlp(lambda *_: None), bytes(MIB), 65)),
    "33554432 entries": (600, lambda: repeated(START, message((6, "")) * MIB, 33)),
    "4294967296 frames in all": (100, many_deep_samples),
    "512 MiB of names": (700, lambda: long_names(37_000)),
    "65,536 processes, threads": (100, lambda: trace(host("cpu_op", "f", 1, 2, tid) for tid in range(65_537))),
    "65,536 processes": (100, lambda: trace(host("cpu_op", "f", 1, 2) | {"pid": pid} for pid in range(65_537))),
    "threads or devices": (
        100, lambda: trace(work("kernel", "k", 1, 2, 0) | {"args": {"device": at}} for at in range(65_537))),
    # Each of these ends inside the later ones, whose stacks all change.
    "16,000,000 different stacks": (
        1200, lambda: trace(host("cpu_op", f"f{at}", at, at + 1000) for at in range(20_000))),
    "1 GiB of names": (1300, long_trace_names),
    "100,000,000 events": (100, lambda: repeated(b"[", b'{"ph":"s","cat":"fwdbwd"},' * 10**6, 101, b"{}]")),
}


@pytest.mark.parametrize("words", FILES)
def test_a_file_past_a_limit_is_refused_by_its_name(tmp_path, words):
    memory_mb, make = FILES[words]
    (tmp_path / "file").write_bytes(make())
    with capped(memory_mb, cpu_s=90):
        assert words in kernlight("query", tmp_path / "file", status=1, timeout=900).stderr


def otlp(spoil):
    made = Builder()
    profile = made.profile()
    made.sample(profile, ["main"], values=[1])
    spoil(made, profile)
    return made.bytes()


def many_label_sets(made, profile):
    firsts, seconds = ([made.attributes({key: str(at)})[0] for at in range(256)] for key in "ab")
    for attributes in [firsts[:1], *([first, second] for first in firsts for second in seconds)]:
        profile.samples.add(attributes=attributes, values=[1])


def many_lines(made, profile):
    line = made.request.dictionary.locations[1].lines[0]
    for number in range(129):
        made.request.dictionary.locations.add(lines=[line] * 4096)
        profile.samples.add(stack=made.entry("stacks", locations=[number + 2]), values=[1])


def many_profiles(made, profile):
    made.request.resources[0].scopes[0].profiles.extend([profile] * 65_536)


def many_names(made, _):
    """Values that stand in the resources themselves, where the limits of the dictionary do not reach."""
    pair = message((1, message((1, "k??"), (2, message((1, "???????"))))))
    keys = [pair.replace(b"k??", b"k%02d" % key).replace(b"???????", b"%07d") for key in range(64)]
    scope = made.request.resources[0].scopes[0].SerializeToString()
    attributes = b"".join(keys)
    made.request.MergeFromString(b"".join(
        message((1, message((1, attributes % tuple(range(at, at + 64))), (2, scope)))) for at in range(0, 2**21, 64)))


OTLP_REQUESTS = {
    "2093056 names": many_names,
    "255 bytes in a": lambda made, _: made.sample(made.profile("t/" + "u" * 256), [], values=[1]),
    "16384 bytes in a": lambda made, _: made.attributes({"k": "v" * 16_385}),
    "65536 profiles": many_profiles,
    "65536 label sets": many_label_sets,
    "524288 lines": many_lines,
    "4096 attribute keys": lambda made, _: made.attributes({f"k{at}": "v" for at in range(4097)}),
    "255 bytes in an attribute's key": lambda made, _: made.attributes({"k" * 256: "v"}),
    "255 bytes in a sample type": lambda made, _: made.sample(made.profile("t" * 256 + "/count"), [], values=[1]),
    "33554432 bytes of names": lambda made, _: [made.attributes({"k": f"{at:16000}"}) for at in range(2200)],
}


def test_a_request_past_a_limit_is_refused_by_its_name(tmp_path):
    push = "/push.v1.PusherService/Push", {"Content-Type": "application/proto"}
    packed_otlp = {"Content-Type": "application/x-protobuf", "Content-Encoding": "gzip"}
    fields, headers = form(**{f"f{number}": b"" for number in range(65)})
    with capped(memory_mb=400, cpu_s=30), serving("server", "--data-dir", tmp_path) as server:
        def refusal(path, headers, body):
            return server.request("POST", path, body, headers).body.decode(errors="replace")

        assert "64 MiB of names" in refusal("/api/v1/profiles", None, long_names(4600))
        assert "67108864 frames in all" in refusal("/api/v1/profiles", None, deep_samples(16_385))
        too_large = gzip.compress(otlp(lambda *_: None)) + gzip.compress(bytes(MIB)) * 64
        assert "64 MiB" in refusal(PATH, packed_otlp, too_large)
        assert "64 fields" in refusal("/api/v1/profiles", headers, fields)
        assert "100000 fields" in refusal(*push, message((1, b"")) * 100_001)
        for words, spoil in OTLP_REQUESTS.items():
            assert words in refusal(PATH, packed_otlp, gzip.compress(otlp(spoil), 1))
        assert server.get("status")["batches"] == 0


def test_a_long_name_is_cut_with_a_warning(tmp_path):
    (tmp_path / "file").write_text("a 1\n" + "é" * 9000 + " 2\n")
    result = kernlight("query", tmp_path / "file", "--format", "folded")
    assert result.stdout == "a 1\n" + "é" * 8192 + " 2\n" and "1 names cut" in result.stderr


def test_a_traces_long_name_is_cut_and_its_samples_are_summed_in_250_steps(tmp_path):
    def steps(length_us):
        (tmp_path / "file").write_bytes(trace(
            work("kernel", "k" * 20_000, at * length_us, (at + 1) * length_us, 0) for at in range(1000)))
        with capped(memory_mb=50, cpu_s=5), serving("view", tmp_path / "file") as server:
            assert max(map(len, server.get("flamegraph")["frames"]["name"])) == 16_384
            status = server.get("status")
            moments = range(status["first_ms"], status["last_ms"] + 1)
            return sum(bool(server.get("top", start=f"{ms / 1000:.3f}", to=f"{(ms + 1) / 1000:.3f}")["total"])
                       for ms in moments)

    assert [steps(1000), steps(100)] == [pytest.approx(250, abs=1), pytest.approx(100, abs=1)]


def test_text_has_no_limit_on_its_size(tmp_path):
    (tmp_path / "file").write_bytes(repeated(b"", (b"f" * 1021 + b" 1\n") * 1024, 600))
    with capped(memory_mb=50, cpu_s=30):
        assert total(folded(tmp_path / "file")) == 600 * 1024


def test_an_upload_has_2_seconds_for_demangling_and_32_labels(tmp_path):
    # Each binds 62^10 lifetimes, until its own time is up.
    endless = [f"_RNvMINvC1a1bFGzzzzzzzzzz_EuEu4c{at:03}" for at in range(500)]
    (tmp_path / "file").write_bytes(pprof([([name], [1], {}) for name in ["_Z5firstv", *endless, "_Z4lastv"]]))
    labels = [f"k{at}=v" for at in range(33)]
    with capped_server(tmp_path, cpu_s=6) as server:
        def upload(labels):
            path = "/api/v1/profiles?" + "&".join(f"label={each}" for each in labels)
            return json.loads(server.request("POST", path, (tmp_path / "file").read_bytes()).body)

        assert "limit of 32" in upload(labels)["error"]
        assert "limit of 32" in kernlight("import", tmp_path / "file", "--server", server.address,
                                          *(f"--label={each}" for each in labels), status=2).stderr
        [loss] = upload(labels[:32])["losses"]
        assert loss["what"] == "names left mangled" and 400 <= loss["count"] < 500
        assert {"first", "_Z4lastv"} <= set(server.get("flamegraph")["frames"]["name"])
        assert len(server.get("labels")["labels"]) == 32


def test_perfetto_gets_8_frames_32_tracks_for_a_thread_and_512_mib(tmp_path):
    def export(events, status=0):
        (tmp_path / "file").write_bytes(trace(events))
        with capped(memory_mb=700, cpu_s=30):
            return kernlight("query", tmp_path / "file", "--format", "perfetto", status=status)

    nested = [host("python_function", f"a.py(1): f{depth}", depth, 200 - depth) for depth in range(80)]
    overlapping = [work("kernel", "k", 300 + at, 1000 + at, 1) for at in range(320)]
    events = json.loads(export([*nested, call("cudaLaunchKernel", 90, 91, 1), *overlapping]).stdout)["traceEvents"]
    [launch] = [event for event in events if event.get("name") == "cudaLaunchKernel"]
    assert launch["args"]["stack"].splitlines() == [f"f{depth} (a.py:1)" for depth in range(79, 71, -1)]
    kernels = [event["tid"] for event in events if event.get("name") == "k"]
    assert (len(kernels), len(set(kernels))) == (320, 32)

    nested = [host("python_function", f"a.py(1): {'f' * 16_000}{depth}", 0, 10**6 - depth) for depth in range(8)]
    waits = [call("cudaDeviceSynchronize", 2 * at + 1, 2 * at + 2, at + 1) for at in range(4500)]
    assert "limit of 512 MiB" in export(nested + waits, status=2).stderr


def test_functions_that_share_a_long_path_give_bounded_output(tmp_path):
    path = "p" * 16_000
    samples = [([(0, 0, ((f"f{number}", path, 1),))], [1], {}) for number in range(150_000)]
    (tmp_path / "file").write_bytes(pprof(samples))
    with capped(memory_mb=300, cpu_s=10):
        reply = json.loads(kernlight("query", tmp_path / "file", "--format", "json").stdout)
    assert reply["total"] == 150_000 == len(reply["nodes"]["total"]) - 1 + reply["hidden_nodes"]
    with capped(memory_mb=700, cpu_s=30):
        assert "limit of 512 MiB" in kernlight("query", tmp_path / "file", "--format", "speedscope", status=2).stderr


def stack_of(number):
    return ["main", *(f"f{number % (depth * 37)}" for depth in range(1, 20))]


def perf_script(count):
    return "".join(f"app 7 {1 + at / 1000:.6f}: 1 cpu-clock:\n" + "".join(
        f"\t4a0 {name}+0x1 (/bin/app)\n" for name in stack_of(at % 5000)[::-1]) + "\n" for at in range(count)).encode()


def steps(count):
    yield host("python_function", "train.py(5): main", 0, 10 * count)
    for at in range(count):
        yield host("cpu_op", f"aten::op{at % 100}", 10 * at, 10 * at + 5)
        yield call("cudaLaunchKernel", 10 * at + 1, 10 * at + 2, at + 1)
        yield work("kernel", "k", 10 * at + 6, 10 * at + 6.001, at + 1)


LARGE = {
    "folded": lambda count: "".join(f"{';'.join(stack_of(at))} 1\n" for at in range(count)).encode(),
    "perf script": perf_script,
    "pprof": lambda count: pprof([(stack_of(at), [1], {}) for at in range(count // 10)] * 10),
    "PyTorch": lambda count: trace(steps(count)),
}


@pytest.mark.parametrize("kind", LARGE)
def test_a_large_file_keeps_its_total(tmp_path, kind):
    (tmp_path / "file").write_bytes(LARGE[kind](100_000))
    with capped(memory_mb=500, cpu_s=20):
        assert total(folded(tmp_path / "file"), "main") == 100_000
