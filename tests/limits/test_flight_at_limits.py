"""An agent's recorders, and what waits for a server that takes nothing, past the limits of flight-recorder.md."""

import contextlib
import os
import time

import pytest

from agent_rig import Relay, refusal, running_agent, small_disks
from caps import capped
from capture_rig import begin
from cpu_harness import new_cgroup
from flight_rig import capture, environment, launcher, taking_part
from gpu_rig import launch, piped, served
from harness import BUILD, kernlight, total, wait_for
from leaping import LeapingClock
from serving import serving

pytestmark = pytest.mark.bpf
MIB = 1 << 20
# Each second's batch has every name, and names of noise do not shrink.
NOISY = """
import base64, ctypes, os, sys, time, standin_gpu as gpu
gpu.start()
names = [base64.b64encode(os.urandom(12_000)).decode() for _ in range(int(sys.argv[1]))]
for number, name in enumerate(names):
    if number % 50 == 0:
        gpu.driver.cuModuleLoadData(ctypes.byref(gpu._module), b"")
    gpu._function(name)
while True:
    [gpu.kernel(name, 1e-6) for name in names], gpu.synchronize(), time.sleep(0.4)
"""


def noisy(node, folder, rank, names):
    (folder / "noisy.py").write_text(NOISY)
    node.run(f"/usr/bin/python3 {folder}/noisy.py {names}", RANK=rank)


@pytest.mark.parametrize("flag, good, bad", [
    ("--flight-recorder-duration", "1s", "999ms"), ("--flight-recorder-duration", "1h", "3601s"),
    ("--flight-recorder-size", "64KiB", "65535"), ("--flight-recorder-node-size", "64KiB", "65535")])
def test_the_recorders_flags_end_where_they_say(flag, good, bad):
    flags = "agent", "--server", "127.0.0.1:1", "--pid", 2**22 - 1, "--http-address", "off", flag
    assert flag in kernlight(*flags, bad, status=2).stderr
    with running_agent("--server", "127.0.0.1:1", flag, good) as agent:
        assert agent.metric("flight_recorder_bytes") < 65536


@pytest.mark.parametrize("flags, most_bytes", [([], 32e6), (["--flight-recorder-node-size", "10MB"], 10e6)])
def test_a_recorder_that_is_full_says_so_and_leaves_a_quiet_one_whole(tmp_path, flags, most_bytes):
    with capped(memory_mb=250, cpu_s=60), serving("server", "--data-dir", tmp_path / "data") as server:
        with launcher(tmp_path) as node, taking_part(server.address, node, "a", *flags) as agent:
            noisy(node, tmp_path, 0, 600), noisy(node, tmp_path, 1, 1)
            wait_for(lambda: agent.metric("flight_recorder_batches_dropped_total") >= 2, "seconds to make way")
            assert most_bytes - 8e6 < agent.metric("flight_recorder_bytes") < most_bytes + 0.2e6 * (not flags)
            taken = capture(server, tmp_path, "--where", '{rank=~".+"}', "--last", "1m")
    assert "had room for only the last" in taken.ranks[0]["reason"]
    assert taken.ranks[1]["reason"] == "its flight recorder keeps only 30 s"


@pytest.mark.clocked
def test_a_file_closes_8_s_after_its_window_when_a_launch_never_finishes(tmp_path):
    script = "import standin_gpu as g; g.start(); g.kernel('endless', 3600); g.synchronize()"
    with capped(memory_mb=150, cpu_s=30), serving("server", "--data-dir", tmp_path / "data") as server:
        with launcher(tmp_path) as node, taking_part(server.address, node, "a") as agent:
            node.run(f'/usr/bin/python3 -c "{script}"', RANK=0)
            wait_for(lambda: agent.metric("flight_recorder_bytes"), "the process")
            taken = capture(server, tmp_path, "--where", '{rank="0"}', "--duration", "1s")
            late_s = time.time() - taken.windows[0][1] / 1e9
    assert taken.states() == {0: "done"} and "lack idle time" in taken.ranks[0]["reason"] and 8 <= late_s < 14


@contextlib.contextmanager
def refused_batches(folder, *flags, **options):
    """An agent that hears orders and is refused every batch of a capture, once its recorder is full."""
    with serving("server", "--data-dir", folder / "data") as server, Relay(server.address) as relay:
        relay.intercept = lambda path, body: "participant/batches" in path and refusal(503, "not now")
        flags = "--server", relay.address, "--batch-interval", "60s", *flags
        with launcher(folder) as node, running_agent(*flags, pid=node.pid, **options) as agent:
            noisy(node, folder, 0, 600)
            wait_for(lambda: agent.metric("flight_recorder_batches_dropped_total"), "the recorder to fill")
            yield server, relay, agent


def ask_until_batches_are_dropped(server, agent):
    """One capture at a time while the disk has room, since several at once would overflow the memory on their way."""

    def has_moved_to_disk():
        return agent.metric("capture_disk_bytes") > disk_bytes and not agent.metric("capture_memory_bytes")

    for count in range(1, 33):
        disk_bytes = agent.metric("capture_disk_bytes")
        begin(server, last_ms=30_000, where='{rank="0"}')
        wait_for(lambda: agent.log().count("matches the capture") == count, "the agent to take part")
        wait_for(lambda: "captures wait in memory" in agent.log() or has_moved_to_disk(), "batches to go to disk")
        if agent.metric("capture_batches_dropped_total"):
            return
    pytest.fail("nothing was dropped")


def test_captures_fill_1_gib_of_disk_and_then_memory_and_are_dropped_after_10_minutes(tmp_path):
    clock, sizes = LeapingClock(tmp_path), ("--flight-recorder-size", "80MB", "--flight-recorder-node-size", "80MB")
    with (capped(memory_mb=400, cpu_s=90),
          refused_batches(tmp_path, *sizes, env=clock.environment) as (server, relay, agent)):
        ask_until_batches_are_dropped(server, agent)
        assert "1 GiB of captures already waits" in agent.log()
        assert 1024 * MIB - 8e6 < agent.metric("capture_disk_bytes") <= 1024 * MIB
        assert 80e6 + 64 * MIB - 8e6 < agent.metric("capture_memory_bytes") <= 80e6 + 64 * MIB

        def await_tries(count):
            def tries():
                return [each.time for each in relay.exchanges if each.status == 503]
            wanted = len(tries()) + count
            return wait_for(lambda: len(tries()) >= wanted and tries(), "more tries")

        *_, earlier, later = await_tries(2)
        assert later - earlier < 5 + 2
        clock.leap(540)
        await_tries(2)
        assert agent.metric("capture_disk_bytes") and "is lost" not in agent.log()
        clock.leap(90)
        agent.line("is lost: the server did not take it in time")
        # A capture's 10 minutes start when the agent has closed it, which for some may be only now.
        places = "capture_disk_bytes", "capture_memory_bytes"
        wait_for(lambda: clock.leap(10) or not any(map(agent.metric, places)), "all to go")


@pytest.mark.clocked
def test_captures_leave_256_mib_of_the_disk_and_a_stopped_agent_tries_for_5_s(tmp_path):
    (spool := tmp_path / "spool").mkdir()
    flags = "--data-dir", spool, "--flight-recorder-size", "20MB", "--flight-recorder-node-size", "20MB"
    with (capped(memory_mb=300, cpu_s=60), small_disks({spool: "290m"}) as (entering, _),
          refused_batches(tmp_path, *flags, prefix=entering) as (server, relay, agent)):
        ask_until_batches_are_dropped(server, agent)
        # The spool is on the same disk, and has a batch on it now and then.
        assert "is full, or nearly" in agent.log() and 16 * MIB < agent.metric("capture_disk_bytes") <= 34 * MIB
        start = time.monotonic()
        agent.process.terminate()
        agent.line("is lost: the server did not take it in time")
        assert 5 <= time.monotonic() - start < 15


@pytest.mark.clocked
def test_what_has_waited_10_s_for_a_slow_server_goes_to_disk(tmp_path):
    flags = "--flight-recorder-size", "20MB"
    with capped(memory_mb=300, cpu_s=60), refused_batches(tmp_path, *flags) as (server, relay, agent):
        relay.intercept = lambda path, body: time.sleep(4 * ("participant/batches" in path))
        start = time.monotonic()
        begin(server, last_ms=30_000, where='{rank="0"}'), begin(server, last_ms=30_000, where='{rank="0"}')
        wait_for(lambda: agent.metric("capture_disk_bytes"), "batches to go to disk")
        assert 10 <= time.monotonic() - start < 25 and "has to wait" not in agent.log()
        agent.kill()


def test_after_16_deaths_one_is_saved_every_5_minutes(tmp_path):
    clock, workload = LeapingClock(tmp_path), BUILD / "tests/standin/gpu-workload"
    with (capped(memory_mb=200, cpu_s=30), serving("server", "--data-dir", tmp_path / "data") as server,
          new_cgroup(f"kernlight-deaths-{os.getpid()}") as cgroup, contextlib.ExitStack() as stack):
        agent = stack.enter_context(running_agent("--server", server.address, cgroup=cgroup, env=clock.environment))
        wait_for(lambda: agent.metric("capture_connected"), "the agent to hear orders")
        command = ["sh", "-c", f'echo $$ >{cgroup}/cgroup.procs; exec "$@"', "sh", workload, "serve"]
        ranks = [stack.enter_context(piped(command, environment(tmp_path))) for _ in range(19)]
        for rank in ranks:
            launch(rank, 1)
        wait_for(lambda: total(served(server, "gpu")) == 19_000, "every rank's kernel")

        def kill(count):
            for _ in range(count):
                ranks.pop().kill()
            names = "flight_recorder_saves_total", "flight_recorder_saves_skipped_total"
            wait_for(lambda: sum(map(agent.metric, names)) == 19 - len(ranks), "the deaths to be noticed")
            return agent.metric(names[0])

        assert kill(16) == 16
        clock.leap(270)
        assert kill(1) == 16
        clock.leap(40)
        assert kill(2) == 17
