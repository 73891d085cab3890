"""`record` while a pid is reused, the clock is set, and the disk fills. tests/kernels sets a real clock."""

import subprocess

import pytest

from agent_rig import fill_disk, small_disks
from cpu_harness import SHAPES, WORKLOADS, read_until
from fault_rig import OWN_PIDS, SkewedClock, as_pid
from gpu_rig import SAXPY, Recording, end, launch, piped
from harness import KERNLIGHT, folded, total, wait_for


@pytest.mark.bpf
def test_each_holder_of_a_pid_keeps_its_own_stacks_and_gpu_time(standin):
    python = "import time\ndef own():\n while time.thread_time() < 0.15: sum(range(999))\nown()"
    holders = [(SHAPES, "plain", 0.1), ("/usr/bin/python3", "-IS", "-c", python), (standin.workload, "ratio"),
               (WORKLOADS / "shapes-bare", "large", 0.1), (standin.workload, "ratio")]
    script = "\n".join(as_pid(5000, *holder) for holder in holders)
    command = [*OWN_PIDS, KERNLIGHT, "record", "-F", "499", "-o", standin.file, "--", "sh", "-c", script]
    subprocess.run(command, env=standin.environment(), check=True, timeout=120)
    where = standin.file, "--where", '{pid="5000"}'
    stacks = folded(*where)
    own = {"shapes": ["plain", "leaf"], "python3": ["<module>", "own"], "shapes-bare": ["large", "leaf"]}
    for process, chain in own.items():
        assert total(stacks, process, *chain) == total(stacks, *chain) > 0
    assert total(folded(*where, "--type", "gpu"), "gpu-workload", "ratio", SAXPY) == 2 * 4_000_000


def test_a_clock_that_is_set_ends_the_batch_and_loses_nothing(standin, tmp_path):
    clock = SkewedClock(tmp_path)
    command = [KERNLIGHT, "record", "--no-bpf", "-o", standin.file, "--", "env", "-u", "LD_PRELOAD", standin.workload,
               "serve"]
    with piped(command, {**standin.environment(), **clock.environment}, stderr=subprocess.PIPE) as recorder:
        for seconds, words in (7200, "set forward by about"), (-86400, "set back by about 26 h"):
            launch(recorder, 10)
            clock.put_ahead(seconds)
            read_until(recorder.stderr, words)
        launch(recorder, 10)
        end(recorder)
        assert "2 jumps in time" in recorder.stderr.read()
    assert total(Recording(standin.file).stacks, SAXPY) == 30_000


@pytest.mark.bpf
def test_a_disk_that_fills_in_the_middle_of_a_batch_keeps_those_before(standin, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    with small_disks({disk: "1m", "/dev/shm": "4k"}) as (entering, outside):
        # Rings are not files, so they need no room here.
        fill_disk(outside("/dev/shm/filler"))
        command = [*entering, KERNLIGHT, "record", "--no-bpf", "-o", disk / "out.klight", "--", standin.workload]
        file = outside(disk / "out.klight")
        with piped([*command, "serve"], standin.environment(), stderr=subprocess.PIPE) as recorder:
            launch(recorder, 7)
            query = [KERNLIGHT, "query", file, "--type", "gpu", "--format", "folded"]
            wait_for(lambda: subprocess.run(query, capture_output=True).stdout.endswith(b" 7000\n"), "the kernels")
            fill_disk(outside(disk / "filler"))
            launch(recorder, 20_000)
            assert "No space left on device" in read_until(recorder.stderr, "the recording has stopped")
            launch(recorder, 1)
            recorder.stdin.close()
            assert recorder.wait(timeout=60) == 1
        assert total(Recording(file).stacks) >= 7000
