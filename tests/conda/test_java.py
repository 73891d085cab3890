"""HotSpot as it comes: Debian's 17, and conda-forge's others."""

import subprocess
import sys
from pathlib import Path

import pytest

from cpu_harness import assert_whole, can_make_container, read_until, running, weight, with_bpf
from harness import ROOT, conda_env, folded, total
from java_cases import DEBIAN, HEAVY, LIGHT, SOURCE, JavaChecks, build, cases
from runtime_cases import assert_mostly_under, assert_three_to_one, marked_line, on_one_cpu, places, record_on_one_cpu

pytestmark = [pytest.mark.bpf, pytest.mark.clocked]

STAND_IN = """
#include <time.h>
const char banner[] = "OpenJDK 64-Bit Server VM (99.0.1+2) for linux-amd64 JRE (99.0.1+2), built on";
void spin(void) { while (clock() < 200000) for (volatile int i = 0; i < 99999; i++); }
"""
LAUNCHER = "void spin(void); int main(void) { spin(); }"


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    return build(tmp_path_factory.mktemp("classes"))


def calls(home, classes, *arguments, flags=()):
    return [home / "bin/java", *flags, "-cp", classes, f"-Djava.library.path={classes}", "Calls", *arguments]


@pytest.fixture(scope="module", params=[21, 25, 11, 17])
def version(request):
    return request.param


@pytest.fixture(scope="module")
def home(version, classes):
    return DEBIAN if version == 17 else conda_env(f"openjdk-{version}", f"openjdk={version}") / "lib/jvm"


@pytest.fixture(scope="module")
def folder(version, tmp_path_factory):
    return tmp_path_factory.mktemp(f"java{version}")


@pytest.fixture(scope="module")
def stacks(version, home, classes, folder):
    return record_on_one_cpu(folder, *calls(home, classes, *cases(version)))


class TestJava(JavaChecks):
    pass


def test_javac(home, tmp_path):
    stacks = record_on_one_cpu(tmp_path, home / "bin/javac", "-d", tmp_path, SOURCE, hz=997)
    compiling = [stack for stack in stacks if any(name.startswith("com.sun.tools.javac.") for name in stack[0])]
    assert total(compiling, "JavaMain", "com.sun.tools.javac.Main.main") > 0.95 * weight(compiling) > 0
    assert_whole(stacks, 0.95)


def test_the_interpreter_alone_in_a_container_that_is_already_running(classes, tmp_path):
    if not can_make_container():
        pytest.skip("needs root, to make a container")
    command = [sys.executable, "-S", ROOT / "tests/container.py", tmp_path, classes, "--",
               *calls(DEBIAN, classes, 600, "ready", "ratio", flags=["-Xint"])]
    with running(*command, stdout=subprocess.PIPE, preexec_fn=on_one_cpu) as container:
        read_until(container.stdout, "ready")
        pid = Path(f"/proc/{container.pid}/task/{container.pid}/children").read_text().strip()
        with_bpf(tmp_path, "-F", 3989, "--pid", pid, "--duration", "2s", preexec_fn=on_one_cpu)
    assert_three_to_one(folded(tmp_path / "out.klight"), HEAVY, LIGHT)
    assert ("java", "Calls.java", marked_line(SOURCE, "light")) in places(tmp_path / "out.klight", "Calls.light")


def test_an_unknown_version_keeps_native_frames_and_says_so_once(tmp_path):
    for source, *flags in [(STAND_IN, "-shared", "-fPIC", "-o", "libjvm.so"),
                           (LAUNCHER, "-L.", "-ljvm", "-Wl,-rpath,$ORIGIN", "-o", "java")]:
        subprocess.run(["gcc", "-x", "c", "-", *flags], input=source, text=True, cwd=tmp_path, check=True)
    result = with_bpf(tmp_path, "-F", 997, "--", tmp_path / "java")
    assert result.stderr.count("1 processes are shown without Java frames: only HotSpot") == 1, result.stderr
    assert_mostly_under(folded(tmp_path / "out.klight"), "spin", ["_start", "main", "spin"])
