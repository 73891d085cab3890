"""`kernlight why` on made-up recordings of one second a GPU, in which every share is known."""

import json

import pytest

from harness import encode_batches, kernlight
from recordings import HOSTILE, START_MS, batch, sample, split
from serving import serving

MS = 1_000_000
UNITS = {"gpu-calls": "count", "gpu-sync-calls": "count", "gpu-bytes": "bytes"}
TORCH = "/venv/lib/python3.12/site-packages/torch/"
NCCL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"


def python(name, line, file="/app/train.py"):
    return {"name": name, "kind": "python", "file": file, "line": line}


def at(function, line, *frames):
    """A stack at a line of the user's, with the interpreter between its frames. Brackets make a note."""
    rest = [{"name": each, "kind": "note"} if str(each).startswith("[") else each for each in frames]
    interpreter = {"name": "PyEval_EvalCode", "file": "/usr/bin/python3.12"}
    return [interpreter, python("main", 90), interpreter, python(function, line), *rest]


def launch(line, kernel, *notes):
    call = [python("forward", 125, TORCH + "nn/linear.py"), {"name": "cudaLaunchKernel", "file": "/libcudart.so"}]
    return at("step", line, *call, *([{"name": kernel, "kind": "gpu"}] if kernel else []), *notes)


def work(ms, calls=100, kernel="gemm", line=20, size=0, **labels):
    values = {"gpu": ms * MS, "gpu-calls": calls, "gpu-bytes": size}
    made = [sample(launch(line, kernel), value, type=type, **labels) for type, value in values.items()]
    return [*made, sample([], ms * MS, type="gpu-busy", **labels)]


def idle(ms, stack, **labels):
    return [sample(stack, ms * MS, type="gpu-idle", **labels)]


def syncs(ms, calls):
    stack = at("log", 40, {"name": "cudaStreamSynchronize", "file": "/libcudart.so"})
    return [sample(stack, ms * MS, type="gpu-sync"), sample(stack, calls, type="gpu-sync-calls")]


def collective(ms, exposed_ms, **labels):
    made = work(ms, kernel=NCCL, line=30, **labels)[:-1]
    return made + [
        sample(launch(30, NCCL), exposed_ms * MS, type="gpu-exposed", **labels),
        sample([], exposed_ms * MS, type="gpu-busy", **labels),
    ]


def recording(*parts, **rest):
    return [batch(*(each for part in parts for each in part), types=UNITS, **rest)]


@pytest.fixture
def why(tmp_path):
    def run(batches, *flags):
        path = tmp_path / "made.klight"
        path.write_bytes(encode_batches(batches))
        reply = json.loads(kernlight("why", path, "--json", *flags).stdout)
        return {**reply, "text": kernlight("why", path, *flags).stdout}

    return run


def brief(reply):
    """Each finding's kind, percentage and leading line."""
    return [
        (each["kind"], round(100 * each["share"]), (each["places"][0]["frame"] or {}).get("line"))
        for each in reply["findings"]
    ]


SLEEPS = at("load_batch", 7, "[sleep]", "[host blocked]")
TORCH_LOADER = python("__next__", 701, TORCH + "utils/data/dataloader.py")
PAGEABLE = "memcpy HtoD (pageable)"
SPREAD = [each for line in range(50, 70) for each in idle(20, at("step", line, "[host busy]"))]
CASES = {
    "healthy": ([work(970), idle(30, SLEEPS)], []),
    "a loader that sleeps": ([work(400), idle(600, SLEEPS)], [("data-loader", 60, 7)]),
    "a loader that spins": ([work(400), idle(600, at("Feed.nextBatch", 8, "[host busy]"))], [("data-loader", 60, 8)]),
    "PyTorch's loader": (
        [work(700), idle(300, at("train", 12, TORCH_LOADER, "[lock]", "[host blocked]"))],
        [("data-loader", 30, 12)],
    ),
    "an upload is no loader": ([work(700), idle(300, at("upload_data", 9, "[host busy]"))], [("host-stall", 30, 9)]),
    "small kernels": ([work(600, calls=60_000), SPREAD], [("launch-bound", 40, 50)]),
    "small kernels that keep up": ([work(990, calls=99_000), idle(10, launch(20, None, "[queued]"))], []),
    "large kernels": ([work(600), SPREAD], [("host-spread", 40, 50)]),
    "small kernels and a stall": (
        [work(300, calls=30_000), SPREAD, idle(300, at("evaluate", 80, "[host busy]"))],
        [("launch-bound", 40, 50), ("host-stall", 30, 80)],
    ),
    "a sync each step": (
        [work(580), syncs(500, 100), SPREAD, idle(20, at("log", 40, "[host in sync]"))],
        [("sync-in-loop", 42, 40)],
    ),
    "a sync explains no more than it waited": (
        [work(400), syncs(100, 100), idle(600, at("score", 60, "[host busy]"))],
        [("host-stall", 50, 60), ("sync-in-loop", 10, 40)],
    ),
    "one sync at the end": ([work(600), syncs(500, 1), SPREAD], [("host-spread", 40, 50)]),
    "a sync that costs nothing": ([work(990), syncs(900, 100), idle(10, at("log", 40, "[host in sync]"))], []),
    "a sync is not blamed for the loader": ([work(400), syncs(400, 100), idle(600, SLEEPS)], [("data-loader", 60, 7)]),
    "pageable copies": (
        [work(700), work(200, kernel=PAGEABLE, line=15, size=10**9), idle(100, at("step", 15, "[host busy]"))],
        [("pageable-copies", 30, 15)],
    ),
    "pinned copies": ([work(800), work(200, kernel="memcpy HtoD (pinned)", size=10**9)], []),
    "tiny pageable copies": ([work(800), work(200, calls=10**5, kernel=PAGEABLE, size=4 * 10**5)], []),
    "exposed collectives": ([work(700), collective(400, 300)], [("exposed-collectives", 30, 30)]),
    "overlapped collectives": ([work(990), collective(400, 10)], []),
    "throttling, even in the loader": (
        [work(500), idle(500, at("load_batch", 7, "[cgroup throttled]", "[host blocked]"))],
        [("cpu-throttling", 50, 7)],
    ),
    "a busy machine": (
        [work(500), idle(500, at("step", 21, "[waiting for a CPU]", "[host blocked]"))],
        [("cpu-contention", 50, 21)],
    ),
    "queued work": ([work(500), idle(500, launch(20, None, "[queued]"))], [("queued", 50, 20)]),
    "unknown time": ([work(500), idle(500, [{"name": "[unknown]", "kind": "note"}])], [("unknown", 50, None)]),
    "just under 5%": ([work(951), idle(49, SLEEPS)], []),
    "just 5%": ([work(950), idle(50, SLEEPS)], [("data-loader", 5, 7)]),
    "three causes just under 5%": (
        [work(853), idle(49, SLEEPS), idle(49, launch(20, None, "[queued]")), idle(49, at("f", 3, "[unknown]"))], []),
    "nine syncs": ([work(600), syncs(500, 9), SPREAD], [("host-spread", 40, 50)]),
    "ten syncs": ([work(600), syncs(500, 10), SPREAD], [("sync-in-loop", 40, 40)]),
    "copies of just under 64 KiB": ([work(800), work(200, kernel=PAGEABLE, size=100 * 65535)], []),
    "copies of 64 KiB": ([work(800), work(200, kernel=PAGEABLE, size=100 * 65536)], [("pageable-copies", 20, 20)]),
    "kernels of 50 µs": ([work(600, calls=12_000), SPREAD], [("host-spread", 40, 50)]),
    "kernels of just under 50 µs": ([work(600, calls=12_001), SPREAD], [("launch-bound", 40, 50)]),
    "200 µs for each launch": ([work(80, calls=2000), work(520, 1, "long"), SPREAD], [("launch-bound", 40, 50)]),
    "more for each launch": ([work(80, calls=1999), work(520, 1, "long"), SPREAD], [("host-spread", 40, 50)]),
    "small causes add up": (
        [work(920), idle(40, SLEEPS), idle(40, at("step", 21, "[cgroup throttled]", "[host blocked]"))],
        [("host-spread", 8, 7)],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_finds(why, case):
    parts, expected = CASES[case]
    reply = why(recording(*parts))
    assert reply["window_ns"] == 1000 * MS
    assert brief(reply) == expected
    assert ("nothing large found" in reply["text"]) == (not expected)


def test_text_leads_with_the_users_line(why):
    text = why(recording(*CASES["PyTorch's loader"][0]))["text"]
    assert "GPU time: 1.00 s, of which 70.0% busy and 30.0% idle." in text
    assert " 30.0%  Starved by the data loader (300.00 ms)" in text
    assert "at     /app/train.py:12 in train" in text
    assert "stack  main > train > __next__ > [lock] > [host blocked]" in text
    assert "num_workers" in text


def test_advice_suits_the_stall(why):
    saving = at("train", 70, python("save", 944, TORCH + "serialization.py"), "[host busy]")
    (finding,) = why(recording(work(500), syncs(500, 100), idle(500, saving)))["findings"]
    assert finding["kind"] == "host-stall" and "async_save" in finding["advice"]


def test_time_that_no_sample_explains_is_not_blamed_on_the_launch(why):
    (finding,) = why(recording(work(500), idle(500, launch(20, None, "[host busy]"))))["findings"]
    assert "or in the code before it" in finding["advice"]
    unsampled, sampled = idle(300, launch(20, None, "[host busy]")), idle(100, at("score", 60, "[host busy]"))
    (finding,) = why(recording(work(600), syncs(600, 100), unsampled, sampled))["findings"]
    assert [place["frame"]["line"] for place in finding["lost_at"]] == [60]


def rank(number, job="a", late_ms=0, waits_ms=0):
    labels = {"job": job, "rank": str(number)}
    late = idle(late_ms, at("log_images", 77, "[host busy]"), **labels)
    return work(900 - late_ms - waits_ms, **labels) + collective(100 + waits_ms, 100 + waits_ms, **labels) + late


def test_names_the_straggler_and_counts_the_wait_once(why):
    reply = why(recording(rank(0, waits_ms=400), rank(1, waits_ms=400), rank(2, late_ms=400), rank(3, waits_ms=400)))
    assert sorted(brief(reply)) == [("exposed-collectives", 10, 30), ("host-stall", 10, 77), ("straggler", 30, 77)]
    assert reply["findings"][0]["rank"] == "2" and "wait for rank 2" in reply["text"]


@pytest.mark.parametrize("nodes, is_found", [("aa", True), ("ab", False)])
def test_without_ranks_the_processes_of_one_node_are_compared(why, nodes, is_found):
    parts = [rank(0, waits_ms=400), rank(1, late_ms=400)]
    for number, part in enumerate(parts):
        for each in part:
            each["labels"] = {"pid": f"7{number}", "node": nodes[number]}
    assert ("The others wait for pid 71" in why(recording(*parts))["text"]) == is_found


def test_ranks_are_compared_within_their_job(why):
    reply = why(recording(rank(0), rank(1), rank(2, "b", waits_ms=400), rank(3, "b", waits_ms=400)))
    shares = [(each["kind"], each["job"], each["job_share"]) for each in reply["findings"]]
    assert shares == [("exposed-collectives", "b", 0.5), ("exposed-collectives", "a", 0.1)]


def test_a_rank_that_was_watched_for_less_time_is_no_straggler(why):
    assert [kind for kind, *_ in brief(why(recording(rank(0), *[rank(1)] * 5)))] == ["exposed-collectives"]


def test_a_small_job_is_not_lost_among_large_ones(why):
    made = recording(work(99_000, job="large"), work(400, job="small"), idle(600, SLEEPS, job="small"))
    reply = why(made)
    assert [(each["job"], each["share"], each["job_share"]) for each in reply["findings"]] == [("small", 0.006, 0.6)]
    assert "small: 60.0% of its own GPU time" in reply["text"]
    assert not why(made, "--where", '{job="large"}')["findings"]


IN_SYNC = [at("step", 31, "[still in sync]"), launch(30, NCCL, "[never finished]")]
ASLEEP = [at("wait_for_file", 55, "[sleep]", "[still blocked]"), launch(20, None, "[GPU still idle]")]


def stalled(ranks, seconds=range(3, 8), end=8):
    """Each rank works in the first second, and then has its stacks stalled in each of the given seconds."""
    labels = {"job": "j", "thread": "main"}
    batches = recording(*(work(1000, rank=name, **labels) for name in ranks), end_ms=START_MS + 1000)
    for second in range(1, end):
        time_ms = START_MS + 1000 * second
        stacks = [(name, stack) for name in ranks for stack in ranks[name] if second in seconds]
        made = [sample(stack, 1000 * MS, time_ms + 999, "stalled", rank=name, **labels) for name, stack in stacks]
        batches.append(batch(*made, start_ms=time_ms, end_ms=time_ms + 1000))
    return batches


def groups(reply):
    (hang,) = reply["hangs"]
    return [(each["ranks"], each["differs"], each["place"]["frame"]["line"]) for each in hang["groups"]]


def test_a_hang_names_the_rank_that_never_joined(why):
    batches = stalled({str(number): ASLEEP if number == 3 else IN_SYNC for number in range(12)})
    watchdog = at("watch", 99, "[sleep]", "[still blocked]")
    batches[-1]["samples"].insert(0, sample(watchdog, MS, START_MS + 7000, "stalled", rank="3", job="j", thread="dog"))
    reply = why(batches)
    assert groups(reply) == [(["3"], True, 55), ([str(number) for number in range(12) if number != 3], False, 31)]
    assert reply["text"].startswith("HANG in job j as of 2023-11-14T22:13:27Z: rank 3 differs")
    assert "ranks 0-2, 4-11: in a sync for at least 5.00 s" in reply["text"]
    assert NCCL in reply["text"] and "nothing large found" not in reply["text"]


ELSEWHERE = [at("evaluate", 81, "[still in sync]")]
BARRIER = [at("save", 61, python("barrier", 4, TORCH + "distributed/distributed_c10d.py"), "[lock]", "[still blocked]")]


@pytest.mark.parametrize(
    "ranks, expected",
    [
        ([ASLEEP, IN_SYNC], [(["0"], True, 55), (["1"], False, 31)]),
        ([IN_SYNC, ELSEWHERE, IN_SYNC], [(["1"], True, 81), (["0", "2"], False, 31)]),
        ([IN_SYNC, IN_SYNC], [(["0", "1"], False, 31)]),
        ([BARRIER, ASLEEP], [(["1"], True, 55), (["0"], False, 61)]),
        ([IN_SYNC, []], [(["1"], True, 20), (["0"], False, 31)]),
    ],
    ids=["two ranks", "another collective", "all alike", "a barrier on the host", "a rank that stopped reporting"],
)
def test_kinds_of_hang(why, ranks, expected):
    assert groups(why(stalled({str(number): stacks for number, stacks in enumerate(ranks)}))) == expected


def test_processes_without_ranks_hang_apart(why):
    labels = {"a": ("train", "1"), "b": ("train", "2"), "c": ("notebook", "3"), "d": ("serve", "4")}
    batches = stalled({"a": IN_SYNC, "b": ASLEEP, "c": ASLEEP, "d": []})
    batches[-1]["samples"].append(sample(launch(20, "gemm"), MS, START_MS + 7500, "gpu", rank="d"))
    for each in (each for made in batches for each in made["samples"]):
        each["labels"] = dict(zip(("process", "pid"), labels[each["labels"]["rank"]]))
    reply = why(batches)
    assert groups(reply) == [([], True, 55), ([], False, 31)]
    assert "1 process differs" in reply["text"] and "process=train pid=2" in reply["text"]


def test_a_hung_job_that_was_killed_is_found_when_it_is_asked_for(why):
    batches = stalled({"0": IN_SYNC, "1": ASLEEP})
    batches += recording([sample(launch(20, "gemm"), MS, START_MS + 3_600_000, "gpu", job="next")])
    assert not why(batches)["hangs"]
    assert why(batches, "--where", '{job="j"}')["hangs_at_ms"] == START_MS + 7999
    assert why(batches, "--to", START_MS // 1000 + 6)["hangs"]


@pytest.mark.parametrize("later_s, is_found", [(28, True), (32, False)])
def test_a_stall_is_a_hang_for_30_seconds_of_other_work(why, later_s, is_found):
    later = sample(launch(20, "gemm"), MS, START_MS + 8000 + 1000 * later_s, "gpu", job="next")
    assert bool(why(stalled({"0": IN_SYNC, "1": ASLEEP}) + recording([later]))["hangs"]) == is_found


def test_past_50_findings_hangs_and_groups_and_three_places_the_rest_are_left_out(why):
    def stuck(line, **labels):
        return [sample(at("step", line, "[still in sync]"), MS, type="stalled", **labels)]

    findings = [idle(100 + line, at("load_batch", line, "[host busy]"), job=f"j{job}")
                for job in range(70) for line in range(5)]
    hangs = [stuck(line, job=f"j{job}", rank=str(line)) for job in range(60) for line in range(55)]
    reply = why(recording(*findings, *hangs))
    assert (len(reply["findings"]), len(reply["hangs"]), reply["more"]) == (50, 50, 20 + 10)
    assert {(len(hang["groups"]), hang["more"]) for hang in reply["hangs"]} == {(50, 5)}
    assert [place["frame"]["line"] for place in reply["findings"][0]["places"]] == [4, 3, 2]


@pytest.mark.parametrize("ms, lines", [(51, [7, 8]), (49, [7])])
def test_a_place_under_a_tenth_of_the_largest_is_left_out(why, ms, lines):
    (finding,) = why(recording(work(400), idle(500, SLEEPS), idle(ms, at("load_batch", 8, "[host busy]"))))["findings"]
    assert [place["frame"]["line"] for place in finding["places"]] == lines


def test_what_is_no_hang(why):
    assert not why(stalled({"0": ASLEEP, "1": ASLEEP}))["hangs"], "a server without requests"
    assert not why(stalled({"0": BARRIER, "1": ASLEEP}, end=9))["hangs"], "a job that saved, and then ended"
    recovered = stalled({"0": IN_SYNC, "1": ASLEEP})
    recovered[-1]["samples"].append(sample(launch(30, NCCL), MS, START_MS + 7500, "gpu", rank="0", job="j"))
    assert not why(recovered)["hangs"]


def test_says_that_there_is_no_gpu_data(why):
    reply = why([batch(sample("main", process="sh"))])
    assert "kernlight record" in reply["why_empty"] and not reply["findings"]
    assert reply["text"].startswith("No GPU data") and "nothing large found" not in reply["text"]


def test_says_what_was_lost(why):
    losses = [{"what": "GPU records lost", "why": "the ring was full", "count": count} for count in (4000, 5000)]
    assert "9000 GPU records lost: the ring was full" in why(recording(work(1000), losses=losses))["text"]


def test_users_text_stays_text(why):
    stack = [python(HOSTILE, 1, HOSTILE), python("é" * 99, 2, HOSTILE), {"name": "[host busy]", "kind": "note"}]
    labels = {"job": HOSTILE, "rank": HOSTILE}
    stall = [sample([*stack, {"name": "[still in sync]", "kind": "note"}], 1, START_MS + 5000, "stalled", **labels)]
    reply = why(recording(work(10), idle(990, stack, **labels), stall, losses=[{"what": HOSTILE, "why": HOSTILE}]))
    assert reply["findings"][0]["job"] == reply["hangs"][0]["job"] == HOSTILE
    assert "\x1b" not in reply["text"] and "--\n" not in reply["text"] and "<script>" in reply["text"]


def test_the_largest_values_do_not_wrap(why):
    reply = why(recording([sample(at("f", line, "[host busy]"), 2**63 - 1, type="gpu-idle") for line in (1, 2)]))
    assert reply["window_ns"] == 2**63 - 1 and [share for _, share, _ in brief(reply)] == [50, 50]


def test_a_server_gives_the_same(why, tmp_path):
    batches = stalled({"0": IN_SYNC, "1": ASLEEP}, range(3, 15), 15)
    batches += recording(rank(0, waits_ms=400), rank(1, late_ms=400))
    span = ["--from", START_MS // 1000, "--to", START_MS // 1000 + 20]
    expected = why(batches, *span)
    assert expected["hangs"] and expected["findings"]
    with serving("server", "--data-dir", tmp_path / "data") as server:
        assert "no data yet" in server.get("why")["why_empty"]
        for each in split(encode_batches(batches)):
            server.post(each)
        # A server knows times only to 10 s.
        assert kernlight("why", "--server", server.address, *span).stdout == expected.pop("text").replace("34Z", "30Z")
        assert server.get("why", start=span[1], to=span[3]) == {**expected, "hangs_at_ms": START_MS + 10_000}
        assert "selector" in kernlight("why", "--server", server.address, "--where", "{", status=2).stderr


def test_needs_one_source():
    assert "nothing to read" in kernlight("why", status=2).stderr
    assert "choose one" in kernlight("why", "a.klight", "--server", "127.0.0.1:1", status=2).stderr
