"""More threads than have their waits followed, as docs/reference/cpu.md states."""

import re
import shutil
import subprocess
import sys
import textwrap

import pytest

from caps import capped
from cpu_harness import UNHARMED
from gpu_rig import Standin
from harness import BUILD, KERNLIGHT, ROOT, folded, kernlight, parse_folded, total

# Python's own threads would take a minute to start.
LAUNCHERS = """
#include <pthread.h>
#include <unistd.h>
int cudaMemsetAsync(void *, int, size_t, void *);
static void *memory;
static _Atomic int launched;
static void *run(void *stays) { cudaMemsetAsync(memory, 0, 1, 0); launched++; while (stays) pause(); return 0; }
void start(void *on_device, int count, void *stay)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 65536);
    pthread_attr_setdetachstate(&small, PTHREAD_CREATE_DETACHED);
    memory = on_device, launched = 0;
    for (int i = 0; i < count; i++)
        if (pthread_create(&(pthread_t){ 0 }, &small, run, stay)) _exit(1);
    while (launched < count) usleep(1000);
}
"""
START = """
import ctypes, sys, threading, time, standin_gpu as gpu
gpu.start()
def crowd(count, stay): ctypes.CDLL(sys.argv[1]).start(gpu._on_device, count, ctypes.c_void_p(stay))
def start(work):
    thread = threading.Thread(target=lambda: (gpu.kernel("k", 1e-6), work()))
    thread.start()
    return thread
def first(): time.sleep(1), time.sleep(0.5)
def last(): time.sleep(1), time.sleep(0.5)
"""
CROWD = 17_000
INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
echo 100000 >/proc/sys/kernel/threads-max; ulimit -u 100000
/kernlight record -F 9 --type off-cpu -o /out.folded -- sh -c '
    ulimit -s 64; /unharmed crowd 0 {CROWD} && /waits kinds'
echo "STATUS $?"; sed 's/^/STACK /' /out.folded
poweroff -f
"""


def record_launchers(folder, script, *prefix):
    """The off-CPU stacks, and how many threads were said to have none."""
    standin = Standin(BUILD / "tests/standin", folder)
    library, script = folder / "launchers.so", START + textwrap.dedent(script) + "\ngpu.synchronize()"
    subprocess.run(["gcc", "-shared", "-fPIC", "-o", library, "-xc", "-", f"-L{standin.libraries}", "-lcudart"],
                   input=LAUNCHERS, text=True, check=True)
    command = *prefix, "/usr/bin/python3", "-c", script, library
    # The command inherits the cap's backstop, which counts untouched stacks.
    with capped(memory_mb=4000, cpu_s=60) as used:
        recording = standin.record_command(*command, flags=[])
    assert used.memory_mb < 200
    counts = re.findall(r"(\d+) launching threads have no off-CPU time", kernlight("query", standin.file).stderr)
    return recording, folded(standin.file, "--type", "off-cpu"), sum(map(int, counts))


@pytest.mark.bpf
def test_past_4096_launching_threads_the_newest_keep_their_gpu_time_and_lose_their_waits(tmp_path):
    recording, waits, unfollowed = record_launchers(tmp_path, """
        start(first).join()
        crowd(4300, stay=True)
        start(last).join()""")
    assert total(recording.stacks, "k") == 2000 and not recording.losses
    # The main thread takes a place, and the first gives its own up at some point.
    assert 4302 - 4096 <= unfollowed <= 4303 - 4096
    assert total(waits, "first") >= 0.5e9 and not total(waits, "last")


@pytest.mark.bpf
def test_launching_threads_that_have_ended_make_room(tmp_path):
    """As in a server with a thread for each request, in a container. The list is swept every 5 s."""
    recording, waits, unfollowed = record_launchers(tmp_path, """
        swept = threading.Event()
        lasting = start(lambda: (swept.wait(), first()))
        for _ in range(2):
            crowd(2500, stay=False)
            time.sleep(7)
        swept.set()
        start(last).join(), lasting.join()""", "unshare", "--pid", "--fork")
    assert total(recording.stacks, "k") == 2000 and not recording.losses and not unfollowed
    assert total(waits, "first") >= 0.5e9 and total(waits, "last") >= 0.5e9


def test_past_16384_threads_waits_are_counted_as_lost_until_there_is_room_again(tmp_path):
    """In a guest, whose size is the cap: so many threads would take half of the pids of some machines."""
    if not all(map(shutil.which, ["qemu-system-x86_64", "busybox", "cpio"])):
        pytest.skip("needs the packages of `make test-kernels`")
    sys.path.append(str(ROOT / "tests/kernels"))
    from test_kernels import add_program

    root = tmp_path / "root"
    add_program(root, "/bin/busybox")
    for program in KERNLIGHT, UNHARMED, UNHARMED.with_name("waits"):
        add_program(root, program, program.name)
    for name in "proc", "sys", "dev", "tmp":
        (root / name).mkdir()
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    subprocess.run(f"find . | cpio --quiet -o -H newc >{tmp_path}/initramfs", shell=True, cwd=root, check=True)
    kernel = subprocess.check_output([ROOT / "scripts/debian-kernel", "bookworm"], text=True).strip()
    command = ["qemu-system-x86_64", "-m", "1536", "-nographic", "-nic", "none", "-no-reboot", "-kernel", kernel,
               "-initrd", tmp_path / "initramfs", "-append", "console=ttyS0 quiet loglevel=1 panic=-1"]
    output = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=900, text=True,
                            errors="replace").stdout
    assert "STATUS 0" in output, output[-3000:]
    lost = re.search(r"([\d,]+) waits lost: more threads were being followed than the limit of 16,384", output)
    assert CROWD - 16384 <= int(lost[1].replace(",", "")) < CROWD
    waits = parse_folded("\n".join(re.findall("^STACK (.*)$", output, re.M)))
    assert total(waits, "gather", "[lock]") and total(waits, "sleeps", "[sleep]") > 0.25e9
