"""Reshaped profiles, against the same stacks rewritten one by one in Python."""

import collections

import pytest

from harness import encode_batches
from recordings import flatten, paths_of, random_batches, split
from serving import serving

BATCHES = random_batches(4)
SAMPLES = flatten(BATCHES)
RANGE = {"from": "0", "to": "now"}


@pytest.fixture(scope="module", params=["view", "server"])
def source(request, tmp_path_factory):
    folder, recording = tmp_path_factory.mktemp("shapes"), encode_batches(BATCHES)
    (folder / "a.klight").write_bytes(recording)
    is_view = request.param == "view"
    with serving(request.param, *([folder / "a.klight"] if is_view else ["--data-dir", folder / "data"])) as running:
        for made in [] if is_view else split(recording):
            running.post(made)
        yield running


def folded(names):
    kept = []
    for name in names:
        kept = kept[:kept.index(name) + 1] if name in kept else [*kept, name]
    return kept


# Each takes a sample's labels and names, and gives its path in the tree or nothing.
SHAPES = [
    ({"focus": "py[01]", "ignore": "^c4$"},
     lambda of, names: {"py0", "py1"} & set(names) and "c4" not in names and [of["process"], *names]),
    ({"hide": "(?i)^[CK]"}, lambda of, names: [of["process"], *([n for n in names if n[0] == "p"] or ["[hidden]"])]),
    ({"frames": "python", "focus": "c5", "group": "-"},
     lambda of, names: "c5" in names and ([n for n in names if n[0] == "p"] or ["[no Python]"])),
    ({"recursion": "fold", "group": "node"}, lambda of, names: [f"node={of['node']}", *folded(names)]),
    ({"direction": "bottom-up"}, lambda of, names: names[::-1]),
    ({"direction": "bottom-up", "group": "rank"}, lambda of, names: ["no rank", *names[::-1]]),
    ({"direction": "callees", "function": "py1"}, lambda of, names: "py1" in names and names[names.index("py1"):]),
    ({"direction": "callers", "function": "py1", "function_file": "/app/m1.py"},
     lambda of, names: "py1" in names and names[names.index("py1")::-1]),
    ({"direction": "callers", "function": "py1", "function_file": "/app/m0.py"}, lambda of, names: None),
]


def test_each_shape_gives_the_rewritten_stacks(source):
    for parameters, rewrite in SHAPES:
        expected = collections.Counter()
        for each in SAMPLES:
            if path := rewrite(each["labels"], [frame["name"] for frame in each["stack"]]):
                expected[tuple(path)] += each["value"]
        reply = source.get("flamegraph", **RANGE, **parameters)
        assert {path: own for path, own in zip(paths_of(reply), reply["nodes"]["self"]) if own} == expected, parameters
        assert reply["total"] == sum(expected.values())


def test_lines_count_each_stack_once(source):
    own, totals, inside = collections.Counter(), collections.Counter(), 0
    for each in SAMPLES:
        lines = {frame["line"] for frame in each["stack"] if frame["name"] == "py2"}
        totals.update(dict.fromkeys(lines, each["value"]))
        inside += each["value"] if lines else 0
        if each["stack"][-1]["name"] == "py2":
            own[each["stack"][-1]["line"]] += each["value"]
    reply = source.get("lines", **RANGE, function="py2")
    assert {line["line"]: (line["self"], line["total"]) for line in reply["lines"]} == {
        line: (own[line], total) for line, total in totals.items()}
    assert (reply["function_self"], reply["function_total"]) == (sum(own.values()), inside)


def test_expanding_shows_what_was_too_small_under_one_call(source):
    whole = source.get("flamegraph", **RANGE, group="-")
    wanted = {path for path in paths_of(whole) if path[:1] == ("c7",)}
    cut = {"group": "-", "max_nodes": len(wanted), **RANGE}
    assert not wanted <= set(paths_of(source.get("flamegraph", **cut)))
    assert wanted <= set(paths_of(source.get("flamegraph", **cut, expand="c7", expand_depth=1)))


def test_a_wrong_shape_says_what_to_give(source):
    for parameters, message in [({"hide": "("}, "'hide' is not a regular expression: missing closing"),
                                ({"direction": "up"}, "give one of top-down, bottom-up"),
                                ({"direction": "callers"}, "give its name in 'function'")]:
        assert message in source.get("flamegraph", 400, **parameters)["error"]
    assert "'function' is missing" in source.get("lines", 400)["error"]
