"""Captures and pauses as the server and the command line see them, with mock participants.

A capture stays open for 2 s, so each test has a project of its own on one server, and several share one capture.
"""

import concurrent.futures
import contextlib
import hashlib
import json
import os
import types

import pytest

from capture_rig import Participant, await_state, begin, call, finish, process, running, work
from harness import folded, kernlight, total, wait_for
from raw_clients import quota
from recordings import HOSTILE
from serving import create_token, serving

OTHER_CAPTURE = "it is already in the capture 20260301-101455-07be35aa"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="module")
def server(data):
    with serving("server", "--data-dir", data) as running_server:
        yield running_server


@pytest.fixture
def project(request):
    return request.node.name[:60]


@pytest.fixture
def client(server, project):
    return "--server", server.address, "--project", project


@pytest.fixture(scope="module")
def taken(server, tmp_path_factory):
    """Two nodes' ranks, of which one was killed, one is refused and one has hostile labels."""
    out = tmp_path_factory.mktemp("out")
    a, b = Participant(server, "a"), Participant(server, "../../b\n")
    b.identity["participant"] = "mock-b"
    sent = {0: [work(0, 10), work(0, 20)], 1: [work(1, 300)], 2: [work(2, 4000)]}
    flags = "--where", '{job="llama"}', "--duration", "500ms", "--title", HOSTILE, "--output-dir", out
    with running("capture", "--server", server.address, *flags) as command:
        order = a.await_capture(HOSTILE)
        assert b.await_capture(HOSTILE) == order
        a.report(order, process(0), process(1), clock_offset_ns=-1_840_000, clock_uncertainty_ns=210_000)
        b.report(order, process(2, process="../../etc/" + HOSTILE, pid="/"), process(3, "failed", OTHER_CAPTURE))
        again = [a.send(order, 0, each)["stored"] for each in sent[0] * 2]
        a.send(order, 1, sent[1][0])
        b.send(order, 2, sent[2][0])
        a.report(order, process(0, "done"), process(1, "exited", "killed by SIGKILL"), done=True)
        b.report(order, done=True)
        stdout, stderr = finish(command)
    folder = out / order["id"]
    manifest = json.loads((folder / "manifest.json").read_text())
    files = {int(each["labels"]["rank"]): each.get("file") for each in manifest["processes"]}
    await_state(server, order)
    return types.SimpleNamespace(**locals())


def test_the_order_gives_the_selector_and_a_window_in_the_near_future(taken):
    [window] = taken.order["windows"]
    assert (taken.order["where"], taken.order["from_recorder"]) == ('{job="llama"}', False)
    assert window["start_ns"] == (taken.manifest["created_ms"] + 1000) * 10**6
    assert window["stop_ns"] == taken.order["end_ns"] == window["start_ns"] + 500 * 10**6


def test_each_process_has_one_file_in_which_a_repeated_batch_counts_once(taken):
    assert taken.again == [True, True, False, False]
    for rank, batches in taken.sent.items():
        assert (taken.folder / taken.files[rank]).read_bytes() == b"".join(batches)
    sums = {each.get("sha256") for each in taken.manifest["processes"]}
    assert sums == {None, *(hashlib.sha256(b"".join(each)).hexdigest() for each in taken.sent.values())}


def test_replies_fit_the_openapi_document(server, taken):
    jsonschema = pytest.importorskip("jsonschema")
    schemas = server.get("openapi.json")["components"]["schemas"]
    for route, name in [(f"captures/{taken.order['id']}", "Capture"), ("pauses", "Pauses")]:
        jsonschema.validate(server.get(route), {**schemas[name], "additionalProperties": False})


def test_it_says_who_took_part_and_who_failed_and_why(taken):
    rows = {line.split()[0]: line for line in taken.stdout.splitlines()}
    assert "4 processes on 2 nodes, 1 failed" in rows["capture"]
    assert " done " in rows["0"] and " done " in rows["2"]
    assert " exited " in rows["1"] and rows["1"].endswith("killed by SIGKILL")
    assert " failed " in rows["3"] and rows["3"].endswith(OTHER_CAPTURE)
    clock = next(each for each in taken.manifest["participants"] if each["node"] == "a")
    assert (clock["clock_offset_ns"], clock["clock_uncertainty_ns"]) == (-1_840_000, 210_000)


def test_participants_text_steers_neither_a_terminal_nor_a_download(server, taken):
    listing = kernlight("ls", "--server", server.address).stdout
    assert "\x1b" not in taken.stdout + taken.stderr + listing and len(listing.splitlines()) == 2
    assert taken.manifest["title"] == HOSTILE
    assert {path.parent for path in taken.out.rglob("*") if path.is_file()} == {taken.folder}
    assert len(os.listdir(taken.folder)) == 4


def test_the_ranks_open_together_from_the_folder_and_on_the_server(server, taken):
    for where, value in [("", 4330), ('{rank="1"}', 300)]:
        assert [total(folded(each, "--where", where), "step") for each in (taken.folder, taken.out)] == [value] * 2
        assert server.get("top", capture=taken.order["id"], where=where)["total"] == value
    assert server.get("status")["batches"] == 0
    assert set(server.get("status", capture=taken.order["id"])["files"]) == set(taken.files.values()) - {None}


def test_a_closed_capture_takes_nothing_more_and_leaves_only_objects(data, taken):
    taken.a.send(taken.order, 0, work(0), status=404)
    taken.a.report(taken.order, process(9), status=404)
    assert not taken.a.orders(wait=0)["captures"] and not (data / "captures" / taken.order["id"]).exists()
    stored = data / "objects/captures/default" / taken.order["id"]
    assert {path.name: path.read_bytes() for path in stored.iterdir()} == {
        path.name: path.read_bytes() for path in taken.folder.iterdir()
    }


def test_a_download_replaces_no_file_unless_forced(server, taken, tmp_path):
    download = "download", "--server", server.address, "--output-dir", tmp_path
    kernlight(*download)
    kernlight(*download, "--session", taken.order["id"])
    path, outside = tmp_path / taken.order["id"] / taken.files[1], tmp_path / "outside"
    outside.write_text("mine")
    path.unlink()
    path.symlink_to(outside)
    assert f"{path} exists" in kernlight(*download, status=1).stderr
    kernlight(*download, "--force")
    assert path.read_bytes() == taken.sent[1][0] and outside.read_text() == "mine"


def test_a_damaged_file_is_refused_and_the_others_come(server, data, taken, tmp_path):
    stored = data / "objects/captures/default" / taken.order["id"] / taken.files[0]
    stored.write_bytes(b"".join(reversed(taken.sent[0])))
    result = kernlight("download", "--server", server.address, cwd=tmp_path, status=1)
    stored.write_bytes(b"".join(taken.sent[0]))
    assert "SHA-256" in result.stderr
    assert set(os.listdir(tmp_path / taken.order["id"])) == {"manifest.json", taken.files[1], taken.files[2]}


def test_another_project_reaches_nothing_of_it(server, taken, project):
    id = taken.order["id"]
    assert call(server, "GET", "captures", project=project) == {"captures": []}
    paths = [("GET", f"captures/{id}"), ("DELETE", f"captures/{id}"), ("POST", f"captures/{id}/end")]
    for method, path in [*paths, ("GET", f"capture-files/{id}/{taken.files[0]}"), ("GET", "top")]:
        call(server, method, path, status=404, project=project, capture=id)
    call(server, "GET", f"capture-files/{id}/../../records.db", status=404)
    session = begin(server, project, session=True)
    assert not Participant(server, "c").orders(wait=0)["captures"]
    Participant(server, "c").report(session, process(0), status=404)


def test_an_empty_capture_fails_and_says_what_was_there(server, project, client, tmp_path):
    node = Participant(server, "a", project)
    with (
        running("capture", *client, "--where", '{job="lama"}', "--last", "30s", "--title", "t", cwd=tmp_path) as typo,
        running("capture", "--server", server.address, "--project", "nobody", "--last", "1s", cwd=tmp_path) as unheard,
    ):
        order = node.await_capture("t")
        [window] = order["windows"]
        assert order["from_recorder"] and window["stop_ns"] - window["start_ns"] == 30 * 10**9
        node.report(order, others=[{"job": "llama"}])
        stdout, stderr = finish(typo, status=1)
        assert '{job="llama",node="a"}' in stdout and "no process matched" in stderr
        assert "no agent or self-started reader" in finish(unheard, status=1)[1]
    assert not os.listdir(tmp_path)


def test_open_unasked_captures_share_their_room_and_leave_peoples_alone(tmp_path):
    data = work(0, function=os.urandom(2000).hex())
    with serving("server", "--data-dir", tmp_path, "--capture-size", len(data)) as server:
        node = Participant(server, "n0")
        first, second = (call(server, "POST", "participant/offer", {"key": key}) for key in "ab")
        for capture, status in (first, 200), (second, 413), (begin(server, session=True), 200):
            node.report(capture, process(0))
            node.send(capture, 0, data, status)


def test_a_waiting_poll_holds_no_worker_and_hears_of_an_order(server, project):
    nodes = [Participant(server, f"n{number}", project) for number in range(20)]
    idle = [node.orders() for node in nodes]
    with concurrent.futures.ThreadPoolExecutor(len(nodes)) as pool:
        polls = [pool.submit(node.orders) for node in nodes]
        wait_for(lambda: quota(server, "pollers") == len(nodes), "every poll to wait")
        begin(server, "elsewhere", session=True)
        assert server.get("pauses", project=project)["participants"] == len(nodes)
        assert not any(poll.done() for poll in polls)
        session = begin(server, project, session=True)
        assert [[each["id"] for each in poll.result()["captures"]] for poll in polls] == [[session["id"]]] * len(idle)
    wait_for(lambda: quota(server, "polls") == quota(server, "pollers") == 0, "the room to come back")


def test_a_poll_ends_at_its_time_or_with_its_client(server, project):
    node = Participant(server, "a", project)
    assert node.orders() == node.orders(wait=1)
    with contextlib.closing(server.connect()) as connection:
        connection.request("GET", f"/api/v1/participant/orders?participant=a&project={project}&version={node.version}")
        wait_for(lambda: quota(server, "polls"), "the poll to wait")
    wait_for(lambda: not quota(server, "polls"), "the poll to be dropped", timeout=40)


def test_pauses_are_rules_of_which_the_last_wins(server, project, client):
    def rules_after(*words):
        kernlight(*words, *client)
        return [(each["where"], each["paused"]) for each in server.get("pauses", project=project)["pauses"]]

    job, rank = '{job="llama"}', '{rank="0"}'
    assert rules_after("resume", "--where", rank) == []
    assert rules_after("pause", "--where", job) == rules_after("pause", "--where", job) == [(job, True)]
    assert rules_after("resume", "--where", rank) == [(job, True), (rank, False)]
    assert rules_after("resume", "--where", job) == []
    assert rules_after("pause", "--where", job) and rules_after("pause", "--all") == [("", True)]
    latecomer = Participant(server, "late", project)
    assert [rule["paused"] for rule in latecomer.orders()["pauses"]] == [True]
    latecomer.orders(wait=0, paused=3)
    listed = kernlight("pause", "--list", *client)
    assert "(everything)" in listed.stdout and "paused processes: 3" in listed.stderr


@pytest.mark.parametrize(
    "words, answer",
    [
        (["capture", "--where", "{job=~\"(\"}"], "parenthesis"),
        (["capture", "--where", ""], "--where is empty"),
        (["capture", "--were", "x"], "capture has no flag --were"),
        (["capture", "--duration", "1s", "--last", "1s"], "give one of them"),
        (["capture", "--duration", "25h"], "24 hours"),
        (["capture", "--title", "t" * 257], "256 bytes"),
        (["capture", "--title", b"\xff".decode(errors="surrogateescape")], "not UTF-8"),
        (["profiler-start", "--title", "t"], "session start has no flag --title"),
        (["session", "pause"], "begin, start, stop or end"),
        (["pause", "--where", ""], "--all"),
        (["download", "../x"], "not a capture's id"),
    ],
)
def test_wrong_usage_gets_a_clear_answer_and_begins_nothing(server, words, answer, tmp_path):
    assert answer in kernlight(*words, "--server", server.address, "--project", "wrong", status=2, cwd=tmp_path).stderr
    assert not server.get("captures", project="wrong")["captures"]


def test_wrong_requests_are_refused(server, project, client):
    for wish in [{"where": "{job"}, {"where": {}}, {"duration_ms": "30s"}, {"duration_ms": 1, "session": True}]:
        call(server, "POST", "captures", wish, 400, project=project)
    node, session = Participant(server, "a", project), begin(server, project, session=True)
    assert "report it before" in node.send(session, 0, work(0), status=400)["error"]
    node.report(session, process(0, "lost"), status=400)
    node.report(session, {**process(0), "id": "../x"}, status=400)
    node.report(session, *map(process, range(1025)), status=413)
    node.report(session, process(0))
    node.send(session, 0, work(0)[:-1], status=400)
    assert "still open" in call(server, "DELETE", f"captures/{session['id']}", status=400, project=project)["error"]
    for _ in range(31):
        begin(server, project, session=True)
    assert "limit of 32 open" in call(server, "POST", "captures", {}, 413, project=project)["error"]
    assert call(server, "POST", "participant/offer", {"key": "k"}, project=project)["id"]
    assert "32 sessions are open" in kernlight("session", "stop", *client, status=2).stderr


def test_configure_saves_a_server_and_keeps_its_token_from_others(server, tmp_path):
    environment = {**os.environ, "XDG_CONFIG_HOME": str(tmp_path / "config")}
    saved = tmp_path / "config/kernlight/client.json"

    def run(*words, status=0, **options):
        return kernlight(*words, status=status, env=environment, **options)

    token = create_token(tmp_path / "data", "admin")["token"]
    assert "kernlight configure" in run("ls", status=2).stderr
    with serving("server", "--data-dir", tmp_path / "data") as locked:
        configure = "configure", "--server", locked.address, "--token-file", "/dev/stdin"
        assert "nothing was saved" in run(*configure, input="wrong", status=1).stderr and not saved.exists()
        run(*configure, input=token)
        assert saved.stat().st_mode & 0o777 == 0o600
        shown = run("configure").stdout
        assert locked.address in shown and token not in shown
        for words in ("ls", f"ls --server {locked.url}", "query", "why", "token list"):
            run(*words.split())
        assert "nowhere to send to" in run("agent", status=2).stderr
        # The same server under another name is another server, as far as anyone can tell.
        elsewhere = locked.address.replace("127.0.0.1", "localhost")
        assert "needs a token" in run("ls", "--server", elsewhere, status=1).stderr
        for scope in ("read", "write"):
            locked.token = create_token(tmp_path / "data", scope)["token"]
            call(locked, "POST", "captures", {}, 403)
            call(locked, "POST", "pauses", {"paused": True}, 403)
    saved.write_text("{" + token)
    assert token not in run("ls", status=1).stderr
    run("configure", "--clear")
    assert not saved.exists()
