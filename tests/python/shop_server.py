"""A stdio MCP server whose tools are carried out by the test that listens on SHOP_PORT."""

import json
import os
import socket
import sys
import threading
from typing import Any

Json = dict[str, Any]
writing = threading.Lock()


def reply(request: Json, **outcome: Json) -> None:
    with writing:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)


def ask_the_test(request: Json) -> None:
    with socket.create_connection(("127.0.0.1", int(os.environ["SHOP_PORT"]))) as link:
        link.sendall(json.dumps({**request, "env": dict(os.environ)}).encode() + b"\n")
        line = link.makefile("rb").readline()
    if not line:
        os._exit(1)
    if "id" in request:
        outcome: Json = json.loads(line)
        reply(request, **(outcome if "error" in outcome else {"result": outcome}))


def main() -> None:
    for line in sys.stdin:
        request: Json = json.loads(line)
        method = request.get("method")
        if method == "initialize":
            greeting = {
                "protocolVersion": request["params"]["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "shop", "version": "1"},
            }
            reply(request, result=greeting)
        elif method in ("tools/list", "tools/call", "notifications/cancelled"):
            threading.Thread(target=ask_the_test, args=(request,), daemon=True).start()
        elif "id" in request:
            reply(request, error={"code": -32601, "message": "no such method"})


if __name__ == "__main__":
    main()
