"""DWARF that is made to pass each of the indexer's limits in docs/reference/symbols.md."""

import os
import struct

import pytest

from agent_rig import Relay
from caps import capped, capped_server, descendants
from harness import folded, kernlight, wait_for
from leaping import LeapingClock
from symbol_files import CODE, IDENTITY, names_at, write_symbols
from symbol_rig import Upload, compile_program, nameless, post_stacks, stored, upload

GIB = 1 << 30
UNIT, FUNCTION, CALL, END = b"\1", b"\2", b"\3", b"\0"
# The unit has its table of lines. The others have a name, an address and a size, and all three have children.
SPAN = bytes.fromhex("01 0308 1101 1206 0000")
ABBREVIATIONS = UNIT + bytes.fromhex("11 01 1017 0000") + FUNCTION + b"\x2e" + SPAN + CALL + b"\x1d" + SPAN + END


def entry(kind, name, start, size):
    """Its children, and then END, are to follow."""
    return kind + name + b"\0" + struct.pack("<QI", start, size)


def write_dwarf(path, entries):
    """DWARF 4, in which all of a GiB of code is on line 1 of a.c. The symbol `f` is for its last bytes."""
    unit = struct.pack("<HIB", 4, 0, 8) + UNIT + bytes(4) + entries + END
    header = bytes.fromhex("01 01 01 fb 0e 0d 000101010000000100000100") + b"\0a.c\0" + bytes(4)
    rows = b"\0\x09\x02" + struct.pack("<Q", CODE) + bytes.fromhex("01 02 8080808004 000101")
    lines = struct.pack("<HI", 4, len(header)) + header + rows
    sections = {b".debug_abbrev": ABBREVIATIONS, b".debug_info": struct.pack("<I", len(unit)) + unit,
                b".debug_line": struct.pack("<I", len(lines)) + lines}
    return write_symbols(path, [(1, CODE + GIB - 2)], b"\0f\0", sections)


def whole_gibs(count):
    """Each counts as 524,288 functions."""
    return (entry(FUNCTION, b"wide", CODE, GIB) + END) * count


def nested(depth):
    calls = b"".join(entry(CALL, b"c%d" % level, CODE, 16) for level in range(depth))
    return entry(FUNCTION, b"outer", CODE, 16) + calls + END * (depth + 1)


def many_calls(count, step):
    calls = b"".join(entry(CALL, b"c", CODE + number * step, 1) + END for number in range(count))
    return entry(FUNCTION, b"wide", CODE, GIB) + calls + END


def slow():
    """Each 2 KiB of the function is held against each of its calls: a minute or more of work, from under 1 MiB."""
    return many_calls(60_000, 4096)


@pytest.mark.parametrize("entries, words", [
    (lambda: whole_gibs(8), "over the limit of 4194304 functions"),
    (lambda: nested(1025), "nested deeper than the limit of 1024"),
    (lambda: many_calls(60_000, 0), "more inlined calls than an index holds"),
    (slow, "more than the limit of time for its size"),
], ids=["functions", "nesting", "calls in 2 KiB", "processor time"])
def test_dwarf_past_a_limit_leaves_its_names(tmp_path, entries, words):
    path = write_dwarf(tmp_path / "debug", entries())
    with capped_server(tmp_path, memory_mb=128, cpu_s=13) as server:
        said = upload(server, path, status=1, timeout=600).stdout
        assert words in said and "has only its names" in said
        assert stored(server) == {IDENTITY: "names"} and names_at(server, CODE + GIB - 2) == ["f"]


def test_dwarf_with_exactly_4194304_functions_is_indexed(tmp_path):
    path = write_dwarf(tmp_path / "debug", whole_gibs(7) + entry(FUNCTION, b"wide", CODE, GIB - 2048) + END)
    with capped_server(tmp_path, memory_mb=128, cpu_s=13) as server:
        upload(server, path)
        assert stored(server) == {IDENTITY: "lines"} and names_at(server, CODE + GIB // 2) == ["wide"]


def test_indexing_is_given_up_after_15_minutes(tmp_path):
    clock, data = LeapingClock(tmp_path), write_dwarf(tmp_path / "debug", slow()).read_bytes()
    with capped_server(tmp_path, memory_mb=128, env=clock.environment) as server:
        sender = Upload(server, IDENTITY)
        sender.offer()
        sender.part(data, 0, len(data))
        [indexer] = wait_for(lambda: list(descendants(server.process.pid)), "the indexer")
        wait_for(lambda: b"kernlight-index" in open(f"/proc/{indexer}/comm", "rb").read(), "it to start")
        clock.leap(14 * 60)
        assert sender.offer()["state"] == "indexing"
        clock.leap(61)
        verdict = sender.verdict()
        assert "limit of 900 s" in verdict["problem"] and verdict["quality"] == "names"


def test_64_frames_for_an_address_are_added_within_1000_of_the_root(tmp_path):
    leaf = nameless(IDENTITY, CODE + 1)
    with capped_server(tmp_path) as server:
        post_stacks(server, [[leaf], ["root"] * 900 + [leaf], ["root"] * 1001 + [leaf]])
        upload(server, write_dwarf(tmp_path / "debug", nested(640)))
        stacks = {place: frames for frames, place in folded("--server", server.url)}
    inlined = ["outer", *(f"c{level}" for level in range(63))]
    assert (stacks[1], stacks[2][900:], stacks[3][1001:]) == (inlined, inlined, ["outer"])


@pytest.mark.parametrize("offset", [4, 5], ids=["32-bit", "big-endian"])
def test_another_kind_of_elf_is_refused(tmp_path, offset):
    data = bytearray(compile_program(tmp_path / "program").read_bytes())
    data[offset] ^= 3
    with capped_server(tmp_path) as server:
        assert "64-bit little-endian" in Upload(server, IDENTITY).send(data)["problem"]


@pytest.mark.parametrize("version", [2, 3])
def test_the_oldest_dwarf_is_read(tmp_path, version):
    with capped_server(tmp_path) as server:
        assert "names and lines" in upload(server, compile_program(tmp_path / "program", f"-gdwarf-{version}")).stdout


def test_past_10_gib_of_indexes_the_least_used_go(tmp_path):
    with capped_server(tmp_path) as server:
        upload(server, compile_program(tmp_path / "program"))
    [index] = (tmp_path / "data/objects/symbols").rglob("*.lines")
    for number in range(100):
        (other := index.with_name(f"{number:04d}.lines")).touch()
        os.truncate(other, GIB)
        os.utime(other, (index.stat().st_mtime - 1000 + number,) * 2)
    with capped_server(tmp_path) as server:
        upload(server, compile_program(tmp_path / "newest"))
        wait_for(lambda: server.metrics()["kernlight_server_symbol_bytes"] <= 10 * GIB, "the oldest to go")
        assert {name for name in stored(server) if len(name) == 4} == {f"{number:04d}" for number in range(91, 100)}


def test_upload_symbols_waits_half_an_hour_for_a_busy_server(tmp_path):
    """Its pauses are added up, and not slept."""
    source = 'int dprintf(int, const char *, ...); int nanosleep(long *t) { return !dprintf(2, "%ld\\n", *t); }'
    (tmp_path / "restless.c").write_text(source)
    library = compile_program(tmp_path / "restless.so", "-shared", "-fPIC", source=tmp_path / "restless.c")
    with capped(memory_mb=100, cpu_s=20), Relay() as server:
        server.intercept = lambda *_: (200, {}, b'{"state": "busy", "quality": "none"}')
        result = kernlight("upload-symbols", compile_program(tmp_path / "program"), "--server", server.address,
                           status=1, env=os.environ | {"LD_PRELOAD": str(library)})
    assert "busy for half an hour" in result.stdout
    assert sum(map(int, filter(str.isdigit, result.stderr.splitlines()))) == pytest.approx(1800, abs=10)
