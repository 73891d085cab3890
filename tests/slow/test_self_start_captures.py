"""Self-started readers in a server's captures, with no agent."""

import contextlib
import os
import signal
import subprocess

import pytest

from agent_rig import unused_address
from cpu_harness import read_until, running
from flight_rig import ENDLESS, GEMM_NS, Rank, capture, environment, named
from harness import folded, total
from profile_rig import ON_GPU, PROFILED, PYTHON, cpu_seconds, run, self_start
from serving import serving


@contextlib.contextmanager
def rank_with_reader(server, folder, number, options=""):
    variables = self_start(folder, "endless", options, KERNLIGHT_SERVER=server.address, KERNLIGHT_NODE=f"gpu-{number}",
                           KERNLIGHT_LABEL="job=llama", RANK=number)
    with running(PYTHON, ENDLESS, folder, cwd=folder, env=environment(folder, **variables),
                 stderr=subprocess.PIPE) as process:
        rank = Rank(folder, number)
        rank.await_steps(5)
        yield rank, process


@pytest.mark.clocked
def test_readers_on_two_nodes_are_captured_together_with_a_file_besides_or_none(tmp_path):
    with (serving("server", "--data-dir", tmp_path / "data") as server,
          rank_with_reader(server, tmp_path, 0) as (first, _),
          rank_with_reader(server, tmp_path, 1, "-d 1 -o own") as (second, process)):
        read_until(process.stderr, "wrote own.klight")
        taken = capture(server, tmp_path, "--where", '{job="llama"}', "--duration", "2s")
    assert taken.states() == {0: "done", 1: "done"}
    for number, rank in enumerate([first, second]):
        steps = rank.steps_within(*taken.windows[0])
        assert taken.ranks[number]["labels"]["node"] == f"gpu-{number}"
        assert steps and abs(len(named(taken.spans()[number], "gemm")) - len(steps)) <= 2
        assert abs(total(taken.stacks(number, "gpu"), "step", "gemm") - len(steps) * GEMM_NS) <= 2 * GEMM_NS
        assert total(taken.stacks(number, "cpu"), "prepare") and total(taken.stacks(number, "off-cpu"), "heartbeat")
    assert [file.name for file in tmp_path.glob("*.klight")] == ["own.klight"]
    assert cpu_seconds(tmp_path / "own.klight") < 1.1


@pytest.mark.clocked
@pytest.mark.parametrize("kernel_seconds", [0.02, 0.3])
def test_a_file_besides_captures_waits_for_the_work_of_a_gpu_that_is_never_idle(tmp_path, kernel_seconds):
    with serving("server", "--data-dir", tmp_path / "data") as server:
        variables = self_start(tmp_path, "never_idle", "-d 3 -o own", KERNLIGHT_SERVER=server.address)
        with running(*ON_GPU, "never_idle", kernel_seconds, cwd=tmp_path, env=environment(tmp_path, **variables),
                     stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            read_until(process.stderr, "wrote own.klight")
    assert total(folded(tmp_path / "own.klight", "--type", "gpu"), "never_idle", "long") > 1e9


def test_the_flight_recorder_is_saved_when_the_process_that_started_the_reader_is_killed(tmp_path):
    with serving("server", "--data-dir", tmp_path / "data") as server:
        with rank_with_reader(server, tmp_path, 0) as (rank, process):
            rank.await_steps(30)
            os.kill(rank.pid, signal.SIGKILL)
            process.communicate()
        [saved] = server.get("captures")["captures"]
        [part] = server.get(f"captures/{saved['id']}")["processes"]
    assert str(rank.pid) in saved["title"] and part["labels"]["rank"] == "0" and part["size_bytes"]


def test_a_server_that_is_down_harms_neither_the_workload_nor_its_file(tmp_path):
    with unused_address() as address:
        run(tmp_path, self_start(tmp_path, "work", KERNLIGHT_SERVER=address), *PROFILED, "work")
    assert cpu_seconds(tmp_path / "out.klight", "work", "burn") > 0.05
