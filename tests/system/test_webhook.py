"""The webhook's patches. What needs an API server or a kubelet is in tests/cluster."""

import http.server
import json
import os
import re
import shlex
import shutil
import ssl
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from admission import ENABLED, pod, variables, verdict, webhook
from cpu_harness import can_make_container
from harness import BUILD, KERNLIGHT, kernlight, wait_for
from serving import create_token, make_certificate, serving

SHIM = "/kernlight/lib/kernlight/libkernlight-preload.so"
LOADER_LIST = {"name": "kernlight", "mountPath": "/etc/ld.so.preload", "subPath": "ld.so.preload", "readOnly": True}
SETTINGS = """
image: registry.example/kernlight:1
imagePullSecrets: [{name: registry}]
agentAddress: agent.kernlight.svc:7071
injectionIncludePatterns: ['(t)rain\\.py\\1', '(s)erve\\1$']
env: {THREADS: 8, UMASK: 007, RATE: 1.10, FAST: true}
"""


@pytest.fixture(scope="module")
def hook(tmp_path_factory):
    with webhook(tmp_path_factory.mktemp("webhook"), SETTINGS) as running:
        yield running


def test_a_bare_pod_gets_the_bundle_and_the_variables_and_keeps_the_rest(hook):
    resources = {"limits": {"cpu": "2", "memory": "1Gi", "nvidia.com/gpu": "1"}, "requests": {"cpu": "2"}}
    before = pod(container={"resources": resources, "securityContext": {"runAsUser": 1234}})
    after = hook.admit(before)
    (init,), (main,) = after["spec"]["initContainers"], after["spec"]["containers"]
    assert {key: main[key] for key in main if key not in ("env", "volumeMounts")} == before["spec"]["containers"][0]
    assert after["spec"]["volumes"] == [{"name": "kernlight", "emptyDir": {}}]
    assert after["spec"]["imagePullSecrets"] == [{"name": "registry"}]
    assert init["image"] == "registry.example/kernlight:1" and init["securityContext"]["runAsUser"] == 1234
    assert init["resources"] == {"limits": {"cpu": "2", "memory": "1Gi"}, "requests": {"cpu": "2"}}
    env = variables(after)
    assert "LD_PRELOAD" not in env and main["volumeMounts"][1] == LOADER_LIST
    assert env["CUDA_INJECTION64_PATH"] == env["NVTX_INJECTION64_PATH"] == "/kernlight/lib/kernlight/libkernlight.so"
    assert [env[name] for name in ("THREADS", "UMASK", "RATE", "FAST")] == ["8", "007", "1.10", "true"]
    assert verdict(after).startswith("injected: main,") and "sampling" not in json.dumps(after).lower()


def test_a_second_call_changes_nothing(hook):
    for subject in pod(), pod({"kernlight/profile": "disabled"}), pod(annotations={"kernlight/env": "{"}):
        assert "patch" not in hook.review(hook.admit(subject))


def test_an_annotation_copied_from_another_pod_does_not_pass_for_injection(hook):
    assert hook.admit(pod(annotations={"kernlight/injection": "injected: main"}))["spec"]["initContainers"]


def test_arrays_that_exist_are_added_to(hook):
    own = {"env": [{"name": "THREADS", "value": "2"}], "volumeMounts": [{"name": "data", "mountPath": "/kernlights"}]}
    spec = hook.admit(pod(container=own, volumes=[{"name": "data"}], initContainers=[{"name": "fetch"}]))["spec"]
    assert [each["name"] for each in spec["volumes"]] == ["data", "kernlight"]
    assert spec["initContainers"][0] == {"name": "fetch"}
    assert [each["mountPath"] for each in spec["containers"][0]["volumeMounts"]][:2] == ["/kernlights", "/kernlight"]
    assert [each["value"] for each in spec["containers"][0]["env"] if each["name"] == "THREADS"] == ["2"]


@pytest.mark.parametrize(
    "subject, preload",
    [
        (pod(container={"env": [{"name": "LD_PRELOAD", "value": "$(LIB)/tcmalloc.so"}]}), "$(LIB)/tcmalloc.so:" + SHIM),
        (pod(annotations={"kernlight/env": "LD_PRELOAD: /nccl.so"}), "/nccl.so:" + SHIM),
        (pod(annotations={"kernlight/env": "LD_PRELOAD: ''"}), SHIM),
        (pod(container={"volumeMounts": [{"name": "apm", "mountPath": "/etc/ld.so.preload"}]}), SHIM),
        (pod(container={"volumeMounts": [{"name": "all", "mountPath": "/etc"}]}), SHIM),
        (pod(annotations={"kernlight/preload": "False"}), None),
    ],
)
def test_an_existing_preload_is_kept(hook, subject, preload):
    after = hook.admit(subject)
    assert variables(after).get("LD_PRELOAD") == preload and variables(after)["CUDA_INJECTION64_PATH"]
    assert LOADER_LIST not in after["spec"]["containers"][0]["volumeMounts"]


@pytest.mark.skipif(not can_make_container(), reason="needs root, to hide /etc")
def test_by_the_loaders_list_the_shim_leaves_a_setuid_program_alone(tmp_path):
    def loaded_by(program):
        script = 'mount -t tmpfs tmpfs /etc && echo "$1" >/etc/ld.so.preload && shift && exec env "$@"'
        reader = "KERNLIGHT_READER=none:0", "KERNLIGHT_READER_WANTS=cpu"
        command = "unshare", "--mount", "sh", "-c", script, "sh", BUILD / "libkernlight-preload.so", *reader
        return subprocess.check_output([*command, program, "/proc/self/maps", "/proc/self/status"], text=True)

    # Only its group changes, so it can still read the build.
    program = shutil.copy("/usr/bin/cat", tmp_path)
    assert "libkernlight.so" in loaded_by(program)
    os.chown(program, 0, 65534)
    os.chmod(program, 0o2755)
    loaded = loaded_by(program)
    if "Gid:\t0\t65534" not in loaded:
        pytest.skip("setgid has no effect here")
    assert "libkernlight-preload.so" in loaded and "libkernlight.so" not in loaded


def test_annotations_override_the_file(hook):
    words = ["-o", "/out/it's %p", ""]
    annotations = {
        "kernlight/profileArgs": json.dumps(words),
        "kernlight/injectionMatch": "[Pp]ython",
        "kernlight/env": '[{"name": "THREADS", "value": 16}]',
        "kernlight/containers": "second",
    }
    subject = pod(annotations=annotations)
    subject["spec"]["containers"].append({"name": "second"})
    after = hook.admit(subject)
    env = variables(after, 1)
    assert after["spec"]["containers"][0] == subject["spec"]["containers"][0]
    assert shlex.split(env["KERNLIGHT_PROFILE_ARGS"]) == words
    assert (env["KERNLIGHT_INCLUDE"], env["THREADS"], env["UMASK"]) == ("[Pp]ython", "16", "007")


@pytest.mark.parametrize(
    "subject, reason",
    [
        (pod({}), "neither the pod nor its namespace"),
        (pod({"nvidia-nsight-profile": "enabled"}), "neither the pod nor its namespace"),
        (pod({"kernlight/profile": "true"}), "is 'true', and not 'enabled'"),
        (pod(annotations={"kernlight/injectionMatch": "train("}), "not a PCRE2 pattern"),
        (pod(annotations={"kernlight/image": "other"}), "'image' cannot be set here"),
        (pod(annotations={"kernlight/env": "{A=B: c}"}), "cannot name a variable"),
        (pod(annotations={"kernlight/env": "[{name: A, valueFrom: {}}]"}), "valueFrom"),
        (pod(annotations={"kernlight/env": "[" * 99}), "nested too deeply"),
        (pod(annotations={"kernlight/env": "A: " + "x" * 20000}), "at most 16384 bytes"),
        (pod(annotations={"kernlight/profileArgs": "a\0b"}), "NUL"),
        (pod(annotations={"kernlight/tokenSecret": "No_Name"}), "name of a Secret"),
        (pod(annotations={"kernlight/containers": "other"}), "names none of its containers"),
        (pod(annotations={"kubernetes.io/config.mirror": "ab"}), "static pod"),
        (pod(nodeSelector={"kubernetes.io/arch": "s390x"}), "not for Linux on amd64 or arm64"),
        (pod(container={"resources": {"limits": {"memory": "31Mi"}}}), "memory limit under 32 MiB"),
        (pod(containers=[{"name": f"c{n}"} for n in range(256)]), "grow by more than 512 KiB"),
        (pod(os={"name": "windows"}), "not for Linux"),
        (pod(volumes=[{"name": "kernlight"}]), "volume named kernlight"),
        (pod(container={"volumeMounts": [{"name": "x", "mountPath": "/kernlight/x"}]}), "mount at /kernlight"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pod_that_is_not_injected_is_admitted_as_it_is_and_told_why(hook, subject, reason):
    after = hook.admit(subject)
    assert after["spec"] == subject["spec"]
    assert verdict(after).startswith("skipped: ") and reason in verdict(after)


def test_only_new_pods_are_patched(hook):
    for request in {"operation": "UPDATE"}, {"kind": {"group": "apps", "kind": "Pod"}}, {"subResource": "binding"}:
        assert "patch" not in hook.review(pod(), **request)
    assert "patch" not in hook.review(None)
    for body in b"", b"[]", b'{"request": {"uid": "x"}}':
        assert hook.server.request("POST", "/mutate", body).status == 400
    many = [{}] * 25000
    assert hook.server.request("POST", "/mutate", json.dumps(many + many)).status == 413
    assert hook.review(pod(annotations={"notes": json.dumps(['"', *many])}))["patch"]


def test_annotations_stay_within_kubernetes_limit(hook):
    after = hook.admit(pod(annotations={"notes": "x" * (256 * 1024 - 10)}))
    assert after["spec"]["initContainers"] and list(after["metadata"]["annotations"]) == ["notes"]


@pytest.mark.parametrize("setting", [{"profileArgs": "--pc-sampling"}, {"env": "KERNLIGHT_PC_SAMPLING: 1"}])
def test_pc_sampling_is_announced(hook, setting):
    subject = pod(annotations={f"kernlight/{key}": value for key, value in setting.items()})
    assert "PC sampling" in verdict(hook.admit(subject)) and "PC sampling" in hook.review(subject)["warnings"][0]


def test_settings_and_certificates_are_taken_up_when_they_change(tmp_path):
    with webhook(tmp_path) as hook:
        hook.settings_file.write_text('{"image": "kernlight:2", "honorNsightLabels": true}')
        for label in "nvidia-nsight-profile", "nvidia-devtools-sidecar-injector":
            assert verdict(hook.admit(pod({label: "enabled"}))).startswith("injected")
            assert verdict(hook.admit(pod({label: "enabled", "kernlight/profile": "no"}))).startswith("skipped")
        hook.settings_file.write_text("image: [")
        assert hook.admit(pod(ENABLED))["spec"]["initContainers"][0]["image"] == "kernlight:2"
        assert "the last good ones stay" in hook.server.log()
        assert hook.server.metrics()['kernlight_webhook_reviews_total{outcome="injected"}'] == 3
        assert [hook.server.request("GET", path).status for path in ("/ready", "/healthy")] == [200, 200]
        assert hook.server.request("GET", "/api/v1/agents").status == 404

        cert, _ = make_certificate(tmp_path, "webhook")
        host, port = hook.server.address.split(":")
        wait_for(lambda: ssl.get_server_certificate((host, int(port))) == cert.read_text(), "the new certificate")


@pytest.mark.parametrize(
    "text, reason",
    [("", "names no image"), ("image: a\nimages: b", "'images' cannot be set"), ("image: a\nimage: b", "line 2")],
)
def test_a_bad_settings_file_is_refused_at_the_start(tmp_path, text, reason):
    cert, key = make_certificate(tmp_path)
    (tmp_path / "settings").write_text(text)
    flags = "--settings-file", tmp_path / "settings", "--tls-cert-file", cert, "--tls-key-file", key
    result = kernlight("webhook", "--listen", "127.0.0.1:0", "--kube-api", "off", *flags, status=2)
    assert reason in result.stderr


def test_whoever_calls_gets_a_token_that_can_only_take_part_in_captures(tmp_path):
    path = tmp_path / "token"
    path.write_text("short")
    with serving("server", "--data-dir", tmp_path / "data") as server:
        with webhook(tmp_path, "image: k", "--server", server.url, "--token-file", path) as hook:
            assert "the pod has no token" in verdict(hook.admit(pod()))
            for scope in "write", "admin":
                path.write_text(token := create_token(tmp_path / "data", scope)["token"])
                after = hook.admit(pod())
                (server.token,) = (each["value"] for each in after["spec"]["initContainers"][0]["env"])
                assert token not in json.dumps(after)
                assert server.token not in json.dumps(after["spec"]["containers"]) + hook.server.log()
                assert server.get("participant/clock")["now_ns"] and "scope" in server.post(b"", 403)["error"]
                server.get("status", 403)
            own = json.dumps(hook.admit(pod(annotations={"kernlight/tokenSecret": "ours"})))
            assert server.token not in own and re.search('secretKeyRef": {"name": "ours"', own)


def test_pods_that_come_together_wait_for_the_api_server_together(tmp_path):
    both_asked = threading.Barrier(2)

    class ApiServer(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            both_asked.wait(60)
            self.wfile.write(b"HTTP/1.0 404 Not Found\r\n\r\n{}")

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), ApiServer) as api, ThreadPoolExecutor(3) as pool:
        pool.submit(api.serve_forever, 0.01)
        try:
            with webhook(tmp_path, "image: k", "--kube-api", f"http://127.0.0.1:{api.server_port}") as hook:
                # In turn, the first of each pair would run out of time. On a stalled machine one pair might too.
                wait_for(lambda: all(verdict(each)[:8] == "injected" for each in pool.map(hook.admit, [pod()] * 2)),
                         "two pods that were injected together")
        finally:
            api.shutdown()


def test_a_pod_whose_bundle_cannot_be_copied_still_has_a_file_to_mount(tmp_path):
    program = shutil.copy(KERNLIGHT, tmp_path)
    result = subprocess.run([program, "prepare-pod", tmp_path / "volume"], capture_output=True, text=True, check=True)
    assert "will not be profiled" in result.stderr and (tmp_path / "volume/ld.so.preload").read_text() == ""


@pytest.mark.parametrize("words", ["a=pod", "a.b,a/b", "1st", "=x", ",".join(f"k{n}" for n in range(17))])
def test_the_agent_refuses_pod_labels_that_would_clash(words):
    assert "--pod-label" in kernlight("agent", "--server", "127.0.0.1:1", "--pod-label", words, status=2).stderr
