"""`kernlight why` on real processes that use the stand-in GPU: each finding provoked, and not provoked."""

import json
import secrets
import shutil
import subprocess
import sys

import pytest

from cpu_harness import SCRIPTS, cpu_limited_cgroup, read_until, running
from gpu_rig import LIBRARY, Standin
from harness import BUILD, KERNLIGHT, ROOT, kernlight, wait_for
from serving import serving

pytestmark = [pytest.mark.bpf, pytest.mark.clocked]
WORKLOAD = SCRIPTS / "troubled.py"


def line_of(comment):
    (number,) = (n for n, line in enumerate(WORKLOAD.read_text().splitlines(), 1) if line.endswith(f"# {comment}"))
    return number


class Job:
    def __init__(self, folder):
        self.folder = folder
        self.file = folder / "job.klight"
        # Installed as a package is, so that its frames are not taken for the workload's own.
        packages = folder / "site-packages"
        packages.mkdir()
        shutil.copy(ROOT / "tests/standin/standin_gpu.py", packages)
        standin = Standin(BUILD / "tests/standin", folder)
        self.environment = standin.environment(PYTHONPATH=str(packages), KERNLIGHT_JOB="test")

    def command(self, name, ranks=1, before=""):
        meeting = f"WORLD_SIZE={ranks} MEETING_FILE={self.folder}/{secrets.token_hex(4)}"
        each = (f"RANK={rank} {meeting} {sys.executable} {WORKLOAD} {name} &" for rank in range(ranks))
        return ["sh", "-c", f"{before}\n{' '.join(each)} wait"]

    def findings(self, *arguments, **options):
        kernlight("record", "-o", self.file, "--", *self.command(*arguments, **options), env=self.environment)
        reply = why(self.file)
        assert reply["window_ns"] > 0.1e9 and not reply["hangs"], reply
        print(kernlight("why", self.file).stdout)
        # On a loaded machine this one is true of any workload, and leaves gaps elsewhere too.
        self.was_contended = any(each["kind"] == "cpu-contention" for each in reply["findings"])
        return {each["kind"]: each for each in reversed(reply["findings"]) if each["kind"] != "cpu-contention"}


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def why(*source):
    return json.loads(kernlight("why", *source, "--json").stdout)


def lead(place):
    assert place["frame"]["file"] == str(WORKLOAD)
    return place["frame"]["line"]


@pytest.mark.parametrize(
    "name, ranks, kind, comment, least, most",
    [
        ("loader", 1, "data-loader", "sleeps", 0.4, 0.65),
        ("spinning_loader", 1, "data-loader", "computes", 0.15, 0.7),
        ("small_kernels", 1, "launch-bound", "launches", 0.15, 1),
        ("sync_each_step", 1, "sync-in-loop", "reads", 0.08, 0.4),
        ("pageable_copies", 1, "pageable-copies", "copies", 0.3, 0.55),
        ("exposed_collectives", 2, "exposed-collectives", "reduces", 0.3, 0.5),
        ("straggler", 2, "straggler", "lags", 0.15, 0.3),
    ],
)
def test_provoked(job, name, ranks, kind, comment, least, most):
    finding = job.findings(name, ranks)[kind]
    assert least < finding["share"] < most
    assert lead(finding["places"][0]) == line_of(comment)
    assert finding["rank"] == ("1" if kind == "straggler" else None)


@pytest.mark.parametrize(
    "name, ranks, kind",
    [
        ("hidden_loader", 1, "data-loader"),
        ("graphed_kernels", 1, "launch-bound"),
        ("rare_sync", 1, "sync-in-loop"),
        ("pinned_copies", 1, "pageable-copies"),
        ("overlapped_collectives", 1, "exposed-collectives"),
        ("even_ranks", 2, "straggler"),
    ],
)
def test_not_provoked(job, name, ranks, kind):
    findings = job.findings(name, ranks)
    assert kind not in findings and (ranks > 1 or job.was_contended or not findings)


@pytest.mark.parametrize("percent", [10, 90])
def test_throttling_is_found_only_where_it_starves_the_gpu(job, percent):
    with cpu_limited_cgroup(percent) as cgroup:
        findings = job.findings("host_work", before=f"echo $$ >{cgroup}/cgroup.procs")
    assert ("cpu-throttling" in findings) == (percent == 10)


def all_have_stalled(*source):
    """The first batches may lack the type, which is an error."""
    asked = ([KERNLIGHT, "query", *source, "--type", "stalled", "--where", f'rank="{rank}"'] for rank in range(3))
    return all(subprocess.run(command, capture_output=True).stdout for command in asked)


def is_whole_hang(*source):
    """Threads and launches are seen to stall at different moments."""
    groups = [group for hang in why(*source)["hangs"] for group in hang["groups"]]
    return len(groups) == 2 and all(group["stuck_ns"] for group in groups) and groups[1]["unfinished"]


def check_hang(hang, odd_line="waits"):
    groups = [(group["ranks"], group["differs"], lead(group["place"])) for group in hang["groups"]]
    assert groups == [(["1"], True, line_of(odd_line)), (["0", "2"], False, line_of("hangs"))]
    assert lead(hang["groups"][1]["unfinished"]) == line_of("hangs") - 1


def record_until(job, condition, *what):
    with running(KERNLIGHT, "record", "-o", job.file, *what, env=job.environment) as recorder:
        wait_for(lambda: all_have_stalled(job.file) and condition(job.file), "every rank to stall")
        recorder.terminate()
        recorder.wait(timeout=60)
    print(kernlight("why", job.file).stdout)
    return why(job.file)["hangs"]


def test_a_recording_ends_in_a_hang(job):
    (hang,) = record_until(job, is_whole_hang, "--", *job.command("hang", 3))
    check_hang(hang)


def test_a_recording_that_begins_after_the_hang_finds_it(job):
    environment = {**job.environment, "CUDA_INJECTION64_PATH": str(LIBRARY)}
    with running(*job.command("hang", 3), env=environment, stdout=subprocess.PIPE) as ranks:
        for _ in range(3):
            read_until(ranks.stdout, "about to hang")
        (hang,) = record_until(job, is_whole_hang, "-p", ranks.pid)
    check_hang(hang, odd_line="last call")
    assert "begins after the hang" in why(job.file)["why_empty"]


def test_an_idle_server_is_no_hang(job):
    assert not record_until(job, all_have_stalled, "--", *job.command("idle_server", 3))


def test_a_hang_is_seen_through_an_agent_and_a_server(job):
    environment = {**job.environment, "CUDA_INJECTION64_PATH": str(LIBRARY)}
    with serving("server", "--data-dir", job.folder / "data") as server:
        with running(*job.command("hang", 3, "read go"), env=environment, stdin=subprocess.PIPE) as ranks:
            flags = ["--server", server.address, "--pid", ranks.pid, "--batch-interval", "1s"]
            flags += ["--data-dir", job.folder / "spool", "--http-address", "off"]
            with running(KERNLIGHT, "agent", *flags, stderr=subprocess.PIPE) as agent:
                read_until(agent.stderr, "sampling at")
                print(file=ranks.stdin, flush=True)
                wait_for(lambda: is_whole_hang("--server", server.address), "the hang")
                print(kernlight("why", "--server", server.address).stdout)
                check_hang(why("--server", server.address)["hangs"][0])
