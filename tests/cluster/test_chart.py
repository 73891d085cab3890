"""One install of the chart, from its first profile to its removal. The last two tests must stay last."""

import json
import stat

import pytest

from clusters import NODE, pod_spec
from harness import total, wait_for
from releases import installed

VALUES = {"agent": {"labels": {"cluster": "rig"}, "podLabels": ["app"]}}
SPIN = """
import time
def spin_here(zeros):
    for _ in range(2000):
        zeros.read(1 << 20)
def outer():
    while True:
        print(time.process_time(), flush=True)
        spin_here(open("/dev/zero", "rb"))
outer()
"""


@pytest.fixture(scope="module")
def release(cluster, image):
    with installed(cluster, "chart", VALUES) as release:
        release.await_ready("server", "agent")
        yield release


@pytest.fixture(scope="module")
def spinner(cluster, release):
    """The name of a Python pod that has run, as another user than the agent, until the server had its stacks.

    The wait is taken by the pod's CPU time, which is the clock's unless the machine stalls.
    """
    cluster.make_namespace("shop")
    [pod] = cluster.make_deployment("shop", "spinner", pod_spec("python3", "-c", SPIN))
    try:
        release.await_stacks(f'{{pod="{pod}"}}', holding="read_zero_[k]")
        release.first_profile_seconds = float(cluster.kubectl("logs", "-n", "shop", pod, "--tail=1"))
    finally:
        cluster.kubectl("delete", "namespace", "shop", "--wait=false")
    return pod


def test_a_python_pod_has_whole_stacks_under_its_namespace_pod_and_workload(release, spinner):
    where = f'{{namespace="shop", pod="{spinner}", workload="spinner", app="spinner", cluster="rig", node="{NODE}"}}'
    assert total(release.folded(where), "Py_BytesMain", "outer", "spin_here", "read_zero_[k]")
    assert "spin_here" in release.kernlight("query", "--where", where, "--format", "svg").stdout


def test_with_the_default_interval_they_come_within_30_seconds(release, spinner):
    assert 0 < release.first_profile_seconds < 30


def test_the_libraries_are_on_the_host_for_every_user(cluster, release):
    for name in "libkernlight.so", "libkernlight-preload.so":
        path = cluster.node_var_lib / "kernlight/lib" / name
        assert path.read_bytes().startswith(b"\x7fELF") and path.stat().st_mode & stat.S_IROTH


def test_only_the_server_has_a_token_that_reads(release):
    for component in "agent", "webhook":
        spec = json.dumps(release.pods(component)[0]["spec"])
        assert "write-token" in spec and "admin-token" not in spec and "read-token" not in spec
    assert "scope" in release.kernlight("query", scope="write", status=1).stderr
    assert "scope" in release.kernlight("token", "list", scope="read", status=1).stderr
    release.kernlight("token", "list", scope="admin")


def test_the_agent_may_do_no_more_than_watch_pods_and_get_nodes(release):
    def rights(account):
        listed = release.kubectl("auth", "can-i", "--list", f"--as=system:serviceaccount:chart:{account}")
        return {" ".join(line.split()) for line in listed.splitlines()}

    assert rights("kernlight-agent") - rights("default") == {"pods [] [] [watch]", "nodes [] [] [get]"}


def test_the_notes_give_a_command_that_prints_the_token(cluster, release):
    [command] = [line for line in release.notes.splitlines() if "get secret" in line]
    assert cluster.run("sh", "-c", command).stdout == release.token("read")
    assert "pod-security.kubernetes.io/enforce=privileged" in release.notes


def test_after_autoconfigure_commands_forward_the_port_themselves(cluster, release):
    cluster.kernlight("autoconfigure", "-n", "chart")
    assert release.token("admin") not in (cluster.folder / "config/kernlight/client.json").read_text()
    assert NODE in cluster.kernlight("doctor", "--agents").stdout
    wait_for(lambda: "kubelet;" in cluster.kernlight("query", "--format", "folded").stdout, "a sample of the kubelet")
    listening = "ss", "--no-header", "--listening", "--tcp", "--processes"
    wait_for(lambda: "kubectl" not in cluster.run(*listening).stdout, "kubectl to end with the command")
    assert "not installed" in cluster.kernlight("autoconfigure", "-n", "default", status=1).stderr
    assert "absent" in cluster.kernlight("autoconfigure", "-n", "chart", "--context", "absent", status=1).stderr
    assert "namespace chart" in cluster.kernlight("configure").stdout


def test_the_served_manifest_starts_agents_that_send_to_its_project(cluster, release, image):
    url = f"{release.url()}/api/manifests.yaml?image={image}&project=plain"
    manifest = cluster.run("curl", "-fsS", "-H", f"Authorization: Bearer {release.token('admin')}", url).stdout
    cluster.kubectl("apply", "-f", "-", input=manifest)
    try:
        cluster.kubectl("rollout", "status", "-n", "kernlight", "daemonset/kernlight-agent", "--timeout=120s")
        assert NODE in release.kernlight("doctor", "--agents", "--project", "plain").stdout
        cluster.kernlight("doctor", "-n", "kernlight")
    finally:
        cluster.kubectl("delete", "--wait=false", "-f", "-", input=manifest)


def test_an_upgrade_keeps_data_tokens_and_certificates(release, spinner):
    def secrets():
        listed = release.get("secrets", "-l", "app.kubernetes.io/name=kernlight")["items"]
        return {secret["metadata"]["name"]: secret["data"] for secret in listed}

    def pods():
        return {pod["metadata"]["uid"] for pod in release.pods("server") + release.pods("agent")}

    old_secrets, old_pods, old_stacks = secrets(), pods(), release.folded('{cluster="rig"}')
    agent = {"labels": {"cluster": "upgraded"}, "extraArgs": ["--batch-interval=1s"]}
    release.upgrade({"agent": agent, "server": {"retention": "30d"}})
    release.await_ready("server", "agent")
    assert not pods() & old_pods
    assert len(old_secrets) == 4 and secrets() == old_secrets
    [webhooks] = release.get("mutatingwebhookconfigurations", "-l", "app.kubernetes.io/name=kernlight")["items"]
    authorities = {entry["clientConfig"]["caBundle"] for entry in webhooks["webhooks"]}
    assert authorities == {old_secrets["kernlight-webhook-tls"]["ca.crt"]}
    release.await_stacks('{cluster="upgraded"}', holding="kubelet")
    kept = release.folded('{cluster="rig"}')
    assert total(kept, "spin_here") >= total(old_stacks, "spin_here") > 0 and total(kept) >= total(old_stacks)


def test_an_uninstall_leaves_no_webhook_and_keeps_the_volume(release):
    def cluster_wide():
        listed = release.get("mutatingwebhookconfigurations,clusterroles,clusterrolebindings")["items"]
        return {each["kind"] for each in listed if "kernlight.chart" in each["metadata"]["name"]}

    assert len(cluster_wide()) == 3
    release.uninstall()
    assert not cluster_wide()
    left = release.get("daemonsets,deployments,services,secrets,persistentvolumeclaims")["items"]
    assert [each["kind"] for each in left] == ["PersistentVolumeClaim"]
