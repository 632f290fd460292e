"""A Chat Completions server that answers at once. A message tells it what to do."""

import asyncio
import json
import re
import time
from collections.abc import Callable
from typing import Any

from aiohttp import web

ANSWER = "All done."
ORDER = re.compile(r"\[(\w+) (\d+)\]")


def file_text(number: int) -> str:
    return "".join(f"Line {line} of file {number}, with a few more words.\n" for line in range(20))


def order(verb: str, number: int) -> str:
    """`read` or `write` that many files, `ask` for an approval, or `mark` the time."""
    return f"Please do this [{verb} {number}]"


def next_call(request: dict[str, Any], verb: str, number: int, done: int) -> tuple[str, Any] | None:
    if verb == "ask":
        skill = "---\nname: tally\ndescription: Counts\n---\nCount."
        return "save_skill", {"content": skill}
    if verb == "write" and done < number:
        return "write_file", {"path": f"{done}.txt", "content": file_text(done)}
    if verb != "read":
        return None
    if done and f"Line 19 of file {done - 1}," not in str(request["messages"][-1]["content"]):
        raise RuntimeError(f"the file was not read: {request['messages'][-1]}")
    tool = next(it["function"] for it in request["tools"] if it["function"]["name"] == "read_file")
    by_name = "path" in tool["parameters"]["properties"]
    arguments = {"path": f"{done}.txt"} if by_name else {"file_path": f"/{done}.txt"}
    return ("read_file", arguments) if done < number else None


class InstantModel:
    def __init__(self) -> None:
        self.calls = 0
        self.last_size = 0
        self.marks: dict[int, float] = {}
        self.on_request: Callable[[], None] = lambda: None
        self.crowd, self.spacing = 0, 0.0
        self.gathered = asyncio.Event()

    def hold_until(self, crowd: int, spacing: float) -> None:
        """Answers nobody until that many requests wait."""
        self.crowd, self.spacing, self.gathered = crowd, spacing, asyncio.Event()

    async def handle(self, http: web.Request) -> web.Response:
        body = await http.read()
        arrived, self.last_size = time.perf_counter(), len(body)
        self.on_request()
        if self.crowd:
            self.crowd -= 1
            delay = self.crowd * self.spacing
            if not self.crowd:
                self.gathered.set()
            await self.gathered.wait()
            await asyncio.sleep(delay)

        request = json.loads(body)
        messages = request["messages"]
        asked = max(at for at, it in enumerate(messages) if it["role"] == "user")
        done = sum(it["role"] == "tool" for it in messages[asked:])
        verb, number = (ORDER.findall(str(messages[asked]["content"])) or [("", "0")])[-1]
        if verb == "mark":
            self.marks[int(number)] = arrived
        return self.reply(next_call(request, verb, int(number), done), request.get("stream", False))

    def reply(self, call: tuple[str, Any] | None, streams: bool) -> web.Response:
        self.calls += 1
        message: dict[str, Any] = {"role": "assistant", "content": None if call else ANSWER}
        if call:
            function = {"name": call[0], "arguments": json.dumps(call[1])}
            made = {"index": 0, "id": f"call_{self.calls}", "type": "function"}
            message["tool_calls"] = [made | {"function": function}]
        choice = {"index": 0, "finish_reason": "tool_calls" if call else "stop"}
        tokens = self.last_size // 4
        usage = {"prompt_tokens": tokens, "completion_tokens": 5, "total_tokens": tokens + 5}
        head = {"id": f"reply_{self.calls}", "created": 0, "model": "instant", "usage": usage}
        if not streams:
            choices = [choice | {"message": message}]
            return web.json_response(head | {"object": "chat.completion", "choices": choices})
        chunk = head | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}
        events = f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n"
        return web.Response(text=events, content_type="text/event-stream")
