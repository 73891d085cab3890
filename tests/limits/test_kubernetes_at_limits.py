"""The webhook, the init container and `doctor -n` at their stated limits, with stand-ins for the cluster."""

import contextlib
import http.server
import json
import os
import shutil
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from admission import pod, variables, verdict, webhook
from caps import capped
from capture_rig import finish, running
from harness import BUILD, KERNLIGHT, kernlight
from leaping import LeapingClock
from serving import make_certificate

# Answers from the file named as the first word that has one, and notes each call.
KUBECTL = """#!/bin/sh
cd "$(dirname "$0")" && echo "$*" >>calls
for word; do
    [ -e "answer-$word" ] && exec cat "answer-$word"
done
case "$*" in *--output=json*) echo '{"items": []}' ;; esac
"""


@pytest.fixture(autouse=True)
def caps():
    with capped(memory_mb=200, cpu_s=30):
        yield


def test_a_setting_may_have_16_kib_or_128_items_and_a_container_needs_32_mib(tmp_path):
    def is_injected(key, value):
        return verdict(hook.admit(pod(annotations={f"kernlight/{key}": value}))).startswith("injected")

    with webhook(tmp_path) as hook:
        for more, fits in (0, True), (1, False):
            assert is_injected("logPath", "/" + "x" * (16383 + more)) == fits
            assert is_injected("containers", json.dumps(["main"] * (128 + more))) == fits
            assert is_injected("env", json.dumps({f"V{number}": "x" for number in range(128 + more)})) == fits
            small = pod(container={"resources": {"limits": {"memory": str((32 << 20) - more)}}})
            assert verdict(hook.admit(small)).startswith("injected") == fits


def test_a_review_may_have_8_mib_and_the_settings_file_1(tmp_path):
    with webhook(tmp_path) as hook:
        statuses = [hook.server.request("POST", "/mutate", b" " * size).status for size in (8 << 20, (8 << 20) + 1)]
        assert statuses == [400, 413]
        for size, image in (1 << 20, "fits"), ((1 << 20) + 1, "too-long"):
            hook.settings_file.write_text(f"image: {image}\n".ljust(size, "#"))
            assert hook.admit(pod())["spec"]["initContainers"][0]["image"] == "fits"
        assert "the last good ones stay" in hook.server.log()


def test_a_ca_for_pods_may_have_64_kib(tmp_path):
    one = make_certificate(tmp_path)[0].read_text()
    (bundle := tmp_path / "bundle").write_text(one * (65536 // len(one)))
    flags = "--server", "https://127.0.0.1:1", "--ca-file", bundle
    with webhook(tmp_path, "image: k", *flags) as hook:
        assert "KERNLIGHT_CA_FILE" in variables(hook.admit(pod()))
    bundle.write_text(one * (65536 // len(one) + 1))
    with pytest.raises(AssertionError, match="limit of 64 KiB"), webhook(tmp_path, "image: k", *flags):
        pass


@pytest.mark.clocked
def test_eight_reviews_are_answered_at_once_and_the_api_server_has_a_second_and_a_half(tmp_path):
    asked, over = [], threading.Event()

    class Silent(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(time.monotonic())
            over.wait()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Silent, False) as api, ThreadPoolExecutor(13) as pool:
        api.request_queue_size = 16
        api.server_bind(), api.server_activate()
        pool.submit(api.serve_forever, 0.01)
        with contextlib.ExitStack() as stack:
            stack.callback(api.shutdown), stack.callback(over.set)
            flags = "--kube-api", f"http://127.0.0.1:{api.server_port}"
            hook = stack.enter_context(webhook(tmp_path, "image: k", *flags))
            for each in pool.map(hook.admit, [pod()] * 12):
                assert "did not answer in time" in verdict(each) and "initContainers" not in each["spec"]
    after_s = [each - asked[0] for each in asked]
    assert max(after_s[:8]) < 1 < min(after_s[8:]) < 3


@pytest.mark.clocked
def test_the_init_container_waits_2_seconds_for_an_agent(tmp_path):
    for folder in "bin", "lib/kernlight/runtime", "share/doc/kernlight/licences/common-licenses":
        (tmp_path / folder).mkdir(parents=True)
    shutil.copy(BUILD / "libkernlight.so", tmp_path / "lib/kernlight")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        flags = "--agent-address", "%s:%d" % silent.getsockname()
        command = shutil.copy(KERNLIGHT, tmp_path / "bin"), "prepare-pod", tmp_path / "volume", *flags
        silent.settimeout(60)
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as init, silent.accept()[0]:
            start_s = time.monotonic()
            assert "for want of an agent" in finish(init)[1] and 1 < time.monotonic() - start_s < 4


class Kubectl:
    def __init__(self, folder):
        self.folder, self.environment = folder, {"PATH": f"{folder}:{os.environ['PATH']}"}
        (folder / "kubectl").write_text(KUBECTL)
        (folder / "kubectl").chmod(0o755)

    def lists(self, kinds, items):
        (self.folder / f"answer-{kinds}").write_text(json.dumps({"items": items}))

    def calls(self, *words):
        return [line for line in (self.folder / "calls").read_text().splitlines() if all(map(line.count, words))]


def part_of_install(kind, component, name, **fields):
    labels = {"app.kubernetes.io/component": component, "app.kubernetes.io/instance": "kernlight"}
    return {"kind": kind, "metadata": {"name": name, "labels": labels}, **fields}


def test_doctor_asks_32_agents_and_16_pods_and_reads_50_namespaces(tmp_path):
    ready = {"conditions": [{"type": "Ready", "status": "True"}], "containerStatuses": [{"state": {"running": {}}}]}
    with_bucket = {"containers": [{"name": "server", "args": ["--storage-config=file"]}]}
    unmatched = {"nodeName": "bare", "containers": [{"env": [{"name": "KERNLIGHT_INCLUDE", "value": "x"}]}]}
    entry = {"clientConfig": {"service": {"namespace": "own"}}, "namespaceSelector": {"matchLabels": {"on": "enabled"}}}
    kubectl = Kubectl(tmp_path)
    kubectl.lists("daemonsets,deployments,pods", [
        part_of_install("Deployment", "webhook", "webhook"),
        part_of_install("Pod", "server", "server", spec=with_bucket, status=ready),
        *(part_of_install("Pod", "agent", f"agent-{number}", status=ready) for number in range(320))])
    kubectl.lists("mutatingwebhookconfigurations", [{"webhooks": [entry]}])
    kubectl.lists("namespaces", [{"metadata": {"name": f"n{number}"}} for number in range(500)])
    kubectl.lists("pods", [{"metadata": {"name": f"p{number}", "namespace": "n0", "annotations": {
        "kernlight/injection": "injected: main"}}, "spec": unmatched} for number in range(160)])
    shown = kernlight("doctor", "-n", "own", status=1, env=kubectl.environment).stdout
    assert "asked 32 of 320 agents" in shown and len(kubectl.calls("proxy/metrics")) == 32
    assert "only the first 50 labelled namespaces" in shown and len(kubectl.calls("get", "pods --field")) == 50
    assert "only 16 were asked" in shown and len(kubectl.calls("exec")) == 16
    assert kubectl.calls("logs pod/server", "--since=10m", "--tail=200")


def test_kubectl_has_2_minutes_and_may_print_256_mib(tmp_path):
    kubectl, clock = Kubectl(tmp_path), LeapingClock(tmp_path)
    os.mkfifo(answer := tmp_path / "answer-daemonsets,deployments,pods")
    for seconds, words in (110, "not installed"), (120, "took too long"):
        with running("doctor", "-n", "own", env={**clock.environment, **kubectl.environment}) as doctor:
            with open(answer, "w") as pipe:
                clock.leap(seconds)
                if seconds < 120:
                    pipe.write('{"items": []}')
                    pipe.close()
                assert words in finish(doctor, status=1)[1]
    answer.unlink()
    answer.touch()
    os.truncate(answer, (256 << 20) + 1)
    assert "256 MiB" in kernlight("doctor", "-n", "own", status=1, env=kubectl.environment).stderr
