"""The client that the suite starts: `teamhand ask`, with a model that calls every tool once and a
person who follows every sign-in link and leaves every optional field blank."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import urllib.error
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

Json = dict[str, Any]
CONTEXT: Json = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
EXAMPLES: Json = {"string": "x", "number": 2, "integer": 2, "boolean": True}
# The suite does not pass this one in its context.
METADATA_DOCUMENT = "https://conformance-test.local/client-metadata.json"


def planned_calls(tools: list[Json]) -> list[tuple[str, Json]]:
    if "toolCalls" in CONTEXT:
        return [(f"suite__{call['name']}", call["arguments"]) for call in CONTEXT["toolCalls"]]
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}
    if "suite__json_schema_echo" in schemas:
        return [("suite__json_schema_echo", {"schema": schemas["suite__json_schema_2020_12_tool"]})]
    calls = []
    for tool, schema in schemas.items():
        fields, required = schema.get("properties", {}), schema.get("required", [])
        arguments = {name: EXAMPLES.get(fields[name].get("type"), {}) for name in required}
        calls.append((tool, arguments))
    return [call for call in calls if call[0].startswith("suite__")]


class Model(BaseHTTPRequestHandler):
    made: list[tuple[str, Json]] = []

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        print("model read:", request["messages"][-1]["content"], file=sys.stderr)
        calls = [call for call in planned_calls(request["tools"]) if call not in self.made]
        delta: Json = {"content": "Done."}
        if calls:
            self.made.append(calls[0])
            function = {"name": calls[0][0], "arguments": json.dumps(calls[0][1])}
            call = {"index": 0, "id": f"call{len(self.made)}", "function": function}
            delta = {"tool_calls": [call]}
        choice = {"index": 0, "delta": delta, "finish_reason": "tool_calls" if calls else "stop"}
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\ndata: [DONE]\n\n".encode())


def configuration(url: str, model_port: int) -> str:
    client: Json = {key: CONTEXT[key] for key in ("client_id", "client_secret") if key in CONTEXT}
    if os.environ.get("MCP_CONFORMANCE_SCENARIO") == "auth/basic-cimd":
        client["client_id"] = METADATA_DOCUMENT
    server: Json = {"url": url, "offer": "always", **client}
    return "\n".join(
        [
            f'model = {{ base_url = "http://127.0.0.1:{model_port}/v1", name = "driver" }}',
            'http.listen = "127.0.0.1:0"',
            'policy = [{ tool = "suite__*", action = "allow" }]',
            *(f"mcp.suite.{key} = {json.dumps(value)}" for key, value in server.items()),
        ]
    )


def sign_in(link: str) -> None:
    browser = urllib.request.build_opener(
        urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
    )
    try:
        browser.open(link, data=b"", timeout=60).close()
    except urllib.error.HTTPError as refusal:
        print(f"the sign-in ended with {refusal.code}", file=sys.stderr)


def main(url: str) -> int:
    model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "teamhand.toml").write_text(configuration(url, model.server_port))
        command = [os.environ["TEAMHAND"], "ask", "Use every tool."]
        pipe, env = subprocess.PIPE, {"HOME": folder}
        bot = subprocess.Popen(command, cwd=folder, env=env, stdin=pipe, stderr=pipe, text=True)
        assert bot.stdin and bot.stderr
        for line in bot.stderr:
            sys.stderr.write(line)
            if link := re.search(r"http://\S+/mcp/sign-in/\w+", line):
                sign_in(link[0])
            elif line.startswith("│ [1]") and line.count("[") > 1:
                button = re.search(r"Leave blank|Skip|Yes|Confirm|Done|Cancel", line)
                print(button[0] if button else "1", file=bot.stdin, flush=True)
        return bot.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[-1]))
