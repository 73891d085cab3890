"""The agent at its stated limits, and with ten times its usual load."""

import pytest

from agent_rig import fill_spool, made_up_batch, running_agent, spool_files
from caps import capped
from harness import folded, total, wait_for
from serving import serving


@pytest.mark.bpf
def test_the_backlog_of_an_outage_of_hours_arrives_whole(tmp_path):
    count = 1000
    fill_spool(spool := tmp_path / "spool", [made_up_batch("backlog", 1 + number) for number in range(count)])
    last = spool_files(spool)[-1]
    with capped(memory_mb=100, cpu_s=20), serving("server", "--data-dir", tmp_path / "data") as server:
        with running_agent("--server", server.address, "--data-dir", spool):
            wait_for(lambda: not last.exists(), "the backlog to be sent", timeout=300)
        assert total(folded("--server", server.address), "backlog") == count * (count + 1) // 2
