"""OTLP out, where it takes time: retries, large batches, TLS, and a real agent."""

import contextlib

import pytest

from agent_rig import running_agent
from cpu_harness import SHAPES, running
from harness import wait_for
from otlp_collector import ONE, Refusal, both_protocols, collecting, exporting
from recordings import START_MS, batch, sample
from serving import make_certificate, serving


def test_a_large_batch_goes_in_requests_that_grpc_takes_by_default(tmp_path):
    names = [f"{number:x<10000}" for number in range(1, 10)]
    samples = [sample(["main", f"{number}{names[number % 9]}"], number + 1) for number in range(700)]
    with collecting("grpc") as collector, exporting(tmp_path, *collector.flags) as exporter:
        exporter.send([batch(*samples)])
        exporter.wait_until("exported_samples_total", 700)
    assert len(collector.taken) == 3
    arrived = {(event.stack[1].name, event.value) for event in collector.events()}
    assert arrived == {(each["stack"][1], each["value"]) for each in samples}


@both_protocols
def test_a_busy_collector_gets_the_request_again_no_sooner_than_it_asked(tmp_path, protocol):
    busy = Refusal(429, "RESOURCE_EXHAUSTED", "memory is short", 1)
    with collecting(protocol, busy) as collector, exporting(tmp_path, *collector.flags) as exporter:
        exporter.send(ONE)
        exporter.wait_until("exported_samples_total", 1)
    assert [event.value for event in collector.events().elements()] == [7]
    assert collector.moments[1] - collector.moments[0] >= 1
    assert "memory is short" in exporter.log()


def test_what_waited_through_an_outage_arrives_in_order(tmp_path):
    away = Refusal(503, "UNAVAILABLE")
    with collecting("grpc", away) as collector, exporting(tmp_path, *collector.flags) as exporter:
        exporter.send([batch(sample("main", number, START_MS + number)) for number in range(1, 9)])
        exporter.wait_until("exported_samples_total", 8)
    assert [event.value for event in collector.events().elements()] == list(range(1, 9))


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return make_certificate(tmp_path_factory.mktemp("keys"))


@both_protocols
def test_tls_checks_the_collector_and_shows_it_a_certificate(tmp_path, protocol, keys):
    with collecting(protocol, keys=keys) as collector:
        flags = [*collector.flags, "--otlp-cert-file", keys[0], "--otlp-key-file", keys[1]]
        with exporting(tmp_path, *flags) as exporter:
            exporter.send(ONE)
        assert "unknown CA; give that CA's certificate with --otlp-ca-file" in exporter.log()
        with exporting(tmp_path, *collector.flags, "--otlp-ca-file", keys[0]) as exporter:
            exporter.send(ONE)
        assert "--otlp-cert-file" in exporter.log()
        assert not collector.taken
        for trust in ["--otlp-ca-file", keys[0]], ["--otlp-insecure-skip-verify"]:
            with exporting(tmp_path, *flags, *trust) as exporter:
                exporter.send(ONE * 2)
                exporter.wait_until("exported_samples_total", 2)
    assert len(collector.taken) == 4


@contextlib.contextmanager
def busy_agent(folder, server, collector):
    flags = "--server", server.address, "--data-dir", folder / "agent", "--node", "gpu-7", *collector.flags
    with running(SHAPES, "main_exits", 600) as process, running_agent(*flags, pid=process.pid) as agent:
        yield agent


@pytest.mark.bpf
def test_the_agent_exports_just_what_it_uploads(tmp_path):
    with collecting("grpc") as collector, serving("server", "--data-dir", tmp_path / "server") as server:
        with busy_agent(tmp_path, server, collector) as agent:
            wait_for(lambda: any(each.stack[-1].name == "leaf" for each in collector.events()), "a sample")
            wait_for(lambda: agent.metric("otlp_exported_samples_total"), "the metric")
        exported = list(collector.events().elements())
        assert sum(event.value for event in exported) == server.get("labels")["total"]
    assert {dict(event.resource)["host.name"] for event in exported} == {"gpu-7"}


@pytest.mark.bpf
def test_the_server_hears_of_what_a_collector_refused(tmp_path):
    refusals = [Refusal(404, "UNIMPLEMENTED")] * 10_000
    with collecting("http", *refusals) as collector, serving("server", "--data-dir", tmp_path / "server") as server:
        with busy_agent(tmp_path, server, collector) as agent:
            agent.line("service.profilesSupport")
            wait_for(lambda: server.get("status")["batches"], "a batch")
            wait_for(lambda: "samples not exported as OTLP" in str(server.get("losses")), "the loss")
            assert server.get("labels")["total"] > 0
