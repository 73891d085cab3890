"""Objects in MinIO: the check at the start, uploads and downloads through faults, the cache, and symbols."""

import concurrent.futures
import hashlib
import random
import re
import shutil
import time
from pathlib import Path

import pytest

from capture_rig import Participant, await_state, begin, call, work
from harness import BUILD, kernlight, wait_for
from objects_rig import refused, using
from s3_server import (
    REGION, clean_environment, cut_reply, damage_reply, damage_request, free_port, lose_reply, proxying, refusal,
    running_s3,
)
from serving import make_certificate, serving
from symbol_rig import build_id, compile_program, functions, nameless, post_stacks, resolved, stored, upload

MIB = 1 << 20
LARGE = random.Random(1).randbytes(16 * MIB + 12345)
READING = "GetObject", "ListBucket"
BUSY = refusal(503, "SlowDown", "Reduce your request rate")


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    folder = tmp_path_factory.mktemp("s3")
    with running_s3(folder) as started:
        yield started
    shutil.rmtree(folder)


@pytest.fixture
def bucket(s3):
    return s3.new_bucket()


@pytest.fixture
def proxy(s3):
    with proxying(s3) as started:
        yield started


@pytest.mark.parametrize("changes, words", [
    ({"bucket_name": "absent"}, "there is no such bucket; create it, or correct bucket_name in"),
    ({"aws_access_key_id": "ANOTHERKEY"}, "it does not know this key; correct aws_access_key_id in"),
    ({"aws_secret_access_key": "not-this-secret"}, "the secret is not this key's.*correct aws_secret_access_key in"),
    ({"aws_session_token": "not-a-token"}, "the session token is missing, wrong or expired"),
    ({"region_name": "us-west-2"}, f"it is in the region {REGION}, not us-west-2; correct region_name"),
    ({"endpoint_url": "http://127.0.0.1:PORT"}, "the connection is refused.*start the S3 server"),
    ({"endpoint_url": "https://ADDRESS"}, "it speaks plain HTTP, not TLS; write http:// in endpoint_url"),
    ({"local_cache_dir": "/dev/null/cache"}, "/dev/null.*check local_cache_dir"),
])
def test_each_mistake_stops_the_server_with_its_own_remedy(s3, bucket, tmp_path, changes, words):
    port = str(free_port())
    changes = {key: value.replace("PORT", port).replace("ADDRESS", s3.address) for key, value in changes.items()}
    assert re.search(words, said := refused(bucket.config(tmp_path, **changes))), said


def test_a_wrong_clock_is_named(bucket, tmp_path):
    skewed = {"LD_PRELOAD": str(BUILD / "tests/skewed_clock/libskewed_clock.so"), "CLOCK_SKEW_MS": "7200000"}
    said = refused(bucket.config(tmp_path), **skewed)
    assert re.search(r"this machine's clock is (2 h|120 min)\w* ahead of the bucket's", said), said


def test_another_kind_of_server_is_named(bucket, proxy, tmp_path):
    proxy.inject("", *[lambda exchange: (200, [], b"<!doctype html><title>Console</title>")] * 2)
    assert "is the S3 API and not a console" in refused(bucket.config(tmp_path, endpoint_url=proxy.url))


def test_secrets_that_the_bucket_repeats_are_hidden(s3, bucket, proxy, tmp_path):
    key = s3.temporary_key("*")
    proxy.inject("", refusal(400, "Strange", "got " + " and ".join(key.values())))
    assert "Strange: got ***" in refused(bucket.config(tmp_path, endpoint_url=proxy.url, **key))


def test_a_key_that_only_reads_serves_downloads_and_not_a_server(s3, bucket, tmp_path):
    bucket.request("PUT", "captures/a", b"from another tool")
    config = bucket.config(tmp_path, **s3.temporary_key(*READING), local_cache_dir="/dev/null/cache")
    assert "this key may not write to it; grant it s3:PutObject" in refused(config)
    with using(config, writes=False) as objects:
        assert list(objects.list("captures")) == ["captures/a"]
        assert objects.get("captures/a") == b"from another tool"
    assert "may not list it" in refused(bucket.config(tmp_path, **s3.temporary_key("PutObject")))
    assert "may not read from it" in refused(bucket.config(tmp_path, **s3.temporary_key("PutObject", "ListBucket")))


def test_the_key_may_come_from_the_environment(s3, bucket, tmp_path):
    config = bucket.config(tmp_path, **dict.fromkeys(s3.key))
    environment = {name.upper(): f"{value}\n" for name, value in s3.temporary_key("*").items()}
    with using(config, **environment) as objects:
        assert objects.put("a", b"1") == "ok"
    said = refused(config, **{**environment, "AWS_SECRET_ACCESS_KEY": "another"})
    assert "correct AWS_SECRET_ACCESS_KEY in the environment" in said


def test_a_refused_key_is_replaced_by_the_files_new_one(s3, bucket, tmp_path):
    with using(bucket.config(tmp_path, **s3.temporary_key("PutObject", *READING))) as objects:
        assert objects.put("a", b"1") == "ok"
        assert "grant it s3:DeleteObject" in objects.ask("remove", "a")
        bucket.config(tmp_path)
        assert objects.ask("remove", "a") == "ok" and "a" not in bucket.keys()


def test_a_private_ca_is_trusted_only_when_named(s3, bucket, tmp_path):
    keys = make_certificate(tmp_path)
    with proxying(s3, keys) as proxy:
        assert "give that CA's certificate with ca_bundle" in refused(bucket.config(tmp_path, endpoint_url=proxy.url))
        with using(bucket.config(tmp_path, endpoint_url=proxy.url, ca_bundle=keys[0])) as objects:
            assert objects.put("a", b"1") == "ok" and bucket.get("a") == b"1"


@pytest.mark.parametrize("style, prefix", [("path", ""), ("virtual", "team/a/")])
def test_objects_are_put_listed_touched_and_removed(bucket, proxy, tmp_path, style, prefix):
    url = proxy.url.replace("127.0.0.1", "localhost")
    contents = {"symbols/a%2Fb/1.lines": b"one", "symbols/empty": b"", "symbols-old/x": LARGE[:70000]}
    config = bucket.config(tmp_path, endpoint_url=url, addressing_style=style, key_prefix=prefix)
    with using(config) as objects:
        assert [objects.put(name, data) for name, data in contents.items()] == ["ok"] * 3
        assert {key: bucket.get(key) for key in bucket.keys()} == {prefix + name: contents[name] for name in contents}
        bucket.request("PUT", f"{prefix}symbols/not <ours> & é", b"")
        before = objects.list("symbols")
        assert {name: size for name, (size, _) in before.items()} == {"symbols/a%2Fb/1.lines": 3, "symbols/empty": 0}
        assert all(abs(touched_ns - time.time_ns()) < 600e9 for _, touched_ns in before.values())
        assert [objects.ask("touch", name) for name in contents] == ["ok"] * 3
        assert all(objects.list("symbols")[name] > before[name] for name in before)
        shutil.rmtree(tmp_path / "cache")
        for name, data in contents.items():
            assert objects.get(name) == data
            stated = bucket.request("HEAD", prefix + name).headers["x-amz-meta-sha256"]
            assert stated == hashlib.sha256(data).hexdigest()
            assert objects.ask("remove", name) == objects.ask("remove", name) == "ok"
            assert objects.get(name) == "absent"
        assert "cannot be the name" in objects.put("../other", b"")
    assert any(bucket.name in line for line in proxy.seen) == (style == "path")


def test_a_missing_bucket_is_not_taken_for_a_missing_object(bucket, tmp_path):
    with using(bucket.config(tmp_path)) as objects:
        bucket.request("DELETE")
        assert "there is no such bucket" in objects.get("a")


def test_a_listing_goes_on_past_its_first_page(bucket, proxy, tmp_path):
    names = {f"captures/{number}" for number in range(1005)}
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda name: bucket.request("PUT", name), names))
    proxy.inject("continuation-token", cut_reply)
    with using(bucket.config(tmp_path, endpoint_url=proxy.url)) as objects:
        assert set(objects.list("captures")) == names and not proxy.faults


def test_a_large_upload_comes_through_every_fault(bucket, proxy, tmp_path):
    proxy.inject("uploads=", BUSY)
    proxy.inject("partNumber=1", damage_request)
    proxy.inject("partNumber=2", lose_reply)
    proxy.inject("partNumber=3", BUSY, refusal(400, "RequestTimeout"))
    proxy.inject("POST.*uploadId", refusal(200, "InternalError"), lose_reply)
    with using(bucket.config(tmp_path, endpoint_url=proxy.url)) as objects:
        assert objects.put("large", LARGE) == "ok"
    stored_object = bucket.request("GET", "large")
    assert stored_object.body == LARGE and stored_object.headers["etag"].endswith('-3"')
    assert not proxy.faults and not bucket.unfinished("large") and not list(tmp_path.glob("data/bucket-uploads/*"))


def test_memory_does_not_grow_with_an_object(bucket, tmp_path):
    with using(bucket.config(tmp_path, local_cache_size_mib=1)) as objects:
        with open(objects.file, "wb") as file:
            file.truncate(96 * MIB)
        assert objects.ask("put", "huge", objects.file) == objects.ask("get", "huge", objects.file) == "ok"
        assert objects.file.stat().st_size == 96 * MIB
        peak_kib = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{objects.process.pid}/status").read_text())[1]
    shutil.rmtree(tmp_path / "cache")
    assert int(peak_kib) < 56 << 10


def test_a_failed_upload_is_aborted_at_once_or_after_the_next(bucket, proxy, tmp_path):
    with using(bucket.config(tmp_path, endpoint_url=proxy.url)) as objects:
        proxy.inject("partNumber=2", *[BUSY] * 5)
        assert "503 SlowDown: Reduce your request rate; try again later" in objects.put("large", LARGE)
        assert not proxy.faults and not bucket.unfinished("large") and not bucket.keys()
        proxy.inject("partNumber=2|DELETE", *[refusal(403, "AccessDenied")] * 2)
        assert "may not write" in objects.put("large", LARGE) and bucket.unfinished("large")
        assert objects.put("small", b"1") == "ok" and not bucket.unfinished("large")


def test_the_upload_of_a_killed_server_is_aborted_by_the_next(bucket, proxy, tmp_path):
    config = bucket.config(tmp_path, endpoint_url=proxy.url)
    proxy.inject("partNumber=2", proxy.hang)
    with using(config) as objects:
        objects.file.write_bytes(LARGE)
        objects.tell("put", "large", objects.file)
        wait_for(lambda: not proxy.faults, "the second part")
    assert bucket.unfinished("large")
    with using(config):
        assert not bucket.unfinished("large") and not bucket.keys()


def test_a_file_that_changes_during_its_upload_is_not_stored(bucket, proxy, tmp_path):
    def change_meanwhile(exchange):
        objects.file.write_bytes(LARGE + b"more")
        return exchange.forward()

    proxy.inject("partNumber=1", change_meanwhile)
    with using(bucket.config(tmp_path, endpoint_url=proxy.url)) as objects:
        assert "changed meanwhile" in objects.put("large", LARGE)
    assert not bucket.keys() and not bucket.unfinished("large")


def test_a_download_is_right_or_refused(bucket, proxy, tmp_path):
    def store(data, stated):
        bucket.request("PUT", "large", data, headers={"x-amz-meta-sha256": hashlib.sha256(stated).hexdigest()})

    def replace_meanwhile(exchange):
        store(LARGE[::-1], LARGE[::-1])
        return exchange.forward()

    with using(bucket.config(tmp_path, endpoint_url=proxy.url), writes=False) as objects:
        store(LARGE, LARGE)
        proxy.inject("bytes=65536-", cut_reply, damage_reply)
        assert objects.get("large") == LARGE and not proxy.faults
        proxy.seen.clear()
        assert objects.get("large") == LARGE and len(proxy.seen) == 1
        [copy] = tmp_path.glob("cache/*/*")
        copy.write_bytes(LARGE[:-1] + b"!")
        proxy.inject("bytes=8454144-", replace_meanwhile)
        assert objects.get("large") == LARGE[::-1] and not proxy.faults
        store(b"changed", b"original")
        assert "does not match the SHA-256" in objects.get("large")


def test_the_cache_keeps_to_its_size_and_drops_the_least_used(bucket, proxy, tmp_path):
    contents = {f"o{number}": LARGE[number:number + 120_000] for number in range(20)}
    with using(bucket.config(tmp_path, endpoint_url=proxy.url, local_cache_size_mib=1)) as objects:
        for name, data in contents.items():
            assert objects.put(name, data) == "ok" and objects.get("o0") == contents["o0"]
            assert sum(path.stat().st_size for path in tmp_path.glob("cache/*/*")) <= MIB
        assert not any("bytes=65536-" in line for line in proxy.seen)
        assert objects.get("o1") == contents["o1"] and "bytes=65536-" in proxy.seen[-1]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("program") / "inlined")


def serving_from(config):
    return serving("server", "--storage-config", config, "--data-dir", config.parent / "data", env=clean_environment())


def post_main(server, program):
    post_stacks(server, [[nameless(build_id(program), functions(program)["main"][0])]])


def is_named(server):
    return resolved(server)[1][0][0] == "main"


def test_symbols_outlive_the_server_and_its_disk(bucket, tmp_path, program):
    config = bucket.config(tmp_path)
    with serving_from(config) as server:
        upload(server, program)
    assert bucket.keys() == [f"symbols/default/{build_id(program)}.lines"]
    for folder in "data", "cache":
        shutil.rmtree(tmp_path / folder)
    with serving_from(config) as server:
        assert stored(server) == {build_id(program): "lines"}
        post_main(server, program)
        wait_for(lambda: is_named(server), "the symbols")
        [copy] = tmp_path.glob("cache/*/*")
        copy.write_bytes(b"damaged")
        wait_for(lambda: is_named(server), "the local copy to be replaced")
        assert server.metrics()["kernlight_server_bucket_received_bytes_total"] >= 2 * copy.stat().st_size
        assert server.request("DELETE", f"/api/v1/symbols?build_id={build_id(program)}").status == 200
        assert not bucket.keys()


def test_a_capture_waits_for_the_bucket_and_outlives_the_server(s3, bucket, proxy, tmp_path):
    part = work(0)
    (tmp_path / "data/objects").mkdir(parents=True)
    with serving_from(bucket.config(tmp_path, endpoint_url=proxy.url)) as server:
        assert "copy what that folder holds to the bucket" in server.log()
        proxy.inject("PUT", refusal(403, "AccessDenied"))
        capture = begin(server, title="slow step")
        Participant(server, "n0").deliver(capture, 0, part)
        call(server, "POST", f"captures/{capture['id']}/end", {})
        await_state(server, capture)
        assert "grant it s3:PutObject" in server.log()
    assert part in map(bucket.get, bucket.keys())
    shutil.rmtree(tmp_path / "data")
    flags = "--storage-config", bucket.config(tmp_path, **s3.temporary_key(*READING), local_cache_dir=None)
    assert "slow step" in kernlight("ls", *flags, env=clean_environment()).stdout
    kernlight("download", capture["id"], *flags, "--output-dir", tmp_path / "out", env=clean_environment())
    assert [path.read_bytes() for path in tmp_path.glob("out/**/*.klight")] == [part]


def test_a_hung_bucket_holds_up_no_ingest_query_or_stop(bucket, proxy, tmp_path, program):
    config = bucket.config(tmp_path, endpoint_url=proxy.url)
    with serving_from(config) as server:
        upload(server, program)
        post_main(server, program)
        proxy.inject("", *[proxy.hang] * 100)
        assert is_named(server)
        shutil.rmtree(tmp_path / "cache")
        for _ in range(4):
            post_main(server, program)
            assert resolved(server).popitem()[1][0][0].startswith("program+")
        assert [loss["what"] for loss in server.get("losses")["losses"]] == ["binaries shown without their symbols"]
        # The first request for them is still under way.
        assert len(proxy.faults) == 99
    proxy.faults.clear()
    with serving_from(config) as server:
        proxy.inject("", *[refusal(403, "AccessDenied")])
        wait_for(lambda: resolved(server).popitem()[1][0][0] == "main", "the symbols")
        assert "queries go without the symbols" in server.log() and not server.get("losses")["losses"]
