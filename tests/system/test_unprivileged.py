"""Recording with no privilege: that it harms no program, times libc calls, and says what it could not see."""

import json
import os
import re
import shutil
import subprocess

import pytest

from cpu_harness import (
    PLUGINS, SCRIPTS, SHAPES, UNHARMED, WORKLOADS, assert_chain, assert_unharmed, assert_whole, can_make_container,
    unprivileged,
)
from harness import BUILD, KERNLIGHT, folded, kernlight, total

SHIM = BUILD / "libkernlight-preload.so"
needs_container = pytest.mark.skipif(not can_make_container(), reason="needs root, to make the container")


def output_of(*command):
    return subprocess.check_output(list(map(str, command)), text=True)


def test_the_shim_needs_nothing_and_offers_nothing_unversioned():
    assert "NEEDED" not in output_of("readelf", "--dynamic", SHIM)
    symbols = [line.split()[-2:] for line in output_of("nm", "--dynamic", SHIM).splitlines()]
    assert not [name for kind, name in symbols if kind == "U"]
    offered = [name for kind, name in symbols if kind == "T"]
    assert [name for name in offered if not re.fullmatch(r"\w+@GLIBC_[\d.]+", name)] == ["__asan_default_options"]


def test_the_shim_alone_loads_nothing():
    assert "libkernlight.so" not in output_of("env", f"LD_PRELOAD={SHIM}", "cat", "/proc/self/maps")


@needs_container
def test_the_container_is_as_restricted_as_a_pod(tmp_path):
    script = "id -u; grep -E '^(Cap(Eff|Bnd)|Seccomp):' /proc/self/status; echo $PPID; df --output=size /dev/shm; " \
             "touch /x 2>&1; unshare --user true 2>&1; true"
    said = unprivileged(tmp_path, "--", "sh", "-c", script, env={**os.environ, "LC_ALL": "C"}).stdout
    assert said.split()[:10] == ["65534", "CapEff:", "0" * 16, "CapBnd:", "0" * 16, "Seccomp:", "2", "1", "1K-blocks",
                                 "65536"]
    assert "Read-only file system" in said and "Operation not permitted" in said


@pytest.mark.parametrize("case, seconds", [
    ("waits", 0.2), ("ignored_signals", 0.05), ("locks", 0.5), ("signals", 0.06), ("execs", 0.2),
    ("small_stacks", 0.1), ("cancellation", 0.2), ("sandbox", 0.1), ("stray_pointer", 0.1),
])
def test_a_program_is_unharmed_while_it_is_sampled(tmp_path, case, seconds):
    assert_unharmed(tmp_path, case, seconds)


def test_a_stale_pointer_in_a_python_frame_is_never_followed_to_a_page_that_has_gone(tmp_path):
    command = "/usr/bin/python3", "-S", SCRIPTS / "stale_pointers.py"
    kernlight("record", "--no-bpf", "-F", 997, "-o", tmp_path / "out.klight", "--", *command)
    assert total(folded(tmp_path / "out.klight"), "spin_with_stale")


def test_sampling_the_usual_way_fails_the_same_check():
    result = subprocess.run([UNHARMED, "waits_with_sigprof", "10"], capture_output=True, text=True)
    assert result.returncode == 1 and "not so" in result.stderr


def test_errno_threads_and_files_are_as_they_would_be_alone(tmp_path):
    command = [UNHARMED, "surroundings", 0.05]
    recorded = kernlight("record", "--no-bpf", "-o", tmp_path / "out.klight", "--", *command)
    assert recorded.stdout == output_of(*command) and "1 threads" in recorded.stdout


@pytest.mark.parametrize("script, status", [("exit 42", 42), ("kill -9 $$", 137), ("kill -33 $$", 161)])
def test_the_status_is_the_commands(tmp_path, script, status):
    unprivileged(tmp_path, "--", "sh", "-c", script, status=status)


@pytest.mark.clocked
def test_blocking_calls_are_off_cpu_time_and_spans(tmp_path):
    said = unprivileged(tmp_path, "--", WORKLOADS / "waits", "kinds").stdout
    seconds = {name: float(value) for name, value in map(str.split, said.splitlines())}
    waits = folded(tmp_path / "out.klight", "--type", "off-cpu")
    assert_whole(waits)
    for function, kind in {"sleeps": "[sleep]", "reads": "[I/O]", "locks": "[lock]"}.items():
        assert total(waits, "_start", "main", function, kind) / 1e9 == pytest.approx(seconds[function], rel=0.1)
    events = json.loads(kernlight("query", tmp_path / "out.klight", "--format", "perfetto").stdout)["traceEvents"]
    reads = [event for event in events if event["ph"] == "X" and event["name"] == "read"]
    reading_us = sum(event["dur"] for event in reads if event["tid"] == event["pid"])
    assert reading_us / 1e6 == pytest.approx(seconds["reads"], rel=0.1)


def compile_shapes(folder, compiler, *flags):
    program = folder / "shapes"
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    subprocess.run([compiler, "-O1", "-D_GNU_SOURCE", SCRIPTS / "shapes.c", *flags, "-o", program], check=True)
    return program


@pytest.mark.parametrize("compiler, flags, words", [
    ("musl-gcc", [], "1 processes not sampled: they use musl"),
    ("gcc", ["-fsanitize=address"], "1 processes not sampled: they run under a sanitizer"),
    ("gcc", ["-fsanitize=address", "-static-libasan"], "1 processes not sampled: they run under a sanitizer"),
], ids=["musl", "asan", "static-asan"])
def test_a_program_that_cannot_be_sampled_runs_and_is_named(tmp_path, compiler, flags, words):
    program = compile_shapes(tmp_path, compiler, *flags)
    result = kernlight("record", "--no-bpf", "-o", tmp_path / "out.klight", "--", program, "brief_threads", 0.02)
    assert words in result.stderr
    alone = subprocess.run(["env", f"LD_PRELOAD={SHIM}", program, "plain", "0"], capture_output=True)
    assert (alone.returncode, alone.stderr) == (0, b"")


def test_a_static_programs_time_is_reported_as_unseen(tmp_path):
    static = WORKLOADS / "shapes-bare"
    assert "the command never loaded" in unprivileged(tmp_path, "--", static, "plain", 0).stderr
    said = unprivileged(tmp_path, "--", "sh", "-c", f"{static} plain 0.2; true").stderr
    assert 200 <= int(re.search(r"(\d+) milliseconds of CPU time not seen", said)[1]) < 300


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to make a program that changes its user")
def test_a_setuid_program_runs_without_a_word(tmp_path):
    program = shutil.copy("/usr/bin/id", tmp_path)
    os.chown(program, 65534, 65534)
    os.chmod(program, 0o4755)
    if output_of(program, "-u") != "65534\n":
        pytest.skip("setuid has no effect here")
    result = kernlight("record", "--no-bpf", "-o", tmp_path / "out.klight", "--", program, "-u")
    assert result.stdout == "65534\n" and "the command never loaded" in result.stderr and "ld.so" not in result.stderr


def test_the_users_preloaded_allocator_stays_and_is_sampled(tmp_path):
    if "libjemalloc.so.2" not in output_of("/sbin/ldconfig", "-p"):
        pytest.skip("needs libjemalloc2")
    environment = {**os.environ, "LD_PRELOAD": "libjemalloc.so.2", "MALLOC_CONF": "background_thread:true,narenas:1"}
    script = f"grep -c jemalloc /proc/self/maps && exec {UNHARMED} locks 0.4 {PLUGINS[0]}"
    kernlight("record", "--no-bpf", "-F", 997, "-o", tmp_path / "out.klight", "--", "sh", "-c", script, env=environment)
    assert total(folded(tmp_path / "out.klight"), "allocate")


def test_the_users_preloaded_library_still_gets_the_calls(tmp_path):
    source = "int usleep(unsigned us) { int puts(const char *); return puts(\"theirs\") < 0; }"
    subprocess.run(["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "theirs.so"], input=source, text=True,
                   check=True)
    environment = {**os.environ, "LD_PRELOAD": str(tmp_path / "theirs.so")}
    result = kernlight("record", "--no-bpf", "--", UNHARMED, "surroundings", 0, env=environment, cwd=tmp_path)
    assert "theirs" in result.stdout


@pytest.mark.clocked
@needs_container
def test_a_descendant_that_is_pid_1_is_sampled_to_its_end(tmp_path):
    command = ["unshare", "--pid", "--fork", SHAPES, "plain", 0.2]
    kernlight("record", "--no-bpf", "-o", tmp_path / "out.klight", "--", *command)
    assert_chain(folded(tmp_path / "out.klight"), ["main", "plain", "leaf"], 0.2)


def test_without_the_shim_the_command_still_runs_and_record_says_why(tmp_path):
    shutil.copy(KERNLIGHT, tmp_path)
    result = subprocess.run([tmp_path / "kernlight", "record", "--no-bpf", "--", "echo", "ran"], cwd=tmp_path,
                            capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "ran\n") and f"{SHIM.name} is neither beside" in result.stderr
