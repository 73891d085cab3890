"""The limits and times of docs/reference/gpu-metrics.md, inference.md and labels.md."""

import contextlib
import http.server
import json
import os
import queue
import re
import secrets
import threading
import uuid

import pytest

import nvml_rig
from agent_rig import Relay, running_agent, unused_address
from caps import capped, capped_server, descendants
from cpu_harness import SHAPES, new_cgroup, running
from harness import wait_for
from leaping import LeapingClock
from stuck import stuck

pytestmark = pytest.mark.bpf


@pytest.fixture
def clock(tmp_path):
    return LeapingClock(tmp_path)


@contextlib.contextmanager
def exporter(*flags, **options):
    with capped(memory_mb=100, cpu_s=30), running_agent("--metrics-only", *flags, **options) as agent:
        yield agent


def lost(agent, words):
    return sum(map(float, re.findall(rf"^kernlight_agent_losses_total{{.*{words}.*}} (.*)", agent.page("/metrics")[1],
                                     re.M)))


def reading(machine, clock):
    return exporter("--nvml-path", nvml_rig.library(), "--collection-interval", "200ms",
                    env=machine.environment | clock.environment)


def test_nvml_that_is_silent_for_2_minutes_is_started_afresh_once_the_last_has_gone(tmp_path, clock):
    machine = nvml_rig.Machine(tmp_path, 1, nvml_rig.gpu(0))
    with reading(machine, clock) as agent:
        agent.line("reading 1 GPU")
        [child] = descendants(agent.process.pid)
        machine.change({"0/all": "hang"})
        with stuck(child):
            agent.await_batches()
            clock.leap(100)
            agent.await_batches()
            assert "GPU 0 is down" in agent.log() and "hangs for every GPU" not in agent.log()
            clock.leap(21)
            wait_for(lambda: lost(agent, "hangs for every GPU"), "the loss", timeout=15)
            machine.change({"0/all": None})
            clock.leap(600)
            agent.await_batches()
            assert list(descendants(agent.process.pid)) == [child]
        agent.line("GPU 0 answers again")


def test_nvml_that_does_not_start_is_tried_ever_less_often_down_to_once_a_minute(tmp_path, clock):
    """With no bound, the last pause would be 7 minutes."""
    with reading(nvml_rig.Machine(tmp_path, 1, {"init": "!18"}), clock) as agent:
        tries = wait_for(lambda: lost(agent, "version mismatch"), "the first try")
        for _ in range(12):
            clock.leap(60)
            tries = wait_for(lambda: (count := lost(agent, "version mismatch")) > tries and count, "a try", timeout=30)
        agent.await_batches()
        tries = lost(agent, "version mismatch")
        clock.leap(30)
        agent.await_batches()
        assert lost(agent, "version mismatch") == tries


def test_the_time_between_readings_that_are_too_far_apart_is_left_out_of_the_ledger(tmp_path):
    """The process that reads is given no other clock, so this takes its 10.4 s."""
    machine = nvml_rig.Machine(tmp_path, 1, nvml_rig.gpu(0))
    with exporter("--nvml-path", nvml_rig.library(), "--collection-interval", "200ms",
                  env=machine.environment) as agent:
        wait_for(lambda: "gpu_unheld_seconds" in agent.page("/metrics")[1], "two readings")
        machine.change({"0/all": "hang"})
        # The first is missed after 5.2 s, and then one in each 0.2 s or more.
        wait_for(lambda: lost(agent, "GPU readings missed") > 28, "readings to be missed")
        machine.change({"0/all": None})
        assert wait_for(lambda: lost(agent, "left out of the ledger"), "the loss") >= 10


def series(count, models):
    return "".join(f'vllm:num_requests_waiting{{engine="{number}",model_name="m{number % models}"}} 1\n'
                   for number in range(count)).encode()


def gauges(agent, name):
    return dict(re.findall(rf"^kernlight_inference_{name}{{(.*)}} (.*)", agent.page("/metrics")[1], re.M))


def test_a_reply_at_each_limit_is_read_and_one_past_it_is_a_failure():
    long_name = f'vllm:num_requests_waiting{{model_name="{"n" * 1270}"}} 1\n'.encode()
    replies = {"/most": series(16384, 1), "/more": series(16385, 1), "/models": series(4096, 4096),
               "/more-models": series(4097, 4097), "/long": long_name}
    with Relay() as engine:
        engine.intercept = lambda path, _: (200, {}, replies[path])
        with exporter(*(f"--inference-target={engine.address}{path}" for path in replies)) as agent:
            ups = wait_for(lambda: len(found := gauges(agent, "up")) == len(replies) and found, "each to be asked")
            queued = gauges(agent, "requests_queued")
            assert agent.log().count("over the limit of 16384 series, or of 4096") == 2
    assert {re.search(r'(/[\w-]+)"', labels)[1] for labels, up in ups.items() if up == "0"} == {"/more", "/more-models"}
    assert len(queued) == 4098 and "16384" in queued.values()
    assert any(f'model="{"n" * 127}"' in labels for labels in queued)


def test_a_reply_may_take_5_s_and_a_server_that_never_answers_is_asked_once_a_minute(clock):
    """With no bound, the last pause would be over 5 minutes."""
    asked, may_answer = [], threading.Event()
    with Relay() as engine:
        engine.intercept = lambda *_: asked.append(1) or may_answer.wait(120) and (200, {}, b"<html>\n")
        with exporter("--inference-target", engine.address, env=clock.environment) as agent:
            wait_for(lambda: asked, "the first request")
            clock.leap(5)
            wait_for(lambda: "cannot read the inference server" in agent.log(), "it to be given up", timeout=20)
            may_answer.set()
            for count in range(2, 8):
                agent.await_batches(2)
                clock.leap(60)
                wait_for(lambda: len(asked) >= count, f"request {count}", timeout=30)
            agent.await_batches(2)
            clock.leap(30)
            agent.await_batches(12)
            assert len(asked) == 7


class Watching(http.server.BaseHTTPRequestHandler):
    """Kubernetes' API, as far as a watch on pods goes."""

    def do_GET(self):
        self.send_response_only(200)
        self.end_headers()
        with contextlib.suppress(OSError):
            if "watch=true" not in self.path:
                return self.wfile.write(b"{}")
            while event := self.server.events.get():
                self.wfile.write(json.dumps(event).encode() + b"\n")


@contextlib.contextmanager
def cluster():
    """Gives the flags for an agent, and a function that sends it an event."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Watching) as api:
        api.events = queue.Queue()
        threading.Thread(target=api.serve_forever, args=(0.01,), daemon=True).start()
        yield (("--node", "n", "--kube-api", f"http://127.0.0.1:{api.server_port}"),
               lambda kind, pod: api.events.put({"type": kind, "object": pod}))
        api.events.put(None)
        api.shutdown()


def pod(uid, containers=(), **metadata):
    return {"metadata": {"uid": str(uid), "name": "p", "resourceVersion": "1", **metadata},
            "spec": {"containers": [{"name": name} for name in containers]},
            "status": {"containerStatuses": [{"name": name, "containerID": f"containerd://{containers[name]}"}
                                             for name in containers]}}


def test_pods_past_4096_are_counted_and_one_that_has_gone_is_kept_for_a_minute(clock):
    with cluster() as (flags, tell), exporter(*flags, env=clock.environment) as agent:
        for number in range(5000):
            tell("ADDED", pod(number))
        wait_for(lambda: agent.metric("pods_refused_total") == 5000 - 4096, "the pods")
        tell("DELETED", pod(0))
        for events, seconds in (1, 0), (2, 40):
            clock.leap(seconds)
            tell("MODIFIED", pod(1, dict.fromkeys(map(str, range(65)), "")))
            wait_for(lambda: agent.metric("pod_containers_refused_total") == events, "the event")
            assert agent.metric("pods") == 4096
        clock.leap(21)
        tell("MODIFIED", pod(1))
        wait_for(lambda: agent.metric("pods") == 4095, "the pod to be forgotten")


def test_a_pod_of_over_4_mib_is_a_problem():
    with cluster() as (flags, tell), exporter(*flags) as agent:
        tell("ADDED", pod(1, annotations={"a": "x" * ((4 << 20) - 1000)}))
        tell("ADDED", pod(2, annotations={"a": "x" * (40 << 20)}))
        assert "new pods get no labels" in agent.line("over the limit of 4 MiB")
        assert agent.metric("pods") == 1 and agent.metric("pod_watch_failures_total")


def test_an_api_server_that_is_away_is_tried_within_15_s(clock):
    """With no bound, the last pause would be a minute or more."""
    with unused_address() as address, exporter("--kube-api", f"http://{address}", env=clock.environment) as agent:
        for tries in range(1, 12):
            wait_for(lambda: agent.metric("pod_watch_failures_total") >= tries, f"try {tries}", timeout=25)
            clock.leap(15)


def test_containers_past_64_have_their_pods_labels_and_no_name(tmp_path):
    uid, containers = uuid.uuid4(), {f"c{number}": secrets.token_hex(32) for number in range(640)}
    with capped_server(tmp_path) as server, cluster() as (flags, tell), contextlib.ExitStack() as stack:
        tell("ADDED", pod(uid, containers))
        flags += "--server", server.address, "-F", 99
        agent = stack.enter_context(running_agent(*flags, pid=os.getpid()))
        wait_for(lambda: agent.metric("pod_containers_refused_total") == 640 - 64, "the pod")
        stack.enter_context(new_cgroup(f"pod{uid}"))
        for name in "c63", "c64":
            cgroup = stack.enter_context(new_cgroup(f"pod{uid}/{containers[name]}"))
            joining = f"echo $$ >{cgroup}/cgroup.procs; exec {SHAPES} plain 600"
            stack.enter_context(running("sh", "-c", joining))

        def labels(name):
            where = f'{{container_id="{containers[name]}"}}'
            return {each["name"]: each["values"][0]["value"] for each in server.get("labels", where=where)["labels"]}

        wait_for(lambda: server.get("status")["batches"] and labels("c63") and labels("c64"), "samples of both")
        assert labels("c63")["container"] == "c63" and "container" not in labels("c64") and labels("c64")["pod"] == "p"
