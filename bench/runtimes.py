"""What the agent costs with every runtime running at once."""

import os
import shlex
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import agent_cost
import pytorch
from measure import BUILD, ROOT, Result, Skipped, words

WORKLOADS = ROOT / "tests/workloads"
CLIENTS = ROOT / "tests/clients"
JAVA = Path("/usr/lib/jvm/java-17-openjdk-amd64/bin")
CHECK_TYPES = """
const ts = require("typescript");
for (;;) ts.getPreEmitDiagnostics(ts.createProgram([require.resolve("typescript/lib/typescript.d.ts")], { types: [] }));
"""
# A frame of each, which the agent must have named.
EXPECTED = [b"at::", b"com.sun.tools.javac.", b"checkSourceFile", b"main.heavy", b"three_parts", b"shared stub"]


def commands(folder: Path) -> list[list[str]]:
    source = WORKLOADS / "java/Calls.java"
    subprocess.run(words(JAVA / "javac", "-d", folder, source), check=True)
    subprocess.run(words("go", "build", "-buildvcs=false", "-o", folder / "go"), cwd=WORKLOADS / "go", check=True,
                   env=os.environ | {"CGO_ENABLED": "0"})
    if not (CLIENTS / "node_modules/typescript").exists():
        subprocess.run(["npm", "ci", "--loglevel=error"], cwd=CLIENTS, check=True)
    old_python = subprocess.check_output(words(ROOT / "scripts/conda-env", "python3.10", "python=3.10"), text=True)
    return [
        words("env", "OMP_NUM_THREADS=1", pytorch.python(), WORKLOADS / "train.py", "transformer", 3600),
        words(JAVA / "java", "-cp", folder, f"-Djava.io.tmpdir={folder}", f"-Dsource={source}", "Calls", 3600,
              "compiling"),
        words("node", "-e", CHECK_TYPES),
        words(folder / "go", 3600, "callers"),
        words(Path(old_python.strip(), "bin/python"), WORKLOADS / "calls.py", 3600, "ratio"),
        words(BUILD / "tests/workloads/jit", 3600),
    ]


def agent() -> list[Result]:
    if not (JAVA / "javac").exists() or not shutil.which("go") or not shutil.which("micromamba"):
        raise Skipped("needs openjdk-17-jdk-headless, golang-go and micromamba")
    with tempfile.TemporaryDirectory() as folder:
        training, *others = map(shlex.join, commands(Path(folder)))
        script = f"{training} & " + "".join(f"{command} >/dev/null & " for command in others) + "wait"
        with subprocess.Popen(["sh", "-c", script], cwd=CLIENTS, stdout=subprocess.PIPE,
                              start_new_session=True) as shell:
            try:
                assert shell.stdout and shell.stdout.readline(), "PyTorch prints once it is past its imports"
                return agent_cost.measure(shell.pid, "six runtimes", EXPECTED, agent_cost.Targets(0.5, 0.1, 64))
            finally:
                children = Path(f"/proc/{shell.pid}/task/{shell.pid}/children").read_text().split()
                os.killpg(shell.pid, signal.SIGKILL)
                for child in children:
                    Path(f"/tmp/perf-{child}.map").unlink(missing_ok=True)
