"""Our unwinder and elfutils', frame by frame, at a million points of real programs. KERNLIGHT_TEST_POINTS sets another
number."""

import os
import subprocess
from collections import Counter

import pytest

from cpu_harness import SCRIPTS
from harness import BUILD, conda_env

pytestmark = [pytest.mark.bpf, pytest.mark.skipif(os.uname().machine != "x86_64", reason="it is for x86-64")]

POINTS = int(os.environ.get("KERNLIGHT_TEST_POINTS", 1_000_000))
PYTHON = """
import ast, decimal, hashlib, inspect, json, os, pickle, re, signal, sqlite3, threading, time, zlib
source = inspect.getsource(inspect)
signal.signal(signal.SIGVTALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
def work():
    words = sorted(re.findall(r"\\w+", source), key=lambda word: (time.monotonic(), word))
    compile(ast.parse(source), "", "exec")
    data = zlib.compress(pickle.dumps(json.loads(json.dumps(words))))
    for name in "md5", "sha1", "sha256", "sha512", "sha3_256":
        hashlib.new(name, data * 30).digest()
    sqlite3.connect(":memory:").execute("select count(distinct value) from json_each(?)", [json.dumps(words)])
    decimal.Context(prec=500).ln(2)
    list(os.walk("/usr/include/linux"))
while True:
    thread = threading.Thread(target=work)
    thread.start()
    work()
    thread.join()
"""
CPP = "#include <bits/stdc++.h>\nbool matches(std::string text) { return std::regex_match(text, std::regex(text)); }"


def compiler(folder):
    (folder / "a.cpp").write_text(CPP)
    subprocess.run(["g++", "-E", "a.cpp", "-o", "a.ii"], cwd=folder, check=True)
    program = subprocess.check_output(["g++", "-print-prog-name=cc1plus"], text=True).strip()
    return [program, "-quiet", "-O2", "-g", "-fpreprocessed", folder / "a.ii", "-o", os.devnull]


def pytorch(model):
    packages = "python=3.12", "pytorch-cpu"
    return lambda _: [conda_env("pytorch", *packages) / "bin/python", SCRIPTS / "train.py", model, 1e6]


# The share of the points that each has, and its command.
PROGRAMS = {
    "python": (0.2, lambda _: ["/usr/bin/python3", "-c", PYTHON]),
    "gcc": (0.25, compiler),
    "xz": (0.05, lambda _: ["xz", "--threads=2", "--stdout", BUILD / "kernlight"]),
    "openssl": (0.1, lambda _: ["openssl", "speed", "-elapsed", "-seconds", 1, "-bytes", 1024, "rsa2048", "ecdsap256",
                                "ecdhx25519", "aes-128-cbc", "sha512", "ghash"]),
    "transformer": (0.2, pytorch("transformer")),
    "convolution": (0.2, pytorch("convolution")),
}


@pytest.mark.parametrize("program", PROGRAMS)
def test_they_part_only_where_the_copy_or_the_unwind_information_is_lacking(program, tmp_path, capsys):
    share, make_command = PROGRAMS[program]
    wanted, command, totals, partings = int(POINTS * share), make_command(tmp_path), [0] * 5, []
    while totals[0] < wanted:
        arguments = [BUILD / "tests/unwinder/compare_unwinders", wanted - totals[0], *command]
        *lines, last = subprocess.check_output(list(map(str, arguments)), text=True).splitlines()
        assert int(last.split()[0]), "no point was taken"
        totals = [total + int(word) for total, word in zip(totals, last.split())]
        partings += [tuple(line.split("\t")) for line in lines]
    (tmp_path / "partings").write_text("".join("\t".join(parting) + "\n" for parting in partings))
    points, whole, frames, walked, addresses = totals
    with capsys.disabled():
        print(f"\n{program}: {points} points at {addresses} addresses, {whole} whole; {frames} frames, of which libdw "
              f"walked {walked}; {len(partings)} partings")
        for kind, count in sorted(Counter(parting[:3] for parting in partings).items()):
            where = Counter(parting[3][:60] for parting in partings if parting[:3] == kind).most_common(4)
            print(f"  {count:6} {', '.join(kind)}: {where}")
    assert not [parting for parting in partings if parting[0] == "unexplained"]
    assert whole > 0.97 * points
