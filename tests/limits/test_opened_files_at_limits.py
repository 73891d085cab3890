"""Files that are opened on a server, past the limits on size and time that docs/api.md states."""

import contextlib
import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from caps import capped_server, descendants
from capture_rig import call
from harness import encode_batches, wait_for
from leaping import LeapingClock
from recordings import batch, sample
from test_captures_at_limits import with_new_id
from test_formats_at_limits import MIB, START, repeated, trace
from traces import host

SLOW = repeated(b"[", b"{}," * MIB, 20, b'{"ph": "X", "cat": "cpu_op", "name": "f", "ts": 1, "dur": 1}]')


def test_a_file_that_is_too_large_in_any_way_is_refused_by_its_limit(tmp_path):
    def refusal(content):
        return call(server, "POST", "files", content, 413)["error"]

    many = encode_batches([batch(*[sample("main")] * 250_000)])
    with capped_server(tmp_path, memory_mb=800) as server:
        largest = call(server, "POST", "files", (b"f" * 1021 + b" 1\n") * 16 * 1024, name="n" * 2550)["id"]
        assert server.get("status", capture=largest)["files"] == ["n" * 255]
        with contextlib.closing(server.connect()) as connection:
            connection.request("POST", "/api/v1/files", headers={"Content-Length": 16 * MIB + 1024})
            assert b"16 MiB" in connection.getresponse().read()
        assert "64 MiB on expanded size" in refusal(repeated(START, bytes(MIB), 65))
        # Each of these ends inside the later ones, whose stacks all change.
        assert "more stacks or names" in refusal(trace(host("cpu_op", f"f{at}", at, at + 1000) for at in range(3200)))
        halves = [call(server, "POST", "files", b"".join(with_new_id(many) for _ in range(26)))["id"] for _ in range(2)]
        assert "384 MiB" in server.get("top", 413, capture=",".join(halves))["error"]


@pytest.mark.parametrize("window_bits, status", [(23, 200), (24, 400)])
def test_a_bodys_zstd_window_has_8_mib(tmp_path, window_bits, status):
    body = subprocess.check_output(["zstd", f"--zstd=wlog={window_bits}"], input=b"main 1\n" * MIB)
    with capped_server(tmp_path) as server:
        reply = server.request("POST", "/api/v1/files", body, {"Content-Encoding": "zstd"})
    assert reply.status == status, reply.body


def test_a_file_is_held_for_an_hour_after_its_last_use(tmp_path):
    clock = LeapingClock(tmp_path)
    with capped_server(tmp_path, env=clock.environment) as server:
        used, *unused = (call(server, "POST", "files", b"main 1")["id"] for _ in range(100))

        def is_gone(opened):
            """Asking is a use, so a file that is still held stays for another hour."""
            return server.request("GET", f"/api/v1/status?capture={opened}").status == 404

        clock.leap(3500)
        assert not is_gone(used)
        clock.leap(200)
        wait_for(lambda: is_gone(unused.pop()), "the upkeep")
        assert all(map(is_gone, unused)) and not is_gone(used)


def stop_reader(server, other_than=None):
    """Stops the confined process that reads a file, and gives its pid."""
    def find():
        for pid in set(descendants(server.process.pid)) - {other_than}:
            with contextlib.suppress(OSError):
                if re.search(r"Max open files +0 +0", Path(f"/proc/{pid}/limits").read_text()):
                    os.kill(pid, signal.SIGSTOP)
                    return pid

    return wait_for(find, "a reader")


def test_reading_has_60_seconds_for_one_file_and_for_those_named_together(tmp_path):
    clock = LeapingClock(tmp_path)
    with capped_server(tmp_path, memory_mb=200, env=clock.environment) as server, ThreadPoolExecutor(1) as pool:
        opening = pool.submit(call, server, "POST", "files", SLOW, 413)
        stop_reader(server)
        clock.leap(60)
        assert "takes longer than the limit of 60 s" in opening.result(timeout=30)["error"]

        opened = call(server, "POST", "files", SLOW)["id"]
        asking, reader = pool.submit(server.get, "top", 413, capture=f"{opened},{opened}"), None
        for _ in range(2):
            reader = stop_reader(server, reader)
            clock.leap(30)
            os.kill(reader, signal.SIGCONT)
        assert "it takes longer than the limit of 60 s" in asking.result()["error"]
