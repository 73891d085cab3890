"""Whatever becomes of its reader, a workload that forks, loads, signals and churns prints and exits as if alone."""

import contextlib
import functools
import os
import select
import shutil
import signal
import subprocess

import pytest

from cpu_harness import UNHARMED
from gpu_rig import PAUSE, PAUSED, RESUME, TRACING, Ring, Standin, child_of
from harness import BUILD, KERNLIGHT, ROOT, folded, total

STORMS = BUILD / "tests/storms"
ROUNDS, TURNS = 6, int(os.environ.get("KERNLIGHT_STORM_TURNS", 25))
PATIENCE_S = 300
NAMES = "signals launches launches modules threads libraries forks pipes".split()
ALONE = "raging\n" * ROUNDS + "".join(f"{name} ended\n" for name in NAMES) + "status 42\n"


def sanitized(name, has_shim):
    library = STORMS / f"lib{name}.so"
    runtime = subprocess.check_output(["cc", "-print-file-name=libtsan.so"], text=True).strip()
    # Its shadow memory has fixed places.
    return ["setarch", "-R", "env", f"LD_PRELOAD={f'{library}:' * has_shim}{runtime}", *["STORM_SHIM=1"] * has_shim,
            f"CUDA_INJECTION64_PATH={library}", f"NVTX_INJECTION64_PATH={library}",
            f"TSAN_OPTIONS=die_after_fork=0:atexit_sleep_ms=0:suppressions={ROOT}/tests/storms/suppressions",
            STORMS / "storm"]


WAYS = {
    "library": lambda: ["env", "-u", "LD_PRELOAD", STORMS / "storm", "unsanitized"],
    "shim": lambda: [STORMS / "storm", "unsanitized"],
    "library-tsan": functools.partial(sanitized, "sound", False),
    "shim-tsan": functools.partial(sanitized, "sound", True),
}


def spared(reader, number):
    pass


def killed(reader, number):
    if number == 1:
        reader.kill()


def stopped(reader, number):
    if number == 1:
        reader.send_signal(signal.SIGSTOP)


def stopped_and_continued(reader, number):
    reader.send_signal(signal.SIGCONT if number % 2 else signal.SIGSTOP)


def paused_and_resumed(reader, number):
    shell = child_of(reader)
    with open(f"/proc/{shell}/task/{shell}/children") as children:
        ring = Ring(int(children.read()))
    reader.send_signal(RESUME if number % 2 else PAUSE)
    ring.await_mode(TRACING if number % 2 else PAUSED)


@pytest.fixture
def standin(tmp_path):
    if not (STORMS / "storm").exists():
        pytest.skip("needs NVIDIA's headers, NVTX's among them, and `make test-storms`")
    return Standin(BUILD / "tests/standin", tmp_path)


def weather(standin, command, fate=spared, is_recorded=True):
    """All that the storm wrote, and then its status: a shell tells that, since the reader may be gone."""
    recorder = [KERNLIGHT, "record", "--no-bpf", "--pc-sampling", "-F", "1000", "-o", standin.file, "--"] * is_recorded
    shell = ["sh", "-c", '"$@" 2>&1; echo "status $?"', "sh"]
    with subprocess.Popen([*recorder, *shell, *command], env=standin.environment(), stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, bufsize=0, start_new_session=True) as reader:
        lines = []

        def read_until(start):
            while not lines or not lines[-1].startswith(b"status"):
                assert select.select([reader.stdout], [], [], PATIENCE_S)[0], f"the storm hangs after {lines}"
                lines.append(reader.stdout.readline() or b"status unknown")
                if lines[-1].startswith(start):
                    return True

        try:
            for number in range(ROUNDS):
                # While the reader is stopped, each child that has the shim waits 2 s at its exit.
                reader.stdin.write(bytes([1 if fate in (stopped, stopped_and_continued) and number else TURNS]))
                if not read_until(b"raging"):
                    break
                fate(reader, number)
            reader.stdin.close()
            read_until(b"status")
            reader.send_signal(signal.SIGCONT)
            reader.wait(PATIENCE_S)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(reader.pid, signal.SIGKILL)
    return b"".join(lines).decode()


def test_alone(standin):
    assert weather(standin, [STORMS / "storm", "unsanitized"], is_recorded=False) == ALONE


@pytest.mark.parametrize("fate", [spared, killed, stopped, stopped_and_continued, paused_and_resumed])
@pytest.mark.parametrize("way", WAYS)
def test_the_workload_is_as_it_is_alone(standin, way, fate):
    output = weather(standin, WAYS[way](), fate)
    assert output == ALONE, output
    if fate is killed:
        return
    assert total(folded(standin.file, "--type", "gpu"), "launches", "saxpy")
    if "shim" in way:
        assert total(folded(standin.file), "pipes") and total(folded(standin.file, "--type", "off-cpu"), "forks")


@pytest.mark.parametrize("glibc", ["this", "before 2.35"])
def test_loads_that_fail_while_threads_start(standin, tmp_path, glibc):
    for name in "kernlight", "libkernlight-preload.so", "libkernlight.so":
        shutil.copy(BUILD / name, tmp_path)
    if glibc != "this":
        library = tmp_path / "libkernlight.so"
        library.write_bytes(library.read_bytes().replace(b"_dl_find_object", b"_dl_find_absent"))
    command = [UNHARMED, "failing_loads", "10", standin.libraries / "libunloadable.so"]
    subprocess.run([tmp_path / "kernlight", "record", "--no-bpf", "-o", standin.file, "--", *command], check=True)
    assert total(folded(standin.file, "--type", "off-cpu"), "nap", "usleep")


@pytest.mark.parametrize("has_shim", [False, True])
def test_a_planted_race_is_reported(standin, has_shim):
    command = sanitized("racy", has_shim)
    command[-1:-1] = ["KERNLIGHT_DISABLE=1"] * has_shim  # so that the race is among the shim's records
    output = weather(standin, command)
    assert "ThreadSanitizer: data race" in output and "budget_spend" in output
