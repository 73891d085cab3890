"""What a soak measures, and how it tells growth from noise."""

import collections
import contextlib
import json
import re
import subprocess
from pathlib import Path

# How much a gauge may rise, by the last word of its name, from just after the warm-up to the end.
ALLOWED_RISE = {"kB": 2048, "descriptors": 8, "threads": 1, "children": 1, "mappings": 24, "bytes": 1 << 16,
                "entries": 16, "files": 2}
WARM_UP = 1 / 3
HASH_MAP = "1"


def of_process(pid):
    folder = Path(f"/proc/{pid}")
    status = dict(re.findall(r"^(\w+):\s*(\d+)", (folder / "status").read_text(), re.M))
    children = 0
    for listing in folder.glob("task/*/children"):
        with contextlib.suppress(OSError):
            children += len(listing.read_text().split())
    return {
        "anonymous kB": int(status["RssAnon"]) + int(status["VmSwap"]),
        "shared kB": int(status["RssShmem"]),
        "descriptors": len(list((folder / "fd").iterdir())),
        "threads": int(status["Threads"]),
        "children": children,
        "mappings": (folder / "maps").read_bytes().count(b"\n"),
    }


def of_bpf_maps(pid):
    """Only plain hashes have their entries counted: arrays have a fixed number, and LRU hashes are meant to fill."""
    maps = {}
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            fields = dict(re.findall(r"^(\w+):\s*(.*)$", path.read_text(), re.M))
            if "map_type" in fields:
                maps[fields["map_id"]] = fields
    found = collections.Counter({"BPF bytes": sum(int(fields["memlock"]) for fields in maps.values())})
    for number in (number for number, fields in maps.items() if fields["map_type"] == HASH_MAP):
        name = json.loads(_bpftool("show", number).stdout)["name"]
        dump = _bpftool("dump", number).stdout
        found[f"BPF {name} entries"] += len(set(re.findall(r'"key":\[.*?\]', dump)))
    return found


def _bpftool(verb, number):
    return subprocess.run(["/usr/sbin/bpftool", "-j", "map", verb, "id", number], capture_output=True, text=True)


def files_in(folder):
    return sum(not path.is_dir() for path in folder.rglob("*"))


Trend = collections.namedtuple("Trend", "name early late most has_grown")


def trends(readings):
    """Compares the least values of the first and last quarters of what follows the warm-up: a leak lifts the floor."""
    settled = readings[int(len(readings) * WARM_UP):]
    quarter = max(len(settled) // 4, 1)
    for name in readings[-1]:
        early, late = (min(each[name] for each in part) for part in (settled[:quarter], settled[-quarter:]))
        yield Trend(name, early, late, max(each[name] for each in readings),
                    late - early > ALLOWED_RISE[name.split()[-1]])
