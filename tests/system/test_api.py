"""The API's answers, which a store and files must give alike."""

import collections

import pytest

from harness import encode_batches, kernlight
from recordings import HOSTILE, START_MS, batch, expected_folded, flatten, paths_of, random_batches, sample, split
from serving import serving

BATCHES = random_batches(8)
# Whole windows, since a store knows nothing finer.
RANGE = {"start": START_MS // 1000 + 10, "to": START_MS // 1000 + 30}
WHERE = '{node="a",thread=~"worker.*"}'
SELECTED = [
    each
    for each in flatten(BATCHES)
    if 10_000 <= each["time_ms"] - START_MS < 30_000
    and each["labels"]["node"] == "a"
    and each["labels"]["thread"] != "main"
]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("api") / "a.klight"
    path.write_bytes(encode_batches(BATCHES))
    return path


@pytest.fixture(scope="module")
def store(recording):
    """Filled over two runs, so that answers span two partitions."""
    batches = split(recording.read_bytes())
    command = "server", "--data-dir", recording.parent / "data"
    with serving(*command) as server:
        assert all(server.post(each)["stored"] for each in batches[:3])
    with serving(*command) as server:
        assert all(server.post(each)["stored"] for each in reversed(batches[3:]))
        yield server


@pytest.fixture(scope="module")
def view(recording):
    with serving("view", recording) as server:
        yield server


@pytest.fixture(params=["store", "view"])
def server(request):
    return request.getfixturevalue(request.param)


def test_status_describes_all_the_data(server):
    status = server.get("status")
    samples = flatten(BATCHES) + flatten(BATCHES, "gpu")
    assert status["batches"] == len(BATCHES)
    assert (status["first_ms"], status["last_ms"]) == (min(each["time_ms"] for each in samples), START_MS + 43_000)
    assert sorted(type["name"] for type in status["types"]) == ["cpu", "gpu"]


def test_the_flamegraph_is_the_tree_of_the_selected_stacks(server):
    totals, selves = collections.Counter(), collections.Counter()
    for each in SELECTED:
        path = (each["labels"]["process"], *(frame["name"] for frame in each["stack"]))
        selves[path] += each["value"]
        for depth in range(len(path) + 1):
            totals[path[:depth]] += each["value"]
    reply = server.get("flamegraph", where=WHERE, **RANGE)
    nodes = list(zip(paths_of(reply), reply["nodes"]["total"], reply["nodes"]["self"]))
    assert nodes == [(path, totals[path], selves[path]) for path in sorted(totals)]
    assert (reply["total"], reply["hidden_nodes"]) == (totals[()], 0)


def test_a_pruned_flamegraph_keeps_the_largest_nodes(server):
    whole, pruned = server.get("flamegraph", **RANGE), server.get("flamegraph", max_nodes=25, **RANGE)
    totals = dict(zip(paths_of(whole), whole["nodes"]["total"]))
    assert pruned["nodes"]["total"] == [totals[path] for path in paths_of(pruned)]
    assert sorted(pruned["nodes"]["total"]) == sorted(totals.values())[-25:]
    assert pruned["hidden_nodes"] == len(totals) - 25


def test_top_has_each_functions_times_and_hottest_line(server):
    totals, selves, lines = collections.Counter(), collections.Counter(), collections.Counter()
    for each in SELECTED:
        selves[each["stack"][-1]["name"]] += each["value"]
        totals.update({frame["name"]: each["value"] for frame in each["stack"]})
        for frame in each["stack"]:
            lines[frame["name"], frame.get("line", 0)] += each["value"]
    expected = [
        (name, selves[name], totals[name], max(range(4), key=lambda line: lines[name, line]))
        for name in sorted(totals, key=lambda name: (-selves[name], -totals[name], name))
    ]
    reply = server.get("top", where=WHERE, limit=10, **RANGE)
    assert [(f["name"], f["self"], f["total"], f["line"]) for f in reply["functions"]] == expected[:10]
    assert reply["more"] == len(expected) - 10


def test_labels_have_their_largest_values(server):
    sums = collections.defaultdict(collections.Counter)
    for each in SELECTED:
        for key, value in each["labels"].items():
            sums[key][value] += each["value"]
    reply = server.get("labels", where=WHERE, limit=2, **RANGE)
    assert [label["name"] for label in reply["labels"]] == sorted(sums)
    for label in reply["labels"]:
        ranked = sorted(sums[label["name"]].items(), key=lambda item: (-item[1], item[0]))
        assert [(each["value"], each["total"]) for each in label["values"]] == ranked[:2]
        assert label["more"] == len(ranked[2:])


@pytest.mark.parametrize("points", [1, 2, 120])
def test_the_timeline_puts_each_sample_in_its_bucket(server, points):
    reply = server.get("timeline", where=WHERE, points=points, **RANGE)
    expected = [0] * len(reply["values"])
    for each in SELECTED:
        expected[(each["time_ms"] - reply["start_ms"]) // reply["step_ms"]] += each["value"]
    assert reply["values"] == expected and len(expected) <= points + 1


def test_losses_are_those_of_the_batches_that_overlap_the_range(server):
    assert server.get("losses", where=WHERE, **RANGE)["losses"] == [
        {"what": "samples lost", "why": "the ring was full", "count": 1 + 3 + 5, "labels": {"node": "a"}}
    ]


def test_a_store_widens_a_range_to_whole_windows(store):
    reply = store.get("top", start=RANGE["start"] + 4, to=RANGE["to"] - 4)
    assert reply == store.get("top", **RANGE) and reply["from_ms"] == START_MS + 10_000


@pytest.mark.parametrize("type", ["cpu", "gpu"])
def test_query_prints_the_same_from_a_server_as_from_the_file(store, recording, type):
    flags = "--type", type, "--from", START_MS // 1000, "--to", START_MS // 1000 + 50, "--format"
    for format in ("top", "json", "svg", "folded"):
        remote = kernlight("query", "--server", store.address, *flags, format)
        local = kernlight("query", recording, *flags, format)
        assert (remote.stdout, sorted(remote.stderr.splitlines())) == (local.stdout, local.stderr.splitlines())
    assert remote.stdout == expected_folded(flatten(BATCHES, type))


def test_a_servers_default_range_is_the_last_hour(store):
    reply = store.get("timeline")
    assert reply["to_ms"] - reply["from_ms"] == pytest.approx(3_600_000, abs=10_000)
    assert reply["to_ms"] == pytest.approx(store.get("status")["now_ms"], abs=60_000)
    assert "the data runs from 2023-11-14" in kernlight("query", "--server", store.address).stderr


def test_hostile_names_come_back_from_a_store_unchanged(tmp_path):
    made = sample([{"name": HOSTILE, "file": HOSTILE}], type=HOSTILE, **{HOSTILE: HOSTILE})
    with serving("server", "--data-dir", tmp_path) as server:
        server.post(encode_batches([batch(made, losses=[{"what": HOSTILE, "why": "-"}])]))
        [function] = server.get("top", type=HOSTILE, start=0)["functions"]
        [label] = server.get("labels", start=0)["labels"]
        [loss] = server.get("losses", start=0)["losses"]
    assert {function["name"], function["file"], label["name"], label["values"][0]["value"], loss["what"]} == {HOSTILE}


@pytest.mark.parametrize(
    "route, parameters, words",
    [
        ("top", {"type": "gup"}, "give one of"),
        ("top", {"type": b"\xff"}, "give one of"),
        ("top", {"limit": "0"}, "from 1 to 10000"),
        ("timeline", {"points": "many"}, "'points' cannot be 'many'"),
        ("flamegraph", {"where": '{a=~"("}'}, "not a regular expression"),
        ("labels", {"to": "1e9"}, "'to' cannot be"),
        ("profile", {"format": "xml"}, "there is no format"),
    ],
)
def test_a_bad_question_is_explained(server, route, parameters, words):
    assert words in server.get(route, status=400, **parameters)["error"]
