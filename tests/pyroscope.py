"""Pyroscope's messages as dictionaries, by the .proto files in tests/clients, and Grafana's calls."""

import json
import re
import struct

from harness import ROOT
from profiles import message, read_varint, varint
from recordings import START_MS

PROTO_FOLDER = ROOT / "tests/clients"
CPU = "process_cpu:cpu:nanoseconds:cpu:nanoseconds"
RANGE = {"start": START_MS - 10_000, "end": START_MS + 60_000}


class Schema:
    def __init__(self, text):
        calls = re.findall(r"rpc (\w+)\((\w+)\) returns \((\w+)\)", text)
        self.calls = {method: types for method, *types in calls}
        self.messages = {
            name: re.findall(r"(repeated )?(\w+) (\w+) = (\d+);", body)
            for name, body in re.findall(r"message (\w+) \{(.*?)\}", text, re.S)
        }

    def encode(self, name, fields):
        parts = []
        for is_repeated, type, key, number in self.messages[name]:
            for value in [] if key not in fields else fields[key] if is_repeated else [fields[key]]:
                if type == "double":
                    parts.append(varint(int(number) << 3 | 1) + struct.pack("<d", value))
                else:
                    parts.append(message((int(number), self.encode(type, value) if type in self.messages else value)))
        return b"".join(parts)

    def read_values(self, type, wire_type, data, at):
        if wire_type == 1:
            return struct.unpack_from("<d", data, at), at + 8
        number, at = read_varint(data, at)
        if wire_type == 0:
            return [number], at
        inner, values, place = data[at:at + number], [], 0
        while type == "int64" and place < number:
            value, place = read_varint(inner, place)
            values.append(value)
        return values or [inner.decode() if type == "string" else self.decode(type, inner)], at + number

    def decode(self, name, data):
        fields = {int(number): rest for *rest, number in self.messages[name]}
        result, at = {key: [] if is_repeated else 0 for is_repeated, _, key in fields.values()}, 0
        while at < len(data):
            tag, at = read_varint(data, at)
            is_repeated, type, key = fields[tag >> 3]
            values, at = self.read_values(type, tag & 7, data, at)
            if is_repeated:
                result[key] += values
            else:
                result[key] = values[0]
        return result


QUERIER = Schema((PROTO_FOLDER / "querier.proto").read_text())


def boxes(flamegraph):
    """The self values of a flamegraph, by path. Each box must lie inside one above it."""
    sums, above = {}, [(0, int(flamegraph["total"]), None)]
    for level in flamegraph["levels"]:
        values, end, row = list(map(int, level["values"])), 0, []
        for gap, total, own, name in zip(*[iter(values)] * 4):
            start, end = end + gap, end + gap + total
            [parent] = [path for low, high, path in above if low <= start and end <= high]
            path = () if parent is None else (*parent, flamegraph["names"][name])
            row.append((start, end, path))
            if own:
                sums[";".join(path)] = sums.get(";".join(path), 0) + own
        above = row
    return sums


def call(server, method, status=200, **fields):
    """Over Connect, as Grafana does."""
    request, reply = QUERIER.calls[method]
    body, headers = QUERIER.encode(request, {**RANGE, **fields}), {"Content-Type": "application/proto"}
    response = server.request("POST", f"/querier.v1.QuerierService/{method}", body, headers)
    assert response.status == status, response.body
    return QUERIER.decode(reply, response.body) if status == 200 else json.loads(response.body)


def flame(server, type=CPU, selector="{}", **fields):
    reply = call(server, "SelectMergeStacktraces", profileTypeID=type, labelSelector=selector, **fields)
    return boxes(reply["flamegraph"]) if reply["flamegraph"] else {}
