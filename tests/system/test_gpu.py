"""GPU profiles of programs that run on the stand-in. None of this shows that a real GPU works: see `make gpu-check`."""

import json
import os
import random
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from cpu_harness import read_until
from gpu_rig import (LIBRARY, PYTHON_WORKLOAD, SAXPY, Recording, Ring, check_every_call, check_python,
                     check_ratio, child_of, end, is_installed, launch, piped, served)
from harness import KERNLIGHT, kernlight, tidy_agent, total, wait_for
from serving import serving


def serving_recorder(standin):
    return standin.recorder("--no-bpf", "--", standin.workload, "serve")


def test_the_library_needs_only_an_old_libc_and_exports_only_its_entry_points():
    elf = subprocess.check_output(["readelf", "--wide", "--dynamic", "--version-info", LIBRARY], text=True)
    assert set(re.findall(r"NEEDED.*\[(.*)\]", elf)) == {"libc.so.6", "libdl.so.2", "libpthread.so.0"}
    assert "PATH" not in elf
    versions = re.findall(r"Name: GLIBC_(\S+)", elf)
    assert max(tuple(map(int, version.split("."))) for version in versions) <= (2, 28)
    symbols = subprocess.check_output(["nm", "--dynamic", "--defined-only", LIBRARY], text=True)
    assert symbols.split()[2::3] == ["InitializeInjection", "InitializeInjectionNvtx2", "KernlightStartHost"]


@pytest.mark.parametrize("flags", [["--no-bpf"], pytest.param([], marks=pytest.mark.bpf)])
def test_two_callers_share_a_kernel_exactly_three_to_one(standin, flags):
    recording = standin.record("ratio", flags=flags)
    check_ratio(recording)
    for frames, _ in recording.stacks:
        assert frames[:2] == ["gpu-workload", "_start"]
        assert frames[-4:] == ["launch_many", "launch_on", "cudaLaunchKernel", SAXPY]
    assert total(recording.stacks) == 4_000_000
    assert total(recording.select("--type", "gpu-calls")) == 4000
    assert not recording.losses


def test_threads_launch_at_once_and_keep_their_names(standin):
    recording = standin.record("threads")
    check_ratio(recording, times=8)
    assert total(recording.select("--type", "gpu", "--where", '{thread="odd"}')) == 16_000_000
    assert not recording.losses


def test_forty_processes_start_at_once(standin):
    recording = standin.record_command("sh", "-c", f"for i in $(seq 40); do '{standin.workload}' ratio & done; wait")
    check_ratio(recording, times=40)
    assert not recording.losses


def test_every_launch_call_counts_once_and_a_failed_one_not_at_all(standin):
    check_every_call(standin.record("every_call"))


def test_a_graphs_kernels_lie_under_its_launch_and_not_its_capture(standin):
    recording = standin.record("graph")
    assert total(recording.stacks, "graph", "cudaGraphLaunch", SAXPY) == total(recording.stacks) == 15_000_000
    assert not recording.losses


def test_ids_wrap_and_odd_records_are_kept_or_counted(standin):
    recording = standin.record("quirks")
    check_ratio(recording)
    assert (["gpu-workload", "[no launch record]", SAXPY], 77) in recording.stacks
    assert total(recording.stacks) == 4_000_077
    assert recording.lost("no valid times") == 2
    assert recording.lost("CUPTI ran out of buffers") == 1


def test_a_kernel_that_ends_batches_after_its_launch_keeps_its_stack(standin):
    recording = standin.record("late")
    check_ratio(recording)
    assert total(recording.stacks, "late", "launch_on", "slow") == 3_000_000_000
    assert not recording.losses


def test_a_long_name_outlives_its_module(standin):
    words = [f"Parameter{number:04}" for number in range(330)]
    mangled = "_Z6kernelI" + "".join(f"{len(word)}{word}" for word in words) + "Evv"
    recording = standin.record("unload", mangled)
    assert total(recording.stacks, "unload", "kernel") == 1000
    whole = kernlight("query", recording.path, "--type", "gpu", "--format", "json").stdout
    assert f"kernel<{', '.join(words)}>" in whole
    assert total(recording.stacks, "unload", "[unknown kernel]") == 500_000_000 * recording.lost("without a name")
    assert total(recording.stacks) == 500_001_000


def test_exit_with_a_kernel_in_flight_keeps_the_status_and_the_rest(standin):
    recording = standin.record("in_flight", status=7)
    check_ratio(recording)
    assert recording.lost("still running at exit") == 1


def test_forked_children_are_unharmed_while_another_thread_launches(standin):
    assert total(standin.record("forks").stacks, SAXPY) == 20_000_000


def test_exec_starts_a_new_ring_and_counts_what_the_old_one_lost(standin):
    recording = standin.record("replace")
    check_ratio(recording)
    assert total(recording.stacks, "replace") // 1000 + recording.lost("launches without a kernel") == 1000


def test_underscore_exit_keeps_the_status_and_counts_what_was_lost(standin):
    recording = standin.record("vanish", status=5)
    assert total(recording.stacks) // 1000 + recording.lost("launches without a kernel") == 1000


def test_a_library_that_takes_anothers_addresses_gets_its_own_rules_and_names(standin):
    first, other = standin.libraries / "libfirst.so", standin.libraries / "libother.so"
    recording = standin.record("reload", first, first, other, first, other)
    assert len(set(recording.output.split())) == 1, "the addresses were not reused, so this shows nothing"
    assert total(recording.stacks, "_start", "main", "reload", "first_plugin", "launch_on") == 3000
    assert total(recording.stacks, "_start", "main", "reload", "other_plugin", "launch_on") == 2000


def test_a_deep_stack_is_whole_and_a_deeper_one_is_marked(standin):
    [(frames, _)] = standin.record("deep", 900).stacks
    assert frames[1] == "_start" and frames.count("recurse") == 901
    recording = standin.record("deep", 2000)
    assert total(recording.stacks, "[cut: too deep]", "recurse", SAXPY) == 1000
    assert recording.lost("GPU stacks cut") == 1


def test_launches_from_a_coroutine_and_a_signal_stack(standin):
    stacks = standin.record("other_stacks").stacks
    assert total(stacks, "in_coroutine", *["recurse"] * 501, SAXPY) == 1000
    assert total(stacks, "_start", "other_stacks", "in_handler", SAXPY) == 1000


def test_a_guess_at_a_launch_is_never_followed_to_a_page_that_has_gone(standin):
    assert total(standin.record("stray_pointer").stacks, "call_with_stray_pointer", "launch_one", SAXPY) == 1000


def test_python_frames_lie_among_native_ones(standin):
    check_python(standin.record_command("/usr/bin/python3", PYTHON_WORKLOAD))


def test_an_ordinary_user_gets_a_warning_gpu_time_and_the_status(standin):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)
        for file in [KERNLIGHT, LIBRARY, standin.workload, *standin.libraries.iterdir()]:
            Path(shutil.copy(file, folder)).chmod(0o755)
        nobody = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}
        result = subprocess.run(["./kernlight", "record", "--", "./gpu-workload", "in_flight"], cwd=folder, text=True,
                                env={"LD_LIBRARY_PATH": name}, capture_output=True, timeout=120, **nobody)
        assert result.returncode == 7, result.stderr
        assert re.search(r"warning: .*(BPF|root)", result.stderr)
        check_ratio(Recording(folder / "profile.klight"))


@pytest.mark.parametrize("variables, reason", [
    ({"STANDIN_OTHER_SUBSCRIBER": "1"}, "another profiler"),
    ({"STANDIN_CUDA_VERSION": "11080"}, "the driver is for CUDA 11"),
    ({"KERNLIGHT_DISABLE": "1"}, "KERNLIGHT_DISABLE is set"),
])
def test_the_reason_for_no_data_is_told(standin, variables, reason):
    recording = standin.record("ratio", **variables)
    assert not recording.stacks and recording.lost(reason) == 1


def test_a_fatal_error_in_cupti_is_told(standin):
    """Before CUDA 12.3 CUPTI has no way to say so, and only the kernels that never come show it."""
    ask = "from ctypes import *; CDLL('libcuda.so.1').cuDriverGetVersion(byref(found := c_int())); print(found.value)"
    version = int(subprocess.check_output(["/usr/bin/python3", "-c", ask], env=standin.environment()))
    words, count = ("CUPTI failed with error 35", 1) if version >= 12030 else ("without a kernel", 4000)
    assert standin.record("fatal").lost(words) == count


def without_cupti(standin, folder):
    """Variables for a process that finds no CUPTI, unless the machine has one for CUDA 12."""
    if is_installed("libcupti.so.12") or list(Path("/usr/local/cuda").glob("**/libcupti.so.12")):
        pytest.skip("this machine has a libcupti.so.12 that the library would find")
    for library in standin.libraries.glob("libcuda*"):
        shutil.copy(library, folder)
    return {"LD_LIBRARY_PATH": str(folder), "STANDIN_CUDA_VERSION": "12000"}


def test_without_cupti_the_remedy_is_told_and_works(standin, tmp_path):
    variables = without_cupti(standin, tmp_path)
    assert standin.record("ratio", **variables).lost("no usable libcupti.so.12") == 1
    (tmp_path / "elsewhere").mkdir()
    shutil.copy(standin.libraries / "libcupti.so", tmp_path / "elsewhere/libcupti.so.12")
    check_ratio(standin.record("ratio", KERNLIGHT_CUPTI_DIR=str(tmp_path / "elsewhere"), **variables))


def test_a_cupti_that_is_newer_than_the_driver_is_told(standin, tmp_path):
    variables = without_cupti(standin, tmp_path)
    shutil.copy(standin.libraries / "libcupti.so", tmp_path / "libcupti.so.13")
    recording = standin.record_command("env", f"LD_PRELOAD={tmp_path}/libcupti.so.13", standin.workload, "ratio",
                                       **variables)
    assert recording.lost("libcupti.so.13, the wrong version") == 1


def test_cupti_is_found_beside_the_runtime_as_wheels_lay_it_out(standin, tmp_path):
    runtime, cupti = tmp_path / "cuda_runtime/lib", tmp_path / "cuda_cupti/lib"
    runtime.mkdir(parents=True)
    cupti.mkdir(parents=True)
    shutil.copy(standin.libraries / "libcupti.so", cupti / "libcupti.so.12")
    check_ratio(standin.record("ratio", **without_cupti(standin, runtime)))


def test_nvidias_own_cupti_refuses_the_stand_in_and_the_workload_runs(standin):
    real = Path("/usr/local/cuda/lib64/libcupti.so.13")
    if not real.exists() or is_installed("libcuda.so.1"):
        pytest.skip("needs CUDA 13's libcupti, and no real driver")
    recording = standin.record_command("env", f"LD_PRELOAD={real}", standin.workload, "ratio",
                                       STANDIN_CUDA_VERSION="13000")
    assert recording.lost("CUPTI failed with error") == 1


def test_without_a_driver_the_entry_point_still_succeeds(standin):
    program = "import ctypes, os; exit(ctypes.CDLL(os.environ['CUDA_INJECTION64_PATH']).InitializeInjection())"
    assert standin.record_command("/usr/bin/python3", "-c", program, status=1).lost("without NVIDIA's driver") == 1


@pytest.mark.parametrize("setting", ["true", "export KERNLIGHT_READER=nobody:home", "export KERNLIGHT_READER=",
                                     "ulimit -f 0", "ulimit -f 2000", "exec <&- >&-"])
def test_with_no_reader_the_workload_runs_as_if_nothing_were_there(standin, setting):
    result = standin.run_injected("sh", "-c", f"{setting}; exec '{standin.workload}' in_flight")
    assert (result.returncode, result.stdout, result.stderr) == (7, "", "")


def test_a_full_ring_stops_nothing_and_every_kernel_is_kept_or_counted(standin):
    with standin.recorder("--no-bpf", "--", "sh", "-c", f"ulimit -f 9000; exec '{standin.workload}' serve") as process:
        launch(process, 1)
        process.send_signal(signal.SIGSTOP)
        launch(process, 99_999)
        process.send_signal(signal.SIGCONT)
        end(process)
    recording = Recording(standin.file)
    lost = recording.lost("kernels lost: the ring was full")
    assert lost and recording.lost("launches lost: the ring was full")
    assert total(recording.stacks) == (100_000 - lost) * 1000


def test_the_ring_goes_round_many_times(standin):
    with standin.recorder("--no-bpf", "--", "sh", "-c", f"ulimit -f 600; exec '{standin.workload}' serve") as process:
        for _ in range(20):
            launch(process, 1000)
            wait_for(Ring(child_of(process)).is_drained, "the reader")
        assert len(Ring(child_of(process)).bytes) < 1 << 20
        end(process)
    recording = Recording(standin.file)
    assert total(recording.stacks, "serve", SAXPY) == 20_000_000 and not recording.losses


def test_what_is_in_the_ring_survives_the_workloads_death(standin):
    with serving_recorder(standin) as process:
        launch(process, 0)
        process.send_signal(signal.SIGSTOP)
        ring = Ring(child_of(process))
        launch(process, 100)
        ring.await_flush()
        os.kill(child_of(process), signal.SIGKILL)
        process.send_signal(signal.SIGCONT)
        assert process.wait(timeout=60) == 128 + signal.SIGKILL
    assert total(Recording(standin.file).stacks, "main", "serve", SAXPY) == 100_000


def test_a_damaged_ring_harms_neither_side(standin):
    noise = random.Random(1)
    with serving_recorder(standin) as process:
        launch(process, 1)
        ring = Ring(child_of(process))
        wait_for(ring.is_held, "the reader")
        process.send_signal(signal.SIGSTOP)
        launch(process, 5000)
        for _ in range(5000):
            ring.bytes[8192 + noise.randrange(ring.word(64))] = noise.randrange(256)
        process.send_signal(signal.SIGCONT)
        launch(process, 5000)
        end(process)
    assert Recording(standin.file).lost("damaged")


@pytest.mark.bpf
def test_readers_attach_one_after_another_and_each_has_the_work_of_its_own_time(standin):
    with standin.serve() as workload:
        for _ in range(2):
            launch(workload, 100)
            with standin.recorder("-p", workload.pid) as process:
                wait_for(Ring(workload.pid).is_held, "the reader")
                launch(workload, 200)
                end(process, signal.SIGINT)
            recording = Recording(standin.file)
            assert total(recording.stacks, "main", "serve", SAXPY) == 200_000 and not recording.losses
            assert total(recording.select("--type", "gpu-busy")) == 200_000
            assert total(recording.select("--type", "gpu-sync-calls")) == 1
            events = json.loads(kernlight("query", standin.file, "--format", "perfetto").stdout)["traceEvents"]
            assert len([event for event in events if event.get("name") == SAXPY]) == 200


@pytest.mark.bpf
def test_a_second_reader_is_told_and_takes_nothing(standin, tmp_path):
    with serving_recorder(standin) as first:
        launch(first, 100)
        wait_for(Ring(child_of(first)).is_held, "the first reader")
        second = tmp_path / "second.klight"
        subprocess.run([KERNLIGHT, "record", "-p", str(child_of(first)), "-d", "200ms", "-o", second], check=True)
        assert Recording(second).lost("one reader at a time") == 1
        end(first)
    assert total(Recording(standin.file).stacks, "serve", SAXPY) == 100_000


@pytest.mark.bpf
def test_the_agent_reads_a_process_in_its_own_pid_namespace(standin, tmp_path):
    contained = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    with serving("server", "--data-dir", tmp_path) as server, standin.serve(*contained) as workload:
        launch(workload, 1000)
        pid = child_of(workload)
        flags = "--server", server.address, "--pid", pid, "--batch-interval", "1s"
        with tidy_agent(*flags) as agent, piped(agent, os.environ) as process:
            wait_for(Ring(pid).is_held, "the agent")
            launch(workload, 3000)
            end(workload)
            frames = ["gpu-workload", "_start", "serve", SAXPY]
            wait_for(lambda: total(served(server, "gpu"), *frames) == 4_000_000, "the kernels")
            end(process, signal.SIGTERM)


@pytest.mark.bpf
def test_processes_that_have_the_library_and_no_driver_are_no_loss(standin, tmp_path):
    """As those are that sample themselves for another reader, on a node with an agent."""
    inner = [KERNLIGHT, "record", "--no-bpf", "-o", tmp_path / "inner.klight", "--", "sh", "-c", "/bin/true; sleep 0.1"]
    with piped(["sh", "-c", 'read line; "$@"', "sh", *inner], os.environ) as node:
        with standin.recorder("-p", node.pid, stderr=subprocess.PIPE) as outer:
            read_until(outer.stderr, "recording")
            end(node)
            assert outer.wait(timeout=60) == 0
    assert not Recording(standin.file).losses
