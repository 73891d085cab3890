"""
Writes a GPU ring and a host ring byte by byte, as version 1 of the library does, and sends them to `record`.
Jobs keep their library for weeks, so this file must never follow a change to the format.
Usage: ring_version_1.py VERSION
"""

import fcntl
import os
import socket
import sys
import time
from struct import pack, pack_into

NONCE, THREAD, MILLISECOND = 0x1234567812345671, 77, 10**6
STACK, MODULE, CODE, TEXT, REASON = (1 << 63 | number for number in range(5))
# The library's hash of "saxpy". The reader makes the same of a PC sample's function, to find its launches.
KERNEL = 0xd6f3dc546c827169
START = time.monotonic_ns()


def at(milliseconds):
    return START + milliseconds * MILLISECOND


def definitions(ranges):
    # A line table of Python 3.9: the line rises by 2 at the fourth byte.
    code = pack("<Q6IQ", CODE, 4, 1, 6, 1, 2, 10, 2) + b"step" + b"old.py" + bytes([4, 2])
    frames = pack("<4Q", 0x5010, 0x100, 0x5020, 0x200) + pack("<2Q", MODULE, MODULE) + pack("<4Q", CODE, 6, 0, 0x208)
    return [
        (5, pack("<3Q2I", MODULE, 0x5000, 0x5010, 2, 12) + b"\xab\xcd" + b"/gone/old.so"),
        (6, code),
        (4, pack("<Q16s4H2IQ", STACK, b"worker", 2, 2, 0, 0, len(ranges), 0, 0) + frames + b"".join(ranges)),
    ]


def call(start, end, correlation, flags, domain, callback):
    return [(1, pack("<2Q2I4H", at(start), STACK, correlation, THREAD, flags, 1, domain, callback)),
            (2, pack("<Q2I", at(end), THREAD, 0))]


def work(start, end, what, correlation, *kind):
    shape = 5, 6, 7, 8 | 9 << 11 | 2 << 22
    return 3, pack("<3Q4I4BI2HI", at(start), at(end), what, correlation, 0, 7, 1, *kind, *shape)


GPU = [
    (7, pack("<Q2I", KERNEL, 5, 0) + b"saxpy"), *definitions([b"forward\0"]),
    *call(0, 1, 1, 1, 2, 211), *call(1, 2, 2, 7, 2, 41), *call(2, 3, 3, 7, 2, 51), *call(3, 23, 4, 8, 2, 165),
    work(1, 4, KERNEL, 1, 0, 0, 0, 0), work(4, 9, 4096, 2, 1, 1, 1, 3), work(9, 16, 512, 3, 2, 0, 0, 0),
    (8, pack("<2Q2I", at(0), at(24), THREAD, 0) + b"forward\0"),
    (14, pack("<Q2I", TEXT, 5, 0) + b"saxpy"), (14, pack("<Q2I", REASON, 4, 0) + b"wait"), (15, pack("<Q2I", 9, 0, 0)),
    (12, pack("<5Q2I", at(1), 9, TEXT, REASON, 0x70, 1, 90)), (13, pack("<2I", 35, 0)),
]
HOST = [
    *definitions([]), (11, pack("<2Q2I", at(0), 0, 0, 0)),
    (9, pack("<3Q2I", at(1), STACK, 11 * MILLISECOND, THREAD, 0)),
    (10, pack("<4QI2H", at(2), at(20), STACK, 13 * MILLISECOND, THREAD, 1, 1)),
    (11, pack("<2Q2I", at(21), 28 * MILLISECOND, 2, 0)),
]


def send(kind, records):
    body = b""
    for number, record in records:
        body += pack("<Q2I", NONCE ^ len(body), 16 + len(record), number) + record + bytes(-len(record) % 8)
    control = bytearray(8192)
    pack_into("<8s2IQ16s2I", control, 0, b"LGHTRING", int(sys.argv[1]), 256 << 10, NONCE, b"old", kind, THREAD)
    pack_into("<Q", control, 64, len(body))
    pack_into("<I", control, 136, 1)
    pack_into("<Q", control, 200, 3)
    pack_into("<Qq", control, 328, 1, START)
    pack_into("7s", control, 512, b"RANK=5")
    if kind == 0:
        pack_into("<I", control, 172, 2)
        pack_into("<16sI76s", control, 2048 + 96, bytes(range(16)), 6, b"Old GPU")
    ring = os.memfd_create("kernlight-ring", os.MFD_ALLOW_SEALING)
    os.write(ring, control + body.ljust(256 << 10, b"\0"))
    fcntl.fcntl(ring, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    name, token = os.environ["KERNLIGHT_READER"].split(":")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
        sender.connect("\0" + name)
        socket.send_fds(sender, [token.encode()], [ring])


while time.monotonic_ns() < at(24):
    time.sleep(0.005)
send(0, GPU)
send(1, HOST)
