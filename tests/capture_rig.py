"""Participants that speak the capture protocol with made-up processes, and the commands that start captures."""

import contextlib
import json
import subprocess
import urllib.parse

from harness import KERNLIGHT, encode_batches, wait_for
from recordings import batch, sample


def call(server, method, path, body=None, status=200, **parameters):
    body = json.dumps(body) if isinstance(body, dict) else body
    response = server.request(method, f"/api/v1/{path}?{urllib.parse.urlencode(parameters)}", body)
    assert response.status == status, response.body
    return json.loads(response.body)


def process(rank, state="recording", reason="", **labels):
    labels = {"process": "train", "job": "llama", "rank": str(rank), "pid": str(100 + rank), **labels}
    return {"id": f"p{rank}", "labels": labels, "state": state, "reason": reason}


def work(rank, value=10, function="step"):
    """One batch, with an id of its own."""
    return encode_batches([batch(sample(f"main {function}", value, process="train", rank=str(rank)))])


class Participant:
    def __init__(self, server, node, project="default"):
        self.server, self.node = server, node
        self.identity = {"participant": f"mock-{node}", "project": project}
        self.version = ""

    def orders(self, wait=50, **parameters):
        parameters.update(self.identity, version=self.version, wait=wait)
        reply = call(self.server, "GET", "participant/orders", **parameters)
        self.version = reply["version"]
        return reply

    def await_capture(self, title):
        def find():
            return next((each for each in self.orders(wait=1)["captures"] if each["title"] == title), None)

        return wait_for(find, f"the order for {title}")

    def report(self, capture, *processes, status=200, **fields):
        body = {"node": self.node, "kind": "agent", "processes": processes, **fields}
        return call(self.server, "POST", "participant/report", body, status, capture=capture["id"], **self.identity)

    def send(self, capture, rank, data, status=200):
        where = {"capture": capture["id"], "process": f"p{rank}", **self.identity}
        return call(self.server, "POST", "participant/batches", data, status, **where)

    def deliver(self, capture, rank, data):
        self.report(capture, process(rank))
        self.send(capture, rank, data)
        self.report(capture, process(rank, "done"), done=True)


def begin(server, project="default", **wish):
    return call(server, "POST", "captures", wish, project=project)


def await_state(server, capture, state="stored", project="default"):
    def reached():
        manifest = server.get(f"captures/{capture['id']}", project=project)
        return manifest["state"] == state and manifest

    return wait_for(reached, f"the capture to be {state}")


@contextlib.contextmanager
def running(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([KERNLIGHT, *map(str, arguments)], **pipes, **options) as command:
        try:
            yield command
        finally:
            command.kill()


def finish(command, status=0):
    """Its standard output and error."""
    out, err = command.communicate(timeout=120)
    assert command.returncode == status, err
    return out, err
