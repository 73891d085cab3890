"""Object storage at the limits and timers that docs/reference/object-storage.md states, on MinIO."""

import contextlib
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from caps import capped, capped_server
from harness import kernlight, wait_for
from leaping import LeapingClock
from objects_rig import refused, using
from s3_server import clean_environment, proxying, refusal, running_s3
from symbol_rig import Upload, build_id, compile_program, functions, nameless, post_stacks, upload

MIB, MINUTE, DAY = 1 << 20, 60, 86400


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3")) as s3:
        yield s3


@pytest.fixture
def bucket(s3):
    with capped(100, 30, programs=("kernlight", "use_objects")):
        yield s3.new_bucket()


@pytest.fixture
def proxy(s3):
    with proxying(s3) as proxy:
        proxy.otherwise = s3.sign_anew
        yield proxy


@pytest.fixture
def config(bucket, proxy, tmp_path):
    return bucket.config(tmp_path, endpoint_url=proxy.url)


@pytest.fixture
def clock(tmp_path):
    return LeapingClock(tmp_path)


@pytest.fixture
def leaping(clock):
    return {name: clock.environment[name] for name in ("LD_PRELOAD", "CLOCK_LEAP_LINK")}


def test_the_file_may_have_64_kib_and_a_manifest_64_mib(bucket, config):
    def listing(status):
        return kernlight("ls", "--storage-config", config, status=status, env=clean_environment()).stderr

    bucket.request("PUT", "captures/default/large/manifest.json", b" " * (64 * MIB + 1))
    config.write_text(config.read_text().ljust(65536, "#"))
    assert "limit of 64 MiB" in listing(0)
    config.write_text(config.read_text() + "#")
    assert re.search("64 KiB|65536", listing(1))


def test_a_clock_may_be_15_minutes_off(bucket, tmp_path, clock, leaping):
    clock.leap(14 * MINUTE)
    with capped_server(tmp_path, "--storage-config", bucket.config(tmp_path), env=clean_environment(**leaping)):
        pass
    clock.leap(2 * MINUTE)
    assert "ahead of the bucket's" in refused(bucket.config(tmp_path), **leaping)


def test_the_check_at_the_start_makes_two_attempts_of_5_seconds(config, proxy, clock, leaping):
    def hang_a_while(exchange):
        arrivals_s.append(time.monotonic() + clock.ahead_s)
        clock.leap(4)
        proxy.hang(exchange)

    arrivals_s, proxy.otherwise = [], hang_a_while
    assert "did not answer in time" in refused(config, **leaping)
    first_s, second_s = arrivals_s
    assert 4.5 < second_s - first_s < 9


def test_30_seconds_of_silence_end_an_attempt_and_after_five_each_request_gets_one(config, proxy, clock, leaping):
    with using(config, **leaping) as objects, ThreadPoolExecutor() as pool:
        proxy.seen.clear()
        proxy.inject("PUT", proxy.hang)
        putting = pool.submit(objects.put, "a", b"1")
        wait_for(lambda: proxy.seen, "the request")
        start_s = time.monotonic()
        wait_for(lambda: len(proxy.seen) > 1 or clock.leap(0.5), "the second attempt")
        assert putting.result() == "ok" and 30 <= clock.ahead_s + time.monotonic() - start_s < 120
        for statuses in [408, 429, 500, 502, 503], [503], [503]:
            proxy.seen.clear()
            proxy.inject("PUT", *(refusal(status, "Busy") for status in statuses))
            assert "error" in objects.put("a", b"1") and len(proxy.seen) == len(statuses)
        assert objects.put("a", b"1") == "ok"
        proxy.inject("PUT", refusal(503, "Busy"))
        assert objects.put("a", b"1") == "ok"


def test_an_answer_that_trickles_is_given_up_after_15_minutes(config, proxy, clock, leaping):
    def trickle(exchange):
        exchange.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n")
        with contextlib.suppress(OSError):
            while len(proxy.seen) == 1 and not proxy.released.wait(0.01):
                exchange.wfile.write(bytes(1000))
                clock.leap(10)

    with using(config, **leaping) as objects:
        proxy.seen.clear()
        proxy.inject("PUT", trickle)
        assert objects.put("a", b"1") == "ok" and 14 * MINUTE < clock.ahead_s < 30 * MINUTE


def test_an_object_goes_up_in_parts_past_8_mib_and_not_at_all_past_78_gib(bucket, config):
    with using(config) as objects:
        for name, size, is_in_parts in ("whole", 8 * MIB, False), ("parts", 8 * MIB + 1, True):
            assert objects.put(name, bytes(size)) == "ok"
            assert bucket.request("HEAD", name).headers["etag"].endswith('-2"') == is_in_parts
        os.truncate(objects.file, 10_000 * 8 * MIB + 1)
        assert "limit of 10000 parts of 8 MiB" in objects.ask("put", "huge", objects.file)
    assert bucket.keys() == ["parts", "whole"]


def test_the_cache_holds_4096_mib(config, tmp_path):
    with using(config) as objects:
        [folder] = (tmp_path / "cache").iterdir()
    for number in range(36):
        (copy := folder / f"{number:064x}").touch()
        os.truncate(copy, 100 * MIB)
        os.utime(copy, (number, number))
    with using(config) as objects:
        assert len(list(folder.iterdir())) >= 36
    os.truncate(copy, 700 * MIB)
    with using(config) as objects:
        assert objects.put("a", b"1") == "ok"
        assert copy.exists() and 3500 * MIB < sum(each.stat().st_size for each in folder.iterdir()) <= 4096 * MIB


def test_symbols_that_cannot_be_stored_are_refused_for_5_minutes(config, proxy, tmp_path, clock, leaping):
    program = compile_program(tmp_path / "program")
    with capped_server(tmp_path, "--storage-config", config, env=clean_environment(**leaping)) as server:
        proxy.inject("PUT", refusal(403, "AccessDenied"))
        assert Upload(server, build_id(program)).send(program.read_bytes())["state"] == "refused"
        for seconds, state in (4.5 * MINUTE, "refused"), (0.5 * MINUTE, "wanted"):
            clock.leap(seconds)
            assert Upload(server, build_id(program)).offer()["state"] == state


def test_a_use_of_symbols_is_recorded_after_a_sixteenth_of_their_90_days(config, proxy, tmp_path, clock, leaping):
    def use_later():
        clock.leap(DAY / 8)
        assert b"main" in server.request("GET", "/api/v1/profile?format=folded&from=0").body

    program = compile_program(tmp_path / "program")
    with capped_server(tmp_path, "--storage-config", config, env=clean_environment(**leaping)) as server:
        upload(server, program)
        post_stacks(server, [[nameless(build_id(program), functions(program)["main"][0])]])
        proxy.seen.clear()
        wait_for(lambda: any(line.startswith("PUT") for line in proxy.seen) or use_later(), "the copy onto itself")
    assert 90 / 16 <= clock.ahead_s / DAY < 90 / 8
