"""The limits that docs/command-line.md states for the commands that ask."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

from caps import capped, capped_server
from harness import encode_batches, kernlight
from leaping import LeapingClock
from recordings import batch, sample

MIB = 1 << 20


def recorded(folder, values):
    (path := folder / "a.klight").write_bytes(
        encode_batches([batch(*(sample([name], value) for name, value in values.items()))]))
    return path


def test_a_token_has_8_kib_and_its_file_4_mib(tmp_path):
    token, file = "t" * 8192, tmp_path / "given"
    (tmp_path / "own").write_text(token)
    with capped_server(tmp_path, "--token-file", tmp_path / "own") as server:
        def ask(text, status):
            file.write_text(text)
            return kernlight("query", "--server", server.url, "--token-file", file, status=status).stderr

        ask(f"{token}\n#".ljust(4 * MIB, "-"), 0)
        assert "limit of 4194304 bytes" in ask(f"{token}\n#".ljust(4 * MIB + 1, "-"), 1)
        assert "at most 8 KiB" in ask(token + "t", 2)


def test_the_table_has_40_functions_and_json_200000_nodes(tmp_path):
    path = recorded(tmp_path, {f"f{at}": 1 + at for at in range(210_000)})
    with capped(memory_mb=400, cpu_s=20):
        table = kernlight("query", path).stdout.split()
        tree = json.loads(kernlight("query", path, "--json").stdout)
    assert "f209960" in table and "f209959" not in table
    assert len(tree["nodes"]["total"]) == 200_000 and tree["hidden_nodes"] > 10_000


def test_a_box_under_a_tenth_of_a_pixel_is_not_drawn(tmp_path):
    path = recorded(tmp_path, {"wide": 118_000 - 20, "thin": 11, "thinner": 9})
    with capped(memory_mb=50, cpu_s=5):
        picture = kernlight("query", path, "--format", "svg").stdout
    assert "thin " in picture and "thinner" not in picture


def test_a_query_waits_5_minutes_for_a_server_that_says_nothing(tmp_path):
    clock = LeapingClock(tmp_path)
    with capped(memory_mb=50, cpu_s=5), socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor() as pool:
        def ask(seconds, status):
            asking = pool.submit(kernlight, "query", "--server", f"127.0.0.1:{silent.getsockname()[1]}",
                                 status=status, env=clock.environment, timeout=30)
            connection, _ = silent.accept()
            assert connection.recv(65536).startswith(b"GET ")
            clock.leap(seconds)
            return asking, connection

        asking, connection = ask(270, 1)
        with connection:
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n")
            assert "answered 400" in asking.result().stderr
        asking, connection = ask(301, 1)
        with connection:
            assert "did not answer in time" in asking.result().stderr
