"""What must hold for every version of Go."""

import os
import subprocess

import pytest

from cpu_harness import SCRIPTS, assert_whole, having, weight
from runtime_cases import assert_mostly_under, assert_three_to_one, marked_line, places, record_on_one_cpu

SOURCE = SCRIPTS / "go"
MAIN = ["runtime.goexit", "runtime.main", "main.main"]
CASES = [0.1, *["callers"] * 6, "clock", "system", "grow", "signals"]
CASES_WITH_C = [0.15, "c", "c", "thread"]
INTO_C = ["runtime.cgocall", "runtime.asmcgocall", "call_back_from_c"]
INTO_GO = ["crosscall2", "runtime.cgocallback", "main.calledBack"]


def environment(**more):
    return {**os.environ, "GOFLAGS": "-buildvcs=false", "GOTOOLCHAIN": "local", "GOPROXY": "off", "CC": "gcc",
            "CGO_ENABLED": "0", **more}


def build(go, program, *flags, **variables):
    subprocess.run([go, "build", "-o", program, *flags], cwd=SOURCE, env=environment(**variables), check=True)
    return program


class GoChecks:
    """Of the fixtures `stacks`, recorded in `folder` from CASES, and `stacks_with_c`, from CASES_WITH_C."""

    def test_two_callers_come_out_three_to_one(self, stacks):
        heavy = [*MAIN, "main.callers", "main.heavy", "main.inlined", "main.work"]
        assert_three_to_one(stacks, heavy, [*MAIN, "main.callers", "main.light", "main.work"])

    def test_inlined_calls_have_their_own_lines(self, stacks, folder):
        source = SOURCE / "main.go"
        for name in "mix", "work", "inlined", "heavy":
            assert ("go", str(source), marked_line(source, name)) in places(folder / "out.klight", f"main.{name}")
        assert_mostly_under(stacks, "main.mix", ["main.work", "main.mix"], 1)

    def test_the_system_stack_leads_back_to_its_goroutine(self, stacks):
        assert_mostly_under(stacks, "runtime.Stack.func1", [*MAIN, "main.system", "runtime.systemstack"], 0.9)
        assert_mostly_under(stacks, "runtime.copystack", ["runtime.goexit", "runtime.morestack"], 0.9)
        assert_mostly_under(stacks, "time.now", [*MAIN, "main.clock", "time.Now"], 0.9)

    def test_a_signal_handler_leads_back_to_what_it_interrupted(self, stacks):
        handled = having(stacks, "runtime.sigtramp")
        assert weight(having(handled, "syscall.Tgkill")) > 0.5 * weight(handled) > 0
        assert_mostly_under(having(handled, "syscall.Tgkill"), "runtime.sigtramp", [*MAIN, "main.signals"], 0.9)

    def test_calls_go_into_c_and_back(self, stacks_with_c):
        stacks = stacks_with_c
        from_go = [stack for stack in stacks if "thread_in_c" not in stack[0]]
        assert_mostly_under(from_go, "spin_in_c", [*MAIN, "main.throughC", *INTO_C], 0.8)
        assert_mostly_under(from_go, "main.work", [*MAIN, *INTO_C, *INTO_GO, *INTO_C, *INTO_GO], 0.8)
        assert_mostly_under(having(stacks, "main.work"), "thread_in_c", ["thread_in_c", *INTO_GO, *INTO_C, *INTO_GO])
        assert_whole(stacks, 0.9)


@pytest.mark.bpf
@pytest.mark.clocked
class GoCases(GoChecks):
    """On this machine. A test module supplies the fixture `go`, the path of that command."""

    cgo_mode = "pie"

    @pytest.fixture(scope="class")
    def folder(self, tmp_path_factory):
        return tmp_path_factory.mktemp("go")

    @pytest.fixture(scope="class")
    def stacks(self, go, folder):
        program = build(go, folder / "stripped", "-ldflags=-s -w")
        return record_on_one_cpu(folder, program, *CASES)

    @pytest.fixture
    def stacks_with_c(self, go, tmp_path):
        program = build(go, tmp_path / "with_c", f"-buildmode={self.cgo_mode}", "-ldflags=-w", CGO_ENABLED="1")
        return record_on_one_cpu(tmp_path, program, *CASES_WITH_C)
