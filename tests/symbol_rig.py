"""Programs with known symbols, profiles of their addresses, and what outside tools say of those addresses."""

import gzip
import hashlib
import json
import re
import secrets
import shutil
import subprocess
import time
import urllib.parse

import pytest

from harness import ROOT, encode_batches, kernlight, wait_for
from profiles import pprof, read_varint

SOURCES = ROOT / "tests/symbols"


def run(*command, **options):
    if not shutil.which(command[0]):
        pytest.skip(f"needs {command[0]}")
    return subprocess.run([*map(str, command)], check=True, text=True, stdout=subprocess.PIPE, **options).stdout


def compile_program(path, *flags, compiler="gcc", source="inlined.c"):
    """With a build id of its own, so that no debug file on the machine can be taken for its."""
    link = f"-Wl,--gc-sections,--build-id=0x{secrets.token_hex(20)}"
    run(compiler, "-O2", "-g", "-ffunction-sections", link, *flags, SOURCES / source, "-o", path, cwd=path.parent)
    return path


def split(program, stripped, debug, link=False):
    debug.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug)
    run("objcopy", "--strip-all", *([f"--add-gnu-debuglink={debug}"] if link else []), program, stripped)


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path, stderr=subprocess.DEVNULL))[1]


def functions(path):
    """The start and size of each, by symbol."""
    lines = (line.split() for line in run("nm", "-S", "--defined-only", path).splitlines())
    return {f[3]: (int(f[0], 16), int(f[1], 16)) for f in lines if len(f) == 4 and f[2] in "tTW"}


def section(path, name):
    """Its offset and size."""
    found = re.search(rf"\] {re.escape(name)} +\w+ +\w+ (\w+) (\w+)", run("readelf", "-SW", path))
    return int(found[1], 16), int(found[2], 16)


def line_of(words):
    return next(n for n, text in enumerate((SOURCES / "inlined.c").read_text().splitlines(), 1) if words in text)


def symbolizer_frames(path, addresses):
    """By address, (name, file, line) from the outermost function to the innermost, as LLVM and binutils read them."""
    text = "\n".join(map(hex, addresses))
    lines = run("llvm-symbolizer", "--output-style=JSON", "--no-demangle", f"--obj={path}", input=text).splitlines()
    frames = {address: json.loads(line)["Symbol"][::-1] for address, line in zip(addresses, lines)}
    symbols = sorted({frame["FunctionName"] for each in frames.values() for frame in each} - {""})
    bare = "\n".join(re.sub(r"(\.(cold|part|isra|constprop)|@).*", "", symbol) for symbol in symbols)
    names = dict(zip(symbols, run("c++filt", "-p", "-i", input=bare).splitlines()))
    return {
        address: [(names.get(f["FunctionName"]), f["FileName"], f["Line"]) for f in each]
        for address, each in frames.items()
    }


def addr2line_frames(path, addresses):
    frames = {}
    text = run("addr2line", "-afi", "-e", path, input="\n".join(map(hex, addresses)))
    for address, rest in re.findall(r"^0x(\w+)\n((?:.*\n.*:.*\n)+)", text, re.M):
        found = re.findall(r"^(\w+).*\n(.*):(\d+|\?).*\n", rest, re.M)
        frames[int(address, 16)] = [(name, file, int(line.replace("?", "0"))) for name, file, line in found[::-1]]
    return frames


def nameless(identity, address, mark="+", file="/srv/program"):
    return {"name": f"program{mark}{address:#x}", "file": file, "build_id": identity, "offset": address}


def post_stacks(server, stacks):
    """Each stack's value is its place in the list, from 1."""
    samples = [{"stack": stack, "value": place} for place, stack in enumerate(stacks, 1)]
    server.post(encode_batches([{"start_ms": int(time.time() * 1000) - 60000, "samples": samples}]))


def _fields(data):
    fields, at = {}, 0
    while at < len(data):
        key, at = read_varint(data, at)
        value, at = read_varint(data, at)
        if key & 7 == 2:
            value, at = data[at:at + value], at + value
        fields.setdefault(key >> 3, []).append(value)
    return fields


def _numbers(items):
    for item in items:
        at = 0
        while isinstance(item, bytes) and at < len(item):
            number, at = read_varint(item, at)
            yield number
        if isinstance(item, int):
            yield item


def nameless_pprof(identity, addresses, base=0x55D000000000):
    """One sample from a program that was loaded at `base`, with the root first."""
    mapping = base + 0x1000, base + 0x9000, 0x1000, "/srv/program", identity
    return pprof([([(1, base + address, ()) for address in addresses], [1], {})], ["samples/count"], [mapping])


def pprof_stacks(packed):
    """Each sample's value, and its (name, file, line) from the root to the leaf."""
    profile = _fields(gzip.decompress(packed))
    texts = [text.decode() for text in profile[6]]
    named = {f[1][0]: (texts[f.get(2, [0])[0]], texts[f.get(4, [0])[0]]) for f in map(_fields, profile.get(5, []))}
    places = {
        place[1][0]: [(*named[line[1][0]], line.get(2, [0])[0]) for line in map(_fields, place[4])]
        for place in map(_fields, profile.get(4, []))
    }
    return [
        (next(_numbers(sample[2])), [frame for place in _numbers(sample[1]) for frame in places[place]][::-1])
        for sample in map(_fields, profile.get(2, []))
    ]


def resolved(server):
    """The stacks of the server's pprof, by value."""
    return dict(pprof_stacks(server.request("GET", "/api/v1/profile?format=pprof").body))


def upload(server, *arguments, **options):
    return kernlight("upload-symbols", *arguments, "--server", server.url, **options)


def stored(server):
    return {entry["build_id"]: entry["quality"] for entry in server.get("symbols")["symbols"]}


class Upload:
    """A client of the upload routes that sends whatever it is told to."""

    def __init__(self, server, identity, quality="lines", size=1):
        self.server, self.id = server, secrets.token_hex(16)
        self.file = {"build_id": identity, "quality": quality, "size": size}

    def _post(self, route, status, body, **parameters):
        query = urllib.parse.urlencode({"upload": self.id, **parameters})
        response = self.server.request("POST", f"/api/v1/symbols/{route}?{query}", body)
        assert response.status == status, response.body
        return json.loads(response.body)

    def offer(self, status=200, **changes):
        return self._post("offers", status, b"", **{**self.file, **changes})

    def part(self, data, offset, total, status=200, sha256=None):
        digest = sha256 or hashlib.sha256(data).hexdigest()
        return self._post("parts", status, data, offset=offset, total=total, sha256=digest)

    def verdict(self):
        return wait_for(lambda: (reply := self.offer())["state"] != "indexing" and reply, "the end of indexing")

    def send(self, data):
        assert self.offer()["state"] == "wanted"
        self.part(data, 0, len(data))
        return self.verdict()
