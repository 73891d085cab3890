"""Pyroscope's API: pushes from its real Node.js SDK and by hand, and the questions that Grafana asks."""

import collections
import gzip
import json
import subprocess
import urllib.parse

import pytest

from harness import encode_batches, folded, parse_folded, wait_for
from node_clients import node_command
from profiles import form, message, pprof
from pyroscope import CPU, RANGE, call, flame
from recordings import START_MS, batch, expected_folded, flatten, random_batches, sample, split
from serving import serving

BATCHES = random_batches(4)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    with serving("server", "--data-dir", tmp_path_factory.mktemp("data")) as running:
        for each in split(encode_batches(BATCHES)):
            running.post(each)
        yield running


def ingest(server, body, headers=None, status=200, **parameters):
    query = urllib.parse.urlencode({"from": START_MS // 1000, "until": START_MS // 1000 + 10, **parameters})
    response = server.request("POST", f"/ingest?{query}", body, headers)
    assert response.status == status, response.body
    return response.body.decode()


def test_the_real_node_sdk_sends_time_and_memory(server):
    program = """
        const Pyroscope = require("@pyroscope/nodejs"), kept = [];
        Pyroscope.init({ serverAddress: process.argv[1], appName: "shop", tags: { region: "eu" }, flushIntervalMs: 300,
                         wall: { collectCpuTime: true }, heap: { samplingIntervalBytes: 4096 } });
        Pyroscope.start();
        function burn() {
            kept[Date.now() % 50] = new Array(9999).fill(0.5);
            for (const end = Date.now() + 30; Date.now() < end;);
        }
        setInterval(() => Pyroscope.wrapWithLabels({ route: "cart" }, burn), 40);"""

    def has_burn(type, selector):
        assert sdk.poll() is None
        found = flame(server, type, selector, start=0, end=0)
        return any(":burn:" in path for path in found)

    with subprocess.Popen(**node_command(program, f"http://{server.address}")) as sdk:
        try:
            for type in ("wall:wall:nanoseconds:wall:nanoseconds", "wall:cpu:nanoseconds:wall:nanoseconds"):
                wait_for(lambda: has_burn(type, '{service_name="shop",region="eu",route="cart"}'), type)
            wait_for(lambda: has_burn("memory:inuse_space:bytes:inuse_space:bytes", '{service_name="shop"}'), "memory")
        finally:
            sdk.kill()


def test_folded_samples_become_time_and_other_kinds_keep_their_numbers(server):
    ingest(server, "a;b 3\r\n".encode("utf-16"), name="my.app.cpu{env=prod, zone = a b,}", sampleRate=50)
    ingest(server, b"a;c\na;c\n", name="my.app", format="lines", spyName="pyspy", **{"from": START_MS * 10**6})
    ingest(server, gzip.compress(b"a;d 7\n"), name="my.app.inuse_space{}", units="bytes")
    ingest(server, b"", name="idle")
    assert flame(server, selector='{service_name="my.app"}') == {"a;b": 60_000_000, "a;c": 20_000_000}
    assert flame(server, selector='{env="prod",zone="a b"}') == {"a;b": 60_000_000}
    assert flame(server, "memory:inuse_space:bytes:space:bytes") == {"a;d": 7}
    source = ["--server", server.address, "--from", START_MS // 1000]
    assert folded(*source, "--where", 'pyroscope_spy="pyspy"') == [(["a", "c"], 20_000_000)]


def test_pprof_comes_raw_packed_or_in_a_form_and_a_retry_counts_once(server):
    contents = pprof([(["f"], [5], {"span_id": "12", "route": "/"})], time_ns=1)
    for name, (body, headers) in enumerate([(contents, {}), (gzip.compress(contents), {}), form(profile=contents)]):
        for _ in range(2):
            ingest(server, body, headers, name=f"app{name}{{__session_id__=1}}", format="pprof")
    assert flame(server, selector='{route="/",span_id=""}') == {"f": 15}
    for number, kind in enumerate(["mutex", "block"], 1):
        waits = pprof([(["f"], [1, number], {})], ["contentions/count", "delay/nanoseconds"])
        config = json.dumps({"contentions": {"display-name": f"{kind}_count"}}).encode()
        ingest(server, *form(sample_type_config=config, profile=waits), name="go")
    assert [flame(server, f"{kind}:delay:nanoseconds:contentions:count") for kind in ("mutex", "block")] == [
        {"f": 1},
        {"f": 2},
    ]


def series(contents, **labels):
    pairs = [(1, message((1, key), (2, value))) for key, value in labels.items()]
    return 1, message(*pairs, (2, message((1, contents))))


def push(server, *all_series, status=200):
    headers = {"Content-Type": "application/proto", "Content-Encoding": "gzip"}
    response = server.request("POST", "/push.v1.PusherService/Push", gzip.compress(message(*all_series)), headers)
    assert response.status == status, response.body
    return response.body.decode()


def test_a_push_holds_many_series_and_a_retry_counts_once(server):
    first, second = (pprof([([name], [2], {})], time_ns=START_MS * 10**6) for name in "fg")
    for _ in range(2):
        assert not push(server, series(gzip.compress(first), service_name="a", __name__="process_cpu"), series(second))
    push(server, series(second, service_name="a"))
    assert flame(server, selector='{service_name="a"}') == {"f": 2, "g": 2}
    assert flame(server, selector='{service_name="unspecified"}') == {"g": 2}


def test_a_refused_push_says_why_and_stores_nothing(server):
    good = pprof([(["f"], [1], {})])
    many = {f"k{number}": "v" for number in range(65)}
    assert "series 2: cannot read the profile as pprof" in push(server, series(good), series(good[:-2]), status=400)
    cases = [
        ({}, 400, "'name' cannot be ''"),
        ({"name": "a{b"}, 400, "my-app{env=prod"),
        ({"name": "a{b}"}, 400, "my-app{env=prod"),
        ({"name": "a", "format": "jfr"}, 400, "format 'jfr' is not read"),
        ({"name": "a", "sampleRate": 0}, 400, "'sampleRate' cannot be '0'"),
        ({"name": "a", "units": "furlongs"}, 400, "'units' cannot be"),
        ({"name": "a", "until": "soon"}, 400, "'until' cannot be 'soon'"),
        ({"name": "a{" + ",".join(f"{key}=v" for key in many) + "}"}, 413, "label count"),
    ]
    for parameters, status, words in cases:
        assert words in ingest(server, b"f 1\n", status=status, **parameters)
    body, headers = form(profile=good)
    assert "cut off" in ingest(server, body[:-12], headers, 400, name="a")
    assert "upgrade the SDK" in ingest(server, *form(profile=good, prev_profile=good), 400, name="a")
    assert server.get("status")["batches"] == 0


def test_an_agents_samples_have_types_labels_and_services(filled):
    gpu = "kernlight:gpu:nanoseconds:gpu:nanoseconds"
    assert {each["ID"] for each in call(filled, "ProfileTypes")["profileTypes"]} == {CPU, gpu}
    names = call(filled, "LabelNames", matchers=[f'{{__profile_type__="{gpu}"}}'])["names"]
    assert [name for name in names if not name.startswith("__")] == ["node", "process", "service_name", "thread"]
    assert call(filled, "LabelValues", name="service_name")["names"] == ["loader", "sh", "train"]
    assert call(filled, "LabelValues", name="process", matchers=['{process="sh"}', '{process=~"t.*"}'])["names"] == [
        "sh",
        "train",
    ]
    assert call(filled, "LabelValues", name="node", end=START_MS - 5_000)["names"] == []
    sets = call(filled, "Series", labelNames=["node", "__type__"], matchers=['{node="b"}'])["labelsSet"]
    assert [[pair["value"] for pair in each["labels"]] for each in sets] == [["cpu", "b"], ["gpu", "b"]]
    assert sum(flame(filled, gpu).values()) == sum(each["value"] for each in flatten(BATCHES, "gpu"))
    assert flame(filled, "memory:alloc_space:bytes:space:bytes") == {}


def test_a_flamegraph_holds_every_stack_and_a_cut_one_keeps_the_total(filled):
    chosen = [each for each in flatten(BATCHES) if each["labels"]["process"] != "sh"]
    expected = {";".join(frames): value for frames, value in parse_folded(expected_folded(chosen).replace("_[k]", ""))}
    assert flame(filled, selector='{service_name!="sh"}') == expected
    cut = flame(filled, selector='{service_name!="sh"}', maxNodes=10)
    assert sum(cut.values()) == sum(expected.values()) and "train;other" in cut and len(cut) < 20


@pytest.mark.parametrize("step", [10, 15, 0.5])
def test_series_share_each_window_among_the_steps_that_it_covers(filled, step):
    expected = collections.Counter()
    for each in flatten(BATCHES):
        window_ms = each["time_ms"] // 10_000 * 10_000 - RANGE["start"]
        for part_ms in range(window_ms, window_ms + 10_000, 500):
            time_ms = RANGE["start"] + int(part_ms // (step * 1000) * step * 1000)
            expected[each["labels"]["node"], time_ms] += each["value"] / 20
    reply = call(filled, "SelectSeries", profileTypeID=CPU, groupBy=["node"], step=step)
    found = {
        (each["labels"][0]["value"], point["timestamp"]): point["value"]
        for each in reply["series"]
        for point in each["points"]
    }
    assert found == pytest.approx(expected)


def test_the_largest_groups_come_first_and_too_many_are_drawn_as_one(server):
    server.post(encode_batches([batch(*(sample("f", number, pod=f"p{number}") for number in range(1, 54)))]))

    def groups(**fields):
        reply = call(server, "SelectSeries", profileTypeID=CPU, step=10, **fields)
        return [([pair["value"] for pair in each["labels"]], each["points"][0]["value"]) for each in reply["series"]]

    assert groups(groupBy=["pod"], limit=2) == [(["p53"], 53), (["p52"], 52)]
    assert groups(groupBy=["pod"])[-2:] == [(["p4"], 4), (["[other]"], 6)]
    assert groups() == [([], 53 * 27)]


@pytest.mark.parametrize(
    "method, fields, words",
    [
        ("SelectSeries", {"profileTypeID": "cpu"}, "an id that ProfileTypes lists"),
        ("SelectSeries", {"profileTypeID": CPU, "aggregation": 1}, "their sum"),
        ("SelectMergeStacktraces", {"profileTypeID": CPU, "labelSelector": "{a=b}"}, "double quotes"),
        ("SelectMergeStacktraces", {"profileTypeID": CPU, "stackTraceSelector": {"callSite": [{}]}}, "call site"),
        ("LabelValues", {"name": b"\xff"}, "'name' is not UTF-8 text"),
    ],
)
def test_a_question_that_cannot_be_answered_truly_is_refused(filled, method, fields, words):
    assert words in json.dumps(call(filled, method, 400, **fields))
