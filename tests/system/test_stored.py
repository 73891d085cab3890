"""What each release stored opens whole. A failure is mended in the reader or by a migration, never in an archive."""

import json

import pytest

from agent_rig import running_agent, spool_files
from harness import folded, kernlight, total, wait_for
from serving import serving
from stored_cases import ARCHIVES, FOR_EVER, assert_whole, assert_whole_and_takes_more, profile, unpack
from symbol_rig import post_stacks, resolved


@pytest.fixture(scope="module", params=ARCHIVES, ids=lambda path: path.name)
def old(request, tmp_path_factory):
    return unpack(request.param, tmp_path_factory.mktemp("stored"))


@pytest.fixture(scope="module")
def upgraded(old):
    with serving("server", "--data-dir", old.folder / "server", *FOR_EVER) as running:
        yield running


@pytest.fixture
def server(old, upgraded):
    upgraded.token = old.default_token
    return upgraded


def test_recordings(old):
    with serving("view", old.folder / "recording.klight") as view:
        assert_whole(view, old)
        assert not view.get("status")["warnings"]
    events = json.loads(kernlight("query", old.folder / "trace.klight", "--format", "perfetto").stdout)["traceEvents"]
    on_device = (each for each in events if each.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"))
    assert sum(each["dur"] for each in on_device) * 1000 == old.kernels_ns


def test_samples_points_and_losses_of_a_server_which_then_takes_more(server, old):
    assert_whole_and_takes_more(server, old)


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
