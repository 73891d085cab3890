"""Bare messages to a server's /mcp."""

import json

MODERN = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}


def post(server, method, params=None, headers=None):
    """The status and the response. A header that is given as None is left out."""
    params = {"_meta": META, **(params or {})}
    headers = {"MCP-Protocol-Version": MODERN, "Mcp-Method": method, "Mcp-Name": params.get("name"), **(headers or {})}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
    response = server.request("POST", "/mcp", body, {key: value for key, value in headers.items() if value})
    return response.status, json.loads(response.body)


def call(server, name, fails=False, headers=None, **arguments):
    result = post(server, "tools/call", {"name": name, "arguments": arguments}, headers)[1]["result"]
    assert result["isError"] == fails, result
    return result["content"][0]["text"]
