"""Copies, waits, devices and idle time of programs on the stand-in."""

import json

import pytest

from gpu_rig import TIMELINE, Standin, check_idle, check_ranges
from harness import BUILD, kernlight, total
from profile_rig import spans
from serving import serving
from traces import read_spans


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    standin = Standin(BUILD / "tests/standin", tmp_path_factory.mktemp("everything"))
    return standin.record_command(*TIMELINE, "everything", CUDA_VISIBLE_DEVICES="5,2", RANK="9")


def test_copies_and_memsets_have_a_direction_a_size_and_a_stack(everything):
    moved = everything.select("--type", "gpu-bytes")
    assert total(moved, "upload", "cudaMemcpyAsync", "memcpy HtoD (pageable)") == 5_000_000
    assert total(moved, "upload", "cudaMemcpyAsync", "memcpy HtoD (pinned)") == 20_000_000
    assert total(moved, "read_loss", "item", "memcpy DtoH (pinned)") == 4
    assert total(moved, "replay", "cudaGraphLaunch", "memset") == 40_000
    assert total(moved) == 25_040_004
    assert total(everything.stacks, "upload") == 2_000_000
    assert total(everything.select("--type", "gpu-calls")) == 10
    assert not everything.losses


@pytest.mark.clocked
def test_a_wait_is_timed_and_counted_once_under_its_stack(everything):
    calls = everything.select("--type", "gpu-sync-calls")
    assert total(calls, "read_loss", "item", "cudaStreamSynchronize") == 1
    assert total(calls, "on_other_device", "cudaDeviceSynchronize") == 1
    assert total(calls) == 2
    assert total(everything.select("--type", "gpu-sync"), "on_other_device") > 50_000_000


def test_samples_carry_the_machines_device_and_the_rank_that_the_program_set(everything):
    device = 'gpu="2",gpu_model="stand-in, not a real GPU",gpu_uuid="GPU-abababab-abab-abab-abab-ababababab02"'
    assert total(everything.select("--type", "gpu", "--where", f'{{{device},rank="3"}}')) == 400_000_000
    assert total(everything.select("--type", "gpu", "--where", '{gpu="5"}')) == total(everything.stacks) - 400_000_000


@pytest.mark.clocked
def test_streams_that_overlap_are_busy_once(everything):
    assert 200_000_000 <= total(everything.select("--type", "gpu-busy", "--where", '{gpu="2"}')) < 400_000_000


def test_a_recording_holds_the_timeline(everything):
    timeline = spans(everything.path)
    [loss] = [span for span in timeline if span["name"] == "loss"]
    assert loss["dur"] == 50_000
    assert (loss["args"]["grid"], loss["args"]["block"]) == ([70000, 3, 2], [32, 8, 4])
    names = [span["name"] for span in timeline]
    assert [names.count(name) for name in ["cudaGraphLaunch", "node", "cudaStreamSynchronize"]] == [2, 2, 1]


def test_a_recordings_gaps_fill_the_time_between_its_work(everything):
    with serving("view", everything.path) as server:
        spans = read_spans(server.get("spans", where='{gpu="5"}'))
    work = sorted((span.start, span.end) for span in spans if span.track == "stream")
    idle = sum(max(start - max(end for _, end in work[:i]), 0) for i, (start, _) in enumerate(work) if i)
    assert sum(span.end - span.start for span in spans if span.kind == "gap") == idle > 0


def test_record_writes_a_timeline_with_an_arrow_to_each_piece_of_work(standin, tmp_path):
    kernlight("record", "--no-bpf", "-o", tmp_path / "x.json", "--", *TIMELINE, "everything", env=standin.environment())
    events = json.loads((tmp_path / "x.json").read_text())["traceEvents"]
    work = [(event["tid"], event["ts"]) for event in events if "stream" in event.get("args", {})]
    assert len(work) == 10
    assert sorted(work) == sorted((event["tid"], event["ts"]) for event in events if event["ph"] == "f")
    assert [file.name for file in tmp_path.iterdir()] == ["x.json"]


@pytest.mark.parametrize("its_status, status", [(0, 1), (42, 42)])
def test_with_nothing_to_convert_record_says_why_and_keeps_the_recording(standin, tmp_path, its_status, status):
    command = ["sh", "-c", f'"$0" </dev/null; exit {its_status}', standin.steady]
    flags = ["-o", "x.svg", "--type", "gpu-idle"]
    result = kernlight("record", "--no-bpf", *flags, "--", *command, status=status, cwd=tmp_path,
                       env=standin.environment(STANDIN_OTHER_SUBSCRIBER="1"))
    [kept] = tmp_path.iterdir()
    assert "another profiler already uses CUPTI" in result.stderr and f"is kept in {kept.name}" in result.stderr


def test_flags_that_could_give_nothing_are_refused_before_the_command_runs(tmp_path):
    flags = "--gpu-like-agent", "-o", "x.json"
    assert "keeps none" in kernlight("record", *flags, "--", "touch", "ran", status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_every_form_of_nvtx_range_is_a_frame_and_a_span(standin):
    names = [span["name"] for span in spans(check_ranges(standin).path)]
    counts = {"before cuInit": 1, "aten::mm": 3, "NCCL: reduce": 1, "request": 1, "decode": 1, "deep": 64}
    assert {name: names.count(name) for name in counts} == counts


def test_another_tools_nvtx_library_is_left_in_place(standin):
    recording = standin.record_command("printenv", "NVTX_INJECTION64_PATH", NVTX_INJECTION64_PATH="/other.so")
    assert recording.output == "/other.so\n"


def test_the_drivers_copies_are_seen_and_a_blocking_one_is_also_a_wait(standin):
    recording = standin.record("copies")
    assert {tuple(frames[-2:]): value for frames, value in recording.select("--type", "gpu-bytes")} == {
        ("cuMemcpyHtoD_v2", "memcpy HtoD (pageable)"): 100,
        ("cuMemcpyDtoHAsync_v2", "memcpy DtoH (pinned)"): 200,
        ("cuMemcpyAsync", "memcpy DtoD"): 300,
        ("cuMemcpyPeerAsync", "memcpy PtoP"): 400,
        ("cuMemsetD8Async", "memset"): 500,
        ("cudaMemcpy", "memcpy HtoH (pageable)"): 600,
    }
    waits = {frames[-1]: value for frames, value in recording.select("--type", "gpu-sync-calls")}
    assert waits == {"cuMemcpyHtoD_v2": 1, "cudaMemcpy": 1, "cudaDeviceSynchronize": 1}
    assert not recording.losses


@pytest.mark.clocked
@pytest.mark.parametrize("flags", [["--no-bpf"], pytest.param([], marks=pytest.mark.bpf)], ids=["no-bpf", "bpf"])
@pytest.mark.parametrize("how, note", [("sleep", "[host blocked]"), ("spin", "[host busy]")])
def test_idle_time_lies_under_the_function_that_starves_the_gpu(standin, how, note, flags):
    recording = standin.record_command(*TIMELINE, "train", how, 15, flags=flags)
    busy_ns = total(recording.select("--type", "gpu-busy"))
    assert busy_ns == 15 * 40_000_000
    check_idle(recording.select("--type", "gpu-idle"), busy_ns, note, float(recording.output))


@pytest.mark.clocked
def test_with_no_host_samples_idle_time_lies_under_the_launch_that_ends_it(standin):
    recording = standin.record_command("env", "-u", "LD_PRELOAD", *TIMELINE, "train", "sleep", 4)
    idle = recording.select("--type", "gpu-idle")
    assert total(idle, "step", "kernel", "cudaLaunchKernel", "[host busy]") >= 3 * 60_000_000


def test_processes_that_share_a_device_do_not_count_each_others_work_as_idle(standin):
    recording = standin.record_command(*TIMELINE, "take_turns")
    assert total(recording.select("--type", "gpu-busy")) == 8 * 99_000_000
    assert total(recording.select("--type", "gpu-idle")) == pytest.approx(7_000_000, abs=10)
