"""The times that docs/reference/symbols.md states, on a clock that leaps."""

import contextlib
import socket
import threading

import pytest

from agent_rig import Relay, running_agent
from caps import capped, capped_server
from cpu_harness import running
from harness import wait_for
from leaping import LeapingClock
from symbol_rig import Upload, build_id, compile_program, stored, upload

bpf = pytest.mark.bpf
MINUTE, HOUR, DAY = 60, 3600, 86400


@pytest.fixture
def clock(tmp_path):
    return LeapingClock(tmp_path)


def test_a_claim_lasts_2_minutes_and_a_refusal_a_day(tmp_path, clock):
    with capped_server(tmp_path, env=clock.environment) as server:
        assert Upload(server, "01").offer()["state"] == "wanted"
        assert Upload(server, "02").send(b"junk")["state"] == "refused"
        for seconds, identity, state in [(90, "01", "busy"), (31, "01", "wanted"), (DAY - 4 * MINUTE, "02", "refused"),
                                         (2 * MINUTE, "02", "wanted")]:
            clock.leap(seconds)
            assert Upload(server, identity).offer()["state"] == state


def test_an_index_goes_90_days_after_its_last_use(tmp_path, clock):
    idle, used = (compile_program(tmp_path / name) for name in ("idle", "used"))
    with capped_server(tmp_path, env=clock.environment) as server:
        upload(server, idle, used)
        [index] = (tmp_path / "data/objects/symbols").rglob(f"{build_id(used)}.*")
        made = index.stat().st_mtime_ns
        clock.leap(89 * DAY)
        Upload(server, build_id(used)).offer()
        wait_for(lambda: index.stat().st_mtime_ns > made or clock.leap(MINUTE), "the indexes to be looked through")
        assert len(stored(server)) == 2
        clock.leap(DAY)
        wait_for(lambda: set(stored(server)) == {build_id(used)} or clock.leap(MINUTE), "the idle one to go")


def lookups(server, result):
    return server.metrics()[f'kernlight_server_debuginfod_lookups_total{{result="{result}"}}']


@pytest.mark.parametrize("status, result, seconds", [(404, "missing", HOUR), (500, "failed", 5 * MINUTE),
                                                     (200, "unusable", DAY)])
def test_what_debuginfod_answered_is_remembered_for_its_time(tmp_path, clock, status, result, seconds):
    with Relay() as debuginfod:
        debuginfod.intercept = lambda *_: (status, {}, b"junk")
        with capped_server(tmp_path, "--debuginfod-urls", f"http://{debuginfod.address}",
                           env=clock.environment) as server:

            def meet(*identities):
                count = lookups(server, result)
                for identity in identities:
                    Upload(server, identity, "none").offer()
                wait_for(lambda: lookups(server, result) > count, "a lookup")

            meet("01")
            clock.leap(seconds - MINUTE)
            meet("01", "02")
            clock.leap(MINUTE + 1)
            meet("01")
    assert [exchange.path.split("/")[2] for exchange in debuginfod.exchanges] == ["01", "02", "01"]


@pytest.mark.parametrize("drips, least_s, most_s", [(False, 60, 10 * MINUTE), (True, 14 * MINUTE, HOUR)],
                         ids=["90 s of silence", "15 minutes"])
def test_a_download_that_never_ends_is_given_up(tmp_path, clock, drips, least_s, most_s):
    with socket.create_server(("127.0.0.1", 0)) as debuginfod:
        url = f"http://127.0.0.1:{debuginfod.getsockname()[1]}"
        with capped_server(tmp_path, "--debuginfod-urls", url, env=clock.environment) as server:
            Upload(server, "01", "none").offer()
            with debuginfod.accept()[0] as connection:
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 9000000\r\n\r\n")

                def has_failed():
                    clock.leap(20 if drips else 2)
                    with contextlib.suppress(OSError):
                        connection.sendall(bytes(1000 * drips))
                    return lookups(server, "failed")

                wait_for(has_failed, "the failure")
    assert least_s <= clock.ahead_s <= most_s


def offers(server, program):
    return [exchange for exchange in server.exchanges if f"build_id={build_id(program)}" in exchange.path]


@bpf
def test_a_file_that_is_still_sampled_is_offered_again_after_5_minutes(tmp_path, clock):
    """With up to a quarter more, at random."""
    program = compile_program(tmp_path / "program")
    with capped(memory_mb=100, cpu_s=20), Relay() as server, running(program, 600) as process:
        server.intercept = lambda *_: (200, {}, b'{"state": "unwanted", "quality": "lines", "stored": true}')
        flags = "--server", server.address, "--captures=false", "-F", 199
        with running_agent(*flags, pid=process.pid, env=clock.environment) as agent:
            wait_for(lambda: offers(server, program), "the first offer")
            agent.await_batches(2)
            clock.leap(4 * MINUTE)
            agent.await_batches(15)
            assert len(offers(server, program)) == 1
            clock.leap(2.3 * MINUTE)
            wait_for(lambda: len(offers(server, program)) == 2, "the second offer", timeout=25)


@bpf
def test_a_server_that_hangs_keeps_a_file_open_for_one_request_and_its_copy_lasts_an_hour(tmp_path, clock):
    (programs := tmp_path / "programs").mkdir()
    (copies := tmp_path / "copies").mkdir()
    program = compile_program(programs / "program", "-static")
    is_asked, may_answer = threading.Event(), threading.Event()

    def answer(path, _):
        if f"build_id={build_id(program)}" not in path:
            return 200, {}, b'{"state": "unwanted", "quality": "none", "stored": true}'
        is_asked.set()
        may_answer.wait(120)
        return 503, {}, b""

    with capped(memory_mb=100, cpu_s=20), Relay() as server, running(program, 600) as process:
        server.intercept = answer
        flags = "--server", server.address, "--captures=false", "--debuginfo-temp-dir", copies
        with running_agent(*flags, pid=process.pid, env=clock.environment) as agent:
            assert is_asked.wait(60)
            process.kill()
            process.wait()
            clock.leap(30)
            wait_for(lambda: len(agent.held(copies)) == 1 and not agent.held(programs), "a copy alone", timeout=25)
            may_answer.set()
            count = len(wait_for(lambda: offers(server, program), "the late answer"))
            clock.leap(HOUR - 5 * MINUTE)
            wait_for(lambda: len(offers(server, program)) > count, "another try")
            assert len(agent.held(copies)) == 1
            agent.await_batches(1)
            clock.leap(5 * MINUTE + 1)
            assert "within an hour" in agent.line(f"cannot upload the symbols of {program}")
            wait_for(lambda: not agent.held(copies), "the copy to go")
            assert agent.metric('symbol_files_total{result="failed"}') == 1
