"""An agent and a server under churn, in namespaces of their own. It fails if anything that they hold keeps growing.

Usage: soak.py MINUTES. The readings and both logs are left in the build's folder `soak`.
"""

import contextlib
import csv
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gauges
import nvml_rig
from agent_rig import Agent, listed
from churn import Churn
from harness import BUILD, KERNLIGHT, can_use_bpf, folded, total, wait_for
from serving import Server

ADDRESS = "127.0.0.1:7070"
READINGS = 120
# Early, so that the server's second life has its own warm-up.
OUTAGE = 0.05, 0.07
OUTPUT = BUILD / "soak"
# What the server must hold of the last part of the run, or else a flat line would prove nothing.
EXPECTED = {
    "new executables": ("cpu", "main", "plain", "leaf"), "new libraries": ("cpu", "libraries", "plugin_run"),
    "containers": ("cpu", "boxed", "plain"), "Python": ("cpu", "python3", "<module>", "<module>"),
    "Go": ("cpu", "main.callers"), "Node.js": ("cpu", "node", "churn"), "Java": ("cpu", "java", "Calls.main"),
    "GPU jobs": ("gpu", "ratio", "saxpy"),
}


def start(name, kind, *arguments, **options):
    log = OUTPUT / f"{name}.log"
    with log.open("w") as file:
        return kind(subprocess.Popen([KERNLIGHT, *map(str, arguments)], stderr=file, **options), log)


class Soak:
    def __init__(self, folder):
        self.folder = folder
        for name in "churn", "temporary":
            (folder / name).mkdir()
        self.churn = Churn(folder / "churn", ADDRESS)
        self.server = self.start_server("server-first")
        # Many more samples and batches than usual, so that each leak has more chances to show.
        flags = "--server", ADDRESS, "-F", 199, "--batch-interval", "2s", "--data-dir", folder / "spool"
        flags += "--debuginfo-temp-dir", folder / "temporary", "--nvml-path", nvml_rig.library()
        self.agent = start("agent", Agent, "agent", *flags, env=self.churn.nvml.environment)
        self.agent.line("is accepting batches")

    def start_server(self, name):
        flags = "--listen", ADDRESS, "--data-dir", self.folder / "data"
        return start(name, Server, "server", *flags, env={**os.environ, "TMPDIR": self.folder / "temporary"})

    def read_gauges(self):
        assert self.agent.process.poll() is None, self.agent.log()
        groups = {"agent": {**gauges.of_process(self.agent.process.pid), **gauges.of_bpf_maps(self.agent.process.pid)}}
        groups["server"] = server = gauges.of_process(self.server.process.pid)
        # New stacks are meant to fill the dictionary, which has a bound of its own that half an hour does not reach.
        dictionary_kb = int(self.server.metrics()["kernlight_store_dictionary_memory_bytes"]) // 1024
        server["less dictionary kB"] = server.pop("anonymous kB") - dictionary_kb
        for name, folder in ("spool", self.folder / "spool"), ("temporary", self.folder / "temporary"):
            groups[name] = {"files": gauges.files_in(folder)}
        groups["/dev/shm"] = {"files": gauges.files_in(Path("/dev/shm"))}
        return {f"{group} {name}": value for group, values in groups.items() for name, value in values.items()}

    def churn_until(self, moment):
        while time.monotonic() < moment:
            self.churn.step()
            time.sleep(0.1)

    def run(self, seconds):
        """Yields each reading."""
        began = time.monotonic()
        self.churn_until(began + OUTAGE[0] * seconds)
        self.server.process.kill()
        self.churn_until(began + OUTAGE[1] * seconds)
        self.server = self.start_server("server")
        for number in range(1, READINGS + 1):
            self.churn_until(began + seconds * (OUTAGE[1] + (1 - OUTAGE[1]) * number / READINGS))
            assert self.server.process.poll() is None, self.server.log()
            yield {"seconds": round(time.monotonic() - began), **self.read_gauges()}

    def finish(self, seconds):
        """Yields what is wrong."""
        self.churn.stop()
        recent = "--server", ADDRESS, "--from", f"now-{max(seconds // 3, 200)}s"
        stacks = {kind: folded(*recent, "--type", kind) for kind in ("cpu", "gpu")}
        for what, (kind, *frames) in EXPECTED.items():
            if not total(stacks[kind], *frames):
                yield f"the server has no recent stacks of {what}"
        if not any(each["state"] == "stored" for each in self.server.get("captures")["captures"]):
            yield "no capture was stored"
        wait_for(lambda: not self.agent.metric("spool_batches"), "the spool to empty")
        for loss in listed(self.server)[0]["losses"]:
            print(f"loss: {loss['count']} {loss['what']}: {loss['why']}")
        for name, each in ("agent", self.agent), ("server", self.server):
            each.process.terminate()
            if each.process.wait(timeout=60):
                yield f"the {name} did not stop cleanly"


def soak(seconds, folder):
    run, readings = Soak(folder), []
    with open(OUTPUT / "readings.csv", "w", buffering=1) as file:
        for reading in run.run(seconds):
            csv.writer(file).writerows([*([] if readings else [reading]), reading.values()])
            del reading["seconds"]
            readings.append(reading)
    print("churn:", ", ".join(f"{count} {kind}" for kind, count in run.churn.started.items()))
    faults = list(run.finish(seconds))
    print(f"{'':32}{'after warm-up':>14}{'at the end':>14}{'most':>14}")
    for trend in gauges.trends(readings):
        print(f"{trend.name:32}{trend.early:14}{trend.late:14}{trend.most:14}")
        faults += [f"{trend.name} grew from {trend.early} to {trend.late}"] * trend.has_grown
    print("".join(f"FAILED: {fault}\n" for fault in faults) or "passed\n", end="")
    return bool(faults)


def main():
    minutes = 0
    with contextlib.suppress(ValueError):
        [minutes] = map(float, sys.argv[1:])
    if not 1 <= minutes < 10**6:
        sys.exit("usage: soak.py MINUTES, of which there must be at least 1")
    if not can_use_bpf() or not (BUILD / "tests/standin/gpu-workload").exists():
        sys.exit("The soak needs root, a kernel with BTF, and a build with NVIDIA's headers (KERNLIGHT_CUDA_INCLUDE).")
    if os.getpid() == 1:
        subprocess.run("ip link set lo up && mount -t tmpfs none /dev/shm", shell=True, check=True)
        return soak(int(minutes * 60), Path(os.environ["SOAK_FOLDER"]))
    shutil.rmtree(OUTPUT, ignore_errors=True)
    OUTPUT.mkdir()
    with tempfile.TemporaryDirectory() as folder:
        namespaces = "unshare", "--pid", "--mount", "--net", "--fork", "--kill-child", "--mount-proc"
        variables = {**os.environ, "SOAK_FOLDER": folder, "XDG_CONFIG_HOME": "/nonexistent"}
        return subprocess.run([*namespaces, sys.executable, *sys.argv], env=variables).returncode


if __name__ == "__main__":
    sys.exit(main())
