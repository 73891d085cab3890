"""What docs/reference/cpu.md states of stack copies, labels and Ctrl-C; and processes sampled in detail."""

import os
import re
import signal
import subprocess
import sys

import pytest

from agent_rig import running_agent
from caps import capped, capped_server
from cpu_harness import HZ, SHAPES, having, is_cut, read_until, running, weight, with_bpf
from flight_rig import launcher, taking_part
from harness import KERNLIGHT, folded, kernlight, total, wait_for
from leaping import LeapingClock

pytestmark = pytest.mark.bpf


def deep_program(folder, count, frame_bytes):
    """A chain of functions with large frames, which lie too far apart for BPF to learn of two at once."""
    source = "#include <string.h>\n#include <time.h>\n"
    source += "void leaf(void) { while (clock() < 1500000) for (volatile int i = 0; i < 1000000; i++); }\n"
    names = ["leaf", *(f"f{number}" for number in range(count))]
    for callee, name in zip(names, names[1:]):
        source += (f"__attribute__((aligned(65536))) void {name}(void) "
                   f"{{ char room[{frame_bytes}]; memset(room, 1, sizeof(room)); {callee}(); }}\n")
    source += f"int main(void) {{ {names[-1]}(); }}"
    subprocess.run(["gcc", "-fomit-frame-pointer", "-xc", "-o", folder / "deep", "-"], input=source, text=True,
                   check=True)
    return folder / "deep"


def test_a_stack_of_ten_times_a_copy_is_cut_until_its_code_is_known(tmp_path):
    with capped(memory_mb=100, cpu_s=20):
        said = with_bpf(tmp_path, "--", deep_program(tmp_path, 80, 16000)).stderr
    stacks = having(folded(tmp_path / "out.klight"), "leaf")
    reaches = {len(frames) for frames, _ in stacks if is_cut(frames)}
    assert len(reaches) > 10 and "CPU stacks cut" in said and total(stacks, "_start", "main", "f79", "f0", "leaf")


@pytest.mark.skipif(os.cpu_count() > 4, reason="the allowance is for all CPUs, and one thread must pass it")
def test_the_agent_copies_the_stacks_of_15_percent_of_samples(tmp_path):
    """BPF has no room for the process, as in test_collector_at_limits.py, so each sample wants a copy of 120 KiB."""
    script = f"""read -r _; mkfifo {tmp_path}/pipe; exec 3<>{tmp_path}/pipe 4<{tmp_path}/pipe; i=0
        while [ $i -lt 2500 ]; do (exec 3>&-; read -r _ <&4) & i=$((i + 1)); done
        date +%s.%N; {deep_program(tmp_path, 2, 58000)}; date +%s.%N; exec 3>&-; wait"""
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with capped_server(tmp_path) as server, running("sh", "-c", script, **pipes) as shell:
        with running_agent("--server", server.address, "-F", HZ, pid=shell.pid) as agent:
            agent.line("sampling at")
            start, end = map(float, shell.communicate("\n")[0].split())
        said = kernlight("query", "--server", server.address).stderr
        stacks = having(folded("--server", server.address), "leaf")
    # In seconds of samples. It starts with a second's allowance, and 8 MiB.
    allowed = 0.15 * os.cpu_count() * (end - start + 1) * 128 / 116 + 8192 / 116 / HZ
    if allowed > 1.3:
        pytest.skip("the machine gave the workload too little of a CPU to pass the allowance")
    whole = weight([stack for stack in stacks if not is_cut(stack[0])])
    assert 0.5 * allowed < whole / 1e9 < 1.1 * allowed and "CPU stacks cut" in said


def test_names_end_at_15_bytes_and_variables_after_1_mib(tmp_path):
    (program := tmp_path / "a-name-of-twenty-bytes").symlink_to(SHAPES)
    script = ("import os, sys; filler = {f'V{number}': 'x' * 100_000 for number in range(11)}; "
              "os.execve(sys.argv[1], sys.argv[1:], {'RANK': '3', **filler, 'KERNLIGHT_JOB': 'late'})")
    with capped(memory_mb=100, cpu_s=20):
        with_bpf(tmp_path, "--", sys.executable, "-c", script, program, "plain", 0.3)
    where = '{process="a-name-of-twent",thread="a-name-of-twent",rank="3",job=""}'
    assert total(folded(tmp_path / "out.klight", "--where", where), "leaf")


def test_a_shutdown_is_recorded_for_2_s_and_the_command_is_left_to_finish(tmp_path):
    clock = LeapingClock(tmp_path)
    script = f"trap '{SHAPES} plain 0.1; echo stopping' TERM; echo ready; read -r _; read -r _; {SHAPES} ratio 0.1"
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with capped(memory_mb=100, cpu_s=20), running(KERNLIGHT, "record", "-F", HZ, "--", "sh", "-c", script, cwd=tmp_path,
                                                  env=clock.environment, **pipes) as recorder:
        read_until(recorder.stdout, "ready")
        recorder.send_signal(signal.SIGTERM)
        read_until(recorder.stdout, "stopping")
        clock.leap(2)
        read_until(recorder.stderr, "no longer being recorded")
        recorder.communicate("\n")
    stacks = folded(tmp_path / "profile.klight")
    assert total(stacks, "plain", "leaf") and not total(stacks, "ratio")


def test_past_4096_processes_in_detail_the_rest_have_a_loss_in_their_files(tmp_path):
    """A capture takes 1,023 of a node, so it takes five."""
    jobs, each = "abcde", 850
    with capped_server(tmp_path, memory_mb=300, cpu_s=120) as server, launcher(tmp_path) as node:
        for job in jobs:
            node.run(f"sh -c 'for n in $(seq {each}); do KERNLIGHT_JOB={job} sleep 900 & done; "
                     f"touch {tmp_path}/{job}; wait'")
        wait_for(lambda: all((tmp_path / job).exists() for job in jobs), "the processes", 240)
        with taking_part(server.address, node, "crowded") as agent:
            sessions = [kernlight("session", "begin", "--server", server.address, "--where", f'{{job="{job}"}}')
                        .stdout.split()[0] for job in jobs]
            for session in sessions:
                kernlight("session", "start", "--server", server.address, "--session", session)
            wait_for(lambda: re.search(f"at most 4096 processes.* {len(jobs) * each - 4096}$",
                                       agent.page("/metrics")[1], re.M), "the loss")
            # The others have nothing to send, as they only sleep.
            kernlight("session", "end", "--server", server.address, "--session", sessions[-1], "--output-dir", tmp_path)
    files = list((tmp_path / sessions[-1]).rglob("*.klight"))
    assert len(files) == len(jobs) * each - 4096
    assert all("at most 4096 processes" in kernlight("query", file).stderr for file in files[::20])
