"""Captures through restarts, deadlines, silence and failing storage, with mock participants."""

import json
import os
import signal

import pytest

from agent_rig import small_disks
from capture_rig import Participant, await_state, begin, call, finish, process, running, work
from harness import folded, kernlight, total, wait_for
from serving import serving


@pytest.fixture
def data(tmp_path):
    return tmp_path / "data"


def test_a_session_records_its_windows_under_either_spelling(data, tmp_path):
    with serving("server", "--data-dir", data) as server:
        client, node = ("--server", server.address), Participant(server, "a")
        assert "no session is open" in kernlight("session", "start", *client, status=1).stderr
        id = kernlight("session-begin", "--title", "steps", *client).stdout.strip()
        order = node.await_capture("steps")
        assert (order["id"], order["where"], order["windows"]) == (id, "", [])
        node.report(order, process(0))
        for start, stop in [(["profiler-start"], ["profiler-stop"]), (["session", "start"], ["session", "stop"])]:
            assert json.loads(kernlight(*start, *client, "--json").stdout)["state"] == "recording"
            assert "recording already" in kernlight(*start, *client, status=2).stderr
            node.send(order, 0, work(0))
            assert json.loads(kernlight(*stop, *client, "--json").stdout)["state"] == "waiting"
        windows = node.orders(wait=0)["captures"][0]["windows"]
        kernlight("session", "stop", *client)
        assert node.orders(wait=0)["captures"][0]["windows"] == windows
        edges = [edge for each in windows for edge in (each["start_ns"], each["stop_ns"])]
        assert len(edges) == 4 and edges == sorted(set(edges))
        assert "still open" in kernlight("download", *client, status=1, cwd=tmp_path).stderr
        node.report(order, done=True)
        assert "1 process on 1 node" in kernlight("session-end", *client).stdout
        kernlight("download", "--output-dir", tmp_path / "new/out", *client)
        assert total(folded(tmp_path / "new/out"), "step") == 20
        assert "has ended" in kernlight("session", "start", "--session", id, *client, status=2).stderr


def test_a_capture_and_a_pause_outlive_the_server_and_ctrl_c_still_downloads(data, tmp_path):
    first, second = work(0, 1), work(0, 20)
    with serving("server", "--data-dir", data) as server:
        node = Participant(server, "a")
        kernlight("pause", "--server", server.address, "--where", '{job="x"}')
        with running("capture", "--server", server.address, "--title", "t", cwd=tmp_path) as command:
            order = node.await_capture("t")
            assert order["end_ns"] - order["windows"][0]["start_ns"] == 600 * 10**9
            node.report(order, process(0))
            node.send(order, 0, first)
            before = node.orders(wait=0)
            server.process.kill()
            server.process.wait()
            [part] = (data / "captures" / order["id"]).iterdir()
            part.write_bytes(first + second[:-5])
            while "trying again" not in command.stderr.readline():
                assert command.poll() is None
            with serving("server", "--data-dir", data, listen=server.address):
                assert node.orders(wait=0) == before and before["pauses"]
                assert [node.send(order, 0, each)["stored"] for each in (first, second)] == [False, True]
                command.send_signal(signal.SIGINT)
                [ended] = node.orders()["captures"]
                assert ended["windows"][0]["stop_ns"] == ended["end_ns"] < order["end_ns"]
                node.report(order, process(0, "done"), done=True)
                finish(command)
    assert (tmp_path / order["id"] / part.name).read_bytes() == first + second


def test_it_ends_without_its_starter_and_keeps_what_a_dead_node_sent(data, tmp_path):
    with serving("server", "--data-dir", data, "--capture-wait", "1s") as server:
        dying, deaf = Participant(server, "dying"), Participant(server, "deaf")
        with running("capture", "--server", server.address, "--title", "t", "--timeout", "2s", cwd=tmp_path):
            order = dying.await_capture("t")
            dying.report(order, process(0))
            dying.send(order, 0, work(0, 7))
            deaf.await_capture("t")
        manifest = await_state(server, order)
        assert (manifest["ended_by"], manifest["unanswered"], manifest["failure_count"]) == ("deadline", 1, 1)
        shown = kernlight("download", "--server", server.address, cwd=tmp_path).stdout
        assert " lost " in shown and "never answered: 1" in shown and "deadline" in shown
        assert total(folded(tmp_path / order["id"]), "step") == 7


def test_it_waits_for_a_participant_that_was_told_and_is_slow(data):
    with serving("server", "--data-dir", data) as server:
        slow, capture = Participant(server, "slow"), begin(server, title="t", last_ms=1000)
        slow.await_capture("t")
        # A younger capture that nobody was told of shows when this one would have closed.
        await_state(server, begin(server, "quiet", last_ms=1000), project="quiet")
        slow.deliver(capture, 0, work(0))
        assert await_state(server, capture)["file_count"] == 1


def test_parts_stay_on_disk_until_storage_takes_them(data, tmp_path):
    sent, obstacle = work(0), data / "objects/captures"
    obstacle.parent.mkdir(parents=True)
    obstacle.write_text("not a folder")
    with serving("server", "--data-dir", data, "--capture-retention", "1ms") as server:
        capture = begin(server, last_ms=1000)
        Participant(server, "a").deliver(capture, 0, sent)
        wait_for(lambda: server.metrics()["kernlight_captures_unstored"], "the storing to fail")
        assert "only on the server's own disk" in kernlight("download", "--server", server.address, cwd=tmp_path).stdout
        assert "stays on this disk" in server.log()
    obstacle.unlink()
    with serving("server", "--data-dir", data) as server:
        [part] = await_state(server, capture)["processes"]
    assert (obstacle / "default" / capture["id"] / part["file"]).read_bytes() == sent
    assert (tmp_path / capture["id"] / part["file"]).read_bytes() == sent
    with serving("server", "--data-dir", data, "--capture-retention", "1ms") as server:
        wait_for(lambda: not any(path.is_file() for path in obstacle.rglob("*")), "its age to delete it")
        assert not server.get("captures")["captures"]


def test_offers_share_a_capture_and_make_way_for_those_that_people_asked_for(data):
    def offer(key):
        return call(server, "POST", "participant/offer", {"key": key, "title": "rank 0 died"})

    def kept():
        return [each["id"] for each in server.get("captures")["captures"]]

    large = work(0, function=os.urandom(600).hex())
    limits = "--capture-size", 2 * len(large) - 1, "--capture-retention-size", 5 * len(large) // 2
    with serving("server", "--data-dir", data, *limits, "--capture-wait", "3s") as server:
        a, b = Participant(server, "a"), Participant(server, "b")
        asked = [begin(server, last_ms=1000) for _ in range(2)]
        a.report(asked[0], process(0))
        a.send(asked[0], 0, large)
        assert "--capture-size" in a.send(asked[0], 0, work(0, function=os.urandom(900).hex()), status=413)["error"]
        for capture in asked:
            a.deliver(capture, 0, large)
        crash = offer("job llama")
        assert offer("job llama") == crash and crash["id"] not in str(b.orders(wait=0))
        a.deliver(crash, 0, large)
        b.deliver(crash, 1, work(1))
        assert "--capture-size" in await_state(server, asked[0])["limit"]
        wait_for(lambda: crash["id"] not in kept(), "the unasked capture to make way")
        assert f"closed the capture {crash['id']} of the project default (files: 2," in server.log()
        assert sorted(kept()) == sorted(each["id"] for each in asked)
        kernlight("rm", asked[0]["id"], "--server", server.address)
        assert kept() == [asked[1]["id"]]
        wait_for(lambda: len(list((data / "objects/captures").rglob("*.*"))) == 2, "the objects to go")
        assert "has no capture" in kernlight("rm", asked[0]["id"], "--server", server.address, status=1).stderr


@pytest.mark.skipif(os.geteuid(), reason="needs root, to mount a small disk")
def test_a_capture_leaves_room_on_the_servers_disk(data):
    data.mkdir()
    with small_disks({data: "100m"}) as (entering, _), serving("server", "--data-dir", data, prefix=entering) as server:
        node, session = Participant(server, "a"), begin(server, session=True)
        node.report(session, process(0))
        assert "make room" in node.send(session, 0, work(0), status=413)["error"]
        shown = kernlight("ls", session["id"], "--server", server.address).stdout
        assert "Something is missing: the server's disk" in shown
