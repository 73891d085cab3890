"""What the chart makes of its values, as the API server reads it. No pod runs."""

import base64
import json
import re

import pytest

import clusters
from harness import ROOT, kernlight
from releases import CHART

REMOTE = {"server": {"enabled": False}, "remote": {"url": "https://far.example/p", "caSecret": "far-ca"},
          "tokens": {"write": {"existingSecret": "far-token", "key": "k"}}}
STORE = "clickhouse://writer@db.example:8443/profiles"


@pytest.fixture
def template(cluster):
    def run(values, **options):
        return cluster.run("helm", "template", "kernlight", CHART, "-f", "-", input=json.dumps(values), **options)

    return run


@pytest.fixture
def render(cluster, template):
    """Objects by KIND/NAME. The server refuses unknown fields."""
    def run(values, flags=("create", "--dry-run=server")):
        rest = cluster.kubectl(*flags, "-o", "json", "-f", "-", input=template(values).stdout)
        objects = {}
        while rest := rest.strip():
            each, size = json.JSONDecoder().raw_decode(rest)
            objects[f"{each['kind']}/{each['metadata']['name']}"] = each
            rest = rest[size:]
        return objects

    return run


def pods(objects):
    return {name: each["spec"]["template"]["spec"] for name, each in objects.items()
            if each["kind"] in ("Deployment", "DaemonSet")}


@pytest.mark.parametrize("values", ["values.yaml", "examples/values-cpu.yaml", "examples/values-gpu.yaml"])
def test_it_passes_lint(cluster, values):
    cluster.helm("lint", "--strict", CHART, "-f", CHART / values)


@pytest.mark.parametrize("values, words", [
    ({"cudaProfiler": {"enable": True}}, "enable"),
    ({"agent": {"extraArgs": "--off-cpu"}}, "extraArgs"),
    ({"server": {"enabled": False}}, "set remote.url"),
    ({**REMOTE, "tokens": {}}, "tokens.write.existingSecret"),
    ({"remote": REMOTE["remote"]}, "server.enabled=false"),
    ({"server": {"ingress": {"enabled": True}}}, "server.ingress.host"),
    ({"server": {"replicas": 2}}, "set clickhouse.url"),
    ({"clickhouse": {"url": STORE}}, "cloudStorage.secretRef.name"),
    ({"clickhouse": {"url": STORE.replace("@", ":password@")}, "cloudStorage": {"secretRef": {"name": "b"}}}, "url"),
    ({"webhook": {"tls": {"existingSecret": "absent"}}}, "webhook.tls.caBundle"),
])
def test_values_that_cannot_work_are_refused(template, values, words):
    assert words in template(values, status=1).stderr


def test_the_agent_is_given_the_nodes_folder_of_btf(render):
    pod = pods(render({"agent": {"btfFolder": "/opt/btf"}}))["DaemonSet/kernlight-agent"]
    [agent] = pod["containers"]
    [volume] = [each["name"] for each in pod["volumes"] if each.get("hostPath", {}).get("path") == "/opt/btf"]
    [mount] = [each for each in agent["volumeMounts"] if each["name"] == volume]
    assert f"--btf={mount['mountPath']}" in agent["args"] and mount["readOnly"]


def test_each_component_can_be_switched_off(render):
    off = {"enabled": False}
    assert set(pods(render({"agent": off, "webhook": off}))) == {"Deployment/kernlight"}
    assert set(pods(render({"agent": off, "server": off}))) == {"Deployment/kernlight-webhook"}
    objects = render({**REMOTE, "webhook": off})
    [agent] = pods(objects).values()
    assert "--server=https://far.example/p" in agent["containers"][0]["args"]
    assert [each["secret"]["name"] for each in agent["volumes"][-1]["projected"]["sources"]] == ["far-token", "far-ca"]
    assert not [name for name in objects if name.startswith("Secret/")]


def test_gpu_metrics_take_privilege_and_no_gpu(render):
    objects = render({"gpuMetrics": {"enabled": True}, "agent": {"metricsOnly": True}})
    [agent] = pods(objects)["DaemonSet/kernlight-agent"]["containers"]
    assert agent["securityContext"]["privileged"] and "nvidia" not in json.dumps(agent["resources"])
    assert {"--nvml-auto-scan", "--collection-interval=2s", "--metrics-only"} <= set(agent["args"])
    assert "agentAddress" not in objects["ConfigMap/kernlight-webhook"]["data"]["settings.json"]


def test_an_air_gapped_cluster_gets_every_image_from_its_mirror(render):
    objects = render({"global": {"imageRegistry": "mirror.example/all", "imagePullSecrets": ["a", {"name": "b"}]},
                      "image": {"tag": "7"}, "nodeSelector": {"pool": "gpu"}})
    images = {json.loads(objects["ConfigMap/kernlight-webhook"]["data"]["settings.json"])["image"]}
    for pod in pods(objects).values():
        assert pod["imagePullSecrets"] == [{"name": "a"}, {"name": "b"}] and pod["nodeSelector"]["pool"] == "gpu"
        images |= {container["image"] for container in pod["containers"] + pod.get("initContainers", [])}
    assert images == {"mirror.example/all/kernlight:7"}


def test_existing_secrets_an_ingress_and_a_mirror(render):
    tokens = {scope: {"existingSecret": "mine", "key": scope} for scope in ("admin", "read", "write")}
    objects = render({"tokens": tokens,
                      "webhook": {"tls": {"existingSecret": "my-tls", "caBundle": "PEM"}, "honorNsightLabels": True},
                      "server": {"ingress": {"enabled": True, "host": "a.example", "path": "/p", "tlsSecret": "t"}},
                      "otlpMirror": {"endpoint": "collector:4317", "disableTLS": True, "headersSecret": "headers"}})
    assert not [name for name in objects if name.startswith("Secret/")]
    assert objects["Ingress/kernlight"]["spec"]["tls"] == [{"secretName": "t", "hosts": ["a.example"]}]
    arguments = pods(objects)["Deployment/kernlight"]["containers"][0]["args"]
    assert {"--base-path=/p", "--mirror-endpoint=collector:4317", "--mirror-disable-tls"} < set(arguments)
    entries = objects["MutatingWebhookConfiguration/kernlight.default.webhook"]["webhooks"]
    assert [(each["failurePolicy"], each["clientConfig"]["caBundle"]) for each in entries] == [("Ignore", "UEVN")] * 6


def test_servers_on_clickhouse_are_several_and_have_no_volume(render):
    objects = render({"server": {"replicas": 3}, "cloudStorage": {"secretRef": {"name": "bucket"}},
                      "clickhouse": {"url": STORE, "cluster": "c", "passwordSecret": {"name": "p"}, "caSecret": "ca"}})
    deployment, pod = objects["Deployment/kernlight"]["spec"], pods(objects)["Deployment/kernlight"]
    assert (deployment["replicas"], deployment["strategy"]["type"]) == (3, "RollingUpdate")
    assert objects["PodDisruptionBudget/kernlight"]["spec"]["selector"] == deployment["selector"]
    assert "persistentvolumeclaim" not in json.dumps(objects).lower()
    flags = dict(each.split("=") for each in pod["containers"][0]["args"][1:])
    assert (flags["--store"], flags["--store-cluster"]) == (STORE, "c") and "--retention-size" not in flags
    assert all(f"{flag} " in kernlight("server", "--help").stdout for flag in flags)
    secrets = {f"/etc/kernlight/{item['path']}": each["secret"]["name"]
               for each in pod["volumes"][-1]["projected"]["sources"] for item in each["secret"]["items"]}
    assert [secrets[flags[f"--store-{file}-file"]] for file in ("password", "ca")] == ["p", "ca"]


def test_the_webhooks_certificate_lasts_ten_years(template):
    [encoded] = re.findall(r"^  tls.crt: (.*)", template({}).stdout, re.MULTILINE)
    pem = base64.b64decode(encoded).decode()
    for days, status in (3649, 0), (3651, 1):
        clusters.run("openssl", "x509", "-checkend", days * 86400, input=pem, status=status)


def test_the_chart_has_the_programs_version(cluster):
    versions = re.findall(r"^(?:appV|v)ersion: (.*)", cluster.helm("show", "chart", CHART), re.MULTILINE)
    assert versions == [kernlight("--version").stdout.split()[1]] * 2


def test_a_shared_cluster_can_keep_the_write_token_from_tenants(render):
    peers = [{"ipBlock": {"cidr": "10.0.0.0/28"}}]
    objects = render({"webhook": {"shareToken": False, "allowFrom": peers}, "injection": {"preload": False}})
    webhook, policy = (objects[f"{kind}/kernlight-webhook"]["spec"] for kind in ("Deployment", "NetworkPolicy"))
    [rule], [port] = policy["ingress"], webhook["template"]["spec"]["containers"][0]["ports"]
    assert policy["podSelector"] == webhook["selector"] and "write-token" not in json.dumps(webhook)
    assert rule == {"from": peers, "ports": [{"port": port["containerPort"], "protocol": "TCP"}]}
    assert json.loads(objects["ConfigMap/kernlight-webhook"]["data"]["settings.json"])["preload"] is False


def test_the_servers_limits_fit_its_volume(template):
    limits = re.findall(r"-size=(\d+)MiB", template({"server": {"persistence": {"size": "1Ti"}}}).stdout)
    assert list(map(int, limits)) == [512 << 10, 256 << 10, 128 << 10]


def test_service_monitors_select_the_services_and_only_read(render):
    values = {"serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}}}
    objects = render(values, ("label", "--local", "seen=yes"))
    for name in "kernlight", "kernlight-agent":
        monitor, service = objects[f"ServiceMonitor/{name}"], objects[f"Service/{name}"]
        assert monitor["metadata"]["labels"]["release"] == "prometheus"
        assert monitor["spec"]["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
        assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    [endpoint] = objects["ServiceMonitor/kernlight"]["spec"]["endpoints"]
    assert endpoint["authorization"]["credentials"]["name"] == "kernlight-read-token"


def test_the_plain_manifest_is_the_charts(cluster):
    folder = ROOT / "deploy/kubernetes"
    assert cluster.run(folder / "render").stdout == (folder / "kernlight.yaml").read_text()
