"""PyTorch and Nsight Systems traces through query, view and import, and out again to Perfetto."""

import ctypes
import gzip
import json
import random
import time
from decimal import Decimal

import pytest

import traces
from harness import encode_batches, folded, kernlight, total
from serving import serving
from traces import BASE_NS, STEP_STACKS, call, host, pytorch_trace, work, write_database


@pytest.fixture
def write(tmp_path):
    def write(contents, name="trace"):
        (tmp_path / name).write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())
        return tmp_path / name

    return write


def stacks(kind, *source):
    return {";".join(frames): value for frames, value in folded(*source, "--type", kind)}


def zstd(data):
    packed = ctypes.create_string_buffer(len(data) + 1024)
    size = ctypes.CDLL("libzstd.so.1").ZSTD_compress(
        packed, ctypes.c_size_t(len(packed)), data, ctypes.c_size_t(len(data)), 3)
    return packed.raw[:size]


def refusal(path):
    [message] = kernlight("query", path, status=1).stderr.splitlines()
    assert str(path) in message
    return message


def labels_of(path):
    with serving("view", path) as view:
        reply = view.get("labels", type="gpu")
    return {label["name"]: {value["value"] for value in label["values"]} for label in reply["labels"]}


@pytest.mark.parametrize("kind", STEP_STACKS)
def test_a_pytorch_trace_gives_each_type(write, kind):
    assert stacks(kind, write(pytorch_trace())) == STEP_STACKS[kind]


def test_rank_device_process_and_thread_become_labels(write):
    assert labels_of(write(pytorch_trace())) == {
        "rank": {"3"}, "gpu": {"1"}, "gpu_model": {"NVIDIA H100"}, "process": {"trainer"}, "pid": {"50"},
        "thread": {"pt_autograd_0"}}


def test_a_trace_without_gpu_work_shows_the_hosts_time(write):
    path = write([host("cpu_op", "outer", 0, 10), host("cpu_op", "inner", 2, 5)])
    assert dict((frames[-1], value) for frames, value in folded(path)) == {"outer": 7000, "inner": 3000}
    assert stacks("gpu", path) == stacks("gpu-idle", path) == {}


def shuffled(trace):
    random.Random(1).shuffle(trace["traceEvents"])
    return json.dumps(trace, sort_keys=True).encode()


FORMS = {
    "gzip": lambda trace: gzip.compress(json.dumps(trace).encode()),
    "gzip in two members": lambda trace: b"".join(
        gzip.compress(part) for part in json.dumps(trace).encode().partition(b"kernel")),
    "zstd": lambda trace: zstd(json.dumps(trace, indent=200).encode()),
    "saved on Windows": lambda trace: json.dumps(trace, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
    "in another order": shuffled,
    "a bare array": lambda trace: json.dumps(trace["traceEvents"]).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_a_file_changes_nothing(write, form):
    assert stacks("gpu-idle", write(FORMS[form](pytorch_trace()))) == STEP_STACKS["gpu-idle"]


def test_infinite_bandwidths_are_passed_over_wherever_a_read_ends(write):
    words = ["inf", "-nan", "Infinity", "-Infinity", "NaN"]
    rates = ",".join(f'"GB/s": {words[number % 5]}' for number in range(100_000))
    path = write(('[{"ph": "X", "cat": "kernel", "name": "a: inf, b", "ts": 1, "dur": 2, "args": {%s}},'
                  '{"ph": "X", "cat": "kernel", "name": "lost", "ts": NaN, "dur": 2}]' % rates).encode())
    assert [(frames[-1], value) for frames, value in folded(path)] == [("a: inf, b", 2000)]


def test_a_pipe_is_read(tmp_path):
    for data, expected in ((json.dumps(pytorch_trace()).encode(), b"gemm"),
                           (write_database(tmp_path / "a").read_bytes(), b"CUDA graph")):
        assert expected in kernlight("query", "/dev/stdin", input=data, text=False).stdout


def test_nanoseconds_since_1970_are_exact(write):
    path = write(b'[{"ph":"X","cat":"kernel","name":"k","pid":0,"tid":7,"ts":1695835542514261.001,"dur":0.002},'
                 b' {"ph":"X","cat":"Kernel","name":"k","pid":0,"tid":"stream 7","ts":1695835542514261.010,"dur":1}]')
    assert (total(folded(path)), total(folded(path, "--type", "gpu-idle"))) == (1002, 7)


def test_events_without_sound_times_are_counted(write):
    now = 1_700_000_000_000_000
    path = write([work("kernel", "good", now, now + 5, 1), work("kernel", "reversed", now, now - 1, 2),
                  work("kernel", "untimed", 0, now, 3), work("kernel", "text", now, now, 4) | {"ts": "soon"}])
    assert total(folded(path)) == 5000
    assert "3 events left out" in kernlight("query", path).stderr


def test_arrows_say_which_thread_a_backward_operator_belongs_to(write):
    def arrow(phase, tid, start):
        return {"ph": phase, "cat": "fwdbwd", "id": 1, "pid": 50, "tid": tid, "ts": start}

    launch = [call("launch", 32, 33, 1, 52), work("kernel", "k", 40, 41, 1), arrow("s", 50, 1), arrow("f", 52, 31)]
    numbered = [host("cpu_op", "right", 1, 2, 50, Sequence_number=4),
                host("cpu_op", "wrong", 3, 4, 51, Sequence_number=4),
                host("cpu_op", "engine", 30, 39, 52, Sequence_number=4, Fwd_thread_id=1),
                host("cpu_op", "Backward", 31, 38, 52, Sequence_number=4, Fwd_thread_id=1)]
    assert stacks("gpu", write(launch + numbered)) == {"pid 50;right;[backward];engine;Backward;launch;k": 1000}
    bare = [host("cpu_op", "right", 1, 2, 50), host("cpu_op", "Backward", 31, 38, 52)]
    assert stacks("gpu", write(launch + bare)) == {"pid 50;right;[backward];Backward;launch;k": 1000}


def test_nesting_past_the_limit_keeps_the_time(write):
    path = write([host("cpu_op", "f", depth, 9000 - depth) for depth in range(1500)]
                 + [call("launch", 4000, 4001, 1), work("kernel", "k", 4002, 4003, 1)])
    [(frames, value)] = folded(path)
    assert (len(frames), value) == (1026, 1000)
    assert "477 events left out of their stacks" in kernlight("query", path).stderr


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstd])
def test_two_processes_in_an_nsight_export_share_a_device(tmp_path, write, pack):
    path = write(pack(write_database(tmp_path / "export", script="PRAGMA journal_mode = WAL").read_bytes()))
    backward = "trainer;aten::mul;[backward];MulBackward0"
    assert stacks("gpu", path) == {
        "trainer;aten::mul;cudaLaunchKernel;vectorized_elementwise_kernel<MulFunctor>": 100,
        "server;serve;cudaGraphLaunch;CUDA graph": 200,
        "trainer;load;cudaMemcpyAsync;memcpy HtoD (pinned)": 50,
        f"{backward};cudaLaunchKernel;vectorized_elementwise_kernel<MulFunctor>": 100}
    assert stacks("gpu-idle", path) == {
        "trainer;load;[host busy]": 60, "trainer;load;cudaMemcpyAsync;[host busy]": 20,
        "trainer;load;cudaMemcpyAsync;[queued]": 20, f"{backward};[host busy]": 100,
        f"{backward};cudaLaunchKernel;[host busy]": 50}
    assert {each.name for each in tmp_path.iterdir()} == {"export", "trace"}


def test_an_nsight_export_names_its_node_and_device(tmp_path):
    assert labels_of(write_database(tmp_path / "export")) == {
        "node": {"node-a"}, "gpu": {"2"}, "gpu_model": {"NVIDIA H100"}, "gpu_uuid": {f"GPU-{traces.UUID}"},
        "process": {"trainer", "server"}, "pid": {"144", "145"}, "thread": {"worker"}}


def test_a_database_cannot_make_the_reader_run_its_code(tmp_path):
    endless = ("CREATE VIEW NVTX_EVENTS AS WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) "
               "SELECT n AS start, n AS end, 1 AS globalTid FROM r WHERE n < 0")
    assert "no Nsight Systems export" in refusal(write_database(tmp_path / "endless", {}, endless))
    costly = ("CREATE TABLE NVTX_EVENTS(start, end, globalTid, text AS (hex(zeroblob(8000000))));"
              "INSERT INTO NVTX_EVENTS VALUES (1, 2, 3)")
    assert "generated column" in refusal(write_database(tmp_path / "generated", {}, costly))


def test_a_bad_file_gets_its_place_and_cause(tmp_path, write):
    text = json.dumps(pytorch_trace(), indent=1).encode()
    at = text.index(b'"gemm')
    line = text[:at].count(b"\n") + 1
    packed, database = gzip.compress(text), write_database(tmp_path / "whole").read_bytes()
    cases = [
        (text[:at + 3], f"cut off at line {line}, byte {at + 3}, after 2 events"),
        (text[:at] + b"what" + text[at:], f"not valid JSON at line {line},"),
        (text + b"\n{}", "not valid JSON"),
        (packed[:-20], f"cut off at byte {len(packed) - 20}, inside its gzip"),
        (packed[:-6] + b"......", "damaged near byte"),
        (zstd(text)[:-9], "inside its zstd"),
        (database[:5000], f"cut off at byte 5000 of {len(database)}"),
        (database[:4096] + bytes(len(database) - 4096), "damaged at row 1 of table StringIds"),
        (write_database(tmp_path / "other", {"people(name)": [("x",)]}).read_bytes(), "no Nsight Systems export"),
        (write_database(tmp_path / "cpu", {"StringIds(id, value)": [(1, "x")]}).read_bytes(), "--trace=cuda,nvtx"),
        (write_database(tmp_path / "odd", {"NVTX_EVENTS(start)": [(1,)]}).read_bytes(), "has no column end"),
        (b'{"name": "package"}', 'no "traceEvents"'),
        (b'{"traceEvents": [{"ph": "X", "cat": "v8", "ts": 1, "dur": 1}]}', "none of its events"),
        (b"[" * 1000, "levels of nested JSON"),
        (zstd(b'["' + b"x" * 20_000_000), "16 MiB in one JSON value"),
        (b"NVIDIA Tegra Profiler Report 2025", "nsys export --type sqlite"),
    ]
    for contents, words in cases:
        assert words in refusal(write(contents))


def recording(time_ns):
    sample = {"type": "gpu", "time_ms": time_ns // 10**6, "labels": {"process": "live"}, "stack": ["kernel"],
              "value": 9}
    return encode_batches([{"start_ms": time_ns // 10**6, "samples": [sample]}])


def test_traces_and_recordings_add_up_and_a_copy_counts_once(write):
    files = [write(pytorch_trace(0), "0"), write(pytorch_trace(1), "1"), write(FORMS["gzip"](pytorch_trace(1)), "1.gz"),
             write(gzip.compress(recording(BASE_NS)), "live")]
    assert total(folded(*files, "--type", "gpu")) == 2 * 231_000 + 9
    assert stacks("gpu", *files, "--where", 'rank="1"') == STEP_STACKS["gpu"]


def test_import_places_files_now_with_their_labels(write, server):
    kernlight("import", write(pytorch_trace()), write(recording(10**18), "live"), "--server", server.address,
              "--label", "run=a", "--label", "rank=9")
    source = ("--server", server.address, "--from", "now-10m", "--where", '{run="a",rank="9"}')
    for kind, expected in STEP_STACKS.items():
        assert stacks(kind, *source) == expected | ({"live;kernel": 9} if kind == "gpu" else {})
    assert server.get("status")["last_ms"] <= time.time() * 1000


def test_import_with_its_own_time_counts_once(write, server):
    command = ("import", write(pytorch_trace()), "--server", server.address, "--keep-time")
    assert "imported, from 2025-12-31T13:55:12" in kernlight(*command).stderr
    assert "already there" in kernlight(*command).stderr
    when = ("--from", BASE_NS // 10**9, "--to", BASE_NS // 10**9 + 1)
    assert stacks("gpu", "--server", server.address, *when) == STEP_STACKS["gpu"]


def test_a_trace_larger_than_one_batch_arrives_whole(write, server):
    path = write([work("kernel", f"{number}_{'x' * 9000}", number, number + 1, 0) for number in range(1, 1001)])
    kernlight("import", path, "--server", server.address)
    assert server.get("status")["batches"] > 1
    assert [value for _, value in folded("--server", server.address)] == [1000] * 1000
    assert [loss["count"] for loss in server.get("losses")["losses"]] == [1000]


def test_import_says_what_is_wrong_and_sends_nothing_of_a_bad_file(write, server):
    good = write(pytorch_trace(), "good")
    for arguments, status, words in [
        ([good], 2, "add --server"),
        (["--server", server.address], 2, "nothing to send"),
        ([good, "--server", server.address, "--label", "bare"], 2, "KEY=VALUE"),
        ([write(good.read_bytes()[:-1]), "--server", server.address], 1, "cut off"),
    ]:
        assert words in kernlight("import", *arguments, status=status).stderr
    assert server.get("status")["batches"] == 0
    refused = kernlight("query", "--server", server.address, "--format", "perfetto", status=2)
    assert "keeps no timeline" in refused.stderr


def exported(*source):
    return json.loads(kernlight("query", *source, "--format", "perfetto").stdout, parse_float=Decimal)


def test_perfetto_gets_an_arrow_from_each_launch_to_its_work(write):
    trace = exported(write(pytorch_trace(0), "0"), write(pytorch_trace(1), "1"))
    events = trace["traceEvents"]
    slices = {(event["pid"], event["tid"], event["ts"]): event for event in events if event["ph"] == "X"}
    arrows = {}
    for event in events:
        if event["ph"] in "sf":
            arrows.setdefault(event["id"], {})[event["ph"]] = slices[event["pid"], event["tid"], event["ts"]]
    assert all(arrow["s"]["pid"] == arrow["f"]["pid"] for arrow in arrows.values())
    assert sorted((arrow["s"]["ts"], arrow["f"]["ts"]) for arrow in arrows.values()) == sorted(
        2 * [(110, 130), (150, 210), (530, 560), (570, 590)])
    assert trace["baseTimeNanoseconds"] == BASE_NS
    names = {event["args"]["name"] for event in events if event["ph"] == "M"}
    assert names >= {"trainer rank 0", "trainer rank 1", "GPU 1 stream 20", "pt_autograd_0"}
    assert {"ProfilerStep#8", traces.MUL} <= {each["args"].get("full name", each["name"]) for each in slices.values()}
    assert any("main (train.py:5)" in event["args"].get("stack", "") for event in slices.values())


def test_slices_on_one_perfetto_track_nest(write):
    slices = [event for event in exported(write(pytorch_trace()))["traceEvents"] if event["ph"] == "X"]
    assert len(slices) == 20
    for a in slices:
        for b in slices:
            assert a["tid"] != b["tid"] or not a["ts"] < b["ts"] < a["ts"] + a["dur"] < b["ts"] + b["dur"]


def test_an_export_reads_back_with_the_same_totals(write, tmp_path):
    name = 'a"b\\\n</script>é'
    trace = pytorch_trace()
    trace["traceEvents"][0]["name"] = name
    kernlight("query", write(trace), "-o", tmp_path / "out.json")
    assert name in {event["name"] for event in json.loads((tmp_path / "out.json").read_text())["traceEvents"]}
    for kind, expected in STEP_STACKS.items():
        assert total(folded(tmp_path / "out.json", "--type", kind)) == sum(expected.values())
