"""A machine that changes under the profiler, in one boot: CPUs come and go, and the clock is set both ways.

Two watch at once: an agent with its server, and `record` as on a kernel with no BPF ring.
"""

import re
import subprocess

import pytest

from cpu_harness import SHAPES
from gpu_rig import LIBRARY, Standin
from harness import BUILD, KERNLIGHT, ROOT, parse_folded, total
from test_kernels import add_file, add_program

SECONDS = 2
KERNELS = 500
WATCHERS = "record", "agent"
INIT = f"""#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev; ip link set lo up
power() {{ echo $1 >/sys/devices/system/cpu/cpu1/online; }}
await() {{ until grep -qs "$1" $2; do sleep 1; done; echo "SAW $1"; }}
work() {{ cp /shapes /$1; taskset $2 /$1 plain {SECONDS}; echo "RAN $1"; }}
launch() {{ echo {KERNELS} >&3; }}
step() {{ date -s @$(($(date +%s) + $1)) >/dev/null; }}

power 0
/kernlight server --data-dir /data 2>/server.log &
/kernlight agent --server 127.0.0.1:7070 -F 49 --batch-interval 2s --debuginfo-upload-disable 2>/agent.log & agent=$!
await accepting /agent.log
mkfifo /orders
CUDA_INJECTION64_PATH=/libkernlight.so LD_LIBRARY_PATH=/standin /gpu-workload serve </orders >/answers & gpu=$!
exec 3>/orders; launch; await done /answers
until ls -l /proc/$agent/fd 2>&1 | grep -q kernlight-ring; do sleep 1; done
KERNLIGHT_OLD_KERNEL=1 /kernlight record -a -F 49 -o /out.klight 2>/record.log 3>&- & record=$!
await recording /record.log

power 1; sleep 3; work was_offline 2
power 0; power 1; sleep 3; work came_back 2
work set_forward 1 & launch; sleep 1; step 7200; launch; wait $!
work set_back 1 & launch; sleep 1; step -18000; launch; wait $!

exec 3>&-; wait $gpu; sleep 2; kill $record $agent; wait $record $agent
/kernlight query /out.klight --format folded 2>>/record.log | sed "s/^/STACK record /"
for type in cpu gpu; do
    /kernlight query --server 127.0.0.1:7070 --from now-1h --to $(($(date +%s) + 30000)) --type $type --format folded \\
        2>>/agent.log | sed "s/^/STACK agent /"
done
for name in record agent; do sed "s/^/LOG $name /" /$name.log; done
echo FINISHED; poweroff -f
"""


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    root, folder = tmp_path_factory.mktemp("root"), tmp_path_factory.mktemp("image")
    standin = Standin(BUILD / "tests/standin", folder)
    add_program(root, "/bin/busybox")
    for program in KERNLIGHT, SHAPES, LIBRARY, standin.workload:
        add_program(root, program, program.name)
    for library in standin.libraries.glob("*.so*"):
        add_file(root, library, f"standin/{library.name}")
    for name in "proc", "sys", "dev", "tmp":
        (root / name).mkdir(exist_ok=True)
    (root / "init").write_text(INIT)
    (root / "init").chmod(0o755)
    subprocess.run(f"find . | cpio --quiet -o -H newc >{folder}/initramfs", shell=True, cwd=root, check=True)
    kernel = subprocess.check_output([ROOT / "scripts/debian-kernel", "bookworm"], text=True).strip()
    command = ["qemu-system-x86_64", "-m", "1024", "-smp", "2", "-nographic", "-nic", "none", "-no-reboot"]
    command += ["-kernel", kernel, "-initrd", folder / "initramfs", "-append"]
    command += ["console=ttyS0 quiet loglevel=1 panic=-1"]
    with open(folder / "console.log", "w") as console:
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=console, timeout=1800)
    output = (folder / "console.log").read_text(errors="replace")
    assert "FINISHED" in output, output[-3000:]
    return output


def lines(output, mark, watcher):
    return "\n".join(re.findall(f"^{mark} {watcher} (.*)$", output, re.M))


@pytest.mark.parametrize("watcher", WATCHERS)
@pytest.mark.parametrize("program", ["was_offline", "came_back", "set_forward", "set_back"])
def test_work_is_sampled(output, watcher, program):
    stacks = parse_folded(lines(output, "STACK", watcher))
    # An emulated CPU that has to wait for a real one misses ticks, which its process is charged for.
    assert 0.4e9 * SECONDS < total(stacks, program, "leaf") < 1.3e9 * SECONDS
    # Not all: the emulated collector can take a second over a new program, and those stacks are counted as cut.
    assert total(stacks, program, "_start", "main", "plain", "leaf")


def test_gpu_time_is_exact_across_both_steps(output):
    assert total(parse_folded(lines(output, "STACK", "agent")), "gpu-workload", "saxpy") == 5 * KERNELS * 1000


@pytest.mark.parametrize("watcher", WATCHERS)
def test_each_change_is_counted(output, watcher):
    log = lines(output, "LOG", watcher)
    assert "2 pauses in CPU sampling: a CPU came online" in log and "2 jumps in time" in log, log
    assert re.search("set forward by about (2 h|120 min).*set back by about 5 h", log, re.S), log
