"""Go's own pprof reads what kernlight writes."""

import collections
import os
import re
import subprocess

import pytest

from harness import conda_env, encode_batches, kernlight
from profiles import pprof
from public_data import PROFILE_TOTALS, real_profile
from recordings import START_MS, flatten, random_batches, split
from serving import serving

BATCHES = random_batches(4)


def go_pprof(*arguments):
    folder = conda_env("go", "go-nocgo")
    environment = {**os.environ, "GOTOOLCHAIN": "local", "GOPROXY": "off", "CGO_ENABLED": "0"}
    command = [folder / "bin/go", "tool", "pprof", "-symbolize=none", *map(str, arguments)]
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def read_raw(text):
    """The sums of `pprof -raw` by labels and stack, with each frame as (name, file, line, build id, address)."""
    samples, locations, mappings = re.split(r"^(?:Samples:|Locations|Mappings)\n", text, flags=re.M)[1:]
    build_ids = dict(re.findall(r"^(\d+): \S+ \S+ (\w+)", mappings, re.M))
    frames = {
        id: (name, file, int(line), build_ids.get(mapping, ""), int(address, 16))
        for id, address, mapping, name, file, line in re.findall(
            r"^ *(\d+): (\w+) (?:M=(\d+) )?(\S+) ([^:]*):(\d+)", locations, re.M
        )
    }
    sums = collections.Counter()
    for value, ids, labels in re.findall(r"^ *(\d+): ([\d ]+)\n(.*)", samples, re.M):
        pairs = frozenset(re.findall(r"(\w+):\[(.*?)\]", labels))
        sums[pairs, tuple(frames[id] for id in reversed(ids.split()))] += int(value)
    return sums


def expected_sums(type):
    sums = collections.Counter()
    for each in flatten(BATCHES, type):
        stack = tuple(
            (f["name"], f.get("file", ""), f.get("line", 0), f.get("build_id", ""), f.get("offset", 0))
            for f in each["stack"]
        )
        sums[frozenset(each["labels"].items()), stack] += each["value"]
    return sums


@pytest.mark.parametrize("type", ["cpu", "gpu"])
def test_pprof_finds_every_stack_line_address_and_label_of_a_file(tmp_path, type):
    (tmp_path / "a.klight").write_bytes(encode_batches(BATCHES))
    kernlight("query", tmp_path / "a.klight", "--type", type, "-o", tmp_path / "a.pb.gz")
    raw = go_pprof("-raw", tmp_path / "a.pb.gz")
    assert f"\n{type}/nanoseconds\n" in raw
    assert read_raw(raw) == expected_sums(type)


def test_pprof_fetches_the_same_from_a_server_by_url(tmp_path, monkeypatch):
    monkeypatch.setenv("PPROF_TMPDIR", str(tmp_path))
    with serving("server", "--data-dir", tmp_path / "data") as server:
        for each in split(encode_batches(BATCHES)):
            server.post(each)
        raw = go_pprof("-raw", f"http://{server.address}/api/v1/profile?format=pprof&from={START_MS // 1000}")
        # With -seconds it adds a parameter of its own, and by default it looks for a place to ask for symbols.
        url = f"http://{server.address}/api/v1/profile?type=gpu&from={START_MS // 1000}"
        with_defaults = go_pprof("-symbolize=", "-seconds", 5, "-raw", url)
    assert read_raw(raw) == expected_sums("cpu")
    assert read_raw(with_defaults) == expected_sums("gpu")


def traces(path, type):
    """The sums of a type by stack, as pprof sees them, with inlined functions as frames and None for no name."""
    _, samples, locations, _ = re.split(r"^(?:Samples:|Locations|Mappings)\n", go_pprof("-raw", path), flags=re.M)
    types, samples = samples.split("\n", 1)
    column = [each.split("/")[0] for each in types.split()].index(type)
    frames = {}
    for id, lines in re.findall(r"^ *(\d+): \w+ (?:M=\d+ )?(.*(?:\n {13}.*)*)", locations, re.M):
        names = re.findall(r"^ *(.+) \S*:\d+(?::\d+)? s=", lines, re.M) or [None]
        frames[id] = [None if re.search(r"0x[0-9a-f]+$|^\[unknown\]$", name or "") else name for name in names]
    sums = collections.Counter()
    for values, ids in re.findall(r"^ *(\d[\d ]*): ([\d ]*)$", samples, re.M):
        sums[tuple(name for id in ids.split() for name in frames[id])] += int(values.split()[column])
    return +sums


@pytest.mark.parametrize("name", PROFILE_TOTALS)
def test_a_real_profile_survives_a_round_trip_through_a_server(tmp_path, name):
    copy = tmp_path / "copy.pb.gz"
    with serving("server", "--data-dir", tmp_path / "data") as server:
        kernlight("import", real_profile(name), "--server", server.address)
        for type, expected in PROFILE_TOTALS[name].items():
            kernlight("query", "--server", server.address, "--type", type, "-o", copy)
            found = traces(copy, type)
            assert sum(found.values()) == expected
            if name.endswith((".pprof", ".pb.gz")):
                assert found == traces(real_profile(name), type)


def test_imported_addresses_come_out_as_the_elf_files_with_their_build_ids(tmp_path):
    mappings = [(0x400000, 0x500000, 0, "/fixed", "AB12"), (0x7F0000025000, 0x7F0000100000, 0x25000, "/moved", "cd34")]
    stack = [(1, 0x401234, (("main", "", 0),)), (2, 0x7F0000026010, ()), (2, 0x7F0000026020, (("named", "", 0),))]
    (tmp_path / "in").write_bytes(pprof([(stack, [1], {})], mappings=mappings))
    kernlight("query", tmp_path / "in", "-o", tmp_path / "out.pb.gz")
    [(_, frames)] = read_raw(go_pprof("-raw", tmp_path / "out.pb.gz"))
    assert [frame[3:] for frame in frames] == [("ab12", 0x401234), ("cd34", 0x26010), ("", 0x26020)]
