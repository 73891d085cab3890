"""Seeds of executables and their tables. Real ones are made small enough that a mutation meets something."""

import struct
import subprocess

from seeding import choice, piece, target, varints, words

PROGRAM = r"""
unsigned long Py_Version = 0x030c01f0;
char _PyRuntime[16] __attribute__((section(".PyRuntime"))) = "xdebugpy";
const char release[] = ") for linux-amd64 JRE (17.0.1+6)";
static int __attribute__((noinline)) work(volatile int size) { volatile char room[size]; return room[0]; }
int other(int) __attribute__((alias("work"), weak));
void _start(void) { for (;;) work(3); }
"""


def link(folder, *flags):
    command = ["gcc", "-xc", "-", "-O1", "-nostdlib", "-Wl,-n,--build-id,--no-warn-rwx-segments", *flags]
    subprocess.run([*command, "-o", folder / "program"], input=PROGRAM.encode(), check=True)
    return (folder / "program").read_bytes()


def frames(augmentation, encoding, instructions):
    """.eh_frame_hdr at 8, a CIE at 32, and one function at 1, which is also where the walk starts."""
    data = b"".join({"R": bytes([encoding]), "P": b"\x03\0\0\0\0", "L": b"\x1b"}.get(key, b"") for key in augmentation)
    cie = b"\0\0\0\0\x01" + augmentation.encode() + b"\0\x01\x78\x10" + bytes([len(data)]) + data
    cie += b"\x0c\x07\x08\x90\x01"
    entry = 36 + len(cie)
    fde = struct.pack("<IiIB", entry + 4 - 32, 1 - (entry + 8 if encoding == 0x1B else 0), 200, 0) + instructions
    tables = struct.pack("<4H4BiIii4x", 8, 4, 160, 0, 1, 0x1B, 3, 0x3B, 20, 1, 1 - 8, entry - 8)
    tables += b"".join(struct.pack("<I", len(each)) + each for each in (cie, fde, b""))
    return tables.ljust(155, b"\0") + b"\xe8\xf0\xff\xff\xff" + words(160, 20, 160, 30, 0)


@target("unwind/python_layout.c")
def unwind(folder):
    pushes = bytes.fromhex("410e108602430d06 0a 0c0708 410b 8303 c3 0206 0710 091003")
    plt = bytes.fromhex("0f0b770880003f1a3b2a332422")
    realigned = bytes.fromhex("440c0a0047 1006027600 0f03767806")
    for made in ("zR", 0x1B, pushes), ("zPLR", 0x03, plt), ("zRS", 0x1B, realigned):
        yield choice(0, frames(*made))
    for format, table in enumerate(["8000 d80509 e902 f005030102 f8", "0201 0480 06ff", "0001 067f 02ff"]):
        yield choice(1, struct.pack("<BBIQ", format, 1 << format, 10, 8), piece("name"), bytes.fromhex(table))
    for minor in range(8, 15):
        yield choice(2, words(3 << 24 | minor << 16))
    for minor in 13, 14:
        yield choice(2, words(0), "xdebugpy", words(3 << 24 | minor << 16, 0, *range(8, 1000, 8)))


def index():
    record = varints(8, 1, 1, 1, 2, 20, 8, 8, 7, 0, 8, 3, 5, 8, 4)
    heap = b"KLSYMIDX" + b"name\0\0\0\0" + struct.pack("<I", len(record)) + record
    trailer = words(0, 0, 4096).ljust(192, b"\0") + struct.pack("<4I", len(heap), 1, 2, 1) + b"KLSYMIDX"
    return heap + struct.pack("<4I", 100, 50, 16, 100) + trailer


@target("symbols/elf_file.c symbols/debug_file.c symbols/module.c runtimes/java/vm_structs.c")
def elf(folder):
    shared = link(folder, "-shared", "-fPIC", "-s", "-Wl,-e,_start")
    yield from (choice(0, shared), choice(1, shared), choice(0, link(folder, "-static")))
    for packing in "none", "zlib", "zstd":
        yield choice(2, link(folder, "-static", "-g", f"-Wl,--compress-debug-sections={packing}"))
    yield choice(3, struct.pack("<I", 110), index())
    rows = struct.pack("<11I", 0, 1, 2, 0, 5, 0, 0, 16, 9, 0, 1)
    yield choice(4, piece("  /*0010*/   LDG.E R2, [R2.64] ;\n"), rows, "a.cu\0")


def go_program(magic, function_bytes, call_bytes, data_word):
    """The least that is taken for one: Go's own linker leaves a megabyte. File offsets are addresses."""
    text, table, names = 256, 384, b"main.f\0runtime.systemstack\0runtime.asmcgocall\0runtime.sigreturn\0"
    code = bytes(64) + bytes.fromhex("64488b0425f8ffffff 483983c0000000").ljust(32, b"\0")
    code += bytes.fromhex("4883ec404883e4f0").ljust(32, b"\0")
    values = b"\0" + varints(2, 4, 32, 60, 0) + varints(2, 64, 0) + varints(0, 16, 2, 16, 1, 32, 0)
    starts = [0, 64, 96, 112, 128]
    functions = [
        struct.pack("<II8x5I", start, name, 1, 6, 1, 3, 0).ljust(function_bytes - 4, b"\0")
        + struct.pack("<4B7I", 0, 4 * bool(start), 0, 4, 0, 0, 9, 0, 0, 0, 0)
        for start, name in zip(starts, [0, 7, 27, 46])
    ]
    listed = b"".join(struct.pack("<II", start, 40 + number * len(functions[0])) for number, start in enumerate(starts))
    parts = [names, bytes(4), b"f.go\0", values, listed + b"".join(functions)]
    offsets = [72 + sum(map(len, parts[:number])) for number in range(len(parts) + 1)]
    tables = struct.pack("<I2xBB", magic, 1, 8) + words(4, 1, 0, *offsets[:5]) + b"".join(parts) + bytes(call_bytes)
    tables += bytes(-len(tables) % 8)
    module = {0: table, 1: table + 72, 14: len(parts[-1]), 22: text, 23: text + 128, data_word: table + offsets[5]}
    data = b"\xff Go buildinf:\x08\x02".ljust(32, b"\0") + b"\x08go1.21.3".ljust(32, b"\0")
    data += words(*(module.get(number, 0) for number in range(data_word + 1)))
    end = table + len(tables)
    head = struct.pack("<4s3B9xHHIQQQI6H", b"\x7fELF", 2, 1, 1, 2, 62, 1, text, 64, 0, 0, 64, 56, 2, 64, 0, 0)
    for flags, start, size in (5, 0, end), (6, end, len(data)):
        head += struct.pack("<II", 1, flags) + words(start, start, start, size, size, 8)
    return head.ljust(text, b"\0") + code + tables + data


@target("runtimes/go/*.c")
def go(folder):
    return go_program(0xFFFFFFF0, 40, 20, 38), go_program(0xFFFFFFF1, 44, 16, 40)
