"""Symbols past the limits that docs/reference/symbols.md states."""

import contextlib
import os
import random
import re
import secrets
import subprocess
import sys
import threading

import pytest

from agent_rig import Relay, running_agent, small_disks
from caps import capped, capped_server
from cpu_harness import running
from harness import KERNLIGHT, folded, kernlight, total, wait_for
from serving import Server, serving
from symbol_files import CODE, FAR, IDENTITY, names_at, write_symbols
from symbol_rig import Upload, build_id, compile_program, nameless, post_stacks, resolved, stored, upload

MIB = 1 << 20
LIBRARIES = """
import ctypes, glob, sys, time
libraries = [ctypes.CDLL(path) for path in glob.glob(sys.argv[1] + "/*.so")]
print(flush=True), input()
while True:
    for library in libraries: library.spin()
    time.sleep(1)
"""


def test_symbols_past_four_million_and_addresses_past_4_gib_keep_their_frames_unnamed(tmp_path):
    addresses = [FAR, *range(CODE, CODE + 2 * 4_300_000, 2)]
    path = write_symbols(tmp_path / "many", ((1, address) for address in addresses), b"\0f\0")
    with capped_server(tmp_path, memory_mb=128) as server:
        assert "only the first 4,194,304 entries" in upload(server, path).stdout
        assert "only the first" not in upload(server, compile_program(tmp_path / "program")).stdout
        assert server.metrics()["kernlight_server_symbol_tables_cut_total"] == 1 and IDENTITY in server.log()
        # The table starts with an empty entry.
        last = addresses[(4 << 20) - 2]
        expected = [f"program+{FAR + 1:#x}", "f", "f", f"program+{last + 3:#x}"]
        assert names_at(server, FAR, CODE, last, last + 2) == expected


def test_a_small_file_whose_index_would_pass_1_gib_is_refused(tmp_path):
    """Its names are the ends of a few long ones."""
    names = b"".join(b"\0" + secrets.token_hex(4000).encode() for _ in range(200)) + b"\0"
    starts = [8001 * text + 1 + skipped for text in range(200) for skipped in range(800)]
    path = write_symbols(tmp_path / "long", ((start, CODE + 2 * at) for at, start in enumerate(starts)), names)
    with capped_server(tmp_path, memory_mb=128) as server:
        assert "its index is over the limit of 1024 MiB" in upload(server, path, status=1).stdout
        assert not stored(server) and "uploaded" in upload(server, compile_program(tmp_path / "program")).stdout
    assert sum(file.stat().st_size for file in (tmp_path / "data").rglob("*")) < 10 * MIB


def zeros(mib):
    return subprocess.run(["zstd", "-q"], input=bytes(MIB), stdout=subprocess.PIPE, check=True).stdout * mib


def test_a_file_of_over_4_gib_is_refused_as_sent_and_as_expanded_and_goes_once_stripped(tmp_path):
    if os.statvfs(tmp_path).f_bavail * os.statvfs(tmp_path).f_frsize < 17 << 30:
        pytest.skip("needs 17 GiB of free disk, of which the indexer may take a quarter")
    program = compile_program(tmp_path / "program")
    os.truncate(program, 40 << 30)
    with capped_server(tmp_path) as server:
        assert "over the limit of 4 GiB" in upload(server, program, "--debuginfo-strip=false", status=1).stdout
        assert "expanded, it is over the limit of 4 GiB" in Upload(server, IDENTITY).send(zeros(4097))["problem"]
        upload(server, program)
        assert stored(server) == {build_id(program): "lines"}
    program.unlink()


@pytest.mark.bpf
def test_uploads_downloads_and_the_indexer_take_a_quarter_of_the_free_disk(tmp_path):
    (data := tmp_path / "data").mkdir()
    with small_disks({data: "400m"}) as (entering, _), open(tmp_path / "log", "w") as log, capped(100, cpu_s=20):
        with Relay() as debuginfod, running(*entering, KERNLIGHT, "server", "--data-dir", data, "--debuginfod-urls",
                                            f"http://{debuginfod.address}", "--listen", "127.0.0.1:0",
                                            stderr=log) as process:
            debuginfod.intercept = lambda path, _: (200, {}, bytes(110 * MIB)) if "/03/" in path else (404, {}, b"")
            server = Server(process, tmp_path / "log")
            Upload(server, "03", "none").offer()
            limit = wait_for(lambda: re.search(r"build id 03 .* limit of (\d+) bytes", server.log()), "the download")
            assert 90 * MIB < int(limit[1]) <= 100 * MIB
            assert "quarter of the free disk" in Upload(server, IDENTITY).send(zeros(110))["problem"]
            first, second = Upload(server, "01"), Upload(server, "02")
            assert first.offer()["state"] == second.offer()["state"] == "wanted"
            first.part(bytes(MIB), 0, 60 * MIB)
            assert "disk" in second.part(bytes(MIB), 0, 60 * MIB, status=503)["error"]


def test_past_50000_files_the_least_used_go_and_10000_are_listed(tmp_path):
    program = compile_program(tmp_path / "program")
    with capped_server(tmp_path) as server:
        upload(server, program)
    [index] = (tmp_path / "data/objects/symbols").rglob("*.lines")
    now = index.stat().st_mtime
    for number in range(50_500):
        (other := index.with_name(f"{number:08x}.lines")).write_bytes(b"an index")
        os.utime(other, (now - 60_000 + number,) * 2)
    with capped_server(tmp_path) as server:
        upload(server, newest := compile_program(tmp_path / "newest"))
        wait_for(lambda: server.metrics()["kernlight_server_symbol_files"] <= 50_000, "the oldest to go")
        assert server.metrics()["kernlight_server_symbol_evictions_total"] == 502
        kept = [f"{number:08x}" for number in range(502, 50_500)] + [build_id(program), build_id(newest)]
        assert set(stored(server)) == set(kept[-10_000:])
        assert {file.stem for file in index.parent.iterdir()} == set(kept)


def test_build_ids_past_1024_are_asked_of_debuginfod_when_next_met(tmp_path):
    def lookups(result):
        return server.metrics()[f'kernlight_server_debuginfod_lookups_total{{result="{result}"}}']

    may_answer = threading.Event()
    with Relay() as debuginfod, capped_server(tmp_path, "--debuginfod-urls", f"http://{debuginfod.address}") as server:
        debuginfod.intercept = lambda *_: may_answer.wait(60) and (404, {}, b"")
        post_stacks(server, [[nameless(f"{number:04x}", 5)] for number in range(1200)])
        assert len(resolved(server)) == 1200 and lookups("dropped") in (1200 - 1024, 1200 - 1025)
        may_answer.set()
        wait_for(lambda: lookups("missing") + lookups("dropped") == 1200, "those that wait")
        resolved(server)
        wait_for(lambda: lookups("missing") == 1200, "the rest")
    assert len({exchange.path for exchange in debuginfod.exchanges}) == len(debuginfod.exchanges) == 1200


def make_libraries(folder, count):
    """With DWARF, and each with a build id of its own."""
    source = "void spin(void) { for (volatile int i = 0; i < 1000000; i++); }"
    subprocess.run(["gcc", "-g", "-shared", f"-Wl,--build-id=0x{IDENTITY}", "-xc", "-o", folder / "first", "-"],
                   input=source, text=True, check=True)
    data, paths = (folder / "first").read_bytes(), [folder / f"{number}.so" for number in range(count)]
    for path in paths:
        path.write_bytes(data.replace(bytes.fromhex(IDENTITY), secrets.token_bytes(20)))
    return paths


@contextlib.contextmanager
def sampling(folder, address, *flags, **options):
    """An agent, and a process that runs through each library in the folder for as long as it lives."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with capped(memory_mb=100, cpu_s=60), running(sys.executable, "-c", LIBRARIES, folder, **pipes) as process:
        process.stdout.readline()
        with running_agent("--server", address, "-F", 499, *flags, pid=process.pid, **options) as agent:
            agent.line("sampling at")
            print(file=process.stdin, flush=True)
            yield agent


@pytest.mark.bpf
@pytest.mark.parametrize("hangs", [False, True], ids=["32 copies", "128 files waiting"])
def test_files_that_an_agent_has_no_room_for_are_put_off_and_sent_later(tmp_path, hangs):
    libraries = make_libraries(tmp_path, 160 if hangs else 50)
    (copies := tmp_path / "copies").mkdir()
    flags = "--debuginfo-temp-dir", copies, "--debuginfo-upload-cache-duration", "3s"
    is_back = threading.Event()

    def intercept(path, _):
        if "/symbols/" in path and not is_back.is_set() and not (hangs and is_back.wait(60)):
            return 503, {}, b""

    with serving("server", "--data-dir", tmp_path / "data") as server, Relay(server.address) as relay:
        relay.intercept = intercept
        with sampling(tmp_path, relay.address, *flags) as agent:
            wait_for(lambda: agent.metric('symbol_files_total{result="put_off"}'), "a file to be put off")
            # The collector has each open once too.
            assert len(agent.held(tmp_path)) <= len(libraries) + 129 * hangs
            assert len(agent.held(copies)) == (0 if hangs else 32)
            is_back.set()
            wanted = set(map(build_id, libraries))
            wait_for(lambda: wanted <= set(stored(server)), "every file", timeout=120)
            assert not agent.metric('symbol_files_total{result="failed"}')


@pytest.mark.bpf
@pytest.mark.parametrize("disk, file_mib", [("100m", 20), ("8g", 400)], ids=["half the disk", "1 GiB"])
def test_an_agents_copies_end_at_their_size_and_the_rest_is_a_loss(tmp_path, disk, file_mib):
    noise = random.randbytes(20 * MIB)
    for path in (libraries := make_libraries(tmp_path, 3)):
        with path.open("ab") as file:
            file.writelines([noise] * (file_mib // 20))
    (copies := tmp_path / "copies").mkdir()
    flags = "--debuginfo-temp-dir", copies, "--debuginfo-strip=false"
    with small_disks({copies: disk}) as (entering, _), serving("server", "--data-dir", tmp_path / "data") as server:
        with Relay(server.address) as relay, sampling(tmp_path, relay.address, *flags, prefix=entering) as agent:
            relay.intercept = lambda path, _: "/symbols/" in path and (503, {}, b"")
            assert "MiB that it may take" in agent.line(f"cannot upload the symbols of {tmp_path}")
            assert len([size for size in agent.held(copies) if size >= file_mib * MIB]) == 2
            wait_for(lambda: server.get("status")["batches"], "a batch")
            wait_for(lambda: "symbols not uploaded" in kernlight("query", "--server", server.address).stderr,
                     "the loss", timeout=20)
            assert total(folded("--server", server.address), "spin")
    for path in libraries:
        path.unlink()
