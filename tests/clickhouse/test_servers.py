"""Two servers with one ClickHouse and one bucket. Each request goes to whichever is the less convenient."""

import concurrent.futures
import contextlib
import hashlib
import itertools
import json
import subprocess

import pytest

import symbol_rig
from agent_rig import Relay, running_agent
from capture_rig import Participant, await_state, begin, call, process, work
from fleet_rig import running_fleet
from harness import encode_batches, folded, kernlight, wait_for
from recordings import batch, sample
from serving import bearer


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with running_fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        yield fleet


@pytest.fixture(scope="module")
def pair(fleet):
    """The first leads."""
    with fleet.server() as first, fleet.server() as second:
        yield first, second


def at(server, participant):
    participant.server = server
    return participant


def together(*calls):
    with concurrent.futures.ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(lambda each: each(), calls))


def session_status(server, headers):
    with contextlib.closing(server.connect()) as connection:
        connection.request("GET", "/api/v1/session", headers=headers)
        return connection.getresponse().status


def test_tokens_and_sessions_hold_at_every_server(pair):
    first, second = pair
    token = call(first, "POST", "tokens", {"scope": "read"})
    assert session_status(second, bearer(token["token"])) == 200

    def sign_in():
        response = second.request("POST", "/api/v1/session", headers=bearer(token["token"]))
        return {"Cookie": response.getheader("Set-Cookie").partition(";")[0]}

    leaver, stayer = sign_in(), sign_in()
    assert [session_status(first, cookie) for cookie in (leaver, stayer)] == [200, 200]
    assert first.request("DELETE", "/api/v1/session", headers=leaver).status == 200
    wait_for(lambda: session_status(second, leaver) == 401, "the end of the session")
    assert session_status(second, stayer) == 200

    call(second, "DELETE", f"tokens/{token['id']}")
    assert session_status(second, bearer(token["token"])) == session_status(second, stayer) == 401
    wait_for(lambda: session_status(first, bearer(token["token"])) == 401, "the revocation")


def test_an_agent_is_listed_once_as_it_last_reported(pair):
    def accepted(server):
        return [each["batches_accepted"] for each in server.get("agents")["agents"]]

    for count, (hearer, other) in enumerate([pair, pair[::-1]], 1):
        call(hearer, "POST", "agents/report", {"id": "roamer", "node": "gpu-7", "batches_accepted": count})
        wait_for(lambda: accepted(other) == [count], "the report")


def test_a_capture_comes_out_whole_whichever_servers_its_participants_meet(fleet, pair):
    first, second = pair
    prompt, tardy = Participant(first, "prompt"), Participant(first, "tardy")
    capture = begin(second, title="whole", session=True)
    # Once is enough: a server that has yet to hear of the capture must not say that there is none.
    assert [each["id"] for each in prompt.orders(wait=0)["captures"]] == [capture["id"]]
    at(second, tardy).await_capture("whole")

    batches = [work(0, value) for value in (1, 20, 300)]
    at(second, prompt).report(capture, process(0))
    for server, data in zip([first, second, first], batches):
        assert at(server, prompt).send(capture, 0, data) == {"stored": True}
    assert at(first, prompt).send(capture, 0, batches[1]) == {"stored": False}
    at(first, prompt).report(capture, process(0, "done"), done=True)
    call(first, "POST", f"captures/{capture['id']}/end")

    def is_long_over():
        manifest = first.get(f"captures/{capture['id']}")
        return manifest["now_ms"] > max(manifest["end_ms"], manifest["created_ms"] + 2000) + 500

    wait_for(is_long_over, "the time when it would close, if the leader knew only whom it had told")
    late = work(1, 4000)
    at(first, tardy).deliver(capture, 1, late)

    manifest = await_state(second, capture)
    assert (manifest["unanswered"], manifest["failure_count"]) == (0, 0)
    files = {each["labels"]["rank"]: each for each in manifest["processes"]}
    for rank, sent in {"0": batches, "1": [late]}.items():
        data = fleet.bucket.get(f"captures/default/{capture['id']}/{files[rank]['file']}")
        assert len(data) == sum(map(len, sent)) and all(each in data for each in sent)
        assert files[rank]["sha256"] == hashlib.sha256(data).hexdigest()
    assert second.get("flamegraph", capture=capture["id"])["total"] == 4321
    at(second, prompt).send(capture, 0, work(0), status=404)
    assert sum(each.metrics()["kernlight_captures_closed_total"] for each in pair) == 1
    fleet.await_none("capture-pieces/")


class Balancer(Relay):
    """Gives each request to the next server."""

    def __init__(self, servers):
        self.turns = itertools.cycle([each.address for each in servers])
        super().__init__()

    upstream = property(lambda self: next(self.turns), lambda self, value: None)


@pytest.mark.bpf
def test_a_real_agent_is_captured_through_a_load_balancer(fleet, pair, tmp_path):
    with Balancer(pair) as balancer, subprocess.Popen(["sha256sum", "/dev/zero"]) as busy:
        client = "--server", f"http://{balancer.address}", "--token-file", fleet.folder / "token"
        try:
            with running_agent(*client, "--project", "real", pid=busy.pid):
                wait_for(lambda: pair[0].get("pauses", project="real")["participants"], "the agent to listen")
                where = "--where", '{process="sha256sum"}', "--project", "real"
                kernlight("capture", *client, *where, "--duration", "1s", "-o", tmp_path / "capture")
        finally:
            busy.kill()
    [capture] = pair[1].get("captures", project="real")["captures"]
    assert (capture["file_count"], capture["failure_count"]) == (1, 0)
    assert folded(tmp_path / "capture")


def test_changes_that_race_are_all_kept(pair):
    def pause(server, job):
        return lambda: call(server, "POST", "pauses", {"where": f'{{job="{job}"}}', "paused": True}, project="race")

    def offer(server):
        return lambda: call(server, "POST", "participant/offer", {"key": "job llama"}, project="race")["id"]

    together(*(pause(pair[job % 2], job) for job in range(6)))
    assert len(pair[0].get("pauses", project="race")["pauses"]) == 6
    assert len(set(together(*map(offer, pair * 2)))) == 1

    listener = Participant(pair[0], "listener", "race")
    listener.orders(wait=0)

    def is_counted():
        listener.orders(wait=0, paused=3)
        return pair[1].get("pauses", project="race")["paused_processes"] == 3

    wait_for(is_counted, "the other server to count the paused processes")


def test_of_two_units_that_a_type_arrives_in_at_once_one_is_refused(pair):
    def offer(server, type, unit):
        data = encode_batches([batch(sample("a", type=type), types={type: unit})])

        def settled():
            status = server.request("POST", "/api/v1/batches?project=units", data).status
            return status != 503 and status

        return lambda: wait_for(settled, "a verdict")

    for type in "abc":
        assert sorted(together(offer(pair[0], type, "bytes"), offer(pair[1], type, "count"))) == [200, 400]


def test_symbols_go_up_through_both_servers_and_serve_both(fleet, pair, tmp_path):
    first, second = pair
    program = symbol_rig.compile_program(tmp_path / "program")
    identity, data = symbol_rig.build_id(program), program.read_bytes()
    upload, half = symbol_rig.Upload(first, identity), len(data) // 2
    assert upload.offer()["state"] == "wanted"
    assert symbol_rig.Upload(second, identity).offer()["state"] == "busy"
    at(second, upload).part(data[:half], 0, len(data))
    assert at(first, upload).offer()["received_bytes"] == half
    upload.part(data[half:], half, len(data))
    assert at(second, upload).verdict()["state"] == "unwanted"
    assert symbol_rig.stored(first) == symbol_rig.stored(second) == {identity: "lines"}

    bad = symbol_rig.Upload(first, "ab" * 20)
    assert bad.send(b"no ELF file")["state"] == "refused"
    assert symbol_rig.Upload(second, "ab" * 20).offer()["state"] == "refused"
    fleet.await_none("symbol-pieces/")

    call(second, "DELETE", "symbols", build_id=identity)
    wait_for(lambda: not symbol_rig.stored(first), "the removal")


def test_a_file_opened_at_one_server_is_read_at_the_other_by_its_project_alone(pair):
    opened = call(pair[0], "POST", "files", work(0, 77), name="run.klight")["id"]
    pair[1].get("flamegraph", status=404, capture=opened, project="another")
    assert pair[1].get("flamegraph", capture=opened)["total"] == 77


def test_a_capture_outlasts_an_outage_of_the_store_and_every_server_that_took_it(fleet, pair):
    first, second = pair
    capture, participant, data = begin(first, title="orphan", session=True), Participant(first, "node"), work(0, 5)
    participant.await_capture("orphan")
    participant.report(capture, process(0))
    participant.send(capture, 0, data)

    fleet.node.kill()
    assert "ClickHouse" in json.dumps(second.get("captures", status=503))
    at(second, participant).send(capture, 0, work(0), status=503)
    wait_for(lambda: session_status(second, bearer("klt_unheard_of")) == 503, "a doubt that is no refusal")
    fleet.node.start()
    fleet.node.wait()

    for server in pair:
        server.process.terminate()
        server.process.wait()
    with fleet.server() as heir:
        at(heir, participant).report(capture, process(0, "done"), done=True)
        call(heir, "POST", f"captures/{capture['id']}/end")
        [stored] = await_state(heir, capture)["processes"]
        assert fleet.bucket.get(f"captures/default/{capture['id']}/{stored['file']}") == data
