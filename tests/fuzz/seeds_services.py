"""Seeds of what a server reads: requests, Kubernetes' reviews, and what its stores give back."""

import json
import struct

import admission as rig
from profiles import form, message, pprof
from seeding import choice, piece, target, varints, words

START_S = 1_700_000_000


def columns(*contents):
    return bytes([len(contents)]) + b"".join(map(piece, contents))


def text(value):
    return varints(len(value)) + value.encode()


def clickhouse_answers():
    """For the summary, and then for a profile, a timeline or points, in the order in which they are asked for."""
    roll_ups = b"\x01" + words(START_S << 32)
    extent = b"\x02" + text("cpu") + text("nanoseconds") + words(1, START_S * 10**9, START_S * 10**9 + 9)
    summary = [roll_ups, extent, b""]
    series = [roll_ups, words(5, 70), words(5) + b"\x02" + text("process") + text("app")]
    group = struct.pack("<I", 2)
    frame = words(9) + b"\x02" + text("main") + text("a.py") + text("") + words(0) + struct.pack("<I", 3)
    profile = [*series, group + words(8, 70), words(8) + b"\x01" + words(9), frame]
    timeline = [*series, struct.pack("<I", 1) + words(0, 70)]
    losses = [words(5) + text("samples lost") + text("full") + words(1, 2**62, 3), series[2]]
    points = [b"", *series, group + words(0) + text("gpu_power_watts") + struct.pack("<4d", 2, 9, 4, 5)]
    for question, answers in (0, profile * 3), (4, timeline + losses + profile), (6, points * 4), (5, profile + points):
        yield bytes([question]) + b"".join(map(piece, summary + answers))


@target("model/vocabulary.h model/metrics.h")
def store(folder):
    runs = varints(0, 1, 5), varints(2, 2, 0)
    choices = bytes([25, 24]), bytes([]), bytes([]), bytes([25, 0])
    frames = varints(3, 3, 2), varints(0), varints(2, 2, 0, 49, 1), varints(0, 8)
    chunk = columns("main\0work\0", *runs, varints(1, 1, 2), *choices, *frames)
    yield choice(3, *map(piece, ["a1b1c1", "a1b1c2", "", "d1b1c1e1", "a1b1", "", "a1b2c1"]))
    yield choice(0, [1], chunk, piece(varints(1, 1000, 3, 2, 2)), columns(varints(1, 1), varints(1, 2)))
    yield choice(1, piece(varints(1, 9)), varints(112, 1, 2, 3, 4, 7, 7, 27, 9))
    yield from (choice(2, answers) for answers in clickhouse_answers())


@target("query/selector.c query/moment.c base/clock.c net/address.c capture/orders.c formats/multipart.c "
        "server/service_pyroscope*.c")
def request_text(folder):
    yield from (choice(0, each) for each in ('{pod=~"train-(a+)+.*",rank!="0"}', "x!~'\\\\d', y=`z`", '{"a.b"="\\n"}'))
    yield from (choice(1, each) for each in ("2026-01-31T09:30:00.25+01:00", "now-1h30m", "1769851800.5", "1.5s"))
    yield from (choice(2, each) for each in ("[::1]:7070", "https://user:word@server.test:8/path/", "localhost"))
    capture = {"id": "c", "where": "", "end_ns": 9, "windows": [{"start_ns": 1, "stop_ns": 5}]}
    yield choice(3, json.dumps({"version": "1", "captures": [capture], "pauses": [{"paused": True}]}))
    yield choice(4, '<?xml version="1.0"?><Error xmlns="x"><Code>A&amp;B</Code></Error>')

    def call(route, body, query="", type=""):
        return choice(5, [route], piece(query), piece(type), body)

    profile = pprof([(["main"], [5], {"a": "b"})])
    body, headers = form(profile=profile, sample_type_config=b'{"cpu":{"display-name":"x"}}')
    yield call(0, body, "name=app{env=prod}&from=1700000000&until=now", headers["Content-Type"])
    yield call(0, "main;work 3\n", "name=app.cpu&units=samples&sampleRate=100&format=folded&spyName=py")
    yield call(1, message((1, message((1, message((1, "__name__"), (2, "process_cpu"))), (2, message((1, profile)))))))
    selection = [(1, "process_cpu:cpu:nanoseconds:cpu:nanoseconds"), (2, '{process="app"}'), (3, 1), (4, 2 * 10**12)]
    yield from (call(2, ""), call(3, message((1, "{}"))), call(4, message((1, "process"), (2, "{}"))))
    yield call(5, message((1, "{}"), (2, "process"), (3, 1), (4, 2 * 10**12)))
    yield call(6, message(*selection, (5, "process"), (9, 1)) + b"\x31" + struct.pack("<d", 10**8))
    yield call(7, message(*selection, (5, 2)))


@target("kube/settings.[ch] kube/injector.c kube/pod_patch.c kube/pod_variables.c kube/pod_table.c kube/workload.c")
def admission(folder):
    settings = ("image: k:1\nimagePullSecrets: [a]\nagentAddress: a:1\nhonorNsightLabels: true\nenv: {A: b}\n"
                "profileArgs: --duration 3 -o '/r/{UID}'\ninjectionIncludePatterns: ['tr.*']\nlogPath: /l\n")
    annotations = {"kernlight/env": "{B: c}", "kernlight/containers": "[main]", "kernlight/preload": "false"}
    container = {"env": [{"name": "LD_PRELOAD", "value": "a.so"}, {"name": "RANK", "valueFrom": {}}],
                 "volumeMounts": [], "securityContext": {"runAsUser": 7}}
    owned = rig.pod(rig.ENABLED | {"pod-template-hash": "5d", "team": "a"}, annotations, container, volumes=[],
                    initContainers=[{"name": "first"}], nodeSelector={"kubernetes.io/os": "linux"})
    owned["metadata"] |= {"uid": "u", "ownerReferences": [{"kind": "ReplicaSet", "name": "a-5d", "controller": True}]}
    owned["status"] = {"containerStatuses": [{"name": "main", "containerID": "containerd://c0"}]}
    for text, pod in ("image: k:1\n", rig.pod()), (settings, owned):
        request = {"uid": "u", "kind": {"kind": "Pod"}, "operation": "CREATE", "namespace": "ml", "object": pod}
        yield text + "\f" + json.dumps({"apiVersion": "admission.k8s.io/v1", "request": request}, separators=",:")
