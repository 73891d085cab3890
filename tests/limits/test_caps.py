"""The caps themselves: each can fail a test."""

import subprocess
import sys
from pathlib import Path

import pytest

from caps import CapPassed, capped

PYTHON = Path(sys.executable).resolve()


@pytest.mark.parametrize("program, words", [
    ("import signal; held = b'x' * (200 << 20); signal.pause()", "MB of memory, and its cap is 100 MB"),
    ("while True: pass", "s of CPU time, and its cap is 1 s"),
])
def test_a_process_that_passes_a_cap_is_killed_and_named(program, words):
    with pytest.raises(CapPassed, match=words), capped(memory_mb=100, cpu_s=1, programs=[PYTHON.name]):
        subprocess.run([PYTHON, "-c", program], check=True)
