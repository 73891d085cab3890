"""Traces and profiles that other people recorded and published. They are not in this repository: KERNLIGHT_TEST_DATA
names a folder that holds them in gpu/ and profiles/, and tests that need an absent one are skipped.

    alexnet, a100-graphs, ddp-rank*, cpu-only   facebookresearch/HolisticTraceAnalysis f4d0062   MIT
    h100-qwen, b200-python-stacks               AMD-AGI/TraceLens 171dd74                        MIT
    h100-two-ranks                              GindaChen/nsys-ai ab196ea                        MIT
    go-cpu                                      felixge/pprofutils 4002826                       MIT
    go-heap, labelled, node                     parca-dev/parca 3b5647c                          Apache-2.0
    host.otlp                                   open-telemetry/sig-profiling d2ab6d5             Apache-2.0
    rust, with-pid, vertx                       jlfwong/speedscope 3613918                       MIT
"""

import os
from pathlib import Path

import pytest

from harness import ROOT

FOLDER = Path(os.environ.get("KERNLIGHT_TEST_DATA") or ROOT.parent / "shared/data")
# The first type of each is its default.
PROFILE_TOTALS = {
    "go-cpu.pprof": {"cpu": 63_850_000_000, "samples": 6385},
    "go-heap.pb.gz": {
        "alloc_space": 116_044_559_690,
        "alloc_objects": 310_797_348,
        "inuse_objects": 74_172,
        "inuse_space": 14_730_706,
    },
    "labelled.pb.gz": {"samples": 462},
    "node.pb.gz": {"samples": 190},
    "host.otlp": {"cpu": 189 * 50_000_000},  # its period
    "rust.perf.txt": {"cpu": 1_627_118_592, "samples": 96},
    "with-pid.perf.txt": {"samples": 137},
    "vertx.folded": {"samples": 285},
}
# Kernels, their time, all GPU time, idle time, and the host's, queued and unknown percent of that.
TRACE_TOTALS = {
    "alexnet.json.gz": (79, 10_692_000, 66_203_000, 12_854_103_000, (100, 0, 0)),
    "h100-qwen.json.gz": (1465, 45_432_698, 45_647_300, 4_005_532, (37.2, 44.6, 18.2)),
    "b200-python-stacks.json.gz": (768, 10_862_916, 11_665_760, 72_890_696, (97, 3, 0)),
    "a100-graphs.json.gz": (6080, 401_445_000, 449_763_000, 793_037_000, (1.4, 87, 11.6)),
    "ddp-rank0.json.gz": (1154, 606_519_000, 607_844_000, 675_191_000, (41.9, 58.1, 0)),
    "ddp-rank1.json.gz": (1104, 651_026_000, 667_530_000, 651_136_000, (49.4, 50.6, 0)),
    "cpu-only.json.gz": (0, 0, 0, 0, None),
    "h100-two-ranks.sqlite.gz": (4010, 535_200_650, 541_106_145, None, None),
}
# Their number and bytes.
COPIES = {"a100-graphs.json.gz": (1390, 16_890_869_512), "h100-two-ranks.sqlite.gz": (1020, 8_046_134_544)}
LAUNCHLESS_KERNELS = {"h100-qwen.json.gz": 436, "a100-graphs.json.gz": 705}


def _found(path):
    if not path.exists():
        pytest.skip(f"needs {path}: see tests/public_data.py")
    return path


def real_trace(name):
    return _found(FOLDER / "gpu" / name)


def real_profile(name):
    return _found(FOLDER / "profiles" / name)


def kernels(stacks):
    return [(frames, value) for frames, value in stacks if not frames[-1].startswith(("memcpy ", "memset"))]
