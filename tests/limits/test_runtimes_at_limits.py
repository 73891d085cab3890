"""The limits that docs/reference/runtimes.md states, each passed by a real program."""

import platform
import subprocess
import sys

import pytest

import go_cases
import java_cases
from caps import capped
from cpu_harness import assert_whole, can_make_container, having, user_frames, weight, with_bpf
from harness import folded, total
from runtime_cases import on_one_cpu, record_on_one_cpu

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
JAVA_SPIN = "static void spin(long ns) { for (long end = System.nanoTime() + ns; System.nanoTime() < end;); }"
JAVA_INLINED = f"""class Main {{
    {JAVA_SPIN}
    {" ".join(f"static void m{number}(int n, long ns) {{ m{number + 1}(n, ns); }}" for number in range(89))}
    static void m89(int n, long ns) {{ if (n > 0) top(n - 1, ns); else spin(ns); }}
    static void top(int n, long ns) {{ m0(n, ns); }}
    static void shallow() {{ top(0, 1000000000); }}
    public static void main(String[] none) {{
        for (int i = 0; i < 20000; i++) top(0, 0);
        shallow(); top(30, 1000000000);
    }}
}}"""
CHAIN = 500
# Each loader has its own copy of the methods. All are kept, so that none lacks its name for having been unloaded.
JAVA_FLOOD = f"""import java.net.*; import java.util.*; import java.util.function.*;
public class Main implements LongConsumer {{
    {JAVA_SPIN}
    {" ".join(f"static void f{number}(long ns) {{ f{number + 1}(ns); }}" for number in range(CHAIN))}
    static void f{CHAIN}(long ns) {{ spin(ns); }}
    public void accept(long ns) {{ f0(ns); }}
    static List<LongConsumer> chains = new ArrayList<>();
    static void flood() {{ for (LongConsumer chain : chains.subList(1, chains.size())) chain.accept(5000000); }}
    static void later() {{ chains.get(0).accept(1000000000); }}
    public static void main(String[] folder) throws Exception {{
        URL[] path = {{ new java.io.File(folder[0]).toURI().toURL() }};
        for (int i = 0; i < 400; i++)
            chains.add((LongConsumer) new URLClassLoader(path, null).loadClass("Main").getConstructor().newInstance());
        flood(); Thread.sleep(2000); later(); Thread.sleep(1000);
    }}
}}"""
JAVASCRIPT_FLOOD = f"""
const source = Array.from({{ length: {CHAIN} }}, (_, i) => `function f${{i}}(ms) {{ f${{i + 1}}(ms); }}`);
source.push("function f{CHAIN}(ms) {{ for (const end = performance.now() + ms; performance.now() < end;); }}");
const chains = Array.from({{ length: 200 }}, (_, i) => new Function(`${{source.join("\\n")}} return f0; // ${{i}}`)());
function flood() {{ for (const chain of chains.slice(1)) chain(4); }}
function later() {{ chains[0](1000); }}
flood(); later(); setTimeout(() => chains.length, 1000);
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


def run_java(folder, source, *flags):
    """The stacks, and what `record` said."""
    (folder / "Main.java").write_text(source)
    subprocess.run([java_cases.DEBIAN / "bin/javac", "Main.java"], cwd=folder, check=True)
    return run(folder, java_cases.DEBIAN / "bin/java", "-XX:+UseSerialGC", *flags, "-cp", folder, "Main", folder)


def run(folder, *command):
    with capped(memory_mb=2000, cpu_s=30) as used:
        said = with_bpf(folder, "-F", 499, "--", *command, preexec_fn=on_one_cpu).stderr
    # The command inherits the cap's backstop, which counts its untouched heap.
    assert used.memory_mb < 200
    return folded(folder / "out.klight"), said


def test_of_90_inlined_methods_the_middle_ones_are_left_out(tmp_path):
    flags = ("-Xbatch", "-XX:TieredStopAtLevel=1", "-XX:C1MaxInlineLevel=200",
             "-XX:CompileCommand=quiet", "-XX:CompileCommand=inline,Main::m*", "-XX:CompileCommand=dontinline,*::spin",
             "-XX:CompileCommand=dontinline,Main::top")
    stacks, said = run_java(tmp_path, JAVA_INLINED, *flags)
    expected = ["Main.top", *(f"Main.m{number}" for number in range(90 - 63, 90)), "Main.spin"]
    assert total(stacks, "Main.shallow", *expected) > 0.3e9
    assert not having(having(stacks, "Main.shallow"), "Main.m26")
    assert_whole(having(stacks, "Main.shallow"), 0.9)
    # Few frames, but 31 times 64 functions.
    deep = [stack for stack in having(stacks, "Main.spin") if stack[0].count("Main.top") > 10]
    assert weight([stack for stack in deep if stack[0][1] == "[cut: too deep]"]) > 0.3e9
    assert 1025 - 64 < max(len(user_frames(frames)) for frames, _ in deep) <= 1025 and "CPU stacks cut" in said


def assert_unnamed_for_a_while(stacks, said, unknown, prefix=""):
    """`flood` calls more new functions than are read, and `later` one more chain of them after a rest."""
    flood = having(stacks, unknown)
    assert weight(flood) > 0.2e9 and "frames of a runtime have no name" in said
    assert_whole(flood, 0.9)
    chain = [f"{prefix}f{number}" for number in range(CHAIN)]
    assert total(stacks, f"{prefix}flood", *chain) and total(stacks, f"{prefix}later", *chain) > 0.3e9


def test_past_the_budget_for_reading_java_frames_lack_names_until_it_is_earned_again(tmp_path):
    stacks, said = run_java(tmp_path, JAVA_FLOOD, "-Xint")
    assert_unnamed_for_a_while(stacks, said, "[unknown Java method]", "Main.")


def test_past_the_budget_for_reading_javascript_frames_lack_names_until_it_is_earned_again(tmp_path):
    (tmp_path / "main.js").write_text(JAVASCRIPT_FLOOD)
    assert_unnamed_for_a_while(*run(tmp_path, "node", tmp_path / "main.js"), "[unknown JavaScript function]")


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
