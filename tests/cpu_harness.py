"""Recording the workloads with known stacks, and judging what comes out."""

import contextlib
import functools
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from harness import BUILD, CACHE, KERNLIGHT, ROOT, folded, kernlight, wait_for

WORKLOADS = BUILD / "tests/workloads"
SHAPES = WORKLOADS / "shapes"
UNHARMED = WORKLOADS / "unharmed"
PLUGINS = [WORKLOADS / f"lib{name}_plugin.so" for name in ("first", "second")]
SCRIPTS = ROOT / "tests/workloads"
HZ = 997
PERIOD_NS = 10**9 // HZ


def with_bpf(folder, *arguments, **options):
    """This and the next are the ways to run `record`, which writes folder/out.klight."""
    return kernlight("record", "-o", folder / "out.klight", *arguments, **options)


def unprivileged(folder, *arguments, status=0, **options):
    """In tests/container.py, where `record` has to find out for itself that there is no BPF."""
    if not can_make_container():
        return with_bpf(folder, "--no-bpf", *arguments, status=status, **options)
    programs = [word.parent for word in arguments if isinstance(word, Path) and word.is_relative_to(folder.parent)]
    readable = [path for path in (ROOT, BUILD, CACHE, *programs) if path.exists()]
    command = [sys.executable, "-S", ROOT / "tests/container.py", folder, *readable, "--", KERNLIGHT, "record", "-o",
               folder / "out.klight", *arguments]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, **options)
    assert result.returncode == status and "sampling from inside the command" in result.stderr, result.stderr
    return result


@functools.cache
def can_make_container():
    namespaces = ["unshare", "--pid", "--mount", "--net", "--fork", "--mount-proc", "true"]
    return os.geteuid() == 0 and not subprocess.run(namespaces, capture_output=True).returncode


WAYS = [pytest.param(with_bpf, marks=pytest.mark.bpf), unprivileged]
both_ways = pytest.mark.parametrize("way", WAYS)


def record(folder, *command, hz=HZ, way=with_bpf):
    """The folded stacks of a command. The recording is left as folder/out.klight."""
    way(folder, "-F", hz, "--", *command)
    return folded(folder / "out.klight")


def weight(stacks):
    return sum(value for _, value in stacks)


def having(stacks, name):
    return [(frames, value) for frames, value in stacks if name in frames]


def user_frames(frames):
    return [name for name in frames[1:] if not name.endswith("_[k]")]


def is_cut(frames):
    return len(frames) > 1 and frames[1].startswith("[cut")


def assert_whole(stacks, at_least=0.99):
    cut = [stack for stack in stacks if is_cut(stack[0])]
    assert stacks and weight(cut) <= (1 - at_least) * weight(stacks), sorted(cut, key=lambda stack: -stack[1])[:5]


def assert_chain(stacks, chain, seconds):
    """About `seconds` are spent in the chain's last frame, 99% of them under the whole chain, in order."""
    selected = having(stacks, chain[-1])
    assert weight(selected) > 0.7e9 * seconds, sorted(stacks, key=lambda stack: -stack[1])[:5]

    def follows_chain(frames):
        rest = iter(frames)
        return not is_cut(frames) and all(name in rest for name in chain)

    wrong = [stack for stack in selected if not follows_chain(stack[0])]
    assert weight(wrong) <= 0.01 * weight(selected), wrong[:5]


def assert_unharmed(folder, case, seconds):
    """A case of tests/workloads/unharmed.c passes, and not for want of samples."""
    more = {"locks": PLUGINS, "execs": ["/usr/bin/env", "-u", "LD_PRELOAD", UNHARMED, "unblock_everything", 0]}
    command = [UNHARMED, case, seconds, *more.get(case, [])]
    # Every run must pass. A short one beside a busy rival may meet too few of the kernel's ticks to prove anything.
    for run in range(5):
        kernlight("record", "--no-bpf", "-F", HZ, "-o", folder / f"{run}.klight", "--", *command)
        with_stacks = [stack for stack in folded(folder / f"{run}.klight") if len(stack[0]) > 2]
        if weight(with_stacks) > (0 if case == "execs" else 0.3e9 * seconds):
            return
    pytest.fail(f"too few samples in each run, and last: {with_stacks}")


@contextlib.contextmanager
def running(*command, **options):
    """A process in a group of its own, which is killed afterwards."""
    with subprocess.Popen(list(map(str, command)), start_new_session=True, text=True, **options) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def read_until(stream, words):
    """The first line that holds these words."""
    seen = []
    for line in stream:
        if words in line:
            return line
        seen.append(line)
    raise AssertionError(f"the output ended without '{words}': {seen}")


@contextlib.contextmanager
def new_cgroup(name, controller=""):
    """A cgroup beneath our own: in the controller's v1 hierarchy if it has one, else in v2."""
    own = {c: path for _, names, path in (line.strip().split(":", 2) for line in open("/proc/self/cgroup"))
           for c in names.split(",")}
    controller = controller if controller in own else ""
    mounts = [place for _, place, kind, options, *_ in map(str.split, open("/proc/mounts"))
              if (kind == "cgroup" and controller in options.split(",") if controller else kind == "cgroup2")]
    if not mounts or controller not in own or not os.access(mounts[0] + own[controller], os.W_OK):
        pytest.skip("needs a writable cgroup hierarchy")
    folder = Path(mounts[0] + own[controller], name)
    folder.mkdir()
    try:
        yield folder
    finally:
        wait_for(lambda: not (folder / "cgroup.procs").read_text(), "the cgroup to empty")
        folder.rmdir()


@contextlib.contextmanager
def cpu_limited_cgroup(percent):
    with new_cgroup(f"kernlight-{secrets.token_hex(4)}", "cpu") as cgroup:
        if (cgroup / "cpu.cfs_quota_us").exists():
            (cgroup / "cpu.cfs_quota_us").write_text(f"{percent * 1000}")
        elif (cgroup / "cpu.max").exists():
            (cgroup / "cpu.max").write_text(f"{percent * 1000} 100000")
        else:
            pytest.skip("needs the cpu controller in a cgroup of our own")
        yield cgroup
