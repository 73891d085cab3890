"""The waits, retries and retentions that docs/reference/agent.md states, on a clock that leaps."""

import contextlib
import socket
import threading

import pytest

from agent_rig import (BATCHES, Relay, fill_spool, listed, made_up_batch, refusal, report, running_agent, spool_files,
                       unused_address)
from caps import capped, capped_server
from harness import wait_for
from leaping import LeapingClock
from stuck import stuck

bpf = pytest.mark.bpf
STORED = 200, {"Content-Type": "application/json"}, b'{"stored": true}'


@contextlib.contextmanager
def sending(folder, answer, *flags):
    """An agent, its clock, and its server, which gives `answer(batch)` or else takes the batch."""
    clock = LeapingClock(folder)
    flags = "--captures=false", "--debuginfo-upload-disable", "--data-dir", folder / "spool", *flags
    with capped(memory_mb=100, cpu_s=20), Relay() as server:
        server.intercept = lambda path, body: path == BATCHES and answer(body) or STORED
        with running_agent("--server", server.address, *flags, env=clock.environment) as agent:
            yield agent, clock, server


def reports(server):
    return [exchange for exchange in server.exchanges if exchange.path.endswith("/report")]


@bpf
def test_the_first_batch_is_early_and_reports_come_between_batches(tmp_path):
    with sending(tmp_path, lambda _: None, "--batch-interval", "60s") as (agent, clock, server):
        wait_for(lambda: any(b'"batches_accepted":1' in each.body for each in reports(server)), "a batch", timeout=30)
        count = len(reports(server))
        clock.leap(31)
        wait_for(lambda: len(reports(server)) > count, "the next report", timeout=25)
        assert len(server.batches()) == 1
        clock.leap(30)
        wait_for(lambda: len(server.batches()) == 2, "the next batch", timeout=25)


@bpf
def test_a_retry_after_of_a_day_counts_as_an_hour(tmp_path):
    replies = [refusal(429, "too busy", **{"Retry-After": "86400"})]
    with sending(tmp_path, lambda _: replies and replies.pop()) as (agent, clock, server):
        agent.line("too busy")
        clock.leap(3500)
        agent.await_batches()
        assert len(server.batches()) == 1
        clock.leap(101)
        agent.line("is accepting batches")


@bpf
@pytest.mark.parametrize("reply", [refusal(503, "not yet"), (413, {}, b"too large")], ids=["kept", "set aside"])
def test_the_pause_between_tries_doubles_up_to_30_s(tmp_path, reply):
    """With no bound, the last would be 17 minutes or more."""
    fill_spool(tmp_path / "spool", [batch := made_up_batch("waiting", 1)])
    with sending(tmp_path, lambda body: body == batch and reply) as (agent, clock, _):
        tries = wait_for(lambda: agent.metric("send_failures_total"), "the first try")
        for _ in range(13):
            clock.leap(30)
            tries = wait_for(lambda: (count := agent.metric("send_failures_total")) > tries and count, "another try")
        agent.await_batches(1)
        tries = agent.metric("send_failures_total")
        clock.leap(3)
        agent.await_batches()
        assert agent.metric("send_failures_total") == tries


@bpf
@pytest.mark.parametrize("is_stopped", [False, True], ids=["30 s", "5 s once stopped"])
def test_a_server_that_hangs_is_given_up_and_the_batch_stays(tmp_path, is_stopped):
    fill_spool(tmp_path / "spool", [batch := made_up_batch("waiting", 1)])
    is_asked, may_answer = threading.Event(), threading.Event()

    def hang(_):
        is_asked.set()
        may_answer.wait(120)
        return refusal(503, "too late")

    with sending(tmp_path, hang) as (agent, clock, _):
        assert is_asked.wait(60)
        if is_stopped:
            agent.process.terminate()
            assert agent.process.wait(timeout=20) == 0
        else:
            clock.leap(31)
            wait_for(lambda: agent.metric("send_failures_total"), "the request to be given up", timeout=20)
        may_answer.set()
    assert spool_files(tmp_path / "spool")[0].read_bytes() == batch


@bpf
def test_an_agent_is_unhealthy_after_5_minutes_without_a_batch_and_idle_connections_are_closed(tmp_path):
    clock = LeapingClock(tmp_path)
    with capped(memory_mb=100, cpu_s=20), unused_address() as address:
        with running_agent("--server", address, env=clock.environment) as agent:
            host, _, port = agent.line("health checks and metrics are at").rpartition("/")[2].partition(":")
            with socket.create_connection((host, int(port)), timeout=8) as idle:
                wait_for(lambda: agent.metric("batches_collected_total"), "a batch")
                clock.leap(11)
                assert idle.recv(1) == b""
            agent.await_batches(1)
            with stuck(agent.process.pid):
                clock.leap(270)
                assert agent.page("/healthy")[0] == 200
                clock.leap(31)
                status, text = agent.page("/healthy")
                assert status == 503 and "restart the agent" in text
            wait_for(lambda: agent.page("/healthy")[0] == 200, "the recovery")


def test_the_list_has_an_agent_as_silent_after_90_s_saves_it_within_a_minute_and_forgets_it_after_7_days(tmp_path):
    clock = LeapingClock(tmp_path)

    def is_saved(name):
        return any(name.encode() in file.read_bytes() for file in (tmp_path / "data").glob("records.db*"))

    with capped_server(tmp_path, env=clock.environment) as server:
        report(server, id="the first agent", batches_accepted=1)
        clock.leap(61)
        assert listed(server, "ok")
        wait_for(lambda: is_saved("the first agent"), "the list to be saved", timeout=25)
        clock.leap(30)
        assert listed(server, "silent")
        report(server, id="the second agent")
        clock.leap(7 * 86400 - 150)
        wait_for(lambda: is_saved("the second agent"), "the list to be looked through")
        assert len(listed(server)) == 2
        clock.leap(70)
        wait_for(lambda: [agent["id"] for agent in listed(server)] == ["the second agent"], "the first to go")
