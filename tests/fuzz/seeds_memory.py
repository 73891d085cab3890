"""Seeds of what is read from a workload: its runtime's memory, its rings, and its texts."""

import re
import struct

from harness import ROOT
from seeding import choice, piece, target, varints, words

BASE = 0x10000
START_NS = 100 * 10**9 + 10**6


class Memory(bytearray):
    """As tests/fuzz/runtimes.c lays it out, with room for what that reads first."""

    def __init__(self):
        super().__init__(128)

    def add(self, *parts, alignment=8):
        self += bytes(-len(self) % alignment)
        address = BASE + len(self)
        self += b"".join(words(part) if isinstance(part, int) else part for part in parts)
        return address

    def start_with(self, layout, *values):
        """Addresses are cut to 16 bits."""
        struct.pack_into(f"<{layout}", self, 0, *(value % BASE for value in values))
        return self


def java(version):
    offsets = {"blob_name": 8, "blob_frame_size": 16, "nmethod_method": 24, "nmethod_places": 32, "blob_code": 40,
               "nmethod_dependencies": 48, "nmethod_scopes": 56, "nmethod_metadata": 64, "nmethod_immutable_data": 255,
               "place_bytes": 8, "place_scope": 4, "const_method_words": 8, "const_method_flags": 12,
               "const_method_code_size": 14, "const_method_name": 16, "const_method_bytes": 24, "pool_file": 8,
               "pool_bytes": 8, "symbol_text": 2}
    fields = re.findall(r'^\tX\((\w+), "', (ROOT / "src/runtimes/java/vm_structs.h").read_text(), re.MULTILINE)
    memory = Memory()
    name = memory.add(b"\x0b\0java/Map+0x\0")
    pool = memory.add(memory.add(name), 1, name)
    method = memory.add(memory.add(pool, struct.pack("<IHHH6x", 5, 1, 2, 1), b"\0\0\x09\xff\x04\x28\x11\0"))
    scopes = memory.add(bytes(each + (version >= 20) for each in (0, 4, 1, 2, 0, 1, 1)))
    blob = memory.add(7, name + 2, 4, method, 72, BASE, 88, scopes, 88, struct.pack("<4I", 2, 1, 9, 4), method,
                      alignment=64)
    stub = memory.add(0, 0, name + 2, BASE, BASE + 9)
    interpreter, segments = memory.add(bytes(64), alignment=64), memory.add(bytes(32))
    stack = memory.add(0, 0, 0, 0, 0, method, 0, blob, blob, blob + 8, 0, 0)
    return memory.start_with(f"B6H{len(fields)}BB4H", version, method, blob, 3, stub, interpreter, segments,
                             *(offsets.get(field, 0) for field in fields), 0, interpreter + 1, stack, stack + 64, 0)


def java_tables():
    memory = Memory()
    kind, field = memory.add(b"Method\0"), memory.add(b"_constMethod\0")
    table = memory.add(kind, field, 0, 8, 0, bytes(40))
    memory[:88] = words(table, 40, 0, 8, 16, 24, 32, table, 40, 0, 24)
    return memory


def v8(kind):
    """A function whose code is of this kind: 9 is baseline, and more is optimised."""
    memory = Memory()
    bytecode_type, code_type, scope_type, script_type, shared_type = 130, 131, 134, 135, 136
    constants = [8, 12, 4, *range(130, 137), 8, 40, 32, 16, 3, 9, 4, 2, 4, 5]

    def new(type, *parts):
        return memory.add(memory.add(0, type << 32) + 1, *parts) + 1

    def table(data):
        return new(140, len(data) << 32, data)

    flat = new(8, 8 << 32, b"a\nb\r\ncde")
    source = new(1, 11 << 32, flat, new(3, 3 << 32, new(0, 4 << 32, "x😀\n".encode("utf-16-le")), 1 << 32))
    script = new(script_type, source, flat, bytes(40), 3 << 32)
    bytecode = new(bytecode_type, 6 << 32, 0, table(varints(2, 12, 4, 8)), bytes([6, 0, 5, 6, 0, 5]))
    shared = new(shared_type, bytecode, new(scope_type, 1 << 12 | 1 << 14, 0, 0, flat, 0, flat), 0, script, 1 << 32)
    data = new(141, 5 << 32, 0, shared, table(words(6, 0)), 0, new(141, 1 << 32, shared)) if kind > 9 else bytecode
    positions = table(varints(2, 2 * (8 | 1 << 31)) if kind > 9 else varints(2, 3, 9))
    stream = memory.add(script, 0, bytes(32), alignment=16)
    code = new(code_type, data, positions, 0, 0, stream + 16, struct.pack("<II", kind, 32))
    struct.pack_into("<Q", memory, stream + 8 - BASE, code)
    stack = memory.add(33 << 32, bytecode, 0, new(142, shared), script, 0, stream + 22)
    return memory.start_with(f"B{len(constants)}BHHBBB4H", 0, *constants, shared, stream + 24, 33, 0,
                             1, stream + 24, stack, stack + 40, 0)


@target("runtimes/java/vm_structs.h")
def runtimes(folder):
    return choice(0, java(17)), choice(0, java(21)), choice(1, java_tables()), choice(2, v8(9)), choice(2, v8(11))


def record(type, layout, *values, rest=b""):
    return bytes([type]) + piece(struct.pack(f"<{layout}", *values), rest)


@target("inject/identity.h")
def ring(folder):
    stack, module, code, kernel, text = (1 << 63 | number for number in range(1, 6))
    frames = words(0x1000, 100, 0x2000, 200, module, 0, code, 2, 0, 150) + b"step\0"
    defined = record(5, "3Q2I", module, 0, 0x1000, 2, 5, rest=b"\xab\x12/a.so")
    defined += record(6, "Q6IQ", code, 1, 1, 4, 1, 2, 7, 0, rest=b"ff.py\x80\0")
    defined += record(4, "Q16s4H2IQ", stack, b"main", 2, 2, 0, 0, 1, 0, kernel, rest=frames)
    named = defined + record(7, "QII", kernel, 9, 0, rest=b"_Z4ncclPf")
    close = b"\x20" + piece([40])

    def launch(time, number, flags=1, weight=1):
        return record(1, "QQII4H", START_NS + time, stack, number, 1, flags, weight, 2, 211)

    def leave(time):
        return record(2, "QII", START_NS + time, 1, 0)

    def work(time, number, kind=0):
        time += START_NS
        return record(3, "3Q4I4BIHHI", time, time + 50, kernel, number, 0, 7, 0, kind, 1, 1, 3, 8, 1, 1, 32)

    def control(offset, data):
        return b"\x21" + piece(struct.pack("<H", offset), data)

    steps = launch(10, 1) + leave(20) + work(100, 1) + launch(200, 2, 7, 0) + leave(210) + work(300, 2, 1) + close
    steps += launch(400, 3) + leave(410) + record(8, "QQII", START_NS, START_NS + 450, 1, 0, rest=b"step\0")
    steps += launch(500, 4, 8) + close * 2 + leave(10**10)
    told = control(128, words(3 | 12 << 32)) + control(192, words(1, 2, 3)) + control(2048, b"u" * 16 + b"\0\0\0\0A100")
    pcs = record(14, "QII", text, 5, 0, rest=b"stall") + record(15, "QII", 9, 0, 0)
    pcs += record(15, "QII", 9, 4, 0, rest=b"\x7fELF") + record(12, "5QII", START_NS + 100, 9, text, text, 16, 0, 3)
    yield from (choice(0, named, steps), choice(2 | 8, told, named, steps))
    yield choice(4, named, launch(10, 1), work(100, 1), pcs, close, record(13, "II", 1, 0))
    samples = record(11, "QQII", START_NS, 5, 1, 0) + record(9, "3QII", START_NS + 100, stack, 10**7, 1, 0)
    samples += record(10, "4QIHH", START_NS + 200, START_NS + 90000, stack, 80000, 1, 1, 1)
    samples += control(2048, words(START_NS + 99000, stack, 1)) + close * 2
    yield choice(1, control(192, words(1, 2)), defined, samples, record(11, "QQII", START_NS + 10**10, 10**8, 2, 0))


@target("collect/inference_names.c collect/inference_command.c collect/placement.c inject/identity.h "
        "analysis/kernel_name.c symbols/demangle.c")
def workload_text(folder):
    reply = ('# TYPE a counter\nvllm:prompt_tokens_total{model_name="a\\"b"} 1%d\nvllm:kv_cache_usage_perc 0.5 17\n'
             'vllm:e2e_request_latency_seconds_bucket{le="+Inf"} %d\nvllm:e2e_request_latency_seconds_sum 2e1\n')
    yield choice(0, reply % (1, 1), "\f", reply % (2, 5))
    yield choice(0, 'nv_inference_request_success{model="m"} 3\nsglang:num_running_reqs{tp_rank="0"} NaN\n' * 2)
    for command in "python -m vllm.entrypoints.openai.api_server --port 80", "tritonserver --metrics-port=9", \
            "vllm serve m --ssl-keyfile k", "RANK=3 SLURM_JOB_ID=7 TORCHELASTIC_RUN_ID=none":
        yield choice(1, command.replace(" ", "\0"), "\0")
    uid = "01020304-0506-0708-090a-0b0c0d0e0f10"
    yield choice(2, f"0::/kubepods.slice/kubepods-pod{uid.replace('-', '_')}.slice/cri-containerd-{'a' * 64}.scope\n",
                 f"1 2 3:4 /var/lib/kubelet/pods/{uid}/containers/main/ab /dev/termination-log rw\n")
    yield choice(2, "3:cpu,cpuacct:/slurm/uid_1/job_7/step_0\n1:name=systemd:/system.slice/a.service\n")
    yield choice(3, "".join(f"{0x100 + 8 * number:x} 10 f{number}\n" for number in range(40)), "0x1000 0x10\ta b\r\n")
    for symbol in "_ZN2at6native18elementwise_kernelILi4ENS0_10MulFunctorIfEEEEvi", "_RNvCs1234_5crate3run", \
            "_ZN4core3fmt5write17h0123456789abcdefE.llvm.1", "void (anonymous namespace)::k<a::{lambda(int)#1}>(int)":
        yield choice(4, symbol)
    yield choice(5, "1000-5000 r-xp 00028000 fe:00 12    /lib/a b.so (deleted)\n2000-3000 rwxp 0 00:00 0\n",
                 "4000-7000 r-xp 0 00:00 0  [vdso]\n")
