"""`kernlight profile`: Nsight's options and output names. Delays are in tests/slow."""

import os
import re
import socket
import subprocess
import time

import pytest

from harness import KERNLIGHT, folded, kernlight, total
from profile_rig import PROFILED, cpu_seconds, spans


def profile(folder, *arguments, **options):
    return kernlight("profile", *arguments, cwd=folder, **options)


def files(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.clocked
@pytest.mark.parametrize("options", [
    "-t cuda,nvtx,osrt -f true -y 0 -d 0 -c none -s cpu --python-sampling true --cuda-graph-trace node -o out",
    "--trace=osrt --force-overwrite=true --delay=0 --duration=600 --python-sampling=true "
    "--cuda-graph-trace=graph --output=out",
])
def test_both_spellings_give_python_stacks_and_libc_calls(tmp_path, options):
    (tmp_path / "out.klight").write_text("older")
    result = profile(tmp_path, *options.split(), *PROFILED, "work", "-o", "the-commands-own")
    assert result.stderr.count("\n") == 1 and files(tmp_path) == ["out.klight"]
    assert 0.05 < cpu_seconds(tmp_path / "out.klight", "work", "burn") < 0.15
    assert any("sleep" in span["name"] and span["dur"] >= 20_000 for span in spans(tmp_path / "out.klight"))


@pytest.mark.clocked
@pytest.mark.bpf
def test_with_privilege_bpf_samples_and_times_waits(tmp_path):
    assert "from inside" not in profile(tmp_path, *PROFILED, "work").stderr
    assert cpu_seconds(tmp_path / "report1.klight", "work", "burn") > 0.03
    assert total(folded(tmp_path / "report1.klight", "--type", "off-cpu"), "work") > 0.015e9


def test_what_is_not_asked_for_is_not_recorded(tmp_path):
    profile(tmp_path, "--sample=none", "-t", "osrt", "-o", "waits", *PROFILED, "work")
    unsampled = profile(tmp_path, "--sample=none", "-t", "cuda", "-o", "gpu", *PROFILED, "work")
    assert ": 0 CPU samples" in unsampled.stderr
    assert " off the CPU" not in profile(tmp_path, "--no-bpf", "-t", "none", "-o", "cpu", *PROFILED, "work").stderr
    assert spans(tmp_path / "waits.klight") and cpu_seconds(tmp_path / "cpu.klight", "burn")


def test_output_names_expand_and_folders_are_made(tmp_path):
    name = "%q{JOB}/a b/{PROCESS_NAME}_%{RANK}_%h_%p_100%%_{TIMESTAMP}_{UID}.nsys-rep"
    before = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    result = profile(tmp_path, "--no-bpf", "-o", name, "/bin/sh", "-c", "echo $$; exit 7", status=7,
                     env={**os.environ, "JOB": "llama%p", "RANK": "3"})
    [file] = files(tmp_path)
    start = re.escape(f"llama%p/a b/sh_3_{socket.gethostname()}_{result.stdout.strip()}_100%_")
    timestamp = re.fullmatch(start + r"(.{15})_[0-9a-f]{16}\.klight", file)[1]
    assert before <= timestamp <= time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    assert f"cannot write Nsight's format, so the file is {file}" in result.stderr


def test_numbers_and_uids_never_meet_an_earlier_file(tmp_path):
    for flags in [], [], ["-o", "u/{UID}"], ["-o", "u/{UID}"]:
        profile(tmp_path, "--no-bpf", *flags, "true")
    assert files(tmp_path)[:2] == ["report1.klight", "report2.klight"] and len(files(tmp_path)) == 4


@pytest.mark.parametrize("options, status, words", [
    ("-o there", 2, "there.klight exists: add --force-overwrite true"),
    ("-o there.nsys-rep --force-overwrite false", 2, "there.klight exists"),
    ("-o there.klight/x", 1, "cannot write there.klight/x.klight: Not a directory"),
    ("-o %q{NO_SUCH_NAME}", 2, "NO_SUCH_NAME, which is not set"),
    ("-o %q{HOME", 2, "no }"),
    ("-o {PROCESS}", 2, "cannot expand '{PROCESS}'"),
    ("-o folder/", 2, "names no file"),
    ("--tarce=cuda", 2, "no flag --tarce"),
    ("-t cuda,nvxt", 2, "cannot hold 'nvxt'"),
    ("--force-overwrite", 2, "cannot be 'touch': give true or false"),
    ("--delay soon", 2, "--delay cannot be 'soon'"),
    ("-c nvtx", 2, "give cudaProfilerApi or none"),
    ("-c cudaProfilerApi -y 5", 2, "give only one"),
    ("-c cudaProfilerApi -t osrt", 2, "add cuda"),
    ("--cuda-graph-trace=nodes", 2, "give graph or node"),
    ("-s system-wide", 2, "give process-tree or none"),
    ("-s none -t none", 2, "nothing to record"),
    ("--start-later=true", 2, "not supported"),
    ("-e NAME", 2, "A=B,C=D"),
    ("--label pid=1", 2, "cannot set 'pid'"),
])
def test_a_mistake_is_answered_before_the_workload_runs(tmp_path, options, status, words):
    (tmp_path / "there.klight").write_text("precious")
    assert words in profile(tmp_path, "--no-bpf", *options.split(), "touch", "ran", status=status).stderr
    assert files(tmp_path) == ["there.klight"] and (tmp_path / "there.klight").read_text() == "precious"


def test_two_profiles_never_write_one_file(tmp_path):
    flags = "--no-bpf", "-f", "true", "-o", "out"
    with subprocess.Popen([KERNLIGHT, "profile", *flags, *PROFILED, "phases"], cwd=tmp_path, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE) as first:
        first.stdout.readline()
        assert "another profile is being written" in profile(tmp_path, *flags, "true", status=1).stderr
    assert first.returncode == 0 and cpu_seconds(tmp_path / "out.klight", "too_late")


def test_other_options_of_nsys_are_honoured_or_get_a_notice(tmp_path):
    options = "-w true -x true --kill none --stats=true --cuda-memory-usage true -t cublas,osrt -e A=1,B=2"
    result = profile(tmp_path, *options.split(), "--capture-range-end=repeat", "sh", "-c", "echo $A$B")
    assert result.stdout == "12\n"
    assert sorted(re.findall(r"^kernlight: (--[\w-]+)", result.stderr, re.M)) == [
        "--capture-range-end", "--cuda-memory-usage", "--stats", "--trace"]


def test_a_workload_that_ends_before_the_delay_says_so(tmp_path):
    result = profile(tmp_path, "--no-bpf", "--delay=600", "sh", "-c", "exit 5", status=5)
    assert re.search("nothing was written: sh ended after .*, before the --delay", result.stderr)
    assert not files(tmp_path)


def test_a_missing_command_leaves_no_file(tmp_path):
    assert "cannot run 'no-such-command'" in profile(tmp_path, "--no-bpf", "no-such-command", status=127).stderr
    assert not files(tmp_path)
