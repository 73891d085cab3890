"""The server's and its store's timers at their defaults, by a clock that leaps.

Upkeep tells nobody that it has run, so what must stay is looked for once something older has gone.
"""

import contextlib
import sqlite3
import time

import pytest

from caps import capped_server
from capture_rig import call
from harness import encode_batches, folded, wait_for
from leaping import LeapingClock
from raw_clients import POST, all_on, dialling, reply_on
from recordings import batch, sample
from serving import bearer

MINUTE, HOUR, DAY = 60, 3600, 86400


@pytest.fixture
def clock(tmp_path):
    """It starts at ten past midnight, UTC."""
    clock = LeapingClock(tmp_path)
    clock.leap(DAY - time.time() % DAY + 10 * MINUTE)
    return clock


def now_s(clock):
    return int(time.time() + clock.ahead_s)


def post(server, clock, name, times=1, late_s=0):
    """Gives the second of its sample. It takes two batches to make a roll-up."""
    at_ms = (now_s(clock) - late_s) // 10 * 10_000
    for _ in range(times):
        server.post(encode_batches([batch(sample(name, time_ms=at_ms, process="p"), start_ms=at_ms)]))
    return at_ms // 1000


def await_upkeep(clock, condition, what):
    """It comes once a minute, and skips its turn if the last is still under way."""
    wait_for(lambda: condition() or clock.leap(10), what)


def stored_names(server):
    return {frames[1] for frames, _ in folded("--server", server.address, "--from", 0, "--to", 4_000_000_000)}


def test_a_sign_in_lasts_12_hours_and_a_token_as_long_as_was_asked(tmp_path, clock):
    def status(headers):
        return server.request("GET", "/api/v1/session", None, headers).status

    (tmp_path / "token").write_text("admin")
    with capped_server(tmp_path, "--token-file", tmp_path / "token", env=clock.environment) as server:
        server.token = "admin"
        token = bearer(call(server, "POST", "tokens", {"scope": "read", "expires_in": "90d"})["token"])
        server.token = None
        cookie = server.request("POST", "/api/v1/session", None, token).getheader("Set-Cookie")
        assert f"Max-Age={12 * HOUR};" in cookie
        session = {"Cookie": cookie.partition(";")[0]}
        for seconds, statuses in [(12 * HOUR - MINUTE, (200, 200)), (MINUTE, (401, 200)),
                                  (89.5 * DAY - MINUTE, (401, 200)), (MINUTE, (401, 401))]:
            clock.leap(seconds)
            assert (status(session), status(token)) == statuses


def test_a_head_has_15_seconds_and_a_silent_connection_60(tmp_path, clock):
    with capped_server(tmp_path, env=clock.environment) as server, dialling() as dial:
        for start, rest, limit_s in [("GET /ready HTTP/1.1\r\n", b"\r\n", 15),
                                     (f"{POST}Content-Length: 1\r\n\r\n", b"x", 60)]:
            older = dial(server, start)
            server.metrics()
            clock.leap(limit_s / 3 + 1)
            younger = dial(server, start)
            server.metrics()
            clock.leap(limit_s * 2 / 3)
            older.settimeout(limit_s / 3 - 1)
            assert all_on(older) == b""
            younger.sendall(rest)
            assert reply_on(younger)[0] in (200, 400)


def test_detail_stays_3_days_and_sums_14(tmp_path, clock):
    def has_detail(at_s):
        return server.get("top", start=at_s, to=at_s + 10)["from_ms"] == at_s * 1000

    with capped_server(tmp_path, env=clock.environment) as server:
        clock.leap(22 * HOUR)
        older = post(server, clock, "older", times=2)
        clock.leap(4 * HOUR)
        younger = post(server, clock, "younger", times=2)
        clock.leap(older + 3 * DAY - now_s(clock))
        await_upkeep(clock, lambda: not has_detail(older), "the older detail to go")
        assert has_detail(younger) and stored_names(server) == {"older", "younger"}
        clock.leap(older + 14 * DAY - now_s(clock))
        await_upkeep(clock, lambda: stored_names(server) == {"younger"}, "the older sums to go")


@pytest.mark.parametrize("retention_s, outstay_s", [(14 * DAY, DAY), (8 * HOUR, 2 * HOUR)])
def test_data_outstays_its_retention_by_a_day_or_a_quarter_and_a_name_by_one_more(tmp_path, clock, retention_s,
                                                                                  outstay_s):
    def generations():
        with contextlib.closing(sqlite3.connect(tmp_path / "data/kernlight.db")) as database:
            return {number for number, in database.execute("SELECT generation FROM chunks")}

    def go_on_until(end_s):
        while now_s(clock) < end_s:
            clock.leap(min(outstay_s / 8, end_s - now_s(clock)))
            post(server, clock, "later")

    with capped_server(tmp_path, "--retention", retention_s, env=clock.environment) as server:
        first_s = post(server, clock, "first")
        [first] = generations()
        go_on_until(first_s + retention_s + outstay_s)
        await_upkeep(clock, lambda: stored_names(server) == {"later"}, "the first batch to go")
        go_on_until(first_s + 2 * retention_s + 2 * MINUTE)
        await_upkeep(clock, lambda: first not in generations(), "the first dictionary to go")
        assert stored_names(server) == {"later"}


def test_an_hour_is_summed_two_minutes_after_its_end_and_a_day_four(tmp_path, clock):
    def roll_ups():
        return server.metrics()["kernlight_store_roll_ups_total"]

    with capped_server(tmp_path, env=clock.environment) as server:
        wait_for(lambda: server.metrics()["kernlight_store_size_bytes"], "the first upkeep")
        hour_s = post(server, clock, "main", times=2) // HOUR * HOUR
        post(server, clock, "late", times=2, late_s=HOUR)
        clock.leap(hour_s + HOUR + 100 - now_s(clock))
        wait_for(roll_ups, "the earlier hour")
        post(server, clock, "next")
        assert roll_ups() == 1
        clock.leap(MINUTE)
        wait_for(lambda: roll_ups() == 2, "this hour")
        post(server, clock, "next", times=2)
        clock.leap(hour_s + DAY + 210 - now_s(clock))
        wait_for(lambda: roll_ups() >= 3, "the next hour")
        post(server, clock, "tomorrow")
        assert roll_ups() == 3
        await_upkeep(clock, lambda: roll_ups() == 4, "the day")


def test_a_project_sends_500000_label_sets_in_each_clock_hour(tmp_path, clock):
    def of_pods(numbers):
        return encode_batches([batch(*(sample("work", pod=f"{number % 1000}", pid=f"{number // 1000}")
                                       for number in numbers))])

    with capped_server(tmp_path, memory_mb=200, env=clock.environment) as server:
        for first in range(0, 500_000, 50_000):
            server.post(of_pods(range(first, first + 50_000)))
        clock.leap(40 * MINUTE)
        assert "limit of 500000" in server.post(of_pods([500_000]), status=413)["error"]
        server.post(of_pods([0]))
        assert server.request("POST", "/api/v1/batches?project=other", of_pods([500_000])).status == 200
        clock.leap(10 * MINUTE)
        server.post(of_pods([500_000]))
