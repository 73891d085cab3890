"""OTLP in: requests that Google's protobuf made, against a real server."""

import gzip
import itertools
import resource
import subprocess
import time

import pytest

from harness import BUILD, encode_batches, kernlight, wait_for
from otlp_messages import LAYOUTS, METHOD, PATH, START_NS, Builder, messages
from public_data import real_profile
from recordings import HOSTILE, START_MS, expected_folded, flatten, random_batches

PROTOBUF = {"Content-Type": "application/x-protobuf"}
RANGE = {"start": START_MS // 1000 - 100, "to": START_MS // 1000 + 100}
TIMES = [START_NS + 1, START_NS + 2]


def post(server, body, status=200, **headers):
    """The reply, or the message of a refusal."""
    response = server.request("POST", PATH, body, {**PROTOBUF, **headers})
    assert (response.status, response.headers["Content-Type"]) == (status, "application/x-protobuf"), response.body
    if status == 200:
        return messages()["Reply"].FromString(response.body)
    return messages()["Status"].FromString(response.body).message


def labels_of(server, **parameters):
    labels = server.get("labels", **RANGE, **parameters)["labels"]
    return {label["name"]: {each["value"]: each["total"] for each in label["values"]} for label in labels}


def total_of(server, **parameters):
    return server.get("labels", **{**RANGE, **parameters})["total"]


def folded_text(server, *flags):
    source = ["--server", server.address, "--from", RANGE["start"], "--to", RANGE["to"]]
    return kernlight("query", *source, "--format", "folded", *flags).stdout


def test_a_real_ebpf_profilers_request_counts_once_as_samples_and_as_time(server):
    body = real_profile("host.otlp").read_bytes()
    assert not post(server, gzip.compress(body), **{"Content-Encoding": "gzip"}).HasField("partial")
    post(server, body)
    ever = {"start": 1, "to": "now"}
    assert total_of(server, type="samples", **ever) == 189
    assert total_of(server, type="cpu", **ever) == 189 * 50_000_000
    names = {label["name"] for label in server.get("labels", **ever)["labels"]}
    assert names == {"container_id", "process", "process_context_label_module", "service_name", "thread"}
    frames = server.get("flamegraph", **ever)["frames"]
    kinds = dict(zip(frames["name"], frames["kind"]))
    assert [kinds[name] for name in ("void java.lang.Thread.run()", "runtime.goexit", "ep_poll")] == [
        "java",
        "go",
        "kernel",
    ]
    assert kinds["libjvm.so+0x7f4334"] == "native"


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("packed", [True, False])
def test_every_shape_of_sample_is_read_in_the_layout_that_it_was_written_in(server, layout, packed):
    """The values are small enough to pass for indices, and the lists as long as one another."""
    shapes = [({"values": [1]}, 1), ({"values": [2, 1]}, 3), ({"times": TIMES[:1]}, 1), ({"times": TIMES}, 2)]
    shapes += [({"values": [2], "times": TIMES[:1]}, 2), ({"values": [1, 2], "times": TIMES}, 3)]
    attributes = [{}, {"a": "x"}, {"a": "x", "b": "y"}]
    expected = {"case": {}, "a": {"x": 0}, "b": {"y": 0}}
    for case, ((shape, value), own, links) in enumerate(itertools.product(shapes, attributes, [0, 1])):
        made = Builder(layout, packed)
        profile = made.profile(scope=made.scope({"case": case}))
        made.location(type="native", mapping=made.mapping("libc.so", "ab12"))
        link = links and made.entry("links", trace=b"t" * 16, span=b"s" * 8)
        made.sample(profile, ["main"], own, link=link, **shape)
        post(server, made.bytes())
        expected["case"][str(case)] = value
        for key in own:
            expected[key][own[key]] += value
    assert labels_of(server) == expected


@pytest.mark.parametrize("layout", ["1.8", *LAYOUTS])
def test_attributes_become_labels_and_ids_do_not(server, layout):
    made = Builder(layout)
    owner = {"host.name": "n", "k8s.namespace.name": "ml", "k8s.pod.name": "p", "k8s.container.name": "c"}
    owner |= {"container.id": "ab", "rank": 3, "9 lives": True, "process.pid": 7, "k8s.pod.uid": "u", "team": "a"}
    scope = made.scope({**owner, "process.command_line": "x" * 20000})
    made.request.resources[0].resource.attributes.add(key_index=made.text("zone"), value={"text_index": made.text("z")})
    profile = made.profile(scope=scope, attributes=made.attributes({"team": "b"}), payload_format="f", payload=b"\xff")
    own = {"thread.name": HOSTILE, "process.executable.name": "train", "thread.id": 8, "size": 64, "trace_id": "1f"}
    made.sample(profile, ["main"], own, values=[5])
    post(server, made.bytes())
    expected = {"node": "n", "namespace": "ml", "pod": "p", "container": "c", "container_id": "ab", "rank": "3"}
    expected |= {"_9_lives": "true", "team": "b", "zone": "z", "thread": HOSTILE, "process": "train"}
    assert labels_of(server) == {key: {value: 5} for key, value in expected.items()}


def test_an_attribute_with_a_value_for_each_sample_is_left_out_aloud(server):
    made = Builder()
    profile = made.profile()
    for number in range(300):
        made.sample(profile, ["main"], {"request": f"r{number}", "route": f"/{number % 2}"}, values=[1])
    partial = post(server, made.bytes()).partial
    assert partial.rejected == 0 and "300 label values left out: request has more than 256" in partial.message
    assert labels_of(server) == {"route": {"/0": 150, "/1": 150}}
    assert [loss["count"] for loss in server.get("losses", **RANGE)["losses"]] == [300]


def test_frames_keep_their_kinds_inlined_callers_and_addresses_in_the_file(server):
    made = Builder()
    moved = made.mapping("/lib/libm.so", "AB12", start=0x7F0000001000, limit=0x7F0000009000, offset=0x1000)
    fixed = made.mapping("/bin/app", "cd34", start=0x402000, limit=0x409000, offset=0x2000)
    stack = [
        {"mapping": fixed, "address": 0x402010, "type": "native"},
        {"lines": [("step", "train.py", 7)], "type": "cpython", "address": 99},
        {"lines": [("inner", "m.h", 2), ("outer", "m.c", 9)], "mapping": moved, "address": 0x7F0000002000},
        {"mapping": moved, "address": 0x7F0000003456},
        {"lines": [("each", "a.rb", 1)], "type": "ruby"},
        {},
        {"lines": [("schedule", "", 0)], "type": "kernel"},
    ]
    made.sample(made.profile(), stack, values=[5])
    post(server, made.bytes())
    assert folded_text(server) == "app+0x402010;step;outer;inner;libm.so@0x3456;each;[unknown code];schedule_[k] 5\n"
    functions = {each["name"]: each for each in server.get("top", **RANGE)["functions"]}
    places = [tuple(functions[name][key] for key in ("kind", "file", "line")) for name in ("step", "inner")]
    assert places == [("python", "train.py", 7), ("native", "m.h", 2)]
    pprof = server.request("GET", f"/api/v1/profile?from={RANGE['start']}&to={RANGE['to']}").body
    assert b"ab12" in gzip.decompress(pprof) and b"cd34" in gzip.decompress(pprof)


def test_counts_become_time_unless_the_time_is_given_too(server):
    made = Builder()
    alone, both = made.scope({"who": "alone"}), made.scope({"who": "both"})
    made.sample(made.profile("samples/count", alone, "cpu/ms", period=10), ["main"], values=[3])
    made.sample(made.profile("samples/count", both, "cpu/ms", period=10), ["main"], values=[4])
    made.sample(made.profile("cpu/microseconds", both), ["main"], values=[41_000])
    made.sample(made.profile("off_cpu/nanoseconds", both), ["main"], values=[9])
    post(server, made.bytes())
    assert labels_of(server, type="samples") == {"who": {"alone": 3, "both": 4}}
    assert labels_of(server, type="cpu") == {"who": {"alone": 30_000_000, "both": 41_000_000}}
    assert total_of(server, type="off-cpu") == 9


def test_samples_land_at_their_own_time_or_else_at_the_present(server):
    made = Builder()
    made.sample(made.profile(), ["main"], values=[1, 2], times=[START_NS, START_NS + 60 * 10**9])
    post(server, made.bytes())
    assert total_of(server, to=START_MS // 1000 + 30) == 1
    made = Builder()
    made.sample(made.profile(time=0), ["main"], values=[4])
    post(server, made.bytes())
    assert total_of(server, start="now-10m", to=int(time.time()) + 60) == 4


def nested(*path, inside):
    """`inside`, within a message in each of these fields."""
    for number in reversed(path):
        inside = bytes([number << 3 | 2, len(inside)]) + inside
    return inside


def spoiled(spoil):
    made = Builder()
    profile = made.profile()
    made.sample(profile, ["main"], {"a": "x"}, values=[1])
    spoil(made, profile)
    return made.bytes()


def many_paths(made, profile):
    deep = made.location([("f", "", line) for line in range(4000)])
    for number in range(600):
        root = made.location([(f"{number}", "", 0)])
        profile.samples.add(stack=made.entry("stacks", locations=[deep, root]), values=[1])


def many_frames(made, profile):
    deep = made.location([("f", "", 0)] * 4096)
    for number in range(9000):
        made.request.dictionary.stacks.add(locations=[deep])
        profile.samples.add(stack=number + 2, values=[1])


def mixed_layouts():
    old = Builder("1.9")
    old.sample(old.profile(), ["main"], {"a": "x"}, values=[1])
    return old.bytes() + spoiled(lambda *_: None)


def test_a_refused_request_names_its_fault_and_stores_nothing(server):
    invalid = {
        "neither values nor": lambda made, profile: made.sample(profile, ["main"]),
        "not as many": lambda made, profile: made.sample(profile, ["main"], values=[1], times=TIMES),
        "its dictionary lacks": lambda made, profile: profile.samples.add(attributes=[99], values=[1]),
        "stack 99": lambda made, profile: profile.samples.add(stack=99, values=[1]),
        "location -1": lambda made, profile: made.request.dictionary.stacks[1].locations.append(-1),
        "negative": lambda made, profile: made.sample(profile, ["main"], values=[-1]),
        "2262": lambda made, profile: made.sample(profile, ["main"], times=[2**63]),
        "both nanoseconds and bytes": lambda made, _: made.sample(made.profile("cpu/bytes"), ["main"], values=[1]),
    }
    too_much = {
        "4096 frames in a stack": lambda made, profile: made.sample(profile, ["f"] * 4097, values=[1]),
        "16384 bytes in a name": lambda made, profile: made.sample(profile, ["f" * 16385], values=[1]),
        "64 labels": lambda made, profile: made.sample(profile, [], {f"k{at}": "v" for at in range(65)}, values=[1]),
        "64 sample types": lambda made, _: [made.sample(made.profile(f"t{at}/"), [], values=[1]) for at in range(64)],
        "2097152 samples": lambda made, profile: made.sample(profile, ["main"], values=[1] * 2**21),
        "524288 entries": lambda made, _: made.request.dictionary.strings.extend([""] * 2**19),
        "2097152 call paths": many_paths,
        "33554432 frames in all": many_frames,
    }
    for status, cases in (400, invalid), (413, too_much):
        for words, spoil in cases.items():
            assert words in post(server, spoiled(spoil), status)
    assert "cut short" in post(server, spoiled(lambda *_: None)[:-3], 400)
    assert "some samples are laid out as before v1.10" in post(server, mixed_layouts(), 400)
    # In v1.7 a profile's third field lists locations. v1.5 has no dictionary.
    v1_7 = nested(1, 2, 2, inside=nested(2, inside=b"\x10\x01\x1a\x01\x05") + nested(3, inside=b"\x00"))
    assert "v1.7 or older" in post(server, v1_7 + nested(2, 5, inside=b""), 400)
    assert "v1.7 or older" in post(server, nested(1, 2, 2, 2, inside=b"\x1a\x01\x05"), 400)
    response = server.request("POST", PATH, b"{}", {"Content-Type": "application/json"})
    assert response.status == 415 and b"encoding to proto" in response.body
    assert not post(server, b"").HasField("partial")
    assert server.get("status")["batches"] == 0


def test_a_type_that_the_store_has_in_another_unit_is_renamed_with_a_warning(server):
    post(server, spoiled(lambda *_: None))
    made = Builder()
    made.sample(made.profile("cpu/bytes"), ["main"], values=[1])
    assert "cpu_bytes" in str(post(server, made.bytes()))
    assert {"name": "cpu_bytes", "unit": "bytes"} in server.get("status")["types"]


def test_a_store_that_cannot_write_asks_for_a_retry(server):
    body = spoiled(lambda *_: None)
    before = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, before[1]))
    assert post(server, body, 503)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, before)
    post(server, body)
    assert total_of(server) == 1


def test_googles_grpc_client_is_answered_as_the_specification_asks(server):
    grpc = pytest.importorskip("grpc", reason="needs python3-grpcio")
    with grpc.insecure_channel(server.address, [("grpc.enable_http_proxy", 0)], grpc.Compression.Gzip) as channel:
        export = channel.unary_unary(METHOD)
        body = spoiled(lambda made, profile: made.sample(profile, ["f" * 5000], values=[2]))
        assert [export(body), export(body)] == [b"", b""]
        too_deep = spoiled(lambda made, profile: made.sample(profile, ["f"] * 4097, values=[1]))
        too_old = nested(1, 2, 2, 2, inside=b"\x1a\x01\x05")
        for body, code, words in (too_old, "INVALID_ARGUMENT", "v1.7"), (too_deep, "RESOURCE_EXHAUSTED", "4096"):
            with pytest.raises(grpc.RpcError) as refusal:
                export(body)
            assert refusal.value.code().name == code and words in refusal.value.details()
    assert total_of(server) == 3


@pytest.mark.parametrize("protocol, layout", [("http", "1.9"), ("grpc", "1.10")])
def test_what_one_kernlight_exports_another_reads_back(server, tmp_path, protocol, layout):
    batches = random_batches(4)
    (tmp_path / "sent.klight").write_bytes(encode_batches(batches))
    flags = ["--otlp-endpoint", server.address, "--otlp-protocol", protocol, "--otlp-layout", layout]
    with subprocess.Popen([BUILD / "tests/export_otlp/export_otlp", *flags], stdin=subprocess.PIPE) as exporter:
        exporter.stdin.write(b"%s\n" % bytes(tmp_path / "sent.klight"))
        exporter.stdin.flush()
        wait_for(lambda: server.get("status")["batches"] == 4, "the batches")
    for type in "cpu", "gpu":
        assert folded_text(server, "--type", type) == expected_folded(flatten(batches, type))
    assert labels_of(server).keys() == {"node", "process", "thread"}
