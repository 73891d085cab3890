"""What the seeds_*.py share. They give each target small inputs to start from, and name the sources of its words."""

import re
import struct

from harness import ROOT
from profiles import varint

TARGETS, SOURCES = {}, {}
EXTREMES = [2**31 - 1, 2**32, 2**63 - 1, 2**63, 2**64 - 1, 7258118400 * 10**9]


def target(sources):
    """The function gives seeds, and may use a folder. `sources` are patterns under src/, for the dictionary."""

    def add(function):
        TARGETS[function.__name__], SOURCES[function.__name__] = function, sources.split()
        return function

    return add


def write_dictionary(name, path):
    """The short strings in the target's sources, and numbers at which sums overflow."""
    code = "".join(file.read_text() for pattern in SOURCES[name] for file in (ROOT / "src").glob(pattern))
    literals = re.findall(r'"((?:[^"\\\n]|\\.)*)"', re.sub(r"#include.*|'\\?.'", "", code))
    words = {text.encode() for text in literals if 1 < len(text) <= 40 and not re.search(r"[%\\]", text)}
    for number in EXTREMES:
        words |= {str(number).encode(), f"{number:x}".encode(), varint(number), number.to_bytes(8, "little")}
    path.write_text("".join('"%s"\n' % "".join(f"\\x{byte:02x}" for byte in word) for word in sorted(words)))


def piece(*parts):
    """As fuzz_piece() takes it."""
    whole = b"".join(map(as_bytes, parts))
    return struct.pack("<H", len(whole)) + whole


def choice(number, *parts):
    """As fuzz_choose() takes it."""
    return bytes([number]) + b"".join(map(as_bytes, parts))


def as_bytes(text):
    return text.encode() if isinstance(text, str) else bytes(text)


def words(*values):
    return struct.pack(f"<{len(values)}Q", *values)


def varints(*values):
    return b"".join(map(varint, values))
