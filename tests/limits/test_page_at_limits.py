"""The page's tests that are too slow for `make test`: those in ui/test/limits."""

import re
import subprocess

import pytest

from caps import capped
from harness import ROOT


@pytest.mark.parametrize("name, memory_mb", [("timeline", 1500), ("views", 800)])
def test_the_page_in_chromium(name, memory_mb):
    with capped(memory_mb, cpu_s=90, programs=("kernlight", "chromium")) as used:
        result = subprocess.run([ROOT / "ui/run-script", "test", f"limits/{name}"], stdout=subprocess.PIPE, text=True)
    print(result.stdout, used)
    assert result.returncode == 0
    if skipped := re.search("# SKIP (.*)", result.stdout):
        pytest.skip(skipped[1])
