"""The sizes that docs/reference/agent.md states for the spool, the agent's flags and its reports."""

import contextlib
import os
import re
import secrets
import struct
import time

import pytest

from agent_rig import Relay, ever_new_models, listed, report, running_agent, spool_files, unused_address
from caps import capped, capped_server
from cpu_harness import SHAPES, running
from flight_rig import environment
from gpu_rig import Ring, launch, piped
from harness import BUILD, encode_batches, kernlight, wait_for
from leaping import LeapingClock

bpf = pytest.mark.bpf
MIB = 1 << 20
NO_ROOM = 'batches_dropped_total{reason="no_room"}'


@pytest.mark.parametrize("flag, value, words", [
    ("--batch-interval", "99ms", "from 100ms to 60s"),
    ("--batch-interval", "61s", "from 100ms to 60s"),
    ("--spool-size", "64KB", "at least 64KiB"),
    ("--collection-interval", "199ms", "200ms to 60s"),
    ("--collection-interval", "61s", "200ms to 60s"),
    ("--inference-interval", "99ms", "100ms to 60s"),
    ("--inference-interval", "61s", "100ms to 60s"),
    ("-F", "5001", "5000"),
    ("--pod-label", ",".join(f"k{number}" for number in range(17)), "limit of 16 labels"),
])
def test_a_flag_just_past_its_limit_is_refused(flag, value, words):
    with unused_address() as address:
        assert words in kernlight("agent", "--server", address, "--pid", os.getpid(), flag, value, status=2).stderr


@bpf
def test_the_spool_holds_256_mib(tmp_path):
    samples = [{"value": 1, "stack": [secrets.token_hex(500)]} for _ in range(2000)]
    batch = tmp_path / "batch"
    batch.write_bytes(encode_batches([{"start_ms": int(time.time() * 1000), "samples": samples}]))
    (spool := tmp_path / "spool").mkdir()
    for number in range(1, 2561):
        os.link(batch, spool / f"spool-{number:016x}.klight")
    with capped(memory_mb=100, cpu_s=20), unused_address() as address:
        with running_agent("--server", address, "--data-dir", spool) as agent:
            agent.line("the spool is full")
            assert agent.metric(NO_ROOM) >= 2560 - 256 * MIB // batch.stat().st_size - 1
    assert 250 * MIB < sum(file.stat().st_size for file in spool_files(spool)) <= 256 * MIB
    assert (spool / f"spool-{2560:016x}.klight").exists()


class Disk:
    """What tests/limits/troubled_disk.c tells an agent with `environment`. It starts with room to spare."""

    def __init__(self, folder):
        self.path, self.clock = folder / "disk", LeapingClock(folder)
        self.environment = self.clock.environment | {"DISK_FILE": str(self.path)}
        self.environment["LD_PRELOAD"] += f":{BUILD}/tests/limits/libtroubled_disk.so"
        self.have(1000, 1000)

    def have(self, *mib_in_all_and_free):
        (draft := self.path.with_suffix(".new")).write_text(" ".join(map(str, mib_in_all_and_free)))
        draft.replace(self.path)


@bpf
@pytest.mark.parametrize("size_mib, spared_mib", [(1000, 50), (1_000_000, 256)])
def test_a_twentieth_of_the_disk_or_256_mib_stays_free(tmp_path, size_mib, spared_mib):
    disk = Disk(tmp_path)
    disk.have(size_mib, spared_mib)
    with capped(memory_mb=100, cpu_s=20), unused_address() as address:
        with running_agent("--server", address, "--data-dir", tmp_path / "spool", env=disk.environment) as agent:
            agent.line("is full, or nearly")
            assert not spool_files(tmp_path / "spool")
            disk.have(size_mib, spared_mib + 1)
            agent.line("batches are kept in")


@bpf
def test_16_mib_wait_in_memory_and_are_counted_as_dropped_at_the_end(tmp_path):
    disk = Disk(tmp_path)
    disk.have(1000, 0)
    with capped(memory_mb=200, cpu_s=60), unused_address() as address, Relay() as engine:
        engine.intercept = ever_new_models
        flags = "--server", address, "--data-dir", tmp_path / "spool"
        scraping = "--inference-target", engine.address, "--inference-interval=100ms", "--captures=false"
        with running_agent(*flags, *scraping, env=disk.environment) as agent:
            agent.line("the spool is full")
            assert agent.metric(NO_ROOM) and 10 * MIB < agent.metric("spool_memory_bytes") <= 16 * MIB
            agent.process.terminate()
            lost = int(re.search(r"(\d+) batches", agent.line("were never sent"))[1])
        with running_agent(*flags) as agent:
            assert agent.metric('batches_dropped_total{reason="exit"}') == lost


@bpf
def test_a_batch_that_the_disk_keeps_waiting_for_5_s_is_sent_from_memory(tmp_path):
    disk = Disk(tmp_path)
    disk.have()
    with capped_server(tmp_path) as server, running_agent("--server", server.address, env=disk.environment) as agent:
        wait_for(lambda: agent.metric("spool_batches") > 2, "batches")
        assert not agent.metric("batches_accepted_total")
        disk.clock.leap(5)
        assert "sent from memory" in agent.line("too slow to take batches")
        agent.line("is accepting batches")
        disk.have(1000, 1000)


@bpf
def test_past_31_kinds_of_loss_the_rest_are_summed(tmp_path):
    """Each process's ring tells of another error of CUPTI."""
    problem_offset, cupti_failed = 128, 5
    with capped(memory_mb=200, cpu_s=30), unused_address() as address, contextlib.ExitStack() as stack:
        agent = stack.enter_context(running_agent("--server", address, pid=os.getpid()))
        for number in range(1, 41):
            rank = stack.enter_context(piped([BUILD / "tests/standin/gpu-workload", "serve"], environment(tmp_path)))
            launch(rank, 1)
            struct.pack_into("II", Ring(rank.pid).bytes, problem_offset, cupti_failed, number)

        def losses():
            found = re.findall(r"^kernlight_agent_losses_total{(.*)} (.*)", agent.page("/metrics")[1], re.M)
            counted = sum(float(count) for kind, count in found if "CUPTI failed" in kind or "other losses" in kind)
            return counted >= 40 and found

        found = wait_for(losses, "every loss")
    assert len(found) == 32 and "other losses" in found[-1][0]


@bpf
def test_a_report_has_the_32_busiest_of_ten_times_the_processes(tmp_path):
    script = f"read -r _; for n in $(seq 320); do sh -c 'i=0; while [ $i -lt 2000 ]; do " \
             f"i=$((i + 1)); done; exec 0<&3; read -r _' & done; {SHAPES} plain 600"
    clock, (reader, writer) = LeapingClock(tmp_path), os.pipe()
    with capped_server(tmp_path) as server, running("sh", "-c", f"exec 3<&0; {script}", stdin=reader) as shell:
        with running_agent("--server", server.address, "-F", 1999, pid=shell.pid, env=clock.environment) as agent:
            agent.line("sampling at")
            os.write(writer, b"\n")

            def crowded():
                clock.leap(30)
                return [each for each in listed(server)
                        if each["processes_omitted"] > 200 and each["processes"][0]["name"] == "shapes"]

            [entry] = wait_for(crowded, "a report of them all")
    os.close(reader), os.close(writer)
    counts = [process["stacks"] for process in entry["processes"]]
    assert len(counts) == 32 and counts == sorted(counts, reverse=True)


def test_a_reports_id_losses_and_problems_end_at_their_limits(tmp_path):
    with capped_server(tmp_path) as server:
        report(server, id="i" * 64, problems=["p" * 10240], losses=[{"what": "w"}] * 64)
        report(server, 400, id="i" * 65)
        assert "64 losses" in report(server, 413, id="a", losses=[{"what": "w"}] * 65)
        [agent] = listed(server)
    assert (agent["id"], agent["problems"], len(agent["losses"])) == ("i" * 64, ["p" * 1024 + "…"], 64)
