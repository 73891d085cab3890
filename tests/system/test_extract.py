"""`kernlight extract --libraries-only`, which the agent's units and pods run. tests/packages has the whole bundle."""

import shutil
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from agent_rig import small_disks
from gpu_rig import SAXPY, Recording, Ring, Standin, end, launch, piped
from harness import BUILD, KERNLIGHT, kernlight, total, wait_for

NAMES = ["libkernlight-preload.so", "libkernlight.so"]


@pytest.fixture
def newer(tmp_path):
    """A release whose libraries differ from the build's."""
    folder = tmp_path / "newer"
    folder.mkdir()
    for name in NAMES:
        (folder / name).write_bytes((BUILD / name).read_bytes() + b"newer")
    return shutil.copy(KERNLIGHT, folder)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_everyone_can_read_the_libraries_and_a_second_run_leaves_them_alone(tmp_path):
    folder = tmp_path / "new" / "lib"
    kernlight("extract", "--libraries-only", f"{folder}/", umask=0o077)
    assert contents(folder) == {name: (BUILD / name).read_bytes() for name in NAMES}
    assert all(path.stat().st_mode & stat.S_IROTH for path in [folder.parent, folder, *folder.iterdir()])
    inodes = {file.stat().st_ino for file in folder.iterdir()}
    kernlight("extract", "--libraries-only", folder)
    assert {file.stat().st_ino for file in folder.iterdir()} == inodes


def test_a_workload_runs_across_an_upgrade_and_a_later_reader_gets_its_kernels(tmp_path, newer):
    standin, library = Standin(BUILD / "tests/standin", tmp_path), tmp_path / "lib/libkernlight.so"
    kernlight("extract", "--libraries-only", library.parent)
    with piped([standin.workload, "serve"], standin.environment(CUDA_INJECTION64_PATH=str(library))) as workload:
        launch(workload, 100)
        subprocess.run([newer, "extract", "--libraries-only", library.parent], check=True)
        assert library.read_bytes().endswith(b"newer")
        assert f"{library} (deleted)" in Path(f"/proc/{workload.pid}/maps").read_text()
        with standin.recorder("-p", workload.pid) as reader:
            wait_for(Ring(workload.pid).is_held, "the reader")
            launch(workload, 200)
            end(reader, signal.SIGINT)
        end(workload)
    assert total(Recording(standin.file).stacks, "serve", SAXPY) == 200_000


@pytest.mark.bpf
def test_a_full_disk_leaves_the_old_libraries_whole(tmp_path, newer):
    folder = tmp_path / "lib"
    folder.mkdir()
    with small_disks({folder: sum((BUILD / name).stat().st_size for name in NAMES) + 16384}) as (prefix, outside):
        subprocess.run([*prefix, KERNLIGHT, "extract", "--libraries-only", folder], check=True)
        before = contents(outside(folder))
        result = subprocess.run([*prefix, newer, "extract", "--libraries-only", folder], capture_output=True, text=True)
        assert result.returncode == 1 and "No space left" in result.stderr
        assert contents(outside(folder)) == before


def test_each_refusal_names_its_cause(tmp_path):
    assert "needs one name" in kernlight("extract", status=2).stderr
    assert "is not a bundle" in kernlight("extract", tmp_path, status=1).stderr
    (tmp_path / "file").touch()
    assert "Not a directory" in kernlight("extract", "--libraries-only", tmp_path / "file/lib", status=1).stderr
    alone = subprocess.run([shutil.copy(KERNLIGHT, tmp_path), "extract", tmp_path], capture_output=True, text=True)
    assert alone.returncode == 1 and "libkernlight.so is not beside kernlight" in alone.stderr
