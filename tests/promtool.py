"""Prometheus's own checker of metrics. Only tests/conda may use this."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import CACHE


def _find():
    """conda-forge's Prometheus lacks it, and installing Debian's would start a service, so that is only unpacked."""
    kept = CACHE / "promtool"
    if found := shutil.which("promtool") or shutil.which(kept):
        return found
    if not shutil.which("apt-get"):
        pytest.skip("needs promtool, or apt-get to fetch it")
    kept.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=kept.parent) as folder:
        has_own_package = not subprocess.run(["apt-cache", "show", "promtool"], capture_output=True).returncode
        subprocess.run(["apt-get", "download", "promtool" if has_own_package else "prometheus"], cwd=folder, check=True)
        subprocess.run(["dpkg-deb", "--extract", *Path(folder).glob("*.deb"), folder], check=True)
        Path(folder, "usr/bin/promtool").rename(kept)
    return kept


def complaints_about(metrics):
    """What `promtool check metrics` has to say; nothing if they are sound."""
    result = subprocess.run([_find(), "check", "metrics"], input=metrics, capture_output=True, text=True)
    return result.stdout + result.stderr + (f"exit status {result.returncode}" if result.returncode else "")
