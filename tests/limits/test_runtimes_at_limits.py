"""The limits that docs/reference/runtimes.md states, each passed by a real program."""

import platform
import subprocess
import sys

import pytest

import go_cases
import java_cases
from caps import capped
from cpu_harness import can_make_container, having, user_frames, weight, with_bpf
from harness import folded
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
JIT = """
import ctypes, mmap, os, time
code = mmap.mmap(-1, 4096, flags=mmap.MAP_PRIVATE, prot=7)
start = ctypes.addressof(ctypes.c_char.from_buffer(code))
# Makes a frame, and counts down from a million.
code[:15] = code[64:79] = bytes.fromhex("554889e5 b940420f00 ffc9 75fc 5d c3")
with open(f"/tmp/perf-{os.getpid()}.map", "w") as file:
    file.write(f"{start:x} 40 oldest\\n")
    file.writelines(f"{4096 + 16 * number:x} 8 f\\n" for number in range(2_620_000))
    file.write(f"{start + 64:x} 40 {'n' * 10240}\\n")
def run(offset, seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: ctypes.CFUNCTYPE(None)(start + offset)()
def old(): run(0, 0.5)
def new(): run(64, 0.5)
run(64, 6), old(), new(), time.sleep(2)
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


def test_of_a_perf_map_with_ten_times_the_lines_the_newest_are_kept(tmp_path):
    if platform.machine() != "x86_64" or not can_make_container():
        pytest.skip("needs x86-64, and a /tmp of its own")
    alone = "unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /tmp && exec "$@"', "sh"
    with capped(memory_mb=100, cpu_s=20):
        said = with_bpf(tmp_path, "--", *alone, sys.executable, "-c", JIT).stderr
    stacks = folded(tmp_path / "out.klight")
    assert weight(having(having(stacks, "new"), "n" * 1024)) > 0.3e9
    assert weight(having(having(stacks, "old"), "[generated code]")) > 0.3e9 and not having(stacks, "oldest")
    assert "frames of a runtime have no name" in said
