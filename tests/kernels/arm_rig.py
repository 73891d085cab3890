"""An emulated arm64 machine that signs return addresses, and has the tarball unpacked in /opt."""

import os
import re
import subprocess

import pytest

from harness import BUILD, ROOT

ARM_BUILD = BUILD if os.uname().machine == "aarch64" else BUILD / "arm64"
# The suite and flavour of each, then its release and the size of its pages. Debian has none with 64 KB.
KERNELS = {
    "5.10": ("bullseye", "cloud-arm64", "5.10.", 4),
    "6.1": ("bookworm", "cloud-arm64", "6.1.", 4),
    "6.12-16k": ("trixie", "arm64-16k", "6.12.", 16),
}
INIT = """#!/usr/bin/busybox sh
/usr/bin/busybox --install -s /box; export PATH=/box:/opt/bin
mount -t proc none /proc; mount -t sysfs none /sys; mount -t devtmpfs none /dev
mkdir /dev/shm; mount -t tmpfs none /dev/shm
echo; echo "RELEASE $(uname -r)"; grep -m 1 KernelPageSize /proc/self/smaps; grep -m 1 Features /proc/cpuinfo
{script}
poweroff -f
"""


def script(name, *arguments):
    return subprocess.check_output([ROOT / "scripts" / name, *arguments], text=True).strip()


def add_packages(root, *request):
    """What scripts/debian-root unpacks, less what no test reads."""
    leave_out = [f"--exclude=./usr/{name}" for name in ("share/doc", "share/locale", "share/man", "lib/*/gconv")]
    subprocess.run(["bash", "-o", "pipefail", "-c", 'tar -c -C "$1" "${@:2}" . | tar -x --skip-old-files -C "$0"', root,
                    script("debian-root", "--arch", "arm64", *request), *leave_out], check=True)


def newest(pattern):
    found = list(ARM_BUILD.glob(pattern))
    if not found:
        pytest.skip(f"there is no {pattern}: run make test-kernels")
    return max(found, key=os.path.getmtime)


def make_root(folder, suite, *packages):
    tarball = newest("kernlight-*-linux-aarch64.tar.gz")
    root = folder / "root"
    for name in ("proc", "sys", "dev", "tmp", "opt", "box"):
        (root / name).mkdir(parents=True)
    add_packages(root, "--with-dependencies", suite, "busybox-static", *packages, "libstdc++6")
    if (root / "bin/busybox").exists():
        (root / "usr/bin/busybox").symlink_to("/bin/busybox")
    subprocess.run(["tar", "-xf", tarball, "-C", root / "opt", "--strip-components=1"], check=True)
    return root


def boot(root, kernel, commands, ns_per_instruction):
    """What the commands print. Time goes by instructions, so a busy host loses no sample."""
    suite, flavour, release, page_kb = KERNELS[kernel]
    (root / "init").write_text(INIT.format(script=commands))
    (root / "init").chmod(0o755)
    initramfs, log = root.with_name("initramfs.cpio"), root.with_name(f"{kernel}.log")
    subprocess.run(f"find . | cpio --quiet -o -H newc >../{initramfs.name}", shell=True, cwd=root, check=True)
    # QEMU's own signing algorithm is faster than Arm's.
    command = ["qemu-system-aarch64", "-M", "virt", "-cpu", "max,pauth-impdef=on,sve=off", "-nographic", "-nic", "none",
               "-m", str(1024 + 3 * (initramfs.stat().st_size >> 20)), "-no-reboot",
               "-icount", f"shift={ns_per_instruction.bit_length() - 1},sleep=off",
               "-kernel", script("debian-kernel", suite, "arm64", flavour), "-initrd", initramfs,
               "-append", "console=ttyAMA0 quiet loglevel=1 panic=-1"]
    with log.open("w") as console:
        subprocess.run(command, stdin=subprocess.DEVNULL, stdout=console, timeout=1800, check=True)
    initramfs.unlink()
    output = log.read_text(errors="replace")
    assert f"RELEASE {release}" in output and re.search(f"KernelPageSize: +{page_kb} kB", output), output[-3000:]
    assert re.search("^Features.* paca ", output, re.M), "the processor does not sign"
    return output
