"""The agent and `up`, against a real server."""

import contextlib
import os
import secrets
import signal
import socket
import subprocess

import pytest

from agent_rig import time_in, unused_address
from cpu_harness import SHAPES, new_cgroup, read_until, running
from harness import KERNLIGHT, folded, kernlight, total, wait_for
from serving import make_certificate, serving

bpf = pytest.mark.bpf
QUICKLY = ["--batch-interval", "200ms", "--http-address", "off"]


@pytest.fixture(autouse=True)
def own_spool(tmp_path, monkeypatch):
    monkeypatch.setenv("KERNLIGHT_DATA_DIR", str(tmp_path / "spool"))


@contextlib.contextmanager
def agent(address, *arguments):
    with running(KERNLIGHT, "agent", "--server", address, *QUICKLY, *arguments, stderr=subprocess.PIPE) as process:
        read_until(process.stderr, "sampling at")
        yield process
        process.terminate()
        assert process.wait(timeout=60) == 0


def label_values(server):
    return {label["name"]: [entry["value"] for entry in label["values"]] for label in server.get("labels")["labels"]}


@bpf
def test_samples_arrive_at_19_hz_with_their_labels(tmp_path):
    with serving("server", "--data-dir", tmp_path) as server, running(SHAPES, "main_exits", 600) as process:
        names = "--node", "gpu-7", "--label", "team=a b,c,zone=d"
        with agent(server.address, "--pid", process.pid, *names) as sender:
            read_until(sender.stderr, "is accepting batches")
            wait_for(lambda: time_in(server, "shapes", "worker", "leaf"), "a sample")
        labels = label_values(server)
        assert time_in(server) % (10**9 // 19) == 0
    for of_this_machine in "container_id", "unit":
        labels.pop(of_this_machine, None)
    assert labels == {"node": ["gpu-7"], "team": ["a b,c"], "zone": ["d"], "process": ["shapes"],
                      "thread": ["the worker"]}


@pytest.fixture
def container_cgroup():
    with new_cgroup(f"cri-containerd-{secrets.token_hex(32)}.scope") as folder:
        yield folder


@bpf
def test_a_cgroup_alone_is_sampled_and_names_the_container(tmp_path, container_cgroup):
    script = f"echo $$ >{container_cgroup}/cgroup.procs; while :; do {SHAPES} plain 0.02; done"
    with serving("server", "--data-dir", tmp_path) as server, running(SHAPES, "ratio", 600):
        with agent(server.address, "--cgroup", container_cgroup, "-F", 199), running("sh", "-c", script):
            wait_for(lambda: time_in(server, "main", "plain", "leaf") > 0.3e9, "samples")
        container = container_cgroup.name[len("cri-containerd-"):-len(".scope")]
        labelled = folded("--server", server.address, "--where", f'{{container_id="{container}"}}')
        assert total(labelled, "leaf") == time_in(server, "leaf")
        assert not time_in(server, "ratio")


@bpf
def test_batches_wait_for_a_server_that_starts_late(tmp_path):
    with running("sh", "-c", f"read line; {SHAPES} plain 0.5", stdin=subprocess.PIPE) as process:
        with contextlib.ExitStack() as stack:
            with unused_address() as address:
                sender = stack.enter_context(running(
                    KERNLIGHT, "agent", "--server", address, "--pid", process.pid, *QUICKLY, stderr=subprocess.PIPE))
                assert "sent again" in read_until(sender.stderr, "cannot reach")
                process.communicate("\n")
            server = stack.enter_context(serving("server", "--data-dir", tmp_path, listen=address))
            wait_for(lambda: time_in(server, "plain", "leaf") > 0.2e9, "the batches from before")


@bpf
def test_spooled_batches_outlast_a_kill(tmp_path):
    spool = tmp_path / "spool"
    with running(SHAPES, "plain", 600) as process, unused_address() as address:
        command = [KERNLIGHT, "agent", "--server", address, "--pid", process.pid, "--data-dir", spool, *QUICKLY]
        with running(*command) as sender:
            wait_for(lambda: len(list(spool.glob("*.klight"))) > 6, "batches on disk")
            sender.send_signal(signal.SIGKILL)
            sender.wait()
    spooled = total(folded(*spool.glob("*.klight")), "leaf")
    with serving("server", "--data-dir", tmp_path / "server") as server, running("sleep", 600) as idle:
        with agent(server.address, "--pid", idle.pid, "--data-dir", spool):
            wait_for(lambda: time_in(server, "leaf") == spooled > 0, "the spool to be sent")
    assert not list(spool.glob("*.klight"))


@bpf
def test_up_sends_to_its_own_locked_server_and_is_in_its_list(tmp_path):
    cert, key = make_certificate(tmp_path)
    (tmp_path / "token").write_text(token := secrets.token_hex(16))
    flags = "--token-file", tmp_path / "token", "--tls-cert-file", cert, "--tls-key-file", key
    with serving("up", "--pid", os.getpid(), "--batch-interval", "200ms", *flags) as server:
        server.token, server.ca_file = token, cert
        wait_for(lambda: [agent["state"] for agent in server.get("agents")["agents"]] == ["ok"], "its agent")
        assert "health checks" not in server.log()


@bpf
def test_up_says_when_its_port_is_in_use(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = f"127.0.0.1:{taken.getsockname()[1]}"
        result = kernlight("up", "--pid", os.getpid(), "--listen", listen, "--data-dir", tmp_path, status=1)
    assert len(result.stderr.splitlines()) == 1 and listen in result.stderr and "--listen" in result.stderr


@pytest.mark.parametrize(
    "arguments, words",
    [
        ([], "--server ADDRESS"),
        (["--server", "127.0.0.1:1", "--label", "no-value"], "KEY=VALUE"),
        (["--server", "127.0.0.1:1", "--label", "process=x"], "choose another key"),
        (["--server", "127.0.0.1:1", "--label", "node=x"], "with --node alone"),
        (["--server", "127.0.0.1:1", "--label", "a=1", "--label", "a=2"], "give it once"),
        (["--server", "127.0.0.1:1", "--label", ",".join(f"k{n}=v" for n in range(33))], "limit of 32 labels"),
        (["--server", "127.0.0.1:1", "--pid", "1", "--cgroup", "/"], "only one"),
        (["--server", "127.0.0.1:1", "--batch-interval", "1h"], "from 100ms to 60s"),
        (["--server", "127.0.0.1:1", "--spool-size", "256"], "at least 64KiB"),
        (["--server", "127.0.0.1:1", "--spool-size", "1 bucket"], "such as 256MiB"),
    ],
)
def test_wrong_usage(arguments, words):
    assert words in kernlight("agent", *arguments, status=2).stderr
