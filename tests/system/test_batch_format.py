"""Batches built from docs/format.md alone, as an older or a newer agent would send them. Version 1 must always read."""

import ctypes
import ctypes.util
import struct

import pytest

from harness import kernlight
from recordings import HEADER, START_MS

START_NS = START_MS * 10**6


def numbers(*values):
    out = bytearray()
    for value in values:
        while value > 127:
            out.append(value & 127 | 128)
            value >>= 7
        out.append(value)
    return bytes(out)


def xxh3(data, seed=0):
    hash = ctypes.CDLL(ctypes.util.find_library("xxhash")).XXH3_64bits_withSeed
    hash.argtypes, hash.restype = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64], ctypes.c_uint64
    return hash(data, len(data), seed)


def encode(sections, version=1):
    body = b"".join(numbers(tag, len(contents)) + contents for tag, contents in sorted(sections.items()))
    # A zstd frame of one block that is stored as it is.
    packed = struct.pack("<IBI", 0xFD2FB528, 0xA0, len(body)) + (len(body) << 3 | 1).to_bytes(3, "little") + body
    name = xxh3(body).to_bytes(16, "little")
    head = HEADER.pack(b"KLBT", version, len(packed), len(body), name, START_NS, START_NS, 0)
    return head[:48] + struct.pack("<Q", xxh3(packed, xxh3(head[:48]))) + packed


# One sample of 7 in main;step, with the label process="train".
FIRST = {
    1: numbers(6) + b"cpu\0nanoseconds\0process\0train\0main\0step\0",
    2: numbers(2, 0, 5, 0, 0, 0, 4096, 2, 6, 0, 12, 0, 0),
    3: numbers(2, 1, 2, 1, 2),
    4: numbers(1, 1, 3, 4),
    6: numbers(1, 1, 2),
    7: numbers(1, 0, 0, 1, 2, 7),
}


@pytest.mark.parametrize("sections", [FIRST, {**FIRST, 99: b"of a later release"}], ids=["fewest", "unknown"])
def test_sections_may_be_absent_or_unknown(server, tmp_path, sections):
    (tmp_path / "a.klight").write_bytes(encode(sections))
    server.post(encode(sections))
    for source in [tmp_path / "a.klight"], ["--server", server.address, "--from", 0]:
        assert kernlight("query", *source, "--format", "folded").stdout == "train;main;step 7\n"


def test_a_batch_past_a_limit_is_refused_by_its_name(server):
    most = {"strings": (1, 2**21), "frames": (2, 2**21), "stacks": (3, 2**21), "label sets": (4, 2**21),
            "types": (6, 64), "samples": (7, 2**21), "losses": (8, 1024), "spans": (9, 2**20), "points": (10, 2**20)}
    cases = {f"more {name} than the limit of {count}:": encode({**FIRST, tag: numbers(count + 1)})
             for name, (tag, count) in most.items()}
    cases["limit of 64 labels"] = encode({**FIRST, 4: numbers(1, 65, *[3, 4] * 65)})
    cases["limit of 4096 frames"] = encode({**FIRST, 3: numbers(4097, 1, 2, *[1, 0] * 4096)})
    cases["limit of 16384 bytes"] = encode({**FIRST, 1: FIRST[1].replace(b"step", b"s" * 16385)})
    whole = encode(FIRST)
    cases["16 MiB packed"] = whole[:8] + struct.pack("<I", 2**24 + 1) + whole[12:]
    cases["64 MiB expanded"] = whole[:12] + struct.pack("<I", 2**26 + 1) + whole[16:]
    for words, batch in cases.items():
        assert words in server.post(batch, status=413)["error"]
    assert "too new" in server.post(encode(FIRST, version=2), status=415)["error"]
    assert "malformed" in server.post(encode({**FIRST, 7: numbers(1, 0, 0, 1, 2, 2**63)}), status=400)["error"]
    assert server.get("status")["batches"] == 0
    server.post(encode({**FIRST, 1: FIRST[1].replace(b"step", b"s" * 16384)}))
