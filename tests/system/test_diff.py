"""Comparing made-up profiles whose true shares are known."""

import collections
import json
import random

import pytest

from harness import encode_batches, kernlight
from recordings import HOSTILE, START_MS, batch, sample, split
from serving import serving

PERIOD_99, PERIOD_19 = 10**9 // 99, 10**9 // 19
USUAL = {"main load tokenize": 1001, "main load": 999, "main step matmul": 6000, "main step": 2000}
REGRESSED = {**USUAL, "main load tokenize": 3001}


def samples(counts, period=PERIOD_99, **rest):
    return [sample(stack, count * period, **{"process": "train", **rest}) for stack, count in counts.items()]


def write(path, *made, **rest):
    path.write_bytes(encode_batches([batch(*made, **rest)]))
    return path


def diff(*arguments):
    return json.loads(kernlight("diff", *arguments, "--json").stdout)


def changed(reply):
    return {each["name"]: each["change"] for each in reply["functions"] if each["significant"]}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diff")
    return write(folder / "old.klight", *samples(USUAL)), write(folder / "new.klight", *samples(REGRESSED))


def test_the_planted_regression_comes_first_and_fails_the_gate(files):
    reply = diff(*files)
    assert (reply["before"]["samples"], reply["after"]["samples"]) == (10_000, 12_000)
    assert reply["functions"][0]["name"] == "tokenize"
    assert changed(reply)["tokenize"] == pytest.approx(100 * (3001 / 12_000 - 1001 / 10_000))
    assert changed(diff(*files, "--absolute")) == pytest.approx({"tokenize": 20, "load": 20, "main": 20})
    failed = kernlight("diff", *files, "--fail-above", "14.9%", status=3)
    assert "tokenize grew by 15.00%" in failed.stderr and "\x1b" not in failed.stdout
    assert failed.stdout.split("FUNCTION\n")[1].split()[:5] == ["+15.00", "+15.00", "10.01%", "25.01%", "tokenize"]
    kernlight("diff", *files, "--fail-above", "15.1")
    kernlight("diff", *reversed(files), "--absolute", "--fail-above", "0")


def test_more_load_and_few_samples_are_no_regression(files, tmp_path):
    busier = {stack: 5 * count + 1 for stack, count in USUAL.items()}
    assert not changed(diff(files[0], write(tmp_path / "busier", *samples(busier, PERIOD_19))))
    few = write(tmp_path / "few", *samples({"main load tokenize": 5, "main step matmul": 12, "main step": 3}))
    assert "~" in kernlight("diff", files[0], few, "--fail-above", "0").stdout.split("FUNCTION\n")[1]


def test_two_builds_compare_by_name(tmp_path):
    def build(name, offset, suffix, slow):
        def native(function):
            return {"name": function, "file": f"/{name}/app", "build_id": f"{offset:x}", "offset": offset}

        def python(file):
            return {"name": "forward", "kind": "python", "file": f"/{name}/{file}", "line": offset}

        stacks = [[native(f"parse.isra.{suffix}")], [native(f"app+0x{offset:x}")], [python("a.py")], [python("b.py")]]
        counts = zip([*stacks, [native(HOSTILE)]], (1000, 1001, 1002, slow, 1003))
        return write(tmp_path / name, *(sample(stack, n * PERIOD_99, process=name) for stack, n in counts))

    builds = build("v1", 16, 0, 1000), build("v2", 32, 7, 2000)
    reply = diff(*builds, "--absolute")
    assert [(each["name"], each["file"]) for each in reply["functions"] if each["significant"]] == [
        ("forward", "/v2/b.py")
    ]
    assert len(reply["functions"]) == 5 and len(reply["nodes"]["parent"]) == 7
    assert "\x1b" not in kernlight("diff", *builds).stdout


def test_launches_are_the_samples_of_gpu_time(tmp_path):
    types = {"gpu": "nanoseconds", "gpu-calls": "count"}
    made = sample("gemm", 123_456_789, type="gpu"), sample("gemm", 77, type="gpu-calls")
    path = write(tmp_path / "gpu", *made, types=types)
    assert diff(path, path)["after"].items() >= {"samples": 77, "samples_basis": "counted"}.items()


def test_samples_of_measured_time_are_counted_and_their_sums_are_taken_for_19_hz(tmp_path):
    """As without BPF, at 99 Hz. A rise from 200 samples to 320 is real, and one from 38 to 61 is not."""
    def runs(summed):
        for name, slow in ("old", 200), ("new", 320):
            values = {stack: [PERIOD_99 + rng.randrange(-10**6, 10**6) for _ in range(count)]
                      for stack, count in (("main slow", slow), ("main rest", 800))}
            yield write(tmp_path / name, *(sample(stack, value) for stack, each in values.items()
                                           for value in ([sum(each)] if summed else each)))

    rng = random.Random(1)
    reply = diff(*runs(summed=False), "--absolute")
    assert reply["after"].items() >= {"samples": 1120, "samples_basis": "counted"}.items()
    assert changed(reply).keys() == {"slow"}
    reply = diff(*runs(summed=True), "--absolute")
    assert reply["after"]["samples"] == round(reply["after"]["total"] / PERIOD_19)
    assert reply["after"]["samples_basis"] == "assumed" and not changed(reply)


@pytest.mark.parametrize("mode", [[], ["--absolute"]])
def test_one_more_launch_of_a_long_kernel_is_noise_and_thousands_of_short_ones_are_not(tmp_path, mode):
    def run(name, **launches):
        length_ns = {"long": 100_000_007, "short": 10_001, "other": 10_003}
        made = [sample(f"step {kernel}", count * length_ns[kernel], type="gpu") for kernel, count in launches.items()]
        made += [sample(f"step {kernel}", count, type="gpu-calls") for kernel, count in launches.items()]
        return write(tmp_path / name, *made, types={"gpu": "nanoseconds", "gpu-calls": "count"})

    before = run("before", long=10, short=100_000, other=1000)
    assert not changed(diff(before, run("edge", long=11, short=100_000, other=1000), *mode))
    assert changed(diff(before, run("more", long=10, short=100_000, other=5000), *mode)).keys() == {"other"}
    assert changed(diff(before, run("many", long=100, short=100_000, other=1000), *mode))["long"] > 0
    assert changed(diff(before, run("gone", long=10, short=100_000), *mode))["other"] < 0


def test_functions_with_under_five_samples_do_not_raise_the_bar(tmp_path):
    def is_found(others):
        """Twelve samples against none have a p-value of 0.0005: enough among two tests, and not among 2,000."""
        same = {f"f{number}": count for number, count in enumerate(others)}
        made = [samples({**same, "f0": 1, **own}) for own in ({}, {"f0": 2, "new": 12})]
        return "new" in changed(diff(*(write(tmp_path / str(at), *each) for at, each in enumerate(made)), "--absolute"))

    assert is_found([2] * 1000) and not is_found([3] * 1000)


def test_waits_are_taken_as_a_sample_for_each_millisecond(tmp_path):
    path = write(tmp_path / "waits", sample("read", 123_000_001, type="off-cpu"), sample("poll", 2, type="off-cpu"))
    assert diff(path, path)["after"].items() >= {"samples": 123, "samples_basis": "assumed"}.items()


def test_false_alarms_are_rare_and_real_changes_are_found(tmp_path):
    """Without the correction for many tests, nearly every one of these pairs would raise an alarm."""
    rng = random.Random(8)
    stacks = [f"main group{number % 12} leaf{number}" for number in range(150)]
    weights = [1 / (rank + 1) for rank in range(len(stacks))]
    slower = [weight * (3 if rank == 9 else 1) for rank, weight in enumerate(weights)]
    runs = {f"a{run}": (weights, 3000, PERIOD_99) for run in range(100)}
    runs |= {f"b{run}": (weights, rng.choice([200, 3000, 9000]), PERIOD_19) for run in range(100)}
    runs |= {f"c{run}": (slower, 3000, PERIOD_99) for run in range(20)}
    made = [
        batch(*samples(collections.Counter(rng.choices(stacks, odds, k=count)), period, run=run))
        for run, (odds, count, period) in runs.items()
    ]
    (tmp_path / "runs").write_bytes(encode_batches(made))
    with serving("view", tmp_path / "runs") as server:

        def compare(before, after):
            return server.get("diff", before_where=f'{{run="{before}"}}', after_where=f'{{run="{after}"}}', limit=4)

        alike = [compare(f"a{run}", f"b{run}") for run in range(100)]
        assert sum(bool(changed(reply)) for reply in alike) <= 1
        assert sum(any(reply["nodes"]["significant"]) for reply in alike) <= 1
        assert sum("leaf9" in changed(compare(f"a{run}", f"c{run}")) for run in range(20)) >= 19


def test_a_view_compares_its_files_and_keeps_a_tree_whole(files):
    with serving("view", *files) as server:
        reply = server.get("diff", before_file=files[0], after_file=files[1])
        assert reply["functions"] == diff(*files)["functions"]
        nodes, names = reply["nodes"], reply["frames"]["name"]
        rows = zip(nodes["frame"], nodes["parent"], nodes["before_total"], nodes["total"], nodes["significant"])
        assert [(names[frame], up, a // PERIOD_99, b // PERIOD_99, real) for frame, up, a, b, real in rows] == [
            ("all", -1, 10_000, 12_000, False),
            ("train", 0, 10_000, 12_000, False),
            ("main", 1, 10_000, 12_000, False),
            ("load", 2, 2000, 4000, True),
            ("tokenize", 3, 1001, 3001, True),
            ("step", 2, 8000, 8000, True),
            ("matmul", 5, 6000, 6000, True),
        ]
        small = server.get("diff", before_file=files[0], after_file=files[1], max_nodes=5)
        assert small["nodes"]["parent"] == [-1, 0, 1, 2, 3] and small["hidden_nodes"] == 2
        assert str(files[1]) in server.get("diff", status=400, after_file="other")["error"]


def test_a_server_compares_ranges_and_selectors(files, tmp_path):
    later_ms, start = START_MS + 60_000, START_MS // 1000
    made = batch(*samples(USUAL, v="1")), batch(*samples(REGRESSED, time_ms=later_ms, v="2"), start_ms=later_ms)
    with serving("server", "--data-dir", tmp_path) as server:
        for each in split(encode_batches(made)):
            server.post(each)
        expected, at = kernlight("diff", *files).stdout, ("--server", server.address)
        assert kernlight("diff", f"{start}..{start + 30}", f'{{v=~"."}} {start + 30}..', *at).stdout == expected
        assert kernlight("diff", '{v="1"}', '{v="2"}', "--from", start, *at).stdout == expected
        empty = kernlight("diff", '{v="1"}', '{v="3"}', "--from", start, *at, "--fail-above", "1", status=1)
        assert "after: there are cpu samples in this range, but the selector" in empty.stderr
        assert "taken for a file" in kernlight("diff", files[0], "now-1h..now", *at, status=2).stderr
    assert "give a percentage" in kernlight("diff", *files, "--fail-above", "nan", status=2).stderr
