"""Two servers past the limits that docs/reference/fleet.md states. Requests go to each in turn."""

import itertools

import pytest

from agent_rig import listed, report
from caps import capped
from capture_rig import Participant, await_state, begin, call, process, work
from fleet_rig import running_fleet
from harness import wait_for
from symbol_rig import Upload


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with running_fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        yield fleet


@pytest.fixture
def pair(fleet, tmp_path):
    with capped(memory_mb=300, cpu_s=60), fleet.server(tmp_path.name) as first, fleet.server(tmp_path.name) as second:
        yield first, second


def test_claims_on_symbols_end_at_32_for_each_project_and_not_in_all(pair):
    for project in range(5):
        states = []
        for number, server in zip(range(40), itertools.cycle(pair)):
            states.append(Upload(server, f"{number:04x}").offer(project=f"p{project}")["state"])
        assert states == ["wanted"] * 32 + ["busy"] * 8


def test_open_captures_end_at_32(pair):
    for number, server in zip(range(40), itertools.cycle(pair)):
        call(server, "POST", "captures", {"session": True}, 200 if number < 32 else 413)


def test_a_capture_takes_8192_processes_and_closes(pair):
    capture, ranks = begin(pair[0], session=True), [process(rank, "done") for rank in range(1024)]
    nodes = [Participant(server, f"n{number}") for number, server in zip(range(10), itertools.cycle(pair))]
    for node in nodes[:8]:
        node.report(capture, *ranks, done=True)
    for server in pair:
        wait_for(lambda: len(server.get(f"captures/{capture['id']}")["processes"]) == 8192, "all reports")
    for node in nodes[8:]:
        node.report(capture, *ranks, done=True, status=413)
    nodes[0].send(capture, 0, work(0))
    call(pair[1], "POST", f"captures/{capture['id']}/end")
    # The leader asks the bucket for each process's pieces in turn.
    wait_for(lambda: any("closed the capture" in server.log() for server in pair), "it to close", 180)
    manifest = await_state(pair[0], capture)
    assert len(manifest["processes"]) == 8192 and "limit" in manifest["limit"]


def test_the_bucket_keeps_the_newest_256_opened_files(fleet, pair):
    data = work(0, 77)
    opened = [call(pair[0], "POST", "files", data, name="run.klight")["id"] for _ in range(300)]
    wait_for(lambda: sum(key.startswith("opened-files/") for key in fleet.bucket.keys()) == 256, "pruning", 120)
    assert pair[1].get("flamegraph", capture=opened[-1])["total"] == 77
    for server in pair:
        assert "open it again" in server.get("flamegraph", 404, capture=opened[0])["error"]


def test_past_16_mib_of_reports_the_quietest_agents_are_dropped(pair):
    problems = ["x" * 1000] * 16
    for number, server in zip(range(1500), itertools.cycle(pair)):
        report(server, id=f"a{number}", node=f"n{number}", problems=problems)
    for server in pair:
        nodes = wait_for(lambda: {"n1498", "n1499"} <= (found := {each["node"] for each in listed(server)}) and found,
                         "the last reports")
        assert 900 < len(nodes) <= (16 << 20) // 16_000 and "n0" not in nodes
