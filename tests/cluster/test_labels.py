"""Pods' labels, from an agent on the node whose way to the API server can be cut."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from clusters import NODE, RIG, pod_spec
from harness import KERNLIGHT, parse_folded, total, wait_for

SERVER, RELAY_PORT, HEALTH = "127.0.0.1:17070", 17443, "127.0.0.1:17071"
SPIN = """
import sys, time
def spin_here():
    while time.process_time() < float(sys.argv[1]):
        pass
spin_here()
time.sleep(float(sys.argv[2]))
"""
# A young cluster remembers every version of its pods. That of a kind which is added later gives a real 410.
LATECOMERS = {"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
              "metadata": {"name": "latecomers.rig.test"},
              "spec": {"group": "rig.test", "scope": "Cluster", "names": {"plural": "latecomers", "kind": "Latecomer"},
                       "versions": [{"name": "v1", "served": True, "storage": True,
                                     "schema": {"openAPIV3Schema": {"type": "object"}}}]}}


def spinner(lives_on=True, **container):
    return pod_spec("python3", "-c", SPIN, "0.4", "3600" if lives_on else "0", **container)


@contextlib.contextmanager
def relay(cluster, *path):
    script = Path(__file__).with_name("relay.py")
    command = [RIG, "run", cluster.folder, sys.executable, script, str(RELAY_PORT), cluster.folder / "tls.crt", *path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"listening\n"
            yield
        finally:
            process.kill()


class Agent:
    def __init__(self, cluster, folder):
        self.cluster, self.token_file, self.log = cluster, folder / "token", folder / "log"

    def use_account(self, name):
        self.token_file.write_text(self.cluster.kubectl("create", "token", "-n", "labels", name))

    def fetch(self, url):
        return self.cluster.run("curl", "-sf", url, status=None).stdout

    def metric(self, name):
        lines = (line.split() for line in self.fetch(f"{HEALTH}/metrics").splitlines())
        return next((float(words[1]) for words in lines if words[0] == f"kernlight_agent_{name}"), None)

    def problems(self):
        return self.fetch(f"{SERVER}/api/v1/agents")

    def await_spinning(self, **labels):
        """Until the process's samples are there, and every one of them has all these labels."""

        def spun(labels):
            where = "{" + ",".join(f'{key}="{value}"' for key, value in labels.items()) + "}"
            flags = "--server", SERVER, "--where", where, "--format", "folded"
            return total(parse_folded(self.cluster.kernlight("query", *flags, status=None).stdout), "spin_here")

        wait_for(lambda: spun(labels), f"samples with {labels}")
        return spun


@pytest.fixture(scope="module")
def agent(cluster, tmp_path_factory):
    folder = tmp_path_factory.mktemp("labels")
    agent = Agent(cluster, folder)
    cluster.make_namespace("labels")
    rbac = {"apiVersion": "rbac.authorization.k8s.io/v1", "metadata": {"name": "labels"}}
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["watch"]},
             {"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]},
             {"apiGroups": ["rig.test"], "resources": ["latecomers"], "verbs": ["watch"]}]
    cluster.apply("labels", LATECOMERS, {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "agent"}},
                  {**rbac, "kind": "ClusterRole", "rules": rules},
                  {**rbac, "kind": "ClusterRoleBinding",
                   "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "labels"},
                   "subjects": [{"kind": "ServiceAccount", "name": "agent", "namespace": "labels"}]})
    agent.use_account("agent")
    flags = ["--listen", SERVER, "--http-address", HEALTH, "--data-dir", folder / "data", "--node", NODE, "-F", "99",
             "--batch-interval", "500ms", "--log-level", "debug",
             "--kube-api", f"http://127.0.0.1:{RELAY_PORT}",
             "--kube-token-file", agent.token_file, "--pod-label", "app.kubernetes.io/name,app=team"]
    with agent.log.open("w") as log, contextlib.ExitStack() as agent.connection:
        agent.connection.enter_context(relay(cluster))
        with subprocess.Popen([RIG, "node", cluster.folder, KERNLIGHT, "up", *flags], stderr=log) as entry:
            try:
                wait_for(lambda: entry.poll() is not None or agent.metric("pods") is not None, "the agent")
                assert entry.poll() is None, agent.log.read_text()
                yield agent
            finally:
                for child in Path(f"/proc/{entry.pid}/task/{entry.pid}/children").read_text().split():
                    os.kill(int(child), signal.SIGTERM)
                cluster.kubectl("delete", "namespace/labels", "clusterrole/labels", "clusterrolebinding/labels",
                                "--wait=false")
    assert entry.returncode == 0, agent.log.read_text()


def test_pods_are_named_with_their_workloads_however_briefly_they_live(cluster, agent):
    named = spinner(lives_on=False, env=[{"name": "KERNLIGHT_JOB", "value": "llama"}], name="brief")
    template = {"metadata": {"labels": {"app.kubernetes.io/name": "etl"}}, "spec": {**named, "restartPolicy": "Never"}}
    cluster.apply("labels", {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"},
                             "spec": {"template": template, "ttlSecondsAfterFinished": 0}})
    job = {"spec": {"template": {"spec": {**spinner(), "restartPolicy": "Never"}}}}
    cluster.apply("labels", {"apiVersion": "batch/v1", "kind": "CronJob", "metadata": {"name": "nightly"},
                             "spec": {"schedule": "@daily", "jobTemplate": job}})
    # The controller makes up for a missed run at once.
    missed = {"status": {"lastScheduleTime": time.strftime("%FT%TZ", time.gmtime(time.time() - 2 * 86400))}}
    cluster.kubectl("patch", "-n", "labels", "cronjob/nightly", "--subresource=status", "-p", json.dumps(missed))
    [pod] = cluster.make_deployment("labels", "web-api", spinner())
    agent.await_spinning(namespace="labels", pod=pod, container="main", workload="web-api",
                         workload_kind="Deployment", job="web-api", team="web-api")
    agent.await_spinning(workload="nightly", workload_kind="CronJob")
    spun = agent.await_spinning(namespace="labels", container="brief", workload="once", workload_kind="Job",
                                job="llama", app_kubernetes_io_name="etl")
    assert spun({"job": "llama", "pod": ""}) == spun({"job": "llama", "container": ""}) == 0


def test_a_capture_selects_by_the_same_labels(cluster, agent, tmp_path):
    cluster.make_pod("labels", "chosen", pod_spec("python3", "-c", SPIN, "3600", "0"))
    agent.await_spinning(pod="chosen", workload="chosen", workload_kind="Pod")
    where = '{namespace="labels",job="chosen",container="main"}'
    cluster.kernlight("capture", "--server", SERVER, "--where", where, "--duration", "1s", "--output-dir", tmp_path)
    cluster.kubectl("delete", "pod", "-n", "labels", "chosen", "--wait=false")
    [path] = tmp_path.rglob("*.klight")
    result = cluster.kernlight("query", path, "--where", '{pod="chosen"}', "--format", "folded")
    assert total(parse_folded(result.stdout), "spin_here")


def test_the_watch_outlasts_an_outage_a_change_of_token_and_410_gone(cluster, agent):
    cluster.make_pod("labels", "before", pod_spec("sleep", "3600"))
    cluster.get("latecomers")
    cluster.await_phase("labels", "before", "Running")
    agent.use_account("default")
    agent.connection.close()
    wait_for(lambda: "new pods get no labels" in agent.problems(), "the outage among the problems")
    cluster.kubectl("exec", "-n", "labels", "before", "--", *spinner(lives_on=False)["containers"][0]["command"])
    agent.await_spinning(pod="before", container="main")

    cluster.make_pod("labels", "during", pod_spec("sleep", "3600"))
    agent.connection.enter_context(relay(cluster))
    wait_for(lambda: "cannot watch resource" in agent.log.read_text(), "the refusal of a token with no rights")
    agent.use_account("agent")
    agent.connection.close()
    agent.connection.enter_context(relay(cluster, "/apis/rig.test/v1/latecomers?watch=true&resourceVersion=1"))
    wait_for(lambda: "answered 410" in agent.log.read_text() and agent.metric("pod_watch_up"), "a watch after 410")
    cluster.await_phase("labels", "during", "Running")
    cluster.kubectl("exec", "-n", "labels", "during", "--", *spinner(lives_on=False)["containers"][0]["command"])
    agent.await_spinning(pod="during", container="main")
    assert agent.metric('problem{problem="kubernetes"}') == 0


def test_a_wrong_node_name_is_a_problem(cluster, agent, tmp_path):
    """The cgroup does not exist, so that the agent ends as soon as it has looked."""
    flags = ["--kube-api", "https://127.0.0.1:6443", "--kube-ca-file", cluster.folder / "tls.crt", "--node", "node-2",
             "--kube-token-file", agent.token_file, "--cgroup", tmp_path / "none", "--server", SERVER]
    assert "the cluster has no node 'node-2'" in cluster.kernlight("agent", *flags, status=None).stderr
