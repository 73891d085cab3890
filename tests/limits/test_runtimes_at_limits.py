"""The limits that docs/reference/runtimes.md states, each passed by a real program."""

import subprocess

import pytest

import go_cases
import java_cases
from caps import capped
from cpu_harness import having, user_frames
from runtime_cases import record_on_one_cpu

pytestmark = pytest.mark.bpf

NAME = "n" * 3000
DEPTH = 7000
GO = f"""package main
var sink int
//go:noinline
func {NAME}() {{ for i := 0; i < 200000000; i++ {{ sink += i }} }}
//go:noinline
func deep(depth int) {{ if depth > 0 {{ deep(depth - 1) }} else {{ {NAME}() }}; sink++ }}
func main() {{ {NAME}(); deep({DEPTH}) }}
"""
JAVA = f"""class Main {{
    static volatile long sink;
    static void {NAME}() {{ for (long i = 0; i < 50000000; i++) sink = i; }}
    static void deep(int depth) {{ if (depth > 0) deep(depth - 1); else {NAME}(); sink++; }}
    public static void main(String[] none) {{ {NAME}(); deep({DEPTH}); }}
}}"""
JAVASCRIPT = f"""let sink = 0;
function {NAME}() {{ for (let i = 0; i < 200000000; i++) sink = (sink + i) | 0; }}
function deep(depth) {{ if (depth) deep(depth - 1); else {NAME}(); sink++; }}
{NAME}(); deep({DEPTH});
"""


def go(folder):
    (folder / "main.go").write_text(GO)
    subprocess.run(["go", "build", "main.go"], cwd=folder, env=go_cases.environment(), check=True)
    return [folder / "main"]


def java(folder):
    (folder / "Main.java").write_text(JAVA)
    subprocess.run([java_cases.DEBIAN / "bin/javac", "Main.java"], cwd=folder, check=True)
    return [java_cases.DEBIAN / "bin/java", "-cp", folder, "Main"]


def node(folder):
    (folder / "main.js").write_text(JAVASCRIPT)
    return ["node", folder / "main.js"]


@pytest.mark.parametrize("make, prefix, kept", [(go, "main.", 1018), (java, "Main.", 1023), (node, "", 1024)])
def test_a_long_name_is_cut_short_and_a_deep_stack_is_cut_and_marked(make, prefix, kept, tmp_path):
    command = make(tmp_path)
    with capped(memory_mb=200, cpu_s=20):
        stacks = record_on_one_cpu(tmp_path, *command, hz=199)
    names = {name for frames, _ in stacks for name in frames if "n" * 100 in name}
    assert len(names) == 1 and (prefix + NAME[:kept]).startswith(min(names).rstrip("….")) and len(min(names)) > 1000
    deep = [frames for frames, _ in having(having(stacks, *names), prefix + "deep")]
    marked = [frames for frames in deep if frames[1] == "[cut: too deep]"]
    assert marked and all(frames[1].startswith("[cut") for frames in deep)
    assert all(690 < len(user_frames(frames)) <= 1025 for frames in marked)
