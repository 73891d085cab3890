"""The arm64 tarball on Debian's kernels, on an emulated processor that signs return addresses."""

import re
import shutil
import subprocess

import pytest

from arm_rig import ARM_BUILD, boot, make_root, newest
from cpu_harness import assert_chain, assert_whole, having
from harness import parse_folded, total

SECONDS = 1
WAYS = ["bpf", "no-bpf"]
CHAINS = {
    "plain": ["_start", "main", "plain"],
    "large": ["_start", "main", "large"],
    "realigned": ["_start", "main", "realigned", "realigned_frame"],
    "signal_other_stack": ["_start", "main", "signal_other_stack", "interrupted", "handler"],
    "deep": ["_start", "main", "deep", *["recurse"] * 300],
    "main_exits": ["shapes", "worker"],
    "vdso": ["_start", "main", "vdso"],
    "plt": ["_start", "main", "plt"],
    "generated": ["_start", "main", "generated"],
    "system_calls": ["_start", "main", "system_calls"],
}
UNHARMED = ["waits 1", "own_interruptions 1", "signals 1", "locks 1 /libfirst_plugin.so"]
PYTHON = f"""
import _thread, time
def leaf():
    end = time.thread_time() + {SECONDS}
    while time.thread_time() < end:
        for _ in range(9999): pass
def key(_): leaf()
def outer(): sorted([0], key=key)
def in_thread():
    leaf()
    done.release()
outer()
done = _thread.allocate_lock()
done.acquire()
_thread.start_new_thread(in_thread, ())
done.acquire()
"""
SCRIPT = f"""
record() {{ mark=$1; shift; kernlight record -o /$mark.folded "$@"; sed "s/^/$mark /" /$mark.folded; }}
all='for shape in {" ".join(CHAINS)}; do /shapes $shape {SECONDS} 300; done; /usr/bin/python3.11 -IS /calls.py'
record bpf -- sh -c "$all"
record no-bpf --no-bpf -- sh -c "$all"
record bpf-waits --type off-cpu -- /waits kinds
record no-bpf-waits --no-bpf --type off-cpu -- /waits kinds
[ -f /gpu-workload ] && LD_LIBRARY_PATH=/standin record gpu --no-bpf --type gpu -- /gpu-workload ratio
for case in {" ".join(map(repr, UNHARMED))}; do
    said=$(kernlight record --no-bpf -F 997 -- /unharmed $case 2>&1); echo "$case: status $?:" $said
done
echo root:x:0:0::/:/bin/sh >/etc/passwd; echo root:x:0: >/etc/group
PATH=/usr/sbin:/usr/bin:/sbin:/bin:/box /usr/bin/dpkg --install /kernlight.deb && grep ^kernlight: /etc/passwd &&
    /usr/bin/kernlight record --no-bpf -o /deb.folded -- /shapes plain {SECONDS} && sed 's/^/deb /' /deb.folded
"""


def installing_needs():
    depends = subprocess.check_output(["dpkg-deb", "--field", newest("kernlight_*_arm64.deb"), "Depends"], text=True)
    return ["dpkg", "dash", "diffutils", "libc-bin", *(part.split()[0] for part in depends.split(","))]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = make_root(tmp_path_factory.mktemp("arm64"), "bookworm", "python3.11-minimal", "libpython3.11-stdlib",
                     *installing_needs())
    shutil.copy(newest("kernlight_*_arm64.deb"), root / "kernlight.deb")
    for name in ("shapes", "waits", "unharmed", "libfirst_plugin.so"):
        shutil.copy(ARM_BUILD / "tests/workloads" / name, root)
    if (ARM_BUILD / "tests/standin/gpu-workload").exists():
        shutil.copy(ARM_BUILD / "tests/standin/gpu-workload", root)
        shutil.copytree(ARM_BUILD / "tests/standin/lib", root / "standin", symlinks=True)
    (root / "calls.py").write_text(PYTHON)
    return root


@pytest.fixture(scope="module", params=["6.1", "6.12-16k"])
def output(request, root):
    return boot(root, request.param, SCRIPT, ns_per_instruction=8)


def stacks_marked(mark, output):
    assert f"wrote /{mark}.folded" in output, output[-3000:]
    return parse_folded("\n".join(re.findall(f"^{mark} (.*)$", output, re.M)))


def test_the_workload_signs_its_return_addresses(root):
    frames = subprocess.check_output(["readelf", "--debug-dump=frames", root / "shapes"])
    assert re.search(b"DW_CFA_(AARCH64_negate_ra_state|GNU_window_save)", frames)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("shape", CHAINS)
def test_native_stacks_are_whole(output, way, shape):
    assert_chain(stacks_marked(way, output), CHAINS[shape], SECONDS / 2)


@pytest.mark.parametrize("way", WAYS)
def test_few_stacks_of_any_kind_are_cut(output, way):
    assert_whole(stacks_marked(way, output), at_least=0.97)


@pytest.mark.parametrize("way", WAYS)
def test_python_frames_lie_among_native_ones_in_each_thread(output, way):
    stacks = stacks_marked(way, output)
    assert_chain(stacks, ["__libc_start_main", "<module>", "outer", "key"], SECONDS / 2)
    assert total(stacks, "in_thread", "leaf") > 0.35e9 * SECONDS


def test_a_sample_in_the_kernel_has_its_user_stack(output):
    assert_chain(having(stacks_marked("bpf", output), "system_calls"), ["read", "vfs_read_[k]"], SECONDS / 4)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("function, kind", [("sleeps", "[sleep]"), ("reads", "[I/O]"), ("locks", "[lock]")])
def test_waits_have_their_stack_and_kind(output, way, function, kind):
    assert total(stacks_marked(f"{way}-waits", output), "_start", "main", function, kind) > 0.1e9


def test_gpu_time_lies_under_its_launches(output, root):
    if not (root / "gpu-workload").exists():
        pytest.skip("the stand-in needs NVIDIA's headers: set KERNLIGHT_CUDA_INCLUDE and build again")
    stacks = stacks_marked("gpu", output)
    assert total(stacks, "_start", "main", "launch_many", "cudaLaunchKernel", "saxpy") == total(stacks) == 4_000_000


@pytest.mark.parametrize("case", UNHARMED, ids=lambda case: case.split()[0])
def test_a_program_is_unharmed_by_sampling_from_inside(output, case):
    found = re.search(f"^{case}: status 0:.* (\\d+) CPU samples", output, re.M)
    assert found and int(found[1]) > 20, output[-3000:]


def test_the_deb_installs_and_records(output):
    assert_chain(stacks_marked("deb", output), CHAINS["plain"], SECONDS / 2)
