"""Servers that share one ClickHouse and one bucket."""

import contextlib
import secrets

from clickhouse_rig import debian_server
from harness import wait_for
from s3_server import running_s3
from serving import serving


class Fleet:
    def __init__(self, folder, node, bucket):
        self.folder, self.node, self.bucket = folder, node, bucket
        (folder / "token").write_text("an-admins-token-for-all")

    @contextlib.contextmanager
    def server(self, database="servers", *flags, env=None, **storage):
        folder = self.folder / secrets.token_hex(4)
        folder.mkdir()
        flags += "--storage-config", self.bucket.config(folder, **storage), *self.node.flags(database)
        with serving("server", "--data-dir", folder, "--token-file", self.folder / "token", *flags, env=env) as server:
            server.token = (self.folder / "token").read_text()
            yield server

    def await_none(self, prefix):
        wait_for(lambda: not [key for key in self.bucket.keys() if key.startswith(prefix)], f"{prefix} to be empty")


@contextlib.contextmanager
def running_fleet(folder):
    with debian_server(folder / "clickhouse") as node, running_s3(folder) as s3:
        yield Fleet(folder, node, s3.new_bucket())
