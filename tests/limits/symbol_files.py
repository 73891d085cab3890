"""Debug files that are written by hand, to be larger than a compiler makes them in time."""

import struct

from symbol_rig import nameless, post_stacks, resolved

IDENTITY = "ab" * 20
CODE, FAR = 0x1000, (4 << 30) + 0x1000
BODY = 64 + 3 * 56


def write_symbols(path, symbols, names, more={}):
    """A debug file with a symbol table, and `more` sections. A symbol is the offset of its name, and its address."""
    note = struct.pack("<3I4s", 4, 20, 3, b"GNU") + bytes.fromhex(IDENTITY)
    entry = struct.Struct("<IBBHQQ")
    table = bytes(24) + b"".join(entry.pack(name, 0x12, 0, 1, address, 2) for name, address in symbols)
    headings = b"\0.text\0.note.gnu.build-id\0.symtab\0.strtab\0.shstrtab\0" + b"\0".join([*more, b""])
    body, sections = b"", [bytes(64), struct.pack("<II4QII2Q", 1, 8, 6, CODE, 0, 5 << 30, 0, 0, 1, 0)]
    for name, kind, data, link, size in [(b".note", 7, note, 0, 0), (b".symtab", 2, table, 4, 24),
                                         (b".strtab", 3, names, 0, 0), (b".shstrtab", 3, headings, 0, 0),
                                         *((name, 1, data, 0, 0) for name, data in more.items())]:
        sections.append(struct.pack("<II4QII2Q", headings.index(name), kind, 0, 0, BODY + len(body), len(data), link,
                                    int(kind == 2), 4, size))
        body += data + bytes(-len(data) % 8)
    header = struct.pack("<4s3B9xHHI3Q", b"\x7fELF", 2, 1, 1, 3, 62, 1, 0, 64, BODY + len(body))
    header += struct.pack("<I6H", 0, 64, 56, 3, 64, len(sections), 5)
    segments = b"".join(struct.pack("<II6Q", 1, 5, at, at, at, 0, 1 << 30, 4096) for at in (CODE, FAR))
    segments += struct.pack("<II6Q", 4, 4, BODY, 0, 0, len(note), len(note), 4)
    path.write_bytes(header + segments + body + b"".join(sections))
    return path


def names_at(server, *addresses):
    post_stacks(server, [[nameless(IDENTITY, address + 1) for address in addresses]])
    return [name for name, _, _ in resolved(server)[1]]
