"""usage: lend_stores.py FOLDER HOST
Runs ClickHouse and a bucket, to be reached at HOST, until its input ends. It prints the bucket's storage-config.yaml,
as JSON, once they answer. ClickHouse is at port 8123."""

import asyncio
import json
import sys
from pathlib import Path

from fleet_rig import running_fleet

S3_PORT = 9000


async def pump(reader, writer):
    try:
        while data := await reader.read(1 << 16):
            writer.write(data)
            await writer.drain()
    finally:
        writer.close()


async def forward(host, port, upstream):
    async def join(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", upstream)
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer), return_exceptions=True)

    return await asyncio.start_server(join, host, port)


async def lend(fleet, host):
    s3_port = fleet.bucket.s3.address.rpartition(":")[2]
    async with await forward(host, 8123, fleet.node.port), await forward(host, S3_PORT, s3_port):
        config = fleet.bucket.config(fleet.folder, endpoint_url=f"http://{host}:{S3_PORT}", local_cache_dir=None)
        print(json.dumps(config.read_text()), flush=True)
        await asyncio.to_thread(sys.stdin.read)


with running_fleet(Path(sys.argv[1])) as fleet:
    asyncio.run(lend(fleet, sys.argv[2]))
