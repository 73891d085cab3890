"""The timers of captures at their defaults, by a clock that leaps.

The server tells nobody that it has looked, so what must stay open is looked for once an older capture has closed.
"""

import pytest

from caps import capped, capped_server
from capture_rig import Participant, await_state, begin, call, finish, process, running, work
from harness import wait_for
from leaping import LeapingClock
from raw_clients import dialling, quota, reply_on
from serving import serving

MINUTE, DAY = 60, 86400


@pytest.fixture
def clock(tmp_path):
    return LeapingClock(tmp_path)


@pytest.fixture
def server(tmp_path, clock):
    with capped_server(tmp_path, env=clock.environment) as server:
        yield server


def state_of(server, capture):
    return server.get(f"captures/{capture['id']}")["state"]


def test_a_capture_ends_after_10_minutes_and_a_session_10_after_its_last_step(server, clock):
    live, session = begin(server), begin(server, session=True)
    clock.leap(9 * MINUTE)
    call(server, "POST", f"captures/{session['id']}/start", {})
    assert state_of(server, live) == "recording"
    clock.leap(9 * MINUTE)
    assert await_state(server, live)["ended_by"] == "deadline" and state_of(server, session) == "recording"
    clock.leap(MINUTE + 1)
    assert "deadline" in call(server, "POST", f"captures/{session['id']}/start", {}, 400)["error"]
    assert await_state(server, session)["ended_by"] == "deadline"


def test_a_capture_waits_until_it_is_2_seconds_old_and_30_for_a_silent_participant(server, clock):
    def with_silent_node():
        node.report(capture := begin(server, last_ms=1000), process(0))
        return capture

    node, unheard = Participant(server, "a"), await_state(server, begin(server, last_ms=1000))
    assert unheard["closed_ms"] - unheard["created_ms"] >= 2000
    older = with_silent_node()
    clock.leap(11)
    younger = with_silent_node()
    clock.leap(20)
    assert await_state(server, older)["processes"][0]["state"] == "lost"
    node.deliver(younger, 0, work(0))
    assert await_state(server, younger)["failure_count"] == 0


def test_a_participant_that_never_ends_holds_a_capture_for_10_minutes(server, clock):
    node, capture = Participant(server, "a"), begin(server, last_ms=1000)
    for _ in range(29):
        node.report(capture, process(0))
        clock.leap(20)
    node.send(capture, 0, work(0))
    assert state_of(server, capture) == "collecting"
    clock.leap(21)
    manifest = await_state(server, capture)
    assert manifest["closed_ms"] - manifest["end_ms"] < 608_000 and manifest["processes"][0]["state"] == "lost"


def test_offers_keep_a_capture_open_for_10_seconds_each_and_share_it_for_a_minute(server, clock):
    def offer(key="k" * 257):
        return call(server, "POST", "participant/offer", {"key": key})

    first = offer()
    assert offer("k" * 256 + " and what is cut off") == first != offer("k" * 255 + "xk")
    for _ in range(7):
        clock.leap(7)
        assert offer() == first
    manifest = server.get(f"captures/{first['id']}")
    assert 7000 < manifest["end_ms"] - manifest["now_ms"] <= 10_000
    clock.leap(11)
    assert offer() != first and state_of(server, first) == "collecting"


def test_a_poll_waits_50_seconds_at_most(server, clock):
    node = Participant(server, "a")
    poll = f"GET /api/v1/participant/orders?participant=a&version={node.orders(wait=0)['version']} HTTP/1.1\r\n\r\n"
    assert "0 to 50" in server.get("participant/orders", 400, participant="a", wait=51)["error"]
    with dialling() as dial:
        older = dial(server, poll)
        wait_for(lambda: quota(server, "pollers") == 1, "the poll to wait")
        one_poll = quota(server, "polls")
        clock.leap(10)
        dial(server, poll)
        wait_for(lambda: quota(server, "pollers") == 2, "the second to wait")
        clock.leap(40)
        assert reply_on(older)[0] == 200 and quota(server, "polls") == one_poll


def test_a_capture_is_kept_for_30_days(server, clock, tmp_path):
    def closed():
        Participant(server, "a").deliver(capture := begin(server, last_ms=1000), 0, work(0))
        clock.leap(2)
        return await_state(server, capture)["id"]

    closed()
    clock.leap(20 * MINUTE)
    younger = closed()
    clock.leap(30 * DAY - 10 * MINUTE)
    wait_for(lambda: [each["id"] for each in server.get("captures")["captures"]] == [younger], "the older to go")
    wait_for(lambda: len(list((tmp_path / "data/objects").rglob("*.klight"))) == 1, "its file to go")
    assert server.metrics()["kernlight_captures_dropped_total"] == 1


def test_storing_is_tried_again_every_minute_however_long_it_fails(server, clock, tmp_path):
    def failures():
        return server.metrics()["kernlight_captures_storage_failures_total"]

    (tmp_path / "data/objects").mkdir(exist_ok=True)
    (obstacle := tmp_path / "data/objects/captures").write_text("not a folder")
    Participant(server, "a").deliver(capture := begin(server, last_ms=1000), 0, work(0))
    for _ in range(12):
        before = failures()
        clock.leap(MINUTE)
        wait_for(lambda: failures() > before, "the next try", timeout=10)
    obstacle.unlink()
    clock.leap(MINUTE)
    await_state(server, capture)


def test_the_command_waits_5_minutes_for_its_server(tmp_path, clock):
    def said(words):
        while words not in command.stderr.readline():
            assert command.poll() is None

    with capped(100, 30), serving("server", "--data-dir", tmp_path / "data") as server:
        with running("capture", "--server", server.address, env=clock.environment, cwd=tmp_path) as command:
            said("recording")
            server.process.kill()
            said("trying again")
            clock.leap(4.5 * MINUTE)
            server.process.wait()
            with serving("server", "--data-dir", tmp_path / "data", listen=server.address):
                said("recording")
            said("trying again")
            clock.leap(5 * MINUTE)
            assert "get the capture later" in finish(command, status=1)[1]
