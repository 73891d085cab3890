"""What must hold for every version of HotSpot."""

import subprocess
from pathlib import Path

import pytest

from cpu_harness import SCRIPTS, assert_whole
from harness import total
from runtime_cases import assert_mostly_under, assert_three_to_one, marked_line, places

DEBIAN = Path("/usr/lib/jvm/java-17-openjdk-amd64")
SOURCE = SCRIPTS / "java/Calls.java"
MAIN = ["JavaMain", "[call_stub]", "Calls.main"]
HEAVY, LIGHT = ([*MAIN, "Calls.ratio", f"Calls.{name}", "Calls.inlined", "Calls.spin"] for name in ("heavy", "light"))


def build(folder, compiler="gcc"):
    if not (DEBIAN / "bin/javac").exists():
        pytest.skip("needs openjdk-17-jdk-headless")
    subprocess.run([DEBIAN / "bin/javac", "--release", "11", "-d", folder, SOURCE], check=True)
    subprocess.run([compiler, "-O2", "-shared", "-fPIC", f"-I{DEBIAN}/include", f"-I{DEBIAN}/include/linux", "-o",
                    folder / "libcalls_jni.so", SOURCE.with_name("jni.c")], check=True)
    folder.chmod(0o755)
    return folder


def cases(version):
    """The collector may lag while the JVM starts, and can read nothing once it has ended: short cases come between."""
    short = ["tiny", "copies", "jni", "unloading", "deoptimised", *["virtual"] * (version >= 21)]
    return [0.15, "ratio", "ratio", *short, "ratio", "ratio"]


class JavaChecks:
    """Of the fixture `stacks`, recorded in `folder` from the cases of `version`."""

    def test_two_callers_come_out_three_to_one(self, stacks):
        assert_three_to_one(stacks, HEAVY, LIGHT)

    def test_inlined_methods_have_their_own_lines(self, stacks, folder):
        for name in "spin", "inlined", "heavy", "light":
            assert ("java", "Calls.java", marked_line(SOURCE, name)) in places(folder / "out.klight", f"Calls.{name}")
        assert {file for _, file, _ in places(folder / "out.klight", "java.lang.reflect.Method.invoke")} == {
            "java/lang/reflect/Method.java"}

    def test_half_built_frames_and_stubs_lead_to_their_callers(self, stacks):
        assert_mostly_under(stacks, "Calls.callEach", [*MAIN, "Calls.tiny", "Calls.repeat", "Calls.callEach"], 0.98)
        assert total(stacks, "Calls.callEach", "[vtable chunks]")
        copying = [stack for stack in stacks if stack[0][-1].startswith("[") and "copy" in stack[0][-1]]
        assert total(copying, *MAIN, "Calls.copies", "Calls.repeat") > 0.05e9
        assert_whole(copying, 0.95)

    def test_calls_go_into_c_the_kernel_and_back(self, stacks):
        into_c = [*MAIN, "Calls.jni", "Calls.throughC", "Java_Calls_throughC"]
        assert_mostly_under(stacks, "Calls.calledBack", [*into_c, "[call_stub]", "Calls.calledBack"])
        assert total(stacks, *into_c, "vfs_read_[k]")

    def test_a_deoptimised_frame_keeps_its_line(self, stacks, folder):
        assert_mostly_under(stacks, "Calls.afterDeoptimising", [*MAIN, "Calls.deoptimised", "Calls.assumesOneShape"])
        line = marked_line(SOURCE, "deoptimised")
        assert places(folder / "out.klight", "Calls.assumesOneShape") == {("java", "Calls.java", line)}

    def test_a_class_is_not_named_after_one_that_was_unloaded(self, stacks):
        assert_mostly_under(stacks, "Plugin0.run", [*MAIN, "Calls.first"], 0.9)
        assert_mostly_under(stacks, "Plugin1.run", [*MAIN, "Calls.second"], 0.9)

    def test_a_virtual_thread_stands_on_its_carrier(self, stacks, version):
        if version < 21:
            pytest.skip("there are none before Java 21")
        carrier = ["java.util.concurrent.ForkJoinWorkerThread.run", "jdk.internal.vm.Continuation.run"]
        assert_mostly_under(stacks, "Calls.onVirtualThread", [*carrier, "Calls.onVirtualThread"], 0.9)
