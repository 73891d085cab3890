"""Captures while a node's clock is set, a pid is reused and a disk is full."""

import subprocess

import pytest

from agent_rig import fill_disk, running_agent, small_disks, unused_address
from caps import capped
from capture_rig import finish, running
from cpu_harness import running as running_process
from fault_rig import OWN_PIDS, SkewedClock, as_pid
from flight_rig import await_data, capture, capture_flags, downloaded, environment, launcher, named, taking_part
from gpu_rig import SAXPY, Ring, child_of, launch, piped, served
from harness import BUILD, KERNLIGHT, total, wait_for
from serving import serving

pytestmark = pytest.mark.bpf
WORKLOAD = BUILD / "tests/standin/gpu-workload"


@pytest.fixture(autouse=True)
def caps():
    with capped(memory_mb=200, cpu_s=30):
        yield


def await_kernels(server, count):
    wait_for(lambda: total(served(server, "gpu", "--from", "0", "--to", "4000000000"), SAXPY) == count * 1000,
             f"{count} kernels on the server")


@pytest.mark.parametrize("seconds", [3600, -3600])
def test_a_capture_and_the_recorder_outlast_a_step_of_the_nodes_clock(tmp_path, seconds):
    clock = SkewedClock(tmp_path)
    with serving("server", "--data-dir", tmp_path / "data") as server, launcher(tmp_path) as node:
        rank = node.start(0)
        with running_agent("--server", server.address, pid=node.pid, env=clock.environment) as agent:
            wait_for(lambda: agent.metric("capture_connected"), "the agent to hear orders")
            rank.await_agent()
            rank.await_steps(100)
            with running(*capture_flags(server, tmp_path, "--duration", "6s", "--title", "live")) as command:
                await_data(server, "live", 0)
                clock.put_ahead(seconds)
                live = downloaded(tmp_path, finish(command)[0])
            past = capture(server, tmp_path, "--last", "10s")
    # `--last` starts at a whole second of the recorder's, so it can give up to one more than its window.
    for taken, early_ns in (live, 0), (past, 10**9):
        assert taken.states() == {0: "done"}
        start_ns, stop_ns = taken.windows[0]
        fewest, most = (len(rank.steps_within(start_ns - more_ns, stop_ns)) for more_ns in (0, early_ns))
        assert fewest - 2 <= len(named(taken.spans()[0], "nccl")) <= most + 2


def test_the_recorder_tells_two_holders_of_a_pid_apart(tmp_path):
    script = "\n".join(as_pid(5000, "env", f"RANK={rank}", WORKLOAD, "serve") for rank in range(2))
    with serving("server", "--data-dir", tmp_path / "data") as server:
        with piped([*OWN_PIDS, "sh", "-c", f"echo; {script}"], environment(tmp_path)) as node:
            node.stdout.readline()
            entering = "nsenter", "--pid", "--mount", "--target", child_of(node)
            flags = "--server", server.address, "--batch-interval", "1s", "--data-dir", tmp_path / "spool"
            with running_process(*entering, KERNLIGHT, "agent", *flags, "--http-address", "off"):
                for count, so_far in (30, 30), (500, 530):
                    launch(node, 0)
                    shell = child_of(node)
                    [holder] = open(f"/proc/{shell}/task/{shell}/children").read().split()
                    wait_for(Ring(holder).is_held, "the agent")
                    # The second in which a holder starts is in the file of the one before it too.
                    batches = server.get("status")["batches"]
                    wait_for(lambda: server.get("status")["batches"] >= batches + 2, "that second to end")
                    launch(node, count)
                    await_kernels(server, so_far)
                    if count == 30:
                        subprocess.run(["kill", holder], check=True)
                        wait_for(lambda: server.get("captures")["captures"], "the death to be noticed")
                taken = capture(server, tmp_path, "--last", "30s")
    assert {rank: total(taken.stacks(rank, "gpu"), SAXPY) for rank in taken.ranks} == {0: 30_000, 1: 500_000}


def test_a_capture_on_a_server_whose_disk_fills_names_what_it_lacks(tmp_path):
    (data := tmp_path / "data").mkdir()
    with small_disks({data: "200m"}) as (entering, outside):
        with serving("server", "--data-dir", data, prefix=entering) as server, launcher(tmp_path) as node:
            rank = node.start(0)
            with taking_part(server.address, node, "a") as agent:
                rank.await_agent()
                with running(*capture_flags(server, tmp_path, "--duration", "8s", "--title", "full")) as command:
                    await_data(server, "full", 0)
                    fill_disk(outside(data / "filler"))
                    agent.line("leaves the capture")
                    outside(data / "filler").unlink()
                    out = command.communicate(timeout=120)[0]
    taken = downloaded(tmp_path, out)
    assert taken.states() == {0: "failed"} and "disk" in taken.ranks[0]["reason"]
    assert total(taken.stacks(0, "gpu"), "gemm")


def test_with_the_agents_disk_full_a_capture_waits_out_an_outage_in_memory(tmp_path):
    (spool := tmp_path / "spool").mkdir()
    data = "--data-dir", tmp_path / "data"
    with small_disks({spool: "1m"}) as (entering, outside), unused_address() as address, launcher(tmp_path) as node:
        fill_disk(outside(spool / "filler"))
        rank = node.start(0)
        with (serving("server", *data, listen=address) as server,
              running_agent("--server", address, "--data-dir", spool, pid=node.pid, prefix=entering) as agent):
            wait_for(lambda: agent.metric("capture_connected"), "the agent to hear orders")
            rank.await_agent()
            with running(*capture_flags(server, tmp_path, "--duration", "5s", "--title", "away")) as command:
                await_data(server, "away", 0)
                server.process.kill()
                agent.line("captures wait in memory")
                with serving("server", *data, listen=address):
                    taken = downloaded(tmp_path, finish(command)[0])
            assert not agent.metric("capture_batches_dropped_total")
    assert taken.states() == {0: "done"}
    assert abs(len(named(taken.spans()[0], "nccl")) - len(rank.steps_within(*taken.windows[0]))) <= 2
