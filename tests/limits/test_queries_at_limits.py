"""Answers past the sizes that docs/api.md and the pages on Grafana, MCP, metrics and the ledger state."""

import gzip
import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

import mcp_rig
import pyroscope
from caps import capped, capped_server
from harness import encode_batches, kernlight, wait_for
from leaping import LeapingClock
from metric_scenes import device, exposed, holder
from recordings import START_MS, batch, point, sample
from serving import serving
from traces import host

FUNCTIONS = 210_000


def viewing(folder, *batches, **options):
    (folder / "made.klight").write_bytes(encode_batches(batches))
    return serving("view", folder / "made.klight", **options)


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Function number N has the value N + 1. Each is called by one of 21,000 lines, in one of 105,000 pods."""
    samples = [sample([{"name": "main", "line": 1 + at // 10}, f"f{at}"], 1 + at, pod=str(at // 2))
               for at in range(FUNCTIONS)]
    (path := tmp_path_factory.mktemp("crowd") / "a.klight").write_bytes(encode_batches([batch(*samples)]))
    return path


@pytest.fixture(scope="module")
def crowd(recording):
    with capped(memory_mb=700, cpu_s=60), serving("view", recording) as server:
        yield server


def rows_and_rest(route, reply):
    if route == "flamegraph":
        return len(reply["nodes"]["total"]), reply["hidden_nodes"]
    listed = reply["labels"][0] if route == "labels" else reply
    return len(listed[{"labels": "values", "lines": "lines"}.get(route, "functions")]), listed["more"]


@pytest.mark.parametrize("route, parameter, usual, most, count", [
    ("labels", "limit", 200, 10_000, FUNCTIONS // 2),
    ("top", "limit", 200, 10_000, FUNCTIONS + 1),
    ("lines", "limit", 200, 10_000, FUNCTIONS // 10),
    ("diff", "limit", 200, 10_000, FUNCTIONS + 1),
    ("flamegraph", "max_nodes", 20_000, 200_000, FUNCTIONS + 2),
])
def test_a_list_has_its_default_length_or_its_greatest_and_counts_the_rest(crowd, route, parameter, usual, most, count):
    def ask(status=200, **own):
        return crowd.get(route, status, function="main", **own)

    assert rows_and_rest(route, ask()) == (usual, count - usual)
    assert rows_and_rest(route, ask(**{parameter: most})) == (most, count - most)
    assert f"from 1 to {most}" in ask(400, **{parameter: most + 1})["error"]


def test_other_trees_are_cut_at_their_sizes(crowd):
    def nodes(reply):
        return len(reply["nodes"]["total"])

    assert nodes(crowd.get("flamegraph", max_nodes=1000, expand="f1")) == 2000
    assert [nodes(crowd.get("diff", **own)) for own in ({}, {"max_nodes": 200_000})] == [20_000, 200_000]
    assert "from 1 to 200000" in crowd.get("diff", 400, max_nodes=200_001)["error"]
    saved = json.loads(re.search(rb'id="profile">(.*)', crowd.request("GET", "/api/v1/profile?format=html").body)[1])
    assert (nodes(saved["top_down"]), nodes(saved["bottom_up"]), len(saved["top"]["functions"])) == (
        50_000, 50_000, 10_000)


def test_a_timelines_step_is_round_and_no_finer_than_the_source(crowd, tmp_path):
    def steps(server, seconds, **own):
        reply = server.get("timeline", start=3600, to=3600 + seconds, **own)
        return len(reply["values"]), reply["step_ms"]

    assert [steps(crowd, 3600), steps(crowd, 100, points=10_000), steps(crowd, 1, points=10_000)] == [
        (120, 30_000), (10_000, 10), (100, 10)]
    assert "from 1 to 10000" in crowd.get("timeline", 400, points=10_001)["error"]
    with capped_server(tmp_path) as server:
        assert steps(server, 100, points=10_000) == (10, 10_000)


@pytest.mark.parametrize("count, depth, kept", [(1000, 1200, 1000), (260_000, 5, 4)])
def test_stacks_that_run_towards_the_root_share_a_million_frames(tmp_path, count, depth, kept):
    trunk = ";".join(f"c{at}" for at in range(depth))
    (tmp_path / "file").write_text("".join(f"{trunk};f{at} 1\n" for at in range(count)))
    with capped(memory_mb=500, cpu_s=20), serving("view", tmp_path / "file") as server:
        lines = server.request("GET", "/api/v1/profile?format=folded&direction=bottom-up").body.splitlines()
    assert len(lines) == count
    assert {(line.count(b";"), line.rpartition(b";")[2]) for line in lines} == {(kept, b"[more callers] 1")}


def test_a_pattern_that_takes_too_many_steps_or_10_seconds_is_refused(tmp_path):
    clock = LeapingClock(tmp_path)
    made = batch(sample(["a" * 40 + "!"], name="long"), sample(["a" * 16 + "!"], name="one"),
                 *(sample(["a" * 16 + f"!{at}"], name="many") for at in range(20_000)))
    with capped(memory_mb=100, cpu_s=8), viewing(tmp_path, made, env=clock.environment) as server:
        def ask(name, status):
            return server.get("top", status, hide="(a+)+$", where=f'name="{name}"')

        assert ask("one", 200)["total"] == 1 and "'hide' takes too long" in ask("long", 400)["error"]
        with ThreadPoolExecutor(1) as pool:
            asking = pool.submit(ask, "many", 400)
            wait_for(lambda: asking.done() or clock.leap(1), "the refusal")
        assert "'hide' takes too long" in asking.result()["error"] and clock.ahead_s >= 5


def test_spans_that_make_over_512_mib_are_refused(tmp_path):
    """JSON takes six bytes for each of these characters."""
    events = [host("user_annotation", f"{at}" + "\x01" * 16_000, at, at + 1) for at in range(3000)]
    (tmp_path / "file").write_bytes(gzip.compress(json.dumps(events).encode(), 1))
    with capped(memory_mb=900, cpu_s=30), serving("view", tmp_path / "file") as server:
        assert "limit of 512 MiB" in server.get("spans", 400)["error"]


def test_a_ledger_of_too_many_stacks_has_its_hours_and_no_causes(tmp_path):
    deep = [sample([f"f{at}", *["f"] * 2000], 10**9, type="gpu-idle", gpu="0") for at in range(600)]
    with capped_server(tmp_path, memory_mb=300) as server:
        server.post(encode_batches([batch(*deep)]))
        report = server.get("report", start=START_MS // 1000, to=START_MS // 1000 + 600)
    assert "limit of 1000000 stacks" in report["warning"]
    assert [(3600 * row["idle_hours"], row["cause"]) for row in report["rows"]] == [(pytest.approx(600), None)]


def test_grafanas_answers_end_at_their_limits(recording, tmp_path):
    def ask(method, status=200, **fields):
        return pyroscope.call(server, method, status, **fields)

    def boxes(**fields):
        reply = ask("SelectMergeStacktraces", profileTypeID=pyroscope.CPU, **fields)["flamegraph"]
        assert reply["total"] == FUNCTIONS * (FUNCTIONS + 1) // 2 and "other" in reply["names"]
        return sum(len(level["values"]) // 4 for level in reply["levels"]) - 1

    with capped_server(tmp_path, memory_mb=400) as server:
        server.post(recording.read_bytes())
        assert "limit of 100000 items" in ask("LabelValues", 413, name="pod")["message"]
        assert len(ask("LabelValues", name="pod", matchers=['{pod=~".{1,5}"}'])["names"]) == 100_000
        assert "limit of 10000 items" in ask("Series", 413, matchers=['{pod=~".{1,4}|10000"}'])["message"]
        assert len(ask("Series", matchers=['{pod=~".{1,4}"}'])["labelsSet"]) == 10_000
        assert "limit of 32" in ask("LabelNames", 400, matchers=['{pod="1"}'] * 33)["message"]
        assert "pod" in ask("LabelNames", matchers=['{pod="1"}'] * 32)["names"]
        assert [boxes(), boxes(maxNodes=600_000)] == [8192, 60_000]


def test_grafana_gets_4000_steps_at_most_and_the_last_hour_by_default(tmp_path):
    with capped_server(tmp_path) as server:
        now_ms = server.get("status")["now_ms"] // 10_000 * 10_000
        for age_s, value in (40_000, 4), (3700, 2), (3500, 1), (10, 8):
            server.post(encode_batches([batch(sample("f", value, now_ms - 1000 * age_s), start_ms=now_ms)]))
        assert pyroscope.flame(server, start=0, end=0) == {"f": 1 + 8}
        [series] = pyroscope.call(server, "SelectSeries", profileTypeID=pyroscope.CPU, step=1,
                                  start=now_ms - 40_000_000, end=now_ms - 1)["series"]
    assert len(series["points"]) == 4000 and sum(each["value"] for each in series["points"]) == 15


def test_an_assistants_arguments_and_answers_end_at_their_limits(crowd, tmp_path):
    def rows(**own):
        return len(re.findall(r"%  f\d+", mcp_rig.call(crowd, "top_functions", **own)))

    assert [rows(), rows(limit=200)] == [20, 200]
    assert "from 1 to 200" in mcp_rig.call(crowd, "top_functions", fails=True, limit=201)
    assert 5000 < len(mcp_rig.call(crowd, "flamegraph")) <= 6000
    assert 45_000 < len(mcp_rig.call(crowd, "flamegraph", max_chars=50_000)) <= 50_000
    assert "to 50000" in mcp_rig.call(crowd, "flamegraph", fails=True, max_chars=50_001)
    assert "up to 4096 bytes" in mcp_rig.call(crowd, "flamegraph", fails=True, function="f" * 4097)
    with capped_server(tmp_path) as server:
        labels = ({f"key{key}": f"{at:200}" for key in range(10)} for at in range(200))
        server.post(encode_batches([batch(*(sample("f", **each) for each in labels))]))
        text, _, notice = mcp_rig.call(server, "list_profiles", limit=200, **{"from": "0"}).rpartition("\n")
        assert len(text.encode()) == 60_000 and "cut at the size limit" in notice
        assert "from 1 to 600" in mcp_rig.call(server, "start_capture", fails=True, where="{}", seconds=601)
        ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
        bodies = json.dumps(ping).ljust(2**20), json.dumps(ping).ljust(2**20 + 1), *(
            json.dumps([ping] * count) for count in (16, 17))
        assert [b'"result"' in server.request("POST", "/mcp", body).body for body in bodies] == [True, False] * 2


def test_series_gpus_holders_and_the_ledger_keep_their_largest_rows(tmp_path):
    points = [point(metric, 1 + at, gpu=str(at), gpu_uuid=f"GPU-{at}", namespace=f"n{at}")
              for at in range(12_000) for metric in ("gpu_power_watts", "gpu_held_seconds")]
    points += [point("gpu_held_seconds", 2 + at, gpu="0", gpu_uuid="GPU-0", namespace="n0", pod=str(at))
               for at in range(160)]
    with capped(memory_mb=300, cpu_s=30), viewing(tmp_path, batch(points=points)) as server:
        for route, usual in ("series", 100), ("gpus", 2000):
            for own, count in ({}, usual), ({"limit": 10_000}, 10_000):
                reply = server.get(route, metric="gpu_power_watts", **own)
                assert (len(reply[route]), reply["omitted"]) == (count, 12_000 - count)
            assert "from 1 to 10000" in server.get(route, 400, limit=10_001)["error"]
        assert {int(each["labels"]["pod"]) for each in reply["gpus"][0]["holders"]} == set(range(144, 160))
        assert min(each["value"] for each in server.get("series", metric="gpu_power_watts")["series"]) == 11_901
        report = server.get("report")
    assert (len(report["rows"]), report["omitted"]) == (10_000, 2000)
    assert 3600 * report["rows"][-1]["held_hours"] == pytest.approx(2002)
    assert 3600 * report["total"]["held_hours"] == pytest.approx(
        sum(each["value"] for each in points if each["metric"] == "gpu_held_seconds"))


def test_metrics_have_their_steps_and_no_rate_for_under_half_of_one(tmp_path):
    def steps(server, route, seconds, **own):
        reply = server.get(route, metric="gpu_power_watts", start=3600, to=3600 + seconds, **own)
        return 1000 * seconds // reply["step_ms"], reply["step_ms"]

    made = batch(points=[point("gpu_power_watts", 1, gpu="0"), point("gpu_energy_joules", 5),
                         point("gpu_energy_joules", 5, START_MS + 10_000)], end_ms=START_MS + 20_000)
    with capped_server(tmp_path) as store, viewing(tmp_path, made) as files:
        store.post(encode_batches([made]))
        for route, usual, most in ("series", 120, 2000), ("gpus", 30, 500):
            assert steps(store, route, 3600)[0] == usual and steps(store, route, 20 * most, points=most)[0] == most
            assert [steps(each, route, 60, points=most)[1] for each in (store, files)] == [10_000, 2000]
            assert f"from 1 to {most}" in store.get(route, 400, points=most + 1)["error"]
        for to_s, rates in (14, [0.5, None]), (15, [0.5, 1]):
            reply = files.get("series", metric="gpu_energy_joules", points=2, to=START_MS // 1000 + to_s)
            assert reply["series"][0]["values"] == rates


@pytest.mark.parametrize("seconds, gib, is_found", [(300, 1, True), (290, 1, False), (300, 0.99, False)])
def test_idle_memory_is_1_gib_for_5_minutes(tmp_path, seconds, gib, is_found):
    times = range(START_MS, START_MS + 1000 * seconds, 10_000)
    points = [each for at in times for each in device(at, "0", 0, 50) + holder(at, "0", "nb", "ml", 10, 0, 10, gib)]
    (tmp_path / "file").write_bytes(encode_batches([batch(points=points, end_ms=times.stop)]))
    with capped(memory_mb=50, cpu_s=5):
        assert ("ran nothing for 5 minutes" in kernlight("why", tmp_path / "file").stdout) == is_found


def test_the_agents_page_forgets_a_series_in_its_time_and_leaves_out_long_labels(tmp_path):
    def is_shown(metric, times_s, at_s):
        points = [point(metric, 1, START_MS + 1000 * second) for second in times_s]
        return f"\nkernlight_{metric}" in exposed([batch(points=points, end_ms=START_MS + 1000 * at_s)], tmp_path)

    for metric, times_s, last_s in [("gpu_up", [0, 2], 17), ("gpu_up", [0, 10], 40), ("gpu_up", [0, 100], 280),
                                    ("gpu_xid_errors", [0], 3600)]:
        assert is_shown(metric, times_s, last_s - 1) and not is_shown(metric, times_s, last_s + 1)
    page = exposed([batch(points=[point("gpu_up", 1, pod="p" * size) for size in (2040, 2049)])], tmp_path)
    assert page.count("\nkernlight_gpu_up{") == 1 and page.endswith("not_exposed_total 1\n")
