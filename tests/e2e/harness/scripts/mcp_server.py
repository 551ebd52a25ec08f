"""An MCP server on stdio that misbehaves on request. Usage: FOLDER [NAME]...

It holds a lock on FOLDER/alive, as does a child of it, for as long as FOLDER/leash exists. It appends what it
receives to FOLDER/received, and answers nothing while FOLDER/silent exists. Each NAME is one more tool.
"""

import fcntl
import json
import os
import sys
import time
from pathlib import Path

folder = Path(sys.argv[1])
tools = ["hang", "crash", "fail", "grow", *sys.argv[2:]]


def send(**message):
    print(json.dumps({"jsonrpc": "2.0"} | message), flush=True)


def call(name):
    if name == "crash":
        os._exit(1)
    if name == "cut":
        return {"content": [{"type": "text", "text": "😀 \\ud83d \ud83d"}]}
    if name == "grow":
        tools.append("grown")
        send(method="notifications/tools/list_changed")
    return {"content": [{"type": "text", "text": f"called {name}"}], "isError": name == "fail"}


fcntl.flock(os.open(folder / "alive", os.O_CREAT | os.O_WRONLY), fcntl.LOCK_SH)
if os.fork() == 0:
    os.closerange(0, 3)
    while (folder / "leash").exists():
        time.sleep(0.2)
    os._exit(0)

for line in sys.stdin:
    with (folder / "received").open("a") as received:
        received.write(line)
    while (folder / "silent").exists():
        time.sleep(0.05)
    match json.loads(line):
        case {"id": number, "method": "initialize"}:
            about = {"protocolVersion": "2025-06-18", "serverInfo": {"name": "test", "version": "1"}}
            send(id=number, result=about | {"capabilities": {"tools": {"listChanged": True}}})
        case {"id": number, "method": "tools/list"}:
            send(id=number, result={"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in tools]})
        case {"id": number, "method": "tools/call", "params": {"name": name}}:
            if name != "hang":
                send(id=number, result=call(name))
        case {"id": number, "method": _}:
            send(id=number, error={"code": -32601, "message": "Method not found"})
