"""What must hold of the samples, points and losses that a release stored, in any store."""

import json
import tarfile
import types

import pytest

from harness import ROOT, encode_batches
from recordings import START_MS, batch, sample
from symbol_rig import pprof_stacks

ARCHIVES = sorted((ROOT / "tests/stored").glob("*.tar.xz"))
assert ARCHIVES
RETENTIONS = "--retention", "--retention-detail", "--capture-retention", "--symbols-retention"
FOR_EVER = [word for flag in RETENTIONS for word in (flag, "36000d")]
OLD = {"start": 0, "to": START_MS // 1000 + 86400}


def unpack(path, folder):
    with tarfile.open(path) as archive:
        archive.extractall(folder)
    return types.SimpleNamespace(folder=folder, **json.loads((folder / "truth.json").read_text()))


def profile(server, query, format="folded"):
    response = server.request("GET", f"/api/v1/profile?format={format}&{query}")
    assert response.status == 200, response.body
    return response.body.decode() if format == "folded" else response.body


def assert_whole(server, old):
    truth, all_time = old.samples, f"from=0&to={OLD['to']}"
    for type, expected in truth["folded"].items():
        assert profile(server, f"{all_time}&type={type}") == expected
    assert profile(server, f"{all_time}&where=node%3D%22a%22") == truth["folded_of_node_a"]
    assert profile(server, "from={from}&to={to}".format(**old.window)) == old.window["folded"]
    frames = {frame for _, stack in pprof_stacks(profile(server, all_time, "pprof")) for frame in stack}
    assert sorted(list(frame) for frame in frames if frame[2]) == truth["lines"]
    assert sum(loss["count"] for loss in server.get("losses", **OLD)["losses"]) == truth["lost"]
    for stat, expected in truth["watts"].items():
        [series] = server.get("series", metric="gpu_power_watts", stat=stat, by="none", **OLD)["series"]
        assert series["value"] == pytest.approx(expected)


def assert_whole_and_takes_more(server, old):
    assert_whole(server, old)
    later = OLD["to"] * 1000 + 86_400_000
    server.post(encode_batches([batch(sample("c4 later", 9, later, process="train"), start_ms=later)]))
    assert profile(server, f"from={later // 1000 - 10}&to={later // 1000 + 10}") == "train;c4;later 9\n"
    assert_whole(server, old)
