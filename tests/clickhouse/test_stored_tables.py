"""The tables that each release made in ClickHouse are read whole. tests/system/test_stored.py has the rest."""

import pytest

import clickhouse_rig
from serving import serving
from stored_cases import ARCHIVES, FOR_EVER, assert_whole_and_takes_more, unpack


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_samples_points_losses_and_a_token(archive, tmp_path):
    old = unpack(archive, tmp_path / "old")
    with clickhouse_rig.debian_server(tmp_path / "node") as node:
        node.sql("CREATE DATABASE stored")
        for statement in sorted((old.folder / "clickhouse").glob("*.sql")):
            node.sql(statement.read_text())
        for rows in (old.folder / "clickhouse").glob("*.tsv"):
            node.sql(f"INSERT INTO stored.{rows.stem} FORMAT TSV\n{rows.read_text()}")
        node.pass_time(max(old.clickhouse["now_s"] - node.now_s(), 0))
        with serving("server", "--data-dir", tmp_path / "data", *node.flags("stored"), *FOR_EVER) as server:
            server.get("status", status=401)
            server.token = old.clickhouse["token"]
            assert_whole_and_takes_more(server, old)
