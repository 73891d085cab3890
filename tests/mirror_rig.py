"""Captures mirrored as OTLP spans: a collector of them, and the server's mirror fed with made-up ones."""

import collections
import contextlib
import json
import subprocess

from harness import BUILD, wait_for
from otlp_collector import collecting
from otlp_messages import messages

MIRROR = BUILD / "tests/mirror_spans/mirror_spans"
KINDS = ["kernel", "copy", "memset", "launch", "sync", "call", "range", "python"]
Span = collections.namedtuple("Span", "trace id parent name start end attributes resource")


@contextlib.contextmanager
def collecting_spans(protocol, *replies):
    method = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
    with collecting(protocol, *replies, path="/v1/traces", method=method) as collector:
        collector.flags = ["--mirror-endpoint", collector.address, "--mirror-protocol", protocol]
        yield collector


def _pairs(owner):
    pairs = {pair.key: getattr(pair.value, pair.value.WhichOneof("kind")) for pair in owner.attributes}
    assert len(pairs) == len(owner.attributes)
    return pairs


def spans_in(*bodies):
    """Every span of these requests, once it has been held to the specification."""
    found = []
    for body in bodies:
        request = messages()["Traces"].FromString(body)
        request.DiscardUnknownFields()
        assert request.ByteSize() == len(body)
        for resources in request.resources:
            for span in (span for scope in resources.scopes for span in scope.spans):
                assert (len(span.trace), len(span.id)) == (16, 8) and any(span.id) and len(span.parent) in (0, 8)
                assert span.name and span.start <= span.end
                fields = span.trace, span.id, span.parent, span.name, span.start, span.end
                found.append(Span(*fields, _pairs(span), _pairs(resources.resource)))
    return found


def span(kind, name, start=1, end=2, track=1, correlation=0, size=0, **labels):
    return [KINDS.index(kind), name, start, end, track, correlation, size, labels]


class Mirror:
    def __init__(self, process, log_path):
        self.process, self.log = process, log_path.read_text

    def ask(self, capture="c1", title="", **order):
        """The metrics after the order, by the rest of their names or by the reason for a drop."""
        print(json.dumps({"capture": capture, "title": title, **order}), file=self.process.stdin, flush=True)
        metrics = {}
        while (line := self.process.stdout.readline()) != ".\n":
            assert line, self.log()
            if not line.startswith("#"):
                name, value = line.removeprefix("kernlight_server_mirror_").split()
                metrics[name.split('"')[1] if '"' in name else name] = float(value)
        return metrics

    def wait_until(self, metric, value):
        wait_for(lambda: self.ask()[metric] == value, f"{metric} to be {value}")


@contextlib.contextmanager
def mirroring(folder, *flags, env=None):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": env}
    with open(folder / "log", "w") as log, subprocess.Popen([MIRROR, *flags], stderr=log, **pipes) as process:
        try:
            yield Mirror(process, folder / "log")
            process.stdin.close()
            assert process.wait(timeout=60) == 0
        finally:
            process.kill()
