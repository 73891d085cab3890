"""Debian's Go, a JIT with a perf map, and what is said of each process's runtime."""

import os
import re
import subprocess
import sys

import pytest

from agent_rig import listed, report, running_agent
from cpu_harness import SCRIPTS, WORKLOADS, can_make_container, read_until, running, with_bpf
from go_cases import GoCases, build
from harness import KERNLIGHT, folded, kernlight, total, wait_for
from runtime_cases import RATIO_HZ, assert_three_to_one, on_one_cpu
from serving import serving

needs_namespaces = pytest.mark.skipif(not can_make_container(), reason="needs to make namespaces")


@pytest.fixture(scope="module")
def go():
    if not os.path.exists("/usr/bin/go"):
        pytest.skip("needs Debian's golang-go")
    return "/usr/bin/go"


@pytest.fixture(scope="module")
def go_program(go, tmp_path_factory):
    return build(go, tmp_path_factory.mktemp("program") / "gopher", "-ldflags=-s -w")


class TestDebiansGo(GoCases):
    cgo_mode = "exe"  # A PIE would have to compile the runtime again.


@pytest.mark.bpf
def test_a_runtime_that_starts_later_gets_its_programs_for_samples_and_waits(go_program, tmp_path):
    """Only the recording of a command loads them all beforehand."""
    def has(kind, *frames):
        command = [KERNLIGHT, "query", tmp_path / "out.klight", "--type", kind, "--format", "folded"]
        lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
        return any("[cut" not in line and all(frame in line for frame in frames) for line in lines)

    script = f"read -r _; {go_program} 600 callers & {sys.executable} {SCRIPTS}/calls.py 600 naps"
    with running("sh", "-c", script, stdin=subprocess.PIPE) as shell, \
            running(KERNLIGHT, "record", "--off-cpu", "-p", shell.pid, "-o", tmp_path / "out.klight",
                    stderr=subprocess.PIPE) as recording:
        read_until(recording.stderr, "recording")
        shell.stdin.close()
        wait_for(lambda: has("cpu", "main.main", "main.heavy") and has("off-cpu", "long_nap", "[sleep]") and
                 has("off-cpu", "runtime.sysmon"), "samples of Go, and waits of Go and Python")


@pytest.mark.bpf
def test_an_unknown_go_keeps_its_native_frames_and_says_so_once(tmp_path):
    """It is marked as Go, and has no table in a format that is known."""
    source = r'''__attribute__((section(".go.buildinfo"))) char mark[64] = "\xff Go buildinf:";
        int main(void) { for (volatile int i = 0; i < 50000000; i++); }'''
    subprocess.run(["gcc", "-xc", "-o", tmp_path / "future", "-"], input=source, text=True, check=True)
    result = with_bpf(tmp_path, "-F", RATIO_HZ, "--", tmp_path / "future")
    assert " 1 processes are shown without Go frames" in result.stderr
    assert total(folded(tmp_path / "out.klight"), "_start", "main")


def record_jit(folder, seconds, before=""):
    """It is pid 1 of a container with a /tmp of its own."""
    script = f"exec 3<{WORKLOADS / 'jit'}; mount -t tmpfs none /tmp; {before} exec /proc/self/fd/3 {seconds}"
    container = ["unshare", "--pid", "--mount", "--fork", "sh", "-c", script]
    with running(KERNLIGHT, "record", "-F", RATIO_HZ, "-o", folder / "out.klight", "--", *container,
                 stdin=subprocess.PIPE, stdout=subprocess.PIPE, preexec_fn=on_one_cpu) as recording:
        read_until(recording.stdout, "ran")
        wait_for(lambda: b"work" in subprocess.run([KERNLIGHT, "query", folder / "out.klight"],
                                                   capture_output=True).stdout, "a batch")
        recording.stdin.close()
        assert recording.wait(timeout=60) == 0
    return folded(folder / "out.klight")


@pytest.mark.bpf
@pytest.mark.clocked
@needs_namespaces
def test_a_jit_in_a_container_is_named_by_its_growing_perf_map(tmp_path):
    stacks = record_jit(tmp_path, 0.5)
    assert_three_to_one(stacks, ["main", "run", "heavy", "shared stub", "work"], ["main", "run", "light", "work"])
    assert total(stacks, "run", "later", "shared stub", "work") > 0.05e9


@pytest.mark.bpf
@needs_namespaces
def test_a_perf_map_of_another_user_is_not_believed(tmp_path):
    stacks = record_jit(tmp_path, 0.1, "chmod 755 /tmp; : >/tmp/perf-1.map; chown 1234 /tmp/perf-1.map;")
    assert total(stacks, "run", "[generated code]", "work") and not total(stacks, "heavy")


@pytest.mark.bpf
def test_the_agents_list_and_doctor_give_each_process_its_runtime_and_whole_stacks(go, go_program, tmp_path):
    version = re.search(r"go(\d[\d.]*)", subprocess.check_output([go, "version"], text=True))[1]
    script = f"{go_program} 600 callers & /usr/bin/python3 -c 'while 1: pass' & sh -c 'while :; do :; done' & wait"
    with (serving("server", "--data-dir", tmp_path) as server, running("sh", "-c", script) as family,
          running_agent("--server", server.address, "-F", 499, "--batch-interval", "500ms", pid=family.pid)):
        local = kernlight("doctor", "--processes", "--pid", family.pid).stdout
        [agent] = wait_for(lambda: [each for each in listed(server) if each["processes"]], "a report of processes")
        remote = kernlight("doctor", "--agents", "--server", server.address).stdout
    assert re.search(rf"^ *\d+  gopher +Go {version} +(9\d|100)\.\d% of \d+ stacks whole$", local, re.M), local
    assert re.search(r"python3 +Python 3\.\d+ ", local) and re.search(r"sh +native ", local), local
    assert any(process["whole_stacks"] for process in agent["processes"])
    for process in agent["processes"]:
        assert process["runtime"].split()[0] == {"gopher": "Go", "python3": "Python", "sh": "native"}[process["name"]]
        assert process["whole_stacks"] <= process["stacks"]
        assert re.search(rf"process: +{process['pid']}  {process['name']} +{process['runtime']} ", remote), remote


def test_a_report_has_a_bounded_list_of_processes(tmp_path):
    with serving("server", "--data-dir", tmp_path) as server:
        assert "32 processes" in report(server, 413, id="a", processes=[{}] * 33)
        report(server, id="a", processes=[{"pid": -1, "runtime": "x" * 999, "more": 1}, None], processes_omitted=7)
        [agent] = listed(server)
    assert agent["processes_omitted"] == 7
    assert agent["processes"][0] == {"pid": 0, "name": "", "runtime": "x" * 256 + "…", "stacks": 0, "whole_stacks": 0}
