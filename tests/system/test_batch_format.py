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


@pytest.mark.parametrize(
    "batch, status, words",
    [
        (encode(FIRST, version=2), 415, "too new"),
        (encode({**FIRST, 4: numbers(1, 65, *[3, 4] * 65)}), 413, "limit of 64 labels"),
        (encode({**FIRST, 3: numbers(4097, 1, 2, *[1, 0] * 4096)}), 413, "limit of 4096 frames"),
        (encode({**FIRST, 7: numbers(2**21 + 1)}), 413, "more samples than the limit"),
    ],
    ids=["version", "labels", "depth", "samples"],
)
def test_a_batch_past_a_limit_is_refused_by_its_name(server, batch, status, words):
    assert words in server.post(batch, status=status)["error"]
    assert server.get("status")["batches"] == 0
