"""What docs/reference/cpu.md and runtimes.md state of names, lines and the memory that they take."""

import platform
import re
import struct
import subprocess
import sys
from pathlib import Path

import pytest

import go_cases
import java_cases
from caps import capped
from cpu_harness import HZ, can_make_container, having, weight, with_bpf
from harness import conda_env, folded, total
from node_cases import with_lines
from runtime_cases import on_one_cpu

pytestmark = pytest.mark.bpf

JS_SPIN = "for (const end = performance.now() + ms; performance.now() < end;);"


def run(folder, *command, hz=499, memory_mb=100):
    """The stacks, and what `record` said."""
    with capped(memory_mb=2000, cpu_s=30) as used:
        said = with_bpf(folder, "-F", hz, "--", *command, preexec_fn=on_one_cpu).stderr
    # The command inherits the cap's backstop, which counts its untouched heap.
    assert used.memory_mb < memory_mb
    return folded(folder / "out.klight"), said


def run_node(folder, source, *flags, node="node", **options):
    (folder / "main.js").write_text(source + "\nsetTimeout(() => {}, 500);")
    return run(folder, node, *flags, folder / "main.js", **options)


def places(folder, name):
    """The (file, line) of a function, in the stacks in which it calls `spin`."""
    return {frame[1:] for _, stack in with_lines(folder) for frame, callee in zip(stack, stack[1:])
            if frame[0] == name and callee[0].endswith("spin")}


@pytest.mark.parametrize("version, count", [(None, 48), (24, 90), (26, 90)],
                         ids=["TurboFan", "Maglev by its exits", "Maglev"])
def test_inlined_javascript_is_whole_up_to_64_and_then_lacks_its_middle(tmp_path, version, count):
    """TurboFan itself stops at 50."""
    node = conda_env(f"node{version}", f"nodejs={version}") / "bin/node" if version else "node"
    source = "\n".join(f"function m{number}(ms) {{ m{number + 1}(ms); }}" for number in range(count - 1)) + f"""
        function m{count - 1}(ms) {{ spin(ms); }}
        function spin(ms) {{ {JS_SPIN} }}
        function top(ms) {{ m0(ms); }}
        %NeverOptimizeFunction(spin);
        for (let i = 0; i < {count}; i++) eval(`%PrepareFunctionForOptimization(m${{i}})`);
        %PrepareFunctionForOptimization(top);
        top(0); top(0);
        %Optimize{"Maglev" if version else "Function"}OnNextCall(top);
        top(0); top(500);"""
    flags = ["--allow-natives-syntax"] + ["--max-maglev-inline-depth=200", "--max-maglev-hard-inline-depth=200",
                                          "--max-maglev-inlined-bytecode-size-cumulative=9000"] * bool(version)
    stacks, _ = run_node(tmp_path, source, *flags, node=node)
    if not version:
        traced = subprocess.check_output([node, *flags, "--trace-turbo-inlining", tmp_path / "main.js"], text=True)
        assert re.search(rf"^Inlining .*<SharedFunctionInfo m{count - 1}>.* into .*<SharedFunctionInfo top>", traced,
                         re.M)
    expected = ["top", *(f"m{number}" for number in range(max(count - 63, 0), count)), "spin"]
    chains = [(frames[frames.index("top"):frames.index("spin") + 1], value)
              for frames, value in having(having(stacks, "top"), "spin")]
    assert weight([chain for chain in chains if chain[0] == expected]) > 0.8 * weight(chains) > 0, chains[:3]


@pytest.mark.parametrize("before, statements, flag", [
    ("'/*' + ' '.repeat(65 << 20) + '*/'", 0, "--max-opt=0"),
    ("''", 30_000, "--always-sparkplug"),
    ("''", 400_000, "--max-opt=0"),
], ids=["script", "machine code", "positions"])
def test_javascript_past_a_size_keeps_its_function_and_has_no_line(tmp_path, before, statements, flag):
    source = f"""
        const vm = require("vm");
        globalThis.x = 0; globalThis.spin = function spin(ms) {{ {JS_SPIN} }};
        const make = (name, before, count, filename) => vm.runInThisContext(
            `${{before}}(function ${{name}}() {{\\n${{"x++;".repeat(count)}}\\nspin(300); }})`, {{ filename }});
        globalThis.kept = [make("small", "", 10, "/" + "p".repeat(10240)), make("large", {before}, {statements}, "/l")];
        for (const each of kept) each();"""
    run_node(tmp_path, source, flag)
    assert places(tmp_path, "small") == {("/" + "p" * 1023, 3)} and places(tmp_path, "large") == {("/l", 0)}


def test_ten_times_the_python_names_that_are_kept_are_all_right(tmp_path):
    """Each function has a table of lines of 20 KB, and is called before and after all the others."""
    source = """
import time
def spin():
    end = time.thread_time() + 0.004
    while time.thread_time() < end: pass
scope = {"spin": spin}
exec("def model(callees):\\n callees[0](callees[1:]) if callees else spin()\\n return", scope)
code = scope["model"].__code__
def make(name): return type(spin)(code.replace(co_name=name, co_qualname=name,
                                               co_linetable=code.co_linetable + bytes([0xf8]) * 20000), scope)
chains = [[make(f"f{chain}_{link}") for link in range(20)] for chain in range(200)]
for chain in chains * 2: chain[0](chain[1:])
"""
    stacks, _ = run(tmp_path, sys.executable, "-c", source, hz=HZ, memory_mb=70)
    spinning = [([name for name in frames if re.fullmatch(r"f\d+_\d+", name)], value)
                for frames, value in having(stacks, "spin")]
    right = [(names, value) for names, value in spinning
             if names and names == [f"{names[0].partition('_')[0]}_{link}" for link in range(20)]]
    assert weight(right) > 0.95 * weight(spinning) and len({names[0] for names, _ in right}) > 190


def test_a_java_class_and_a_table_of_lines_are_cut_short(tmp_path):
    """Each call that is on an earlier line than the last takes 3 bytes of the table."""
    name, calls = "C" * 200, "x = " + "f(\n" * 10 + "0" + ")" * 10 + ";\n"
    package = ".".join(["p" * 200] * 6)
    source = f"""package {package}; class {name} {{ static int x; static int f(int v) {{ return v; }}
        static void spin() {{ for (long end = System.nanoTime() + 300000000; System.nanoTime() < end;); }}
        public static void main(String[] none) throws Exception {{ spin();
        {calls * 1500} spin(); Thread.sleep(500); }} }}"""
    (tmp_path / "Main.java").write_text(source)
    subprocess.run([java_cases.DEBIAN / "bin/javac", "-d", ".", "Main.java"], cwd=tmp_path, check=True)
    run(tmp_path, java_cases.DEBIAN / "bin/java", "-Xint", "-XX:+UseSerialGC", "-cp", tmp_path, f"{package}.{name}")
    first, last = sorted(line for _, line in places(tmp_path, f"{package[:1023]}.main"))
    assert first == 3 and 5000 < last < source.count("\n") - 1000


def test_go_that_runs_python_has_360_frames_and_a_long_path_is_cut_short(tmp_path):
    (tmp_path / "main.go").write_text(f"""package main
// #cgo LDFLAGS: -l:libpython3.11.so.1.0
// void Py_Initialize(void); int PyRun_SimpleString(const char *);
import "C"
import "runtime"
const script = "import time\\ndef spin():\\n end = time.thread_time() + 0.3\\n while time.thread_time() < end: pass\\n"
//line /{"p" * 3000}.go:1
//go:noinline
func deep(depth int) {{ if depth > 0 {{ deep(depth - 1) }} else {{ C.PyRun_SimpleString(C.CString("spin()")) }} }}
func shallow() {{ deep(300) }}
func main() {{ runtime.LockOSThread(); C.Py_Initialize(); C.PyRun_SimpleString(C.CString(script))
    shallow(); deep(600) }}
""")
    if not Path(f"/usr/lib/{platform.machine()}-linux-gnu/libpython3.11.so.1.0").exists():
        pytest.skip("needs Debian 12's libpython3.11")
    subprocess.run(["go", "build", "main.go"], cwd=tmp_path, env=go_cases.environment(CGO_ENABLED="1"), check=True)
    stacks = having(run(tmp_path, tmp_path / "main")[0], "spin")
    assert total(stacks, "main.shallow", "main.deep", "spin") > 0.2e9
    marked = [stack for stack in stacks if stack[0][1] == "[cut: too deep]"]
    assert weight(marked) > 0.2e9 and all(330 < frames.count("main.deep") < 360 for frames, _ in marked)
    [path] = {file for _, stack in with_lines(tmp_path) for name, file, _ in stack if name == "main.deep"}
    assert 1000 < len(path) <= 1024


JIT = """
import ctypes, mmap, os, sys, time
code = mmap.mmap(-1, 4096, flags=mmap.MAP_PRIVATE, prot=7)
start = ctypes.addressof(ctypes.c_char.from_buffer(code))
# Makes a frame, and counts down from a million.
code[:15] = code[64:79] = bytes.fromhex("554889e5 b940420f00 ffc9 75fc 5d c3")
def write(count, name):
    with open(f"/tmp/perf-{os.getpid()}.map", "w") as file:
        file.write(f"{start:x} 40 oldest\\n")
        file.writelines(f"{4096 + 16 * number:x} 8 {name}\\n" for number in range(count))
        file.write(f"{start + 64:x} 40 newest\\n")
def run(offset, seconds, rest=0):
    end = time.monotonic() + seconds
    while time.monotonic() < end: ctypes.CFUNCTYPE(None)(start + offset)(), time.sleep(rest)
def early(): run(64, 0.3)
def old(): run(0, 0.3)
def new(): run(64, 0.3)
"""


def run_jit(folder, script):
    if platform.machine() != "x86_64" or not can_make_container():
        pytest.skip("needs x86-64, and a /tmp of its own")
    alone = "unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /tmp && exec "$@"', "sh"
    stacks, said = run(folder, *alone, sys.executable, "-c", JIT + script)
    assert "frames of a runtime have no name" in said
    return stacks


def test_a_perf_map_is_read_at_8_mib_a_second_from_64_mib_behind_its_end(tmp_path):
    stacks = run_jit(tmp_path, "write(100_000, 'f' * 1000), early(), run(64, 11, 0.005), old(), new(), time.sleep(1)")
    assert total(stacks, "early", "[generated code]") and not total(stacks, "early", "newest")
    assert total(stacks, "new", "newest") and total(stacks, "old", "[generated code]") and not total(stacks, "oldest")


def test_the_perf_maps_of_all_processes_share_a_million_lines(tmp_path):
    """Each of five has 250,000, which it could keep if it were alone."""
    stacks = run_jit(tmp_path, """
def last(): write(250_000, "f"), run(64, 0.5), old(), new(), time.sleep(1)
for _ in range(4):
    write(250_000, "f"), run(64, 0.5), old()
    if os.fork(): os.wait(), os._exit(0)
last()""")
    assert total(stacks, "old", "oldest") and total(stacks, "last", "new", "newest")
    assert total(stacks, "last", "old", "[generated code]") and not total(stacks, "last", "oldest")


def add_symbols(path, count):
    """Puts so many more functions in a copy of the library's symbol table, at the end of the file."""
    data = bytearray(path.read_bytes())
    (start,), (sections,) = struct.unpack_from("<Q", data, 40), struct.unpack_from("<H", data, 60)
    [header] = [at for at in range(start, start + 64 * sections, 64) if data[at + 4:at + 8] == b"\2\0\0\0"]
    offset, size = struct.unpack_from("<QQ", data, header + 24)
    table = data[offset:offset + size] + struct.pack("<IBBHQQ", 0, 0x12, 0, 1, 1 << 30, 1) * count
    struct.pack_into("<QQ", data, header + 24, len(data), len(table))
    path.write_bytes(data + table)


def test_symbol_tables_past_64_mib_are_given_up_and_read_again(tmp_path):
    """Each of 20 takes 12 MB. The first is used again at the end."""
    source = "static void inner(void) { for (volatile int i = 0; i < 30000000; i++); } void spin(void) { inner(); }"
    subprocess.run(["gcc", "-shared", "-xc", "-o", tmp_path / "0.so", "-"], input=source, text=True, check=True)
    add_symbols(tmp_path / "0.so", 1_000_000)
    for number in range(1, 20):
        (tmp_path / f"{number}.so").write_bytes((tmp_path / "0.so").read_bytes())
    script = f"""
import ctypes, time
libraries = [ctypes.CDLL(f"{tmp_path}/{{number}}.so") for number in range(20)]
def again(): libraries[0].spin()
for library in libraries: library.spin(), time.sleep(0.2)
time.sleep(1), again()"""
    with capped(memory_mb=200, cpu_s=30):
        with_bpf(tmp_path, "--", sys.executable, "-c", script)
    stacks = folded(tmp_path / "out.klight")
    assert total(stacks, "again", "spin", "inner") and not any(re.match(r"\d+\.so\+", name)
                                                               for frames, _ in stacks for name in frames)
    for library in tmp_path.glob("*.so"):
        library.unlink()
