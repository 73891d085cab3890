"""Letting go of CUPTI and taking it again, on the stand-in. tests/slow has what takes longer to show."""

import signal
import struct
import subprocess

import pytest

from cpu_harness import read_until
from gpu_rig import PAUSE, PAUSED, RESUME, TRACING, Recording, Ring, child_of, end, tell
from harness import kernlight, total, wait_for


def test_another_profiler_takes_a_whole_trace_during_a_pause(standin):
    with standin.recorder("--no-bpf", "--", standin.steady) as process:
        tell(process, "launch", 1000)
        ring = Ring(child_of(process))
        process.send_signal(PAUSE)
        ring.await_mode(PAUSED)
        assert tell(process, "start_rival") == 0
        tell(process, "launch", 7000)
        assert tell(process, "stop_rival") == 7000
        assert tell(process, "unsubscribe_rival") == 0
        process.send_signal(RESUME)
        ring.await_mode(TRACING)
        tell(process, "launch", 2000)
        end(process)
    recording = Recording(standin.file)
    assert total(recording.stacks, "main", "launch") == total(recording.stacks) == 3_000_000
    assert recording.lost("tracing was paused") and len(recording.losses) == 1
    assert not total(recording.select("--type", "gpu-idle"), "[unknown]")


AWAITS_SIGNALS = """
import signal, standin_gpu as gpu
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1, signal.SIGUSR2])
gpu.start()
print("ready", flush=True)
for _ in range(2):
    print(signal.sigwait([signal.SIGUSR1, signal.SIGUSR2]).name, flush=True)
    gpu.kernel("checkpoint", 0.001)
    gpu.synchronize()
"""


@pytest.mark.parametrize("is_recording", [True, False])
def test_a_schedulers_signals_reach_the_command_and_pause_nothing(standin, is_recording):
    flags = [] if is_recording else ["-d", "1ms"]
    command = ["/usr/bin/python3", "-c", AWAITS_SIGNALS]
    with standin.recorder("--no-bpf", *flags, "--", *command, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        if not is_recording:
            read_until(process.stderr, "no longer being recorded")
        for number in [signal.SIGUSR1, signal.SIGUSR2]:
            process.send_signal(number)
            assert process.stdout.readline() == f"{number.name}\n"
        end(process)
    if is_recording:
        recording = Recording(standin.file)
        assert total(recording.stacks, "checkpoint") == 2_000_000 and not recording.losses


def test_tracing_stops_with_no_reader_until_one_comes(standin):
    with standin.injected(standin.steady) as process:
        tell(process, "launch", 2)
        ring = Ring(process.pid)
        ring.age_heartbeat()
        head = ring.word(64)
        tell(process, "launch", 1000)
        assert ring.word(64) == head
        struct.pack_into("q", ring.bytes, 336, ring.word(160))
        ring.await_mode(TRACING)
        tell(process, "launch", 1000)
        wait_for(lambda: ring.word(64) > head, "records")


def test_a_buffer_that_comes_back_is_lent_again_whatever_part_of_it_was_offered(standin):
    with standin.injected(standin.steady) as process:
        buffers = set()
        for _ in range(4):
            tell(process, "launch", 2)
            buffers.add(tell(process, "flush"))
        assert len(buffers) == 1


def test_the_off_switch_leaves_cupti_and_nvtx_alone(standin):
    with standin.injected("env", "KERNLIGHT_DISABLE=1", standin.steady) as process:
        assert tell(process, "start_rival") == 0
        tell(process, "launch", 10)
        assert tell(process, "stop_rival") == 10
    if standin.ranges.exists():
        assert standin.record_command(standin.ranges, KERNLIGHT_DISABLE="1").output == "levels -2 -2\n"


@pytest.mark.parametrize("flag, value", [
    *(("--gpu-stack-budget", value) for value in ["0", "101", "nan", "1x"]),
    *(("--gpu-duty-cycle", value) for value in ["10s", "1m/10s", "10ms/1s"]),
])
def test_a_bad_budget_or_duty_cycle_is_refused(flag, value):
    result = kernlight("agent", "--server", "127.0.0.1:1", flag, value, "--pid", 2**22 - 1, status=2)
    assert f"{flag} cannot be '{value}'" in result.stderr
