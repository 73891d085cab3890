"""Kernlight's side of a bucket: tests/use_objects, which does as it is told, and a server that will not start."""

import contextlib
import re
import subprocess

from harness import BUILD, kernlight
from s3_server import clean_environment


class Objects:
    def __init__(self, process, folder):
        self.process, self.file = process, folder / "file"
        self.opened = self.answer()

    def answer(self):
        self.listed = {}
        while not re.match(r"ok$|absent$|error: ", line := self.process.stdout.readline().strip()):
            name, size, touched_ns = line.split()
            self.listed[name] = int(size), int(touched_ns)
        return line

    def tell(self, *words):
        print(*words, file=self.process.stdin, flush=True)

    def ask(self, *words):
        self.tell(*words)
        return self.answer()

    def put(self, name, data):
        self.file.write_bytes(data)
        return self.ask("put", name, self.file)

    def get(self, name):
        answer = self.ask("get", name, self.file)
        return self.file.read_bytes() if answer == "ok" else answer

    def list(self, prefix):
        assert self.ask("list", prefix) == "ok"
        return self.listed


@contextlib.contextmanager
def using(config, writes=True, **environment):
    folder = config.parent
    command = [BUILD / "tests/use_objects/use_objects", config, *([folder / "data"] if writes else [])]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=clean_environment(**environment), **pipes) as process:
        try:
            yield Objects(process, folder)
        finally:
            process.kill()
            (folder / "file").unlink(missing_ok=True)


def refused(config, **environment):
    """What a server says, at its most talkative, when it will not start."""
    flags = "--storage-config", config, "--data-dir", config.parent / "data", "--listen", "127.0.0.1:0"
    said = kernlight("server", *flags, "--log-level", "debug", status=1, env=clean_environment(**environment)).stderr
    assert not any(secret in said for secret in re.findall(r"aws_\w+: '(.*)'", config.read_text()))
    return said.splitlines()[-1]
