"""Running kernlight as a user does, and reading what it prints."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("KERNLIGHT_BUILD", ROOT / "build")).resolve()
KERNLIGHT = BUILD / "kernlight"
# Where scripts/conda-env and its like keep what they fetch.
CACHE = Path(os.environ.get("KERNLIGHT_CACHE")
             or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "kernlight"))


def can_use_bpf():
    return os.geteuid() == 0 and Path("/sys/kernel/btf/vmlinux").exists()


def kernlight(*arguments, status=0, timeout=120, **options):
    """Runs kernlight to its end and checks its exit status."""
    options.setdefault("text", True)
    result = subprocess.run([KERNLIGHT, *map(str, arguments)], capture_output=True, timeout=timeout, **options)
    assert result.returncode == status, result.stderr
    return result


@contextlib.contextmanager
def tidy_agent(*arguments):
    """The words that start an agent which takes no port, and leaves nothing in the machine's folders."""
    with tempfile.TemporaryDirectory() as spool:
        yield [KERNLIGHT, "agent", "--data-dir", spool, "--http-address", "off", *map(str, arguments)]


def encode_batches(batches):
    """The bytes of a made-up recording. tests/write_klight/write_klight.c says how to describe one."""
    writer = BUILD / "tests/write_klight/write_klight"
    return subprocess.run([writer], input=json.dumps(batches).encode(), stdout=subprocess.PIPE, check=True).stdout


def parse_folded(text):
    """A list of (frames, value), where frames[0] is the process."""
    lines = (line.rpartition(" ") for line in text.splitlines())
    return [(stack.split(";"), int(value)) for stack, _, value in lines]


def folded(*source):
    return parse_folded(kernlight("query", *source, "--format", "folded").stdout)


def total(stacks, *names):
    """The value of the stacks that hold all these frames in this order, adjacent or not."""

    def holds(frames):
        rest = iter(frames)
        return all(name in rest for name in names)

    return sum(value for frames, value in stacks if holds(frames))


def wait_for(condition, what, timeout=60):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return result


def conda_env(name, *packages):
    """The folder of a conda-forge environment. Only tests/conda may use this."""
    if not shutil.which("micromamba"):
        pytest.skip("needs micromamba, to install from conda-forge")
    return Path(subprocess.check_output([ROOT / "scripts/conda-env", name, *packages], text=True).strip())
