"""The timers of docs/reference/fleet.md and clickhouse.md, by clocks that leap. ClickHouse's goes with the servers'."""

import contextlib
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from caps import capped
from capture_rig import Participant, await_state, begin, call, work
from fleet_rig import running_fleet
from harness import encode_batches, folded, wait_for
from leaping import LeapingClock
from recordings import START_MS, batch, sample
from s3_server import proxying
from serving import bearer
from symbol_rig import Upload, build_id, compile_program

MINUTE, HOUR, DAY = 60, 3600, 86400


class Scene:
    def __init__(self, fleet, proxy, folder):
        self.fleet, self.proxy, self.database, self.clock = fleet, proxy, folder.name, LeapingClock(folder)
        self.clock.leap(fleet.node.now_s() - int(time.time()))

    def server(self):
        return self.fleet.server(self.database, env=self.clock.environment, endpoint_url=self.proxy.url)

    def leap(self, seconds):
        self.fleet.node.pass_time(seconds)
        self.clock.leap(seconds)

    def leap_into(self, period_s, by_s):
        self.leap(period_s - self.fleet.node.now_s() % period_s + by_s)


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with running_fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        yield fleet


@pytest.fixture
def scene(fleet, tmp_path):
    with proxying(fleet.bucket.s3) as proxy, capped(memory_mb=150, cpu_s=60):
        proxy.otherwise = fleet.bucket.s3.sign_anew
        yield Scene(fleet, proxy, tmp_path)


def test_the_bucket_keeps_an_opened_file_for_a_day(fleet, scene):
    def listings():
        return sum("opened-files" in line and "list-type" in line for line in scene.proxy.seen)

    # The bucket dates the file by a clock that has never leapt.
    scene.clock.leap(-scene.clock.ahead_s)
    with scene.server() as first:
        opened = call(first, "POST", "files", work(0, 77), name="run.klight")["id"]
        before = listings()
        scene.leap(DAY - HOUR)
        wait_for(lambda: listings() > before + 2 or scene.leap(10), "rounds of upkeep")
        with scene.server() as second:
            assert second.get("flamegraph", capture=opened)["total"] == 77
        scene.leap(HOUR)
        wait_for(lambda: "opened-files" not in str(fleet.bucket.keys()) or scene.leap(10), "the file to go")


def test_a_copy_of_the_tokens_is_used_for_10_seconds(fleet, scene):
    def status(token):
        return server.request("GET", "/api/v1/session", None, bearer(token)).status

    with scene.server() as server, contextlib.ExitStack() as stack:
        made = call(server, "POST", "tokens", {"scope": "read"})["token"]
        stack.callback(fleet.node.process.send_signal, signal.SIGCONT)
        fleet.node.process.send_signal(signal.SIGSTOP)
        scene.clock.leap(5)
        assert status(made) == 200
        scene.clock.leap(5)
        assert (status(made), status(server.token), server.request("GET", "/ready").status) == (503, 200, 200)


def test_the_next_server_closes_captures_12_seconds_after_the_leader_dies(scene):
    with scene.server() as leader, scene.server() as heir:
        capture = begin(heir, last_ms=1000)
        leader.process.kill()
        Participant(heir, "a").deliver(capture, 0, work(0))
        scene.leap(6)
        manifest = await_state(heir, capture)
    # Its last heartbeat was up to 2 s before.
    assert 9500 < manifest["closed_ms"] - manifest["created_ms"] < 20_000


def test_a_change_waits_5_seconds_for_the_lock_of_a_dead_server_and_gets_it_after_15(fleet, scene):
    def pause(status):
        return call(server, "POST", "pauses", {"paused": True}, status)

    with scene.server() as server, ThreadPoolExecutor() as pool:
        fleet.node.sql(f"SYSTEM STOP MERGES {scene.database}.records")
        pause(200)
        # What is left if it dies before it withdraws its claim.
        claims = f"FROM {scene.database}.records WHERE kind = 'lock'"
        fleet.node.sql(f"INSERT INTO {scene.database}.records SELECT kind, project, 'dead', version, value {claims} "
                       "AND value != '' ORDER BY version DESC LIMIT 1")
        start_s, refused = scene.clock.ahead_s, pool.submit(pause, 503)
        wait_for(lambda: refused.done() or scene.clock.leap(0.25), "the refusal")
        assert "another server" in refused.result()["error"]
        scene.clock.leap(start_s + 15 - scene.clock.ahead_s)
        pause(200)


def test_symbols_that_a_dead_server_was_indexing_are_wanted_again_after_15_minutes(scene, tmp_path):
    program = compile_program(tmp_path / "program")
    with scene.server() as doomed, scene.server() as other:
        scene.proxy.inject("GET .*symbol-pieces", scene.proxy.hang)
        (upload := Upload(doomed, build_id(program))).offer()
        upload.part(program.read_bytes(), 0, program.stat().st_size)
        wait_for(lambda: not scene.proxy.faults, "the indexing to begin")
        doomed.process.kill()
        for seconds, state in (14 * MINUTE, "busy"), (MINUTE, "wanted"):
            scene.leap(seconds)
            assert Upload(other, build_id(program)).offer()["state"] == state


def post(server, name, at_ms=START_MS):
    server.post(encode_batches([batch(sample(name, time_ms=at_ms, process="p"), start_ms=at_ms)]))


def test_clickhouse_sums_an_hour_5_minutes_after_its_end(fleet, scene):
    def hours_summed():
        """A server does its upkeep when it starts, and finishes it before it stops."""
        with scene.server() as server:
            server.get("status")
        return int(fleet.node.sql(f"SELECT count() FROM {scene.database}.roll_ups WHERE is_done AND level = 1")[0][0])

    scene.leap_into(HOUR, MINUTE)
    with scene.server() as server:
        post(server, "main")
    scene.leap_into(HOUR, 4 * MINUTE)
    assert hours_summed() == 0
    scene.leap(MINUTE)
    assert hours_summed() == 1


def test_clickhouse_drops_whole_days_of_detail_after_3_and_of_sums_after_14(fleet, scene):
    def has_detail(at_s):
        return server.get("top", start=at_s, to=at_s + 10)["from_ms"] == at_s * 1000

    def stored():
        """Whether each has its detail."""
        client = "--server", server.address, "--token-file", fleet.folder / "token"
        return {name: has_detail(at_ms[name] // 1000) for (_, name), _ in folded(*client, "--from", 0)}

    at_ms = {"older": START_MS, "younger": START_MS + 10 * DAY * 1000}
    scene.leap_into(DAY, HOUR)
    for name in at_ms:
        with scene.server() as server:
            post(server, name, at_ms[name])
        scene.leap(DAY)
    for days, left in (2, {"older": False, "younger": True}), (11, {"younger": False}), (1, {}):
        scene.leap(days * DAY)
        with scene.server() as server:
            wait_for(lambda: stored() == left or scene.leap(10), f"only {left}")
