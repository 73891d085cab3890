"""Processes that start their own reader, those that do not match, and the injection log."""

import os
import resource
import shutil
import signal
import subprocess

import pytest

from cpu_harness import SHAPES, WORKLOADS, can_make_container, read_until, running
from harness import BUILD, KERNLIGHT, folded, kernlight, total
from profile_rig import PROFILED, PYTHON, SHIM, as_pid_1, cpu_seconds, injections, run, self_start, verdicts

needs_container = pytest.mark.skipif(not can_make_container(), reason="needs root, to make namespaces")
WORK = " ".join(map(str, [*PROFILED, "work"]))


@pytest.mark.clocked
def test_a_match_and_its_descendants_get_one_file_that_is_whole_at_its_exit(tmp_path):
    script = tmp_path / "launch"
    script.write_text(f"#!/bin/sh\n{WORK}\n{WORK}\n")
    script.chmod(0o755)
    variables = self_start(tmp_path, r"^/bin/sh \./launch --fast$", "--trace osrt -o 'a b/{PROCESS_NAME}'")
    result = run(tmp_path, variables, "bash", "-c", "/bin/true; ./launch --fast; cp a*/launch.klight copy.klight")
    assert 0.1 < cpu_seconds(tmp_path / "copy.klight", "work", "burn") < 0.3
    assert "profiling launch (pid" in result.stderr and "wrote a b/launch.klight" in result.stderr
    seen = sorted(verdict for verdict, _ in verdicts(tmp_path))
    assert seen == [*["descendant"] * 2, "matched", *["no match"] * 3, "output"]
    assert ("output", str(tmp_path / "a b/launch.klight")) in verdicts(tmp_path)


@pytest.mark.clocked
def test_workers_that_retitle_themselves_are_profiled(tmp_path):
    run(tmp_path, self_start(tmp_path, r"profiled\.py workers"), *PROFILED, "workers")
    for worker in "forked_worker", "spawned_worker":
        assert 0.05 < cpu_seconds(tmp_path / "out.klight", worker, "burn") < 0.15


@pytest.mark.parametrize("outer, inner", [("reap", []), ("subreaper", [*PROFILED, "reap"]),
                                          ("subreaper", [*PROFILED, "reap", *PROFILED, "work"])],
                         ids=["a match", "a subreaper that matches", "a subreaper above a match"])
def test_wait_never_sees_the_reader(tmp_path, outer, inner):
    pattern = r"^\S+ -S \S+ work$" if "work" in inner else r"^\S+ -S \S+ reap$"
    run(tmp_path, self_start(tmp_path, pattern), *PROFILED, outer, *inner)
    assert cpu_seconds(tmp_path / "out.klight", "burn") > 0.05


@needs_container
def test_pid_1_never_sees_the_reader(tmp_path):
    run(tmp_path, {}, *as_pid_1(tmp_path, self_start(tmp_path, "reap"), *PROFILED, "reap", *PROFILED, "work"))
    assert cpu_seconds(tmp_path / "out.klight", "work", "burn") > 0.05


@pytest.mark.clocked
@needs_container
@pytest.mark.parametrize("ending", ["exit", "_exit"])
def test_pid_1_that_gets_sigterm_leaves_a_whole_file(tmp_path, ending):
    command = as_pid_1(tmp_path, self_start(tmp_path, "serve"), *PROFILED, "serve", ending)
    with running(*command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as outer:
        read_until(outer.stdout, "serving")
        os.kill(int(open(f"/proc/{outer.pid}/task/{outer.pid}/children").read()), signal.SIGTERM)
        assert "wrote out.klight" in outer.communicate()[1] and outer.returncode == 3
    assert 0.05 < cpu_seconds(tmp_path / "out.klight", "too_late") < 0.15


@needs_container
def test_a_container_in_which_nothing_matched_ends_by_showing_the_closest(tmp_path):
    variables = self_start(tmp_path, r"python3? .*Train\.py")
    del variables["KERNLIGHT_INJECTION_LOG"]
    script = f"/bin/true; /bin/echo {PYTHON} train.py; ls /; /bin/echo python; exit 4"
    result = run(tmp_path, {}, *as_pid_1(tmp_path, {**variables, "TMPDIR": "/"}, "bash", "-c", script), status=4)
    assert result.stderr.startswith(f"kernlight: warning: closest: /bin/echo {PYTHON} train.py")
    assert "no command line matched KERNLIGHT_INCLUDE" in result.stderr


def test_the_log_shows_near_misses_when_asked(tmp_path):
    assert "the injection log is empty" in injections(tmp_path, status=1).stderr
    for word in "eval.py", "train.py", "\x1b[2J\nforged":
        run(tmp_path, self_start(tmp_path, r"\Atrain\.py"), "true", word)
    result = injections(tmp_path, status=1)
    assert result.stderr.splitlines()[1] == "kernlight: warning: closest: true train.py (no match)"
    assert result.stdout.count("\n") == 3 and "\x1b" not in result.stdout


def test_secrets_are_masked_in_the_log_and_still_matched(tmp_path):
    kept = ["--tokenizer", "t5-base", "--max-tokens=512", "--keyword", "cat", "https://example.org/a?b=c"]
    hidden = ["--token", "SESAME", "--api-key=SESAME and SESAME", "--DB_PASSWORD", "SESAME SESAME", "HF_TOKEN=SESAME",
              "wandb.key=SESAME", "postgres://me:SES@SESAME@db/x", "-H", "Authorization: Bearer SESAME",
              '{"secret": "SESAME SESAME"}', "run --password 'SESAME SESAME' --secret SESAME", "hf_" + "SESAME" * 5,
              "https://b/o?X-Amz-Signature=SESAME", "-u", "me:SESAME"]
    run(tmp_path, self_start(tmp_path, "--token SES[A]ME"), "true", *kept, *hidden, "last")
    text = (tmp_path / "log/matched.log").read_text()
    assert "SESAME" not in text and " ".join(kept) in text and "*** last" in text
    assert (tmp_path / "log").stat().st_mode & 0o77 == 0


def test_the_log_is_bounded_and_keeps_its_matches(tmp_path):
    script = f"/bin/true the-one; for i in $(seq 600); do /bin/true $i {'x' * 3000}; done"
    (tmp_path / "script").write_text(script)
    run(tmp_path, self_start(tmp_path, "the-one"), "sh", "script")
    assert sum(file.stat().st_size for file in (tmp_path / "log").iterdir()) < 1.01 * 2**20
    texts = [text for _, text in verdicts(tmp_path)]
    assert "/bin/true the-one" in texts and any(text.startswith("/bin/true 600 x") for text in texts)
    assert not any(text.startswith("/bin/true 1 x") for text in texts)


@pytest.mark.parametrize("pattern, options, words", [
    ("*echo", "", "KERNLIGHT_INCLUDE '*echo' is invalid at byte 0"),
    ("echo", "--tarce cuda", "KERNLIGHT_PROFILE_ARGS: profile has no flag --tarce"),
    ("echo", "-o 'x", "a quote is never closed"),
    ("echo", "-o x python", "'python' is not an option"),
    ("echo", "-o there", "there.klight exists"),
    ("echo", "-o /proc/x/y", "cannot create /proc/x"),
])
def test_a_wrong_setting_is_told_once_and_harms_nothing(tmp_path, pattern, options, words):
    (tmp_path / "there.klight").write_text("precious")
    script = "/bin/echo a; /bin/echo b; exit 6"
    result = run(tmp_path, self_start(tmp_path, pattern, options), "sh", "-c", script, status=6)
    assert result.stdout == "a\nb\n" and result.stderr.count("\n") == 1 and words in result.stderr
    shown = injections(tmp_path, status=2 if "*" in pattern else 0)
    assert words in shown.stdout + shown.stderr and (tmp_path / "there.klight").read_text() == "precious"


@pytest.mark.parametrize("pattern, matches", [
    (r"(?i)TRUE (?<n>\d{2})\k<n> (?!no)\p{Ll}+ [[:alpha:]]\b", True),
    (r"(*UTF)\p{Script = Greek}", True),
    ("true 1213", False),
])
def test_patterns_are_pcre2(tmp_path, pattern, matches):
    run(tmp_path, self_start(tmp_path, pattern), "true", "1212", "yes", "z", "λ")
    assert (tmp_path / "out.klight").exists() == matches


def test_a_pattern_that_would_take_for_ever_is_given_up(tmp_path):
    run(tmp_path, self_start(tmp_path, r"(\w+)*\d$"), "true", *["a" * 60] * 2000)
    assert verdicts(tmp_path, status=1)[0][0] == "pattern too slow"


def copy_libraries(folder):
    folder.mkdir(parents=True)
    for name in SHIM.name, "libkernlight.so":
        shutil.copy(BUILD / name, folder)
    return folder / SHIM.name


def test_a_missing_executable_is_told_and_harms_nothing(tmp_path):
    result = run(tmp_path, self_start(tmp_path, "echo", shim=copy_libraries(tmp_path / "lib")), "/bin/echo", "fine")
    assert result.stdout == "fine\n" and f"beside it in {tmp_path}/lib" in result.stderr
    assert [verdict for verdict, _ in verdicts(tmp_path)] == ["matched", "failed"]


def test_the_executable_is_found_from_the_shim_and_gets_none_of_the_workloads_libraries(tmp_path):
    shim = copy_libraries(tmp_path / "lib/kernlight")
    (tmp_path / "bin").mkdir()
    shutil.copy(KERNLIGHT, tmp_path / "bin")
    (tmp_path / "libzstd.so.1").write_text("the workload's own")
    run(tmp_path, self_start(tmp_path, "work", shim=shim, LD_LIBRARY_PATH=str(tmp_path)), *PROFILED, "work")
    assert cpu_seconds(tmp_path / "out.klight", "work", "burn")


@pytest.mark.parametrize("pattern", ["echo", "never", "("])
def test_a_process_that_may_write_nothing_anywhere_is_unharmed(tmp_path, pattern):
    def forbid():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
        reading, writing = os.pipe()
        os.close(reading)
        os.dup2(writing, 2)
        os.close(0)

    assert run(tmp_path, self_start(tmp_path, pattern), "/bin/echo", "fine", preexec_fn=forbid).stdout == "fine\n"


@needs_container
def test_a_full_disk_is_told_and_harms_nothing(tmp_path):
    (tmp_path / "full").mkdir()
    variables = self_start(tmp_path / "full", "work", "-o full/out")
    settings = " ".join(f"'{name}={value}'" for name, value in variables.items())
    script = f"mount -t tmpfs -o size=4k none full && head -c 4096 /dev/zero >full/filler && exec env {settings} {WORK}"
    result = run(tmp_path, {}, "unshare", "--mount", "sh", "-c", script)
    assert result.stdout.strip().isdigit() and "No space left on device" in result.stderr


def test_a_static_program_is_unharmed(tmp_path):
    run(tmp_path, self_start(tmp_path, "shapes"), WORKLOADS / f"{SHAPES.name}-bare", "plain", "0.01")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="needs musl-gcc")
def test_a_musl_program_is_logged_and_unharmed_and_says_what_is_missing(tmp_path):
    source = '#include <stdio.h>\nint main(void) { return puts("fine") < 0; }'
    subprocess.run(["musl-gcc", "-xc", "-", "-o", tmp_path / "small"], input=source, text=True, check=True)
    assert run(tmp_path, self_start(tmp_path, "never"), "./small").stdout == "fine\n"
    result = run(tmp_path, self_start(tmp_path, "small"), "./small")
    assert result.stdout == "fine\n" and "they use musl" in result.stderr
    assert [verdict for verdict, _ in verdicts(tmp_path)] == ["no match", "matched", "output"]


def test_labels_come_from_the_environment(tmp_path):
    labels = {"KERNLIGHT_NODE": "gpu-7", "KERNLIGHT_LABEL": "pod=a-0,kind=,job=a"}
    run(tmp_path, self_start(tmp_path, "work", **labels), *PROFILED, "work")
    assert total(folded(tmp_path / "out.klight", "--where", '{node="gpu-7",pod="a-0",job="a"}'), "burn")


def test_nothing_starts_when_disabled_or_for_kernlight_itself(tmp_path):
    run(tmp_path, self_start(tmp_path, "", KERNLIGHT_DISABLE="1"), "true")
    kernlight("--version", cwd=tmp_path, env=self_start(tmp_path, ""))
    assert not list(tmp_path.iterdir())
