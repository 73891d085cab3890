"""What an agent keeps, sends again and drops."""

import os

import pytest

from agent_rig import (Relay, fill_disk, fill_spool, made_up_batch, refusal, running_agent, small_disks,
                       spool_files, time_in, unused_address)
from harness import BUILD, wait_for

pytestmark = pytest.mark.bpf
PAGE = {"Content-Type": "text/html"}, b"<h1>No</h1>"


@pytest.fixture
def relay(server):
    with Relay(server.address) as relay:
        yield relay


def drops(agent):
    reasons = "no_room", "refused", "damaged", "exit"
    counts = {reason: agent.metric(f'batches_dropped_total{{reason="{reason}"}}') for reason in reasons}
    return {reason: count for reason, count in counts.items() if count}


def told(server):
    """The dropped batches that the server's losses show."""
    return sum(loss["count"] for loss in server.get("losses")["losses"] if loss["what"] == "batches dropped")


@pytest.mark.parametrize(
    "reply, words",
    [
        (refusal(403, "not this token"), "not this token"),
        (refusal(507, "the disk is full"), "the disk is full"),
        (refusal(400, "no such project"), "no such project"),
        ((400, *PAGE), "answered 400"),
        ((200, *PAGE), "not a Kernlight server's reply"),
        ((200, {}, b"{}"), "does not say that it has stored"),
    ],
)
def test_a_failure_that_is_not_the_batchs_own_drops_nothing(relay, tmp_path, reply, words):
    fill_spool(tmp_path / "spool", [batch := made_up_batch("kept", 5)])
    relay.intercept = lambda *_: reply
    with running_agent("--server", relay.address, "--data-dir", tmp_path / "spool") as agent:
        assert "kept and sent again" in agent.line(words)
        status, reason = agent.page("/ready")
        assert status == 503 and words in reason and not drops(agent)
    assert spool_files(tmp_path / "spool")[0].read_bytes() == batch


def test_only_refused_and_damaged_batches_are_dropped_and_each_is_told_once(server, relay, tmp_path):
    spool, refused, whole = tmp_path / "spool", made_up_batch("refused", 1), made_up_batch("whole", 5)
    fill_spool(spool, [b"", whole[:-3], whole[:-1] + bytes([whole[-1] ^ 1]), refused, whole])
    (spool / "spool.unfinished").write_bytes(whole[:60])
    relay.intercept = lambda path, body: body == refused and refusal(413, "over the limit of series")
    flags = "--server", relay.address, "--data-dir", spool
    with running_agent(*flags) as agent:
        wait_for(lambda: told(server) == 4, "the drops to be told")
        assert "that batch is dropped" in agent.line("over the limit of series")
        agent.kill()
    with running_agent(*flags) as agent:
        agent.line("is accepting batches")
        assert drops(agent) == {"damaged": 3, "refused": 1}
    assert [exchange.status for exchange in relay.batches() if exchange.status != 200] == [413]
    assert (told(server), time_in(server, "whole"), time_in(server, "refused")) == (4, 5, 0)
    assert [path.name for path in spool.iterdir()] == ["spool.drops"]


def test_batches_that_the_server_cannot_take_yet_wait_and_let_others_pass(server, relay, tmp_path):
    spool, large, newer = tmp_path / "spool", made_up_batch("large", 3), bytearray(made_up_batch("newer", 1))
    newer[4] = 200
    fill_spool(spool, [newer, large, made_up_batch("usual", 5)])
    relay.intercept = lambda path, body: body == large and (413, *PAGE)
    with running_agent("--server", relay.address, "--data-dir", spool) as agent:
        assert "stay spooled" in agent.line("too new") and "raise the proxy's limit" in agent.line("answered 413")
        wait_for(lambda: time_in(server, "usual") == 5, "the batch behind them")
        relay.intercept = lambda *_: None
        wait_for(lambda: time_in(server, "large") == 3, "the large batch, once the proxy lets it by")
        assert not drops(agent)
    assert [path.read_bytes() for path in spool_files(spool)] == [newer]


def test_a_full_spool_drops_its_oldest_and_the_count_outlasts_a_kill(server, tmp_path):
    spool = tmp_path / "spool"
    fill_spool(spool, [made_up_batch("old", 1 << number) for number in range(20)])
    with unused_address() as address:
        with running_agent("--server", address, "--data-dir", spool, "--spool-size", "64KiB") as agent:
            agent.line("the spool is full")
            agent.kill()
    files = spool_files(spool)
    assert sum(path.stat().st_blocks * 512 for path in files) <= 64 << 10
    # Files are numbered without a gap, so all that are missing before the first were dropped.
    dropped = int(files[0].stem.partition("-")[2], 16) - 1
    with running_agent("--server", server.address, "--data-dir", spool) as agent:
        # A kill between counting a file and removing it leaves the removal to this start.
        dropped += len(files) - int(agent.line("from before").split()[1])
        wait_for(lambda: not any(path.exists() for path in files), "the spool to be sent")
        assert drops(agent) == {"no_room": dropped} and dropped > 4
    assert told(server) == dropped and time_in(server, "old") == sum(1 << number for number in range(dropped, 20))


def test_with_a_full_disk_batches_go_by_memory_until_there_is_room(server, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    with small_disks({disk: "1m"}) as (entering, outside):
        fill_disk(outside(disk / "filler"))
        with running_agent("--server", server.address, "--data-dir", disk, prefix=entering) as agent:
            assert "wait in memory" in agent.line("is full")
            agent.line("is accepting batches")
            outside(disk / "filler").unlink()
            agent.line(f"kept in {disk} again")
            assert not drops(agent)


@pytest.mark.skipif(BUILD.is_relative_to("/var/lib"), reason="it hides /var/lib, where the build is")
def test_the_default_folder_is_by_server_and_memory_serves_without_it(server, tmp_path):
    with small_disks({"/var/lib": "8m"}) as (entering, outside), unused_address() as address:
        with running_agent("--server", address, prefix=entering, uses_default_folder=True) as agent:
            left = wait_for(lambda: list(outside("/var/lib/kernlight/agent").glob("*/*.klight")), "a file")
        with running_agent("--server", server.address, prefix=entering, uses_default_folder=True) as agent:
            assert left[0].parent.name in agent.line("left for another address")
            agent.line("is accepting batches")
        assert all(path.exists() for path in left)
        assert os.listdir(outside("/var/lib/kernlight/agent")) == [left[0].parent.name]
        outside("/var/lib/kernlight").rename(outside("/var/lib/other"))
        outside("/var/lib/kernlight").write_text("in the way")
        with running_agent("--server", server.address, prefix=entering, uses_default_folder=True) as agent:
            assert "give --data-dir" in agent.line("wait in memory")
            agent.line("is accepting batches")
