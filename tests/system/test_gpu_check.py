"""The bundle that checks a real GPU, as far as it can be tried without one."""

import gzip
import json
import re
import subprocess
import sys

import pytest

from gpu_bundle import SOURCE, log, run, run_on_standin, unpack, verdicts
from gpu_rig import is_installed
from harness import kernlight
from public_data import real_trace


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    return unpack(tmp_path_factory.mktemp("some other folder"))


def test_the_bundle_has_no_stand_in_and_needs_only_an_old_libc(bundle):
    assert not [file for file in bundle.rglob("*") if re.match(r"libcu(da|dart|pti)\.", file.name)]
    on_host = ["known-program", "libcupti-probe.so"]
    needs = subprocess.check_output(["readelf", "--version-info", *on_host], cwd=bundle, text=True)
    assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", needs))) <= 28
    loaded = subprocess.run([bundle / "bin/kernlight", "--help"], env={"LD_DEBUG": "files"},
                            capture_output=True, text=True, check=True).stderr
    started = re.findall(r"calling init: (.*)", loaded)
    assert started and all(path.startswith(str(bundle)) for path in started)


def test_it_says_when_there_is_no_gpu(bundle, tmp_path):
    if is_installed("libcuda.so.1"):
        pytest.skip("this machine has NVIDIA's driver")
    result = run(bundle, tmp_path)
    assert result.returncode == 77 and result.stdout.startswith("There is no GPU here")


def test_kernels_copies_ranges_and_a_pause_pass_on_the_stand_in(bundle, tmp_path):
    result = run_on_standin(bundle, tmp_path, "kernels", "copies", "ranges", "pause", "launches", "torch_pause")
    assert "PASS known program, heavy_caller: 3000 kernels of 3000, in 600.000 ms" in result.stdout
    assert "PASS copies: gpu-bytes under copy_in_graph;memcpy HtoD (pinned) is 25165824" in result.stdout
    assert "PASS ranges: a range is a span" in result.stdout or "SKIP ranges: " in result.stdout
    assert "PASS pause: gpu-calls under spin is 300" in result.stdout
    assert "not a real GPU" in result.stdout and "INFO slowdown, launch_ns" in result.stdout
    assert "SKIP torch_pause" in result.stdout and " 0 failed" in result.stdout and result.returncode == 0
    assert "enter cuLaunchKernel" in log(tmp_path, "kernels-cupti.err")
    assert "kernel _Z4spiny" in log(tmp_path, "kernels-cupti.err")
    assert "bytes=8388608" in log(tmp_path, "copies-cupti.err")


def test_pc_sampling_is_tried_and_a_missing_privilege_is_a_skip(bundle, tmp_path):
    report = run_on_standin(bundle, tmp_path, "pc_sampling").stdout
    # The stand-in compiles no PTX, so it has no cubin to give.
    assert re.search(r"PASS pc_sampling: \d+ samples", report) and re.search("FAIL pc_sampling: .* their cubin", report)
    refused = run_on_standin(bundle, tmp_path, "pc_sampling", STANDIN_PC_ERROR="35")
    assert refused.returncode == 0 and "SKIP pc_sampling: the process lacks the privilege" in refused.stdout


def test_a_check_that_fails_says_why_and_the_next_still_runs(bundle, tmp_path):
    result = run_on_standin(bundle, tmp_path, "copies", "ranges", "launches", STANDIN_OTHER_SUBSCRIBER="1")
    assert result.returncode == 1 and "PASS" not in result.stdout
    assert re.search("FAIL copies: .*another profiler already uses CUPTI", result.stdout)
    assert "FAIL launches-agent-1: nothing was traced" in result.stdout


@pytest.mark.parametrize("name", ["graphs", "40"])
def test_an_unknown_check_is_refused(bundle, tmp_path, name):
    result = run(bundle, tmp_path, name)
    assert result.returncode == 1 and f"There is no check '{name}'" in result.stderr


def test_what_a_workload_wants_can_pass_and_fail(tmp_path):
    (tmp_path / "it-gpu.out").write_text("p;a b;x;[c] 5\np;a b;[c] 2\np;[c];a b 100\np;a bc;[c] 100\n")
    wants = ["gpu 7 7 a b;[c]", "gpu 8 10 a b;[c]", "gpu 9 206 ", "gpu-idle 1 2 p"]
    (tmp_path / "it.out").write_text("".join(f"want {want}\n" for want in wants))
    (tmp_path / "silent.out").write_text("")
    for name, wanted in [("it", "PASS FAIL FAIL FAIL"), ("silent", "FAIL")]:
        command = ["awk", "-v", f"name={name}", "-f", SOURCE / "want.awk", f"{name}.out"]
        assert verdicts(subprocess.check_output(command, cwd=tmp_path, text=True)) == wanted


def test_slowdown_is_of_the_best_rounds(tmp_path):
    rounds = {"plain-1": (1100, 1000), "plain-2": (1000, 1000), "record-1": (1050, 1100), "agent-1": (1019, 1020)}
    for name, (eager, graph) in rounds.items():
        (tmp_path / f"it-{name}.out").write_text(f"eager_step_ns {eager}\ngraph_step_ns {graph}\n")
    report = subprocess.check_output(["awk", "-f", SOURCE / "slowdown.awk", *tmp_path.iterdir()], text=True)
    assert "by 10.0%), +5.0% with every stack, +1.9% with the agent's defaults: within the target" in report
    assert "by 0.0%), +10.0% with every stack, +2.0% with the agent's defaults: OVER the target" in report


def test_the_known_programs_check_fails_on_a_wrong_count_time_or_stack(tmp_path):
    files = {
        "expected": "".join(f"expect {caller} 2 400000\n" for caller in ["good", "few", "slow", "cut"]),
        "counts": "p;good;spin 2\np;few;spin 1\np;slow;spin 2\np;[cut: caller unknown];cut;spin 2\n",
        "times": "p;good;spin 404000\np;few;spin 400000\np;slow;spin 500000\np;[cut: caller unknown];cut;spin 400000\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    report = subprocess.check_output(["awk", "-f", SOURCE / "known.awk", *files], cwd=tmp_path, text=True)
    assert verdicts(report) == "PASS FAIL FAIL FAIL FAIL"


@pytest.mark.parametrize("count, time_ns, wanted", [(1, 10_000, "PASS PASS"), (2, 20_000, "FAIL FAIL")])
def test_the_comparison_with_torch_profiler_can_pass_and_fail(tmp_path, count, time_ns, wanted):
    names = ["std::enable_if<!(false), void>::type at::native::(anonymous namespace)::fill<float>(int)", "sgemm_128x64"]
    events = [{"cat": "kernel", "name": name, "dur": 10} for name in names] + [{"cat": "gpu_memcpy", "dur": 99}]
    stacks = "p;main;train_step;at::fill;at::native::(anonymous namespace)::fill<float> {}\n"
    stacks += "p;clone;torch::autograd::Engine::thread_main;sgemm_128x64 {}\np;main;memcpy HtoD (pinned) 9000\n"
    files = {"trace": json.dumps({"traceEvents": events}), "counts": stacks.format(1, count),
             "times": stacks.format(10_000, time_ns)}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert verdicts(compare(tmp_path, "recording", *files)) == wanted + " PASS PASS PASS"


def compare(folder, *arguments):
    command = [sys.executable, SOURCE / "torch_compare.py", "it", *arguments]
    return subprocess.check_output(command, cwd=folder, text=True)


@pytest.mark.parametrize("count, start, wanted", [(2, 5, "PASS PASS PASS"), (1, 5, "FAIL FAIL PASS"),
                                                  (2, 1e15, "PASS PASS FAIL"), (0, 5, "FAIL FAIL FAIL")])
def test_a_trace_taken_in_a_pause_must_be_whole_and_on_one_clock(tmp_path, count, start, wanted):
    for name, kernels, kernel_start in [("alone", 2, 5), ("paused", count, start)]:
        events = [{"cat": category, "name": "gemm", "ts": time, "dur": 10, "args": {"correlation": at}}
                  for at in range(kernels) for category, time in [("cuda_runtime", 0), ("kernel", kernel_start)]]
        (tmp_path / name).write_text(json.dumps({"traceEvents": events}))
    assert verdicts(compare(tmp_path, "traces", "alone", "paused")) == wanted


@pytest.mark.parametrize("name", ["alexnet", "h100-qwen", "b200-python-stacks", "ddp-rank0"])
def test_the_comparison_matches_real_kernels_names_with_their_short_ones(tmp_path, name):
    trace = real_trace(f"{name}.json.gz")
    (tmp_path / "trace").write_bytes(gzip.decompress(trace.read_bytes()))
    for kind in ["gpu-calls", "gpu"]:
        kernlight("query", trace, "--type", kind, "--format", "folded", "-o", tmp_path / kind)
    report = compare(tmp_path, "recording", "trace", "gpu-calls", "gpu")
    assert verdicts(report).startswith("PASS PASS"), report
