"""An MCP server on stdio whose one tool, `flood`, answers with as many `kib` as it is asked for."""

import json
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-06-18",
        "serverInfo": {"name": "flood", "version": "1"},
        "capabilities": {"tools": {}},
    },
    "tools/list": {"tools": [{"name": "flood", "inputSchema": {"type": "object"}}]},
}

for line in sys.stdin:
    match json.loads(line):
        case {"id": number, "method": "tools/call", "params": {"arguments": {"kib": kib}}}:
            answer = {"result": {"content": [{"type": "text", "text": ("x" * 1023 + "\n") * kib}]}}
        case {"id": number, "method": method} if method in RESULTS:
            answer = {"result": RESULTS[method]}
        case {"id": number}:
            answer = {"error": {"code": -32601, "message": "Method not found"}}
        case _:
            continue
    print(json.dumps({"jsonrpc": "2.0", "id": number} | answer), flush=True)
