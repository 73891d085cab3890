"""A node on which nothing stays the same, for about a tenth of a core."""

import collections
import contextlib
import itertools
import os
import random
import re
import shutil
import signal
import socket
import subprocess
import time

import go_cases
import nvml_rig
from cpu_harness import PLUGINS, SCRIPTS, SHAPES, WORKLOADS
from flight_rig import environment
from harness import BUILD, KERNLIGHT

PYTHON = ["/usr/bin/python3", "-IS"]
# For each line of input, runs functions that no process has had before.
NEW_FUNCTIONS = """
import sys, time
for line in sys.stdin:
    for number in range(20):
        name = f"made_{line.strip()}_{number}"
        source = f"def {name}(end):\\n while time.thread_time() < end: sum(range(999))\\n"
        exec(compile(f"{source}{name}(time.thread_time() + 0.0005)", name + ".py", "exec"), {"time": time})
"""
IN_CONTAINER = 'mount -t tmpfs none /tmp && cat >/tmp/boxed && chmod +x /tmp/boxed && /tmp/boxed "$@" </dev/null'
GPU_SCENARIOS = "ratio", "threads", "every_call", "graph", "forks", "unload", "reload", "in_flight"
BUILD_ID = re.compile(rb"(?<=\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0).{20}", re.S)
Job = collections.namedtuple("Job", "process deadline files")


class Churn:
    """Call step() several times a second. `started` counts what it has begun."""

    def __init__(self, folder, server_address):
        self.folder, self.server_address = folder, server_address
        self.numbers, self.started, self.jobs, self.due = itertools.count(), collections.Counter(), [], {}
        self.gpu_environment = environment(folder)
        self.nvml = nvml_rig.Machine(folder, 1, nvml_rig.gpu(0))
        go_cases.build("go", folder / "go")
        subprocess.run(["javac", "-d", folder, SCRIPTS / "java/Calls.java"], check=True)
        shutil.copy(SCRIPTS / "inference_server.py", folder / "vllm")
        self.periods_s = {
            self.short_processes: 1, self.new_executable: 2, self.new_library: 2, self.old_python: 1,
            self.new_python: 4, self.container: 4, self.jit: 10, self.go: 15, self.node: 40, self.java: 90,
            self.gpu_job: 3, self.old_gpu_job: 2, self.dying_gpu_job: 20, self.inference_server: 40,
            self.capture: 30, self.query: 15,
        }
        self.python = self._resident([*PYTHON, "-c", NEW_FUNCTIONS])
        self.trainer = self._gpu_server()

    def step(self):
        now = time.monotonic()
        for kind, period_s in self.periods_s.items():
            if now >= self.due.setdefault(kind, now + period_s * random.random()):
                self.due[kind] = now + period_s
                self.started[kind.__name__] += 1
                kind(next(self.numbers))
        for job in list(self.jobs):
            if now > job.deadline:
                job.process.kill()
            if job.process.poll() is not None:
                self.jobs.remove(job)
                for file in job.files:
                    file.unlink(missing_ok=True)

    def _run(self, *command, lifetime_s=120, files=(), **options):
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
        process = subprocess.Popen(list(map(str, command)), **options)
        self.jobs.append(Job(process, time.monotonic() + lifetime_s, files))
        return process

    def _resident(self, command, **options):
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0, **options)

    def _gpu_server(self):
        return self._resident([BUILD / "tests/standin/gpu-workload", "serve"], env=self.gpu_environment)

    def _variant(self, original, number):
        """A copy with a name and a build id of its own."""
        data, count = BUILD_ID.subn(lambda _: os.urandom(20), original.read_bytes(), 1)
        assert count, f"{original} has no build id"
        copy = self.folder / f"variant-{number}"
        copy.write_bytes(data)
        copy.chmod(0o755)
        return copy

    def short_processes(self, number):
        self._run("sh", "-c", "for n in 1 2 3 4 5; do /bin/true; (:); (:); done")

    def new_executable(self, number):
        program = self._variant(SHAPES, number)
        self._run(program, ("plain", "brief_threads", "system_calls")[number % 3], 0.012, files=[program])

    def new_library(self, number):
        self._run(SHAPES, "libraries", 0.012, self._variant(PLUGINS[number % 2], number))

    def old_python(self, number):
        self.python.stdin.write(b"%d\n" % number)

    def new_python(self, number):
        with self._run(*PYTHON, "-c", NEW_FUNCTIONS, stdin=subprocess.PIPE).stdin as lines:
            lines.write(b"%d\n" % number)

    def _contained(self, program, *arguments, **options):
        with program.open("rb") as file:
            namespaces = "unshare", "--mount", "--pid", "--fork", "--kill-child"
            self._run(*namespaces, "sh", "-c", IN_CONTAINER, "sh", *arguments, stdin=file, cwd="/", **options)

    def container(self, number):
        program = self._variant(SHAPES, number)
        self._contained(program, "plain", 0.015, files=[program])

    def jit(self, number):
        self._contained(WORKLOADS / "jit", 0.02)

    def go(self, number):
        self._run(self.folder / "go", 0.03, "callers")

    def node(self, number):
        self._run("node", "--expose-gc", SCRIPTS / "node.js", 0.08, "churn")

    def java(self, number):
        self._run("java", "-XX:-UsePerfData", "-XX:TieredStopAtLevel=1", "-cp", self.folder, "Calls", 0.1, "ratio")

    def gpu_job(self, number):
        scenario = GPU_SCENARIOS[self.started["gpu_job"] % len(GPU_SCENARIOS)]
        self._run(BUILD / "tests/standin/gpu-workload", scenario, env=self.gpu_environment, lifetime_s=10)

    def old_gpu_job(self, number):
        self.trainer.stdin.write(b"200\n")

    def dying_gpu_job(self, number):
        process = self._run(BUILD / "tests/standin/gpu-workload", "serve", stdin=subprocess.PIPE, bufsize=0,
                            env={**self.gpu_environment, "RANK": str(number)}, lifetime_s=8)
        process.stdin.write(b"500\n")
        self.nvml.change(nvml_rig.keys_of(0, processes=f"{self.trainer.pid}:4096:60 {process.pid}:4096:20"))

    def inference_server(self, number):
        replies = self.folder / f"replies-{number}"
        replies.write_text(f'["vllm:generation_tokens_total{{model_name=\\"m{number}\\"}} 1\\n"]')
        with socket.create_server(("127.0.0.1", 0)) as listener:
            variables = {"REPLIES": replies, "LISTENER": str(listener.fileno())}
            self._run(*PYTHON, self.folder / "vllm", "serve", "model", "--port", listener.getsockname()[1],
                      env=variables, pass_fds=[listener.fileno()], lifetime_s=20, files=[replies])

    def capture(self, number):
        window = ("--duration", "3s") if self.started["capture"] % 2 else ("--last", "10s")
        self._run(KERNLIGHT, "capture", "--server", self.server_address, "--no-download", *window)

    def query(self, number):
        self._run(KERNLIGHT, "query", "--server", self.server_address, "--from", "now-1m")

    def stop(self):
        for process in self.python, self.trainer, *(job.process for job in self.jobs):
            with contextlib.suppress(ProcessLookupError):
                process.send_signal(signal.SIGKILL)
            process.wait()
