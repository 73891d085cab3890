"""`kernlight record` as a command: its statuses, its files, signals, and bad input."""

import gzip
import os
import shlex
import signal
import subprocess

import pytest

from cpu_harness import SHAPES, read_until, running, weight
from harness import KERNLIGHT, folded, kernlight, parse_folded, total, wait_for

bpf = pytest.mark.bpf
# Root without capabilities is refused by the kernel just as a user is, and can still read the build.
WITHOUT_PRIVILEGE = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"] if os.geteuid() == 0 else []


def fails_with(command, status, *words, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=60, **options)
    assert result.returncode == status, result.stderr
    assert len(result.stderr.splitlines()) == 1 and all(word in result.stderr for word in words), result.stderr


@pytest.mark.parametrize("script, status", [("exit 0", 0), ("exit 42", 42), ("kill -9 $$", 137)])
def test_the_status_is_the_commands(tmp_path, script, status):
    kernlight("record", "--", "sh", "-c", script, status=status, cwd=tmp_path)
    assert (tmp_path / "profile.klight").stat().st_size


def test_the_command_is_run_as_it_would_be_alone(tmp_path):
    script = "cat; echo \"$@\"; ulimit -n; ls /proc/$$/fd; exec grep -E 'Sig(Blk|Ign)' /proc/self/status"
    command = ["sh", "-c", script, "sh", "-o", "two words"]
    alone = subprocess.run(command, input="in\n", capture_output=True, text=True)
    assert kernlight("record", "-o", tmp_path / "out.klight", *command, input="in\n").stdout == alone.stdout


@bpf
def test_the_extension_picks_the_format(tmp_path):
    for name in ("out.folded", "out.svg", "out.html", "out.pb.gz"):
        kernlight("record", "-o", tmp_path / name, "--", SHAPES, "plain", 0.2)
    assert total(parse_folded((tmp_path / "out.folded").read_text()), "shapes", "main", "plain", "leaf")
    assert "<svg" in (tmp_path / "out.svg").read_text()
    assert (tmp_path / "out.html").read_text().startswith("<!doctype html>")
    assert b"plain" in gzip.decompress((tmp_path / "out.pb.gz").read_bytes())
    assert len(list(tmp_path.iterdir())) == 4


@pytest.mark.clocked
@bpf
def test_the_command_outlives_the_duration(tmp_path):
    script = f"{SHAPES} plain 3; exit 7"
    result = kernlight("record", "-d", "1s", "-o", tmp_path / "out.klight", "--", "sh", "-c", script, status=7)
    assert "no longer being recorded" in result.stderr
    assert 0 < weight(folded(tmp_path / "out.klight")) < 2.5e9


@pytest.mark.clocked
@bpf
def test_recording_a_pid_ends_with_it(tmp_path):
    with running("sh", "-c", f"read line; exec {SHAPES} plain 0.3", stdin=subprocess.PIPE) as process:
        with running(KERNLIGHT, "record", "-p", process.pid, cwd=tmp_path, stderr=subprocess.PIPE) as recorder:
            read_until(recorder.stderr, "recording")
            process.stdin.close()
            assert recorder.wait(timeout=60) == 0
    assert total(folded(tmp_path / "profile.klight"), "plain", "leaf") > 0.2e9


def cpu_ns(pid):
    return int(open(f"/proc/{pid}/schedstat").read().split()[0])


@bpf
@pytest.mark.parametrize("number, may_lose_ns", [(signal.SIGINT, 0.3e9), (signal.SIGKILL, 2e9)])
def test_a_recording_that_is_stopped_or_killed_opens(tmp_path, number, may_lose_ns):
    with running(SHAPES, "plain", 600) as process:
        with running(KERNLIGHT, "record", "-p", process.pid, cwd=tmp_path, stderr=subprocess.PIPE) as recorder:
            read_until(recorder.stderr, "recording")
            start_ns = cpu_ns(process.pid)
            wait_for(lambda: cpu_ns(process.pid) - start_ns > may_lose_ns + 0.7e9, "the workload to run")
            used_ns = cpu_ns(process.pid) - start_ns
            recorder.send_signal(number)
            assert recorder.wait(timeout=60) == (0 if number == signal.SIGINT else -number)
    assert total(folded(tmp_path / "profile.klight"), "leaf") > used_ns - may_lose_ns


@pytest.mark.clocked
@bpf
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_ctrl_c_ends_the_command_and_finishes_the_file(tmp_path, send):
    script = f"{SHAPES} plain 0.2; echo ready; exec sleep 600"
    with running(KERNLIGHT, "record", "--", "sh", "-c", script, cwd=tmp_path, stdout=subprocess.PIPE) as recorder:
        read_until(recorder.stdout, "ready")
        send(recorder.pid, signal.SIGINT)
        assert recorder.wait(timeout=60) == 128 + signal.SIGINT
    assert total(folded(tmp_path / "profile.klight"), "plain", "leaf") > 0.1e9


@bpf
def test_samples_lost_to_a_stalled_collector_are_counted(tmp_path):
    with running(SHAPES, "deep", 600, 700) as process:
        command = [KERNLIGHT, "record", "-F", 2000, "-p", process.pid]
        with running(*command, cwd=tmp_path, stderr=subprocess.PIPE) as recorder:
            read_until(recorder.stderr, "recording")
            wait_for(lambda: (tmp_path / "profile.klight").stat().st_size, "the first batch")
            recorder.send_signal(signal.SIGSTOP)
            start_ns, ring_ns = cpu_ns(process.pid), max(4, os.cpu_count() * 16) * 2**20 / (700 * 16) / 2000 * 1e9
            wait_for(lambda: cpu_ns(process.pid) - start_ns > min(ring_ns, 3e9) + 0.3e9, "the ring to overflow")
            recorder.send_signal(signal.SIGCONT)
            recorder.send_signal(signal.SIGINT)
            assert "CPU samples lost: the kernel's ring was full" in recorder.stderr.read()
    assert "CPU samples lost" in kernlight("query", tmp_path / "profile.klight").stderr


@pytest.mark.parametrize(
    "arguments, words",
    [
        ([], "nothing to record"),
        (["-a", "--", "true"], "more than one thing"),
        (["--bogus", "--", "true"], "no flag --bogus"),
        (["-F", "0", "--", "true"], "from 1 to 5000"),
        (["-d", "soon", "--", "true"], "such as 500ms"),
        (["--type", "heap", "--", "true"], "one of cpu, off-cpu, gpu"),
        (["--no-bpf", "-p", "1"], "drop --no-bpf"),
        (["-o"], "needs a value"),
    ],
)
def test_wrong_usage(tmp_path, arguments, words):
    fails_with([KERNLIGHT, "record", *arguments], 2, words, cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_flag_from_the_environment_is_named_as_such(tmp_path):
    environment = {**os.environ, "KERNLIGHT_FREQUENCY": "fast"}
    fails_with([KERNLIGHT, "record", "true"], 2, "KERNLIGHT_FREQUENCY cannot be 'fast'", env=environment, cwd=tmp_path)


def test_a_command_that_cannot_run_leaves_the_old_recording(tmp_path):
    (tmp_path / "profile.klight").write_text("earlier")
    fails_with([KERNLIGHT, "record", "--", "no-such-command"], 127, "no-such-command", "spelling", cwd=tmp_path)
    fails_with([KERNLIGHT, "record", "--", "./profile.klight"], 126, "executable", cwd=tmp_path)
    assert (tmp_path / "profile.klight").read_text() == "earlier"


def test_an_unwritable_output_is_found_before_the_command_runs(tmp_path):
    command = [KERNLIGHT, "record", "-o", "missing/out.klight", "--", "touch", "ran"]
    fails_with(command, 1, "missing/", "-o", cwd=tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_is_reported_and_spares_the_command(tmp_path):
    result = kernlight("record", "-o", "/dev/full", "--", "sh", "-c", "sleep 1.5; echo finished", status=1)
    assert "No space left" in result.stderr and result.stdout == "finished\n"
    assert "still opens" not in result.stderr


def test_a_missing_process(tmp_path):
    with running("true") as process:
        process.wait()
    fails_with([KERNLIGHT, "record", "-p", process.pid], 1, f"no process {process.pid}", cwd=tmp_path)


NEED_BPF = [["record", "-a"], ["record", "-p", os.getpid()], ["agent", "--server", "127.0.0.1:1"], ["up"]]


@pytest.mark.parametrize("arguments", NEED_BPF, ids=["all", "pid", "agent", "up"])
def test_without_privilege(tmp_path, arguments):
    fails_with([*WITHOUT_PRIVILEGE, KERNLIGHT, *arguments], 1, "privilege", "sudo", cwd=tmp_path)
    assert not list(tmp_path.iterdir())


@bpf
@pytest.mark.parametrize("arguments", NEED_BPF, ids=["all", "pid", "agent", "up"])
def test_without_btf(tmp_path, arguments):
    script = f"mount -t tmpfs none /sys/kernel/btf && exec {shlex.join(map(str, [KERNLIGHT, *arguments]))}"
    fails_with(["unshare", "--mount", "sh", "-c", script], 1, "BTF", "CONFIG_DEBUG_INFO_BTF", cwd=tmp_path)


@bpf
def test_with_another_namespaces_proc(tmp_path):
    fails_with(["unshare", "--pid", "--fork", KERNLIGHT, "record", "-a"], 1, "--mount-proc", cwd=tmp_path)
