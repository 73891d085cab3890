"""The agent's export and the server's mirror, past the times and queues that docs/reference/otlp.md states."""

import contextlib
import os
import socket
import subprocess
import time

import pytest

from caps import capped
from harness import wait_for
from leaping import LeapingClock
from mirror_rig import collecting_spans, mirroring, span
from otlp_collector import EXPORTER, ONE, Refusal, collecting, dropped, exporting
from recordings import batch, sample

KERNEL = [span("kernel", "gemm")]


@pytest.fixture(autouse=True)
def caps():
    with capped(memory_mb=150, cpu_s=20, programs=("export_otlp", "mirror_spans")):
        yield


class Export:
    collecting, running, flag = staticmethod(collecting), staticmethod(exporting), "--otlp-endpoint"
    undelivered, farewell = dropped("undelivered"), "in all, 1 samples not exported"

    def send(sender):
        sender.send(ONE)


class Mirror:
    collecting, running, flag = staticmethod(collecting_spans), staticmethod(mirroring), "--mirror-endpoint"
    undelivered, farewell = "undelivered", "in all, 2 spans were not mirrored"

    def send(sender):
        sender.ask(spans=KERNEL)


both_ways = pytest.mark.parametrize("way", [Export, Mirror])


@contextlib.contextmanager
def silent_collector():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        yield listener, f"127.0.0.1:{listener.getsockname()[1]}"


@both_ways
def test_a_request_is_retried_for_5_minutes_at_most_30_seconds_apart_with_a_line_a_minute(tmp_path, way):
    clock = LeapingClock(tmp_path)
    with way.collecting("http", *[Refusal(503, "")] * 1000) as collector:
        with way.running(tmp_path, *collector.flags, env=clock.environment) as sender:
            way.send(sender)
            wait_for(lambda: sender.ask()["failed_requests_total"], "the first attempt")
            while not (metrics := sender.ask())[way.undelivered]:
                assert clock.ahead_s < 360
                clock.leap(30)
                wait_for(lambda: sender.ask() != metrics, "the next attempt", timeout=40)
            assert clock.ahead_s + time.monotonic() - collector.moments[0] >= 299
    assert 10 <= len(collector.moments) <= 20 and 4 <= sender.log().count(" waits: ") <= 7


@both_ways
def test_waits_grow_from_half_a_second_on_top_of_at_most_an_hour_that_is_asked_for(tmp_path, way):
    clock, away = LeapingClock(tmp_path), Refusal(503, "")
    with way.collecting("http", away, away, away, Refusal(429, "", "", 86400)) as collector:
        with way.running(tmp_path, *collector.flags, env=clock.environment) as sender:
            way.send(sender)
            wait_for(lambda: sender.ask()["failed_requests_total"] == 4, "four attempts")
            wait_for(lambda: clock.leap(120) or collector.taken, "the fifth")
    # Chance takes up to half of each.
    waits = [later - sooner for sooner, later in zip(collector.moments, collector.moments[1:4])]
    assert all(wait >= least for wait, least in zip(waits, [0.25, 0.5, 1])) and 3590 <= clock.ahead_s < 20_000


@both_ways
def test_a_silent_collector_is_waited_for_30_seconds_and_at_a_stop_for_3(tmp_path, way):
    clock = LeapingClock(tmp_path)
    with silent_collector() as (listener, address), contextlib.ExitStack() as connections:
        with way.running(tmp_path, way.flag, address, env=clock.environment) as sender:
            sent_s = time.monotonic()
            way.send(sender)
            connections.enter_context(listener.accept()[0])
            clock.leap(28)
            wait_for(lambda: sender.ask()["failed_requests_total"], "the attempt to fail", timeout=20)
            assert time.monotonic() - sent_s >= 2
            connections.enter_context(listener.accept()[0])
            stopped_s = time.monotonic()
        assert 3 <= time.monotonic() - stopped_s < 20 and way.farewell in sender.log()


def test_32_mib_of_batches_wait_for_export(tmp_path):
    heavy = [batch(*(sample([os.urandom(4000).hex()]) for _ in range(1000)))]
    with silent_collector() as (listener, address), exporting(tmp_path, "--otlp-endpoint", address) as exporter:
        exporter.send(ONE)
        with listener.accept()[0]:
            metrics = exporter.send(heavy * 10)
            listener.close()
    assert 27 << 20 < metrics["queued_bytes"] <= 32 << 20
    assert metrics[dropped("queue_full")] == 1000 * (10 - metrics["queued_batches"])


def test_4032_batches_wait_for_the_mirror(tmp_path):
    with silent_collector() as (listener, address), mirroring(tmp_path, "--mirror-endpoint", address) as mirror:
        mirror.ask(spans=KERNEL)
        with listener.accept()[0]:
            refused = [mirror.ask(spans=KERNEL)["queue_full"] for _ in range(4100)]
    assert refused.count(0) == 4032 and refused[-1] == 4100 - 4032


def test_the_mirror_sends_10000_spans_a_second_unless_told(tmp_path):
    with collecting_spans("http") as collector, mirroring(tmp_path, *collector.flags) as mirror:
        started_s = time.monotonic()
        mirror.ask(spans=KERNEL, repeat=10_000)
        mirror.wait_until("sent_spans_total", 10_001)
    assert 1 <= collector.moments[-1] - started_s < 10


@pytest.mark.parametrize("text, words", [
    ("a=b\n" * 32, ""), ("a=b\n" * 33, "limit of 32"),
    ("a=".ljust(65_536, "b"), ""), ("a=".ljust(65_537, "b"), "limit"),
], ids=["32", "33", "64 KiB", "more"])
def test_a_file_of_headers_has_32_and_64_kib(tmp_path, text, words):
    (tmp_path / "headers").write_text(text)
    command = [EXPORTER, "--otlp-endpoint", "127.0.0.1:1", "--otlp-headers-file", tmp_path / "headers"]
    result = subprocess.run(command, input="", capture_output=True, text=True)
    assert result.returncode == bool(words) and words in result.stderr
