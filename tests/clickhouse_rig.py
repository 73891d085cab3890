"""ClickHouse on loopback, in a temporary folder: Debian's server, a cluster of it, and the current engine."""

import contextlib
import http.client
import os
import random
import socket
import subprocess
import sys
import urllib.parse
from pathlib import Path

import pytest

import node_clients
from harness import BUILD, ROOT, wait_for

FOLDER = ROOT / "tests/clickhouse"
ZOOKEEPER = Path("/usr/share/java/zookeeper.jar")
CLUSTER = "fleet"
USER, PASSWORD = "guarded", "a pass:word's "

NETWORKS = "<networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota>"
USERS = f"""<yandex><quotas><default/></quotas>
<profiles><default><background_pool_size>2</background_pool_size><max_threads>2</max_threads></default></profiles>
<users><default><password/>{NETWORKS}</default><{USER}><password>{PASSWORD}</password>{NETWORKS}</{USER}></users>
</yandex>"""


def free_port(given=set()):
    """One that the kernel hands to nobody, so that it is still free after a restart."""
    while True:
        port = random.SystemRandom().randrange(15_000, 30_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            if port not in given:
                given.add(port)
                return port


class Daemon:
    """A process that listens on `port`, and can be killed and started again."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.port = folder, free_port()
        self.command, self.environment, self.process = [], {}, None

    def start(self):
        with open(self.folder / "log", "a") as log:
            environment = {**os.environ, **self.environment}
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, cwd=self.folder, env=environment)

    def is_listening(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with socket.socket() as probe:
            return not probe.connect_ex(("127.0.0.1", self.port))

    def wait(self):
        wait_for(self.is_listening, f"{self.folder.name} to listen", timeout=120)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Node(Daemon):
    """A ClickHouse, whose HTTP port is `port`."""

    cluster_flags = ()

    def __init__(self, folder):
        super().__init__(folder)
        self.skew_file = folder / "skew"
        self.skew_file.touch()
        skew = BUILD / "tests/skewed_time/libskewed_time.so"
        self.environment = {"LD_PRELOAD": str(skew), "TIME_SKEW_FILE": str(self.skew_file)}

    def flags(self, database, *others):
        """What gives a Kernlight server this node as its store, and then those others."""
        hosts = ",".join(f"127.0.0.1:{node.port}" for node in (self, *others))
        return ["--store", f"clickhouse://{hosts}/{database}", *self.cluster_flags]

    def pass_time(self, seconds):
        """Puts now() ahead, for good."""
        os.truncate(self.skew_file, self.skew_file.stat().st_size + seconds)

    def now_s(self):
        return int(self.sql("SELECT toUnixTimestamp(now())")[0][0])

    def sql(self, query):
        """The rows, as lists of texts."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request("POST", "/?" + urllib.parse.urlencode({"default_format": "TSV"}), query.encode())
            response = connection.getresponse()
            text = response.read().decode()
        assert response.status == 200, text
        return [line.split("\t") for line in text.splitlines()]


class DebianNode(Node):
    def __init__(self, folder):
        super().__init__(folder)
        if subprocess.run("dpkg -s clickhouse-common", shell=True, capture_output=True).returncode:
            pytest.skip("needs Debian's ClickHouse: run scripts/packages install clickhouse")
        self.native_port = free_port()
        program = subprocess.check_output([FOLDER / "fetch-server"], text=True).strip()
        self.command = [program, "--config-file", folder / "config.xml"]

    def configure(self, more=""):
        (self.folder / "users.xml").write_text(USERS)
        (self.folder / "config.xml").write_text(
            f"""<yandex><logger><level>warning</level><console>1</console></logger>
            <listen_host>127.0.0.1</listen_host><http_port>{self.port}</http_port><tcp_port>{self.native_port}</tcp_port>
            <path>{self.folder}/data/</path><users_config>users.xml</users_config><timezone>UTC</timezone>
            <!-- A test that moves the clock would otherwise have the folders of running inserts removed as old. -->
            <merge_tree><temporary_directories_lifetime>99999999</temporary_directories_lifetime></merge_tree>
            <mark_cache_size>100000000</mark_cache_size>{more}</yandex>"""
        )


@contextlib.contextmanager
def running(*daemons):
    try:
        for each in daemons:
            each.start()
        for each in daemons:
            each.wait()
        yield
    finally:
        for each in daemons:
            each.kill()


@contextlib.contextmanager
def debian_server(folder, certificate=None):
    """With a certificate and its key, it speaks TLS too, on `tls_port`. USER needs PASSWORD; `default` needs none."""
    node = DebianNode(folder)
    node.tls_port = free_port()
    tls = """<https_port>{}</https_port><openSSL><server><certificateFile>{}</certificateFile>
        <privateKeyFile>{}</privateKeyFile><verificationMode>none</verificationMode></server></openSSL>"""
    node.configure(tls.format(node.tls_port, *certificate) if certificate else "")
    with running(node):
        yield node


@contextlib.contextmanager
def current_engine(folder):
    """The engine of a current release, behind a stand-in for its HTTP interface."""
    libraries = sorted(node_clients.packages(FOLDER / "engine").glob("@chdb/*/libchdb.so"))
    if not libraries:
        pytest.skip("chdb has no build for this machine")
    node = Node(folder)
    node.command = [sys.executable, FOLDER / "engine/serve.py", libraries[0], folder / "data", str(node.port)]
    with running(node):
        yield node


class Keeper(Daemon):
    def is_listening(self):
        """It accepts before it serves, and a ClickHouse that started in between would crash at ON CLUSTER."""
        if not super().is_listening():
            return False
        with socket.create_connection(("127.0.0.1", self.port)) as probe, contextlib.suppress(OSError):
            probe.settimeout(2)
            probe.sendall(b"srvr")
            return b"Mode: standalone" in probe.makefile("rb").read()


def zookeeper(folder):
    if not ZOOKEEPER.exists():
        pytest.skip("needs ZooKeeper: run scripts/packages install clickhouse")
    keeper = Keeper(folder)
    settings = f"dataDir={folder}", f"clientPort={keeper.port}", "clientPortAddress=127.0.0.1", "tickTime=500"
    (folder / "zoo.cfg").write_text("\n".join([*settings, "maxSessionTimeout=60000", "forceSync=no"]))
    options = "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dzookeeper.admin.enableServer=false"
    main = "org.apache.zookeeper.server.ZooKeeperServerMain"
    keeper.command = ["java", *options, "-Dzookeeper.jmx.log4j.disable=true", "-cp", ZOOKEEPER, main, "zoo.cfg"]
    return keeper


@contextlib.contextmanager
def cluster(folder, session_ms=6_000):
    """Two shards of two replicas of Debian's server, as a list of lists of nodes."""
    keeper = zookeeper(folder / "zookeeper")
    shards = [[DebianNode(folder / f"node-{shard}-{replica}") for replica in range(2)] for shard in range(2)]

    def describe(shard):
        replicas = (f"<replica><host>127.0.0.1</host><port>{node.native_port}</port></replica>" for node in shard)
        return f"<shard><internal_replication>true</internal_replication>{''.join(replicas)}</shard>"

    for number, shard in enumerate(shards):
        for node in shard:
            node.cluster_flags = "--store-cluster", CLUSTER
            node.configure(
                f"""<remote_servers><{CLUSTER}>{"".join(map(describe, shards))}</{CLUSTER}></remote_servers>
                <zookeeper><node><host>127.0.0.1</host><port>{keeper.port}</port></node>
                <session_timeout_ms>{session_ms}</session_timeout_ms></zookeeper>
                <macros><shard>{number}</shard><replica>{node.folder.name}</replica></macros>
                <interserver_http_host>127.0.0.1</interserver_http_host>
                <interserver_http_port>{free_port()}</interserver_http_port>
                <distributed_ddl><path>/clickhouse/ddl</path></distributed_ddl>"""
            )
    with running(keeper), running(*shards[0], *shards[1]):
        yield shards
