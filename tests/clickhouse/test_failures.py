"""Servers over ClickHouse, alone and as two shards of two replicas, while things die or hang. They take minutes."""

import concurrent.futures
import contextlib
import http.client
import itertools
import json
import os
import runpy
import signal
import subprocess
import sys

import pytest

import clickhouse_rig
import symbol_rig
from capture_rig import Participant, await_state, begin, call, process, work
from fleet_rig import running_fleet
from harness import KERNLIGHT, ROOT, encode_batches, folded, kernlight, total, wait_for
from recordings import START_MS, batch, expected_folded, flatten, random_batches, sample, split
from serving import serving

DAY_S = 86400
PATIENCE_S = 300

sys.path.append(str(ROOT / "tests/cluster"))
cluster, image = map(runpy.run_path(ROOT / "tests/cluster/conftest.py").get, ("cluster", "image"))


def stacks_or_refusal(server):
    """None for a 503."""
    response = server.request("GET", "/api/v1/profile?from=0&format=folded")
    assert response.status in (200, 503), response.body
    return response.body.decode() if response.status == 200 else None


def stored_stacks(server):
    """The first answer, which is the one that must be right."""
    return wait_for(lambda: stacks_or_refusal(server), "an answer", PATIENCE_S)


class Senders:
    """As agents behind a load balancer. Each batch goes through both servers at once."""

    def __init__(self, pool, servers):
        self.pool, self.servers = pool, servers
        self.made, self.acknowledged = [], set()

    def send(self, data, server):
        with contextlib.suppress(OSError, http.client.HTTPException):
            response = server.request("POST", "/api/v1/batches", data)
            assert response.status in (200, 503), response.body
            if response.status == 200:
                self.acknowledged.add(data)
                return True

    def deliver(self, data, order):
        wait_for(lambda: any(self.send(data, server) for server in order), "a batch to be taken", PATIENCE_S)

    def deliver_more(self, victim=None):
        """The victim is killed in the middle."""
        made = random_batches(20, samples=40, seed=len(self.made))
        self.made += made
        encoded = split(encode_batches(made))
        orders = self.servers, self.servers[::-1]
        sent = [self.pool.submit(self.deliver, data, order) for data in encoded for order in orders]
        if victim:
            wait_for(lambda: self.acknowledged & set(encoded), "ingest to begin", PATIENCE_S)
            victim.kill()
        for each in sent:
            each.result()
        self.check(self.servers[0])

    def check(self, server):
        assert stored_stacks(server) == expected_folded(flatten(self.made))


def make_schema(tmp_path, *entries):
    """Several servers at once. On a busy machine it takes longer than serving() waits."""

    def start(entry):
        flags = "--data-dir", tmp_path / f"maker-{entry.port}", "--listen", "127.0.0.1:0", *entry.flags("fleet")
        return subprocess.Popen([KERNLIGHT, "server", *flags], stderr=subprocess.PIPE, text=True)

    for maker in [start(each) for each in entries]:
        with maker:
            said = list(itertools.takewhile(lambda line: "serving on" not in line, maker.stderr))
            maker.terminate()
            assert maker.wait() == 0, said


def await_replication(nodes):
    behind = "SELECT count() FROM system.replicas WHERE absolute_delay OR queue_size OR is_readonly"
    for node in nodes:
        node.wait()
        wait_for(lambda: node.sql(behind) == [["0"]], "a replica to catch up", PATIENCE_S)


def test_ingest_goes_on_and_totals_stay_exact_as_a_server_and_then_replicas_are_killed(tmp_path):
    with contextlib.ExitStack() as stack:
        shards = stack.enter_context(clickhouse_rig.cluster(tmp_path, session_ms=10_000))
        nodes, pool = shards[0] + shards[1], stack.enter_context(concurrent.futures.ThreadPoolExecutor(16))

        def flags(name, *entries):
            return "server", "--data-dir", tmp_path / name, *entries[0].flags("fleet", *entries[1:])

        def start(number):
            return stack.enter_context(serving(*flags(f"server-{number}", *shards[number % 2])))

        make_schema(tmp_path, shards[0][0], shards[1][0])
        senders = Senders(pool, list(pool.map(start, (0, 1))))
        server = senders.servers[0]
        senders.deliver_more()
        senders.deliver_more(victim=senders.servers[1].process)
        senders.deliver_more(victim=shards[1][1])
        assert server.metrics()["kernlight_store_missing_replicas"] == 1
        assert "has 1 of its 2 replicas" in server.log()
        assert "--store-min-replicas" in kernlight(*flags("strict", nodes[0]), "--store-min-replicas", 2,
                                                   "--listen", "127.0.0.1:0", status=1).stderr

        # The other shard's turn, and it is the node that the server talks to.
        senders.servers[1] = start(2)
        senders.deliver_more(victim=shards[0][0])
        assert server.get("status")["batches"] == len(senders.made)

        # Those that return are asked at once, and are then left alone with the data.
        for node in shards[0][0], shards[1][1]:
            node.start()
        shards[0][0].wait()
        senders.check(start(4))
        await_replication(nodes)
        senders.deliver_more()
        wait_for(lambda: not server.metrics()["kernlight_store_missing_replicas"], "the full quorum")
        assert all(int(shard[0].sql("SELECT count() FROM fleet.samples_local")[0][0]) for shard in shards)
        shards[0][1].kill()
        shards[1][0].kill()
        senders.check(server)
        shards[1][1].kill()
        assert "ClickHouse" in server.get("flamegraph", status=503, start=0)["error"]


def test_roll_ups_wait_for_a_replicas_receipts_and_retention_waits_for_no_replica(tmp_path):
    with clickhouse_rig.cluster(tmp_path, session_ms=10_000) as shards:
        nodes, (entry, sibling) = shards[0] + shards[1], shards[0]
        made = random_batches(12, samples=40)

        def serve():
            return serving("server", "--data-dir", tmp_path / "server", *entry.flags("fleet"))

        def pass_time(seconds):
            for node in nodes:
                node.pass_time(seconds)

        def count(node, table):
            return int(node.sql(f"SELECT count() FROM fleet.{table}_local")[0][0])

        make_schema(tmp_path, entry)
        with serve() as server:
            for each in split(encode_batches(made)):
                wait_for(lambda: server.request("POST", "/api/v1/batches", each).status == 200, "a batch to be taken")

        # A receipt that only the other replica has.
        entry.sql("SYSTEM STOP FETCHES fleet.batches_local")
        sibling.sql("INSERT INTO fleet.batches_local SELECT stamp, spread, start_ns, id, sent_s + 1, landed_s"
                    " FROM fleet.batches_local LIMIT 1")
        pass_time(2 * DAY_S)
        with serve() as server:
            wait_for(lambda: "a replica that lacks data" in server.log(), "the roll-up to be put off")
            assert stacks_or_refusal(server) is None
        entry.sql("SYSTEM START FETCHES fleet.batches_local")
        pass_time(3600)
        await_replication(nodes)
        with serve() as server:
            wait_for(lambda: server.metrics()["kernlight_store_roll_ups_total"] >= 2, "the roll-ups", PATIENCE_S)
            assert stored_stacks(server) == expected_folded(flatten(made))
        assert all(count(node, "rolled_samples") for node in nodes)

        sibling.kill()
        live = [node for node in nodes if node is not sibling]
        active = "SELECT min(active_replicas) FROM system.replicas"
        wait_for(lambda: entry.sql(active) == [["1"]], "the replica to be missed")
        with serve() as server:
            server.post(encode_batches([batch(sample("old", process="p"))]))
        pass_time(20 * DAY_S)
        with serve() as server:
            server.post(encode_batches([batch(sample("new", process="p"))]))
            wait_for(lambda: not any(count(node, "rolled_samples") for node in live), "old days to go", PATIENCE_S)
            wait_for(lambda: stacks_or_refusal(server) == "p;new 1\n", "the rest of them to go", PATIENCE_S)
        sibling.start()
        sibling.wait()
        wait_for(lambda: not count(sibling, "rolled_samples"), "the replica to drop them too", PATIENCE_S)


@pytest.fixture
def fleet(tmp_path):
    with running_fleet(tmp_path) as fleet:
        yield fleet


def page_text(server):
    """The helper prints what the page says when it cannot find a function there."""
    command = ROOT / "ui/test/find-on-page", server.url, "nothing", "25"
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode == 77:
        pytest.skip("needs Chromium")
    return result.stderr.partition("The page says:")[2]


def test_a_clickhouse_that_hangs_or_dies_gives_503_and_the_page_says_so(tmp_path):
    made = random_batches(9, samples=40)
    first, *rest = split(encode_batches(made))
    with (clickhouse_rig.debian_server(tmp_path / "clickhouse") as node,
          concurrent.futures.ThreadPoolExecutor(9) as pool,
          serving("server", "--data-dir", tmp_path / "server", *node.flags("slow")) as server):
        server.post(first)
        node.process.send_signal(signal.SIGSTOP)
        query = pool.submit(server.get, "flamegraph", status=503, start=0)
        for refusal in *pool.map(lambda each: server.post(each, status=503), rest), query.result():
            assert "ClickHouse" in refusal["error"]
        assert server.request("GET", "/ready").status == 200
        assert "ClickHouse" in page_text(server)
        node.process.send_signal(signal.SIGCONT)
        for each in rest:
            wait_for(lambda: server.request("POST", "/api/v1/batches", each).status == 200, "a batch to be taken")
        assert stored_stacks(server) == expected_folded(flatten(made))
        node.kill()
        assert "start ClickHouse" in page_text(server)


def test_the_next_server_closes_the_capture_of_a_leader_that_is_killed(fleet):
    with fleet.server() as leader, fleet.server() as heir:
        capture, participant, data = begin(leader, title="left", session=True), Participant(leader, "node"), work(0, 5)
        participant.await_capture("left")
        participant.report(capture, process(0))
        participant.send(capture, 0, data)
        leader.process.kill()
        participant.server = heir
        participant.report(capture, process(0, "done"), done=True)
        call(heir, "POST", f"captures/{capture['id']}/end")
        [stored] = await_state(heir, capture)["processes"]
        assert fleet.bucket.get(f"captures/default/{capture['id']}/{stored['file']}") == data


def test_a_migration_that_is_killed_goes_on_and_brings_captures_and_symbols(fleet, tmp_path):
    old, program = tmp_path / "old", symbol_rig.compile_program(tmp_path / "program")
    made = [batch(*(sample([{"name": f"f{i}"}], 1, START_MS + 10_000 * number, process="p") for i in range(4000)))
            for number in range(30)]
    encoded = split(encode_batches(made))
    migrate = "migrate", "--data-dir", old, *fleet.node.flags("moved")
    with serving("server", "--data-dir", old) as server:
        for each in encoded:
            server.post(each)
        symbol_rig.Upload(server, symbol_rig.build_id(program)).send(program.read_bytes())
        symbols = wait_for(lambda: symbol_rig.stored(server), "the symbols")
        capture, participant = begin(server, title="kept", session=True), Participant(server, "node")
        participant.await_capture("kept")
        participant.report(capture, process(0))
        participant.send(capture, 0, work(0, 77))
    assert "is not stored yet" in kernlight(*migrate, status=2).stderr
    with serving("server", "--data-dir", old) as participant.server:
        participant.report(capture, process(0, "done"), done=True)
        call(participant.server, "POST", f"captures/{capture['id']}/end")
        await_state(participant.server, capture)

    def rows(table):
        found = fleet.node.sql(f"SELECT sum(rows) FROM system.parts WHERE database = 'moved' AND table = '{table}'"
                               " AND active")
        return int(found[0][0])

    for table in "samples", "batches", "samples":
        before = rows(table)
        with subprocess.Popen([KERNLIGHT, *migrate], stderr=subprocess.DEVNULL) as doomed:
            wait_for(lambda: rows(table) > before, "it to get further")
            doomed.kill()
        assert doomed.returncode == -signal.SIGKILL
    said = kernlight(*migrate).stderr
    assert "found 0 there" not in said and "run this again with --storage-config" in said
    assert "the bucket has all" in kernlight(*migrate, "--storage-config", fleet.bucket.config(tmp_path)).stderr
    with fleet.server("moved") as server:
        assert [server.post(each) for each in encoded] == [{"stored": False}] * len(made)
        assert stored_stacks(server) == expected_folded(flatten(made))
        assert symbol_rig.stored(server) == symbols
        assert server.get("flamegraph", capture=capture["id"])["total"] == 77
        assert "kept" in json.dumps(server.get("captures"))


def test_the_charts_servers_share_clickhouse_and_one_can_be_deleted(cluster, image, tmp_path):
    from clusters import RIG, pod_spec
    from releases import installed

    node_ip, spin = "10.244.0.1", "def spin_here():\n while True: pass\nspin_here()"
    command = RIG, "run", cluster.folder, sys.executable, ROOT / "tests/clickhouse/lend_stores.py", tmp_path, node_ip
    environment = {**os.environ, "PYTHONPATH": ROOT / "tests"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as stores:
        texts = {"storage-config.yaml": json.loads(stores.stdout.readline()), "password": clickhouse_rig.PASSWORD}
        secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "stores"}, "stringData": texts}
        store = {"url": f"clickhouse://{clickhouse_rig.USER}@{node_ip}:8123/chart", "disableTLS": True,
                 "passwordSecret": {"name": "stores"}}
        values = {"server": {"replicas": 2}, "clickhouse": store, "cloudStorage": {"secretRef": {"name": "stores"}}}
        with installed(cluster, "fleet", values, objects=[secret]) as release:
            release.await_ready("server", "agent")
            assert not release.get("persistentvolumeclaims")["items"]
            cluster.make_deployment("fleet", "spinner", pod_spec("python3", "-c", spin))
            where = '{workload="spinner"}'
            release.await_stacks(where, holding="spin_here")
            release.kernlight("capture", "--where", where, "--duration", "1s", "-o", tmp_path / "capture")
            assert total(folded(tmp_path / "capture"), "spin_here")

            servers = [pod["metadata"]["name"] for pod in release.pods("server")]
            assert len(servers) == 2
            for pod in servers:
                before = total(release.await_stacks(where, holding="spin_here"))
                release.kubectl("delete", "pod", pod)
                release.await_ready("server")
                wait_for(lambda: total(release.folded(where, status=None)) > before, "more samples", PATIENCE_S)
