"""Metrics and the ledger, from a file and from a server, against figures that follow from tests/metric_scenes.py."""

import csv
import io
import json

import pytest
from pytest import approx

from harness import encode_batches, kernlight
from metric_scenes import FORMULA, SECONDS, exposed, latencies, ten_minutes, traced
from recordings import HOSTILE, START_MS, batch, point, split
from serving import serving

RANGE = "--from", START_MS // 1000, "--to", START_MS // 1000 + SECONDS


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    path = tmp_path_factory.mktemp("metrics") / "a.klight"
    path.write_bytes(encode_batches(ten_minutes()))
    return path


@pytest.fixture(scope="module")
def server(recording):
    with serving("server", "--data-dir", recording.parent / "data", "--max-series", 100) as running:
        kernlight("import", recording, "--server", running.address, "--keep-time")
        yield running


@pytest.fixture(scope="module", params=["file", "server"])
def source(request, recording, server):
    return (recording, *RANGE) if request.param == "file" else ("--server", server.address, *RANGE)


def ask(command, *arguments):
    return json.loads(kernlight(command, *arguments, "--json").stdout)


def test_the_list_has_kinds_and_counts_a_histogram_once(source):
    listed = {each["name"]: each for each in ask("metrics", *source)["metrics"]}
    power, latency = listed["gpu_power_watts"], listed["inference_request_duration_seconds"]
    assert (power["kind"], power["series"], power["labels"]) == ("gauge", 3, ["gpu", "gpu_uuid", "node"])
    assert (latency["kind"], latency["series"], latency["labels"]) == ("histogram", 2, ["engine", "node"])
    assert "gpu_power_watts" not in kernlight("metrics", *source, "--where", '{engine="vllm"}').stdout


@pytest.mark.parametrize(
    "metric, stat, where, value",
    [
        ("gpu_power_watts", "mean", "", 200),
        ("gpu_power_watts", "min", "", 50),
        ("gpu_power_watts", "max", '{gpu!="1"}', 300),
        ("gpu_power_watts", "sum", "", 600),
        ("inference_generated_tokens", "rate", "", 25),
        ("inference_generated_tokens", "sum", "", 15000),
        ("inference_request_duration_seconds", "p50", '{engine="vllm"}', 1.25),
        # Of 40 requests, 12.5 take up to 1 s and 35 up to 2 s, though the two servers share no bound.
        ("inference_request_duration_seconds", "p50", "", 1 + 7.5 / 22.5),
        ("inference_request_duration_seconds", "p93.75", "", 3),
        ("inference_request_duration_seconds", "mean", "", 2),
        ("inference_request_duration_seconds", "rate", "", 4),
    ],
)
def test_statistics(source, metric, stat, where, value):
    reply = ask("metrics", *source, "--metric", metric, "--stat", stat, "--where", where, "--by", "none")
    assert [each["value"] for each in reply["series"]] == [approx(value)]


def test_series_have_steps_and_the_largest_are_kept(source):
    flags = *source, "--metric", "gpu_power_watts", "--by", "gpu", "--points", 60, "--limit", 2
    reply = ask("metrics", *flags)
    assert (reply["start_ms"], reply["step_ms"], reply["omitted"]) == (START_MS, 10_000, 1)
    assert {each["labels"]["gpu"]: each["values"] for each in reply["series"]} == {
        "0": [100] * 30 + [300] * 30,
        "1": [350] * 60,
    }
    result = kernlight("metrics", *flags, "--format", "csv")
    assert result.stdout.splitlines()[:2] == ["time,gpu,mean", "2023-11-14T22:13:20Z,0,100"]
    assert "1 more series" in result.stderr
    table = kernlight("metrics", *flags).stdout.splitlines()
    assert table[1].split()[:5] == ["0", "200.0", "100.0", "300.0", "300.0"] and table[3].startswith("and 1 more")


def test_the_fleet_joins_points_and_samples_and_is_selected_by_its_holders(source):
    hot, shared, well, old = ask("metrics", *source, "--gpus")["gpus"]
    assert (hot["power_watts"], hot["temperature_celsius"], hot["ecc_errors"]) == (200, 90, None)
    assert hot["throttled_seconds"] == {"sw_thermal": 300} and hot["is_up"]
    assert (well["source"], well["utilization"], well["labels"]["gpu"]) == ("nvml", 0.5, "2")
    assert (old["source"], old["utilization"], old["power_watts"]) == ("traced", 0.75, None)
    assert ask("metrics", *source, "--gpus", "--where", '{job="notebook"}')["gpus"] == [shared]
    assert ask("metrics", *source, "--gpus", "--where", shared["selector"])["gpus"] == [shared]
    assert {each["labels"]["job"] for each in shared["holders"]} == {"capped", "notebook"}
    assert "sw_thermal 300 s" in kernlight("metrics", *source, "--gpus").stdout


def test_a_mig_instances_utilisation_is_that_of_the_ledger(tmp_path):
    seconds = {"held": 4, "busy": 1, "idle": 3}
    points = [point(f"gpu_{name}_seconds", value, gpu="0", gpu_uuid="MIG-1") for name, value in seconds.items()]
    (tmp_path / "a.klight").write_bytes(encode_batches([batch(points=points)]))
    assert [each["utilization"] for each in ask("metrics", tmp_path / "a.klight", "--gpus")["gpus"]] == [0.25]


def test_the_ledger_counts_traced_time_only_where_there_are_no_points(source):
    reply = ask("report", *source, "--by", "job", "--price", 3)
    rows = {row["labels"]["job"]: row for row in reply["rows"]}
    seconds = {job: [3600 * row[f"{part}_hours"] for part in ("held", "busy", "traced")] for job, row in rows.items()}
    assert seconds == {
        "hot": approx([600, 600, 0]),
        "capped": approx([600, 600, 0]),
        "well": approx([600, 300, 0]),
        "old": approx([600 * 2 / 7, 450 * 2 / 7, 600 * 2 / 7]),
    }
    assert rows["well"]["cause"]["text"] == "host blocked in load_batch (train.py:27)"
    assert rows["well"]["cause"]["share"] == approx(0.8) and rows["hot"]["cause"] is None
    assert (rows["well"]["cost"], rows["well"]["idle_cost"]) == approx((0.5, 0.25))


def test_tracing_fills_in_until_a_node_is_first_read(tmp_path):
    hours = [batch(*traced("a", second), start_ms=START_MS + second * 1000) for second in range(0, 7200, 60)]
    for made in hours[60:]:
        made["points"] = [point("gpu_held_seconds", 60, made["start_ms"], node="a")]
    (tmp_path / "a.klight").write_bytes(encode_batches(hours))
    total = ask("report", tmp_path / "a.klight")["total"]
    assert total["unknown_hours"] == approx(1) and 1 - 2 / 60 <= total["traced_hours"] <= 1


def test_labels_stay_text_in_tables_and_spreadsheets(server, tmp_path):
    points = [point("gpu_held_seconds", 1 + i, namespace=name) for i, name in enumerate((HOSTILE, FORMULA))]
    (tmp_path / "a.klight").write_bytes(encode_batches([batch(points=points)]))
    first, second = csv.DictReader(io.StringIO(kernlight("report", tmp_path / "a.klight", "--format", "csv").stdout))
    assert first["namespace"] == "'" + FORMULA and float(first["held_hours"]) == approx(2 / 3600)
    assert second["namespace"].startswith("<script>") and second["cost"] == ""
    table = kernlight("report", tmp_path / "a.klight").stdout
    assert "\x1b" not in table and len(table.splitlines()) == 6
    response = server.request("GET", "/api/v1/report?format=csv&from={1}&to={3}".format(*RANGE))
    assert response.getheader("Content-Type").startswith("text/csv")
    assert response.body.decode() == kernlight("report", "--server", server.address, *RANGE, "--format", "csv").stdout


def test_why_names_heat_power_and_forgotten_memory(source):
    findings = json.loads(kernlight("why", *source, "--json").stdout)["findings"]
    found = {(each["kind"], each["job"]): each for each in findings if each["job"] not in ("well", "old")}
    assert {key: each["time_ns"] / 1e9 for key, each in found.items()} == {
        ("thermal-throttling", "hot"): approx(300 * 0.4),
        ("power-throttling", "capped"): approx(600 * 0.1),
        ("idle-memory", "notebook"): approx(600 * 60 / 80),
    }
    assert "GPU 0 of a was throttled for 300 s, at up to 90 C" in found["thermal-throttling", "hot"]["detail"]
    assert {each["kind"] for each in findings if each["job"] == "well"} == {"data-loader", "queued"}
    text = kernlight("why", *source, "--where", '{job="notebook"}').stdout
    assert "python held 60.0 GiB on GPU 1 of a, and ran nothing for 10 minutes" in text and "Slowed" not in text


@pytest.mark.parametrize(
    "arguments, words",
    [
        (("metrics", "--metric", "gpu_powr"), "there is no metric 'gpu_powr'"),
        (("metrics", "--metric", "gpu_power_watts", "--stat", "p50"), "give mean, min, max, sum"),
        (("metrics", "--by", "node"), "add --metric"),
        (("report", "--price", "$2"), "a bare number"),
        (("report", "--by", "job,,node"), "different labels"),
        (("report", "--format", "xml"), "table, csv or json"),
    ],
)
def test_a_wrong_question_says_what_to_give(source, arguments, words):
    assert words in kernlight(*arguments, *source, status=2).stderr


def test_points_count_towards_the_limit_on_series(server):
    [many] = split(encode_batches([batch(points=[point("gpu_up", 1, pod=str(number)) for number in range(101)])]))
    assert "'pod'" in server.post(many, status=413)["error"]


def test_the_agents_page_has_last_gauges_and_totals_and_forgets_what_ended(tmp_path):
    batches = []
    for second in range(0, 60, 2):
        at = START_MS + second * 1000
        points = [point("gpu_power_watts", second, at), point("gpu_energy_joules", 5, at, z="1", a='"')]
        points += latencies(at, "vllm", 0.5, {"+Inf": 3, "10.0": 2, "2.5": 1})
        points += [point("gpu_held_seconds", 2, at, pod="gone")] * (second < 10)
        points += [point("gpu_xid_errors", 1, at, xid="79")] * (second == 0)
        batches.append(batch(points=points, start_ms=at, end_ms=at + 2000))
    assert [line for line in exposed(batches, tmp_path).splitlines() if not line.startswith("#")] == [
        "kernlight_gpu_power_watts 58",
        'kernlight_gpu_energy_joules_total{a="\\"",z="1"} 150',
        'kernlight_gpu_xid_errors_total{xid="79"} 1',
        'kernlight_inference_request_duration_seconds_sum{engine="vllm"} 15',
        'kernlight_inference_request_duration_seconds_bucket{engine="vllm",le="2.5"} 30',
        'kernlight_inference_request_duration_seconds_bucket{engine="vllm",le="10"} 60',
        'kernlight_inference_request_duration_seconds_bucket{engine="vllm",le="+Inf"} 90',
        'kernlight_inference_request_duration_seconds_count{engine="vllm"} 90',
        "kernlight_agent_points_not_exposed_total 0",
    ]


def test_the_agents_page_is_bounded(tmp_path):
    page = exposed([batch(points=[point("gpu_up", 1, pod=str(number)) for number in range(20_003)])], tmp_path)
    assert page.count("\nkernlight_gpu_up{") == 20_000 and page.endswith("not_exposed_total 3\n")
