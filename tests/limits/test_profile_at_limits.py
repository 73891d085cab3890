"""`kernlight profile`, self-start and the bundle for a real GPU, past the limits that their pages state."""

import os
import shutil
import subprocess

import pytest

from caps import capped
from gpu_bundle import SOURCE, log, run_on_standin, unpack
from harness import BUILD, kernlight
from profile_rig import injections, run, self_start, verdicts


@pytest.fixture(autouse=True)
def caps():
    with capped(memory_mb=100, cpu_s=30):
        yield


def test_the_frequency_ends_at_5000(tmp_path):
    kernlight("profile", "--no-bpf", "--sampling-frequency", 5000, "true", cwd=tmp_path)
    assert "5000" in kernlight("profile", "--sampling-frequency", 5001, "true", cwd=tmp_path, status=2).stderr


def test_numbered_names_end_at_100000(tmp_path):
    for number in range(1, 100_000):
        os.mknod(tmp_path / f"report{number}.klight")
    assert "wrote report100000.klight" in kernlight("profile", "--no-bpf", "true", cwd=tmp_path).stderr
    refusal = kernlight("profile", "--no-bpf", "-f", "true", "touch", "ran", cwd=tmp_path, status=2).stderr
    assert "every %n is taken, up to report100000.klight" in refusal and not (tmp_path / "ran").exists()
    shutil.rmtree(tmp_path)


def test_a_self_started_process_name_has_15_bytes(tmp_path):
    program = shutil.copy("/bin/true", tmp_path / ("long-name-" * 15))
    run(tmp_path, self_start(tmp_path, "long", "-o {PROCESS_NAME}"), program)
    assert (tmp_path / "long-name-long-.klight").exists()


@pytest.mark.parametrize("start, verdict", [((256 << 10) - 7, "matched"), ((256 << 10) - 5, "no match")])
def test_the_pattern_sees_256_kib_and_the_log_has_2_kib(tmp_path, start, verdict):
    filler = ["x" * 65535] * 3
    words = "true", *filler, "x" * (start - 5 - 3 * 65536) + "needle", *filler * 5
    run(tmp_path, self_start(tmp_path, "needle"), *words)
    seen, text = verdicts(tmp_path, status=int(verdict != "matched"))[0]
    assert seen == verdict and text == ("true " + "x" * 2048)[:2048] + "..."


@pytest.mark.parametrize("size, verdict", [(4000, "matched"), (100_000, "pattern too slow")])
def test_a_pattern_that_needs_megabytes_counts_as_no_match(tmp_path, size, verdict):
    run(tmp_path, self_start(tmp_path, "^true (a|b)*$"), "true", "a" * size)
    assert verdicts(tmp_path, status=int(verdict != "matched"))[0][0] == verdict


def test_five_of_the_closest_are_shown_and_a_short_process_shows_none(tmp_path):
    script = "for n in $(seq 50); do /bin/true $n; done"
    assert not run(tmp_path, self_start(tmp_path, "never"), "bash", "-c", "/bin/true; :").stderr
    run(tmp_path, self_start(tmp_path, "never"), "sh", "-c", script)
    assert injections(tmp_path, status=1).stderr.count("closest:") == 5


def test_a_long_pattern_matches_whole_and_is_logged_in_part(tmp_path):
    pattern = "never|" * 1000 + "true"
    run(tmp_path, self_start(tmp_path, pattern), "true")
    assert verdicts(tmp_path)[0][0] == "matched"
    assert (tmp_path / "log/matched.log").read_text().split("\t")[3] == pattern[:512] + "..."


@pytest.mark.parametrize("file_bytes, has_log", [(4 << 20, True), ((4 << 20) - 1, False)])
def test_there_is_no_log_under_a_file_size_limit_of_4_mib(tmp_path, file_bytes, has_log):
    settings = [f"{name}={value}" for name, value in self_start(tmp_path, "never").items()]
    run(tmp_path, {}, "prlimit", f"--fsize={file_bytes}", "env", *settings, "true")
    assert (tmp_path / "log").exists() == has_log


def test_a_check_that_runs_out_of_time_fails_and_the_run_ends(tmp_path):
    result = run_on_standin(unpack(tmp_path), tmp_path, "copies", PATIENCE="0", STANDIN_HUNG_FLUSH="1")
    assert result.returncode == 1 and "FAIL copies: " in result.stdout
    assert "out of time" in log(tmp_path, "copies.err")


def test_a_bundle_of_40_mib_is_refused(standin, tmp_path):
    for name in "tests", "target.sh", "bundle-parts", "libkernlight-preload.so":
        (tmp_path / name).symlink_to(BUILD / name)
    (tmp_path / "ballast").write_bytes(bytes(40 << 20))
    library = "libkernlight.so"
    subprocess.run(["objcopy", "--add-section", "ballast=ballast", BUILD / library, library], cwd=tmp_path, check=True)
    result = subprocess.run([SOURCE / "make-bundle", tmp_path], capture_output=True, text=True)
    assert result.returncode == 1 and "must stay under 40" in result.stderr


def test_between_captures_a_reader_asks_for_19_hz(tmp_path, server):
    variables = self_start(tmp_path, "printenv", "--sampling-frequency 5000", KERNLIGHT_SERVER=server.address)
    assert run(tmp_path, variables, "printenv", "KERNLIGHT_READER_WANTS").stdout == "19:0\n"
