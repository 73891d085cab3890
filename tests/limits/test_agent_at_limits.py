"""The agent at its stated limits, and with ten times its usual load."""

import contextlib
import re
import socket
import subprocess
import time

import pytest

import nvml_rig
from agent_rig import (Relay, ever_new_models, fill_spool, made_up_batch, running_agent, small_disks, spool_files,
                       unused_address)
from caps import capped
from cpu_harness import new_cgroup
from flight_rig import capture, environment, launcher, taking_part
from gpu_rig import Ring, launch, piped, served
from harness import BUILD, folded, kernlight, total, wait_for
from serving import serving

pytestmark = pytest.mark.bpf


def test_the_backlog_of_an_outage_of_hours_arrives_whole(tmp_path):
    count = 1000
    fill_spool(spool := tmp_path / "spool", [made_up_batch("backlog", 1 + number) for number in range(count)])
    last = spool_files(spool)[-1]
    with capped(memory_mb=100, cpu_s=20), serving("server", "--data-dir", tmp_path / "data") as server:
        with running_agent("--server", server.address, "--data-dir", spool):
            wait_for(lambda: not last.exists(), "the backlog to be sent", timeout=300)
        assert total(folded("--server", server.address), "backlog") == count * (count + 1) // 2


def await_loss(agent, words):
    pattern = rf"^kernlight_agent_losses_total{{.*{words}.*}} (.*)"
    return float(wait_for(lambda: re.search(pattern, agent.page("/metrics")[1], re.M), f"the loss '{words}'")[1])


def test_gpus_past_64_and_processes_past_1024_are_counted(tmp_path):
    keys = {key: value for index in range(80) for key, value in nvml_rig.gpu(index).items()}
    keys["0/processes"] = " ".join(f"{100_000 + number}:4096:0" for number in range(1030))
    machine = nvml_rig.Machine(tmp_path, 80, keys)
    flags = "--nvml-path", nvml_rig.library(), "--collection-interval", "10s"
    with capped(memory_mb=100, cpu_s=20), unused_address() as address:
        with running_agent("--server", address, *flags, env=machine.environment) as agent:
            assert await_loss(agent, "GPUs not read") == 16
            assert await_loss(agent, "processes left out of GPU readings") % 6 == 0
            wait_for(lambda: agent.page("/metrics")[1].count("\nkernlight_gpu_up{") == 64, "64 GPUs")


def test_64_inference_servers_fill_the_page_of_metrics_and_the_rest_is_counted(tmp_path):
    reply = "".join(f'vllm:num_requests_waiting{{model_name="m{number}"}} 1\n' for number in range(400)).encode()
    with Relay() as engine, unused_address() as address:
        engine.intercept = lambda *_: (200, {}, reply)
        targets = [f"--inference-target=http://{engine.address}/{number}" for number in range(65)]
        assert "at most 64" in kernlight("agent", "--server", address, "--metrics-only", *targets, status=1).stderr
        with capped(memory_mb=150, cpu_s=30), running_agent("--server", address, *targets[:64]) as agent:
            wait_for(lambda: agent.metric("points_not_exposed_total"), "the page to fill")
            assert len(re.findall("^kernlight_inference", agent.page("/metrics")[1], re.M)) == 20_000


@pytest.mark.parametrize("servers, memory_mb", [(3, 150), (64, 350)])
def test_inference_servers_with_ever_new_models_share_10000_readings_a_second(servers, memory_mb):
    intervals = "--inference-interval=100ms", "--batch-interval=10s"
    with Relay() as engine, unused_address() as address, capped(memory_mb, cpu_s=30) as used:
        engine.intercept = ever_new_models
        targets = [f"--inference-target=http://{engine.address}/{number}" for number in range(servers)]
        started = time.monotonic()
        with running_agent("--server", address, *targets, *intervals) as agent:
            wait_for(lambda: len(engine.exchanges) >= max(servers, 30), "each to be asked, and 30 replies")
            agent.await_batches(0)
            assert agent.metric("points_not_exposed_total") and "cannot read" not in agent.log()
        assert len(engine.exchanges) <= 2 * servers + (time.monotonic() - started) * 10_000 / 4000
    print(used)


def test_health_checks_recover_from_ten_times_their_connections():
    with capped(memory_mb=100, cpu_s=10), unused_address() as address, running_agent("--server", address) as agent:
        host, _, port = agent.line("health checks and metrics are at").rpartition("/")[2].partition(":")
        with contextlib.ExitStack() as connections:
            for _ in range(1000):
                connection = connections.enter_context(socket.socket())
                connection.setblocking(False)
                connection.connect_ex((host, int(port)))
            wait_for(lambda: sockets_of(agent) > 100, "connections to be taken")
            assert sockets_of(agent) < 280
        assert agent.page("/healthy")[0] == 200


def sockets_of(agent):
    listing = subprocess.run(["ls", "-l", f"/proc/{agent.process.pid}/fd"], capture_output=True, text=True).stdout
    return listing.count("socket:")


def test_a_ninth_agent_for_one_server_spools_in_memory_and_says_so():
    with capped(memory_mb=100, cpu_s=20), small_disks({"/var/lib": "8m"}) as (entering, outside):
        with unused_address() as address, contextlib.ExitStack() as agents:
            for _ in range(9):
                agent = agents.enter_context(running_agent("--server", address, prefix=entering,
                                                           uses_default_folder=True))
                agent.line("sampling at")
            assert "batches wait in memory" in agent.line("another kernlight is using")
            assert len(list(outside("/var/lib/kernlight/agent").iterdir())) == 8


def test_a_capture_of_more_than_1023_processes_says_so(tmp_path):
    with capped(memory_mb=200, cpu_s=60), serving("server", "--data-dir", tmp_path / "data") as server:
        with launcher(tmp_path) as node, taking_part(server.address, node, "crowded"):
            node.run(f"sh -c 'for n in $(seq 1100); do sleep 600 & done; touch {tmp_path}/started; wait'")
            wait_for((tmp_path / "started").exists, "the processes", 240)
            taken = capture(server, tmp_path, "--where", '{node="crowded"}', "--last", "30s")
    states = [each["state"] for each in taken.manifest["processes"]]
    assert len(states) == 1024 and states.count("failed") == 1 and "1,023" in str(taken.manifest)


def test_deaths_past_16_are_counted_and_not_saved(tmp_path):
    with capped(memory_mb=200, cpu_s=30), serving("server", "--data-dir", tmp_path / "data") as server:
        with contextlib.ExitStack() as stack:
            command = [BUILD / "tests/standin/gpu-workload", "serve"]
            cgroup = stack.enter_context(new_cgroup(f"kernlight-{tmp_path.name}"))
            agent = stack.enter_context(taking_part(server.address, cgroup, "a"))
            joining = ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs; exec "$@"', "sh"]
            ranks = [stack.enter_context(piped(joining + command, environment(tmp_path))) for _ in range(20)]
            for rank in ranks:
                launch(rank, 1)
                wait_for(Ring(rank.pid).is_held, "the agent")
            wait_for(lambda: total(served(server, "gpu")) == 20_000, "every rank's kernel")
            for rank in ranks:
                rank.kill()
            wait_for(lambda: agent.metric("flight_recorder_saves_skipped_total") == 4, "4 to be skipped")
            wait_for(lambda: len(server.get("captures")["captures"]) == 16, "16 captures")


def past_limits(*arguments):
    """Runs one case of past_limits.c, and gives its log."""
    with capped(memory_mb=100, cpu_s=20, programs=["past_limits"]):
        command = [BUILD / "tests/limits/past_limits", *arguments]
        result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == 0 and "1 test(s) run" in result.stdout, result.stdout + result.stderr
    return result.stderr


def test_past_1_gib_on_disk_captures_wait_in_memory_and_then_are_counted(tmp_path):
    with unused_address() as address:
        log = past_limits("captures_fill_*", tmp_path, address)
    assert log.count("1 GiB of captures already waits") == 1 and not list(tmp_path.iterdir())


def test_ten_times_the_processes_that_are_sampled_in_detail():
    past_limits("each_process_past_4096_*")
