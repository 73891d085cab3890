"""What `agent --metrics-only` costs with 8 GPUs, each with a process, read from the stand-in for NVML."""

import os
import re
import subprocess
import tempfile
import time
from pathlib import Path

from agent_cost import server
from measure import BUILD, KERNLIGHT, Result, Skipped, wait_for_cost, words

SECONDS = 30
GPUS = 8
LIBRARY = BUILD / "tests/nvml/new/libnvidia-ml.so.1"
KEYS = ("utilization memory_utilization memory_total memory_used power power_limit energy temperature sm_clock"
        " memory_clock sm_clock_max memory_clock_max reasons pcie_tx pcie_rx nvlink_tx nvlink_rx ecc_corrected"
        " ecc_uncorrected gpm gpm_engine gpm_sm gpm_occupancy gpm_tensor gpm_memory gpm_pcie_tx gpm_pcie_rx").split()


def script() -> str:
    lines = ["init 0", "driver 580.65.06", f"count {GPUS}"]
    for gpu in range(GPUS):
        lines += [f"{gpu}/uuid GPU-{gpu}", f"{gpu}/name NVIDIA H100", f"{gpu}/processes {os.getpid()}:1000:50"]
        lines += [f"{gpu}/{key} 50" for key in KEYS]
    return "\n".join(lines) + "\n"


def kilobytes(pid: int, file: str, field: str) -> int:
    text = Path(f"/proc/{pid}/{file}").read_text()
    return sum(map(int, re.findall(rf"^{field}:\s+(\d+) kB", text, re.M)))


def cost() -> list[Result]:
    if not LIBRARY.exists():
        raise Skipped("the stand-in needs NVIDIA's headers: set KERNLIGHT_CUDA_INCLUDE and build again")
    with server() as address, tempfile.TemporaryDirectory() as folder:
        Path(folder, "script").write_text(script())
        command = words(KERNLIGHT, "agent", "--metrics-only", "--nvml-path", LIBRARY, "--server", address,
                        "--data-dir", Path(folder, "spool"), "--http-address", "127.0.0.1:0")
        agent = subprocess.Popen(command, env={**os.environ, "NVML_STANDIN_SCRIPT": f"{folder}/script"},
                                 stderr=subprocess.PIPE)
        try:
            time.sleep(SECONDS)
            reader = int(Path(f"/proc/{agent.pid}/task/{agent.pid}/children").read_text())
            # The two are one executable, whose pages count once.
            used_kb = kilobytes(agent.pid, "status", "VmHWM") + kilobytes(reader, "smaps_rollup", r"Private_\w+")
        finally:
            agent.terminate()
        cpu_seconds = wait_for_cost(agent).cpu_seconds
    assert agent.stderr
    log = agent.stderr.read().decode()
    if f"reading {GPUS} GPUs" not in log or "accepting batches" not in log or "warning" in log:
        raise RuntimeError(f"the agent did not do its work: {log}")
    what = f"agent --metrics-only with {GPUS} GPUs, and its reader of NVML, over {SECONDS} s from their start"
    return [
        Result(f"{what}: CPU", "CPU s", cpu_seconds, "one core", SECONDS, 0.01),
        Result(f"{what}: memory", "MB", used_kb * 1024 / 1e6, "the limit", 32, 1),
    ]
