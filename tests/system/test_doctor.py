"""`kernlight doctor`, on machines with one thing wrong."""

import os
import shlex
import subprocess

import pytest

from agent_rig import Relay, unused_address
from harness import BUILD, KERNLIGHT
from serving import create_token, serving

pytestmark = [
    pytest.mark.bpf,
    pytest.mark.skipif(BUILD.is_relative_to("/usr/local"), reason="these hide /usr/local, where the build is"),
]
NO_GPU = "mount -t tmpfs none /sys/bus/pci/devices; mount -t tmpfs none /sys/module; mount -t tmpfs none /usr/local"
GPU = f"{NO_GPU}; cd /sys/bus/pci/devices; mkdir a; echo 0x10de >a/vendor; echo 0x030200 >a/class"


def driver(release):
    return f"{GPU}; mkdir /sys/module/nvidia; echo {release} >/sys/module/nvidia/version"


def examine(*flags, machine=NO_GPU, prefix=(), **environment):
    """Each check's verdict and words, in a mount namespace that `machine` has set up."""
    script = f"{machine}; exec {shlex.join(map(str, [*prefix, KERNLIGHT, 'doctor', *flags]))}"
    result = subprocess.run(["unshare", "--mount", "sh", "-c", script], env=os.environ | environment,
                            capture_output=True, text=True, timeout=120)
    lines = (line.split(None, 2) for line in result.stdout.splitlines())
    checks = {name: f"{verdict} {words}" for verdict, name, words in lines}
    assert result.returncode == any(text.startswith("FAILED") for text in checks.values()), result.stderr
    return checks


def failed(checks):
    return {name: text for name, text in checks.items() if text.startswith("FAILED")}


def test_a_sound_machine_passes_with_no_gpu():
    checks = examine()
    assert not failed(checks) and checks["sampling"].startswith("ok") and os.uname().release in checks["kernel"]


def test_a_container_that_sees_only_itself_is_a_warning():
    assert "hostPID" in examine(prefix=["unshare", "--pid", "--fork", "--mount-proc"])["processes"]


def test_no_privilege_and_no_btf_are_both_told():
    without = "setpriv", "--bounding-set=-all", "--inh-caps=-all"
    found = failed(examine(machine=f"{NO_GPU}; mount -t tmpfs none /sys/kernel/btf", prefix=without))
    assert found.keys() == {"BTF", "privileges"} and "sudo" in found["privileges"] and "CONFIG_" in found["BTF"]


@pytest.mark.parametrize(
    "machine, name, words",
    [
        (GPU, "driver", "FAILED there is an NVIDIA GPU, but"),
        (driver("470.82.01"), "driver", "FAILED the driver is for a CUDA older than 12"),
        (driver("550.54.15") + "; mkdir -p /usr/local/cuda/lib64; : >/usr/local/cuda/lib64/libcupti.so.13", "CUPTI",
         "warning there is none that suits"),
    ],
    ids=["no driver", "old driver", "CUPTI too new"],
)
def test_a_gpu_that_cannot_be_traced(machine, name, words):
    if not os.path.isdir("/sys/bus/pci/devices"):
        pytest.skip("needs a kernel with PCI")
    if "libcuda.so.1" in subprocess.check_output(["/sbin/ldconfig", "-p"], text=True):
        pytest.skip("needs a machine without NVIDIA's driver")
    assert examine(machine=machine)[name].startswith(words)


def test_the_drivers_library_and_cupti_are_found_where_a_workload_finds_them(standin, tmp_path):
    path = str(standin.libraries)
    checks = examine(LD_LIBRARY_PATH=path)
    assert checks["driver"].startswith("ok") and checks["CUPTI"].startswith("ok libcupti.so.")
    assert "KERNLIGHT_CUPTI_DIR" in failed(examine(LD_LIBRARY_PATH=path, KERNLIGHT_CUPTI_DIR=str(tmp_path)))["CUPTI"]


def test_the_server_its_token_and_its_clock(tmp_path):
    for scope in "write", "read":
        (tmp_path / scope).write_text(create_token(tmp_path / "data", scope)["token"])
    with serving("server", "--data-dir", tmp_path / "data") as server, Relay(server.address) as relay:
        checks = examine("--server", server.address, "--token-file", tmp_path / "write")
        assert [checks[name].split()[0] for name in ("server", "clock", "token")] == ["ok"] * 3
        relay.clock_offset_s = 600
        found = failed(examine("--server", relay.address, "--token-file", tmp_path / "read"))
        assert "10 min behind" in found["clock"] and "--scope write" in found["token"]
        server.token = (tmp_path / "read").read_text()
        assert not server.get("agents")["agents"]
    with unused_address() as address:
        assert failed(examine("--server", address)).keys() == {"server"}
