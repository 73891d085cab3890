"""Whole stacks from .eh_frame, against programs whose stacks are known."""

import os
import re
import shlex
import shutil
import struct
import subprocess

import pytest

from cpu_harness import (
    PERIOD_NS, SHAPES, WORKLOADS, assert_chain, assert_whole, both_ways, having, record, running, unprivileged,
    user_frames, weight, with_bpf,
)
from harness import KERNLIGHT, folded, kernlight, total, wait_for

bpf = pytest.mark.bpf
SECONDS = 0.3
MAIN = ["_start", "main"]


@pytest.mark.clocked
@pytest.mark.parametrize("program, way", [
    pytest.param("shapes", with_bpf, marks=bpf), pytest.param("shapes-bare", with_bpf, marks=bpf),
    ("shapes", unprivileged),
])
@pytest.mark.parametrize(
    "chain",
    [
        ["plain", "leaf"],
        ["large", "leaf"],
        ["realigned", "realigned_frame", "leaf"],
        ["signal_same_stack", "interrupted", "handler", "leaf"],
        ["signal_other_stack", "interrupted", "handler", "leaf"],
        ["no_return", "never_returns", "leaf"],
    ],
    ids=lambda chain: chain[0],
)
def test_awkward_frames(tmp_path, program, chain, way):
    assert_chain(record(tmp_path, WORKLOADS / program, chain[0], SECONDS, way=way), MAIN + chain, SECONDS)


def test_the_realigned_frame_does_need_an_expression():
    frames = subprocess.run(["readelf", "--debug-dump=frames", SHAPES], capture_output=True, text=True).stdout
    assert re.search(r"DW_CFA_def_cfa_expression \(DW_OP_breg6 .*DW_OP_deref", frames)


@pytest.mark.clocked
@both_ways
def test_700_frames_are_whole(tmp_path, way):
    stacks = record(tmp_path, SHAPES, "deep", SECONDS, 700, way=way)
    assert_chain(stacks, MAIN + ["deep"] + ["recurse"] * 700 + ["leaf"], SECONDS)


@pytest.mark.clocked
@both_ways
def test_a_deeper_stack_keeps_its_leaf_end_and_is_counted(tmp_path, way):
    result = way(tmp_path, "-F", 997, "--", SHAPES, "deep", SECONDS, 2000)
    stacks = folded(tmp_path / "out.klight")
    assert weight(having(stacks, "leaf")) > 0.7e9 * SECONDS
    for frames, _ in having(stacks, "leaf"):
        assert frames[1] == "[cut: too deep]" and 700 < frames.count("recurse") < (768 if way is with_bpf else 1024)
    count = weight(having(stacks, "[cut: too deep]")) // PERIOD_NS
    said = int(re.search(r"(\d+) CPU stacks cut: they were deeper", result.stderr)[1])
    assert said == count if way is with_bpf else 10 < said <= count + 1


@pytest.mark.clocked
@both_ways
def test_the_vdso(tmp_path, way):
    stacks = record(tmp_path, SHAPES, "vdso", SECONDS, way=way)
    assert_chain(stacks, MAIN + ["vdso"], SECONDS)
    inside = [stack for stack in stacks if any(name.startswith(("[vdso]", "__vdso")) for name in stack[0])]
    inside += [stack for stack in stacks if stack[0].count("clock_gettime") == 2]
    assert weight(inside) > 0.3 * weight(stacks)
    assert_whole(stacks)


@both_ways
def test_plt_entries(tmp_path, way):
    stacks = record(tmp_path, SHAPES, "plt", 1, way=way)
    in_plt = [stack for stack in stacks if stack[0][-1].startswith("shapes+0x")]
    assert weight(in_plt) >= 5 * PERIOD_NS
    assert total(in_plt, *MAIN, "plt") == weight(in_plt)


@pytest.mark.clocked
@bpf
def test_kernel_frames_sit_on_the_user_stack(tmp_path):
    stacks = having(record(tmp_path, SHAPES, "system_calls", SECONDS), "system_calls")
    assert_chain(stacks, MAIN + ["system_calls", "read", "do_syscall_64_[k]", "vfs_read_[k]"], SECONDS / 2)


@pytest.mark.clocked
@both_ways
def test_generated_code_with_no_frame_pointer(tmp_path, way):
    stacks = record(tmp_path, SHAPES, "generated", SECONDS, way=way)
    assert_chain(stacks, MAIN + ["generated", "[generated code]"], SECONDS / 2)


def without_offsets(stacks):
    return [([name.partition("+0x")[0] for name in frames], value) for frames, value in stacks]


@pytest.mark.clocked
@both_ways
def test_libraries_that_are_loaded_late_deleted_and_replaced(tmp_path, way):
    libraries = [shutil.copy(WORKLOADS / f"lib{name}_plugin.so", tmp_path) for name in ("first", "second")]
    seconds = 1 if way is with_bpf else 0.5
    stacks = record(tmp_path, SHAPES, "libraries", seconds, *libraries, way=way)
    assert not any(map(os.path.exists, libraries))
    for name in ("first", "second"):
        # Only root can open a deleted file that a process has mapped, so otherwise its functions have no names.
        leaf = ["plugin_run", f"{name}_leaf"] if way is with_bpf else [f"lib{name}_plugin.so"]
        assert_chain(stacks if way is with_bpf else without_offsets(stacks), MAIN + ["libraries", *leaf], seconds)


@pytest.mark.clocked
@both_ways
def test_fork_and_exec(tmp_path, way):
    other = shutil.copy(WORKLOADS / ("shapes-bare" if way is with_bpf else "shapes"), tmp_path / "other")
    stacks = record(tmp_path, SHAPES, "fork_and_exec", SECONDS, other, "large", SECONDS, way=way)
    assert_chain(stacks, ["shapes", *MAIN, "fork_and_exec", "in_child"], SECONDS)
    assert_chain(stacks, ["other", *MAIN, "large"], SECONDS)


@pytest.mark.clocked
@both_ways
def test_a_process_whose_main_thread_exits(tmp_path, way):
    stacks = record(tmp_path, SHAPES, "main_exits", SECONDS, way=way)
    assert_chain(stacks, ["shapes", "worker", "leaf"], SECONDS)
    assert having(folded(tmp_path / "out.klight", "--where", '{thread="the worker"}'), "leaf") == having(stacks, "leaf")


@pytest.mark.clocked
@bpf
def test_attaching_after_the_main_thread_has_exited(tmp_path):
    with running(SHAPES, "main_exits", 600) as process:
        wait_for(lambda: not open(f"/proc/{process.pid}/maps").read(), "the main thread to exit")
        kernlight("record", "-F", 997, "-d", "500ms", "-p", process.pid, "-o", tmp_path / "out.klight")
    assert_chain(folded(tmp_path / "out.klight"), ["worker", "leaf"], 0.05)


@bpf
def test_a_thread_that_has_yet_to_run_is_its_own_root(tmp_path):
    newborn = having(record(tmp_path, SHAPES, "brief_threads", 0.3, hz=4999), "schedule_tail_[k]")
    assert_whole(newborn)
    assert not total(newborn, "main")


@pytest.mark.clocked
@both_ways
def test_processes_that_live_20_ms(tmp_path, way):
    count = 100 if way is with_bpf else 40
    stacks = record(tmp_path, "sh", "-c", f"for i in $(seq {count}); do {SHAPES} plain 0.02; done", hz=99, way=way)
    assert_chain(stacks, MAIN + ["plain", "leaf"], 0.02 * count)
    assert_whole(stacks)


@pytest.mark.clocked
@bpf
def test_a_container_with_its_own_pids_and_files(tmp_path):
    """The program exists only inside, on a filesystem that ends with the container."""
    script = f"""mount -t tmpfs none {tmp_path}/root && cp {SHAPES} {tmp_path}/root/inside &&
        for i in $(seq 20); do {tmp_path}/root/inside plain 0.02; done && {tmp_path}/root/inside large {SECONDS}"""
    (tmp_path / "root").mkdir()
    stacks = record(tmp_path, "unshare", "--pid", "--mount", "--fork", "--mount-proc", "sh", "-c", script)
    assert_chain(stacks, ["inside", *MAIN, "plain"], 0.4)
    assert_chain(stacks, ["inside", *MAIN, "large"], SECONDS)


@pytest.mark.clocked
@bpf
def test_in_a_pid_namespace_the_machine_is_that_namespace(tmp_path):
    output = tmp_path / "out.klight"
    record_all = shlex.join(map(str, [KERNLIGHT, "record", "-a", "-F", 997, "-d", "1s", "-o", output]))
    script = f"{SHAPES} plain 600 & unshare --pid --fork {SHAPES} realigned 600 & exec {record_all}"
    with running(SHAPES, "ratio", 600):
        subprocess.run(["unshare", "--pid", "--fork", "--mount-proc", "sh", "-c", script], check=True, timeout=60)
    stacks = folded(output)
    assert_chain(stacks, MAIN + ["plain"], 0.05)
    assert_chain(stacks, MAIN + ["realigned"], 0.05)
    assert {frames[0] for frames, _ in stacks} <= {"shapes", "kernlight", "unshare"}
    assert not total(stacks, "ratio")


@bpf
def test_a_pid_brings_its_descendants_and_nobody_else(tmp_path):
    script = f"sh -c '{SHAPES} plain 600; true' & while :; do {SHAPES} large 0.02; done"
    with running("sh", "-c", script) as process, running(SHAPES, "ratio", 600):
        kernlight("record", "-F", 997, "-d", "1s", "-p", process.pid, "-o", tmp_path / "out.klight")
    stacks = folded(tmp_path / "out.klight")
    assert total(stacks, "main", "plain", "leaf") and total(stacks, "main", "large", "leaf")
    assert not total(stacks, "ratio")


@pytest.mark.clocked
@both_ways
def test_cpp_and_rust_names_are_demangled(tmp_path, way):
    chain = ["main", "geometry::Mesh<float>::refine", "mycrate::main", "mycrate::solver::step"]
    assert_chain(record(tmp_path, WORKLOADS / "mangled", way=way), chain, 0.3)


@pytest.mark.clocked
@both_ways
def test_a_file_with_no_section_headers(tmp_path, way):
    image = bytearray(SHAPES.read_bytes())
    struct.pack_into("<Q", image, 0x28, 0)
    struct.pack_into("<HH", image, 0x3C, 0, 0)
    program = tmp_path / "headless"
    program.write_bytes(image)
    program.chmod(0o755)
    symbols = subprocess.run(["nm", SHAPES], capture_output=True, text=True, check=True).stdout
    addresses = {name: int(address, 16) for address, name in re.findall(r"^(\w+) [tT] (\w+)$", symbols, re.M)}
    chain = [f"headless+{addresses[name]:#x}" for name in MAIN + ["plain", "leaf"]]
    assert_chain(record(tmp_path, program, "plain", SECONDS, way=way), chain, SECONDS)


@pytest.mark.clocked
@bpf
def test_callers_of_one_leaf_keep_their_ratio(tmp_path):
    stacks = record(tmp_path, SHAPES, "ratio", 2)
    assert 2.6 < total(stacks, "three_parts", "leaf") / total(stacks, "one_part", "leaf") < 3.45


@pytest.mark.clocked
@both_ways
@pytest.mark.parametrize(
    "loop", ["{0} plain {1} & {0} system_calls {1}; wait", "for i in $(seq {2}); do {0} plain 0.02; done"]
)
def test_totals_agree_with_getrusage(tmp_path, loop, way):
    loop = loop.format(SHAPES, 1, 99) if way is with_bpf else loop.format(SHAPES, 0.4, 30)
    stacks = record(tmp_path, "bash", "-c", f"{loop}; LC_ALL=C; times >{tmp_path}/times", way=way)
    used = sum(60 * int(m) + float(s) for m, s in re.findall(r"(\d+)m([\d.]+)s", (tmp_path / "times").read_text()))
    assert weight(stacks) / 1e9 == pytest.approx(used, rel=0.05)


DEBIAN_PROGRAMS = {
    "xz": "head -c 2000000 /usr/bin/perl | xz >/dev/null",
    "perl": "perl -e 'for (1..3e6) { $h{$_ % 1000} .= q(x) if /1.*2/ }'",
    "g++": "echo '#include <regex>' | g++ -O2 -x c++ -c -o /dev/null -",
    "python3": "/usr/bin/python3 -c 'import json; [json.loads(json.dumps(list(range(999)))) for _ in range(3000)]'",
    "shell loop": "for i in $(seq 50); do head -c 3000000 /dev/zero | md5sum; done >/dev/null",
}


@pytest.mark.clocked
@both_ways
@pytest.mark.parametrize("name", DEBIAN_PROGRAMS)
def test_debians_stripped_programs(tmp_path, name, way):
    stacks = record(tmp_path, "sh", "-c", DEBIAN_PROGRAMS[name], hz=1999, way=way)
    assert_whole(stacks)
    # Judged again without our own mark: every user stack starts in the loader, or just above libc's start-up.
    users = [(user_frames(frames), value) for frames, value in stacks if user_frames(frames)]
    users = [user for user in users if user[0] not in (["[process start]"], ["[not sampled]"])]
    rooted = [(f, v) for f, v in users if "__libc_start_main" in f[:2] or f[0].startswith(("ld-linux", "_start"))]
    assert weight(rooted) >= 0.99 * weight(users) > 0


@pytest.mark.clocked
@both_ways
def test_a_damaged_file_costs_only_its_own_frames(tmp_path, way):
    """The unwind tables and symbols are noise, which the loader never reads."""
    image = bytearray(SHAPES.read_bytes())
    sections = subprocess.run(["readelf", "-SW", SHAPES], capture_output=True, text=True, check=True).stdout
    places = re.findall(r"\.(?:eh_frame|symtab) +\w+ +\w+ (\w+) (\w+)", sections)
    assert len(places) == 2
    for start, size in ((int(start, 16), int(size, 16)) for start, size in places):
        image[start:start + size] = bytes(index * 37 % 251 for index in range(size))
    program = tmp_path / "damaged"
    program.write_bytes(image)
    program.chmod(0o755)
    stacks = record(tmp_path, "sh", "-c", f"{program} plain {SECONDS}; {SHAPES} plain {SECONDS}", way=way)
    assert weight(having(stacks, "damaged")) > 0.7e9 * SECONDS
    # The search for a caller gets past the damage, and says so.
    assert "may skip some frames" in kernlight("query", tmp_path / "out.klight").stderr
    assert_chain(stacks, ["shapes", *MAIN, "plain", "leaf"], SECONDS)
