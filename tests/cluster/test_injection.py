"""Injection by the chart's webhook into a namespace at the `restricted` level. The tests run in this order."""

import json
import shutil

import pytest

from clusters import RESTRICTED, pod_spec, run
from harness import parse_folded, total, wait_for
from releases import installed

NAMESPACE = "injected"
SHIM = "/kernlight/lib/kernlight/libkernlight-preload.so"
VALUES = {
    "agent": {"extraArgs": ["--batch-interval=1s"]},
    "injection": {"env": {"LEVEL": "values", "FROM_VALUES": 1000000}},
}
TRAIN = """
from ctypes import CDLL, addressof, byref, c_int64, c_void_p
cuda, module, kernel, duration_ns = CDLL("libcuda.so.1"), c_void_p(), c_void_p(), c_int64(20_000_000)
def train_step():
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, (c_void_p * 1)(addressof(duration_ns)), None)
    cuda.cuCtxSynchronize()
cuda.cuInit(0)
cuda.cuModuleLoadData(byref(module), b"")
cuda.cuModuleGetFunction(byref(kernel), module, b"gemm")
print("started", flush=True)
while True:
    train_step()
"""


@pytest.fixture(scope="module")
def release(cluster, image):
    with installed(cluster, "injector", VALUES) as release:
        labels = {"kernlight/profile": "enabled", "pod-security.kubernetes.io/enforce": "restricted"}
        cluster.make_namespace(NAMESPACE, labels)
        data = {"env": "{LEVEL: namespace, FROM_NAMESPACE: 007}", "injectionMatch": "train_step"}
        own = config_map("own", {"LD_PRELOAD": "libm.so.6"})
        cluster.apply(NAMESPACE, config_map("kernlight-injection", data), own)
        release.await_ready("server", "webhook", "agent")
        wait_for(lambda: verdict(dry_run(cluster)).endswith("has an agent"), "the webhook, and its token")
        yield release
        cluster.kubectl("delete", "namespace", NAMESPACE, "--wait=false")


def config_map(name, data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def dry_run(cluster, **metadata):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "p-", **metadata}, "spec": pod_spec("true")}
    flags = "-n", NAMESPACE, "--dry-run=server", "-o", "json", "-f", "-"
    return json.loads(cluster.kubectl("create", *flags, input=json.dumps(pod)))


def verdict(pod):
    return pod["metadata"].get("annotations", {}).get("kernlight/injection", "")


def logs(cluster, pod, container="main"):
    return cluster.kubectl("logs", "-n", NAMESPACE, pod, "-c", container, status=None)


def preloading(name, key, **source):
    """A container that shows what it has loaded, with an LD_PRELOAD that only the kubelet can read."""
    env = [{"name": "LD_PRELOAD", "valueFrom": {"configMapKeyRef": {"name": "own", "key": key, **source}}}]
    return pod_spec("cat", "/proc/self/maps", name=name, env=env)["containers"]


def test_a_pod_can_opt_out_and_a_bad_setting_blocks_nothing(cluster, release):
    for metadata, reason in [({"labels": {"kernlight/profile": "disabled"}}, "the pod's label"),
                             ({"annotations": {"kernlight/injectionMatch": "("}}, "not a PCRE2 pattern")]:
        pod = dry_run(cluster, **metadata)
        assert "initContainers" not in pod["spec"] and reason in verdict(pod)
    twice = dry_run(cluster, labels={"kernlight/profile": "enabled"})
    assert len(twice["spec"]["initContainers"]) == 1 and verdict(twice).startswith("injected")


def test_a_job_completes_with_its_settings_and_its_own_preloads(cluster, release):
    spec = {**pod_spec("env"), "restartPolicy": "Never"}
    spec["containers"] += preloading("kept", "LD_PRELOAD") + preloading("unset", "absent", optional=True)
    spec["containers"] += pod_spec("cat", "/proc/self/maps", name="unseen", envFrom=[{"configMapRef": {"name": "own"}}],
                                   securityContext={**RESTRICTED, "readOnlyRootFilesystem": True})["containers"]
    metadata = {"annotations": {"kernlight/env": "{LEVEL: pod, ODD: '$(HOSTNAME) $$ $(LEVEL)$'}"}}
    cluster.apply(NAMESPACE, {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "once"},
                              "spec": {"template": {"metadata": metadata, "spec": spec}}})
    cluster.kubectl("wait", "-n", NAMESPACE, "job/once", "--for=condition=Complete", "--timeout=120s")
    env = dict(line.split("=", 1) for line in logs(cluster, "job/once").splitlines())
    expected = {"LEVEL": "pod", "FROM_NAMESPACE": "007", "FROM_VALUES": "1000000", "ODD": "$(HOSTNAME) $$ $(LEVEL)$",
                "KERNLIGHT_INCLUDE": "train_step"}
    assert {name: env[name] for name in expected} == expected
    for container in "kept", "unset", "unseen":
        loaded = logs(cluster, "job/once", container)
        assert SHIM in loaded and ("libm.so.6" in loaded) == (container != "unset") and "ERROR" not in loaded
    [pod] = cluster.get("pods", "-n", NAMESPACE, "-l", "job-name=once")["items"]
    assert pod["status"]["qosClass"] == "BestEffort"
    assert not any(release.token(scope) in json.dumps(pod) for scope in ("write", "read", "admin"))


@pytest.mark.skipif(not shutil.which("musl-gcc"), reason="needs musl-gcc")
def test_a_musl_container_runs_as_if_unlabelled(cluster, release, tmp_path):
    (tmp_path / "lib").mkdir()
    shutil.copy("/lib/ld-musl-x86_64.so.1", tmp_path / "lib")
    source = '#include <stdio.h>\nint main(void) { puts("hello"); return 7; }'
    run("musl-gcc", "-xc", "-", "-o", tmp_path / "hello", input=source)
    tmp_path.chmod(0o755)
    cluster.pack("localhost/musl:1", tmp_path)
    cluster.make_pod(NAMESPACE, "musl", {**pod_spec("/hello", image="localhost/musl:1"), "restartPolicy": "Never"})
    cluster.await_phase(NAMESPACE, "musl", "Failed")
    pod = cluster.get("pod", "-n", NAMESPACE, "musl")
    assert verdict(pod).startswith("injected") and logs(cluster, "musl") == "hello\n"
    assert pod["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"] == 7


def train(cluster, name, **container):
    [pod] = cluster.make_deployment(NAMESPACE, name, pod_spec("python3", "-c", TRAIN, **container))
    wait_for(lambda: "started" in logs(cluster, pod), "the trainer")
    return pod, f'{{namespace="{NAMESPACE}",pod="{pod}",container="main",workload="{name}",job="{name}",node="node-1"}}'


def test_the_nodes_agent_reads_the_ring(cluster, release):
    pod, where = train(cluster, "watched")
    assert total(release.await_stacks(where, "--type", "gpu", holding="gemm"), "train_step", "gemm")
    assert "the node has an agent" in logs(cluster, pod, "kernlight")
    cluster.kubectl("delete", "-n", NAMESPACE, "deployment/watched", "--wait=false")


def test_beside_an_agent_a_reader_writes_its_file_and_then_gives_way(cluster, release):
    env = [{"name": "KERNLIGHT_PROFILE_ARGS", "value": "--duration 1 -o /tmp/auto_{UID}"}]
    pod, where = train(cluster, "filing", env=env)
    release.await_stacks(where, "--type", "gpu", holding="gemm")
    query = "/kernlight/bin/kernlight query /tmp/auto_*.klight --type gpu --format folded"
    written = cluster.kubectl("exec", "-n", NAMESPACE, pod, "--", "sh", "-c", query)
    assert total(parse_folded(written), "train_step", "gemm")
    cluster.kubectl("delete", "-n", NAMESPACE, "deployment/filing", "--wait=false")


def test_without_an_agent_a_reader_in_the_pod_does(cluster, release, tmp_path):
    release.kubectl("delete", "daemonset/kernlight-agent", "--cascade=foreground")
    _, where = train(cluster, "alone")
    release.kernlight("capture", "--where", where, "--duration", "2s", "--output-dir", tmp_path)
    cluster.kubectl("delete", "-n", NAMESPACE, "deployment/alone", "--wait=false")
    result = cluster.kernlight("query", *tmp_path.rglob("*.klight"), "--type", "gpu", "--format", "folded")
    assert total(parse_folded(result.stdout), "train_step", "gemm")


def test_a_webhook_that_is_down_blocks_no_pod(cluster, release):
    release.kubectl("delete", "deployment/kernlight-webhook")
    wait_for(lambda: not verdict(dry_run(cluster)), "a pod that is admitted as it is")
