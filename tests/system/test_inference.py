"""The agent beside made-up inference servers. tests/unit/inference_test.c has each engine's names."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess

import pytest

from agent_rig import running_agent, unused_address
from flight_rig import descendants
from harness import ROOT, kernlight, wait_for
from serving import serving

pytestmark = pytest.mark.bpf
FAKE = ROOT / "tests/workloads/inference_server.py"


def vllm(tokens, quick, model="llama"):
    labels = f'engine="0",model_name="{model}"'
    return (f"# TYPE vllm:num_requests_waiting gauge\nvllm:num_requests_waiting{{{labels}}} 7.0\n"
            f"vllm:generation_tokens_total{{{labels}}} {tokens}\n"
            f'vllm:time_to_first_token_seconds_bucket{{{labels},le="0.1"}} {quick}\n'
            f'vllm:time_to_first_token_seconds_bucket{{{labels},le="+Inf"}} {quick + 1}\n'
            f"vllm:time_to_first_token_seconds_sum{{{labels}}} {quick / 16}\n")


class Node:
    """A shell whose descendants are the agent's scope. The listeners are made here, so that their ports are free."""

    def __init__(self, folder, stack):
        self.folder, self.count = folder, 0
        self.listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(8)]
        self.shell = stack.enter_context(subprocess.Popen(["bash"], stdin=subprocess.PIPE, text=True,
                                                          pass_fds=[each.fileno() for each in self.listeners]))
        stack.callback(self.end)
        for name in "vllm", "tritonserver", "other":
            shutil.copy(FAKE, folder / name)
        (folder / "sglang").mkdir()
        shutil.copy(FAKE, folder / "sglang/launch_server.py")

    def end(self):
        for pid in descendants(self.shell.pid):
            os.kill(pid, signal.SIGKILL)

    def start(self, command, replies, prefix="", has_own_port=False):
        """Returns its address and its log. PORT in the command is its port."""
        listener, log = self.listeners[self.count], self.folder / f"{self.count}.log"
        log.with_suffix(".json").write_text(json.dumps(replies))
        self.count += 1
        port = listener.getsockname()[1]
        closed = " ".join(f"{each.fileno()}<&-" for each in self.listeners if each is not listener or has_own_port)
        variables = f"REPLIES={log.stem}.json" + ("" if has_own_port else f" LISTENER={listener.fileno()}")
        print(f"cd {shlex.quote(str(self.folder))}; {variables} {prefix} /usr/bin/python3",
              f"{command.replace('PORT', str(port))} {closed} >{log.name} &", file=self.shell.stdin, flush=True)
        wait_for(lambda: log.exists() and log.read_text(), f"{command} to listen")
        return f"127.0.0.1:{8000 if has_own_port else port}", log


@pytest.fixture
def node(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Node(tmp_path, stack)


def shown(agent, name, **labels):
    """The value on the agent's page, or None."""
    for found, value in re.findall(rf"^kernlight_inference_{name}{{(.*)}} (.*)", agent.page("/metrics")[1], re.M):
        if all(f'{key}="{text}"' in found.split(",") for key, text in labels.items()):
            return float(value)


def test_servers_are_found_and_read_and_nothing_else_is_touched(node, tmp_path):
    # It is found at 1000 tokens, adds 200, garbles a reply, adds 50, restarts its counters, and adds 30.
    replies = [vllm(1000, 10), vllm(1200, 14), "<html>\n", vllm(1250, 16), vllm(30, 3)]
    inner, _ = node.start("vllm serve llama", replies, "KERNLIGHT_JOB=chat unshare --net", has_own_port=True)
    sglang, _ = node.start("-m sglang.launch_server --enable-metrics --port=PORT", ["sglang:num_queue_reqs 3\n"])
    _, slow = node.start("tritonserver --metrics-port PORT", ["slow"])
    huge, _ = node.start("vllm serve big --port PORT", ["huge"])
    by_hand, _ = node.start("other", [vllm(5, 5, "old")], "METRICS_PATH=/metrics/")
    _, no_metrics = node.start("-m sglang.launch_server --port PORT", [""])
    _, no_server = node.start("other --port PORT", [vllm(1, 1)])
    # This one names a port that is another process's.
    _, stranger = node.start(f"vllm serve x --port {node.listeners[6].getsockname()[1]}", [vllm(1, 1)])
    pids = descendants(node.shell.pid)

    with serving("server", "--data-dir", tmp_path / "data") as server:
        flags = "--server", server.address, "--inference-interval", "100ms", "--inference-target", by_hand
        with running_agent(*flags, pid=node.shell.pid) as agent:
            wait_for(lambda: shown(agent, "generated_tokens_total", model="llama") == 280, "every reply")
            assert shown(agent, "time_to_first_token_seconds_bucket", model="llama", le="0.1") == 9
            assert shown(agent, "requests_queued", address=inner, job="chat", engine="vllm") == 7
            wait_for(lambda: shown(agent, "requests_queued", address=sglang, engine="sglang") == 3, "SGLang")
            wait_for(lambda: shown(agent, "requests_queued", address=by_hand, model="old") == 7, "the target")
            assert inner in agent.line("not in Prometheus's text format")
            assert shown(agent, "up", address=sglang) == 1
            wait_for(lambda: shown(agent, "up", address=huge) == 0, "the huge one to fail")
            assert "limit of 4194304 bytes" in agent.line("longer than")
            assert "start it with --enable-metrics" in agent.line("is not read")
            wait_for(lambda: "/metrics" in slow.read_text(), "the slow one to be asked")
        stored = server.get("series", metric="inference_generated_tokens", stat="sum", where='{job="chat"}')
    assert [series["value"] for series in stored["series"]] == [280]
    assert [log.read_text() for log in (no_metrics, no_server, stranger)] == ["listening\n"] * 3
    assert descendants(node.shell.pid) == pids


def test_a_script_that_becomes_a_server_is_found(node):
    flags = "--inference-interval", "100ms"
    with unused_address() as address, running_agent("--server", address, *flags, pid=node.shell.pid) as agent:
        node.start("vllm serve llama --port PORT", [vllm(1, 1)], """sh -c 'sleep 0.5; exec "$@"' sh""")
        wait_for(lambda: shown(agent, "requests_queued", model="llama") == 7, "it to be read")


@pytest.mark.parametrize("way", ["off", "out of scope"])
def test_a_server_is_left_alone(node, way):
    _, log = node.start("vllm serve llama --port PORT", [vllm(1, 1)])
    target, asked = node.start("other", [vllm(1, 1)])
    flags = "--inference-interval", "100ms", "--inference-target", target
    flags += ("--inference-discovery=false", "--pid", node.shell.pid) if way == "off" else ()
    with unused_address() as address, running_agent("--server", address, *flags):
        wait_for(lambda: asked.read_text().count("/metrics") > 6, "some rounds to pass")
    assert log.read_text() == "listening\n"


def test_a_wrong_target_is_refused():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as idle, unused_address() as address:
        flags = "--server", address, "--pid", idle.pid, "--inference-target", "ftp://127.0.0.1"
        assert "--inference-target: 'ftp://127.0.0.1' is not" in kernlight("agent", *flags, status=2).stderr
