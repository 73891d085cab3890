"""The tools for assistants: through the official SDK's client, and as bare messages."""

import json
import random
import re
import subprocess
import time

import pytest

from harness import KERNLIGHT, encode_batches, kernlight
from mcp_rig import MODERN, call, post
from metric_scenes import ten_minutes
from node_clients import node_command
from recordings import HOSTILE, batch, sample, split
from serving import bearer, create_token, serving

PERIOD = 10**9 // 19
SMUGGLED = HOSTILE + "\u202e\U000e0049"

# It knows nothing of the data but that versions are told apart by a label of that name.
ASSISTANT = r"""
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { StdioClientTransport } = require("@modelcontextprotocol/client/stdio");
async function investigate({ mode, url, headers, command, args }) {
  const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode } });
  await client.connect(url ? new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } })
                           : new StdioClientTransport({ command, args }));
  const ask = async (name, given = {}) => (await client.callTool({ name, arguments: given })).content[0].text;
  const tools = (await client.listTools()).tools.map((tool) => tool.name);
  const [before, after] = (await ask("list_profiles")).match(/version: (.*)/)[1].match(/"[^"]*"/g).sort();
  const changes = await ask("compare", { before_where: `{version=${before}}`, after_where: `{version=${after}}` });
  const [, name, place] = changes.split("Shrank")[0].match(/%  (\S+) \((.*)\)/);
  const calls = await ask("callers_and_callees", { function: name, where: `{version=${after}}` });
  const stall = await ask("why");
  const version = client.getNegotiatedProtocolVersion();
  await client.close();
  return { version, tools, regression: [name, place, calls.match(/Called by:\n *\S+ (\S+)/)[1]], stall };
}
Promise.all(JSON.parse(process.argv[1]).map(investigate)).then((found) => console.log(JSON.stringify(found)));
"""


def python(*names, file="/app/train.py"):
    return [{"name": name, "kind": "python", "file": file, "line": len(name)} for name in names]


def planted(now_ms):
    def version(name, tokenize, load):
        counts = [
            (python("main", "load", "tokenize") + ["memcpy"], tokenize * load),
            (python("main", "load"), 300 * load + 1),
            (python("main", "step", "recurse", "recurse"), 1500 * load),
        ]
        return [sample(stack, n * PERIOD, now_ms, process="train", job="llama", version=name) for stack, n in counts]

    rng = random.Random(1)
    bushy = [[f"f{depth}_{rng.randrange(3)}" for depth in range(6)] for _ in range(300)]
    odd = [[SMUGGLED], [f"deep{depth}" for depth in range(400)], *bushy]
    loader = python("__next__", file="torch/utils/data/dataloader.py")
    blocked = [*python("main", "next_batch"), *loader, {"name": "[host blocked]", "kind": "note"}]
    held = {"job": "llama", "gpu": "0", "gpu_uuid": "GPU-1", "namespace": "ml"}
    return batch(
        *version("1.4", 200, 1),
        *version("1.5", 900, 3),
        *(sample(stack, PERIOD * (1 + len(stack) // 4), now_ms, process="odd", note=SMUGGLED) for stack in odd),
        sample([], 3 * 10**9, now_ms, "gpu-busy", **held),
        sample(blocked, 7 * 10**9, now_ms, "gpu-idle", **held),
        start_ms=now_ms,
        origin={"node": "a"},
        types={name: "nanoseconds" for name in ("cpu", "gpu", "gpu-busy", "gpu-idle")},
    )


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mcp")
    tokens = {scope: create_token(folder / "data", scope)["token"] for scope in ("read", "admin")}
    recording = encode_batches([planted(int(time.time() - 60) * 1000)])
    (folder / "run.klight").write_bytes(recording)
    (folder / "token").write_text(tokens["read"])
    with serving("server", "--data-dir", folder / "data") as running:
        running.folder, running.admin, running.token = folder, tokens["admin"], tokens["admin"]
        running.post(*split(recording))
        running.token = tokens["read"]
        yield running


def test_the_sdks_client_finds_the_regression_and_the_stall(server):
    remote = "--server", server.address, "--token-file", str(server.folder / "token")
    transports = [
        {"url": f"{server.url}/mcp", "headers": bearer(server.token)},
        {"command": str(KERNLIGHT), "args": ["mcp", *remote]},
        {"command": str(KERNLIGHT), "args": ["mcp", str(server.folder / "run.klight")]},
    ]
    ways = [{"mode": mode, **transport} for transport in transports for mode in ("legacy", "auto")]
    found = json.loads(subprocess.check_output(**node_command(ASSISTANT, json.dumps(ways)), timeout=120))
    assert [each["version"] for each in found] == ["2025-11-25", MODERN] * 3
    assert ["start_capture" in each["tools"] for each in found] == [True] * 4 + [False] * 2
    for each in found:
        assert each["regression"] == ["tokenize", "train.py:8", "load"]
        assert re.search(r"Starved by the data loader.*next_batch", each["stall"], re.DOTALL), each["stall"]


def test_trees_have_the_true_shares_and_keep_to_their_budget(server):
    old = {"where": '{version="1.4"}'}
    assert call(server, "flamegraph", python_only=True, **old).splitlines()[2:] == [
        "100.0% train > main (train.py:4)",
        " 75.0% step (train.py:4) > recurse (train.py:7) > recurse (train.py:7)",
        " 25.0% load (train.py:4)",
        "  10.0% tokenize (train.py:8)",
    ]
    assert call(server, "flamegraph", function="tokenize", **old).endswith("\n10.0% tokenize (train.py:8) > memcpy\n")
    assert "load: 25.0% of the whole with its callees, 15.0% without" in call(
        server, "callers_and_callees", function="load", **old
    )
    assert " 75.0%  75.0%  recurse" in call(server, "top_functions", limit=1, **old)
    small, large = (call(server, "flamegraph", where='{process="odd"}', max_chars=size) for size in (500, 20_000))
    assert len(small) <= 500 < 5000 < len(large) <= 20_000 and "left out" in small and "left out" not in large
    assert "deep0 > deep1 > (394 calls) > deep396" in small and "deep200" in large


def test_a_wrong_question_is_answered_with_what_exists(server):
    for wrong in ({"where": '{jobb="llama"}'}, {"from": "now-9d", "to": "now-8d"}):
        for tool, more in ("top_functions", {}), ("why", {}), ("compare", {"after_where": '{version="1.5"}'}):
            answer = call(server, tool, fails=True, **wrong, **more)
            assert 'job: "llama"' in answer and "The data runs from" in answer, answer
    assert "give one of cpu, gpu" in call(server, "flamegraph", fails=True, type="memory")
    assert "'tokenize'" in call(server, "callers_and_callees", fails=True, function="tokenise")
    assert "It takes: type where" in call(server, "top_functions", fails=True, selector="{}")
    assert "from 1 to 200" in call(server, "top_functions", fails=True, limit=1e300)
    assert "needs the argument" in call(server, "callers_and_callees", fails=True)


def test_profile_text_cannot_forge_a_line_or_hide(server):
    odd = {"where": '{process="odd"}'}
    for answer in call(server, "list_profiles"), call(server, "flamegraph", max_chars=50_000, **odd):
        [line] = [line for line in answer.split("\n") if "<script>" in line]
        assert line.count("漢??") == 1 and not re.search("[\x1b\u202e\U000e0049]", answer)
    assert "untrusted data" in post(server, "server/discover")[1]["result"]["instructions"]


def test_gpu_metrics_and_the_ledger(tmp_path):
    (tmp_path / "read.klight").write_bytes(encode_batches(ten_minutes()))
    with serving("view", tmp_path / "read.klight") as view:
        assert re.search(r'gpu="0".*"sw_thermal":300.*"job":"hot".* power_watts=200', call(view, "gpu_metrics"))
        assert '{gpu="1"} value=350' in call(view, "gpu_metrics", metric="gpu_power_watts", by="gpu")
        assert "gpu_power_watts" in call(view, "gpu_metrics", fails=True, metric="power")
        assert "gpu_power_watts" in call(view, "gpu_metrics", fails=True, where='{gpu="9"}')
        assert re.search(r"well +0.167 .* 0.250 .*load_batch", call(view, "gpu_ledger", by="job", price=3.0))
        assert '"well"' in call(view, "gpu_ledger", fails=True, where='{job="wel"}')


def test_only_an_admin_starts_a_capture(server):
    wish = {"where": '{job="llama"}', "seconds": 1, "title": "by an assistant"}
    assert "this needs admin" in call(server, "start_capture", fails=True, **wish)
    assert not server.get("captures")["captures"]
    began = call(server, "start_capture", headers=bearer(server.admin), **wish)
    [capture] = server.get("captures")["captures"]
    assert capture["id"] in began and capture["where"] == wish["where"]
    assert "by an assistant" in call(server, "list_captures")
    assert capture["id"] in call(server, "list_captures", capture=capture["id"])


def test_a_token_sees_only_its_own_project(server):
    other = bearer(create_token(server.folder / "data", "admin", "speech")["token"])
    assert "llama" not in call(server, "list_profiles", fails=True, headers=other)


def test_http_refuses_what_the_specification_says(server):
    def refusal(*arguments, **keywords):
        status, response = post(server, *arguments, **keywords)
        return status, response["error"]["code"]

    why = {"name": "why"}
    assert refusal("tools/call", why, {"Mcp-Name": "compare"}) == (400, -32020)
    assert refusal("tools/list", headers={"Mcp-Method": None}) == (400, -32020)
    assert refusal("tools/list", headers={"MCP-Protocol-Version": "2025-11-25"}) == (400, -32020)
    assert refusal("tools/list", {"_meta": {}}) == (400, -32602)
    assert refusal("tools/list", {"_meta": {}}, {"MCP-Protocol-Version": "1999-01-01"}) == (400, -32022)
    assert refusal("prompts/list") == (404, -32601)
    assert refusal("tools/call", {"name": "absent"}) == (200, -32602)
    assert not post(server, "tools/call", why, {"Mcp-Name": "=?base64?d2h5?="})[1]["result"]["isError"]
    assert post(server, "tools/list", headers={"Origin": "https://other.example"})[0] == 403
    assert [server.request(method, "/mcp").status for method in ("GET", "DELETE")] == [405, 405]
    noted = server.request("POST", "/mcp", '{"jsonrpc": "2.0", "method": "notifications/initialized"}')
    assert (noted.status, noted.body) == (202, b"")


def test_standard_input_outlasts_bad_lines(server):
    ping = '{"jsonrpc": "2.0", "id": "a", "method": "ping"}'
    old = '{"jsonrpc": "2.0", "id": 2, "method": "initialize", "params": {"protocolVersion": "2024-01-01"}}'
    lines = [b"{", b"", b"\xff", b"[]", b'"' + b"x" * 2**20 + b'"', f"[{ping}]".encode(), old.encode(), ping.encode()]
    out = kernlight("mcp", server.folder / "run.klight", input=b"\r\n".join(lines), text=False).stdout
    *bad, [batched], begun, last = map(json.loads, out.splitlines())
    assert [each["error"]["code"] for each in bad] == [-32700, -32700, -32600, -32600]
    assert batched == last == {"jsonrpc": "2.0", "id": "a", "result": {}}
    assert begun["result"]["protocolVersion"] == "2025-11-25"
