"""What the flight recorder adds to an agent's cost, at a high launch rate."""

import subprocess
import tempfile

from agent_cost import server
from launch_cost import LAUNCHES_PER_SECOND, STANDIN, on_standin
from measure import BUILD, KERNLIGHT, Cost, Result, wait_for_cost, words

SECONDS = 30


def agent_cost(address: str, *flags: str) -> Cost:
    variables = {**on_standin(), "CUDA_INJECTION64_PATH": str(BUILD / "libkernlight.so")}
    workload = subprocess.Popen([STANDIN / "gpu-steady"], env=variables, stdin=subprocess.PIPE,
                                stdout=subprocess.DEVNULL)
    with workload, tempfile.TemporaryDirectory() as spool:
        agent = subprocess.Popen(words(KERNLIGHT, "agent", "--server", address, "--pid", workload.pid, "--data-dir",
                                       spool, "--http-address", "off", *flags), stderr=subprocess.PIPE)
        assert agent.stderr
        while b"accepting batches" not in (line := agent.stderr.readline()):
            if not line:
                raise RuntimeError("the agent did not start")
        workload.communicate(f"pace {LAUNCHES_PER_SECOND * SECONDS}\n".encode())
        agent.terminate()
        return wait_for_cost(agent)


def cost() -> list[Result]:
    with server() as address:
        without, recording = agent_cost(address, "--flight-recorder=false"), agent_cost(address)
    what = f"Agent with the flight recorder, over {SECONDS} s of {LAUNCHES_PER_SECOND:,} launches a second"
    return [
        Result(f"{what}: CPU", "CPU s", recording.cpu_seconds, "one without", without.cpu_seconds, 2.5),
        Result(f"{what}: peak memory", "MB", recording.peak_bytes / 1e6, "one without", without.peak_bytes / 1e6, 2),
    ]
