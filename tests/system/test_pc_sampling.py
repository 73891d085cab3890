"""PC sampling on the stand-in. tests/conda/test_pc_lines.py has real cubins."""

import struct

import pytest

from flight_rig import capture, taking_part
from gpu_rig import Ring, check_ratio
from harness import kernlight, total, wait_for
from pc_rig import SAXPY, stalls_in, workload
from serving import serving

SCRIPT = {SAXPY: [[SAXPY, "long_scoreboard", 0x70, 30], [SAXPY, "selected", 0x70, 2], ["helper", "wait", 0x10, 5]]}


@pytest.fixture
def empty_cubin(tmp_path):
    """An ELF header for a GPU, and nothing else."""
    (tmp_path / "empty.cubin").write_bytes(struct.pack("<4s3B9xHH20xQ16x", b"\x7fELF", 2, 1, 1, 2, 190, 64))
    return tmp_path / "empty.cubin"


@pytest.mark.parametrize("command", [["record", "--no-bpf"], ["profile", "--no-bpf", "-f", "true"]])
def test_samples_go_from_launch_to_reason_and_a_bad_cubin_costs_only_its_lines(standin, empty_cubin, command):
    flags = "--pc-sampling", "-o", standin.file
    told = kernlight(*command, *flags, *workload(empty_cubin, SCRIPT), env=standin.environment()).stderr
    assert told.count("PC sampling is on") == 1
    counts, warnings = stalls_in(standin.file, "--where", '{gpu="1"}')
    assert counts == {
        ("heavy", "saxpy", "0x0070", "[long scoreboard]"): 90, ("light", "saxpy", "0x0070", "[long scoreboard]"): 30,
        ("heavy", "saxpy", "0x0070", "[selected]"): 6, ("light", "saxpy", "0x0070", "[selected]"): 2,
        (None, "[no launch record]", "helper", "0x0010", "[wait]"): 20,
    }
    assert "148 PC samples without a source line: the cubin has no function" in warnings


def test_it_is_off_unless_asked_for(standin):
    # The stand-in aborts if it is enabled.
    check_ratio(standin.record("ratio", STANDIN_PC_ERROR=""))
    assert "add --pc-sampling" in kernlight("record", "--type", "gpu-stall", "--", "true", status=2).stderr


@pytest.mark.parametrize("error, words", [(35, "CAP_SYS_ADMIN"), (26, "dcgmi profile --pause"), (999, "error 999")])
def test_a_refusal_is_named_and_the_rest_is_profiled(standin, error, words):
    recording = standin.record("ratio", flags=["--no-bpf", "--pc-sampling"], STANDIN_PC_ERROR=str(error))
    check_ratio(recording)
    assert recording.lost(words) == 1 and len(recording.losses) == 1


@pytest.mark.bpf
def test_a_capture_samples_a_running_process_for_its_window_alone(standin, empty_cubin, tmp_path):
    with serving("server", "--data-dir", tmp_path / "data") as server, \
            standin.injected("env", "RANK=0", *workload(empty_cubin, SCRIPT, "endless")) as process:
        assert process.stdout.readline() == "plain\n"
        with taking_part(server.address, process, "gpu-7"):
            wait_for(Ring(process.pid).is_held, "the agent")
            refusal = kernlight("capture", "--server", server.address, "--pc-sampling", "--last", "1s", status=2)
            taken = capture(server, tmp_path, "--pc-sampling", "--duration", "2s")
            assert total(taken.stacks(0, "gpu-stall"), "step", "heavy", "saxpy", "0x0070", "[long scoreboard]")
            assert [process.stdout.readline(), process.stdout.readline()] == ["sampled\n", "plain\n"]
        assert "gpu-stall" not in str(server.get("status")["types"])
    assert "flight recorders hold no PC samples" in refusal.stderr and taken.manifest["pc_sampling"]
    assert "the cubin has no function" in stalls_in(taken.file(0))[1]
