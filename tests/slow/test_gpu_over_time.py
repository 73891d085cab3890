"""What takes seconds to show on the stand-in: the agent's idle time, budget and duty cycle, hangs, and memory."""

import contextlib
import re
import signal
import subprocess
from pathlib import Path

import pytest

from gpu_rig import (PAUSE, PAUSED, RESTING, RESUME, TIMELINE, TRACING, Recording, Ring, check_idle, child_of,
                     end, piped, served, tell)
from harness import KERNLIGHT, kernlight, total, wait_for
from serving import serving


@contextlib.contextmanager
def agent_for(workload, folder, *flags):
    with serving("server", "--data-dir", folder / "data") as server:
        command = [KERNLIGHT, "agent", "--server", server.address, "--pid", str(workload.pid)]
        command += ["--data-dir", folder / "spool", "--http-address", "off"]
        with piped([*command, "--batch-interval", "500ms", *flags], None) as agent:
            wait_for(Ring(workload.pid).is_held, "the agent")
            yield agent, server


@pytest.mark.clocked
@pytest.mark.bpf
@pytest.mark.parametrize("how, note", [("sleep", "[host blocked]"), ("spin", "[host busy]")])
def test_the_agent_puts_idle_time_under_the_function_that_starves_the_gpu(standin, tmp_path, how, note):
    with standin.injected(*TIMELINE, "train_when_told", how, "60") as workload:
        assert workload.stdout.readline() == "ready\n"
        with agent_for(workload, tmp_path) as (agent, server):
            end(workload)
            wait_for(lambda: served(server, "gpu-idle"), "idle time from an agent that is still running")
            end(agent, signal.SIGTERM)
            busy_ns = total(served(server, "gpu-busy"))
            assert busy_ns == 60 * 40_000_000
            check_idle(served(server, "gpu-idle"), busy_ns, note, float(workload.stdout.readline()))


@pytest.mark.clocked
@pytest.mark.bpf
def test_over_budget_stacks_are_weighted_and_each_kernels_total_is_exact(standin, tmp_path):
    with standin.injected(standin.steady) as workload:
        tell(workload, "wrap_after", 1000)
        with agent_for(workload, tmp_path) as (agent, server):
            for _ in range(20):
                tell(workload, "pace", 20_000)
                tell(workload, "launch_rare", 777)
                wait_for(Ring(workload.pid).is_drained, "the agent")
            end(workload)
            end(agent, signal.SIGTERM)
            stacks, calls = served(server, "gpu"), served(server, "gpu-calls")
            warnings = kernlight("query", "--server", server.address, "--type", "gpu").stderr
    assert (total(stacks, "saxpy"), total(stacks, "rare")) == (400_000_000, 20 * 777)
    assert total(calls) == 400_020
    assert total(stacks, "heavy") / 400_000_000 == pytest.approx(0.75, abs=0.04)
    assert total(calls, "heavy") / 400_000 == pytest.approx(0.5, abs=0.04)
    [unsampled] = re.findall(r"(\d+) GPU kernels without a stack: .*--gpu-stack-budget", warnings)
    assert int(unsampled) > 200_000


@pytest.mark.bpf
def test_the_agent_traces_in_turns_pauses_and_ignores_a_schedulers_signals(standin, tmp_path):
    with standin.injected(standin.steady) as workload:
        tell(workload, "launch", 2)
        ring = Ring(workload.pid)
        with agent_for(workload, tmp_path, "--gpu-duty-cycle", "2s/4s") as (agent, server):
            for mode, duration_ns in [(RESTING, 0), (TRACING, 111), (RESTING, 5000), (TRACING, 222)]:
                ring.await_mode(mode)
                if duration_ns:
                    tell(workload, "launch_rare", duration_ns)
            for number in [signal.SIGUSR1, signal.SIGUSR2, PAUSE]:
                agent.send_signal(number)
            ring.await_mode(PAUSED)
            tell(workload, "launch_rare", 5000)
            agent.send_signal(RESUME)
            ring.await_mode(TRACING)
            end(agent, signal.SIGTERM)
            assert total(served(server, "gpu"), "rare") == 333
            assert "--gpu-duty-cycle" in kernlight("query", "--server", server.address, "--type", "gpu").stderr


def recording_so_far(standin, *flags):
    query = [KERNLIGHT, "query", standin.file, "--format", "folded", *flags]
    result = subprocess.run(query, capture_output=True, text=True)
    return result.stdout + result.stderr


def test_a_rank_that_never_joins_leaves_a_gap_a_wait_and_a_launch_open(standin, tmp_path):
    with standin.recorder("--no-bpf", "--", *TIMELINE, "hang", tmp_path / "ranks") as process:
        assert process.stdout.readline() == "stuck\n"
        notes = ["[GPU still idle]", "[still in sync]", "[never finished]"]
        wait_for(lambda: all(note in recording_so_far(standin, "--type", "stalled") for note in notes), "the stalls")
        end(process)
    recording = Recording(standin.file)
    waiting, absent = (recording.select("--type", "stalled", "--where", f'{{rank="{rank}"}}') for rank in range(2))
    assert {frames[-1] for frames, _ in waiting} - {"[still blocked]"} == {"[still in sync]", "[never finished]"}
    assert total(waiting, "hang", "synchronize", "cudaDeviceSynchronize", "[still in sync]")
    assert total(waiting, "reduce_gradients", "ncclDevKernel_AllReduce_Sum_f32_RING_LL", "[never finished]")
    assert {frames[-1] for frames, _ in absent} == {"[GPU still idle]", "[still blocked]"}


def test_a_later_profiler_is_survived_and_told_and_a_pause_wins_cupti_back(standin):
    with standin.recorder("--no-bpf", "--", standin.steady) as process:
        tell(process, "launch", 10)
        ring = Ring(child_of(process))
        assert tell(process, "start_rival") == 39
        tell(process, "launch", 1000)
        tell(process, "stop_rival")
        wait_for(lambda: "launches but no records" in recording_so_far(standin, "--type", "gpu"), "the alarm")
        for number, mode in [(PAUSE, PAUSED), (RESUME, TRACING)]:
            process.send_signal(number)
            ring.await_mode(mode)
        tell(process, "launch_rare", 777)
        end(process)
    recording = Recording(standin.file)
    assert total(recording.stacks, "launch_rare", "rare") == 777
    assert recording.lost("launches but no records") == 1
    assert "[never finished]" not in recording_so_far(standin, "--type", "stalled")


@pytest.mark.parametrize("letting_go", ["unsubscribe_rival", "tear_down_rival"])
def test_after_a_profiler_that_stays_subscribed_kernels_come_back_and_stacks_when_it_lets_go(standin, letting_go):
    with standin.recorder("--no-bpf", "--", standin.steady) as process:
        tell(process, "launch", 2)
        ring = Ring(child_of(process))
        process.send_signal(PAUSE)
        ring.await_mode(PAUSED)
        assert tell(process, "start_rival") == 0
        tell(process, "launch", 100)
        assert tell(process, "stop_rival") == 100
        process.send_signal(RESUME)
        ring.await_mode(TRACING)
        tell(process, "launch_rare", 111)
        assert tell(process, letting_go) == 0
        ring.await_flush()
        tell(process, "launch_rare", 222)
        end(process)
    recording = Recording(standin.file)
    assert total(recording.stacks, "[no launch record]", "rare") == 111
    assert total(recording.stacks, "launch_rare", "rare") == 222
    assert total(recording.select("--type", "gpu-busy")) == total(recording.stacks)
    assert recording.lost("resumed without stacks") == 1


def test_a_profiler_that_starts_while_there_is_no_reader_is_left_alone(standin):
    with standin.recorder("--no-bpf", "--", standin.steady) as process:
        tell(process, "launch", 2)
        ring = Ring(child_of(process))
        wait_for(ring.is_held, "the reader")
        process.send_signal(signal.SIGSTOP)
        ring.age_heartbeat()
        assert tell(process, "start_rival") == 0
        process.send_signal(signal.SIGCONT)
        wait_for(lambda: "could not resume" in recording_so_far(standin, "--type", "gpu"), "the reason")
        tell(process, "launch", 100)
        assert tell(process, "stop_rival") == 100
        end(process)


def peak_bytes(pid):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) << 10


def test_memory_is_flat_over_ten_million_launches_in_disorder(standin):
    peaks = []
    with standin.recorder("--no-bpf", "--", standin.steady) as process:
        tell(process, "wrap_after", 5_000_000)
        workload = child_of(process)
        for _ in range(50):
            tell(process, "disorder", 200_000)
            wait_for(Ring(workload).is_drained, "the reader")
            peaks.append((peak_bytes(workload), peak_bytes(process.pid)))
        end(process)
    print([(ours >> 20, readers >> 20) for ours, readers in peaks[::5]])
    assert peaks[-1][0] < peaks[15][0] + (32 << 20)
    # The reader holds the last seconds' work, so its peak follows the launch rate, which follows the machine's load.
    assert peaks[-1][1] < max(1.5 * peaks[24][1], 256 << 20)
    recording = Recording(standin.file)
    assert total(recording.stacks, "main", "disorder", "saxpy") == (9_900_000 - 100) * 1000
    assert total(recording.stacks, "main", "disorder", "rare") == 100 * 100_000_000
    assert recording.lost("launches without a kernel") == 100_000
