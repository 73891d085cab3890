"""What each release stored opens whole. A failure is mended in the reader or by a migration, never in an archive."""

import json
import tarfile
import types

import pytest

from agent_rig import running_agent, spool_files
from harness import ROOT, encode_batches, folded, kernlight, total, wait_for
from recordings import START_MS, batch, sample
from serving import serving
from symbol_rig import post_stacks, pprof_stacks, resolved

ARCHIVES = sorted((ROOT / "tests/stored").glob("*.tar.xz"))
assert ARCHIVES
RETENTIONS = "--retention", "--retention-detail", "--capture-retention", "--symbols-retention"
OLD = {"start": 0, "to": START_MS // 1000 + 86400}


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def old(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(request.param) as archive:
        archive.extractall(folder)
    return types.SimpleNamespace(folder=folder, **json.loads((folder / "truth.json").read_text()))


@pytest.fixture(scope="module")
def upgraded(old):
    for_ever = (word for flag in RETENTIONS for word in (flag, "36000d"))
    with serving("server", "--data-dir", old.folder / "server", *for_ever) as running:
        yield running


@pytest.fixture
def server(old, upgraded):
    upgraded.token = old.default_token
    return upgraded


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


def test_recordings(old):
    with serving("view", old.folder / "recording.klight") as view:
        assert_whole(view, old)
        assert not view.get("status")["warnings"]
    events = json.loads(kernlight("query", old.folder / "trace.klight", "--format", "perfetto").stdout)["traceEvents"]
    on_device = (each for each in events if each.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"))
    assert sum(each["dur"] for each in on_device) * 1000 == old.kernels_ns


def test_samples_points_and_losses_of_a_server_which_then_takes_more(server, old):
    assert_whole(server, old)
    later = OLD["to"] * 1000 + 86_400_000
    server.post(encode_batches([batch(sample("c4 later", 9, later, process="train"), start_ms=later)]))
    assert profile(server, f"from={later // 1000 - 10}&to={later // 1000 + 10}") == "train;c4;later 9\n"
    assert_whole(server, old)


def test_tokens(server):
    assert server.get("status")["batches"]
    server.token = None
    server.get("status", status=401)


def test_captures(server, old):
    [listed] = server.get("captures")["captures"]
    assert (listed["id"], listed["title"], listed["state"]) == (old.capture["id"], old.capture["title"], "stored")
    assert profile(server, f"capture={listed['id']}") == old.capture["folded"]
    (old.folder / "token").write_text(server.token)
    kernlight("download", "--server", server.address, "--token-file", old.folder / "token", "--output-dir", old.folder)
    assert kernlight("query", old.folder / listed["id"], "--format", "folded").stdout == old.capture["folded"]


def test_symbols(server, old):
    server.token = old.symbols_token
    post_stacks(server, [[old.symbols["frame"]]])
    assert [list(frame) for frame in resolved(server)[1]] == old.symbols["reads_as"]


@pytest.mark.bpf
def test_a_spool_is_delivered_with_its_count_of_drops(old, tmp_path):
    waiting = spool_files(old.folder / "spool")
    with (serving("server", "--data-dir", tmp_path) as server,
          running_agent("--server", server.address, "--data-dir", old.folder / "spool") as agent):
        wait_for(lambda: not any(path.exists() for path in waiting), "the spool to be sent")
        assert total(folded("--server", server.address, "--from", 0), "spooled") == old.spool["total"]
        assert agent.metric('batches_dropped_total{reason="damaged"}') == old.spool["dropped"]
