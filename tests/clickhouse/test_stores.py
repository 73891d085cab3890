"""One suite for every store: SQLite, Debian's ClickHouse and the current engine."""

import concurrent.futures
import os
import random
import time

import pytest

import clickhouse_rig
from capture_rig import call
from harness import BUILD, encode_batches, kernlight, wait_for
from recordings import HOSTILE, START_MS, batch, expected_folded, flatten, point, random_batches, sample, split
from serving import create_token, make_certificate, serving, stored_stacks

HOUR_S, DAY_S = 3600, 86400
KINDS = "sqlite", "debian", "current"


class Store:
    """Servers of one store, whose clock a test can put ahead."""

    def __init__(self, node, folder):
        self.node, self.folder, self.skew_s = node, folder, 0
        self.database = f"d{random.randrange(2**40)}"

    def flags(self):
        return self.node.flags(self.database) if self.node else []

    def serve(self, *flags):
        skew = {"LD_PRELOAD": BUILD / "tests/skewed_clock/libskewed_clock.so", "CLOCK_SKEW_MS": f"{self.skew_s}000"}
        environment = {**os.environ, **(skew if self.skew_s and not self.node else {})}
        return serving("server", "--data-dir", self.folder, *self.flags(), *flags, env=environment)

    def pass_time(self, seconds):
        self.skew_s += seconds
        if self.node:
            self.node.pass_time(seconds)

    def begin_a_day(self):
        now_s = self.node.now_s() if self.node else int(time.time())
        self.pass_time(DAY_S - now_s % DAY_S + 60)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("tls"))


@pytest.fixture(scope="module")
def debian(tmp_path_factory, certificate):
    with clickhouse_rig.debian_server(tmp_path_factory.mktemp("debian"), certificate) as node:
        yield node


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    with clickhouse_rig.current_engine(tmp_path_factory.mktemp("current")) as node:
        yield node


def store_of(kind, request, folder):
    return Store(None if kind == "sqlite" else request.getfixturevalue(kind), folder / kind)


@pytest.fixture(params=KINDS)
def store(request, tmp_path):
    return store_of(request.param, request, tmp_path)


def test_batches_count_once_text_stays_text_and_limits_hold(store):
    made = random_batches(6)
    encoded = split(encode_batches(made))
    with store.serve("--max-series", 40) as server, concurrent.futures.ThreadPoolExecutor(12) as pool:
        assert server.get("status")["batches"] == 0
        assert sum(reply["stored"] for reply in pool.map(server.post, encoded * 3)) == len(made)
        assert server.get("status")["batches"] == len(made)
        for type in "cpu", "gpu":
            assert stored_stacks(server, "--type", type) == expected_folded(flatten(made, type))

        odd = HOSTILE + "\\"
        huge = sample([{"name": odd}], value=2**63 - 1, type=odd, process=odd)
        for each in split(encode_batches([batch(huge)] * 3)):
            server.post(each)
        (total,) = server.get("timeline", type=odd, start=START_MS // 1000, to=START_MS // 1000 + 10)["values"]
        assert total == pytest.approx(2**63)

        assert "keep the two apart" in server.post(encode_batches([batch(types={"cpu": "bytes"})]), status=400)["error"]
        server.post(encode_batches([batch(*(sample("a", thread=str(i)) for i in range(40)))]), status=413)


def test_a_token_is_made_used_and_revoked(store, tmp_path):
    admin = "an-admins-token-for-all"
    (tmp_path / "token").write_text(admin)
    with store.serve("--token-file", tmp_path / "token") as server:
        server.token = admin
        made = call(server, "POST", "tokens", {"scope": "read"})
        server.token = made["token"]
        server.get("status")
        server.token = admin
        call(server, "DELETE", f"tokens/{made['id']}")
        server.token = made["token"]
        server.get("status", status=401)


def scattered_batches(rng, first_day, days):
    made = random_batches(4, samples=60, seed=rng.random())
    for each in made:
        shift_ms = (first_day * DAY_S + rng.randrange(days * DAY_S)) * 1000
        each["start_ms"] += shift_ms
        for one in each["samples"]:
            one["time_ms"] += shift_ms + rng.randrange(2 * HOUR_S * 1000)
        times = (one["time_ms"] for one in each["samples"])
        each["points"] = [point("gpu_power_watts", rng.randrange(400), at, gpu=rng.choice("01")) for at in times]
    return made


def random_question(rng):
    grain = rng.choice([10, HOUR_S, DAY_S])
    start = (START_MS // 1000 + rng.randrange(-DAY_S, 3 * DAY_S)) // grain * grain
    asked = {"start": start, "to": start + rng.choice([3 * HOUR_S, DAY_S, 3 * DAY_S, 300 * DAY_S])}
    asked["where"] = rng.choice(["", '{node="a"}', '{thread=~"worker-.*",process!="sh"}', '{gpu!="1"}', '{node="z"}'])
    route = rng.choice(["profile", "profile", "top", "labels", "timeline", "losses", "series", "series"])
    if route == "series":
        more = {"metric": "gpu_power_watts", "by": rng.choice(["gpu", "node"]), "stat": rng.choice(["mean", "max"])}
        return route, {**asked, **more}
    return route, {**asked, "type": rng.choice(["cpu", "gpu"]), **({"format": "json"} if route == "profile" else {})}


def in_any_order(value):
    if isinstance(value, dict):
        return {key: in_any_order(each) for key, each in sorted(value.items())}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return sorted(map(in_any_order, value), key=repr)
    return value


def answer(server, route, asked):
    if route != "profile":
        return in_any_order(server.get(route, **asked))
    flags = "--from", asked["start"], "--to", asked["to"], "--type", asked["type"], "--where", asked["where"] or "{}"
    return kernlight("query", "--server", server.address, "--format", "folded", *flags).stdout


def live_through_four_days(store, groups, questions):
    """The answers once there are rows of every level: with and without detail, and not rolled up yet."""
    store.begin_a_day()
    for group, later_s in zip(groups, [3 * DAY_S, DAY_S, 2 * HOUR_S, 0]):
        with store.serve() as server, concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(server.post, group))
        store.pass_time(later_s)
    first_s = START_MS // 1000 // HOUR_S * HOUR_S + 10
    levels = f"SELECT countIf(level = 1), countIf(level = 2) FROM {store.database}.roll_ups WHERE is_done"

    def is_tended():
        """A server does its upkeep when it starts, and finishes it before it stops."""
        with store.serve("--retention-detail", "2d") as server:
            has_hours = server.get("top", start=first_s)["from_ms"] < first_s * 1000
        return has_hours and (not store.node or store.node.sql(levels) == [["3", "2"]])

    wait_for(is_tended, "the roll-ups, and the detail to go", timeout=200)
    with store.serve("--retention-detail", "2d") as server:
        assert not any(server.post(each)["stored"] for group in groups for each in group[:1])
        return stored_stacks(server), [answer(server, *each) for each in questions]


def test_random_questions_get_the_same_answers_from_every_store(request, tmp_path):
    rng = random.Random(7)
    made = [scattered_batches(rng, 0, 1), *(scattered_batches(rng, 1, 2) for _ in range(3))]
    made[0].append(batch(sample([{"name": "first"}], process="p")))
    groups = [split(encode_batches(each)) for each in made]
    questions = [random_question(rng) for _ in range(24)]
    stores = [store_of(kind, request, tmp_path) for kind in KINDS]
    with concurrent.futures.ThreadPoolExecutor() as pool:
        outcomes = list(pool.map(lambda store: live_through_four_days(store, groups, questions), stores))
    for store, (everything, answers) in zip(stores, outcomes):
        assert everything == expected_folded(flatten(sum(made, [])))
        for question, ours, theirs in zip(questions, answers, outcomes[0][1]):
            assert ours == theirs, question


def test_retention_drops_old_days_and_keeps_the_names_that_new_ones_use(store):
    old, new = split(encode_batches([batch(sample("a b", value, process="p")) for value in (1, 2)]))
    with store.serve() as server:
        server.post(old)
        store.pass_time(20 * DAY_S)
    with store.serve() as server:
        server.post(new)
        wait_for(lambda: server.metrics()["kernlight_store_partitions_dropped_for_age_total"], "the old day to go")
        assert stored_stacks(server) == "p;a;b 2\n"


def test_rows_count_only_with_the_first_receipt_of_their_batch(debian, tmp_path):
    store = Store(debian, tmp_path)
    with store.serve() as server:
        server.post(encode_batches([batch(sample("a", 5, process="p"))]))
        # What a server leaves if it dies before the receipt, and then if it stores a batch beside another.
        samples, batches = f"{store.database}.samples", f"{store.database}.batches"
        copy = "INSERT INTO {0} SELECT stamp + 1, spread, start_ns, {1} FROM {0}"
        for statement in (copy.format(samples, "project, time, type, labels, stack, value"),
                          copy.format(batches, "id, sent_s, landed_s")):
            debian.sql(statement)
            assert stored_stacks(server) == "p;a 5\n"
        # An earlier try's receipt, held up until its hour was rolled up without it.
        debian.sql(f"INSERT INTO {batches} (stamp, spread, start_ns, id, sent_s)"
                   f" SELECT stamp - {HOUR_S << 32}, spread, start_ns, id, sent_s - {HOUR_S} FROM {batches}")
        assert stored_stacks(server) == "p;a 5\n"


def test_a_migration_copies_everything_goes_on_where_it_stopped_and_checks_totals(debian, tmp_path):
    rng = random.Random(3)
    old, new = Store(None, tmp_path / "old"), Store(debian, tmp_path / "new")
    made, midnight_s = scattered_batches(rng, 1, 2), START_MS // 1000 // DAY_S * DAY_S
    later = {"start": midnight_s + DAY_S, "to": midnight_s + 5 * DAY_S}
    power = {"metric": "gpu_power_watts", "by": "gpu", "stat": "max"}
    questions = [("timeline", later), ("labels", later), ("series", {**later, **power})]
    questions.append(("losses", {"start": 0, "to": later["to"]}))
    aged = random_batches(4)
    with old.serve() as server:
        for each in split(encode_batches(aged)):
            server.post(each)
    old.pass_time(4 * DAY_S)
    with old.serve() as server:
        wait_for(lambda: server.metrics()["kernlight_store_roll_ups_total"] >= 4, "the roll-ups")
    with old.serve() as server:
        wait_for(lambda: server.get("top", start=START_MS // 1000)["from_ms"] < START_MS, "the detail to go")
        for each in (encoded := split(encode_batches(made))):
            server.post(each)
        expected = [answer(server, *each) for each in questions]
        migrate = "migrate", "--data-dir", old.folder, *new.flags()
        assert "stop it" in kernlight(*migrate, status=1).stderr
    token = create_token(old.folder, "admin")["token"]
    assert "found 0 there already" in kernlight(*migrate).stderr

    # As if it had died before its first receipt, and then after its last.
    debian.sql(f"TRUNCATE TABLE {new.database}.batches")
    assert "found 0 there already" in kernlight(*migrate).stderr
    assert "copied 0 pieces" in kernlight(*migrate).stderr
    with new.serve() as server, pytest.MonkeyPatch.context() as patch:
        server.get("status", status=401)
        server.token = token
        (tmp_path / "token").write_text(token)
        patch.setenv("KERNLIGHT_TOKEN_FILE", str(tmp_path / "token"))
        assert not any(server.post(each)["stored"] for each in encoded)
        assert [answer(server, *each) for each in questions] == expected
        assert stored_stacks(server) == expected_folded(flatten(aged + made))
    debian.sql(f"TRUNCATE TABLE {new.database}.points")
    assert "240 of points in SQLite but 0" in kernlight(*migrate, status=1).stderr


def test_tls_and_a_password_file(debian, certificate, tmp_path):
    password = tmp_path / "password"
    password.write_text(clickhouse_rig.PASSWORD + "\r\n")
    url = f"clickhouse://{clickhouse_rig.USER}@127.0.0.1:{debian.port}/guarded"
    flags = "server", "--data-dir", tmp_path, "--listen", "127.0.0.1:0", "--store"
    assert "--store-password-file" in kernlight(*flags, url, status=1).stderr
    assert "secret" not in kernlight(*flags, url.replace("@", ":secret@"), status=2).stderr
    secure = url.replace("clickhouse:", "clickhouses:").replace(str(debian.port), str(debian.tls_port))
    assert "--store-ca-file" in kernlight(*flags, secure, status=1).stderr
    with serving(*flags, secure, "--store-password-file", password, "--store-ca-file", certificate[0]) as server:
        assert server.post(encode_batches([batch(sample("a"))]))["stored"]
